"""Each column's training deciles, by which a population stability index bins new values."""

from typing import NamedTuple

import numpy as np

N_EDGES = 9
N_BINS = N_EDGES + 2  # the last is for missing values
# An edge lies this far from its value, relative to it, so that float32 gives the same bin.
_CLEARANCE = 1e-6
_CAPPING_ROUNDS = 12
_LARGEST = np.finfo(float).max


class Histograms(NamedTuple):
    edges: np.ndarray  # (edges, columns)
    shares: np.ndarray  # (bins, columns)
    n_rows: float  # as many rows of equal weight would give shares this sure


def decile_edges(values: np.ndarray) -> np.ndarray:
    """Of (rows, columns) of equal weight. A value that fills two deciles gets a bin to itself."""
    return _edges(_deciles(np.sort(values.T)))


def column_edges(values: np.ndarray) -> np.ndarray:
    """As `decile_edges`, but no value fills more than two, so the others keep bins of their own."""
    ordered = np.sort(values.T)
    deciles = _deciles(ordered)
    is_tied = (deciles[:-1] == deciles[1:]).any(axis=0) & (ordered[:, 0] == ordered[:, 0])
    if is_tied.any():
        deciles[:, is_tied] = _capped_deciles(ordered[is_tied])
    return _edges(deciles)


def _deciles(ordered: np.ndarray) -> np.ndarray:
    """Of (columns, rows), sorted with NaN last."""
    n_present = np.count_nonzero(ordered == ordered, axis=1)
    places = np.arange(1, N_EDGES + 1)[:, None] * n_present // (N_EDGES + 1)
    return np.nan_to_num(ordered[np.arange(len(ordered)), places])


def _capped_deciles(ordered: np.ndarray) -> np.ndarray:
    """Each value's count is cut to two tenths of its column's total, which falls in turn."""
    is_first = np.ones(ordered.shape, bool)
    is_first[:, 1:] = (ordered[:, 1:] != ordered[:, :-1]) & (ordered[:, :-1] == ordered[:, :-1])
    starts = np.flatnonzero(is_first)
    values, columns = ordered.ravel()[starts], starts // ordered.shape[1]
    counts = np.diff(starts, append=ordered.size) * (values == values)
    for _ in range(_CAPPING_ROUNDS):
        caps = np.ceil(np.bincount(columns, counts) * 2 / (N_EDGES + 1)).astype(np.intp)
        counts = np.minimum(counts, caps[columns])
    totals = np.bincount(columns, counts).astype(np.intp)
    places = totals.cumsum() - totals + np.arange(1, N_EDGES + 1)[:, None] * totals // (N_EDGES + 1)
    return values[counts.cumsum().searchsorted(places, "right")]


def _edges(deciles: np.ndarray) -> np.ndarray:
    is_repeated = np.zeros(deciles.shape, bool)
    is_repeated[:-1] = deciles[:-1] == deciles[1:]
    clearance = _CLEARANCE * np.abs(deciles) + 1e-300
    with np.errstate(over="ignore"):
        return (deciles + np.where(is_repeated, -clearance, clearance)).clip(-_LARGEST, _LARGEST)


def count_bins(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """(bins, columns). A value's bin is the number of its column's edges that it is above."""
    columns = np.ascontiguousarray(values.T)
    present = np.count_nonzero(columns == columns, axis=1)
    above = [present, *((columns > edge[:, None]).sum(axis=1) for edge in np.sort(edges, axis=0))]
    return np.vstack([-np.diff(above, axis=0), above[-1], len(values) - present])
