"""Work out from a CSV file's first lines how it was saved."""

import csv
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from statistics import multimode

from fastelm._data.number_text import SIGNS
from fastelm._data.spelling import tidy
from .limits import MAX_COLUMNS, MAX_LINE_BYTES, check_columns
from .source import ReadOptions

_DELIMITERS = "\t;|,"  # a tie goes to the earlier, as commas also turn up in numbers and titles
_MAX_TITLE_ROWS = 50
_NUMBER = re.compile(r"[+-]?\d+([.,]\d+)?")

Record = tuple[int, list[str]]  # the line on which a row ends, and its cells


@dataclass(frozen=True)
class Layout:
    delimiter: str
    header: list[str]  # "" for a column without a name
    header_line: int
    decimal: str
    is_decimal_certain: bool


def find_layout(lines: list[str], name: str, options: ReadOptions) -> Layout:
    csv.field_size_limit(MAX_LINE_BYTES)
    skipped = max((options.header_line or 0) - 1, 0)
    delimiter = options.delimiter or max(
        _DELIMITERS, key=lambda candidate: _regular_rows(_records(lines, skipped, candidate))
    )
    records = _records(lines, skipped, delimiter)
    return lay_out(records, records, delimiter, name, options)


def lay_out(
    records: list[Record], texts: list[Record], delimiter: str, name: str, options: ReadOptions
) -> Layout:
    """`texts` is `records` with only the cells that can show the decimal mark."""
    if not records:
        start = options.header_line or 0
        raise ValueError(f"{name} is empty" + (f" from line {start} on." if start > 1 else "."))
    check_columns(name, records[0][1])
    if options.header_line == 0:
        line, header = 0, [str(position + 1) for position in range(len(records[0][1]))]
    else:
        line, header = records[0] if options.header_line else _find_header(records, name)
    header = [tidy(cell) for cell in header]
    for column, count in Counter(filter(None, header)).items():
        if count > 1:
            raise ValueError(
                f"{name}, line {line}: {count} columns are named {column!r}. Rename one or, if the "
                "column names are on another line, give it with --header-line."
            )
    cells = [cell.strip(SIGNS) for end, row in texts if end > line for cell in row]
    decimal, is_certain = (options.decimal, True) if options.decimal else _find_decimal(cells)
    return Layout(delimiter, header, line, decimal, is_certain)


def _records(lines: list[str], skipped: int, delimiter: str) -> list[Record]:
    reader = csv.reader(lines[skipped:], delimiter=delimiter, skipinitialspace=True)
    records = []
    with suppress(csv.Error):  # the full read reports it, with its line
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells):
                records.append((skipped + reader.line_num, cells))
            if len(cells) > MAX_COLUMNS:
                break
    return records


def _regular_rows(records: list[Record]) -> float:
    """How many rows split into the usual number of cells; a half for a single column."""
    widths = [len(cells) for _, cells in records]
    usual = _usual_width(records)
    return widths.count(usual) if usual > 1 else 0.5 * (set(widths) == {1})


def _usual_width(records: list[Record]) -> int:
    return max(multimode(len(cells) for _, cells in records), default=0)


def _find_header(records: list[Record], name: str) -> Record:
    """The first row that, unlike a title, has a cell over each column that holds anything."""
    width = _usual_width(records)
    # The first column is let off, because pandas and R write their row numbers without a name.
    used = {at for _, cells in records for at, cell in enumerate(cells[:width]) if cell and at}
    full = (
        (line, cells)
        for line, cells in records[:_MAX_TITLE_ROWS]
        if all(at < len(cells) and cells[at] for at in used)
    )
    line, cells = next(full, records[0])
    if not _are_names(cells):
        number = next(filter(_NUMBER.fullmatch, cells))
        raise ValueError(
            f"{name}, line {line}: expected column names, found the number {number}. Give the "
            f"line of the names with --header-line (such as --header-line {line}), or "
            "--header-line 0 if there are none."
        )
    return line, cells


def _are_names(cells: list[str]) -> bool:
    """Names hold no numbers, except a run such as 0, 1, 2 or 2023, 2024, 2025."""
    numbers = list(filter(_NUMBER.fullmatch, cells))
    if len(numbers) < 3 or not all(map(str.isdecimal, numbers)):
        return not numbers
    return all(int(after) == int(before) + 1 for before, after in pairwise(numbers))


def _find_decimal(cells: list[str]) -> tuple[str, bool]:
    points, commas = _count_proofs(cells, r"\.", ","), _count_proofs(cells, ",", r"\.")
    return "," if commas > points else ".", bool(points) != bool(commas)


def _count_proofs(cells: list[str], mark: str, other: str) -> int:
    """Count the cells that are a number only if `mark` is the decimal mark, as 1.234 is not."""
    forms = (
        rf"\d*{mark}(\d\d?|\d{{4,}}|\d+[eE][+-]?\d+)",  # 1.5, 1.2345, 1.234e5
        rf"(0|\d{{4,}})?{mark}\d+",  # 0.125, 1234.567
        rf"\d{{1,3}}({other}\d{{3}})+({mark}\d+|{other}\d{{3}})",  # 1,234.567, 1,234,567
    )
    proof = re.compile(f"[+-]?({'|'.join(forms)})")
    return sum(proof.fullmatch(cell) is not None for cell in cells)
