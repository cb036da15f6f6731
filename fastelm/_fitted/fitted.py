"""All that a `Model` holds, and so all that a model file stores."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastelm._encoding.encoding import Encoding
from .decision import Decision
from .predictor import Predictor
from .report import Report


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


class Fitted(NamedTuple):
    predictor: Predictor
    decision: Decision
    report: Report
    update_state: UpdateState | None
    # Boosted stages can't be updated. An update then carries on from this model of flat networks.
    successor: "Fitted | None" = None
    target: str | None = None  # the column of labels, if the command line made the model
    is_weighted: bool = False  # by the caller of the fit

    def with_encoding(self, encoding: Encoding) -> "Fitted":
        return self._replace(predictor=replace(self.predictor, encoding=encoding))
