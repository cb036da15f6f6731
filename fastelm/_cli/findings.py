"""What a reviewer should read first, and the order of the segments."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import numpy as np

from fastelm._api.review import ClassReview, Review, TargetReview
from fastelm._base.labels import plain
from fastelm._base.parameters import RATES
from fastelm._review.results import TITLES, error_names, show, show_interval

_CEILINGS = "false_positive_rate", "flag_rate", "rmse", "deviance"  # for which less is better
_TONES = "bad", "doubt", "good", "plain"
_MOST_NAMED = 10
_LEAST_BIAS = 0.2  # of the RMSE, that is worth a reviewer's time
_LEAST_FALL = 0.1  # in R², from a selection score that flatters the model
_LEAST_ODDS_RATIO = 1.5  # between the mean probability and the share found

Subject = ClassReview | TargetReview


class Finding(NamedTuple):
    tone: Literal["bad", "doubt", "good", "plain"]
    title: str
    text: str
    subject: Any = None  # the label or target, if there are several


def findings(review: Review, is_labelled: bool, is_weighted: bool) -> list[Finding]:
    """Each subject's result, the worst first, and then whatever else is amiss."""
    unscored, results, others = [], [], []
    for subject in review.subjects:
        if isinstance(subject, ClassReview):
            found = [*_of_goal(subject, is_labelled, is_weighted)]
            found += _of_labels(subject, is_weighted) if is_labelled else []
            found += _of_alerts(subject, is_weighted and review.is_fit_weighted)
        else:
            found = [*_of_errors(subject)]
        found += _of_segments(subject, review)
        named = [own._replace(subject=subject.name) for own in found]
        results += named[:1]
        others += [own for own in named[1:] if len(review.subjects) == 1 or own.tone != "plain"]
    if not is_labelled:
        missing = "targets" if isinstance(review.subjects[0], TargetReview) else "labels"
        text = f"These rows have no {missing}, so they can't show how well the model predicts."
        unscored = [Finding("doubt", "Not scored", text)]
    others += _of_drift(review)
    return [own for part in (unscored, results, others) for own in sorted(part, key=_gravity)]


def _gravity(finding: Finding) -> int:
    return _TONES.index(finding.tone)


def title(name: str, is_weighted: bool) -> str:
    return "share of weight flagged" if is_weighted and name == "flag_rate" else TITLES[name]


def _with_interval(result: Any, name: str) -> str:
    interval = show_interval(result, name)
    return f"{show(name, getattr(result, name))} ({interval})" if interval else "unknown"


def _isolated(name: Any) -> str:
    """Right-to-left text would otherwise swap places with the numbers beside it."""
    return f"\u2068{name}\u2069"


def goal_rate(subject: Subject) -> tuple[str, float] | None:
    """The measure that the goal bounds, and its bound, if the goal is for the page's class."""
    if isinstance(subject, TargetReview) or (goal := subject.goal) is None:
        return None
    return (goal.name, goal.wanted) if goal.name in RATES and goal.code == subject.code else None


def describe_goal(subject: ClassReview) -> str:
    if (goal := subject.goal) is None:
        return "none was set"
    if goal.name == "costs":
        return f"least expected cost under {goal.wanted.tolist()}"
    if goal.name == "miss_cost":
        return str(goal.wanted)
    sure = f", with {100 * goal.confidence:g}% confidence" if goal.confidence else ""
    label = _isolated(plain(subject.result.classes[goal.code]))
    bound = f"{'at most' if goal.name in _CEILINGS else 'at least'} {100 * goal.wanted:g}%"
    if goal.name == "flag_rate":
        return f"to flag {bound} as class {label}{sure}"
    return f"a {TITLES[goal.name]} of {bound} for class {label}{sure}"


def _is_worse(name: str, ends: Any, others: Any) -> bool:
    """Whether all of one interval is worse than all of another."""
    return bool(min(ends) > max(others) if name in _CEILINGS else max(ends) < min(others))


