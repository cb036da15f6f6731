"""Feature crosses: combinations of columns, such as day and airport, scored as one category.

The search finds those that tell what an additive model of the columns misses. Fit a logistic model,
or for targets a linear one, with one value for each bin of each column. Measure every pair of
columns against its gradients. If the best is beyond chance, keep it, add it to the model, and let
it pair with the other columns in turn.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, combinations, compress, islice, zip_longest
from typing import NamedTuple, Self

import numpy as np

from fastelm._base.fields import Cutter, Document, Fields, expect
from fastelm._base.forking import cached_property
from fastelm._base.onnx_graph import Graph, Value
from fastelm._data.arrays import Raw, block_rows
from fastelm._data.constraints import Constraints
from fastelm.kernels.crosses import measure_cross
from .coding import ColumnCoding, Matches
from .encoders import Encoder, Input, Origins, TrainingEncoder
from .scaling import pool_columns, row_counts
from .sparse import WideEncoder
from .target_encoding import (
    FEWEST_STORED_ROWS,
    MAX_CODES,
    MOST_COUNTS,
    LabelledRows,
    Supervision,
    Tally,
    TallyShape,
    pad_scores,
    scored_codes,
)

# Candidates for a cross
_MOST_CANDIDATES = 24  # which make 276 pairs
_MOST_LEVELS = 300  # past this, a cross's cells would hold too few rows
_MOST_VALUES = 64  # a number with up to this many has a bin for each
_QUANTILES = 16
_HUGE = 1e100  # values are clipped to this where they are squared

# The search
MOST_CROSSES = 4
_MOST_CELLS = 1 << 17
_FEWEST_ROWS = 1_000  # below this a cross can't be told from chance, and the search is skipped
_MOST_OUTPUTS = 3  # classes that are searched, each against the rest
# In standard deviations of the null. Its tail is long where cells are few, and pairs are hundreds.
_LEAST_Z = 8.0
# Pairs are ranked on all the labels, so the best must also show in each split's training rows.
_LEAST_HELD_OUT_Z = 5.0
_RETRY_Z = 4.0  # a pair that falls below this isn't measured again
_LEAST_VARIANCE = 1.0  # added, so that a few rare rows that share a cell by chance don't count
_RIDGE = 5.0
_NEWTON_STEPS = 3
_SWEEPS = 2  # over the columns, in each Newton step
_LONGEST_STEP = 2.0  # in log odds or standard deviations, for any row
_LEAST_NOISE = 1e-4  # of a target's variance

# Each cross is given a dense lookup, so these bound what a small file can make us allocate.
_MOST_STORED_CROSSES, _MOST_STORED_FACTORS = 16, 8


class Factor(NamedTuple):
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

    def bins(self, base: Encoder, encoded: np.ndarray, matches: Matches) -> np.ndarray:
        if self.edges is None:
            return matches[self.input].positions + 1
        values = encoded[:, base.starts[self.input] + self.part]
        return np.append(self.edges, np.nan).searchsorted(values, "right")  # NaN sorts last

    def onnx_bins(
        self, graph: Graph, base: Encoder, encoded: Value, positions: dict[int, Value]
    ) -> Value:
        if self.edges is None:
            return positions[self.input]
        column = base.starts[self.input] + self.part
        # An edge that no number passes keeps the list from being empty. NaN passes them all.
        values, edges = graph.columns(encoded, column, column + 1), np.append(self.edges, np.inf)
        is_passed = graph("Not", graph("Less", values, edges))
        return graph("ReduceSum", graph.cast(is_passed, np.int64), [1], keepdims=0)


def count_cells(factors: Sequence[Factor]) -> int:
    return math.prod(factor.size for factor in factors)


def find_cells(
    factors: Sequence[Factor], base: Encoder, encoded: np.ndarray, matches: Matches
) -> np.ndarray:
    """Each row's cell: its bins as the digits of one number, the first the most significant."""
    cells = np.zeros(len(encoded), np.intp)
    for factor in factors:
        cells *= factor.size
        cells += factor.bins(base, encoded, matches)
    return cells


