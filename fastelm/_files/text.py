"""Tables whose cells are text, so that one table reads alike as CSV, JSON Lines and a workbook.

A format splits its file into cells. This finds the header, has cells.py parse each column, and
keeps the parsed rows in a temporary file for a command that needs several passes.
"""

import re
import tempfile
import threading
import weakref
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from itertools import pairwise
from statistics import multimode
from typing import IO, Any, NamedTuple, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastelm._base.errors import warn
from fastelm._data.spelling import spells_number, tidy
from fastelm._data.tables import StreamedTable
from .cells import GuessingParser, Notation, NumberParser, as_floats, levels, null_where, trim
from .source import (
    MAX_CELL_CHARACTERS,
    Block,
    DateParser,
    Distinct,
    Feature,
    ReadOptions,
    Source,
    Wanted,
    check_columns,
    unpacking,
)
from .totals import refusing_totals

MAX_LINE_CHARACTERS = 1 << 24
_MAX_TITLE_ROWS = 50
_NUMBER = re.compile(r"[+-]?\d+([.,]\d+)?")
_AROUND_A_NAME = ' \t"\ufeff'  # after a later file's byte-order mark, quotes are no longer quotes
_NUMBERED_COLUMNS = 8  # with fewer, a row such as 0, 1, 2 may be data and not the header again

Sample = list[tuple[int, list[str]]]  # the first rows that hold anything, each after its place
Cells = tuple[list[pa.Array], np.ndarray]  # a text array for each column, and each row's place
_Parser = Callable[[pa.Array, np.ndarray], pa.Array]  # takes a column's cells, and their places


class Header(NamedTuple):
    names: list[str]  # "" for a column without one
    line: int  # 0 if the columns are only numbered, and -1 if every row names its own


