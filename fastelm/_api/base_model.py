"""What a classifier and a regressor have in common."""

import os
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, BinaryIO, Generic, Self

import numpy as np

from fastelm._base.forking import no_fork
from fastelm._base.parameters import check
from fastelm._base.pool import open_pool
from fastelm._base.records import freeze
from fastelm._fitted.fitted import AnyFitted, Head, Parts
from fastelm._fitted.report import Report
from fastelm._fitted.views import HiddenOutputs, ScaledInputs
from fastelm._formats import pickling, write_model
from fastelm._rows.partitions import ReadY
from fastelm._rows.reading import as_partitions
from .applying import apply, warned, within_memory
from .network import Network, describe

if TYPE_CHECKING:  # these load on first use, so a process that only predicts never pays for them
    from .explanation import Explanation, Explanations


class BaseModel(ABC, Generic[Head]):
    __slots__ = ("__weakref__", "_explanations", "_fitted")

    def __init__(self, fitted: Parts[Head], /) -> None:
        freeze(fitted.decision)
        freeze(fitted.report)
        self._fitted = fitted
        self._explanations: Explanations | None = None

    def __getstate__(self) -> pickling.State:
        return pickling.to_state(self._fitted)

    def __setstate__(self, state: pickling.State) -> None:
        BaseModel.__init__(self, pickling.from_state(state))

    def __copy__(self) -> Self:
        return type(self)(self._fitted)

    @property
    def report(self) -> Report:
        return self._fitted.report

    @property
    def n_features(self) -> int:
        return self._fitted.predictor.encoding.encoder.n_features

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        """The columns' names, if the model was fitted on a table."""
        return self._fitted.predictor.encoding.encoder.names

    @property
    def updatable(self) -> bool:
        return (self._fitted.successor or self._fitted).update_state is not None

    def _describe_networks(self, scale: np.ndarray | None) -> tuple[Network, ...]:
        predictor, shares = self._fitted.predictor, self.report.shares
        kept = zip(predictor.ensemble.networks, shares[shares > 0].tolist(), strict=True)
        return tuple(describe(*pair, scale) for pair in kept)

    def scaled_inputs(self, X: Any, *, n_jobs: int | None = None) -> Any:
        """The rows as the networks read them, encoded and scaled: Z, as `Network` calls it."""
        view = ScaledInputs(self._fitted.predictor.encoding, self._fitted.predictor.ensemble)
        return apply(view, within_memory(view, X), np.asarray, n_jobs)

    def transform(self, X: Any, *, n_jobs: int | None = None) -> Any:
        """The hidden nodes' outputs, as (rows, nodes): each of `networks` in turn."""
        view = HiddenOutputs(self._fitted.predictor.encoding, self._fitted.predictor.ensemble)
        return apply(view, within_memory(view, X), np.asarray, n_jobs)

    @property
    def importances(self) -> dict[Any, float]:
        """Each input column's share of the contributions that `explain` gives, adding up to 1.

        It is their mean size on rows like the training rows, with any classes equally common.
        """
        explanations = self._prepare_explanations()
        return warned(dict(explanations.importances), explanations.notes)

    def explain(
        self, X: Any, *, background: Any = None, n_jobs: int | None = None
    ) -> "Explanation":
        """Each input column's contribution to each row's `decision_function`, or prediction.

        They estimate Shapley values: what a row's value adds, against the values of rows like the
        training rows, or of the rows in `background`.
        """
        return warned(*self._prepare_explanations().explain(X, background, n_jobs))

    def _prepare_explanations(self) -> "Explanations":
        with no_fork:
            from .explanation import Explanations

        self._explanations = self._explanations or Explanations(self._fitted)
        return self._explanations

    def update(
        self,
        X: Any,
        y: Any,
        *,
        sample_weight: Any = None,
        forgetting: float = 1.0,
        n_jobs: int | None = None,
    ) -> Self:
        """A model that has also learnt from these rows. Needs `fit(..., updatable=True)`.

        The weight of all earlier rows is first multiplied by `forgetting`. Only the output
        weights change: hidden layers, levels, scaling, threshold and calibration are kept.
        """
        given = X, y, sample_weight, forgetting, n_jobs
        return type(self)(warned(*updated(self._fitted, *given, self._read_y())))

    def save(self, path: str | os.PathLike[str] | BinaryIO) -> None:
        """Write a model file to a binary file object, which is left open, or to a path.

        A path is written atomically: a failure leaves an earlier file there whole.
        """
        write_model(path, self._fitted)

    @abstractmethod
    def _read_y(self) -> ReadY: ...

    def _summary(self, answers: str) -> str:
        report = self._fitted.report
        return (
            f"{type(self).__name__}(method={report.method!r}, {answers}, "
            f"features={self.n_features}, networks={np.count_nonzero(report.shares)}, "
            f"nodes={report.n_hidden}, selection_score={report.selection_scores[report.best]:.3f})"
        )


def updated(
    fitted: AnyFitted, X: Any, y: Any, weight: Any, forgetting: Any, n_jobs: Any, read_y: ReadY
) -> tuple[AnyFitted, list[Warning]]:
    if (fitted.successor or fitted).update_state is None:
        raise ValueError("This model can't be updated. Fit it with updatable=True.")
    with no_fork:
        from fastelm._training.online import update

    forgetting = check("forgetting", forgetting)
    with open_pool(check("n_jobs", n_jobs)) as pool:
        return update(fitted, as_partitions(X, y, weight, None, read_y), forgetting, pool)
