"""A classifier's measures on given rows: a bounded summary of their scores, and what follows."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import betainc

from fastelm._base import labels
from fastelm._data.spelling import class_order
from fastelm._fitted.fitted import AnyFitted, Fitted
from fastelm._fitted.heads import ClassHead
from fastelm._fitted.intervals import Intervals, flag_interval
from fastelm._fitted.metrics import cut_scores, geometric_mean
from fastelm._fitted.outputs import class_margin, winners
from fastelm._rows.census import encode_known_classes
from fastelm._rows.partitions import Partitions, RowInfo, read_classes
from fastelm._rows.sample import resample
from .measures import Measures
from .results import Assessment
from .stability import ScoreBins, Stability

ROWS, WEIGHT, SQUARES, BRIER, LOG_LOSS = range(5)
# Under a goal in money, these weighted amounts follow, and then their squares.
AMOUNTS = "amount_at_risk", "amount_caught", "amount_saved"
_FIRST_AMOUNT = LOG_LOSS + 1
_LEAST_CHANCE = np.finfo(float).eps  # as in scikit-learn's log loss
_MOST_ROWS, _MOST_SCORES = 1_000_000, 8_000_000  # past either, rows are thinned
# Merged rows are this close: their ranks from the nearer end of their cell differ by under one
# part in this many. So the tails, where operating points lie, stay nearly whole.
_RESOLUTION = 2_000

_Z, _DRAWS = 1.959964, 4_000
_ENDS = [_DRAWS // 40, -1 - _DRAWS // 40]  # of the sorted draws, to leave 2.5% on each side
_SIDES = np.array([-_Z, _Z])
_UNKNOWN = np.nan, np.nan
_TINY = np.finfo(float).tiny
_LEAST_ODDS_RATIO = 2  # a smaller change is no news, however many rows prove it
_MOST_RATIO = 4  # a larger one is news, however much the report allows for changes in time
_CHANCE = 1e-4
_SCORE_ROWS = 20_000  # of those that placed the threshold, with which new scores are compared


class Scored(NamedTuple):
    """Each entry is a row, or stands for several whose scores are nearly the same."""

    scores: np.ndarray  # (entries, outputs)
    cells: np.ndarray  # (segment × classes + true class) × classes + predicted class
    # (entries, sums): its rows, their weights, squared weights and weighted losses; and any amounts
    sums: np.ndarray

    @property
    def has_costs(self) -> bool:
        return self.sums.shape[1] > _FIRST_AMOUNT

    @classmethod
    def of_rows(
        cls,
        head: ClassHead,
        scores: np.ndarray,
        codes: np.ndarray,
        weight: np.ndarray,
        segments: np.ndarray | int = 0,
    ) -> "Scored":
        """`scores` may be those of `Priced`."""
        n, predicted = len(head.classes), winners(head.margins(scores))
        scores, costs = np.hsplit(scores, [len(head.offsets)])
        cells = (np.int64(n) * segments + codes) * n + predicted
        sums = [np.ones(len(codes)), weight, weight**2, *weight * _losses(head, scores, codes)]
        if costs.shape[1] and head.goal:
            at_risk = costs[:, 0] * (codes == head.goal.code)
            is_flagged = predicted == head.goal.code
            amounts = weight * [at_risk, at_risk * is_flagged, (at_risk - costs[:, 1]) * is_flagged]
            sums += [*amounts, *amounts**2]
        return cls(scores, cells, np.array(sums).T)  # so that a column is read without a copy

    @classmethod
    def joined(cls, parts: Sequence["Scored"]) -> "Scored":
        return parts[0] if len(parts) == 1 else cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, entries: np.ndarray) -> "Scored":
        return Scored(*(values[entries] for values in self))

    def codes(self, n_classes: int) -> np.ndarray:
        return self.cells // n_classes % n_classes

    def thinned(self, head: ClassHead, positive: int) -> "Scored":
        """Merge neighbours in the positive class's ranking, as a t-digest does. Sums stay exact."""
        order = np.lexsort((class_margin(head.margins(self.scores), positive), self.cells))
        cells, sums = self.cells[order], self.sums[order]
        starts = np.flatnonzero(np.diff(cells, prepend=-1))
        sizes, buckets = np.diff(starts, append=len(cells)), np.empty(len(cells))
        for start, size in zip(starts.tolist(), sizes.tolist(), strict=True):
            weight = sums[start : start + size, WEIGHT]
            below, above = weight.cumsum() - weight / 2, weight[::-1].cumsum()[::-1] - weight / 2
            buckets[start : start + size] = np.floor(_RESOLUTION * (np.log(below) - np.log(above)))
        firsts = np.union1d(starts, np.flatnonzero(np.diff(buckets)) + 1)
        middles = order[(firsts + np.append(firsts[1:], len(cells)) - 1) // 2]
        return Scored(self.scores[middles], cells[firsts], np.add.reduceat(sums, firsts))


def _losses(head: ClassHead, scores: np.ndarray, codes: np.ndarray) -> list[np.ndarray]:
    """Each row's Brier loss and log loss."""
    errors, own = head.observed_probabilities(scores), (np.arange(len(codes)), codes)
    log_losses = -np.log(errors[own].clip(_LEAST_CHANCE))
    errors[own] -= 1
    return [(errors**2).sum(axis=1) / (2 if len(head.classes) == 2 else 1), log_losses]


class ClassMeasures(Measures):
    """Without labels, every row is put in the first class."""

    def __init__(self, head: ClassHead, positive: int) -> None:
        self.head, self.positive, self.n_cells = head, positive, len(head.classes) ** 2
        self.read_y = read_classes
        self._parts: list[Scored] = []
        self._size, self._limit = 0, min(_MOST_ROWS, _MOST_SCORES // len(head.offsets))

    def in_own_terms(self, data: Partitions, y: Any) -> Partitions:
        return encode_known_classes(data, y, self.head.classes)

    def blank(self, n_segments: int) -> Self:
        return type(self)(self.head, self.positive)

    def add(
        self, scores: np.ndarray, info: RowInfo, rows: np.ndarray, segments: np.ndarray
    ) -> None:
        self.keep(Scored.of_rows(self.head, scores, info.codes[rows], info.weights(rows), segments))

    def total(self) -> Scored:
        self._parts = [Scored.joined(self._parts)]
        return self._parts[0]

    def of_totals(self, *totals: Scored) -> Self:
        measures = self.blank(1)
        measures.keep(Scored.joined(totals), may_thin=len(totals) > 1)
        return measures

    def keep(self, part: Scored, may_thin: bool = True) -> None:
        self._parts.append(part)
        self._size += len(part.cells)
        if may_thin and self._size > self._limit:
            self._parts = [self.total().thinned(self.head, self.positive)]
            self._size = len(self._parts[0].cells)
            self._limit = max(self._limit, 2 * self._size)  # many segments may leave much

    def assessment(
        self, segments: list[Any] | None, is_weighted: bool, y: Any = None
    ) -> Assessment:
        order = class_order(y, self.head.classes)
        return summarise_classes(
            self.head, self.total(), self.positive, segments, is_weighted, order
        )

    def warnings(self, assessment: Assessment) -> list[Warning]:
        if not len(absent := assessment.classes[~assessment.confusion_matrix.any(axis=1)]):
            return []
        problem = f"No row is of class {labels.show(absent)}"
        return [UserWarning(f"{problem}, so some measures are unknown.")]

    def score_drift(self, fitted: AnyFitted) -> dict[str, Any]:
        psi, has_moved = _score_stability(self.head, self.total(), self.positive)
        alerts = _compare_alerts(fitted, self.total(), self.positive)
        return dict(score_psi=psi, scores_drifted=has_moved, **alerts._asdict())


class Totals(NamedTuple):
    confusion: np.ndarray  # [true, predicted]
    squares: np.ndarray  # the same, of squared weights
    # A value and its variance, or NaN where the rows have one class.
    roc_auc: tuple[float, float]
    average_precision: tuple[float, float]
    ks: tuple[float, float]
    brier: tuple[float, float]
    log_loss: tuple[float, float]


def add_up(
    scored: Scored, head: ClassHead, positive: int, margins: np.ndarray | None = None
) -> Totals:
    """With three or more classes, the areas are means over the classes that have rows.

    Each then ranks the rows by its probability, or by its lead in any given `margins`.
    """
    n, (_, weight, squares, *losses) = len(head.classes), scored.sums.T[:_FIRST_AMOUNT]
    confusion, of_squares = (
        np.bincount(scored.cells % n**2, scored.sums[:, column], n**2).reshape(n, n)
        for column in (WEIGHT, SQUARES)
    )
    present, areas = np.flatnonzero(confusion.any(axis=1)), [_UNKNOWN] * 3
    if len(present) > 1:
        codes = scored.codes(n).astype(np.min_scalar_type(n))  # held through the peak of memory
        wanted = [positive] if n == 2 else present.tolist()
        if n > 2 and margins is None:
            ranks: Any = head.observed_probabilities(scored.scores).T[wanted]
        else:
            ranks = (class_margin(scored.scores if margins is None else margins, c) for c in wanted)
        pairs = zip(wanted, ranks, strict=True)
        each = [_areas(*_merge_runs(own, codes == code, weight, squares)) for code, own in pairs]
        # The classes' errors are taken to go together, which can only widen an interval.
        areas = [(value, deviation**2) for value, deviation in np.mean(each, axis=0).tolist()]
    total = weight.sum()
    for loss in losses:
        mean = float(loss.sum() / total)
        areas.append((mean, float(squares / total @ (loss / weight - mean) ** 2 / total)))
    return Totals(confusion, of_squares, *areas)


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
    """ROC AUC, average precision and KS, each with its standard deviation.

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
    widest = np.abs(recall - rate).argmax()
    is_flagged = np.arange(len(recall)) <= widest
    of_ks = (is_flagged - recall[widest]) / hits[-1], (is_flagged - rate[widest]) / false_alarms[-1]
    return [
        (auc, deviation(*of_auc)),
        (average, deviation(of_average, from_here_on(precision))),
        (abs(recall[widest] - rate[widest]), deviation(*of_ks)),
    ]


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
        mean([own.ks for own in splits], np.ones(len(splits))),
        mean([own.brier for own in splits], weight),
        mean([own.log_loss for own in splits], weight),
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
    for name in ("average_precision", "roc_auc", "ks", "brier"):
        values[name], variance = getattr(totals, name)
        most = 2 if name == "brier" and len(confusion) > 2 else 1
        ends[name] = most * _wilson(values[name] / most, variance / most**2, fewest_rows)
    values["gini"], ends["gini"] = 2 * values["roc_auc"] - 1, 2 * ends["roc_auc"] - 1
    values["log_loss"], variance = totals.log_loss
    ends["log_loss"] = (values["log_loss"] + _SIDES * variance**0.5).clip(0)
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


def _amounts(scored: Scored) -> dict[str, list[float]]:
    """Each one's sum and its sum of squares, if the rows have costs."""
    sums = scored.sums[:, _FIRST_AMOUNT:].sum(axis=0).reshape(2, -1)
    return dict(zip(AMOUNTS, sums.T.tolist(), strict=False))


def summarise_classes(
    head: ClassHead,
    scored: Scored,
    code: int,
    keys: list[Any] | None,
    is_weighted: bool,
    shown: list[int],
) -> Assessment:
    totals, segments = add_up(scored, head, code), None
    values, intervals = measure(totals, code)
    for name, (total, squares) in _amounts(scored).items():
        variance = max(0, squares - total**2 / scored.sums[:, ROWS].sum())
        values[name], intervals[name] = total, covering(total + _SIDES * variance**0.5, total)
    if not is_weighted:
        values["alerts"] = round(values["alerts"])
    if keys is not None:
        numbers = scored.cells // len(head.classes) ** 2
        order = numbers.argsort(kind="stable")
        present, starts = np.unique(numbers[order], return_index=True)
        segments = {
            keys[number]: summarise_classes(head, scored.take(own), code, None, is_weighted, shown)
            for number, own in zip(present.tolist(), np.split(order, starts[1:]), strict=True)
        }
    return Assessment(
        classes=head.classes,
        positive=labels.label_at(head.classes, code),
        n_rows=round(scored.sums[:, ROWS].sum()),
        **values,
        intervals=intervals,
        confusion_matrix=totals.confusion.astype(np.float64 if is_weighted else np.int64),
        class_order=shown,
        segments=segments,
    )


class Alerts(NamedTuple):
    flag_rate: float
    expected_flag_rate: float
    alerts_drifted: bool


def _compare_alerts(fitted: Fitted, scored: Scored, positive: int) -> Alerts:
    """The alerts have moved if no rate in the expected one's interval could well give them.

    A threshold lies in the scores' far tail, which their deciles hardly see.
    """
    head = fitted.head
    scores, weight = head.resting_scores
    margins = head.margins(scores)
    expected = float(np.average(winners(margins) == positive, weights=weight))
    low, high = flag_interval(class_margin(margins, positive), weight)
    if fitted.report.intervals and head.goal and head.goal.code == positive:
        bounds = expected / _MOST_RATIO, expected * _MOST_RATIO
        promised = np.clip(fitted.report.intervals["flag_rate"], *bounds)
        low, high = min(low, promised[0]), max(high, promised[1])
    # A weighted fit expects a share of the weight.
    sizes, squares = scored.sums.T[[WEIGHT, SQUARES] if fitted.is_weighted else [ROWS, ROWS]]
    rate = float(np.average(scored.cells % len(head.classes) == positive, weights=sizes))
    if head.cost_columns:  # which the rows behind the threshold don't have
        return Alerts(rate, np.nan, False)
    n_rows = sizes.sum() ** 2 / squares.sum()
    has_risen = _is_far_above(rate, n_rows, expected, high)
    return Alerts(
        rate, expected, has_risen or _is_far_above(1 - rate, n_rows, 1 - expected, 1 - low)
    )


def _is_far_above(rate: float, n_rows: float, expected: float, highest: float) -> bool:
    if rate * (1 - expected) <= _LEAST_ODDS_RATIO * expected * (1 - rate):
        return False
    # The binomial chance of at least this many.
    return bool(betainc(rate * n_rows, (1 - rate) * n_rows + 1, highest) < _CHANCE)


def _score_stability(head: ClassHead, scored: Scored, positive: int) -> Stability:
    """Against the rows on which the decision rests."""
    scores, weight = head.resting_scores
    rows = resample(weight, _SCORE_ROWS)
    old, new = (class_margin(head.margins(s), positive) for s in (scores[rows], scored.scores))
    is_out_of_fold, noise = not head.rests_on_unlabelled and head.recent_counts is None, 0.0
    if is_out_of_fold:
        codes = head.held_out.codes[rows]
        noise = (head.averaged_away or 0) * old[codes == np.bincount(codes).argmax()].var()
    n_rows = min(len(old), weight.sum() ** 2 / (weight**2).sum())
    bins = ScoreBins(old, n_rows, noise, is_out_of_fold)
    return bins.stability(bins.count(new, scored.sums[:, ROWS]))
