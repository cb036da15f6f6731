"""Measure how far one input column of a batch has drifted from the training rows.

There are two measures. Every prediction counts *oddities*: values that are missing, outside the
usual range, or too near 0. A check also compares histograms, whose bins are the training deciles.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastelm.kernels.oddities import FAINT, MISSING, OUTSIDE

FEWEST_ODD_ROWS = 5  # fewer are no pattern, however small the batch
ODDS_RATIO = 3  # "far more often" is at least this many times the odds in training
LEAST_SURPRISE = math.log(1e6)  # a column's chance of a false alarm is below one in this many
# A rare class may lie in very few rows, so a small rise counts too, if its odds ratio is stark.
SMALL_RISE, _STARK_ODDS_RATIO = 0.05, 10
_FEWEST_BLANK_ROWS = 100  # to call a column blanked, if it is unknown how often it was missing

N_EDGES = 9
N_BINS = N_EDGES + 2  # the last is for missing values
# An edge lies this far from its value, relative to it, so that float32 gives the same bin.
_CLEARANCE = 1e-6
_CAPPING_ROUNDS = 12
_LARGEST = np.finfo(float).max

Shift = tuple[str, str]  # a column's typical value in training, and now


class Histograms(NamedTuple):
    edges: np.ndarray  # (edges, columns)
    shares: np.ndarray  # (bins, columns)
    n_rows: float  # as many rows of equal weight would give shares this sure


class LevelShares(NamedTuple):
    """Shares of the training rows, for a coding that has levels."""

    shares: np.ndarray  # of each level
    missing: float
    unseen: float  # of new rows like them, whose level it is expected not to know


class ColumnProfile(NamedTuple):
    """One input column's part of a `Profile`."""

    limits: np.ndarray  # these two are of its first encoded column
    rates: np.ndarray
    n_rows: float
    level_shares: np.ndarray
    histograms: Histograms | None  # of all its encoded columns


class ColumnCounts(NamedTuple):
    """One input column of a batch."""

    n_rows: int
    oddities: np.ndarray  # the rows that have each, in its first encoded column
    own: Any  # what `ColumnDrift.count` gave


class Binned(NamedTuple):
    """Training rows and new rows in the same bins."""

    old_shares: np.ndarray
    n_old: float
    counts: np.ndarray


