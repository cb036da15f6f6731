"""Three recipes for which way a network's nodes face. The data's size and shape choose one.

Sparse nodes read two columns, which suits thresholds and heavy tails. Dense ones read all, which
suits smooth boundaries. Each recipe yields one network's weights after another, cycling through
scales that run from nearly linear nodes to nearly steps.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle
from typing import NamedTuple

import numpy as np

from fastelm.kernels.activation import Activation
from ..method import Run
from ..rows import TrainingRows
from .nodes import dense_nodes, sparse_nodes, whitening_directions
from .pilots import Pilots

Draws = Iterator[np.ndarray]

# Tuned on the KEEL tasks. Many classes leave each fewer rows, so they also try a stronger ridge.
_BLIND_NETWORKS, _BLIND_NODES = 6, 256
_BLIND_ALPHAS, _MULTICLASS_ALPHA = (1.5e-6, 4e-5, 8e-4), 1.6e-2
_SPARSE_SHARE, _SPARSE_SCALES, _DENSE_SCALES = 0.6, (3.0, 6.0, 2.0), (1.0, 2.0)
_WIDE_SCALES = 0.5, 1.0
# Pilots need many rows, and those bear a weaker ridge and sharper nodes.
_PILOTED_ALPHAS, _PILOTED_SPARSE_SCALE = (7e-9, 7e-7, 7e-5), 5.0


class Recipe(NamedTuple):
    draw: Callable[[TrainingRows, int, Run], Draws]  # the int is the number of nodes
    n_networks: int
    n_hidden: int
    node_alphas: tuple[float, ...]  # ridge strengths for each node, as their variance adds up


def choose_recipe(rows: TrainingRows, pilot_rows: np.ndarray | None, act: Activation) -> Recipe:
    support = rows.support
    if pilot_rows is not None:
        n_hidden = min(1024, max(384, 64 * round(int(support.sum()) ** 0.5 / 12.5)))
        return Recipe(partial(_piloted, pilot_rows, act), 2, n_hidden, _PILOTED_ALPHAS)
    draw = _wide if rows.encoding.scaler.first_rank >= support.sum() else _mixed
    alphas = (*_BLIND_ALPHAS, _MULTICLASS_ALPHA) if len(support) > 2 else _BLIND_ALPHAS
    return Recipe(draw, _BLIND_NETWORKS, _BLIND_NODES, alphas)


def _mixed(rows: TrainingRows, n_hidden: int, run: Run) -> Draws:
    """Every network has both sparse and dense nodes, drawn without a look at the labels."""
    chances, n_sparse = _varying_columns(rows), int(_SPARSE_SHARE * n_hidden)
    directions = whitening_directions(rows, slice(rows.encoding.scaler.first_rank), run.rng)
    for sparse_scale, dense_scale in zip(cycle(_SPARSE_SCALES), cycle(_DENSE_SCALES)):
        sparse = sparse_nodes(chances, n_sparse, run.rng) * sparse_scale
        dense = dense_nodes(directions, n_hidden - n_sparse, run.rng) * dense_scale
        yield np.vstack([sparse, dense])


def _wide(rows: TrainingRows, n_hidden: int, run: Run) -> Draws:
    """With more columns than rows no two say much, so nodes are dense, on the steadier ranks."""
    directions = whitening_directions(rows, slice(rows.encoding.scaler.first_rank, -1), run.rng)
    for scale in cycle(_WIDE_SCALES):
        yield dense_nodes(directions, n_hidden, run.rng) * scale


def _piloted(
    own: np.ndarray, act: Activation, rows: TrainingRows, n_hidden: int, run: Run
) -> Draws:
    """A dense network and a sparse one in turn, on what pilots learn from their `own` rows."""
    blind = whitening_directions(rows, slice(rows.encoding.scaler.first_rank), run.rng)
    pilots = Pilots(rows.sample, own, act, max(1, n_hidden // 2), run)
    chances = pilots.learn_columns(_varying_columns(rows), rows.encoding.scaler)
    directions = pilots.learn_directions(blind, chances)
    while True:
        yield dense_nodes(directions, n_hidden, run.rng)
        yield sparse_nodes(chances, n_hidden, run.rng) * _PILOTED_SPARSE_SCALE


def _varying_columns(rows: TrainingRows) -> np.ndarray:
    return (np.ptp(rows.sample.Z, axis=0) > 0) * 1.0
