"""`fit_regressor`: its solvers against their twins, and what it shares with classification."""

import pickle

import numpy as np
import pandas as pd
import pytest
import twins
from model_files import stored
from samples import curves, further, pairs, small
from scipy import sparse
from sklearn.metrics import r2_score
from sklearn.model_selection import TimeSeriesSplit

import fastelm
from fastelm import fit_regressor

(X, Y), (NEW, TRUTH) = curves(), curves(seed=1)
FOLDS = np.arange(300) % 3


def assert_close(first, second, tolerance=1e-6):
    assert (np.abs(first - second) <= tolerance * second.std(axis=0)).all()


@pytest.mark.parametrize("max_rows", [None, 50])
def test_the_plain_elm_is_the_moore_penrose_solution(max_rows):
    model = fit_regressor(
        X, Y, method="elm", n_hidden=20, cv=FOLDS, max_rows=max_rows, random_state=0
    )
    (network,) = model.networks
    H = twins.hidden(twins.scale_to_range(X, X), network.weights, network.biases)
    assert H.shape[1] == 21 and (H[:, -1] == 1).all()
    assert_close(model.predict(X), H @ twins.minimum_norm(H, Y))
    if max_rows is None:
        errors = [H[b] @ twins.minimum_norm(H[a], Y[a]) - Y[b] for a, b in pairs(FOLDS)]
        scores = [1 - np.mean((own / Y.std(axis=0)) ** 2) for own in errors]
        np.testing.assert_allclose(model.report.fold_scores[0], scores, atol=1e-7)
        assert model.report.selection_scores[0] == pytest.approx(np.mean(scores))


def test_each_ridge_network_is_its_twin_after_an_update_too():
    weight = np.random.default_rng(0).uniform(0.5, 2, 600)
    model = fit_regressor(X, Y, sample_weight=weight[:300], updatable=True, **small("balanced"))
    later = model.update(NEW, TRUTH, sample_weight=weight[300:], forgetting=0.5)
    rows, targets, weight[:300] = np.r_[X, NEW], np.r_[Y, TRUTH], weight[:300] / 2
    for own, n in (model, 300), (later, 600):
        alphas = own.report.alphas[own.report.shares > 0]
        assert own.report.shares.sum() == pytest.approx(1)
        for network, alpha in zip(own.networks, alphas, strict=True):
            H = twins.hidden(own.scaled_inputs(rows[:n]), network.weights, network.biases)
            share, penalties = weight[:n] / weight[:n].sum(), np.r_[[alpha] * 12, 0]
            beta = twins.ridge(H, targets[:n] - own.intercept, share, penalties)
            assert_close(H @ network.output_weights, H @ beta)
    assert later.report.rows_updated == 300
    with pytest.raises(ValueError, match="Check its unit"):
        model.update(NEW, TRUTH * 1e200)


@pytest.mark.parametrize(
    ("method", "least"), [("auto", 0.9), *further(("boosted", 0.8), ("balanced", 0.9))]
)
def test_it_learns_targets_in_any_unit_whatever_the_threads(method, least):
    model = fit_regressor(X, Y, method=method, random_state=0, n_jobs=1)
    assert (r2_score(TRUTH, model.predict(NEW), multioutput="raw_values") > least).all()
    factors = 2.0 ** np.array([900, -900])
    scaled = fit_regressor(X, Y * factors, method=method, random_state=0, n_jobs=2)
    np.testing.assert_array_equal(scaled.predict(NEW) / factors, model.predict(NEW))
    assert scaled.assess(NEW, TRUTH * factors).r2 == model.assess(NEW, TRUTH).r2


@pytest.mark.parametrize("method", ["boosted", "balanced", "elm"])
def test_whole_weights_are_repeats_and_a_weight_of_0_removes_a_row(method):
    weight, y = np.random.default_rng(0).integers(0, 3, 300), Y[:, 0].copy()
    y[weight == 0], rows = 1e300, np.repeat(np.arange(300), weight)
    weighted = fit_regressor(X, y, sample_weight=weight, cv=FOLDS, **small(method))
    repeated = fit_regressor(X[rows], y[rows], cv=FOLDS[rows], **small(method))
    assert_close(weighted.predict(NEW), repeated.predict(NEW), 1e-5)


