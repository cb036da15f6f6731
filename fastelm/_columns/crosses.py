"""Feature crosses: combinations of columns, such as day and airport, scored as one category.

`cross_search` chooses them.
"""

import math
from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self, cast

import numpy as np

from fastelm._base.fields import Cutter, Document, Fields, expect
from fastelm._base.forking import cached_property
from fastelm._base.onnx_graph import Graph, Value
from fastelm._data.arrays import Raw, block_rows
from fastelm._data.columns import Levels
from fastelm._rows.cross_folds import Sources
from fastelm.kernels.bins import count_edges
from .coding import ColumnCounters, Matches
from .encoders import Encoder, Origins, Row, TrainingEncoder
from .sparse import WideEncoder
from .target_encoding import (
    FEWEST_STORED_ROWS,
    MAX_CODES,
    LabelledRows,
    NewCounter,
    Tally,
    level_quotas,
    look_up,
    pad_scores,
    tally_levels,
)

MOST_CELLS = 1 << 50  # that are possible, so that a float can hold a cell's number
_MOST_LOOKUP_CELLS = 1 << 17  # a cross with more is searched, which takes longer and no memory
_FINE_BINS = 128  # with more, a number's cells are too narrow to speak for values beyond them
_BLANKED_STEP = 4  # one training cross fold in this many is blanked
# These bound what a small file can make us allocate.
_MOST_STORED_CROSSES, _MOST_STORED_FACTORS = 16, 8


@dataclass(frozen=True, eq=False)
class Factor:
    """One column of a cross, which puts each row in one of `size` bins.

    A category's bin is its level's position plus 1, or 0 if the level is unknown. A number's is
    the count of `edges` at or below it, or the last bin if it is missing.
    """

    input: int
    part: int  # which of the input's encoded columns a number is; a calendar has several
    size: int
    edges: np.ndarray | None  # None for a category

    @classmethod
    def of_number(cls, input: int, part: int, edges: np.ndarray) -> Self:
        return cls(input, part, len(edges) + 2, edges)

    @cached_property
    def key(self) -> tuple[int, int, bytes]:
        """Equal for factors that give the same bins."""
        return self.input, self.part, b"" if self.edges is None else self.edges.tobytes()

    @cached_property
    def _ends(self) -> np.ndarray:
        return np.append(cast(np.ndarray, self.edges), np.inf)  # NaN passes it; no input is inf

    def bins(self, base: Encoder, encoded: np.ndarray, matches: Matches) -> np.ndarray:
        if self.edges is None:
            return matches[self.input].positions + 1
        return _count_edges(self._ends, encoded[:, base.starts[self.input] + self.part])

    def onnx_bins(
        self, graph: Graph, base: Encoder, encoded: Value, positions: dict[int, Value]
    ) -> Value:
        if self.edges is None:
            return positions[self.input]
        column = base.starts[self.input] + self.part
        values = graph("Reshape", graph.columns(encoded, column, column + 1), [-1])
        return graph.search(self.edges, values)


def _count_edges(edges: np.ndarray, values: np.ndarray) -> np.ndarray:
    counts = np.zeros(len(values), np.int64)
    count_edges(edges, np.ascontiguousarray(values, np.float64), counts)
    return counts


def count_cells(factors: Sequence[Factor]) -> int:
    return math.prod(factor.size for factor in factors)


def find_cells(
    crosses: Iterable[Sequence[Factor]], base: Encoder, encoded: np.ndarray, matches: Matches
) -> Iterator[np.ndarray]:
    """For each cross, each row's cell: its bins as the digits of one number, the first highest."""
    bins: dict[tuple[int, int, bytes], np.ndarray] = {}  # crosses often share factors
    for factors in crosses:
        cells = np.zeros(len(encoded), np.int64)
        for factor in factors:
            if factor.key not in bins:
                bins[factor.key] = factor.bins(base, encoded, matches)
            cells *= factor.size
            cells += bins[factor.key]
        yield cells


