"""The steps that every learner shares, from the caller's rows to a fitted model."""

from dataclasses import replace

import numpy as np

from fastelm._base import labels
from fastelm._base.pool import Pool
from fastelm._fitted.fitted import AnyFitted, Fitted, Report
from fastelm._fitted.networks import DenseNetwork
from fastelm._fitted.predictor import Predictor
from fastelm._rows.census import class_factors
from fastelm._rows.partitions import Partitions
from .auto import Auto
from .balanced import Balanced
from .boosted import Boosted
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


def train(
    data: Partitions, objective: Objective, learner: Learner, options: Options, pool: Pool
) -> AnyFitted:
    context = FitContext(options.random_state, pool)
    data, census = objective.count(data)
    # Flat networks can keep no constraint, and lower no other loss than least squares.
    if isinstance(learner, Auto) and (options.is_constrained or not objective.suits_least_squares):
        learner = Boosted(learner.name, learner.settings)
        options = replace(options, with_successor=False)
    learner = learner.suited_to(objective, census)
    factors = class_factors(options.class_weight, census.classes)
    rows = prepare(data, census, factors, learner, options, context)
    context.lap("prepare")
    result = learner.learn(rows, objective, options, context)

    def finished(own: FitResult, updatable: bool) -> AnyFitted:
        return finish(own, rows, objective, learner, replace(options, updatable=updatable), context)

    if result.successor is None:
        return finished(result, options.updatable or options.with_successor)
    successor = finished(result.successor, updatable=True)
    return finished(result, options.updatable)._replace(successor=successor)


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
