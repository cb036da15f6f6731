"""Split CSV text into blocks of text cells, knowing the line of every row."""

import csv
import re
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.csv

from fastelm._data.spelling import spells_number
from .layout import find_layout
from .repeated_headers import Cells
from .source import ReadOptions, Wanted
from .streams import to_utf8
from .text_source import TextSource

_BLOCK_CHARACTERS = 1 << 21
_SAMPLE_CHARACTERS = 1 << 18
_SAMPLE_LINES = 60  # however long they are: enough to see past a title
_MANY_LINES = 6


class CsvSource(TextSource):
    """One pass over a CSV file, which may be a pipe.

    PyArrow parses each block in which every line is one full row. It can't skip padding before a
    quote or say on which line a row began, so other blocks go to the slower `csv` module.
    """

    format, settled_by = "CSV", ("delimiter", "header_line", "decimal", "encoding")
    naming_advice = "If those are not the names, give --header-line or --delimiter."

    def __init__(self, file: TextIO, name: str, options: ReadOptions, stack: ExitStack) -> None:
        self._file = file
        sample = file.readlines(_SAMPLE_CHARACTERS)
        while len(sample) < _SAMPLE_LINES + (options.header_line or 0) and (
            line := file.readline()
        ):
            sample.append(line)
        to_utf8(sample, name, 1, file.encoding)
        super().__init__(name, find_layout(sample, name, options), options, stack)
        self._sample = sample[self._layout.header_line :]
        self._width = len(self._layout.header)
        self._ahead: list[str] = []  # a line that was read to judge the one before it
        delimiter = re.escape(self._layout.delimiter)
        self._blank_row = re.compile(rf'\n[ \t"{delimiter}]*\n'.encode())

    def _cells(self, wanted: Wanted) -> Iterator[Cells]:
        size = _BLOCK_CHARACTERS * min(8, 1 + self._width // 200)  # each column has a fixed cost
        first_line, lines = self._layout.header_line + 1, self._sample
        while lines := lines + self._ahead + self._file.readlines(size):
            self._ahead = []
            block = self._parse_regular(lines, first_line) or self._parse_any(lines, first_line)
            if len(block[1]):
                yield block
            first_line, lines = first_line + len(lines), []

    def _parse_regular(self, lines: list[str], first_line: int) -> Cells | None:
        content = to_utf8(lines, self.name, first_line, self._file.encoding)
        has_blank_row = self._blank_row.search(b"\n" + content.removesuffix(b"\n") + b"\n")
        if has_blank_row or b' "' in content or lines[-1].count('"') % 2:
            return None
        names = [str(position) for position in range(self._width)]
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(content),
                pyarrow.csv.ReadOptions(
                    column_names=names, use_threads=False, block_size=len(content) + 1
                ),
                pyarrow.csv.ParseOptions(delimiter=self._layout.delimiter, newlines_in_values=True),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
            )
        except pa.ArrowInvalid:
            return None
        if len(table) != len(lines):
            return None
        columns = [column.combine_chunks() for column in table.columns]
        return columns, np.arange(first_line, first_line + len(lines))

    def _parse_any(self, lines: list[str], first_line: int) -> Cells:
        """Parse `lines`, adding to them any further lines that finish the last row."""
        n_lines, start = len(lines), 0
        read = partial(csv.reader, delimiter=self._layout.delimiter, skipinitialspace=True)

        def feed() -> Iterator[str]:
            for at in range(n_lines):
                yield self._with_plain_quotes(lines, at) if at == start else lines[at]
            while line := self._ahead.pop() if self._ahead else self._file.readline():
                lines.append(line)
                yield line

        reader = read(feed())
        rows, starts = [], []
        try:
            while start < n_lines:
                cells = next(reader)
                if reader.line_num > start + 1 or (cells and cells[-1].endswith("\n")):
                    # An unclosed quote swallows the rows after it, unless it is read strictly.
                    next(read(spanned := lines[start : reader.line_num], strict=True))
                    if self._are_rows(spanned):
                        last = first_line + reader.line_num - 1
                        raise csv.Error(f"it would make one cell of the rows down to line {last}")
                if any(map(str.strip, cells)):
                    rows.append(self._fit_to_header(cells, first_line + start))
                    starts.append(first_line + start)
                start = reader.line_num
        except csv.Error as error:
            raise ValueError(
                f"{self.name}, line {first_line + start}: a quote is not closed ({error}). "
                'Close it, and write a quote inside quotes as "".'
            ) from None
        to_utf8(lines[n_lines:], self.name, first_line + n_lines, self._file.encoding)
        return [pa.array(cells, pa.string()) for cells in zip(*rows, strict=True)], np.array(starts)

    def _with_plain_quotes(self, lines: list[str], at: int) -> str:
        """Many programs write TSV without quoting, so a cell may simply start with a quote.

        That is so if the quote stays open, and yet the line is a whole row, and so is the next.
        """
        line = lines[at]
        if self._layout.delimiter != "\t" or '"' not in line or not self._is_whole(line):
            return line
        cells = next(csv.reader([line.rstrip("\n") + "\n"], delimiter="\t", skipinitialspace=True))
        if not cells[-1].endswith("\n"):
            return line
        if len(cells) == self._width:  # the open cell is the last, which may go on over lines
            if at + 1 == len(lines) and (later := self._file.readline()):
                self._ahead.append(later)
            if not all(map(self._is_whole, lines[at + 1 : at + 2] or self._ahead)):
                return line
        return '"' + line.rstrip("\n").replace('"', '""').replace("\t", '"\t"') + '"\n'

    def _is_whole(self, line: str) -> bool:
        return self._width > 1 and line.count(self._layout.delimiter) == self._width - 1

    def _are_rows(self, lines: list[str]) -> bool:
        """Whether the lines of one quoted cell look more like rows between two stray quotes.

        A few lines of prose may have the right commas by chance, but not numbers in line too.
        """
        if len(lines := list(filter(str.strip, lines))) < 2 or not all(map(self._is_whole, lines)):
            return False
        rows = (line.split(self._layout.delimiter) for line in lines)
        shapes = {tuple(spells_number(cell.strip()) for cell in row) for row in rows}
        return len(lines) >= _MANY_LINES or (len(shapes) == 1 and any(shapes.pop()))

    def _fit_to_header(self, cells: list[str], line: int) -> list[str]:
        """Allow for separators at the end of only the header, or only the row."""
        if len(cells) == self._width:
            return cells
        if any(map(str.strip, cells[self._width :])) or any(self._layout.header[len(cells) :]):
            raise ValueError(
                f"{self.name}, line {line}: expected {self._width} cells separated by "
                f"{self._layout.delimiter!r}, found {len(cells)}. Correct the line (a cell that "
                "holds the separator needs quotes), or give --delimiter or --header-line."
            )
        return (cells + [""] * self._width)[: self._width]