@dataclass(frozen=True, eq=False)
class Cross:
    """Each of `cells` has a row of `scores`, as a category's level does. Others are all zeros."""

    factors: tuple[Factor, ...]
    cells: np.ndarray  # those that held training rows, ascending
    scores: np.ndarray

    @cached_property
    def lookup(self) -> np.ndarray:
        """Each possible cell's position in `cells`, or -1."""
        lookup = np.full(count_cells(self.factors), -1, np.int32)
        lookup[self.cells] = np.arange(len(self.cells))
        return lookup

    @cached_property
    def padded_scores(self) -> np.ndarray:
        return pad_scores(self.scores)

    def digits(self, base: Encoder, encoded: np.ndarray, matches: Matches) -> np.ndarray:
        """(factors, rows), as floats: what each factor adds to the number of a row's cell."""
        sizes = [factor.size for factor in self.factors]
        strides = np.cumprod([1.0, *sizes[:0:-1]])[::-1, None]
        return strides * [factor.bins(base, encoded, matches) for factor in self.factors]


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

    def extend(self, encoded: np.ndarray, matches: Matches) -> np.ndarray:
        found = zip(self.crosses, self.locate(encoded, matches), strict=True)
        scores = [cross.padded_scores.take(rows, axis=0) for cross, rows in found]
        return np.hstack([encoded, *scores])

    def locate(self, encoded: np.ndarray, matches: Matches) -> Iterator[np.ndarray]:
        """For each cross, each row's position in its `cells`, or -1."""
        for cross in self.crosses:
            yield cross.lookup[find_cells(cross.factors, self._base, encoded, matches)]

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
        is_left = any(len(array.rest) for array in arrays)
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
            scores.append(
                graph("Gather", cross.padded_scores, graph("Gather", cross.lookup, cells))
            )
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
    expect(2 <= len(listed) <= _MOST_STORED_FACTORS, "a cross's number of factors is out of range")
    factors = tuple(_read_factor(factor, base, edges) for factor in listed)
    expect(count_cells(factors) <= _MOST_CELLS, "a cross has too many cells")
    own = cells.cut(fields.count("n_cells", 1, _MOST_CELLS))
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
    edges = all_edges.cut(fields.count("n_edges", 0, _MOST_CELLS))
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
        shape, sources = rows.labels.shape, rows.labels.sources
        reader = base.encoder.only({factor.input for factors in found for factor in factors})
        counter = rows.count(partial(_CellCounter, reader, found, shape), block_rows(reader.width))
        crosses, self._fold_scores = [], []  # those are (sets of sources, cells + 1, scores)
        for factors, counts, n_rows in zip(found, counter.counts, counter.n_rows, strict=True):
            cells = np.flatnonzero(n_rows >= FEWEST_STORED_ROWS)
            tally = Tally(counts[cells], counts.sum(axis=0), shape.n_targets)
            scores, of_sets = tally.scores(sources.sets, prior_rare_rows)
            crosses.append(Cross(factors, cells, scores))
            self._fold_scores.append(pad_scores(of_sets))
        super().__init__(CrossedEncoder(base.encoder, tuple(crosses)))
        self._base, self._own_sets = base, sources.chosen[0]
        # Each cross's first column is its frequency, which no label informs.
        added = np.arange(base.encoder.width, self.encoder.width).reshape(len(crosses), -1)
        self.informed = base.informed + added[:, 1:].ravel().tolist()
        self.level_shares = base.level_shares

    def read(self, raw: Raw, cross_folds: np.ndarray) -> tuple[np.ndarray, Matches]:
        encoded, matches = self._base.read(raw, cross_folds)
        return self.extend(encoded, matches, cross_folds), matches

    def extend(self, encoded: np.ndarray, matches: Matches, folds: np.ndarray) -> np.ndarray:
        """Add the crosses' columns to what the base has read."""
        found = zip(self._fold_scores, self.encoder.locate(encoded, matches), strict=True)
        return np.hstack([encoded, *(scores[self._own_sets[folds], at] for scores, at in found)])

    def rescore(
        self, raw: Raw, encoded: np.ndarray, matches: Matches, sets: np.ndarray
    ) -> np.ndarray:
        found = zip(self._fold_scores, self.encoder.locate(encoded, matches), strict=True)
        own = (scores[sets, at, 1:] for scores, at in found)
        return np.concatenate([self._base.rescore(raw, encoded, matches, sets), *own], axis=2)


