"""Move a fitted model's decision to a wanted operating point, from the scores that it keeps."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from fastelm._base import labels
from fastelm._base.errors import ParameterError, ParameterWarning, named, warn
from fastelm._base.labels import plain
from fastelm._columns.encoders import Encoder
from fastelm._data.spelling import LevelIndex, find_known_class, level_text
from fastelm._data.tables import Table, is_table, list_names
from .fitted import AnyFitted, Fitted, Report
from .heads import ClassHead, Goal
from .intervals import FLOORS, Intervals, Promise, flag_interval, for_next_period, rate_intervals
from .metrics import Cuts, cut_scores, rarest
from .money import Money
from .outputs import class_margin

_ROUNDING = 1e-12
_TRIED_CUTS = 48  # for a promise, before the best is narrowed down
_RATE_NAMES = "recall", "precision", "false-positive rate", "share flagged"
# A goal is in doubt if its interval allows this many more errors, or this many times as many.
_MOST_EXCESS, _MOST_RATIO = 0.12, 2.5
_LEAST_SHORTFALL = 0.02  # below a floor, that is worth a warning
_NEARBY_CUTS, _FEWEST_TIED, _TIED_SHARE = 5, 10, 0.02  # the last is of the flagged rows
_BRACKETS = "in brackets, 95% intervals for new rows"
_PERIOD_BRACKETS = "in brackets, 95% intervals for the next period"
_STALE_PREFIX = "stale, since the model has been updated; before that, "
STALE = (
    "The operating point is stale: it was placed by the scores from before the model was updated, "
    "so its rates no longer hold. Recalibrate the model on recent rows, or fit again."
)
_NEEDS_LABELS = (
    "The model was recalibrated without labels, which serves only a flag rate. This goal rests on "
    "its earlier, labelled rows."
)


def positive_code(head: ClassHead, positive: Any) -> int:
    if positive is not None:
        return find_known_class(positive, head.classes, "positive")
    return rarest(head.held_out.prevalence) if head.positive is None else head.positive


def stale_point_warnings(fitted: AnyFitted) -> list[Warning]:
    is_stale = (fitted.report.operating_point or "").startswith(_STALE_PREFIX)
    return [UserWarning(STALE)] if is_stale else []


def watched_code(head: ClassHead, positive: Any) -> int:
    """By default the class that the operating point flags, or else the rarest."""
    if positive is None and head.goal:
        return head.goal.code
    return positive_code(head, positive)


def as_goal(point: dict[str, Any], classes: np.ndarray, rare: int) -> Goal:
    """`point` is what `check` makes of the arguments of `Model.at_operating_point`."""
    positive = point.get("positive")
    (name,) = point.keys() - {"positive", "confidence", "alert_cost"}
    if name == "miss_cost" and len(classes) > 2:
        problem = f"needs two classes, and there are {len(classes)}. Give a matrix of costs"
        raise ParameterError(f"{named(name)} {problem}.")
    if name != "costs":
        code = rare if positive is None else find_known_class(positive, classes, "positive")
        wanted = Money(point[name], point["alert_cost"]) if name == "miss_cost" else point[name]
        return Goal(name, wanted, code, point.get("confidence"))
    if positive is not None:
        raise ValueError("positive has no meaning with costs, which cover every class.")
    return Goal(name, as_cost_matrix(point[name], classes), rare)


def meet_goal(fitted: Fitted, goal: Goal | None) -> tuple[Fitted, list[Warning]]:
    """The model moved to the goal, if there is one, with a warning if that may not hold.

    A successor that can't meet the goal is dropped, or an update would lose it in silence.
    """
    if goal is None:
        return fitted, []
    head, successor = replace(fitted.head, goal=goal), None
    for name in head.cost_columns:
        _check_cost_column(fitted.predictor.encoding.encoder.base, name)
    if is_unlabelled := head.rests_on_unlabelled:
        point = _reach_flag_rate(head, goal)
    else:
        move = {"costs": _minimise_cost, "miss_cost": _break_even}.get(goal.name, _reach)
        point = move(head, _distinct_rows(fitted), goal)
    with suppress(ParameterError):
        successor = fitted.successor and meet_goal(fitted.successor, goal)[0]
    report = replace(
        fitted.report, operating_point=point.description, intervals=point.intervals or None
    )
    doubt = _NEEDS_LABELS if head.unlabelled and not is_unlabelled else point.doubt
    if head.is_stale and not is_unlabelled:
        report, doubt = mark_stale(report), STALE
    moved = fitted._replace(head=point.head, report=report, successor=successor)
    return moved, [ParameterWarning(doubt)] if doubt else []


def _check_cost_column(encoder: Encoder, name: str) -> None:
    """A table's column that the model doesn't read can't be checked until there are rows."""
    if encoder.names is None and not (name.isdecimal() and int(name) < encoder.n_features):
        problem = f"so a cost must be a position as text, such as '0', and not {name!r}"
        raise ParameterError(f"The model has no column names, {problem}.")
    for own in (own for own in encoder.inputs if own.name == name):
        if (kind := own.coding.describe().kind) not in ("number", "empty"):
            raise ParameterError(f"Column {name!r} can't be a cost, since it is read as {kind!r}.")


