"""The methods "boosted" and "auto", through the public API."""

import warnings

import boosted_twins
import numpy as np
import pandas as pd
import pytest
import twins
from model_files import stored
from samples import blobs, further, shop_table
from scipy.sparse import csr_array
from scipy.sparse import random as sparse_random
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import ShuffleSplit, TimeSeriesSplit
from tuning import tune

import fastelm

METHODS = ["auto", "boosted"]
each_method = pytest.mark.parametrize("method", METHODS)


def rules(n_rows, seed=0, n_classes=2):
    """Classes in boxes of a few heavy-tailed columns, among idle ones."""
    X = np.exp(3 * np.random.default_rng(seed).normal(size=(n_rows, 8)))
    y = np.zeros(n_rows, int)
    for code in range(1, n_classes):
        y[(X[:, code] > 3) & (X[:, code] < 60) & (X[:, code - 1] < 0.5)] = code
    return X, y


def out_of_fold_auc(model):
    held_out = stored(model)["held_out"]
    return roc_auc_score(held_out["codes"], held_out["scores"][:, 0])


@each_method
@pytest.mark.parametrize("n_classes", [2, 3, 6])
def test_it_learns_rules(method, n_classes):
    model = fastelm.fit(*rules(6000, 0, n_classes), method=method, random_state=0)
    X, y = rules(6000, 1, n_classes)
    assert fastelm.gmean(y, model.predict(X)) > 0.96
    assert model.report.selection_scores.max() == pytest.approx(0.98, abs=0.025)
    observed = model.predict_proba(X, prior="observed")
    np.testing.assert_allclose(observed.mean(axis=0), np.bincount(y) / 6000, atol=0.01)


def test_auto_blends_only_where_the_stages_gain_little():
    small = fastelm.fit(*blobs(), random_state=0)
    assert [network.parents is None for network in small.networks][-2:] == [True, False]
    X, y = rules(4000)
    auto, boosted = (fastelm.fit(X, y, method=method, random_state=0) for method in METHODS)
    assert (auto.report.method, len(auto.networks)) == ("auto", 1)
    np.testing.assert_array_equal(auto.predict_proba(X), boosted.predict_proba(X))


@pytest.mark.parametrize(
    "option",
    [
        dict(n_hidden=8),
        dict(n_networks=2),
        dict(combine="mean"),
        dict(alpha=1),
        dict(activation="tanh"),
    ],
)
def test_an_option_of_flat_networks_leaves_boosting_on(option):
    X, y = blobs()
    given, plain = (fastelm.fit(X, y, random_state=0, **own) for own in (option, {}))
    assert given.report.method == "auto" and given.networks[-1].activation == "ramp"
    assert np.abs(given.predict_proba(X) - plain.predict_proba(X)).max() > 0.01
    with pytest.raises(ValueError, match=f"{next(iter(option))} doesn't apply to the boosted"):
        fastelm.fit(X, y, method="boosted", **option)


@each_method
@pytest.mark.parametrize("counts", [(160, 40), (100, 60, 40)])
def test_the_networks_and_the_report_describe_the_model(method, counts):
    X, y = blobs(counts)
    model = fastelm.fit(X, y, method=method, random_state=0)
    Z, report = model.scaled_inputs(X), model.report
    total = sum(n.share * boosted_twins.network_outputs(Z, n) for n in model.networks)
    np.testing.assert_allclose(
        (total + model.intercept).squeeze(), model.decision_function(X), atol=1e-5
    )
    assert [n.share for n in model.networks] == report.shares[report.shares > 0].tolist()
    assert report.shares.sum() == pytest.approx(1)
    assert report.fold_scores.shape == (len(report.shares), 5) == (len(report.alphas), 5)
    assert report.best == report.selection_scores.argmax()
    assert report.n_hidden + (method == "auto") == model.networks[0].weights.shape[1]
    assert report.rows_used == 200