@dataclass(frozen=True, eq=False)
class Cross:
    """Each of `cells` has a row of `scores`, as a category's level does. Others are all zeros."""

    factors: tuple[Factor, ...]
    cells: np.ndarray  # those that held training rows, ascending
    scores: np.ndarray

    def locate(self, cells: np.ndarray) -> np.ndarray:
        """Each one's position in `self.cells`, or -1."""
        if self.lookup is not None:
            return self.lookup[cells]
        positions = _count_edges(self._float_cells, cells.ravel()).reshape(cells.shape) - 1
        return np.where(self.cells[positions] == cells, positions, -1)

    @cached_property
    def _float_cells(self) -> np.ndarray:
        return self.cells.astype(np.float64)

    @cached_property
    def lookup(self) -> np.ndarray | None:
        if (n_cells := count_cells(self.factors)) > _MOST_LOOKUP_CELLS:
            return None
        lookup = np.full(n_cells, -1, np.int32)
        lookup[self.cells] = np.arange(len(self.cells))
        return lookup

    @cached_property
    def padded_scores(self) -> np.ndarray:
        return pad_scores(self.scores)

    def digits(self, cells: Any) -> np.ndarray:
        """(factors, rows), as floats: what each factor adds to the number of a row's cell."""
        spans, strides = self._place_values
        return cells % spans - cells % strides

    @cached_property
    def _place_values(self) -> tuple[np.ndarray, np.ndarray]:
        values = np.cumprod([1.0, *(factor.size for factor in self.factors[::-1])])[::-1, None]
        return values[:-1], values[1:]


class CrossedEncoder(Encoder):
    """The columns of another encoder, and then each cross's scores."""

    def __init__(self, base: Encoder, crosses: tuple[Cross, ...]) -> None:
        self._base, self.crosses = base, crosses
        self.n_features, self.names, self.inputs = base.n_features, base.names, base.inputs
        self.width = base.width + sum(cross.scores.shape[1] for cross in crosses)

    @property
    def base(self) -> Encoder:
        return self._base

    def with_base(self, base: Encoder) -> Encoder:
        return CrossedEncoder(base, self.crosses)

    def origins(self) -> Origins:
        origins = self._base.origins()
        for cross in self.crosses:
            origins += [tuple(sorted({f.input for f in cross.factors}))] * cross.scores.shape[1]
        return origins

    def read(self, raw: Raw) -> tuple[np.ndarray, Matches]:
        encoded, matches = self._base.read(raw)
        return self.extend(encoded, matches), matches

    def read_row(self, raw: Raw) -> Row | None:
        if (row := self._base.read_row(raw)) is None:
            return None
        (encoded, levels, found), (factors, crosses), bins = row, self._for_rows, []
        for source, size, edges in factors:
            if edges is None:
                bins.append(levels[source] + 1)
            else:
                value = encoded[source]
                bins.append(bisect_right(edges, value) if value == value else size - 1)
        for digits, lookup, cells, scores, width in crosses:
            cell = 0
            for factor, size in digits:
                cell = cell * size + bins[factor]
            found.append(cell)
            if lookup:
                at = lookup[cell]
            elif cells[at := bisect_right(cells, cell) - 1] != cell:
                at = -1
            encoded += scores[at * width : (at + 1) * width or None]  # row -1 is an unseen cell's
        return row

    @cached_property
    def _for_rows(self) -> tuple[list[Any], list[Any]]:
        """The distinct factors, and the crosses. A factor's source is its input or its column."""
        factors = {factor.key: factor for own in self.crosses for factor in own.factors}

        def of_factor(own: Factor) -> tuple[int, int, list[float] | None]:
            if own.edges is None:
                return own.input, own.size, None
            return self._base.starts[own.input] + own.part, own.size, own.edges.tolist()

        def of_cross(own: Cross) -> tuple[Any, ...]:
            digits = [(list(factors).index(factor.key), factor.size) for factor in own.factors]
            lookup = own.lookup is not None and array("i", own.lookup.tobytes())
            scores = array("d", own.padded_scores.tobytes())
            return digits, lookup, array("q", own.cells.tolist()), scores, own.scores.shape[1]

        return list(map(of_factor, factors.values())), list(map(of_cross, self.crosses))

    def extend(self, encoded: np.ndarray, matches: Matches) -> np.ndarray:
        found = zip(self.crosses, self.locate(encoded, matches), strict=True)
        scores = [cross.padded_scores.take(rows, axis=0) for cross, rows in found]
        return np.hstack([encoded, np.hstack(scores)])  # one pass over the wide result

    def locate(self, encoded: np.ndarray, matches: Matches) -> Iterator[np.ndarray]:
        """For each cross, each row's position in its `cells`, or -1."""
        cells = find_cells((own.factors for own in self.crosses), self._base, encoded, matches)
        return map(Cross.locate, self.crosses, cells)

    def to_fields(self) -> Document:
        """The crosses' edges, cells and scores are laid end to end in three arrays."""
        crosses = self.crosses
        edges = [factor.edges for cross in crosses for factor in cross.factors]
        return self._base.to_fields() | {
            "crosses": list(map(_cross_fields, crosses)),
            "cross_edges": np.concatenate([np.empty(0), *(e for e in edges if e is not None)]),
            "cross_cells": np.concatenate([cross.cells for cross in crosses]).astype(np.int64),
            "cross_scores": np.concatenate([cross.scores.ravel() for cross in crosses]),
        }

    @classmethod
    def from_fields(cls, fields: Fields, base: Encoder) -> Self:
        expect(not isinstance(base, WideEncoder), "it has crosses of wide sparse input")
        entries = fields.entries("crosses")
        expect(0 < len(entries) <= _MOST_STORED_CROSSES, "its number of crosses is out of range")
        arrays = (
            Cutter(fields.array("cross_edges", "cross_edges")),
            Cutter(fields.array("cross_cells", "cross_cells", "int64", low=0)),
            Cutter(fields.array("cross_scores", "cross_scores")),
        )
        crosses = tuple(_read_cross(entry, base, *arrays) for entry in entries)
        is_left = any(len(own.rest) for own in arrays)
        expect(not is_left, "some edges, cells or scores belong to no cross")
        return cls(base, crosses)

    def to_onnx(self, graph: Graph) -> tuple[Value, dict[int, Value]]:
        encoded, positions = self._base.to_onnx(graph)
        scores = []
        for cross in self.crosses:
            cells = graph.constant(0)
            for factor in cross.factors:
                bins = factor.onnx_bins(graph, self._base, encoded, positions)
                cells = graph("Add", graph("Mul", cells, factor.size), bins)
            scores.append(graph("Gather", cross.padded_scores, graph.positions(cross.cells, cells)))
        return graph("Concat", encoded, *scores, axis=1), positions


