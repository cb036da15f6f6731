"""`fastelm.load`."""

import os
from typing import Any, BinaryIO

from fastelm._base.parameters import check
from fastelm._fitted.fitted import FittedLabels
from fastelm._fitted.readout import Readout
from fastelm._formats import read_model
from fastelm._formats.document import Stored
from .label_model import MultiLabelModel
from .model import Model
from .regression_model import RegressionModel

AnyModel = Model | RegressionModel | MultiLabelModel


def load(path: str | os.PathLike[str] | BinaryIO, *, max_bytes: int = 2**31) -> Any:
    """Read what a model's `save` wrote, from a path or from the rest of a binary file object.

    It gives a `Model`, a `RegressionModel` or a `MultiLabelModel`, as was saved. A file larger than
    `max_bytes` is refused, and reading stops there.
    """
    return as_model(read_model(path, check("max_bytes", max_bytes)))


def as_model(fitted: Stored) -> AnyModel:
    if isinstance(fitted, FittedLabels):
        return MultiLabelModel(fitted)
    return RegressionModel(fitted) if isinstance(fitted.decision, Readout) else Model(fitted)
