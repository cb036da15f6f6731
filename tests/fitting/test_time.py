"""Rows that come later: with `time=`, and with a date column alone."""

import io

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import TimeSeriesSplit

import fastelm
from fastelm.sklearn import EnsembleELMClassifier, EnsembleELMRegressor

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
START = pd.Timestamp("2023-01-01")


def stormy(n_rows=8000, n_days=200, seed=0):
    """Each day has its own luck, and customers come for about ten days. Weekends stay risky."""
    rng = np.random.default_rng(seed)
    day = np.sort(rng.integers(n_days, size=n_rows))
    customer = day + rng.integers(10, size=n_rows)
    X = pd.DataFrame({"when": START + pd.to_timedelta(day, "D"), "x": rng.normal(size=n_rows)})
    luck = rng.normal(size=n_days)[day] + rng.normal(size=n_days + 10)[customer]
    y = rng.random(n_rows) < expit(X.x + 1.5 * (X.when.dt.day_of_week > 4) + luck - 4)
    return X.assign(customer=[f"c{n}" for n in customer]), y.to_numpy()


X, Y = stormy()
EARLY, LATE = slice(6000), slice(6000, None)
WAYS = {
    "default": {},
    "time": dict(time="when"),
    "splitter": dict(cv=TimeSeriesSplit(5)),
    "groups": dict(groups=X.when.dt.day_of_year[EARLY] // 10),
}


@pytest.mark.parametrize("way", [*WAYS, "shuffled"])
def test_a_budget_and_the_order_hold_on_later_rows(way):
    rows = np.random.default_rng(0).permutation(6000) if way == "shuffled" else np.arange(6000)
    model = fastelm.fit(X.iloc[rows], Y[rows], random_state=0, **WAYS.get(way, {}))
    assert 0.025 < model.at_operating_point(flag_rate=0.05).predict(X[LATE]).mean() < 0.08
    best = roc_auc_score(Y[LATE], (X.x + 1.5 * (X.when.dt.day_of_week > 4))[LATE])
    assert roc_auc_score(Y[LATE], model.decision_function(X[LATE])) > best - 0.03


def test_intervals_allow_for_the_next_period_and_are_saved():
    fitted = fastelm.fit(X[EARLY], Y[EARLY], time="when", random_state=0)
    fitted.save(file := io.BytesIO())
    model, again = (
        own.at_operating_point(flag_rate=0.05)
        for own in (fitted, fastelm.load(io.BytesIO(file.getvalue())))
    )
    assert model.report.intervals == again.report.intervals
    assert "next period" in model.report.operating_point
    result = model.assess(X[LATE], Y[LATE])
    for name, (low, high) in model.report.intervals.items():
        assert low < getattr(result, name) < high
    recent = model.recalibrate(X[EARLY], Y[EARLY]).report
    assert "next period" not in recent.operating_point
    assert np.ptp(model.report.intervals["precision"]) > 1.5 * np.ptp(recent.intervals["precision"])


def test_the_threshold_follows_a_rising_risk():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"step": np.arange(9000), "x": rng.normal(size=9000)})
    y = rng.random(9000) < expit(table.x + table.step / 3000 - 4.5)
    model = fastelm.fit(table[:8000], y[:8000], time="step", random_state=0)
    assert 0.03 < model.at_operating_point(flag_rate=0.05).predict(table[8000:]).mean() < 0.09


def test_every_form_of_time_gives_one_model():
    rows, y, options = X[:1500], Y[:1500], dict(method="boosted", random_state=0)
    expected = fastelm.fit(rows, y, time="when", **options).decision_function(rows)
    text, lazy = rows.when.dt.strftime("%d/%m/%Y"), dd.from_pandas(rows, 3)
    forms = [
        (rows, rows.when.dt.tz_localize("Asia/Tokyo")),
        (rows, rows.when.dt.date.tolist()),
        (rows, rows.when.dt.day_of_year.to_numpy()),
        (rows, text),
        (rows.assign(when=text), "when"),
        (pl.from_pandas(rows), "when"),
        (lazy, "when"),
        (lazy, lazy["when"]),
    ]
    for table, time in forms:
        model = fastelm.fit(table, y, time=time, **options)
        np.testing.assert_allclose(model.decision_function(rows), expected, atol=1e-6)
    for estimator in (
        EnsembleELMClassifier(time="when", **options).fit(rows, y),
        EnsembleELMClassifier(**options).fit(rows, y, time=rows.when),
    ):
        np.testing.assert_array_equal(estimator.decision_function(rows), expected)


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_evaluate_tests_each_period_by_the_earlier_ones(task):
    rows = np.random.default_rng(0).permutation(2000)
    table, options = X.iloc[rows], dict(method="boosted", task=task, random_state=0)
    tested = fastelm.evaluate(table, Y[rows] * 1, 3, time="when", **options).predictions
    spans = table.when.iloc[tested["row"]].groupby(tested["split"]).agg(["min", "max"])
    assert len(spans) == 3 and (spans["min"].iloc[1:].to_numpy() > spans["max"].iloc[:-1]).all()
    assert (table.when < spans["min"][0]).sum() + len(tested["row"]) == 2000


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (X, dict(time="paid"), "time is 'paid', but the columns of X are 'when'"),
        (X[["x"]].to_numpy(), dict(time="when"), "X has no column names"),
        (X, dict(time="customer"), "must hold dates or numbers, not text such as 'c"),
        (X, dict(time=X.when.where(X.index != 7)), "time has no value at row 7"),
        (X, dict(time=X.when.dt.time), "times of day"),
        (X, dict(time=[1, 2]), "time has 2"),
        (X, dict(time=X.when[::-1]), "X and time have the same index in different orders"),
        (X, dict(time=np.ones(8000)), "can't be split forward in time"),
        (X, dict(time="when", groups=X.customer), "time and groups can't both"),
        (X, dict(time="when", cv=TimeSeriesSplit()), "cv can only be their number"),
    ],
)
def test_a_bad_time_is_named(table, options, message):
    with pytest.raises(ValueError, match=message):
        fastelm.fit(table, Y, **options)


