"""The one pass over given rows that assessing, checking, recalibrating and plots all start with."""

from typing import Any, NamedTuple

import numpy as np

from fastelm._base.errors import NamesParameters, ParameterError, named
from fastelm._base.parameters import check
from fastelm._base.pool import open_pool
from fastelm._data.classes import encode_known_classes
from fastelm._data.routes import as_scored_partitions
from fastelm._encoding.drift import Watch
from fastelm._encoding.profile import FEWEST_ODD_ROWS
from fastelm._fitted.fitted import Fitted
from fastelm._review.scored import Scored, score_rows
from fastelm._review.segments import Segments, segment_values


class Pass(NamedTuple):
    scored: Scored
    watch: Any
    segments: list[Any] | None

    def drift(self) -> list[Warning]:
        warning = self.watch.n_rows >= FEWEST_ODD_ROWS and self.watch.warning()
        return [warning] if warning else []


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
    if period is not None and by is None:
        raise ParameterError(f"{named('period')} needs dates in {named('by')}.")
    period, classes = period and check("period", period), fitted.decision.classes
    with open_pool(check("n_jobs", n_jobs)) as pool:
        try:
            by, order = segment_values(X, by)
            data = as_scored_partitions(X, y, sample_weight, by)
            if data.n_rows == 0:
                raise ValueError("X is empty: it has no rows.")
            data = encode_known_classes(data, y, classes)
            segments = Segments.find(data, period, order, len(classes)) if data.grouped else None
        except NamesParameters as error:  # `by` travels as the rows' groups
            raise type(error)(error.template.replace(named("groups"), named("by"))) from None
        watch = watch_type(fitted.predictor.encoding.profile)
        scored = score_rows(fitted, data, positive, watch, pool, segments and segments.number)
    if not np.any(scored.sums):
        raise ParameterError(f"{named('sample_weight')} is zero for every row.")
    return Pass(scored, watch, segments.keys if segments else None)
