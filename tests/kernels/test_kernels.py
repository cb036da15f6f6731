"""Each kernel against its twin."""

import numpy as np
import pytest
import twins
from scipy.linalg import cho_factor, cho_solve
from scipy.special import expit

from fastelm.kernels import bins, confusion, folds, least_squares, oddities, projection, scaling
from fastelm.kernels.activations import SIGMOID
from fastelm.kernels.single_rows import scale_row

PRECISIONS = [(np.float64, 1e-12), (np.float32, 2e-4)]
SEEDS = range(8)


@pytest.mark.parametrize(("dtype", "reach"), [(np.float64, 700), (np.float32, 85)])
def test_sigmoid_is_within_4_ulp(dtype, reach):
    rng = np.random.default_rng(0)
    tiny = rng.normal(size=10_000) * 10.0 ** rng.uniform(-30, 0, 10_000)
    x = np.concatenate([rng.normal(0, 4, 200_000), rng.uniform(-reach, reach, 100_000), tiny])
    x = x.astype(dtype)
    result = x.copy()
    SIGMOID(result)
    exact = twins.sigmoid(x.astype(np.longdouble))
    assert np.max(np.abs(result - exact) / np.spacing(exact.astype(dtype))) <= 4
    np.testing.assert_allclose(result, expit(x), rtol=4 * np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_sigmoid_at_the_edges(dtype):
    x = np.tile(np.array([np.nan, np.inf, -np.inf, 0, 40, 1e30, -1e30, -800], dtype), 9)
    SIGMOID(x)
    np.testing.assert_array_equal(x, np.tile([np.nan, 1, 0, 0.5, 1, 1, 0, 0], 9))


class Case:
    """Random shapes, with subsets that are empty or end in mid-tile, and perhaps an intercept."""

    def __init__(self, seed, dtype):
        self.rng = rng = np.random.default_rng(seed)
        n, d, self.nodes, self.tile_rows = rng.integers(1, [90, 9, 20, 17])
        self.h = self.nodes + seed // 4
        self.n_classes = int(rng.integers(2, 5))
        self.n_outputs = 1 if self.n_classes == 2 else self.n_classes
        self.w = self.h + self.n_outputs
        self.Z = np.column_stack([rng.normal(size=(n, d)), np.ones(n)]).astype(dtype)
        self.layer = rng.normal(size=(self.nodes, d + 1)).astype(dtype)
        self.rows = rng.permutation(n)
        self.bounds = np.sort(np.r_[0, n, n, rng.integers(0, n, 2)])
        self.codes = rng.integers(0, self.n_classes, n).astype(np.int32)
        self.root = rng.random(n).astype(dtype)
        self.H = twins.hidden(self.Z[:, :-1], self.layer[:, :-1].T, self.layer[:, -1])
        self.H = np.column_stack([self.H, np.ones((n, self.h - self.nodes))])
        self.T = rng.normal(size=(n, self.n_outputs)).astype(dtype)
        self.gathered = np.empty(self.tile_rows * (d + 1), dtype)
        self.tile = np.empty(self.tile_rows * self.w, dtype)
        self.spans = [slice(*self.bounds[k : k + 2]) for k in range(4)]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("dtype", "tolerance"), PRECISIONS)
def test_gram_accumulation(seed, dtype, tolerance):
    c = Case(seed, dtype)
    none = np.empty((0, 0), dtype)
    basis = np.triu(c.rng.random((c.h, c.h)) / c.h).astype(dtype) if seed % 2 else none
    partial = none if dtype == np.float64 else np.empty((c.w, c.w), dtype)
    grams = np.ones((4, c.w, c.w))
    weighted = c.Z, c.T, c.rows, c.bounds, c.root
    projection.accumulate_grams(
        SIGMOID, *weighted, c.layer, basis, c.gathered, c.tile, partial, grams
    )
    A = np.hstack([c.H[c.rows] @ basis if seed % 2 else c.H[c.rows], c.T[c.rows]]) * c.root[:, None]
    expected = [1 + np.triu(A[span].T @ A[span]) for span in c.spans]
    np.testing.assert_allclose(grams, expected, atol=tolerance)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("dtype", "tolerance"), PRECISIONS)
