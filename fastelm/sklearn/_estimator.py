"""What the estimators share: they hold a fastelm model, and two of them fit and update it."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from fastelm._api.fit import check_options
from fastelm._base.errors import named
from fastelm._base.parameters import check, check_choice
from fastelm._data.inputs import is_dask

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

    def _fit_arguments(
        self, X: Any, y: Any, sample_weight: Any, groups: Any, updatable: Any, time: Any = None
    ) -> tuple[dict[str, Any], bool]:
        """The arguments of `fit_with`: the fit's options, and whether to keep a successor."""
        check("forgetting", self.forgetting)
        arguments, with_successor = self.get_params(deep=False) | {"task": self._task}, False
        if isinstance(updatable, str):
            check_choice(named("updatable"), updatable, ("auto",), ", True or False")
            method = None if is_dask(X) else self._method_if_cheap_to_update(arguments, y)
            updatable, with_successor = method not in (None, "auto", "boosted"), method == "auto"
        rows = dict(X=X, y=y, sample_weight=sample_weight, groups=groups)
        rows |= {} if time is None else {"time": time}
        return arguments | rows | {"updatable": updatable}, with_successor

    def _method_if_cheap_to_update(self, arguments: dict[str, Any], y: Any) -> str | None:
        options = check_options(arguments | dict(random_state=0, updatable=False))
        n_rows, n_matrices, n_columns = self._state_sizes(y)
        most_rows = min(_AUTO_ROWS, options.max_rows or _AUTO_ROWS)
        if n_rows > most_rows or (options.alpha and min(options.alpha) < _SMALLEST_ALPHA):
            return None
        side = (options.n_hidden or _TYPICAL_NODES) + n_columns
        n_bytes = 8 * (options.n_networks or _TYPICAL_NETWORKS) * n_matrices * side**2
        return options.method.name if n_bytes <= _AUTO_BYTES else None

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
