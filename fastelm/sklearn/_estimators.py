"""The estimators. Each holds a fastelm model, and two of them fit and update it."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import DTypeLike
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    RegressorMixin,
    TransformerMixin,
)
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, column_or_1d

from fastelm import Model, MultiLabelModel, RegressionModel
from fastelm._api.fit import (
    Options,
    check_options,
    draw_features,
    fit_model,
    objective_for,
    options_among,
)
from fastelm._api.inspection import goal_arguments, has_numbers_as_text, respelt
from fastelm._api.parts import label_points
from fastelm._base import labels
from fastelm._base.errors import named
from fastelm._base.parameters import check, check_choice
from fastelm._data.tables import is_dask
from fastelm._rows.partitions import check_pairing, is_pandas
from fastelm._rows.targets import Targets, has_several_columns

# Being updatable costs one more pass over all the rows, and a Gram matrix for each network and
# class. updatable="auto" pays that only where both are small.
_AUTO_ROWS = 10_000
_AUTO_BYTES = 2**27
_TYPICAL_NETWORKS, _TYPICAL_NODES = 11, 256  # about as large as any default, on so few rows
_SMALLEST_ALPHA = 1e-8


class ReadsTables(BaseEstimator):
    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        # `string` and `categorical` stay off: they describe arrays, and only tables may hold text.
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        return tags

    def _note_inputs(self, model: Any, X: Any = None) -> None:
        """scikit-learn keeps a table's names only if they are all text."""
        self.n_features_in_ = model.n_features
        self.__dict__.pop("feature_names_in_", None)
        if (names := model.feature_names) is not None and X is not None:
            names = X.schema.names if hasattr(type(X), "column_names") else X.columns
        if names is not None and all(isinstance(name, str) for name in names):
            self.feature_names_in_ = np.array(model.feature_names, object)


def can_update(estimator: "Ensemble") -> bool:
    if isinstance(estimator.method, str) and estimator.method == "boosted":
        raise AttributeError(
            "Boosted stages can't be updated. For partial_fit, use another method."
        )
    return True


class Ensemble(ReadsTables):
    _task: ClassVar[str]
    method: str
    n_jobs: int | None
    updatable: Any
    forgetting: float
    model_: Any
    time: Any = None  # for an estimator that was pickled before it had this parameter

    @property
    def feature_importances_(self) -> np.ndarray:
        check_is_fitted(self)
        shares, importances = self.model_.importances, np.zeros(self.n_features_in_)
        importances[list(shares) if self.model_.feature_names is None else ...] = [*shares.values()]
        return importances

    def predict(self, X: Any) -> Any:
        """What the model's `predict` gives."""
        check_is_fitted(self)
        return self.model_.predict(X, n_jobs=self.n_jobs)

    def _state_sizes(self, y: Any) -> tuple[int, int, int]:
        """How many rows, Gram matrices for each network, and columns for y in each matrix."""
        raise NotImplementedError

    def _fit(
        self, X: Any, y: Any, sample_weight: Any, groups: Any, updatable: Any, time: Any = None
    ) -> Any:
        check("forgetting", self.forgetting)
        options = options_among(self.get_params(deep=False) | {"updatable": updatable})
        objective = objective_for(self._task, y)
        if isinstance(updatable, str):
            check_choice(named("updatable"), updatable, ("auto",), ", True or False")
            plain = check_options(
                replace(options, random_state=0, updatable=False), objective.has_classes
            )
            is_cheap = not is_dask(X) and self._is_cheap_to_update(plain, y)
            is_flat = plain.method not in ("auto", "boosted")
            with_successor = is_cheap and plain.method == "auto"
            options = replace(
                options, updatable=is_cheap and is_flat, with_successor=with_successor
            )
        time = self.time if time is None else time
        return fit_model(X, y, objective, options, sample_weight, groups, time)

    def _is_cheap_to_update(self, options: Options, y: Any) -> bool:
        n_rows, n_matrices, n_columns = self._state_sizes(y)
        most_rows = min(_AUTO_ROWS, options.max_rows or _AUTO_ROWS)
        if n_rows > most_rows or (options.alpha and min(options.alpha) < _SMALLEST_ALPHA):
            return False
        side = (options.n_hidden or _TYPICAL_NODES) + n_columns
        n_bytes = 8 * (options.n_networks or _TYPICAL_NETWORKS) * n_matrices * side**2
        return n_bytes <= _AUTO_BYTES

    def _check_updatable(self) -> None:
        if not self.model_.updatable:
            raise ValueError(
                "partial_fit can't carry on from this fit, which didn't keep what an update "
                "needs. Fit again with updatable=True, or use partial_fit from the first batch."
            )

    def _update(self, X: Any, y: Any, sample_weight: Any) -> Self:
        self.model_ = self.model_.update(
            X, y, sample_weight=sample_weight, forgetting=self.forgetting, n_jobs=self.n_jobs
        )
        return self


