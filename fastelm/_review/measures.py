"""The one pass over given rows that assessing, checking, recalibrating and plots all start with."""

from abc import ABC, abstractmethod
from functools import partial
from typing import Any, Generic, NamedTuple, Self, TypeVar

import numpy as np

from fastelm._base.errors import NamesParameters, ParameterError, named
from fastelm._base.parameters import check
from fastelm._base.pool import Pool, open_pool
from fastelm._columns.profile import Watch
from fastelm._columns.scaling import InfiniteInput
from fastelm._data.arrays import Features
from fastelm._fitted.fitted import AnyFitted
from fastelm._fitted.predictor import Predictor
from fastelm._rows.partitions import Partitions, PerRow, ReadY, RowInfo, check_pairing
from fastelm._rows.reading import as_scored_partitions
from .segments import Segments, segment_values


class Measures(ABC):
    """Sums over scored rows, which add up over blocks and partitions. Each head has its kind."""

    n_cells: int  # the numbers that are kept for each segment
    read_y: ReadY  # no method of this class: Dask would send the head along with it

    @abstractmethod
    def in_own_terms(self, data: Partitions, y: Any) -> Partitions:
        """The rows, with their y as the model's class codes or targets."""

    @abstractmethod
    def blank(self, n_segments: int) -> Self:
        """Such sums, of no rows."""

    @abstractmethod
    def add(
        self, scores: np.ndarray, info: RowInfo, rows: np.ndarray, segments: np.ndarray
    ) -> None:
        """`rows` are positions in the partition that `info` describes."""

    @abstractmethod
    def total(self) -> Any:
        """The sums alone, which are all that a Dask task sends back."""

    @abstractmethod
    def of_totals(self, *totals: Any) -> Self:
        """The measures of all their rows. No total is changed: Dask may run a merge twice."""

    @abstractmethod
    def assessment(self, segments: list[Any] | None, is_weighted: bool, y: Any = None) -> Any:
        """The public result. `y` may declare an order for the classes."""

    def warnings(self, assessment: Any) -> list[Warning]:
        return []

    @abstractmethod
    def score_drift(self, fitted: AnyFitted) -> dict[str, Any]:
        """Those fields of `Check` that are about the scores."""


AnyMeasures = TypeVar("AnyMeasures", bound=Measures)


class Measured(NamedTuple, Generic[AnyMeasures]):
    sums: AnyMeasures
    watch: Any  # has seen every row's columns
    segments: list[Any] | None


def measure_rows(
    predictor: Predictor,
    kind: AnyMeasures,
    X: Any,
    y: Any,
    *,
    sample_weight: Any = None,
    exposure: Any = None,
    by: Any = None,
    period: str | None = None,
    n_jobs: int | None = None,
    watch_type: type[Watch] = Watch,
) -> Measured[AnyMeasures]:
    """`y` may be `UNLABELLED`."""
    if period is not None and by is None:
        raise ParameterError(f"{named('period')} needs dates in {named('by')}.")
    period = period and check("period", period)
    check_pairing(X, y=y, by=by)
    with open_pool(check("n_jobs", n_jobs)) as pool:
        try:
            by, order = segment_values(X, by)
            data = as_scored_partitions(X, PerRow(y, sample_weight, by, exposure), kind.read_y)
            if data.n_rows == 0:
                raise ValueError("X is empty: it has no rows.")
            segments = Segments.find(data, period, order, kind.n_cells) if data.grouped else None
        except NamesParameters as error:  # `by` travels as the rows' groups
            raise type(error)(error.template.replace(named("groups"), named("by"))) from None
        is_weighted = sample_weight is not None or exposure is not None
        if is_weighted and not any(data.survey(lambda info: np.any(info.weight))):
            subject = named("sample_weight" if exposure is None else "exposure")
            raise ParameterError(f"{subject} is zero for every row.")
        summarise = partial(_summarise, predictor, kind, watch_type, segments)
        total, tallies = kind.in_own_terms(data, y).reduce(summarise, partial(_merge, kind), pool)
    watch = watch_type(predictor.encoding.profile)
    for own in tallies:
        watch.absorb(own)
    return Measured(kind.of_totals(total), watch, segments.keys if segments else None)


_Summary = tuple[Any, list[Any]]  # the measures' total, and each partition's `Watch.tallies`


def _summarise(
    predictor: Predictor,
    kind: Measures,
    watch_type: type[Watch],
    segments: Segments | None,
    features: Features,
    info: RowInfo,
    pool: Pool,
) -> _Summary:
    watch, start = watch_type(predictor.encoding.profile), 0
    sums = kind.blank(len(segments.keys) if segments else 1)
    numbers = segments.number(info.groups) if segments else np.zeros(features.n_rows, np.int8)
    try:
        for scores in predictor.stream(np.asarray, features, pool, watch=watch):
            counted = np.flatnonzero(info.weights(slice(start, start + len(scores))))
            sums.add(scores[counted], info, start + counted, numbers[start + counted])
            start += len(scores)
    except InfiniteInput:
        features.check()  # names the row and the column
        raise
    return sums.total(), [watch.tallies()]


def _merge(kind: Measures, first: _Summary, second: _Summary) -> _Summary:
    return kind.of_totals(first[0], second[0]).total(), first[1] + second[1]
