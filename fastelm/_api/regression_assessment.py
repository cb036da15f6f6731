"""`RegressionModel.assess` and its result."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastelm._base import labels
from fastelm._base.records import text_table, to_json
from fastelm._fitted.fitted import FittedRegressor
from fastelm._review.errors import MEASURES, ErrorSums, mean_of_known, measure_errors
from fastelm._rows.targets import Targets, Units
from .assessment import shortened
from .scoring import predict_given

TITLES = {"r2": "R²", "rmse": "RMSE", "mae": "MAE", "bias": "bias"}
OF_TARGETS = "These are means over the targets, each in its own unit."


@dataclass(frozen=True, eq=False, repr=False)
class RegressionAssessment:
    """A regressor's errors on some rows. An undefined measure is NaN.

    `r2` is against these rows' own variance, `rmse` and `mae` are the root mean squared and mean
    absolute errors, and `bias` is the mean of prediction less truth. `intervals` has a 95% interval
    for each. With several targets they are means, and `targets` has each one's own assessment.
    `segments` has one for each value of `by`.
    """

    __module__ = "fastelm"

    n_rows: int
    r2: float
    rmse: float
    mae: float
    bias: float
    intervals: dict[str, tuple[float, float]]
    targets: "dict[Any, RegressionAssessment] | None" = None
    segments: "dict[Any, RegressionAssessment] | None" = None

    def to_dict(self) -> dict[str, Any]:
        """The fields as JSON can hold them. Targets and segments are lists, each with its name."""
        listed = {
            "targets": listing("target", self.targets),
            "segments": listing("segment", self.segments),
        }
        return to_json(replace(self, targets=None, segments=None)) | listed

    def __repr__(self) -> str:
        parts = [f"{self.n_rows:,} rows\n{text_table(error_rows(self))}"]
        if self.targets:
            parts[-1] += f"\n{OF_TARGETS}"
            parts.append(shortened(part_rows("target", self.targets)))
        if self.segments:
            parts.append(shortened(part_rows("segment", self.segments)))
        return "\n\n".join(parts)


def listing(kind: str, parts: Mapping[Any, RegressionAssessment] | None) -> list[Any] | None:
    each = (parts or {}).items()
    return [{kind: None if k is None else labels.plain(k), **v.to_dict()} for k, v in each] or None


def show_error(value: float) -> str:
    return (
        "-" if np.isnan(value) else f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.4g}"
    )


def error_rows(result: Any) -> list[list[str]]:
    """`result` has the measures and their `intervals`."""
    rows = [["measure", "value", "95% interval"]]
    for name, title in TITLES.items():
        ends = result.intervals[name]
        interval = "-" if np.isnan(ends).any() else " to ".join(map(show_error, ends))
        rows.append([title, show_error(getattr(result, name)), interval])
    return rows


def part_rows(kind: str, parts: Mapping[Any, RegressionAssessment]) -> list[list[str]]:
    rows = [[kind, "rows", *TITLES.values()]]
    for key, own in parts.items():
        cells = (show_error(getattr(own, name)) for name in TITLES)
        rows.append(["(missing)" if key is None else str(key), f"{own.n_rows:,}", *cells])
    return rows


def assess(
    fitted: FittedRegressor, X: Any, y: Any, weight: Any, by: Any, period: Any, n_jobs: Any
) -> tuple[RegressionAssessment, list[Warning]]:
    given = predict_given(fitted, X, y, sample_weight=weight, by=by, period=period, n_jobs=n_jobs)
    readout = fitted.decision
    result = summarise(given.errors, readout.targets, readout.units, given.segments)
    return result, given.watch.notes()


def summarise(
    errors: ErrorSums, targets: Targets, units: Units, keys: list[Any] | None, n_repeats: int = 1
) -> RegressionAssessment:
    """`keys` names the segments of `errors`, if they are wanted."""

    def each_segment(sums: ErrorSums) -> list[RegressionAssessment]:
        measured = zip(sums.n_rows.tolist(), measure_errors(sums, units, n_repeats), strict=True)
        return [_of_targets(n_rows, targets, own) for n_rows, own in measured]

    (result,) = each_segment(errors.pooled())
    if keys is None:
        return result
    segments = zip(keys, each_segment(errors), strict=True)
    return replace(result, segments={key: own for key, own in segments if own.n_rows})


def _of_targets(n_rows: int, targets: Targets, measured: np.ndarray) -> RegressionAssessment:
    """The targets' errors are taken to go together, which can only widen an interval."""

    def of_one(own: np.ndarray) -> RegressionAssessment:
        (r2, rmse, mae, bias), *ends = own.T.tolist()
        intervals = dict(zip(MEASURES, zip(*ends, strict=True), strict=True))
        return RegressionAssessment(n_rows, r2, rmse, mae, bias, intervals)

    each = dict(zip(targets.keys, map(of_one, measured), strict=True))
    return replace(of_one(mean_of_known(measured, 0)), targets=each if len(each) > 1 else None)
