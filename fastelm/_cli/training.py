"""Read a file into the X, y, groups and weights of a fit."""

import hashlib
import shlex
import unicodedata
import warnings
from argparse import Namespace
from collections.abc import Mapping
from dataclasses import replace
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np

from fastelm._base.extras import missing_extra
from fastelm._base.labels import MAX_CLASSES
from fastelm._data.columns import Kind
from fastelm._data.spelling import tidy
from fastelm._files import FileBlock, Source, Wanted
from fastelm._files.arff_source import ArffSource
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
    labels: _Labels | NumberColumns
    if wanted.targets:
        labels = NumberColumns(source, targets, are_labels=arguments.task != "regression")
    else:
        as_written = targets[0] in find_columns(source, arguments.categorical, "--categorical")
        labels = _Labels(source, targets[0], as_written)
    groups, weights = [], []

    with row_counter("reading") as count:

        def visit(block: FileBlock) -> None:
            labels.add(block)
            if group:
                groups.append(_group_ids(source, block, group))
            if times:
                times.add(block)
            if block.weights is not None:
                weights.append(check_weights(source, block, block.weights))
            count(len(block.places))

        X = source.scan(wanted, visit)
    all_groups, all_weights = (np.concatenate(own) if own else None for own in (groups, weights))
    if isinstance(labels, _Labels):
        y, classes = labels.finish(), labels.classes
    else:
        y = labels.finish(with_names=True)
        classes = [] if arguments.task == "regression" else [0, 1]
    all_times = times.finish() if times else None
    return TrainingData(X, y, all_groups, all_weights, targets, classes, wanted.dates, all_times)


def _choose_columns(
    source: Source, arguments: Namespace, time: str | None
) -> tuple[list[str], str | None, Wanted]:
    targets = named_targets(source, arguments, adds_up=arguments.task == "regression")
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


class _Labels:
    """Gathers the target column, at two bytes a row until the end."""

    def __init__(self, source: Source, column: str, as_written: bool) -> None:
        self._source, self._column, self._as_written = source, column, as_written
        self.classes: list[Any] = []
        self._codes: dict[Any, int] = {}  # from each spelling to its place in `classes`
        self._first_places: list[str] = []
        self._blocks: list[np.ndarray] = []

    def add(self, block: FileBlock) -> None:
        labels = block.verbatim[self._column]
        for label in dict.fromkeys(labels):
            if label not in self._codes:
                self._admit(label, self._source.where(block, labels.index(label)))
        self._blocks.append(
            np.fromiter(map(self._codes.__getitem__, labels), np.int16, len(labels))
        )

    def finish(self) -> np.ndarray:
        if not self.classes:
            raise ValueError(f"{self._source.name} has no rows.")
        codes = np.concatenate(self._blocks)
        self._check_discrete(len(codes))
        self._warn_of_lookalikes()
        # An object array shares its strings, where a text array would pad a copy for each row.
        are_text = isinstance(self.classes[0], str)
        return np.array(self.classes, object if are_text else None)[codes]

    def _admit(self, label: Any, place: str) -> None:
        is_null = label is None or label != label
        if is_null or (not self._as_written and self._source.means_missing(label)):
            quoted = shlex.quote(self._column)
            advice = f"If {label!r} is a class, pass --categorical {quoted}"
            advice = "" if is_null else advice
            raise ValueError(
                f"{place}: the target {self._column!r} has no value. "
                f"Remove the row, or name another column with --target. {advice}".strip()
            )
        name = tidy(label) if self._source.is_text else label
        if name not in self.classes:
            self.classes.append(name)
            self._first_places.append(place)
        self._codes[label] = self.classes.index(name)
        if len(self.classes) > MAX_CLASSES:
            raise self._not_classes(f"has over {MAX_CLASSES:,} different values")

    def _check_discrete(self, n_rows: int) -> None:
        numbers = [_as_number(label) for label in self.classes]
        has_fractions = None not in numbers and any(number % 1 for number in numbers if number)
        # A few fractions, such as ratings of 0.5 to 5, are classes.
        if has_fractions and len(numbers) > min(20, max(2, n_rows // 2)):
            raise self._not_classes(f"looks continuous ({self.classes[0]}, {self.classes[1]}, ...)")

    def _not_classes(self, reason: str) -> ValueError:
        return ValueError(
            f"{self._source.name}: the target {self._column!r} {reason}. "
            "Name the column of class labels with --target, or pass --task regression."
        )

    def _warn_of_lookalikes(self) -> None:
        seen: dict[object, Any] = {}
        for label, place in zip(self.classes, self._first_places, strict=True):
            number = _as_number(label)
            folded = unicodedata.normalize("NFKC", str(label)).casefold().strip(" .")
            if (earlier := seen.setdefault(folded if number is None else number, label)) != label:
                warnings.warn(
                    f"{place}: the label {label!r} looks like {earlier!r}, but is taken as another "
                    "class. If they are one, spell them alike.",
                    stacklevel=1,
                )


def _as_number(label: Any) -> float | None:
    try:
        return float(str(label).replace(",", "."))
    except ValueError:
        return None


def _group_ids(source: Source, block: FileBlock, column: str) -> np.ndarray:
    """A 64-bit digest of each row's group, so that millions of names need not be kept."""
    ids = {}
    names = block.verbatim[column]
    for name in dict.fromkeys(names):
        if name is None or name != name or name == "?":
            raise ValueError(
                f"{source.where(block, names.index(name))}: the group {column!r} has no value. "
                "Give every row a group."
            )
        ids[name] = hashlib.blake2b(tidy(str(name)).encode(), digest_size=8).digest()
    return np.frombuffer(b"".join(map(ids.__getitem__, names)), "<i8")


def check_weights(source: Source, block: FileBlock, weights: np.ndarray) -> np.ndarray:
    is_unusable = ~((weights >= 0) & np.isfinite(weights))
    if is_unusable.any():
        row = int(is_unusable.argmax())
        found = "missing" if np.isnan(weights[row]) else weights[row]
        raise ValueError(
            f"{source.where(block, row)}: the weight is {found}. Give every row a number from 0 up."
        )
    return weights
