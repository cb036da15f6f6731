"""All that a `Model` holds, and so all that a model file stores."""

from dataclasses import replace
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from fastelm._columns.encoding import Encoding
from fastelm._rows.targets import Targets
from .decision import Decision
from .predictor import Predictor
from .readout import Readout
from .report import Report

Head = TypeVar("Head")


class UpdateState(NamedTuple):
    """All that a ridge solve needs of the rows learnt from. Its size doesn't grow with them.

    `grams`, `penalties` and `shares` have an entry for each network. A network's Gram matrices of
    [H | T], one for each class, are weighted means, so forgetting can't make a class underflow.
    """

    grams: list[np.ndarray]
    penalties: list[np.ndarray]  # the ridge on each column of H
    shares: np.ndarray
    class_totals: np.ndarray
    class_factors: np.ndarray | None  # None: balance the classes


class Parts(NamedTuple, Generic[Head]):
    predictor: Predictor
    decision: Head  # from the predictor's scores to the answers
    report: Report
    update_state: UpdateState | None
    # Boosted stages can't be updated. An update then carries on from this model of flat networks.
    successor: "Parts[Head] | None" = None
    target: str | None = None  # the column to predict, for the command line
    is_weighted: bool = False  # by the caller of the fit

    def with_encoding(self, encoding: Encoding) -> "Parts[Head]":
        return self._replace(predictor=replace(self.predictor, encoding=encoding))


Fitted = Parts[Decision]  # a classifier
FittedRegressor = Parts[Readout]
AnyFitted = Parts[Any]


class FittedLabels(NamedTuple):
    """A two-class model for each label. They may share their encoding, and hidden layers."""

    labels: Targets
    each: tuple[Fitted, ...]
