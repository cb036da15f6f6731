"""Score each candidate, a network with one ridge strength, on the rows that it didn't see."""

from functools import partial
from typing import NamedTuple

import numpy as np

from fastelm._base.pool import Pool
from fastelm._fitted.layer import Layer
from fastelm._fitted.recalls import fold_recalls, geometric_mean, selection_recalls
from fastelm._solve.problem import Feed, Subsets, Summary
from fastelm.kernels.confusion import count_hits

from .rows import ScaledBlock, TrainingRows
from .threshold import SmoothedGmean


class Candidates(NamedTuple):
    layers: list[Layer]
    betas: list[np.ndarray]  # for each network, as `solve_networks` gives them
    feed: Feed  # the `ScaledBlock`s that they were solved on


class Scores(NamedTuple):
    folds: np.ndarray  # G-means, (networks, splits, alphas); NaN where a fold lacks a class
    selection: np.ndarray  # (networks, alphas)
    mean_recalls: np.ndarray  # (networks, alphas)


def mean_fold_gmeans(candidates: Candidates, rows: TrainingRows, pool: Pool) -> Scores:
    """A candidate's selection score is the mean of its folds' G-means."""
    layers, betas, feed = candidates
    n_splits, n_classes = rows.splits.valid_weight.shape
    pool.progress.start("scoring", feed.n_rows * len(layers))
    feed = feed.map(partial(_validation_block, n_splits))
    return _scores(feed.reduce(partial(_Hits, layers, betas, n_classes), pool), rows)


def smoothed_gmeans(candidates: Candidates, rows: TrainingRows, pool: Pool) -> Scores:
    """The selection score is the smoothed G-mean of all the sample's out-of-fold scores."""
    layers, betas, feed = candidates
    sample, hits = (
        rows.sample.block.astype(feed.dtype),
        _Hits(layers, betas, len(rows.sample.support)),
    )
    block = _ScoredBlock.of(sample, scored_subsets(sample, len(rows.splits)))
    gmean = SmoothedGmean(block.codes, block.weight)

    def score(network: int) -> np.ndarray:
        outputs = hits.count(block, network, slice(0, len(betas[network])))
        return gmean.at_midpoints(outputs.T.copy().reshape(*betas[network].shape[1:3], -1))

    smoothed = pool.map(score, range(len(layers)), len(block.codes) * layers[0].row_flops)
    selection = np.array(list(smoothed))
    return _scores(hits, rows)._replace(selection=selection)


def scored_subsets(sample: ScaledBlock, n_splits: int) -> Subsets:
    """Each split's validation rows, and last the rows of any class that is never validated.

    Such a class is scored by the final fit, which has seen it: that beats having no score.
    """
    rows, bounds = sample.validation_subsets(n_splits)
    validated = np.bincount(sample.codes[rows], minlength=sample.codes.max() + 1) > 0
    rows = np.concatenate([rows, np.flatnonzero(~validated[sample.codes])])
    return Subsets(rows, np.append(bounds, len(rows)))


class _ScoredBlock(NamedTuple):
    Z: np.ndarray
    subsets: Subsets  # subset k is scored by the output weights of split k
    codes: np.ndarray  # this and `weight` are parallel to `subsets.rows`
    weight: np.ndarray

    @classmethod
    def of(cls, block: ScaledBlock, subsets: Subsets) -> "_ScoredBlock":
        return cls(block.Z, subsets, block.codes[subsets.rows], block.weight[subsets.rows])


def _validation_block(n_splits: int, block: ScaledBlock) -> _ScoredBlock:
    return _ScoredBlock.of(block, block.validation_subsets(n_splits))


class _Hits(Summary):
    """entries[network][split, alpha, class] is the weight of that class's right answers."""

    def __init__(self, layers: list[Layer], betas: list[np.ndarray], n_classes: int) -> None:
        self.layers = layers
        self.betas = [own.reshape(len(own), -1, own.shape[-1]) for own in betas]
        self.entries = [np.zeros((*own.shape[:2], n_classes)) for own in betas]

    def add(self, block: _ScoredBlock, pool: Pool) -> None:
        row_flops = self.layers[0].row_flops + 2 * self.betas[0][0].size
        self.run_tasks(partial(self.count, block), block.subsets, row_flops, pool)

    def count(self, block: _ScoredBlock, network: int, span: slice) -> np.ndarray:
        """Count these subsets' hits, and return their rows' outputs for each alpha in turn."""
        bounds = block.subsets.bounds[span.start : span.stop + 1]
        own, bounds = slice(bounds[0], bounds[-1]), bounds - bounds[0]
        rows, betas = block.subsets.rows[own], self.betas[network][span]
        outputs = self.layers[network].outputs(block.Z, rows, bounds, betas)
        count_hits(
            outputs, bounds, block.codes[own], block.weight[own], self.entries[network][span]
        )
        return outputs


def _scores(counted: _Hits, rows: TrainingRows) -> Scores:
    hits, valid_weight = np.array(counted.entries)[:, :-1], rows.splits.valid_weight
    recalls = selection_recalls(hits, valid_weight)
    return Scores(
        folds=geometric_mean(fold_recalls(hits, valid_weight)),
        selection=geometric_mean(recalls).mean(axis=1),
        mean_recalls=recalls.mean(axis=(1, 3)),
    )
