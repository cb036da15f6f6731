"""Parquet files, read again from disk for each pass."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fastelm._data.tables import StreamedTable
from .csv_cells import trim
from .dates import DateParser
from .source import FileBlock, Source, Wanted
from .tables import to_array

_BLOCK_CELLS = 1 << 19
_MAX_BLOCK_ROWS = 1 << 16
_BUFFER_BYTES = 1 << 16  # for each column; without it, a whole row group is read at once


class ParquetSource(Source):
    place_name = "row"

    def __init__(self, name: str) -> None:
        if not os.path.isfile(name):
            raise ValueError(f"{name}: Parquet can't be read from a pipe. Save it to a file.")
        self.name = name
        with self._open() as file:
            self._schema, self._n_rows = file.schema_arrow, file.metadata.num_rows
        self.columns = self._schema.names
        if len(set(self.columns)) < len(self.columns):
            repeated = max(self.columns, key=self.columns.count)
            raise ValueError(f"{name} has several columns named {repeated!r}. Rename one.")
        index = (self._schema.pandas_metadata or {}).get("index_columns", [])
        self.inputs = [column for column in self.columns if column not in index]

    def blocks(self, wanted: Wanted) -> Iterator[FileBlock]:
        names = [*wanted.features, *wanted.verbatim, *([wanted.weight] if wanted.weight else [])]
        for name in wanted.verbatim:
            if pa.types.is_nested(kind := self.arrow_type(name)):
                raise ValueError(
                    f"{self.name}: column {name!r} must hold single values, not {kind}."
                )
        start, parsers = 1, self._date_parsers(wanted)
        for batch in self._batches(list(dict.fromkeys(names))):
            rows = np.arange(start, start + len(batch))
            dates = {
                name: parser.parse(trim(batch[name].cast(pa.string())), rows)
                for name, parser in parsers.items()
            }
            yield FileBlock(
                self._features(batch, wanted, dates),
                {name: batch[name].to_pylist() for name in wanted.verbatim},
                self._array(batch, [wanted.weight])[:, 0] if wanted.weight else None,
                rows,
            )
            start += len(batch)

    def scan(self, wanted: Wanted, visit: Callable[[FileBlock], None]) -> Any:
        for block in self.blocks(replace(wanted, features={}, dates={})):
            visit(block)
        features = replace(wanted, verbatim=(), weight=None)
        return StreamedTable(lambda: (block.X for block in self.blocks(features)), self._n_rows)

    def arrow_type(self, column: str) -> Any:
        kind = self._schema.field(column).type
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

    def _batches(self, names: list[str]) -> Iterator[pa.RecordBatch]:
        n_rows = min(_MAX_BLOCK_ROWS, max(256, _BLOCK_CELLS // len(names)))
        with self._open() as file:
            # Asked for all row groups at once, the reader keeps some memory from each.
            for group in range(file.num_row_groups):
                yield from file.iter_batches(n_rows, [group], names, use_threads=False)

    @contextmanager
    def _open(self) -> Iterator[pq.ParquetFile]:
        try:
            with (
                pa.OSFile(self.name) as raw,
                pq.ParquetFile(raw, buffer_size=_BUFFER_BYTES, pre_buffer=False) as file,
            ):
                yield file
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError, OSError) as error:
            raise ValueError(f"{self.name} can't be read as Parquet: {error}") from None


def _as_category(column: pa.Array) -> pa.Array:
    if pa.types.is_temporal(column.type):
        return column.cast(pa.string())
    is_number = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
    return column.dictionary_encode() if is_number or pa.types.is_decimal(column.type) else column
