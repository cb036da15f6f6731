"""A fitted regressor."""

import os
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

from fastelm._base.forking import no_fork
from fastelm._fitted.readout import Readout
from fastelm._formats import write_contents
from fastelm._rows.partitions import ReadY
from .applying import apply, warned
from .base_model import BaseModel
from .network import Network

if TYPE_CHECKING:
    from .check import Check
    from .regression_assessment import RegressionAssessment


class RegressionModel(BaseModel[Readout]):
    """An ensemble of ELMs that predicts numbers, made by `fastelm.fit_regressor` or `fastelm.load`.

    It is immutable, picklable and safe to share between threads.
    """

    __module__ = "fastelm"
    __slots__ = ()

    @property
    def targets(self) -> tuple[Any, ...]:
        """The names of the columns of y, if it was a table, or else their positions."""
        return self._fitted.decision.targets.keys

    @property
    def networks(self) -> tuple[Network, ...]:
        """The networks that were kept. Their outputs are in the units of the targets."""
        return self._describe_networks(self._fitted.decision.units.scale)

    @property
    def intercept(self) -> np.ndarray:
        """What `predict` adds to the networks' outputs: each target's mean in the fit."""
        return self._fitted.decision.units.centre.copy()

    def predict(self, X: Any, *, n_jobs: int | None = None) -> Any:
        """A number for each row or, if y was 2-D, a column for each target.

        X may also be a list of dicts, and Dask input gives a lazy result.
        """
        return apply(self._fitted.predictor, X, self._fitted.decision.predictions, n_jobs)

    def assess(
        self,
        X: Any,
        y: Any,
        by: Any = None,
        *,
        period: str | None = None,
        sample_weight: Any = None,
        n_jobs: int | None = None,
    ) -> "RegressionAssessment":
        """Measure the errors on rows that the model hasn't seen. `by` is as in `Model.assess`."""
        with no_fork:
            from .regression_assessment import assess

        return warned(*assess(self._fitted, X, y, sample_weight, by, period, n_jobs))

    def check(self, X: Any, *, n_jobs: int | None = None) -> "Check":
        """Compare these rows' columns and predictions with those of training."""
        with no_fork:
            from .check import check_regressor

        return warned(*check_regressor(self._fitted, X, n_jobs))

    def to_onnx(self, path: str | os.PathLike[str] | BinaryIO) -> None:
        """Write an ONNX graph with the inputs of `Model.to_onnx`, and the output "prediction"."""
        with no_fork:
            from fastelm._formats.onnx import export_regressor

        write_contents(path, [export_regressor(self._fitted)])

    def _read_y(self) -> ReadY:
        return self._fitted.decision.targets.read

    def __repr__(self) -> str:
        return self._summary(f"targets={len(self.targets)}")