def test_projections(seed, dtype, tolerance):
    c = Case(seed, dtype)
    columns = np.empty((c.w, len(c.Z)), dtype)
    space = np.empty(c.Z.size, dtype), columns.ravel()
    projection.weighted_columns(SIGMOID, c.Z, c.T, c.rows, c.root, c.layer, *space)
    expected = np.hstack([c.H, c.T])[c.rows] * c.root[:, None]
    np.testing.assert_allclose(columns.T, expected, atol=tolerance)

    betas = c.rng.normal(size=(4, c.n_outputs, c.h)).astype(dtype)
    expected = [c.H[c.rows[span]] @ beta.T for span, beta in zip(c.spans, betas, strict=True)]
    for tile_nodes in (1, 3, c.nodes):
        tile = np.empty(c.tile_rows * (tile_nodes + c.n_outputs), dtype)
        outputs = np.full((len(c.Z), c.n_outputs), np.nan)
        projection.project_outputs(
            SIGMOID, c.Z, c.rows, c.bounds, c.layer, betas, c.gathered, tile, outputs
        )
        np.testing.assert_allclose(outputs, np.vstack(expected), atol=tolerance)


@pytest.mark.parametrize("seed", SEEDS)
def test_confusion_counting(seed):
    c = Case(seed, np.float64)
    outputs = c.rng.integers(-1, 2, (len(c.Z), 3, c.n_outputs)).astype(float)  # with ties
    hits = np.zeros((4, 3, c.n_classes))
    confusion.count_hits(outputs.reshape(len(c.Z), -1), c.bounds, c.codes, c.root, hits)
    for fold, span in enumerate(c.spans):
        for candidate in range(3):
            predicted = twins.decide(outputs[span, candidate]).astype(np.int32)
            expected = twins.confusion(c.codes[span], predicted, c.n_classes, c.root[span])
            counts = np.zeros_like(expected)
            confusion.count_confusion(c.codes[span], predicted, c.root[span], counts)
            np.testing.assert_allclose(counts, expected)
            np.testing.assert_allclose(hits[fold, candidate], expected.diagonal())


@pytest.mark.parametrize("seed", SEEDS)
def test_fold_assignment(seed):
    rng = np.random.default_rng(seed)
    codes = rng.choice(np.array([-1, 0, 1, 2], np.int32), 300, p=[0.1, 0.6, 0.25, 0.05])
    kept = codes >= 0
    sizes, bits, keys = np.bincount(codes[kept]), np.array([9, 7, 6]), rng.integers(2**62, size=3)
    places, seen = np.empty(300, np.int64), np.zeros(3, np.int64)
    for partition in (slice(0, 111), slice(111, 300)):
        folds.shuffle_classes(codes[partition], sizes, bits, keys, seen, places[partition])
    for code, setting in enumerate(zip(sizes.tolist(), bits.tolist(), keys.tolist(), strict=True)):
        expected = [twins.feistel_place(rank, *setting) for rank in range(sizes[code])]
        assert places[codes == code].tolist() == expected
        assert sorted(expected) == list(range(sizes[code]))

    dealt = np.empty(300, np.int32)
    folds.deal_rows(codes, places, sizes.cumsum() - sizes, 7, dealt)
    np.testing.assert_array_equal(dealt[kept], twins.deal_rows(codes[kept], places[kept], 7))
    assert (dealt[~kept] == -1).all()

    shares, order = rng.integers(0, 5, (40, 3)) / 64, rng.permutation(40)
    folds.deal_groups(shares, order, np.zeros((4, 3)), dealt[:40])
    np.testing.assert_array_equal(dealt[:40], twins.deal_groups(shares, order, 4))


@pytest.mark.parametrize("complement", [True, False])
def test_gram_solves(complement):
    rng = np.random.default_rng(0)
    A, subset = rng.normal(size=(90, 8)), np.arange(90) % 3
    grams = np.array([np.triu(A[subset == k].T @ A[subset == k]) for k in range(3)])
    ridges, betas = np.array([[0.0] * 6, [2.0] * 5 + [0.0]]), np.empty((3, 2, 2, 6))

    def solve(floor):
        scratch = rng.normal(size=(6, 4)), np.empty((6, 12))
        total = grams.sum(axis=0)
        return least_squares.solve_grams(grams, total, complement, ridges, floor, *scratch, betas)

    assert solve(1e-9)
    for split in range(3):
        rows = A if split == 2 else A[(subset == split) != complement]
        for a, penalties in enumerate(ridges):
            expected = twins.ridge(rows[:, :6], rows[:, 6:], np.ones(len(rows)), penalties)
            np.testing.assert_allclose(betas[split, a].T, expected, atol=1e-12)
    assert not solve(1e3)


