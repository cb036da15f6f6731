"""The fitted models. All three hold a `FittedModel`, and share what they do with each of its parts.

Reviews, exports and training load on first use, so a process that only predicts doesn't load them.
"""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import repeat
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, BinaryIO, Literal, Self

import numpy as np

from fastelm._base import labels
from fastelm._base.errors import Answer, warned
from fastelm._base.forking import no_fork
from fastelm._base.parameters import RATES, check
from fastelm._base.pool import open_pool
from fastelm._base.records import freeze
from fastelm._base.resources import check_result_size
from fastelm._data.tables import as_features, is_dask, list_names
from fastelm._fitted.fitted import AnyFitted, FittedModel, Report
from fastelm._fitted.heads import ClassHead
from fastelm._fitted.networks import BaseNetwork, BoostedNetwork, DenseNetwork
from fastelm._fitted.operating import as_goal, meet_goal, positive_code, stale_point_warnings
from fastelm._fitted.predictor import (
    Finish,
    HiddenOutputs,
    Predictor,
    ScaledInputs,
    merged,
    side_by_side,
)
from fastelm._formats import read_model, write_contents, write_model
from fastelm._formats.pickling import State, from_state, to_state
from fastelm._rows.partitions import check_pairing
from .parts import by_label, for_each_label, label_columns, label_goals

if TYPE_CHECKING:
    from fastelm._review.results import Assessment
    from .check import Check
    from .explanation import Explanation, Explanations

File = str | os.PathLike[str] | BinaryIO


@dataclass(frozen=True, eq=False)
class Network:
    """One member: its output is H @ output_weights, where H holds its hidden nodes' outputs.

    For Z = model.scaled_inputs(X), H is activation(Z @ weights + biases), where "rbf" is exp(-x²).
    An intercept shows as a last node with no weights, whose output is always 1.

    A boosted network has `parents`, and the activation "ramp". Its node j gives
    clip(Z @ weights + biases, 0, 1)[:, j] times the output of the earlier node parents[j], or times
    1 where that is -1. Z @ links is added to the network's output.
    """

    __module__ = "fastelm"

    weights: np.ndarray
    biases: np.ndarray
    output_weights: np.ndarray
    share: float
    parents: np.ndarray | None = None
    links: np.ndarray | None = None
    activation: str = "sigmoid"

    def __post_init__(self) -> None:
        freeze(self)


def _describe(network: BaseNetwork, share: float, scale: np.ndarray | float) -> Network:
    """A regressor's `scale` puts the outputs in the units of its targets."""
    if isinstance(network, BoostedNetwork):
        nodes, beta, parents = network.as_nodes()
        links = network.links[:, :-1].T / share * scale
        return Network(
            nodes[:, :-1].T, nodes[:, -1], beta / share * scale, share, parents, links, "ramp"
        )
    assert isinstance(network, DenseNetwork)
    nodes, beta = network.layer.as_nodes().copy(), network.beta.T / np.float64(share) * scale
    return Network(
        nodes[:, :-1].T, nodes[:, -1], beta, share, activation=network.layer.activation.name
    )


