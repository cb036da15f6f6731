"""`Model.assess` and its result."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastelm._base import labels
from fastelm._base.records import freeze, percent, text_table, to_json
from fastelm._data.spelling import class_order
from fastelm._fitted.decision import Decision
from fastelm._fitted.fitted import Fitted
from fastelm._fitted.operating import watched_code
from fastelm._review.measuring import add_up, measure
from fastelm._review.scored import ROWS, Scored
from .scoring import score_given

TITLES = {
    "gmean": "G-mean",
    "precision": "precision",
    "recall": "recall",
    "false_positive_rate": "false-positive rate",
    "alerts": "alerts",
    "flag_rate": "share flagged",
    "lift": "lift",
    "average_precision": "average precision",
    "roc_auc": "ROC AUC",
    "brier": "Brier score",
}
SEGMENT_MEASURES = "gmean", "precision", "recall", "alerts", "lift", "average_precision", "roc_auc"
_PRINTED_SEGMENTS = 60


@dataclass(frozen=True, eq=False, repr=False)
class Assessment:
    """A model's measures on labelled rows, at its operating point. An undefined one is NaN.

    `precision` to `lift` are for the class `positive` against the rest. `lift` is the precision
    over that class's prevalence. With three or more classes, ROC AUC and average precision are
    means over the classes. The Brier score is of the "observed" probabilities. `intervals` has a
    95% interval for each measure, and `segments` an assessment for each value of `by`.
    """

    __module__ = "fastelm"

    classes: np.ndarray
    positive: Any
    n_rows: int
    gmean: float
    precision: float
    recall: float
    false_positive_rate: float
    alerts: float
    flag_rate: float
    lift: float
    average_precision: float
    roc_auc: float
    brier: float
    intervals: dict[str, tuple[float, float]]
    confusion_matrix: np.ndarray
    class_order: list[int] | None = None  # positions in `classes`, as an ordered y declared them
    segments: "dict[Any, Assessment] | None" = None

    def to_dict(self) -> dict[str, Any]:
        """The fields as JSON can hold them. The segments are a list, each with its `segment`."""
        listed = self.segments and [
            {"segment": None if key is None else labels.plain(key), **own.to_dict()}
            for key, own in self.segments.items()
        ]
        return to_json(replace(self, segments=None)) | {
            "classes": list(map(labels.plain, self.classes)),
            "positive": labels.plain(self.positive),
            "segments": listed,
        }

    def __repr__(self) -> str:
        heading = f"{self.n_rows:,} rows; the positive class is {labels.plain(self.positive)!r}"
        values = {name: getattr(self, name) for name in TITLES}
        parts = [
            "\n".join([heading, text_table(measure_rows(values, self.intervals)), *remarks(self)])
        ]
        if self.segments:
            parts.append(shortened(segment_rows(self.segments)))
        return "\n\n".join(parts)


def shortened(rows: list[list[str]]) -> str:
    """A table of segments, as text."""
    more = len(rows) - 1 - _PRINTED_SEGMENTS
    table = text_table(rows[: 1 + _PRINTED_SEGMENTS])
    return table + (f"\n... and {more:,} more" if more > 0 else "")


def remarks(result: Assessment) -> list[str]:
    """Where a measure isn't what its name suggests."""
    of_classes = (
        "Average precision and ROC AUC are means over the classes; the Brier score is a sum."
    )
    of_weights = "Every measure is weighted, and alerts are the flagged rows' total weight."
    is_weighted = result.confusion_matrix.dtype.kind == "f"
    return [of_classes] * (len(result.classes) > 2) + [of_weights] * is_weighted


def show_measure(name: str, value: float) -> str:
    if np.isnan(value):
        return "-"
    if name == "alerts":
        return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"
    if name in ("lift", "brier"):
        return f"{value:.3g}" if value < 1000 else f"{value:,.0f}"
    return f"{100 * value:.2g}%" if 0 < value < 0.01 else f"{percent(value)}%"


def measure_rows(values: dict[str, float], intervals: dict[str, Any]) -> list[list[str]]:
    rows = [["measure", "value", "95% interval"]]
    for name, value in values.items():
        ends = " to ".join(show_measure(name, end) for end in intervals[name])
        rows.append([TITLES[name], show_measure(name, value), "-" if np.isnan(value) else ends])
    return rows


def segment_rows(segments: dict[Any, Assessment]) -> list[list[str]]:
    rows = [["segment", "rows", *(TITLES[name] for name in SEGMENT_MEASURES)]]
    for key, own in segments.items():
        cells = (show_measure(name, getattr(own, name)) for name in SEGMENT_MEASURES)
        rows.append(["(missing)" if key is None else str(key), f"{own.n_rows:,}", *cells])
    return rows


def assess(
    fitted: Fitted, X: Any, y: Any, positive: Any, **options: Any
) -> tuple[Assessment, list[Warning]]:
    code = watched_code(fitted.decision, positive)
    given = score_given(fitted, X, y, code, **options)
    is_weighted = options["sample_weight"] is not None
    order = class_order(y, fitted.decision.classes)
    result = summarise(fitted.decision, given.scored, code, given.segments, is_weighted, order)
    return result, [*given.watch.notes(), *absence_warnings(result)]


def absence_warnings(result: Assessment) -> list[Warning]:
    if not len(absent := result.classes[~result.confusion_matrix.any(axis=1)]):
        return []
    return [UserWarning(f"No row is of class {labels.show(absent)}, so some measures are unknown.")]


def summarise(
    decision: Decision,
    scored: Scored,
    code: int,
    keys: list[Any] | None,
    is_weighted: bool,
    shown: list[int],
) -> Assessment:
    totals, segments = add_up(scored, decision, code), None
    values, intervals = measure(totals, code)
    if not is_weighted:
        values["alerts"] = round(values["alerts"])
    if keys is not None:
        numbers = scored.cells // len(decision.classes) ** 2
        order = numbers.argsort(kind="stable")
        present, starts = np.unique(numbers[order], return_index=True)
        segments = {
            keys[number]: summarise(decision, scored.take(own), code, None, is_weighted, shown)
            for number, own in zip(present.tolist(), np.split(order, starts[1:]), strict=True)
        }
    result = Assessment(
        classes=decision.classes,
        positive=labels.label_at(decision.classes, code),
        n_rows=round(scored.sums[:, ROWS].sum()),
        **values,
        intervals=intervals,
        confusion_matrix=totals.confusion.astype(np.float64 if is_weighted else np.int64),
        class_order=shown,
        segments=segments,
    )
    freeze(result)
    return result
