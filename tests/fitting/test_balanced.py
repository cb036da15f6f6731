"""What each part of the balanced method is for, on data built to need it."""

import numpy as np
import pytest
import twins
from samples import blobs
from sklearn.model_selection import TimeSeriesSplit
from tuning import tune

import fastelm


def held_out_gmean(X, y, method="balanced"):
    half = len(y) // 2
    model = fastelm.fit(X[:half], y[:half], method=method, random_state=0)
    return fastelm.gmean(y[half:], model.predict(X[half:]))


@pytest.mark.parametrize("counts", [(160, 40), (100, 60, 40)])
def test_fold_scores_and_weights_match_a_ridge_solve_for_each_fold(counts):
    X, y = blobs(counts, separation=1.5)
    folds, alphas = fastelm.stratified_folds(y, 4, random_state=0), [1e-5, 1e-2, 10]
    model = fastelm.fit(
        X, y, method="balanced", n_hidden=20, n_networks=3, alpha=alphas, cv=folds, random_state=0
    )
    Z, T = model.scaled_inputs(X), twins.targets(y, len(counts))
    weight, total = twins.balanced_weights(y, np.ones(200)), 0
    assert set(model.report.alphas) <= set(alphas)
    for index, network in enumerate(model.networks):
        H = twins.hidden(Z, network.weights, network.biases)
        penalties = np.r_[np.full(20, model.report.alphas[index]), 0]
        for fold in range(4):
            beta = twins.ridge(H, T, weight * (folds != fold), penalties)
            expected = twins.gmean(
                y[folds == fold], twins.decide(H[folds == fold] @ beta), len(counts)
            )
            assert model.report.fold_scores[index, fold] == pytest.approx(expected)
        total += network.share * H @ twins.ridge(H, T, weight, penalties)
    offsets = total.squeeze() - model.decision_function(X)
    np.testing.assert_allclose(offsets - offsets[0], 0, atol=1e-8)
    assert model.report.shares.argmax() == model.report.selection_scores.argmax()


def test_it_finds_a_rare_class_that_the_published_method_misses():
    X, y = blobs((3920, 80))
    assert held_out_gmean(X, y) > 0.75 > held_out_gmean(X, y, method="stratified") + 0.2


def test_a_threshold_on_a_heavy_tailed_column():
    X = np.exp(6 * np.random.default_rng(0).normal(size=(1600, 4)))
    assert held_out_gmean(X, (X[:, 0] > 1) & (X[:, 1] < 0.05)) > 0.9


def test_the_units_of_the_columns_do_not_matter():
    X, y = blobs()
    other = X * [1e-6, 1, 1e3, 1e9] + [0, 5, -1e3, 0]
    first, second = (
        fastelm.fit(data, y, method="balanced", random_state=0).decision_function(data)
        for data in (X, other)
    )
    np.testing.assert_allclose(first, second, atol=1e-6)


def test_a_few_wild_cells_do_no_harm():
    X, y = blobs((1200, 400), 8, separation=0)
    y = X.sum(axis=1) > 2
    wild = X.copy()
    wild[np.arange(8), np.arange(8)] = 9999
    assert held_out_gmean(wild, y) > held_out_gmean(X, y) - 0.01


def test_pilots_find_a_few_directions_among_many(monkeypatch):
    tasks = []
    for rng in map(np.random.default_rng, range(3)):
        X = rng.normal(size=(16_000, 40))
        a, b = (X @ np.linalg.qr(rng.normal(size=(40, 2)))[0]).T
        tasks.append((X, a * b > 1))
    guided = np.mean([held_out_gmean(*task) for task in tasks])
    tune(monkeypatch, "balanced", pilot_rows=np.inf)
    blind = np.mean([held_out_gmean(*task) for task in tasks])
    assert guided > blind + 0.05


@pytest.mark.parametrize("grouped", [False, True])
def test_pilots_do_not_flatter_the_out_of_fold_scores(grouped):
    rng = np.random.default_rng(0)
    X, y, groups = rng.normal(size=(3000, 60)), rng.random(3000) < 0.3, None
    if grouped:
        groups = np.repeat(np.arange(1500), 2)
        X, y = X[groups] + 0.01 * X, y[groups]
    report = fastelm.fit(X, y, groups=groups, method="balanced", random_state=0).report
    assert np.isnan(report.fold_scores[:, :3]).all()
    assert report.fold_scores[:, 3:].mean() == pytest.approx(0.48, abs=0.06)


def test_pilots_see_only_the_past():
    X, y = blobs((2400, 600))
    options = dict(method="balanced", cv=TimeSeriesSplit(5), n_hidden=16, random_state=0)
    later = np.arange(3000) >= 2000
    swapped = np.where(later, np.roll(y[later], 1)[np.arange(3000) % 1000], y)
    first, second = (fastelm.fit(X, own, combine="mean", **options) for own in (y, swapped))
    assert np.isnan(first.report.fold_scores[:, :3]).all()
    # Pilots choose which columns the sparse network reads.
    np.testing.assert_array_equal(*(own.networks[1].weights != 0 for own in (first, second)))
