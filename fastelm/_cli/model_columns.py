"""Match a file's columns to those of a fitted model."""

from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, cast

from fastelm._api.inspection import (
    InputColumn,
    missing_words,
    needed_columns,
    with_missing_words,
)
from fastelm._api.load import AnyModel
from fastelm._data.columns import Kind
from fastelm._files import FileBlock, Source, Wanted
from fastelm._files.arff_source import ArffSource
from .columns import find_columns, open_data
from .dates import find_dates
from .exits import UsageError


@contextmanager
def open_for(model: AnyModel, arguments: Namespace) -> Iterator[tuple[Any, Source]]:
    """The data, and the model with any further words of --missing."""
    remembered = missing_words(model)
    with open_data(arguments, remembered) as source:
        yield with_missing_words(model, [*remembered, *arguments.missing]), source


def wanted_by(
    model: AnyModel,
    source: Source,
    arguments: Namespace,
    verbatim: tuple[str, ...],
    weight: str | None = None,
    own_dates: Sequence[str] = (),
    targets: tuple[str, ...] = (),
) -> Wanted:
    """The model's columns, and these others. `own_dates` are those that the caller will parse."""
    ignored = find_columns(source, arguments.ignore, "--ignore")
    dates = find_dates(source, arguments)
    if inputs := needed_columns(model):
        wanted = _by_name(inputs, source, ignored, dates)
    elif dates.keys() - set(own_dates):
        raise UsageError("--date has no use here: the model was fitted on an array of numbers.")
    else:
        ids = find_columns(source, arguments.id, "--id")
        wanted = _by_position(source, {*verbatim, *targets, *ids, *ignored, weight, source.target})
    if unknown := [name for name in dates if name not in wanted.dates and name not in own_dates]:
        raise UsageError(f"--date names {unknown[0]!r}, which the model doesn't take as dates.")
    return replace(wanted, verbatim=verbatim, weight=weight, targets=targets)


def _by_name(
    inputs: dict[str, InputColumn],
    source: Source,
    ignored: list[str],
    given_dates: dict[str, str | None],
) -> Wanted:
    features: dict[str, Kind | None] = {}
    dates = {}
    for name, known in inputs.items():
        column = source.find(name, "the model needs")
        if column in ignored:
            raise UsageError(f"--ignore names {column!r}, which the model needs.")
        if column in features:
            raise ValueError(f"{source.name} has no column {name!r}, which the model needs.")
        # A category is handed over as it is written, with all its digits.
        features[column] = "category" if known.is_long else cast(Kind, known.kind)
        if known.kind in ("datetime", "time") or (known.kind == "empty" and column in given_dates):
            dates[column] = given_dates.get(column, known.date_format)
        if known.kind == "duration" and source.arrow_type(column) == "string":
            raise ValueError(
                f"{source.name}: the model needs durations in column {column!r}, which can't be "
                "read from text. Give the rows as Parquet, with a column of that type."
            )
    return Wanted(features, for_model=True, dates=dates)


def _by_position(source: Source, skipped: set[str | None]) -> Wanted:
    """For a model fitted on an array, which knows no names."""
    names = [name for name in source.inputs if name not in skipped]
    if not names:
        raise ValueError(f"{source.name} has no column left for the model.")
    if not isinstance(source, ArffSource):
        return Wanted(dict.fromkeys(names, "number"), as_array=True, for_model=True)
    wanted = Wanted(dict.fromkeys(names), as_array=True)
    if undeclared := source.undeclared(wanted):
        raise ValueError(
            f"{source.name}: {undeclared[0]!r} declares no levels, so it can't be matched to a "
            "model without column names. Leave it out with --ignore, or declare its levels."
        )
    return wanted


def model_input(model: AnyModel, source: Source, block: FileBlock) -> Any:
    if model.feature_names is not None:
        return block.X.rename_columns(list(needed_columns(model)))
    if block.X.shape[1] != model.n_features:
        raise ValueError(
            f"The model has no column names and takes {model.n_features} columns in order, but "
            f"{source.name} gives {block.X.shape[1]}. Name any others with --id or --ignore."
        )
    return block.X
