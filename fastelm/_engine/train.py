"""The algorithm, from rows to a fitted predictor. Every method is a preset of it."""

import time
from dataclasses import dataclass
from functools import partial

import numpy as np

from fastelm import _labels
from fastelm._engine import online
from fastelm._engine.calibration import calibrate
from fastelm._engine.dataset import Dataset
from fastelm._engine.ensemble import Ensemble
from fastelm._engine.held_out import hold_out, out_of_fold_scores, scored_rows
from fastelm._engine.networks import Candidates, draw_candidates
from fastelm._engine.predictor import Predictor
from fastelm._engine.prepare import Prepared, prepare
from fastelm._engine.rows import ResidentRows
from fastelm._engine.score import Scores, plain_scores, smoothed_scores
from fastelm._engine.select import Selection, select
from fastelm._engine.solve import TooCoarse, solve_networks
from fastelm._engine.threshold import best_offsets
from fastelm._options import Options
from fastelm._report import Report
from fastelm._runtime.pool import Pool


def train(data: Dataset, options: Options, pool: Pool) -> tuple[Predictor, Report]:
    clock, rng = _Clock(), np.random.default_rng(options.seed)

    # Deal the rows into folds, and scale the inputs.
    prepared = prepare(data, options, rng, pool)
    clock.lap("prepare")

    # Draw the networks. Their hidden layers are never trained.
    candidates = draw_candidates(prepared, options, rng, pool)
    clock.lap("draw")

    # Solve each network's output weights without each fold, and once on all the rows.
    try:
        solved = _solve(prepared, candidates, options.dtype, pool)
    except TooCoarse:
        solved = _solve(prepared, candidates, "float64", pool)
    clock.lap("solve")

    # Score each network by its G-mean on the folds that it didn't see, and choose.
    scorer = smoothed_scores if options.preset.balanced else plain_scores
    scores = scorer(prepared, solved.sample, solved.layers, solved.betas, pool)
    selection = select(scores, options.combine, prepared.support)
    clock.lap("score")

    # Set the threshold and the probabilities from the choice's out-of-fold scores.
    predictor = _assemble(prepared, candidates, solved, selection, options, pool)
    clock.lap("calibrate")
    return predictor, _report(prepared, candidates, solved, scores, selection, options, clock)


class _Clock:
    def __init__(self) -> None:
        self.laps: dict[str, float] = {}
        self._last = time.perf_counter()

    def lap(self, stage: str) -> None:
        now = time.perf_counter()
        self.laps[stage], self._last = now - self._last, now


@dataclass(frozen=True)
class _Solved:
    sample: ResidentRows
    layers: np.ndarray
    betas: np.ndarray


def _solve(prepared: Prepared, candidates: Candidates, dtype: str, pool: Pool) -> _Solved:
    sample, layers = prepared.sample_rows(dtype), candidates.layers.astype(dtype, copy=False)
    betas = solve_networks(prepared.training_rows(sample), layers, candidates.ridges, pool)
    return _Solved(sample, layers, betas)


def _assemble(
    prepared: Prepared,
    candidates: Candidates,
    solved: _Solved,
    selection: Selection,
    options: Options,
    pool: Pool,
) -> Predictor:
    census, sample, block = prepared.census, prepared.sample, solved.sample.block
    kept, vote = np.flatnonzero(selection.shares), options.combine == "vote"
    layers, ridge, shares = solved.layers[kept], selection.ridge[kept], selection.shares[kept]
    betas = solved.betas[kept, :, ridge] * shares[:, None, None, None]

    parts = scored_rows(block, sample)
    scores = out_of_fold_scores(block.Z, parts, layers, betas, vote, pool)
    held_out = hold_out(scores, parts, census.weights)
    # A dict of class weights states the user's own trade-off, which a threshold would undo.
    tuned = options.preset.balanced and prepared.class_factors is None
    offsets = best_offsets(held_out, prepared.support) if tuned else np.zeros(scores.shape[1])

    final, memory = betas[:, -1].astype(layers.dtype), None
    if options.updatable:
        ridges = candidates.ridges[ridge]
        memory = online.empty_memory(len(census.classes), prepared.class_factors, ridges, shares)
        if sample.complete:
            rows = partial(online.sample_by_class, prepared.Z, sample)
        else:
            rows = partial(online.stream_by_class, prepared.data, prepared.encoder, prepared.scaler)
        memory, final = online.learn(memory, rows, census.weights, layers, pool)
    return Predictor(
        classes=census.classes,
        encoder=prepared.encoder,
        scaler=prepared.scaler,
        ensemble=Ensemble(layers, np.ascontiguousarray(final), vote),
        offsets=offsets,
        costs=None,
        calibration=calibrate(held_out, offsets, prepared.support),
        held_out=held_out,
        memory=memory,
    )


def _report(
    prepared: Prepared,
    candidates: Candidates,
    solved: _Solved,
    scores: Scores,
    selection: Selection,
    options: Options,
    clock: _Clock,
) -> Report:
    census, valid_weight = prepared.census, prepared.splits.valid_weight
    warnings = []
    if not valid_weight.all():
        lacking = int((valid_weight == 0).any(axis=1).sum())
        warnings.append(
            f"{lacking} of {len(valid_weight)} folds have no validation rows of class "
            f"{_labels.show(census.classes[(valid_weight == 0).any(axis=0)])}, so the selection "
            "scores, threshold and probabilities rest on few rows and can't be trusted far."
        )
    if solved.sample.dtype != options.dtype:
        warnings.append("float32 is too coarse for this data, so the fit used float64.")
    folds = scores.folds[np.arange(len(selection.ridge)), :, selection.ridge]
    return Report(
        method=options.method,
        combine=options.combine,
        seed=options.seed,
        dtype=solved.sample.dtype,
        classes=tuple(map(_labels.plain, census.classes)),
        class_counts=census.counts,
        rows_used=int(census.counts.sum()) if prepared.streams else len(prepared.Z),
        n_hidden=candidates.n_hidden,
        fold_scores=np.pad(folds, [(0, 0), (prepared.pilot_splits, 0)], constant_values=np.nan),
        selection_scores=selection.scores,
        alphas=np.array(candidates.alphas)[selection.ridge],
        shares=selection.shares,
        best=selection.best,
        timings=clock.laps,
        warnings=tuple(warnings),
    )
