"""Each kernel alone, on one thread."""

from itertools import product

import numpy as np
from scipy.special import expit
from threadpoolctl import threadpool_limits

from fastelm._fitted.layer import scratch
from fastelm._training.boosted.directions import Inputs, start_search
from fastelm._training.boosted.limits import NO_LIMITS
from fastelm._training.boosted.rules import search_rules
from fastelm._training.boosted.settings import BoostSettings, RuleSettings
from fastelm.kernels import (
    bins,
    confusion,
    crosses,
    directions,
    folds,
    gates,
    gradients,
    least_squares,
    oddities,
    projection,
    rules,
    scaling,
    stages,
    walks,
)
from fastelm.kernels._vectors import PIECE, aligned_zeros
from fastelm.kernels.activations import ACTIVATIONS, SIGMOID
from fastelm.kernels.directions import DRAWS, LANES, MAX_TERMS
from fastelm.kernels.stages import STRIP

_IN_NUMPY = {
    "tanh": lambda x: np.tanh(x, out=x),
    "relu": lambda x: np.maximum(x, 0, out=x),
    "sine": lambda x: np.sin(x, out=x),
    "rbf": lambda x: np.exp(np.negative(np.square(x, out=x), out=x), out=x),
}


class _Kernel:
    rounds = 1
    repeat = 5
    warmup_time = 0.05


class Sigmoid(_Kernel):
    params = ("float64", "float32")
    param_names = ("dtype",)

    def setup(self, dtype: str) -> None:
        self.values = np.random.default_rng(0).normal(0, 3, 65_536).astype(dtype)
        SIGMOID(self.values)

    def time_sigmoid(self, dtype: str) -> None:
        SIGMOID(self.values)

    def time_scipy_expit(self, dtype: str) -> None:
        expit(self.values, out=self.values)


class Activations(_Kernel):
    """Each call first copies the inputs back, since it overwrites them."""

    params = (tuple(_IN_NUMPY), ("float64", "float32"))
    param_names = ("activation", "dtype")

    def setup(self, name: str, dtype: str) -> None:
        self.inputs = np.random.default_rng(0).normal(0, 3, 65_536).astype(dtype)
        self.values = ACTIVATIONS[name](self.inputs.copy())

    def time_activation(self, name: str, dtype: str) -> None:
        self.values[:] = self.inputs
        ACTIVATIONS[name](self.values)

    def time_numpy(self, name: str, dtype: str) -> None:
        self.values[:] = self.inputs
        _IN_NUMPY[name](self.values)


class Oddities(_Kernel):
    def setup(self) -> None:
        self.X, self.counts = np.random.default_rng(0).normal(size=(30_000, 30)), np.zeros((3, 30))
        self.limits = np.repeat([[-3], [3], [0.01], [0]], 30, axis=1)

    def time_count_oddities(self) -> None:
        oddities.count_oddities(self.X, self.limits, self.counts)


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
        out = aligned_zeros(2, scaling.SCALED_ROWS, dtype=float), np.empty((len(self.Z), 63))
        scaling.scale_rows(self.Z, linear, np.arange(0), ramps, *out)

    def time_count_edges(self) -> None:
        bins.count_edges(np.linspace(-1, 1, 300), self.Z.ravel(), np.zeros(self.Z.size, np.int64))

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
        work = np.ones((256, 4)), np.empty((256, 261))
        total, ridges, betas = self.grams.sum(axis=0), np.ones((1, 256)), np.empty((2, 1, 1, 256))
        least_squares.solve_grams(self.grams, total, True, ridges, 1e-9, *work, betas)

    def time_solve_duals(self) -> None:
        products, sides = self.columns[:, :200].T @ self.columns[:, :200], np.ones((2, 200))
        work = np.empty((200, 202)), np.empty((2, 200)), np.zeros((6, 1, 2, 200))
        least_squares.solve_duals(products, sides, np.arange(0, 241, 40), np.ones(1), *work)

    def time_invert_cholesky(self) -> None:
        least_squares.invert_cholesky(self.grams[0].copy())

    def time_triangularise(self) -> None:
        least_squares.triangularise(self.columns.copy(), np.empty((2, 32 * 257)))

    def time_solve_minimum_norm(self) -> None:
        columns = self.columns[:, :512].copy()
        work = np.empty(256), np.empty(100_000), np.empty(10_000, np.int32)
        least_squares.solve_minimum_norm(columns[:256], columns[256:], 1e-13, *work)


