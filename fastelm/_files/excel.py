"""Excel workbooks. One sheet is read, whole."""

import re
from collections.abc import Iterator, Sequence
from datetime import date, time
from functools import partial
from itertools import islice
from typing import Any
from zipfile import ZipFile

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from fastelm._base.errors import warn
from fastelm._data.tables import list_names
from .cells import Notation
from .source import ReadOptions, Wanted, folded
from .text import Cells, TextSource, find_header

# A sheet is held whole, at 32 bytes for each cell from A1 to the furthest that has a value.
_MAX_SHEET_CELLS = 50_000_000
_MAX_WORKBOOK_BYTES = 1 << 31  # unpacked
_SAMPLE_ROWS = 2_000
_UNCALCULATED = re.compile(rb'fullCalcOnLoad="(1|true)"')  # as libraries that write workbooks ask
_FILLED_CELL = re.compile(rb' r="([A-Z]{1,3})(\d+)"[^>]*>\s*<(?:\w+:)?(?:v|is|f)\b')


class WorkbookSource(TextSource):
    format, settled_by = "a workbook", ("sheet", "header_line", "decimal")
    place_name = "row"
    naming_advice = "If those are not the names, give --header-line or --sheet."

    def __init__(self, archive: ZipFile, name: str, options: ReadOptions) -> None:
        if _check_sheets(archive, name) and _UNCALCULATED.search(archive.read("xl/workbook.xml")):
            warn(
                f"{name} has formulas that may never have been calculated, and would be read as "
                "empty or 0. Open it in a spreadsheet program, and save it again."
            )
        try:
            with open(name, "rb") as file:
                self._sheet = _choose(CalamineWorkbook.from_filelike(file), name, options.sheet)
        except CalamineError as error:
            raise ValueError(f"{name} can't be read as a workbook: {error}") from None
        rows = list(islice(self._rows(options.header_line or 1), _SAMPLE_ROWS))
        sample = [(number, [_text(value).strip() for value in row]) for number, row in rows]
        header = find_header(sample, name, options.header_line)
        # Only cells of text can show the decimal mark.
        texts = [v.strip() for at, row in rows if at > header.line for v in row if type(v) is str]
        super().__init__(name, header, Notation(options, texts), options)

    def _rows(self, first: int, header: Sequence[str] = ()) -> Iterator[tuple[int, list[Any]]]:
        """Those that hold anything, with their numbers.

        A merged cell stores its value only at its top left, and stands for it in every row that
        it covers. Sideways it fills only the columns that `header` names, which spares titles.
        """
        if not self._sheet.height:
            return
        margin = self._sheet.start[1]  # the rows come without the empty columns on their left
        waiting = sorted(self._sheet.merged_cell_ranges, reverse=True)
        merged: list[tuple[int, list[int], Any]] = []  # the last row, the columns and the value
        for at, row in enumerate(self._sheet.iter_rows(preserve_errors=True)):
            while waiting and waiting[-1][0][0] <= at:
                (_, left), (bottom, right) = waiting.pop()
                if 0 <= (left := left - margin) < len(row):
                    beside = enumerate(header[left + 1 : right - margin + 1], left + 1)
                    merged.append((bottom, [left, *(c for c, name in beside if name)], row[left]))
            if at + 1 >= first and any(str(value).strip() for value in row):
                merged = [each for each in merged if each[0] >= at]
                for _, columns, value in merged:
                    for column in columns:
                        row[column] = value
                yield at + 1, row

    def _cells(self, wanted: Wanted) -> Iterator[Cells]:
        names, decimal = self._header.names, self._notation.decimal
        formats = [own.date_format if own else None for own in map(wanted.features.get, names)]
        rows = self._rows(self._header.line + 1, names)
        while block := dict(islice(rows, max(64, self.block_bytes // 8 // len(names)))):
            columns = zip(*block.values(), strict=True)
            cells = [
                pa.array([_text(value, decimal, format) for value in column], pa.string())
                for column, format in zip(columns, formats, strict=True)
            ]
            yield cells, np.array([*block])


def _text(value: Any, decimal: str = ".", date_format: str | None = None) -> str:
    """A cell as the sheet's cells of text would write it."""
    if type(value) is float:
        return repr(value).removesuffix(".0").replace(".", decimal)
    if date_format and isinstance(value, date | time):
        return value.strftime(date_format)
    return str(value).lower() if type(value) is bool else str(value)


def _choose(workbook: CalamineWorkbook, name: str, wanted: str | None) -> Any:
    sheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    load = partial(workbook.get_sheet_by_name, load_merged_cells=True)
    if wanted is not None:
        for sheet in sheets:
            if folded(sheet.name) == folded(wanted):
                return load(sheet.name)
        listing = list_names([sheet.name for sheet in sheets])
        raise ValueError(f"{name} has no sheet {wanted!r}. Its sheets are {listing}.")
    visible = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    filled = (sheet for sheet in map(load, visible) if sheet.height)
    if (first := next(filled, None)) is None:
        raise ValueError(f"{name} is empty.")
    if others := [sheet.name for sheet in filled]:
        warn(
            f"{name}: only the sheet {first.name!r} is read, and not {list_names(others)}. "
            "Choose one with --sheet."
        )
    return first


def _check_sheets(archive: ZipFile, name: str) -> bool:
    """Refuse a sheet that is too large, and return whether any has a formula.

    calamine ends the process if a sheet doesn't fit in memory, as one stray cell can cause.
    """
    advice, has_formula = "Save the table as CSV or Parquet.", False
    if (size := sum(member.file_size for member in archive.infolist())) > _MAX_WORKBOOK_BYTES:
        limit = f"over the limit of {_MAX_WORKBOOK_BYTES:,}"
        raise ValueError(f"{name} unpacks to {size:,} bytes, {limit}. {advice}")
    for member in archive.namelist():
        if member.lower().startswith("xl/worksheets/"):
            width = height = 0
            with archive.open(member) as sheet:
                rest = b""  # a cell may lie across two reads
                while content := sheet.read(1 << 22):
                    cells, rest = _FILLED_CELL.findall(rest + content), content[-256:]
                    has_formula |= b"</f>" in content
                    width = max([width, *map(_column_number, {letters for letters, _ in cells})])
                    height = max([height, *(int(row) for _, row in cells[-1:])])
                    if width * height > _MAX_SHEET_CELLS:
                        raise ValueError(
                            f"{name} has a sheet whose values span {height:,} rows and {width:,} "
                            f"columns, over the limit of {_MAX_SHEET_CELLS:,} cells. Clear any "
                            f"stray cell far from the table. Or else: {advice}"
                        )
    return has_formula


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(letters[::-1]))
