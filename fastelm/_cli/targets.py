"""Read the columns that a regressor, or a model of several labels, predicts."""

from argparse import Namespace
from contextlib import suppress
from typing import Any

import numpy as np

from fastelm._files import FileBlock, Source
from fastelm._rows.targets import LARGEST_TARGET, NamedColumns
from .columns import find_columns


class NumberColumns:
    """Gathers target columns of numbers. With `are_labels`, each may only be 0 or 1."""

    def __init__(self, source: Source, columns: list[str], are_labels: bool) -> None:
        self._source, self.columns, self._are_labels = source, columns, are_labels
        self._blocks: list[np.ndarray] = []

    def add(self, block: FileBlock) -> None:
        values = np.column_stack(block.targets)
        is_sound = np.isin(values, (0, 1)) if self._are_labels else np.abs(values) <= LARGEST_TARGET
        if not is_sound.all():
            row, column = np.argwhere(~is_sound)[0].tolist()
            place, problem = self._source.where(block, row), self._problem(values[row, column])
            raise ValueError(f"{place}: the target {self.columns[column]!r} {problem}.")
        self._blocks.append(values.astype(np.int8) if self._are_labels else values)

    def finish(self, with_names: bool = False) -> Any:
        """y. Several columns without names are matched to a model's by position."""
        if not sum(map(len, self._blocks)):
            raise ValueError(f"{self._source.name} has no rows.")
        y = np.concatenate(self._blocks)
        if len(self.columns) == 1:
            return y[:, 0]
        return NamedColumns(y, tuple(self.columns)) if with_names else y

    def _problem(self, value: float) -> str:
        if np.isnan(value):
            return "has no value. Remove the row, or name another column with --target"
        if not self._are_labels:
            return f"is {value:g}, which is over the limit of 1e300. Correct or remove the row"
        return (
            f"is {value:g}, but several labels must each be 0 or 1. To predict numbers, fit with "
            "--task regression"
        )


def named_targets(source: Source, arguments: Namespace) -> list[str]:
    return list(dict.fromkeys(n for own in arguments.target or [] for n in _listed(source, own)))


def _listed(source: Source, listing: str) -> list[str]:
    """A column's own name may hold commas, in any case or padding."""
    with suppress(ValueError):
        return [source.find(listing, "--target names")]
    return find_columns(source, [listing], "--target")


def name_targets(columns: list[str]) -> str:
    return f"target{'s' * (len(columns) > 1)} {', '.join(map(repr, columns))}"


def as_json(columns: list[str]) -> Any:
    """One name, a list of several, or null."""
    return columns[0] if len(columns) == 1 else columns or None
