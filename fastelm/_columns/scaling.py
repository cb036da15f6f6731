"""Scale encoded columns, by statistics of the training rows alone.

A model goes to other people, and must give away no row's value. So whatever it stores of a column,
such as its quantiles, is taken from the *pooled* column, in which values that few rows have are
merged with their neighbours. That also keeps one odd row from setting a column's scale.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fastelm._base.fields import Document, Fields, expect
from fastelm._base.forking import cached_property
from fastelm._base.onnx_graph import Graph, Value
from fastelm._data.numbers import LONG
from fastelm.kernels._vectors import aligned_zeros
from fastelm.kernels.scaling import SCALED_ROWS, find_knots, pool_values, scale_rows, widen_range
from fastelm.kernels.single_rows import scale_row

Range = tuple[np.ndarray, np.ndarray]
_RAMPS = 16
# Far past where any node saturates, yet small enough that no projection overflows.
LIMIT = 1e12
# In spans of the middle 7/8 of a column. For normal data this is 10 standard deviations out.
_FENCE = 3
# In training ranges. More would follow a trend further, but also a code such as 9999 in a new row.
_OPEN_REACH = 2
_ODD_ROWS = 30  # that differ from a column's usual value, for it to get its whole scale
_END_STEP = 0.2  # a column's ends are rounded outwards, by up to this much of its range's logarithm
_CACHED_CELLS = 1 << 17  # of Z that `Scaler.map` makes at a time: 1 MB
_FEWEST_CACHED_ROWS = 192  # however wide they are
_POOL_ROWS = 3
_FEWEST_POOLS = 10  # a table of a few dozen rows has smaller pools, or nothing could be learnt


class InfiniteInput(ValueError):
    """Scaling meets every value anyway, so prediction needs no scan of its own for infinity."""


@dataclass(frozen=True)
class Scaler:
    """Makes Z = [scaled columns | missing flags | ranks | 1]. `scale_rows` describes the arrays."""

    linear: np.ndarray
    flagged: np.ndarray
    ramps: np.ndarray

    @property
    def n_scaled(self) -> int:
        return self.linear.shape[1]

    @property
    def first_rank(self) -> int:
        return self.n_scaled + len(self.flagged)

    @cached_property
    def width(self) -> int:
        return self.first_rank + (self.n_scaled if len(self.ramps) else 0) + 1

    def encoded_columns(self) -> list[int]:
        """For each column of Z but the constant, the encoded column that it shows."""
        each = list(range(self.n_scaled))
        return each + self.flagged.tolist() + (each if len(self.ramps) else [])

    def knots(self) -> np.ndarray:
        """Each encoded column's evenly spaced quantiles, from its lowest value to its highest."""
        with np.errstate(over="ignore", invalid="ignore"):
            if len(self.ramps):
                return 2 * np.vstack([self.ramps[:, 0], self.ramps[-1, 0] + self.ramps[-1, 1]])
            return 2 * (self.linear[0] + np.outer([-1, 1], _reciprocal(self.linear[1])))

    def narrowed(self, start: int, stop: int) -> "Scaler":
        """A scaler of only these encoded columns."""
        flagged = self.flagged[(start <= self.flagged) & (self.flagged < stop)] - start
        return Scaler(
            self.linear[:, start:stop].copy(), flagged, self.ramps[..., start:stop].copy()
        )

    def scale(self, encoded: np.ndarray) -> np.ndarray:
        X = np.ascontiguousarray(encoded, np.float64)
        given, Z = (X, self.linear, self.flagged, self.ramps), np.empty((len(X), self.width))
        if len(X) == 1:
            is_finite = scale_row(*given, Z)
        else:
            is_finite = scale_rows(*given, aligned_zeros(2, SCALED_ROWS, dtype=float), Z)
        if not is_finite:
            raise InfiniteInput("X contains infinity, or a number too large for float64.")
        return Z

    def map(self, function: Callable[[np.ndarray], np.ndarray], encoded: np.ndarray) -> np.ndarray:
        """function(Z), for a function that treats each row by itself.

        It is given a few rows at a time, while they are still in the processor's cache.
        """
        if len(encoded) <= (step := self._cached_rows):
            return function(self.scale(encoded))
        first = function(self.scale(encoded[:step]))
        result = np.empty((len(encoded), *first.shape[1:]), first.dtype)
        result[:step] = first
        for start in range(step, len(encoded), step):
            result[start : start + step] = function(self.scale(encoded[start : start + step]))
        return result

    @cached_property
    def _cached_rows(self) -> int:
        return max(_FEWEST_CACHED_ROWS, _CACHED_CELLS // self.width // 64 * 64)

    def to_fields(self) -> Document:
        return {"linear": self.linear, "flagged": self.flagged, "ramps": self.ramps}

    @classmethod
    def from_fields(cls, fields: Fields) -> Self:
        """The dimension "inputs" is the number of encoded columns."""
        linear = fields.array("linear", "4 inputs")
        expect(linear.size and np.abs(linear[2:]).max() <= LIMIT, "its scaling has no limits")
        flagged = fields.array("flagged", "flags", "int64", 0, linear.shape[1] - 1)
        return cls(linear, flagged, fields.array("ramps", "ramps 4 inputs"))

    def to_onnx(self, graph: Graph, encoded: Value) -> Value:
        """As `scale`.

        It subtracts by `Sum`, as ONNX Runtime drops a `Sub` of one value that is 0 as a float32.
        """
        is_missing = graph("IsNaN", encoded)
        half = graph("Mul", graph("Where", is_missing, 0.0, encoded), 0.5)
        centre, gain, lowest, highest = self.linear
        scaled = graph("Mul", graph("Sum", half, -centre), gain)
        scaled = graph("Where", graph("Or", is_missing, graph("IsNaN", scaled)), 0.0, scaled)
        parts = [graph("Max", graph("Min", scaled, highest), lowest)]
        flags = graph.cast(is_missing, np.float64)
        if len(self.flagged):
            parts.append(graph("Gather", flags, self.flagged, axis=1))
        if len(self.ramps):
            rank = graph.constant(self.ramps[:, 3].sum(axis=0))
            for start, width, slope, _ in self.ramps:
                run = graph("Min", graph("Max", graph("Sum", half, -start), 0.0), width)
                rank = graph("Add", rank, graph("Mul", run, slope))
            parts.append(graph("Where", is_missing, 0.0, rank))
        ones = graph("Max", graph.columns(flags, 0, 1), 1.0)
        return graph("Concat", *parts, ones, axis=1)


def _pool_size(counts: np.ndarray) -> float:
    """The rows that a pool needs."""
    return float(min(_POOL_ROWS, counts.sum() // _FEWEST_POOLS))


def row_counts(weight: np.ndarray) -> np.ndarray:
    """Whole weights, in any unit, are repeated rows. Under any others, a row is one row."""
    if not (weight == np.floor(weight)).all() or weight.max(initial=0) > LONG:
        weight = (weight / weight[weight > 0].min()).round(9)
    return weight if (weight == np.floor(weight)).all() else np.ones(len(weight))


def pool_columns(values: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of (rows, columns): the pooled values as (columns, rows), and the order that sorts each."""
    columns = np.ascontiguousarray(values.T, np.float64)
    order, result = np.argsort(columns), columns.copy()
    pool_values(
        columns, order, np.ascontiguousarray(counts, np.float64), _pool_size(counts), result
    )
    return result, order


def pooled(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """(rows, columns), where neighbours that are too few to hide among share a value of no row."""
    return pool_columns(values, counts)[0].T


def column_range(encoded: np.ndarray, mask: np.ndarray | None = None) -> Range:
    low, high = np.full(encoded.shape[1], np.inf), np.full(encoded.shape[1], -np.inf)
    rows = np.arange(len(encoded)) if mask is None else np.flatnonzero(mask)
    widen_range(np.ascontiguousarray(encoded, np.float64), rows, low, high)
    return low, high


def range_scaler(encoded: np.ndarray, extent: Range) -> Scaler:
    """The published scaling: each column's training range becomes [-1, 1], or 0 if constant."""
    varies = extent[1] > extent[0]
    low, high = (np.where(varies, end, 0) for end in extent)
    limit = np.full(len(low), LIMIT)
    linear = np.array([low / 4 + high / 4, _reciprocal(high / 4 - low / 4), -limit, limit])
    missing = np.isnan(encoded)
    flagged = np.flatnonzero(missing.any(axis=0) & ~missing.all(axis=0))
    return Scaler(linear, flagged, np.empty((0, 4, len(low))))


def two_view_scaler(
    encoded: np.ndarray,
    pools: tuple[np.ndarray, np.ndarray],
    weight: np.ndarray,
    balanced: np.ndarray,
    is_open: bool,
) -> Scaler:
    """Each column twice: standardised, and as its class-balanced rank, which tames heavy tails.

    `pools` is the `pool_columns` of the encoded rows.

    Columns are standardised under the plain weights, so one in which a rare class stands far out
    keeps its pull. Each view as a whole then gets a class-balanced mean square of 1.

    If `is_open`, the standardised view keeps its wild values, and reaches past the training range.
    A number to predict often grows with such a column, where a class's odds level off.
    """
    counts, d = row_counts(weight), encoded.shape[1]
    columns, order = pools
    knots, ranks = np.zeros((2, d, _RAMPS + 1))
    find_knots(columns, order, balanced, knots, ranks)
    widths = np.diff(knots / 2)
    slopes = np.diff(ranks) * _reciprocal(widths, smallest=1e-290)
    ramps = np.array([knots[:, :-1] / 2, widths, slopes, 0 * slopes]).transpose(2, 0, 1).copy()

    # Moments are taken after clipping to [-1, 1], where squares can't overflow.
    extent = _rounded_range(column_range(encoded), knots)
    ranged = range_scaler(encoded, extent if is_open else _fences(extent, knots))
    present = ~np.isnan(encoded) if len(ranged.flagged) else None
    if present is not None:  # a flag that one or two rows raise would only learn their labels
        n_present = counts @ present[:, ranged.flagged]
        is_shared = np.minimum(n_present, counts.sum() - n_present) >= _pool_size(counts)
        ranged = replace(ranged, flagged=ranged.flagged[is_shared])
    ranged.linear[2:] = [[-1], [1]]
    Z = replace(ranged, ramps=ramps).scale(encoded)

    _, plain_variance = _moments(Z[:, :d], weight, present)
    mean, variance = _moments(Z[:, :d], balanced, present)
    gain = _reciprocal(np.sqrt(plain_variance), smallest=1 / LIMIT)
    trust = _trust(columns, knots[:, _RAMPS // 2], counts) if is_open else np.ones(d)
    gain *= trust
    gain *= _unit_gain(variance * gain**2)
    half_unit = _reciprocal(ranged.linear[1])
    limits = np.clip(
        (ranged.linear[2:] * (_OPEN_REACH if is_open else 1) - mean) * gain, -LIMIT, LIMIT
    )
    double_gain = _reciprocal(half_unit * _reciprocal(gain))
    linear = np.array([ranged.linear[0] + mean * half_unit, double_gain, *limits])

    mean, variance = _moments(Z[:, -1 - d : -1], balanced, present)
    ramps[0, 3] -= mean
    ramps[:, 2:] *= trust * _unit_gain(variance * trust**2)
    return Scaler(linear, ranged.flagged, ramps)


def _trust(columns: np.ndarray, usual: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Under 1 for a column in which few rows differ from the usual value.

    At its whole scale, such a row lies where no other has taught the nodes, and gets a wild number.
    """
    n_odd = ((columns > usual[:, None]) | (columns < usual[:, None])) @ counts
    return np.minimum(1, n_odd / min(_ODD_ROWS, counts.sum() / _RAMPS)) ** 3


def _rounded_range(extent: Range, knots: np.ndarray) -> Range:
    """A range that holds the extremes without telling them. It is empty if the pooled one is."""
    ends = knots.T[[0, -1]] / 2
    with np.errstate(all="ignore"):
        span, reach = np.log(ends[1] - ends[0]), np.abs(np.array(extent) / 2 - ends[::-1])
        steps = np.ceil((np.log(reach) - span) / _END_STEP)
        rounded = ends[::-1] + [[-1], [1]] * np.exp(span + _END_STEP * steps)
        low, high = np.nan_to_num(2 * np.where((steps > 0) & np.isfinite(span), rounded, ends))
    return low, high


def _fences(extent: Range, knots: np.ndarray) -> Range:
    """The training range, less any wild values: one 9999 would flatten the rest of its column."""
    low, high = knots[:, 1], knots[:, -2]
    with np.errstate(over="ignore"):
        reach = np.where(high > low, _FENCE * (high - low), np.inf)
        return np.maximum(extent[0], low - reach), np.minimum(extent[1], high + reach)


def _moments(
    values: np.ndarray, weight: np.ndarray, present: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Each column's weighted mean and variance, over the values that aren't missing."""
    weight = weight / weight.sum()
    total = 1 if present is None else np.maximum(weight @ present, np.finfo(float).tiny)
    mean = weight @ values / total
    squares = values - mean
    squares *= squares if present is None else squares * present
    return mean, weight @ squares / total


def _unit_gain(variances: np.ndarray) -> float:
    return float(variances[variances > 0].mean() ** -0.5) if variances.any() else 0.0


def _reciprocal(values: np.ndarray, smallest: float = 1e-308) -> np.ndarray:
    """1 / values, or 0 where that isn't finite: such a column is constant, and is ignored."""
    return np.divide(1, values, out=np.zeros_like(values), where=values > smallest)
