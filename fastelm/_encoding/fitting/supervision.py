"""The labels, as the label-informed encodings see them."""

from typing import NamedTuple

import numpy as np

from fastelm._data.cross_folds import CROSS_FOLDS

MAX_CODES = 16  # bounds the number of evidence columns: more classes than this share them


class Supervision(NamedTuple):
    codes: np.ndarray  # each row's class, from 0, modulo `n_codes`
    n_codes: int  # 1 if the labels aren't to be used, so that every row looks alike
    weight: np.ndarray
    counts: np.ndarray  # how many observations each row stands for
    folds: np.ndarray  # the cross folds; all 0 if the labels aren't to be used

    @property
    def n_folds(self) -> int:
        return CROSS_FOLDS if self.n_codes > 1 else 1

    @property
    def scored_codes(self) -> range:
        return scored_codes(self.n_codes)


def scored_codes(n_codes: int) -> range:
    """Of two classes, the evidence for one says it all."""
    return range(n_codes) if n_codes > 2 else range(1, n_codes)


def supervise(codes: np.ndarray, weight: np.ndarray, folds: np.ndarray, used: bool) -> Supervision:
    classes = np.unique(codes, return_inverse=True)[1]
    n_codes = min(int(classes.max(initial=0)) + 1, MAX_CODES) if used else 1
    folds = folds if n_codes > 1 else np.zeros(len(codes), np.int8)
    return Supervision(classes % n_codes, n_codes, weight, _counts(classes, weight), folds)


def are_whole(weight: np.ndarray) -> bool:
    return bool((weight == np.floor(weight)).all() and weight.max(initial=0) < 2**53)


def _counts(classes: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Whole weights are repeated rows; others have no unit, and get mean 1 in each class."""
    if are_whole(weight):
        return weight
    return weight / np.bincount(classes, weight / np.bincount(classes)[classes])[classes]
