"""Choose a categorical column's flags, and score its levels."""

from typing import NamedTuple

import numpy as np

from fastelm._data.spelling import Level, LevelIndex
from fastelm._rows.cross_folds import Sources
from ..categories import CategoryCoding
from ..encoder import LevelShares
from .levels import TrainingLevels
from .tallies import FEWEST_ROWS

_FEWEST_FLAGS = 8  # the budget never cuts a column below this
_FLAG_BUDGET = 400  # one-hot columns for the whole table
_LEAST_FLAGGED_SHARE = 0.001


class CategoryStyle(NamedTuple):
    """How a method wants its categories. Only a column with too many levels to flag is scored."""

    most_flags: int  # one-hot columns for one categorical column
    most_flags_of_many: int  # the same, for a column with more levels than that
    prior_rare_rows: float  # see `Tally.scores`
    # The published methods keep their results for a seed. So they flag even a level of one row,
    # read an unknown one as the commonest, and keep every part of a date.
    is_published: bool = False


# Blind nodes weigh all columns alike, and learn a level best from its own flag.
FLAGS_FIRST = CategoryStyle(64, 64, prior_rare_rows=0.0)
PUBLISHED = FLAGS_FIRST._replace(is_published=True)
# Without labels, only a flag tells a level from others that are as common.
FLAGS_ALONE = CategoryStyle(_FLAG_BUDGET, _FLAG_BUDGET, prior_rare_rows=0.0)
# A selected node cuts one column, and one cut of the log odds does the work of many flags.
SCORES_FIRST = CategoryStyle(16, 8, prior_rare_rows=0.5)


def fit_category(
    training: TrainingLevels, most_flags: int, style: CategoryStyle, sources: Sources
) -> tuple[CategoryCoding, np.ndarray, LevelShares]:
    """The coding; its scores from each set of sources, as (sets, levels, scores); its shares."""
    n_levels, commonest, unknown = len(training.levels), 0, None
    is_common = training.n_rows >= (0 if style.is_published else FEWEST_ROWS)
    if n_levels <= most_flags and training.complete and is_common.any():
        kept = flagged = np.flatnonzero(is_common)
        scores, of_sets = np.empty((n_levels, 0)), np.empty((1, n_levels, 0))
        if style.is_published:
            commonest = int(training.weight.argmax())
        else:
            unknown = _mean_flags(training.tally.counts[flagged].sum(axis=1))
    else:
        flagged = _heaviest(training, min(most_flags, style.most_flags_of_many))
        flagged = flagged[is_common[flagged]]
        scores, of_sets = training.tally.scores(sources.sets, style.prior_rare_rows)
        telling = is_common & (scores.any(axis=1) | of_sets.any(axis=(0, 2)))
        kept = np.concatenate([flagged, np.setdiff1d(np.flatnonzero(telling), flagged)])
        alike = _mistakable(training.levels, kept)
        kept = np.concatenate([kept, alike[is_common[alike]]])
    levels = tuple(training.levels[position] for position in kept.tolist())
    coding = CategoryCoding(
        levels, len(flagged), scores[kept], training.of_numbers, commonest, unknown
    )
    return coding, of_sets[:, kept], _level_shares(training, kept, coding.is_scored)


def _mean_flags(counts: np.ndarray) -> np.ndarray:
    """The levels' shares with the classes equally common, from (levels, classes).

    Networks mix flags in log odds, where that mix has about the overall risk. The plain shares
    would give much less, if the risk lies in a few levels.
    """
    counts = counts[:, counts.any(axis=0)]
    return (counts / counts.sum(axis=0)).mean(axis=1)


def _mistakable(levels: list[Level], kept: np.ndarray) -> np.ndarray:
    """The other levels that would be read as a spelling of a kept one, unless they are kept too."""
    others = np.setdiff1d(np.arange(len(levels)), kept, assume_unique=True)
    if len(others) == 0:
        return others
    index = LevelIndex([levels[position] for position in kept.tolist()])
    return others[np.array(index.find(levels[position] for position in others.tolist())) >= 0]


def _level_shares(training: TrainingLevels, kept: np.ndarray, is_scored: bool) -> LevelShares:
    """New rows bring unseen levels about as often as training rows had a level to themselves.

    For a scored column, "to themselves" is within one cross fold, which keeps groups whole.
    """
    counts = training.tally.counts
    tallied = counts.sum() / training.tally.totals.sum()
    shares = (training.weight / training.weight.sum() * tallied)[kept].clip(0, 1)
    is_folded = is_scored and counts.shape[1] > 1
    recurs = (counts.any(axis=2) if is_folded else counts.sum(axis=2)).sum(axis=1)[kept] > 1
    return LevelShares(shares, max(0.0, 1 - shares[recurs].sum()))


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
