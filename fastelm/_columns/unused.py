"""Columns that a model learns nothing from: those that it leaves out, and empty ones."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from fastelm._base.fields import Document, Fields
from fastelm._base.onnx_graph import Graph, Value
from fastelm._data.columns import Column
from fastelm._data.spelling import Markers
from .coding import ColumnCoding, InputColumn, TableSample, TrainingCoding, onnx_numbers
from .drift import ColumnCounts, ColumnDrift, ColumnProfile

_REASONS = {
    "id": "looks like an id, being nearly all distinct, so it is left out",
    "row number": "looks like a saved row number, so it is left out (rename it if it is a feature)",
}


class LeftOutCoding(ColumnCoding):
    """A column that only names its rows. It needn't be given, and nothing of it is stored.

    The other kinds find such columns among their own.
    """

    kind = "left out"
    width = 0

    def __init__(self, reason: str) -> None:
        self.reason, self.left_out = reason, _REASONS[reason]

    def encode(self, column: Column, out: np.ndarray) -> None:
        pass

    def describe(self) -> InputColumn:
        return InputColumn("left out")

    def to_fields(self) -> Document:
        return {"reason": self.reason}

    @classmethod
    def from_fields(cls, fields: Fields) -> Self:
        return cls(fields.choice("reason", *_REASONS))


class EmptyCoding(ColumnCoding):
    """A column that had no value in training, and so may turn out to hold anything."""

    kind = "empty"
    reads_arrays = is_ordered = True
    value_type = float

    @classmethod
    def learn(cls, column: Column, sample: TableSample) -> TrainingCoding | None:
        return TrainingCoding(cls()) if column.kind() == "empty" else None

    def encode(self, column: Column, out: np.ndarray) -> None:
        out[:, 0] = self.values(column)

    @property
    def crossed_parts(self) -> Sequence[int]:
        return ()

    def drift(self, training: ColumnProfile) -> ColumnDrift:
        return _EmptyDrift(training)

    def values(self, column: Column) -> np.ndarray:
        return column.numbers_if_any()

    def describe(self) -> InputColumn:
        return InputColumn("empty")

    def to_fields(self) -> Document:
        return {}

    @classmethod
    def from_fields(cls, fields: Fields) -> Self:
        return cls()

    def to_onnx(self, graph: Graph, name: str, markers: Markers) -> tuple[list[Value], None]:
        return [onnx_numbers(graph, name, markers)], None


class _EmptyDrift(ColumnDrift):
    """Whatever the column now holds, the predictions don't change, and only numbers are read."""

    def problem(self, batch: ColumnCounts) -> None:
        return None

    def figures(self, psi: float, new: np.ndarray, old: np.ndarray) -> dict[str, float]:
        return super().figures(psi, new, old) | dict.fromkeys(
            ["psi", *self.named_rates(new)], np.nan
        )
