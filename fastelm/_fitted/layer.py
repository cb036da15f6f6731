"""A hidden layer of nodes that each read a whole row of Z."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fastelm.kernels import projection
from fastelm.kernels._vectors import aligned_empty
from fastelm.kernels.activations import Activation

# Rows in a tile, as bytes of one column. With TILE_NODES columns it takes under half of a 1 MB L2
# cache. Fewer rows would leave `syrk` loading and storing its result; a power of two would map
# the columns to the same few lines of L1.
_TILE_COLUMN_BYTES = 1536
TILE_NODES = 256


@dataclass(frozen=True, eq=False)
class Layer:
    """Its output H is activation(Z weightsᵀ), and then a column of ones if it has an intercept."""

    weights: np.ndarray  # (nodes, width of Z); the last column holds the biases
    activation: Activation
    intercept: bool

    @property
    def n_columns(self) -> int:
        """Of H."""
        return len(self.weights) + self.intercept

    @property
    def row_flops(self) -> float:
        return 2.0 * self.weights.size + len(self.weights) * self.activation.flops

    def astype(self, dtype: str) -> Self:
        return replace(self, weights=self.weights.astype(dtype, copy=False))

    def as_nodes(self) -> np.ndarray:
        """The weights, with any intercept as a last node that reads nothing and outputs 1."""
        if not self.intercept:
            return self.weights
        nodes = np.vstack([self.weights, np.zeros_like(self.weights[0])])
        nodes[-1, -1] = self.activation.reaches_one_at
        return nodes

    def outputs(
        self, Z: np.ndarray, rows: np.ndarray, bounds: np.ndarray, betas: np.ndarray
    ) -> np.ndarray:
        """H betas[s]ᵀ for each subset Z[rows[bounds[s]:bounds[s + 1]]], parallel to `rows`."""
        W, betas = self.weights, np.ascontiguousarray(betas, Z.dtype)
        outputs = np.empty((len(rows), betas.shape[1]))
        space = scratch(Z, len(rows), min(len(W), TILE_NODES) + betas.shape[1])
        projection.project_outputs(self.activation, Z, rows, bounds, W, betas, *space, outputs)
        return outputs


def scratch(Z: np.ndarray, n_rows: int, n_columns: int) -> tuple[np.ndarray, np.ndarray]:
    """The kernels' `gathered` and `tile`, for a tile of this many columns."""
    rows = max(1, min(n_rows, _TILE_COLUMN_BYTES // Z.itemsize))
    space = aligned_empty(rows * (n_columns + Z.shape[1]), dtype=Z.dtype)
    return space[rows * n_columns :], space[: rows * n_columns]
