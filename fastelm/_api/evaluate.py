"""`fastelm.evaluate`: held-out scores from outer splits whose test rows inform nothing."""

import operator
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from inspect import signature
from time import perf_counter
from typing import Any, Literal, NamedTuple, overload

import numpy as np

from fastelm._base import labels
from fastelm._base.errors import ParameterError, ParameterWarning, named, template_of, warned
from fastelm._base.labels import label_at
from fastelm._base.parameters import check
from fastelm._base.pool import Pool, Progress, open_pool
from fastelm._columns.profile import id_warnings
from fastelm._data.arrays import Features
from fastelm._data.constraints import constrained_code
from fastelm._data.spelling import class_order
from fastelm._data.words import find_text
from fastelm._fitted.fitted import Fitted, FittedModel, Report
from fastelm._fitted.heads import ClassHead, Goal, TargetHead
from fastelm._fitted.metrics import geometric_mean, rarest, recalls_of_folds
from fastelm._fitted.operating import as_goal, meet_goal
from fastelm._fitted.predictor import Predictor, merged, side_by_side
from fastelm._review.classes import Scored, Totals, add_up, covering, measure, pool_splits
from fastelm._review.errors import (
    ERROR_MEASURES,
    ErrorSums,
    Yardstick,
    mean_of_known,
    measure_errors,
    summarise_errors,
)
from fastelm._review.results import POOLED, Comparison, Evaluation, RegressionEvaluation
from fastelm._rows.census import Census, shuffle_rows
from fastelm._rows.duplicates import find_copies, find_repeats
from fastelm._rows.partitions import Partitions, PerRow, RowInfo, check_pairing
from fastelm._rows.reading import read_rows
from fastelm._rows.sample import SAMPLE_ROWS, draw_sample
from fastelm._rows.splits import (
    assign_splits,
    collect,
    is_splitter,
    run_splitter,
    sides,
    split_in_time,
)
from fastelm._training.labels import train_model
from fastelm._training.learner import Options
from fastelm._training.objectives import MultiLabel, Objective, Regression
from .fit import (
    LOSS_OPTIONS,
    check_methods,
    check_objective,
    fit,
    fit_regressor,
    objective_for,
    without_exposure,
)
from .parts import by_label, for_each_label, gather_notes, label_goals

_ONLY_ASSESSED = "gini", "ks", "log_loss"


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
    X: Any,
    y: Any,
    outer_cv: Any = ...,
    n_repeats: int = ...,
    *,
    method: list[str] | tuple[str, ...],
    **options: Any,
) -> Comparison: ...


