"""`Model.assess`, and the same measures in `evaluate`, against scikit-learn's."""

import json
import warnings
from functools import cache

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import blobs, shop_table, small
from sklearn import metrics

import fastelm

pytestmark = pytest.mark.filterwarnings("error")
TABLE, LABELS = shop_table(1500, seed=1)
WHEN = pd.Timestamp("2024-01-01 12:00") + pd.to_timedelta(np.arange(1500) % 200, unit="D")


@cache
def blob_model(n_classes=2):
    return fastelm.fit(*blobs((900, 100, 150)[:n_classes]), **small("balanced"))


@cache
def shop_model():
    return fastelm.fit(*shop_table(1500), **small("balanced"))


def expected_measures(model, X, y, positive, weight=None):
    weighted, n = dict(sample_weight=weight), len(model.classes)
    predicted, scores = model.predict(X), model.decision_function(X)
    wanted, flagged = y == positive, predicted == positive
    truth, chances = y[:, None] == model.classes, model.predict_proba(X, prior="observed")
    ranked = (wanted, scores if positive else -scores) if n == 2 else (truth, chances)
    precision = metrics.precision_score(wanted, flagged, **weighted)
    each = zip(*(np.atleast_2d(own.T) for own in ranked), strict=True)
    roc_curves = [metrics.roc_curve(*own, **weighted) for own in each]
    return {
        "gini": 2 * metrics.roc_auc_score(*ranked, **weighted) - 1,
        "ks": np.mean([np.abs(recall - rate).max() for rate, recall, _ in roc_curves]),
        "log_loss": metrics.log_loss(y, chances, **weighted),
        "gmean": metrics.recall_score(y, predicted, average=None, **weighted).prod() ** (1 / n),
        "precision": precision,
        "recall": metrics.recall_score(wanted, flagged, **weighted),
        "false_positive_rate": 1 - metrics.recall_score(~wanted, ~flagged, **weighted),
        "alerts": (flagged if weight is None else flagged * weight).sum(),
        "flag_rate": np.average(flagged, weights=weight),
        "lift": precision / np.average(wanted, weights=weight),
        "average_precision": metrics.average_precision_score(*ranked, **weighted),
        "roc_auc": metrics.roc_auc_score(*ranked, **weighted),
        "brier": np.average(((chances - truth) ** 2).sum(axis=1), None, weight) / (1 + (n == 2)),
    }


def assert_measures(result, expected, rel=1e-6):
    assert {name: getattr(result, name) for name in expected} == pytest.approx(expected, rel=rel)
    for name, (low, high) in result.intervals.items():
        assert low <= getattr(result, name) <= high and low < high


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(("n_classes", "positive"), [(2, None), (2, 0), (3, None), (3, 2)])
def test_the_measures_are_those_of_scikit_learn(n_classes, positive, is_weighted):
    model, (X, y) = blob_model(n_classes), blobs((700, 80, 120)[:n_classes], seed=1)
    weight = np.random.default_rng(0).integers(0, 4, len(y)) / 2 if is_weighted else None
    result = model.assess(X, y, positive=positive, sample_weight=weight)
    assert result.positive == (1 if positive is None else positive)
    assert_measures(result, expected_measures(model, X, y, result.positive, weight))
    expected = metrics.confusion_matrix(y, model.predict(X), sample_weight=weight)
    assert_allclose(result.confusion_matrix, expected)
    assert json.loads(json.dumps(result.to_dict()))["lift"] == result.lift
    assert ("over the classes" in repr(result)) == (n_classes > 2)
    assert ("weighted" in repr(result)) == is_weighted


@pytest.mark.parametrize("seed", range(12))
def test_the_areas_are_exact_however_tied_the_scores(seed):
    model, (X, _) = blob_model(), blobs((200, 200), seed=seed)
    rng, X = np.random.default_rng(seed), X.round(seed % 4 - 1) if seed % 4 else np.sign(X)
    y = (rng.random(400) < [0.03, 0.5, 0.95][seed % 3]) * 1
    weight = rng.integers(1, 5, 400) / 3
    with warnings.catch_warnings(action="ignore"):  # such rows have drifted
        result, scores = model.assess(X, y, sample_weight=weight), model.decision_function(X)
    given = dict(y_true=y, y_score=scores, sample_weight=weight)
    assert result.roc_auc == pytest.approx(metrics.roc_auc_score(**given))
    assert result.average_precision == pytest.approx(metrics.average_precision_score(**given))


