"""Draw hidden layers. A layer is (nodes, width of Z), and its last column holds the biases."""

from dataclasses import dataclass

import numpy as np

from fastelm._engine.budget import check_memory
from fastelm._engine.prepare import Prepared
from fastelm._options import Options
from fastelm._runtime.pool import Pool

# sigmoid(40) rounds to 1, so a node with this bias and no weights is an intercept.
INTERCEPT_BIAS = 40.0


def draw_uniform(
    n_networks: int, n_hidden: int, width: int, rng: np.random.Generator
) -> np.ndarray:
    """The published draw: weights from U(-1, 1), biases from U(0, 1)."""
    layers = rng.random((n_networks, n_hidden, width))
    layers[..., :-1] *= 2
    layers[..., :-1] -= 1
    return layers


def draw_anchored(
    n_networks: int, n_hidden: int, Z: np.ndarray, weight: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    d = Z.shape[1] - 1
    order = np.argsort(Z @ rng.standard_normal(d + 1))
    cumulative = weight[order].cumsum()
    layers = np.zeros((n_networks, n_hidden + 1, d + 1))
    for network, layer in enumerate(layers):
        W = rng.standard_normal((n_hidden, d)) * (0.5 * 2 ** (network % 5) / d**0.5)
        anchors = Z[order[cumulative.searchsorted(rng.random(n_hidden) * cumulative[-1])], :-1]
        layer[:-1, :-1], layer[:-1, -1] = W, -(W * anchors).sum(axis=1)
    layers[:, -1, -1] = INTERCEPT_BIAS
    return layers


@dataclass(frozen=True)
class Candidates:
    layers: np.ndarray  # (networks, nodes, width of Z)
    alphas: tuple[float, ...]
    n_hidden: int  # the nodes less the intercept, if there is one

    @property
    def ridges(self) -> np.ndarray:
        """Each node's penalty under each alpha. An intercept has none."""
        return np.outer(self.alphas, np.arange(self.layers.shape[1]) < self.n_hidden)


def draw_candidates(
    prepared: Prepared, support: np.ndarray, options: Options, rng: np.random.Generator, pool: Pool
) -> Candidates:
    n_networks, n_hidden = options.n_networks or 10, options.n_hidden or 128
    alphas = options.alphas or (1e-4, 1e-3, 1e-2, 1e-1, 1.0)
    check_memory(
        n_networks=n_networks,
        n_hidden=n_hidden,
        n_splits=len(prepared.splits),
        n_ridges=len(alphas),
        n_classes=len(support),
        width=prepared.scaler.width,
        sample_rows=len(prepared.Z),
        updatable=options.updatable,
    )
    if options.preset.balanced:
        sample = prepared.sample
        weight = sample.weight / prepared.census.weights[sample.codes]
        layers = draw_anchored(n_networks, n_hidden, prepared.Z, weight, rng)
    else:
        layers = draw_uniform(n_networks, n_hidden, prepared.scaler.width, rng)
    return Candidates(layers, alphas, n_hidden)