def evaluate(
    X: Any,
    y: Any,
    outer_cv: Any = 5,
    n_repeats: int = 1,
    *,
    method: str | list[str] | tuple[str, ...] = "auto",
    task: str = "classification",
    operating_point: Mapping[str, Any] | None = None,
    **options: Any,
) -> Any:
    """Estimate how well a model fitted on this data would do on new rows.

    It splits the rows several times. Each time, it fits a model on the training rows and measures
    that model on the test rows, which play no part in the fit. If a test set lacks a class, you get
    a warning and that split is left out of the mean G-mean. If every test set lacks a class, their
    predictions are pooled.

    Args:
        X: The features, in any form that `fit` takes.
        y: The labels or, for regression, the targets.
        outer_cv: The splits into training and test rows, in any form that `fit` takes for `cv`.
        n_repeats: How many times to repeat the whole evaluation with new random folds and networks,
            up to 10,000.
        method: The method to fit, or a list of methods to compare on the same splits.
        task: "classification" measures `fit`, and "regression" measures `fit_regressor`.
        operating_point: A goal, given as the arguments of `Model.at_operating_point`, such as
            `{"flag_rate": 0.02}`. Each model meets the goal on its own training rows.
        **options: Any other arguments of `fit` or `fit_regressor`. `groups`, `time`,
            `sample_weight` and `exposure` apply to the outer splits too. `cv` sets the splits
            inside each fit. If you give it fold ids or indices, give them for the whole of `X`.

    Returns:
        An `Evaluation`, or a `RegressionEvaluation` for regression. A list of methods gives a
        `Comparison`. If `y` has several columns of labels, the result is a dict with an entry for
        each label.

    Examples:
        >>> result = fastelm.evaluate(X, y, 3, operating_point={"flag_rate": 0.1}, random_state=0)
        >>> result.gmeans.shape
        (3,)
        >>> result.roc_auc > 0.7
        True
    """
    if unknown := options.keys() - {
        *signature(fit).parameters,
        *signature(fit_regressor).parameters,
    }:
        raise TypeError(f"evaluate() got an unexpected keyword argument {min(unknown)!r}")
    given = PerRow(y, *(options.pop(name, None) for name in PerRow._fields[1:]))
    time = options.pop("time", None)
    loss = {name: options.pop(name) for name in LOSS_OPTIONS if name in options}
    cv, outer_cv = _reusable(options.pop("cv", None)), _reusable(outer_cv)
    objective = objective_for(check("task", task), y, **loss)
    several = isinstance(method, list | tuple)
    methods = check_methods(list(method) if several else [method], Options(**options), task)
    for own in methods:
        check_objective(objective, own, given.exposure)
    methods = [without_exposure(own, X, given.exposure) for own in methods]
    n_repeats, seed = check("n_repeats", n_repeats), methods[0].random_state
    check_pairing(X, y=y, cv=cv, outer_cv=outer_cv, time=time)

    with open_pool(methods[0].n_jobs) as pool, closing(Progress(methods[0].progress)) as progress:
        data, times = read_rows(X, given, time, objective.read_y, pool)
        outer_cv, cv = split_in_time(outer_cv, times, "outer_cv"), split_in_time(cv, times, "cv")
        notes, (data, census) = objective.cautions(data), objective.count(data)
        keys = objective.labels.keys if isinstance(objective, MultiLabel) else None
        code = 1 if keys else constrained_code(census.classes, census.counts)
        testers = _testers(objective, census, y, operating_point, given.sample_weight is not None)
        outcomes: list[list[_Outcome]] = []  # of each fit, and then of each of its parts
        progress.start("evaluating", n_repeats * len(methods))
        for split in _outer_splits(data, census, outer_cv, n_repeats, methods[0], notes, pool):
            for own in methods:
                try:
                    model = _fit_on(
                        split, objective, replace(own, cv=cv, constrained_code=code), pool
                    )
                    outcomes.append(_test(model, split, testers, pool))
                    del model  # or it would add to the next fit's peak memory
                except ValueError as error:
                    problem = f"In the fit for outer split {split.number}: {template_of(error)}"
                    raise ParameterError(problem) from error
                progress.advance(1 / split.n_splits)

    results, notes_of_parts = [], []
    for tester, of_part in zip(testers, zip(*outcomes, strict=True), strict=True):
        each = [
            _summarise(tester, of_part[at :: len(methods)], own.method, seed, n_repeats)
            for at, own in enumerate(methods)
        ]
        results.append(Comparison(each) if several else each[0])
        notes_of_parts.append([*tester.warnings(each[0]), *_distinct_notes(of_part, methods[0])])
    return warned(by_label(keys, results), notes + gather_notes(keys, notes_of_parts))


def _reusable(cv: Any) -> Any:
    return list(cv) if isinstance(cv, Iterator) else cv


class _Split(NamedTuple):
    data: Partitions  # with the outer folds
    number: int
    n_splits: int
    seed: int  # of its fits


def _outer_splits(
    data: Partitions,
    census: Census,
    outer_cv: Any,
    n_repeats: int,
    options: Options,
    notes: list[Warning],
    pool: Pool,
) -> Iterator[_Split]:
    rng = np.random.default_rng(options.random_state)
    for repeat in range(n_repeats):
        dealt = shuffle_rows(data, census, rng)
        dealt, splits = assign_splits(dealt, census, outer_cv, rng, name="outer_cv")
        if repeat == 0:
            notes += _copy_warnings(dealt, census, options, pool)
        dealt = dealt.annotate("places", lambda _: np.empty(0))  # no longer needed, and large
        for number in range(len(splits)):
            yield _Split(dealt, number, len(splits), int(rng.integers(2**32)))


def _copy_warnings(
    dealt: Partitions, census: Census, options: Options, pool: Pool
) -> list[Warning]:
    size = max(len(census.classes), min(SAMPLE_ROWS, options.max_rows or SAMPLE_ROWS))
    raw, sample = draw_sample(dealt, census, size, pool)
    sample = sample._replace(text=find_text(raw, options.text))
    if not (copies := find_copies(raw, sample, find_repeats(raw, sample), census)):
        return []
    message = (
        f"Rows{census.of_class(copies.codes)} are repeated or oversampled, and test rows have "
        "copies in training. Unless new rows will repeat these too, the scores are too high. Drop "
        f"the duplicates, or keep copies together with {named('groups')}."
    )
    return [ParameterWarning(message)]


def _fit_on(split: _Split, objective: Objective, options: Options, pool: Pool) -> FittedModel:
    """A weight of 0 removes a row from every stage, so X needn't be copied to hide test rows."""
    data = split.data.annotate("weight", partial(_training_weights, split.number))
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
    options = replace(options, random_state=split.seed)
    return train_model(data, objective, options, pool, perf_counter())


