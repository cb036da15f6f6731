"""What the training rows were like, column by column, for later rows to be compared with."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fastelm._base.forking import cached_property
from fastelm._data.spelling import UNSEEN, UNSEEN_GAP, confusable, is_gap
from fastelm.kernels.oddities import MISSING, N_ODDITIES, OUTSIDE
from .categories import RARE_COUNT, CategoryCoding
from .encoder import Encoder, Watched
from .histograms import Histograms
from .scaling import Scaler
from .typical import Typical

NO_LIMIT = np.finfo(float).max
ODDS_RATIO = 3  # "far more often" is at least this many times the odds in training
FEWEST_ODD_ROWS = 5  # fewer are no pattern, however small the batch
LEAST_SURPRISE = math.log(1e6)  # a column's chance of a false alarm is below one in this many
_MARGIN = 0.1  # of a range's length, at each end: a slow rise in prices is no fault
_LEAST_LENGTH = 0.01  # of its values' size, so that rounding can't put a value out of range
_LEAST_SHARE = 0.001  # a rarer level's absence from a batch shows nothing


class Lookalikes(NamedTuple):
    """Levels that training kept apart, but that a reader may merge."""

    input: int
    positions: list[int]
    shares: np.ndarray  # of the rows that have one of them


@dataclass(frozen=True, eq=False)
class Profile:
    """Its arrays have a column for each that the base encoder makes, as `count_oddities` wants.

    A category uses its first column, where its unseen levels count as OUTSIDE.
    """

    encoder: Encoder  # the base
    limits: np.ndarray
    rates: np.ndarray  # the share of rows with each oddity; NaN if it is unknown
    n_rows: float  # as many rows of equal weight would give rates this sure
    level_shares: Mapping[int, np.ndarray] = field(default_factory=dict)  # by input column
    histograms: Histograms | None = None
    typical: Typical | None = None

    @property
    def is_measured(self) -> bool:
        """False for what `infer_profile` gives to a model that was saved without a profile."""
        return self.typical is not None

    @cached_property
    def watched(self) -> list[Watched]:
        return self.encoder.watched()

    @cached_property
    def suspect_counts(self) -> np.ndarray:
        """Fewer odd rows are no surprise, even if they are the whole batch."""
        with np.errstate(divide="ignore", over="ignore"):
            return np.fmax(FEWEST_ODD_ROWS, LEAST_SURPRISE / np.log(1 / self.rates))

    @cached_property
    def suspect_rates(self) -> np.ndarray:
        """No lower rate is worth a closer look."""
        rates = np.nan_to_num(self.rates, nan=1.0)
        return ODDS_RATIO * rates / (1 + (ODDS_RATIO - 1) * rates)

    @cached_property
    def level_oddities(self) -> dict[int, np.ndarray]:
        """By input, and then by what `LevelIndex.find` gives: 1 for missing, and 2 for unseen."""
        tables = {}
        for input, coding in self.encoder.categories.items():
            tables[input] = np.zeros(len(coding.levels) + 2, np.intp)
            tables[input][[*coding.index.gaps, UNSEEN_GAP]], tables[input][UNSEEN] = 1, 2
        return tables

    @cached_property
    def lookalikes(self) -> list[Lookalikes]:
        found = []
        for input, shares in self.level_shares.items():
            levels = self.encoder.categories[input].levels
            common = np.flatnonzero(shares >= _LEAST_SHARE)
            for members in confusable([levels[position] for position in common]):
                positions, own = common[members].tolist(), shares[common[members]]
                if is_gap(levels[positions[0]]):  # all may become a gap that training lacked
                    positions, own = [*positions, UNSEEN_GAP], np.append(own, 0)
                found.append(Lookalikes(input, positions, own / own.sum()))
        return found


def no_limits(width: int) -> np.ndarray:
    return np.repeat([[-NO_LIMIT], [NO_LIMIT], [0.0], [0.0]], width, axis=1)


def widened(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        margin = _MARGIN * np.maximum(high - low, _LEAST_LENGTH * np.maximum(-low, high))
        return np.array([low - margin, high + margin]).clip(-NO_LIMIT, NO_LIMIT)


def infer_profile(encoder: Encoder, scaler: Scaler, n_rows: int) -> Profile:
    """For a model that was saved without one: what its encoding and scaling give away."""
    base = encoder.base
    limits, rates = no_limits(base.width), np.zeros((N_ODDITIES, base.width))
    low, high = scaler.knots()[[0, -1], : base.width]
    ranged = [each.column for each in base.watched() if each.has_range]
    varied = np.array(ranged, np.intp)[(low < high)[ranged]]
    limits[:2, varied] = widened(low[varied], high[varied])
    rates[MISSING, scaler.flagged[scaler.flagged < base.width]] = np.nan
    shares = {}
    for _, input, column, _ in base.watched():
        if coding := base.categories.get(input):
            rates[MISSING, column] = np.nan if coding.index.gaps else 0
            shares[input] = _inferred_shares(coding, n_rows)
            rates[OUTSIDE, column] = max(0, 1 - shares[input].sum())
    return Profile(base, limits, rates, n_rows, shares)


def _inferred_shares(coding: CategoryCoding, n_rows: int) -> np.ndarray:
    """A level's first score gives its count, unless it is rare. Flags alone tell nothing."""
    if not coding.is_scored:
        return np.full(len(coding.levels), 1 / len(coding.levels))
    frequency = coding.scores[:, 0].clip(0, np.log(n_rows))
    return np.where(frequency > 0, RARE_COUNT * np.exp(frequency) / n_rows, 0)
