"""What `assess` and `evaluate` return. Text and the report page show a measure by one table."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from fastelm._base.labels import plain
from fastelm._base.records import Result, percent, text_table

_PRINTED_PARTS, _PRINTED_SPLITS = 60, 15


def _as_percent(value: float) -> str:
    return f"{100 * value:.2g}%" if 0 < value < 0.01 else f"{percent(value)}%"


def _as_count(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"


def _as_ratio(value: float) -> str:
    return f"{value:.3g}" if value < 1000 else f"{value:,.0f}"


def _as_amount(value: float) -> str:
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e12 else f"{value:.4g}"


class Measure(NamedTuple):
    title: str
    format: Callable[[float], str] = _as_percent


_OF_CLASSES = {
    "gmean": Measure("G-mean"),
    "precision": Measure("precision"),
    "recall": Measure("recall"),
    "false_positive_rate": Measure("false-positive rate"),
    "alerts": Measure("alerts", _as_count),
    "flag_rate": Measure("share flagged"),
    "lift": Measure("lift", _as_ratio),
    "average_precision": Measure("average precision"),
    "roc_auc": Measure("ROC AUC"),
    "gini": Measure("Gini"),
    "ks": Measure("KS"),
    "brier": Measure("Brier score", _as_ratio),
    "log_loss": Measure("log loss", _as_ratio),
}
_OF_MONEY = {
    "amount_at_risk": Measure("amount at risk", _as_amount),
    "amount_caught": Measure("amount caught", _as_amount),
    "amount_saved": Measure("amount saved", _as_amount),
}
_OF_TARGETS = {
    "r2": Measure("R²", _as_amount),
    "rmse": Measure("RMSE", _as_amount),
    "mae": Measure("MAE", _as_amount),
    "bias": Measure("bias", _as_amount),
}
_OF_LOSSES = {
    "deviance": Measure("deviance", _as_amount),
    "deviance_explained": Measure("deviance explained"),
    "share_below": Measure("share below"),
}
_MEASURES = _OF_CLASSES | _OF_MONEY | _OF_TARGETS | _OF_LOSSES
TITLES = {name: measure.title for name, measure in _MEASURES.items()}
_OF_SEGMENTS = "gmean", "precision", "recall", "alerts", "lift", "average_precision", "roc_auc"
# The measures of an evaluation that are taken over all its test rows together.
POOLED = "precision", "false_positive_rate", "alerts", "flag_rate", "lift", "brier"


def show(name: str, value: float) -> str:
    return "-" if np.isnan(value) else _MEASURES[name].format(value)


def show_interval(result: Any, name: str) -> str:
    """Empty if there is none."""
    ends = result.intervals[name]
    return "" if np.isnan(ends).any() else " to ".join(show(name, end) for end in ends)


def _measures_table(result: Any, names: Iterable[str]) -> str:
    rows = [
        [TITLES[n], show(n, getattr(result, n)), show_interval(result, n) or "-"] for n in names
    ]
    return text_table([["measure", "value", "95% interval"], *rows])


def _parts_table(kind: str, parts: Mapping[Any, Any] | None, names: Iterable[str]) -> str:
    """A row for each segment, target or method; or nothing, if there are none."""
    if not parts:
        return ""
    is_counted = kind != "method"
    rows = [[kind, *["rows"] * is_counted, *(TITLES[name] for name in names)]]
    for key, own in islice(parts.items(), _PRINTED_PARTS):
        count = [f"{own.n_rows:,}"] if is_counted else []
        cells = (show(name, getattr(own, name)) for name in names)
        rows.append(["(missing)" if key is None else str(key), *count, *cells])
    n_hidden = len(parts) - _PRINTED_PARTS
    return text_table(rows) + (f"\n... and {n_hidden:,} more" if n_hidden > 0 else "")


def error_names(loss: str) -> list[str]:
    """The measures that are worth showing, under a regressor's loss."""
    second = "share_below" if loss.startswith("quantile") else "deviance_explained"
    return [*(() if loss == "squared" else ("deviance", second)), *_OF_TARGETS]


def _errors_tables(result: Any) -> list[str]:
    remark = "\nThese are means over the targets, each in its own unit." * bool(result.targets)
    whole = _measures_table(result, names := error_names(result.loss)) + remark
    return [whole, _parts_table("target", result.targets, names)]


def _deciles_table(deciles: dict[str, np.ndarray]) -> str:
    each = enumerate(zip(*deciles.values(), strict=True), 1)
    rows = [[at, f"{n:,}", *map(_as_amount, means)] for at, (n, _, *means) in each]
    return text_table([["decile", "rows", "mean predicted", "mean actual"], *rows])


