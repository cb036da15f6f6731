"""JSON Lines. A nested object's fields become columns such as "card.country".

PyArrow parses the lines, since the `json` module is much slower.
"""

import json
import re
from bisect import bisect_left
from collections.abc import Iterator
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from fastelm._data.numbers import LONG
from .cells import Notation
from .source import ReadOptions, Wanted, check_columns, refusal
from .text import Cells, Header, LineReader, Spool, TextSource

_SAFE_DEPTH = 500
_TEXT_OR_BARE = re.compile(rb'("(?:[^"\\]++|\\.)*+")|-?\d[\d.eE+-]*|true|false|NaN|-?Infinity')


class JsonLinesSource(TextSource):
    """The whole file is parsed as it is opened, since any line may bring a new column."""

    format, settled_by = "JSON Lines", ("decimal", "encoding")

    def __init__(self, file: TextIO, name: str, options: ReadOptions) -> None:
        self.name, self._spool, reader = name, Spool(), LineReader(file, name)
        columns: dict[str, None] = {}
        start, last = 1, []
        while text := reader.read(2 * self.block_bytes):
            lines = {n: line for n, line in enumerate(text.split("\n"), start) if line.strip()}
            start = reader.n_lines + 1
            if not lines:
                continue
            table = self._parse_lines([*lines.values()], [*lines])
            if not columns:  # the default target is the first line's last key
                last = _flatten(_read([next(iter(lines.values()))])).column_names[-1:]
            columns |= dict.fromkeys(table.column_names)
            check_columns(name, columns)
            # Floats lose how they were written, which matters if they turn out to be ids.
            has_floats = any(map(pa.types.is_floating, table.schema.types))
            texts = pa.array(lines.values()) if has_floats else pa.nulls(len(table))
            self._spool.append(
                pa.table([[*lines], texts, *table.columns], ["", "", *table.schema.names])
            )
        if not columns:
            raise ValueError(f"{name} is empty.")
        header = Header(sorted(columns, key=last.__contains__), -1)
        super().__init__(name, header, Notation(options, []), options)

    def _parse_lines(self, lines: list[str], numbers: list[int]) -> pa.Table:
        if isinstance(table := _read(lines), str):
            is_one_value = numbers == [1] and "[]" in table  # PyArrow's path into a list
            if is_one_value or (numbers[0] == 1 and lines[0].rstrip()[-1] in "{["):
                raise refusal(self.name, "a JSON document")
            # PyArrow seldom says where, so find the fewest lines that fail.
            counts = range(1, len(lines) + 1)
            at = bisect_left(counts, True, key=lambda n: isinstance(_read(lines[:n]), str))
            problem = re.sub(r"^JSON parse error: |\.? in row \d+$", "", _read(lines[: at + 1]))
            raise ValueError(
                f"{self.where(numbers[at])}: {problem}. Each line must be one JSON object, "
                "and no column may mix single values with lists or objects."
            )
        if numbers == [1] and any(map(pa.types.is_nested, table.schema.types)):
            leaves = _flatten(table).schema  # columns as objects or lists, or a list of all rows
            if all(map(pa.types.is_nested, table.schema.types)) or _holds_rows(leaves):
                raise refusal(self.name, "a JSON document")
        table = _flatten(table)
        if len(set(names := table.column_names)) < len(names):
            raise ValueError(f"{self.name} has two columns named {max(names, key=names.count)!r}.")
        return table

    def _cells(self, wanted: Wanted) -> Iterator[Cells]:
        needed = set(wanted.columns)
        for table in self._spool.tables():
            lines, texts = table[0].to_numpy(), table[1]
            columns = zip(table.column_names[2:], table.columns[2:], strict=True)
            values = {name: column for name, column in columns if name in needed}
            if inexact := [name for name in values if _needs_digits(name, values[name], wanted)]:
                as_written = _flatten(_parse(_quoted("\n".join(texts.to_pylist()).encode())))
                values |= {name: as_written[name] for name in inexact}
            cells = {
                name: self._as_text(name, own.combine_chunks()) for name, own in values.items()
            }
            blank = pa.repeat("", len(lines))
            yield [cells.get(name, blank) for name in self._header.names], lines

    def _as_text(self, name: str, values: pa.Array) -> pa.Array:
        if pa.types.is_nested(values.type):
            raise ValueError(
                f"{self.name}: column {name!r} holds lists. Leave it out with --ignore."
            )
        text = values.cast(pa.string())
        if pa.types.is_floating(values.type):  # only text can have had decimal commas
            text = pc.replace_substring(text, ".", self._notation.decimal)
        return text.fill_null("")


def _needs_digits(name: str, values: pa.ChunkedArray, wanted: Wanted) -> bool:
    """Whether floats stand for names, or for whole numbers that a float can't tell apart."""
    if not pa.types.is_floating(values.type):
        return False
    if name in wanted.verbatim or (
        name in wanted.features and wanted.features[name].kind == "category"
    ):
        return True
    sizes = np.abs(values.to_numpy())
    return bool((sizes >= LONG).any() and not (np.modf(sizes)[0] > 0).any())


def _quoted(content: bytes) -> bytes:
    """With every number and boolean as text."""
    return _TEXT_OR_BARE.sub(lambda found: found[1] or b'"%b"' % found[0], content)


def _read(lines: list[str]) -> pa.Table | str:
    """The rows, or else what is wrong with them."""
    if not all(line.lstrip().startswith("{") and line.rstrip().endswith("}") for line in lines):
        return "this is not a whole object"
    if any(map(_is_too_deep, lines)):
        return "this is nested too deeply"
    table = _parse(content := "\n".join(lines).encode())
    if isinstance(table, str):
        # A column may mix numbers with words such as "NA", and Python writes a bare NaN. In quotes
        # they all have one type, and are then judged as a CSV's cells are.
        table = _parse(_quoted(content))
    return table if isinstance(table, str) or len(table) == len(lines) else "this is not one object"


def _parse(content: bytes, schema: pa.Schema | None = None) -> pa.Table | str:
    try:
        table = pyarrow.json.read_json(
            pa.BufferReader(content),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(content) + 1),
            pyarrow.json.ParseOptions(explicit_schema=schema),
        )
    except pa.ArrowInvalid as error:
        return str(error)
    # PyArrow turns text into timestamps unasked, and drops their offsets from UTC.
    as_written = pa.schema(_without_timestamps(pa.struct(table.schema)))
    return table if as_written == table.schema else _parse(content, as_written)


def _is_too_deep(line: str) -> bool:
    """Such a line may overflow PyArrow's stack, where Python's parser stops."""
    try:
        if len(line) > _SAFE_DEPTH and line.count("{") + line.count("[") > _SAFE_DEPTH:
            json.loads(line)
    except (RecursionError, ValueError) as error:
        return isinstance(error, RecursionError)
    return False


def _without_timestamps(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_without_timestamps(field.type)) for field in kind])
    return pa.string() if pa.types.is_timestamp(kind) else kind


def _flatten(table: pa.Table) -> pa.Table:
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    return table


def _holds_rows(schema: pa.Schema) -> bool:
    return any(pa.types.is_list(t) and pa.types.is_nested(t.value_type) for t in schema.types)