class EnsembleELMClassifier(ClassifierMixin, Ensemble):
    """An ensemble of extreme learning machines for imbalanced classes.

    X goes to `fastelm.fit` as it is, so text columns, NaN and sparse matrices need no
    preprocessing. The parameters are those of `fastelm.fit`, but for these four.

    Args:
        updatable: Whether `partial_fit` can carry on after `fit`. "auto" allows it where that is
            cheap: a ridge solve on up to 10,000 rows, with a model of moderate size. Under
            method "auto", it carries on from the "balanced" networks alone.
        forgetting: Each `partial_fit` first multiplies the weight of all earlier rows by this.
        prior: Of `predict_proba`. "observed" gives chances at the training prevalence, and
            "decision" gives values whose argmax is the prediction.
        operating_point: The arguments of `Model.at_operating_point`, such as {"recall": 0.9}.

    Attributes:
        model_: The fitted `fastelm.Model`, for its report, operating points and `save`.
        classes_: The labels, sorted; or, if y was a 0/1 matrix, its columns' positions.
        n_features_in_: The number of input columns.
        feature_names_in_: Their names, if X was a table whose names are all text.
        feature_importances_: The values of `model_.importances`, in the order of the columns.
    """

    __module__, _task = "fastelm.sklearn", "classification"
    # For an estimator that was pickled before it had these parameters.
    activation: str | None = None
    max_rows: int | None = None
    prior: Literal["decision", "observed"] = "decision"
    operating_point: Mapping[str, Any] | None = None

    def __init__(
        self,
        *,
        method: str = "auto",
        n_hidden: int | None = None,
        n_networks: int | None = None,
        activation: str | None = None,
        combine: str | None = None,
        cv: Any = None,
        time: Any = None,
        class_weight: str | Mapping[Any, float] | None = None,
        alpha: float | Sequence[float] | None = None,
        random_state: int | np.random.Generator | np.random.RandomState | None = None,
        n_jobs: int | None = None,
        dtype: DTypeLike = "float64",
        progress: bool = False,
        updatable: bool | Literal["auto"] = "auto",
        forgetting: float = 1.0,
        max_rows: int | None = None,
        prior: Literal["decision", "observed"] = "observed",
        operating_point: Mapping[str, Any] | None = None,
    ) -> None:
        self.method = method
        self.n_hidden = n_hidden
        self.n_networks = n_networks
        self.activation = activation
        self.combine = combine
        self.cv = cv
        self.time = time
        self.class_weight = class_weight
        self.alpha = alpha
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.dtype = dtype
        self.progress = progress
        self.updatable = updatable
        self.forgetting = forgetting
        self.max_rows = max_rows
        self.prior = prior
        self.operating_point = operating_point

    @classmethod
    def from_model(
        cls, model: Model | MultiLabelModel, *, classes: Any = None, **parameters: Any
    ) -> Self:
        """A fitted estimator that predicts as the model does. `parameters` are the constructor's.

        An `operating_point` among them moves the model. A clone, which must be fitted again, has
        the model's method, seed and operating point, but none of its fit's other options.

        `classes` gives the labels as your y spells them, such as [0, 1] for a model that took "0"
        and "1" from a CSV. scikit-learn's tools compare labels exactly.
        """
        if isinstance(model, MultiLabelModel):
            return cls._from_labels(model, classes, parameters)
        if not isinstance(model, Model):
            problem = f"model must be a fastelm.Model, not {type(model).__name__}"
            raise TypeError(f"{problem}. Open a model file with fastelm.load.")
        if classes is not None:
            model = respelt(model, _distinct(classes, "classes"))
        elif has_numbers_as_text(model):
            message = (
                f"The model's classes are the text {labels.show(model.classes)}. If your y holds "
                "numbers or booleans, scikit-learn's tools will match none: give classes=."
            )
            warnings.warn(message, stacklevel=2)
        if point := check("operating_point", parameters.get("operating_point")):
            model = model.at_operating_point(**point)
        own: dict[str, Any] = dict(method=model.report.method, random_state=model.report.seed)
        own.update(parameters, operating_point=point or goal_arguments(model))
        estimator = cls(**own)
        check("prior", estimator.prior)
        return estimator._adopt(model)

    @classmethod
    def _from_labels(cls, model: MultiLabelModel, classes: Any, parameters: dict[str, Any]) -> Self:
        if classes is not None:
            raise ValueError("classes has no meaning for a model of several labels.")
        report = model.models[model.labels[0]].report
        estimator = cls(**{"method": report.method, "random_state": report.seed, **parameters})
        check("prior", estimator.prior)
        if (point := estimator.operating_point) is not None:
            label_points(point, model.labels)
            return estimator._adopt(model.at_operating_point(**point))
        goals: dict[str, dict[Any, Any]] = {}
        for label, own in model.models.items():
            for name, wanted in list((goal_arguments(own) or {}).items())[:1]:
                goals.setdefault(name, {})[label] = wanted
        estimator.operating_point = goals or None  # a fit refuses several kinds of goal
        return estimator._adopt(model)

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, time: Any = None
    ) -> Self:
        """Fit a new model. No group is on both sides of an inner split.

        `time` has a value for each row, and takes the place of the parameter.
        """
        return self._adopt(
            self._new_model(X, _flatten(y), sample_weight, groups, self.updatable, time), X
        )

    @available_if(can_update)
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn from one more batch.

        The first batch is a full fit, which fixes the encoding, hidden layers, threshold and
        calibration, so it needs rows of every class. Later ones change only the output weights,
        and may hold any of the classes. `classes`, if given, is checked against the model's.
        """
        y, classes = _flatten(y), None if has_several_columns(y) else classes
        if not hasattr(self, "model_"):
            if classes is not None and not is_dask(y):
                _check_first_batch(_distinct(y, "y"), _distinct(classes, "classes"))
            model = self._new_model(X, y, sample_weight, None, updatable=True)
            _check_classes(classes, model)
            return self._adopt(model, X)
        self._check_updatable()
        _check_classes(classes, self.model_)
        return self._update(X, y, sample_weight)

    def decision_function(self, X: Any) -> Any:
        """For two classes a score a row, above 0 for `classes_[1]`; else a column a class."""
        check_is_fitted(self)
        return self.model_.decision_function(X, n_jobs=self.n_jobs)

    def predict_proba(self, X: Any) -> Any:
        """Probabilities under `prior`. Under the default, their argmax needn't be `predict`."""
        check_is_fitted(self)
        return self.model_.predict_proba(X, prior=self.prior, n_jobs=self.n_jobs)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy, as in any scikit-learn classifier."""
        check_pairing(X, y=y, sample_weight=sample_weight)
        return float(super().score(X, y, sample_weight))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _new_model(
        self, X: Any, y: Any, sample_weight: Any, groups: Any, updatable: Any, time: Any = None
    ) -> Any:
        check("prior", self.prior)
        point = self.operating_point
        if not has_several_columns(y):
            point = check("operating_point", point)
        elif point is not None:
            label_points(point, Targets.of(y).keys)
        model = self._fit(X, y, sample_weight, groups, updatable, time)
        return model.at_operating_point(**point) if point else model

    def _state_sizes(self, y: Any) -> tuple[int, int, int]:
        if has_several_columns(y):
            return np.shape(y)[0], 2 * Targets.of(y).width, 1
        y = labels.as_column(y, "y")
        n_classes = len(labels.distinct(y, "y"))
        return len(y), n_classes, n_classes

    def _adopt(self, model: Model | MultiLabelModel, X: Any = None) -> Self:
        self.model_ = model
        self.classes_ = (
            model.classes.copy() if isinstance(model, Model) else np.arange(len(model.labels))
        )
        self._note_inputs(model, X)
        return self


def _flatten(y: Any) -> Any:
    """A column vector is accepted with scikit-learn's usual warning. It keeps its index."""
    if getattr(y, "shape", ())[1:] != (1,) or is_dask(y):
        return y
    flat = column_or_1d(y, warn=True)
    return y.iloc[:, 0] if is_pandas(y) else flat