@pytest.mark.parametrize("h", [127, 128, 144, 145, 400])
@pytest.mark.parametrize("n_outputs", [1, 3])
def test_cholesky_by_panels_is_as_exact_as_a_plain_one(h, n_outputs):
    rng = np.random.default_rng(h)
    U, V = (np.linalg.qr(rng.normal(size=(n, h)))[0] for n in (2 * h, h))
    H, expected = U * np.geomspace(1, 1e-4, h) @ V, rng.normal(size=(h, n_outputs))
    A, betas = np.c_[H, H @ expected], np.empty((1, 1, n_outputs, h))
    gram, scratch = A.T @ A, (rng.normal(size=(h, 4)), np.empty((h, h + n_outputs + 4)))
    given = np.triu(gram)[None], np.triu(gram), True, np.zeros((1, h))
    assert not least_squares.solve_grams(*given, 1e-7, *scratch, betas)
    assert least_squares.solve_grams(*given, 1e-11, *scratch, betas)
    plain = cho_solve(cho_factor(gram[:h, :h]), gram[:h, h:])
    assert np.abs(betas[0, 0].T - expected).max() < 5 * np.abs(plain - expected).max() < 1e-6


def test_dual_solves():
    rng = np.random.default_rng(0)
    A, sides, bounds = (
        rng.normal(size=(20, 30)),
        rng.normal(size=(2, 20)),
        np.array([0, 6, 6, 17, 20]),
    )
    alphas, solutions = np.array([0.1, 3]), np.zeros((4, 2, 2, 20))
    scratch = np.empty((20, 22)), np.empty((2, 20))
    assert least_squares.solve_duals(A @ A.T, sides, bounds, alphas, *scratch, solutions)
    for of_split, left_out in zip(solutions, [range(6), [], range(6, 17), []], strict=True):
        rows = np.setdiff1d(range(20), left_out)
        for duals, alpha in zip(of_split, alphas, strict=True):
            expected = twins.ridge(A[rows], sides.T[rows], np.ones(len(rows)), np.full(30, alpha))
            np.testing.assert_allclose(duals @ A, expected.T, atol=1e-12)
    assert not least_squares.solve_duals(-A @ A.T, sides, bounds, alphas, *scratch, solutions)


def test_factorisations():
    A = np.random.default_rng(0).normal(size=(30, 7))
    R = np.linalg.cholesky(A.T @ A).T
    gram = np.triu(A.T @ A)
    assert least_squares.invert_cholesky(gram)
    np.testing.assert_allclose(gram, np.linalg.inv(R), atol=1e-13)
    assert not least_squares.invert_cholesky(-np.eye(3))

    columns = A.T.copy()
    least_squares.triangularise(columns, np.empty((2, 3 * 7)))
    np.testing.assert_allclose(np.abs(np.triu(columns.T[:7])), np.abs(R), atol=1e-13)


@pytest.mark.parametrize(("m", "n", "rank"), [(20, 6, 6), (20, 6, 3), (5, 9, 5), (5, 9, 2)])
def test_minimum_norm(m, n, rank):
    rng = np.random.default_rng(0)
    A, T = rng.normal(size=(m, rank)) @ rng.normal(size=(rank, n)), rng.normal(size=(m, 2))
    targets = np.zeros((2, max(m, n)))
    targets[:, :m] = T.T
    scratch = np.empty(min(m, n)), np.empty(5000), np.empty(500, np.int32)
    assert least_squares.solve_minimum_norm(A.T.copy(), targets, twins.RANK_TOLERANCE, *scratch)
    np.testing.assert_allclose(targets[:, :n].T, twins.minimum_norm(A, T), atol=1e-11)


@pytest.mark.parametrize("n_edges", [0, 1, 2, 3, 7, 8, 9, 1000])
def test_count_edges(n_edges):
    rng = np.random.default_rng(n_edges)
    edges = np.sort(rng.integers(-500, 500, n_edges)).astype(float)
    values = np.concatenate([edges, edges - 0.5, edges + 0.5, [-np.inf, 0, np.inf, np.nan]])
    bins.count_edges(edges, values, counts := np.zeros(len(values), np.int64))
    np.testing.assert_array_equal(counts, n_edges - (values[:, None] < edges).sum(axis=1))