@pytest.mark.parametrize("time", [None, "day"])
def test_a_year_of_growth_is_no_season(time):
    rng, day = np.random.default_rng(0), np.arange(3930) // 10
    table = pd.DataFrame({"day": START + pd.to_timedelta(day, "D"), "x": rng.normal(size=3930)})
    y = 100 + 0.2 * day + 10 * (table.day.dt.day_of_week > 4) + 5 * table.x + rng.normal(0, 2, 3930)
    model = EnsembleELMRegressor(time=time, random_state=0).fit(table[:3650], y[:3650])
    assert np.sqrt(np.mean((model.predict(table[3650:]) - y[3650:]) ** 2)) < 3.5


@pytest.mark.parametrize(
    "is_risky",
    [lambda when: when.dt.month == 12, lambda when: when.dt.day >= 28],
    ids=["season", "pay day"],
)
def test_a_cycle_that_has_come_round_is_learnt(is_risky):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"when": START + pd.to_timedelta(np.arange(4 * 1460) // 4, "D")})
    y = rng.random(len(table)) < np.where(is_risky(table.when), 0.4, 0.03)
    model = fastelm.fit(table[:4380], y[:4380], random_state=0)
    assert roc_auc_score(is_risky(table.when)[4380:], model.decision_function(table[4380:])) > 0.97


def test_a_second_year_that_agrees_is_a_season():
    day = np.arange(730 * 4) // 4
    table = pd.DataFrame({"when": START + pd.to_timedelta(day, "D")})
    y = 10 * np.cos(day * 2 * np.pi / 365) + np.random.default_rng(0).normal(size=len(day))
    model = fastelm.fit_regressor(table[:2200], y[:2200], random_state=0)
    assert np.sqrt(np.mean((model.predict(table[2200:]) - y[2200:]) ** 2)) < 4  # 7 for the mean


def test_the_wait_between_two_dates_is_learnt_and_saved():
    wait = np.random.default_rng(0).integers(20, size=8000)
    table = X[["when"]].assign(shipped=X.when + pd.to_timedelta(wait, "D"))
    y = (wait > 15) ^ (np.random.default_rng(1).random(8000) < 0.02)
    fastelm.fit(table[EARLY], y[EARLY], random_state=0).save(file := io.BytesIO())
    model = fastelm.load(io.BytesIO(file.getvalue()))
    assert fastelm.gmean(wait[LATE] > 15, model.predict(table[LATE])) > 0.98


@pytest.mark.parametrize("other", ["constant", "expiry", "placeholder"])
def test_other_dates_dont_hide_the_clock(other):
    rng = np.random.default_rng(0)
    table = {
        "constant": X.assign(exported=START + pd.Timedelta(days=900)),
        "expiry": X.assign(expiry=START + pd.to_timedelta(rng.integers(400, 1500, 8000), "D")),
        "placeholder": X.assign(when=X.when.where(rng.random(8000) > 0.06, "1900-01-01")),
    }[other]
    rows = rng.permutation(6000)
    model = fastelm.fit(table.iloc[rows], Y[rows], random_state=0)
    assert 0.025 < model.at_operating_point(flag_rate=0.05).predict(table[LATE]).mean() < 0.08


def test_a_risk_that_has_risen_stays_in_the_chances_and_keeps_its_class():
    rng, step = np.random.default_rng(0), np.arange(7000)
    table = pd.DataFrame({"step": step, "x": rng.normal(size=7000)})
    y = rng.random(7000) < expit(table.x + np.where(step > 2500, 0.6, -2))
    model = fastelm.fit(table[:6000], y[:6000], time="step", random_state=0)
    assert model.predict_proba(table[6000:])[:, 1].mean() == pytest.approx(y[6000:].mean(), 0.15)
    assert model.at_operating_point(flag_rate=0.05).predict(table[6000:]).mean() < 0.15


def test_a_late_class_and_a_weightless_row_cost_no_splits():
    y, weight = np.append(Y[:2999], 2), np.arange(3000) > 0
    time = X.when[:3000].dt.to_period("D").where(weight)
    model = fastelm.fit(X[:3000], y, time=time, sample_weight=weight, random_state=0)
    assert model.report.fold_scores.shape[1] == 5


@pytest.mark.parametrize("years", [6, 60])
@pytest.mark.parametrize("with_clock", [False, True])
def test_a_date_of_birth_stays_useful(years, with_clock):
    rng = np.random.default_rng(0)
    age = rng.random(4000)
    table = pd.DataFrame({"born": START - pd.to_timedelta((age * years * 365).round(), "D")})
    table = table.assign(paid=X.when[:4000]) if with_clock else table
    y = rng.random(4000) < expit(-1 - 4 * age)
    model = fastelm.fit(table[:3000], y[:3000], random_state=0)
    best = roc_auc_score(y[3000:], -age[3000:])
    assert roc_auc_score(y[3000:], model.decision_function(table[3000:])) > best - 0.02


def test_an_interval_reaches_a_period_without_false_alarms():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"day": np.arange(3000) // 10, "x": rng.normal(size=3000)})
    model = fastelm.fit(table, table.x + rng.normal(0, 0.3, 3000) > 1.2, time="day", random_state=0)
    intervals = model.at_operating_point(flag_rate=0.02).report.intervals
    assert intervals["precision"][1] == 1 and intervals["false_positive_rate"][0] == 0
