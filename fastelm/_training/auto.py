"""The method "auto": "boosted", blended with "balanced" where its stages have little to go on."""

from collections.abc import Callable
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
    # The gain is capped at this much for each row of the rarest class, which boosting may miss.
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
        flat_part = self._flat_part(gain, rows.support) if objective.has_classes else None
        is_scarce = flat_part is None or rows.support.min() <= blend.most_rare_rows
        most_rows = max(blend.small_rows, is_scarce * blend.most_cells // width)
        is_small = n_rows <= min(SAMPLE_ROWS, most_rows)
        blends = is_small and (flat_part is None or flat_part > 0)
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
        with_flat = partial(_blend, flat, flat_part, self.flat.stacking)
        result = with_flat(boosted)
        return result._replace(successor=successor, improve=lambda own: with_flat(improve(own)))

    def _flat_part(self, gain: float, support: np.ndarray) -> float:
        # What the stages gain on some classes says nothing of another, least of all a tiny one.
        gain = min(gain / (len(support) - 1), self.blend.most_row_gain * support.min())
        return self.blend.most_flat * (1 - max(0, gain) / self.blend.ample_gain)


def _blend(
    flat: FitResult, flat_part: float | None, stacking: StackSettings, boosted: FitResult
) -> FitResult:
    """Without a part for the flat networks, it is fitted to the two results' held-out scores."""
    scores = np.array([flat.held_out_scores, boosted.held_out_scores])
    if flat_part is None:
        shares = stack_by_least_squares(OutOfFold(scores, flat.rows, flat.scored_rows), stacking)
        flat_part = shares[0]
    else:
        shares = np.array([flat_part, 1 - flat_part]) / _spreads(scores, flat)
        shares /= shares.sum()
    parts = list(zip((flat, boosted), shares.tolist(), strict=True))

    def blended(ensemble_of: Callable[[FitResult], Ensemble]) -> Ensemble:
        networks = (
            n.times(share) for own, share in parts if share for n in ensemble_of(own).networks
        )
        return replace(flat.ensemble, networks=tuple(networks))

    records = [r._replace(share=share * r.share) for own, share in parts for r in own.records]
    return flat._replace(
        ensemble=blended(lambda own: own.ensemble),
        of_split=lambda split: blended(lambda own: own.of_split(split)),
        held_out_scores=np.add(*(share * own.held_out_scores for own, share in parts)),
        records=records,
        best=int(np.round([record.selection_score for record in records], TIE_DIGITS).argmax()),
        averaged_away=(1 - flat_part) ** 2 * boosted.averaged_away,
    )


def _spreads(scores: np.ndarray, result: FitResult) -> np.ndarray:
    """Each learner's scores count in units of their own spread within the classes."""
    sample, scored = result.rows.sample, result.scored_rows
    gmean = SmoothedGmean(sample.codes[scored], sample.weight[scored])
    scores = np.ascontiguousarray(scores.swapaxes(1, 2))
    return gmean.spread(gmean.margins(scores, gmean.midpoints(scores)))[:, 0]
