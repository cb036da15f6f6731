"""All that a report on a model shows. Its figures are of groups of rows, never of one row."""

from collections.abc import Callable
from dataclasses import replace
from datetime import date
from typing import Any, NamedTuple

import numpy as np

from fastelm._base.errors import DriftWarning, warn
from fastelm._columns.drift import Shift
from fastelm._data.arrays import Features, Raw
from fastelm._data.tables import as_features
from fastelm._fitted.fitted import AnyFitted, Fitted, Report, describe_terms
from fastelm._fitted.heads import Goal, TargetHead
from fastelm._fitted.operating import watched_code
from fastelm._review.classes import ROWS, ClassMeasures, Scored, summarise_classes
from fastelm._review.errors import TargetMeasures, Yardstick, summarise_errors
from fastelm._review.groups import (
    FEWEST_ROWS,
    Effect,
    Groups,
    column_effects,
    group_segments,
    merge_neighbours,
)
from fastelm._review.measures import measure_rows
from fastelm._review.results import Assessment, RegressionAssessment
from fastelm._review.stability import BinningWatch, typical_values
from fastelm._rows.partitions import UNLABELLED
from .check import Check, caveats, compare, join_checks
from .curves import Curve, coarse_curve
from .explanation import Explanation, Explanations, support_for
from .inspection import fitted_parts
from .model import AnyModel, MultiLabelModel, RegressionModel
from .parts import gather_notes

MOST_DRAWN = 6  # labels or targets; the others get only their tables
_MOST_EFFECTS, _PREDICTION_GROUPS = 6, 10
_EXPLAINED_ROWS, _COMPARED_ROWS, _SAMPLE_CELLS = 1_500, 20_000, 1 << 22

Effects = dict[Any, list[Effect]]  # by column


class Trend(NamedTuple):
    results: dict[date, Any]  # by the first day of each stretch of time
    n_periods: int  # in a stretch


class ClassReview(NamedTuple):
    """Of a classifier, or of one label."""

    name: Any  # the label, if there are several
    report: Report
    result: Assessment  # without labels, only its alerts mean anything
    trend: Trend | None
    effects: Effects
    scale: str  # of those, as `Explanation` has it
    code: int  # of the positive class
    goal: Goal | None
    counts: np.ndarray  # rows, whatever they weigh, as [segment, true class, predicted class]
    expected: Assessment | None  # of the rows that placed the threshold, if they had labels
    curve: Curve | None  # of the model's stored rows, if there are no labels
    check: Check


class TargetReview(NamedTuple):
    """Of one of a regressor's targets."""

    name: Any  # the target, if there are several
    report: Report
    result: RegressionAssessment | None
    trend: Trend | None
    effects: Effects
    scale: str
    training_r2: float  # the selection score; NaN if it covers several targets
    means: np.ndarray | None  # of groups of like predictions: theirs, the truth's, and its error


class Review(NamedTuple):
    subjects: list[Any]  # each a `ClassReview`, or each a `TargetReview`
    segments: Groups | None  # a result's `segments` go by their positions here
    check: Check
    shifts: dict[Any, Shift]
    importances: dict[Any, float]
    is_fit_weighted: bool
    notes: list[str]
    terms: dict[str, str]  # as `describe_terms` gives them


class _Given(NamedTuple):
    X: Features
    y: np.ndarray | None  # (rows, labels or targets)
    segments: Groups | None
    sample: np.ndarray  # the rows that are explained
    sampled: Raw  # their part of X
    options: dict[str, Any]  # for a pass over the rows


