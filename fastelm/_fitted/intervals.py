"""What new rows can be expected to give at a cut, from the out-of-fold rows on each side of it."""

from typing import NamedTuple

import numpy as np

from fastelm._base.forking import no_fork
from .heads import HeldOut
from .outputs import class_margin

Intervals = dict[str, tuple[float, float]]

_TAIL = 0.025  # at each end of an interval
FLOORS = "recall", "precision"  # goals for the other rates are ceilings
# Of the risk that a promise may take. The rest is for the choice among cuts, and for how the
# fitted model differs from those that gave the scores.
_SPENT_SHARE = 0.7
_DRAWS = 8_000
_NEIGHBOURS = 10  # beyond the cut: they show what a row weighs there, if none has crossed it
# The fitted model has learnt from more rows than those that gave the scores, which moves a class's
# scores by about this many of their standard deviations.
_REFIT_SHIFT = 0.015
_TAIL_SHARES = np.array([0.004, 0.02, 0.1, 0.5])  # of a class, at which clustering is measured
_FEWEST_TAIL_ROWS = 30
_CLEAR_CLUSTERING = 2.5  # standard errors. A sample's noise would widen a far cut's interval a lot
CLUSTERING_WIDTH = len(_TAIL_SHARES) + 1


class Promise(NamedTuple):
    """Asks for intervals whose worse end holds, for one rate, with at least this `confidence`."""

    rate: str
    confidence: float

    @property
    def leans(self) -> tuple[float, float]:
        """The rows of each side's prior that move to being flagged.

        Half a row the wrong way turns Jeffreys' bound, which holds on average, into Clopper and
        Pearson's, which holds at every rate.
        """
        return -0.5 if self.rate in FLOORS else 0.5, 0.5

    def bound(self, intervals: Intervals) -> float:
        return intervals[self.rate][self.rate not in FLOORS]


def _ends(promise: Promise | None) -> tuple[float, float]:
    tail = (1 - promise.confidence) * _SPENT_SHARE if promise else _TAIL
    return tail, 1 - tail


def measure_clustering(held_out: HeldOut, groups: np.ndarray) -> np.ndarray:
    """How much less rows are worth because a group's rows are alike. `groups` are codes.

    A share of n rows varies as one of 1 / (1 / n + c) independent rows would. This gives c for each
    class: for the shares of its rows beyond some cuts, and last for its share of all the rows.
    """

    def excess(is_counted: np.ndarray, rows: np.ndarray | slice) -> float:
        weight = held_out.weight[rows] / held_out.weight[rows].sum()
        terms = weight * (is_counted - (share := weight @ is_counted))
        pairs, of_squares = (  # sums of products of two rows of a group
            np.square(np.bincount(groups[rows], own)).sum() - own @ own for own in (terms, terms**2)
        )
        is_clear = pairs > _CLEAR_CLUSTERING * max(0, 2 * of_squares) ** 0.5
        return float(np.clip(is_clear * pairs / (share * (1 - share) + 1e-12), 0, 1))

    table = np.zeros((len(held_out.prevalence), CLUSTERING_WIDTH))
    for code, own in enumerate(table):
        margins = class_margin(held_out.scores[rows := held_out.codes == code], code)
        ranks = (margins.argsort(kind="stable").argsort() + 0.5) / len(margins)
        for at, share in enumerate(_TAIL_SHARES.clip(_FEWEST_TAIL_ROWS / len(margins), 0.5)):
            own[at] = max(excess(ranks < share, rows), excess(ranks > 1 - share, rows))
        own[-1] = excess(rows, slice(None))
    return table


def rate_intervals(
    margins: np.ndarray,
    is_positive: np.ndarray,
    weight: np.ndarray,
    n_positive: float,
    averaged_away: float,
    doubt: float,
    clustering: np.ndarray | None,
    is_lucky: bool,
    promise: Promise | None = None,
) -> Intervals:
    """95% intervals, or those behind a `promise`. A row is flagged if its margin is above 0.

    The recall, the false-positive rate and the prevalence are drawn apart, and give the others.
    A cut `is_lucky` if it was chosen for its precision. It then stops just short of a false alarm,
    which counts as half of one. `clustering` has a row for the positive side, and one for the rest.
    """
    rng = np.random.default_rng(0)
    odds = weight[~is_positive].sum() / weight[is_positive].sum()
    # Rare rows of one level raise each other's scores, so they cross a cut together.
    doubts = (2 * doubt, doubt) if odds > 1 else (doubt, 2 * doubt)
    sides = zip((is_positive, ~is_positive), (0, is_lucky / 2), doubts, strict=True)
    leans = promise.leans if promise else (0, 0)
    clustering = np.zeros((2, CLUSTERING_WIDTH)) if clustering is None else clustering
    recall, false_positive_rate = (
        _draw_rate(margins[side], weight[side], extra, lean, averaged_away, unsure, rng, own[:-1])
        for (side, extra, unsure), lean, own in zip(sides, leans, clustering, strict=True)
    )
    n_positive /= 1 + clustering[0, -1] * n_positive * (1 + odds)
    prevalence = rng.beta(n_positive + 0.5, n_positive * odds + 0.5, _DRAWS)
    hits = recall * prevalence
    flag_rate = hits + false_positive_rate * (1 - prevalence)
    rates = dict(
        recall=recall,
        precision=hits / np.maximum(flag_rate, np.finfo(float).tiny),
        false_positive_rate=false_positive_rate,
        flag_rate=flag_rate,
    )
    ends = {name: np.quantile(draws, _ends(promise)).tolist() for name, draws in rates.items()}
    return {name: (low, high) for name, (low, high) in ends.items()}