def _of_goal(subject: ClassReview, is_labelled: bool, is_weighted: bool) -> Iterator[Finding]:
    if is_labelled and (saved := subject.result.amount_saved) is not None:
        caught, at_risk = (
            show(name, getattr(subject.result, name))
            for name in ("amount_caught", "amount_at_risk")
        )
        text = f"The alerts catch {caught} of the {at_risk} at risk. Less what they cost, they "
        text += f"save {_with_interval(subject.result, 'amount_saved')}."
        if saved > 0:
            yield Finding("good", "The alerts pay", text)
        else:
            yield Finding("bad", "The alerts don't pay", text)
    if (rate := goal_rate(subject)) is None:
        return
    (name, wanted), result, check = rate, subject.result, subject.check
    goal, value = f"The goal is {describe_goal(subject)}.", getattr(result, name)
    if np.isnan(value) or not (is_labelled or name == "flag_rate"):
        lack = "These rows don't define it." if is_labelled else "That takes labels."
        yield Finding("doubt", "Goal not checked", f"{goal} {lack}")
        return
    measure = f"{'weighted ' * (is_weighted and name != 'flag_rate')}{title(name, is_weighted)}"
    text = f"On these rows the {measure} is {_with_interval(result, name)}. {goal}"
    if _is_worse(name, result.intervals[name], [wanted]):
        yield Finding("bad", "Goal missed", text)
    elif _is_worse(name, [value], [wanted]):
        yield Finding("doubt", "Goal missed, but within chance", text)
    elif name == "flag_rate" and check.alerts_drifted and check.flag_rate < wanted:
        yield Finding("bad", "Far under budget", text)
    else:
        yield Finding("good", "Goal met", text)


def _of_labels(subject: ClassReview, is_weighted: bool) -> Iterator[Finding]:
    result, expected = subject.result, subject.expected
    n_positive, label = subject.counts[:, subject.code].sum(), _isolated(plain(result.positive))
    n_rows = "1 row" if n_positive == 1 else f"{n_positive:,} rows"
    names = "recall", "precision", "gmean" if len(result.classes) > 2 else "roc_auc"
    fallen = {
        name: f", down from {show(name, getattr(expected, name))}"
        for name in names
        if expected and _is_worse(name, result.intervals[name], expected.intervals[name])
    }
    each = (
        f"{TITLES[name]} {_with_interval(result, name)}{fallen.get(name, '')}" for name in names
    )
    text = f"With {n_rows} of class {label}{', by weight' * is_weighted}: " + "; ".join(each) + "."
    yield (
        Finding("bad", "Worse than expected", text) if fallen else Finding("plain", "Result", text)
    )
    if subject.curve is not None:
        chance, found = subject.curve.mean_chance, subject.curve.cuts.precision[-1]
        odds = sorted([chance * (1 - found), found * (1 - chance)])
        # Three standard errors, as a share of the count.
        is_sure = abs(chance / found - 1) > 3 * np.sqrt(max(1, chance / found) / n_positive)
        if is_sure and odds[1] > _LEAST_ODDS_RATIO * odds[0]:
            shares = show("recall", chance), show("recall", found)
            text = (
                f"The probabilities of class {label} average {shares[0]}; its share is {shares[1]}."
            )
            yield Finding("bad", f"Probabilities too {'high' if chance > found else 'low'}", text)


def _of_alerts(subject: ClassReview, is_by_weight: bool) -> Iterator[Finding]:
    check, n_flagged = subject.check, subject.counts[..., subject.code].sum()
    shares = [show("flag_rate", own) for own in (check.flag_rate, check.expected_flag_rate)]
    text = (
        f"The model flags {n_flagged:,} of {subject.result.n_rows:,} rows. That is {shares[0]} "
        f"of the {'weight' if is_by_weight else 'rows'}"
    )
    text += "." if np.isnan(check.expected_flag_rate) else f", against {shares[1]} expected."
    if check.alerts_drifted:
        yield Finding("bad", "The alerts have moved", text)
    else:
        yield Finding("plain", "Alerts", text)


