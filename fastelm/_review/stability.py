"""The population stability index (PSI) of each column, and of the scores.

It is Σ (new − old) ln(new / old) over the shares of the rows in each bin. Between two samples of
one population it is about χ² × (1/n + 1/m), so a small batch has a large one by chance.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtri

from fastelm._data.sample import resample
from fastelm._encoding.drift import Watch
from fastelm._encoding.encoder import Matches, Watched
from fastelm._encoding.histograms import N_BINS, count_bins, decile_edges
from fastelm._encoding.profile import Profile
from fastelm._encoding.table import TableEncoder
from fastelm._fitted.decision import Decision
from fastelm._fitted.outputs import class_margin
from .scored import ROWS, Scored

_MOVED = 0.1  # the customary start of a shift that matters
_CHANCE = 1e-4  # of an index this high by chance, below which a column has moved
_OWN_BINS, _SHARED_BINS = 20, 10  # for a category's commonest levels, and for its other ones
_FEWEST_LEVEL_ROWS = 5  # a level with fewer in training shares a bin with the unseen ones
_SCORE_ROWS = 20_000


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


class BinningWatch(Watch):
    """Also counts the rows in each bin of each column."""

    def __init__(self, profile: Profile) -> None:
        super().__init__(profile)
        self._bins = np.zeros((N_BINS, profile.encoder.width))
        # By input, and then by what `LevelIndex.find` gives, whose two negative values wrap round.
        self._levels = {at: np.zeros(len(own)) for at, own in profile.level_oddities.items()}

    def add(self, encoded: np.ndarray, matches: Matches) -> None:
        super().add(encoded, matches)
        if (histograms := self.profile.histograms) is None:
            return
        bins = count_bins(encoded[:, : self._bins.shape[1]], histograms.edges)
        with self._lock:
            self._bins += bins
            for input, match in matches.items():
                np.add.at(self._levels[input], match.found[match.codes], 1)

    def tallies(self) -> Any:
        return super().tallies(), self._bins, self._levels

    def absorb(self, tallies: Any) -> None:
        super().absorb(tallies[0])
        self._bins += tallies[1]
        for input, counts in tallies[2].items():
            self._levels[input] += counts

    def stability(self, watched: Watched) -> Stability:
        profile, base = self.profile, self.profile.encoder
        if profile.histograms is None:
            return _UNKNOWN
        if watched.input in base.categories:
            return self._of_category(watched.input)
        shares, counts = profile.histograms.shares[:, watched.column], self._bins[:, watched.column]
        coding = base.codings[watched.input] if isinstance(base, TableEncoder) else None
        if getattr(coding, "kind", None) == "datetime":  # dates move on, so only their gaps count
            shares, counts = (np.array([own[:-1].sum(), own[-1]]) for own in (shares, counts))
        return stability(shares, profile.histograms.n_rows, counts)

    def _of_category(self, input: int) -> Stability:
        profile, shares = self.profile, self.profile.level_shares[input]
        shares = np.append(shares, [0, max(0, 1 - shares.sum() - 1e-9)])
        ranks = np.argsort(np.argsort(-shares, kind="stable"))
        bins = 2 + np.where(ranks < _OWN_BINS, ranks, _OWN_BINS + ranks % _SHARED_BINS)
        bins[shares * profile.n_rows < _FEWEST_LEVEL_ROWS] = bins[-1] = 1
        bins[profile.level_oddities[input] == 1] = 0
        old, counts = (np.bincount(bins, own) for own in (shares, self._levels[input]))
        return stability(old, profile.n_rows, counts)


def score_stability(decision: Decision, scored: Scored, positive: int) -> Stability:
    """Against the rows on which the decision rests."""
    scores, weight = decision.resting_scores
    old = class_margin(decision.margins(scores), positive)[resample(weight, _SCORE_ROWS), None]
    new = class_margin(decision.margins(scored.scores), positive)
    edges = decile_edges(old)
    counts = np.bincount(np.sort(edges[:, 0]).searchsorted(new), scored.sums[:, ROWS], N_BINS)
    n_old = min(_SCORE_ROWS, weight.sum() ** 2 / (weight**2).sum())
    return stability(count_bins(old, edges)[:, 0] / _SCORE_ROWS, n_old, counts)
