"""The steps that every learner shares, from the caller's rows to a fitted model."""

import math
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from fastelm._base import labels
from fastelm._base.parameters import MOST_EFFORT
from fastelm._base.pool import Pool
from fastelm._fitted.fitted import AnyFitted, Fitted, Report
from fastelm._fitted.networks import DenseNetwork
from fastelm._fitted.predictor import Predictor
from fastelm._rows.census import class_factors
from fastelm._rows.partitions import Partitions
from .auto import Auto
from .balanced import Balanced
from .boosted import Boosted
from .budget import Budget
from .learner import FitContext, Learner, Options
from .objectives import Objective
from .online import absorb, empty_state
from .prepare import prepare
from .published import Published
from .rows import FitResult, TrainingRows

LEARNERS: dict[str, Learner] = {
    learner.name: learner
    for learner in (
        Auto("auto"),
        Boosted("boosted"),
        Balanced("balanced"),
        *map(Published, ("stratified", "kfold", "elm")),
    )
}
# The time that is kept for calibrating a first model, as a share of the time that the rows took.
_FINISHING_SHARE = 0.5


def train(
    data: Partitions,
    objective: Objective,
    learner: Learner,
    options: Options,
    pool: Pool,
    deadline: float = math.inf,
) -> AnyFitted:
    """`deadline` is a reading of `time.perf_counter`."""
    effort = options.effort or (MOST_EFFORT if options.time_limit else 1)
    context = FitContext(options.random_state, pool, Budget(effort, deadline))
    data, census = objective.count(data)
    # Flat networks can keep no constraint, and lower no other loss than least squares.
    if isinstance(learner, Auto) and (options.is_constrained or not objective.suits_least_squares):
        learner = Boosted(learner.name, learner.settings)
        options = replace(options, with_successor=False)
    learner = learner.suited_to(objective, census)
    factors = class_factors(options.class_weight, census.classes)
    rows = prepare(data, census, factors, learner, options, context)
    context.lap("prepare")
    context.budget.start(kept_back=_FINISHING_SHARE * context.timings["prepare"])
    result = learner.learn(rows, objective, options, context)
    if effort != 1 and not result.improve:
        context.warnings.append(
            f"With {census.describe_outputs()} the fit doesn't boost, so it has the default effort."
        )

    def finished(own: FitResult, updatable: bool) -> AnyFitted:
        return finish(own, rows, objective, learner, replace(options, updatable=updatable), context)

    is_updatable = options.updatable or (options.with_successor and not result.successor)
    fitted = _spend(result, partial(finished, updatable=is_updatable), context)
    return fitted._replace(successor=result.successor and finished(result.successor, True))


def _spend(
    first: FitResult, conclude: Callable[[FitResult], AnyFitted], context: FitContext
) -> AnyFitted:
    """Improve on a first result until the effort or the time runs out.

    `conclude` takes longer for a larger model. Under a deadline it is timed as the model grows.
    """
    result, whole, spent, fitted = first, context.budget, context.budget.spent, None
    seconds, timed_size, unit = 0.0, 0.0, first.ensemble.row_cost[0]
    while first.improve and spent < whole.effort and spent % 1 == 0:
        if whole.deadline < math.inf and (size := result.ensemble.row_cost[0]) >= 2 * timed_size:
            started, fitted = time.perf_counter(), conclude(result)
            seconds, timed_size = time.perf_counter() - started, size
        kept_back = seconds and seconds * (result.ensemble.row_cost[0] + unit) / timed_size
        if not (budget := whole.rest(spent, kept_back)):
            break
        result, fitted = first.improve(budget), None
        spent += budget.spent
        context.lap("search")
    fitted, effort = fitted or conclude(result), float(min(whole.effort, round(spent, 9)))
    return fitted._replace(report=replace(fitted.report, effort=effort))


def finish(
    result: FitResult,
    rows: TrainingRows,
    objective: Objective,
    learner: Learner,
    options: Options,
    context: FitContext,
) -> AnyFitted:
    """Add the head, the report and any update state. `rows` are as the learner was given them."""
    ensemble, state, census = result.ensemble, None, rows.census
    if options.updatable:
        all_rows = rows.stream or rows.feed("float64")
        state, ensemble = absorb(empty_state(result), ensemble, all_rows, census, context.pool)
    predictor = Predictor(result.rows.encoding, ensemble)
    head = objective.head(result, rows, predictor, learner.is_plain, context.pool)
    context.lap("calibrate")

    warnings, dtype = [*context.warnings, *objective.warnings(result)], options.dtype
    if any(isinstance(n, DenseNetwork) and n.beta.dtype != dtype for n in ensemble.networks):
        warnings.append("float32 is too coarse for this data, so the fit used float64.")
        dtype = "float64"
    columns = map(np.array, zip(*result.records, strict=True))
    n_nodes, alphas, shares, folds, selection, n_stages, n_rules, is_capped = columns
    n_classes = len(census.classes) * objective.has_classes
    # Every split that the caller asked for is shown, and the first ones may have no score.
    unscored = np.full((len(shares), len(rows.splits) - len(result.rows.splits)), np.nan)
    report = Report(
        method=learner.name,
        combine=str(options.combine),
        seed=options.random_state,
        dtype=dtype,
        classes=tuple(map(labels.plain, census.classes[:n_classes])),
        class_counts=(census.counts + census.n_copies)[:n_classes],
        rows_used=int(census.counts.sum()) if result.rows.stream else len(result.rows.order),
        n_hidden=int(n_nodes[0]),
        n_boosted=int(np.count_nonzero(n_stages)),
        n_stages=int(n_stages.sum()),
        n_rules=int(n_rules.sum()),
        is_capped=bool(is_capped.any()),
        fold_scores=np.hstack([unscored, folds]),
        selection_scores=selection,
        alphas=alphas,
        shares=shares,
        best=result.best,
        timings=context.timings,
        warnings=tuple(warnings),
        activation=options.node_activation.name,
        loss=None if objective.has_classes else str(head.loss),
        text=predictor.encoding.encoder.text,
        monotone_constraints=rows.constraints and rows.constraints.monotone,
        interaction_constraints=rows.constraints and rows.constraints.interaction,
    )
    return Fitted(predictor, head, report, state)