class BaseModel:
    __slots__ = ("__weakref__", "_explainers", "_fitted", "_predictor", "_predictors")

    def __init__(self, fitted: FittedModel, /) -> None:
        for part in fitted.parts:
            freeze(part.head)
            freeze(part.report)
        self._fitted, self._predictors = fitted, merged([part.predictor for part in fitted.parts])
        self._predictor = side_by_side(self._predictors)
        self._explainers: list[Explanations] = []

    def __getstate__(self) -> State:
        return to_state(self._fitted)

    def __setstate__(self, state: State) -> None:
        BaseModel.__init__(self, from_state(state))

    def __copy__(self) -> Self:
        return type(self)(self._fitted)

    @property
    def n_features(self) -> int:
        return self._predictor.encoding.encoder.n_features

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        return self._predictor.encoding.encoder.names

    @property
    def updatable(self) -> bool:
        return all(part.to_update.update_state is not None for part in self._fitted.parts)

    def predict(self, X: Any, *, n_jobs: int | None = None) -> Any:
        return _apply(self._predictor, X, self._finish("predictions"), n_jobs)

    def transform(self, X: Any, *, n_jobs: int | None = None) -> Any:
        view = side_by_side([HiddenOutputs(own.encoding, own.ensemble) for own in self._predictors])
        return _apply(view, _within_memory(view, X), np.asarray, n_jobs)

    @property
    def importances(self) -> dict[Any, float]:
        shares: dict[Any, float] = {}
        for own in (each := self._explanations()):
            for column, share in own.importances.items():
                shares[column] = shares.get(column, 0.0) + share / len(each)
        return warned(shares, each[0].notes)

    def explain(
        self, X: Any, *, background: Any = None, n_jobs: int | None = None
    ) -> "Explanation":
        with no_fork:
            from .explanation import explain_parts
        return warned(
            *explain_parts(self._explanations(), self._fitted.keys, X, background, n_jobs)
        )

    def assess(
        self,
        X: Any,
        y: Any,
        by: Any = None,
        *,
        period: str | None = None,
        sample_weight: Any = None,
        n_jobs: int | None = None,
    ) -> Any:
        return warned(*self._assess(X, y, None, sample_weight, by=by, period=period, n_jobs=n_jobs))

    def check(self, X: Any, *, n_jobs: int | None = None) -> "Check":
        with no_fork:
            from .check import check_rows, join_checks
        return join_checks(warned(*self._each(lambda part, _: check_rows(part, X, n_jobs))))

    def update(
        self,
        X: Any,
        y: Any,
        *,
        sample_weight: Any = None,
        forgetting: float = 1.0,
        n_jobs: int | None = None,
    ) -> Self:
        if not self.updatable:
            raise ValueError("This model can't be updated. Fit it with updatable=True.")
        with no_fork:
            from fastelm._training.online import update
        forgetting, columns = check("forgetting", forgetting), self._columns(X, y, sample_weight)
        with open_pool(check("n_jobs", n_jobs)) as pool:
            each = self._each(
                lambda p, y: update(p, X, y, sample_weight, forgetting, pool), columns
            )
        return self._with(warned(*each))

    def save(self, path: File) -> None:
        write_model(path, self._fitted)

    def to_onnx(self, path: File) -> None:
        with no_fork:
            from fastelm._formats.onnx import export
        _, notes = self._each(lambda part, _: (None, stale_point_warnings(part)))
        write_contents(path, [warned(export(self._fitted), notes)])

    def _finish(self, method: str) -> Finish:
        """That method of the head, or of each label's, from scores to answers."""
        if self._fitted.labels is None:
            return getattr(self._fitted.parts[0].head, method)
        return partial(_finish_each, [getattr(part.head, method) for part in self._fitted.parts])

    def _explanations(self) -> list["Explanations"]:
        with no_fork:
            from .explanation import Explanations
        self._explainers = self._explainers or list(map(Explanations, self._fitted.parts))
        return self._explainers

    def _assess(
        self, X: Any, y: Any, positive: Any, weight: Any, **options: Any
    ) -> tuple[Any, list[Warning]]:
        with no_fork:
            from .check import assess_rows
        results, notes = self._each(
            lambda part, y: assess_rows(part, X, y, positive, weight, **options),
            self._columns(X, y, weight),
        )
        return by_label(self._fitted.keys, results), notes

    def _columns(self, X: Any, y: Any, sample_weight: Any) -> list[Any]:
        """Each part's y."""
        if self._fitted.labels is None:
            return [y]
        check_pairing(X, y=y, sample_weight=sample_weight)
        return label_columns(self._fitted.labels, y)

    def _each(
        self,
        work: Callable[[AnyFitted, Any], tuple[Answer, list[Warning]]],
        given: Iterable[Any] | None = None,
    ) -> tuple[list[Answer], list[Warning]]:
        """work(part, its item of `given`) for each part."""
        pairs = zip(self._fitted.parts, given or repeat(None), strict=False)
        return for_each_label(self._fitted.keys, (partial(work, *pair) for pair in pairs))

    def _with(self, parts: Iterable[AnyFitted]) -> Self:
        return type(self)(self._fitted._replace(parts=tuple(parts)))


class SingleModel(BaseModel):
    """A model of one part."""

    __slots__ = ()

    @property
    def report(self) -> Report:
        return self._fitted.parts[0].report

    @property
    def networks(self) -> tuple[Network, ...]:
        shares, scale = self.report.shares, self._head.output_scale
        kept = zip(self._predictor.ensemble.networks, shares[shares > 0].tolist(), strict=True)
        return tuple(_describe(network, share, scale) for network, share in kept)

    @property
    def intercept(self) -> np.ndarray:
        return self._head.intercept.copy()

    def scaled_inputs(self, X: Any, *, n_jobs: int | None = None) -> Any:
        view = ScaledInputs(self._predictor.encoding, self._predictor.ensemble)
        return _apply(view, _within_memory(view, X), np.asarray, n_jobs)

    @property
    def _head(self) -> Any:
        return self._fitted.parts[0].head

    def _summary(self, answers: str) -> str:
        report = self.report
        return (
            f"{type(self).__name__}(method={report.method!r}, {answers}, "
            f"features={self.n_features}, networks={np.count_nonzero(report.shares)}, "
            f"selection_score={report.selection_scores[report.best]:.3f})"
        )


