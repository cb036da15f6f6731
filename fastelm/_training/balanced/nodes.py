"""Hidden nodes: which way each faces, and where it turns."""

from typing import NamedTuple, Self

import numpy as np

from fastelm._fitted.layer import Layer
from fastelm.kernels.activation import Activation

from ..loss import balanced_weights
from ..rows import SortedSample

# A sigmoid has no curvature at its centre. Set off by this much, nodes supply quadratic terms.
_OFF_CENTRE = 1.5


class Directions(NamedTuple):
    """Weights are drawn as shape @ axesᵀ @ noise. Both are (`columns` of Z, rank).

    Noise is drawn for the columns, not the axes, so an eigenvector's arbitrary sign cancels.
    """

    axes: np.ndarray
    shape: np.ndarray
    columns: slice


def dense_nodes(
    directions: Directions, count: int, width: int, rng: np.random.Generator
) -> np.ndarray:
    d = len(directions.axes)
    weights = np.zeros((count, width))
    noise = rng.standard_normal((count, d))
    weights[:, directions.columns] = noise @ directions.axes @ directions.shape.T
    return weights


def sparse_nodes(chances: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Unit vectors in the plane of two columns, drawn with these relative chances."""
    weights, angle = np.zeros((count, len(chances))), rng.uniform(0, 2 * np.pi, count)
    for component in (np.cos(angle), np.sin(angle)):
        columns = draw_by_weight(np.arange(len(chances)), chances.cumsum(), count, rng)
        weights[np.arange(count), columns] += component
    return weights


def draw_by_weight(
    order: np.ndarray, cumulative: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Items of `order`, given the running total of their weights."""
    return order[cumulative[:-1].searchsorted(rng.random(count) * cumulative[-1])]


class Anchors(NamedTuple):
    """Puts each node's turn beside a training row, so that rare classes get their share."""

    Z: np.ndarray
    order: np.ndarray
    cumulative: np.ndarray
    activation: Activation

    @classmethod
    def of(cls, sample: SortedSample, activation: Activation) -> Self:
        (Z, codes, weight, _), order, _ = sample
        return cls(Z, order, balanced_weights(codes[order], weight[order]).cumsum(), activation)

    def place(self, weights: np.ndarray, rng: np.random.Generator) -> Layer:
        """A layer of these nodes, given their biases, and an intercept."""
        rows = self.Z[draw_by_weight(self.order, self.cumulative, len(weights), rng)]
        side = np.where(rng.random(len(weights)) < 0.5, -_OFF_CENTRE, _OFF_CENTRE)
        biases = side - np.einsum("ij,ij->i", weights, rows)
        return Layer(np.column_stack([weights[:, :-1], biases]), self.activation, intercept=True)
