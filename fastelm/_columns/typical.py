"""Made-up rows like the training rows. Explanations compare a row with these.

They are kept compact: a category takes one column, which holds its level's position, and any other
input keeps its encoded columns. Wide sparse input is kept as a list of (row, column, value).
"""

from typing import NamedTuple

import numpy as np

from .categories import Match
from .encoder import Encoder, Matches


class Typical(NamedTuple):
    usual: np.ndarray  # with the classes as common as they were; none for wide sparse input
    balanced: np.ndarray  # with the classes equally common


def compact_columns(base: Encoder) -> tuple[np.ndarray, np.ndarray]:
    """For each column of compact rows, its encoded column and its input."""
    starts = np.array(base.starts)
    inputs = np.repeat(np.arange(base.n_features), np.diff(starts))
    is_first = np.arange(base.width) == starts[inputs]
    columns = np.flatnonzero(is_first | ~np.isin(inputs, list(base.categories)))
    return columns, inputs[columns]


def compact(base: Encoder, encoded: np.ndarray, matches: Matches) -> np.ndarray:
    columns, inputs = compact_columns(base)
    rows = encoded[:, columns].astype(np.float64, copy=False)
    for input, match in matches.items():
        rows[:, inputs.searchsorted(input)] = match.positions
    return rows


def expand(base: Encoder, rows: np.ndarray) -> tuple[np.ndarray, Matches]:
    """The inverse of `compact`. The matches have only their positions."""
    columns, inputs = compact_columns(base)
    encoded, matches = np.zeros((len(rows), base.width)), {}
    encoded[:, columns] = rows
    for input, coding in base.categories.items():
        positions = rows[:, inputs.searchsorted(input)].astype(np.intp)
        own = encoded[:, base.starts[input] : base.starts[input + 1]]
        own[:] = 0
        coding.write(positions, own)
        matches[input] = Match(positions, np.empty(0), [], np.empty(0))
    return encoded, matches
