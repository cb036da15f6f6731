"""The encoding of one categorical column."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastelm._data.columns import Column, number_text
from .levels import TrainingLevels, level_texts

_FEWEST_FLAGS = 8  # the budget never cuts a column below this
_FLAG_BUDGET = 400  # one-hot columns for the whole table
_LEAST_FLAGGED_SHARE = 0.001


class CategoryStyle(NamedTuple):
    """How a method wants its categories. A column with too many levels to flag is always scored."""

    most_flags: int  # one-hot columns for one categorical column
    most_flags_of_many: int  # the same, for a column with more levels than that
    most_unscored: int  # levels
    prior_rare_rows: float  # see `Tally.scores`


# Blind nodes weigh all columns alike, and learn a level best from its own flag.
FLAGS_FIRST = CategoryStyle(64, 64, 64, prior_rare_rows=0.0)
# A selected node cuts one column, and one cut of the log odds does the work of many flags.
SCORES_FIRST = CategoryStyle(16, 8, 4, prior_rare_rows=0.5)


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


def fit_category(
    training: TrainingLevels, most_flags: int, style: CategoryStyle
) -> tuple[CategoryCoding, np.ndarray]:
    """Return the coding, and its scores for each cross fold, as (folds, levels, scores)."""
    n_levels = len(training.levels)
    if n_levels <= most_flags and training.complete:
        flagged = np.arange(n_levels)
    else:
        flagged = _heaviest(training, min(most_flags, style.most_flags_of_many))
    if not is_scored(n_levels, most_flags, style) and training.complete:
        scores, fold_scores = np.empty((n_levels, 0)), np.empty((1, n_levels, 0))
        commonest = int(training.weight.argmax())
    else:
        (scores, fold_scores), commonest = training.tally.scores(style.prior_rare_rows), 0
    telling = scores.any(axis=1) | fold_scores.any(axis=(0, 2))
    kept = np.concatenate([flagged, np.setdiff1d(np.flatnonzero(telling), flagged)])
    levels = tuple(training.levels[position] for position in kept.tolist())
    coding = CategoryCoding(levels, len(flagged), scores[kept], training.of_numbers, commonest)
    return coding, fold_scores[:, kept]


def is_scored(n_levels: int, most_flags: int, style: CategoryStyle) -> bool:
    return n_levels > min(most_flags, style.most_unscored)


def _heaviest(training: TrainingLevels, most: int) -> np.ndarray:
    heaviest = np.argsort(-training.weight, kind="stable")[:most]
    # A flag that is nearly always zero is noise that dilutes the other columns.
    counts, total = training.tally.counts[heaviest].sum(axis=(1, 2)), training.tally.totals.sum()
    return np.sort(heaviest[counts > max(1, _LEAST_FLAGGED_SHARE * total)])


def flags_per_column(n_levels: list[int], style: CategoryStyle) -> int:
    """Return the highest cap on a column's flags that keeps the table within its budget."""

    def n_flags(cap: int) -> int:
        return sum(n if n <= cap else min(cap, style.most_flags_of_many) for n in n_levels)

    caps = range(style.most_flags, _FEWEST_FLAGS, -1)
    return next((cap for cap in caps if n_flags(cap) <= _FLAG_BUDGET), _FEWEST_FLAGS)


def pad_scores(scores: np.ndarray) -> np.ndarray:
    """Add a last level of zeros, for position -1 to find. Levels are the last axis but one."""
    return np.concatenate([scores, np.zeros((*scores.shape[:-2], 1, scores.shape[-1]))], axis=-2)