def _training_weights(split: int, info: RowInfo) -> np.ndarray:
    training = sides(info.folds, split)[0] & (info.codes >= 0)
    return training * (1.0 if info.weight is None else info.weight)


class _TestRows(NamedTuple):
    rows: np.ndarray  # positions in X
    scores: np.ndarray
    truth: np.ndarray  # class codes, or else the rows of y
    weight: np.ndarray
    exposure: np.ndarray  # empty if there is none


class _Outcome(NamedTuple):
    """Of one method on one split, for one part of the model."""

    sums: Any  # as its tester keeps them
    predictions: dict[str, np.ndarray]
    report: Report
    notes: dict[str, list[Warning]]  # by their kind, so that each kind is given once


def _test(
    model: FittedModel, split: _Split, testers: Sequence["_Tester"], pool: Pool
) -> list[_Outcome]:
    each = zip(model.parts, testers, strict=True)
    aimed = for_each_label(model.keys, (partial(_aim, part, own.goal) for part, own in each))[0]
    predictor = side_by_side(merged([part.decider for part, _ in aimed]))
    parts = split.data.reduce(
        partial(_score_test_rows, predictor, split.number), operator.add, pool
    )
    every = _TestRows(*map(np.concatenate, zip(*parts, strict=True)))
    del parts

    def test(at: int) -> _Outcome:
        fitted, (moved, doubts), rows = model.parts[at], aimed[at], every
        if model.labels:
            rows = every._replace(scores=every.scores[:, [at]], truth=every.truth[:, at] * 1)
        sums, predictions = testers[at].test(fitted.head, moved.head, rows)
        notes: dict[str, Any] = {
            "ids": [*id_warnings(fitted.predictor.encoding.profile)],
            "doubt": doubts,
        }
        return _Outcome(sums, {"row": rows.rows, **predictions}, fitted.report, notes)

    return list(map(test, range(len(testers))))


def _aim(fitted: Fitted, goal: Goal | None) -> tuple[tuple[Fitted, list[Warning]], list[Warning]]:
    """The doubts stay with their part, so that each kind of warning can be given once."""
    return meet_goal(fitted, goal), []


def _score_test_rows(
    predictor: Predictor, split: int, features: Features, info: RowInfo, pool: Pool
) -> list[_TestRows]:
    test = sides(info.folds, split)[1] & (info.codes >= 0)
    scores, rows = predictor.stream(np.asarray, features, pool, test), np.flatnonzero(test)
    truth = info.codes[rows] if info.units is None else info.y[rows]
    known = truth, info.weights(rows), np.empty(0) if info.exposure is None else info.exposure[rows]
    return [_TestRows(info.start + rows, np.concatenate(list(scores)), *known)]


def _summarise(
    tester: "_Tester", outcomes: Sequence[_Outcome], method: str, seed: int, n_repeats: int
) -> Any:
    return tester.summarise(
        [outcome.sums for outcome in outcomes],
        n_repeats,
        method=method,
        seed=seed,
        seeds=[outcome.report.seed for outcome in outcomes],
        fit_seconds=float(np.mean([sum(own.report.timings.values()) for own in outcomes])),
        predictions=_join_splits([outcome.predictions for outcome in outcomes], n_repeats),
    )


def _join_splits(splits: list[dict[str, np.ndarray]], n_repeats: int) -> dict[str, np.ndarray]:
    """Each repeat in the order of X, so that with plain folds the first lines up with y.

    The splits are emptied on the way, so that only one field is ever held twice.
    """
    numbers = np.repeat(np.arange(len(splits)), [len(own["row"]) for own in splits])
    repeats = numbers * n_repeats // len(splits)
    order = np.lexsort((np.concatenate([own["row"] for own in splits]), repeats))
    del repeats
    names = list(splits[0])
    joined = {name: np.concatenate([own.pop(name) for own in splits])[order] for name in names}
    return joined | {"split": numbers[order]}


def _distinct_notes(outcomes: Sequence[_Outcome], options: Options) -> list[Warning]:
    first: dict[str, list[Warning]] = {}
    for outcome in outcomes:
        for kind, notes in outcome.notes.items():
            first[kind] = first.get(kind) or notes
    if any(outcome.report.dtype != options.dtype for outcome in outcomes):
        first["dtype"] = [UserWarning("float32 is too coarse for this data, so fits used float64.")]
    return [note for notes in first.values() for note in notes]


_Tested = tuple[Any, dict[str, np.ndarray]]  # sums and predictions


