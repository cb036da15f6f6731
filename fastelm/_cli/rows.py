"""Read a file for a fitted model that goes over it with labels, or more than once."""

import re
import warnings
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any, Literal, NamedTuple

import numpy as np

from fastelm import Model, MultiLabelModel, RegressionModel
from fastelm._api.inspection import input_columns, needed_columns, target_columns
from fastelm._api.load import AnyModel
from fastelm._base.labels import show
from fastelm._data.known_classes import match_classes
from fastelm._data.spelling import tidy
from fastelm._data.tables import StreamedTable
from fastelm._files import FileBlock, Source
from fastelm._files.arff_source import ArffSource
from .columns import find_column, find_columns
from .dates import find_dates
from .exits import UsageError
from .model_columns import model_input, open_for, wanted_by
from .output import row_counter
from .targets import NumberColumns, name_targets, named_targets
from .times import TimeColumn
from .training import check_weights

Labels = Literal["needed", "optional", "unused"]
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,17})(\.0)?|-?(0|[1-9][0-9]{0,6})\.[0-9]{0,7}[1-9]")


class Rows(NamedTuple):
    model: Any  # with any further words of --missing
    name: str
    n_rows: int
    targets: list[str]
    is_guessed: bool  # no flag, file or model names the targets
    X: Any
    y: Any
    weights: np.ndarray | None
    segments: np.ndarray | None

    @property
    def heading(self) -> str:
        labels = name_targets(self.targets) if self.targets else "no labels"
        return f"{self.name}: {self.n_rows:,} rows, {labels}"


@contextmanager
def read_rows(model: AnyModel, arguments: Namespace, labels: Labels) -> Iterator[Rows]:
    """X is kept in a temporary file, which lasts as long as the `with` statement."""
    with open_for(model, arguments) as (model, source), ExitStack() as stack:
        weight, by = (find_column(source, arguments, role) for role in ("weight", "by"))
        targets = _find_targets(model, source, arguments, {weight, by}, labels)
        known = _target_reader(model, source, targets, labels)
        numbers = tuple(targets) if isinstance(known, NumberColumns) else ()
        segments = _segment_column(model, source, arguments, by) if by else None
        own_dates = [by] if by and isinstance(segments, TimeColumn) else []
        verbatim = tuple(dict.fromkeys(filter(None, [*([] if numbers else targets), by])))
        wanted = wanted_by(model, source, arguments, verbatim, weight, own_dates, numbers)
        if clash := [name for name in targets if name in wanted.features]:
            raise UsageError(f"{clash[0]!r} can't be the target, since the model reads it.")
        weights: list[np.ndarray] = []
        n_rows = 0

        def blocks() -> Iterator[Any]:
            nonlocal n_rows
            with row_counter("reading") as count:
                for block in source.blocks(wanted):
                    for column in known, segments:
                        if column is not None:
                            column.add(block)
                    if block.weights is not None:
                        weights.append(check_weights(source, block, block.weights))
                    n_rows += len(block.places)
                    count(len(block.places))
                    yield model_input(model, source, block)

        # An ARFF file is one block in memory, and needs no PyArrow.
        (X,) = blocks() if isinstance(source, ArffSource) else [_spooled(blocks(), stack)]
        if n_rows == 0:
            raise ValueError(f"{source.name} has no rows.")
        y, values = (None if own is None else own.finish() for own in (known, segments))
        all_weights = np.concatenate(weights) if weights else None
        is_guessed = bool(
            targets and not (arguments.target or source.target or target_columns(model))
        )
        # A wrong guess at classes fails, but any numbers pass. Commands that save warn as they do.
        if is_guessed and numbers and arguments.command in ("assess", "report"):
            guess = f"The model doesn't know its columns of y, so the {name_targets(targets)}"
            warnings.warn(f"{guess} is a guess. Give --target.", stacklevel=1)
        yield Rows(model, source.name, n_rows, targets, is_guessed, X, y, all_weights, values)


def _spooled(blocks: Iterator[Any], stack: ExitStack) -> StreamedTable:
    import pyarrow as pa

    from fastelm._files.spool import Spool

    spool = stack.enter_context(closing(Spool()))
    for X in blocks:
        is_array = isinstance(X, np.ndarray)
        spool.append(pa.table(list(X.T), list(map(str, range(X.shape[1])))) if is_array else X)
    return StreamedTable(spool.tables, spool.n_rows)


