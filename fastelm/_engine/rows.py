"""Scaled training rows as blocks, held in memory or streamed, ready for the kernels.

A block's rows are listed by part. With K splits there are K + 1 training parts:

- for complementary folds, fold k's rows, and last the rows that are in every training set;
- for other splits, split k's training rows, and last all the rows.

Each stage reduces blocks to a summary for each network and part, and summaries add up. Threads,
files larger than memory, Dask and online updates are four ways to feed that one reduction.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Protocol, Self, TypeVar

import numpy as np

from fastelm._engine.dataset import Dataset, Targets, block_rows, positioned_chunks
from fastelm._engine.scaling import Scaler
from fastelm._engine.splits import Splits, sides
from fastelm._features import Encoder, Features, Raw
from fastelm._labels import find_class
from fastelm._options import check_number
from fastelm._runtime.pool import Pool

# Scaling and sorting a value takes about as long as this many operations in BLAS.
_CELL_FLOPS = 200


class Parts(NamedTuple):
    """Part p is rows[bounds[p]:bounds[p + 1]]. The other arrays run parallel to `rows`."""

    rows: np.ndarray
    bounds: np.ndarray
    codes: np.ndarray
    weight: np.ndarray


class Block(NamedTuple):
    Z: np.ndarray
    train: Parts  # weighted by the square root of the solve's row weights, in Z's precision
    valid: Parts  # weighted by the sample weights


def output_count(n_classes: int) -> int:
    """Two classes need one output, as the other would be its negative."""
    return 1 if n_classes == 2 else n_classes


def class_factors(class_weight: Any, classes: np.ndarray) -> np.ndarray | None:
    """The weight of a row of each class, or None for "balanced"."""
    if isinstance(class_weight, str):
        return None
    factors = np.ones(len(classes))
    if isinstance(class_weight, Mapping):
        for label, value in class_weight.items():
            code = find_class(label, classes, "class_weight")
            factors[code] = check_number(f"class_weight[{label!r}]", value, 1e30, zero=False)
    return factors


def normalise(factors: np.ndarray | None, class_totals: np.ndarray) -> np.ndarray:
    """Class factors under which all the rows weigh 1, so that alpha is relative to a mean loss."""
    if factors is None:
        factors = np.divide(1, class_totals, np.zeros_like(class_totals), where=class_totals > 0)
    return factors / (factors * class_totals).sum(axis=-1, keepdims=True)


def balanced_weights(codes: np.ndarray, weight: np.ndarray) -> np.ndarray:
    return weight * normalise(None, np.bincount(codes, weight))[codes]


@dataclass(frozen=True)
class Layout:
    """How to list and weigh a block's rows."""

    complement: bool
    factors: np.ndarray  # (parts, classes)

    @classmethod
    def of(cls, splits: Splits, factors: np.ndarray | None) -> Self:
        totals = splits.train_weight
        if splits.complement:  # the folds share their rows' products, and so their weights
            totals = np.broadcast_to(totals[-1], totals.shape)
        return cls(splits.complement, normalise(factors, totals))

    @property
    def n_parts(self) -> int:
        return len(self.factors)

    @property
    def n_classes(self) -> int:
        return self.factors.shape[1]

    @property
    def n_outputs(self) -> int:
        return output_count(self.n_classes)

    def block(
        self, Z: np.ndarray, codes: np.ndarray, weight: np.ndarray, folds: np.ndarray
    ) -> Block:
        def parts(rows: np.ndarray, sizes: Any) -> Parts:
            bounds = np.concatenate([[0], np.cumsum(sizes)])
            return Parts(rows, bounds, codes[rows], weight[rows])

        def joined(members: list[np.ndarray]) -> Parts:
            return parts(np.concatenate(members), [len(rows) for rows in members])

        counted = np.flatnonzero(codes >= 0)
        if self.complement:
            part = (folds[counted] % self.n_parts).astype(np.int16)  # 16 bits sort by radix
            sizes = np.bincount(part, minlength=self.n_parts)
            train = parts(counted[np.argsort(part, kind="stable")], sizes)
            valid = parts(train.rows[: train.bounds[-2]], sizes[:-1])
        else:
            masks = [sides(folds, split) for split in range(self.n_parts - 1)]
            train = joined([counted[mask[counted]] for mask, _ in masks] + [counted])
            valid = joined([counted[mask[counted]] for _, mask in masks])
        owner = np.repeat(np.arange(self.n_parts), np.diff(train.bounds))
        root = np.sqrt(train.weight * self.factors[owner, train.codes]).astype(Z.dtype)
        return Block(Z, train._replace(weight=root), valid)


class BlockSummary(Protocol):
    def add(self, block: Block, pool: Pool) -> None: ...

    def merge(self, other: Self) -> Self:
        """A new summary of both. Neither is changed: Dask may run a merge twice."""


AnySummary = TypeVar("AnySummary", bound=BlockSummary)


class Rows(ABC):
    layout: Layout
    n_rows: int
    dtype: str

    @abstractmethod
    def reduce(self, empty: Callable[[], AnySummary], pool: Pool) -> AnySummary:
        """Add every block, in order, to a summary that `empty` makes."""


class ResidentRows(Rows):
    def __init__(self, block: Block, layout: Layout) -> None:
        self.block, self.layout = block, layout
        self.n_rows, self.dtype = len(block.Z), block.Z.dtype.name

    def reduce(self, empty: Callable[[], AnySummary], pool: Pool) -> AnySummary:
        summary = empty()
        summary.add(self.block, pool)
        return summary


@dataclass(frozen=True)
class BlockReader:
    encoder: Encoder
    scaler: Scaler
    layout: Layout
    dtype: str

    def blocks(self, features: Features, targets: Targets, pool: Pool) -> Iterator[Block]:
        """The next block is made while the threads work on this one."""
        chunks = positioned_chunks(features, block_rows(self.scaler.width))
        flops = block_rows(self.scaler.width) * self.scaler.width * _CELL_FLOPS
        return pool.map(lambda chunk: self._block(targets, *chunk), chunks, flops, ahead=2)

    def _block(self, targets: Targets, span: slice, raw: Raw) -> Block:
        Z = self.scaler.scale(self.encoder.encode(raw), self.dtype)
        rows = np.arange(span.start, span.stop)
        if self.layout.complement:  # each network then reads a fold's rows in sequence
            order = np.argsort(targets.folds[span].astype(np.int16), kind="stable")
            Z, rows = Z.take(order, axis=0), rows[order]
        return self.layout.block(Z, targets.codes[rows], targets.weights(rows), targets.folds[rows])


class StreamedRows(Rows):
    def __init__(self, data: Dataset, reader: BlockReader) -> None:
        self.data, self.reader = data, reader
        self.layout, self.n_rows, self.dtype = reader.layout, data.n_rows, reader.dtype

    def reduce(self, empty: Callable[[], AnySummary], pool: Pool) -> AnySummary:
        return self.data.reduce(partial(_reduce_partition, self.reader, empty), _merge, pool)


def _reduce_partition(
    reader: BlockReader,
    empty: Callable[[], AnySummary],
    features: Features,
    targets: Targets,
    pool: Pool,
) -> AnySummary:
    summary = empty()
    for block in reader.blocks(features, targets, pool):
        summary.add(block, pool)
    return summary


def _merge(first: AnySummary, second: AnySummary) -> AnySummary:
    return first.merge(second)
