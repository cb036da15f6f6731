"""Sparse input that is too wide to be made dense, even a block at a time.

A few columns are kept as they are. With labels, linear scores gather each class's evidence from
the thousands of rare ones. Without, those are hashed into a few sums.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fastelm._base.fields import Document, Fields, expect
from fastelm._base.forking import cached_property, no_fork
from fastelm._base.onnx_graph import Graph, Value
from fastelm._data.arrays import (
    Raw,
    as_csr,
    canonical,
    check_width,
    entry_rows,
    is_sparse,
    row_blocks,
)
from fastelm._data.tables import dense_numbers
from fastelm._rows.cross_folds import Sources
from .coding import Matches
from .encoders import Encoder, Input, TrainingEncoder
from .evidence import fit_evidence
from .numeric import NumberCoding
from .scaling import pooled, row_counts
from .target_encoding import FEWEST_STORED_ROWS, MAX_CODES, Supervision, pad_scores

MAX_DENSE_COLUMNS = 512  # up to here, sparse input is encoded as its dense array would be
_N_FREQUENT = 64
_N_BUCKETS = 128
_N_TELLING = 32
_LEAST_TELLING_SHARE = 0.01  # of the rows, for a column to be worth keeping as it is
_LEAST_TELLING_Z = 4.0
_PRIOR_COUNT = 4.0  # a column's coefficient is halved when it is seen about this often
_MAX_LOOKUP = 1 << 22  # input columns, past which a search stands in for a table of them all
_MOST_STORED_BUCKETS = 512
_HASH_FACTORS = 0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9
_HUGE = 1e300  # values are clipped to this, so that sums of them stay finite
_COLUMNS, _VALUES = "columns", "values"  # an ONNX graph's inputs


@dataclass(eq=False)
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

    def __post_init__(self) -> None:
        plain, kept = NumberCoding(), self.known[self.kept].tolist()
        self.inputs = [Input(at, at, plain, start) for start, at in enumerate(kept)]
        n_scores = self.by_presence.shape[1] + self.by_value.shape[1]
        self.width = len(kept) + self.n_buckets + n_scores

    def read(self, raw: Raw) -> tuple[np.ndarray, Matches]:
        return self.encode_with(self.as_matrix(raw), self.by_presence, self.by_value), {}

    def as_matrix(self, raw: Raw) -> Any:
        with no_fork:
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
            presence, value = _presence_and_value(block, positions, self.scales)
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
            views = _presence_and_value(block, positions, self.scales)
            for view, coefficients in zip(views, (self.by_presence, self.by_value), strict=True):
                for own in coefficients.T:
                    terms = view.data * own[view.indices]
                    found.append((np.arange(len(terms)), np.full(len(terms), column), terms))
                    column += 1
        entries, columns, terms = map(np.concatenate, zip(*found, strict=True))
        return entries, columns, terms

    def to_fields(self) -> Document:
        return {
            "kind": "wide",
            "n_features": self.n_features,
            "n_buckets": self.n_buckets,
            "known": self.known,
            "kept": self.kept,
            "scales": self.scales,
            "by_presence": self.by_presence,
            "by_value": self.by_value,
        }

    @classmethod
    def from_fields(cls, fields: Fields) -> Self:
        n_features = fields.count("n_features", 1)
        known = fields.array("known", "known", "int64", 0, n_features - 1)
        encoder = cls(
            n_features,
            known,
            fields.array("kept", "kept", "int64", 0, len(known) - 1),
            fields.count("n_buckets", 0, _MOST_STORED_BUCKETS),
            fields.array("scales", "known", low=1e-300),
            fields.array("by_presence", "known presence_scores"),
            fields.array("by_value", "known value_scores"),
        )
        ascend = all((np.diff(columns) > 0).all() for columns in (known, encoder.kept))
        expect(ascend, "its known or kept columns are out of order")
        n_scores = max(encoder.by_presence.shape[1], encoder.by_value.shape[1])
        expect(encoder.width > 0 and n_scores <= MAX_CODES, "its width is out of range")
        expect(len(known) or not n_scores, "it scores no columns")
        return encoder

    def to_onnx(self, graph: Graph) -> tuple[Value, dict[int, Value]]:
        """Runtimes take only dense tensors, so each row lists its entries, padded with zeros."""
        graph.inputs({_COLUMNS: np.int64, _VALUES: np.float64}, "entries")
        kept = self.known[self.kept]
        parts = [_onnx_sums(graph, _COLUMNS, _VALUES, kept)] if len(kept) else []
        values = graph("Where", graph("IsNaN", _VALUES), 0.0, _VALUES)
        sizes, signs = graph("Min", graph("Abs", values), _HUGE), graph("Sign", values)
        positions = graph.positions(self.known, _COLUMNS) if len(self.known) else -1
        if self.n_buckets:
            rest = graph("Mul", signs, graph("Gather", 1.0 * (self._slots < 0), positions))
            parts.append(_onnx_sketch(graph, sizes, rest, self.n_buckets))
        scales = graph("Gather", np.append(self.scales, 1), positions)
        squashed = graph("Mul", signs, graph("Div", sizes, graph("Add", sizes, scales)))
        for view, own in (graph("Abs", signs), self.by_presence), (squashed, self.by_value):
            if own.size:
                terms = graph("Gather", pad_scores(own), positions)
                terms = graph("Mul", terms, graph("Unsqueeze", view, [2]))
                parts.append(graph("ReduceSum", terms, [1], keepdims=0))
        return graph("Concat", *parts, axis=1), {}

    def onnx_amounts(self, graph: Graph, name: str) -> Value:
        return _onnx_sums(graph, _COLUMNS, _VALUES, np.array([int(name)]))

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


def _presence_and_value(block: Any, positions: np.ndarray, scales: np.ndarray) -> tuple[Any, Any]:
    """Over the known columns: 1 where there is a value, and the value squashed into (-1, 1)."""
    from scipy.sparse import csr_array

    usable = (positions >= 0) & np.isfinite(block.data)
    values = np.clip(np.where(usable, block.data, 0.0), -_HUGE, _HUGE)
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
    hashed = (columns.astype(np.uint64) + np.uint64(1)) * np.uint64(_HASH_FACTORS[0])
    hashed = (hashed ^ (hashed >> np.uint64(32))) * np.uint64(_HASH_FACTORS[1])
    bits = (hashed >> np.uint64(33)).astype(np.int64)
    signed = np.copysign(np.log1p(np.abs(values)), values) * (1 - 2 * (bits & 1))
    return (bits >> 1) % n_buckets, signed


def _onnx_sums(graph: Graph, keys: Value, terms: Value, wanted: np.ndarray) -> Value:
    """(rows, wanted): the sum of each row's terms that have each key."""
    is_wanted = graph("Equal", graph("Unsqueeze", keys, [2]), wanted)
    terms = graph("Where", is_wanted, graph("Unsqueeze", terms, [2]), 0.0)
    return graph("ReduceSum", terms, [1], keepdims=0)


