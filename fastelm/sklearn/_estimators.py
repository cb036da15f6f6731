"""The estimators. Each holds a fastelm model, and two of them fit and update it."""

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
from sklearn.metrics import r2_score
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, column_or_1d

from fastelm import Model, MultiLabelModel, RegressionModel
from fastelm._api.fit import (
    LOSS_OPTIONS,
    Options,
    check_options,
    draw_features,
    fit_model,
    objective_for,
    options_among,
)
from fastelm._api.inspection import (
    fit_arguments,
    fitted_parts,
    goal_arguments,
    has_numbers_as_text,
    respelt,
)
from fastelm._api.parts import label_points
from fastelm._base import labels
from fastelm._base.errors import named, warn
from fastelm._base.parameters import LOSSES, check, check_choice
from fastelm._data.tables import is_dask
from fastelm._rows.partitions import PerRow, check_pairing, is_pandas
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


def can_update(estimator: "FitsEnsemble") -> bool:
    if isinstance(estimator.method, str) and estimator.method == "boosted":
        raise AttributeError(
            "Boosted stages can't be updated. For partial_fit, use another method."
        )
    if estimator.monotone_constraints is not None or estimator.interaction_constraints is not None:
        raise AttributeError("A model with constraints can't be updated.")
    if estimator.effort is not None or estimator.time_limit is not None:
        raise AttributeError("A model with an effort or a time_limit can't be updated.")
    return True


class FitsEnsemble(ReadsTables):
    _task: ClassVar[str]
    method: str
    n_jobs: int | None
    updatable: Any
    forgetting: float
    model_: Any
    # For an estimator that was pickled before it had these parameters.
    time: Any = None
    effort: Any = None
    time_limit: float | None = None
    text: Any = None
    monotone_constraints: Any = None
    interaction_constraints: Any = None

    @property
    def feature_importances_(self) -> np.ndarray:
        """An array of the model's `importances`, in the order of the columns. They add up to 1.

        Examples:
            >>> estimator = fastelm.sklearn.EnsembleELMClassifier.from_model(model)
            >>> estimator.feature_importances_.shape
            (3,)
        """
        check_is_fitted(self)
        shares, importances = self.model_.importances, np.zeros(self.n_features_in_)
        importances[list(shares) if self.model_.feature_names is None else ...] = [*shares.values()]
        return importances

    def predict(self, X: Any) -> Any:
        """Predict the class, labels or targets of each row.

        A classifier uses its own threshold, so it may predict a rare class whose probability is
        below 0.5.

        Args:
            X: The rows. A table's columns are matched by name, and extra columns are ignored.

        Returns:
            An array with a prediction for each row. It has a column for each label or target if
            there are several.

        Examples:
            >>> estimator = fastelm.sklearn.EnsembleELMClassifier.from_model(model)
            >>> estimator.predict(X_new).shape
            (600,)
        """
        check_is_fitted(self)
        return self.model_.predict(X, n_jobs=self.n_jobs)

    def _state_sizes(self, y: Any) -> tuple[int, int, int]:
        """How many rows, Gram matrices for each network, and columns for y in each matrix."""
        raise NotImplementedError

    def _fit(self, X: Any, given: PerRow, updatable: Any, time: Any = None) -> Any:
        check("forgetting", self.forgetting)
        options = options_among(
            (parameters := self.get_params(deep=False)) | {"updatable": updatable}
        )
        loss = {name: parameters[name] for name in LOSS_OPTIONS if name in parameters}
        objective = objective_for(self._task, given.y, **loss)
        if isinstance(updatable, str):
            check_choice(named("updatable"), updatable, ("auto",), ", True or False")
            plain = check_options(
                replace(options, random_state=0, updatable=False), objective.has_classes
            )
            is_cheap = (
                not is_dask(X)
                and given.exposure is None
                and self._is_cheap_to_update(plain, given.y)
            )
            is_flat = plain.method not in ("auto", "boosted")
            with_successor = is_cheap and plain.method == "auto"
            options = replace(
                options, updatable=is_cheap and is_flat, with_successor=with_successor
            )
        time = self.time if time is None else time
        return fit_model(X, given, objective, options, time)

    def _is_cheap_to_update(self, options: Options, y: Any) -> bool:
        if options.time_limit or options.effort:
            return False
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


