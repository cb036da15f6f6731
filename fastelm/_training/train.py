"""The steps that every method shares, from the caller's rows to a fitted model."""

import numpy as np

from fastelm._base import labels
from fastelm._base.pool import Pool
from fastelm._data.classes import Census, shuffle_rows, take_census
from fastelm._data.cross_folds import assign_cross_folds
from fastelm._data.partitions import Partitions
from fastelm._data.sample import draw_sample
from fastelm._data.splits import assign_splits, is_fold_count
from fastelm._fitted.decision import Decision, HeldOut
from fastelm._fitted.fitted import Fitted
from fastelm._fitted.predictor import Predictor
from fastelm._fitted.report import Report
from . import online
from .balanced import BALANCED
from .calibration import calibrate
from .method import Options, Run
from .published import ELM, KFOLD, STRATIFIED
from .rows import ScaledBlock, StreamedFeed, TrainingRows, sort_rows
from .select import Learnt

METHODS = {method.name: method for method in (BALANCED, STRATIFIED, KFOLD, ELM)}


def train(data: Partitions, options: Options, pool: Pool) -> Fitted:
    method, run = options.method, Run(options.random_state, pool)
    data, census = take_census(data)
    loss = method.loss(options.class_weight, census.classes)
    rows = _prepare(data, census, options, run)
    run.lap("prepare")

    learnt = method.learn(rows, loss, options, run)

    # A dict of class weights states the user's own trade-off, which a threshold would undo.
    held_out, support = _hold_out(learnt, census), rows.support
    offsets = np.zeros(learnt.ensemble.n_outputs)
    if method.threshold and loss.class_factors is None:
        offsets = method.threshold(held_out, support)
    decision = Decision(census.classes, offsets, calibrate(held_out, offsets, support), held_out)

    ensemble, state = learnt.ensemble, None
    if options.updatable:
        state = online.empty_state(learnt, loss.class_factors)
        all_rows = rows.stream or rows.feed("float64")
        state, ensemble = online.absorb(state, ensemble, all_rows, census.weights, pool)
    run.lap("calibrate")
    report = _report(learnt, census, options, run)
    return Fitted(Predictor(rows.encoding, ensemble), decision, report, state)


def _prepare(data: Partitions, census: Census, options: Options, run: Run) -> TrainingRows:
    """Deal the rows into folds, draw the sample, and learn from it how to encode and scale."""
    method, rng = options.method, run.rng
    data = shuffle_rows(data, census, rng)
    data, splits = assign_splits(data, census, options.cv, rng, method.n_folds, method.stratified)
    if method.cross_fitted:
        data = assign_cross_folds(data, census, splits, supplied=not is_fold_count(options.cv))
    raw, sample = draw_sample(data, census, run.pool)
    encoding, training_encoder = method.encode(raw, sample, data, options.updatable, run.pool)
    encoded = training_encoder.encode(raw, sample.cross_folds)
    block = ScaledBlock(encoding.scaler.scale(encoded), sample.codes, sample.weight, sample.folds)
    stream = None if sample.complete else StreamedFeed(data, encoding)
    return TrainingRows(block, *sort_rows(block.Z, block.codes), encoding, splits, stream)


def _hold_out(learnt: Learnt, census: Census) -> HeldOut:
    sample, prevalence = learnt.rows.sample, census.weights / census.weights.sum()
    codes, weight = sample.codes[learnt.scored_rows], sample.weight[learnt.scored_rows]
    share = weight / np.bincount(codes, weight)[codes]
    return HeldOut(learnt.held_out_scores, codes, share * prevalence[codes])


def _report(learnt: Learnt, census: Census, options: Options, run: Run) -> Report:
    rows, warnings = learnt.rows, []
    if (lacking := rows.splits.valid_weight == 0).any():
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
        classes=tuple(map(labels.plain, census.classes)),
        class_counts=census.counts,
        rows_used=int(census.counts.sum()) if rows.stream else len(rows.order),
        n_hidden=learnt.n_hidden,
        fold_scores=learnt.fold_scores,
        selection_scores=learnt.selection_scores,
        alphas=learnt.alphas,
        shares=learnt.shares,
        best=learnt.best,
        timings=run.timings,
        warnings=tuple(warnings),
    )
