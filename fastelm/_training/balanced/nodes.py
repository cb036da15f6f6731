"""Hidden nodes: which way each faces, and where it turns."""

from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator

from fastelm._fitted.layer import Layer
from fastelm._rows.census import balanced_weights
from fastelm._training.flat import LinearLayer
from fastelm.kernels.activations import Activation
from ..rows import ScaledBlock, TrainingRows

# A sigmoid has no curvature at its centre. Set off by this much, nodes supply quadratic terms.
_OFF_CENTRE = 1.5
# Anchors are rounded to this, or the biases of the nodes beside a row would give away its values.
_ANCHOR_STEP = 1 / 7
# Random weights need no precision, and with so few bits a wide model's file is half the size.
_WEIGHT_BITS = 8
# Wider data is whitened by this many rows, which bounds the eigenproblems.
_MAX_RANK = 1024


class Directions(NamedTuple):
    """Weights are drawn as shape @ axesᵀ @ noise. Both are (`columns` of Z, rank).

    Noise is drawn for the columns, not the axes, so an eigenvector's arbitrary sign cancels.
    """

    axes: np.ndarray
    shape: np.ndarray
    columns: slice
    width: int  # of Z


def whitening_directions(rows: TrainingRows, columns: slice, rng: Generator) -> Directions:
    """Partly undo the columns' correlations, so that their common trend doesn't drown the rest.

    The fewer the rows for each column, the less is undone; nodes stay within the rows' span.
    """
    S, weight = rows.sample.Z[:, columns], rows.sample.weight
    n, d = int(rows.support.sum()), S.shape[1]
    if min(n, d) > _MAX_RANK:
        n, order = _MAX_RANK, rows.order
        S, weight = S[draw_by_weight(order, weight[order].cumsum(), n, rng)], np.ones(n)
    Q = centred(S, weight)
    if rows.has_versions:
        # A score less its mean for a flagged level would be the held-out rows' own labels.
        informed = np.flatnonzero(rows.is_informed[columns])
        apart = (informed[:, None] == np.arange(d)) * np.linalg.norm(Q, axis=0)
        Q[:, informed] = 0
        Q = np.vstack([Q, apart])
    if len(Q) >= d:
        variance, axes = np.linalg.eigh(Q.T @ Q)
    else:
        variance, row_axes = np.linalg.eigh(Q @ Q.T)
        axes = Q.T @ row_axes / np.sqrt(np.maximum(variance, 1e-300))
    mean_variance = variance.sum() / d
    kept = variance > max(1e-8 * mean_variance, 1e-20)
    gain = 1 / np.sqrt(variance[kept] + mean_variance * (0.01 + (d / n) ** 2))
    shape = axes[:, kept] * gain / np.sqrt(variance[kept] @ gain**2)
    return Directions(axes[:, kept], shape, columns, rows.sample.Z.shape[1])


def lean(directions: Directions, chances: np.ndarray) -> Directions:
    """Weigh each whitened column by its chance, and keep about the same overall scale."""
    gain = chances[directions.columns]
    gain = gain / np.sqrt(gain @ gain / np.count_nonzero(gain)) if gain.any() else gain
    return directions._replace(axes=directions.axes * gain[:, None])


def centred(S: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Q such that QᵀQ is the weighted covariance."""
    share = weight / weight.sum()
    Q = S - share @ S
    Q *= np.sqrt(share)[:, None]
    return Q


def dense_nodes(directions: Directions, count: int, rng: Generator) -> np.ndarray:
    d = len(directions.axes)
    weights = np.zeros((count, directions.width))
    noise = rng.standard_normal((count, d))
    weights[:, directions.columns] = noise @ directions.axes @ directions.shape.T
    return weights


def sparse_nodes(chances: np.ndarray, count: int, rng: Generator) -> np.ndarray:
    """Unit vectors in the plane of two columns, drawn with these relative chances."""
    weights, angle = np.zeros((count, len(chances))), rng.uniform(0, 2 * np.pi, count)
    for component in (np.cos(angle), np.sin(angle)):
        columns = draw_by_weight(np.arange(len(chances)), chances.cumsum(), count, rng)
        weights[np.arange(count), columns] += component
    return weights


def draw_by_weight(order: np.ndarray, running: np.ndarray, n: int, rng: Generator) -> np.ndarray:
    """n items of `order`, given the running total of their weights."""
    return order[running[:-1].searchsorted(rng.random(n) * running[-1])]


class Anchors(NamedTuple):
    """Puts each node's turn beside a training row, so that rare classes get their share."""

    Z: np.ndarray
    order: np.ndarray
    cumulative: np.ndarray
    activation: Activation

    @classmethod
    def of(cls, rows: ScaledBlock, order: np.ndarray, activation: Activation) -> Self:
        chances = balanced_weights(rows.codes[order], rows.weight[order])
        return cls(rows.Z, order, chances.cumsum(), activation)

    def place(self, weights: np.ndarray, rng: Generator) -> Layer:
        """A layer of these nodes, given their biases, and an intercept."""
        step = np.ldexp(1.0, np.frexp(np.abs(weights).max(axis=1, keepdims=True))[1] - _WEIGHT_BITS)
        weights = np.rint(weights / step) * step + 0.0  # which turns -0 into 0
        rows = self.Z[draw_by_weight(self.order, self.cumulative, len(weights), rng)]
        rows = np.rint(rows / _ANCHOR_STEP) * _ANCHOR_STEP
        side = np.where(rng.random(len(weights)) < 0.5, -_OFF_CENTRE, _OFF_CENTRE)
        biases = side - np.einsum("ij,ij->i", weights, rows)
        nodes = np.column_stack([weights[:, :-1], biases]) * self.activation.steepness
        return Layer(nodes, self.activation, intercept=True)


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
