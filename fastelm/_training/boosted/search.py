"""Turn further effort into accuracy: boost again with other settings, and average the best models.

Every candidate has the same rows, encoding and folds, so their out-of-fold scores can be mixed.
Near its least, a loss is about quadratic. The loss of a mix with shares w is then wᵀ Q w, where

    Q[a, b] = 2 loss((a + b) / 2) - (loss(a) + loss(b)) / 2

So a new candidate costs one loss for each that is still in use, whatever the objective.

Shares that were chosen on a row would flatter its score, and so the threshold and the intervals.
Each fold therefore has shares of its own, from the other folds alone.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastelm._base.forking import cached_property
from fastelm._fitted.networks import Ensemble
from fastelm._training.budget import Budget
from fastelm._training.objectives import Objective
from fastelm._training.rows import FitResult
from fastelm._training.stacking import least_quadratic
from .member import disagreement
from .settings import VARIANTS, BoostSettings

_PARTS = 5  # into which a single held-out part is dealt


class Candidate(NamedTuple):
    result: FitResult
    gain: float  # how far its stages lowered the summed out-of-fold loss; a rare row weighs 1
    compared: np.ndarray  # its members' scores, as `disagreement` takes them


class Search:
    """Each call tries one more candidate, and returns the best mix so far."""

    def __init__(
        self,
        first: Candidate,
        boost: Callable[[BoostSettings, np.random.Generator, Budget], Candidate],
        objective: Objective,
        settings: BoostSettings,
        seed: int,
    ) -> None:
        self._first, self._boost, self._objective = first.result, boost, objective
        self._settings, self._seed, self._n_tried = settings, seed, 0
        self._candidates = [first]  # those that have a share somewhere

    @cached_property
    def _losses(self) -> np.ndarray:
        """Of each part, halfway between each two candidates."""
        return self._loss(self._first, self._first)[:, None, None]

    @cached_property
    def _shares(self) -> np.ndarray:
        """The candidates', for each part's rows and last for new rows."""
        return np.ones((self._parts[1] + 1, 1))

    def __call__(self, budget: Budget) -> FitResult:
        rng = np.random.default_rng([self._seed, self._n_tried + 1])
        new = self._boost(_vary(self._settings, self._n_tried, rng), rng, budget)
        self._add(new, is_whole=budget.spent == 1)
        self._n_tried += 1
        return self._mix()

    def _add(self, new: Candidate, is_whole: bool) -> None:
        """A candidate that a part has dropped can't return there, which bounds the memory."""
        self._candidates.append(new)
        losses = np.pad(self._losses, ((0, 0), (0, 1), (0, 1)))
        each = [self._loss(own.result, new.result) for own in self._candidates]
        losses[:, -1] = losses[:, :, -1] = np.transpose(each)
        shares = np.pad(self._shares, ((0, 0), (0, 1)), constant_values=1)
        for part, own in enumerate(shares):
            others = np.delete(losses[:-1], slice(part, part + 1), axis=0).sum(axis=0)
            own[own > 0] = self._best_shares(others[np.ix_(own > 0, own > 0)], is_whole)
        used = np.flatnonzero(shares.any(axis=0))
        self._candidates = [self._candidates[at] for at in used]
        self._losses, self._shares = losses[:, used][:, :, used], shares[:, used]

    def _best_shares(self, halfway: np.ndarray, is_whole: bool) -> np.ndarray:
        """The fewer the rare rows, the nearer the shares stay to equal ones.

        If the last candidate isn't whole, its share stays near 0 instead.
        """
        settings, alone = self._settings.search, halfway.diagonal()
        ridge = settings.doubt * alone.min() / self._first.rows.support.min() + 1e-9 * alone.max()
        products = (
            2 * halfway - (alone + alone[:, None]) / 2 + (ridge + 1e-300) * np.eye(len(alone))
        )
        if not is_whole:
            products[-1] += ridge / (len(alone) - 1)
            products[:, -1] += ridge / (len(alone) - 1)
        return least_quadratic(products / products.max(), settings.least_part, settings.most_kept)

    @cached_property
    def _parts(self) -> tuple[np.ndarray, int]:
        """Each scored row's part, and their number. Rows that no split validates come after."""
        *sizes, n_others = np.diff(self._first.rows.scored_subsets().bounds)
        n_parts = min(len(sizes), self._settings.most_members)
        parts = np.repeat(np.arange(len(sizes)), sizes)
        if n_parts == 1:
            parts, n_parts = np.arange(len(parts)), _PARTS
        return np.append(parts % n_parts, np.full(n_others, n_parts)), n_parts

    def _loss(self, first: FitResult, second: FitResult) -> np.ndarray:
        """Each part's, halfway between two results, with the classes as common as they are."""
        (rows, scored), objective = (first.rows, first.scored_rows), self._objective
        _, codes, weight, _, targets = rows.sample
        scores = (first.held_out_scores + second.held_out_scores) / (2 * objective.score_unit)
        scores -= objective.start(np.log(rows.wanted_factors))
        responses = objective.responses(targets[scored], rows.census)
        losses, (parts, n_parts) = objective.loss(scores.T, codes[scored], responses.T), self._parts
        return np.bincount(parts, losses * weight[scored], n_parts + 1)

    def _mix(self) -> FitResult:
        results, shares = [own.result for own in self._candidates], self._shares
        (parts, n_parts), final = self._parts, shares[-1].tolist()
        each = zip(results, final, strict=True)
        records = [own.records[0]._replace(share=share) for own, share in each if share]
        of_rows = zip(results, shares[parts].T, strict=True)
        compared = zip(self._candidates, final, strict=True)
        return self._first._replace(
            ensemble=Ensemble.mixed([own.ensemble for own in results], final),
            of_split=partial(_of_split, results, shares[:n_parts]),
            held_out_scores=np.sum(
                [own.held_out_scores * w[:, None] for own, w in of_rows], axis=0
            ),
            records=records,
            best=int(np.argmax([record.selection_score for record in records])),
            averaged_away=disagreement(sum(share * own.compared for own, share in compared)),
        )


def _of_split(results: list[FitResult], shares: np.ndarray, split: int) -> Ensemble:
    own_shares = shares[split % len(shares)].tolist()
    return Ensemble.mixed([own.of_split(split) for own in results], own_shares)


def _vary(settings: BoostSettings, number: int, rng: np.random.Generator) -> BoostSettings:
    """The variants in their order. After them, each setting comes from a random one of two."""
    changes: dict[str, Any] = VARIANTS[min(number, len(VARIANTS) - 1)]
    if number >= len(VARIANTS):
        pair = [VARIANTS[at] for at in rng.choice(len(VARIANTS), 2, replace=False)]
        parents = {name: pair[rng.integers(2)] for name in pair[0] | pair[1]}
        changes = {name: own[name] for name, own in parents.items() if name in own}
    changes = changes | {"rules": replace(settings.rules, **changes.get("rules", {}))}
    return replace(settings, **changes)