def _cross_fields(cross: Cross) -> Document:
    factors = [
        {"input": f.input, "part": f.part, "n_edges": None if f.edges is None else len(f.edges)}
        for f in cross.factors
    ]
    return {"factors": factors, "n_cells": len(cross.cells), "n_scores": cross.scores.shape[1]}


def _read_cross(
    fields: Fields, base: Encoder, edges: Cutter, cells: Cutter, scores: Cutter
) -> Cross:
    listed = fields.entries("factors")
    expect(1 <= len(listed) <= _MOST_STORED_FACTORS, "a cross's number of factors is out of range")
    factors = tuple(_read_factor(factor, base, edges) for factor in listed)
    expect(count_cells(factors) <= MOST_CELLS, "a cross has too many cells")
    own = cells.cut(fields.count("n_cells", 1, MOST_CELLS))
    ascend = (np.diff(own) > 0).all() and own[-1] < count_cells(factors)
    expect(ascend, "a cross's cells are out of order or out of range")
    return Cross(factors, own, scores.cut(len(own), fields.count("n_scores", 1, 1 + MAX_CODES)))


def _read_factor(fields: Fields, base: Encoder, all_edges: Cutter) -> Factor:
    position = fields.count("input")
    expect(position in base.starts, "a cross's input is not one that is read")
    coding = next(own.coding for own in base.inputs if own.position == position)
    if coding.n_levels is not None:
        expect(not fields.has("n_edges"), "a cross cuts a category as if it were a number")
        return Factor(position, fields.count("part", 0, 0), coding.n_levels + 1, None)
    edges = all_edges.cut(fields.count("n_edges", 0, MOST_CELLS))
    expect((edges[1:] > edges[:-1]).all(), "a cross's edges are out of order")
    return Factor.of_number(position, fields.count("part", 0, coding.width - 1), edges)


