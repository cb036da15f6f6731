"""The labels, as the label-informed encodings see them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

MAX_CODES = 16  # bounds the number of evidence columns: more classes than this share them
_MAX_FOLDS = 5


class Supervision(NamedTuple):
    codes: np.ndarray  # each row's class, from 0, modulo `n_codes`
    n_codes: int  # 1 if the labels aren't to be used, so that every row looks alike
    weight: np.ndarray
    counts: np.ndarray  # how many observations each row stands for
    folds: np.ndarray  # from 0

    @property
    def scored_codes(self) -> range:
        """Of two classes, the evidence for one says it all."""
        return range(self.n_codes) if self.n_codes > 2 else range(1, self.n_codes)

    def splits(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield each fold's rows, and the counts with those rows left out.

        A row encoded from its own label would look far more telling than any new row can.
        """
        for fold in np.unique(self.folds):
            held_out = self.folds == fold
            yield np.flatnonzero(held_out), np.where(held_out, 0.0, self.counts)


def supervise(codes: np.ndarray, weight: np.ndarray, folds: np.ndarray, used: bool) -> Supervision:
    classes = np.unique(codes, return_inverse=True)[1]
    n_codes = min(int(classes.max(initial=0)) + 1, MAX_CODES) if used else 1
    counts, folds = _counts(classes, weight), _complete_folds(classes, folds)
    return Supervision(classes % n_codes, n_codes, weight, counts, folds)


def _counts(classes: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Whole weights are repeated rows; others have no unit, and get mean 1 in each class."""
    if (weight == np.floor(weight)).all() and weight.max(initial=0) < 2**53:
        return weight
    return weight / np.bincount(classes, weight / np.bincount(classes)[classes])[classes]


def _complete_folds(classes: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Merge the given folds into a few, and deal each class's other rows into new ones."""
    loose = folds < 0
    if (folds == folds[:1]).all():
        loose[:] = True
    complete = np.empty(len(folds), dtype=np.intp)
    complete[~loose] = np.unique(folds[~loose], return_inverse=True)[1] % _MAX_FOLDS
    by_class = np.flatnonzero(loose)[np.argsort(classes[loose], kind="stable")]
    complete[by_class] = _MAX_FOLDS + np.arange(len(by_class)) % _MAX_FOLDS
    return complete