class Classifier(BaseModel):
    __slots__ = ()

    def decision_function(self, X: Any, *, n_jobs: int | None = None) -> Any:
        return _apply(self._predictor, X, self._finish("flat_margins"), n_jobs)

    def predict_proba(
        self,
        X: Any,
        *,
        prior: Literal["decision", "observed"] = "observed",
        n_jobs: int | None = None,
    ) -> Any:
        method = (
            "observed_probabilities" if check("prior", prior) == "observed" else "probabilities"
        )
        return _apply(self._predictor, X, self._finish(method), n_jobs)

    def recalibrate(
        self, X: Any, y: Any = None, *, sample_weight: Any = None, n_jobs: int | None = None
    ) -> Self:
        with no_fork:
            from .recalibrate import recalibrate
        columns = None if y is None else self._columns(X, y, sample_weight)
        each = self._each(lambda part, y: recalibrate(part, X, y, sample_weight, n_jobs), columns)
        return self._with(warned(*each))


class Model(SingleModel, Classifier):
    __module__ = "fastelm"
    __slots__ = ()

    @property
    def classes(self) -> np.ndarray:
        return self._head.classes

    def at_operating_point(
        self,
        *,
        recall: float | None = None,
        precision: float | None = None,
        false_positive_rate: float | None = None,
        flag_rate: float | None = None,
        costs: Any = None,
        positive: Any = None,
    ) -> Self:
        rates = recall, precision, false_positive_rate, flag_rate
        point = dict(zip(RATES, rates, strict=True), costs=costs, positive=positive)
        goal = as_goal(
            check("operating_point", point), self.classes, positive_code(self._head, None)
        )
        return self._with(warned(*self._each(meet_goal, [goal])))

    def assess(
        self,
        X: Any,
        y: Any,
        by: Any = None,
        *,
        period: str | None = None,
        sample_weight: Any = None,
        positive: Any = None,
        n_jobs: int | None = None,
    ) -> "Assessment":
        options = dict(by=by, period=period, n_jobs=n_jobs)
        return warned(*self._assess(X, y, positive, sample_weight, **options))

    def __repr__(self) -> str:
        return self._summary(f"classes=[{labels.show(self.classes)}]")


class RegressionModel(SingleModel):
    __module__ = "fastelm"
    __slots__ = ()

    @property
    def targets(self) -> tuple[Any, ...]:
        return self._head.targets.keys

    def __repr__(self) -> str:
        return self._summary(f"targets={len(self.targets)}")


class MultiLabelModel(Classifier):
    __module__ = "fastelm"
    __slots__ = ("_models",)

    @property
    def labels(self) -> tuple[Any, ...]:
        return self._fitted.keys or ()

    @property
    def models(self) -> Mapping[Any, Model]:
        if not hasattr(self, "_models"):
            self._models = [Model(FittedModel((part,))) for part in self._fitted.parts]
        return MappingProxyType(by_label(self.labels, self._models))

    def at_operating_point(
        self,
        *,
        recall: Any = None,
        precision: Any = None,
        false_positive_rate: Any = None,
        flag_rate: Any = None,
        costs: Any = None,
    ) -> Self:
        rates = recall, precision, false_positive_rate, flag_rate
        point = dict(zip(RATES, rates, strict=True), costs=costs)
        goals = label_goals(point, self.labels, self._fitted.parts[0].head.classes)
        return self._with(warned(*self._each(meet_goal, goals)))

    def __repr__(self) -> str:
        method, shown = self._fitted.parts[0].report.method, list_names(self.labels)
        return f"MultiLabelModel(method={method!r}, labels=[{shown}], features={self.n_features})"


AnyModel = Model | RegressionModel | MultiLabelModel


def load(path: File, *, max_bytes: int = 2**31) -> Any:
    return as_model(read_model(path, check("max_bytes", max_bytes)))


def as_model(fitted: FittedModel) -> AnyModel:
    if fitted.labels:
        return MultiLabelModel(fitted)
    return Model(fitted) if isinstance(fitted.parts[0].head, ClassHead) else RegressionModel(fitted)


def _finish_each(finishes: list[Finish], scores: np.ndarray) -> np.ndarray:
    """A column for each label. Of a label's two probabilities, it is the second."""
    each = (finish(scores[:, [at]]) for at, finish in enumerate(finishes))
    return np.column_stack([own if own.ndim == 1 else own[:, 1] for own in each])


def _apply(predictor: Predictor, X: Any, finish: Finish, n_jobs: Any) -> Any:
    n_jobs = check("n_jobs", n_jobs)
    if not is_dask(X):
        return predictor.apply(finish, n_jobs, X)
    with no_fork:
        from fastelm._rows.dask import map_partitions

    score = partial(predictor.apply, finish, 1)  # Dask's own threads are the parallelism
    empty, encoder = predictor.nothing(finish), predictor.encoding.encoder
    return map_partitions(score, X, empty, check=encoder.encode)


def _within_memory(predictor: Predictor, X: Any) -> Any:
    """X, unless the scores of its rows would be too large. A model may have 100,000 nodes."""
    if is_dask(X) or (type(X) is list and not X):
        return X
    features = as_features(X)
    n_bytes = np.dtype(np.float64).itemsize * features.n_rows * predictor.n_outputs
    result = f"{features.n_rows:,} rows of {predictor.n_outputs:,} columns"
    check_result_size(n_bytes, result, "Give fewer rows at a time.")
    return features
