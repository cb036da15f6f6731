"""The scaled rows that a learner is given, in memory or as a stream, and what it hands back."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from fastelm._base.pool import Pool
from fastelm._columns.encoding import CELL_FLOPS, Encoding, Scale
from fastelm._data.arrays import Features, Raw, block_rows
from fastelm._data.constraints import Constraints
from fastelm._fitted.networks import Ensemble
from fastelm._fitted.outputs import output_count, signs
from fastelm._rows.census import Census, normalise
from fastelm._rows.partitions import Partitions, RowInfo
from fastelm._rows.sample import Sample
from fastelm._rows.splits import Splits, sides, weigh_rows, without_first_splits
from fastelm._solve.problem import (
    AnySummary,
    Feed,
    Problem,
    ResidentFeed,
    Subsets,
    Summary,
    WeightedBlock,
)
from .budget import Budget
from .ties import Ties

_ROUNDING = 1e-11  # more than equal rows can differ by, once they are scaled


class ScaledBlock(NamedTuple):
    """Rows of Z, with what `RowInfo` says of each."""

    Z: np.ndarray
    codes: np.ndarray
    weight: np.ndarray
    folds: np.ndarray
    targets: np.ndarray

    def astype(self, dtype: str) -> Self:
        return self._replace(Z=np.ascontiguousarray(self.Z, dtype))

    def training_subsets(self, n_splits: int) -> Subsets:
        """As `Problem` describes them. Rows of weight 0 are in none."""
        counted = np.flatnonzero(self.codes >= 0)
        if self.folds.ndim == 2:
            return _listed([*self._side(0, counted), counted])
        subset = (self.folds[counted] % (n_splits + 1)).astype(np.int16)  # 16 bits sort by radix
        bounds = np.append(0, np.bincount(subset, minlength=n_splits + 1).cumsum())
        return Subsets(counted[np.argsort(subset, kind="stable")], bounds)

    def validation_subsets(self, n_splits: int) -> Subsets:
        """Each split's validation rows."""
        if self.folds.ndim == 2:
            return _listed(self._side(1, np.flatnonzero(self.codes >= 0)))
        rows, bounds = self.training_subsets(n_splits)
        return Subsets(rows[: bounds[-2]], bounds[:-1])

    def _side(self, side: int, rows: np.ndarray) -> list[np.ndarray]:
        return [rows[sides(self.folds, split)[side][rows]] for split in range(self.folds.shape[1])]


def _listed(members: list[np.ndarray]) -> Subsets:
    return Subsets(np.concatenate(members), np.cumsum([0, *map(len, members)]))


@dataclass
class StreamedFeed(Feed):
    """Reads, encodes and scales the rows afresh on each pass, where they are."""

    data: Partitions
    encoding: Encoding
    dtype: str = "float64"
    steps: tuple[Callable[[Any], Any], ...] = ()

    def __post_init__(self) -> None:
        self.n_rows = self.data.n_rows

    def map(self, step: Callable[[Any], Any]) -> Feed:
        return replace(self, steps=(*self.steps, step))

    def reduce(self, empty: Callable[[], AnySummary], pool: Pool) -> AnySummary:
        # Dask sends `summarise` to its workers, so it mustn't hold `self`, which has the rows.
        encoding, dtype, steps = self.encoding, self.dtype, self.steps
        size = block_rows(encoding.scaler.width)

        def make_block(info: RowInfo, placed: tuple[slice, Raw]) -> Any:
            span, Z = placed[0], encoding.transform(placed[1]).astype(dtype, copy=False)
            known = info.codes[span], info.weights(span), info.folds[span], info.targets(span)
            block = ScaledBlock(Z, *known)
            for step in steps:
                block = step(block)
            return block

        def summarise(features: Features, info: RowInfo, pool: Pool) -> AnySummary:
            summary, flops = empty(), size * encoding.scaler.width * CELL_FLOPS
            # The next block is made while the threads work on this one.
            placed = features.placed_blocks(size)
            for block in pool.map(partial(make_block, info), placed, flops, ahead=2):
                summary.add(block, pool)
            return summary

        return self.data.reduce(summarise, Summary.merge, pool)


