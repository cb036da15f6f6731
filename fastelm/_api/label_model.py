"""A fitted model of several labels a row."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, BinaryIO, Self

import numpy as np

from fastelm._base.forking import no_fork
from fastelm._base.parameters import RATES, check
from fastelm._data.tables import list_names
from fastelm._fitted import operating
from fastelm._fitted.decision import Decision
from fastelm._fitted.fitted import Fitted, FittedLabels
from fastelm._fitted.predictor import Finish
from fastelm._fitted.views import HiddenOutputs, merged, side_by_side
from fastelm._formats import pickling, write_contents, write_model
from fastelm._rows.partitions import check_pairing, read_classes
from .applying import Result, apply, meet_goal, warned, within_memory
from .base_model import updated
from .each_label import for_each_label, label_columns, label_goal, label_points
from .model import Model, Prior

if TYPE_CHECKING:
    from .assessment import Assessment
    from .check import Check
    from .explanation import Explanation, Explanations


class MultiLabelModel:
    """A two-class `Model` for each label, made by `fastelm.fit` from a 0/1 matrix, or by `load`.

    Its methods are those of `Model`, with a column or an entry for each label. It is immutable,
    picklable and safe to share between threads.
    """

    __module__ = "fastelm"
    __slots__ = ("__weakref__", "_explanations", "_fitted", "_models", "_predictor", "_predictors")

    def __init__(self, fitted: FittedLabels, /) -> None:
        self._fitted, self._models = fitted, tuple(map(Model, fitted.each))
        self._predictors = merged([own.predictor for own in fitted.each])
        self._predictor = side_by_side(self._predictors)
        self._explanations: list[Explanations] | None = None

    def __getstate__(self) -> pickling.State:
        return pickling.to_state(self._fitted)

    def __setstate__(self, state: pickling.State) -> None:
        MultiLabelModel.__init__(self, pickling.from_state(state))

    @property
    def labels(self) -> tuple[Any, ...]:
        """The names of the columns of y, if it was a table, or else their positions."""
        return self._fitted.labels.keys

    @property
    def models(self) -> Mapping[Any, Model]:
        """Each label's own model, for its report, networks, curves and operating points."""
        return MappingProxyType(dict(zip(self.labels, self._models, strict=True)))

    @property
    def n_features(self) -> int:
        return self._models[0].n_features

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        return self._models[0].feature_names

    @property
    def updatable(self) -> bool:
        return all(model.updatable for model in self._models)

    def predict(self, X: Any, *, n_jobs: int | None = None) -> Any:
        """A 0/1 matrix, of the type that y had."""
        return apply(self._predictor, X, self._by_label(Decision.labels), n_jobs)

    def decision_function(self, X: Any, *, n_jobs: int | None = None) -> Any:
        """Scores, as (rows, labels), that are above 0 where a label is predicted."""
        return apply(self._predictor, X, self._by_label(Decision.flat_margins), n_jobs)

    def predict_proba(self, X: Any, *, prior: Prior = "observed", n_jobs: int | None = None) -> Any:
        """Each label's probability, as (rows, labels). A row's needn't add up to 1."""
        is_observed = check("prior", prior) == "observed"
        finish = self._by_label(partial(_chance_of_label, is_observed))
        return apply(self._predictor, X, finish, n_jobs)

    def transform(self, X: Any, *, n_jobs: int | None = None) -> Any:
        """The hidden nodes' outputs, as (rows, nodes). A network that labels share comes once."""
        view = side_by_side([HiddenOutputs(own.encoding, own.ensemble) for own in self._predictors])
        return apply(view, within_memory(view, X), np.asarray, n_jobs)

    def at_operating_point(
        self,
        *,
        recall: Any = None,
        precision: Any = None,
        false_positive_rate: Any = None,
        flag_rate: Any = None,
        costs: Any = None,
    ) -> Self:
        """One goal for each label; or a dict from label to goal, which leaves the others alone."""
        goals = dict(zip(RATES, (recall, precision, false_positive_rate, flag_rate), strict=True))
        points = label_points(goals | {"costs": costs}, self.labels)

        def meet(own: Fitted, point: dict[str, Any] | None) -> tuple[Fitted, list[Warning]]:
            return meet_goal(own, label_goal(point, own.decision.classes))

        return self._with(warned(*self._each(meet, points)))

    @property
    def importances(self) -> dict[Any, float]:
        """The mean of the labels' `Model.importances`."""
        shares: dict[Any, float] = {}
        for model in self._models:
            for column, share in model.importances.items():
                shares[column] = shares.get(column, 0.0) + share / len(self._models)
        return shares

    def explain(
        self, X: Any, *, background: Any = None, n_jobs: int | None = None
    ) -> "Explanation":
        """Each input column's contribution to `decision_function`, as (rows, columns, labels)."""
        with no_fork:
            from .explanation import Explanations, explain_labels

        self._explanations = self._explanations or list(map(Explanations, self._fitted.each))
        return warned(*explain_labels(self._explanations, self.labels, X, background, n_jobs))

    def assess(
        self,
        X: Any,
        y: Any,
        by: Any = None,
        *,
        period: str | None = None,
        sample_weight: Any = None,
        n_jobs: int | None = None,
    ) -> "dict[Any, Assessment]":
        """Each label's `Assessment`, on rows that the model hasn't seen."""
        with no_fork:
            from .assessment import assess

        options = dict(by=by, period=period, sample_weight=sample_weight, n_jobs=n_jobs)
        each = self._each(
            lambda own, y: assess(own, X, y, None, **options), self._columns(X, y, sample_weight)
        )
        return dict(zip(self.labels, warned(*each), strict=True))

    def check(self, X: Any, *, n_jobs: int | None = None) -> "Check":
        """A column or the scores have moved if they have for any label. Flag rates are means."""
        with no_fork:
            from .check import check_classifier, join_checks

        each = self._each(lambda own, _: check_classifier(own, X, n_jobs), self.labels)
        return join_checks(warned(*each))

    def recalibrate(
        self, X: Any, y: Any = None, *, sample_weight: Any = None, n_jobs: int | None = None
    ) -> Self:
        with no_fork:
            from .recalibrate import recalibrate

        columns = [None] * len(self.labels) if y is None else self._columns(X, y, sample_weight)
        each = self._each(lambda own, y: recalibrate(own, X, y, sample_weight, n_jobs), columns)
        return self._with(warned(*each))

    def update(
        self,
        X: Any,
        y: Any,
        *,
        sample_weight: Any = None,
        forgetting: float = 1.0,
        n_jobs: int | None = None,
    ) -> Self:
        def update(own: Fitted, y: Any) -> tuple[Fitted, list[Warning]]:
            return updated(own, X, y, sample_weight, forgetting, n_jobs, read_classes)

        return self._with(warned(*self._each(update, self._columns(X, y, sample_weight))))

    def save(self, path: str | os.PathLike[str] | BinaryIO) -> None:
        write_model(path, self._fitted)

    def to_onnx(self, path: str | os.PathLike[str] | BinaryIO) -> None:
        """As `Model.to_onnx`. Each output has a column for each label."""
        with no_fork:
            from fastelm._formats.onnx import export_labels

        _, notes = self._each(
            lambda own, _: (None, operating.stale_point_warnings(own)), self.labels
        )
        write_contents(path, [warned(export_labels(self._fitted), notes)])

    def _by_label(self, finish: Callable[[Decision, np.ndarray], np.ndarray]) -> Finish:
        return partial(_finish_each, finish, [own.decision for own in self._fitted.each])

    def _columns(self, X: Any, y: Any, sample_weight: Any) -> list[Any]:
        check_pairing(X, y=y, sample_weight=sample_weight)
        return label_columns(self._fitted.labels, y)

    def _each(
        self, work: Callable[[Fitted, Any], tuple[Result, list[Warning]]], given: Sequence[Any]
    ) -> tuple[list[Result], list[Warning]]:
        pairs = zip(self._fitted.each, given, strict=True)
        return for_each_label(self.labels, (partial(work, *pair) for pair in pairs))

    def _with(self, each: Sequence[Fitted]) -> Self:
        return type(self)(self._fitted._replace(each=tuple(each)))

    def __repr__(self) -> str:
        method, shown = self._models[0].report.method, list_names(self.labels)
        return f"MultiLabelModel(method={method!r}, labels=[{shown}], features={self.n_features})"


def _finish_each(
    finish: Callable[[Decision, np.ndarray], np.ndarray],
    decisions: list[Decision],
    scores: np.ndarray,
) -> np.ndarray:
    return np.column_stack([finish(own, scores[:, [at]]) for at, own in enumerate(decisions)])


def _chance_of_label(is_observed: bool, decision: Decision, scores: np.ndarray) -> np.ndarray:
    finish = decision.observed_probabilities if is_observed else decision.probabilities
    return finish(scores)[:, 1]
