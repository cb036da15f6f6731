"""Read the column of `--time`, or of `--by` with a `--period`."""

import re
import shlex
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any

import numpy as np

from fastelm._data.date_text import date_reader
from fastelm._files import FileBlock, Source

_EPOCH = datetime(1970, 1, 1)
_NUMBER = re.compile(r"[+-]?\d+([.,]\d+)?(e[+-]?\d\d?)?", re.ASCII | re.IGNORECASE)
_MAY_BE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
# Dates that read as numbers, but don't sort as they do: 03.2020, 31032020, and 2020.9 to 2020.10.
_YEAR_LAST = re.compile(r"(\d{1,2}[.,]|\d{1,4})(19|20)\d\d")
_YEAR_AND_MONTH = re.compile(r"(19|20)\d\d[.,]([1-9]|1[0-2])")


class TimeColumn:
    """Gathers a verbatim column of times.

    For `--time`, only the order matters, so numbers are allowed and offsets from UTC are applied.
    For `--by`, a date keeps the clock that it was written in, and may be missing.
    """

    def __init__(
        self, source: Source, column: str, format: str | None, flag: str, decimal: str | None
    ) -> None:
        self._source, self.column, self._format, self._flag = source, column, format, flag
        self._decimal, self._orders, self._read = decimal, flag == "--time", date_reader(format)
        self._kind: str | None = None
        self._blocks: list[np.ndarray] = []
        # The distinct cells, for as long as they may all be dates that read as numbers.
        self._date_like: set[str] | None = set() if self._orders and format is None else None

    def add(self, block: FileBlock) -> None:
        cells, values = block.verbatim[self.column], {}
        for cell in dict.fromkeys(cells):
            try:
                values[cell] = self._number(cell)
            except ValueError as problem:
                place = self._source.where(block, cells.index(cell))
                raise ValueError(
                    f"{place}: the {self._flag} column {self.column!r} {problem}."
                ) from None
        self._blocks.append(np.fromiter(map(values.__getitem__, cells), float, len(cells)))
        if self._date_like is not None:
            texts = set(map(str, values))
            is_like = all(_YEAR_LAST.fullmatch(t) or _YEAR_AND_MONTH.fullmatch(t) for t in texts)
            self._date_like = self._date_like | texts if is_like else None

    def finish(self) -> np.ndarray:
        self._refuse_dates_as_numbers(sorted(self._date_like or ()))
        numbers = np.concatenate(self._blocks)
        return numbers if self._orders else np.floor(numbers).astype("datetime64[s]")

    def _refuse_dates_as_numbers(self, texts: list[str]) -> None:
        years = {text[-4:] for text in texts if _YEAR_LAST.fullmatch(text)}
        is_long = {len(text) > 6 for text in texts if _YEAR_AND_MONTH.fullmatch(text)}
        if len(years) > 1 or len(is_long) > 1 or (years and len(texts[0]) > 6):
            format = "%Y.%m" if is_long else "%d%m%Y" if texts[0].isdigit() else "%m.%Y"
            example = shlex.quote(f"{self.column}={format}")
            raise ValueError(
                f"The --time column {self.column!r} looks like dates, such as {texts[0]!r}, which "
                f"would be out of order as numbers. Give its format, as in --time {example}."
            )

    def _number(self, cell: Any) -> float:
        if cell is None or cell != cell or self._source.means_missing(cell):
            if self._orders:
                raise ValueError("has no value. Give every row a time")
            return np.nan
        value = self._value(cell)
        kind = "a number" if isinstance(value, float) else "a date"
        if self._orders and getattr(value, "tzinfo", None):
            kind, value = "a date with an offset from UTC", value.astimezone(UTC)
        if kind != (first := self._kind or kind):
            problem = f"has {cell!r:.40}, which is {kind}, but its first value is {first}"
            raise ValueError(f"{problem}. Write them all alike")
        self._kind = kind
        if isinstance(value, float):
            return value
        return (value.replace(tzinfo=None) - _EPOCH).total_seconds()

    def _value(self, cell: Any) -> Any:
        if isinstance(cell, date):
            return cell if isinstance(cell, datetime) else datetime(cell.year, cell.month, cell.day)
        text = str(cell)
        if self._orders and self._format is None:
            if isinstance(cell, int | float | Decimal):
                return float(cell)
            if (mark := _MAY_BE_THOUSANDS.fullmatch(text)) and mark[1] != self._decimal:
                if self._decimal is None:
                    raise ValueError(f"has {text!r}, which may be above 1000. Give --decimal")
                return float(text.replace(mark[1], ""))
            if _NUMBER.fullmatch(text):
                return float(text.replace(",", "."))
        try:
            if isinstance(value := self._read(text), datetime):
                return value
        except ValueError:
            pass
        form = f"the format {self._format!r}" if self._format else "ISO 8601 (2024-12-31 23:59)"
        example = shlex.quote(f"{self.column}=%d/%m/%Y")
        advice = f"Give its format, as in {'--time' if self._orders else '--date'} {example}"
        raise ValueError(f"has {text[:40]!r}, which is not a date in {form}. {advice}")
