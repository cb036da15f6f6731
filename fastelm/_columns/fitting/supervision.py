"""The labels, as the label-informed encodings see them."""

from typing import NamedTuple

import numpy as np

from fastelm._rows.cross_folds import NO_SOURCES, Sources
from fastelm._rows.sample import Sample
from ..pooling import row_counts

MAX_CODES = 16  # bounds the number of evidence columns: more classes or targets share them


class TallyShape(NamedTuple):
    """A level has, for each cross fold, a count of each class and then a sum of each target."""

    n_folds: int
    n_codes: int
    n_targets: int

    @property
    def size(self) -> int:
        return self.n_folds * (self.n_codes + self.n_targets)

    def zeros(self, n_levels: int) -> np.ndarray:
        return np.zeros((n_levels, self.n_folds, self.n_codes + self.n_targets))


class Supervision(NamedTuple):
    codes: np.ndarray  # each row's class, from 0, modulo `n_codes`
    n_codes: int  # 1 if the classes aren't to be used, so that every row looks alike
    weight: np.ndarray
    counts: np.ndarray  # how many observations each row stands for
    folds: np.ndarray  # the cross folds; all 0 if the labels aren't to be used
    targets: np.ndarray  # (rows, targets), standardised. If there are any, they replace the classes
    sources: Sources = NO_SOURCES
    clock: str | None = None  # as the sample has it

    @property
    def n_rows(self) -> np.ndarray:
        """How many people or events each row is: a whole weight, or else 1."""
        return row_counts(self.weight) * (self.weight > 0)

    @property
    def n_scores(self) -> int:
        """The columns of `outcomes`: 0 if the labels aren't to be used."""
        return self.targets.shape[1] or len(scored_codes(self.n_codes))

    @property
    def shape(self) -> TallyShape:
        return TallyShape(self.sources.sets.shape[1], self.n_codes, self.targets.shape[1])

    def outcomes(self) -> np.ndarray:
        """What scores are to predict, as (rows, scores): the targets, or flags of the classes."""
        if self.targets.shape[1]:
            return self.targets
        return self.codes[:, None] == np.array(scored_codes(self.n_codes))

    def add_to(self, tallies: np.ndarray, levels: np.ndarray) -> None:
        """`tallies` has the `TallyShape`, and `levels` is each row's position in it."""
        _, n_folds, n_columns = tallies.shape
        first, flat = (levels * n_folds + self.folds) * n_columns, tallies.reshape(-1)
        np.add.at(flat, first + self.codes, self.counts)
        for column, target in enumerate(self.targets.T, self.n_codes):
            np.add.at(flat, first + column, self.counts * target)


def scored_codes(n_codes: int) -> range:
    """Of two classes, the evidence for one says it all."""
    return range(n_codes) if n_codes > 2 else range(1, n_codes)


def supervise(sample: Sample, used: bool) -> Supervision:
    classes, weight = np.unique(sample.codes, return_inverse=True)[1], sample.weight
    targets = sample.targets
    targets = fewer_targets(targets if used else targets[:, :0])
    uses_classes = used and not targets.shape[1]
    n_codes = min(int(classes.max(initial=0)) + 1, MAX_CODES) if uses_classes else 1
    known = classes % n_codes, n_codes, weight, _counts(classes, weight)
    if n_codes > 1 or targets.shape[1]:
        return Supervision(*known, sample.cross_folds, targets, sample.sources, sample.clock)
    return Supervision(*known, np.zeros(len(classes), np.int8), targets, clock=sample.clock)


def fewer_targets(targets: np.ndarray) -> np.ndarray:
    if targets.shape[1] <= MAX_CODES:
        return targets
    shared = (targets[:, first::MAX_CODES] for first in range(MAX_CODES))
    return np.column_stack([own.sum(axis=1) / own.shape[1] ** 0.5 for own in shared])


def are_whole(weight: np.ndarray) -> bool:
    return bool((weight == np.floor(weight)).all() and weight.max(initial=0) < 2**53)


def _counts(classes: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Whole weights are repeated rows; others have no unit, and get mean 1 in each class."""
    if are_whole(weight):
        return weight
    return weight / np.bincount(classes, weight / np.bincount(classes)[classes])[classes]
