"""A regressor's intervals cover what they promise, and follow the size of the errors."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from samples import curves, further, small

import fastelm
from fastelm.sklearn import EnsembleELMRegressor


def noisy(n_rows, seed):
    """The noise grows with a column that doesn't move the mean."""
    X, rng = np.random.default_rng(seed).normal(size=(n_rows, 4)), np.random.default_rng(seed + 9)
    return X, 50 + 2 * X[:, 0] + np.exp(0.7 * X[:, 1]) * rng.normal(size=n_rows)


(X, Y), (NEW, TRUTH) = noisy(2000, 0), noisy(5000, 1)


def covers(ends, truth):
    return (ends[..., 0] <= truth) & (truth <= ends[..., 1])


@pytest.mark.parametrize(
    "options",
    [
        {},
        small("balanced"),
        small("kfold"),
        dict(loss="gamma"),
        dict(loss="quantile", quantile=0.8),
        *further(small("boosted"), small("elm"), dict(loss="poisson")),
    ],
    ids=str,
)
def test_any_regressor_covers_its_share_with_widths_that_vary(options):
    model = fastelm.fit_regressor(X, Y, **options | dict(random_state=0))
    for confidence in 0.5, 0.9:
        ends = model.predict_interval(NEW, confidence=confidence)
        assert covers(ends, TRUTH).mean() == pytest.approx(confidence, abs=0.04)
    calm, wild = NEW[:, 1] < -1, NEW[:, 1] > 1
    assert np.diff(ends[wild]).mean() > 2 * np.diff(ends[calm]).mean()
    assert covers(ends, TRUTH)[wild].mean() > 0.8


def test_several_targets_and_the_estimator():
    (old, y), (new, truth) = curves(1500), curves(2000, seed=1)
    ends = EnsembleELMRegressor(random_state=0).fit(old, y).predict_interval(new, confidence=0.8)
    assert_allclose(covers(ends, truth).mean(axis=0), 0.83, atol=0.06)


def test_totals_of_counts_stay_above_0_and_widen_with_exposure():
    rng = np.random.default_rng(0)
    years, new_years = (rng.choice([1.0, 16.0], len(own)) for own in (X, NEW))
    y, truth = (rng.poisson(5 * np.exp(a[:, 0] / 2) * b) for a, b in ((X, years), (NEW, new_years)))
    model = fastelm.fit_regressor(X, y, loss="poisson", exposure=years, random_state=0)
    ends = model.predict_interval(NEW, exposure=new_years)
    assert ends.min() >= 0
    for length in 1, 16:
        assert covers(ends, truth)[new_years == length].mean() == pytest.approx(0.9, abs=0.06)


def test_the_dearest_rows_are_covered():
    rng = np.random.default_rng(0)
    y, truth = (rng.gamma(3, np.exp(1.5 * own[:, 0])) for own in (X, NEW))
    ends = fastelm.fit_regressor(X, y, loss="gamma", random_state=0).predict_interval(NEW)
    for rows in NEW[:, 0] > 2, NEW[:, 0] < -1:
        assert covers(ends, truth)[rows].mean() == pytest.approx(0.88, abs=0.1)


def test_a_row_with_no_claim_is_covered():
    rng = np.random.default_rng(0)
    y, truth = (rng.gamma(rng.poisson(np.exp(own[:, 0] - 1)), 100) for own in (X, NEW))
    model = fastelm.fit_regressor(X, y, loss="tweedie", random_state=0)
    assert 0.88 < covers(model.predict_interval(NEW), truth).mean() < 0.97


def test_a_constant_has_no_width_and_few_rows_limit_the_confidence():
    model = fastelm.fit_regressor(X[:30], np.full(30, 7.0), random_state=0)
    assert_allclose(model.predict_interval(X[:30]), 7, atol=1e-5)
    with pytest.raises(ValueError, match=r"30 out-of-fold errors, .* at most 0\.9354, not 0\.99"):
        model.predict_interval(X[:30], confidence=0.99)
    with pytest.raises(ValueError, match="confidence"):
        model.predict_interval(X[:30], confidence=90)
