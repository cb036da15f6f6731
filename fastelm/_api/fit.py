"""`fastelm.fit` and `fastelm.fit_regressor`: check the arguments, then train."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields, replace
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fastelm._base.errors import ParameterError, ParameterWarning, named, warn, warned
from fastelm._base.parameters import check
from fastelm._base.pool import open_pool
from fastelm._columns.profile import Profile, id_warnings
from fastelm._data.constraints import Constraints
from fastelm._data.tables import find_column
from fastelm._fitted.fitted import AnyFitted, FittedModel
from fastelm._fitted.losses import LOSS_PARAMETERS, Loss
from fastelm._rows.partitions import UNLABELLED, PerRow, check_pairing
from fastelm._rows.reading import as_partitions, column_names, read_rows
from fastelm._rows.splits import split_in_time
from fastelm._rows.targets import Targets, has_several_columns, label_type, series_name
from fastelm._training.balanced import RandomFeatures
from fastelm._training.labels import train_model
from fastelm._training.learner import Options
from fastelm._training.objectives import (
    Classification,
    MultiLabel,
    Objective,
    Regression,
    SquaredError,
    regression_objective,
)
from fastelm._training.train import LEARNERS, train
from .model import Model, RegressionModel, as_model
from .parts import gather_notes

_FLAT_OPTIONS = "n_hidden", "n_networks", "activation", "combine", "alpha", "updatable"
_CONSTRAINTS = "monotone_constraints", "interaction_constraints"
_WORK = "effort", "time_limit"
_LATE_SHARE = 0.1  # of a time limit, by which a fit may pass it without a warning
LOSS_OPTIONS = "loss", "tweedie_power", "quantile"
_MAY_BE_NONE = *_FLAT_OPTIONS[:-1], "class_weight", "max_rows", "text", *_CONSTRAINTS, *_WORK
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
    effort: float | Sequence[float] | None = None,
    time_limit: float | None = None,
    text: Sequence[str] | None = None,
    monotone_constraints: Mapping[Any, int] | Sequence[int] | None = None,
    interaction_constraints: Sequence[Sequence[Any]] | None = None,
) -> Model | Any:
    """Train a classifier on your rows, with no preprocessing or tuning.

    By default the model treats the classes as equally important, however rare one is. To meet
    another goal, such as an alert budget, call `at_operating_point` on the result.

    The rows of `X`, `y`, `groups`, `time`, `sample_weight` and `cv` are paired by position. pandas
    inputs that have the same index in different orders are refused. Pass `y.loc[X.index]` to pair
    them by index, or `y.to_numpy()` to pair them by position.

    `n_hidden`, `n_networks`, `activation`, `combine` and `alpha` describe flat networks, which have
    one random hidden layer each. "boosted" refuses these arguments. "auto" ignores them on large
    data, and wherever boosting alone does well. Pass `method="balanced"` to make sure that they
    apply.

    Args:
        X: The features: a pandas, Polars or Arrow table, an array, a memory map, a list of rows, a
            SciPy sparse matrix or a Dask collection. NaN is a missing value. Infinity is refused.
        y: Each row's label, of any hashable type, from up to 1,000 classes. For a multi-label
            model, pass a matrix or table of 0 and 1, with 2 to 1,000 columns.
        method: "auto" boosts, and on small data also averages in flat networks. "boosted" only
            boosts, and "balanced" uses only flat networks. "stratified" is the published
            algorithm, and "kfold" and "elm" are its two baselines.
        n_hidden: The number of hidden nodes in each flat network, up to 20,000. The default is 50
            for the published methods. The other methods choose it from the size of the data.
        n_networks: The number of flat networks to try, up to 10,000. The default is 11 for
            "stratified" and "kfold", and 1 for "elm". The other methods choose it from the data.
        activation: The function that each hidden node applies to its input u: "sigmoid" (the
            default), "tanh", "relu", "sine" or "rbf". "rbf" is exp(-u²), which is a bump along
            one direction and not around a centre.
        combine: How the flat networks make one prediction. "best" keeps one network, and is the
            default for the published methods. "weighted" averages them with more weight on the
            better ones, and is the default otherwise. "mean" averages them equally. "vote" takes
            their majority, and turns the method "auto" into "balanced".
        cv: The cross-validation splits. The fit uses them to stop boosting, choose networks, set
            the threshold and calibrate. Give a number of folds, up to 10,000; the default is 5, or
            10 for the published methods. On large data, boosting holds out one part by default. Or
            give a fold id for each row, where -1 keeps the row in training. Or give a scikit-learn
            splitter, or a list of (train, validation) indices or masks. A splitter sees `y` and
            `groups`, but not the values in `X`. A split is refused if a side is empty, if its sides
            share a row or a group, or if its training side lacks a class.
        groups: A group for each row, such as a customer. No group is on both sides of a split.
        time: When each row happened: a column's name, or a date or number for each row, with none
            missing. Each split then validates on later rows than it trains on. A named column is
            still used as a feature. With `time`, `cv` must be a number and `groups` is refused.
        sample_weight: A weight for each row, from 0 to 1e100. A weight of 0 removes the row, though
            its values must still be valid. If all weights are whole numbers, a weight of 500 counts
            as 500 rows. For amounts of money, that overstates how much data you have, so divide
            them by their mean. With fractional weights, only the ratios matter.
        class_weight: "balanced" makes the classes equally important, and is the default except for
            the published methods, which weigh all rows equally. A dict from class to weight sets
            your own trade-off, and no threshold is then tuned. A class that the dict leaves out
            weighs 1. For a multi-label model, the keys are 0 and 1 and apply to every label.
        alpha: The strength of the ridge (L2) penalty, or a list of up to 100 strengths to choose
            from. A flat network minimises its weighted mean squared error against targets of ±1,
            plus `alpha` times the sum of its squared output weights. The published methods default
            to 0, which gives the Moore-Penrose solution. The other methods try a few strengths.
        random_state: A seed, or a NumPy `Generator` or `RandomState`. If you give none, you can
            repeat the fit with `model.report.seed`.
        n_jobs: The number of threads, which never changes the result. None uses the cores that the
            process is allowed, up to `OMP_NUM_THREADS`. -1 uses all of them, and -2 all but one.
        dtype: The precision of flat networks, "float64" or the faster "float32". If "float32" is
            too coarse for the data, the fit warns and uses "float64". Boosting always uses float32.
        progress: Whether to show progress, with boosting's held-out loss, on standard error.
        updatable: Whether to keep what `update` needs, which costs one more pass over large data.
            It turns the method "auto" into "balanced". The published methods then need an `alpha`
            above 0, such as 1e-6.
        max_rows: For a quick fit, the size of a sample to learn from. It drops rows of the common
            classes first, and must allow 10 rows for each class. By default, "auto" and "boosted"
            learn from every row, and the other methods sample 40,000.
        effort: The work to spend, in units of a default fit, up to 10,000. With 10, the fit boosts
            with ten different settings on the same folds, and averages the best few. A fraction
            stops the last of them early. The result never depends on the machine's speed. For a
            multi-label model, you can give a list with an effort for each label.
        time_limit: The seconds to spend. The fit raises its effort until they are nearly over, or
            until it reaches any `effort` that you give. To repeat it, pass `model.report.effort`
            and `model.report.seed`. Reading, encoding and calibrating can't be cut short, so you
            get a warning if they take longer. Only "auto" and "boosted" take either option.
        text: The names of the columns of free text, whose words the model learns from. By default
            they are detected, and `[]` reads none as text. The published methods read no text.
        monotone_constraints: A dict from a column of numbers to 1 or -1. With 1, a class's
            probability never falls as that column rises. With -1, it never rises. That class is the
            higher of two numbers or booleans. Otherwise it is the rarer class, or in a tie the one
            that sorts last. A list with a sign or 0 for each column works too. It needs two
            classes.
        interaction_constraints: Lists of columns, by name or position. Columns act together only
            if one list has them all. As in LightGBM, a column that is in no list isn't used. One
            list for each column gives an additive model: see `Model.curves`. With either kind of
            constraint, "auto" only boosts, and the other methods but "boosted" are refused.

    Returns:
        A `Model`, or a `MultiLabelModel` if `y` has several columns.

    Raises:
        ValueError: If the data or an argument can't be used. The message names the cause. You also
            get this error, before the main computation, if it would run out of memory or disk.
        TypeError: If an argument or a column has a type that can't be used.

    Examples:
        >>> model = fastelm.fit(X, y, random_state=0)
        >>> model.predict(X_new).shape
        (600,)

        Keep each customer's rows on one side of every split:

        >>> customers = np.arange(600) // 3
        >>> model = fastelm.fit(X, y, groups=customers, random_state=0)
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
        effort=effort,
        time_limit=time_limit,
        text=text,
        monotone_constraints=monotone_constraints,
        interaction_constraints=interaction_constraints,
    )
    given = PerRow(y, sample_weight, groups)
    return fit_model(X, given, objective_for("classification", y), options, time)


