"""The method "auto": "boosted", blended with "balanced" where its stages have little to go on."""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from fastelm._base.pool import OutOfTime
from fastelm._fitted.networks import Ensemble
from fastelm._rows.census import Census
from fastelm._rows.sample import SAMPLE_ROWS
from .balanced import Balanced
from .boosted import Boosted
from .flat import TIE_DIGITS
from .learner import FitContext, Learner, Options
from .objectives import Objective
from .rows import FitResult, TrainingRows
from .stacking import OutOfFold, StackSettings, stack_by_least_squares
from .threshold import SmoothedGmean


@dataclass(frozen=True)
class BlendSettings:
    """Every tuned number of the blend."""

    # For classes, the flat networks' part falls from `most_flat` to 0 as the stages' out-of-fold
    # gain rises to `ample_gain`. A gradual fall leaves no size at which accuracy jumps.
    most_flat: float = 0.65
    ample_gain: float = 50.0
    # The gain is capped at this much for each row of a class, since boosting may miss a tiny one.
    most_row_gain: float = 4.0
    # Flat networks take about 26 bytes for a cell of Z. Small data gets them however wide it is.
    most_cells: int = 7_000_000
    small_rows: int = 4_000
    most_rare_rows: int = 200  # with more, larger data gains nothing for that time
    # Every stage has weights and scores for each output. Past this many, "balanced" is used.
    most_outputs: int = 128
    # In a blend of two classes, two strengths score as well as three, in less time.
    two_class_alphas: tuple[float, ...] = 5e-6, 2e-4


@dataclass(frozen=True)
class Auto(Boosted):
    flat: Balanced = field(default_factory=lambda: Balanced("balanced"))
    blend: BlendSettings = field(default_factory=BlendSettings)

    def suited_to(self, objective: Objective, census: Census) -> Learner:
        flat = self.flat.suited_to(objective, census)
        if (census.n_targets or len(census.classes)) > self.blend.most_outputs:
            return flat
        # The booster's direct links do the linear network's work.
        settings = replace(flat.settings, pilot_rows=np.inf, linear_scale=0)
        if len(census.classes) == 2:
            settings = replace(settings, alphas=self.blend.two_class_alphas)
        return replace(self, flat=replace(flat, settings=settings))

    def learn(
        self, rows: TrainingRows, objective: Objective, options: Options, context: FitContext
    ) -> FitResult:
        boosted, gain, _ = self.start_search(rows, objective, options, context)
        (n_rows, width), blend = rows.sample.Z.shape, self.blend
        flat_parts = self._flat_parts(gain, rows.support) if objective.has_classes else None
        is_scarce = flat_parts is None or rows.support.min() <= blend.most_rare_rows
        most_rows = max(blend.small_rows, is_scarce * blend.most_cells // width)
        is_small = n_rows <= min(SAMPLE_ROWS, most_rows)
        blends = is_small and (flat_parts is None or flat_parts.any())
        if not (blends or options.with_successor) or not context.budget.allows_step():
            return boosted
        rows = boosted.rows._replace(sample=boosted.rows.sample.astype("float64"), stream=None)
        try:
            with context.budget.interrupting(context.pool):
                flat = self.flat.learn(rows, objective, options, context)
        except OutOfTime:
            return boosted
        successor, improve = flat if options.with_successor else None, boosted.improve
        if not (blends and improve):
            return boosted._replace(successor=successor)
        with_flat = partial(_blend, flat, flat_parts, self.flat.stacking)
        result = with_flat(boosted)
        return result._replace(successor=successor, improve=lambda own: with_flat(improve(own)))

    def _flat_parts(self, gain: float, support: np.ndarray) -> np.ndarray:
        """Each output's. What the stages gain on large classes says nothing of a tiny one."""
        n_rows = support if len(support) > 2 else support.min(keepdims=True)
        gains = np.minimum(gain / (len(support) - 1), self.blend.most_row_gain * n_rows)
        return self.blend.most_flat * (1 - gains / self.blend.ample_gain).clip(0, 1)


def _blend(
    flat: FitResult, flat_parts: np.ndarray | None, stacking: StackSettings, boosted: FitResult
) -> FitResult:
    """Without parts for the flat networks, one is fitted to the two results' held-out scores."""
    scores = np.array([flat.held_out_scores, boosted.held_out_scores])
    if flat_parts is None:
        shares = stack_by_least_squares(OutOfFold(scores, flat.rows, flat.scored_rows), stacking)
        flat_part = shares[0]
    else:
        flat_part, odds = flat_parts.max(), flat_parts / (1 - flat_parts)
        shares = np.array([flat_part, 1 - flat_part]) / _spreads(scores, flat)
        shares /= shares.sum()
        # Boosted scores mean something only against each other, so they all keep one share.
        flat = _faded(flat, odds / odds.max())
    parts = list(zip((flat, boosted), shares := shares.tolist(), strict=True))
    records = [r._replace(share=share * r.share) for own, share in parts for r in own.records]
    return flat._replace(
        ensemble=Ensemble.mixed([flat.ensemble, boosted.ensemble], shares),
        of_split=lambda at: Ensemble.mixed([flat.of_split(at), boosted.of_split(at)], shares),
        held_out_scores=np.add(*(share * own.held_out_scores for own, share in parts)),
        records=records,
        best=int(np.round([record.selection_score for record in records], TIE_DIGITS).argmax()),
        averaged_away=(1 - flat_part) ** 2 * boosted.averaged_away,
    )


def _faded(flat: FitResult, factors: np.ndarray) -> FitResult:
    """Each output is multiplied by its own factor."""

    def fade(ensemble: Ensemble) -> Ensemble:
        networks = (network.times(factors) for network in ensemble.dense_networks())
        return replace(ensemble, networks=tuple(networks))

    return flat._replace(
        ensemble=fade(flat.ensemble),
        of_split=lambda split: fade(flat.of_split(split)),
        held_out_scores=flat.held_out_scores * factors,
    )


def _spreads(scores: np.ndarray, result: FitResult) -> np.ndarray:
    """Each learner's scores count in units of their own spread within the classes."""
    sample, scored = result.rows.sample, result.scored_rows
    gmean = SmoothedGmean(sample.codes[scored], sample.weight[scored])
    scores = np.ascontiguousarray(scores.swapaxes(1, 2))
    return gmean.spread(gmean.margins(scores, gmean.midpoints(scores)))[:, 0]
