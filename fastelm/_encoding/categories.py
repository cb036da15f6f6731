"""The encoding of one categorical column."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fastelm._data.columns import Column, level_text, number_text


@dataclass(frozen=True, eq=False)
class CategoryCoding:
    """One-hot flags for the first `n_flags` levels, then each level's row of `scores`.

    The level None is a missing value. Where every level has a flag, an unknown one is read as the
    commonest, since no training row had all its flags off. Elsewhere it is all zeros, as a rare
    level is.
    """

    levels: tuple[str | None, ...]
    n_flags: int
    scores: np.ndarray
    of_numbers: bool  # the training levels were numbers rather than text
    commonest: int  # a flagged level's position; 0 where there are scores

    @property
    def width(self) -> int:
        return self.n_flags + self.scores.shape[1]

    def positions(self, column: Column) -> np.ndarray:
        """Each row's position in `levels`, or -1 where its level is to be all zeros."""
        known, unknown = self._positions, -1 if self.scores.shape[1] else self.commonest
        by_code = np.array([known.get(text, unknown) for text in [*self._texts(column), None]])
        return by_code[column.levels.codes]

    def write(self, positions: np.ndarray, out: np.ndarray) -> None:
        """Write into `out`, which starts as zeros."""
        flagged = np.flatnonzero((positions >= 0) & (positions < self.n_flags))
        out[flagged, positions[flagged]] = 1.0
        if self.scores.size:
            out[:, self.n_flags :] = self._padded_scores.take(positions, axis=0)

    def _texts(self, column: Column) -> list[str]:
        """Name the column's values as the training levels were named, if that is certain."""
        texts = level_texts(column.levels.values)
        if texts and column.holds_numbers():
            if self._level_unlike_a_number is not None:
                raise ValueError(
                    f"Column {column.name!r} of X holds numbers or booleans, but the model was "
                    f"fitted on text there, such as {self._level_unlike_a_number[:40]!r}. "
                    "Read the column as text."
                )
        elif self.of_numbers:
            for position, text in enumerate(texts):
                if (number := number_text(text)) is None:
                    raise ValueError(
                        f"Column {column.name!r} of X holds text, such as {text[:40]!r}, but the "
                        "model was fitted on categories that are numbers or booleans there. "
                        "Convert the column to those."
                    )
                texts[position] = number
        return texts

    @cached_property
    def _padded_scores(self) -> np.ndarray:
        return pad_scores(self.scores)

    @cached_property
    def _positions(self) -> dict[str | None, int]:
        return {level: position for position, level in enumerate(self.levels)}

    @cached_property
    def _level_unlike_a_number(self) -> str | None:
        """A level, such as "red" or "007", that no number would be matched to."""
        return next((t for t in self.levels if t is not None and number_text(t) != t), None)


def level_texts(values: list[Any]) -> list[str]:
    """The name of each value. Values with one name are one level."""
    return [value if type(value) is str else level_text(value) for value in values]


def pad_scores(scores: np.ndarray) -> np.ndarray:
    """Add a last level of zeros, for position -1 to find. Levels are the last axis but one."""
    return np.concatenate([scores, np.zeros((*scores.shape[:-2], 1, scores.shape[-1]))], axis=-2)
