"""What the solvers need of the rows: for each network and part, a Gram matrix or a QR factor."""

from copy import copy
from dataclasses import replace
from typing import Self

import numpy as np

from fastelm._engine.project import add_grams, for_each_share, projection_flops
from fastelm._engine.rows import Block, Layout
from fastelm._runtime.pool import Pool
from fastelm.kernels.least_squares import triangularise
from fastelm.kernels.projection import augmented_hidden

_QR_BLOCK = 32
_QR_ROWS = 2048


class Grams:
    """grams[network, part] is the upper triangle of AᵀA, for A = sqrt(weight) * [H basis | T]."""

    def __init__(
        self, layers: np.ndarray, layout: Layout, bases: list[np.ndarray] | None = None
    ) -> None:
        self.layers, self.bases = layers, bases
        w = layers.shape[1] + layout.n_outputs
        self.grams = np.zeros((len(layers), layout.n_parts, w, w))

    def add(self, block: Block, pool: Pool) -> None:
        def task(network: int, first: int, stop: int) -> None:
            basis = self.bases[network] if self.bases else None
            add_grams(block, self.layers[network], basis, first, self.grams[network, first:stop])

        row_flops = self.grams.shape[2] ** 2 + projection_flops(self.layers[0])
        for_each_share(task, len(self.layers), block.train, row_flops, pool)

    def merge(self, other: Self) -> Self:
        merged = copy(self)
        merged.grams = self.grams + other.grams
        return merged


class TotalGrams(Grams):
    """grams[network, 0] is the Gram matrix of all the rows."""

    def __init__(self, layers: np.ndarray, layout: Layout) -> None:
        super().__init__(layers, replace(layout, factors=layout.factors[:1]))
        self.ends = [0 if layout.complement else -2, -1]

    def add(self, block: Block, pool: Pool) -> None:
        whole = block.train._replace(bounds=block.train.bounds[self.ends])
        super().add(block._replace(train=whole), pool)


class Factors:
    """factors[network][part] is Rᵀ of the QR factorisation of sqrt(weight) * [H | T].

    R has the least-squares solutions of the rows that it stands for, without squaring their
    condition number. Stacked on more rows and factored again, it stands for those too.
    """

    def __init__(self, layers: np.ndarray, layout: Layout) -> None:
        self.layers = layers
        self.w = layers.shape[1] + layout.n_outputs
        self.factors = [[np.empty((self.w, 0))] * layout.n_parts for _ in layers]

    def add(self, block: Block, pool: Pool) -> None:
        rows, bounds, codes, root_weight = block.train

        def task(network: int, first: int, stop: int) -> None:
            factors = self.factors[network]
            for part in range(first, stop):
                for start in range(bounds[part], bounds[part + 1], _QR_ROWS):
                    span = slice(start, min(start + _QR_ROWS, bounds[part + 1]))
                    Z, layer = block.Z[rows[span]].T.copy(), self.layers[network]
                    columns = np.empty((self.w, Z.shape[1]))
                    augmented_hidden(Z, layer, codes[span], root_weight[span], columns.ravel())
                    factors[part] = stack_factors([factors[part], columns])

        row_flops = 4 * self.w**2 + projection_flops(self.layers[0])
        for_each_share(task, len(self.layers), block.train, row_flops, pool)

    def merge(self, other: Self) -> Self:
        merged = copy(self)
        merged.factors = [
            [stack_factors(list(pair)) for pair in zip(ours, theirs, strict=True)]
            for ours, theirs in zip(self.factors, other.factors, strict=True)
        ]
        return merged


def stack_factors(pieces: list[np.ndarray]) -> np.ndarray:
    """One transposed factor, at most square, for all the rows that the pieces stand for."""
    columns = np.hstack(pieces)
    w, m = columns.shape
    if m <= w:
        return columns
    triangularise(columns, np.empty((2, min(_QR_BLOCK, w) * w)))
    return np.tril(columns[:, :w])