def fit_regressor(
    X: Any,
    y: Any,
    *,
    loss: str = "squared",
    tweedie_power: float | None = None,
    quantile: float | None = None,
    exposure: Any = None,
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
    effort: float | None = None,
    time_limit: float | None = None,
    text: Sequence[str] | None = None,
    monotone_constraints: Mapping[Any, int] | Sequence[int] | None = None,
    interaction_constraints: Sequence[Sequence[Any]] | None = None,
) -> RegressionModel:
    """Train a model that predicts one number for each row, or several numbers.

    A prediction is a mean, unless the loss is "quantile". A target's unit doesn't matter, and
    several targets count equally. `fit` says more about the arguments that the two functions share.

    Args:
        X: The features, in any form that `fit` takes.
        y: A number for each row, or a column for each of up to 1,000 targets. Missing values, text,
            dates, infinity and values beyond ±1e300 are refused.
        loss: "squared" suits errors of about one size. "poisson" suits counts, "gamma" amounts
            above 0, and "tweedie" amounts that are often 0. With those three, columns multiply the
            prediction, which is above 0 and at most four times the largest target. "quantile"
            predicts a quantile. Only "auto" and "boosted" take another loss than "squared", and
            neither then uses flat networks.
        tweedie_power: For "tweedie", a power between 1 (Poisson) and 2 (gamma). The default is 1.5.
        quantile: For "quantile", the share of the targets that should lie below their predictions.
            The default is 0.5, the median.
        exposure: How long each row was at risk, such as a policy's years. Give a number for each
            row, or a column's name. A named column is not used as a feature. `y` is then each row's
            total, and the model learns the rate for one unit of exposure.
        method: "auto" boosts, and on small data also averages in flat networks. "boosted" only
            boosts, and "balanced" uses only flat networks. Despite its name, "balanced" doesn't
            reweight the rows here. "elm" is one network without a ridge penalty, and "kfold" is the
            best of several such networks.
        n_hidden: The number of hidden nodes in each flat network.
        n_networks: The number of flat networks to try.
        activation: The hidden nodes' function: "sigmoid", "tanh", "relu", "sine" or "rbf".
        combine: Whether to keep the "best" flat network, or their "mean" or "weighted" mean.
        cv: The cross-validation splits, in any form that `fit` takes. A number gives random folds.
        groups: A group for each row. No group is on both sides of a split.
        time: When each row happened: a column's name, or a date or number for each row. Each split
            then validates on later rows than it trains on.
        sample_weight: A weight for each row. A weight of 0 removes the row.
        alpha: The ridge strength of the flat networks, or a list of strengths to choose from.
        random_state: A seed, or a NumPy `Generator` or `RandomState`.
        n_jobs: The number of threads, which never changes the result.
        dtype: The precision of flat networks, "float64" or the faster "float32".
        progress: Whether to show a progress bar on standard error.
        updatable: Whether to keep what `update` needs. It turns "auto" into "balanced".
        max_rows: For a quick fit, the size of a sample to learn from.
        effort: The work to spend on trying other settings, in units of a default fit.
        time_limit: The seconds to spend, in place of a set effort.
        text: The names of the columns of free text. By default they are detected.
        monotone_constraints: A dict from a column of numbers to 1, if the prediction may never fall
            as that column rises, or to -1 if it may never rise.
        interaction_constraints: Lists of the columns that may act together.

    Returns:
        A `RegressionModel`.

    Examples:
        >>> fees = 2 + 0.01 * X["amount"]
        >>> regressor = fastelm.fit_regressor(X, fees, random_state=0)
        >>> regressor.predict(X_new).shape
        (600,)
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
        effort=effort,
        time_limit=time_limit,
        text=text,
        monotone_constraints=monotone_constraints,
        interaction_constraints=interaction_constraints,
    )
    objective = objective_for(
        "regression", y, loss=loss, tweedie_power=tweedie_power, quantile=quantile
    )
    return fit_model(X, PerRow(y, sample_weight, groups, exposure), objective, options, time)


def fit_model(
    X: Any, given: PerRow, objective: Objective, options: Options, time: Any = None
) -> Any:
    """What `fit`, `fit_regressor` and the estimators all call."""
    started, options = perf_counter(), check_options(options, objective.has_classes)
    check_objective(objective, options, given.exposure)
    options = without_exposure(options, X, given.exposure)
    check_pairing(X, y=given.y, cv=options.cv, time=time)
    with open_pool(options.n_jobs, options.progress) as pool:
        data, times = read_rows(X, given, time, objective.read_y, pool)
        options = replace(options, cv=split_in_time(options.cv, times, "cv"))
        notes = objective.cautions(data)
        fitted = train_model(data, objective, options, pool, started)
    notes += _late_warnings(perf_counter() - started, options.time_limit)
    notes += gather_notes(fitted.keys, list(map(_fit_notes, fitted.parts)))
    target = None if objective.has_classes else series_name(given.y)
    is_weighted = given.sample_weight is not None or given.exposure is not None
    parts = (part._replace(is_weighted=is_weighted, target=target) for part in fitted.parts)
    return warned(as_model(fitted._replace(parts=tuple(parts))), notes)


def _late_warnings(seconds: float, limit: float | None) -> list[Warning]:
    if not limit or seconds <= (1 + _LATE_SHARE) * limit:
        return []
    message = (
        f"The fit took {seconds:.3g} s, which is over its {named('time_limit')} of {limit:g} s. "
        "Reading, encoding and calibrating can't be cut short, and nor can compiling on first use. "
        f"On large data, {named('max_rows')} makes them quicker."
    )
    return [ParameterWarning(message)]


def _fit_notes(fitted: AnyFitted) -> list[Warning]:
    profile = fitted.predictor.encoding.profile
    return [*map(UserWarning, fitted.report.warnings), *id_warnings(profile)]


def check_loss(loss: Any = "squared", **parameters: Any) -> Loss:
    """From the `LOSS_OPTIONS`."""
    option, value = LOSS_PARAMETERS[loss := check("loss", loss)]
    for name, given in parameters.items():
        if given is not None and name != option:
            raise ParameterError(f"{named(name)} has no meaning for {named('loss')} {loss!r}.")
        value = value if given is None else check(name, given)
    return Loss(loss, value)


def check_objective(objective: Objective, options: Options, exposure: Any) -> None:
    """Refuse checked options that don't suit it."""
    if not objective.suits_least_squares:
        _refuse_flat(options, f"this {named('loss')}")
    n_labels = objective.labels.width if isinstance(objective, MultiLabel) else None
    if isinstance(options.effort, tuple) and len(options.effort) != n_labels:
        also = f", or a list with one for each of the {n_labels} labels" if n_labels else ""
        raise ParameterError(f"{named('effort')} must be a number{also}.")
    if exposure is None:
        return
    if not isinstance(objective, Regression) or objective.measure.is_quantile:
        raise ParameterError(
            f"{named('exposure')} needs a regressor of means: only a mean grows in step with it."
        )
    if options.updatable:
        raise ParameterError(f"A model with {named('exposure')} can't be {named('updatable')}.")