def test_range_and_scaling():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 3))
    X[::7, 1] = np.nan
    low, high = np.full(3, np.inf), np.full(3, -np.inf)
    scaling.widen_range(X, np.arange(40), low, high)
    np.testing.assert_array_equal([low, high], [np.nanmin(X[:40], 0), np.nanmax(X[:40], 0)])

    linear, Z = (
        np.array([(low + high) / 4, 4 / (high - low), [-0.5] * 3, [9] * 3]),
        np.empty((150, 8)),
    )
    knots, ranks = np.sort(rng.normal(size=(2, 5, 3)), axis=1)
    widths, bases = np.diff(knots / 2, axis=0), np.tile(ranks[0] / 4, (4, 1))
    ramps = np.stack([knots[:-1] / 2, widths, np.diff(ranks, axis=0) / widths, bases], axis=1)
    work = np.zeros((2, scaling.SCALED_ROWS))
    assert scaling.scale_rows(X, linear, np.array([1]), ramps, work, Z)
    ranked = [np.interp(*column) for column in zip(X.T, knots.T, ranks.T, strict=True)]
    scaled = twins.scale_to_range(X, np.array([low, high])).clip(-0.5, 9)
    expected = np.column_stack([scaled, np.isnan(X[:, 1]), *ranked, np.ones(150)])
    np.testing.assert_allclose(Z, np.nan_to_num(expected), atol=1e-14)
    singly = np.full(Z.shape, np.nan)
    for row in range(len(X)):
        assert scale_row(X[[row]], linear, np.array([1]), ramps, singly[row : row + 1])
    np.testing.assert_array_equal(singly, Z)
    X[9, 2] = -np.inf
    assert not scaling.scale_rows(X, linear, np.array([1]), ramps, work, Z)
    assert not scale_row(X[[9]], linear, np.array([1]), ramps, Z[:1])


@pytest.mark.parametrize("seed", SEEDS)
def test_knots(seed):
    rng = np.random.default_rng(seed)
    columns, weight = rng.normal(size=(3, 60)), rng.random(60)
    columns[1] = columns[1].round()
    columns[2, ::3] = np.nan
    knots, ranks = np.zeros((2, 3, 9))
    scaling.find_knots(columns, np.argsort(columns), weight, knots, ranks)
    for j, column in enumerate(columns):
        np.testing.assert_allclose([knots[j], ranks[j]], twins.knots(column, weight, 9))


def test_pool_values():
    """Two pools, with a row left over; a stray after a common value; gaps; too few values."""
    columns = np.full((3, 12), np.nan)
    columns[0] = 1, 2, 4, 8, 16, 32, 64, 70, 70, 70, 99, np.nan
    columns[1, :5], columns[2, :2] = (5, 9, 9, 9, 1), (3, 4)
    pooled = columns.copy()
    scaling.pool_values(columns, np.argsort(columns), np.ones(12), 3.0, pooled)
    np.testing.assert_array_equal(pooled[0], [3] * 3 + [24] * 4 + [70] * 4 + [np.nan])
    np.testing.assert_array_equal(pooled[1:], [[9] * 5 + [np.nan] * 7, [np.nan] * 12])


@pytest.mark.parametrize("seed", SEEDS)
def test_pool_values_matches_its_twin(seed):
    rng = np.random.default_rng(seed)
    n_rows, size = rng.integers(1, 60), float(rng.integers(3, 6))
    columns = rng.integers(0, [[20], [100], [10_000]], (3, n_rows)).astype(float)
    columns[rng.random(columns.shape) < 0.1] = np.nan
    counts, pooled = rng.choice([1.0, 2.0], n_rows, p=[0.9, 0.1]), columns.copy()
    scaling.pool_values(columns, np.argsort(columns), counts, size, pooled)
    np.testing.assert_array_equal(pooled, [twins.pool_values(x, counts, size) for x in columns])


@pytest.mark.parametrize("seed", SEEDS)
def test_count_oddities(seed):
    rng = np.random.default_rng(seed)
    n_rows, width = rng.integers(0, 60), rng.integers(1, 40)
    X = rng.choice([np.nan, 0, 0.01, -0.4, 0.5, 1, -2, 9], (n_rows, width + seed % 3))
    choices = [-2, -1], [1, 5], [0, 0.5], [0, 0.01]
    limits, counts = np.array([rng.choice(c, width) for c in choices], float), np.ones((3, width))
    oddities.count_oddities(X, limits, counts)
    np.testing.assert_array_equal(counts, 1 + twins.count_oddities(X, limits))