class TextSource(Source):
    is_text = True

    def __init__(self, name: str, header: Header, notation: Notation, options: ReadOptions) -> None:
        super().__init__(name, list(filter(None, header.names)), options)
        self._header, self._notation = header, notation

    @abstractmethod
    def _cells(self, wanted: Wanted) -> Iterator[Cells]:
        """Blocks of rows, with a column for each in the header. No cell is null."""

    def blocks(self, wanted: Wanted) -> Iterator[Block]:
        return refusing_totals(self, wanted, self._parsed(wanted))

    def scan(self, wanted: Wanted, visit: Callable[[Block], None]) -> Any:
        spool, types = Spool(), {own.name: pa.null() for own in wanted.features.values()}
        for block in self.blocks(wanted):
            visit(block)
            spool.append(block.X)
            # The last block in which a column has any value gives it the type that fits all.
            types |= {own.name: own.type for own in block.X.schema if own.type != pa.null()}
        schema = pa.schema(types)
        return StreamedTable(
            lambda: (own if own.schema == schema else own.cast(schema) for own in spool.tables()),
            spool.n_rows,
        )

    def _parsed(self, wanted: Wanted) -> Iterator[Block]:
        parsers = {name: self._parser(name, own, wanted) for name, own in wanted.features.items()}
        number_parser = cache(partial(self._number_parser, keeps_sign=False))
        names = self._header.names
        unnamed = [] if wanted.for_model else [at for at, name in enumerate(names) if not name]

        def numbers(cells: dict[str, pa.Array], places: np.ndarray, name: str) -> np.ndarray:
            floats = number_parser(name)(cells[name], places).cast(pa.float64())
            return floats.to_numpy(zero_copy_only=False)

        for columns, places in map(self._without_headers, self._cells(wanted)):
            if not len(places):
                continue
            self._check_lengths(columns, places)
            for at in [at for at in unnamed if trim(columns[at]).null_count < len(places)]:
                unnamed.remove(at)
                message = f"{self.name}: column {at + 1} has no name, so it is left out."
                warn(message)
            cells = dict(zip(names, columns, strict=True))
            X = {name: parse(cells[name], places) for name, parse in parsers.items()}
            if wanted.as_array:
                X = {name: as_floats(self, name, values) for name, values in X.items()}
            yield Block(
                pa.table(list(X.values()), [own.name for own in wanted.features.values()]),
                places,
                {name: Distinct.of_arrow(trim(cells[name])) for name in wanted.verbatim},
                cache(partial(numbers, cells, places)),
            )
        for parser in parsers.values():
            if isinstance(parser, GuessingParser):
                parser.check()

    def _parser(self, column: str, feature: Feature, wanted: Wanted) -> _Parser:
        notation = self._notation
        match feature.kind:
            case None:
                return GuessingParser(self, column, notation, self._header.line)
            case "category" if wanted.for_model:
                return lambda cells, _: null_where(pc.equal(cells, ""), cells)
            case "category":
                return lambda cells, _: levels(notation.text(cells)).dictionary_encode()
            case "datetime" | "time":
                dates = DateParser(self, column, feature.date_format)
                return lambda cells, places: dates(notation.text(cells), places)
            case "empty":  # in training, so the model has no use for what it holds now
                return lambda cells, _: notation.numbers(notation.text(cells))[0]
        return self._number_parser(column, keeps_sign=True)

    def _number_parser(self, column: str, keeps_sign: bool) -> NumberParser:
        return NumberParser(self, column, self._notation, self._header.line, keeps_sign)

    def _check_lengths(self, columns: list[pa.Array], places: np.ndarray) -> None:
        for name, cells in zip(self._header.names, columns, strict=True):
            if cells.nbytes > MAX_CELL_CHARACTERS:
                is_long = pc.greater(pc.utf8_length(cells), MAX_CELL_CHARACTERS)
                if is_long.true_count:
                    raise ValueError(
                        f"{self.where(places[pc.index(is_long, True).as_py()])}: a cell of column "
                        f"{name!r} is over the limit of {MAX_CELL_CHARACTERS:,} characters."
                    )

    def _without_headers(self, cells: Cells) -> Cells:
        """Skip the header wherever it comes again, as it does in files joined with `cat`."""
        (columns, places), names = cells, list(map(_bare_name, self.columns))
        has_words = not all(map(spells_number, names))
        if self._header.line < 1 or len(names) < (2 if has_words else _NUMBERED_COLUMNS):
            return cells
        named = [own for own, name in zip(columns, self._header.names, strict=True) if name]
        rows, known = np.arange(len(places)), pa.array(names)
        for column in reversed(named):  # as a rule, one column rules out every row
            bare = pc.utf8_lower(pc.utf8_trim(column.take(rows), _AROUND_A_NAME))
            if not len(rows := rows[pc.is_in(bare, known).to_numpy(zero_copy_only=False)]):
                return cells
        is_data = np.ones(len(places), bool)
        for row in rows.tolist():
            found = [_bare_name(column[row].as_py()) for column in named]
            is_data[row] = found != names
            if is_data[row] and has_words and sorted(found) == sorted(names):
                raise ValueError(
                    f"{self.where(places[row])}: the header comes again, with its columns in "
                    "another order. Give the parts of the file one order."
                )
        return [column.filter(is_data) for column in columns], places[is_data]


def _bare_name(name: str) -> str:
    return tidy(name.strip(_AROUND_A_NAME)).lower()