def without_exposure(options: Options, X: Any, exposure: Any) -> Options:
    """A named exposure leaves X, which moves the later columns. So positions become names."""
    if not isinstance(exposure, str) or exposure not in (names := column_names(X)):
        return options
    found = Constraints.of(names, options.monotone_constraints, options.interaction_constraints)
    if exposure in (found.monotone or ()):
        problem = f"is the {named('exposure')} and no feature, so it can't be monotone"
        raise ParameterError(f"Column {exposure!r} {problem}.")
    groups = [[name for name in own if name != exposure] for own in found.interaction or ()]
    return replace(
        options,
        text=options.text
        and [names[find_column(names, key, named("text"))] for key in options.text],
        monotone_constraints=found.monotone,
        interaction_constraints=list(filter(None, groups)) or None,
    )


def _refuse_flat(options: Options, subject: str) -> None:
    if options.method not in ("auto", "boosted"):
        cause = named("updatable") if options.updatable else f"{named('method')} {options.method!r}"
        problem = (
            f"uses only flat networks, which are solved by least squares and can't take {subject}"
        )
        raise ParameterError(f"{cause} {problem}. Leave it out.")


def objective_for(task: str, y: Any, **loss_options: Any) -> Objective:
    if task == "regression":
        return regression_objective(Targets.of(y), check_loss(**loss_options))
    for name in loss_options:
        raise ParameterError(f"{named(name)} is for regression, and has no meaning for classes.")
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
    for name in (name for name in (*_CONSTRAINTS, *_WORK) if checked.get(name)):
        _refuse_flat(options, named(name))
    if LEARNERS[options.method].is_plain:
        if options.text:
            problem = "keeps the published encoding, which can't read free text"
            raise ParameterError(f"{named('method')} {options.method!r} {problem}. Use 'auto'.")
        options = replace(options, text=[])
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
    options = Options(**given, n_networks=1, alpha=1.0, random_state=seed, text=[])
    options = check_options(options, has_classes=False)
    with open_pool(check("n_jobs", n_jobs)) as pool:
        data = as_partitions(X, PerRow(UNLABELLED))
        data = data.with_y(lambda y: np.zeros((len(y), 1)))
        fitted = train(data, objective, RandomFeatures("balanced"), options, pool)
    profile = fitted.predictor.encoding.profile
    for warning in [*id_warnings(profile)] or _caveats(profile):
        warn(warning)
    return RegressionModel(FittedModel((fitted,)))


def _caveats(profile: Profile) -> Iterator[Warning]:
    for input, drift in profile.drifts.values():
        if caveat := input.coding.unlabelled_caveat(drift.training.level_shares):
            yield UserWarning(f"Column {input.name!r} {caveat}.")