def review(
    model: AnyModel,
    X: Any,
    y: np.ndarray | None,
    *,
    by: np.ndarray | None,
    period: str | None,
    sample_weight: np.ndarray | None,
    n_jobs: int | None,
    positive: Any = None,
    exposure: np.ndarray | None = None,
) -> Review:
    """The arguments are those of the model's `assess`."""
    each, X, weight = fitted_parts(model), as_features(X), sample_weight
    is_counted = np.ones(X.n_rows, bool) if weight is None else weight > 0
    if isinstance(model, RegressionModel) and (y is not None or exposure is not None):
        each[0].head.check_exposure(exposure)
        is_counted &= exposure is None or exposure > 0
    if (n_rows := is_counted.sum()) < FEWEST_ROWS:
        raise ValueError(
            f"A report needs {FEWEST_ROWS} rows, so as not to give any one away, but there are "
            f"{n_rows}{'' if weight is None else ' with a weight'}. Use assess or check."
        )
    segments = None if by is None else group_segments(by, period, is_counted)
    codes = None if segments is None else segments.codes
    options = dict(
        by=codes, sample_weight=weight, exposure=exposure, n_jobs=n_jobs, watch_type=BinningWatch
    )
    sample = _sample(is_counted, _EXPLAINED_ROWS, model.n_features * each[0].predictor.n_outputs)
    y = None if y is None else y.reshape(len(y), -1)
    given = _Given(X, y, segments, sample, X.take(sample), options)
    if isinstance(model, RegressionModel):
        subjects, check, notes = _of_targets(each[0], given)
    else:
        names = model.labels if isinstance(model, MultiLabelModel) else (None,)
        reviewed = [_of_class(own, at, names[at], positive, given) for at, own in enumerate(each)]
        subjects = [subject for subject, _ in reviewed]
        check = join_checks([subject.check for subject in subjects])
        notes = gather_notes(names, [own for _, own in reviewed])
    for note in notes:
        warn(note)
    # A drift warning quotes the rows, so it is only for whoever runs the report.
    texts = [str(note) for note in notes if not isinstance(note, DriftWarning)]
    profile = each[0].predictor.encoding.profile
    compared = X.take(_sample(is_counted, _COMPARED_ROWS, profile.encoder.width))
    shifts = typical_values(profile, compared)
    return Review(
        subjects,
        segments,
        check,
        shifts,
        model.importances,
        each[0].is_weighted,
        texts,
        describe_terms(each[0].report),
    )


