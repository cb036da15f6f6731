"""The population stability index (PSI) of each column, and of the scores.

It is Σ (new − old) ln(new / old) over the shares of the rows in each bin. Between two samples of
one population it is about χ² × (1/n + 1/m), so a small batch has a large one by chance.
"""

from itertools import starmap
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtri, ndtr

from fastelm._columns.coding import Matches
from fastelm._columns.drift import N_BINS, ColumnDrift, Shift, count_bins, decile_edges
from fastelm._columns.encoders import Input
from fastelm._columns.profile import Profile, Watch
from fastelm._data.arrays import Raw
from .groups import FEWEST_ROWS

_MOVED = 0.1  # the customary start of a shift that matters
_CHANCE = 1e-4  # a column has moved only if chance alone would give its index less often than this
# Shares of the training rows: in one bin, and in all lighter ones.
_HEAVY_BIN, _MOST_LIGHT = 0.2, 0.6
_BLUR = 0.25
# Out-of-fold scores have an index of up to about 0.1 against the model's own, with no drift.
_MOVED_OUT_OF_FOLD = 0.2


class Stability(NamedTuple):
    psi: float  # NaN where the model doesn't know the training distribution
    has_moved: bool


_UNKNOWN = Stability(np.nan, False)


def stability(old_shares: np.ndarray, n_old: float, counts: np.ndarray) -> Stability:
    """Each side gets half a row of the smaller one's in every bin, so an empty bin stays finite."""
    used, n_new = (old_shares > 0) | (counts > 0), counts.sum()
    shares = np.array([old_shares[used], counts[used] / n_new]) + 0.5 / min(n_old, n_new)
    old, new = shares / shares.sum(axis=1, keepdims=True)
    index = float((new - old) @ np.log(new / old))
    by_chance = chdtri(max(1, used.sum() - 1), _CHANCE) * (1 / n_old + 1 / n_new)
    return Stability(index, bool(index >= max(_MOVED, by_chance)))


def column_stability(old_shares: np.ndarray, n_old: float, counts: np.ndarray) -> Stability:
    """Where a few values or gaps fill most rows, the other rows are also compared by themselves."""
    whole, is_light = stability(old_shares, n_old, counts), old_shares < _HEAVY_BIN
    share = old_shares[is_light].sum()
    if whole.has_moved or not 0 < share <= _MOST_LIGHT or not counts[is_light].any():
        return whole
    rest = stability(old_shares[is_light] / share, n_old * share, counts[is_light])
    return rest if rest.has_moved else whole


class BinningWatch(Watch):
    """Also counts the rows in each bin of each column, and those out of range in either way."""

    def __init__(self, profile: Profile) -> None:
        super().__init__(profile)
        self._bins = np.zeros((N_BINS, profile.encoder.width))
        self.n_out_of_range = np.zeros(profile.encoder.width)
        self._lowest, self._highest = np.full((2, profile.encoder.width), np.nan)

    def add(self, encoded: np.ndarray, matches: Matches) -> None:
        super().add(encoded, matches)
        values, histograms = encoded[:, : self._bins.shape[1]], self.profile.histograms
        low, high, least, usual = self.profile.limits
        is_out = (values < low) | (values > high) | ((np.abs(values) < least) & (values != usual))
        bins = count_bins(values, histograms.edges) if histograms else 0
        with self._lock:
            self._bins += bins
            self.n_out_of_range += is_out.sum(axis=0)
            self._widen(values)

    def _widen(self, values: np.ndarray) -> None:
        self._lowest = np.fmin(self._lowest, np.fmin.reduce(values, initial=np.nan))
        self._highest = np.fmax(self._highest, np.fmax.reduce(values, initial=np.nan))

    def tallies(self) -> Any:
        extremes = np.array([self._lowest, self._highest])
        return super().tallies(), self._bins, self.n_out_of_range, extremes

    def absorb(self, tallies: Any) -> None:
        inherited, bins, n_out_of_range, extremes = tallies
        super().absorb(inherited)
        self._bins += bins
        self.n_out_of_range += n_out_of_range
        self._widen(extremes)

    def stability(self, input: Input, drift: ColumnDrift) -> Stability:
        """The worst of the column's histograms."""
        if self.profile.histograms is None:
            return _UNKNOWN
        own = input.columns
        with np.errstate(over="ignore"):
            spans = self._highest[own] - self._lowest[own]
        binned = drift.histograms(self._bins[:, own], spans, self.counts(input).own)
        return max(starmap(column_stability, binned), key=lambda own: (own.has_moved, own.psi))


def typical_values(profile: Profile, raw: Raw) -> dict[Any, Shift]:
    """Each column's, in training and in these rows, to show which way it has moved."""
    if not (profile.is_measured and profile.drifts):
        return {}
    encoded, matches = profile.encoder.read(raw)
    return {
        input.name: shift
        for input, drift in profile.drifts.values()
        if (shift := drift.shift(encoded[:, input.start], matches.get(input.position), FEWEST_ROWS))
    }


class ScoreBins:
    """The deciles of some `old` scores, which are as sure as `n_rows` rows would make them.

    An out-of-fold score is one member's, and a new row's is the mean of several. So new scores are
    blurred by the `noise` that a member adds, and both a little more, lest an edge split a spike.
    """

    def __init__(self, old: np.ndarray, n_rows: float, noise: float, is_out_of_fold: bool) -> None:
        self._edges = np.sort(decile_edges(old[:, None])[:, 0])
        counts = _blurred_counts(old, np.ones(len(old)), self._edges, _BLUR * noise)
        self._shares = counts / len(old)
        self._n_rows, self._noise, self._is_out_of_fold = n_rows, noise, is_out_of_fold

    def count(self, new: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return _blurred_counts(new, rows, self._edges, (1 + _BLUR) * self._noise)

    def stability(self, counts: np.ndarray) -> Stability:
        psi, has_moved = stability(self._shares, self._n_rows, counts)
        return Stability(psi, has_moved and (psi >= _MOVED_OUT_OF_FOLD or not self._is_out_of_fold))


def _blurred_counts(
    values: np.ndarray, rows: np.ndarray, edges: np.ndarray, variance: float
) -> np.ndarray:
    """The rows in each bin, as if normal noise of this variance were added to their values."""
    if variance <= 0:
        return np.bincount(edges.searchsorted(values), rows, len(edges) + 1)
    below = [rows @ ndtr((edge - values) / np.sqrt(variance)) for edge in edges]
    return np.diff([0, *below, rows.sum()]).clip(0)
