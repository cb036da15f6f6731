"""Decide what each of a file's columns is for, by the flags and any model, and read its rows."""

from argparse import ArgumentTypeError, Namespace
from collections.abc import Collection, Iterable
from contextlib import AbstractContextManager
from functools import partial
from itertools import chain
from typing import Any, Literal, NamedTuple, cast

import numpy as np

from fastelm import Model, MultiLabelModel, RegressionModel
from fastelm._api.inspection import input_columns, missing_words, needed_columns, target_columns
from fastelm._api.model import AnyModel
from fastelm._base.errors import IdLikeWarning, warn
from fastelm._base.parameters import COSTS
from fastelm._data.columns import Kind
from fastelm._files import open_source
from fastelm._files.arff import ArffSource
from fastelm._files.source import Block, Feature, ReadOptions, Source, Wanted, folded
from fastelm._rows.targets import NamedColumns
from . import roles
from .arguments import READ_OPTIONS, date_format, given
from .exits import UsageError, flag
from .output import row_counter

LabelUse = Literal["needed", "optional", "unused"]
Formats = dict[str, str | None]  # by column, how its dates are written. None is ISO 8601

# The library's parameters that take a value for each row, whose flags name a column.
_OPTION_ROLES: dict[str, Any] = {
    "sample_weight": roles.Weights,
    "exposure": roles.Exposures,
    "groups": roles.Groups,
    "time": roles.Times,
    "by": roles.Segments,
}
_NEED_NAMES = "text", "monotone_constraints", "interaction_constraints", "additive", "miss_cost"


class Rows(NamedTuple):
    name: str
    n_rows: int
    X: Any
    y: Any  # None without targets
    targets: list[str]
    options: dict[str, Any]  # the library's other arguments that come from the file
    classes: list[Any]  # of a fit's target, or of each of its labels; none for regression
    date_formats: Formats
    is_guessed: bool = False  # no flag, file or model names the targets

    @property
    def heading(self) -> str:
        labels = name_targets(self.targets) if self.targets else "no labels"
        order = ", split forward in time" if "time" in self.options else ""
        return f"{self.name}: {self.n_rows:,} rows, {labels}{order}"


def name_targets(columns: list[str]) -> str:
    return f"target{'s' * (len(columns) > 1)} {', '.join(map(repr, columns))}"


def open_data(
    arguments: Namespace, model: AnyModel | None = None
) -> AbstractContextManager[Source]:
    words = (*(missing_words(model) if model else ()), *(arguments.missing or ()))
    options = ReadOptions(**given(arguments, READ_OPTIONS))
    return open_source(arguments.data, options._replace(missing=words))


def read_for_fit(arguments: Namespace) -> Rows:
    with open_data(arguments) as source:
        others = _option_roles(source, arguments, dates := _find_dates(source, arguments))
        targets, features = _choose_for_fit(source, arguments, others, dates)
        _check_costs(source, arguments, targets, features)
        y: list[roles.Role]
        if arguments.task == "regression":
            y, classes = [roles.Numbers(source, name) for name in targets], []
        elif len(targets) > 1:
            y, classes = [roles.Labels(source, name) for name in targets], [0, 1]
        else:
            as_written = targets[0] in find_columns(source, arguments, "categorical")
            y = [only := roles.Classes(source, targets[0], as_written)]
            classes = only.classes  # which fills as the rows are read
        is_saved = arguments.command == "fit"
        as_array = isinstance(source, ArffSource) and source.fits_as_array(features, is_saved)
        as_array &= not given(arguments, _NEED_NAMES)
        rows = _read(source, Wanted(features, as_array=as_array), y, others)
        if arguments.text or arguments.no_text:
            rows.options["text"] = find_columns(source, arguments, "text")
        rows.options.update(_constraints(source, arguments))
        if arguments.additive:
            rows.options["interaction_constraints"] = [[name] for name in features]
    named = NamedColumns(rows.y, tuple(targets)) if len(targets) > 1 else rows.y
    return rows._replace(y=named, classes=classes, date_formats=dates)


