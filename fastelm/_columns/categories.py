"""The encoding of one categorical column."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastelm._base.forking import cached_property
from fastelm._data.columns import Column
from fastelm._data.spelling import (
    UNSEEN,
    Level,
    LevelIndex,
    Markers,
    is_gap,
    level_texts,
    spells_number,
)

# Up to this count a level is just "rare", like an unseen one. Telling a count of 1 from 0 would
# only tell the training rows from new ones.
RARE_COUNT = 4.0


class Match(NamedTuple):
    """A block of one column, matched to its coding's levels."""

    positions: np.ndarray  # of the level that each row is read as, or -1 for an unknown one
    codes: np.ndarray  # each row's place in the next two; -1, the last, is a missing value's
    values: list[Level]  # the distinct ones
    found: np.ndarray  # as `LevelIndex.find` gives them


@dataclass(frozen=True, eq=False)
class CategoryCoding:
    """One-hot flags for the first `n_flags` levels, then each level's row of `scores`.

    The level None is a missing value. Where there are scores, an unknown level is all zeros, as a
    rare one is. Elsewhere no training row had all its flags off, so it gets `unknown_flags`, or
    else is read as the commonest.
    """

    levels: tuple[Level, ...]
    n_flags: int
    scores: np.ndarray
    of_numbers: bool  # the training levels were numbers rather than text
    commonest: int  # a flagged level's position; 0 where it isn't used
    unknown_flags: np.ndarray | None = None

    @property
    def width(self) -> int:
        return self.n_flags + self.scores.shape[1]

    @property
    def is_scored(self) -> bool:
        return self.scores.shape[1] > 0

    @property
    def unknown_position(self) -> int:
        return -1 if self.is_scored or self.unknown_flags is not None else self.commonest

    @cached_property
    def index(self) -> LevelIndex:
        return LevelIndex(self.levels)

    def match(self, column: Column, markers: Markers) -> Match:
        codes, raw = column.levels
        values: list[Level] = [*level_texts(raw), None]
        if markers.words:
            values = [None if text is None or markers.covers(text) else text for text in values]
        found = np.array(self.index.find(values))
        if column.holds_numbers() != self.of_numbers:
            self._check_kind(column, values, found)
        read_as = np.where(found < 0, self.unknown_position, found)
        return Match(read_as[codes], codes, values, found)

    def write(self, positions: np.ndarray, out: np.ndarray) -> None:
        """Write into `out`, which starts as zeros."""
        flagged = np.flatnonzero((positions >= 0) & (positions < self.n_flags))
        out[flagged, positions[flagged]] = 1.0
        if self.unknown_flags is not None:
            out[positions < 0] = self.unknown_flags
        if self.scores.size:
            out[:, self.n_flags :] = self._padded_scores.take(positions, axis=0)

    def _check_kind(self, column: Column, values: list[Level], found: np.ndarray) -> None:
        """Refuse text for numbers, or numbers for text, where the one can't stand for the other."""
        if self.of_numbers:
            for text in (values[at] or "" for at in np.flatnonzero(found == UNSEEN)):
                if not spells_number(text):
                    raise ValueError(
                        f"Column {column.name!r} of X holds text, such as {text[:40]!r}, but the "
                        "model was fitted on categories that are numbers or booleans there. "
                        "Convert the column to those."
                    )
            return
        numbers, lost = list(filter(None, values)), []
        if numbers and not self.index.has_numbers:
            lost = [level for level in self.levels if not is_gap(level)][:1]
        for number in numbers:
            if len(alike := self.index.spelt_like(number)) > 1:  # as "7" and "007" are
                lost = [self.levels[position] for position in alike[:2]]
        if lost:
            examples = " and ".join(f"{level!r:.40}" for level in lost)
            raise ValueError(
                f"Column {column.name!r} of X holds numbers or booleans, but the model was "
                f"fitted on text there, such as {examples}. Read the column as text."
            )

    @cached_property
    def _padded_scores(self) -> np.ndarray:
        return pad_scores(self.scores)


def pad_scores(scores: np.ndarray) -> np.ndarray:
    """Add a last level of zeros, for position -1 to find. Levels are the last axis but one."""
    return np.concatenate(
        [scores, np.zeros((*scores.shape[:-2], 1, scores.shape[-1]), scores.dtype)], axis=-2
    )
