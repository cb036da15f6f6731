"""Networks, flat or boosted, and an ensemble of them."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import accumulate, groupby
from typing import Self, TypeVar

import numpy as np

from fastelm._base.forking import cached_property, no_fork
from fastelm.kernels._vectors import aligned_empty
from fastelm.kernels.rules import Rules, add_rules
from fastelm.kernels.stages import STRIP, Stages, add_stages, apply_links, lay_strips
from .layer import TILE_NODES, Layer
from .outputs import signs, winners
from .single_rows import RowScorer

Gates = TypeVar("Gates", Stages, Rules)

_TERM_FLOPS = 1  # a gate's term takes about as long as this many operations in BLAS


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

    def times(self, factor: float | np.ndarray) -> Self:
        """Each output may have its own factor."""
        return replace(self, beta=self.beta * np.asarray(factor, self.beta.dtype).reshape(-1, 1))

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

    @staticmethod
    def mixed(ensembles: Sequence["Ensemble"], shares: Sequence[float]) -> "Ensemble":
        """The sum of the ensembles, each times its share."""
        each = zip(ensembles, shares, strict=True)
        networks = (n.times(share) for own, share in each if share for n in own.networks)
        return replace(ensembles[0], networks=tuple(networks))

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


def padded(rows: np.ndarray) -> np.ndarray:
    """These positions, and then zeros up to a whole number of strips."""
    result = np.zeros(-(-len(rows) // STRIP) * STRIP, np.int32)
    result[: len(rows)] = rows
    return result


def as_inputs(Z: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """These `padded` rows of Z, laid out as the stage kernels read them."""
    inputs = aligned_empty(len(rows) // STRIP, Z.shape[1], STRIP)
    lay_strips(np.ascontiguousarray(Z), rows, inputs)
    return inputs


def reach_scratch(stages: Stages) -> np.ndarray:
    return aligned_empty(2 * stages.leaves.shape[2] - 1, STRIP)


def join_gates(parts: Sequence[Gates]) -> Gates:
    firsts = accumulate((int(own.bounds[-1]) for own in parts), initial=0)
    ends: Iterable[np.ndarray] = map(np.add, (own.bounds[1:] for own in parts), firsts)
    _, *others = map(np.concatenate, zip(*parts, strict=True))
    return type(parts[0])(np.concatenate([parts[0].bounds[:1], *ends]), *others)


@dataclass(frozen=True, eq=False)
class BoostedNetwork(BaseNetwork):
    """Direct links, stages that are each a small hidden layer of gated nodes, and perhaps rules.

    Its output is Z @ links.T plus its stages' and rules'. All are multiplied by the share.
    """

    links: np.ndarray
    stages: Stages
    rules: Rules | None = None

    @property
    def n_nodes(self) -> int:
        return 2 * self.stages.biases.size + (self.rules.biases.size if self.rules else 0)

    def outputs(self, Z: np.ndarray) -> np.ndarray:
        """Every stage reads all of Z, so it is quickest for as many rows as stay in the cache."""
        if len(Z) == 1:
            return self._row_scorer.outputs(Z)
        inputs = as_inputs(Z, padded(np.arange(len(Z))))
        scores = aligned_empty(len(self.links), len(inputs) * STRIP)
        apply_links(inputs, self.links, scores)
        add_stages(inputs, *self.stages, reach_scratch(self.stages), scores)
        if self.rules:
            add_rules(inputs, *self.rules, scores)
        return scores[:, : len(Z)].T.astype(np.float64, order="C")

    @cached_property
    def _row_scorer(self) -> RowScorer:
        return RowScorer(self.links, self.stages, self.rules)

    def hidden(self, Z: np.ndarray) -> np.ndarray:
        """In the order of `as_nodes`."""
        opened = _open_gates(self.stages, Z)
        reach = np.ones((len(opened), 2 * opened.shape[1] + 1, len(Z)))
        for gate in range(opened.shape[1]):
            reach[:, 2 * gate + 2] = reach[:, gate] * opened[:, gate]
            reach[:, 2 * gate + 1] = reach[:, gate] - reach[:, 2 * gate + 2]
        parts = [reach[:, 1:], *([_open_gates(self.rules, Z).cumprod(1)] if self.rules else [])]
        return np.vstack([own.reshape(own.shape[0] * own.shape[1], len(Z)) for own in parts]).T

    def row_cost(self) -> tuple[float, int]:
        _, columns, _, biases, leaves = self.stages
        n_terms = len(columns) + 2 * biases.size + leaves.size
        n_terms += len(self.rules.columns) + 2 * self.rules.biases.size if self.rules else 0
        return _TERM_FLOPS * n_terms, self.links.size

    def times(self, factor: float) -> Self:
        single = np.float32(factor)
        stages = self.stages._replace(leaves=self.stages.leaves * single)
        rules = self.rules and self.rules._replace(values=self.rules.values * single)
        return replace(self, links=self.links * single, stages=stages, rules=rules)

    def as_nodes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Dense nodes, each with its bias last; the output weights; and the nodes' parents.

        There is a node for each side of a stage's gate, and then one for each gate of a rule. A
        node's output is its own clipped value times its parent's output, or times 1 for -1.
        """
        leaves, (n_outputs, width) = self.stages.leaves, self.links.shape
        (n_stages, n_gates), gates = self.stages.biases.shape, _dense_gates(self.stages, width)
        nodes = np.stack([-gates, gates], axis=1).reshape(-1, width)
        nodes[::2, -1] += 1
        beta = np.zeros((n_stages, 2 * n_gates, n_outputs), np.float32)
        beta[:, n_gates - 1 :] = leaves.transpose(0, 2, 1)
        beta[0, :2] += self.links[:, -1]  # a gate's two sides add up to 1, which gives a constant
        within = np.arange(2 * n_gates) // 2 - 1
        parents = np.where(within < 0, -1, within + 2 * n_gates * np.arange(n_stages)[:, None])
        of_stages = nodes, beta.reshape(len(nodes), -1), parents.ravel()
        if not (rules := self.rules):
            return of_stages
        own, depth = np.arange(rules.biases.size), rules.biases.shape[1]
        beta = np.zeros((len(own), n_outputs), np.float32)
        beta[own[depth - 1 :: depth], rules.outputs] = rules.values
        of_rules = _dense_gates(rules, width), beta, np.where(own % depth, len(nodes) + own - 1, -1)
        nodes, beta, parents = map(np.concatenate, zip(of_stages, of_rules, strict=True))
        return nodes, beta, parents


def _open_gates(gates: Stages | Rules, Z: np.ndarray) -> np.ndarray:
    """Their values, as (stages or rules, gates, rows)."""
    with no_fork:
        from scipy.sparse import csr_array

    bounds, columns, weights, biases = gates[:4]
    terms = csr_array((weights, columns, bounds), shape=(biases.size, Z.shape[1]))
    return ((terms @ Z.T).reshape(*biases.shape, len(Z)) + biases[..., None]).clip(0, 1)


def _dense_gates(gates: Stages | Rules, width: int) -> np.ndarray:
    bounds, columns, weights, biases = gates[:4]
    dense = np.zeros((biases.size, width), np.float32)
    np.add.at(dense, (np.repeat(np.arange(len(dense)), np.diff(bounds)), columns), weights)
    dense[:, -1] += biases.ravel()
    return dense
