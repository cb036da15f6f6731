"""The directions along which a stage's gates may face. `kernels.directions` has the details."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from fastelm._columns.scaling import Scaler
from fastelm.kernels.directions import MAX_TERMS
from fastelm.kernels.rounds import Rows, Search
from fastelm.kernels.stages import STRIP
from .layout import Layout

_PARTNERS, _PAST_WINNERS = 3, 16
_HINTS, _HINT_WEIGHT = 16, 10  # a hint comes once a round, and must last for its stages
_HINT_STRIPS = 8  # at a time, since each gives a product of all the columns by all the targets
_NEIGHBOURS = 4_096  # among which partners are sought, which keeps the time linear in the columns
_CORRELATION_ROWS, _CORRELATION_FLOPS = 2_000, 2e9


class Inputs(NamedTuple):
    views: np.ndarray
    partners: np.ndarray
    contrasts: np.ndarray


def find_inputs(layout: Layout, scaler: Scaler) -> Inputs:
    """The columns that vary, and for each the few that are most correlated with it."""
    scaled, flags = np.arange(scaler.n_scaled), np.arange(scaler.n_scaled, scaler.first_rank)
    views = np.array([np.append(scaled + scaler.first_rank, flags), np.append(scaled, flags)])
    varies = layout.inputs.max(axis=0).max(axis=1) > layout.inputs.min(axis=0).min(axis=1)
    varies = varies[views].any(axis=0)
    views = views[:, varies] if varies.any() else views[:, :1]
    most = min(_CORRELATION_ROWS, max(100, int(_CORRELATION_FLOPS / views.shape[1] ** 2)))
    values = layout.take(np.arange(0, layout.n_rows, 1 + layout.n_rows // most), views[1]).T
    values = values.astype(np.float64, "C")
    values -= values.mean(axis=1, keepdims=True)
    spread = np.maximum(np.sqrt(np.einsum("ij,ij->i", values, values)), 1e-6)
    values /= spread[:, None]
    partners, correlations = _most_correlated(values)
    contrasts = -np.sign(correlations) * np.clip(spread[:, None] / spread[partners], 1e-3, 1e3)
    views, partners = (np.ascontiguousarray(each, np.int32) for each in (views, partners))
    return Inputs(views, partners, contrasts.astype(np.float32))


def _most_correlated(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    partners = np.empty((len(values), _PARTNERS), int)
    correlations = np.empty(partners.shape)
    for start in range(0, len(values), 256):
        first = max(0, min(start - _NEIGHBOURS // 2, len(values) - _NEIGHBOURS))
        matrix = values[start : start + 256] @ values[first : first + _NEIGHBOURS].T
        own = np.arange(len(matrix))
        matrix[own, start + own - first] = 0
        for k in range(_PARTNERS):
            best = np.abs(matrix).round(9).argmax(axis=1)
            partners[start + own, k] = first + best
            correlations[start + own, k], matrix[own, best] = matrix[own, best], 0
    return partners, correlations


def start_search(inputs: Inputs, columns: np.ndarray) -> Search:
    """A member's memory of what has gained, which starts empty. `columns` are its `Side`'s."""
    shape = _PAST_WINNERS, MAX_TERMS
    past = np.full(shape, -1, np.int32), np.zeros(shape, np.float32), np.zeros(_PAST_WINNERS)
    inputs = inputs._replace(views=np.ascontiguousarray(columns[inputs.views], np.int32))
    return Search(*inputs, np.full(len(inputs.partners), 1e-30), *past)


def hint(search: Search, rows: Rows) -> None:
    """Favour the inputs whose ranks would gain most as a line through the targets' errors.

    Among hundreds of inputs, even draws alone would stop before they had found the few.
    """
    gradients = ((rows.targets - rows.scores) * rows.weight).T.reshape(-1, STRIP, len(rows.scores))
    parts = [slice(first, first + _HINT_STRIPS) for first in range(0, len(gradients), _HINT_STRIPS)]
    pulls = reduce(np.add, ((rows.inputs[own] @ gradients[own]).sum(axis=0) for own in parts))
    gains = (pulls[search.views[0]] ** 2).max(axis=1) / (rows.weight.sum() + 1e-30)
    best = np.argsort(-gains, kind="stable")[:_HINTS]
    search.credit[best] += _HINT_WEIGHT * gains[best]
