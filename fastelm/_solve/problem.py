"""What a solver is given: weighted rows with their targets, and the summaries of their blocks.

Every stage reduces blocks to summaries that add up. Threads, files larger than memory, Dask and
online updates are four ways to feed that one reduction.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from fastelm._base.pool import Pool
from fastelm._fitted.layer import Layer, scratch
from fastelm.kernels import projection
from fastelm.kernels.least_squares import triangularise

# Tasks this long hide the cost of a hand-over, and are short enough to deal out evenly.
_TASK_FLOPS = 2e8

_QR_PANEL = 32  # columns that `geqrt` reflects at a time
_QR_ROWS = 2048  # rows stacked under a factor before it is factored again


class Subsets(NamedTuple):
    """Subset s of a block is rows[bounds[s]:bounds[s + 1]]. Each gets a summary of its own."""

    rows: np.ndarray
    bounds: np.ndarray


class WeightedBlock(NamedTuple):
    """Its real arrays all have one precision."""

    Z: np.ndarray
    targets: np.ndarray  # (rows of Z, outputs)
    subsets: Subsets
    root_weight: np.ndarray  # the square root of each weight, parallel to `subsets.rows`


class Summary(ABC):
    """What a stage needs of the rows, as an entry for each network."""

    entries: list[Any]

    @abstractmethod
    def add(self, block: Any, pool: Pool) -> None: ...

    def join(self, ours: Any, theirs: Any) -> Any:
        """One entry for the rows of both."""
        return ours + theirs

    def merge(self, other: Self) -> Self:
        """A new summary of both. Neither is changed: Dask may run a merge twice."""
        merged = copy(self)
        merged.entries = list(map(self.join, self.entries, other.entries))
        return merged

    def run_tasks(
        self, task: Callable[[int, slice], object], subsets: Subsets, row_flops: float, pool: Pool
    ) -> None:
        """Call task(network, some subsets) on the pool, so as to cover every network and subset.

        A subset is never divided, so the division into tasks has no effect on any result.
        """
        n_subsets, flops = len(subsets.bounds) - 1, len(subsets.rows) * row_flops
        n_spans = min(n_subsets, 1 + int(flops / _TASK_FLOPS))
        edges = [n_subsets * span // n_spans for span in range(n_spans + 1)]
        tasks = [(n, slice(*span)) for n in range(len(self.entries)) for span in pairwise(edges)]
        for _ in pool.map(lambda arguments: task(*arguments), tasks, flops / n_spans):
            pool.progress.advance(len(subsets.rows) / n_spans)


AnySummary = TypeVar("AnySummary", bound=Summary)


class Feed(ABC):
    """Blocks that can be read any number of times, always in the same order."""

    n_rows: int
    dtype: str

    @abstractmethod
    def map(self, step: Callable[[Any], Any]) -> "Feed":
        """A feed of step(block). On Dask, `step` travels to the workers."""

    @abstractmethod
    def reduce(self, empty: Callable[[], AnySummary], pool: Pool) -> AnySummary:
        """Add every block to a summary that `empty` makes."""


class ResidentFeed(Feed):
    """A single block, held in memory."""

    def __init__(self, block: Any) -> None:
        self.block, self.n_rows, self.dtype = block, len(block.Z), block.Z.dtype.name

    def map(self, step: Callable[[Any], Any]) -> Feed:
        return ResidentFeed(step(self.block))

    def reduce(self, empty: Callable[[], AnySummary], pool: Pool) -> AnySummary:
        summary = empty()
        summary.add(self.block, pool)
        return summary


class Problem(NamedTuple):
    """For K splits and then for all the rows, minimise Σ weight |Hβ - target|² + a ridge on β.

    The feed's blocks are `WeightedBlock`s of K + 1 subsets. If `complement`, split k trains on all
    but subset k, and the last subset is the rows that no split leaves out. If not, split k trains
    on subset k, and the last subset is all the rows.
    """

    feed: Feed
    n_subsets: int
    n_outputs: int
    complement: bool

    def summarise(self, kind: Callable[..., Summary], layers: list[Layer], pool: Pool) -> list[Any]:
        """Pass over the rows once, and return each layer's entry in this kind of summary."""
        return self.feed.reduce(partial(kind, layers, self.n_subsets, self.n_outputs), pool).entries


class Grams(Summary):
    """entries[network][subset] is the upper triangle of AᵀA, for A = √weight * [H basis | T]."""

    def __init__(
        self, layers: list[Layer], n_subsets: int, n_outputs: int, bases: tuple = ()
    ) -> None:
        self.layers, self.bases = layers, bases
        sides = [layer.n_columns + n_outputs for layer in layers]
        self.entries = [np.zeros((n_subsets, w, w)) for w in sides]

    def add(self, block: WeightedBlock, pool: Pool) -> None:
        Z, targets, (rows, bounds), root_weight = block
        none = np.empty((0, 0), Z.dtype)

        def task(network: int, span: slice) -> None:
            layer, grams = self.layers[network], self.entries[network][span]
            weighted = Z, targets, rows, bounds[span.start : span.stop + 1], root_weight
            partial = none if Z.dtype == grams.dtype else np.empty(grams.shape[1:], Z.dtype)
            space = *scratch(Z, len(rows), grams.shape[1]), partial
            basis = self.bases[network] if self.bases else none
            projection.accumulate_grams(
                layer.activation, *weighted, layer.weights, basis, *space, grams
            )

        row_flops = self.entries[0][0].size + self.layers[0].row_flops
        self.run_tasks(task, block.subsets, row_flops, pool)


class Factors(Summary):
    """entries[network][subset] is Rᵀ of the QR factorisation of √weight * [H | T].

    R has the least-squares solutions of the rows that it stands for, without squaring their
    condition number. Stacked on more rows and factored again, it stands for those too.
    """

    def __init__(self, layers: list[Layer], n_subsets: int, n_outputs: int) -> None:
        self.layers = layers
        self.entries = [[np.empty((each.n_columns + n_outputs, 0))] * n_subsets for each in layers]

    def add(self, block: WeightedBlock, pool: Pool) -> None:
        Z, targets, (rows, bounds), root_weight = block

        def task(network: int, span: slice) -> None:
            layer, factors = self.layers[network], self.entries[network]
            for subset in range(span.start, span.stop):
                for start in range(bounds[subset], bounds[subset + 1], _QR_ROWS):
                    m = min(_QR_ROWS, bounds[subset + 1] - start)
                    weighted = Z, targets, rows[start : start + m], root_weight[start : start + m]
                    columns = np.empty((len(factors[subset]), m))
                    space = np.empty(m * Z.shape[1]), columns.ravel()
                    projection.weighted_columns(layer.activation, *weighted, layer.weights, *space)
                    factors[subset] = _stack(factors[subset], columns)

        row_flops = 4 * len(self.entries[0][0]) ** 2 + self.layers[0].row_flops
        self.run_tasks(task, block.subsets, row_flops, pool)

    def join(self, ours: list[np.ndarray], theirs: list[np.ndarray]) -> list[np.ndarray]:
        return list(map(_stack, ours, theirs))


def _stack(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """One transposed factor, at most square, for all the rows that these two stand for."""
    columns = np.hstack([first, second])
    w, m = columns.shape
    if m <= w:
        return columns
    triangularise(columns, np.empty((2, min(_QR_PANEL, w) * w)))
    return np.tril(columns[:, :w])
