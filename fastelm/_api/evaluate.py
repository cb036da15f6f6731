"""`fastelm.evaluate`: held-out scores from outer splits whose test rows inform nothing."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from functools import partial
from inspect import signature
from typing import Any, Literal, overload

import numpy as np

from fastelm._base import labels
from fastelm._base.errors import ParameterError, ParameterWarning, named
from fastelm._base.parameters import check
from fastelm._base.pool import Progress, open_pool
from fastelm._columns.profile import id_warnings
from fastelm._data.spelling import class_order
from fastelm._fitted import operating
from fastelm._fitted.decision import Goal
from fastelm._fitted.fitted import AnyFitted, Fitted, FittedLabels, FittedRegressor
from fastelm._fitted.measures import rarest
from fastelm._fitted.views import merged, side_by_side
from fastelm._review.measuring import add_up
from fastelm._review.scored import Scored
from fastelm._rows.partitions import check_pairing
from fastelm._rows.reading import read_rows
from fastelm._rows.splits import split_in_time
from fastelm._training.learner import Options
from fastelm._training.objectives import MultiLabel, Regression
from .applying import meet_goal
from .each_label import for_each_label, gather_notes, label_goal, label_points
from .evaluation import Comparison, Evaluation, Outcome, summarise
from .fit import check_methods, fit, objective_for
from .outer_splits import Score, Study, TestRows
from .regression_evaluation import RegressionEvaluation, RegressionOutcome, summarise_errors

_Several = list[str] | tuple[str, ...]


@overload
def evaluate(
    X: Any,
    y: Any,
    outer_cv: Any = ...,
    n_repeats: int = ...,
    *,
    method: str = ...,
    task: Literal["regression"],
    **options: Any,
) -> RegressionEvaluation: ...


@overload
def evaluate(
    X: Any, y: Any, outer_cv: Any = ..., n_repeats: int = ..., *, method: str = ..., **options: Any
) -> Evaluation: ...


@overload
def evaluate(
    X: Any, y: Any, outer_cv: Any = ..., n_repeats: int = ..., *, method: _Several, **options: Any
) -> Comparison: ...


def evaluate(
    X: Any,
    y: Any,
    outer_cv: Any = 5,
    n_repeats: int = 1,
    *,
    method: str | _Several = "auto",
    task: str = "classification",
    operating_point: Mapping[str, Any] | None = None,
    **options: Any,
) -> Any:
    """Score `fastelm.fit` on rows that it never saw.

    A 0/1 matrix as y gives a dict, with each label's result.

    Args:
        outer_cv: The outer splits, in any form that `cv` takes. A count gives stratified folds.
        n_repeats: How often to repeat them, each time with new folds and networks.
        method: One method gives an `Evaluation`; a list, a `Comparison` on the same splits.
        task: "regression" scores `fastelm.fit_regressor`, and gives a `RegressionEvaluation`.
        operating_point: The arguments of `Model.at_operating_point`, such as {"flag_rate": 0.02}.
            Each fit meets it on its own training rows.
        options: Those of `fit`. `groups`, `time` and `sample_weight` apply to the outer splits too.
            A splitter in `cv` splits each outer training set; fold ids or indices refer to rows
            of X.
    """
    if unknown := options.keys() - signature(fit).parameters.keys():
        raise TypeError(f"evaluate() got an unexpected keyword argument {min(unknown)!r}")
    weight, groups, time = (options.pop(name, None) for name in ("sample_weight", "groups", "time"))
    kind, several = objective_for(check("task", task), y), isinstance(method, list | tuple)
    cv, outer_cv = _reusable(options.pop("cv", None)), _reusable(outer_cv)
    methods = check_methods(list(method) if several else [method], Options(**options), task)
    n_repeats, is_weighted = check("n_repeats", n_repeats), weight is not None
    check_pairing(X, y=y, cv=cv, outer_cv=outer_cv, time=time)
    with open_pool(methods[0].n_jobs) as pool, closing(Progress(methods[0].progress)) as progress:
        data, times = read_rows(X, y, weight, groups, time, kind.read_y, pool)
        outer_cv, cv = split_in_time(outer_cv, times, "outer_cv"), split_in_time(cv, times, "cv")
        methods = [replace(own, cv=cv) for own in methods]
        study = Study(kind, *kind.count(data), methods, outer_cv, n_repeats, pool, progress)
        if isinstance(kind, Regression):
            results, notes = _evaluate_numbers(study, kind, operating_point)
        elif isinstance(kind, MultiLabel):
            results, notes = _evaluate_labels(study, kind, operating_point, is_weighted)
        else:
            results, notes = _evaluate_classes(study, y, operating_point, is_weighted)
    for note in [*kind.cautions(data), *notes]:
        warnings.warn(note, stacklevel=2)
    each = [Comparison(own) if several else own[0] for own in results]
    return (
        dict(zip(kind.labels.keys, each, strict=True)) if isinstance(kind, MultiLabel) else each[0]
    )


def _reusable(cv: Any) -> Any:
    return list(cv) if isinstance(cv, Iterator) else cv


# The evaluations as [label][method], with one row where y isn't of labels; and the warnings.
_Results = tuple[list[list[Any]], list[Warning]]


def _evaluate_classes(study: Study, y: Any, point: Any, is_weighted: bool) -> _Results:
    classes, rare, goal = study.census.classes, rarest(study.census.weights), None
    if (point := check("operating_point", point)) is not None:
        goal = operating.as_goal(point, classes, rare)
    code = goal.code if goal else rare
    outcomes = study.run(
        lambda fitted, score: _test(study, fitted, score(fitted.predictor), goal, code)
    )
    evaluations, notes = _summarise(study, outcomes, classes, y, code, is_weighted)
    return [evaluations], notes


def _evaluate_labels(study: Study, task: MultiLabel, point: Any, is_weighted: bool) -> _Results:
    keys, classes = task.labels.keys, np.arange(2).astype(task.dtype)
    points = [None] * len(keys) if point is None else label_points(point, keys)
    goals = [label_goal(own, classes) for own in points]

    def test(fitted: FittedLabels, score: Score) -> list[Outcome]:
        tested = score(side_by_side(merged([own.predictor for own in fitted.each])))

        def of_label(at: int) -> tuple[Outcome, list[Warning]]:
            own = tested._replace(scores=tested.scores[:, [at]], truth=tested.truth[:, at] * 1)
            return _test(study, fitted.each[at], own, goals[at], 1), []

        return for_each_label(keys, (partial(of_label, at) for at in range(len(keys))))[0]

    outcomes, results, notes = study.run(test), [], []
    for label in range(len(keys)):
        own = [[split[label] for split in splits] for splits in outcomes]
        evaluations, own_notes = _summarise(study, own, classes, None, 1, is_weighted)
        results.append(evaluations)
        notes.append(own_notes)
    return results, gather_notes(keys, notes)


def _evaluate_numbers(study: Study, task: Regression, point: Any) -> _Results:
    if point is not None:
        raise ParameterError(f"{named('operating_point')} needs classes, and regression has none.")

    def test(fitted: FittedRegressor, score: Score) -> RegressionOutcome:
        tested, seconds = score(fitted.predictor), sum(fitted.report.timings.values())
        predicted = fitted.decision.values(tested.scores)
        return RegressionOutcome(
            tested._replace(scores=predicted), seconds, _fit_notes(study, fitted)
        )

    outcomes, units = study.run(test), study.data.survey(lambda info: info.units)[0]
    assert units is not None
    seed = study.methods[0].random_state
    evaluations = [
        summarise_errors(options.method, seed, own, task.targets, units, study.n_repeats)
        for options, own in zip(study.methods, outcomes, strict=True)
    ]
    return [evaluations], _distinct_notes(outcomes)


def _test(study: Study, fitted: Fitted, tested: TestRows, goal: Goal | None, code: int) -> Outcome:
    """A goal moves the predictions, but not ROC AUC or average precision."""
    moved, doubts = meet_goal(fitted, goal)
    decision, (rows, scores, truth, weight) = moved.decision, tested
    scored = Scored.of_rows(decision, scores, truth, weight)
    totals = add_up(scored, decision, code, fitted.decision.margins(scores))
    del scored  # as large as the predictions
    predictions = {
        "row": rows,
        "predicted": decision.labels(scores),
        "score": decision.flat_margins(scores),
        "probabilities": decision.observed_probabilities(scores),
    }
    notes = _fit_notes(study, fitted) | {"doubt": doubts}
    return Outcome(totals, predictions, fitted.report, notes)


def _fit_notes(study: Study, fitted: AnyFitted) -> dict[str, list[Warning]]:
    """By their kind, so that each kind is given once."""
    notes: dict[str, list[Warning]] = {"ids": [*id_warnings(fitted.predictor.encoding.profile)]}
    if fitted.report.dtype != study.methods[0].dtype:
        notes["dtype"] = [UserWarning("float32 is too coarse for this data, so fits used float64.")]
    return notes


def _distinct_notes(outcomes: list[list[Any]]) -> list[Warning]:
    first: dict[str, list[Warning]] = {}
    for outcome in (own for splits in outcomes for own in splits):
        for kind, notes in outcome.notes.items():
            first[kind] = first.get(kind) or notes
    return [note for notes in first.values() for note in notes]


def _summarise(
    study: Study,
    outcomes: list[list[Outcome]],
    classes: np.ndarray,
    y: Any,
    positive: int,
    is_weighted: bool,
) -> tuple[list[Evaluation], list[Warning]]:
    shared: dict[str, Any] = dict(
        seed=study.methods[0].random_state,
        classes=classes,
        class_order=class_order(y, classes),
        positive=positive,
        n_repeats=study.n_repeats,
        is_weighted=is_weighted,
    )
    each = zip(study.methods, outcomes, strict=True)
    evaluations = [summarise(options.method, own, **shared) for options, own in each]
    return evaluations, [*_missing_class_notes(evaluations[0]), *_distinct_notes(outcomes)]


def _missing_class_notes(evaluation: Evaluation) -> list[Warning]:
    lacking, n_splits = int(np.isnan(evaluation.gmeans).sum()), len(evaluation.gmeans)
    if len(untested := evaluation.classes[np.isnan(evaluation.recall)]):
        message = (
            f"Class {labels.show(untested)} is in no test set (a class with one row, or in one "
            "group, stays in training), so the G-mean is unknown."
        )
        return [UserWarning(message)]
    if lacking:
        handling = "left out of the mean" if lacking < n_splits else "pooled for the G-mean"
        problem = f"{lacking} of {n_splits} test sets lack a class, and are {handling}."
        advice = f"The scores rest on few rows; try a smaller {named('outer_cv')}."
        return [ParameterWarning(f"{problem} {advice}")]
    return []
