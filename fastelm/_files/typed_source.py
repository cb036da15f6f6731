"""Tables whose columns have Arrow types, read again from disk for each pass."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastelm._data.arrow_types import plain_column, plain_type
from fastelm._data.spelling import Markers, level_text
from fastelm._data.tables import StreamedTable
from .csv_cells import trim
from .dates import DateParser
from .source import FileBlock, ReadOptions, Source, Wanted
from .tables import to_array
from .totals import refusing_totals

_BLOCK_CELLS = 1 << 19
_MAX_BLOCK_ROWS = 1 << 16


class TypedSource(Source):
    place_name = "row"

    def __init__(self, name: str, schema: pa.Schema, n_rows: int, options: ReadOptions) -> None:
        self.name, self.columns, self.markers = name, schema.names, Markers(options.missing)
        self._schema, self._n_rows = schema, n_rows
        for column, count in Counter(self.columns).most_common(1):
            if count > 1:
                raise ValueError(f"{name} has several columns named {column!r}. Rename one.")
        index = (schema.pandas_metadata or {}).get("index_columns", [])
        self.inputs = [column for column in self.columns if column not in index]

    @abstractmethod
    def _batches(self, names: list[str], n_rows: int) -> Iterator[pa.RecordBatch]:
        """These columns, at most so many rows at a time."""

    def blocks(self, wanted: Wanted) -> Iterator[FileBlock]:
        return refusing_totals(self, wanted, self._blocks(wanted))

    def _blocks(self, wanted: Wanted) -> Iterator[FileBlock]:
        names = [*wanted.features, *wanted.verbatim, *([wanted.weight] if wanted.weight else [])]
        names += wanted.targets
        for name in wanted.verbatim:
            if pa.types.is_nested(kind := self.arrow_type(name)):
                raise ValueError(
                    f"{self.name}: column {name!r} must hold single values, not {kind}."
                )
        start, parsers = 1, self._date_parsers(wanted)
        names = list(dict.fromkeys(names))
        n_rows = min(_MAX_BLOCK_ROWS, max(256, _BLOCK_CELLS // len(names)))
        fields = {name: self._schema.field(name) for name in names}
        for stored in self._batches(names, n_rows):
            batch = pa.record_batch([plain_column(fields[n], stored[n]) for n in names], names)
            rows = np.arange(start, start + len(batch))
            verbatim = {name: batch[name].to_pylist() for name in wanted.verbatim}
            if self.markers.words:
                batch = pa.record_batch([*map(self._unmarked, batch.columns)], batch.schema.names)
            dates = {
                name: parser.parse(trim(batch[name].cast(pa.string())), rows)
                for name, parser in parsers.items()
            }
            yield FileBlock(
                self._features(batch, wanted, dates),
                verbatim,
                self._array(batch, [wanted.weight])[:, 0] if wanted.weight else None,
                rows,
                [self._array(batch, [name])[:, 0] for name in wanted.targets],
            )
            start += len(batch)

    def scan(self, wanted: Wanted, visit: Callable[[FileBlock], None]) -> Any:
        for block in self.blocks(replace(wanted, features={}, dates={})):
            visit(block)
        features = replace(wanted, verbatim=(), weight=None, targets=())
        return StreamedTable(lambda: (block.X for block in self._blocks(features)), self._n_rows)

    def arrow_type(self, column: str) -> Any:
        if (field := self._schema.field(column)).type == pa.uuid():
            return field.type  # its values come as text, and an id is written back as it was stored
        kind = plain_type(field)
        return kind.value_type if pa.types.is_dictionary(kind) else kind

    def _date_parsers(self, wanted: Wanted) -> dict[str, DateParser]:
        """For the date columns that the file stores as text, or as numbers such as 20241231."""
        parsers = {}
        for name, format in wanted.dates.items():
            kind = self.arrow_type(name)
            if pa.types.is_nested(kind):
                raise ValueError(f"{self.name}: column {name!r} must hold dates, not {kind}.")
            if not pa.types.is_temporal(kind):
                parsers[name] = DateParser(f"{self.name}, row", name, format)
        return parsers

    def _features(self, batch: pa.RecordBatch, wanted: Wanted, dates: dict[str, pa.Array]) -> Any:
        if wanted.as_array:
            return self._array(batch, list(wanted.features))
        return pa.table(
            {
                name: _as_category(batch[name]) if kind == "category" else batch[name]
                for name, kind in wanted.features.items()
            }
            | dates
        )

    def _array(self, batch: pa.RecordBatch, names: list[str]) -> np.ndarray:
        return to_array(batch.select(names), self.name)

    def _unmarked(self, column: pa.Array) -> pa.Array:
        """The column, with no value wherever it has one of the words of --missing."""
        kind = column.type
        if pa.types.is_temporal(kind) or pa.types.is_nested(kind):
            return column
        if pa.types.is_integer(kind) or pa.types.is_floating(kind):
            numbers = column.cast(pa.float64(), safe=False)
            is_marked = pc.is_in(numbers, pa.array(self.markers.numbers))
        else:
            column = column if pa.types.is_dictionary(kind) else _widened(column)
            encoded = column.dictionary_encode()
            marked = [self.markers.covers(level_text(v)) for v in encoded.dictionary.to_pylist()]
            is_marked = pa.array(marked, pa.bool_()).take(encoded.indices)
        return column.take(pa.array(np.arange(len(column)), mask=np.array(is_marked, bool)))


def _as_category(column: pa.Array) -> pa.Array:
    if pa.types.is_temporal(column.type):
        column = column.cast(pa.string())
    is_number = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
    if is_number or pa.types.is_decimal(column.type) or "string" in str(column.type).split("<")[0]:
        return _widened(column).dictionary_encode()
    return column


def _widened(column: pa.Array) -> pa.Array:
    """In a type that Arrow can make a dictionary of."""
    kind = column.type
    if pa.types.is_decimal(kind) and kind.bit_width < 128:
        return column.cast(pa.decimal128(kind.precision, kind.scale))
    return column.cast(pa.float32()) if pa.types.is_float16(kind) else column