class EnsembleELMClassifier(ClassifierMixin, FitsEnsemble):
    """A scikit-learn classifier for imbalanced classes, which trains with `fastelm.fit`.

    Text columns, missing values and sparse matrices need no preprocessing. `fastelm.fit` says more
    about the parameters that it shares with this class.

    Args:
        method: "auto", "boosted", "balanced", "stratified", "kfold" or "elm".
        n_hidden: The number of hidden nodes in each flat network.
        n_networks: The number of flat networks to try.
        activation: The hidden nodes' function: "sigmoid", "tanh", "relu", "sine" or "rbf".
        combine: How the flat networks make one prediction: "best", "mean", "vote" or "weighted".
        cv: The cross-validation splits that are made inside `fit`.
        time: The name of a column that says when each row happened. Each split then validates on
            later rows than it trains on.
        class_weight: "balanced", or a dict from class to weight.
        alpha: The ridge strength of the flat networks, or a list of strengths to choose from.
        random_state: A seed, or a NumPy `Generator` or `RandomState`. None draws a new seed for
            each fit, and ignores `numpy.random.seed`.
        n_jobs: The number of threads. None uses the cores that the process is allowed. In a
            parallel search, that is the number that joblib gives each worker.
        dtype: The precision of flat networks, "float64" or the faster "float32".
        progress: Whether to show a progress bar on standard error.
        updatable: Whether `partial_fit` can carry on after `fit`. `updatable="auto"` allows it if
            the data has up to 10,000 rows and isn't sampled, `alpha` isn't 0, there is no
            `effort` or `time_limit`, and the extra state takes up to about 128 MB. True
            always allows it, and changes `method="auto"` to "balanced".
        forgetting: Each `partial_fit` first multiplies the weight of all earlier rows by this.
        max_rows: For a quick fit, the size of a sample to learn from.
        effort: The work to spend on trying other settings, in units of a default fit.
        time_limit: The seconds that each `fit` may spend, in place of a set effort.
        text: The names of the columns of free text. By default they are detected.
        monotone_constraints: A dict from a column to 1 or -1, the way that it may move the answer.
        interaction_constraints: Lists of the columns that may act together.
        prior: What `predict_proba` gives. "observed" gives real probabilities. "decision" shifts
            them so that the likeliest class is always the predicted one.
        operating_point: A goal, given as the arguments of `Model.at_operating_point`, such as
            `{"recall": 0.9}`.

    Attributes:
        model_: The fitted `fastelm.Model` or `fastelm.MultiLabelModel`. Use it to explain, assess,
            plot or save the model.
        classes_: The classes, sorted. For a multi-label model, the positions of the labels.
        n_features_in_: The number of columns that `fit` was given.
        feature_names_in_: The names of those columns, if they all have text names.

    Examples:
        >>> from sklearn.model_selection import cross_val_score
        >>> estimator = fastelm.sklearn.EnsembleELMClassifier(random_state=0)
        >>> cross_val_score(estimator, X, y, cv=2, scoring="average_precision").shape
        (2,)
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
        effort: float | None = None,
        time_limit: float | None = None,
        text: Sequence[str] | None = None,
        monotone_constraints: Mapping[Any, int] | Sequence[int] | None = None,
        interaction_constraints: Sequence[Sequence[Any]] | None = None,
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
        self.effort, self.time_limit = effort, time_limit
        self.text, self.monotone_constraints = text, monotone_constraints
        self.interaction_constraints = interaction_constraints
        self.prior = prior
        self.operating_point = operating_point

    @classmethod
    def from_model(
        cls, model: Model | MultiLabelModel, *, classes: Any = None, **parameters: Any
    ) -> Self:
        """Wrap a trained model as a fitted estimator, for tools such as `permutation_importance`.

        A clone of the estimator must be fitted again. It keeps the model's method, seed, goal and
        constraints, but not the other arguments of the model's fit.

        Args:
            model: A `fastelm.Model` or `fastelm.MultiLabelModel`.
            classes: The classes as your `y` spells them. scikit-learn compares labels exactly, so
                pass `[0, 1]` for a model that read "0" and "1" from a CSV file.
            **parameters: Any parameters of this class. An `operating_point` moves the threshold.

        Returns:
            A fitted estimator that predicts as the model does.

        Examples:
            >>> from sklearn.inspection import permutation_importance
            >>> estimator = fastelm.sklearn.EnsembleELMClassifier.from_model(model)
            >>> result = permutation_importance(estimator, X_new, y_new, scoring="roc_auc")
            >>> result.importances_mean.shape
            (3,)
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
            warn(message)
        if point := check("operating_point", parameters.get("operating_point")):
            model = model.at_operating_point(**point)
        own = fit_arguments(model)
        own.update(parameters, operating_point=point or goal_arguments(model))
        estimator = cls(**own)
        check("prior", estimator.prior)
        return estimator._adopt(model)

    @classmethod
    def _from_labels(cls, model: MultiLabelModel, classes: Any, parameters: dict[str, Any]) -> Self:
        if classes is not None:
            raise ValueError("classes has no meaning for a model of several labels.")
        estimator = cls(**fit_arguments(model) | parameters)
        check("prior", estimator.prior)
        if (point := estimator.operating_point) is not None:
            label_points(point, model.labels)
            return estimator._adopt(model.at_operating_point(**point))
        goals: dict[str, Any] = {}
        for label, own in model.models.items():
            point = goal_arguments(own) or {}
            for name, wanted in list(point.items())[:1]:
                goals.setdefault(name, {})[label] = wanted
            goals |= {"confidence": point["confidence"]} if "confidence" in point else {}
        estimator.operating_point = goals or None  # a fit refuses several kinds of goal
        return estimator._adopt(model)

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, time: Any = None
    ) -> Self:
        """Train a new model, which replaces any earlier one.

        Args:
            X: The features, in any form that `fastelm.fit` takes.
            y: Each row's label, or a matrix of 0 and 1 for a multi-label model.
            sample_weight: A weight for each row.
            groups: A group for each row. No group is on both sides of a split inside the fit.
            time: A date or number for each row. It takes the place of the parameter `time`.

        Returns:
            This estimator.

        Examples:
            >>> estimator = fastelm.sklearn.EnsembleELMClassifier(random_state=0).fit(X, y)
            >>> estimator.classes_.tolist()
            [0, 1]
        """
        return self._adopt(
            self._new_model(X, _flatten(y), sample_weight, groups, self.updatable, time), X
        )

    @available_if(can_update)
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn from one more batch of rows.

        The first batch is a full fit. It fixes the encoding, the hidden nodes, the threshold and
        the calibration, so make it large and typical. Later batches change only the output weights,
        and may be of any size.

        Boosted stages can't be updated, so "boosted" has no `partial_fit`. With "auto", a first
        batch is fitted as "balanced". Calling `partial_fit` after `fit` drops the boosted stages
        and continues with flat networks alone. If you set a goal that those networks can't reach,
        you get an error. The published methods need an `alpha` above 0, such as 1e-6.

        Args:
            X: The rows, in any form that `fastelm.fit` takes.
            y: Their labels. The first batch must include every class, but later ones needn't.
            classes: All the classes. If you give them, they are checked against the first batch.
            sample_weight: A weight for each row.

        Returns:
            This estimator.

        Examples:
            >>> estimator = fastelm.sklearn.EnsembleELMClassifier(forgetting=0.9, random_state=0)
            >>> estimator = estimator.partial_fit(X, y, classes=[0, 1]).partial_fit(X_new, y_new)
            >>> estimator.model_.report.rows_updated
            600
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
        """Compute the scores from which the estimator makes its predictions.

        Args:
            X: The rows, in any form that `predict` takes.

        Returns:
            For two classes, one score for each row, which is above 0 where `classes_[1]` is
            predicted. Otherwise a column for each class or label.

        Examples:
            >>> estimator = fastelm.sklearn.EnsembleELMClassifier.from_model(model)
            >>> estimator.decision_function(X_new).shape
            (600,)
        """
        check_is_fitted(self)
        return self.model_.decision_function(X, n_jobs=self.n_jobs)

    def predict_proba(self, X: Any) -> Any:
        """Estimate the probability of each class, or of each label, for each row.

        The likeliest class needn't be the predicted one, unless `prior` is "decision".

        Args:
            X: The rows, in any form that `predict` takes.

        Returns:
            An array with a column for each entry of `classes_`.

        Examples:
            >>> estimator = fastelm.sklearn.EnsembleELMClassifier.from_model(model)
            >>> estimator.predict_proba(X_new).shape
            (600, 2)
        """
        check_is_fitted(self)
        return self.model_.predict_proba(X, prior=self.prior, n_jobs=self.n_jobs)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Measure accuracy, as every scikit-learn classifier does.

        Accuracy rewards a model for ignoring a rare class, so give a search another `scoring`.

        Args:
            X: The rows, in any form that `predict` takes.
            y: Their true labels.
            sample_weight: A weight for each row.

        Returns:
            The share of the rows that are predicted correctly.

        Examples:
            >>> estimator = fastelm.sklearn.EnsembleELMClassifier.from_model(model)
            >>> estimator.score(X_new, y_new) > 0.5
            True
        """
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
        model = self._fit(X, PerRow(y, sample_weight, groups), updatable, time)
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
    if estimator.exposure is not None or estimator.loss in LOSSES[1:]:
        raise AttributeError("partial_fit needs the squared loss, and no exposure.")
    if estimator.alpha is None and estimator.method in ("elm", "kfold"):
        raise AttributeError("partial_fit needs a ridge solve: give this method an alpha above 0.")
    return can_update(estimator)


class EnsembleELMRegressor(RegressorMixin, FitsEnsemble):
    """A scikit-learn regressor for one or more targets, which trains with `fastelm.fit_regressor`.

    Text columns, missing values and sparse matrices need no preprocessing. `fastelm.fit_regressor`
    says more about the parameters that it shares with this class.

    Args:
        method: "auto", "boosted", "balanced", "kfold" or "elm".
        n_hidden: The number of hidden nodes in each flat network.
        n_networks: The number of flat networks to try.
        activation: The hidden nodes' function: "sigmoid", "tanh", "relu", "sine" or "rbf".
        combine: How the flat networks make one prediction: "best", "mean" or "weighted".
        cv: The cross-validation splits that are made inside `fit`.
        time: The name of a column that says when each row happened. Each split then validates on
            later rows than it trains on.
        alpha: The ridge strength of the flat networks, or a list of strengths to choose from.
        random_state: A seed, or a NumPy `Generator` or `RandomState`. None draws a new seed for
            each fit, and ignores `numpy.random.seed`.
        n_jobs: The number of threads. None uses the cores that the process is allowed.
        dtype: The precision of flat networks, "float64" or the faster "float32".
        progress: Whether to show a progress bar on standard error.
        updatable: Whether `partial_fit` can carry on after `fit`. `updatable="auto"` allows it if
            the data has up to 10,000 rows and isn't sampled, `alpha` isn't 0, there is no
            `effort` or `time_limit`, and the extra state takes up to about 128 MB. True
            always allows it, and changes `method="auto"` to "balanced".
        forgetting: Each `partial_fit` first multiplies the weight of all earlier rows by this.
        max_rows: For a quick fit, the size of a sample to learn from.
        effort: The work to spend on trying other settings, in units of a default fit.
        time_limit: The seconds that each `fit` may spend, in place of a set effort.
        text: The names of the columns of free text. By default they are detected.
        monotone_constraints: A dict from a column to 1 or -1, the way that it may move the answer.
        interaction_constraints: Lists of the columns that may act together.
        loss: "squared", "poisson", "gamma", "tweedie" or "quantile".
        tweedie_power: For "tweedie", a power between 1 and 2. The default is 1.5.
        quantile: For "quantile", the share of the targets that should lie below their predictions.
        exposure: The name of a column that says how long each row was at risk. It isn't used as a
            feature, and `predict` multiplies each row's rate by it.

    Attributes:
        model_: The fitted `fastelm.RegressionModel`. Use it to explain, assess or save the model.
        n_features_in_: The number of columns that `fit` was given.
        feature_names_in_: The names of those columns, if they all have text names.

    Examples:
        >>> estimator = fastelm.sklearn.EnsembleELMRegressor(random_state=0)
        >>> estimator.fit(X, 0.01 * X["amount"]).predict(X_new).shape
        (600,)
    """

    __module__, _task = "fastelm.sklearn", "regression"
    # For an estimator that was pickled before it had these parameters.
    loss = "squared"
    tweedie_power: float | None = None
    quantile: float | None = None
    exposure: str | None = None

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
        effort: float | None = None,
        time_limit: float | None = None,
        text: Sequence[str] | None = None,
        monotone_constraints: Mapping[Any, int] | Sequence[int] | None = None,
        interaction_constraints: Sequence[Sequence[Any]] | None = None,
        loss: str = "squared",
        tweedie_power: float | None = None,
        quantile: float | None = None,
        exposure: str | None = None,
    ) -> None:
        self.method, self.activation, self.combine = method, activation, combine
        self.n_hidden, self.n_networks, self.cv, self.alpha = n_hidden, n_networks, cv, alpha
        self.random_state, self.n_jobs, self.dtype = random_state, n_jobs, dtype
        self.progress, self.max_rows, self.time = progress, max_rows, time
        self.effort, self.time_limit = effort, time_limit
        self.updatable, self.forgetting = updatable, forgetting
        self.text, self.monotone_constraints = text, monotone_constraints
        self.interaction_constraints = interaction_constraints
        self.loss, self.tweedie_power, self.quantile = loss, tweedie_power, quantile
        self.exposure = exposure

    @classmethod
    def from_model(cls, model: RegressionModel, **parameters: Any) -> Self:
        """Wrap a trained model as a fitted estimator, for tools such as `permutation_importance`.

        Args:
            model: A `fastelm.RegressionModel`.
            **parameters: Any parameters of this class. The method, seed, loss and constraints
                default to the model's own.

        Returns:
            A fitted estimator that predicts as the model does.

        Examples:
            >>> regressor = fastelm.fit_regressor(X, 0.01 * X["amount"], random_state=0)
            >>> fastelm.sklearn.EnsembleELMRegressor.from_model(regressor).n_features_in_
            3
        """
        if not isinstance(model, RegressionModel):
            problem = f"model must be a fastelm.RegressionModel, not {type(model).__name__}"
            raise TypeError(f"{problem}. Open a model file with fastelm.load.")
        estimator = cls(**fit_arguments(model) | parameters)
        return estimator._adopt(model)

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        time: Any = None,
        exposure: Any = None,
    ) -> Self:
        """Train a new model, which replaces any earlier one.

        Args:
            X: The features, in any form that `fastelm.fit_regressor` takes.
            y: A number for each row, or a column for each of several targets.
            sample_weight: A weight for each row.
            groups: A group for each row. No group is on both sides of a split inside the fit.
            time: A date or number for each row. It takes the place of the parameter `time`.
            exposure: A number for each row. It takes the place of the parameter `exposure`.

        Returns:
            This estimator.

        Examples:
            >>> estimator = fastelm.sklearn.EnsembleELMRegressor(method="boosted", random_state=0)
            >>> estimator.fit(X, 0.01 * X["amount"]).feature_names_in_.tolist()
            ['amount', 'age', 'shop']
        """
        given = PerRow(y, sample_weight, groups, self.exposure if exposure is None else exposure)
        return self._adopt(self._fit(X, given, self.updatable, time), X)

    def predict(self, X: Any, exposure: Any = None) -> Any:
        """Predict the target of each row, or its several targets.

        Args:
            X: The rows. A table's columns are matched by name, and extra columns are ignored.
            exposure: A number for each row. It takes the place of the parameter `exposure`. An
                estimator that was fitted with an exposure needs one or the other, since scorers
                compare predictions with totals. For rates, use `model_.predict`.

        Returns:
            An array with a prediction for each row. It has a column for each target if there are
            several.

        Examples:
            >>> estimator = fastelm.sklearn.EnsembleELMRegressor(loss="poisson", exposure="years")
            >>> estimator.fit(X.assign(years=0.5), y).predict(X_new.assign(years=2)).shape
            (600,)
        """
        check_is_fitted(self)
        return self.model_.predict(X, exposure=self._exposure(exposure), n_jobs=self.n_jobs)

    def _exposure(self, given: Any) -> Any:
        exposure = self.exposure if given is None else given
        fitted_parts(self.model_)[0].head.check_exposure(exposure)
        return exposure

    def predict_interval(self, X: Any, confidence: float = 0.9, exposure: Any = None) -> Any:
        """Give each row a range in which its true value is likely to lie.

        Args:
            X: The rows, in any form that `predict` takes.
            confidence: The share of new rows whose true value should lie in their range.
            exposure: As for `predict`.

        Returns:
            The array that `RegressionModel.predict_interval` gives.

        Examples:
            >>> estimator = fastelm.sklearn.EnsembleELMRegressor(random_state=0)
            >>> estimator.fit(X, 0.01 * X["amount"]).predict_interval(X_new).shape
            (600, 2)
        """
        check_is_fitted(self)
        options = dict(exposure=self._exposure(exposure), n_jobs=self.n_jobs)
        return self.model_.predict_interval(X, confidence=confidence, **options)

    @available_if(_has_ridge)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from one more batch of rows.

        The first batch is a full fit. It fixes the encoding and the hidden nodes, so make it large
        and typical. Later batches change only the output weights, and may be of any size.

        Boosted stages can't be updated, so "boosted" has no `partial_fit`, and "auto" uses only
        flat networks for it. "elm" and "kfold" have it only if you give them an `alpha`.

        Args:
            X: The rows, in any form that `fastelm.fit_regressor` takes.
            y: Their targets.
            sample_weight: A weight for each row.

        Returns:
            This estimator.

        Examples:
            >>> estimator = fastelm.sklearn.EnsembleELMRegressor(random_state=0)
            >>> for batch in X, X_new:
            ...     estimator = estimator.partial_fit(batch, 0.01 * batch["amount"])
            >>> estimator.model_.report.rows_updated
            600
        """
        if not hasattr(self, "model_"):
            return self._adopt(self._fit(X, PerRow(y, sample_weight, None, self.exposure), True), X)
        self._check_updatable()
        return self._update(X, y, sample_weight)

    def score(self, X: Any, y: Any, sample_weight: Any = None, exposure: Any = None) -> float:
        """Measure R², as every scikit-learn regressor does.

        Args:
            X: The rows, in any form that `predict` takes.
            y: Their true targets.
            sample_weight: A weight for each row.
            exposure: As for `predict`.

        Returns:
            The share of the targets' variance that the predictions explain.

        Examples:
            >>> estimator = fastelm.sklearn.EnsembleELMRegressor(random_state=0)
            >>> estimator.fit(X, 0.01 * X["amount"]).score(X_new, 0.01 * X_new["amount"]) > 0.9
            True
        """
        check_pairing(X, y=y, sample_weight=sample_weight)
        return float(r2_score(y, self.predict(X, exposure), sample_weight=sample_weight))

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
    """A scikit-learn transformer that turns any table into numeric features for another model.

    The features are the outputs of one random hidden layer. The transformer never reads `y`, so the
    features can't leak it. For that reason categorical columns are only one-hot encoded, with up to
    about 400 columns in all. You get a warning about a column that would need far more.

    It also has scikit-learn's `fit_transform`, `get_feature_names_out` and `set_output`.

    Args:
        n_hidden: The number of hidden nodes, and so of features, up to 20,000.
        activation: The hidden nodes' function: "sigmoid", "tanh", "relu", "sine" or "rbf".
        random_state: A seed, or a NumPy `Generator` or `RandomState`.
        n_jobs: The number of threads. None uses the cores that the process is allowed.

    Attributes:
        n_features_in_: The number of columns that `fit` was given.
        feature_names_in_: The names of those columns, if they all have text names.

    Examples:
        >>> from sklearn.linear_model import LogisticRegression
        >>> from sklearn.pipeline import make_pipeline
        >>> features = fastelm.sklearn.ELMTransformer(n_hidden=50, random_state=0)
        >>> pipeline = make_pipeline(features, LogisticRegression(max_iter=1000)).fit(X, y)
        >>> pipeline.predict(X_new).shape
        (600,)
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
        """Learn how to encode and scale the columns, and draw the hidden nodes.

        Args:
            X: The rows, which may have text columns and missing values, or be a sparse matrix.
            y: Ignored. It is accepted so that the transformer works in a pipeline.

        Returns:
            This transformer.

        Examples:
            >>> features = fastelm.sklearn.ELMTransformer(n_hidden=2, random_state=0).fit(X)
            >>> features.get_feature_names_out().tolist()
            ['elmtransformer0', 'elmtransformer1']
        """
        self._model = draw_features(
            X, self.n_hidden, self.activation, self.random_state, self.n_jobs
        )
        self._n_features_out = self._model.report.n_hidden
        self._note_inputs(self._model, X)
        return self

    def transform(self, X: Any) -> Any:
        """Compute the hidden nodes' outputs for each row.

        Args:
            X: The rows. A table's columns are matched by name.

        Returns:
            An array of shape (rows, `n_hidden`).

        Examples:
            >>> features = fastelm.sklearn.ELMTransformer(n_hidden=50, random_state=0).fit(X)
            >>> features.transform(X_new).shape
            (600, 50)
        """
        check_is_fitted(self)
        return self._model.transform(X, n_jobs=self.n_jobs)
