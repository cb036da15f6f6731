"""`fastelm.evaluate`: held-out scores from outer splits whose test rows inform nothing."""

import operator
import warnings
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from functools import partial
from inspect import signature
from typing import Any, NamedTuple, overload

import numpy as np

from fastelm._base import labels
from fastelm._base.errors import ParameterError, ParameterWarning, named
from fastelm._base.parameters import check
from fastelm._base.pool import Pool, open_pool
from fastelm._base.progress import Progress
from fastelm._data.classes import Census, shuffle_rows, take_census
from fastelm._data.copies import find_copies
from fastelm._data.features import Features
from fastelm._data.known_classes import class_order
from fastelm._data.partitions import Partitions, RowInfo
from fastelm._data.repeats import find_repeats
from fastelm._data.routes import as_partitions
from fastelm._data.sample import SAMPLE_ROWS, draw_sample
from fastelm._data.splits import assign_splits, collect, is_splitter, run_splitter, sides
from fastelm._encoding.drift import id_warnings
from fastelm._fitted import operating
from fastelm._fitted.decision import Decision, Goal
from fastelm._fitted.fitted import Fitted
from fastelm._fitted.measures import rarest
from fastelm._fitted.predictor import Predictor
from fastelm._review.measuring import add_up
from fastelm._review.scored import Scored
from fastelm._training.method import Options
from fastelm._training.train import train
from .evaluation import Comparison, Evaluation, Outcome, summarise
from .fit import check_methods, check_options, fit

_Several = list[str] | tuple[str, ...]


class _Plan(NamedTuple):
    data: Partitions
    census: Census
    methods: list[Options]
    goal: Goal | None
    positive: int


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
    operating_point: Mapping[str, Any] | None = None,
    **options: Any,
) -> Evaluation | Comparison:
    """Score `fastelm.fit` on rows that it never saw.

    Args:
        outer_cv: The outer splits, in any form that `cv` takes. A count gives stratified folds.
        n_repeats: How often to repeat them, each time with new folds and networks.
        method: One method gives an `Evaluation`; a list, a `Comparison` on the same splits.
        operating_point: The arguments of `Model.at_operating_point`, such as {"flag_rate": 0.02}.
            Each fit meets it on its own training rows.
        options: Those of `fit`. `groups` and `sample_weight` apply to the outer splits too. A
            splitter in `cv` splits each outer training set; fold ids or indices refer to rows of X.
    """
    if unknown := options.keys() - signature(fit).parameters.keys():
        raise TypeError(f"evaluate() got an unexpected keyword argument {min(unknown)!r}")
    options = {**(fit.__kwdefaults__ or {}), **options}
    n_jobs, shown = check("n_jobs", options["n_jobs"]), check("progress", options["progress"])
    options["cv"], outer_cv = _reusable(options["cv"]), _reusable(outer_cv)
    several = isinstance(method, list | tuple)
    check_methods(names := list(method) if several else [method], options)
    methods = [check_options(options | {"method": name}) for name in names]
    n_repeats = check("n_repeats", n_repeats)

    data, census = take_census(as_partitions(X, y, options["sample_weight"], options["groups"]))
    rare, goal = rarest(census.weights), None
    if (point := check("operating_point", operating_point)) is not None:
        goal = operating.as_goal(point, census.classes, rare)
    plan = _Plan(data, census, methods, goal, goal.code if goal else rare)
    with open_pool(n_jobs) as pool, closing(Progress(shown)) as progress:
        progress.start("evaluating", n_repeats * len(methods))
        outcomes = list(_run(plan, outer_cv, n_repeats, pool, progress))

    shared = dict(
        seed=methods[0].random_state,
        classes=census.classes,
        class_order=class_order(y, census.classes),
        positive=plan.positive,
        n_repeats=n_repeats,
        is_weighted=options["sample_weight"] is not None,
    )
    evaluations = [
        summarise(each.method.name, outcomes[position :: len(methods)], **shared)
        for position, each in enumerate(methods)
    ]
    _warn_of_missing_classes(evaluations[0])
    id_like = next((own.id_like for own in outcomes if own.id_like), [])
    doubts = [ParameterWarning(own.doubt) for own in outcomes if own.doubt]
    for warning in [*id_like, *doubts[:1]]:
        warnings.warn(warning, stacklevel=2)
    if any(outcome.report.dtype != methods[0].dtype for outcome in outcomes):
        warnings.warn("float32 is too coarse for this data, so fits used float64.", stacklevel=2)
    return Comparison(evaluations) if several else evaluations[0]


def _reusable(cv: Any) -> Any:
    return list(cv) if isinstance(cv, Iterator) else cv