class _ClassTester(NamedTuple):
    classes: np.ndarray
    class_order: list[int]
    goal: Goal | None
    positive: int
    is_weighted: bool

    def test(self, unmoved: ClassHead, head: ClassHead, rows: _TestRows) -> _Tested:
        """A goal moves the predictions, but not ROC AUC or average precision."""
        scored = Scored.of_rows(head, scores := rows.scores, rows.truth, rows.weight)
        totals = add_up(scored, head, self.positive, unmoved.margins(scored.scores))
        del scored  # as large as the predictions
        predictions = {
            "predicted": head.predictions(scores),
            "score": head.flat_margins(scores),
            "probabilities": head.observed_probabilities(scores),
        }
        return totals, predictions

    def summarise(self, splits: list[Totals], n_repeats: int, **shared: Any) -> Evaluation:
        confusions = np.array([own.confusion for own in splits])
        # In the shape that inner folds are scored in, so that a split without a class counts alike.
        hits, totals = confusions.diagonal(axis1=1, axis2=2)[None, :, None], confusions.sum(axis=2)
        each_fold, counted = recalls_of_folds(hits, totals)
        recalls = np.ma.masked_invalid(each_split := each_fold[0, :, 0])
        # With a class that is never tested, a G-mean over the others would pass for the real one.
        gmeans = geometric_mean(counted) if totals.any(axis=0).all() else np.array([np.nan])
        values, intervals = measure(pool_splits(splits, n_repeats), self.positive)
        values["alerts"] /= n_repeats
        intervals["alerts"] = covering(np.divide(intervals["alerts"], n_repeats), values["alerts"])
        intervals["gmean"] = covering(intervals["gmean"], gmeans.mean())
        shared |= {name: values[name] for name in (*POOLED, "roc_auc", "average_precision")}
        intervals = {name: own for name, own in intervals.items() if name not in _ONLY_ASSESSED}
        return Evaluation(
            **shared,
            classes=self.classes,
            class_order=self.class_order,
            positive=label_at(self.classes, self.positive),
            gmean=float(gmeans.mean()),
            gmean_std=float(gmeans.std()),
            gmeans=geometric_mean(each_split),
            recall=recalls.mean(axis=0).filled(np.nan),
            recall_std=recalls.std(axis=0).filled(np.nan),
            balanced_accuracy=float(recalls.mean(axis=0).filled(np.nan).mean()),
            confusion_matrix=confusions.sum(axis=0).astype(float if self.is_weighted else np.int64),
            intervals=intervals,
        )

    def warnings(self, evaluation: Evaluation) -> list[Warning]:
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


class _TargetTester(NamedTuple):
    by: Yardstick
    goal: None = None

    def test(self, unmoved: TargetHead, head: TargetHead, rows: _TestRows) -> _Tested:
        values, errors = head.values(rows.scores), ErrorSums.none(1, self.by.targets.width)
        errors.add(self.by, values, rows.truth, rows.weight, np.zeros(len(values), np.int8))
        exposure = rows.exposure if head.has_exposure else None
        return errors, {"predicted": head.predictions(rows.scores, exposure)}

    def summarise(
        self, splits: list[ErrorSums], n_repeats: int, **shared: Any
    ) -> RegressionEvaluation:
        errors = ErrorSums(*map(np.concatenate, zip(*splits, strict=True)))
        pooled = summarise_errors(errors, self.by, None, n_repeats)
        r2s = mean_of_known(measure_errors(errors, self.by)[:, :, 0, 0], 1)
        known = r2s[~np.isnan(r2s)]
        return RegressionEvaluation(
            **shared,
            **{
                name: getattr(pooled, name)
                for name in (*ERROR_MEASURES, "loss", "intervals", "targets")
            },
            r2s=r2s,
            r2_std=float(known.std()) if len(known) else np.nan,
        )

    def warnings(self, evaluation: RegressionEvaluation) -> list[Warning]:
        return []


_Tester = _ClassTester | _TargetTester


def _testers(
    objective: Objective, census: Census, y: Any, point: Any, is_weighted: bool
) -> Sequence[_Tester]:
    """One for each part of the models that will be fitted."""
    if isinstance(objective, Regression):
        if point is not None:
            problem = "needs classes, and regression has none"
            raise ParameterError(f"{named('operating_point')} {problem}.")
        assert census.units
        return [_TargetTester(Yardstick(objective.targets, census.units, objective.measure))]
    if isinstance(objective, MultiLabel):
        goals = label_goals(point, objective.labels.keys, objective.classes)
        return [_ClassTester(objective.classes, [0, 1], goal, 1, is_weighted) for goal in goals]
    classes, rare, goal = census.classes, rarest(census.weights), None
    if (point := check("operating_point", point)) is not None:
        goal = as_goal(point, classes, rare)
    order = class_order(y, classes)
    return [_ClassTester(classes, order, goal, goal.code if goal else rare, is_weighted)]
