"""What the models' methods share: running a predictor on any kind of X, and giving warnings."""

import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np

from fastelm._base.errors import ParameterWarning
from fastelm._base.forking import no_fork
from fastelm._base.parameters import check
from fastelm._base.resources import usable_memory
from fastelm._data.tables import as_features, is_dask
from fastelm._fitted import operating
from fastelm._fitted.decision import Goal
from fastelm._fitted.fitted import Fitted
from fastelm._fitted.predictor import Finish, Predictor

Result = TypeVar("Result")
_MEMORY_SHARE = 0.5  # the most that one result may take


def apply(predictor: Predictor, X: Any, finish: Finish, n_jobs: Any) -> Any:
    n_jobs = check("n_jobs", n_jobs)
    if not is_dask(X):
        return predictor.apply(finish, n_jobs, X)
    with no_fork:
        from fastelm._rows.dask import map_partitions

    score = partial(predictor.apply, finish, 1)  # Dask's own threads are the parallelism
    empty, encoder = predictor.nothing(finish), predictor.encoding.encoder
    return map_partitions(score, X, empty, check=encoder.encode)


def within_memory(predictor: Predictor, X: Any) -> Any:
    """X, unless the scores of its rows would be too large. A model may have 100,000 nodes."""
    if is_dask(X) or (type(X) is list and not X):
        return X
    features = as_features(X)
    n_bytes = np.dtype(np.float64).itemsize * features.n_rows * predictor.n_outputs
    result = f"{features.n_rows:,} rows of {predictor.n_outputs:,} columns"
    check_result_size(n_bytes, result, "Give fewer rows at a time.")
    return features


def check_result_size(n_bytes: int, result: str, advice: str) -> None:
    if n_bytes > _MEMORY_SHARE * usable_memory():
        raise ValueError(f"{result} would need about {n_bytes / 1e9:,.1f} GB of memory. {advice}")


def meet_goal(fitted: Fitted, goal: Goal | None) -> tuple[Fitted, list[Warning]]:
    """The model moved to the goal, if there is one, with a warning if that may not hold."""
    if goal is None:
        return fitted, []
    moved, doubt = operating.meet(fitted, goal)
    return moved, [ParameterWarning(doubt)] if doubt else []


def warned(result: Result, notes: Sequence[Warning]) -> Result:
    for note in notes:
        warnings.warn(note, stacklevel=3)
    return result