def _run(
    plan: _Plan, outer_cv: Any, n_repeats: int, pool: Pool, progress: Progress
) -> Iterator[Outcome]:
    """Each method's outcome on each split in turn."""
    data, census, methods, goal, positive = plan
    rng = np.random.default_rng(methods[0].random_state)
    for repeat in range(n_repeats):
        shuffled = shuffle_rows(data, census, rng)
        dealt, splits = assign_splits(shuffled, census, outer_cv, rng, name="outer_cv")
        if repeat == 0:
            _warn_of_copies(dealt, census, methods[0].max_rows, pool)
        del shuffled
        dealt = dealt.annotate("places", lambda _: np.empty(0))  # no longer needed, and large
        for split in range(len(splits)):
            fit_seed = int(rng.integers(2**32))
            for each in methods:
                try:
                    fitted = _fit_on(dealt, split, replace(each, random_state=fit_seed), pool)
                    moved, doubt = operating.meet(fitted, goal) if goal else (fitted, None)
                except ValueError as error:
                    cause = getattr(error, "template", error)
                    raise ParameterError(f"In the fit for outer split {split}: {cause}") from error
                outcome = _test(fitted, moved.decision, dealt, split, positive, pool)
                yield outcome._replace(doubt=doubt)
                progress.advance(1 / len(splits))


def _training_weights(split: int, info: RowInfo) -> np.ndarray:
    training = sides(info.folds, split)[0] & (info.codes >= 0)
    return training * (1.0 if info.weight is None else info.weight)


def _fit_on(dealt: Partitions, split: int, options: Options, pool: Pool) -> Fitted:
    """A weight of 0 removes a row from every stage, so X needn't be copied to hide test rows."""
    data = dealt.annotate("weight", partial(_training_weights, split))
    if is_splitter(options.cv):
        rows = np.flatnonzero(collect(data, "weight"))
        groups = collect(data, "groups")[rows] if data.grouped else None
        pairs = run_splitter(options.cv, collect(data, "y")[rows], groups)
        try:
            options = replace(options, cv=[(rows[inner], rows[valid]) for inner, valid in pairs])
        except IndexError:
            raise ParameterError(
                f"The splitter in {named('cv')} gave rows beyond the outer training set. To fix "
                "inner folds for all the rows of X, pass their fold ids as cv."
            ) from None
    return train(data, options, pool)


def _test(
    fitted: Fitted, decision: Decision, dealt: Partitions, split: int, positive: int, pool: Pool
) -> Outcome:
    """`decision` may be at an operating point, which leaves the areas as the fit's own gives."""
    parts = dealt.reduce(partial(_score_test_rows, fitted.predictor, split), operator.add, pool)
    rows, scores, truth, weight = map(np.concatenate, zip(*parts, strict=True))
    predictions = {
        "row": rows,
        "predicted": decision.labels(scores),
        "score": decision.flat_margins(scores),
        "probabilities": decision.observed_probabilities(scores),
    }
    scored = Scored.of_rows(decision, scores, truth, weight)
    totals = add_up(scored, decision, positive, fitted.decision.margins(scores))
    id_like = [*id_warnings(fitted.predictor.encoding.profile)]
    return Outcome(totals, predictions, fitted.report, id_like)


def _score_test_rows(
    predictor: Predictor, split: int, features: Features, info: RowInfo, pool: Pool
) -> list[tuple[np.ndarray, ...]]:
    test = sides(info.folds, split)[1] & (info.codes >= 0)
    scores, rows = predictor.stream(np.asarray, features, pool, test), np.flatnonzero(test)
    return [(info.start + rows, np.concatenate(list(scores)), info.codes[rows], info.weights(rows))]


def _warn_of_missing_classes(evaluation: Evaluation) -> None:
    lacking, n_splits = int(np.isnan(evaluation.gmeans).sum()), len(evaluation.gmeans)
    if len(untested := evaluation.classes[np.isnan(evaluation.recall)]):
        message = (
            f"Class {labels.show(untested)} is in no test set (a class with one row, or in one "
            "group, stays in training), so the G-mean is unknown."
        )
        warnings.warn(message, stacklevel=3)
    elif lacking:
        handling = "left out of the mean" if lacking < n_splits else "pooled for the G-mean"
        problem = f"{lacking} of {n_splits} test sets lack a class, and are {handling}."
        advice = f"The scores rest on few rows; try a smaller {named('outer_cv')}."
        warnings.warn(ParameterWarning(f"{problem} {advice}"), stacklevel=3)


def _warn_of_copies(dealt: Partitions, census: Census, max_rows: int | None, pool: Pool) -> None:
    size = max(len(census.classes), min(SAMPLE_ROWS, max_rows or SAMPLE_ROWS))
    raw, sample = draw_sample(dealt, census, size, pool)
    if copies := find_copies(raw, sample, find_repeats(raw, sample), census):
        message = (
            f"Rows of class {labels.show(census.classes[copies.codes])} are repeated or "
            "oversampled, and test rows have copies in training. Unless new rows will repeat these "
            "too, the scores are too high. Drop the duplicates, or keep copies together with "
            f"{named('groups')}."
        )
        warnings.warn(ParameterWarning(message), stacklevel=4)
