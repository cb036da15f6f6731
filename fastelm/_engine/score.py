"""Score each candidate, a network with one ridge strength, on the rows that it didn't see."""

from copy import copy
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from fastelm._engine.held_out import scored_rows
from fastelm._engine.prepare import Prepared
from fastelm._engine.project import fold_outputs, for_each_share, projection_flops
from fastelm._engine.recalls import fold_recalls, geometric_mean, selection_recalls
from fastelm._engine.rows import Block, Layout, ResidentRows
from fastelm._engine.threshold import SmoothedGmean
from fastelm._runtime.pool import Pool
from fastelm.kernels.confusion import count_hits


class Hits:
    """hits[network, split, ridge, class] is the weight of that class's rows classified rightly."""

    def __init__(self, layers: np.ndarray, betas: np.ndarray, layout: Layout) -> None:
        n_networks, n_parts, n_ridges, _, h = betas.shape
        self.layers = layers
        self.betas = betas.reshape(n_networks, n_parts, -1, h)
        self.hits = np.zeros((n_networks, n_parts - 1, n_ridges, layout.n_classes))

    def add(self, block: Block, pool: Pool) -> None:
        def task(network: int, first: int, stop: int) -> None:
            betas = self.betas[network, first:stop]
            outputs = fold_outputs(block.Z, block.valid, self.layers[network], betas, first)
            bounds = block.valid.bounds[first : stop + 1]
            codes, weight = block.valid.codes[bounds[0] :], block.valid.weight[bounds[0] :]
            count_hits(outputs, bounds - bounds[0], codes, weight, self.hits[network, first:stop])

        row_flops = projection_flops(self.layers[0]) + 2 * self.betas[0, 0].size
        for_each_share(task, len(self.layers), block.valid, row_flops, pool)

    def merge(self, other: Self) -> Self:
        merged = copy(self)
        merged.hits = self.hits + other.hits
        return merged


class Scores(NamedTuple):
    folds: np.ndarray  # G-means, (networks, splits, ridges); NaN where a fold lacks a class
    selection: np.ndarray  # (networks, ridges)
    mean_recalls: np.ndarray  # (networks, ridges)


def plain_scores(
    prepared: Prepared, sample: ResidentRows, layers: np.ndarray, betas: np.ndarray, pool: Pool
) -> Scores:
    """As published: a candidate's selection score is the mean of its folds' G-means."""
    rows = prepared.training_rows(sample)
    pool.progress.start("scoring", rows.n_rows * len(layers))
    hits = rows.reduce(partial(Hits, layers, betas, rows.layout), pool).hits
    return _scores(hits, prepared.splits.valid_weight)


def smoothed_scores(
    prepared: Prepared, sample: ResidentRows, layers: np.ndarray, betas: np.ndarray, pool: Pool
) -> Scores:
    """The selection score is the smoothed G-mean of all the out-of-fold scores together."""
    counter, Z = Hits(layers, betas, sample.layout), sample.block.Z
    parts = scored_rows(sample.block, prepared.sample)
    gmean = SmoothedGmean(parts.codes, parts.weight)

    def score(network: int) -> np.ndarray:
        outputs = fold_outputs(Z, parts, layers[network], counter.betas[network])
        count_hits(outputs, parts.bounds[:-1], parts.codes, parts.weight, counter.hits[network])
        return gmean.at_midpoints(outputs.T.copy().reshape(*betas.shape[2:4], -1))

    flops = len(parts.rows) * projection_flops(layers[0])
    smoothed = np.array(list(pool.map(score, range(len(layers)), flops)))
    return _scores(counter.hits, prepared.splits.valid_weight)._replace(selection=smoothed)


def _scores(hits: np.ndarray, valid_weight: np.ndarray) -> Scores:
    recalls = selection_recalls(hits, valid_weight)
    return Scores(
        folds=geometric_mean(fold_recalls(hits, valid_weight)),
        selection=geometric_mean(recalls).mean(axis=1),
        mean_recalls=recalls.mean(axis=(1, 3)),
    )
