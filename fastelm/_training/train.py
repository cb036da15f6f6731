"""The steps that every method shares, from the caller's rows to a fitted model."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastelm._base import labels
from fastelm._base.pool import Pool
from fastelm._columns.fitting.supervision import are_whole
from fastelm._fitted.decision import Decision
from fastelm._fitted.fitted import Fitted, Head, Parts
from fastelm._fitted.predictor import Predictor
from fastelm._fitted.report import Report
from fastelm._rows.classes import Census, take_census
from fastelm._rows.partitions import Partitions
from . import online
from .auto import AUTO
from .balanced import BALANCED
from .boosted import BOOSTED
from .calibration import calibrate
from .held_out import hold_out, refine
from .loss import SquaredLoss
from .method import Options, Run
from .published import ELM, KFOLD, STRATIFIED
from .resident import prepare
from .rows import TrainingRows
from .select import Learnt

METHODS = {method.name: method for method in (AUTO, BOOSTED, BALANCED, STRATIFIED, KFOLD, ELM)}


class Setting(NamedTuple):
    """What a method has learnt from, and how."""

    rows: TrainingRows
    census: Census
    loss: SquaredLoss
    options: Options
    run: Run


# Makes the step from a model's scores to its answers.
Conclude = Callable[[Predictor, Learnt, Setting], Head]


def train(data: Partitions, options: Options, pool: Pool) -> Fitted:
    run = Run(options.random_state, pool)
    return train_on(*take_census(data), options, run, decide)


def train_on(
    data: Partitions, census: Census, options: Options, run: Run, conclude: Conclude[Head]
) -> Parts[Head]:
    method = options.method.stand_in(census) or options.method
    options = replace(options, method=method)
    loss = method.loss(options.class_weight, census.classes, census.n_targets)
    rows, census = prepare(data, census, options, run)
    run.lap("prepare")

    learnt = method.learn(rows, loss, options, run)
    setting = Setting(rows, census, loss, options, run)
    if not options.with_successor:
        return finish(learnt, setting, conclude)
    updatable = setting._replace(options=replace(options, updatable=True))
    if learnt.successor is None:
        return finish(learnt, updatable, conclude)
    successor = finish(learnt.successor, updatable, conclude)
    return finish(learnt, setting, conclude)._replace(successor=successor)


def finish(learnt: Learnt, setting: Setting, conclude: Conclude[Head]) -> Parts[Head]:
    """A model's parts: its predictor, what `conclude` makes, its report and any update state."""
    rows, census, loss, options, run = setting
    ensemble, state = learnt.ensemble, None
    if options.updatable:
        state = online.empty_state(learnt, loss.class_factors)
        all_rows = rows.stream or rows.feed("float64")
        state, ensemble = online.absorb(state, ensemble, all_rows, census, run.pool)
    predictor = Predictor(learnt.rows.encoding, ensemble)
    decision = conclude(predictor, learnt, setting)
    run.lap("calibrate")
    return Parts(predictor, decision, _report(learnt, setting), state)


def decide(predictor: Predictor, learnt: Learnt, setting: Setting) -> Decision:
    """A classifier's threshold and calibration."""
    rows, census, loss, options, run = setting
    held_out, offsets = hold_out(learnt, census), np.zeros(learnt.ensemble.n_outputs)
    # A dict of class weights states the user's own trade-off, which a threshold would undo.
    if options.method.threshold and loss.class_factors is None:
        offsets = options.method.threshold(held_out, rows.support)
    calibration = calibrate(held_out, offsets, rows.support, _observations(census))
    decision = Decision(census.classes, offsets, calibration, held_out, None, learnt.averaged_away)
    return refine(decision, predictor, learnt, rows, census, run.pool).in_score_order()


def _observations(census: Census) -> np.ndarray:
    """Of each class. Whole weights are repeated rows."""
    return census.weights if are_whole(census.weights) else census.counts


def _report(learnt: Learnt, setting: Setting) -> Report:
    given, census, _, options, run = setting
    rows, warnings = learnt.rows, [*run.warnings]
    # Every split that the caller asked for is shown, and the first ones may have no score.
    unscored = np.full((len(learnt.shares), len(given.splits) - len(rows.splits)), np.nan)
    n_classes = 0 if census.n_targets else len(census.classes)
    if (lacking := rows.splits.valid_weight[:, :n_classes] == 0).any():
        warnings.append(
            f"{lacking.any(axis=1).sum()} of {len(lacking)} folds have no validation rows of class "
            f"{labels.show(census.classes[lacking.any(axis=0)])}, so the selection "
            "scores, threshold and probabilities rest on few rows and can't be trusted far."
        )
    if learnt.dtype != options.dtype:
        warnings.append("float32 is too coarse for this data, so the fit used float64.")
    return Report(
        method=options.method.name,
        combine=options.combine,
        seed=options.random_state,
        dtype=learnt.dtype,
        classes=tuple(map(labels.plain, census.classes[:n_classes])),
        class_counts=(census.counts + census.n_copies)[:n_classes],
        rows_used=int(census.counts.sum()) if rows.stream else len(rows.order),
        n_hidden=learnt.n_hidden,
        fold_scores=np.hstack([unscored, learnt.fold_scores]),
        selection_scores=learnt.selection_scores,
        alphas=learnt.alphas,
        shares=learnt.shares,
        best=learnt.best,
        timings=run.timings,
        warnings=tuple(warnings),
        activation=options.activation.name,
    )
