"""`fastelm.fit`: check the arguments, then train."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fastelm._base.errors import ParameterError, named
from fastelm._base.parameters import check
from fastelm._base.pool import open_pool
from fastelm._data.routes import as_partitions
from fastelm._training.method import Options
from fastelm._training.train import METHODS, train
from .model import Model


def fit(
    X: Any,
    y: Any,
    *,
    method: str = "balanced",
    n_hidden: int | None = None,
    n_networks: int | None = None,
    combine: str | None = None,
    cv: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
    class_weight: str | Mapping[Any, float] | None = None,
    alpha: float | Sequence[float] | None = None,
    random_state: int | np.random.Generator | np.random.RandomState | None = None,
    n_jobs: int | None = None,
    dtype: DTypeLike = "float64",
    progress: bool = False,
    updatable: bool = False,
) -> Model:
    """Fit an ensemble of extreme learning machines, chosen by cross-validated G-mean.

    Each network minimises its weighted mean squared error against ±1 targets, plus
    alpha * |output weights|². An option left as None takes the method's preset.

    Args:
        X: An array, list of rows, sparse matrix, table (pandas, Polars, Arrow) or Dask collection.
        y: A class label for each row.
        method: "balanced", or the published "stratified", "kfold" or "elm".
        n_hidden: Nodes in each network.
        n_networks: Networks to draw.
        combine: Keep the "best" network, or take their "mean", "vote" or score-"weighted" mean.
        cv: A fold count, a fold id for each row, (train, validation) index pairs, or a splitter.
        groups: A group for each row. No group is on both sides of a split.
        sample_weight: A weight for each row; 2 counts it twice, and 0 removes it.
        class_weight: "balanced", or a dict from label to weight. A dict is taken as the wanted
            trade-off, so no threshold is tuned.
        alpha: A ridge strength, or a list to search. 0 gives the Moore-Penrose solution.
        random_state: The seed. `model.report.seed` repeats an unseeded fit.
        n_jobs: Threads; -1 is every core. It never changes the result.
        dtype: "float32" is faster, and falls back to "float64" where it is too coarse.
        progress: Show a progress bar on standard error.
        updatable: Keep what `Model.update` needs.
    """
    options = check_options(locals())
    with open_pool(check("n_jobs", n_jobs), check("progress", progress)) as pool:
        model = Model(train(as_partitions(X, y, sample_weight, groups), options, pool))
    for message in model.report.warnings:
        warnings.warn(message, stacklevel=2)
    return model


def check_options(arguments: Mapping[str, Any]) -> Options:
    """Check those of `fit`'s arguments that `Options` holds, and fill in the method's presets."""
    method = METHODS[check("method", arguments["method"])]
    checked = {"method": method, "cv": arguments["cv"]}  # `cv` is checked later, against the rows
    for name in ("n_hidden", "n_networks", "combine", "class_weight", "alpha"):
        value = method.presets.get(name) if arguments[name] is None else arguments[name]
        checked[name] = None if value is None else check(name, value)
    for name in ("random_state", "dtype", "updatable"):
        checked[name] = check(name, arguments[name])
    options = Options(**checked)
    if options.updatable and options.alpha and min(options.alpha) == 0:
        problem = f"pass an {named('alpha')} above 0, such as 1e-6"
        raise ParameterError(f"updatable=True needs a ridge solve: {problem}.")
    return options
