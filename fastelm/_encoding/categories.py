"""The encoding of one categorical column."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastelm._data.columns import Column, level_text, number_text
from .supervision import Supervision

_MOST_FLAGS = 64  # one-hot columns for one categorical column
_FEWEST_FLAGS = 8  # the budget never cuts a column below this
_FLAG_BUDGET = 400  # one-hot columns for the whole table
_LEAST_FLAGGED_SHARE = 0.001
# Up to this count a level is just "rare", like an unseen one. Telling a count of 1 from 0 would
# only tell the training rows from new ones.
_RARE_COUNT = 4.0
_PRIOR_COUNT = 10.0  # observations at the overall class shares, added to every level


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

    def encode(self, column: Column, out: np.ndarray) -> None:
        """Write into `out`, which starts as zeros."""
        known, unknown = self._positions, -1 if self.scores.size else self.commonest
        by_code = np.array([known.get(text, unknown) for text in [*self._texts(column), None]])
        positions = by_code[column.levels.codes]
        flagged = np.flatnonzero((positions >= 0) & (positions < self.n_flags))
        out[flagged, positions[flagged]] = 1.0
        if self.scores.size:
            scored = np.flatnonzero(positions >= 0)
            out[scored, self.n_flags :] = self.scores[positions[scored]]

    def _texts(self, column: Column) -> list[str]:
        """Name the column's values as the training levels were named, if that is certain."""
        values = column.levels.values
        texts = _level_texts(values)
        if values and column.holds_numbers():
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
    def _positions(self) -> dict[str | None, int]:
        return {level: position for position, level in enumerate(self.levels)}

    @cached_property
    def _level_unlike_a_number(self) -> str | None:
        """A level, such as "red" or "007", that no number would be matched to."""
        return next((t for t in self.levels if t is not None and number_text(t) != t), None)


class TrainingLevels:
    """A training column's levels, in an order that no library's category order can change."""

    def __init__(self, column: Column) -> None:
        codes, values = column.levels
        texts = _level_texts(values)
        self.levels: list[str | None] = [*sorted(set(texts))]
        positions = {text: position for position, text in enumerate(self.levels)}
        self.codes = np.array([*(positions[text] for text in texts), len(self.levels)])[codes]
        if (codes < 0).any():
            self.levels.append(None)
        self.of_numbers = column.holds_numbers()

    def fit(self, most_flags: int, labels: Supervision) -> tuple[CategoryCoding, np.ndarray]:
        """Return the coding, and the training rows' scores (cross-fitted, if supervised)."""
        n_levels = len(self.levels)
        if n_levels <= most_flags:
            flagged, scores = np.arange(n_levels), np.empty((n_levels, 0))
        else:
            flagged = self._heaviest(most_flags, labels)
            scores = self._scores(labels, labels.counts)
        row_scores = scores[self.codes]
        if labels.scored_codes and scores.size:
            for rows, counts in labels.splits():
                row_scores[rows] = self._scores(labels, counts)[self.codes[rows]]
        kept = np.concatenate([flagged, np.setdiff1d(np.flatnonzero(scores.any(axis=1)), flagged)])
        levels = tuple(self.levels[position] for position in kept.tolist())
        commonest = 0 if scores.size else int(np.bincount(self.codes, labels.weight).argmax())
        coding = CategoryCoding(levels, len(flagged), scores[kept], self.of_numbers, commonest)
        return coding, row_scores

    def _heaviest(self, most: int, labels: Supervision) -> np.ndarray:
        heaviest = np.argsort(-np.bincount(self.codes, labels.weight), kind="stable")[:most]
        # A flag that is nearly always zero is noise that dilutes the other columns.
        counts = np.bincount(self.codes, labels.counts)
        return np.sort(heaviest[counts[heaviest] > max(1, _LEAST_FLAGGED_SHARE * counts.sum())])

    def _scores(self, labels: Supervision, counts: np.ndarray) -> np.ndarray:
        """For each level: its log frequency, then the log lift that it gives to each class."""
        n_levels, total = len(self.levels), max(counts.sum(), np.finfo(float).tiny)
        in_level = np.bincount(self.codes, counts, n_levels)
        frequency = in_level / total * labels.counts.sum()
        columns = [np.log(np.maximum(frequency.round(6) / _RARE_COUNT, 1.0))]
        for code in labels.scored_codes:
            in_class = np.bincount(self.codes, counts * (labels.codes == code), n_levels)
            share = in_class.sum() / total
            columns.append(_log_lift(in_class, in_level, share))
            if labels.n_codes == 2:  # log odds, so that it doesn't matter which class is rare
                columns[-1] -= _log_lift(np.maximum(in_level - in_class, 0), in_level, 1 - share)
        return np.column_stack(columns)


def flags_per_column(n_levels: list[int]) -> int:
    """Return the highest cap on a column's flags that keeps the table within its budget."""
    caps = range(_MOST_FLAGS, _FEWEST_FLAGS, -1)
    within = (cap for cap in caps if sum(min(n, cap) for n in n_levels) <= _FLAG_BUDGET)
    return next(within, _FEWEST_FLAGS)


def _log_lift(in_class: np.ndarray, in_level: np.ndarray, share: float) -> np.ndarray:
    """log(smoothed share of the class in each level / its share overall)."""
    if share <= 0:
        return np.zeros(len(in_level))
    return np.log((in_class / share + _PRIOR_COUNT) / (in_level + _PRIOR_COUNT))


def _level_texts(values: list[object]) -> list[str]:
    return [value if type(value) is str else level_text(value) for value in values]
