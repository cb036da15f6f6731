"""Keep a regressor without a ridge from predicting wildly for new rows.

On few columns its hidden nodes are nearly collinear, so the Moore-Penrose weights are huge. They
cancel where rows are dense, but not in a column's thin tail.
"""

from dataclasses import replace

import numpy as np

from .select import Learnt

RIDGES = 1e-6, 1e-4, 1e-2
NOTE = (
    "Without a ridge, the network would predict wildly between or beyond these rows, so it was "
    "given one. report.alphas has its strength."
)
_WORST_R2 = -0.25  # a network that has learnt nothing, but does no harm, scores a little below 0
_TAIL_ROWS, _MOST_GROWTH = 5, 4
_STEPS = 2.0 ** np.arange(-5, 5)  # past the end of a column, whose range is -1 to 1
# A prediction may stray from its trend by this part of the trend, plus these standard deviations.
_BEND, _STRAY = 0.5, 0.5


def is_wild(learnt: Learnt) -> bool:
    """The folds may miss it, since it takes just one new row past a column's extreme.

    So each extreme row is moved on to about where the next record
    will be. The change in its prediction, less the targets' range, counts as one row's error.
    """
    Z, targets = learnt.rows.sample.Z, learnt.rows.sample.targets
    columns, inner = np.arange(Z.shape[1]), min(_TAIL_ROWS, len(Z) - 1)
    ordered, errors = np.sort(Z.T), 0.0
    middle = ordered[:, len(Z) // 2]
    for rows, end, near in (Z.argmin(axis=0), 0, inner), (Z.argmax(axis=0), -1, -1 - inner):
        extreme = Z[rows].astype(np.float64)
        moved = extreme.copy()
        moved[columns, columns] += _next_step(ordered[:, end], ordered[:, near], middle)
        change = learnt.ensemble.outputs(moved) - learnt.ensemble.outputs(extreme)
        errors += np.square((np.abs(change) - np.ptp(targets, axis=0)).clip(0)).mean(axis=1).sum()
    return bool(learnt.selection_scores[learnt.best] - errors / len(Z) < _WORST_R2)


def with_limits(learnt: Learnt) -> Learnt:
    """Clip each column of new rows, past its range, where the network starts to leave its trend."""
    encoding, Z = learnt.rows.encoding, learnt.rows.sample.Z
    linear, columns = encoding.scaler.linear.copy(), np.arange(encoding.scaler.n_scaled)

    def outputs(rows: np.ndarray, value: float) -> np.ndarray:
        rows[columns, columns] = value
        return learnt.ensemble.outputs(rows)

    for side, limits in zip((-1, 1), linear[2:], strict=True):
        extreme = Z[(side * Z[:, columns]).argmax(axis=0)].astype(np.float64)
        at_end = outputs(extreme, side)
        slope, reach = (at_end - outputs(extreme, 0)), 0.0
        for step in _STEPS:
            stray = np.abs(outputs(extreme, side * (1 + step)) - at_end - slope * step)
            is_wild = (stray > _BEND * np.abs(slope) * step + _STRAY).any(axis=1)
            limits[is_wild] = side * np.minimum(np.abs(limits[is_wild]), 1 + reach)
            reach = step
    encoding = replace(encoding, scaler=replace(encoding.scaler, linear=linear))
    return learnt._replace(rows=learnt.rows._replace(encoding=encoding))


def _next_step(end: np.ndarray, near: np.ndarray, middle: np.ndarray) -> np.ndarray:
    """From `near` to `end` again, grown as their distances from the middle did."""
    growth = np.abs(end - middle) / np.maximum(np.abs(near - middle), 1e-300)
    return (end - near) * np.minimum(growth, _MOST_GROWTH)