class TrainingRows(NamedTuple):
    """Rows are drawn along `order`, and sizes are set by `support`. So neither depends on the
    order of the input, or on whether a row is repeated or weighted."""

    sample: ScaledBlock
    order: np.ndarray  # sorts the sample by class, and then by content
    kinds: np.ndarray  # numbers the rows in that order, giving equal rows of a class one number
    support: np.ndarray  # the number of distinct rows of each class in the sample
    encoding: Encoding
    splits: Splits
    stream: StreamedFeed | None  # all the rows, if the sample leaves some out
    scale: Scale
    ties: Ties | None
    data: Partitions  # all the rows, with their folds
    census: Census  # in which a row's merged copies count once
    class_factors: np.ndarray | None  # the caller's class weights; None to balance the classes
    # The sample's Z, and then other versions of the columns that labels inform.
    all_versions: np.ndarray
    split_columns: np.ndarray  # as `Scale` gives them
    probe: tuple[Raw, Sample] | None  # a few rows as they were given, if there are other versions
    exposure: np.ndarray | None  # of the sample's rows
    constraints: Constraints | None
    groups: np.ndarray | None  # the caller's, of the sample's rows

    @property
    def is_informed(self) -> np.ndarray:
        """Which columns of Z differ between versions, and so hold some split's held-out labels."""
        return np.ptp(self.split_columns, axis=0) > 0

    @property
    def is_scored(self) -> np.ndarray:
        """Which columns of Z are target encodings, or belong to a cross."""
        shown = self.encoding.scaler.encoded_columns()
        return np.append(np.isin(shown, self.scale.encoder.informed), False)

    @property
    def wanted_factors(self) -> np.ndarray:
        """Each class's factor: the caller's, or else those that balance the classes."""
        return (
            1 / self.splits.train_weight[-1] if self.class_factors is None else self.class_factors
        )

    @property
    def has_versions(self) -> bool:
        return self.all_versions.shape[1] > self.sample.Z.shape[1]

    @property
    def n_targets(self) -> int:
        """0 where the classes are learnt."""
        return self.sample.targets.shape[1]

    @property
    def n_outputs(self) -> int:
        return self.n_targets or output_count(len(self.support))

    def by_sign(self, target: int) -> Self:
        """The sample alone, as two classes: the rows whose target is above its mean are class 1."""
        targets = self.sample.targets
        codes = (targets[:, target] > _ROUNDING).astype(np.int32)
        block = self.sample._replace(codes=codes, targets=targets[:, :0])
        splits = weigh_rows(codes, block.weight, block.folds, len(self.splits), 2)
        order, kinds, support = sort_rows(block)
        return self._replace(
            sample=block, order=order, kinds=kinds, support=support, splits=splits, stream=None
        )

    def last_splits(self, count: int) -> Self:
        """The sample alone, as if it had no other splits."""
        block, dropped = self.sample, len(self.splits) - count
        folds = without_first_splits(block.folds, dropped)
        splits = weigh_rows(block.codes, block.weight, folds, count, len(self.support))
        block, columns = block._replace(folds=folds), self.split_columns[dropped:]
        return self._replace(sample=block, splits=splits, stream=None, split_columns=columns)

    def feed(self, dtype: str) -> Feed:
        """The rows as `ScaledBlock`s of this precision."""
        if self.stream is None:
            return ResidentFeed(self.sample.astype(dtype))
        feed = replace(self.stream, dtype=dtype)
        return feed.map(_sort_by_fold) if self.splits.complement else feed

    def scored_subsets(self) -> Subsets:
        """Each split's validation rows, and last the rows of any class that is never validated.

        Such a class is scored by the final fit, which has seen it: that beats having no score.
        """
        codes, (valid, bounds) = self.sample.codes, self.sample.validation_subsets(len(self.splits))
        validated = np.bincount(codes[valid], minlength=len(self.support)) > 0
        scored = np.concatenate([valid, np.flatnonzero(~validated[codes])])
        return Subsets(scored, np.append(bounds, len(scored)))

    def split_factors(self, class_factors: np.ndarray | None) -> np.ndarray:
        """Each class's factor in each split and then in the final fit, as `pose` takes them."""
        totals = self.splits.train_weight
        if self.splits.complement:  # the folds reuse their rows' products, and so their weights
            totals = np.broadcast_to(totals[-1], totals.shape)
        return normalise(class_factors, totals)


