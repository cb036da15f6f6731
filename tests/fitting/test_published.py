"""The published methods against a pinv for each fold."""

import numpy as np
import pytest
import twins
from samples import blobs, pairs

import fastelm
from fastelm._solve import least_squares
from fastelm.datasets import load_keel

pytestmark = pytest.mark.filterwarnings("ignore:.*folds have no validation rows")


def keel(name):
    X, y = load_keel(name)
    return X, np.unique(y, return_inverse=True)[1]


def few_distinct_rows():
    X = np.sign(blobs()[0])
    return X, (X[:, 0] * X[:, 1] + X[:, 2] > 1).astype(int)


CASES = {
    "well-conditioned": (lambda: blobs(n_features=8), 12),
    "three classes": (lambda: blobs((90, 40, 25), 5), 30),
    "ill-conditioned": (lambda: keel("yeast5"), 300),
    "leverage near 1": (lambda: keel("glass-0-1-6_vs_2"), 100),
    "a fold lacks a class": (lambda: keel("glass5"), 100),
    "rank-deficient": (few_distinct_rows, 40),
    "more nodes than rows": (lambda: blobs((40, 20), 30), 80),
    "more nodes than training rows": (lambda: blobs((45, 25), 30), 66),
}


def hidden_outputs(X, y, **options):
    """H of every network that these options draw."""
    networks = fastelm.fit(X, y, **options, combine="mean").networks
    Z = twins.scale_to_range(X, X)
    return [twins.hidden(Z, network.weights, network.biases) for network in networks]


def check_against_twin(X, y, splits, cv, n_hidden, max_rows=None):
    options = dict(method="stratified", n_hidden=n_hidden, n_networks=3, cv=cv, random_state=1)
    options["max_rows"] = max_rows
    model, Hs = fastelm.fit(X, y, **options), hidden_outputs(X, y, **options)
    scores = np.array([twins.fold_scores(H, y, splits) for H in Hs])
    np.testing.assert_allclose(model.report.fold_scores, scores, atol=1e-12)
    assert model.report.best == twins.incumbent(np.nanmean(scores, axis=1))

    H = Hs[model.report.best]
    beta = twins.minimum_norm(H, twins.targets(y, y.max() + 1))
    np.testing.assert_array_equal(model.predict(X), twins.decide(H @ beta))
    np.testing.assert_allclose(model.decision_function(X), (H @ beta).squeeze(), atol=1e-6)
    (network,) = model.networks
    assert np.linalg.norm(network.output_weights - beta) < 1e-5 * np.linalg.norm(beta)


@pytest.mark.parametrize("case", CASES)
def test_matches_a_pinv_for_each_fold(case, max_rows=None):
    load, n_hidden = CASES[case]
    X, y = load()
    folds = fastelm.stratified_folds(y, 10, random_state=0)
    check_against_twin(X, y, pairs(folds), folds, n_hidden, max_rows)


@pytest.mark.parametrize("case", ["three classes", "leverage near 1", "rank-deficient"])
def test_streamed_blocks_and_waves_match_too(case, monkeypatch):
    monkeypatch.setattr(least_squares, "_WAVE_BYTES", 1)
    monkeypatch.setattr("fastelm._training.rows.block_rows", lambda width: 47)
    test_matches_a_pinv_for_each_fold(case, max_rows=40)


@pytest.mark.parametrize("case", ["well-conditioned", "rank-deficient", "more nodes than rows"])
def test_time_ordered_splits_train_on_exactly_the_given_rows(case):
    load, n_hidden = CASES[case]
    X, y = load()
    step = len(y) // 5
    splits = [(np.arange(k * step - 3), np.arange(k * step, (k + 1) * step)) for k in (2, 3, 4)]
    check_against_twin(X, y, splits, splits, n_hidden)