class Point(NamedTuple):
    """A moved decision, with what its report says of it, and why it may not hold."""

    head: ClassHead
    description: str
    intervals: Intervals
    doubt: str | None = None


def _distinct_rows(fitted: Fitted) -> np.ndarray:
    """Each class's rows behind the prevalence. The report's counts include any copies."""
    if fitted.head.recent_counts is not None:
        return fitted.head.recent_counts
    report = fitted.report
    scored_share = max(np.isfinite(report.fold_scores).any(axis=0).mean(), _ROUNDING)
    return np.minimum(report.class_counts, np.bincount(fitted.head.held_out.codes) / scored_share)


def _reach(head: ClassHead, counts: np.ndarray, goal: Goal) -> Point:
    """The goal is one of the rates of `Cuts`, and `counts` are the `_distinct_rows`."""
    (name, wanted, code, _), held_out = goal, head.held_out
    rows = "out-of-fold" if head.recent_counts is None else "recent"
    margins = class_margin(held_out.scores - head.offsets, code)
    cuts = cut_scores(margins, held_out.codes == code, held_out.weight)

    def intervals_at(threshold: float, promise: Promise) -> Intervals:
        return _intervals(head, margins - threshold, counts, code, name == "precision", promise)

    cut = _choose_cut(head, cuts, goal, rows, intervals_at)
    moved = _cut_at(head, code, cuts.threshold(cut))
    rates_text, intervals = _rates(moved, counts, code, is_lucky=name == "precision")
    doubt = _doubt_of_rows(goal, intervals, rows, head.periods is not None)
    if head.averaged_away is None and _is_among_ties(margins, cuts, cut):
        doubt = (
            f"{named(name)}={wanted:g} falls among tied scores, which new rows will all have on "
            "one side of the cut, so it may be far off. Fit the model again to place it exactly."
        )
    return Point(moved, f"{describe_rate(goal, head.classes)}; {rates_text}", intervals, doubt)


def _reach_flag_rate(head: ClassHead, goal: Goal) -> Point:
    """On the rows without labels."""
    assert head.unlabelled is not None
    scores, weight, n_rows = head.unlabelled
    margins = class_margin(scores - head.offsets, goal.code)
    cuts = cut_scores(margins, np.zeros(len(margins), bool), weight)

    def intervals_at(threshold: float, promise: Promise) -> Intervals:
        return {"flag_rate": flag_interval(margins - threshold, weight, promise)}

    threshold = cuts.threshold(cut := _choose_cut(head, cuts, goal, "recent", intervals_at))
    low, high = interval = flag_interval(margins - threshold, weight)
    description = (
        f"{describe_rate(goal, head.classes)}; on {n_rows:,} recent rows without labels, share "
        f"flagged {cuts.flag_rate[cut]:.3g} ({low:.3g} to {high:.3g}); {_BRACKETS}"
    )
    intervals = {"flag_rate": interval}
    doubt = _doubt_of_rows(goal, intervals, "recent")
    return Point(_cut_at(head, goal.code, threshold), description, intervals, doubt)


def describe_rate(goal: Goal, classes: np.ndarray) -> str:
    bound = ">=" if goal.name in FLOORS else "<="
    sure = f", with {100 * goal.confidence:g}% confidence" if goal.confidence else ""
    return f"{goal.name} {bound} {goal.wanted:g} for class {plain(classes[goal.code])!r}{sure}"


IntervalsAt = Callable[[float, Promise], Intervals]  # of a threshold


def _bounds(cuts: Cuts, goal: Goal, promise: Promise, intervals_at: IntervalsAt) -> np.ndarray:
    """The rate that each cut can promise. It is NaN but for a spread of cuts, and near the best."""
    n, sign = len(cuts.scores), 1 if goal.name in FLOORS else -1
    bounds = np.full(n, np.nan)

    def holds(cut: int) -> bool:
        bounds[cut] = promise.bound(intervals_at(cuts.threshold(cut), promise))
        return bool(sign * (bounds[cut] - goal.wanted) >= 0)

    # From the cut that would be best, were it sure: that with the fewest alerts, or the most.
    order = np.arange(n)[:: 1 if goal.name == "recall" else -1]
    tried = np.sort(order[np.unique(np.geomspace(1, n, _TRIED_CUTS).round().astype(int) - 1)])
    for last, place in pairwise([-1, *tried]):
        if holds(order[place]):
            bisect_left(order, True, last + 1, place, key=holds)
            break
    return bounds


