"""A fitted model."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np

from fastelm import _labels, _operating
from fastelm._engine import online
from fastelm._engine.classes import encode_classes, find_classes
from fastelm._engine.predictor import Predictor
from fastelm._features import as_features
from fastelm._inputs import as_dataset, is_dask
from fastelm._options import check_choice, check_jobs, check_number
from fastelm._records import freeze
from fastelm._report import Report
from fastelm._runtime.pool import open_pool


@dataclass(frozen=True, eq=False)
class Network:
    """One member: its output is sigmoid(Z @ weights + biases) @ output_weights, for scaled Z."""

    weights: np.ndarray
    biases: np.ndarray
    output_weights: np.ndarray
    share: float


class Model:
    """An ensemble of ELMs, made by `fastelm.fit` or `fastelm.load`.

    It is immutable, picklable and safe to share between threads.
    """

    __slots__ = ("__weakref__", "_predictor", "_report")

    def __init__(self, predictor: Predictor, report: Report, /) -> None:
        freeze(predictor)
        freeze(report)
        self._predictor, self._report = predictor, report

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self._predictor, self._report)

    @property
    def classes(self) -> np.ndarray:
        """The labels, sorted. Columns of scores and probabilities are in this order."""
        return self._predictor.classes

    @property
    def report(self) -> Report:
        return self._report

    @property
    def n_features(self) -> int:
        return self._predictor.encoder.n_features

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        """The columns' names, if the model was fitted on a table."""
        return self._predictor.encoder.feature_names

    @property
    def updatable(self) -> bool:
        return self._predictor.memory is not None

    @property
    def networks(self) -> tuple[Network, ...]:
        """The networks that were kept, in the order in which they were drawn."""
        ensemble, shares = self._predictor.ensemble, self._report.shares
        networks = tuple(
            Network(layer[:, :-1].T, layer[:, -1], beta.T / share, float(share))
            for layer, beta, share in zip(
                ensemble.layers, ensemble.betas, shares[shares > 0], strict=True
            )
        )
        for network in networks:
            freeze(network)
        return networks

    def predict(self, X: Any, *, n_jobs: int | None = None) -> Any:
        """A label for each row. Dask input gives a lazy result, here and in the next two."""
        return self._apply(X, self._predictor.labels, n_jobs)

    def decision_function(self, X: Any, *, n_jobs: int | None = None) -> Any:
        """For two classes a score a row, above 0 for `classes[1]`; else a column a class."""
        return self._apply(X, self._predictor.decisions, n_jobs)

    def predict_proba(
        self,
        X: Any,
        *,
        prior: Literal["decision", "observed"] = "decision",
        n_jobs: int | None = None,
    ) -> Any:
        """Probabilities, a column a class, calibrated on out-of-fold scores.

        Under the default prior the largest is the class that `predict` gives. "observed" gives
        probabilities at the prevalence of the training rows, whatever the operating point.
        """
        if check_choice("prior", prior, ("decision", "observed")) == "observed":
            return self._apply(X, self._predictor.calibration.observed, n_jobs)
        return self._apply(X, self._predictor.probabilities, n_jobs)

    def _apply(self, X: Any, finish: Callable[[np.ndarray], np.ndarray], n_jobs: Any) -> Any:
        n_jobs = check_jobs(n_jobs)
        if is_dask(X):
            from fastelm._dask import apply_lazily

            return apply_lazily(self._predictor, X, finish)
        return self._predictor.apply(as_features(X), finish, n_jobs)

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
        """A model with the same networks, whose decision meets one goal on the out-of-fold rows.

        `recall` and `precision` are floors; `false_positive_rate` and `flag_rate`, the share of
        rows flagged, are ceilings. They refer to class `positive`, by default the rarest.
        `costs[true][predicted]`, in the order of `classes`, asks for the least expected cost.
        """
        goals = {
            "recall": recall,
            "precision": precision,
            "false_positive_rate": false_positive_rate,
            "flag_rate": flag_rate,
            "costs": costs,
        }
        given = [name for name, value in goals.items() if value is not None]
        if len(given) != 1:
            raise ValueError(f"Give exactly one of {', '.join(goals)}; got {len(given)}.")
        if costs is None:
            moved, text = _operating.reach(self._predictor, given[0], goals[given[0]], positive)
        elif positive is None:
            moved, text = _operating.minimise_cost(self._predictor, costs)
        else:
            raise ValueError("positive has no meaning with costs, which cover every class.")
        return Model(moved, replace(self._report, operating_point=text))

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
        weights change: hidden layers, scaling, threshold and calibration are kept.
        """
        old = self._predictor
        if old.memory is None:
            raise ValueError("This model can't be updated. Fit it with updatable=True.")
        forgetting = check_number("forgetting", forgetting, highest=1, zero=False)
        with open_pool(check_jobs(n_jobs)) as pool:
            data = as_dataset(X, y, sample_weight, None)
            labels = find_classes(data)
            if len(unknown := labels[_labels.encode(labels, old.classes) < 0]):
                raise ValueError(
                    f"y holds {_labels.show(unknown)}, but the model's classes are "
                    f"{_labels.show(old.classes)}. To add a class, fit again."
                )
            data, census = encode_classes(data, old.classes)
            rows = partial(online.stream_by_class, data, old.encoder, old.scaler)
            memory, betas = online.learn(
                old.memory, rows, census.weights, old.ensemble.layers, pool, forgetting
            )
        new = replace(old, ensemble=replace(old.ensemble, betas=betas), memory=memory)
        rows_updated = self._report.rows_updated + int(census.counts.sum())
        return Model(new, replace(self._report, rows_updated=rows_updated))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a model file atomically: a failure leaves an earlier file at `path` whole."""
        from fastelm._model_file import write_model

        write_model(path, self._predictor, self._report)

    def __repr__(self) -> str:
        report = self._report
        return (
            f"Model(method={report.method!r}, classes=[{_labels.show(self.classes)}], "
            f"features={self.n_features}, networks={len(self._predictor.ensemble.layers)}, "
            f"nodes={report.n_hidden}, selection_score={report.selection_scores[report.best]:.3f})"
        )


def load(path: str | os.PathLike[str], *, max_bytes: int = 2**31) -> Model:
    """Read a file written by `Model.save`. One larger than `max_bytes` is refused unread."""
    from fastelm._model_file import read_model

    return Model(*read_model(path, max_bytes))