class ColumnDrift:
    """Judges an input column by its first encoded column. A kind of column may refine that.

    A report shows the column's median if there is a `unit`: its size, and what follows a number.
    """

    def __init__(self, training: ColumnProfile, unit: tuple[float, str] | None = None) -> None:
        self.training, self._unit = training, unit

    def count(self, match: Any, own: Any, oddities: np.ndarray) -> Any:
        """Add a block's match to `own`, a summary that starts as None and that `+` merges.

        Oddities that the encoded columns don't show are written into `oddities`.
        """
        return own

    def problem(self, batch: ColumnCounts) -> str | None:
        """The first oddity that is far more common than it was, in words."""
        for oddity in MISSING, OUTSIDE, FAINT:
            count, usual = batch.oddities.item(oddity), self.training.rates.item(oddity)
            if math.isnan(usual):
                if count == batch.n_rows >= _FEWEST_BLANK_ROWS:
                    return "100% are missing, against only some in training"
            elif self.is_far_more(batch, oddity):
                new, old = show_share(count / batch.n_rows), show_share(usual)
                return f"{new} {self.phrase(batch, oddity)}, against {old} in training"
        return None

    def hidden_problem(self, own: Any) -> str | None:
        """A problem that no oddity shows. Every prediction asks, so this must be quick."""
        return None

    def phrase(self, batch: ColumnCounts, oddity: int) -> str:
        low, high, least, _ = self.training.limits
        if oddity == MISSING:
            return "are missing"
        if oddity == FAINT:
            return f"are out of range, being nearer to 0 than {least:.3g}"
        return f"are outside the usual range of {low:.6g} to {high:.6g}"

    def is_far_more(self, batch: ColumnCounts, oddity: int) -> bool:
        return self.has_risen(batch, oddity, SMALL_RISE) and self.is_surprising(batch, oddity)

    def has_risen(self, batch: ColumnCounts, oddity: int, small_rise: float) -> bool:
        count, usual = batch.oddities.item(oddity), self.training.rates.item(oddity)
        if count < FEWEST_ODD_ROWS or (rate := count / batch.n_rows) <= usual:
            return False
        is_small = rate < usual + min(small_rise, (1 - usual) / 2)
        ratio = _STARK_ODDS_RATIO if is_small else ODDS_RATIO
        return rate * (1 - usual) >= ratio * usual * (1 - rate)

    def is_surprising(self, batch: ColumnCounts, oddity: int) -> bool:
        """By the likelihood ratio of two rates against one: training was only a sample too."""
        count, usual = batch.oddities.item(oddity), self.training.rates.item(oddity)
        n, m = batch.n_rows, self.training.n_rows
        pooled = (count + usual * m) / (n + m)
        return n * _divergence(count / n, pooled) + m * _divergence(usual, pooled) > LEAST_SURPRISE

    def histograms(self, bins: np.ndarray, spans: np.ndarray, own: Any) -> list[Binned]:
        """What a check compares, given each encoded column's `count_bins` and length of range."""
        old = self.training.histograms
        assert old is not None
        return [Binned(old.shares[:, 0], old.n_rows, bins[:, 0])]

    def figures(self, psi: float, new: np.ndarray, old: np.ndarray) -> dict[str, float]:
        """The column's entry in `Check.columns`, from the oddities' rates now and in training."""
        in_training = {f"training_{name}": rate for name, rate in self.named_rates(old).items()}
        return {"psi": psi, **self.named_rates(new), **in_training}

    def named_rates(self, rates: np.ndarray) -> dict[str, float]:
        return {"missing": rates.item(MISSING), "unseen": 0.0, "out_of_range": rates.item(FAINT)}

    def shift(self, values: np.ndarray, match: Any, fewest_rows: int) -> Shift | None:
        """From new rows' first encoded column. No figure may rest on under `fewest_rows`."""
        if self._unit is None or (old := self.training.histograms) is None:
            return None
        size, unit = self._unit
        new = np.sort(values[values == values].astype(float) / size)
        edges, shares = np.sort(old.edges[:, 0]) / size, old.shares[:-1, 0]
        return _median_shift(edges, shares, new, unit, fewest_rows) if shares.any() else None


def _divergence(rate: float, expected: float) -> float:
    pairs = (rate, expected), (1 - rate, 1 - expected)
    return sum(p * math.log(p / q) for p, q in pairs if p > 0 and q > 0)


def _median_shift(
    edges: np.ndarray, shares: np.ndarray, new: np.ndarray, unit: str, fewest_rows: int
) -> Shift:
    """Where most rows have one value, its share and then the median of the others."""
    shares = shares / shares.sum()
    largest = shares[1:-1].argmax()  # a bin between two edges
    low, high = edges[largest : largest + 2]
    if shares[largest + 1] < 0.5 or not math.isclose(low, high, rel_tol=1e-5, abs_tol=1e-200):
        return _old_median(edges, shares, new) + unit, _new_median(new, unit, fewest_rows)
    is_usual, usual = (low < new) & (new <= high), show_number(float(f"{low / 2 + high / 2:.6g}"))
    old = f"{usual}{unit} in {shares[largest + 1]:.0%}"
    now = f"{usual}{unit} in {is_usual.mean():.0%}" if len(new) else "-"
    shares[largest + 1] = 0
    if 2 * max(shares[0], shares[-1]) >= shares.sum():  # the edges don't reach the others' median
        return old, now
    return (
        f"{old}; others {_old_median(edges, shares / shares.sum(), new)}{unit}",
        f"{now}; others {_new_median(new[~is_usual], unit, fewest_rows)}",
    )


def _old_median(edges: np.ndarray, shares: np.ndarray, new: np.ndarray) -> str:
    low, median, high = np.interp([0.25, 0.5, 0.75], shares.cumsum()[:-1], edges)
    if len(new) and not (new % 1).any():  # a bin of whole numbers has them at its upper edge
        median = np.ceil(median - 0.1)
    return _rounded(median, high - low)


