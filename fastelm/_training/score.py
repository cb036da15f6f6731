"""Score each candidate, a network with one ridge strength, on the rows that it didn't see."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fastelm._base.pool import Pool
from fastelm._fitted.layer import Layer
from fastelm._fitted.measures import geometric_mean, recalls_of_folds
from fastelm._rows.sample import thinned_rows
from fastelm._solve.problem import Subsets, Summary
from fastelm.kernels.confusion import count_hits
from .candidates import Candidates
from .rows import ScaledBlock, TrainingRows
from .spans import row_spans
from .threshold import SmoothedGmean

# Equal scores mustn't be told apart by their rounding errors.
TIE_DIGITS = 12
# The networks' shares are fitted to at most this many outputs, if each class keeps these rows.
_MOST_KEPT, _FEWEST_KEPT = 1_200_000, 4


class Scores(NamedTuple):
    folds: np.ndarray  # G-means or R², (networks, splits, alphas); NaN where a fold lacks a class
    selection: np.ndarray  # (networks, alphas)
    mean_recalls: np.ndarray  # (networks, alphas)
    # If they were kept, each network's out-of-fold outputs at its best alpha, (rows, outputs).
    outputs: tuple[np.ndarray, ...] = ()
    kept: np.ndarray | slice = slice(None)  # the scored rows that those are for


def mean_fold_gmeans(candidates: Candidates, pool: Pool) -> Scores:
    """A candidate's selection score is the mean of its folds' G-means."""
    layers, _, rows, _, betas, dtype = candidates
    feed = rows.feed(dtype)
    pool.progress.start("scoring", feed.n_rows * len(layers))
    empty = partial(_Hits, layers, betas, len(rows.support))
    return _scores(feed.reduce(empty, pool).entries, rows)


def smoothed_gmeans(candidates: Candidates, pool: Pool) -> Scores:
    """The selection score is the smoothed G-mean of all the sample's out-of-fold scores."""
    layers, _, rows, barred, betas, dtype = candidates
    sample, n_classes = rows.sample.astype(dtype), len(rows.support)
    subsets, (n_subsets, n_alphas, n_outputs, _) = scored_subsets(rows), betas[0].shape
    gmean = SmoothedGmean(sample.codes[subsets.rows], sample.weight[subsets.rows])
    kept = _kept_rows(gmean.codes, _MOST_KEPT // (len(layers) * n_outputs))
    groups = row_spans(n_alphas, len(subsets.rows) * n_outputs)

    def score_some(network: int, alphas: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        hits = _Hits([layers[network]], [betas[network][:, alphas]], n_classes)
        outputs = hits.count(sample, subsets, 0, slice(0, n_subsets)).T
        # A copy keeps the inner loops long. Where the alphas go one by one, it is too large.
        by_alpha = (outputs if len(groups) > 1 else outputs.copy()).reshape(
            -1, n_outputs, len(gmean.codes)
        )
        return hits.entries[0].swapaxes(0, 1), gmean.at_midpoints(by_alpha), by_alpha[..., kept]

    def score(network: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        each = [score_some(network, alphas) for alphas in groups]
        hits, smoothed, outputs = map(np.concatenate, zip(*each, strict=True))
        if barred is not None:
            smoothed[barred[network]] = -1
        return hits.swapaxes(0, 1), smoothed, outputs[smoothed.round(TIE_DIGITS).argmax()].T.copy()

    flops = len(subsets.rows) * layers[0].row_flops
    hits, smoothed, outputs = zip(*pool.map(score, range(len(layers)), flops), strict=True)
    outputs = outputs if outputs[0].size else ()
    return _scores(hits, rows)._replace(selection=np.array(smoothed), outputs=outputs, kept=kept)


def _kept_rows(codes: np.ndarray, size: int) -> np.ndarray | slice:
    """All the rows if they fit; or else some of each class, unless that would be too few."""
    counts = np.bincount(codes)
    if len(codes) <= size:
        return slice(None)
    if size < _FEWEST_KEPT * len(counts):
        return np.empty(0, np.intp)
    return thinned_rows(codes, size)


def pooled_r2s(candidates: Candidates, pool: Pool) -> Scores:
    """For targets, the selection score is the R² of all the sample's out-of-fold outputs."""
    layers, _, rows, _, betas, dtype = candidates
    Z, subsets = rows.sample.astype(dtype).Z, scored_subsets(rows)

    def score(network: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        own = betas[network]
        outputs = layers[network].outputs(Z, *subsets, own.reshape(len(own), -1, own.shape[-1]))
        by_alpha = outputs.reshape(-1, *own.shape[1:3])
        folds, pooled = r2_by_fold(by_alpha, rows.sample, subsets)
        return folds, pooled, by_alpha[:, pooled.round(TIE_DIGITS).argmax()].copy()

    flops = len(subsets.rows) * layers[0].row_flops
    folds, pooled, outputs = zip(*pool.map(score, range(len(layers)), flops), strict=True)
    return Scores(np.array(folds), np.array(pooled), np.array(pooled), outputs)


def r2_by_fold(
    outputs: np.ndarray, sample: ScaledBlock, subsets: Subsets
) -> tuple[np.ndarray, np.ndarray]:
    """From (scored rows, candidates, targets) to each fold's R² and the pooled one.

    Targets are standardised, so every R² is against the variance of all the training rows.
    """
    weight = sample.weight[subsets.rows]
    squares = ((outputs - sample.targets[subsets.rows, None]) ** 2).mean(axis=2) * weight[:, None]
    spans = [slice(*ends) for ends in pairwise(subsets.bounds[:-1])]
    folds = [squares[own].sum(axis=0) / (weight[own].sum() or np.nan) for own in spans]
    return 1 - np.array(folds), 1 - squares.sum(axis=0) / weight.sum()


def scored_subsets(rows: TrainingRows) -> Subsets:
    """Each split's validation rows, and last the rows of any class that is never validated.

    Such a class is scored by the final fit, which has seen it: that beats having no score.
    """
    codes, (valid, bounds) = rows.sample.codes, rows.sample.validation_subsets(len(rows.splits))
    validated = np.bincount(codes[valid], minlength=len(rows.support)) > 0
    scored = np.concatenate([valid, np.flatnonzero(~validated[codes])])
    return Subsets(scored, np.append(bounds, len(scored)))


class _Hits(Summary):
    """entries[network][split, alpha, class] is the weight of that class's right answers."""

    def __init__(self, layers: list[Layer], betas: list[np.ndarray], n_classes: int) -> None:
        self.layers = layers
        self.betas = [own.reshape(len(own), -1, own.shape[-1]) for own in betas]
        self.entries = [np.zeros((*own.shape[:2], n_classes)) for own in betas]

    def add(self, block: ScaledBlock, pool: Pool) -> None:
        subsets = block.validation_subsets(len(self.betas[0]) - 1)
        row_flops = self.layers[0].row_flops + 2 * self.betas[0][0].size
        self.run_tasks(partial(self.count, block, subsets), subsets, row_flops, pool)

    def count(self, block: ScaledBlock, subsets: Subsets, network: int, span: slice) -> np.ndarray:
        """Score subset k by split k's weights. Returns the rows' outputs for each alpha."""
        bounds = subsets.bounds[span.start : span.stop + 1]
        rows, bounds = subsets.rows[bounds[0] : bounds[-1]], bounds - bounds[0]
        outputs = self.layers[network].outputs(block.Z, rows, bounds, self.betas[network][span])
        hits = self.entries[network][span]
        count_hits(outputs, bounds, block.codes[rows], block.weight[rows], hits)
        return outputs


def _scores(hits: Sequence[np.ndarray], rows: TrainingRows) -> Scores:
    each, recalls = recalls_of_folds(np.array(hits)[:, :-1], rows.splits.valid_weight)
    selection = geometric_mean(recalls).mean(axis=1)
    return Scores(geometric_mean(each), selection, recalls.mean(axis=(1, 3)))