@pytest.mark.parametrize("method", ["auto", "elm"])
def test_degenerate_rows_give_a_finite_model(method):
    constant = fit_regressor(X[:30], np.full(30, 7.5), **small(method))
    np.testing.assert_array_equal(constant.predict(NEW), 7.5)
    blind = fit_regressor(np.full((30, 2), np.nan), Y[:30, 0], **small(method))
    assert blind.predict(np.ones((1, 2))) == pytest.approx(Y[:30, 0].mean(), rel=0.01)
    assert np.isfinite(fit_regressor(X[:2] * 1e300, Y[:2], **small(method)).predict(X[:2])).all()
    with pytest.raises(ValueError, match="only 1 sample"):
        fit_regressor(X[:1], Y[:1], **small(method))


def test_a_model_that_has_overfitted_wildly_says_so():
    with pytest.warns(UserWarning, match="far worse than the mean"):
        fit_regressor(X[:55, :2], Y[:55, 1], method="elm", alpha=1e-16, random_state=0)


@pytest.mark.parametrize("method", ["elm", "kfold"])
@pytest.mark.parametrize(("n_rows", "n_columns"), [(300, 1), (300, 2), (300, 3), (3000, 1)])
def test_a_few_skewed_columns_get_a_ridge(method, n_rows, n_columns):
    rng = np.random.default_rng(0)
    rows = rng.lognormal(size=(n_rows + 2000, n_columns))
    y = rows.sum(axis=1) + rng.normal(0, 0.5, len(rows))
    with pytest.warns(UserWarning, match="Without a ridge"):
        model = fit_regressor(rows[:n_rows], y[:n_rows], method=method, random_state=0)
    assert r2_score(y[n_rows:], model.predict(rows[n_rows:])) > 0.9


@pytest.mark.filterwarnings("ignore::fastelm.DriftWarning")
def test_a_plain_elm_stays_usable_past_the_training_range():
    rng = np.random.default_rng(0)
    rows = rng.lognormal(size=(5000, 3))
    y = rows.sum(axis=1) + rng.normal(0, 0.5, len(rows))
    model = fit_regressor(rows[:3000], y[:3000], method="elm", random_state=0)
    assert model.report.alphas[0] == 0
    assert r2_score(y[3000:], pickle.loads(pickle.dumps(model)).predict(rows[3000:])) > 0.8


def test_a_target_keeps_the_sign_that_it_always_had():
    counts = np.random.default_rng(0).poisson(5 * np.maximum(X[:, 0], 0))
    y, options = np.c_[counts, -counts, counts - 1], small("balanced") | {"updatable": True}
    model = pickle.loads(pickle.dumps(fit_regressor(X, y, **options)))
    for own in model, model.update(X, y):
        predicted = own.predict(NEW)
        assert predicted[:, 0].min() == predicted[:, 1].max() == 0 and predicted[:, 2].min() < -1
    assert model.assess(X, y).r2 == pytest.approx(r2_score(y, model.predict(X)))
    why = model.explain(NEW)
    assert_close((why.base + why.values.sum(axis=1))[:, 0].clip(0), model.predict(NEW)[:, 0], 1e-4)
    tested = fastelm.evaluate(X, counts, 2, task="regression", **options)
    assert tested.predictions["predicted"].min() == 0

    predicted = model.update(X, y - 1).predict(NEW)  # which takes only the first target past 0
    assert predicted[:, 0].min() < 0 and predicted[:, 1].max() <= 0
    assert fit_regressor(X, counts, **small("elm")).predict(NEW).min() < 0


def test_a_positive_trend_is_still_followed_past_its_range():
    days = np.arange(300.0)[:, None]
    model = fit_regressor(days, 100 + days[:, 0], random_state=0)
    assert model.predict([[-30], [330]]) == pytest.approx([70, 430], abs=20)


@pytest.mark.parametrize("n_odd", [1, 2, 3])
def test_a_value_that_few_rows_have_moves_little(n_odd):
    rows = np.c_[X, np.arange(300) < n_odd]
    model = fit_regressor(rows, Y[:, 0], random_state=0)
    usual, odd = (model.predict(np.c_[NEW, np.full(300, value)]) for value in (0, 1))
    assert np.abs(odd - usual).mean() <= (n_odd > 1) * 0.05 * usual.std()


def shops(n_rows, seed):
    """A target of a many-level column, a cross of two others and a number with gaps."""
    rng, effects = np.random.default_rng(seed), np.random.default_rng(9).normal(size=(3, 200))
    card, shop, day = (rng.integers(n, size=n_rows) for n in (200, 14, 14))
    amount = np.where(rng.random(n_rows) < 0.1, np.nan, rng.normal(size=n_rows))
    y = effects[0, card] + effects[1, 14 * shop + day] + np.nan_to_num(amount, nan=2)
    table = pd.DataFrame(dict(card=card.astype(str), shop=shop.astype(str), day=day, amount=amount))
    return table, y + rng.normal(0, 0.2, n_rows)