class Rules(_Kernel):
    """The steps of a round of 16 rules, on 32,768 rows of 40 stored features."""

    def setup(self) -> None:
        rng, n = np.random.default_rng(0), 32_768
        self.features = rng.integers(256, size=(40, n), dtype=np.uint8)
        gradients = rng.normal((self.features[:3] > 150).all(axis=0))
        self.derivatives = np.array([gradients, np.ones(n)], np.float32)
        self.ramps, self.outputs = np.full((16, 4, 3), -1, np.float32), np.zeros(16, np.int32)
        self.ramps[:, 0] = [(feature, 1 / 32, -4) for feature in range(16)]
        self.given = self.features, NO_LIMITS, *self.derivatives, self.ramps, 0, RuleSettings()
        self.found = search_rules(*self.given)
        self.scores = aligned_zeros(1, n)

    def time_search(self) -> None:
        search_rules(*self.given)

    def time_sum_over_rules(self) -> None:
        sums = np.zeros((16, 5))
        rules.sum_over_rules(self.features, self.found.ramps, self.outputs, self.derivatives, sums)

    def time_add_ramps(self) -> None:
        values = np.ones(16, np.float32)
        rules.add_ramps(self.features, self.found.ramps, self.outputs, values, self.scores)


class Stage(_Kernel):
    """The steps of a boosted stage of 31 gates, on 16,384 rows of 60 columns."""

    def setup(self) -> None:
        rng, n, searched, n_terms = np.random.default_rng(0), 16_384, 4096, LANES * MAX_TERMS
        self.Z, self.inputs = (
            rng.standard_normal((n, 60), np.float32),
            aligned_zeros(n // STRIP, 60, STRIP),
        )
        self.codes, self.weight = (self.Z[:, 0] > 1).astype(np.int32), np.ones(n, np.float32)
        self.scores, self.every = aligned_zeros(1, n), np.arange(n, dtype=np.int32)
        self.derivatives, self.importance = aligned_zeros(2, n), aligned_zeros(n)
        self.rows, self.sampled = np.zeros(searched + 1, np.int32), aligned_zeros(2, searched + 1)
        self.values, self.uniform = (
            aligned_zeros(searched, LANES),
            rng.random(LANES * DRAWS, np.float32),
        )
        views = np.arange(60, dtype=np.int32).reshape(2, 30)
        partners = rng.integers(30, size=(30, 3), dtype=np.int32), np.ones((30, 3), np.float32)
        self.search = start_search(
            Inputs(views, *partners, np.zeros(30)), np.arange(60), BoostSettings()
        )
        self.current = np.zeros((LANES, MAX_TERMS), np.int32), aligned_zeros(LANES, MAX_TERMS)
        self.random = rng.random((2, 31 * gates.RAMPS), np.float32)
        self.terms, self.gates = (
            (np.zeros(count + 1, np.int32), np.zeros(n_terms, np.int32), aligned_zeros(n_terms))
            for count in (LANES, 31)
        )
        self.spread = np.zeros(n_terms, np.int32), aligned_zeros(n_terms, PIECE)
        self.chosen = np.zeros(31, np.int32), aligned_zeros(31, 3)
        self.biases, self.leaves = aligned_zeros(1, 31), aligned_zeros(1, 1, 32)
        self.reach, self.sums = aligned_zeros(63, STRIP), np.zeros((2, 63))
        # Each step fills the next one's input.
        self.time_lay_strips()
        self.time_differentiate()
        self.time_sample_rows()
        self.time_draw_and_list_directions()
        self.time_project_rows()
        self.time_choose_ramps()
        self.time_write_gates()
        self.time_sum_over_leaves()

    def time_lay_strips(self) -> None:
        stages.lay_strips(self.Z, self.every, self.inputs)

    def time_differentiate(self) -> None:
        given = (
            gradients.cross_entropy.address,
            0.0,
            self.scores,
            self.codes,
            self.scores[:0],
            self.weight,
        )
        gradients.differentiate(*given, self.derivatives, self.importance)

    def time_differentiate_targets(self) -> None:
        given = (
            gradients.squared_error.address,
            0.0,
            self.scores,
            self.codes,
            self.weight[None],
            self.weight,
        )
        gradients.differentiate(*given, self.derivatives, self.importance)

    def time_sample_rows(self) -> None:
        given = self.importance, 0.5, 0.5, self.derivatives, np.zeros(1, np.int32)
        gradients.sample_rows(*given, self.rows, self.sampled)

    def time_draw_and_list_directions(self) -> None:
        directions.draw_directions(self.uniform, self.search, np.empty(30), *self.current)
        directions.list_terms(*self.current, self.search, *self.terms)

    def time_project_rows(self) -> None:
        gates.project_rows(self.Z, self.rows[:-1], *self.terms, *self.spread, self.values)

    def time_choose_ramps(self) -> None:
        work = np.empty((2, len(self.values)), np.int32), np.empty((64, 2), np.int32)
        tried = aligned_zeros(gates.SCRATCH_ROWS, gates.RAMPS)
        given = self.values, self.sampled, *self.random, 2.0, NO_LIMITS
        gates.choose_ramps(*given, *work, tried, *self.chosen)

    def time_credit_directions(self) -> None:
        directions.credit_directions(*self.chosen, *self.current, self.search)

    def time_write_gates(self) -> None:
        gates.write_gates(*self.chosen, *self.terms, *self.gates, self.biases[0])

    def time_sum_over_leaves(self) -> None:
        strips = self.every[: len(self.inputs)]
        given = self.inputs, strips, *self.gates, self.biases[0], self.derivatives
        stages.sum_over_leaves(*given, self.reach, aligned_zeros(2, 32, PIECE), self.sums)

    def time_damp_unsearched(self) -> None:
        gradients.damp_unsearched(self.derivatives, self.weight, self.every[:0], self.sums.copy())

    def time_solve_leaves(self) -> None:
        stages.solve_leaves(self.sums.copy(), 2.0, 0.3, 1.0, np.empty((32, 32)), self.leaves[0])

    def time_add_stages(self) -> None:
        stage = *self.gates, self.biases, self.leaves
        stages.add_stages(self.inputs, *stage, self.reach, self.scores)

    def time_apply_links(self) -> None:
        stages.apply_links(self.inputs, self.Z[:1], self.scores)


class Cross(_Kernel):
    """One pair of columns, of 30 bins each, on 16,000 rows in ten folds."""

    def setup(self) -> None:
        rng = np.random.default_rng(0)
        self.bins = rng.integers(30, size=(2, 16_000), dtype=np.int32)
        self.derivatives, self.bounds = rng.random((2, 16_000)), 1600 * np.arange(11)

    def time_measure_cross(self) -> None:
        work = np.empty((6, 900))
        crosses.measure_cross(*self.bins, 30, 1023, *self.derivatives, self.bounds, 5.0, work)

    def time_backfit(self) -> None:
        state = np.zeros(30), np.zeros(16_000), np.empty((2, 30))
        crosses.backfit(self.bins[0], 5.0, 2.0, *self.derivatives, *state)


class Walks(_Kernel):
    """256 rows on 8 walks of 30 moves, through 256 flat nodes or a stage of 31 gates."""

    def setup(self) -> None:
        self.rng, players = np.random.default_rng(0), np.tile(np.arange(30, dtype=np.int32), 8)
        plan = np.arange(0, 241, 30, dtype=np.int32), np.column_stack([players] * 3)
        self.changes, self.plan = aligned_zeros(30, 256), (*plan, self._normal(240))
        self.changes[:] = self._normal(30, 256)
        self.network = [self._normal(*shape) for shape in [(8, 256), (30, 256), (1, 256), (1,)]]
        stage_of_walk = np.zeros(8, np.int32)
        self.stage = self._normal(240), self._normal(8, 31), stage_of_walk, self._normal(1, 1, 32)

    def _normal(self, *shape: int) -> np.ndarray:
        return self.rng.standard_normal(shape, np.float32)

    def time_walk_nodes(self) -> None:
        work = aligned_zeros(17 * 256), np.empty(16, np.int32), aligned_zeros(16, 1)
        given = self.changes.T.copy(), *self.plan, *self.network, False
        walks.walk_nodes(SIGMOID, *given, *work, np.zeros((256, 30, 1)))

    def time_walk_stages(self) -> None:
        work = aligned_zeros(32, walks.WALKED_ROWS), aligned_zeros(1, 64, walks.WALKED_ROWS)
        walks.walk_stages(self.changes, *self.plan, *self.stage, *work, aligned_zeros(1, 30, 256))

    def time_walk_row(self) -> None:
        work = aligned_zeros(62, PIECE), np.empty(PIECE, np.int32)
        walks.walk_row(
            self.changes[:, 0].copy(), *self.plan, *self.stage, *work, aligned_zeros(1, 30)
        )


def run_each_once() -> None:
    """Shows that they all run, in far less time than asv's process for each."""
    for kind in _Kernel.__subclasses__():
        params = getattr(kind, "params", ())
        for given in product(*(params if len(getattr(kind, "param_names", ())) != 1 else [params])):
            for name in (name for name in dir(kind) if name.startswith("time_")):
                (benchmark := kind()).setup(*given)
                getattr(benchmark, name)(*given)


if __name__ == "__main__":
    run_each_once()
