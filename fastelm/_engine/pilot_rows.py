"""Set rows aside for pilot networks, where there are enough.

Hidden weights that pilots shape have seen the pilots' labels, so out-of-fold scores of those rows
would flatter them. Only the last splits are therefore scored, and the pilots get the rows that
all of those train on. That keeps groups whole and time in order, whatever the splits are.
"""

from dataclasses import replace

import numpy as np

from fastelm._engine.sample import Sample
from fastelm._engine.splits import sides

_MIN_ROWS = 2_000
_MIN_CLASS_ROWS = 100
_PILOT_SHARE = 0.6


def reserve_pilots(
    sample: Sample, n_splits: int, support: np.ndarray
) -> tuple[Sample, int, np.ndarray | None]:
    """The sample with only its scored splits, how many were dropped, and a mask of pilot rows."""
    if support.sum() < _MIN_ROWS or support.min() < _MIN_CLASS_ROWS:
        return sample, 0, None
    dropped = int(_PILOT_SHARE * n_splits)
    pilot, scored = np.ones(len(sample.codes), bool), np.zeros(len(sample.codes), bool)
    for split in range(dropped, n_splits):
        train, valid = sides(sample.folds, split)
        pilot &= train
        scored |= valid
    totals = np.bincount(sample.codes, sample.weight)
    if any(
        (np.bincount(sample.codes, sample.weight * s) < totals / 10).any() for s in (pilot, scored)
    ):
        return sample, 0, None
    folds = sample.folds
    folds = np.maximum(folds - dropped, -1) if folds.ndim == 1 else folds[:, dropped:]
    return replace(sample, folds=folds), dropped, pilot
