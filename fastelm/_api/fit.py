"""`fastelm.fit` and `fastelm.fit_regressor`: check the arguments, then train."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fastelm._base.errors import NamesParameters, ParameterError, named
from fastelm._base.parameters import check
from fastelm._base.pool import Pool, open_pool
from fastelm._columns.drift import id_warnings
from fastelm._fitted.fitted import AnyFitted, FittedLabels
from fastelm._rows.partitions import Partitions, ReadY, check_pairing
from fastelm._rows.reading import as_partitions
from fastelm._rows.splits import split_in_time
from fastelm._rows.targets import series_name
from fastelm._rows.time import read_times
from fastelm._training.method import Options
from fastelm._training.train import METHODS
from fastelm.kernels.activations import ACTIVATIONS
from .each_label import gather_notes
from .load import as_model
from .model import Model
from .regression_model import RegressionModel
from .tasks import Numbers, find_task

_FLAT_OPTIONS = "n_hidden", "n_networks", "activation", "combine", "alpha"


def fit(
    X: Any,
    y: Any,
    *,
    method: str = "auto",
    n_hidden: int | None = None,
    n_networks: int | None = None,
    activation: str | None = None,
    combine: str | None = None,
    cv: Any = None,
    groups: Any = None,
    time: Any = None,
    sample_weight: Any = None,
    class_weight: str | Mapping[Any, float] | None = None,
    alpha: float | Sequence[float] | None = None,
    random_state: int | np.random.Generator | np.random.RandomState | None = None,
    n_jobs: int | None = None,
    dtype: DTypeLike = "float64",
    progress: bool = False,
    updatable: bool = False,
    max_rows: int | None = None,
) -> Model | Any:
    """Fit an ensemble of extreme learning machines, chosen by cross-validated G-mean.

    An option left as None takes the method's preset. `n_hidden`, `n_networks`, `activation`,
    `combine`, `alpha` and `updatable` are for flat networks, each of which minimises its weighted
    mean squared error against ±1 targets, plus alpha * |output weights|². "auto" blends those with
    boosting on small data. It is "balanced" if it must be `updatable`, or `combine` is "vote".

    Args:
        X: An array, list of rows, sparse matrix, table (pandas, Polars, Arrow) or Dask collection.
        y: A class label for each row. A 0/1 matrix, of several labels a row, gives a
            `MultiLabelModel`.
        method: "auto" chooses or blends "boosted" and "balanced". The published methods are
            "stratified", "kfold" and "elm".
        n_hidden: Nodes in each network.
        n_networks: Networks to draw.
        activation: Of the nodes: "sigmoid" (the default), "tanh", "relu", "sine" or "rbf".
        combine: Keep the "best" network, or take their "mean", "vote" or score-"weighted" mean.
        cv: A fold count, a fold id for each row, (train, validation) index pairs, or a splitter.
        groups: A group for each row. No group is on both sides of a split.
        time: When each row came: a column's name, or a date or number for each row. Splits then go
            forward in time, and the threshold and intervals are for the next period.
        sample_weight: A weight for each row; 2 counts it twice, and 0 removes it.
        class_weight: "balanced", or a dict from label to weight. A dict is taken as the wanted
            trade-off, so no threshold is tuned. With several labels its keys are 0 and 1, for all.
        alpha: A ridge strength, or a list to search. 0 gives the Moore-Penrose solution.
        random_state: The seed. `model.report.seed` repeats an unseeded fit.
        n_jobs: Threads; -1 is every core. It never changes the result.
        dtype: Of flat networks. "float32" is faster, and falls back where it is too coarse.
        progress: Show a progress bar on standard error.
        updatable: Keep what `Model.update` needs.
        max_rows: The most rows to hold in memory. Rare classes keep theirs first.
    """
    return fit_with(locals())


def fit_regressor(
    X: Any,
    y: Any,
    *,
    method: str = "auto",
    n_hidden: int | None = None,
    n_networks: int | None = None,
    activation: str | None = None,
    combine: str | None = None,
    cv: Any = None,
    groups: Any = None,
    time: Any = None,
    sample_weight: Any = None,
    alpha: float | Sequence[float] | None = None,
    random_state: int | np.random.Generator | np.random.RandomState | None = None,
    n_jobs: int | None = None,
    dtype: DTypeLike = "float64",
    progress: bool = False,
    updatable: bool = False,
    max_rows: int | None = None,
) -> RegressionModel:
    """Fit an ensemble of extreme learning machines to numbers, by cross-validated squared error.

    The other options are those of `fit`. Each target is first standardised, so that several count
    equally and `alpha` has no unit.

    Args:
        y: A number for each row, or a column for each of several targets.
        method: "auto" blends "boosted" and "balanced", which is the ridge ensemble. "elm" is one
            Moore-Penrose network, and "kfold" the best of several.
        combine: Keep the "best" network, or take their "mean" or "weighted" mean.
    """
    return fit_with({**locals(), "task": "regression"})


def fit_with(arguments: Mapping[str, Any], with_successor: bool = False) -> Any:
    """`arguments` has a value for each parameter of `fit`, or of `fit_regressor` and a "task".

    A successor lets a model of method "auto" be updated.
    """
    options = replace(check_options(arguments), with_successor=with_successor)
    y, weight = arguments["y"], arguments["sample_weight"]
    check_pairing(arguments["X"], y=y, cv=arguments["cv"], time=arguments["time"])
    with open_pool(*(check(name, arguments[name]) for name in ("n_jobs", "progress"))) as pool:
        task = find_task(arguments.get("task"), y)
        data, times = read_rows(arguments, task.read_y, pool)
        options = replace(options, cv=split_in_time(options.cv, times, "cv"))
        notes, fitted = task.cautions(data), task.train(data, options, pool)
    if isinstance(fitted, FittedLabels):
        each = tuple(own._replace(is_weighted=weight is not None) for own in fitted.each)
        notes += gather_notes(fitted.labels.keys, list(map(_fit_notes, each)))
        fitted = fitted._replace(each=each)
    else:
        notes += _fit_notes(fitted)
        fitted = fitted._replace(is_weighted=weight is not None)
        if isinstance(task, Numbers):
            fitted = fitted._replace(target=series_name(y))
    for note in notes:
        warnings.warn(note, stacklevel=3)
    return as_model(fitted)


def read_rows(
    arguments: Mapping[str, Any], read_y: ReadY, pool: Pool
) -> tuple[Partitions, np.ndarray | None]:
    """The rows that `fit`'s arguments give, and their times if it has any."""
    X, y, weight, groups = (arguments[name] for name in ("X", "y", "sample_weight", "groups"))
    if (time := arguments["time"]) is None:
        return as_partitions(X, y, weight, groups, read_y), None
    if groups is not None:
        raise ParameterError(
            f"{named('time')} and {named('groups')} can't both set the splits. Give the first if "
            "new rows come later, or the second if they come from other groups."
        )
    name = time if isinstance(time, str) else None
    try:
        data = as_partitions(X, y, weight, time if name is None else None, read_y)
    except NamesParameters as error:  # the times travel as the rows' groups
        raise type(error)(error.template.replace(named("groups"), named("time"))) from None
    return data.with_groups(None), read_times(data, name, pool)


