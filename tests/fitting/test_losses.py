"""Counts, amounts and quantiles, with exposure."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import small
from scipy.stats import norm
from sklearn import metrics
from tuning import with_rules

import fastelm
from fastelm.sklearn import EnsembleELMRegressor

POWERS = dict(poisson=1, tweedie=1.5, gamma=2)


def policies(n_rows, seed):
    """With each row's true rate, and its total for each loss."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=[*"abc"])
    X["years"], rate = rng.uniform(0.1, 2, n_rows), np.exp(X["a"] + 1.5 * (X["b"] > 0.5) - 1)
    counts = rng.poisson(mean := (rate * X["years"]).to_numpy())
    amounts = dict(tweedie=rng.gamma(2 * counts, 0.5), gamma=rng.gamma(3, mean / 3))
    return X, rate.to_numpy(), amounts | dict(poisson=counts)


(X, _, Y), (NEW, RATE, TRUTH) = policies(4000, 0), policies(3000, 1)


@pytest.fixture(scope="module", params=POWERS)
def fitted(request):
    loss = request.param
    return fastelm.fit_regressor(X, Y[loss], loss=loss, exposure="years", random_state=0), loss


def log_error(rates):
    return np.abs(np.log(rates.clip(1e-3) / RATE)).mean()


def test_it_finds_the_low_rates_that_squared_error_misses(fitted):
    (model, loss), rates = fitted, fitted[0].predict(NEW)
    squared = fastelm.fit_regressor(X, Y[loss], exposure="years", random_state=0)
    assert log_error(rates) < min(0.25, 0.7 * log_error(squared.predict(NEW)))
    assert model.predict(X, exposure="years").sum() == pytest.approx(Y[loss].sum(), rel=0.01)
    cheapest = rates.argsort()[:300]
    assert rates[cheapest].mean() == pytest.approx(RATE[cheapest].mean(), rel=0.3)


def test_exposure_multiplies_and_is_no_feature(fitted):
    model, years = fitted[0], NEW["years"].to_numpy()
    rates = model.predict(NEW.drop(columns="years"))
    assert_array_equal(model.predict(NEW, exposure="years"), rates * years)
    assert_array_equal(model.predict(NEW, exposure=years), rates * years)
    assert list(model.importances) == [*"abc"]


def test_reasons_add_up_to_the_log_of_the_rate(fitted):
    why = fitted[0].explain(NEW[:50])
    assert why.scale == "log"
    assert_allclose(np.exp(why.base + why.values.sum(axis=1)), fitted[0].predict(NEW[:50]), 1e-4)


def test_deviance_and_deciles(fitted):
    (model, loss), weight = fitted, np.arange(3000) % 3
    result = model.assess(NEW, TRUTH[loss], exposure="years", sample_weight=weight)
    pair, weight = (TRUTH[loss] / NEW["years"], model.predict(NEW)), weight * NEW["years"]
    given = dict(sample_weight=weight, power=POWERS[loss])
    assert result.deviance == pytest.approx(metrics.mean_tweedie_deviance(*pair, **given))
    assert result.deviance_explained == pytest.approx(metrics.d2_tweedie_score(*pair, **given))
    low, high = result.intervals["deviance_explained"]
    assert result.deviance_explained - 0.1 < low < result.deviance_explained < high
    rows = pd.DataFrame(dict(y=pair[0] * weight, p=pair[1] * weight, w=weight)).iloc[
        pair[1].argsort()
    ]
    sums = rows.groupby((9.9999 * rows["w"].cumsum() / weight.sum()).astype(int)).sum()
    assert_allclose(result.deciles["predicted"], sums["p"] / sums["w"], rtol=0.02)
    assert_allclose(result.deciles["actual"], sums["y"] / sums["w"], rtol=0.1)
    assert result.deciles["rows"].sum() == 2000 and "decile" in repr(result).lower()
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["loss"].startswith(loss)


def test_a_rate_is_not_compared_with_totals(fitted):
    with pytest.raises(ValueError, match="fitted with exposure"):
        fitted[0].assess(NEW, TRUTH[fitted[1]])


@pytest.mark.parametrize("unit", [1e-6, 1e9])
def test_units_do_not_matter(unit):
    def rates(scale):
        options = dict(loss="tweedie", exposure=X["years"] * scale, random_state=0)
        return fastelm.fit_regressor(X[[*"abc"]], Y["tweedie"] * scale**2, **options).predict(NEW)

    assert np.abs(np.log(rates(unit) / unit / rates(1))).mean() < 0.1


@pytest.mark.parametrize("loss", POWERS)
def test_a_wild_value_gives_no_wild_price(loss):
    y = np.where(np.arange(4000) == 7, 300 * Y[loss].mean(), Y[loss])
    model = fastelm.fit_regressor(X, y, loss=loss, exposure="years", random_state=0)
    assert log_error(model.predict(NEW)) < 0.4
    wild = model.predict(NEW[:4].assign(a=[1e3, 1e12, 1e300, -1e300]))
    assert (wild > 0).all() and wild.max() <= 4 * (y / X["years"]).max()


@pytest.mark.parametrize("column", ["levels", "numbers"])
def test_a_column_with_a_long_tail_gives_no_wild_price(column):
    rng = np.random.default_rng(4)
    zips, sizes = rng.integers(1500, size=16_000), rng.lognormal(0, 1, 1500)
    rows = pd.DataFrame({"x": np.char.add("z", zips.astype(str))})
    rows = rows if column == "levels" else pd.DataFrame({"x": sizes[zips] ** 1.6})
    y = rng.gamma(2, sizes[zips])
    model = fastelm.fit_regressor(rows[:6000], y[:6000], loss="gamma", random_state=0)
    assert model.assess(rows[6000:], y[6000:]).r2 > 0.25
    assert model.predict(rows[6000:]).sum() == pytest.approx(y[6000:].sum(), rel=0.05)


