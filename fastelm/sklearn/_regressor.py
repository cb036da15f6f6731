"""A scikit-learn regressor over `fastelm.fit_regressor` and `RegressionModel.update`."""

from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import DTypeLike
from sklearn.base import RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from fastelm import RegressionModel
from fastelm._rows.partitions import check_pairing
from fastelm._rows.targets import Targets
from ._estimator import Ensemble, can_update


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
