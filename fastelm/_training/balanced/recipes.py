"""Three recipes for which way a network's nodes face. The data's size and shape choose one.

Sparse nodes read two columns, which suits thresholds and heavy tails. Dense ones read all, which
suits smooth boundaries. Each recipe yields one network's layer after another, cycling through
scales that run from linear nodes to nearly steps. The recipe says which way a node faces, and a
training row where it turns.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle
from typing import NamedTuple

import numpy as np

from fastelm._fitted.layer import Layer
from fastelm._solve.least_squares import Alphas
from ..method import Run
from ..rows import TrainingRows
from .linear import linear_layer
from .nodes import Anchors, dense_nodes, lean, sparse_nodes, whitening_directions
from .pilots import Pilots
from .screen import screen_columns

Draws = Iterator[Layer]


class _Style(NamedTuple):
    sparse_share: float  # of the nodes
    sparse_scale: float
    dense_scale: float
    focus: float = 0.0  # the share of the columns' chances that the screen deals
    ranks: bool = True  # whether sparse nodes read the ranks too


# Tuned on the KEEL tasks. Only one style follows the screen: most small tables have few columns,
# and one that says too little to pass may still help.
_STYLES = (
    _Style(0.6, 3, 1),
    _Style(0.6, 8, 3, focus=0.9),
    _Style(0.6, 6, 2),
    _Style(0, 0, 8),
    _Style(1, 15, 0, ranks=False),
)
_BLIND_NETWORKS, _BLIND_NODES = 6, 256
_NODES_A_ROW, _FEWEST_NODES = 2, 32  # for tiny data, where more would only swell the model
# Many classes leave each fewer rows, so they also try a stronger ridge.
_BLIND_ALPHAS, _MULTICLASS_ALPHA = (1.5e-6, 4e-5, 8e-4), 1.6e-2
# Each strength costs a set of weights for every class and fold, so hundreds of classes try two.
_MANY_CLASSES, _MANY_CLASS_ALPHAS = 256, (8e-4, 4e-5)
_WIDE_SCALES = 0.5, 1.0
# Pilots need many rows, and those bear a weaker ridge and sharper nodes.
_PILOTED_NETWORKS, _PILOTED_ALPHAS, _PILOTED_SPARSE_SCALE = 3, (7e-9, 7e-7, 7e-5), 5.0
# A target may have almost no noise, or almost no signal.
_REGRESSION_ALPHAS = 2e-9, 6e-8, 1.5e-6, 4e-5, 8e-4, 1.6e-2
_PILOTED_REGRESSION_ALPHAS = 1e-10, 3e-9, 1e-7, 3e-6, 1e-4
# At these scales, a linear network's ridge is a few hundredths of the columns' total variance.
_LINEAR_SCALE, _PILOTED_LINEAR_SCALE = 0.1, 0.02
# The first pilot and the linear network lean on the screen, yet can still find what it missed.
_HALF_FOCUS = 0.5


class Recipe(NamedTuple):
    draw: Callable[[TrainingRows, Anchors, int, Run], Draws]  # the int is the number of nodes
    n_networks: int
    n_hidden: int
    node_alphas: tuple[float, ...]  # ridge strengths for each node, as their variance adds up


def choose_recipe(rows: TrainingRows, pilot_rows: np.ndarray | None, is_regression: bool) -> Recipe:
    support = rows.support
    if pilot_rows is not None:
        n_hidden = min(1024, max(384, 64 * round(int(support.sum()) ** 0.5 / 12.5)))
        alphas: Alphas = _PILOTED_REGRESSION_ALPHAS if is_regression else _PILOTED_ALPHAS
        return Recipe(partial(_piloted, pilot_rows), _PILOTED_NETWORKS, n_hidden, alphas)
    draw = _wide if rows.encoding.scaler.first_rank >= support.sum() else _mixed
    alphas = (*_BLIND_ALPHAS, _MULTICLASS_ALPHA) if len(support) > 2 else _BLIND_ALPHAS
    alphas = _MANY_CLASS_ALPHAS if len(support) > _MANY_CLASSES else alphas
    n_hidden = min(_BLIND_NODES, max(_FEWEST_NODES, _NODES_A_ROW * int(support.sum())))
    return Recipe(draw, _BLIND_NETWORKS, n_hidden, _REGRESSION_ALPHAS if is_regression else alphas)


def _mixed(rows: TrainingRows, anchors: Anchors, n_hidden: int, run: Run) -> Draws:
    """A network in each of `_STYLES`, and then a linear one."""
    screen, first_rank = screen_columns(rows), rows.encoding.scaler.first_rank
    directions = whitening_directions(rows, slice(first_rank), run.rng)
    while True:
        for style in _STYLES:
            chances, n_sparse = screen.chances(style.focus), int(style.sparse_share * n_hidden)
            if not style.ranks:
                chances[first_rank:] = 0
            sparse = sparse_nodes(chances, n_sparse, run.rng) * style.sparse_scale
            dense = dense_nodes(lean(directions, chances), n_hidden - n_sparse, run.rng)
            yield anchors.place(np.vstack([sparse, dense * style.dense_scale]), run.rng)
        gains = screen.chances(_HALF_FOCUS)[:first_rank]
        yield linear_layer(gains, anchors, n_hidden, _LINEAR_SCALE, run.rng)


def _wide(rows: TrainingRows, anchors: Anchors, n_hidden: int, run: Run) -> Draws:
    """With more columns than rows no two say much, so nodes are dense, on the steadier ranks."""
    directions = whitening_directions(rows, slice(rows.encoding.scaler.first_rank, -1), run.rng)
    for scale in cycle(_WIDE_SCALES):
        yield anchors.place(dense_nodes(directions, n_hidden, run.rng) * scale, run.rng)


def _piloted(
    own: np.ndarray, rows: TrainingRows, anchors: Anchors, n_hidden: int, run: Run
) -> Draws:
    """A dense and a sparse network, on what pilots learn from their `own` rows; a linear one."""
    screened, scaler = screen_columns(rows).chances(_HALF_FOCUS), rows.encoding.scaler
    blind = whitening_directions(rows, slice(scaler.first_rank), run.rng)
    # Pilots would pass held-out labels on, so they don't see the columns that those inform.
    sample = rows.sample._replace(Z=rows.sample.Z * ~rows.is_informed)
    pilots = Pilots(sample, own, anchors.activation, max(1, n_hidden // 2), run)
    chances = np.maximum(pilots.learn_columns(screened, scaler), rows.is_informed)
    if rows.has_versions:
        directions = lean(blind, chances)
    else:
        directions = pilots.learn_directions(blind, chances)
    while True:
        yield anchors.place(dense_nodes(directions, n_hidden, run.rng), run.rng)
        sparse = sparse_nodes(chances, n_hidden, run.rng) * _PILOTED_SPARSE_SCALE
        yield anchors.place(sparse, run.rng)
        gains = screened[: scaler.first_rank]
        yield linear_layer(gains, anchors, n_hidden, _PILOTED_LINEAR_SCALE, run.rng)