def _constraints(source: Source, arguments: Namespace) -> dict[str, Any]:
    """With each column named as the file has it."""
    found = given(arguments, ("monotone_constraints", "interaction_constraints"))
    for name, own in found.items():
        find = partial(source.find, wanted_by=f"{flag(name)} names")
        if isinstance(own, dict):
            found[name] = {find(column): sign for column, sign in own.items()}
            if len(found[name]) < len(own):
                raise UsageError(f"{flag(name)} names a column twice.")
        else:
            found[name] = [list(map(find, group)) for group in own]
    return found


def _check_costs(
    source: Source, arguments: Namespace, targets: list[str], features: Collection[str]
) -> None:
    """The library would find a wrong column only once it scores rows."""
    for name, cost in given(arguments, COSTS).items():
        if isinstance(cost, str):
            setattr(arguments, name, column := source.find(cost, f"{flag(name)} names"))
            _refuse_clash(targets, [column], "{!r} can't be both the target and a cost.")
            if arguments.command == "evaluate" and column not in features:
                problem = "For evaluate it must be a feature. Or fit, and assess on other rows."
                raise UsageError(f"{flag(name)} names {column!r}. {problem}")


def read_for_model(model: AnyModel, arguments: Namespace, use: LabelUse) -> Rows:
    with open_data(arguments, model) as source:
        known = {
            source.find(name, "the model needs"): own.date_format
            for name, own in needed_columns(model).items()
        }
        others = _option_roles(source, arguments, known | _find_dates(source, arguments))
        taken = {role.column for role in others.values()}
        targets = _find_targets(model, source, arguments, {*taken, *known}, use)
        _refuse_clash(targets, known, "{!r} can't be the target, since the model reads it.")
        own_dates = [role.column for role in others.values() if isinstance(role, roles.Dates)]
        wanted = wanted_by(model, source, arguments, {*taken, *targets}, own_dates)

        y: list[roles.Role]
        advice = " Or pass --unlabelled." if use == "optional" else ""
        if isinstance(model, Model):
            y = [roles.KnownClasses(source, name, model.classes, advice) for name in targets]
        elif isinstance(model, MultiLabelModel):
            y = [roles.Labels(source, name, advice) for name in targets]
        else:
            y = [roles.Numbers(source, name) for name in targets]
        rows = _read(source, wanted, y, others)
    is_guessed = bool(targets) and not (arguments.target or source.target or target_columns(model))
    return rows._replace(is_guessed=is_guessed)


def _option_roles(source: Source, arguments: Namespace, dates: Formats) -> dict[str, roles.Role]:
    """By the library's parameter, the reader of the column that its flag names."""
    readers: dict[str, roles.Role] = {}
    for name, text in given(arguments, _OPTION_ROLES).items():
        text, format = _split_format(source, text, "--time") if name == "time" else (text, None)
        column = source.find(text, f"{flag(name)} names")
        if name == "time":
            format = format or dates.get(column) or arguments.date_format
            readers[name] = roles.Times(source, column, format)
        elif name == "by" and arguments.period:
            readers[name] = roles.Dates(source, column, dates.get(column))
        else:
            as_written = column in find_columns(source, arguments, "categorical")
            readers[name] = _OPTION_ROLES[name](source, column, as_written)
    return readers


def exposure_role(source: Source, arguments: Namespace) -> roles.Role | None:
    return _option_roles(source, arguments, {}).get("exposure")


def _read(
    source: Source, wanted: Wanted, y: list[roles.Role], others: dict[str, roles.Role]
) -> Rows:
    """Gather the roles' columns in memory. X is streamed, from the file or from a spool."""
    readers, n_rows = [*y, *others.values()], 0
    wanted = wanted._replace(
        verbatim=tuple(role.column for role in readers if role.is_verbatim),
        numbers=tuple(role.column for role in readers if not role.is_verbatim),
    )

    def visit(block: Block) -> None:
        nonlocal n_rows
        for role in readers:
            role.add(block)
        n_rows += len(block.places)
        count(len(block.places))

    with row_counter("reading") as count:
        X = source.scan(wanted, visit)
    if not n_rows:
        raise ValueError(f"{source.name} has no rows.")
    columns = [role.finish() for role in y]
    values = np.column_stack(columns) if len(columns) > 1 else next(iter(columns), None)
    options = {name: role.finish() for name, role in others.items()}
    if source.weights is not None:
        options["sample_weight"] = source.weights * options.get("sample_weight", 1)
    return Rows(source.name, n_rows, X, values, [role.column for role in y], options, [], {})