class _CellCounter:
    """For each cross, a tally of its cells and their numbers of rows."""

    def __init__(
        self, base: Encoder, found: Sequence[tuple[Factor, ...]], shape: TallyShape
    ) -> None:
        self.base, self.found, self.shape = base, found, shape
        self.counts = [shape.zeros(count_cells(factors)) for factors in found]
        self.n_rows = [np.zeros(count_cells(factors)) for factors in found]

    def add(self, raw: Raw, labels: Supervision) -> None:
        (encoded, matches), each_row = self.base.read(raw), labels.n_rows
        for factors, counts, n_rows in zip(self.found, self.counts, self.n_rows, strict=True):
            labels.add_to(counts, cells := find_cells(factors, self.base, encoded, matches))
            n_rows += np.bincount(cells, each_row, len(n_rows))

    def merge(self, other: "_CellCounter") -> "_CellCounter":
        merged = _CellCounter(self.base, self.found, self.shape)
        merged.counts = [a + b for a, b in zip(self.counts, other.counts, strict=True)]
        merged.n_rows = [a + b for a, b in zip(self.n_rows, other.n_rows, strict=True)]
        return merged


def find_crosses(
    base: Encoder,
    encoded: np.ndarray,
    matches: Matches,
    labels: Supervision,
    constraints: Constraints | None,
) -> list[tuple[Factor, ...]]:
    """The factors of each cross, from training rows that `base` has read with cross-fitting."""
    if labels.counts.sum() < _FEWEST_ROWS or isinstance(base, WideEncoder) or base.width < 2:
        return []
    if not (candidates := _candidates(base, encoded, labels)):
        return []
    order = np.argsort(labels.folds, kind="stable")
    factors, are_crossable = zip(*candidates, strict=True)
    terms = [
        _Term.of(frozenset([index]), factor.bins(base, encoded, matches)[order])
        for index, factor in enumerate(factors)
    ]
    columns = [term for term in compress(terms, are_crossable) if term.size > 1]
    model = _AdditiveModel(labels, order)
    model.fit(terms)

    found: list[tuple[Factor, ...]] = []
    pairs, free = list(combinations(columns, 2)), MOST_COUNTS // labels.shape.size

    def crossed(first: _Term, second: _Term) -> tuple[Factor, ...]:
        return tuple(factors[index] for index in sorted(first.members | second.members))

    def is_allowed(own: tuple[Factor, ...]) -> bool:
        is_within = not constraints or constraints.allow_cross([factor.input for factor in own])
        return is_within and count_cells(own) <= min(free, _MOST_CELLS)

    while pairs := [pair for pair in pairs if is_allowed(crossed(*pair))]:
        z = [model.measure(*pair) for pair in pairs]
        if max(z) < _LEAST_Z:
            break
        first, second = pairs[int(np.argmax(z))]
        if model.least_measure(first, second) < _LEAST_HELD_OUT_Z:
            break
        found.append(crossed(first, second))
        if len(found) == MOST_CROSSES:
            break
        free -= count_cells(found[-1])
        new = _Term.of(first.members | second.members, first.bins * second.size + second.bins)
        terms.append(new)
        model.fit(terms[::-1], steps=1)
        pairs = [pair for pair, value in zip(pairs, z, strict=True) if value >= _RETRY_Z]
        pairs += [(new, column) for column in columns]
        taken = {term.members for term in terms}
        pairs = [(a, b) for a, b in pairs if a.members | b.members not in taken]
    return found