def test_it_measures_at_the_operating_point_and_for_its_class():
    model, (X, y) = blob_model(3).at_operating_point(recall=0.95, positive=2), blobs((500,) * 3)
    with pytest.warns(fastelm.DriftWarning, match="Column 0"):
        model.assess(X * [1000, 1, 1, 1], y)
    X, y = blobs((700, 80, 120), seed=1)
    assert_measures(model.assess(X, y), expected_measures(model, X, y, 2))


def test_intervals_hold_the_true_value_about_as_often_as_they_say():
    model, (X, y) = blob_model(), blobs((45_000, 5_000), seed=1)
    truth, names = model.assess(X, y), ["gmean", "precision", "average_precision", "brier"]
    batches = [model.assess(X[k::100], y[k::100]) for k in range(100)]
    for name in names:
        low, high = np.transpose([batch.intervals[name] for batch in batches])
        assert 0.88 <= np.mean((low <= getattr(truth, name)) & (getattr(truth, name) <= high)) < 1


def test_streamed_rows_keep_exact_counts_and_nearly_exact_areas(monkeypatch):
    model, (X, y) = blob_model(), blobs((90_000, 10_000), seed=1)
    expected, exact = expected_measures(model, X, y, 1), model.assess(X, y)
    monkeypatch.setattr("fastelm._review.classes._MOST_ROWS", 20_000)
    result = model.assess(X, y)
    assert result.roc_auc != exact.roc_auc and result.n_rows == 100_000
    assert_measures(result, expected, rel=1e-4)
    assert result.alerts == expected["alerts"]


@pytest.mark.parametrize(("stored", "given"), [(["0", "1"], [0, 1]), ([0, 1], ["0", "1.0"])])
def test_labels_match_by_their_spelling(stored, given):
    X, y = blobs()
    model = fastelm.fit(X, np.array(stored)[y], **small("balanced"))
    expected = model.assess(X, np.array(stored)[y]).to_dict()
    assert model.assess(X, np.array(given)[y], positive=given[1]).to_dict() == expected
    assert model.assess(X, y.astype(float)).to_dict() == expected


def test_segments_are_assessed_as_if_alone():
    model, X = shop_model(), TABLE.assign(area=np.array(["b", None, "a"])[np.arange(1500) % 3])
    result = model.assess(X, LABELS, by="area")
    assert list(result.segments) == ["a", "b", None] and "(missing)" in repr(result)
    for first, key in enumerate(["b", None, "a"]):
        assert (
            result.segments[key].to_dict() == model.assess(X[first::3], LABELS[first::3]).to_dict()
        )
    for rows, by in (pl.from_pandas(X), "area"), (TABLE, X["area"]), (X.to_dict("records"), "area"):
        assert model.assess(rows, LABELS, by).to_dict() == result.to_dict()


@pytest.mark.parametrize(
    ("period", "first_two", "n_rows"),
    [
        ("day", ["2024-01-01", "2024-01-02"], 8),
        ("week", ["2024-01-01", "2024-01-08"], 56),
        ("month", ["2024-01", "2024-02"], 248),
        ("quarter", ["2024-Q1", "2024-Q2"], 728),
        ("year", ["2024"], 1500),
    ],
)
def test_dates_are_grouped_by_period_on_their_own_clock(period, first_two, n_rows):
    for when in [WHEN.tz_localize("Pacific/Auckland"), WHEN, WHEN.date][: 3 if n_rows > 99 else 1]:
        segments = (
            shop_model().assess(TABLE.assign(when=when), LABELS, "when", period=period).segments
        )
        assert list(segments)[:2] == first_two and segments[first_two[0]].n_rows == n_rows


def test_what_one_class_leaves_undefined_is_nan():
    with pytest.warns(UserWarning, match="No row is of class 1"):
        result = shop_model().assess(TABLE[LABELS == 0], LABELS[LABELS == 0])
    assert np.isnan([result.recall, result.gmean, result.roc_auc, result.lift]).all()
    assert 0 < result.false_positive_rate < 0.5 and result.to_dict()["recall"] is None


