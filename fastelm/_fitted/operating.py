"""Move a fitted model's decision to a wanted operating point, from the scores that it keeps."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fastelm._base import labels
from fastelm._base.errors import ParameterError, ParameterWarning, named, warn
from fastelm._base.labels import plain
from fastelm._data.spelling import LevelIndex, find_known_class, level_text
from fastelm._data.tables import Table, is_table, list_names
from .fitted import AnyFitted, Fitted, Report
from .heads import ClassHead, Goal
from .intervals import Intervals, flag_interval, for_next_period, rate_intervals
from .metrics import Cuts, cut_scores, rarest
from .outputs import class_margin

_ROUNDING = 1e-12
_UNREACHABLE_SCORE = 700.0  # sinh of this is past any score, and still finite
_FLOORS = "recall", "precision"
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
    (name,) = point.keys() - {"positive"}
    if name != "costs":
        code = rare if positive is None else find_known_class(positive, classes, "positive")
        return Goal(name, point[name], code)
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
    if is_unlabelled := head.rests_on_unlabelled:
        point = _reach_flag_rate(head, goal)
    else:
        move = _minimise_cost if goal.name == "costs" else _reach
        point = move(head, _distinct_rows(fitted), goal)
    with suppress(ParameterError):
        successor = fitted.successor and meet_goal(fitted.successor, goal)[0]
    report = replace(fitted.report, operating_point=point.description, intervals=point.intervals)
    doubt = _NEEDS_LABELS if head.unlabelled and not is_unlabelled else point.doubt
    if head.is_stale and not is_unlabelled:
        report, doubt = mark_stale(report), STALE
    moved = fitted._replace(head=point.head, report=report, successor=successor)
    return moved, [ParameterWarning(doubt)] if doubt else []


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
    (name, wanted, code), held_out = goal, head.held_out
    rows = "out-of-fold" if head.recent_counts is None else "recent"
    margins = class_margin(held_out.scores - head.offsets, code)
    cuts = cut_scores(margins, held_out.codes == code, held_out.weight)
    cut = _choose_cut(head, cuts, goal, rows)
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
    threshold = cuts.threshold(cut := _choose_cut(head, cuts, goal, "recent"))
    low, high = interval = flag_interval(margins - threshold, weight)
    description = (
        f"{describe_rate(goal, head.classes)}; on {n_rows:,} recent rows without labels, share "
        f"flagged {cuts.flag_rate[cut]:.3g} ({low:.3g} to {high:.3g}); {_BRACKETS}"
    )
    intervals = {"flag_rate": interval}
    doubt = _doubt_of_rows(goal, intervals, "recent")
    return Point(_cut_at(head, goal.code, threshold), description, intervals, doubt)


def describe_rate(goal: Goal, classes: np.ndarray) -> str:
    bound = ">=" if goal.name in _FLOORS else "<="
    return f"{goal.name} {bound} {goal.wanted:g} for class {plain(classes[goal.code])!r}"


def _choose_cut(head: ClassHead, cuts: Cuts, goal: Goal, rows: str) -> int:
    name, wanted, code = goal
    rates, at_least = getattr(cuts, name), name in _FLOORS
    meets = np.flatnonzero(rates >= wanted - _ROUNDING if at_least else rates <= wanted + _ROUNDING)
    if len(meets) == 0:
        nearest = int(rates.argmax() if at_least else rates.argmin())
        recall = f", at a recall of {cuts.recall[nearest]:.4g}" if cuts.true_positives[-1] else ""
        raise ParameterError(
            f"{named(name)}={wanted:g} can't be reached for class "
            f"{plain(head.classes[code])!r}. On the {rows} rows the "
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


def _rates(head: ClassHead, counts: np.ndarray, code: int, is_lucky: bool) -> tuple[str, Intervals]:
    scores, codes, weight = head.held_out
    margins, is_positive = class_margin(head.margins(scores), code), codes == code
    doubts = head.averaged_away or 0.0, head.doubt
    intervals = rate_intervals(margins, is_positive, weight, counts[code], *doubts, is_lucky)
    if head.periods is not None:
        intervals = for_next_period(intervals, margins > 0, is_positive, weight, head.periods)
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
    (name, wanted, _), (low, high) = goal, intervals[goal.name]
    if name in _FLOORS:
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
        calibration = head.calibration
        with np.errstate(divide="ignore"):
            log_odds = np.log(regret[0, 1]) - np.log(regret[1, 0])
        logit = (log_odds - np.diff(calibration.observed_intercepts)) / calibration.observed_slope
        offsets = np.sinh(np.clip(logit, -_UNREACHABLE_SCORE, _UNREACHABLE_SCORE))
        moved = replace(head, offsets=offsets)
    rates_text, intervals = _rates(moved, counts, code, is_lucky=False)
    description = f"least expected cost under {matrix.tolist()}; for class "
    return Point(moved, f"{description}{plain(head.classes[code])!r}, {rates_text}", intervals)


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