@pytest.mark.parametrize("counts", [(160, 40), (90, 40, 25)])
def test_mean_and_vote(counts):
    X, y = blobs(counts, separation=1)
    options = dict(method="stratified", n_hidden=15, n_networks=5, random_state=0)
    T = twins.targets(y, len(counts))
    outputs = [H @ twins.minimum_norm(H, T) for H in hidden_outputs(X, y, **options)]
    mean = fastelm.fit(X, y, combine="mean", **options).decision_function(X)
    np.testing.assert_allclose(mean, np.mean(outputs, axis=0).squeeze(), atol=1e-7)
    ballots = np.array([twins.decide(output) for output in outputs])
    majority = [np.bincount(column).argmax() for column in ballots.T]
    np.testing.assert_array_equal(fastelm.fit(X, y, combine="vote", **options).predict(X), majority)


def test_presets_and_draws():
    X, y = blobs()
    shapes = {"stratified": (11, 10), "kfold": (11, 10), "elm": (1, 10)}
    for method, shape in shapes.items():
        model = fastelm.fit(X, y, method=method, random_state=0)
        assert model.report.fold_scores.shape == shape
        (network,) = model.networks
        assert network.weights.shape == (4, 50)
        assert -1 <= network.weights.min() < -0.9 < 0.9 < network.weights.max() <= 1
        assert 0 <= network.biases.min() < network.biases.max() <= 1


def test_only_kfold_leaves_folds_without_a_class():
    X, y = blobs((190, 10))
    lacking = {
        method: np.isnan(fastelm.fit(X, y, method=method, random_state=0).report.fold_scores).any()
        for method in ("stratified", "kfold")
    }
    assert lacking == {"stratified": False, "kfold": True}


def test_pooled_score_when_no_fold_has_every_class():
    X, y = blobs((60, 30), separation=1.5)
    folds = np.where(y == 1, np.arange(90) % 3, 3 + np.arange(90) % 3)
    options = dict(method="elm", n_hidden=8, cv=folds, random_state=0)
    (H,), T, predicted = hidden_outputs(X, y, **options), twins.targets(y, 2), np.empty_like(y)
    for train, valid in pairs(folds):
        predicted[valid] = twins.decide(H[valid] @ twins.minimum_norm(H[train], T[train]))
    score = fastelm.fit(X, y, **options).report.selection_scores[0]
    assert score == pytest.approx(twins.gmean(y, predicted, 2))
    assert score > 0


@pytest.mark.parametrize("alpha", [1e-2, 1e-13])
def test_weighted_ridge(alpha):
    X, y = blobs((90, 40, 25), 2)
    weight = np.random.default_rng(0).uniform(0.5, 3, len(y))
    options = dict(method="elm", alpha=alpha, sample_weight=weight, random_state=0)
    (H,) = hidden_outputs(X, y, **options)
    custom = weight * np.array([1, 5, 1])[y]
    for class_weight, rows in [("balanced", twins.balanced_weights(y, weight)), ({1: 5}, custom)]:
        beta = twins.ridge(H, twins.targets(y, 3), rows / rows.sum(), np.full(50, alpha))
        model = fastelm.fit(X, y, class_weight=class_weight, **options)
        np.testing.assert_allclose(model.decision_function(X), H @ beta, atol=1e-6)


def test_float32_agrees_or_recovers():
    X, y = blobs((3000, 1000), 10)
    options = dict(method="stratified", n_networks=2, random_state=0)
    single, double = (
        fastelm.fit(X, y, n_hidden=20, dtype=dtype, **options) for dtype in ("float32", "float64")
    )
    assert single.report.dtype == single.networks[0].weights.dtype == "float32"
    np.testing.assert_allclose(single.report.fold_scores, double.report.fold_scores, atol=0.01)

    X, y = keel("yeast5")
    with pytest.warns(UserWarning, match="float32 is too coarse"):
        recovered = fastelm.fit(X, y, n_hidden=200, dtype=np.float32, **options)
    assert recovered.report.dtype == "float64"
    expected = fastelm.fit(X, y, n_hidden=200, **options).decision_function(X)
    np.testing.assert_array_equal(recovered.decision_function(X), expected)
