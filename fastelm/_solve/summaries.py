"""What the solvers need of the rows: for each network and subset, a Gram matrix or a QR factor."""

import numpy as np

from fastelm._base.pool import Pool
from fastelm._fitted.layer import Layer, scratch
from fastelm.kernels import projection
from fastelm.kernels.least_squares import triangularise
from .problem import Summary, WeightedBlock

_QR_PANEL = 32  # columns that `geqrt` reflects at a time
_QR_ROWS = 2048  # rows stacked under a factor before it is factored again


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
