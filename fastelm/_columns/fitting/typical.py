"""Make up typical rows. A model file goes to other people, so it must hold no training row."""

from functools import cache

import numpy as np

from fastelm._data.features import Raw
from fastelm._data.inputs import as_features
from fastelm._data.sparse import canonical, entry_rows
from fastelm._rows.sample import Sample, resample
from ..encoder import Encoder
from ..pooling import pooled
from ..typical import Typical, compact, compact_columns
from ..wide import WideEncoder

_USUAL_ROWS, _BALANCED_ROWS = 128, 256
_FEWEST_ROWS, _KEPT_CELLS = 64, 1 << 15  # wide rows get fewer, to keep the model file small
_DRAWN_ROWS, _DRAWN_CELLS = 512, 1 << 18  # of the real rows that each set is made from
_RANK_STEPS = 8
_MOST_ENTRIES = 1 << 15  # of wide sparse rows


def fit_typical(
    base: Encoder, raw: Raw, places: np.ndarray, stored: np.ndarray, sample: Sample
) -> Typical:
    """The sample's rows have these `places` in `raw`. `stored` has them encoded and pooled."""
    size = min(len(sample.codes), _DRAWN_ROWS, max(_FEWEST_ROWS, _DRAWN_CELLS // base.width))
    balance = sample.weight / np.bincount(sample.codes, sample.weight)[sample.codes]
    drawn = np.array([resample(sample.weight, size), resample(balance, size)])
    if isinstance(base, WideEncoder):
        entries = _scattered(base, raw, places[drawn[1]], sample.codes[drawn[1]])
        return Typical(entries[:0], entries)
    taken = np.unique(drawn)
    rows = compact(base, stored[taken], base.read(as_features(raw).take(places[taken]))[1])
    usual, balanced = rows[taken.searchsorted(drawn)]
    return Typical(_imitate(base, usual, _USUAL_ROWS), _imitate(base, balanced, _BALANCED_ROWS))


def _imitate(base: Encoder, rows: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` compact rows, with the quantiles and about the rank correlations of these.

    Each input's quantiles are put in the order of random mixtures of all the rows' ranks, which
    are correlated as the ranks are.
    """
    (n, _), inputs = rows.shape, compact_columns(base)[1]
    count = min(count, n, max(_FEWEST_ROWS, _KEPT_CELLS // len(inputs)))
    # A column that is left out has no values, and its neighbour's stand in.
    keys = rows.take(inputs.searchsorted(np.arange(base.n_features)), 1, mode="clip").T.copy()
    for input, coding in base.categories.items():
        if coding.is_scored:  # too many levels to show each, so they go by their risk
            keys[input] = np.append(coding.scores[:, -1], 0)[keys[input].astype(np.intp)]
    keys[np.isnan(keys)] = np.inf
    order = keys.argsort()
    steps = np.take_along_axis(keys, order[:, :: -(-n // _RANK_STEPS)], axis=1)
    ranks = (keys[:, None] > steps[:, :, None]).sum(axis=1, dtype=np.float32)
    mixtures = (ranks - ranks.mean(axis=1, keepdims=True)) @ _mixing()[:n, :count]
    quantiles = order[:, (2 * np.arange(count) + 1) * n // (2 * count)]
    sources = np.empty_like(quantiles)
    np.put_along_axis(sources, mixtures.argsort(), quantiles, axis=1)
    return np.take_along_axis(rows, sources[inputs].T, axis=0)


@cache
def _mixing() -> np.ndarray:
    return np.random.default_rng(0).standard_normal((_DRAWN_ROWS, _BALANCED_ROWS), np.float32)


def _scattered(base: WideEncoder, raw: Raw, rows: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """These rows' entries, each moved to a random row of its class."""
    taken, rng = np.unique(rows), np.random.default_rng(0)
    matrix = canonical(base.as_matrix(raw)[taken]).astype(np.float64)
    matrix.data = pooled(matrix.data[:, None], np.ones(matrix.nnz))[:, 0]
    matrix = matrix[taken.searchsorted(rows)]
    n_rows = max(1, int(matrix.indptr.searchsorted(_MOST_ENTRIES, "right")) - 1)
    matrix, codes = matrix[:n_rows], codes[:n_rows]
    counts, own = np.bincount(codes), codes[entry_rows(matrix)]
    moved = (counts.cumsum() - counts)[own] + rng.integers(counts[own])
    entries = np.column_stack([moved, matrix.indices, matrix.data])
    # Sorted, since their order would still tell the rows apart; and a cell can hold one value.
    return entries[np.unique(entries[:, :2], axis=0, return_index=True)[1]]
