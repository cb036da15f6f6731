"""Stream rows through a model, and keep a bounded summary of their scores."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastelm._base.pool import Pool
from fastelm._columns.profile import Watch
from fastelm._columns.scaling import InfiniteInput
from fastelm._data.arrays import Features
from fastelm._fitted.decision import Decision
from fastelm._fitted.fitted import Fitted
from fastelm._fitted.outputs import class_margin, winners
from fastelm._fitted.predictor import Predictor
from fastelm._rows.partitions import Partitions, RowInfo

ROWS, WEIGHT, SQUARES, LOSS = range(4)
_MOST_ROWS, _MOST_SCORES = 1_000_000, 8_000_000  # past either, rows are thinned
# Merged rows are this close: their ranks from the nearer end of their cell differ by under one
# part in this many. So the tails, where operating points lie, stay nearly whole.
_RESOLUTION = 2_000


class Scored(NamedTuple):
    """Each entry is a row, or stands for several whose scores are nearly the same."""

    scores: np.ndarray  # (entries, outputs)
    cells: np.ndarray  # (segment × classes + true class) × classes + predicted class
    sums: np.ndarray  # (entries, 4): its rows, their weights, squared weights and Brier losses

    @classmethod
    def of_rows(
        cls,
        decision: Decision,
        scores: np.ndarray,
        codes: np.ndarray,
        weight: np.ndarray,
        segments: np.ndarray | int = 0,
    ) -> "Scored":
        n, loss = len(decision.classes), _brier_losses(decision, scores, codes)
        cells = (np.int64(n) * segments + codes) * n + winners(decision.margins(scores))
        sums = np.ones((len(codes), 4), order="F")  # so that a column is read without a copy
        sums[:, WEIGHT] = weight
        sums[:, SQUARES] = weight**2
        sums[:, LOSS] = weight * loss
        return cls(scores, cells, sums)

    @classmethod
    def joined(cls, parts: Sequence["Scored"]) -> "Scored":
        return parts[0] if len(parts) == 1 else cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, entries: np.ndarray) -> "Scored":
        return Scored(*(values[entries] for values in self))

    def codes(self, n_classes: int) -> np.ndarray:
        return self.cells // n_classes % n_classes

    def thinned(self, decision: Decision, positive: int) -> "Scored":
        """Merge neighbours in the positive class's ranking, as a t-digest does. Sums stay exact."""
        order = np.lexsort((class_margin(decision.margins(self.scores), positive), self.cells))
        cells, sums = self.cells[order], self.sums[order]
        starts = np.flatnonzero(np.diff(cells, prepend=-1))
        sizes, buckets = np.diff(starts, append=len(cells)), np.empty(len(cells))
        for start, size in zip(starts.tolist(), sizes.tolist(), strict=True):
            weight = sums[start : start + size, WEIGHT]
            below, above = weight.cumsum() - weight / 2, weight[::-1].cumsum()[::-1] - weight / 2
            buckets[start : start + size] = np.floor(_RESOLUTION * (np.log(below) - np.log(above)))
        firsts = np.union1d(starts, np.flatnonzero(np.diff(buckets)) + 1)
        middles = order[(firsts + np.append(firsts[1:], len(cells)) - 1) // 2]
        return Scored(self.scores[middles], cells[firsts], np.add.reduceat(sums, firsts))


def _brier_losses(decision: Decision, scores: np.ndarray, codes: np.ndarray) -> np.ndarray:
    errors = decision.observed_probabilities(scores)
    errors[np.arange(len(codes)), codes] -= 1
    return (errors**2).sum(axis=1) / (2 if len(decision.classes) == 2 else 1)


class _Collector:
    def __init__(self, decision: Decision, positive: int) -> None:
        self._decision, self._positive = decision, positive
        self._parts: list[Scored] = []
        self._size, self._limit = 0, min(_MOST_ROWS, _MOST_SCORES // len(decision.offsets))

    def add(self, part: Scored) -> None:
        self._parts.append(part)
        self._size += len(part.cells)
        if self._size > self._limit:
            self._parts = [self.result().thinned(self._decision, self._positive)]
            self._size = len(self._parts[0].cells)
            self._limit = max(self._limit, 2 * self._size)  # many segments may leave much

    def result(self) -> Scored:
        return Scored.joined(self._parts)


_Part = tuple[Scored, list[Any]]  # and each partition's `Watch.tallies`


def score_rows(
    fitted: Fitted,
    data: Partitions,
    positive: int,
    watch: Watch,
    pool: Pool,
    find_segments: Callable[[Any], np.ndarray] | None = None,
) -> Scored:
    """`data` has its codes, and `find_segments` numbers a partition's groups."""
    lean = Fitted(fitted.predictor, fitted.decision, fitted.report, None)
    summarise = partial(_summarise, lean, positive, type(watch), find_segments)
    scored, tallies = data.reduce(summarise, partial(_merge, fitted.decision, positive), pool)
    for own in tallies:
        watch.absorb(own)
    return scored


def _summarise(
    fitted: Fitted,
    positive: int,
    watch_type: type[Watch],
    find_segments: Callable[[Any], np.ndarray] | None,
    features: Features,
    info: RowInfo,
    pool: Pool,
) -> _Part:
    predictor, decision = fitted.predictor, fitted.decision
    watch, collector = watch_type(predictor.encoding.profile), _Collector(decision, positive)
    segments = find_segments(info.groups) if find_segments else None
    for rows, scores in scored_blocks(predictor, features, info, watch, pool):
        own = info.codes[rows], info.weights(rows), 0 if segments is None else segments[rows]
        collector.add(Scored.of_rows(decision, scores, *own))
    return collector.result(), [watch.tallies()]


def scored_blocks(
    predictor: Predictor, features: Features, info: RowInfo, watch: Watch, pool: Pool
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each block, the positions of its rows of a weight above 0, and their scores."""
    start = 0
    try:
        for scores in predictor.stream(np.asarray, features, pool, watch=watch):
            counted = np.flatnonzero(info.weights(slice(start, start + len(scores))))
            yield start + counted, scores[counted]
            start += len(scores)
    except InfiniteInput:
        features.check()  # names the row and the column
        raise


def _merge(decision: Decision, positive: int, first: _Part, second: _Part) -> _Part:
    collector = _Collector(decision, positive)
    collector.add(Scored.joined([first[0], second[0]]))
    return collector.result(), first[1] + second[1]