def test_a_low_quantile_of_a_long_tail():
    y, truth = (np.exp(own["a"] + 2 * own["c"]) for own in (X, NEW))
    model = fastelm.fit_regressor(X[["a"]], y, loss="quantile", quantile=0.1, random_state=0)
    assert np.mean(model.predict(NEW) == 0) < 0.1
    assert model.assess(NEW, truth).share_below == pytest.approx(0.1, abs=0.02)


@pytest.mark.parametrize("route", ["ample", "sampled"])
@pytest.mark.parametrize("loss", ["tweedie", "quantile"])
def test_rules_keep_the_level(monkeypatch, route, loss):
    with_rules(monkeypatch, route)
    options = dict(quantile=0.8) if loss == "quantile" else {}
    model = fastelm.fit_regressor(X, Y["gamma"], loss=loss, **options, random_state=0)
    predicted = model.predict(NEW)
    assert model.report.n_rules
    if loss == "quantile":
        assert np.mean(TRUTH["gamma"] <= predicted) == pytest.approx(0.8, abs=0.04)
    else:
        assert predicted.sum() == pytest.approx(RATE @ NEW["years"], rel=0.08)


@pytest.mark.parametrize("share", [0.05, 0.5, 0.9])
def test_a_quantile_follows_the_spread(share):
    def draw(rows, seed):
        centre, spread = 100 + 3 * rows["a"], np.exp(rows["b"] / 2)
        noise = np.random.default_rng(seed).normal(size=len(rows))
        return centre + spread * noise, centre + spread * norm.ppf(share)

    (y, _), (truth, best) = draw(X, 2), draw(NEW, 3)
    model = fastelm.fit_regressor(X, y, loss="quantile", quantile=share, random_state=0)
    result, predicted = model.assess(NEW, truth), model.predict(NEW)
    assert result.share_below == pytest.approx(np.mean(truth <= predicted))
    assert result.share_below == pytest.approx(share, abs=0.025)
    assert result.deviance == pytest.approx(
        metrics.mean_pinball_loss(truth, predicted, alpha=share)
    )
    assert result.deviance < 1.15 * metrics.mean_pinball_loss(truth, best, alpha=share)


def test_several_targets_and_few_rows():
    both = np.c_[Y["poisson"], 1000 * Y["tweedie"]]
    model = fastelm.fit_regressor(X, both, loss="tweedie", exposure="years", random_state=0)
    assert max(map(log_error, model.predict(NEW).T / [[1], [1000]])) < 0.3
    for loss in "poisson", "quantile":
        tiny = fastelm.fit_regressor(X[:12], np.arange(12) == 3, loss=loss, random_state=0)
        assert 0 <= tiny.predict(X[:50]).min() <= tiny.predict(X[:50]).max() <= 1


def test_evaluate_and_the_estimator():
    options = dict(loss="poisson", random_state=0)
    result = fastelm.evaluate(X, Y["poisson"], 2, task="regression", exposure="years", **options)
    model = fastelm.fit_regressor(X, Y["poisson"], exposure="years", **options)
    on_new = model.assess(NEW, TRUTH["poisson"], exposure="years").deviance_explained
    assert result.deviance_explained == pytest.approx(on_new, abs=0.08)
    estimator = EnsembleELMRegressor(**options).fit(X[[*"abc"]], Y["poisson"], exposure=X["years"])
    with pytest.raises(ValueError, match="can't be compared with totals"):
        estimator.score(NEW, TRUTH["poisson"])
    totals = estimator.predict(NEW[[*"abc"]], exposure=NEW["years"])
    assert_allclose(totals, model.predict(NEW, exposure="years"))
    score = estimator.score(NEW, TRUTH["poisson"], exposure=NEW["years"])
    assert score == metrics.r2_score(TRUTH["poisson"], totals)


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (Y["poisson"] - 1, dict(loss="poisson"), "holds -1 .* needs values of 0 or more"),
        (Y["poisson"], dict(loss="gamma"), "For zeros, use 'tweedie'"),
        (0 * Y["poisson"], dict(loss="tweedie"), "is 0 in every row"),
        (Y["gamma"], dict(loss="huber"), "loss"),
        (Y["gamma"], dict(loss="tweedie", tweedie_power=2.5), "tweedie_power"),
        (Y["gamma"], dict(loss="poisson", tweedie_power=1.2), "no meaning"),
        (Y["gamma"], dict(quantile=0.9), "no meaning"),
        (Y["gamma"], dict(loss="quantile", quantile=90), "quantile"),
        (Y["gamma"], dict(loss="quantile", exposure="years"), "only a mean"),
        (Y["gamma"], dict(loss="gamma") | small("balanced"), "flat networks"),
        (Y["gamma"], dict(exposure="years", updatable=True), "can't be updatable"),
        (Y["gamma"], dict(exposure="yrs"), "yrs"),
        (Y["gamma"], dict(exposure=X["a"]), "exposure"),
        (Y["gamma"], dict(exposure=np.ones(5)), "exposure"),
        (Y["gamma"], dict(exposure=X["years"].where(X["a"] < 2)), "exposure"),
        (Y["gamma"], dict(exposure=X["years"] * (X["a"] < 2)), "exposure"),
    ],
)
def test_bad_input_names_its_cause(y, options, message):
    with pytest.raises(ValueError, match=message):
        fastelm.fit_regressor(X, y, **options)
