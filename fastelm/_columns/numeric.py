"""Columns of numbers: stored as such, written as text, or too long for a float."""

import math
from dataclasses import replace
from typing import Any, Self

import numpy as np

from fastelm._base.fields import Document, Fields
from fastelm._base.onnx_graph import Graph, Value, refusal
from fastelm._data.columns import PLAIN_NUMBERS, Column
from fastelm._data.numbers import ANY_SIGN, PLAIN, UNITS, NumberFormat, are_merged, find_offset
from fastelm._data.row_identity import are_row_numbers, may_be_row_numbers
from fastelm._data.spelling import Markers
from .coding import Cell, ColumnCoding, InputColumn, TableSample, TrainingCoding, onnx_numbers
from .drift import ColumnDrift, ColumnProfile
from .unused import LeftOutCoding

TOO_LONG_FOR_ONNX = "its whole numbers are too long for a double. Make them text, and fit again"


class NumberCoding(ColumnCoding):
    """One encoded column: the numbers, read in the `format` of training."""

    kind = "number"
    has_range = is_ordered = True

    def __init__(self, format: NumberFormat = PLAIN) -> None:
        self.format = format
        self.reads_arrays = format in (PLAIN, ANY_SIGN)
        self.plain_format = format if self.reads_arrays else None
        self.value_type = object if format.offset else float

    @classmethod
    def learn_all(cls, names: list[str], sample: TableSample) -> dict[str, TrainingCoding]:
        """Most columns are settled by one test of them all, which is far quicker."""
        finite = sample.table.finite_names()
        plain = [name for name in names if name in finite and not may_be_row_numbers(name)]
        learnt = dict.fromkeys(plain, TrainingCoding(cls()))
        return learnt | super().learn_all([name for name in names if name not in learnt], sample)

    @classmethod
    def learn(cls, column: Column, sample: TableSample) -> TrainingCoding | None:
        if column.is_categorical():
            return None
        if (format := column.find_number_format()) is None and column.kind() != "number":
            return None
        return cls.learn_written(column, format or PLAIN)

    @classmethod
    def learn_written(cls, column: Column, format: NumberFormat) -> TrainingCoding | None:
        """As `learn`, for a column that is known to hold numbers in this format."""
        numbers = column.numbers(format)
        if may_be_row_numbers(column.name) and are_row_numbers(column.name, numbers):
            return TrainingCoding(LeftOutCoding("row number"))
        remainders = column.remainders(numbers)
        if remainders.any() and (offset := find_offset(numbers, remainders)):
            if are_merged(numbers, remainders, offset):  # they lie far apart too, so they are codes
                return None
            format = replace(format, offset=offset)
        return TrainingCoding(cls(format))

    def encode(self, column: Column, out: np.ndarray) -> None:
        out[:, 0] = column.numbers(self.format)

    def encode_cell(self, name: str, value: Any, markers: Markers) -> Cell:
        if self.reads_arrays and type(value) in PLAIN_NUMBERS:
            is_gap = value is None or (markers.words and float(value) in markers.numbers)
            return [math.nan if is_gap else float(value)], None
        return super().encode_cell(name, value, markers)

    def drift(self, training: ColumnProfile) -> ColumnDrift:
        """A long number can't be read at a glance, so a report shows no median of those."""
        return ColumnDrift(training, None if self.format.offset else (1, ""))

    def values(self, column: Column) -> np.ndarray:
        return column.values() if self.format.offset else column.numbers(self.format)

    def grid(self, numbers: np.ndarray) -> tuple[list[Any], np.ndarray]:
        """Rounded to about a tenth of the way to their neighbours, and with a gap last."""
        numbers = np.unique(numbers)
        gaps = np.gradient(numbers) if len(numbers) > 1 else np.ones(1)
        digits = (1 - np.floor(np.log10(gaps.clip(1e-300)))).astype(int)
        shown = sorted({round(float(own), int(n)) for own, n in zip(numbers, digits, strict=True)})
        values = [own + self.format.offset for own in shown]
        return [*values, None], np.append(shown, np.nan)[:, None]

    def describe(self) -> InputColumn:
        return InputColumn("number", is_long=bool(self.format.offset))

    def to_fields(self) -> Document:
        own, sign = self.format, "any" if self.format.sign is None else self.format.sign
        fields = dict(sign=sign, decimal=own.decimal, bare_limit=own.bare_limit, offset=own.offset)
        return {key: value for key, value in fields.items() if value}

    @classmethod
    def from_fields(cls, fields: Fields) -> Self:
        sign = fields.choice("sign", "any", *UNITS) if fields.has("sign") else ""
        format = NumberFormat(
            None if sign == "any" else sign,
            fields.choice("decimal", ".", ",") if fields.has("decimal") else None,
            fields.number("bare_limit") if fields.has("bare_limit") else None,
            fields.number("offset", -1e300) if fields.has("offset") else 0.0,
        )
        return cls(format)

    def to_onnx(self, graph: Graph, name: str, markers: Markers) -> tuple[list[Value], None]:
        if self.format.offset:
            raise refusal(f"Column {name!r}", TOO_LONG_FOR_ONNX)
        return [onnx_numbers(graph, name, markers)], None
