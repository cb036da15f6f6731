"""Draw the candidate networks. A layer is (nodes, width of Z); its last column holds the biases."""

from dataclasses import dataclass

import numpy as np

from fastelm._engine.budget import check_memory
from fastelm._engine.directions import learn_directions, whitening_directions
from fastelm._engine.nodes import Anchors, dense_nodes, node_penalties, sparse_nodes
from fastelm._engine.prepare import Prepared
from fastelm._options import Options
from fastelm._runtime.pool import Pool

# The default method's sizes. Ridge strengths are for each node, as the nodes' variance adds up.
_NETWORKS, _NODES, _ALPHAS = 6, 256, (7e-7, 1.4e-5, 2.8e-4)
_LEARNT_NETWORKS, _LEARNT_ALPHAS = 2, (7e-9, 7e-7, 7e-5)
# The networks cycle through these scales, from nearly linear nodes to nearly steps.
_SPARSE_SCALES, _DENSE_SCALES = (2.0, 3.0, 5.0), (0.7, 1.4)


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
    alphas = options.alphas or tuple(n_hidden * a for a in (_LEARNT_ALPHAS if learnt else _ALPHAS))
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
    if options.preset.balanced:
        layers = _draw_from_data(prepared, n_networks, n_hidden, rng, pool)
    else:  # as published: weights from U(-1, 1), and biases from U(0, 1)
        layers = rng.random((n_networks, n_hidden, prepared.scaler.width))
        layers[..., :-1] = 2 * layers[..., :-1] - 1
    return Candidates(layers, alphas, n_hidden)


def _default_nodes(distinct_rows: int, learnt: bool) -> int:
    return min(1024, max(384, 64 * round(distinct_rows**0.5 / 12.5))) if learnt else _NODES


def _draw_from_data(
    prepared: Prepared, n_networks: int, n_hidden: int, rng: np.random.Generator, pool: Pool
) -> np.ndarray:
    """Half of a network's nodes read two columns, which suits thresholds and heavy tails, and
    half read all columns, which suits smooth boundaries. Where there are rows for pilots, every
    other network instead has all its nodes along the directions that the pilots found."""
    Z, sample = prepared.Z, prepared.sample
    anchors = Anchors.of(Z, prepared.order, sample.codes, sample.weight)
    blind = whitening_directions(prepared, rng)
    learnt = None
    if prepared.pilot_rows is not None:
        learnt = learn_directions(prepared, blind, max(1, n_hidden // 2), rng, pool)
    varying, n_sparse = np.flatnonzero(np.ptp(Z[:, :-1], axis=0)), n_hidden // 2
    layers = []
    for network in range(n_networks):
        if learnt is not None and network % 2 == 0:
            weights = dense_nodes(learnt, n_hidden, Z.shape[1], rng)
        else:
            sparse = sparse_nodes(varying, n_sparse, Z.shape[1], rng) * _SPARSE_SCALES[network % 3]
            dense = dense_nodes(blind, n_hidden - n_sparse, Z.shape[1], rng)
            weights = np.vstack([sparse, dense * _DENSE_SCALES[network % 2]])
        layers.append(anchors.place(weights, rng))
    return np.array(layers)