def _each_split(values: np.ndarray, format: Callable[[float], str]) -> str:
    shown = " ".join(map(format, values[:_PRINTED_SPLITS]))
    return shown + (" ..." if len(values) > _PRINTED_SPLITS else "")


@dataclass(frozen=True, eq=False, repr=False)
class Assessment(Result):
    """How well a classifier did on labelled rows, as `model.assess` gives it. It prints as a table.

    An alert is a row that is predicted as the class `positive`. A measure that these rows don't
    define is NaN.

    Attributes:
        classes: The model's classes, sorted.
        positive: The class that the measures from `precision` to `lift` refer to.
        n_rows: The number of rows that were measured.
        gmean: The geometric mean of all the classes' recalls.
        precision: The share of the alerts that were right.
        recall: The share of the positive rows that got an alert.
        false_positive_rate: The share of the other rows that got an alert.
        alerts: The number of alerts, or their total weight if the rows have weights.
        flag_rate: The share of all rows that got an alert.
        lift: How many times more often an alert is positive than a random row is.
        average_precision: The area under the precision-recall curve. With three or more classes it
            is the mean over the classes. For each class, the rows are ranked by that class's
            probability.
        roc_auc: The area under the ROC curve, averaged over three or more classes in the same way.
        gini: The Gini coefficient, which is 2 × `roc_auc` - 1.
        ks: The Kolmogorov-Smirnov statistic: the largest gap between recall and the false-positive
            rate, over all thresholds. It is averaged over three or more classes too.
        brier: The mean squared error of the probabilities. With three or more classes it is summed
            over the classes, so it runs from 0 to 2.
        log_loss: The mean of minus the natural logarithm of each true class's probability.
        intervals: A dict from each measure's name to its 95% interval. The intervals assume that
            rows are independent, so they are too narrow if rows come in clusters. Rates use
            Jeffreys intervals, and ROC AUC uses DeLong's method.
        confusion_matrix: The counts of rows, with a row for each true class and a column for each
            predicted class.
        class_order: The display order of the classes, as indices into `classes`. If `y` is an
            ordered categorical, this is its order.
        segments: A dict from each value of `by` to its own `Assessment`, or None without `by`. Rows
            that have no value are under the key None.
        amount_at_risk: The total `miss_cost` of the positive rows. This and the next two are None
            unless the model's goal has a `miss_cost`.
        amount_caught: The part of that which got an alert.
        amount_saved: `amount_caught`, less the `alert_cost` of all the alerts.

    Examples:
        >>> result = model.assess(X_new, y_new)
        >>> low, high = result.intervals["recall"]
        >>> low <= result.recall <= high
        True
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
    gini: float
    ks: float
    brier: float
    log_loss: float
    intervals: dict[str, tuple[float, float]]
    confusion_matrix: np.ndarray
    class_order: list[int]
    segments: "dict[Any, Assessment] | None"
    amount_at_risk: float | None = None
    amount_caught: float | None = None
    amount_saved: float | None = None

    def _paragraphs(self) -> list[str]:
        amounts = [name for name in _OF_MONEY if name in self.intervals]
        lines = [
            f"{self.n_rows:,} rows; the positive class is {plain(self.positive)!r}",
            _measures_table(self, [*_OF_CLASSES, *amounts]),
        ]
        if len(self.classes) > 2:
            means = "Average precision, ROC AUC, Gini and KS are means over the classes"
            lines.append(f"{means}; the Brier score is a sum.")
        if self.confusion_matrix.dtype.kind == "f":
            lines.append(
                "Every measure is weighted, and alerts are the flagged rows' total weight."
            )
        return [
            "\n".join(lines),
            _parts_table("segment", self.segments, [*_OF_SEGMENTS, *amounts[-1:]]),
        ]


@dataclass(frozen=True, eq=False, repr=False)
class RegressionAssessment(Result):
    """A regressor's errors on given rows, as its `assess` gives them. It prints as a table.

    With several targets, each measure is the mean over the targets for which it is defined.

    Attributes:
        n_rows: The number of rows that have a weight above 0.
        r2: R², the share of these rows' variance that the predictions explain. It is NaN if the
            true values are nearly constant.
        rmse: The root mean squared error.
        mae: The mean absolute error.
        bias: The mean of the predictions minus the mean of the true values.
        deviance: The mean of the model's own loss, as scikit-learn defines it: the squared error,
            the Poisson, gamma or Tweedie deviance, or the pinball loss.
        deviance_explained: The share of these rows' deviance that the predictions explain, where 0
            is as good as predicting their mean. It is NaN for a quantile.
        share_below: The share of the true values that are at or below their predictions.
        loss: The model's loss, as its report names it.
        deciles: A table of ten groups of about equal weight, from the lowest predictions to the
            highest. It is a dict of the arrays "rows", "weight", "predicted" and "actual", of which
            the last two are means. Equal predictions stay together, so there may be fewer groups.
            It is None for a segment, for several targets and for a quantile.
        intervals: A dict from each measure's name to its 95% interval, by the delta method. The
            intervals assume that rows are independent. They are too narrow if rare, huge errors are
            possible but these rows have none.
        targets: A dict from each target to its own assessment, or None if there is only one target.
        segments: A dict from each value of `by` to its own assessment, or None without `by`.

    Examples:
        >>> regressor = fastelm.fit_regressor(X, 0.01 * X["amount"], random_state=0)
        >>> result = regressor.assess(X_new, 0.01 * X_new["amount"])
        >>> result.r2 > 0.9, len(result.deciles["predicted"])
        (True, 10)
    """

    __module__ = "fastelm"

    n_rows: int
    r2: float
    rmse: float
    mae: float
    bias: float
    deviance: float
    deviance_explained: float
    share_below: float
    loss: str
    intervals: dict[str, tuple[float, float]]
    targets: "dict[Any, RegressionAssessment] | None" = None
    segments: "dict[Any, RegressionAssessment] | None" = None
    deciles: dict[str, np.ndarray] | None = None

    def _paragraphs(self) -> list[str]:
        whole, targets = _errors_tables(self)
        segments = _parts_table("segment", self.segments, error_names(self.loss))
        deciles = _deciles_table(self.deciles) if self.deciles else ""
        return [f"{self.n_rows:,} rows\n{whole}", deciles, targets, segments]


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Result):
    """A classifier's results on held-out rows, from `fastelm.evaluate`. It prints as a table.

    The measures from `precision` to `brier` are taken over all the test rows together. An alert is
    a row that is predicted as the class `positive`.

    Attributes:
        method: The method that was fitted.
        seed: The `random_state` that repeats the whole evaluation.
        seeds: Each outer split's own `random_state`, with which `fit` repeats that split's model.
        classes: The classes, sorted.
        gmean: The mean of the splits' G-means.
        gmean_std: The standard deviation of the splits' G-means.
        gmeans: Each split's G-mean. It is NaN if the split's test rows lack a class.
        recall: Each class's recall, as a mean over the splits.
        recall_std: The standard deviation of each class's recall over the splits.
        balanced_accuracy: The mean of the classes' recalls.
        roc_auc: The area under the ROC curve, as a mean over the splits. With three or more classes
            it is also a mean over the classes. For each class, the rows are ranked by that class's
            score minus the highest other score. `assess` ranks by probability, so its result can
            differ.
        average_precision: The area under the precision-recall curve, averaged in the same way.
        confusion_matrix: The counts of test rows over all splits, with a row for each true class
            and a column for each predicted class.
        fit_seconds: The mean time that one fit took.
        positive: The class of the goal, or else the rarest class.
        precision: The share of the alerts that were right.
        false_positive_rate: The share of the rows of other classes that got an alert.
        alerts: The number of alerts in one repeat.
        flag_rate: The share of all rows that got an alert.
        lift: How many times more often an alert is positive than a random row is.
        brier: The mean squared error of the probabilities.
        intervals: A dict from each measure's name to its 95% interval. More repeats don't narrow
            the intervals, because they reuse the same rows.
        predictions: A dict of arrays, with an entry for each time that a row was tested. The keys
            are "row" (its position in `X`), "split", "predicted", "score" and "probabilities".
        class_order: The display order of the classes, as indices into `classes`. If `y` is an
            ordered categorical, this is its order.

    Examples:
        >>> result = fastelm.evaluate(X, y, 3, random_state=0)
        >>> result.predictions["probabilities"].shape
        (600, 2)
    """

    __module__ = "fastelm"

    method: str
    seed: int
    seeds: list[int]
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
    positive: Any
    precision: float
    false_positive_rate: float
    alerts: float
    flag_rate: float
    lift: float
    brier: float
    intervals: dict[str, tuple[float, float]]
    predictions: dict[str, np.ndarray]
    class_order: list[int]

    def _paragraphs(self) -> list[str]:
        order = self.class_order
        labels = [str(label) for label in self.classes[order]]
        rows = [["true class", "recall", *(f"as {label}" for label in labels)]]
        for code, label in zip(order, labels, strict=True):
            recall = f"{percent(self.recall[code])} ± {percent(self.recall_std[code])}"
            counts = (f"{count:,.10g}" for count in self.confusion_matrix[code, order])
            rows.append([label, recall, *counts])
        summary, splits = _compared([self])[0], _each_split(self.gmeans, percent)
        pooled = f"{_pooled_title(self)}\n{_measures_table(self, POOLED)}"
        return [f"{summary}\nG-mean of each split: {splits}", text_table(rows), pooled]


@dataclass(frozen=True, eq=False, repr=False)
class RegressionEvaluation(Result):
    """A regressor's errors on held-out rows, from `fastelm.evaluate`. It prints as a table.

    The measures from `r2` to `share_below` are taken over all the test rows together. With several
    targets, each is the mean over the targets.

    Attributes:
        method: The method that was fitted.
        seed: The `random_state` that repeats the whole evaluation.
        seeds: Each outer split's own `random_state`, with which `fit_regressor` repeats that
            split's model.
        r2: R², the share of the test rows' variance that the predictions explain.
        rmse: The root mean squared error.
        mae: The mean absolute error.
        bias: The mean of the predictions minus the mean of the true values.
        deviance: The mean of the models' own loss.
        deviance_explained: The share of the test rows' deviance that the predictions explain.
        share_below: The share of the true values that are at or below their predictions.
        loss: The loss that was fitted.
        intervals: A dict from each measure's name to its 95% interval.
        targets: A dict from each target to its own `RegressionAssessment`, or None if there is only
            one target.
        r2s: Each split's own R². It is NaN if the split's true values don't vary.
        r2_std: The standard deviation of the splits' R².
        fit_seconds: The mean time that one fit took.
        predictions: A dict of arrays, with an entry for each time that a row was tested. The keys
            are "row" (its position in `X`), "split" and "predicted".

    Examples:
        >>> result = fastelm.evaluate(X, 0.01 * X["amount"], 2, task="regression", random_state=0)
        >>> result.r2s.shape
        (2,)
    """

    __module__ = "fastelm"

    method: str
    seed: int
    seeds: list[int]
    r2: float
    rmse: float
    mae: float
    bias: float
    deviance: float
    deviance_explained: float
    share_below: float
    loss: str
    intervals: dict[str, tuple[float, float]]
    targets: dict[Any, RegressionAssessment] | None
    r2s: np.ndarray
    r2_std: float
    fit_seconds: float
    predictions: dict[str, np.ndarray]

    def _paragraphs(self) -> list[str]:
        splits = _each_split(self.r2s, partial(show, "r2"))
        return [f"{_compared([self])[0]}\nR² of each split: {splits}", *_errors_tables(self)]


class Comparison(Mapping[str, Any]):
    """Several methods' results on the same splits, from `fastelm.evaluate`. It prints as a table.

    It is a read-only mapping from each method's name to its `Evaluation` or `RegressionEvaluation`.

    Examples:
        >>> results = fastelm.evaluate(X, y, 3, method=["boosted", "elm"], random_state=0)
        >>> list(results)
        ['boosted', 'elm']
        >>> results["elm"].gmeans.shape
        (3,)
    """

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
        """Convert the results to plain Python values, so that you can write them as JSON.

        Returns:
            A dict from each method to its evaluation's `to_dict()`.

        Examples:
            >>> both = fastelm.evaluate(X, y, 2, method=["auto", "elm"], random_state=0)
            >>> list(both.to_dict())
            ['auto', 'elm']
        """
        return {method: evaluation.to_dict() for method, evaluation in self.items()}

    def __repr__(self) -> str:
        return "\n\n".join(_compared(list(self.values())))


def _pooled_title(evaluation: Evaluation) -> str:
    return f"All test rows together, for class {plain(evaluation.positive)!r}"


def _compared(evaluations: list[Any]) -> list[str]:
    """Tables with a row for each method. The first is the summary."""
    first, by_method = evaluations[0], {own.method: own for own in evaluations}
    splits = f"{len(first.seeds)} splits, seed {first.seed}"
    if isinstance(first, RegressionEvaluation):
        names = error_names(first.loss)
        rows = [["method", *(TITLES[name] for name in names), "s/fit"]]
        for own in evaluations:
            errors = (show(name, getattr(own, name)) for name in names)
            rows.append([own.method, *errors, f"{own.fit_seconds:.3f}"])
        return [f"Held-out errors, {splits}\n{text_table(rows)}"]
    rows = [["method", "G-mean", "balanced accuracy", "ROC AUC", "average precision", "s/fit"]]
    for own in evaluations:
        others = map(percent, (own.balanced_accuracy, own.roc_auc, own.average_precision))
        gmean = f"{percent(own.gmean)} ± {percent(own.gmean_std)}"
        rows.append([own.method, gmean, *others, f"{own.fit_seconds:.3f}"])
    pooled = f"{_pooled_title(first)}\n{_parts_table('method', by_method, POOLED)}"
    return [f"Held-out scores in %, {splits}\n{text_table(rows)}", pooled]
