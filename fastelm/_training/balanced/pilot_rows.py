"""Set rows aside for pilot networks, where there are enough.

Hidden weights that pilots shape have seen the pilots' labels, so out-of-fold scores of those rows
would flatter them. Only the last splits are therefore scored, and the pilots get the rows that
all of those train on. That keeps groups whole and time in order, whatever the splits are.
"""

import numpy as np

from fastelm._data.splits import sides, weigh_rows
from ..rows import ScaledBlock, TrainingRows

# With fewer distinct rows, in all or in a class, pilots would leave too few to be scored.
_MIN_ROWS, _MIN_CLASS_ROWS = 2_000, 100
_PILOT_SHARE = 0.6  # of the splits


def reserve_pilots(rows: TrainingRows) -> tuple[TrainingRows, np.ndarray | None]:
    """The sample alone, with only its scored splits; and the pilots' rows, in its sorted order."""
    block, order, support, n_splits = rows.sample, rows.order, rows.support, len(rows.splits)
    dropped, pilot = int(_PILOT_SHARE * n_splits), None
    if support.sum() >= _MIN_ROWS and support.min() >= _MIN_CLASS_ROWS:
        pilot = _pilot_mask(block, range(dropped, n_splits))
    if pilot is not None:
        folds = block.folds
        folds = np.maximum(folds - dropped, -1) if folds.ndim == 1 else folds[:, dropped:]
        block, n_splits = block._replace(folds=folds), n_splits - dropped
    splits = weigh_rows(block.codes, block.weight, block.folds, n_splits, len(support))
    rows = rows._replace(sample=block, splits=splits, stream=None)
    return rows, None if pilot is None else order[pilot[order]]


def _pilot_mask(block: ScaledBlock, scored_splits: range) -> np.ndarray | None:
    """None if either the pilots or the scores would get under a tenth of some class."""
    pilot, scored = np.ones(len(block.codes), bool), np.zeros(len(block.codes), bool)
    for split in scored_splits:
        train, valid = sides(block.folds, split)
        pilot &= train
        scored |= valid
    least = np.bincount(block.codes, block.weight) / 10
    enough = ((np.bincount(block.codes, block.weight * s) >= least).all() for s in (pilot, scored))
    return pilot if all(enough) else None
