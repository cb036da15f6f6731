"""The solver on its own: any real targets, any weights, and layers of different widths."""

import numpy as np
import pytest
import scipy.sparse as sp
import twins

from fastelm._base.pool import open_pool
from fastelm._columns.evidence import fit_evidence
from fastelm._columns.target_encoding import Supervision
from fastelm._fitted.layer import Layer
from fastelm._solve import least_squares
from fastelm._solve.problem import Problem, ResidentFeed, Subsets, WeightedBlock
from fastelm._training import spread
from fastelm.kernels.activations import SIGMOID


@pytest.mark.parametrize("complement", [True, False])
@pytest.mark.parametrize("n_threads", [1, 2])  # a network at a time, or all of them together
@pytest.mark.parametrize(
    ("distinct_rows", "n_rows", "alphas", "by_svd"),
    [(300, 300, (1e-3, 1.0), False), (300, 300, (0.0,), False), (60, 60, (0.0,), False),
     (4, 120, (0.0,), True), (8, 9, (1e-4, 1.0), False)],
    ids=["ridge", "exact", "few rows a node", "rank-deficient", "fewer rows than nodes"],
)  # fmt: skip
def test_every_split_matches_a_plain_solve(
    distinct_rows, n_rows, alphas, by_svd, n_threads, complement, monkeypatch
):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(distinct_rows, 5))[np.arange(n_rows) % distinct_rows]
    Z, T, weight = np.c_[X, np.ones(n_rows)], rng.normal(3, 5, (n_rows, 2)), rng.random(n_rows)
    layers = [Layer(rng.normal(size=(h, 6)), SIGMOID, intercept=h != 7) for h in (5, 7, 12)]
    every, thirds = np.arange(n_rows), np.split(rng.permutation(n_rows), 3)
    training = [np.setdiff1d(every, thirds[0]), np.setdiff1d(every, thirds[1]), every]
    members = thirds if complement else training
    subsets = Subsets(np.concatenate(members), np.cumsum([0, *map(len, members)]))
    feed = ResidentFeed(WeightedBlock(Z, T, subsets, np.sqrt(weight[subsets.rows])))

    calls, solve_by_svd = [], least_squares._solve_by_svd
    monkeypatch.setattr(
        least_squares, "_solve_by_svd", lambda *a: calls.append(a) or solve_by_svd(*a)
    )
    with open_pool(n_threads) as pool:
        solved = least_squares.solve_networks(Problem(feed, 3, 2, complement), layers, alphas, pool)

    assert bool(calls) == by_svd
    for layer, betas in zip(layers, solved, strict=True):
        H = np.c_[twins.sigmoid(Z @ layer.weights.T), np.ones((n_rows, int(layer.intercept)))]
        for rows, of_split in zip(training, betas, strict=True):
            for alpha, beta in zip(alphas, of_split, strict=True):
                penalties = np.r_[[alpha] * len(layer.weights), [0] * layer.intercept]
                expected = twins.ridge(H[rows], T[rows], weight[rows], penalties)
                np.testing.assert_allclose(beta.T, expected, atol=1e-7)


@pytest.mark.parametrize("h", [100, 128, 300, 401])  # each way of factorising
@pytest.mark.parametrize("alpha", [0.0, 1e-4])
@pytest.mark.parametrize("n_rows", [290, 1200])
def test_wide_layers_give_the_outputs_of_a_plain_solve(h, alpha, n_rows):
    """Without a ridge these are too ill-conditioned for one Gram matrix."""
    rng = np.random.default_rng(h)
    Z, T = np.c_[rng.uniform(-1, 1, (n_rows, 8)), np.ones(n_rows)], rng.normal(size=(n_rows, 1))
    layer = Layer(rng.uniform(-1, 1, (h, 9)), SIGMOID, intercept=True)
    subsets = Subsets(np.arange(n_rows), np.array([0, 50, n_rows]))
    problem = Problem(ResidentFeed(WeightedBlock(Z, T, subsets, np.ones(n_rows))), 2, 1, True)
    with open_pool(1) as pool:
        (betas,) = least_squares.solve_networks(problem, [layer], (alpha,), pool)
    H = np.c_[twins.sigmoid(Z @ layer.weights.T), np.ones(n_rows)]
    for first, beta in zip((50, 0), betas[:, 0], strict=True):
        own, penalties = H[first:], np.r_[[alpha] * h, 0]
        expected = twins.ridge(own, T[first:], np.ones(len(own)), penalties)
        np.testing.assert_allclose(own @ beta.T, own @ expected, atol=1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_the_evidence_of_words_is_a_ridge_regression(seed):
    rng = np.random.default_rng(seed)
    design, weight = 1.0 * (rng.random((200, 6)) < 0.3), rng.random(200)
    targets, zeros = design[:, :2] + rng.normal(size=(200, 2)), np.zeros(200, int)
    labels = Supervision(zeros, 1, weight, weight, zeros, targets)
    found = fit_evidence(sp.csr_array(design), labels, 3.0, is_balanced=False)[0]
    np.testing.assert_allclose(found, twins.centred_ridge(design, targets, weight, 3)[0], atol=1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_each_rows_spread_comes_from_the_other_rows(seed):
    rng = np.random.default_rng(seed)
    H, noise = rng.normal(size=(80, 5)), rng.normal(0, 1 + seed, (80, 2))
    H, wanted, tried = H - H.mean(axis=0), H[:, :2] + noise, []
    for ridge in spread._RIDGES:
        each = (twins.centred_ridge(H, wanted, 1 - own, ridge) for own in np.eye(80))
        unseen = np.array([row @ beta + b for row, (beta, b) in zip(H, each, strict=True)])
        tried.append((twins.centred_ridge(H, wanted, np.ones(80), ridge)[0], unseen))
    best = min(tried, key=lambda own: np.square(own[1] - wanted).sum())
    np.testing.assert_allclose(
        np.vstack(spread._leave_one_out(H, wanted)), np.vstack(best), atol=1e-8
    )