def _new_median(values: np.ndarray, unit: str, n_middle: int) -> str:
    """The mean of the middle ones, since the median itself is one row's value."""
    if (n := len(values)) < n_middle:
        return "-"
    middle = values[(n - n_middle) // 2 :][:n_middle] / n_middle
    return _rounded(middle.sum(), values[3 * n // 4] - values[n // 4]) + unit


def _rounded(value: float, spread: float) -> str:
    """To the second digit of the spread."""
    value = float(f"{value:.6g}")
    return show_number(
        round(value, 1 - math.floor(math.log10(spread))) if 0 < spread < np.inf else value
    )


def show_number(value: float) -> str:
    return f"{value + 0.0:,.12g}" if abs(value) >= 1e4 else f"{value + 0.0:.12g}"


def show_share(share: float) -> str:
    if math.isnan(share):
        return "-"
    return f"{round(100 * share, 3 if share < 0.001 else 1):g}%"


def decile_edges(values: np.ndarray) -> np.ndarray:
    """Of (rows, columns) of equal weight. A value that fills two deciles gets a bin to itself."""
    return _edges(_deciles(np.sort(values.T)))


def column_edges(values: np.ndarray) -> np.ndarray:
    """As `decile_edges`, but no value fills more than two, so the others keep bins of their own."""
    ordered = np.sort(values.T)
    deciles = _deciles(ordered)
    is_tied = (deciles[:-1] == deciles[1:]).any(axis=0) & (ordered[:, 0] == ordered[:, 0])
    if is_tied.any():
        deciles[:, is_tied] = _capped_deciles(ordered[is_tied])
    return _edges(deciles)


def _deciles(ordered: np.ndarray) -> np.ndarray:
    """Of (columns, rows), sorted with NaN last."""
    n_present = np.count_nonzero(ordered == ordered, axis=1)
    places = np.arange(1, N_EDGES + 1)[:, None] * n_present // (N_EDGES + 1)
    return np.nan_to_num(ordered[np.arange(len(ordered)), places])


def _capped_deciles(ordered: np.ndarray) -> np.ndarray:
    """Each value's count is cut to two tenths of its column's total, which falls in turn."""
    is_first = np.ones(ordered.shape, bool)
    is_first[:, 1:] = (ordered[:, 1:] != ordered[:, :-1]) & (ordered[:, :-1] == ordered[:, :-1])
    starts = np.flatnonzero(is_first)
    values, columns = ordered.ravel()[starts], starts // ordered.shape[1]
    counts = np.diff(starts, append=ordered.size) * (values == values)
    for _ in range(_CAPPING_ROUNDS):
        caps = np.ceil(np.bincount(columns, counts) * 2 / (N_EDGES + 1)).astype(np.intp)
        counts = np.minimum(counts, caps[columns])
    totals = np.bincount(columns, counts).astype(np.intp)
    places = totals.cumsum() - totals + np.arange(1, N_EDGES + 1)[:, None] * totals // (N_EDGES + 1)
    return values[counts.cumsum().searchsorted(places, "right")]


def _edges(deciles: np.ndarray) -> np.ndarray:
    is_repeated = np.zeros(deciles.shape, bool)
    is_repeated[:-1] = deciles[:-1] == deciles[1:]
    clearance = _CLEARANCE * np.abs(deciles) + 1e-300
    with np.errstate(over="ignore"):
        return (deciles + np.where(is_repeated, -clearance, clearance)).clip(-_LARGEST, _LARGEST)


def count_bins(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """(bins, columns). A value's bin is the number of its column's edges that it is above."""
    columns = np.ascontiguousarray(values.T)
    present = np.count_nonzero(columns == columns, axis=1)
    above = [present, *((columns > edge[:, None]).sum(axis=1) for edge in np.sort(edges, axis=0))]
    return np.vstack([-np.diff(above, axis=0), above[-1], len(values) - present])