def _of_errors(subject: TargetReview) -> Iterator[Finding]:
    if (result := subject.result) is None:
        return
    if "share_below" in (names := error_names(result.loss)):  # the others would judge it as a mean
        text = f"The loss is {result.loss}. The share of the true values that lie below their "
        text += f"predictions is {_with_interval(result, 'share_below')}."
        yield Finding("plain", "Result", text)
        return
    name = "deviance_explained" if "deviance_explained" in names else "r2"
    title = f"{'the ' * (name != 'r2')}{TITLES[name]}"
    text = (
        f"On these rows {title} is {_with_interval(result, name)}, and the predictions are off by "
        f"{_with_interval(result, 'mae')} on average."
    )
    if getattr(result, name) < 0:
        yield Finding("bad", "Worse than predicting these rows' mean", text)
    elif result.intervals[name][1] < subject.training_r2 - _LEAST_FALL:
        text += f" In training, cross-validation gave {show(name, round(subject.training_r2, 2))}."
        yield Finding("bad", "Worse than in training", text)
    else:
        yield Finding("plain", "Result", text)
    if np.prod(result.intervals["bias"]) > 0 and abs(result.bias) > _LEAST_BIAS * result.rmse:
        text = f"The mean of prediction less truth is {_with_interval(result, 'bias')}."
        yield Finding("bad", f"Predictions too {'high' if result.bias > 0 else 'low'}", text)


def ranking_measure(subject: Subject) -> str:
    if isinstance(subject, TargetReview):
        return "rmse" if subject.report.loss == "squared" else "deviance"
    name, _ = goal_rate(subject) or ("recall", None)
    return "recall" if name == "flag_rate" else name


def worst_first(subject: Subject) -> list[Any]:
    """The segments' keys, by the better ends of their intervals, which discounts bad luck."""
    name, segments = ranking_measure(subject), (subject.result and subject.result.segments) or {}
    ends = np.array([own.intervals[name] for own in segments.values()]).reshape(-1, 2)
    keys = list(segments)
    return [
        keys[at]
        for at in np.argsort(-ends[:, 0] if name in _CEILINGS else ends[:, 1], kind="stable")
    ]


def _of_segments(subject: Subject, review: Review) -> Iterator[Finding]:
    whole: Any = subject.result
    if review.segments is None or len(whole.segments) < 2:
        return
    (_, names, starts), name = review.segments, ranking_measure(subject)
    keys = {"Worst segment" if starts is None else "Worst period": worst_first(subject)[0]}
    if starts is not None:
        keys["Latest period"] = max(whole.segments, key=lambda key: starts[key].astype(int))
    for heading, key in keys.items():
        own = whole.segments[key]
        text = (
            f"In {_isolated(names[key])}, with {own.n_rows:,} rows, the {TITLES[name]} is "
            f"{_with_interval(own, name)}, against {show(name, getattr(whole, name))} in all."
        )
        is_worse = _is_worse(name, own.intervals[name], whole.intervals[name])
        yield Finding("doubt" if is_worse else "plain", heading, text)


def _of_drift(review: Review) -> Iterator[Finding]:
    check = review.check
    if check.scores_drifted:
        outputs = "predictions" if isinstance(review.subjects[0], TargetReview) else "scores"
        text = f"Their population stability index is {check.score_psi:.3f}."
        yield Finding("bad", f"The {outputs} have moved", text)
    heading = f"{len(check.drifted):,} of {len(check.columns):,} columns have moved"
    if check.drifted:
        more = len(check.drifted) - _MOST_NAMED
        listed = ", ".join(map(_isolated, check.drifted[:_MOST_NAMED]))
        yield Finding("bad", heading, f"{listed}{f' and {more:,} more' * (more > 0)}.")
    elif check.columns:
        yield Finding("plain", "Drift", "No column has moved.")
