"""Read a file into the X, y, groups and weights of a fit."""

import warnings
from argparse import Namespace
from collections.abc import Mapping
from dataclasses import replace
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np

from fastelm._base.errors import IdLikeWarning, missing_extra
from fastelm._data.columns import Kind
from fastelm._files import FileBlock, Source, Wanted
from fastelm._files.arff_source import ArffSource
from .classes import ClassColumn, group_ids
from .columns import find_column, find_columns
from .dates import find_dates, find_time
from .exits import UsageError
from .output import row_counter
from .targets import NumberColumns, named_targets
from .times import TimeColumn


class TrainingData(NamedTuple):
    X: Any
    y: Any
    groups: np.ndarray | None
    weights: np.ndarray | None
    targets: list[str]
    classes: list[Any]  # of each label, if there are several; none for regression
    date_formats: Mapping[str, str | None]
    times: np.ndarray | None


def read_training(source: Source, arguments: Namespace) -> TrainingData:
    times = None
    if arguments.time is not None:
        times = TimeColumn(source, *find_time(source, arguments), "--time", arguments.decimal)
    targets, group, wanted = _choose_columns(source, arguments, times.column if times else None)
    if isinstance(source, ArffSource):
        wanted = _choose_arff_form(source, wanted, arguments.command)
    as_written = find_columns(source, arguments.categorical, "--categorical")
    labels: ClassColumn | NumberColumns
    if wanted.targets:
        labels = NumberColumns(source, targets, are_labels=arguments.task != "regression")
    else:
        labels = ClassColumn(source, targets[0], targets[0] in as_written)
    groups, weights = [], []

    with row_counter("reading") as count:

        def visit(block: FileBlock) -> None:
            labels.add(block)
            if group:
                groups.append(group_ids(source, block, group, group in as_written))
            if times:
                times.add(block)
            if block.weights is not None:
                weights.append(check_weights(source, block, block.weights))
            count(len(block.places))

        X = source.scan(wanted, visit)
    all_groups, all_weights = (np.concatenate(own) if own else None for own in (groups, weights))
    if isinstance(labels, ClassColumn):
        y, classes = labels.finish(), labels.classes
    else:
        y = labels.finish(with_names=True)
        classes = [] if arguments.task == "regression" else [0, 1]
    all_times = times.finish() if times else None
    return TrainingData(X, y, all_groups, all_weights, targets, classes, wanted.dates, all_times)


def _choose_columns(
    source: Source, arguments: Namespace, time: str | None
) -> tuple[list[str], str | None, Wanted]:
    targets = named_targets(source, arguments)
    group, weight = (find_column(source, arguments, role) for role in ("group", "weight"))
    skipped = find_columns(source, arguments.ignore, "--ignore")
    skipped += find_columns(source, arguments.id, "--id")
    categorical = set(find_columns(source, arguments.categorical, "--categorical"))
    other_roles = {group, weight, *skipped}
    free = [name for name in source.inputs if name not in other_roles and name != time]
    dates = find_dates(source, arguments)
    if not targets and not source.has_column_order:
        raise UsageError(f"{source.name} has columns in its folders' names, so give --target.")
    targets = targets or (
        [source.target] if source.target else [n for n in free if n not in dates][-1:]
    )
    if clash := [name for name in dates if name in {*targets, *other_roles, *categorical}]:
        raise UsageError(f"{clash[0]!r} can't be a --date column and have another role too.")
    are_numbers = arguments.task == "regression" or len(targets) > 1
    barred = {*other_roles, time, *(categorical if are_numbers else ())}
    if clash := [name for name in targets if name in barred]:
        raise UsageError(f"{clash[0]!r} can't be the target and have another role too.")
    # A pandas index in a Parquet file is not among the inputs, and is often the date.
    features = list(dict.fromkeys(name for name in [*free, *dates] if name not in targets))
    if not targets or not features:
        raise ValueError(
            f"{source.name} needs a target and at least one other column to learn from, but the "
            f"columns on offer are {free}. {source.naming_advice}"
        )
    used = {*source.inputs, *other_roles, *features, *targets, time}
    for name in source.columns if not isinstance(source, ArffSource) else ():
        if name not in used:
            left_out = f"Column {name!r} is a pandas index, so it is left out."
            warnings.warn(IdLikeWarning(left_out), stacklevel=1)
    numbers, label = (tuple(targets), None) if are_numbers else ((), targets[0])
    verbatim = tuple(name for name in (label, group, time) if name is not None)
    kinds: dict[str, Kind | None] = {n: "category" if n in categorical else None for n in features}
    return targets, group, Wanted(kinds, verbatim, weight, numbers, dates=dates)


def _choose_arff_form(source: ArffSource, wanted: Wanted, command: str) -> Wanted:
    """Use `read_keel`'s array, except for dates, and for a saved model, which keeps names."""
    if wanted.dates or (command == "fit" and find_spec("pyarrow")):
        return wanted
    if command == "fit" and (undeclared := source.undeclared(wanted)):
        raise missing_extra(
            f"{undeclared[0]!r} declares no levels, and so needs pyarrow, which", "cli"
        )
    if command == "fit" and source.markers.words:
        raise missing_extra("A model can remember --missing only with pyarrow, which", "cli")
    return replace(wanted, as_array=True)


def check_weights(source: Source, block: FileBlock, weights: np.ndarray) -> np.ndarray:
    is_unusable = ~((weights >= 0) & np.isfinite(weights))
    if is_unusable.any():
        row = int(is_unusable.argmax())
        found = "missing" if np.isnan(weights[row]) else weights[row]
        raise ValueError(
            f"{source.where(block, row)}: the weight is {found}. Give every row a number from 0 up."
        )
    return weights