def test_each_fold_is_scored_by_a_member_that_never_saw_it():
    X, y = blobs((300, 300), 30, separation=0)
    model = fastelm.fit(X, y, method="boosted", random_state=0)
    assert roc_auc_score(y, model.decision_function(X)) > 0.8
    assert out_of_fold_auc(model) < 0.57
    assert model.report.fold_scores.mean() < 0.57


@each_method
@pytest.mark.parametrize("n_levels", [12, 100, 2000])
def test_the_scores_of_a_category_leak_no_label(method, n_levels):
    rng = np.random.default_rng(n_levels)
    table = pd.DataFrame(rng.integers(0, n_levels, (6000, 3)).astype(str), columns=list("abc"))
    model = fastelm.fit(table, rng.random(6000) < 0.2, method=method, random_state=0)
    assert out_of_fold_auc(model) < 0.545


@each_method
def test_the_evidence_of_sparse_columns_leaks_no_label(method):
    matrix = sparse_random(6000, 3000, density=0.002, format="csr", random_state=0)
    y = np.random.default_rng(0).random(6000) < 0.2
    assert out_of_fold_auc(fastelm.fit(matrix, y, method=method, random_state=0)) < 0.545


@each_method
def test_sparse_input(method):
    X, y = rules(3000)
    X[X < 0.5] = 0
    dense, sparse = (fastelm.fit(x, y, method=method, random_state=0) for x in (X, csr_array(X)))
    np.testing.assert_array_equal(sparse.predict_proba(csr_array(X)), dense.predict_proba(X))
    rng = np.random.default_rng(0)
    words = rng.integers(0, 1000, (3000, 8)) + 500 * y[:, None]
    wide = csr_array((np.ones(24_000), words.ravel(), np.arange(0, 24_001, 8)), (3000, 1500))
    model = fastelm.fit(wide[:2000], y[:2000], method=method, random_state=0)
    assert fastelm.gmean(y[2000:], model.predict(wide[2000:])) > 0.85


@each_method
@pytest.mark.parametrize(
    "cv", [2, 25, TimeSeriesSplit(3), TimeSeriesSplit(14), ShuffleSplit(1, random_state=0)], ids=str
)
def test_any_splits(method, cv):
    (X, y), (new_X, new_y) = blobs((1200, 300)), blobs((1200, 300), seed=1)
    model = fastelm.fit(X, y, method=method, cv=cv, random_state=0)
    held_out, scores = fastelm.gmean(new_y, model.predict(new_X)), model.report.fold_scores[-1]
    assert held_out > 0.81
    assert len(scores) == (cv if isinstance(cv, int) else cv.get_n_splits())
    assert np.nanmean(scores) == pytest.approx(held_out, abs=0.06)


def test_under_time_ordered_splits_the_model_learns_from_the_latest_rows_too():
    X, y = rules(4000)
    y[3200:] |= X[3200:, 7] > 1
    X[:3200, 7] = np.minimum(X[:3200, 7], 1)  # so that only the last fifth shows the new rule
    model = fastelm.fit(X, y, cv=TimeSeriesSplit(4), random_state=0)
    new = rules(1000, seed=1)[0]
    assert model.predict(new[new[:, 7] > 2]).mean() > 0.9
    assert model.report.fold_scores[-1, -1] < 0.7 < model.report.fold_scores[-1, -2]


@each_method
def test_groups_stop_a_model_from_recognising_the_card(method):
    rng, cards = np.random.default_rng(0), np.repeat(np.arange(400), 8)
    X = rng.normal(size=(400, 6))[cards] + rng.normal(0, 0.01, (3200, 6))
    y, options = (rng.random(400) < 0.4)[cards], dict(method=method, random_state=0)
    assert out_of_fold_auc(fastelm.fit(X, y, **options)) > 0.95
    assert out_of_fold_auc(fastelm.fit(X, y, groups=cards, **options)) < 0.6


@pytest.mark.parametrize("method", [*METHODS, "balanced"])
def test_a_dict_of_class_weights_sets_the_trade_off(method):
    X, y = blobs((8000, 2000), separation=1.5)
    for weight in (0.5, 4, 20):
        model = fastelm.fit(X, y, method=method, class_weight={1: weight}, random_state=0)
        best = 1.5 * X[:, 1] - 1.5**2 / 2 + np.log(weight / 4) > 0
        assert model.predict(X).mean() == pytest.approx(best.mean(), abs=0.04)