def _candidates(
    base: Encoder, encoded: np.ndarray, labels: Supervision
) -> list[tuple[Factor, bool]]:
    """The columns of the additive model, each with whether it may be crossed too.

    A category of too many levels stands as its last score, so that its effect is still known.
    """
    chosen = [(own, part) for own in base.inputs for part in own.coding.crossed_parts]
    if len(chosen) > _MOST_CANDIDATES:
        chosen = _most_promising(chosen, _strengths(encoded, labels))
    if not any(_is_discrete(own, part, encoded) for own, part in chosen):
        return []  # hidden nodes find the interactions of smooth columns well enough
    candidates = []
    for own, part in chosen:
        is_crossable = _is_crossable(own.coding, part)
        if is_crossable and own.coding.n_levels is not None:
            factor = Factor(own.position, 0, own.coding.n_levels + 1, None)
        else:
            edges = _cut(encoded[:, own.start + part], labels.counts)
            factor = Factor.of_number(own.position, part, edges)
        candidates.append((factor, is_crossable))
    return candidates


def _is_crossable(coding: ColumnCoding, part: int) -> bool:
    """A column that labels inform is not: it would bring them into the cells."""
    if coding.n_levels is not None:
        return coding.n_levels <= _MOST_LEVELS
    return part < coding.width - coding.n_informed


def _is_discrete(input: Input, part: int, encoded: np.ndarray) -> bool:
    """Whether it can be crossed with a bin for each level or value."""
    return _is_crossable(input.coding, part) and (
        input.coding.n_levels is not None or _has_few_values(encoded[:, input.start + part])
    )


def _has_few_values(values: np.ndarray) -> bool:
    return len(np.unique(values[np.isfinite(values)])) <= _MOST_VALUES


def _most_promising(
    parts: list[tuple[Input, int]], strength: np.ndarray
) -> list[tuple[Input, int]]:
    """Plain numbers take turns with the rest: a day of the month tells nothing until crossed."""
    ranked = sorted(parts, key=lambda pair: -strength[pair[0].start + pair[1]])
    plain = [pair for pair in ranked if pair[0].coding.plain_format]
    others = [pair for pair in ranked if not pair[0].coding.plain_format]
    turns = filter(None, chain.from_iterable(zip_longest(others, plain)))
    return sorted(islice(turns, _MOST_CANDIDATES), key=lambda pair: pair[0].start + pair[1])


def _strengths(encoded: np.ndarray, labels: Supervision) -> np.ndarray:
    """Each column's largest squared correlation with a class or a target."""
    shares = labels.counts / labels.counts.sum()
    values = np.clip(encoded.astype(np.float64, copy=False), -_HUGE, _HUGE)
    missing = np.isnan(values)
    values[missing] = 0
    values -= shares @ values / (np.maximum(shares @ ~missing, 1e-300) if missing.any() else 1)
    values[missing] = 0
    outcomes = labels.outcomes().T
    centred = outcomes - (outcomes @ shares)[:, None]
    covariance = (centred * shares) @ values
    variances = np.outer(centred**2 @ shares, shares @ np.square(values, out=values))
    # Rounded, so that columns that tie are in the same order however the sums were made.
    return (covariance**2 / np.maximum(variances, 1e-300)).max(axis=0).round(12)


