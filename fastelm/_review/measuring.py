"""A model's measures on scored rows, with 95% intervals for the sampling error of those rows."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastelm._fitted.decision import Decision
from fastelm._fitted.intervals import Intervals
from fastelm._fitted.measures import cut_scores, geometric_mean
from fastelm._fitted.outputs import class_margin
from .scored import LOSS, SQUARES, WEIGHT, Scored

_Z, _DRAWS = 1.959964, 4_000
_ENDS = [_DRAWS // 40, -1 - _DRAWS // 40]  # of the sorted draws, to leave 2.5% on each side
_UNKNOWN = np.nan, np.nan
_TINY = np.finfo(float).tiny


class Totals(NamedTuple):
    confusion: np.ndarray  # [true, predicted]
    squares: np.ndarray  # the same, of squared weights
    # A value and its variance, or NaN where the rows have one class.
    roc_auc: tuple[float, float]
    average_precision: tuple[float, float]
    brier: tuple[float, float]


def add_up(
    scored: Scored, decision: Decision, positive: int, margins: np.ndarray | None = None
) -> Totals:
    """With three or more classes, the areas are means over the classes that have rows.

    Each then ranks the rows by its probability, or by its lead in any given `margins`.
    """
    n, (_, weight, squares, loss) = len(decision.classes), scored.sums.T
    confusion, of_squares = (
        np.bincount(scored.cells % n**2, scored.sums[:, column], n**2).reshape(n, n)
        for column in (WEIGHT, SQUARES)
    )
    present, areas = np.flatnonzero(confusion.any(axis=1)), [_UNKNOWN, _UNKNOWN]
    if len(present) > 1:
        codes = scored.codes(n).astype(np.min_scalar_type(n))  # held through the peak of memory
        wanted = [positive] if n == 2 else present.tolist()
        if n > 2 and margins is None:
            ranks: Any = decision.observed_probabilities(scored.scores).T[wanted]
        else:
            ranks = (class_margin(scored.scores if margins is None else margins, c) for c in wanted)
        pairs = zip(wanted, ranks, strict=True)
        each = [_areas(*_merge_runs(own, codes == code, weight, squares)) for code, own in pairs]
        # The classes' errors are taken to go together, which can only widen an interval.
        areas = [(value, deviation**2) for value, deviation in np.mean(each, axis=0).tolist()]
    total = weight.sum()
    brier = float(scored.sums[:, LOSS].sum() / total)
    variance = float(squares / total @ (loss / weight - brier) ** 2 / total)
    return Totals(confusion, of_squares, areas[0], areas[1], (brier, variance))


def _merge_runs(
    margins: np.ndarray, is_positive: np.ndarray, weight: np.ndarray, squares: np.ndarray
) -> tuple[np.ndarray, ...]:
    """The same four, with ranks for margins and one entry for the negatives between two positives.

    The areas don't depend on the order within such a run, and few entries are left of a rare class.
    """
    levels = np.unique(margins[is_positive])
    cells = np.searchsorted(levels, margins)
    is_level = levels.take(cells, mode="clip") == margins
    cells *= 4  # in place, as there is an entry for each test row
    cells += 2 * is_level + is_positive
    weight, squares = np.bincount(cells, weight), np.bincount(cells, squares)
    kept = np.flatnonzero(weight)
    return kept // 2, kept % 2 == 1, weight[kept], squares[kept]


def _areas(
    margins: np.ndarray, is_positive: np.ndarray, weight: np.ndarray, squares: np.ndarray
) -> list[tuple[float, float]]:
    """ROC AUC and average precision, each with its standard deviation.

    A variance is the sum over rows of (weight × the measure's derivative by that weight)². For the
    AUC this is DeLong's.
    """
    cuts, of_squares = (cut_scores(margins, is_positive, own) for own in (weight, squares))
    hits, false_alarms = cuts.true_positives, cuts.false_positives
    recall, rate, precision = cuts.recall, cuts.false_positive_rate, cuts.precision
    gained, lost = np.diff(recall, prepend=0), np.diff(rate, prepend=0)
    auc, average = cuts.roc_auc, cuts.average_precision

    def from_here_on(values: np.ndarray) -> np.ndarray:
        return (gained * values / (hits + false_alarms))[::-1].cumsum()[::-1]

    def deviation(of_positive: np.ndarray, of_negative: np.ndarray) -> float:
        sides = of_squares.true_positives, of_squares.false_positives
        positives, negatives = np.diff(sides, prepend=0)
        return float(
            np.sqrt(positives * of_positive @ of_positive + negatives * of_negative @ of_negative)
        )

    of_auc = (1 - rate + lost / 2 - auc) / hits[-1], (recall - gained / 2 - auc) / false_alarms[-1]
    of_average = (precision - average) / hits[-1] + from_here_on(1 - precision)
    return [(auc, deviation(*of_auc)), (average, deviation(of_average, from_here_on(precision)))]


def pool_splits(splits: Sequence[Totals], n_repeats: int) -> Totals:
    """Counts add up, and the areas are means. Repeats of the same rows add no certainty."""
    weight = np.array([own.confusion.sum() for own in splits])

    def mean(estimates: list[tuple[float, float]], weight: np.ndarray) -> tuple[float, float]:
        values, variances = np.array(estimates).T
        if not (known := ~np.isnan(values)).any():
            return _UNKNOWN
        shares = weight[known] / weight[known].sum()
        return float(shares @ values[known]), float(n_repeats * shares**2 @ variances[known])

    return Totals(
        np.sum([own.confusion for own in splits], axis=0),
        np.sum([own.squares for own in splits], axis=0) * n_repeats,
        mean([own.roc_auc for own in splits], np.ones(len(splits))),
        mean([own.average_precision for own in splits], np.ones(len(splits))),
        mean([own.brier for own in splits], weight),
    )


def measure(totals: Totals, positive: int) -> tuple[dict[str, float], Intervals]:
    """Each measure and its interval. One that the rows don't define is NaN."""
    confusion, squares = totals.confusion, totals.squares
    sides = np.eye(2)[(np.arange(len(confusion)) == positive).astype(int)]
    two_way = [sides.T @ own @ sides for own in (confusion, squares)]
    by_class = [np.column_stack([c.diagonal(), c.sum(axis=1) - c.diagonal()]) for c in totals[:2]]
    rng = np.random.default_rng(0)
    with np.errstate(invalid="ignore", divide="ignore"):
        values: dict[str, Any] = _rates(two_way[0], by_class[0])
        drawn = _rates(_posterior(two_way, rng), _posterior(by_class, rng))
        fewest_rows = np.nanmin(confusion.sum(axis=1) ** 2 / np.maximum(squares.sum(axis=1), _TINY))
    ends = dict(zip(drawn, np.sort([*drawn.values()])[:, _ENDS], strict=True))
    values["alerts"], ends["alerts"] = two_way[0][:, 1].sum(), ends["flag_rate"] * confusion.sum()
    for name in ("average_precision", "roc_auc", "brier"):
        values[name], variance = getattr(totals, name)
        most = 2 if name == "brier" and len(confusion) > 2 else 1
        ends[name] = most * _wilson(values[name] / most, variance / most**2, fewest_rows)
    values = {name: float(value) for name, value in values.items()}
    return values, {name: covering(ends[name], value) for name, value in values.items()}


def covering(ends: Sequence[float] | np.ndarray, value: float) -> tuple[float, float]:
    """The interval, stretched to hold its value: a rate of 0 or 1 lies outside the posterior's."""
    return float(np.minimum(ends[0], value)), float(np.maximum(ends[1], value))


def _rates(two_way: np.ndarray, by_class: np.ndarray) -> dict[str, np.ndarray]:
    """From [..., is positive, is flagged] and [..., class, is missed]."""
    (passed, false_alarms), (missed, hits) = np.moveaxis(two_way, (-2, -1), (0, 1))
    recall, flag_rate = hits / (hits + missed), (hits + false_alarms) / two_way.sum(axis=(-2, -1))
    return {
        "gmean": geometric_mean(by_class[..., 0] / by_class.sum(axis=-1)),
        "precision": hits / (hits + false_alarms),
        "recall": recall,
        "false_positive_rate": false_alarms / (false_alarms + passed),
        "flag_rate": flag_rate,
        "lift": recall / flag_rate,
    }


def _posterior(table: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """Draws under Jeffreys' prior, from a table's weights and their squares."""
    weight, squares = table
    overall = squares.sum() / weight.sum()
    in_row = np.nan_to_num(squares.sum(axis=1) / weight.sum(axis=1), nan=overall)[:, None]
    unit = np.maximum(np.where(weight > 0, squares / weight, in_row), 1e-150)
    return unit * rng.standard_gamma(weight / unit + 0.5, (_DRAWS, *weight.shape))


def _wilson(value: float, variance: float, fewest_rows: float) -> np.ndarray:
    """Wilson's interval for a share of as many rows as would give it this variance.

    A perfect score has no variance, and then rests on the rows of the smallest class.
    """
    spread = max(0.0, value * (1 - value))
    n = max(1.0, spread / variance if spread > 1e-12 and variance > 0 else fewest_rows)
    reach = _Z * np.sqrt(spread / n + (_Z / n) ** 2 / 4)
    return ((value + _Z**2 / (2 * n) + np.array([-reach, reach])) / (1 + _Z**2 / n)).clip(0, 1)
