"""What the estimators share: they hold a fastelm model, and two of them fit and update it."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from fastelm._api.fit import Options, check_options, fit_model, objective_for, options_among
from fastelm._base.errors import named
from fastelm._base.parameters import check, check_choice
from fastelm._data.tables import is_dask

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