def _find_targets(
    model: AnyModel, source: Source, arguments: Namespace, taken: set[str | None], labels: Labels
) -> list[str]:
    """The named columns; or those of the fit; or else the last that have no other use."""
    if labels == "unused" or getattr(arguments, "unlabelled", False):
        return []
    remembered, width = target_columns(model), _y_width(model)
    named, declared = named_targets(source, arguments), [source.target] * (width == 1)
    ignored = find_columns(source, arguments.ignore, "--ignore")
    expected = {tidy(name).casefold() for name in named or [*filter(None, declared)] or remembered}
    if clash := [name for name in ignored if tidy(name).casefold() in expected]:
        if named or labels == "needed":
            raise UsageError(f"--ignore names {clash[0]!r}, which holds the labels.")
        return []
    if named:
        if len(named) != width:
            raise UsageError(
                f"--target names {len(named)} columns, but the model predicts {width}."
            )
        folded = {tidy(name).casefold(): name for name in named}
        matched = [folded.get(tidy(name).casefold(), "") for name in remembered]
        return matched if sorted(matched) == sorted(named) else named
    if source.target and width == 1:
        return [source.target]
    skipped = [*ignored, *find_columns(source, arguments.id, "--id")]
    if set(remembered) & set(skipped) and labels == "optional":
        return []
    if remembered:
        try:
            return [source.find(name, "the model was fitted to predict") for name in remembered]
        except ValueError as error:
            if labels == "optional":
                return []
            raise ValueError(f"{error} Name the labels' column with --target.") from None
    needed = (source.find(name, "the model needs") for name in needed_columns(model))
    taken = {*taken, *skipped, *needed, *input_columns(model)}
    free = [name for name in source.inputs if name not in taken]
    if len(free) >= width + (model.n_features if model.feature_names is None else 0):
        return free[-width:]
    if labels == "needed":
        raise ValueError(f"{source.name} has no column left for the labels, which this needs.")
    return []


def _y_width(model: AnyModel) -> int:
    if isinstance(model, MultiLabelModel):
        return len(model.labels)
    return len(model.targets) if isinstance(model, RegressionModel) else 1


def _target_reader(
    model: AnyModel, source: Source, targets: list[str], labels: Labels
) -> "_KnownLabels | NumberColumns | None":
    if not targets:
        return None
    if isinstance(model, Model):
        return _KnownLabels(source, targets[0], model, labels)
    return NumberColumns(source, targets, are_labels=isinstance(model, MultiLabelModel))


class _KnownLabels:
    """Gathers the target column as the model's own classes, at two bytes a row until the end."""

    def __init__(self, source: Source, column: str, model: Model, labels: Labels) -> None:
        self._source, self._column, self._classes = source, column, model.classes
        self._advice = "Correct the row, or name another column with --target"
        self._advice += ", or pass --unlabelled." if labels == "optional" else "."
        self._codes: dict[Any, int] = {}
        self._blocks: list[np.ndarray] = []

    def add(self, block: FileBlock) -> None:
        cells = block.verbatim[self._column]
        for cell in dict.fromkeys(cells):
            if cell not in self._codes:
                self._codes[cell] = self._code(cell, self._source.where(block, cells.index(cell)))
        self._blocks.append(np.fromiter(map(self._codes.__getitem__, cells), np.int16, len(cells)))

    def finish(self) -> np.ndarray:
        # An object array shares its strings, where a text array would pad a copy for each row.
        classes = self._classes.astype(object) if self._classes.dtype.kind == "U" else self._classes
        return classes[np.concatenate(self._blocks)]

    def _code(self, cell: Any, place: str) -> int:
        problem = "has no value"
        if cell is not None and cell == cell:
            label = tidy(cell) if self._source.is_text else cell
            if (code := match_classes(np.array([label], object), self._classes)[0]) >= 0:
                return int(code)
            problem = f"has {cell!r:.40}, but the model's classes are {show(self._classes)}"
        raise ValueError(f"{place}: the target {self._column!r} {problem}. {self._advice}")


class _Segments:
    """Gathers a column whose values name segments."""

    def __init__(self, source: Source, column: str) -> None:
        self._source, self._column = source, column
        self._codes: dict[Any, int] = {}
        self._blocks: list[np.ndarray] = []

    def add(self, block: FileBlock) -> None:
        cells = (cell if cell == cell else None for cell in block.verbatim[self._column])
        codes = [self._codes.setdefault(cell, len(self._codes)) for cell in cells]
        self._blocks.append(np.array(codes, np.int32))

    def finish(self) -> np.ndarray:
        keys = [None if k is None or self._source.means_missing(k) else k for k in self._codes]
        if self._source.is_text:
            keys = [key and tidy(key) for key in keys]
            # As numbers, month 10 comes after month 9. Text such as 007 must stay as it is.
            if all(key is None or _PLAIN_NUMBER.fullmatch(key) for key in keys):
                keys = [key and _as_number(key) for key in keys]
        return np.fromiter(keys, object, len(keys))[np.concatenate(self._blocks)]


def _as_number(text: str) -> int | float:
    whole, _, fraction = text.partition(".")
    return int(whole) if fraction in ("", "0") else float(text)


def _segment_column(
    model: AnyModel, source: Source, arguments: Namespace, by: str
) -> TimeColumn | _Segments:
    if arguments.period is None:
        return _Segments(source, by)
    known = needed_columns(model).items()
    formats = {source.find(name, "the model needs"): own.date_format for name, own in known}
    format = (formats | find_dates(source, arguments)).get(by)
    return TimeColumn(source, by, format, "--by", arguments.decimal)