@each_method
def test_operating_points_hold_on_new_rows(method):
    model = fastelm.fit(*blobs((9000, 1000)), method=method, random_state=0)
    X, y = blobs((18_000, 2000), seed=1)
    assert model.at_operating_point(recall=0.9).predict(X)[y == 1].mean() == pytest.approx(
        0.9, 0.03
    )
    assert model.at_operating_point(flag_rate=0.05).predict(X).mean() == pytest.approx(0.05, 0.15)


@pytest.mark.parametrize(
    ("method", "max_rows"),
    [("auto", None), ("boosted", 9000), *further(("auto", 9000), ("boosted", None))],
)
def test_a_model_is_bit_identical_for_any_n_jobs(method, max_rows):
    table, y = shop_table(20_000)
    for X, labels in ((table, y), blobs((9000, 800, 200), 12)):
        results = set()
        for n_jobs in (1, 2, 5):
            options = dict(method=method, max_rows=max_rows, n_jobs=n_jobs, random_state=0)
            results.add(fastelm.fit(X, labels, **options).predict_proba(X, n_jobs=n_jobs).tobytes())
        assert len(results) == 1


def test_a_row_scores_the_same_alone_and_in_a_batch():
    table, y = shop_table()
    model = fastelm.fit(table, y, random_state=0)
    alone = [model.decision_function(table[row : row + 1])[0] for row in range(40)]
    np.testing.assert_allclose(alone, model.decision_function(table)[:40], atol=1e-12)


def test_max_rows_bounds_the_sample_from_either_side():
    X, y = blobs((58_000, 2000), 2)
    for method, given, used in [("auto", None, 60_000), ("auto", 50_000, 50_000)]:
        assert fastelm.fit(X, y, method=method, max_rows=given).report.rows_used == used
    for given, used in [(None, 40_000), (10**9, 60_000)]:
        assert (
            fastelm.fit(X, y, method="balanced", n_hidden=8, max_rows=given).report.rows_used
            == used
        )
    with pytest.raises(ValueError, match="max_rows is 19, but 2 classes need at least 20"):
        fastelm.fit(X, y, max_rows=19)


@pytest.mark.parametrize("counts", [(160, 40), (100, 60, 40)])
def test_the_direct_links_are_a_class_balanced_ridge_solve(counts):
    X, y = blobs(counts)
    folds = fastelm.stratified_folds(y, 4, random_state=0)
    model = fastelm.fit(X, y, method="boosted", cv=folds, random_state=0)
    Z, T = model.scaled_inputs(X)[:, :4], twins.targets(y, len(counts))
    expected = 0
    for rows in (folds != fold for fold in range(4)):
        weight = twins.balanced_weights(y[rows], np.ones(200)[rows])
        penalties = np.r_[np.full(4, 6 * 4 / np.bincount(y[rows]).min()), 0]
        expected += twins.ridge(np.c_[Z, np.ones(200)][rows], T[rows], weight, penalties)[:4]
    links = model.networks[0].links
    np.testing.assert_allclose(links[:4] / links.max(), expected / expected.max(), atol=1e-4)
    assert not links[4:].any()


def test_a_tiny_class_among_learnable_ones_gets_the_flat_networks():
    X, y = rules(4000)
    y[np.argsort(X[:, 5])[-2:]] = 2
    with pytest.warns(UserWarning, match="no validation rows of class 2"):
        model = fastelm.fit(X, y, random_state=0)
    assert model.report.shares[:-1].sum() > 0


