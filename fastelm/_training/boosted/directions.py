"""The directions along which a stage's gates may face. `kernels.directions` has the details."""

from typing import NamedTuple

import numpy as np

from fastelm._training.rows import TrainingRows
from fastelm.kernels.directions import MAX_TERMS, Search
from .layout import Layout
from .limits import usable
from .settings import BoostSettings

_NEIGHBOURS = 4_096  # among which partners are sought, which keeps the time linear in the columns
_CORRELATION_ROWS, _CORRELATION_FLOPS = 2_000, 2e9
_MOST_ALIKE = 0.95  # as the cosine of two directions


class Inputs(NamedTuple):
    views: np.ndarray
    partners: np.ndarray
    contrasts: np.ndarray
    is_scored: np.ndarray  # as `TrainingRows.is_scored` has it


class Winners(NamedTuple):
    """The directions that have lately gained most for a member, as `Search` has them."""

    terms: np.ndarray
    shares: np.ndarray
    gains: np.ndarray

    @classmethod
    def of(cls, search: Search) -> "Winners":
        return cls(search.past_terms.copy(), search.past_shares.copy(), search.past_gains.copy())


class Direction(NamedTuple):
    columns: np.ndarray  # of Z
    shares: np.ndarray


def best_directions(winners: list[Winners], inputs: Inputs, count: int) -> list[Direction]:
    """Those of several inputs that gained most, less any that is much like a better one."""
    terms, shares, gains = map(np.concatenate, zip(*winners, strict=True))
    chosen = np.zeros((0, len(inputs.partners)))
    for at in np.argsort(-gains, kind="stable"):
        own = np.bincount(terms[at] + 1, shares[at], chosen.shape[1] + 1)[1:]
        if len(chosen) < count and np.count_nonzero(own) > 1:
            own = own / np.linalg.norm(own)
            chosen = np.vstack([chosen, own]) if (abs(chosen @ own) < _MOST_ALIKE).all() else chosen
    return [Direction(inputs.views[1, own != 0], own[own != 0]) for own in chosen]


def find_inputs(layout: Layout, rows: TrainingRows, n_partners: int) -> Inputs:
    """The columns that vary, and for each the few that are most correlated with it."""
    scaler = rows.encoding.scaler
    scaled, flags = np.arange(scaler.n_scaled), np.arange(scaler.n_scaled, scaler.first_rank)
    views = np.array([np.append(scaled + scaler.first_rank, flags), np.append(scaled, flags)])
    varies = layout.inputs.max(axis=0).max(axis=1) > layout.inputs.min(axis=0).min(axis=1)
    varies = varies[views].any(axis=0) & usable(layout.limits, layout.width)[views[0]]
    views = views[:, varies] if varies.any() else views[:, :1]
    most = min(_CORRELATION_ROWS, max(100, int(_CORRELATION_FLOPS / views.shape[1] ** 2)))
    values = layout.take(np.arange(0, layout.n_rows, 1 + layout.n_rows // most), views[1]).T
    values = values.astype(np.float64, "C")
    values -= values.mean(axis=1, keepdims=True)
    spread = np.maximum(np.sqrt(np.einsum("ij,ij->i", values, values)), 1e-6)
    values /= spread[:, None]
    partners, correlations = _most_correlated(values, n_partners)
    contrasts = -np.sign(correlations) * np.clip(spread[:, None] / spread[partners], 1e-3, 1e3)
    views, partners = (np.ascontiguousarray(each, np.int32) for each in (views, partners))
    return Inputs(views, partners, contrasts.astype(np.float32), rows.is_scored[views[0]])


def _most_correlated(values: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    partners = np.empty((len(values), count), int)
    correlations = np.empty(partners.shape)
    for start in range(0, len(values), 256):
        first = max(0, min(start - _NEIGHBOURS // 2, len(values) - _NEIGHBOURS))
        matrix = values[start : start + 256] @ values[first : first + _NEIGHBOURS].T
        own = np.arange(len(matrix))
        matrix[own, start + own - first] = 0
        for k in range(count):
            best = np.abs(matrix).round(9).argmax(axis=1)
            partners[start + own, k] = first + best
            correlations[start + own, k], matrix[own, best] = matrix[own, best], 0
    return partners, correlations


def start_search(inputs: Inputs, columns: np.ndarray, settings: BoostSettings) -> Search:
    """A member's memory of what has gained, which starts empty. `columns` are its `Side`'s."""
    shape = settings.past_winners, MAX_TERMS
    past = np.full(shape, -1, np.int32), np.zeros(shape, np.float32), np.zeros(shape[0])
    views = np.ascontiguousarray(columns[inputs.views], np.int32)
    ones = np.ones(len(inputs.partners))
    # The kernels take exactly these types.
    tuned = {
        name: kind(getattr(settings, name))
        for name, kind in Search.__annotations__.items()
        if kind in (int, float)
    }
    return Search(views, inputs.partners, inputs.contrasts, ones, 1e-30 * ones, *past, **tuned)
