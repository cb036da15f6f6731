"""A network whose nodes stay in the straight part of their activation.

Its output doesn't level off, so it keeps the surest rows in order. It also hardly depends on the
seed, which steadies the ensemble where the signal is weak.
"""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from fastelm._fitted.ensemble import DenseNetwork, Ensemble
from fastelm._fitted.layer import Layer
from .nodes import Anchors


class LinearLayer(Layer):
    """Marks such a network during a fit."""


def are_linear(layers: list[Layer]) -> np.ndarray:
    return np.array([isinstance(layer, LinearLayer) for layer in layers])


def linear_layer(
    gains: np.ndarray, anchors: Anchors, n_hidden: int, scale: float, rng: Generator
) -> Layer:
    """Orthogonal nodes on the first columns of Z, whose weights are in proportion to `gains`.

    More nodes than columns would add only cost. The fewer are as strong together as `n_hidden`
    of this scale, so the same ridge suits them. Z is centred, so one bias suits them all.
    """
    columns = np.flatnonzero(gains)
    count = max(1, min(len(columns), n_hidden))
    weights = np.zeros((count, anchors.Z.shape[1]))
    if len(columns):
        frame = np.linalg.qr(rng.standard_normal((len(columns), count)))[0].T * gains[columns]
        weights[:, columns] = frame * (scale * n_hidden**0.5 / np.linalg.norm(frame))
    weights *= anchors.activation.steepness
    weights[:, -1] = anchors.activation.straight_at
    return LinearLayer(weights, anchors.activation, intercept=True)


def pad_networks(ensemble: Ensemble, n_hidden: int) -> Ensemble:
    """Give every network `n_hidden` nodes, as model files need, by adding idle ones."""
    networks = []
    for network in ensemble.dense_networks():
        layer, count = network.layer, len(network.layer.weights)
        weights = layer.weights  # which several labels may share, so it isn't copied for nothing
        if count < n_hidden:
            weights = np.pad(weights, ((0, n_hidden - count), (0, 0)))
        beta = np.insert(network.beta, [count] * (n_hidden - count), 0, axis=1)
        networks.append(DenseNetwork(Layer(weights, layer.activation, layer.intercept), beta))
    return replace(ensemble, networks=tuple(networks))
