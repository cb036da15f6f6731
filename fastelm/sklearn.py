"""A scikit-learn estimator over `fastelm.fit` and `Model.update`."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import DTypeLike

from fastelm._api.fit import check_options, fit, fit_with
from fastelm._api.inspection import goal_arguments, has_numbers_as_text, respelt
from fastelm._api.model import Model, Prior
from fastelm._base import labels
from fastelm._base.errors import named
from fastelm._base.extras import missing_extra
from fastelm._base.parameters import check, check_choice
from fastelm._data.inputs import is_dask

try:
    from sklearn.base import BaseEstimator, ClassifierMixin
    from sklearn.utils import Tags
    from sklearn.utils.metaestimators import available_if
    from sklearn.utils.validation import check_is_fitted, column_or_1d
except ImportError as error:
    raise missing_extra("scikit-learn 1.6 or later", "sklearn") from error

__all__ = ["EnsembleELMClassifier"]

# Being updatable costs one more pass over all the rows, and a Gram matrix for each network and
# class. updatable="auto" pays that only where both are small.
_AUTO_ROWS = 10_000
_AUTO_BYTES = 2**27
_TYPICAL_NETWORKS, _TYPICAL_NODES = 11, 256  # no preset's matrices are larger at this many rows
_SMALLEST_ALPHA = 1e-8
_FIT_OPTIONS = set(fit.__kwdefaults__ or ()) - {"sample_weight", "groups"}


def _can_update(estimator: "EnsembleELMClassifier") -> bool:
    if isinstance(estimator.method, str) and estimator.method == "boosted":
        raise AttributeError(
            "Boosted stages can't be updated. For partial_fit, use another method."
        )
    return True


class EnsembleELMClassifier(ClassifierMixin, BaseEstimator):
    """An ensemble of extreme learning machines for imbalanced classes.

    X goes to `fastelm.fit` as it is, so text columns, NaN and sparse matrices need no
    preprocessing. The parameters are those of `fastelm.fit`, but for these four.

    Args:
        updatable: Whether `partial_fit` can carry on after `fit`. "auto" allows it where that is
            cheap: a ridge solve on up to 10,000 rows, with a model of moderate size. Under
            method "auto", it carries on from the "balanced" networks alone.
        forgetting: Each `partial_fit` first multiplies the weight of all earlier rows by this.
        prior: Of `predict_proba`. "observed" gives probabilities at the training prevalence.
        operating_point: The arguments of `Model.at_operating_point`, such as {"recall": 0.9}.

    Attributes:
        model_: The fitted `fastelm.Model`, for its report, operating points and `save`.
        classes_: The labels, sorted.
        n_features_in_: The number of input columns.
        feature_names_in_: Their names, if X was a table whose names are all text.
        feature_importances_: The values of `model_.importances`, in the order of the columns.
    """

    # For an estimator that was pickled before it had these parameters.
    max_rows: int | None = None
    prior: Prior = "decision"
    operating_point: Mapping[str, Any] | None = None

    def __init__(
        self,
        *,
        method: str = "auto",
        n_hidden: int | None = None,
        n_networks: int | None = None,
        combine: str | None = None,
        cv: Any = None,
        class_weight: str | Mapping[Any, float] | None = None,
        alpha: float | Sequence[float] | None = None,
        random_state: int | np.random.Generator | np.random.RandomState | None = None,
        n_jobs: int | None = None,
        dtype: DTypeLike = "float64",
        progress: bool = False,
        updatable: bool | Literal["auto"] = "auto",
        forgetting: float = 1.0,
        max_rows: int | None = None,
        prior: Prior = "decision",
        operating_point: Mapping[str, Any] | None = None,
    ) -> None:
        self.method = method
        self.n_hidden = n_hidden
        self.n_networks = n_networks
        self.combine = combine
        self.cv = cv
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
    def from_model(cls, model: Model, *, classes: Any = None, **parameters: Any) -> Self:
        """A fitted estimator that predicts as the model does. `parameters` are the constructor's.

        An `operating_point` among them moves the model. A clone, which must be fitted again, has
        the model's method, seed and operating point, but none of its fit's other options.

        `classes` gives the labels as your y spells them, such as [0, 1] for a model that took "0"
        and "1" from a CSV. scikit-learn's tools compare labels exactly.
        """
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
        return estimator._adopt(model, model.feature_names is not None)

    @property
    def feature_importances_(self) -> np.ndarray:
        check_is_fitted(self)
        shares, importances = self.model_.importances, np.zeros(self.n_features_in_)
        importances[list(shares) if self.model_.feature_names is None else ...] = [*shares.values()]
        return importances

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit a new model. No group is on both sides of an inner split."""
        y, updatable, with_successor = _flatten(y), self.updatable, False
        if isinstance(updatable, str):
            check_choice(named("updatable"), updatable, ("auto",), ", True or False")
            method = None if is_dask(X) else self._method_if_cheap_to_update(y)
            updatable, with_successor = method not in (None, "auto", "boosted"), method == "auto"
        model = self._new_model(X, y, sample_weight, groups, updatable, with_successor)
        return self._adopt(model, _has_text_names(model, X))

    @available_if(_can_update)
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn from one more batch.

        The first batch is a full fit, which fixes the encoding, hidden layers, threshold and
        calibration, so it needs rows of every class. Later ones change only the output weights,
        and may hold any of the classes. `classes`, if given, is checked against the model's.
        """
        y = _flatten(y)
        if not hasattr(self, "model_"):
            if classes is not None and not is_dask(y):
                _check_first_batch(_distinct(y, "y"), _distinct(classes, "classes"))
            model = self._new_model(X, y, sample_weight, None, updatable=True)
            _check_classes(classes, model)
            return self._adopt(model, _has_text_names(model, X))
        if not self.model_.updatable:
            raise ValueError(
                "partial_fit can't carry on from this fit, which didn't keep what an update "
                "needs. Fit again with updatable=True, or use partial_fit from the first batch."
            )
        _check_classes(classes, self.model_)
        self.model_: Model = self.model_.update(
            X, y, sample_weight=sample_weight, forgetting=self.forgetting, n_jobs=self.n_jobs
        )
        return self

    def predict(self, X: Any) -> Any:
        """A label for each row."""
        check_is_fitted(self)
        return self.model_.predict(X, n_jobs=self.n_jobs)

    def decision_function(self, X: Any) -> Any:
        """For two classes a score a row, above 0 for `classes_[1]`; else a column a class."""
        check_is_fitted(self)
        return self.model_.decision_function(X, n_jobs=self.n_jobs)

    def predict_proba(self, X: Any) -> Any:
        """Probabilities under `prior`. Under the default, their argmax is the prediction."""
        check_is_fitted(self)
        return self.model_.predict_proba(X, prior=self.prior, n_jobs=self.n_jobs)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        # `string` and `categorical` stay off: they describe arrays, and only tables may hold text.
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        return tags

    def _fit_options(self, **instead: Any) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _FIT_OPTIONS} | instead

    def _new_model(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        groups: Any,
        updatable: Any,
        with_successor: bool = False,
    ) -> Model:
        check("forgetting", self.forgetting)
        check("prior", self.prior)
        point = check("operating_point", self.operating_point)
        rows = dict(X=X, y=y, sample_weight=sample_weight, groups=groups)
        model = fit_with(self._fit_options(updatable=updatable, **rows), with_successor)
        return model.at_operating_point(**point) if point else model

    def _method_if_cheap_to_update(self, y: Any) -> str | None:
        options = check_options(self._fit_options(random_state=0, updatable=False))
        y = labels.as_column(y, "y")
        most_rows = min(_AUTO_ROWS, options.max_rows or _AUTO_ROWS)
        if len(y) > most_rows or (options.alpha and min(options.alpha) < _SMALLEST_ALPHA):
            return None
        n_classes = len(labels.distinct(y, "y"))
        side = (options.n_hidden or _TYPICAL_NODES) + n_classes
        n_bytes = 8 * (options.n_networks or _TYPICAL_NETWORKS) * n_classes * side**2
        return options.method.name if n_bytes <= _AUTO_BYTES else None

    def _adopt(self, model: Model, has_names: bool) -> Self:
        self.model_ = model
        self.classes_ = model.classes.copy()
        self.n_features_in_ = model.n_features
        self.__dict__.pop("feature_names_in_", None)
        if has_names:
            self.feature_names_in_ = np.array(model.feature_names, object)
        return self


def _flatten(y: Any) -> Any:
    """A column vector is accepted with scikit-learn's usual warning."""
    shape = getattr(y, "shape", ())
    return column_or_1d(y, warn=True) if shape[1:] == (1,) and not is_dask(y) else y


def _has_text_names(model: Model, table: Any) -> bool:
    if model.feature_names is None:
        return False
    names = table.schema.names if hasattr(type(table), "column_names") else table.columns
    return all(isinstance(name, str) for name in names)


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


def _check_classes(classes: Any, model: Model) -> None:
    if classes is None:
        return
    given = _distinct(classes, "classes")
    if len(given) != len(model.classes) or (labels.encode(given, model.classes) < 0).any():
        raise ValueError(
            f"classes is [{labels.show(given)}], but the first rows learnt from had "
            f"[{labels.show(model.classes)}]. The two must agree: to change the classes, start "
            "again with rows of each."
        )