def _choose_for_fit(
    source: Source, arguments: Namespace, others: dict[str, roles.Role], dates: Formats
) -> tuple[list[str], dict[str, Feature]]:
    """The targets and the features."""
    categorical = find_columns(source, arguments, "categorical")
    times = [role.column for name, role in others.items() if name == "time"]  # --date may name it
    taken = _skipped(source, arguments) | {others[name].column for name in others.keys() - {"time"}}
    free = [name for name in source.inputs if name not in taken and name not in times]
    targets = find_columns(source, arguments, "target") or _default_target(source, free, dates)
    are_classes = arguments.task != "regression" and len(targets) == 1
    barred = {*taken, *times, *(() if are_classes else categorical)}
    _refuse_clash(targets, barred, "{!r} can't be the target and have another role too.")
    barred = {*taken, *targets, *categorical}
    _refuse_clash(dates, barred, "{!r} can't be a --date column and have another role too.")

    features = {name: Feature(name) for name in free if name not in targets}
    text = find_columns(source, arguments, "text")
    _refuse_clash(
        text, {*barred, *times, *dates}, "{!r} can't be free text and have another role too."
    )
    features |= {name: Feature(name, "category") for name in categorical + text if name in features}
    # A pandas index is not among the inputs, and is often the date.
    features |= {name: Feature(name, "datetime", format) for name, format in dates.items()}
    if not targets or not features:
        raise ValueError(
            f"{source.name} needs a target and at least one other column to learn from, but the "
            f"columns on offer are {free}. {source.naming_advice}"
        )
    for name in source.index:
        if name not in {*taken, *times, *features, *targets}:
            left_out = f"Column {name!r} is a pandas index, so it is left out."
            warn(IdLikeWarning(left_out))
    return targets, features


def _default_target(source: Source, free: list[str], dates: Formats) -> list[str]:
    if not source.has_column_order:
        raise UsageError(f"{source.name} has columns in its folders' names, so give --target.")
    return [source.target] if source.target else [name for name in free if name not in dates][-1:]


def _find_targets(
    model: AnyModel, source: Source, arguments: Namespace, taken: set[str], use: LabelUse
) -> list[str]:
    """The named columns; or the file's, or those of the fit; or the last with no other use."""
    if use == "unused" or given(arguments, ["unlabelled"]):
        return []
    width = len(model.labels) if isinstance(model, MultiLabelModel) else 1
    width = len(model.targets) if isinstance(model, RegressionModel) else width
    named, remembered = find_columns(source, arguments, "target"), target_columns(model)
    declared = [source.target] if source.target and width == 1 else []
    expected = set(map(folded, named or declared or remembered))
    for name in find_columns(source, arguments, "ignore"):
        if folded(name) in expected:
            if named or use == "needed":
                raise UsageError(f"--ignore names {name!r}, which holds the labels.")
            return []
    if named:
        if len(named) != width:
            raise UsageError(
                f"--target names {len(named)} columns, but the model predicts {width}."
            )
        if expected == set(order := list(map(folded, remembered))):  # the fit's own, in any order
            named.sort(key=lambda name: order.index(folded(name)))
        return named
    if declared:
        return declared
    skipped = _skipped(source, arguments)
    if use == "optional" and not all(source.has(own) and own not in skipped for own in remembered):
        return []
    if remembered:
        try:
            return [source.find(name, "the model was fitted to predict") for name in remembered]
        except ValueError as error:
            raise ValueError(f"{error} Name the labels' column with --target.") from None
    taken = {*taken, *skipped, *input_columns(model)}
    free = [name for name in source.inputs if name not in taken]
    if len(free) >= width + (model.n_features if model.feature_names is None else 0):
        return free[-width:]
    if use == "needed":
        raise ValueError(f"{source.name} has no column left for the labels, which this needs.")
    return []