def test_a_tiny_class_does_not_blur_the_large_ones():
    X = np.random.default_rng(0).normal(size=(6000, 8))
    y = np.digitize(np.sin(2 * X[:, 0]) * X[:, 1] + X[:, 2] * X[:, 3], [-0.4, 0.4])
    with pytest.warns(UserWarning, match="no validation rows of class 3"):
        model = fastelm.fit(X[:2000], np.r_[3, 3, y[2:2000]], random_state=0)
    without = fastelm.fit(X[:2000], y[:2000], random_state=0)
    right, usual = (own.predict_proba(X[2000:]).argmax(1) == y[2000:] for own in (model, without))
    assert right.mean() > usual.mean() - 0.02


def test_auto_leaves_very_many_classes_to_balanced():
    X, y = blobs([5] * 129)
    auto, named = (fastelm.fit(X, y, method=m, random_state=0) for m in ("auto", "balanced"))
    assert auto.report.method == "balanced"
    np.testing.assert_array_equal(auto.predict_proba(X), named.predict_proba(X))


@each_method
def test_a_sample_too_large_for_memory_is_refused(method, monkeypatch):
    monkeypatch.setattr("fastelm._training.learner.usable_memory", lambda: 40_000)
    with pytest.raises(ValueError, match=r"200 rows, with 8 inputs .* Lower max_rows"):
        fastelm.fit(*blobs(), method=method)


@pytest.mark.parametrize("option", [dict(updatable=True), dict(combine="vote")])
def test_auto_is_balanced_where_boosting_is_impossible(option):
    assert fastelm.fit(*blobs(), **option).report.method == "balanced"


def test_comparing_auto_with_what_it_stands_for_is_refused():
    with pytest.raises(ValueError, match="'auto' is 'balanced'"):
        fastelm.evaluate(*blobs(), method=["auto", "balanced"], combine="vote")


def test_progress(capsys):
    fastelm.fit(*blobs(), progress=True)
    assert "boosting" in capsys.readouterr().err


def test_a_round_on_a_weighted_sample_learns_as_one_on_all_the_rows(monkeypatch):
    (X, y), (new_X, new_y) = blobs((11_000, 1000)), blobs((22_000, 2000), seed=1)
    X[:, 1], new_X[:, 1] = np.abs(X[:, 1] - 1), np.abs(new_X[:, 1] - 1)  # past the links' reach
    whole = fastelm.fit(X, y, method="boosted", random_state=0)
    tune(monkeypatch, "boosted", kept_rows=3000)
    one, two = (fastelm.fit(X, y, method="boosted", random_state=0, n_jobs=n) for n in (1, 2))
    np.testing.assert_array_equal(one.predict_proba(X), two.predict_proba(X))
    assert not np.array_equal(one.predict_proba(X), whole.predict_proba(X))
    areas = [roc_auc_score(new_y, model.decision_function(new_X)) for model in (one, whole)]
    assert areas[0] == pytest.approx(areas[1], abs=0.01)
    assert out_of_fold_auc(one) == pytest.approx(areas[0], abs=0.03)
    # Were the sample's rows not weighted back, the common class's log odds would be far off.
    raw = [(m.decision_function(new_X) - m.intercept).mean() / 0.1 for m in (one, whole)]
    assert raw[0] == pytest.approx(raw[1], abs=0.1)


def test_tiny_data_gets_a_small_model():
    X, y = blobs((20, 4), 8)
    model = fastelm.fit(X, y, random_state=0)
    assert model.report.n_hidden == 48
    assert np.flatnonzero(model.networks[-1].parents < 0)[2] == 2 * 15  # the second stage starts


@pytest.mark.parametrize("method", [*METHODS, "balanced"])
@pytest.mark.parametrize("fit", [fastelm.fit, fastelm.fit_regressor])
def test_a_split_whose_few_training_rows_miss_the_sample(fit, method):
    X, y = blobs((20_000, 20_000), 2)
    first = [np.flatnonzero(y == code)[0] for code in (0, 1)]
    cv = [(first, np.arange(1000, 20_000)), (np.arange(20_000), np.arange(20_000, 40_000))]
    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings(action="error"):
        for name in METHODS:
            tune(patch, name, kept_rows=200)
        model = fit(X, y, method=method, cv=cv, max_rows=1000, random_state=0)
    assert np.mean((model.predict(X) > 0.5) == y) > 0.8
