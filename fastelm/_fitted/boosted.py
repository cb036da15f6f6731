"""A boosted network: a sum of stages, each a small hidden layer of gated nodes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fastelm.kernels._lanes import LANES, aligned_zeros
from fastelm.kernels.stages import add_stages
from .ensemble import BaseNetwork

_CACHED_CELLS = 1 << 16  # every stage reads the same rows, so they should stay in the cache
_TERM_FLOPS = 4  # a gate's term takes about as long as this many operations in BLAS


def padded_length(n_rows: int) -> int:
    """An odd number of strips, or a row's columns would all compete for one part of the cache."""
    return (-(-n_rows // LANES) | 1) * LANES


def as_inputs(Z: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """These rows of Z, laid out as the stage kernels read them."""
    inputs, step = aligned_zeros(Z.shape[1], padded_length(len(rows))), _cached_rows(Z)
    for start in range(0, len(rows), step):
        block = Z[rows[start : start + step]]
        inputs[:, start : start + len(block)] = block.T
    return inputs


def _cached_rows(Z: np.ndarray) -> int:
    return padded_length(max(4 * LANES, _CACHED_CELLS // Z.shape[1]))


@dataclass(frozen=True, eq=False)
class BoostedNetwork(BaseNetwork):
    """`kernels.stages` describes the arrays. The `leaves` are multiplied by the share."""

    bounds: np.ndarray
    columns: np.ndarray
    weights: np.ndarray
    biases: np.ndarray
    leaves: np.ndarray

    @property
    def n_nodes(self) -> int:
        """As `as_nodes` counts them."""
        return 2 * self.biases.size

    def outputs(self, Z: np.ndarray) -> np.ndarray:
        _, n_outputs, n_leaves = self.leaves.shape
        result, step = np.empty((len(Z), n_outputs)), _cached_rows(Z)
        gates = self.bounds, self.columns, self.weights, self.biases
        reach = aligned_zeros(2 * n_leaves, LANES)
        for start in range(0, len(Z), step):
            rows = np.arange(start, min(start + step, len(Z)))
            inputs = as_inputs(Z, rows)
            scores = aligned_zeros(n_outputs, inputs.shape[1])
            add_stages(inputs, *gates, self.leaves, reach, scores)
            result[start : start + step] = scores[:, : len(rows)].T
        return result

    def row_cost(self) -> tuple[float, int]:
        operations = len(self.columns) + 2 * self.biases.size + self.leaves.size
        return _TERM_FLOPS * operations, len(self.biases)

    def rescaled(self, factor: float, shift: np.ndarray | float = 0.0) -> Self:
        """The network whose output is (this one's + shift) * factor."""
        leaves = self.leaves.astype(np.float64)
        leaves[0] += np.reshape(shift, (-1, 1))  # a stage's nodes add up to 1
        return replace(self, leaves=(leaves * factor).astype(np.float32))

    @classmethod
    def sum_of(cls, networks: Sequence[Self]) -> Self:
        n_terms = np.concatenate([np.diff(network.bounds) for network in networks])
        fields = ((n.columns, n.weights, n.biases, n.leaves) for n in networks)
        bounds = np.append(0, n_terms.cumsum()).astype(np.int32)
        return cls(bounds, *map(np.concatenate, zip(*fields, strict=True)))

    def as_nodes(self, width: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each side of each gate as a dense node, its bias last; the output weights; the parents.

        A node's output is its own clipped value times its parent's output, or times 1 for -1.
        """
        n_stages, n_gates = self.biases.shape
        gates = np.zeros((self.biases.size, width), np.float32)
        owners = np.repeat(np.arange(len(gates)), np.diff(self.bounds))
        np.add.at(gates, (owners, self.columns), self.weights)
        gates[:, -1] += self.biases.ravel()
        nodes = np.stack([-gates, gates], axis=1).reshape(-1, width)
        nodes[::2, -1] += 1
        beta = np.zeros((n_stages, 2 * n_gates, self.leaves.shape[1]), np.float32)
        beta[:, n_gates - 1 :] = self.leaves.transpose(0, 2, 1)
        within = np.arange(2 * n_gates) // 2 - 1
        parents = np.where(within < 0, -1, within + 2 * n_gates * np.arange(n_stages)[:, None])
        return nodes, beta.reshape(len(nodes), -1), parents.ravel()
