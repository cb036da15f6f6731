"""Each kernel alone, on one thread."""

import numpy as np
from scipy.special import expit
from threadpoolctl import threadpool_limits

from fastelm._fitted.layer import scratch
from fastelm.kernels import confusion, folds, least_squares, projection, scaling
from fastelm.kernels.sigmoid import SIGMOID, sigmoid


class _Kernel:
    rounds = 1
    repeat = 5
    warmup_time = 0.05


class Sigmoid(_Kernel):
    params = ("float64", "float32")
    param_names = ("dtype",)

    def setup(self, dtype: str) -> None:
        self.values = np.random.default_rng(0).normal(0, 3, 65_536).astype(dtype)
        sigmoid(self.values)

    def time_sigmoid(self, dtype: str) -> None:
        sigmoid(self.values)

    def time_scipy_expit(self, dtype: str) -> None:
        expit(self.values, out=self.values)


class Rows(_Kernel):
    """The kernels whose cost is a pass over a million rows."""

    def setup(self) -> None:
        rng, n = np.random.default_rng(0), 1_000_000
        self.codes = (rng.random(n) < 0.01).astype(np.int32)
        self.sizes, self.weight = np.bincount(self.codes), np.ones(n)
        self.places, self.folds = rng.permutation(n), np.empty(n, np.int32)
        self.outputs, self.bounds = rng.normal(size=(n, 1)), np.array([0, n])
        self.shares = rng.random((n // 10, 2))

    def time_shuffle_classes(self) -> None:
        bits, keys, seen = np.array([20, 14]), np.array([1, 2]), np.zeros(2, np.int64)
        folds.shuffle_classes(self.codes, self.sizes, bits, keys, seen, self.places)

    def time_deal_rows(self) -> None:
        folds.deal_rows(self.codes, self.places, self.sizes, 10, self.folds)

    def time_deal_groups(self) -> None:
        folds.deal_groups(self.shares, np.arange(len(self.shares)), np.zeros((10, 2)), self.folds)

    def time_count_confusion(self) -> None:
        confusion.count_confusion(self.codes, self.codes, self.weight, np.zeros((2, 2)))

    def time_count_hits(self) -> None:
        hits = np.zeros((1, 1, 2))
        confusion.count_hits(self.outputs, self.bounds, self.codes, self.weight, hits)


class Block(_Kernel):
    """The kernels that work on a block: 4,096 rows of 30 features, and 256 nodes."""

    def setup(self) -> None:
        threadpool_limits(1)
        rng, n = np.random.default_rng(0), 4096
        self.Z, self.layer = rng.uniform(-1, 1, (n, 31)), rng.uniform(-1, 1, (256, 31))
        self.rows, self.bounds = rng.permutation(n), np.array([0, n // 2, n])
        self.targets, self.weight = rng.choice([-1.0, 1.0], (n, 1)), np.ones(n)
        self.scratch = scratch(self.Z, n, 257)
        self.betas, self.outputs = rng.normal(size=(2, 1, 256)), np.zeros((n, 1))
        self.columns, self.grams = np.empty((257, n)), np.zeros((2, 257, 257))
        self.time_accumulate_grams()
        self.time_weighted_columns()

    def time_scale_rows(self) -> None:
        linear, ramps = np.ones((4, 31)), np.ones((16, 4, 31))
        scaling.scale_rows(self.Z, linear, np.arange(0), ramps, np.empty((len(self.Z), 63)))

    def time_widen_range(self) -> None:
        scaling.widen_range(self.Z, self.rows, np.zeros(31), np.zeros(31))

    def time_find_knots(self) -> None:
        columns = self.columns[:30]
        scaling.find_knots(columns, np.argsort(columns), self.weight, *np.zeros((2, 30, 17)))

    def time_weighted_columns(self) -> None:
        rows = self.Z, self.targets, self.rows, self.weight
        space = np.empty(self.Z.size), self.columns.ravel()
        projection.weighted_columns(SIGMOID, *rows, self.layer, *space)

    def time_accumulate_grams(self) -> None:
        none = np.empty((0, 0))
        rows = self.Z, self.targets, self.rows, self.bounds, self.weight
        projection.accumulate_grams(
            SIGMOID, *rows, self.layer, none, *self.scratch, none, self.grams
        )

    def time_project_outputs(self) -> None:
        rows = self.Z, self.rows, self.bounds
        projection.project_outputs(
            SIGMOID, *rows, self.layer, self.betas, *self.scratch, self.outputs
        )

    def time_solve_grams(self) -> None:
        work = np.ones((4, 256)), np.empty((257, 257)), np.empty(256)
        total, ridges, betas = self.grams.sum(axis=0), np.ones((1, 256)), np.empty((2, 1, 1, 256))
        least_squares.solve_grams(self.grams, total, True, ridges, 1e-9, *work, betas)

    def time_invert_cholesky(self) -> None:
        least_squares.invert_cholesky(self.grams[0].copy())

    def time_triangularise(self) -> None:
        least_squares.triangularise(self.columns.copy(), np.empty((2, 32 * 257)))

    def time_solve_minimum_norm(self) -> None:
        columns = self.columns[:, :512].copy()
        work = np.empty(256), np.empty(100_000), np.empty(10_000, np.int32)
        least_squares.solve_minimum_norm(columns[:256], columns[256:], 1e-13, *work)