class NetworkRecord(NamedTuple):
    """What the report says of a network that was fitted, whether or not it was kept."""

    n_nodes: int
    alpha: float
    share: float
    fold_scores: np.ndarray
    selection_score: float
    n_stages: int = 0
    n_rules: int = 0
    is_capped: bool = False


class FitResult(NamedTuple):
    """What a learner hands back."""

    ensemble: Ensemble
    of_split: Callable[[int], Ensemble]  # what scored that split's validation rows
    rows: TrainingRows  # as the learner used them
    scored_rows: np.ndarray  # positions in the sample
    held_out_scores: np.ndarray  # the ensemble's out-of-fold scores for those, (rows, outputs)
    records: list[NetworkRecord]
    best: int  # of the records
    averaged_away: float = 0.0  # as `ClassHead` describes it
    successor: "FitResult | None" = None  # flat networks alone, from which an update can carry on
    # Each call spends up to one more unit of effort, and gives the best result so far.
    improve: "Callable[[Budget], FitResult] | None" = None


def pose(feed: Feed, factors: np.ndarray, n_targets: int, complement: bool = True) -> Problem:
    """The least-squares problem of the rows' targets or, if they have none, of their classes' ±1.

    A row weighs its own weight times factors[its subset, its class].
    """
    n_subsets, n_outputs = len(factors), n_targets or output_count(factors.shape[1])

    def weigh(block: ScaledBlock) -> WeightedBlock:
        rows, bounds = subsets = block.training_subsets(n_subsets - 1)
        subset = np.repeat(np.arange(n_subsets), np.diff(bounds))
        root_weight = np.sqrt(block.weight[rows] * factors[subset, block.codes[rows]])
        targets = block.targets if n_targets else signs(block.codes, n_outputs)
        with np.errstate(over="ignore"):  # a row of weight 0 may have any target
            targets = np.ascontiguousarray(targets, block.Z.dtype)
        return WeightedBlock(block.Z, targets, subsets, root_weight.astype(block.Z.dtype))

    return Problem(feed.map(weigh), n_subsets, n_outputs, complement)


def sort_rows(block: ScaledBlock) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The `order`, `kinds` and `support` of `TrainingRows`."""
    Z, codes, targets = block.Z, block.codes, block.targets
    direction = np.sin(np.arange(1.0, Z.shape[1] + targets.shape[1] + 1) ** 2)
    direction, of_targets = direction[: Z.shape[1]], direction[Z.shape[1] :]
    # A product with float64 would copy all of a float32 Z; einsum widens a little at a time.
    keys = Z @ direction if Z.dtype == np.float64 else np.einsum("ij,j->i", Z, direction)
    keys += targets @ of_targets
    order = np.lexsort((keys, codes))
    new = (np.diff(keys[order], prepend=-np.inf) > _ROUNDING) | (
        np.diff(codes[order], prepend=-1) > 0
    )
    kinds = np.empty_like(order)
    kinds[order] = new.cumsum() - 1
    return order, kinds, np.bincount(codes[order], new)


def _sort_by_fold(block: ScaledBlock) -> ScaledBlock:
    """Each network then reads a fold's rows in sequence."""
    order = np.argsort(block.folds.astype(np.int16), kind="stable")
    return ScaledBlock(*(values.take(order, axis=0) for values in block))