def _distinct(values: Any, name: str) -> np.ndarray:
    values = list(values) if isinstance(values, set | frozenset) else values
    return labels.distinct(labels.as_column(values, name), name)


def _check_first_batch(found: np.ndarray, classes: np.ndarray) -> None:
    if len(found) and len(lacking := classes[labels.encode(classes, found) < 0]):
        raise ValueError(
            f"The first batch has no rows of class {labels.show(lacking)}. It chooses the "
            "networks and the threshold, so it needs every class: join batches until it has "
            "several rows of each. Later batches may lack a class."
        )


def _check_classes(classes: Any, model: Model | MultiLabelModel) -> None:
    if classes is None or not isinstance(model, Model):
        return
    given = _distinct(classes, "classes")
    if len(given) != len(model.classes) or (labels.encode(given, model.classes) < 0).any():
        raise ValueError(
            f"classes is [{labels.show(given)}], but the first rows learnt from had "
            f"[{labels.show(model.classes)}]. The two must agree: to change the classes, start "
            "again with rows of each."
        )


def _has_ridge(estimator: "EnsembleELMRegressor") -> bool:
    if estimator.alpha is None and estimator.method in ("elm", "kfold"):
        raise AttributeError("partial_fit needs a ridge solve: give this method an alpha above 0.")
    return can_update(estimator)


