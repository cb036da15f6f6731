"""The one pass over given rows that assessing, checking, recalibrating and plots all start with."""

from typing import Any, NamedTuple

import numpy as np

from fastelm._base.errors import NamesParameters, ParameterError, named
from fastelm._base.parameters import check
from fastelm._base.pool import open_pool
from fastelm._columns.profile import Watch
from fastelm._fitted.fitted import Fitted, FittedRegressor
from fastelm._review.errors import SUMS_A_TARGET, ErrorSums
from fastelm._review.predicted import predict_rows
from fastelm._review.scored import Scored, score_rows
from fastelm._review.segments import Segments, segment_values
from fastelm._review.stability import Stability
from fastelm._rows.classes import encode_known_classes
from fastelm._rows.partitions import UNLABELLED, Partitions, ReadY, check_pairing, read_classes
from fastelm._rows.reading import as_scored_partitions

_NO_WEIGHT = f"{named('sample_weight')} is zero for every row."


class Pass(NamedTuple):
    scored: Scored
    watch: Any
    segments: list[Any] | None


class RegressionPass(NamedTuple):
    errors: ErrorSums
    of_predictions: Stability
    watch: Any
    segments: list[Any] | None


def score_given(
    fitted: Fitted,
    X: Any,
    y: Any,
    positive: int,
    *,
    sample_weight: Any = None,
    by: Any = None,
    period: str | None = None,
    n_jobs: int | None = None,
    watch_type: type[Watch] = Watch,
) -> Pass:
    """`y` may be `UNLABELLED`, which puts every row in the first class."""
    classes, watch = fitted.decision.classes, watch_type(fitted.predictor.encoding.profile)
    with open_pool(check("n_jobs", n_jobs)) as pool:
        data, segments = _given_rows(
            X, y, read_classes, sample_weight, by, period, len(classes) ** 2
        )
        data = encode_known_classes(data, y, classes)
        scored = score_rows(fitted, data, positive, watch, pool, segments and segments.number)
    if not np.any(scored.sums):
        raise ParameterError(_NO_WEIGHT)
    return Pass(scored, watch, segments.keys if segments else None)


def predict_given(
    fitted: FittedRegressor,
    X: Any,
    y: Any,
    *,
    sample_weight: Any = None,
    by: Any = None,
    period: str | None = None,
    n_jobs: int | None = None,
    watch_type: type[Watch] = Watch,
) -> RegressionPass:
    """`score_given` for a regressor."""
    targets, watch = fitted.decision.targets, watch_type(fitted.predictor.encoding.profile)
    with open_pool(check("n_jobs", n_jobs)) as pool:
        n_cells = SUMS_A_TARGET * targets.width
        data, segments = _given_rows(X, y, targets.read, sample_weight, by, period, n_cells)
        if sample_weight is not None and not any(data.survey(lambda info: np.any(info.weight))):
            raise ParameterError(_NO_WEIGHT)
        units = None if y is UNLABELLED else fitted.decision.units
        found = predict_rows(fitted, data.annotate("units", lambda _: units), watch, pool, segments)
    return RegressionPass(*found, watch, segments.keys if segments else None)


def _given_rows(
    X: Any, y: Any, read_y: ReadY, weight: Any, by: Any, period: str | None, n_cells: int
) -> tuple[Partitions, Segments | None]:
    """`n_cells` counts the sums that are kept for each segment, which limits the segments."""
    if period is not None and by is None:
        raise ParameterError(f"{named('period')} needs dates in {named('by')}.")
    period = period and check("period", period)
    check_pairing(X, y=y, by=by)
    try:
        by, order = segment_values(X, by)
        data = as_scored_partitions(X, y, weight, by, read_y)
        if data.n_rows == 0:
            raise ValueError("X is empty: it has no rows.")
        return data, Segments.find(data, period, order, n_cells) if data.grouped else None
    except NamesParameters as error:  # `by` travels as the rows' groups
        raise type(error)(error.template.replace(named("groups"), named("by"))) from None
