"""Score each candidate, a network with one ridge strength, on the rows that it didn't see."""

from copy import copy
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from fastelm._engine.project import fold_outputs, for_each_share, projection_flops
from fastelm._engine.rows import Block, Layout, Rows
from fastelm._engine.splits import Splits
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


def score_candidates(
    rows: Rows, layers: np.ndarray, betas: np.ndarray, splits: Splits, pool: Pool
) -> Scores:
    pool.progress.start("scoring", rows.n_rows * len(layers))
    hits = rows.reduce(partial(Hits, layers, betas, rows.layout), pool).hits
    recalls = selection_recalls(hits, splits.valid_weight)
    return Scores(
        folds=geometric_mean(fold_recalls(hits, splits.valid_weight)),
        selection=geometric_mean(recalls).mean(axis=1),
        mean_recalls=recalls.mean(axis=(1, 3)),
    )


def geometric_mean(recalls: np.ndarray) -> np.ndarray:
    """Over the last axis, by logarithms: a product of many recalls would underflow."""
    with np.errstate(divide="ignore"):
        return np.exp(np.log(recalls).mean(axis=-1))


def fold_recalls(hits: np.ndarray, valid_weight: np.ndarray) -> np.ndarray:
    """Recalls in the shape of `hits`: NaN where a fold lacks the class."""
    totals = np.where(valid_weight > 0, valid_weight, np.nan)
    return np.minimum(hits / totals[:, None], 1)


def selection_recalls(hits: np.ndarray, valid_weight: np.ndarray) -> np.ndarray:
    """The recalls to average: those of the folds with every class, or else of all folds pooled."""
    complete = valid_weight.all(axis=1)
    if complete.any():
        return fold_recalls(hits[:, complete], valid_weight[complete])
    seen = valid_weight.any(axis=0)
    if not seen.any():  # no row could be spared for validation
        return np.zeros_like(hits[:, :1])
    pooled = fold_recalls(hits.sum(axis=1, keepdims=True), valid_weight.sum(axis=0, keepdims=True))
    return pooled[..., seen]