class EnsembleELMRegressor(RegressorMixin, Ensemble):
    """An ensemble of extreme learning machines for one or several numeric targets.

    X goes to `fastelm.fit_regressor` as it is, and the parameters are that function's. `updatable`,
    `forgetting` and the attributes are as in `EnsembleELMClassifier`.
    """

    __module__, _task = "fastelm.sklearn", "regression"

    def __init__(
        self,
        *,
        method: str = "auto",
        n_hidden: int | None = None,
        n_networks: int | None = None,
        activation: str | None = None,
        combine: str | None = None,
        cv: Any = None,
        time: Any = None,
        alpha: float | Sequence[float] | None = None,
        random_state: int | np.random.Generator | np.random.RandomState | None = None,
        n_jobs: int | None = None,
        dtype: DTypeLike = "float64",
        progress: bool = False,
        updatable: bool | Literal["auto"] = "auto",
        forgetting: float = 1.0,
        max_rows: int | None = None,
    ) -> None:
        self.method, self.activation, self.combine = method, activation, combine
        self.n_hidden, self.n_networks, self.cv, self.alpha = n_hidden, n_networks, cv, alpha
        self.random_state, self.n_jobs, self.dtype = random_state, n_jobs, dtype
        self.progress, self.max_rows, self.time = progress, max_rows, time
        self.updatable, self.forgetting = updatable, forgetting

    @classmethod
    def from_model(cls, model: RegressionModel, **parameters: Any) -> Self:
        """A fitted estimator that predicts as the model does. `parameters` are as for the class."""
        if not isinstance(model, RegressionModel):
            problem = f"model must be a fastelm.RegressionModel, not {type(model).__name__}"
            raise TypeError(f"{problem}. Open a model file with fastelm.load.")
        own: dict[str, Any] = {"method": model.report.method, "random_state": model.report.seed}
        estimator = cls(**own | parameters)
        return estimator._adopt(model)

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, time: Any = None
    ) -> Self:
        """Fit a new model. No group is on both sides of an inner split.

        `time` has a value for each row, and takes the place of the parameter.
        """
        return self._adopt(self._fit(X, y, sample_weight, groups, self.updatable, time), X)

    @available_if(_has_ridge)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """The first batch is a full fit. Later ones change only the output weights."""
        if not hasattr(self, "model_"):
            return self._adopt(self._fit(X, y, sample_weight, None, True), X)
        self._check_updatable()
        return self._update(X, y, sample_weight)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², as in any scikit-learn regressor."""
        check_pairing(X, y=y, sample_weight=sample_weight)
        return float(super().score(X, y, sample_weight))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _state_sizes(self, y: Any) -> tuple[int, int, int]:
        targets = Targets.of(y)
        return len(targets.read(y, None, 0)), 1, targets.width

    def _adopt(self, model: RegressionModel, X: Any = None) -> Self:
        self.model_ = model
        self._note_inputs(model, X)
        return self


class ELMTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ReadsTables):
    """The outputs of `n_hidden` random nodes, as features for another model.

    X may have text columns, NaN or be sparse. The nodes are drawn as the method "balanced" draws
    its first network's, but y is never read, so the features can't leak it.

    Attributes:
        n_features_in_: The number of input columns.
        feature_names_in_: Their names, if X was a table whose names are all text.
    """

    __module__ = "fastelm.sklearn"

    def __init__(
        self,
        *,
        n_hidden: int = 256,
        activation: str = "sigmoid",
        random_state: int | np.random.Generator | np.random.RandomState | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_hidden, self.activation = n_hidden, activation
        self.random_state, self.n_jobs = random_state, n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn how to encode and scale X, and draw the nodes."""
        self._model = draw_features(
            X, self.n_hidden, self.activation, self.random_state, self.n_jobs
        )
        self._n_features_out = self._model.report.n_hidden
        self._note_inputs(self._model, X)
        return self

    def transform(self, X: Any) -> Any:
        """The nodes' outputs, as (rows, `n_hidden`)."""
        check_is_fitted(self)
        return self._model.transform(X, n_jobs=self.n_jobs)
