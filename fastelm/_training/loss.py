"""Turn classes or numbers into the targets and row weights that the solvers take."""

from typing import Any

import numpy as np

from fastelm._base.labels import find_class
from fastelm._fitted.outputs import output_count, signs
from fastelm._rows.classes import normalise
from fastelm._rows.splits import Splits
from fastelm._solve.problem import Feed, Problem, WeightedBlock
from .rows import ScaledBlock


class SquaredLoss:
    """The weighted mean squared error against the rows' own targets, or else their classes' ±1."""

    def __init__(
        self, class_weight: str | dict[Any, float] | None, classes: np.ndarray, n_targets: int = 0
    ) -> None:
        self.n_targets = n_targets
        self.class_factors: np.ndarray | None = None  # None: balance the classes
        if not isinstance(class_weight, str):
            self.class_factors = np.ones(len(classes))
            for label, factor in (class_weight or {}).items():
                self.class_factors[find_class(label, classes, "class_weight")] = factor

    def over_splits(self, feed: Feed, splits: Splits) -> Problem:
        return pose(feed, self.factors(splits), self.n_targets, splits.complement)

    def factors(self, splits: Splits) -> np.ndarray:
        """As `pose` takes them."""
        totals = splits.train_weight
        if splits.complement:  # the folds reuse their rows' products, and so their weights
            totals = np.broadcast_to(totals[-1], totals.shape)
        return normalise(self.class_factors, totals)


def pose(feed: Feed, factors: np.ndarray, n_targets: int, complement: bool = True) -> Problem:
    """The problem in which a row weighs its own weight times factors[its subset, its class]."""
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
