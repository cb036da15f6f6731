"""From walks to each input's contribution to a model's scores, and to its importance.

The walks start at the profile's typical rows, at the caller's, or at a guess from the model's
scaling. Those of wide sparse input start at a row of zeros, and move its encoded columns.
"""

from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from fastelm._base.pool import Pool
from fastelm._columns.coding import Matches
from fastelm._columns.crosses import find_cells
from fastelm._columns.encoding import Encoding
from fastelm._columns.profile import Typical, Watch, compact, compact_columns, expand
from fastelm._columns.sparse import WideEncoder
from fastelm._data.arrays import Features, Raw, SparseFeatures, canonical, entry_rows
from fastelm._fitted.fitted import AnyFitted
from fastelm._rows.sample import resample
from fastelm.kernels.walks import WALKED_ROWS
from .walks import N_WALKS, Walks, herd, plan_walkers

_BLOCK_CELLS, _MOST_BLOCK_ROWS = 1 << 21, 256
_SLOWER_THAN_PREDICTING = 20
_ORDERS = 4  # in which the inputs' shares of the scores are passed through a curved function
_GUESSED_ROWS = N_WALKS // 2
_CHOICES = 4  # for each background row that is kept. Many more would favour outlying rows.


class Contributions(NamedTuple):
    inputs: Any  # indexes the input columns that have values here. The others' are 0.
    values: np.ndarray  # (rows, those inputs, outputs)


class _Rows(NamedTuple):
    """Rows as the walks need them."""

    encoded: np.ndarray
    cells: list[Any]  # each cross's

    @classmethod
    def of(cls, encoding: Encoding, encoded: np.ndarray, matches: Matches) -> Self:
        """From what the base encoder has read."""
        encoder = encoding.encoder
        cells = find_cells((own.factors for own in encoding.crosses), encoder, encoded, matches)
        return cls(encoder.extend(encoded, matches), list(cells))

    def part(self, rows: slice) -> "_Rows":
        return _Rows(self.encoded[rows], [own[rows] for own in self.cells])


