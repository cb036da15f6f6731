"""Parquet files, folders of Parquet parts, and Feather files: tables whose columns have types.

They need no parsing, so they are read again from disk for each pass.
"""

import os
import re
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from fastelm._data.arrow_types import plain_column, plain_type
from fastelm._data.spelling import level_text
from fastelm._data.tables import StreamedTable
from .cells import as_floats, trim
from .source import Block, DateParser, Distinct, ReadOptions, Source, Wanted, refusal
from .totals import refusing_totals

_BUFFER_BYTES = 1 << 16  # for each column; without it, a whole row group is read at once
_NO_KEY = "__HIVE_DEFAULT_PARTITION__"
_KEY_TYPES = {
    r"-?(0|[1-9][0-9]*)": pa.int64(),  # store=007 is no number
    r"-?(0|[1-9][0-9]*)(\.[0-9]+)?(e[+-][0-9]+|E-[0-9]+)?|nan|NaN": pa.float64(),
    r"(?i)true|false": pa.bool_(),
}
# Beside these, a folder also holds parts that were deleted or replaced.
_TABLE_LOGS = {"_delta_log": "a Delta Lake table", ".hoodie": "a Hudi table"}


class _TypedSource(Source):
    place_name = "row"

    def __init__(self, name: str, schema: pa.Schema, options: ReadOptions) -> None:
        super().__init__(name, schema.names, options)
        index = (schema.pandas_metadata or {}).get("index_columns", [])
        self.index = [column for column in self.columns if column in index]
        self.inputs = [column for column in self.columns if column not in index]
        self._schema = schema

    @abstractmethod
    def _batches(self, names: list[str], n_rows: int) -> Iterator[pa.RecordBatch]:
        """These columns, at most so many rows at a time."""

    def blocks(self, wanted: Wanted) -> Iterator[Block]:
        return refusing_totals(self, wanted, self._blocks(wanted))

    def scan(self, wanted: Wanted, visit: Callable[[Block], None]) -> Any:
        n_rows, features = 0, wanted._replace(verbatim=(), numbers=())
        # A fit always has a target to show rows of totals, so this pass can skip its features.
        for block in self.blocks(wanted if wanted.for_model else wanted._replace(features={})):
            visit(block)
            n_rows += len(block.places)
        return StreamedTable(lambda: (block.X for block in self._blocks(features)), n_rows)

    def arrow_type(self, column: str) -> Any:
        if (field := self._schema.field(column)).type == pa.uuid():
            return field.type  # its values come as text, and an id is written back as it was stored
        kind = plain_type(field)
        return kind.value_type if pa.types.is_dictionary(kind) else kind

    def _blocks(self, wanted: Wanted) -> Iterator[Block]:
        dates = {name: own.date_format for name, own in wanted.features.items() if own.is_date}
        for name in *wanted.verbatim, *dates:
            if pa.types.is_nested(kind := self.arrow_type(name)):
                raise ValueError(
                    f"{self.name}: column {name!r} must hold single values, not {kind}."
                )
        parsers = {  # for dates that are stored as text, or as numbers such as 20241231
            name: DateParser(self, name, format)
            for name, format in dates.items()
            if not pa.types.is_temporal(self.arrow_type(name))
        }
        fields = {name: self._schema.field(name) for name in wanted.columns}
        start, n_rows = 1, max(256, self.block_bytes // max(32, 4 * len(fields)))
        for batch in self._batches(list(fields), n_rows):
            places, start = np.arange(start, start + len(batch)), start + len(batch)
            columns = {name: plain_column(field, batch[name]) for name, field in fields.items()}
            verbatim = {
                name: Distinct.of_arrow(_hashable(columns[name])) for name in wanted.verbatim
            }
            if self.markers.words:
                columns = {name: self._unmarked(values) for name, values in columns.items()}
            X = {}
            for name, feature in wanted.features.items():
                values = columns[name]
                if name in parsers:
                    values = parsers[name](trim(values.cast(pa.string())), places)
                elif feature.kind == "category":
                    values = _as_category(values)
                X[feature.name] = as_floats(self, name, values) if wanted.as_array else values
            yield Block(pa.table(X), places, verbatim, partial(self._numbers, columns))

    def _numbers(self, columns: dict[str, pa.Array], name: str) -> np.ndarray:
        return as_floats(self, name, columns[name]).to_numpy(zero_copy_only=False)

    def _unmarked(self, column: pa.Array) -> pa.Array:
        """The column, with no value wherever it has one of the words of --missing."""
        kind = column.type
        if pa.types.is_temporal(kind) or pa.types.is_nested(kind):
            return column
        if pa.types.is_integer(kind) or pa.types.is_floating(kind):
            numbers = column.cast(pa.float64(), safe=False)
            is_marked = np.array(pc.is_in(numbers, pa.array(self.markers.numbers)))
        else:
            cells = Distinct.of_arrow(_hashable(column))
            marked = [self.markers.covers(level_text(value)) for value in cells.values]
            is_marked = np.array(marked, bool)[cells.codes]
        return column.take(pa.array(np.arange(len(column)), mask=is_marked))


def _as_category(column: pa.Array) -> pa.Array:
    if pa.types.is_temporal(column.type):
        column = column.cast(pa.string())
    is_number = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
    if is_number or pa.types.is_decimal(column.type) or "string" in str(column.type).split("<")[0]:
        return _hashable(column).dictionary_encode()
    return column


def _hashable(column: pa.Array) -> pa.Array:
    """In a type that Arrow can make a dictionary of."""
    if pa.types.is_dictionary(kind := column.type):
        return _hashable(column.dictionary_decode())
    if pa.types.is_decimal(kind) and kind.bit_width < 128:
        return column.cast(pa.decimal128(kind.precision, kind.scale))
    if pa.types.is_null(kind):
        return column.cast(pa.string())
    return column.cast(pa.float32()) if pa.types.is_float16(kind) else column


class ParquetSource(_TypedSource):
    format = "Parquet"

    def __init__(self, name: str, options: ReadOptions) -> None:
        self._parts, keys = _find_parts(name) if os.path.isdir(name) else ({name: {}}, [])
        schemas = {}
        for path in self._parts:
            with _open_parquet(path) as file:
                schemas[path] = _schema_of_part(file) if len(self._parts) > 1 else file.schema_arrow
        schema = _common_schema(name, schemas)
        self.has_column_order = not keys  # the target may be one of them
        fields = [*(key for key in keys if key.name not in schema.names), *schema]
        super().__init__(name, pa.schema(fields, schema.metadata), options)

    def _batches(self, names: list[str], n_rows: int) -> Iterator[pa.RecordBatch]:
        schema = pa.schema(map(self._schema.field, names))
        for path, keys in self._parts.items():
            with _open_parquet(path) as file:
                stored = set(file.schema_arrow.names).intersection(names)
                # Asked for all row groups at once, the reader keeps some memory from each.
                for group in range(file.num_row_groups):
                    for batch in file.iter_batches(n_rows, [group], stored, use_threads=False):
                        columns = [
                            batch[field.name]
                            if field.name in stored and batch[field.name].null_count < len(batch)
                            else _filled(field.type, keys.get(field.name), len(batch))
                            for field in schema
                        ]
                        yield pa.record_batch(columns, names).cast(schema)


def _filled(kind: pa.DataType, value: Any, n_rows: int) -> pa.Array:
    return pa.nulls(n_rows, kind) if value is None else pa.repeat(value, n_rows)


def _find_parts(folder: str) -> tuple[dict[str, dict[str, Any]], list[pa.Field]]:
    """Each part with the values in its folders' names, such as year=2024; and those columns."""
    import pyarrow.dataset as ds

    for log, format in _TABLE_LOGS.items():
        if os.path.exists(os.path.join(folder, log)):
            raise refusal(folder, format)
    with _reading(folder, "a folder of Parquet parts"):
        paths = sorted(ds.dataset(folder, format="parquet").files, key=_natural_order)
    if not paths:
        raise ValueError(f"{folder} is a folder with no Parquet files in it.")
    parts = {
        path: _keys_in(Path(path).absolute().relative_to(Path(folder).absolute())) for path in paths
    }
    fields = []
    for name in dict.fromkeys(name for keys in parts.values() for name in keys):
        values = _key_values([keys.get(name) for keys in parts.values()])
        fields.append(pa.field(name, values.type))
        for keys, value in zip(parts.values(), values.to_pylist(), strict=True):
            keys[name] = value
    return parts, fields


def _keys_in(path: Path) -> dict[str, Any]:
    pairs = (map(unquote, name.split("=", 1)) for name in path.parent.parts if "=" in name)
    return {key: None if text == _NO_KEY else text for key, text in pairs}


def _key_values(texts: list[str | None]) -> pa.Array:
    """In the type that the column had before it became folders' names."""
    values = pa.array(texts, pa.string())
    for pattern, kind in _KEY_TYPES.items():
        if all(re.fullmatch(pattern, text) for text in texts if text is not None):
            with suppress(pa.ArrowInvalid):
                typed = values.cast(kind)
                if len(typed.unique()) == len(values.unique()):  # unlike versions 1.1 and 1.10
                    return typed
            break
    return values


def _natural_order(path: str) -> str:
    """Puts part.2 before part.10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(40), path)


def _schema_of_part(file: pq.ParquetFile) -> pa.Schema:
    """Less what pandas varies between parts: its index, categories, and an empty column's type."""
    groups = map(file.metadata.row_group, range(file.num_row_groups))
    n_nulls: Counter[str] = Counter()
    for column in (group.column(at) for group in groups for at in range(group.num_columns)):
        n_nulls[column.path_in_schema] += getattr(column.statistics, "null_count", 0) or 0
    fields = []
    for field in file.schema_arrow:
        if pa.types.is_floating(field.type) and n_nulls[field.name] == file.metadata.num_rows:
            field = field.with_type(pa.null())
        elif pa.types.is_dictionary(field.type) and "string" in str(field.type.value_type):
            field = field.with_type(field.type.value_type)
        fields += [] if field.name.startswith("__index_level_") else [field]
    return pa.schema(fields, file.schema_arrow.metadata)


def _common_schema(folder: str, schemas: dict[str, pa.Schema]) -> pa.Schema:
    (first_path, first), *others = schemas.items()
    for path, schema in others:
        if odd := set(schema.names) ^ set(first.names):
            raise ValueError(f"Only one of {first_path} and {path} has a column {min(odd)!r}.")
    with _reading(folder, "one table"):
        return (
            pa.unify_schemas([*schemas.values()], promote_options="permissive") if others else first
        )


@contextmanager
def _open_parquet(path: str) -> Iterator[pq.ParquetFile]:
    options: dict[str, Any] = dict(buffer_size=_BUFFER_BYTES, pre_buffer=False)
    # In nanoseconds, the INT96 times of Spark and Hive would wrap around outside 1677 to 2262.
    options |= dict(page_checksum_verification=True, coerce_int96_timestamp_unit="us")
    with _reading(path, "Parquet"), pa.OSFile(path) as raw, pq.ParquetFile(raw, **options) as file:
        yield file


class FeatherSource(_TypedSource):
    format = "Feather"

    def __init__(self, name: str, options: ReadOptions) -> None:
        with _reading(name, "Feather"), pa.OSFile(name) as raw:
            schema = pa.ipc.open_file(raw).schema
        super().__init__(name, schema, options)

    def _batches(self, names: list[str], n_rows: int) -> Iterator[pa.RecordBatch]:
        positions = sorted(map(self._schema.get_field_index, names))
        options = pa.ipc.IpcReadOptions(use_threads=False, included_fields=positions)
        with _reading(self.name, "Feather"), pa.OSFile(self.name) as raw:
            file = pa.ipc.open_file(raw, options=options)
            for batch in map(file.get_batch, range(file.num_record_batches)):
                batch.validate(full=True)  # the reader trusts the file's offsets
                for start in range(0, len(batch), n_rows):
                    yield batch.slice(start, n_rows)


@contextmanager
def _reading(name: str, format: str) -> Iterator[None]:
    try:
        yield
    except (MemoryError, PermissionError):
        raise
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"{name} can't be read as {format}: {error}") from None
