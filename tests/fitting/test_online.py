import numpy as np
import pandas as pd
import pytest
import twins
from model_files import content, plain
from samples import blobs

import fastelm

SMALL = dict(n_hidden=15, n_networks=3, random_state=0, updatable=True)


def assert_one_ridge_solve(model, X, y, weight):
    Z = model.scaled_inputs(X)
    T, rows = twins.targets(y, len(model.classes)), twins.balanced_weights(y, weight)
    alphas = model.report.alphas[model.report.shares > 0]
    for network, alpha in zip(model.networks, alphas, strict=True):
        H = twins.hidden(Z, network.weights, network.biases)
        expected = twins.ridge(H, T, rows, np.r_[np.full(15, alpha), 0])
        np.testing.assert_allclose(network.output_weights, expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("counts", [(500, 100), (300, 200, 100)])
@pytest.mark.parametrize("forgetting", [1.0, 0.5])
def test_updates_equal_one_ridge_solve(counts, forgetting, tmp_path):
    X, y = blobs(counts)
    y[500:] = 1  # the last batch has one class
    weight = np.random.default_rng(0).uniform(0.5, 2, 600)
    # All the rows count, not just the sample.
    first = fastelm.fit(X[:300], y[:300], sample_weight=weight[:300], max_rows=150, **SMALL)
    second = first.update(
        X[300:500], y[300:500], sample_weight=weight[300:500], forgetting=forgetting
    )
    second.save(tmp_path / "model")
    third = fastelm.load(tmp_path / "model").update(
        X[500:], y[500:], sample_weight=weight[500:], forgetting=forgetting
    )
    assert_one_ridge_solve(first, X[:300], y[:300], weight[:300])
    age = np.repeat([2, 1, 0], [300, 200, 100])
    assert_one_ridge_solve(third, X, y, weight * forgetting**age)
    np.testing.assert_array_equal(third.networks[0].weights, first.networks[0].weights)
    assert third.report.rows_updated == 300
    assert abs(len(plain(content(third))) - len(plain((tmp_path / "model").read_bytes()))) < 10


def test_being_updatable_does_not_change_a_fit():
    X, y = blobs((900, 300))
    table = pd.DataFrame({"x": X[:, 1], "shop": (np.arange(1200) % 150 * 2 + y).astype(str)})
    plain, kept = (
        fastelm.fit(table, y, **dict(SMALL, method="balanced", updatable=u)) for u in (False, True)
    )
    np.testing.assert_allclose(
        kept.decision_function(table), plain.decision_function(table), atol=1e-8
    )


def test_a_long_absent_class_is_not_forgotten_away():
    X, y = blobs(separation=6)
    model = fastelm.fit(X, y, **SMALL)
    for _ in range(5):
        model = model.update(X[y == 0], y[y == 0], forgetting=1e-100)
    assert_one_ridge_solve(model, X, y, np.ones(200))


def test_refusals():
    X, y = blobs()
    model = fastelm.fit(X, y, **SMALL)
    with pytest.raises(ValueError, match="updatable=True"):
        fastelm.fit(X, y, method="elm").update(X, y)
    with pytest.raises(ValueError, match="y holds 2, but the model's classes are 0, 1"):
        model.update(X, y + 1)
    with pytest.raises(ValueError, match="y holds 'a', 'b'"):
        model.update(X, np.where(y, "b", "a"))
    with pytest.raises(ValueError, match="forgetting must be above 0 and at most 1"):
        model.update(X, y, forgetting=0)
    with pytest.raises(ValueError, match="X has 2 features"):
        model.update(X[:, :2], y)


def test_a_new_level_is_learnt_as_unseen():
    rng = np.random.default_rng(0)

    def batch(levels):
        column = rng.choice(levels, 500)
        return pd.DataFrame({"c": column, "x": rng.normal(size=500)}), np.isin(column, ["b", "new"])

    model = fastelm.fit(*batch([*"aaabcd"]), **SMALL)
    for levels in [[*"abcd", "new", "new"]] * 5 + [["new"]]:
        with pytest.warns(fastelm.DriftWarning, match="unseen levels"):
            model = model.update(*batch(levels), forgetting=0.8)
    assert model.report.rows_updated == 3000
    predicted = model.predict(pd.DataFrame({"c": [*"abcd", "new"], "x": 0.0}))
    assert predicted.tolist() == [False, True, False, False, True]


def test_an_update_in_other_units_warns():
    X, y = blobs()
    with pytest.warns(fastelm.DriftWarning, match="An update keeps the levels and scaling"):
        fastelm.fit(X, y, **SMALL).update(X * [1, 1, 1000, 1], y)


def test_forgetting_never_leaves_a_class_to_a_row_or_two():
    model = fastelm.fit(*blobs((1800, 100), 6, 2.5), updatable=True, random_state=0)
    X, y = blobs((500, 500), 6, 2.5, seed=1)
    for seed in range(2, 32):
        model = model.update(*blobs((100, seed % 2), 6, 2.5, seed), forgetting=0.5)
        assert fastelm.gmean(y, model.predict(X)) > 0.85


def test_an_operating_point_is_stale_after_an_update():
    X, y = blobs((2000, 400))
    model = fastelm.fit(X, y, **SMALL)
    with pytest.warns(UserWarning, match="operating point is stale"):
        updated = model.at_operating_point(flag_rate=0.02).update(X, y).update(X, y)
    with pytest.warns(UserWarning, match="operating point is stale"):
        moved_later = model.update(X, y).at_operating_point(flag_rate=0.02)
    for report in updated.report, moved_later.report:
        assert report.operating_point.count("stale") == 1 and report.intervals is None