def _choose_cut(
    head: ClassHead, cuts: Cuts, goal: Goal, rows: str, intervals_at: IntervalsAt
) -> int:
    name, wanted, code, confidence = goal
    rates, at_least = getattr(cuts, name), name in FLOORS
    if confidence:
        rates = _bounds(cuts, goal, Promise(name, confidence), intervals_at)
    meets = np.flatnonzero(rates >= wanted - _ROUNDING if at_least else rates <= wanted + _ROUNDING)
    if len(meets) == 0:
        nearest = int(np.nanargmax(rates if at_least else -rates))
        recall = f", at a recall of {cuts.recall[nearest]:.4g}" if cuts.true_positives[-1] else ""
        recall *= name != "recall"
        sure = f" with {named('confidence')}={confidence:g}" if confidence else ""
        raise ParameterError(
            f"{named(name)}={wanted:g} can't be reached for class "
            f"{plain(head.classes[code])!r}{sure}. On the {rows} rows the "
            f"{'highest' if at_least else 'lowest'} reachable {named(name)} is "
            f"{rates[nearest]:.4g}{recall}."
        )
    cut = int(meets[0] if name == "recall" else meets[-1])
    # False alarms that buy no recall aren't wanted.
    return int(np.searchsorted(cuts.recall, cuts.recall[cut])) if name == "precision" else cut


def _cut_at(head: ClassHead, code: int, threshold: float) -> ClassHead:
    offsets = head.offsets.copy()
    if len(offsets) == 1:
        offsets += threshold * (1 if code == 1 else -1)
    else:
        offsets[code] += threshold
    return replace(head, offsets=offsets, costs=None)


def _intervals(
    head: ClassHead,
    margins: np.ndarray,
    counts: np.ndarray,
    code: int,
    is_lucky: bool,
    promise: Promise | None = None,
) -> Intervals:
    """`margins` are those of the class, for the held-out rows."""
    sides = head.held_out.codes == code, head.held_out.weight
    doubts = head.averaged_away or 0.0, head.doubt
    shared = head.clustering
    if shared is not None:
        shared = np.array([shared[code], np.delete(shared, code, axis=0).max(axis=0)])
    intervals = rate_intervals(margins, *sides, counts[code], *doubts, shared, is_lucky, promise)
    if head.periods is None:
        return intervals
    return for_next_period(intervals, margins > 0, *sides, head.periods, promise)


def _rates(head: ClassHead, counts: np.ndarray, code: int, is_lucky: bool) -> tuple[str, Intervals]:
    scores, codes, weight = head.held_out
    margins, is_positive = class_margin(head.margins(scores), code), codes == code
    intervals = _intervals(head, margins, counts, code, is_lucky)
    sides = is_positive, ~is_positive
    hits, false_alarms = (weight[side & (margins > 0)].sum() for side in sides)
    rates = (
        hits / weight[is_positive].sum(),
        hits / (hits + false_alarms) if hits else 0.0,
        false_alarms / weight[~is_positive].sum(),
        (hits + false_alarms) / weight.sum(),
    )
    each = zip(_RATE_NAMES, rates, intervals.values(), strict=True)
    listing = ", ".join(f"{name} {rate:.3g} ({a:.3g} to {b:.3g})" for name, rate, (a, b) in each)
    recent = head.recent_counts
    rows = "out of fold" if recent is None else f"on {recent.sum():,} recent rows"
    if head.periods is not None:
        return f"on later periods, {listing}; {_PERIOD_BRACKETS}", intervals
    return f"{rows}, {listing}; {_BRACKETS}", intervals


def _doubt_of_rows(
    goal: Goal, intervals: Intervals, rows: str, is_timed: bool = False
) -> str | None:
    (name, wanted, _, confidence), (low, high) = goal, intervals[goal.name]
    if confidence:  # the cut has allowed for the doubt
        return None
    if name in FLOORS:
        allowed, worst, least_excess = 1 - wanted, 1 - low, _LEAST_SHORTFALL
    else:
        allowed, worst, least_excess = wanted, high, 0.0
    if worst - allowed <= min(_MOST_EXCESS, max(least_excess, (_MOST_RATIO - 1) * allowed)):
        return None
    if is_timed:
        return (
            f"{named(name)}={wanted:g} has varied between periods: in the next it may be anywhere "
            f"from {low:.3g} to {high:.3g}."
        )
    return (
        f"Too few {rows} rows lie behind {named(name)}={wanted:g}: on new rows it may be "
        f"anywhere from {low:.3g} to {high:.3g}. Use more rows, or choose a less extreme goal."
    )