def _onnx_sketch(graph: Graph, sizes: Value, signs: Value, n_buckets: int) -> Value:
    """As `_sketch`. The hash works on lists of bits, as opset 17 has no XOR or wrapping product."""

    def bits_of(numbers: Value, count: int) -> Value:
        return graph(
            "Mod", graph("Div", graph("Unsqueeze", numbers, [2]), 2 ** np.arange(count)), 2
        )

    def times(bits: Value, count: int, factor: int) -> tuple[Value, Value]:
        """The product's low and high 32 bits. Each also has further bits, which are not its own."""
        shifted = np.array([divmod((factor << at) % 2**64, 2**32) for at in range(count)])
        high, low = (graph("MatMul", bits, half) for half in shifted.T)
        return low, graph("Add", high, graph("Div", low, 2**32))

    first = times(bits_of(graph("Add", _COLUMNS, 1), 63), 63, _HASH_FACTORS[0])
    low, high = (bits_of(half, 32) for half in first)
    mixed = graph("Concat", graph("Mod", graph("Add", low, high), 2), high, axis=2)
    bits = graph("Div", graph("Mod", times(mixed, 64, _HASH_FACTORS[1])[1], 2**32), 2)
    signs = graph("Mul", signs, graph("Gather", [1.0, -1.0], graph("Mod", bits, 2)))
    # There is no log1p, and a tiny size is its own.
    logs = graph("Where", graph("Less", sizes, 1e-8), sizes, graph("Log", graph("Add", sizes, 1.0)))
    buckets = graph("Mod", graph("Div", bits, 2), n_buckets)
    return _onnx_sums(graph, buckets, graph("Mul", logs, signs), np.arange(n_buckets))


def _inverse(members: np.ndarray, size: int) -> np.ndarray:
    inverse = np.full(size, -1, dtype=np.int32)
    inverse[members] = np.arange(len(members))
    return inverse


