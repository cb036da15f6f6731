"""Run the projection kernels over a block: their scratch space, and their division into tasks."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from fastelm._engine.rows import Block, Parts
from fastelm._runtime.pool import Pool
from fastelm.kernels import projection

# Rows in a tile, as bytes of one column. With 256 nodes the tile takes under half of a 1 MB L2
# cache. Fewer rows would leave `syrk` loading and storing its result; a power of two would map
# the columns to the same few lines of L1.
_TILE_COLUMN_BYTES = 1536
_CACHE_LINE = 64
# Tasks this long hide the cost of a hand-over, and are short enough to share out evenly.
_TASK_FLOPS = 2e8
# A sigmoid takes about as long as this many multiplications and additions in BLAS.
_SIGMOID_FLOPS = 30


def projection_flops(layer: np.ndarray) -> float:
    """For one row."""
    return layer.shape[0] * (2.0 * layer.shape[1] + _SIGMOID_FLOPS)


def for_each_share(
    task: Callable[[int, int, int], None],
    n_networks: int,
    parts: Parts,
    row_flops: float,
    pool: Pool,
) -> None:
    """Call task(network, first part, part after the last) so as to cover every network and part.

    A part is never divided, so how parts are shared out has no effect on any result.
    """
    n_parts, flops = len(parts.bounds) - 1, len(parts.rows) * row_flops
    n_shares = min(n_parts, 1 + int(flops / _TASK_FLOPS))
    edges = [n_parts * share // n_shares for share in range(n_shares + 1)]
    shares = [(network, *span) for network in range(n_networks) for span in pairwise(edges)]
    for _ in pool.map(lambda share: task(*share), shares, flops / n_shares):
        pool.progress.advance(len(parts.rows) / n_shares)


def scratch(Z: np.ndarray, n_rows: int, n_columns: int) -> tuple[np.ndarray, np.ndarray]:
    """The kernels' `gathered` and `tile`. A vector that straddles two cache lines costs double, so
    they start on a line: that makes the sigmoid a fifth faster."""
    rows = max(1, min(n_rows, _TILE_COLUMN_BYTES // Z.itemsize))
    gathered, tile = rows * Z.shape[1], rows * n_columns
    space = np.empty(gathered + tile + _CACHE_LINE, Z.dtype)
    start = -space.ctypes.data % _CACHE_LINE // Z.itemsize
    return space[start + tile : start + tile + gathered], space[start : start + tile]


def add_grams(
    block: Block, layer: np.ndarray, basis: np.ndarray | None, first: int, grams: np.ndarray
) -> None:
    """Add to `grams` those of the block's training parts, from part `first` on."""
    Z, (rows, bounds, codes, root_weight) = block.Z, block.train
    bounds, w = bounds[first : first + len(grams) + 1], grams.shape[1]
    none = np.empty((0, 0), Z.dtype)
    gathered, tile = scratch(Z, len(rows), w)
    partial = none if Z.dtype == grams.dtype else np.empty((w, w), Z.dtype)
    basis = none if basis is None else basis
    projection.accumulate_grams(
        Z, rows, bounds, codes, root_weight, layer, basis, gathered, tile, partial, grams
    )


def fold_outputs(
    Z: np.ndarray, parts: Parts, layer: np.ndarray, betas: np.ndarray, first: int = 0
) -> np.ndarray:
    """Outputs for the rows of parts `first` onward, each part with its own entry of `betas`."""
    bounds = parts.bounds[first : first + len(betas) + 1]
    rows, bounds = parts.rows[bounds[0] : bounds[-1]], bounds - bounds[0]
    outputs = np.zeros((len(rows), betas.shape[1]))
    gathered, tile = scratch(Z, len(rows), len(layer) + betas.shape[1])
    betas = np.ascontiguousarray(betas, Z.dtype)
    projection.fold_outputs(Z, rows, bounds, layer, betas, gathered, tile, outputs)
    return outputs
