"""A categorical column's training levels, each with its tally."""

from typing import NamedTuple

import numpy as np

from fastelm._data.columns import Column, level_text
from .supervision import Supervision
from .tallies import Tally, tally_rows

Level = str | None  # None is a missing value


class TrainingLevels(NamedTuple):
    """The levels are in an order that no library's category order can change."""

    levels: list[Level]
    tally: Tally
    weight: np.ndarray  # each level's sample weight
    of_numbers: bool
    complete: bool = True  # whether every level of the tallied rows is here


def level_texts(column: Column) -> list[str]:
    """The name of each of the column's distinct values. Values with one name are one level."""
    return [value if type(value) is str else level_text(value) for value in column.levels.values]


def tally_column(column: Column, labels: Supervision) -> TrainingLevels:
    codes, texts = column.levels.codes, level_texts(column)
    levels: list[Level] = [*sorted(set(texts))]
    known = {text: position for position, text in enumerate(levels)}
    positions = np.array([*(known[text] for text in texts), len(levels)])[codes]
    if (codes < 0).any():
        levels.append(None)
    tally, weight = (
        tally_rows(positions, len(levels), labels),
        np.bincount(positions, labels.weight),
    )
    return TrainingLevels(levels, tally, weight, column.holds_numbers())