def _sample(is_counted: np.ndarray, most: int, row_cells: int) -> np.ndarray:
    rows = np.flatnonzero(is_counted)
    size = min(len(rows), most, max(1, _SAMPLE_CELLS // row_cells))
    return np.sort(np.random.default_rng(0).choice(rows, size, replace=False))


def _of_class(
    fitted: Fitted, column: int, name: Any, positive: Any, given: _Given
) -> tuple[ClassReview, list[Warning]]:
    """`column` is that of y."""
    head, n = fitted.head, len(fitted.head.classes)
    code, is_weighted = watched_code(head, positive), given.options["sample_weight"] is not None
    y = UNLABELLED if given.y is None else given.y[:, column]
    found = measure_rows(fitted.decider, ClassMeasures(head, code), given.X, y, **given.options)
    scored, watch, keys = found.sums.total(), found.watch, found.segments
    stored, check = Scored.of_rows(head, *head.held_out), compare(fitted, found)
    counts = np.bincount(scored.cells, scored.sums[:, ROWS], len(keys or [0]) * n * n)

    def measure(numbers: np.ndarray, keys: Any) -> Assessment:
        """`numbers` gives each segment's place in `keys`."""
        own = scored._replace(cells=numbers[scored.cells // n**2] * n**2 + scored.cells % n**2)
        return summarise_classes(head, own, code, keys, is_weighted, list(range(n)))

    result, notes = measure(np.arange(len(keys or [0])), keys), caveats(fitted, check)
    notes += [*watch.notes(), *([] if given.y is None else found.sums.warnings(result))]
    effects = {}
    if column < MOST_DRAWN:
        effects = _effects(_explain(fitted, given, notes), code)
    subject = ClassReview(
        name=name,
        report=fitted.report,
        result=result,
        trend=_trend(given.segments, keys, measure) if column < MOST_DRAWN else None,
        effects=effects,
        scale="log_odds",
        code=code,
        goal=head.goal,
        counts=counts.astype(int).reshape(-1, n, n),
        expected=_expected(fitted, stored, code, check),
        curve=coarse_curve(head, stored if given.y is None else scored, code),
        check=check,
    )
    return subject, notes


def _expected(fitted: Fitted, stored: Scored, code: int, check: Check) -> Assessment | None:
    head = fitted.head
    if head.is_stale or head.rests_on_unlabelled or head.cost_columns:
        return None
    result = summarise_classes(head, stored, code, None, True, [])
    promised = fitted.report.intervals if head.goal and head.goal.code == code else None
    intervals = result.intervals | (promised or {})
    return replace(result, flag_rate=check.expected_flag_rate, intervals=intervals)


def _of_targets(
    fitted: Fitted[TargetHead], given: _Given
) -> tuple[list[Any], Check, list[Warning]]:
    targets, by, report = fitted.head.targets, Yardstick.of(fitted.head), fitted.report
    y = UNLABELLED if given.y is None else given.y[:, 0] if targets.is_flat else given.y
    found = measure_rows(fitted.predictor, TargetMeasures(fitted.head), given.X, y, **given.options)
    errors, watch, keys, check = (
        found.sums.errors,
        found.watch,
        found.segments,
        compare(fitted, found),
    )
    why = _explain(fitted, given, notes := [*watch.notes(), *caveats(fitted, check)])
    predicted = fitted.predictor.collect(fitted.head.values, 1, as_features(given.sampled), None)
    if (exposure := given.options["exposure"]) is not None:
        predicted *= exposure[given.sample, None]
    whole = trend = None
    if given.y is not None:
        whole = found.sums.assessment(keys, False)
        if whole.deciles and whole.deciles["rows"].min() < FEWEST_ROWS:
            whole = replace(whole, deciles=None)
        trend = _trend(
            given.segments,
            keys,
            lambda at, days: summarise_errors(errors.pooled(at), by, days[: at.max() + 1]),
        )
    is_single = len(why.targets) == 1
    subjects = [
        TargetReview(
            name=None if is_single else name,
            report=report,
            result=whole and _for_target(whole, name),
            trend=trend and trend._replace(results=_each_for_target(trend.results, name)),
            effects=_effects(why, at) if at < MOST_DRAWN else {},
            scale=why.scale,
            training_r2=report.selection_scores[report.best] if is_single else np.nan,
            means=None if given.y is None else _means(predicted[:, at], given.y[given.sample, at]),
        )
        for at, name in enumerate(why.targets)
    ]
    return subjects, check, notes


def _for_target(result: RegressionAssessment, target: Any) -> RegressionAssessment:
    if not result.targets:
        return result
    return replace(result.targets[target], segments=_each_for_target(result.segments or {}, target))


def _each_for_target(results: dict[Any, Any], target: Any) -> dict[Any, Any]:
    return {key: _for_target(own, target) for key, own in results.items()}


def _trend(segments: Groups | None, keys: Any, measure: Callable[..., Any]) -> Trend | None:
    if segments is None or segments.starts is None:
        return None
    numbers, days, size = segments.stretches(keys)
    results = {day: own for day, own in measure(numbers, days).segments.items() if day}
    return Trend(results, size) if len(results) > 1 else None


def _means(predicted: np.ndarray, truth: np.ndarray) -> np.ndarray:
    _, places, counts = np.unique(predicted, return_inverse=True, return_counts=True)
    groups = merge_neighbours(counts, len(truth) / _PREDICTION_GROUPS)[places]
    each = ((predicted[groups == at], truth[groups == at]) for at in range(groups.max() + 1))
    return np.array([[p.mean(), t.mean(), t.std() / np.sqrt(len(t))] for p, t in each])


def _explain(fitted: AnyFitted, given: _Given, notes: list[Warning]) -> Explanation:
    """Of the sample, whose `data` has only what a report may name."""
    explanations, profile = Explanations(fitted), fitted.predictor.encoding.profile
    scale = "score" if isinstance(fitted.head, TargetHead) else "log_odds"
    why, _ = explanations.explain(given.sampled, scale, None, given.options["n_jobs"])
    notes += explanations.notes
    data = why.data.copy()
    for position, match in profile.encoder.read(given.sampled)[1].items() if why.categories else ():
        coding = profile.drifts[position][0].coding
        data[:, position] = coding.reported(data[:, position], match)
    return replace(why, data=data)


def _effects(why: Explanation, code: int) -> Effects:
    """Of the columns that move these rows' outputs most."""
    support = support_for(why, why.values, code)
    sizes = np.abs(support).mean(axis=0)
    return {
        why.columns[at]: column_effects(
            why.data[:, at], why.columns[at] in why.categories, support[:, at]
        )
        for at in np.argsort(-sizes, kind="stable")[:_MOST_EFFECTS]
        if sizes[at] > 0
    }