def find_header(sample: Sample, name: str, given_line: int | None) -> Header:
    """If a line is given, `sample` starts there."""
    if not sample:
        start = f" from line {given_line} on" if (given_line or 0) > 1 else ""
        raise ValueError(f"{name} is empty{start}.")
    line, cells = sample[0]
    check_columns(name, cells)
    if given_line == 0:
        return Header([str(at + 1) for at in range(len(cells))], 0)
    if given_line is None:
        line, cells = _below_titles(sample)
        if not _are_names(cells):
            raise ValueError(
                f"{name}, line {line}: expected column names, found the number "
                f"{next(filter(_NUMBER.fullmatch, cells))}. Give the line of the names with "
                f"--header-line (such as --header-line {line}), or --header-line 0 if there are "
                "none."
            )
    names = list(map(tidy, cells))
    for column, count in Counter(filter(None, names)).most_common(1):
        if count > 1:
            raise ValueError(
                f"{name}, line {line}: {count} columns are named {column!r}. Rename one or, if the "
                "column names are on another line, give it with --header-line."
            )
    return Header(names, line)


def usual_width(sample: Sample) -> int:
    return max(multimode(len(cells) for _, cells in sample), default=0)


def _below_titles(sample: Sample) -> tuple[int, list[str]]:
    """The first row that, unlike a title, has a cell over each column that holds anything."""
    width = usual_width(sample)
    # The first column is let off, because pandas and R write their row numbers without a name.
    used = {at for _, cells in sample for at, cell in enumerate(cells[:width]) if cell and at}
    for line, cells in sample[:_MAX_TITLE_ROWS]:
        if all(at < len(cells) and cells[at] for at in used):
            return line, cells
    return sample[0]


def _are_names(cells: list[str]) -> bool:
    """Names hold no numbers, except a run such as 0, 1, 2 or 2023, 2024, 2025."""
    numbers = list(filter(_NUMBER.fullmatch, cells))
    if len(numbers) < 3 or not all(map(str.isdecimal, numbers)):
        return not numbers
    return all(int(after) == int(before) + 1 for before, after in pairwise(numbers))


class LineReader:
    """Reads whole lines of a file that was opened with errors="surrogateescape"."""

    def __init__(self, file: TextIO, name: str) -> None:
        self._file, self._name, self.n_lines = file, name, 0

    def read(self, size: int) -> str:
        """At least so many characters, until the file ends."""
        with unpacking(self._name):
            text = self._file.read(size) + self._file.readline(MAX_LINE_CHARACTERS + 1)
        if len(text) - text.rfind("\n", 0, -1) - 1 > MAX_LINE_CHARACTERS:
            limit = f"the limit of {MAX_LINE_CHARACTERS:,} characters"
            raise ValueError(f"{self._name} has a line over {limit}.")
        try:
            text.encode()
        except UnicodeEncodeError as error:
            line = self.n_lines + 1 + text.count("\n", 0, error.start)
            raise ValueError(
                f"{self._name}, line {line}: the text is not {self._file.encoding}. Give its "
                "encoding, such as --encoding cp1252 for a file from Excel on Windows."
            ) from None
        self.n_lines += text.count("\n")
        return text


class Spool:
    """Arrow tables in a temporary file, which has no name and so can't be left behind."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(8 * Source.block_bytes)  # noqa: SIM115
        weakref.finalize(self, _discard, self._file)
        self._lock = threading.Lock()  # passes may overlap, and they share the file's position
        self._sizes: list[int] = []
        self.n_rows = 0

    def append(self, table: pa.Table) -> None:
        # Each table is a stream of its own, because their columns' types may differ.
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)
        try:
            self._sizes.append(self._file.write(sink.getvalue()))
            self._file.flush()
        except OSError as error:
            advice = f"{error.strerror}. Set TMPDIR to a folder with room for the parsed rows"
            raise OSError(error.errno, advice, tempfile.gettempdir()) from None
        self.n_rows += len(table)

    def tables(self) -> Iterator[pa.Table]:
        offset, options = 0, pa.ipc.IpcReadOptions(use_threads=False)
        for size in self._sizes:
            with self._lock:
                self._file.seek(offset)
                content = self._file.read(size)
            offset += size
            yield pa.ipc.open_stream(content, options=options).read_all()


def _discard(file: IO[bytes]) -> None:
    with suppress(OSError):  # closing tries again to write what a full disk refused
        file.close()