class Explainer:
    """A row's scores are `base` plus its contributions.

    It is safe to share between threads.
    """

    def __init__(self, fitted: AnyFitted, typical: Typical) -> None:
        self._encoding, self._ensemble = fitted.predictor.encoding, fitted.predictor.ensemble
        self._typical = typical
        self._base_encoder = base = self._encoding.encoder.base
        self._wide = base if isinstance(base, WideEncoder) else None
        start = (np.zeros((1, base.width)), {}) if self._wide else expand(base, typical.usual)
        usual = _Rows.of(self._encoding, *start)
        Z = self._encoding.scaler.scale(usual.encoded)
        self._walks = Walks(self._encoding, Z, usual.cells)
        self._walkers = plan_walkers(self._ensemble, self._walks)
        cells = max(self._walks.n_sources, len(self._walks.players) * self._ensemble.n_outputs)
        self._block_rows = max(
            WALKED_ROWS, min(_MOST_BLOCK_ROWS, _BLOCK_CELLS // cells) // WALKED_ROWS * WALKED_ROWS
        )
        # True Shapley values average 0 over the typical rows, so their mean there is pure error.
        self._bias = self._credits(Z, usual.cells).mean(axis=0)
        self.base = self._ensemble.outputs(Z).mean(axis=0)

    def of_row(self, X: Any) -> list[Contributions]:
        """As `stream`, if X is one row that `Encoder.read_row` takes. Otherwise it is empty."""
        row = self._encoding.encoder.read_row(X)
        return [self._explain(None, _Rows(np.array(row[:1]), row[2]))] if row else []

    def stream(
        self, features: Features, pool: Pool, watch: Watch | None = None
    ) -> Iterator[Contributions]:
        """Each block's, in order."""
        flops = _SLOWER_THAN_PREDICTING * self._block_rows * self._ensemble.row_cost[0]
        flops *= features.n_rows > self._block_rows
        return pool.map(lambda part: self._explain(*part), self._read(features, watch), flops)

    def importances(self, pool: Pool) -> tuple[np.ndarray, np.ndarray]:
        """Some inputs, ascending, and the mean size of their contributions on the balanced rows."""
        balanced, size = self._typical.balanced, self._block_rows
        if self._wide:
            blocks = self.stream(_as_features(self._wide, balanced), pool)
        else:
            parts = (balanced[start : start + size] for start in range(0, len(balanced), size))
            rows = (_Rows.of(self._encoding, *expand(self._base_encoder, part)) for part in parts)
            blocks = (self._explain(None, own) for own in rows)
        each = [(own.inputs, np.abs(own.values).sum(axis=(0, 2))) for own in blocks]
        inputs, sizes = map(np.concatenate, zip(*each, strict=True))
        inputs, places = np.unique(inputs, return_inverse=True)
        return inputs, np.bincount(places, sizes)

    def _read(self, features: Features, watch: Watch | None) -> Iterator[tuple[Raw, _Rows]]:
        """A table is slow to read in blocks as small as the walks want, so larger ones are cut."""
        size, base = self._block_rows, self._base_encoder
        for raw in features.blocks(size * max(1, min(32, _BLOCK_CELLS // (size * base.width)))):
            encoded, matches = base.read(raw)
            encoded = np.ascontiguousarray(encoded, np.float64)
            if watch is not None:
                watch.add(encoded, matches)
            matrix: Any = self._wide and self._wide.as_matrix(raw)
            rows = _Rows.of(self._encoding, encoded, matches)
            for start in range(0, len(encoded), size):
                own = slice(start, start + size)
                yield self._wide and matrix[own], rows.part(own)

    def _explain(self, matrix: Raw, rows: _Rows) -> Contributions:
        Z = self._encoding.scaler.scale(rows.encoded)
        values = self._credits(Z, rows.cells) - self._bias
        # The walks round otherwise than a prediction does. What they miss goes by size.
        missed = self._ensemble.outputs(Z) - self.base - values.sum(axis=1)
        sizes = np.abs(values)
        values += sizes / np.maximum(sizes.sum(axis=1, keepdims=True), 1e-300) * missed[:, None]
        if self._wide:
            return Contributions(*_spread(self._wide, matrix, values))
        return Contributions(np.arange(values.shape[1]), values)

    def _credits(self, Z: np.ndarray, cells: list[Any]) -> np.ndarray:
        changes = self._walks.changes(Z, cells)
        return reduce(np.add, (walk(changes) for walk in self._walkers))


def through(
    function: Callable[[np.ndarray], np.ndarray], base: np.ndarray, values: np.ndarray
) -> np.ndarray:
    """Turn contributions to the scores, in place, into contributions to a function of the scores.

    With one output, all of a row's are scaled alike. With more, the scores' parts take walks too.
    """
    n_rows, _, n_outputs = values.shape
    if n_outputs == 1:
        totals = values.sum(axis=1)
        totals[abs(totals) < 1e-8] = 1e-8
        values *= ((function(base + totals) - function(base[None])) / totals)[:, None]
        return values
    for block in np.array_split(values, max(1, min(n_rows, values.size // _BLOCK_CELLS))):
        rng, used = np.random.default_rng(0), np.count_nonzero(block, axis=(0, 2)) > 0
        orders = [rng.permutation(len(used)) for _ in range(_ORDERS)]
        orders, result = [order[used[order]] for order in orders], np.zeros_like(block)
        for order in [*orders, *(order[::-1] for order in orders)]:
            scores = base + np.pad(block[:, order], ((0, 0), (1, 0), (0, 0))).cumsum(axis=1)
            answers = function(scores.reshape(-1, n_outputs)).reshape(scores.shape)
            result[:, order] += np.diff(answers, axis=1)
        block[:] = np.where(block.any(axis=2, keepdims=True), result / (2 * _ORDERS), 0)
    return values


def given_typical(encoding: Encoding, features: Features) -> Typical:
    """As many of these rows as there are starts of walks."""
    base = encoding.encoder.base
    if isinstance(base, WideEncoder):
        raise ValueError("Wide sparse input is explained against zeros, and takes no background.")
    if features.n_rows == 0:
        raise ValueError("background has no rows.")
    size = min(features.n_rows, _CHOICES * N_WALKS // 2)
    drawn = np.sort(np.random.default_rng(0).choice(features.n_rows, size, replace=False))
    encoded, matches = base.read(features.take(drawn))
    Z = encoding.scaler.scale(encoding.encoder.extend(encoded, matches))
    rows = compact(base, encoded, matches)[herd(Z, min(size, N_WALKS // 2), _CHOICES)]
    return Typical(rows, rows)


def guessed_typical(encoding: Encoding) -> Typical:
    """For a model without a profile: unrelated columns, as spread as its scaling says."""
    base, rng = encoding.encoder.base, np.random.default_rng(0)
    if isinstance(base, WideEncoder):
        rows = np.arange(len(base.known)) % _GUESSED_ROWS
        entries = np.column_stack([rows, base.known, base.scales])
        return Typical(entries[:0], entries)
    columns, inputs = compact_columns(base)
    knots = encoding.scaler.knots()[:, columns]
    levels = (np.arange(_GUESSED_ROWS) + 0.5) / _GUESSED_ROWS
    steps, part = np.divmod(levels * (len(knots) - 1), 1)
    low, high = knots[steps.astype(int)], knots[steps.astype(int) + 1]
    values = np.nan_to_num(low + (high / 2 - low / 2) * 2 * part[:, None])
    for input, shares in encoding.profile.level_shares.items():
        shares = np.append(shares, max(0, 1 - shares.sum()))
        positions = resample(shares, _GUESSED_ROWS)
        values[:, inputs.searchsorted(input)] = np.where(positions < len(shares) - 1, positions, -1)
    values = rng.permuted(values, axis=0)
    return Typical(values, values)


def _spread(encoder: WideEncoder, matrix: Any, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pass the encoded columns' contributions on to the inputs that these rows have.

    A column is a sum of terms, one for each entry. Shares in proportion to the terms would be huge
    where they cancel, so that rule fades there, and the rest goes by the terms' squares.
    """
    matrix = canonical(matrix)
    inputs, places = np.unique(matrix.indices.astype(np.int64), return_inverse=True)
    entries, columns, terms = encoder.terms(matrix)
    rows = entry_rows(matrix)[entries]
    cells = rows * encoder.width + columns
    total, squares = (np.bincount(cells, own)[cells] for own in (terms, terms**2))
    shares = (terms * total + terms**2) / np.maximum(total**2 + squares, 1e-300)
    result = np.zeros((len(values), len(inputs), values.shape[2]))
    np.add.at(result, (rows, places[entries]), shares[:, None] * values[rows, columns])
    return inputs, result


def _as_features(encoder: WideEncoder, entries: np.ndarray) -> Features:
    rows, columns = entries[:, :2].T.astype(np.int64)
    shape = rows.max(initial=0) + 1, encoder.n_features
    return SparseFeatures(csr_array((entries[:, 2], (rows, columns)), shape=shape))
