"""CSV and TSV: find the delimiter, and split the text into cells, knowing each row's line."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.csv

from fastelm._data.spelling import spells_number
from .cells import Notation
from .source import MAX_COLUMNS, ReadOptions, Wanted
from .text import (
    MAX_LINE_CHARACTERS,
    Cells,
    LineReader,
    Sample,
    TextSource,
    find_header,
    usual_width,
)

_DELIMITERS = "\t;|,"  # a tie goes to the earlier, as commas also turn up in numbers and titles
_SAMPLE_LINES = 60  # however long they are: enough to see past a title
_MANY_LINES = 6


class CsvSource(TextSource):
    """One pass over a file, which may be a pipe.

    PyArrow splits each block in which every line is one full row. It can't skip padding before a
    quote or say on which line a row began, so other blocks go to the slower `csv` module.
    """

    format, settled_by = "CSV", ("delimiter", "header_line", "decimal", "encoding")
    naming_advice = "If those are not the names, give --header-line or --delimiter."

    def __init__(self, file: TextIO, name: str, options: ReadOptions) -> None:
        csv.field_size_limit(MAX_LINE_CHARACTERS)
        self._reader = LineReader(file, name)
        lines: list[str] = []
        skipped = max((options.header_line or 0) - 1, 0)
        while len(lines) < skipped + _SAMPLE_LINES and (
            text := self._reader.read(self.block_bytes // 8)
        ):
            lines += io.StringIO(text).readlines()
        # `csv.Sniffer` gives up on some titles and padded cells, so each delimiter gets a trial.
        samples = {own: _sample(lines, skipped, own) for own in options.delimiter or _DELIMITERS}
        self._delimiter = max(samples, key=lambda own: _count_regular(samples[own]))
        header = find_header(sample := samples[self._delimiter], name, options.header_line)
        cells = [cell for line, row in sample if line > header.line for cell in row]
        super().__init__(name, header, Notation(options, cells, self._delimiter == ";"), options)
        self._width, self._first_rows = len(header.names), "".join(lines[header.line :])
        self._blank_row = re.compile(rf'\n[ \t"{re.escape(self._delimiter)}]*\n'.encode())

    def _cells(self, wanted: Wanted) -> Iterator[Cells]:
        size = self.block_bytes * min(8, 1 + self._width // 200)  # each column has a fixed cost
        text, first_line = self._first_rows, self._header.line + 1
        while text := text + (more := self._reader.read(size)):
            if cells := self._split_quickly(text, first_line):
                n_used, text = len(cells[1]), ""
            else:
                lines = io.StringIO(text).readlines()
                cells, n_used = self._split_slowly(lines, first_line, is_last=not more)
                text = "".join(lines[n_used:])
            first_line += n_used
            if len(cells[1]):
                yield cells

    def _split_quickly(self, text: str, first_line: int) -> Cells | None:
        content = text.removesuffix("\n").encode() + b"\n"
        may_end_in_quote = content.count(b'"', content.rfind(b"\n", 0, -1) + 1) % 2
        if may_end_in_quote or b' "' in content or self._blank_row.search(b"\n" + content):
            return None
        names = [str(position) for position in range(self._width)]
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(content),
                pyarrow.csv.ReadOptions(
                    column_names=names, use_threads=False, block_size=len(content) + 1
                ),
                pyarrow.csv.ParseOptions(delimiter=self._delimiter, newlines_in_values=True),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
            )
        except pa.ArrowInvalid:
            return None
        if len(table) != content.count(b"\n"):
            return None
        columns = [column.combine_chunks() for column in table.columns]
        return columns, np.arange(first_line, first_line + len(table))

    def _split_slowly(self, lines: list[str], first_line: int, is_last: bool) -> tuple[Cells, int]:
        """The rows, and how many lines they took. The last row waits, in case it goes on."""
        rows, starts, start = [], [], 0
        fed = (
            self._with_plain_quotes(lines, at) if at == start else lines[at]
            for at in range(len(lines))
        )
        reader = _reader(fed, self._delimiter)
        try:
            for cells in reader:
                if (end := reader.line_num) == len(lines) and not is_last:
                    break
                if end > start + 1 or (cells and cells[-1].endswith("\n")):
                    # An unclosed quote swallows the rows after it, unless it is read strictly.
                    next(_reader(lines[start:end], self._delimiter, strict=True))
                    if self._are_rows(lines[start:end]):
                        last = first_line + end - 1
                        raise csv.Error(f"it would make one cell of the rows down to line {last}")
                if any(map(str.strip, cells)):
                    rows.append(self._fit_to_header(cells, first_line + start))
                    starts.append(first_line + start)
                start = end
        except csv.Error as error:
            raise ValueError(
                f"{self.where(first_line + start)}: a quote is not closed ({error}). "
                'Close it, and write a quote inside quotes as "".'
            ) from None
        columns = [pa.array(cells, pa.string()) for cells in zip(*rows, strict=True)]
        return (columns, np.array(starts)), start

    def _with_plain_quotes(self, lines: list[str], at: int) -> str:
        """Many programs write TSV without quoting, so a cell may simply start with a quote.

        That is so if the quote stays open, and yet the line is a whole row. If the open cell is
        the last, it may go on over lines, so the next line must be a whole row too.
        """
        line = lines[at]
        if self._delimiter != "\t" or '"' not in line or not self._is_whole(line):
            return line
        cells = next(_reader([line.rstrip("\n") + "\n"], "\t"))
        goes_on = len(cells) == self._width and not all(map(self._is_whole, lines[at + 1 : at + 2]))
        if goes_on or not cells[-1].endswith("\n"):
            return line
        return '"' + line.rstrip("\n").replace('"', '""').replace("\t", '"\t"') + '"\n'

    def _is_whole(self, line: str) -> bool:
        return self._width > 1 and line.count(self._delimiter) == self._width - 1

    def _are_rows(self, lines: list[str]) -> bool:
        """Whether the lines of one quoted cell look more like rows between two stray quotes.

        A few lines of prose may have the right commas by chance, but not numbers in line too.
        """
        if len(lines := list(filter(str.strip, lines))) < 2 or not all(map(self._is_whole, lines)):
            return False
        rows = (line.split(self._delimiter) for line in lines)
        shapes = {tuple(spells_number(cell.strip()) for cell in row) for row in rows}
        return len(lines) >= _MANY_LINES or (len(shapes) == 1 and any(shapes.pop()))

    def _fit_to_header(self, cells: list[str], line: int) -> list[str]:
        """Allow for separators at the end of only the header, or only the row."""
        if len(cells) == self._width:
            return cells
        if any(map(str.strip, cells[self._width :])) or any(self._header.names[len(cells) :]):
            raise ValueError(
                f"{self.where(line)}: expected {self._width} cells separated by "
                f"{self._delimiter!r}, found {len(cells)}. Correct the line (a cell that "
                "holds the separator needs quotes), or give --delimiter or --header-line."
            )
        return (cells + [""] * self._width)[: self._width]


def _reader(lines: Iterable[str], delimiter: str, strict: bool = False) -> Any:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _sample(lines: list[str], skipped: int, delimiter: str) -> Sample:
    """A row's place is the line on which it ends."""
    reader, sample = _reader(lines[skipped:], delimiter), []
    with suppress(csv.Error):  # the full read reports it, with its line
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                sample.append((skipped + reader.line_num, cells))
            if len(cells) > MAX_COLUMNS:
                break
    return sample


def _count_regular(sample: Sample) -> float:
    """How many rows have the usual number of cells; a half for a single column."""
    widths, usual = [len(cells) for _, cells in sample], usual_width(sample)
    return widths.count(usual) if usual > 1 else 0.5 * (set(widths) == {1})
