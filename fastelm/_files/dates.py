"""Turn a column's text into dates or times of day."""

import shlex
from datetime import datetime, time

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastelm._data.date_text import date_reader, format_name

_TIME, _NAIVE, _AWARE = pa.time64("us"), pa.timestamp("us"), pa.timestamp("us", "UTC")
_TYPE_NAMES = {
    _TIME: "a time of day",
    _NAIVE: "a date without an offset from UTC",
    _AWARE: "a date with an offset from UTC",
}


class DateParser:
    """Parses one column block by block. Its first value sets the `type` that all must have.

    Python reads each distinct value, because PyArrow's strptime lacks fractions of a second, and
    in many releases reads 31 February as a day in March.
    """

    def __init__(self, where: str, name: str, format: str | None) -> None:
        """`where` starts an error, and comes before a number: "pay.csv, line"."""
        self._where, self._name, self._format = where, name, format
        self._read = date_reader(format)
        self.type = pa.null()

    def parse(self, text: pa.Array, places: np.ndarray) -> pa.Array:
        """`text` is null where a value is missing, and `places` numbers its lines or rows."""
        encoded, values = text.dictionary_encode(), []
        for cell in encoded.dictionary.to_pylist():
            try:
                values.append(self._value(cell))
            except ValueError as problem:
                place = places[pc.index(text, cell).as_py()]
                raise ValueError(
                    f"{self._where} {place}: column {self._name!r} has {cell[:40]!r}, {problem}"
                ) from None
        return pa.array(values, self.type).take(encoded.indices)

    def _value(self, cell: str) -> datetime | time:
        try:
            value = self._read(cell)
        except ValueError:
            raise ValueError(self._unreadable(cell)) from None
        found = _TIME if isinstance(value, time) else _AWARE if value.tzinfo else _NAIVE
        if found is not self.type:
            if self.type in _TYPE_NAMES:
                raise ValueError(
                    f"which is {_TYPE_NAMES[found]}, but its first value is "
                    f"{_TYPE_NAMES[self.type]}. Write them all alike."
                )
            self.type = found
        return value

    def _unreadable(self, cell: str) -> str:
        form = format_name(self._format)
        return (
            f"which is not a real date or time in {form}. To go on, correct the row; or give the "
            f"column's format, as in --date {shlex.quote(f'{self._name}=%d/%m/%Y')} for day first "
            f"or {shlex.quote(f'{self._name}=%m/%d/%Y')} for month first; or, in a CSV, pass "
            f"--missing={shlex.quote(cell[:40])} if it means no value"
        )