def _cut(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The edges of a number's bins, each between two pooled values."""
    is_discrete = _has_few_values(values)
    (values,), (order,) = pool_columns(values[:, None], row_counts(counts))
    distinct = np.unique(values[np.isfinite(values)])
    # Not midway, where among evenly spaced values an edge would be one of them.
    edges = 0.499 * distinct[:-1] + 0.501 * distinct[1:]
    if is_discrete or not len(edges):
        return np.unique(edges)
    order = order[: np.count_nonzero(values < np.inf)]
    upto = counts[order].cumsum()
    marks = upto.searchsorted((np.arange(1, _QUANTILES) / _QUANTILES - 1e-9) * upto[-1])
    below = distinct.searchsorted(values[order[marks]])
    return np.unique(edges[np.minimum(below, len(edges) - 1)])


class _Term(NamedTuple):
    """A column or a cross, with each row's bin among those that are occupied."""

    members: frozenset[int]  # positions among the candidates
    bins: np.ndarray
    size: int

    @classmethod
    def of(cls, members: frozenset[int], cells: np.ndarray) -> "_Term":
        occupied = np.bincount(cells) > 0
        return cls(members, (occupied.cumsum() - 1).astype(np.int32)[cells], int(occupied.sum()))


class _AdditiveModel:
    """One for each of a few classes or targets. Their rows are sorted by cross fold."""

    def __init__(self, labels: Supervision, order: np.ndarray) -> None:
        self._is_linear = labels.targets.shape[1] > 0
        if self._is_linear:
            self._targets = labels.targets[order, :_MOST_OUTPUTS].T
            start = np.zeros(len(self._targets))
        else:
            in_class = np.bincount(labels.codes, labels.counts).round(6)
            scored = sorted(scored_codes(labels.n_codes), key=lambda code: -in_class[code])
            scored = scored[:_MOST_OUTPUTS]
            self._targets = labels.codes[order] == np.array(scored)[:, None]
            start = np.log(in_class[scored] / np.maximum(in_class.sum() - in_class[scored], 1e-6))
        self._counts = labels.counts[order]
        self._sources, n_folds = labels.sources, labels.shape.n_folds
        self._bounds = np.append(0, np.bincount(labels.folds, minlength=n_folds).cumsum())
        self._scores = np.repeat(start[:, None], len(order), axis=1)
        self._values: dict[frozenset[int], np.ndarray] = {}  # each term's, as (outputs, bins)
        self._differentiate()

    def fit(self, terms: list[_Term], steps: int = _NEWTON_STEPS) -> None:
        """Newton steps, each of which solves its least squares one term at a time."""
        for term in terms:
            self._values.setdefault(term.members, np.zeros((len(self._scores), term.size)))
        bins = [term.bins.astype(np.intp) for term in terms]
        for _ in range(steps):
            for output, (g, h) in enumerate(zip(self._gradient, self._hessian, strict=True)):
                values = [self._values[term.members][output] for term in terms]
                self._scores[output] += _backfit(bins, values, g, h)
            self._differentiate()

    def least_measure(self, first: _Term, second: _Term) -> float:
        """The least `measure` on the cross folds that one version of the scores may use."""
        sets, chosen, _, _ = self._sources
        usable = np.repeat(sets[chosen[1:]].any(axis=1), np.diff(self._bounds), axis=1)
        return min(
            (self.measure(first, second, own) for own in usable if own.any()), default=np.inf
        )

    def measure(self, first: _Term, second: _Term, usable: np.ndarray | None = None) -> float:
        """The gain of crossing two terms, in standard deviations of its null."""
        work = np.empty((6, first.size * second.size))
        cells = first.bins, second.bins, second.size
        gain, variance = 0.0, _LEAST_VARIANCE
        for g, h in zip(self._gradient, self._hessian, strict=True):
            g, h = (g, h) if usable is None else (g * usable, h * usable)
            own_gain, own_variance = measure_cross(*cells, g, h, self._bounds, _RIDGE, work)
            gain, variance = gain + own_gain, variance + own_variance
        return gain / variance**0.5

    def _differentiate(self) -> None:
        if self._is_linear:  # over the noise, the loss is a log likelihood, as the logistic one is
            errors = self._targets - self._scores
            noise = np.average(errors**2, axis=1, weights=self._counts).clip(_LEAST_NOISE)
            self._hessian = self._counts / noise[:, None]
            self._gradient = errors * self._hessian
            return
        chance = 1 / (1 + np.exp(-self._scores))
        self._gradient = (self._targets - chance) * self._counts
        self._hessian = chance * (1 - chance) * self._counts


def _backfit(
    all_bins: list[np.ndarray], all_values: list[np.ndarray], gradient: np.ndarray, h: np.ndarray
) -> np.ndarray:
    """Update each term's values in place, and return the change in each row's score."""
    curvatures = [np.bincount(bins, h) + _RIDGE for bins in all_bins]
    change = np.zeros(len(gradient))
    for _ in range(_SWEEPS):
        for bins, values, curvature in zip(all_bins, all_values, curvatures, strict=True):
            step = (np.bincount(bins, gradient - h * change) - _RIDGE * values) / curvature
            step = step.clip(-_LONGEST_STEP, _LONGEST_STEP)
            values += step
            change += step.take(bins)
    return change