def _is_among_ties(margins: np.ndarray, cuts: Cuts, cut: int) -> bool:
    n_flagged = np.count_nonzero(margins >= cuts.scores[cut])
    nearby = np.isin(margins, cuts.scores[max(0, cut - _NEARBY_CUTS) : cut + _NEARBY_CUTS + 1])
    largest = np.unique(margins[nearby], return_counts=True)[1].max()
    return bool(largest >= max(_FEWEST_TIED, _TIED_SHARE * n_flagged))


def _minimise_cost(head: ClassHead, counts: np.ndarray, goal: Goal) -> Point:
    """Predict the class of least expected cost, under the probabilities at observed prevalence."""
    matrix, code = goal.wanted, goal.code
    # Only the extra cost of a mistake over the right answer affects a decision.
    regret = matrix / 2 - matrix.diagonal()[:, None] / 2
    if (regret < 0).any() or not regret.any():
        raise ValueError(
            "In costs[true class][predicted class], no mistake may cost less than the right "
            "answer on the diagonal, and some mistake must cost more."
        )
    regret /= regret.max()
    if len(matrix) > 2:
        moved = replace(head, costs=regret)
    else:
        with np.errstate(divide="ignore"):
            log_odds = np.log(regret[0, 1]) - np.log(regret[1, 0])
        moved = replace(head, offsets=head.calibration.score_at(log_odds))
    rates_text, intervals = _rates(moved, counts, code, is_lucky=False)
    description = f"least expected cost under {matrix.tolist()}; for class "
    return Point(moved, f"{description}{plain(head.classes[code])!r}, {rates_text}", intervals)


def _break_even(head: ClassHead, counts: np.ndarray, goal: Goal) -> Point:
    """The held-out rows have no columns, so they can't show what costs by row will give."""
    description = f"{goal.wanted}; for class {plain(head.classes[goal.code])!r}"
    if head.cost_columns:  # reasons then compare a row's threshold with the risk of an average row
        common = head.calibration.score_at(np.diff(np.log(head.held_out.prevalence)))
        return Point(replace(head, offsets=common), description, {})
    moved = replace(head, offsets=head.thresholds(np.array([goal.wanted]))[0])
    rates_text, intervals = _rates(moved, counts, goal.code, is_lucky=False)
    return Point(moved, f"{description}, {rates_text}", intervals)


def mark_stale(report: Report) -> Report:
    """An update moves the scores, but not the out-of-fold ones by which the cut was placed."""
    if not report.operating_point:
        return report
    text = _STALE_PREFIX + report.operating_point.removeprefix(_STALE_PREFIX)
    return replace(report, operating_point=text, intervals=None)


def as_cost_matrix(costs: Any, classes: np.ndarray) -> np.ndarray:
    """costs[true][predicted], in the order of `classes`."""
    n_classes = len(classes)
    try:
        matrix = np.array(costs, np.float64)
    except (TypeError, ValueError):
        matrix = np.empty(0)
    if matrix.shape != (n_classes, n_classes) or not np.isfinite(matrix).all():
        raise ValueError(
            f"costs must be a {n_classes} × {n_classes} matrix of finite numbers, as "
            "costs[true class][predicted class] in the order of model.classes."
        )
    if not is_table(costs):
        return matrix
    axes = getattr(costs, "axes", None) or (range(n_classes), Table(costs).names)
    rows, columns = (_places(axis, classes) for axis in axes)
    in_order = list(range(n_classes))
    if (rows is None) != (columns is None) and (rows or columns) != in_order:
        raise ValueError(
            "costs has labels on only one axis, in another order than model.classes, so the "
            "other's order is unclear. Label both its rows and its columns."
        )
    return matrix[np.ix_(rows or in_order, columns or in_order)]


def _places(axis: Sequence[Any], classes: np.ndarray) -> list[int] | None:
    """Where each class is on this axis, or None if it doesn't name them."""
    if type(axis).__name__ in ("range", "RangeIndex") and list(axis) == list(range(len(axis))):
        return None
    names = list(map(level_text, axis))
    places = LevelIndex(names).find(map(level_text, classes))
    if sorted(places) == list(range(len(classes))):
        return places
    problem = f"costs is labelled {list_names(names)}, but the classes are {labels.show(classes)}."
    if max(places) >= 0:
        raise ValueError(f"{problem} Label it with those.")
    warn(f"{problem} It is read by position.")
    return None
