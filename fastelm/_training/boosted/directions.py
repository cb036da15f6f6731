"""The directions along which a stage's gates may face. `kernels.directions` has the details."""

from typing import NamedTuple

import numpy as np

from fastelm._encoding.scaling import Scaler
from fastelm.kernels._lanes import LANES
from fastelm.kernels.directions import (
    DRAWS,
    MAX_TERMS,
    credit_directions,
    draw_directions,
    list_terms,
)

_PARTNERS, _PAST_WINNERS = 3, 16
_HINTS, _HINT_WEIGHT = 16, 10  # a hint comes once a round, and must last for its stages
_NEIGHBOURS = 4_096  # among which partners are sought, which keeps the time linear in the columns
_CORRELATION_ROWS, _CORRELATION_FLOPS = 2_000, 2e9


class Inputs(NamedTuple):
    views: np.ndarray
    partners: np.ndarray
    contrasts: np.ndarray


def find_inputs(inputs: np.ndarray, n_rows: int, scaler: Scaler) -> Inputs:
    """The columns that vary, and for each the few that are most correlated with it."""
    scaled, flags = np.arange(scaler.n_scaled), np.arange(scaler.n_scaled, scaler.first_rank)
    views = np.array([np.append(scaled + scaler.first_rank, flags), np.append(scaled, flags)])
    varies = (np.ptp(inputs[:, :n_rows], axis=1) > 0)[views].any(axis=0)
    views = views[:, varies] if varies.any() else views[:, :1]
    most = min(_CORRELATION_ROWS, max(100, int(_CORRELATION_FLOPS / views.shape[1] ** 2)))
    values = inputs[views[1], : n_rows : 1 + n_rows // most].astype(np.float64)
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


class Directions:
    """One member's candidates for its current stage, and its memory of what has gained."""

    def __init__(self, inputs: Inputs) -> None:
        self._inputs, n_inputs = inputs, len(inputs.partners)
        self._credit, self._cumulative = np.full(n_inputs, 1e-30), np.empty(n_inputs)
        self._current = _blank(LANES)
        self._past = *_blank(_PAST_WINNERS), np.zeros(_PAST_WINNERS)
        terms, shares = _blank(LANES)
        self.terms = np.empty(LANES + 1, np.int32), terms.ravel(), shares.ravel()

    def draw(self, rng: np.random.Generator) -> None:
        views, partners, contrasts = self._inputs
        uniform, past, current = rng.random((LANES, DRAWS)), self._past, self._current
        draw_directions(
            uniform, self._credit, partners, contrasts, *past, self._cumulative, *current
        )
        list_terms(*current, views, *self.terms)

    def hint(self, gains: np.ndarray) -> None:
        """Favour the inputs whose ranks would gain most as a line. `gains` is by column of Z.

        Among hundreds of inputs, even draws alone would stop before they had found the few.
        """
        own = gains[self._inputs.views[0]]
        best = np.argsort(-own, kind="stable")[:_HINTS]
        self._credit[best] += _HINT_WEIGHT * own[best]

    def credit(self, lanes: np.ndarray, ramps: np.ndarray) -> None:
        credit_directions(lanes, ramps, *self._current, self._credit, *self._past)


def _blank(count: int) -> tuple[np.ndarray, np.ndarray]:
    return np.full((count, MAX_TERMS), -1, np.int32), np.zeros((count, MAX_TERMS), np.float32)