def wanted_by(
    model: AnyModel,
    source: Source,
    arguments: Namespace,
    taken: Collection[str] = (),
    own_dates: Collection[str] = (),
) -> Wanted:
    """The model's columns. `taken` have other roles, for which --date may name `own_dates`."""
    dates = _find_dates(source, arguments)
    if model.feature_names is None:
        skipped = {*taken, *_skipped(source, arguments), source.target}
        features = _by_position(model, source, [n for n in source.inputs if n not in skipped])
    else:
        features = _by_name(model, source, find_columns(source, arguments, "ignore"), dates)
    for name in dates:
        if name not in own_dates and not (name in features and features[name].is_date):
            raise UsageError(f"--date names {name!r}, which the model doesn't take as dates.")
    return Wanted(features, as_array=model.feature_names is None, for_model=True)


def _by_name(
    model: AnyModel, source: Source, ignored: list[str], dates: Formats
) -> dict[str, Feature]:
    features: dict[str, Feature] = {}
    for name, known in needed_columns(model).items():
        column = source.find(name, "the model needs")
        if column in ignored:
            raise UsageError(f"--ignore names {column!r}, which the model needs.")
        if column in features:
            raise ValueError(f"{source.name} has no column {name!r}, which the model needs.")
        if known.kind == "duration" and source.arrow_type(column) == "string":
            raise ValueError(
                f"{source.name}: the model needs durations in column {column!r}, which can't be "
                "read from text. Give the rows as Parquet, with a column of that type."
            )
        # A category is handed over as it is written, with all its digits.
        kind = "category" if known.is_long or known.kind == "text" else cast(Kind, known.kind)
        kind = "datetime" if kind == "empty" and column in dates else kind
        features[column] = Feature(name, kind, dates.get(column, known.date_format))
    return features


def _by_position(model: AnyModel, source: Source, columns: list[str]) -> dict[str, Feature]:
    """For a model that was fitted on an array."""
    if (width := source.array_width(columns)) != model.n_features:
        raise ValueError(
            f"The model has no column names and takes {model.n_features} columns in order, but "
            f"{source.name} gives {width}. Name any others with --id or --ignore."
        )
    return {column: Feature(str(at), "number") for at, column in enumerate(columns)}


def _refuse_clash(names: Iterable[str], barred: Collection[str], message: str) -> None:
    for name in filter(barred.__contains__, names):
        raise UsageError(message.format(name))


def find_columns(source: Source, arguments: Namespace, name: str) -> list[str]:
    """The columns of a flag that may be repeated, and may list several."""
    each = (_listed(source, text, flag(name)) for text in vars(arguments).get(name) or [])
    return list(dict.fromkeys(chain.from_iterable(each)))


def _listed(source: Source, text: str, flag: str) -> list[str]:
    """Commas separate names, unless they are part of one."""
    names = [text] if source.has(text) else text.split(",")
    return [source.find(name, f"{flag} names") for name in names]


def _skipped(source: Source, arguments: Namespace) -> set[str]:
    return {*find_columns(source, arguments, "ignore"), *find_columns(source, arguments, "id")}


def _find_dates(source: Source, arguments: Namespace) -> Formats:
    dates: Formats = {}
    for text in arguments.date or []:
        listing, format = _split_format(source, text, "--date")
        format = format or arguments.date_format
        for column in _listed(source, listing, "--date"):
            if dates.setdefault(column, format) != format:
                raise UsageError(f"--date gives {column!r} two formats.")
    return dates


def _split_format(source: Source, text: str, flag: str) -> tuple[str, str | None]:
    """COLUMN[=FORMAT], where either may hold a `=`. The longest name that the file has wins."""
    ends = [*(at for at, character in enumerate(text) if character == "="), len(text)]
    end = max((at for at in ends if source.has(text[:at])), default=ends[0])
    if end == len(text):
        return text, None
    try:
        return text[:end], date_format(text[end + 1 :])
    except ArgumentTypeError as error:
        raise UsageError(f"{flag} {text[:end]}: {error}.") from None
