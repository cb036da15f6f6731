"""The encoding of sparse input too wide to be made dense, even a block at a time."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastelm._base.forking import cached_property
from fastelm._data.features import Raw, check_width
from fastelm._data.sparse import as_csr, entry_rows, is_sparse, row_blocks
from .encoder import Encoder, Origins, Watched, dense_numbers

_MAX_LOOKUP = 1 << 22


@dataclass(frozen=True, eq=False)
class WideEncoder(Encoder):
    """A few columns as they are, then a hash sketch of the rest or each class's evidence.

    The hidden nodes weigh all encoded columns alike, so noise dilutes signal. With labels to go
    by, the encoding therefore has no sketch, and keeps only columns that are telling or dense.
    """

    n_features: int
    known: np.ndarray  # the sorted input columns that are kept or scored
    kept: np.ndarray  # positions in `known`
    n_buckets: int
    scales: np.ndarray  # each known column's typical magnitude
    by_presence: np.ndarray  # known columns by scores: coefficients of "is not zero"
    by_value: np.ndarray  # and of the squashed value

    @property
    def width(self) -> int:
        return len(self.kept) + self.n_buckets + self.by_presence.shape[1] + self.by_value.shape[1]

    def origins(self) -> Origins:
        """A sum of the sketch may take in any column, even one that training never saw."""
        kept = [(column,) for column in self.known[self.kept].tolist()]
        n_scores = self.width - len(kept) - self.n_buckets
        return [
            *kept,
            *[range(self.n_features)] * self.n_buckets,
            *[self.known.tolist()] * n_scores,
        ]

    def watched(self) -> list[Watched]:
        kept = enumerate(self.known[self.kept].tolist())
        return [Watched(input, input, column, True) for column, input in kept]

    def encode(self, raw: Raw) -> np.ndarray:
        return self.encode_with(self.as_matrix(raw), self.by_presence, self.by_value)

    def as_matrix(self, raw: Raw) -> Any:
        from scipy.sparse import csr_array

        matrix = as_csr(raw) if is_sparse(raw) else csr_array(dense_numbers(raw, self.n_features))
        check_width(matrix.shape[1], self.n_features)
        return matrix

    def encode_with(self, matrix: Any, by_presence: np.ndarray, by_value: np.ndarray) -> np.ndarray:
        out = np.zeros((matrix.shape[0], self.width))
        for start, block in row_blocks(matrix):
            self._encode_block(block, by_presence, by_value, out[start : start + block.shape[0]])
        return out

    def _encode_block(
        self, block: Any, by_presence: np.ndarray, by_value: np.ndarray, out: np.ndarray
    ) -> None:
        rows, positions = entry_rows(block), self._positions(block.indices)
        slots = self._slots[positions]
        kept = slots >= 0
        out[rows[kept], slots[kept]] = block.data[kept]
        finite = np.isfinite(block.data)
        sketch, evidence = np.hsplit(out[:, len(self.kept) :], [self.n_buckets])
        if self.n_buckets:
            rest = finite & ~kept
            _sketch(rows[rest], block.indices[rest], block.data[rest], sketch)
        if evidence.size:
            presence, value = presence_and_value(block, positions, self.scales)
            evidence[:] = np.hstack([presence @ by_presence, value @ by_value])
        out[rows[np.isinf(block.data)], 0] = np.inf  # for the scaler to find and refuse

    def terms(self, block: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """What a canonical block's encoded columns are sums of: entries, columns and terms.

        A kept column has one term, which is given as 1.
        """
        positions = self._positions(block.indices)
        slots, finite = self._slots[positions], np.isfinite(block.data)
        kept = np.flatnonzero(slots >= 0)
        found = [(kept, slots[kept], np.ones(len(kept)))]
        if self.n_buckets:
            rest = np.flatnonzero(finite & (slots < 0))
            buckets, terms = _hashed(block.indices[rest], block.data[rest], self.n_buckets)
            found.append((rest, len(self.kept) + buckets, terms))
        if self.width > (column := len(self.kept) + self.n_buckets):
            views = presence_and_value(block, positions, self.scales)
            for view, coefficients in zip(views, (self.by_presence, self.by_value), strict=True):
                for own in coefficients.T:
                    terms = view.data * own[view.indices]
                    found.append((np.arange(len(terms)), np.full(len(terms), column), terms))
                    column += 1
        entries, columns, terms = map(np.concatenate, zip(*found, strict=True))
        return entries, columns, terms

    def _positions(self, columns: np.ndarray) -> np.ndarray:
        """Return each column's position in `known`, or -1."""
        if self.n_features <= _MAX_LOOKUP:
            return self._lookup[columns]
        nearest = np.searchsorted(self.known, columns)
        return np.where(np.append(self.known, -1)[nearest] == columns, nearest, -1)

    @cached_property
    def _lookup(self) -> np.ndarray:
        return _inverse(self.known, self.n_features)

    @cached_property
    def _slots(self) -> np.ndarray:
        return _inverse(self.kept, len(self.known) + 1)  # the spare end is for position -1


def presence_and_value(block: Any, positions: np.ndarray, scales: np.ndarray) -> tuple[Any, Any]:
    """Over the known columns: 1 where there is a value, and the value squashed into (-1, 1)."""
    from scipy.sparse import csr_array

    usable = (positions >= 0) & np.isfinite(block.data)
    values = np.clip(np.where(usable, block.data, 0.0), -1e300, 1e300)
    positions = np.maximum(positions, 0)
    squashed = values / (np.abs(values) + scales[positions])
    shape = (block.shape[0], len(scales))
    return (
        csr_array((usable.astype(np.float64), positions, block.indptr), shape=shape),
        csr_array((squashed, positions, block.indptr), shape=shape),
    )


def _sketch(rows: np.ndarray, columns: np.ndarray, values: np.ndarray, out: np.ndarray) -> None:
    buckets, terms = _hashed(columns, values, out.shape[1])
    out[:] = np.bincount(rows * out.shape[1] + buckets, terms, out.size).reshape(out.shape)


def _hashed(
    columns: np.ndarray, values: np.ndarray, n_buckets: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each value's bucket, and its signed logarithm with a sign. Both depend on its column."""
    hashed = (columns.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    hashed = (hashed ^ (hashed >> np.uint64(32))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (hashed >> np.uint64(33)).astype(np.int64)
    signed = np.copysign(np.log1p(np.abs(values)), values) * (1 - 2 * (bits & 1))
    return (bits >> 1) % n_buckets, signed


def _inverse(members: np.ndarray, size: int) -> np.ndarray:
    inverse = np.full(size, -1, dtype=np.int32)
    inverse[members] = np.arange(len(members))
    return inverse