class TrainingCrossed(TrainingEncoder):
    """Tallies the crosses of these factors in one pass over the rows, and scores their cells."""

    encoder: CrossedEncoder

    def __init__(
        self,
        base: TrainingEncoder,
        found: Sequence[tuple[Factor, ...]],
        rows: LabelledRows,
        prior_rare_rows: float,
    ) -> None:
        sources, crosses = rows.labels.sources, []
        self._fold_scores = []  # each cross's, as (sets of sources, cells + 1, scores)
        for factors, (cells, tally) in zip(found, _tally(base.encoder, found, rows), strict=True):
            if len(cells):
                scores, of_sets = tally.scores(sources.sets, prior_rare_rows)
                crosses.append(Cross(factors, cells, scores))
                self._fold_scores.append(pad_scores(of_sets))
        super().__init__(CrossedEncoder(base.encoder, tuple(crosses)))
        self._base, self._own_sets, self._is_known = base, sources.chosen[0], _find_known(sources)
        self.informed = [*base.informed, *range(base.encoder.width, self.encoder.width)]
        self.level_shares = base.level_shares

    def read(self, raw: Raw, cross_folds: np.ndarray) -> tuple[np.ndarray, Matches]:
        encoded, matches = self._base.read(raw, cross_folds)
        return self.extend(encoded, matches, cross_folds), matches

    def extend(self, encoded: np.ndarray, matches: Matches, folds: np.ndarray) -> np.ndarray:
        """Add the crosses' columns to what the base has read."""
        found = zip(self._fold_scores, self.encoder.locate(encoded, matches), strict=True)
        return np.hstack(
            [encoded, *(look_up(scores, self._own_sets[folds], at) for scores, at in found)]
        )

    def rescore(
        self, raw: Raw, encoded: np.ndarray, matches: Matches, sets: np.ndarray
    ) -> np.ndarray:
        found = zip(self._fold_scores, self.encoder.locate(encoded, matches), strict=True)
        is_known = np.take_along_axis(self._is_known, sets, axis=1)
        own = (look_up(scores, sets, np.where(is_known, at, -1)) for scores, at in found)
        return np.concatenate([self._base.rescore(raw, encoded, matches, sets), *own], axis=2)


def _find_known(sources: Sources) -> np.ndarray:
    """(later versions, sets of sources): False for training rows that get no cell's scores.

    New rows may all be in unknown cells, if they are of new customers or later days. Without such
    rows, a model wouldn't learn what the other columns then say.
    """
    is_known = np.ones((len(sources.chosen) - 1, len(sources.sets)), bool)
    for version, own in enumerate(sources.chosen[1:]):
        training = np.roll(np.flatnonzero(sources.sets[own].any(axis=0)), -version)
        is_known[version, own[training[_BLANKED_STEP - 1 :: _BLANKED_STEP]]] = False
    return is_known


def _tally(
    base: Encoder, found: Sequence[tuple[Factor, ...]], rows: LabelledRows
) -> Iterator[tuple[np.ndarray, Tally]]:
    """Each cross's cells that are to be stored, with their labels. Cells are tallied as levels."""
    reader = base.only({factor.input for factors in found for factor in factors})

    def count(counters: dict[int, NewCounter]) -> dict[int, Any]:
        new = partial(ColumnCounters, counters, partial(_read_cells, reader, found))
        return rows.count(new, block_rows(reader.width)).each if counters else {}

    sizes = {at: min(count_cells(own), len(rows.labels.codes)) for at, own in enumerate(found)}
    tallied = tally_levels(level_quotas(sizes, rows.labels), rows.labels.shape, count)
    for at, factors in enumerate(found):
        cells, tally = np.array(tallied[at].levels, np.int64), tallied[at].tally
        is_kept = tallied.pop(at).n_rows >= FEWEST_STORED_ROWS
        # All the later rows of a timestamp fall in its last bin, so the outermost say nothing.
        for own, bins in zip(
            factors, np.unravel_index(cells, [f.size for f in factors]), strict=True
        ):
            if own.edges is not None and own.size > _FINE_BINS:
                is_kept &= (bins > 0) & (bins != len(own.edges))
        kept = np.flatnonzero(is_kept)[cells[is_kept].argsort()]
        yield cells[kept], tally._replace(sums=tally.sums[kept])


def _read_cells(
    base: Encoder, found: Sequence[tuple[Factor, ...]], raw: Raw
) -> Callable[[int], Levels]:
    each = list(find_cells(found, base, *base.read(raw)))

    def of_cross(at: int) -> Levels:
        cells, codes = np.unique(each[at], return_inverse=True)
        return Levels(codes, list(map(str, cells.tolist())))

    return of_cross
