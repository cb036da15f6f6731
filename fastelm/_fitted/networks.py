"""The kinds of network that an ensemble can hold."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from itertools import groupby
from typing import Self

import numpy as np

from .layer import TILE_NODES, Layer


class BaseNetwork(ABC):
    @abstractmethod
    def outputs(self, Z: np.ndarray) -> np.ndarray:
        """(rows, outputs), already multiplied by the network's share of its ensemble."""

    @abstractmethod
    def row_cost(self) -> tuple[float, int]:
        """For one row: all its operations, and the multiplications in its largest BLAS call."""

    @classmethod
    def fuse(cls, networks: list[Self]) -> list[Self]:
        """Fewer networks with the same sum, if this kind can be merged to save calls."""
        return networks


@dataclass(frozen=True, eq=False)
class DenseNetwork(BaseNetwork):
    layer: Layer
    beta: np.ndarray  # the output weights times the share, as (outputs, columns of H)

    def outputs(self, Z: np.ndarray) -> np.ndarray:
        Z = Z.astype(self.beta.dtype, copy=False)
        return self.layer.outputs(Z, np.arange(len(Z)), np.array([0, len(Z)]), self.beta[None])

    def row_cost(self) -> tuple[float, int]:
        return self.layer.row_flops, self.layer.weights[:TILE_NODES].size

    @classmethod
    def fuse(cls, networks: list[Self]) -> list[Self]:
        """A sum of networks with one activation is a single network that has all their nodes."""
        runs = groupby(
            networks, lambda n: (n.layer.activation.name, n.layer.intercept, n.beta.dtype)
        )
        return [cls._side_by_side(*run) for _, run in runs]

    @classmethod
    def _side_by_side(cls, *networks: Self) -> Self:
        first = networks[0].layer
        if len(networks) == 1:
            return networks[0]
        columns = [network.beta[:, : len(network.layer.weights)] for network in networks]
        if first.intercept:
            columns.append(np.sum([network.beta[:, -1:] for network in networks], axis=0))
        weights = np.vstack([network.layer.weights for network in networks])
        return cls(Layer(weights, first.activation, first.intercept), np.hstack(columns))
