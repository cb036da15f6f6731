"""`fastelm.fit` and `fastelm.fit_regressor`: check the arguments, then train."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fastelm._base.errors import ParameterError, named, warned
from fastelm._base.parameters import check
from fastelm._base.pool import open_pool
from fastelm._columns.profile import Profile, id_warnings
from fastelm._fitted.fitted import AnyFitted, FittedModel
from fastelm._rows.partitions import UNLABELLED, check_pairing
from fastelm._rows.reading import as_partitions, read_rows
from fastelm._rows.splits import split_in_time
from fastelm._rows.targets import Targets, has_several_columns, label_type, series_name
from fastelm._training.balanced import RandomFeatures
from fastelm._training.labels import train_model
from fastelm._training.learner import Options
from fastelm._training.objectives import Classification, MultiLabel, Objective, SquaredError
from fastelm._training.train import LEARNERS, train
from .model import Model, RegressionModel, as_model
from .parts import gather_notes

_FLAT_OPTIONS = "n_hidden", "n_networks", "activation", "combine", "alpha", "updatable"
_MAY_BE_NONE = *_FLAT_OPTIONS[:-1], "class_weight", "max_rows"
_ALWAYS_GIVEN = "method", "random_state", "n_jobs", "dtype", "progress", "updatable"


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
    options = Options(
        method=method,
        n_hidden=n_hidden,
        n_networks=n_networks,
        activation=activation,
        combine=combine,
        cv=cv,
        class_weight=class_weight,
        alpha=alpha,
        random_state=random_state,
        n_jobs=n_jobs,
        dtype=dtype,
        progress=progress,
        updatable=updatable,
        max_rows=max_rows,
    )
    return fit_model(X, y, objective_for("classification", y), options, sample_weight, groups, time)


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
    options = Options(
        method=method,
        n_hidden=n_hidden,
        n_networks=n_networks,
        activation=activation,
        combine=combine,
        cv=cv,
        alpha=alpha,
        random_state=random_state,
        n_jobs=n_jobs,
        dtype=dtype,
        progress=progress,
        updatable=updatable,
        max_rows=max_rows,
    )
    return fit_model(X, y, objective_for("regression", y), options, sample_weight, groups, time)


def fit_model(
    X: Any,
    y: Any,
    objective: Objective,
    options: Options,
    weight: Any = None,
    groups: Any = None,
    time: Any = None,
) -> Any:
    """What `fit`, `fit_regressor` and the estimators all call."""
    options = check_options(options, objective.has_classes)
    check_pairing(X, y=y, cv=options.cv, time=time)
    with open_pool(options.n_jobs, options.progress) as pool:
        data, times = read_rows(X, y, weight, groups, time, objective.read_y, pool)
        options = replace(options, cv=split_in_time(options.cv, times, "cv"))
        notes, fitted = objective.cautions(data), train_model(data, objective, options, pool)
    notes += gather_notes(fitted.keys, list(map(_fit_notes, fitted.parts)))
    target = None if objective.has_classes else series_name(y)
    parts = (part._replace(is_weighted=weight is not None, target=target) for part in fitted.parts)
    return warned(as_model(fitted._replace(parts=tuple(parts))), notes, depth=1)


def _fit_notes(fitted: AnyFitted) -> list[Warning]:
    profile = fitted.predictor.encoding.profile
    return [*map(UserWarning, fitted.report.warnings), *id_warnings(profile)]


def objective_for(task: str, y: Any) -> Objective:
    if task == "regression":
        return SquaredError(Targets.of(y))
    return MultiLabel(Targets.of(y), label_type(y)) if has_several_columns(y) else Classification()


def options_among(parameters: Mapping[str, Any]) -> Options:
    """From an estimator's parameters, or the command line's, which hold more than options."""
    names = {own.name for own in fields(Options)}
    return Options(**{name: own for name, own in parameters.items() if name in names})


def check_methods(names: Sequence[Any], options: Options, task: str | None) -> list[Options]:
    """The options for each of several methods, no two of which may come to the same."""
    each = [check_options(replace(options, method=name), task != "regression") for name in names]
    if not names or len(set(meant := [own.method for own in each])) < len(names):
        problem = f"must list at least one method, and each once, not {names!r}"
        if names and meant != list(names):
            problem += ". If it is updatable or votes, 'auto' is 'balanced'"
        raise ParameterError(f"{named('method')} {problem}.")
    return each


def check_options(options: Options, has_classes: bool) -> Options:
    """Each in its plain form, with the method's presets. `cv` is checked later, with the rows."""
    checked = {name: check(name, getattr(options, name)) for name in _ALWAYS_GIVEN}
    given = {name: own for name in _MAY_BE_NONE if (own := getattr(options, name)) is not None}
    checked |= {name: check(name, own) for name, own in given.items()}
    if not has_classes:
        _refuse_for_regression(checked)
    flat = [name for name in _FLAT_OPTIONS if checked.get(name)]
    if flat and checked["method"] == "boosted":
        raise ParameterError(
            f"{named(flat[0])} doesn't apply to the boosted method, which sizes and solves its own "
            f"stages. Leave it out, or set {named('method')} to 'balanced'."
        )
    # Boosted stages can neither be updated nor vote.
    if checked["method"] == "auto" and (checked["updatable"] or checked.get("combine") == "vote"):
        checked["method"] = "balanced"
    presets = {name: check(name, own) for name, own in LEARNERS[checked["method"]].presets.items()}
    options = replace(options, **presets | checked)
    if options.updatable and options.alpha and min(options.alpha) == 0:
        problem = f"pass an {named('alpha')} above 0, such as 1e-6"
        raise ParameterError(f"updatable=True needs a ridge solve: {problem}.")
    return options


def _refuse_for_regression(checked: Mapping[str, Any]) -> None:
    clashes = {
        f"{named('method')} 'stratified'": checked["method"] == "stratified" and "Use 'kfold'.",
        f"{named('combine')} 'vote'": checked.get("combine") == "vote" and "Use 'mean'.",
        named("class_weight"): "class_weight" in checked and "Leave it out.",
    }
    for option, remedy in clashes.items():
        if remedy:
            raise ParameterError(f"{option} needs classes, and regression has none. {remedy}")


def draw_features(
    X: Any, n_hidden: Any, activation: Any, seed: Any, n_jobs: Any
) -> RegressionModel:
    """A regressor of the constant 0, so that it reads rows and is stored as any model is."""
    given = dict(n_hidden=check("n_hidden", n_hidden), activation=check("activation", activation))
    objective = SquaredError(Targets(1, None, is_flat=True))
    options = Options(**given, n_networks=1, alpha=1.0, random_state=seed)
    options = check_options(options, has_classes=False)
    with open_pool(check("n_jobs", n_jobs)) as pool:
        data = as_partitions(X, UNLABELLED, None, None)
        data = data.with_y(lambda y: np.zeros((len(y), 1)))
        fitted = train(data, objective, RandomFeatures("balanced"), options, pool)
    profile = fitted.predictor.encoding.profile
    for warning in [*id_warnings(profile)] or _caveats(profile):
        warnings.warn(warning, stacklevel=3)
    return RegressionModel(FittedModel((fitted,)))


def _caveats(profile: Profile) -> Iterator[Warning]:
    for input, drift in profile.drifts.values():
        if caveat := input.coding.unlabelled_caveat(drift.training.level_shares):
            yield UserWarning(f"Column {input.name!r} {caveat}.")