class _TrainingWide(TrainingEncoder):
    """`by_presence` and `by_value` are the encoder's, for each of the fits of `fit_evidence`."""

    encoder: WideEncoder

    def __init__(
        self, encoder: WideEncoder, by_presence: np.ndarray, by_value: np.ndarray, sources: Sources
    ) -> None:
        super().__init__(encoder)
        self.informed = list(range(len(encoder.kept), encoder.width))
        self._by_presence, self._by_value = by_presence, by_value
        self._own_sets = sources.chosen[0]  # of each cross fold, in the final fit

    def read(self, raw: Raw, cross_folds: np.ndarray) -> tuple[np.ndarray, Matches]:
        return self._encode(self.encoder.as_matrix(raw), self._own_sets[cross_folds]), {}

    def rescore(
        self, raw: Raw, encoded: np.ndarray, matches: Matches, sets: np.ndarray
    ) -> np.ndarray:
        matrix = self.encoder.as_matrix(raw)
        return np.array([self._encode(matrix, own)[:, self.informed] for own in sets])

    def _encode(self, matrix: Any, sets: np.ndarray) -> np.ndarray:
        out = np.empty((matrix.shape[0], self.encoder.width))
        for fit in np.unique(sets):
            rows, coefficients = sets == fit, (self._by_presence[fit], self._by_value[fit])
            out[rows] = self.encoder.encode_with(matrix[np.flatnonzero(rows)], *coefficients)
        return out


def fit_wide(matrix: Any, labels: Supervision) -> TrainingEncoder:
    matrix = canonical(as_csr(matrix))
    rows = row_counts(labels.weight)
    if labels.n_scores:
        matrix = _without_lone_columns(matrix, rows)
    known, positions = np.unique(matrix.indices.astype(np.int64), return_inverse=True)
    weight = labels.weight[entry_rows(matrix)]
    filled = np.bincount(positions, weight, len(known))
    if not labels.n_scores or not len(known):
        known = np.sort(known[np.argsort(-filled, kind="stable")[:_N_FREQUENT]])
        n, unscored = len(known), np.empty((len(known), 0))
        encoder = WideEncoder(
            matrix.shape[1], known, np.arange(n), _N_BUCKETS, np.ones(n), unscored, unscored
        )
        return TrainingEncoder(encoder)

    magnitudes = np.nan_to_num(np.abs(matrix.data)) * (weight / filled[positions])
    scales = np.clip(np.bincount(positions, magnitudes), 1e-300, 1e300)
    # A column's scale is stored, and in a column of few entries it would tell their values.
    counts = np.bincount(positions, rows[entry_rows(matrix)])
    scales = pooled(scales[:, None], counts)[:, 0]
    presence, value = _presence_and_value(matrix, positions, scales)
    by_presence, presence_fits = fit_evidence(presence, labels, _PRIOR_COUNT, is_balanced=True)
    by_value, value_fits = np.empty((len(known), 0)), presence_fits[..., :0]
    if not np.allclose(value.data[presence.data > 0], 0.5):  # else values add nothing
        by_value, value_fits = fit_evidence(value, labels, _PRIOR_COUNT, is_balanced=True)
    kept = _telling_columns(presence, value, filled / labels.weight.sum(), labels)
    encoder = WideEncoder(matrix.shape[1], known, kept, 0, scales, by_presence, by_value)
    return _TrainingWide(encoder, presence_fits, value_fits, labels.sources)


def _without_lone_columns(matrix: Any, rows: np.ndarray) -> Any:
    """The evidence of a column that only one row fills would be that row's label."""
    positions = np.unique(matrix.indices, return_inverse=True)[1]
    shared = matrix.copy()
    shared.data[
        np.bincount(positions, rows[entry_rows(matrix)])[positions] < FEWEST_STORED_ROWS
    ] = 0
    shared.eliminate_zeros()
    return shared


def _telling_columns(
    presence: Any, value: Any, filled: np.ndarray, labels: Supervision
) -> np.ndarray:
    """Choose common columns that clearly go with the labels, or are dense enough to interact.

    This choice is not cross-fitted, so its bar is set where chance seldom reaches.
    """
    common = np.flatnonzero(filled >= _LEAST_TELLING_SHARE)
    outcomes, total = labels.outcomes(), labels.counts.sum()
    centred = outcomes - (outcomes * labels.counts[:, None]).sum(axis=0) / total
    weighted = centred * labels.counts[:, None]
    z = np.zeros(len(common))
    for view in (presence[:, common], value[:, common]):
        mean = (view.T @ labels.counts)[:, None] / total
        variance = np.maximum((view.power(2).T @ labels.counts)[:, None] / total - mean**2, 0)
        # The added 1 keeps a few chance hits in a rare class from looking significant.
        spread = np.sqrt(variance * (weighted * centred).sum(axis=0) + 1)
        z = np.maximum(z, (np.abs(view.T @ weighted) / spread).max(axis=1))
    ranked = np.argsort(-z, kind="stable")
    worthy = (z >= _LEAST_TELLING_Z) | (filled[common] >= 0.5)
    return np.sort(common[ranked[worthy[ranked]][:_N_TELLING]])