def for_next_period(
    intervals: Intervals,
    is_flagged: np.ndarray,
    is_positive: np.ndarray,
    weight: np.ndarray,
    periods: np.ndarray,
    promise: Promise | None = None,
) -> Intervals:
    """Widen long-run intervals by how far each rate has moved between periods.

    That is a prediction interval for one more period, by Student's t on the rates' log odds.
    """
    with no_fork:
        from scipy.special import expit, logit, stdtrit

    every, widened = np.ones(len(weight), bool), dict(intervals)
    parts = dict(
        recall=(is_flagged, is_positive),
        precision=(is_positive, is_flagged),
        false_positive_rate=(is_flagged, ~is_positive),
        flag_rate=(is_flagged, every),
    )
    for name, (is_counted, among) in parts.items():
        sums = [
            np.bincount(periods + 1, weight * own, periods.max() + 2)[1:]
            for own in (among & is_counted, among & ~is_counted)
        ]
        counted, others = (own[sums[0] + sums[1] > 0] for own in sums)
        if (k := len(counted)) < 2:
            continue
        half_row = np.median(weight[among]) / 2  # keeps the log odds of an empty side finite
        log_odds = np.log(counted + half_row) - np.log(others + half_row)
        spread = stdtrit(k - 1, _ends(promise)[1]) * log_odds.std(ddof=1) * (1 + 1 / k) ** 0.5
        centre = np.log(counted.sum() + half_row) - np.log(others.sum() + half_row)
        low, high = np.hypot(logit(intervals[name]) - centre, spread)
        # Take the half rows out again, since a short period can have none on one side.
        ends, slack = expit([centre - low, centre + high]), half_row / (counted + others).mean()
        low, high = (ends + slack * (2 * ends - 1)).clip(0, 1).tolist()
        widened[name] = low, high
    return widened


def flag_interval(
    margins: np.ndarray, weight: np.ndarray, promise: Promise | None = None
) -> tuple[float, float]:
    """For rows without labels, which the fitted model has scored itself."""
    lean, rng = promise.leans[1] if promise else 0, np.random.default_rng(0)
    low, high = np.quantile(_draw_rate(margins, weight, 0, lean, 0, 0, rng), _ends(promise))
    return float(low), float(high)


def _draw_rate(
    margins: np.ndarray,
    weight: np.ndarray,
    extra_rows: float,
    lean: float,
    averaged_away: float,
    doubt: float,
    rng: np.random.Generator,
    clustering: np.ndarray = 0 * _TAIL_SHARES,
) -> np.ndarray:
    """The share of one side that is flagged: Jeffreys' posterior, then the model's own doubt."""
    with no_fork:
        from scipy.special import ndtr, ndtri

    weight, is_flagged = weight / weight.sum(), margins > 0
    rate = min(1.0, weight[is_flagged].sum())
    # The smaller part decides how sure the rate is, and its rows may be lighter than the rest.
    inward, size = (-margins, is_flagged.sum()) if rate < 0.5 else (margins, (~is_flagged).sum())
    count = min(len(margins), size + _NEIGHBOURS)
    nearest = weight[inward.argsort(kind="stable")[:count]]
    n_rows = nearest.sum() / max((nearest**2).sum(), 1e-30)
    n_rows /= 1 + n_rows * np.interp(min(rate, 1 - rate), _TAIL_SHARES, clustering)
    shapes = rate * n_rows + 0.5 + extra_rows + lean, (1 - rate) * n_rows + 0.5 - lean
    z = ndtri(rng.beta(max(shapes[0], 1e-3), max(shapes[1], 1e-3), _DRAWS)).clip(-9, 9)
    # A narrower spread puts the same cut further out. A tail follows with anything from none of
    # that move to all of it, so half is expected, give or take as much.
    move = z * ((1 - averaged_away) ** -0.5 - 1) / 2
    draws = ndtr(rng.normal(z + move, np.hypot(np.hypot(_REFIT_SHIFT, doubt), move)))
    # With no row on one side of the cut, nothing rules out that there never is one.
    return draws if size or lean else np.where(rng.random(_DRAWS) < 2 * _TAIL, round(rate), draws)
