"""The results of `fastelm.evaluate`."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fastelm._base.labels import label_at, plain
from fastelm._base.records import freeze, percent, text_table, to_json
from fastelm._fitted.measures import geometric_mean, recalls_of_folds
from fastelm._fitted.report import Report
from fastelm._review.measuring import Totals, covering, measure, pool_splits
from .assessment import TITLES, measure_rows, show_measure
from .outer_splits import join_splits, show_splits
from .regression_evaluation import RegressionEvaluation, error_summary

_POOLED = "precision", "false_positive_rate", "alerts", "flag_rate", "lift", "brier"


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """Held-out scores, from 0 to 1: means over the outer splits, with standard deviations.

    `gmeans` has an entry for each split, NaN where its test rows lack a class. The confusion
    matrix, [true, predicted], adds up all the splits. With three or more classes, ROC AUC and
    average precision are means over the classes.

    The fields from `precision` to `intervals` are those of an `Assessment`, over all the test rows
    together; `alerts` is for one repeat. `predictions` has an entry for each time that a row was
    tested: its `row` in X, its `split`, the `predicted` label, its `score` and its "observed"
    `probabilities`.
    """

    __module__ = "fastelm"

    method: str
    seed: int
    classes: np.ndarray
    gmean: float
    gmean_std: float
    gmeans: np.ndarray
    recall: np.ndarray
    recall_std: np.ndarray
    balanced_accuracy: float
    roc_auc: float
    average_precision: float
    confusion_matrix: np.ndarray
    fit_seconds: float
    # The defaults are for the pickles of releases that had none of these.
    positive: Any = None
    precision: float = np.nan
    false_positive_rate: float = np.nan
    alerts: float = np.nan
    flag_rate: float = np.nan
    lift: float = np.nan
    brier: float = np.nan
    intervals: dict[str, tuple[float, float]] | None = None
    predictions: dict[str, np.ndarray] | None = None
    class_order: list[int] | None = None  # positions in `classes`, as an ordered y declared them

    def to_dict(self) -> dict[str, Any]:
        """The fields as JSON can hold them, but for `predictions`."""
        fields = to_json(replace(self, predictions=None))
        del fields["predictions"]
        return fields | {
            "classes": list(map(plain, self.classes)),
            "positive": plain(self.positive),
        }

    def __repr__(self) -> str:
        order = self.class_order or list(range(len(self.classes)))
        labels = [str(label) for label in self.classes[order]]
        rows: list[list[object]] = [["true class", "recall", *(f"as {name}" for name in labels)]]
        for code, label in zip(order, labels, strict=True):
            recall = f"{percent(self.recall[code])} ± {percent(self.recall_std[code])}"
            rows.append(
                [label, recall, *(f"{n:,.10g}" for n in self.confusion_matrix[code, order])]
            )
        each = show_splits(self.gmeans, percent)
        parts = [f"{_summary([self])}\nG-mean of each split: {each}", text_table(rows)]
        if self.intervals:
            table = text_table(measure_rows({n: getattr(self, n) for n in _POOLED}, self.intervals))
            parts.append(f"{_pooled_title(self)}\n{table}")
        return "\n\n".join(parts)


class Comparison(Mapping[str, Any]):
    """Each method's `Evaluation` or `RegressionEvaluation`, all on the same splits."""

    __module__ = "fastelm"

    def __init__(self, evaluations: list[Any], /) -> None:
        self._by_method = {evaluation.method: evaluation for evaluation in evaluations}

    def __getitem__(self, method: str) -> Any:
        return self._by_method[method]

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_method)

    def __len__(self) -> int:
        return len(self._by_method)

    def to_dict(self) -> dict[str, Any]:
        return {method: evaluation.to_dict() for method, evaluation in self.items()}

    def __repr__(self) -> str:
        if isinstance((results := list(self.values()))[0], RegressionEvaluation):
            return error_summary(results)
        rows = [["method", *(TITLES[name] for name in _POOLED)]]
        for method, own in self.items():
            rows.append([method, *(show_measure(name, getattr(own, name)) for name in _POOLED)])
        pooled = f"\n\n{_pooled_title(results[0])}\n{text_table(rows)}"
        return _summary(results) + (pooled if results[0].intervals else "")


class Outcome(NamedTuple):
    """Of one method on one split."""

    totals: Totals
    predictions: dict[str, np.ndarray]
    report: Report
    notes: dict[str, list[Warning]]  # by their kind


def summarise(
    method: str,
    outcomes: list[Outcome],
    *,
    seed: int,
    classes: np.ndarray,
    class_order: list[int],
    positive: int,
    n_repeats: int,
    is_weighted: bool,
) -> Evaluation:
    confusions = np.array([outcome.totals.confusion for outcome in outcomes])
    # In the shape that inner folds are scored in, so that a split without some class counts alike.
    hits, totals = confusions.diagonal(axis1=1, axis2=2)[None, :, None], confusions.sum(axis=2)
    each_fold, counted = recalls_of_folds(hits, totals)
    each_split = each_fold[0, :, 0]
    recalls = np.ma.masked_invalid(each_split)
    # With a class that is never tested, a G-mean over the others would pass for the real one.
    gmeans = geometric_mean(counted) if totals.any(axis=0).all() else np.array([np.nan])
    values, intervals = measure(pool_splits([own.totals for own in outcomes], n_repeats), positive)
    values["alerts"] /= n_repeats
    intervals["alerts"] = covering(np.divide(intervals["alerts"], n_repeats), values["alerts"])
    intervals["gmean"] = covering(intervals["gmean"], gmeans.mean())
    evaluation = Evaluation(
        method=method,
        seed=seed,
        classes=classes,
        gmean=float(gmeans.mean()),
        gmean_std=float(gmeans.std()),
        gmeans=geometric_mean(each_split),
        recall=recalls.mean(axis=0).filled(np.nan),
        recall_std=recalls.std(axis=0).filled(np.nan),
        balanced_accuracy=float(recalls.mean(axis=0).filled(np.nan).mean()),
        confusion_matrix=confusions.sum(axis=0).astype(np.float64 if is_weighted else np.int64),
        fit_seconds=float(np.mean([sum(outcome.report.timings.values()) for outcome in outcomes])),
        positive=label_at(classes, positive),
        **{name: values[name] for name in (*_POOLED, "roc_auc", "average_precision")},
        intervals=intervals,
        predictions=join_splits([outcome.predictions for outcome in outcomes], n_repeats),
        class_order=class_order,
    )
    freeze(evaluation)
    return evaluation


def _pooled_title(evaluation: Evaluation) -> str:
    return f"All test rows together, for class {plain(evaluation.positive)!r}"


def _summary(evaluations: list[Evaluation]) -> str:
    rows = [["method", "G-mean", "balanced accuracy", "ROC AUC", "average precision", "s/fit"]]
    for result in evaluations:
        others = result.balanced_accuracy, result.roc_auc, result.average_precision
        gmean = f"{percent(result.gmean)} ± {percent(result.gmean_std)}"
        rows.append([result.method, gmean, *map(percent, others), f"{result.fit_seconds:.3f}"])
    first = evaluations[0]
    return (
        f"Held-out scores in %, {len(first.gmeans)} splits, seed {first.seed}\n{text_table(rows)}"
    )
