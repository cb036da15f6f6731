"""Draw the candidate networks. A layer is (nodes, width of Z); its last column holds the biases."""

from dataclasses import dataclass

import numpy as np

from fastelm._engine.budget import check_memory
from fastelm._engine.nodes import Anchors, dense_nodes, node_penalties, sparse_nodes
from fastelm._engine.pilots import Pilots
from fastelm._engine.prepare import Prepared
from fastelm._engine.whitening import whitening_directions
from fastelm._options import Options
from fastelm._runtime.pool import Pool

# The default method's sizes. Ridge strengths are for each node, as the nodes' variance adds up.
_NETWORKS, _NODES, _ALPHAS = 6, 256, (1.5e-6, 4e-5, 8e-4)
_MULTICLASS_ALPHA = 1.6e-2
_LEARNT_NETWORKS, _LEARNT_ALPHAS = 2, (7e-9, 7e-7, 7e-5)
# The networks cycle through these scales, from nearly linear nodes to nearly steps.
_SPARSE_SCALES, _DENSE_SCALES = (3.0, 6.0, 2.0), (1.0, 2.0)
_WIDE_SCALES = (0.5, 1.0)
_SPARSE_SHARE, _LEARNT_SPARSE_SCALE = 0.6, 5.0


@dataclass(frozen=True)
class Candidates:
    layers: np.ndarray  # (networks, nodes, width of Z)
    alphas: tuple[float, ...]
    n_hidden: int  # the nodes less the intercept, if there is one

    @property
    def ridges(self) -> np.ndarray:
        return node_penalties(self.alphas, self.n_hidden, self.layers.shape[1])


def draw_candidates(
    prepared: Prepared, options: Options, rng: np.random.Generator, pool: Pool
) -> Candidates:
    learnt = prepared.pilot_rows is not None
    n_networks = options.n_networks or (_LEARNT_NETWORKS if learnt else _NETWORKS)
    n_hidden = options.n_hidden or _default_nodes(int(prepared.support.sum()), learnt)
    alphas = options.alphas or _default_alphas(n_hidden, len(prepared.support), learnt)
    check_memory(
        n_networks=n_networks,
        n_hidden=n_hidden,
        n_splits=len(prepared.splits),
        n_ridges=len(alphas),
        n_classes=len(prepared.support),
        width=prepared.scaler.width,
        sample_rows=len(prepared.Z),
        updatable=options.updatable,
    )
    if not options.preset.balanced:  # as published: weights from U(-1, 1), biases from U(0, 1)
        layers = rng.random((n_networks, n_hidden, prepared.scaler.width))
        layers[..., :-1] = 2 * layers[..., :-1] - 1
        return Candidates(layers, alphas, n_hidden)
    anchors = Anchors.of(prepared.Z, prepared.order, prepared.sample.codes, prepared.sample.weight)
    chances = (np.ptp(prepared.Z, axis=0) > 0) * 1.0
    # With more columns than rows, no two columns say much, and ranks steady the many small inputs.
    first_rank = prepared.scaler.linear_width
    wide = not learnt and first_rank >= prepared.support.sum()
    view = slice(first_rank, -1) if wide else slice(first_rank)
    directions = whitening_directions(prepared, view, rng)
    if learnt:
        pilots = Pilots(prepared, max(1, n_hidden // 2), rng, pool)
        chances = pilots.learn_columns(chances)
        directions = pilots.learn_directions(directions, chances)

    # Sparse nodes read two columns, which suits thresholds and heavy tails. Dense ones read all,
    # which suits smooth boundaries.
    drawn = []
    for network in range(n_networks):
        n_sparse = int(_SPARSE_SHARE * n_hidden)
        sparse_scale, dense_scale = _SPARSE_SCALES[network % 3], _DENSE_SCALES[network % 2]
        if learnt:
            n_sparse, sparse_scale, dense_scale = n_hidden * (network % 2), _LEARNT_SPARSE_SCALE, 1
        elif wide:
            n_sparse, dense_scale = 0, _WIDE_SCALES[network % 2]
        sparse = sparse_nodes(chances, n_sparse, rng) * sparse_scale
        dense = dense_nodes(directions, n_hidden - n_sparse, len(chances), rng) * dense_scale
        drawn.append(anchors.place(np.vstack([sparse, dense]), rng))
    return Candidates(np.array(drawn), alphas, n_hidden)


def _default_nodes(distinct_rows: int, learnt: bool) -> int:
    return min(1024, max(384, 64 * round(distinct_rows**0.5 / 12.5))) if learnt else _NODES


def _default_alphas(n_hidden: int, n_classes: int, learnt: bool) -> tuple[float, ...]:
    blind = (*_ALPHAS, _MULTICLASS_ALPHA) if n_classes > 2 else _ALPHAS
    return tuple(n_hidden * alpha for alpha in (_LEARNT_ALPHAS if learnt else blind))
