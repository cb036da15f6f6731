"""A fitted model."""

import os
import warnings
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, BinaryIO, Literal, TypeVar

import numpy as np

from fastelm._base import labels
from fastelm._base.errors import ParameterWarning
from fastelm._base.forking import no_fork
from fastelm._base.parameters import RATES, check
from fastelm._base.pool import open_pool
from fastelm._base.records import freeze
from fastelm._data.inputs import is_dask
from fastelm._data.routes import as_partitions
from fastelm._encoding.table import TableEncoder
from fastelm._fitted import operating
from fastelm._fitted.fitted import Fitted
from fastelm._fitted.predictor import Finish
from fastelm._fitted.report import Report
from fastelm._formats import pickling, read_model, write_contents, write_model
from .network import Network, describe

if TYPE_CHECKING:  # these load on first use, so a process that only predicts never pays for them
    from .assessment import Assessment
    from .check import Check
    from .explanation import Explanation, Explanations

Prior = Literal["decision", "observed"]
Result = TypeVar("Result")


class Model:
    """An ensemble of ELMs, made by `fastelm.fit` or `fastelm.load`.

    It is immutable, picklable and safe to share between threads.
    """

    __module__ = "fastelm"
    __slots__ = ("__weakref__", "_explanations", "_fitted")

    def __init__(self, fitted: Fitted, /) -> None:
        freeze(fitted.decision)
        freeze(fitted.report)
        self._fitted = fitted
        self._explanations: Explanations | None = None

    def __getstate__(self) -> pickling.State:
        return pickling.to_state(self._fitted)

    def __setstate__(self, state: pickling.State) -> None:
        Model.__init__(self, pickling.from_state(state))

    def __copy__(self) -> "Model":
        return Model(self._fitted)

    @property
    def classes(self) -> np.ndarray:
        """The labels, sorted. Columns of scores and probabilities are in this order."""
        return self._fitted.decision.classes

    @property
    def report(self) -> Report:
        return self._fitted.report

    @property
    def n_features(self) -> int:
        return self._fitted.predictor.encoding.encoder.n_features

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        """The columns' names, if the model was fitted on a table."""
        encoder = self._fitted.predictor.encoding.encoder.base
        return encoder.names if isinstance(encoder, TableEncoder) else None

    @property
    def updatable(self) -> bool:
        return (self._fitted.successor or self._fitted).update_state is not None

    @property
    def networks(self) -> tuple[Network, ...]:
        """The networks that were kept, in the order in which they were drawn."""
        predictor, shares = self._fitted.predictor, self.report.shares
        kept = zip(predictor.ensemble.networks, shares[shares > 0].tolist(), strict=True)
        return tuple(describe(*pair) for pair in kept)

    def predict(self, X: Any, *, n_jobs: int | None = None) -> Any:
        """A label for each row. Here and in the next two, X may also be a list of dicts, and Dask
        input gives a lazy result."""
        return self._apply(X, self._fitted.decision.labels, n_jobs)

    def decision_function(self, X: Any, *, n_jobs: int | None = None) -> Any:
        """For two classes a score a row, above 0 for `classes[1]`; else a column a class."""
        return self._apply(X, self._fitted.decision.flat_margins, n_jobs)

    def predict_proba(self, X: Any, *, prior: Prior = "decision", n_jobs: int | None = None) -> Any:
        """Probabilities, a column a class, calibrated on out-of-fold scores.

        Under the default prior the largest is the class that `predict` gives. "observed" gives
        probabilities at the prevalence of the training rows, whatever the operating point.
        """
        if check("prior", prior) == "observed":
            return self._apply(X, self._fitted.decision.observed_probabilities, n_jobs)
        return self._apply(X, self._fitted.decision.probabilities, n_jobs)

    def _apply(self, X: Any, finish: Finish, n_jobs: Any) -> Any:
        predictor, n_jobs = self._fitted.predictor, check("n_jobs", n_jobs)
        if not is_dask(X):
            return predictor.apply(finish, n_jobs, X)
        from fastelm._data.dask import map_partitions

        score = partial(predictor.apply, finish, 1)  # Dask's own threads are the parallelism
        empty, encoder = predictor.nothing(finish), predictor.encoding.encoder
        return map_partitions(score, X, empty, check=encoder.encode)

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
        fitted, doubt = operating.meet(self._fitted, goal)
        return Model(_warned(fitted, [ParameterWarning(doubt)] if doubt else []))

    @property
    def importances(self) -> dict[Any, float]:
        """Each input column's share of the contributions that `explain` gives, adding up to 1.

        It is their mean size on rows like the training rows, with the classes equally common.
        """
        explanations = self._prepare_explanations()
        return _warned(dict(explanations.importances), explanations.notes)

    def explain(
        self, X: Any, *, background: Any = None, n_jobs: int | None = None
    ) -> "Explanation":
        """Each input column's contribution to each row's `decision_function`.

        They estimate Shapley values: what a row's value adds, against the values of rows like the
        training rows, or of the rows in `background`.
        """
        return _warned(*self._prepare_explanations().explain(X, background, n_jobs))

    def _prepare_explanations(self) -> "Explanations":
        with no_fork:
            from .explanation import Explanations

        self._explanations = self._explanations or Explanations(self._fitted)
        return self._explanations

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
        return _warned(*assess(self._fitted, X, y, positive, **options))

    def check(self, X: Any, *, n_jobs: int | None = None) -> "Check":
        """Compare these rows' columns and scores with those of training."""
        with no_fork:
            from .check import check as check_rows

        return _warned(*check_rows(self._fitted, X, n_jobs))

    def recalibrate(
        self, X: Any, y: Any = None, *, sample_weight: Any = None, n_jobs: int | None = None
    ) -> "Model":
        """A model with the same networks, whose decision rests on these recent, unseen rows.

        With `y`, the probabilities, the threshold and the operating point are all set again, and
        later goals rest on these rows too. Without it, only a `flag_rate` does.
        """
        with no_fork:
            from .recalibrate import recalibrate

        return Model(_warned(*recalibrate(self._fitted, X, y, sample_weight, n_jobs)))

    def update(
        self,
        X: Any,
        y: Any,
        *,
        sample_weight: Any = None,
        forgetting: float = 1.0,
        n_jobs: int | None = None,
    ) -> "Model":
        """A model that has also learnt from these rows. Needs `fit(..., updatable=True)`.

        The weight of all earlier rows is first multiplied by `forgetting`. Only the output
        weights change: hidden layers, levels, scaling, threshold and calibration are kept.
        """
        if not self.updatable:
            raise ValueError("This model can't be updated. Fit it with updatable=True.")
        with no_fork:
            from fastelm._training.online import update

        forgetting = check("forgetting", forgetting)
        with open_pool(check("n_jobs", n_jobs)) as pool:
            data = as_partitions(X, y, sample_weight, None)
            fitted, notes = update(self._fitted, data, forgetting, pool)
        return Model(_warned(fitted, notes))

    def save(self, path: str | os.PathLike[str] | BinaryIO) -> None:
        """Write a model file to a binary file object, which is left open, or to a path.

        A path is written atomically: a failure leaves an earlier file there whole.
        """
        write_model(path, self._fitted)

    def to_onnx(self, path: str | os.PathLike[str] | BinaryIO) -> None:
        """Write an ONNX graph from the raw columns to what `predict` and `predict_proba` give.

        It has an input of shape (rows, 1) for each column, or "X" for an array, and the outputs
        "label", "probabilities" and "observed_probabilities". It needs the "onnx" extra.
        """
        with no_fork:
            from fastelm._formats.onnx import export

        notes = operating.stale_point_warnings(self._fitted)
        write_contents(path, [_warned(export(self._fitted), notes)])

    def __repr__(self) -> str:
        report = self._fitted.report
        return (
            f"Model(method={report.method!r}, classes=[{labels.show(self.classes)}], "
            f"features={self.n_features}, networks={np.count_nonzero(report.shares)}, "
            f"nodes={report.n_hidden}, selection_score={report.selection_scores[report.best]:.3f})"
        )


def _warned(result: Result, notes: Sequence[Warning]) -> Result:
    for note in notes:
        warnings.warn(note, stacklevel=3)
    return result


def load(path: str | os.PathLike[str] | BinaryIO, *, max_bytes: int = 2**31) -> Model:
    """Read what `Model.save` wrote, from a path or from the rest of a binary file object.

    A file larger than `max_bytes` is refused, and reading stops there.
    """
    return Model(read_model(path, check("max_bytes", max_bytes)))
