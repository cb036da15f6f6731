"""A fitted model."""

import os
from typing import TYPE_CHECKING, Any, BinaryIO, Literal

import numpy as np

from fastelm._base import labels
from fastelm._base.forking import no_fork
from fastelm._base.parameters import RATES, check
from fastelm._fitted import operating
from fastelm._fitted.decision import Decision
from fastelm._formats import write_contents
from fastelm._rows.partitions import ReadY, read_classes
from .applying import apply, meet_goal, warned
from .base_model import BaseModel
from .network import Network

if TYPE_CHECKING:  # these load on first use, so a process that only predicts never pays for them
    from .assessment import Assessment
    from .check import Check

Prior = Literal["decision", "observed"]


class Model(BaseModel[Decision]):
    """An ensemble of ELMs that tells classes apart, made by `fastelm.fit` or `fastelm.load`.

    It is immutable, picklable and safe to share between threads.
    """

    __module__ = "fastelm"
    __slots__ = ()

    @property
    def classes(self) -> np.ndarray:
        """The labels, sorted. Columns of scores and probabilities are in this order."""
        return self._fitted.decision.classes

    @property
    def networks(self) -> tuple[Network, ...]:
        """The networks that were kept, in the order in which they were drawn."""
        return self._describe_networks(None)

    @property
    def intercept(self) -> np.ndarray:
        """What `decision_function` adds to each output of the networks: the threshold, negated."""
        return -self._fitted.decision.offsets

    def predict(self, X: Any, *, n_jobs: int | None = None) -> Any:
        """A label for each row.

        Here, in `decision_function` and in `predict_proba`, X may also be a list of dicts, and Dask
        input gives a lazy result.
        """
        return apply(self._fitted.predictor, X, self._fitted.decision.labels, n_jobs)

    def decision_function(self, X: Any, *, n_jobs: int | None = None) -> Any:
        """For two classes a score a row, above 0 for `classes[1]`; else a column a class."""
        return apply(self._fitted.predictor, X, self._fitted.decision.flat_margins, n_jobs)

    def predict_proba(self, X: Any, *, prior: Prior = "observed", n_jobs: int | None = None) -> Any:
        """Probabilities, a column a class, calibrated on out-of-fold scores.

        They are chances at the prevalence of the training rows, whatever the operating point. Under
        prior="decision" they are centred on the threshold, so the largest is what `predict` gives.
        """
        decision, is_observed = self._fitted.decision, check("prior", prior) == "observed"
        finish = decision.observed_probabilities if is_observed else decision.probabilities
        return apply(self._fitted.predictor, X, finish, n_jobs)

    def at_operating_point(
        self,
        *,
        recall: float | None = None,
        precision: float | None = None,
        false_positive_rate: float | None = None,
        flag_rate: float | None = None,
        costs: Any = None,
        positive: Any = None,
    ) -> "Model":
        """A model with the same networks, whose decision meets one goal on the out-of-fold rows,
        or on those of `recalibrate`.

        `recall` and `precision` are floors; `false_positive_rate` and `flag_rate`, the share of
        rows flagged, are ceilings. They refer to class `positive`, by default the rarest.
        `costs[true][predicted]`, in the order of `classes`, asks for the least expected cost;
        a DataFrame is read by its labels. `report.intervals` says what to expect of new rows, and
        a goal that rests on too few rows warns.
        """
        rates = recall, precision, false_positive_rate, flag_rate
        point = dict(zip(RATES, rates, strict=True), costs=costs, positive=positive)
        rare = operating.positive_code(self._fitted.decision, None)
        goal = operating.as_goal(check("operating_point", point), self.classes, rare)
        return Model(warned(*meet_goal(self._fitted, goal)))

    def assess(
        self,
        X: Any,
        y: Any,
        by: Any = None,
        *,
        period: str | None = None,
        sample_weight: Any = None,
        positive: Any = None,
        n_jobs: int | None = None,
    ) -> "Assessment":
        """Measure the model on labelled rows that it hasn't seen, at its operating point.

        `by` is a column of X, or a value for each row, and adds an assessment of each segment. If
        it holds dates, a `period` of "day", "week", "month", "quarter" or "year" groups them.
        `positive` is by default the class that the operating point flags, or else the rarest.
        """
        with no_fork:
            from .assessment import assess

        options = dict(by=by, period=period, sample_weight=sample_weight, n_jobs=n_jobs)
        return warned(*assess(self._fitted, X, y, positive, **options))

    def check(self, X: Any, *, n_jobs: int | None = None) -> "Check":
        """Compare these rows' columns and scores with those of training."""
        with no_fork:
            from .check import check_classifier

        return warned(*check_classifier(self._fitted, X, n_jobs))

    def recalibrate(
        self, X: Any, y: Any = None, *, sample_weight: Any = None, n_jobs: int | None = None
    ) -> "Model":
        """A model with the same networks, whose decision rests on these recent, unseen rows.

        With `y`, the probabilities, the threshold and the operating point are all set again, and
        later goals rest on these rows too. Without it, only a `flag_rate` does.
        """
        with no_fork:
            from .recalibrate import recalibrate

        return Model(warned(*recalibrate(self._fitted, X, y, sample_weight, n_jobs)))

    def to_onnx(self, path: str | os.PathLike[str] | BinaryIO) -> None:
        """Write an ONNX graph from the raw columns to what `predict` and `predict_proba` give.

        It has an input of shape (rows, 1) for each column, or "X" for an array, and the outputs
        "label", "probabilities" and "observed_probabilities". It needs the "onnx" extra.
        """
        with no_fork:
            from fastelm._formats.onnx import export_classifier

        notes = operating.stale_point_warnings(self._fitted)
        write_contents(path, [warned(export_classifier(self._fitted), notes)])

    def _read_y(self) -> ReadY:
        return read_classes

    def __repr__(self) -> str:
        return self._summary(f"classes=[{labels.show(self.classes)}]")