def _fit_notes(fitted: AnyFitted) -> list[Warning]:
    profile = fitted.predictor.encoding.profile
    return [*map(UserWarning, fitted.report.warnings), *id_warnings(profile)]


def check_options(arguments: Mapping[str, Any]) -> Options:
    """Check those of `fit`'s arguments that `Options` holds, and fill in the method's presets."""
    method = METHODS[_method_name(arguments)]
    checked = {"method": method, "cv": arguments["cv"]}  # `cv` is checked later, against the rows
    for name in ("n_hidden", "n_networks", "combine", "class_weight", "alpha", "max_rows"):
        value = method.presets.get(name) if arguments.get(name) is None else arguments[name]
        checked[name] = None if value is None else check(name, value)
    for name in ("random_state", "dtype", "updatable"):
        checked[name] = check(name, arguments[name])
    activation = "sigmoid" if arguments["activation"] is None else arguments["activation"]
    options = Options(**checked, activation=ACTIVATIONS[check("activation", activation)])
    if options.updatable and options.alpha and min(options.alpha) == 0:
        problem = f"pass an {named('alpha')} above 0, such as 1e-6"
        raise ParameterError(f"updatable=True needs a ridge solve: {problem}.")
    return options


def check_methods(names: Sequence[Any], arguments: Mapping[str, Any]) -> None:
    """Refuse methods that clash with `fit`'s other arguments, or that come to the same."""
    meant = [_method_name({**arguments, "method": name}) for name in names]
    if not names or len(set(meant)) < len(meant):
        problem = f"must list at least one method, and each once, not {names!r}"
        if meant != list(names):
            problem += ". If it is updatable or votes, 'auto' is 'balanced'"
        raise ParameterError(f"{named('method')} {problem}.")


def _method_name(arguments: Mapping[str, Any]) -> str:
    name = check("method", arguments["method"])
    if arguments.get("task") == "regression":
        _refuse_for_regression(arguments)
    flat = [option for option in _FLAT_OPTIONS if arguments[option] is not None]
    flat += ["updatable"] if check("updatable", arguments["updatable"]) else []
    if flat and name == "boosted":
        raise ParameterError(
            f"{named(flat[0])} doesn't apply to the boosted method, which sizes and solves its own "
            f"stages. Leave it out, or set {named('method')} to 'balanced'."
        )
    # Boosted stages can neither be updated nor vote.
    needs_flat = "updatable" in flat or ("combine" in flat and arguments["combine"] == "vote")
    return "balanced" if needs_flat and name == "auto" else name


def _refuse_for_regression(arguments: Mapping[str, Any]) -> None:
    combine = arguments["combine"] and check("combine", arguments["combine"])
    clashes = {
        f"{named('method')} 'stratified'": arguments["method"] == "stratified" and "Use 'kfold'.",
        f"{named('combine')} 'vote'": combine == "vote" and "Use 'mean'.",
        named("class_weight"): arguments.get("class_weight") is not None and "Leave it out.",
    }
    for option, remedy in clashes.items():
        if remedy:
            raise ParameterError(f"{option} needs classes, and regression has none. {remedy}")