def test_dask_input_gives_the_same_measures():
    X = TABLE.assign(when=WHEN, label=LABELS)
    lazy, options = dd.from_pandas(X, npartitions=4), dict(by="when", period="quarter")
    result, expected = (shop_model().assess(own, own["label"], **options) for own in (lazy, X))
    for own, other in (
        (result, expected),
        (result.segments["2024-Q2"], expected.segments["2024-Q2"]),
    ):
        assert_measures(own, {name: getattr(other, name) for name in other.intervals})
    X, y = blobs(seed=1)
    result = blob_model().assess(da.from_array(X, chunks=((0, 70, 130), 2)), da.from_array(y, 90))
    assert_measures(result, expected_measures(blob_model(), X, y, 1))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (dict(y=LABELS + 1), "2"),
        (dict(y=LABELS[1:]), "1,?499"),
        (dict(y=np.where(LABELS, np.nan, 0)), "missing|NaN"),
        (dict(y=None), "y"),
        (dict(X=TABLE[:0], y=LABELS[:0]), "no rows"),
        (dict(by="area"), "'area', which is no column"),
        (dict(by=[1, 2]), "by"),
        (dict(by="shop", period="month"), "needs dates"),
        (dict(by=WHEN, period="fortnight"), "period"),
        (dict(period="month"), "needs dates"),
        (dict(positive="fraud"), "positive"),
        (dict(sample_weight=0 * LABELS), "zero"),
    ],
)
def test_bad_input_names_its_cause(change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        shop_model().assess(**{"X": TABLE, "y": LABELS} | change)


def test_too_many_segments_are_refused():
    X, y = blobs((10_000, 1_000))
    with pytest.raises(ValueError, match="11,000 different values, and the limit is 10,000"):
        blob_model().assess(X, y, X[:, 0])


def test_evaluate_gives_the_measures_of_its_own_predictions():
    X, y = blobs((1500, 300))
    point, options = {"flag_rate": 0.1}, small("balanced")
    result = fastelm.evaluate(X, y, 3, 2, operating_point=point, **options)
    found = result.predictions
    truth, flagged = y[found["row"]], found["predicted"] == 1
    assert_array_equal(np.bincount(found["row"]), 2)
    assert_array_equal(flagged, found["score"] > 0)
    assert result.flag_rate == pytest.approx(flagged.mean()) and 0.08 < result.flag_rate < 0.12
    assert result.alerts == pytest.approx(flagged.sum() / 2)
    assert result.precision == pytest.approx(truth[flagged].mean())
    assert result.brier == pytest.approx(
        metrics.brier_score_loss(truth, found["probabilities"][:, 1])
    )
    once = fastelm.evaluate(X, y, 3, operating_point=point, **options)
    widths = [np.ptp(own.intervals["precision"]) for own in (once, result)]
    assert widths[1] == pytest.approx(widths[0], rel=0.2)  # the same rows again add no certainty


def test_evaluate_takes_dask_input():
    lazy = dd.from_pandas(TABLE.assign(label=LABELS), npartitions=3)
    result = fastelm.evaluate(lazy.drop(columns="label"), lazy["label"], 2, **small("balanced"))
    expected = fastelm.evaluate(TABLE, LABELS, 2, **small("balanced"))
    assert_array_equal(result.predictions["row"], expected.predictions["row"])
    assert_allclose(result.predictions["score"], expected.predictions["score"], atol=1e-5)


def test_a_column_of_segments_from_any_library():
    when = pd.Series(pd.date_range("2024-01-31 22:00", periods=1500, freq="min", tz="Etc/GMT+5"))
    local = when.dt.tz_localize(None)
    text = local.astype(str)
    for by in (
        pl.from_pandas(when),
        pa.chunked_array([when]),
        local.dt.to_period("h"),
        text,
        [*text],
    ):
        segments = shop_model().assess(TABLE, LABELS, by, period="month").segments
        assert [own.n_rows for own in segments.values()] == [120, 1380]
    order = ["low", "mid", "high"]
    band = pd.cut(TABLE["age"], 3, labels=order)
    for X, by in (TABLE, band), (TABLE.assign(band=band), "band"), (TABLE.join(band.rename(7)), 7):
        assert list(shop_model().assess(X, LABELS, by).segments) == [*order, None]
    assert list(shop_model().assess(TABLE, LABELS, pl.Series([1, None] * 750)).segments) == [
        1,
        None,
    ]
    with pytest.raises(TypeError, match="lazy table"):
        shop_model().assess(pl.from_pandas(TABLE).lazy(), LABELS, "shop")


def test_no_operating_point_moves_the_areas_of_an_evaluation():
    X, y = blobs((400, 100, 150))
    options = small("balanced") | dict(method=["balanced", "elm"])
    plain = fastelm.evaluate(X, y, 2, **options)["elm"]
    moved = fastelm.evaluate(X, y, 2, operating_point={"flag_rate": 0.5}, **options)
    assert moved["elm"].roc_auc == plain.roc_auc and moved["elm"].flag_rate > 2 * plain.flag_rate
    assert "share flagged" in repr(moved)