@pytest.mark.parametrize("max_rows", [None, 1500])
def test_categories_and_crosses_are_scored_by_the_target_over_all_rows(max_rows):
    model = fit_regressor(*shops(4000, 0), method="boosted", max_rows=max_rows, random_state=0)
    assert model.assess(*shops(1000, 1)).r2 > 0.88
    crosses = stored(model)["encoder"]["crosses"]
    assert [1, 2] in [sorted(factor["input"] for factor in own["factors"]) for own in crosses]


def test_noise_scores_as_noise_out_of_fold():
    table, y = shops(2000, 0)[0], np.random.default_rng(5).normal(size=2000)
    assert abs(fit_regressor(table, y, random_state=0).report.selection_scores.max()) < 0.02


def test_wide_sparse_input():
    rng = np.random.default_rng(0)
    words = sparse.random_array((3000, 700), density=0.02, random_state=rng, format="csr")
    y = words @ rng.normal(size=700)
    assert (
        fit_regressor(words[:2500], y[:2500], **small("boosted")).assess(words[2500:], y[2500:]).r2
        > 0.7
    )


def test_groups_and_copies_stay_on_one_side_of_a_fold():
    groups, y = np.arange(300) // 5, np.random.default_rng(0).normal(size=60).repeat(5)
    alike, options = X[::5].repeat(5, axis=0), dict(n_hidden=100, n_networks=2, random_state=0)

    def score(rows, **more):
        return fit_regressor(rows, y, **options, **more).report.selection_scores.max()

    assert score(alike + 1e-4 * X) > 0.9 and score(alike + 1e-4 * X, groups=groups) < 0.2
    assert score(alike) < 0.2
    with pytest.warns(UserWarning, match="Rows are repeated"):
        fastelm.evaluate(alike, y, task="regression", **small("elm"))


def test_merging_copies_keeps_the_mean_of_a_target_that_is_mostly_0():
    rng = np.random.default_rng(0)
    policies, claims = X.repeat(12, axis=0), (rng.random(3600) < 0.02) * rng.gamma(2, 500, 3600)
    model = fit_regressor(policies, claims, **small("balanced"))
    assert model.report.rows_used < 400
    assert model.predict(policies).mean() == pytest.approx(claims.mean())


def test_rows_that_repeat_by_nature_are_all_used():
    rng = np.random.default_rng(0)
    flags = rng.integers(2, size=(2000, 1)).repeat(8, axis=1) ^ (rng.random((2000, 8)) < 0.02)
    counts = rng.poisson(0.2 + flags[:, 0])
    model = fit_regressor(flags, counts, **small("balanced"))
    assert model.report.rows_used == 2000
    assert model.predict(flags).mean() == pytest.approx(counts.mean(), rel=0.01)  # none is below 0


def test_evaluate_equals_fitting_on_the_training_rows():
    weight, options = 1.0 + FOLDS[::-1], dict(small("balanced"), cv=TimeSeriesSplit(2))
    result = fastelm.evaluate(X, Y, FOLDS, task="regression", sample_weight=weight, **options)
    predicted = np.empty_like(Y)
    for (a, b), seed in zip(pairs(FOLDS), result.seeds, strict=True):
        model = fit_regressor(
            X[a], Y[a], sample_weight=weight[a], **options | {"random_state": seed}
        )
        predicted[b] = model.predict(X[b])
    assert_close(result.predictions["predicted"], predicted)
    assert result.r2 == pytest.approx(r2_score(Y, predicted, sample_weight=weight))
    assert result.r2s == pytest.approx([r2_score(Y[b], predicted[b]) for _, b in pairs(FOLDS)])
    both = fastelm.evaluate(
        X, Y[:, 0], 2, 2, task="regression", method=["elm", "kfold"], n_hidden=9
    )
    assert f"{both['elm'].r2:.4g}" in repr(both) and len(both.to_dict()["kfold"]["r2s"]) == 4
    assert "R² of each split" in repr(result)


def test_a_few_rows_are_enough_for_a_straight_trend():
    r2s = []
    for rng in map(np.random.default_rng, range(4)):
        rows = rng.normal(size=(1030, 10))
        y = rows.sum(axis=1) + rng.normal(0, 0.5, 1030)
        model = fit_regressor(rows[:30], y[:30], method="boosted", random_state=0)
        r2s.append(r2_score(y[30:], model.predict(rows[30:])))
    assert np.mean(r2s) > 0.75
