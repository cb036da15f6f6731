"""A list of networks, which may differ in kind and width, and their combined output."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import reduce
from itertools import groupby
from typing import Self

import numpy as np

from fastelm._base.forking import cached_property
from .layer import TILE_NODES, Layer
from .outputs import signs, winners


class BaseNetwork(ABC):
    @abstractmethod
    def outputs(self, Z: np.ndarray) -> np.ndarray:
        """(rows, outputs), already multiplied by the network's share of its ensemble."""

    @abstractmethod
    def row_cost(self) -> tuple[float, int]:
        """For one row: all its operations, and the multiplications in its largest BLAS call."""

    @abstractmethod
    def times(self, factor: float) -> Self:
        """The network whose outputs are this one's times `factor`."""

    @property
    @abstractmethod
    def n_nodes(self) -> int:
        """The columns of `hidden`."""

    @abstractmethod
    def hidden(self, Z: np.ndarray) -> np.ndarray:
        """Its hidden nodes' outputs, as (rows, nodes)."""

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

    @property
    def n_nodes(self) -> int:
        return self.layer.n_columns

    def hidden(self, Z: np.ndarray) -> np.ndarray:
        return self.layer.activation(Z @ self.layer.as_nodes().T)

    def row_cost(self) -> tuple[float, int]:
        return self.layer.row_flops, self.layer.weights[:TILE_NODES].size

    def times(self, factor: float) -> Self:
        return replace(self, beta=self.beta * factor)

    @classmethod
    def fuse(cls, networks: list[Self]) -> list[Self]:
        """A sum of networks with one activation is a single network that has all their nodes."""
        runs = groupby(networks, lambda n: (n.layer.activation, n.layer.intercept, n.beta.dtype))
        return [cls._side_by_side(list(run)) for _, run in runs]

    @classmethod
    def _side_by_side(cls, networks: list[Self]) -> Self:
        if len(networks) == 1:
            return networks[0]
        first = networks[0].layer
        columns = [network.beta[:, : len(network.layer.weights)] for network in networks]
        if first.intercept:
            columns.append(np.sum([network.beta[:, -1:] for network in networks], axis=0))
        weights = np.vstack([network.layer.weights for network in networks])
        return cls(Layer(weights, first.activation, first.intercept), np.hstack(columns))


@dataclass(frozen=True, eq=False)
class Ensemble:
    networks: tuple[BaseNetwork, ...]
    n_outputs: int
    vote: bool

    def outputs(self, Z: np.ndarray) -> np.ndarray:
        if len(self._fused) == 1 and not self.vote:  # a generator would slow a single row
            return self._fused[0].outputs(Z)
        return combine_outputs((network.outputs(Z) for network in self._fused), self.vote)

    @cached_property
    def row_cost(self) -> tuple[float, int]:
        """As `BaseNetwork.row_cost`, for all the networks."""
        flops, products = zip(*(network.row_cost() for network in self._fused), strict=True)
        return sum(flops), max(products)

    def dense_networks(self) -> list[DenseNetwork]:
        """The networks, for a caller that can handle no other kind."""
        dense = [network for network in self.networks if isinstance(network, DenseNetwork)]
        if len(dense) < len(self.networks):
            raise TypeError("This needs a model whose networks each have one flat hidden layer.")
        return dense

    @cached_property
    def _fused(self) -> list[BaseNetwork]:
        """A kernel call costs more than one row's arithmetic, so networks are run together."""
        if self.vote:
            return list(self.networks)
        runs = groupby(self.networks, lambda network: type(network))
        return [network for kind, run in runs for network in kind.fuse(list(run))]


def combine_outputs(outputs: Iterable[np.ndarray], vote: bool) -> np.ndarray:
    """The sum of the networks' outputs, or the mean of their votes of ±1 for each class."""
    if not vote:
        return reduce(np.add, outputs)
    total, count = np.zeros(1), 0
    for own in outputs:
        total, count = total + signs(winners(own), own.shape[1]), count + 1
    return total / count
