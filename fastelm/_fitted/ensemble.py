"""A list of networks, and their combined output."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import groupby

import numpy as np

from .networks import BaseNetwork, DenseNetwork
from .outputs import signs, winners


@dataclass(frozen=True, eq=False)
class Ensemble:
    networks: tuple[BaseNetwork, ...]  # they may differ in kind and width
    n_outputs: int
    vote: bool

    def outputs(self, Z: np.ndarray) -> np.ndarray:
        return combine((network.outputs(Z) for network in self._fused), self.vote)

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


def combine(outputs: Iterable[np.ndarray], vote: bool) -> np.ndarray:
    """The sum of the networks' outputs, or the mean of their votes of ±1 for each class."""
    if not vote:
        return reduce(np.add, outputs)
    total, count = np.zeros(1), 0
    for own in outputs:
        total, count = total + signs(winners(own), own.shape[1]), count + 1
    return total / count
