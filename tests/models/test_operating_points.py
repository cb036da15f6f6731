"""Goals at the edge of what the out-of-fold rows can support."""

import io
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from model_files import load_stored, stored
from numpy.testing import assert_allclose, assert_array_equal
from samples import blobs, further, small
from scipy.stats import beta, norm

import fastelm
from fastelm._fitted.intervals import rate_intervals

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.mark.parametrize("n_flagged", [1, 12, 45])
def test_few_rows_give_jeffreys_interval(n_flagged):
    margins, is_positive = n_flagged - np.arange(100) % 50 - 0.5, np.arange(100) < 50
    found = rate_intervals(margins, is_positive, np.full(100, 0.01), 50, 0, 0, None, False)[
        "recall"
    ]
    expected = beta.ppf([0.025, 0.975], n_flagged + 0.5, 50 - n_flagged + 0.5)
    assert_allclose(found, expected, atol=0.006)


def test_intervals_cover_the_true_rates_about_as_often_as_they_claim():
    rng, covered = np.random.default_rng(0), []
    recall, rate = norm.sf([-0.5, 1.5])
    flag_rate = 0.1 * recall + 0.9 * rate
    truth = np.array([recall, 0.1 * recall / flag_rate, rate, flag_rate])
    for _ in range(300):
        y, weight = rng.random(600) < 0.1, rng.uniform(0.5, 1.5, 600)
        margins = rng.normal(2 * y - 1.5)
        low, high = np.array(
            [*rate_intervals(margins, y, weight, y.sum(), 0, 0, None, False).values()]
        ).T
        covered.append((low <= truth) & (truth <= high))
    assert_allclose(np.mean(covered, axis=0), 0.95, atol=0.03)


@pytest.mark.parametrize("method", ["auto", *further("boosted", "balanced")])
@pytest.mark.parametrize("grouped", [False, True])
def test_an_extreme_cut_rests_on_more_rows_than_the_sample_has(method, grouped):
    X, y = blobs((300_000, 300), 3, 4.0)
    groups = np.arange(len(y)) // 50 if grouped else None
    model = fastelm.fit(X, y, groups=groups, max_rows=3000, **small(method))
    moved = model.at_operating_point(false_positive_rate=0.0002)
    X, y = blobs((1_000_000, 1000), 3, 4.0, seed=1)
    low, high = moved.report.intervals["false_positive_rate"]
    assert 0.0001 < low < high < 0.0004  # the sample alone would put no row beyond the cut
    assert 0.0001 < moved.predict(X)[y == 0].mean() < 0.0004


def test_a_tight_budget_holds_beside_a_scored_category():
    def table(y, rng):
        X = rng.standard_normal((len(y), 6))
        X[y, :3] *= 3.5
        return pd.DataFrame(X).assign(shop=pd.Categorical(rng.integers(0, 50, len(y))))

    y, rates = np.arange(60_000) < 120, []
    for rng in map(np.random.default_rng, range(4)):
        model = fastelm.fit(table(y, rng), y, random_state=0).at_operating_point(flag_rate=0.001)
        with pytest.warns(fastelm.DriftWarning):
            rare = model.predict(table(np.ones(10_000, bool), rng))
        common = model.predict(table(np.zeros(50_000, bool), rng))
        rates.append(0.002 * rare.mean() + 0.998 * common.mean())
    assert 0.0008 < np.mean(rates) < 0.00105


def test_a_goal_that_few_rows_support_warns():
    model = fastelm.fit(*blobs((500, 12)), random_state=0)
    with pytest.warns(UserWarning, match=r"Too few .* recall=0\.9: .* anywhere from 0\.[67]"):
        model.at_operating_point(recall=0.9)
    with pytest.warns(UserWarning, match="Too few .* false_positive_rate=0.002"):
        model.at_operating_point(false_positive_rate=0.002)
    model.at_operating_point(false_positive_rate=0.1)


def test_the_report_and_its_file_give_the_intervals():
    released = fastelm.load(Path(__file__).parents[1] / "data" / "version-1-array.elm")
    for model in fastelm.fit(*blobs((3000, 600)), random_state=0), released:
        assert model.report.intervals is None
        moved = model.at_operating_point(flag_rate=0.5)
        low, high = moved.report.intervals["flag_rate"]
        assert low < 0.5 < high and f"({low:.3g} to {high:.3g})" in str(moved.report)
        moved.save(file := io.BytesIO())
        for again in fastelm.load(io.BytesIO(file.getvalue())), pickle.loads(pickle.dumps(moved)):
            assert again.report.intervals == moved.report.intervals
            assert again.at_operating_point(flag_rate=0.5).report.intervals["flag_rate"][0] == low


def coin(n_rows, seed):
    rng = np.random.default_rng(seed)
    y = rng.random(n_rows) < 0.1
    return (rng.random((n_rows, 1)) < np.where(y, 0.7, 0.3)[:, None]) * 1.0, y


@pytest.mark.parametrize("method", ["auto", "balanced", "stratified"])
def test_a_goal_inside_a_tie_is_refused(method):
    model = fastelm.fit(*coin(4000, 0), **small(method))
    for goal in "false_positive_rate", "flag_rate":
        with pytest.raises(ValueError, match=rf"lowest reachable {goal} is 0\.[23]"):
            model.at_operating_point(**{goal: 0.2})


@pytest.mark.parametrize("max_rows", [None, 1500])
def test_goals_are_met_among_the_ties_of_scored_categories(max_rows):
    def draw(seed):
        rng = np.random.default_rng(seed)
        level = rng.integers(0, 40, 50_000)
        return pd.DataFrame({"c": level.astype(str)}), rng.random(50_000) < (level / 40) ** 4 / 4

    model, (X, _) = fastelm.fit(*draw(0), max_rows=max_rows, random_state=0), draw(1)
    for wanted in 0.04, 0.11, 0.21, 0.33:
        moved = model.at_operating_point(flag_rate=wanted)
        found, (low, high) = moved.predict(X).mean(), moved.report.intervals["flag_rate"]
        sampling_error = (wanted / (max_rows or 50_000)) ** 0.5
        assert found < wanted + 3 * sampling_error and low - 0.005 < found < high + 0.005


def test_an_older_models_ties_are_warned_of():
    document = stored(fastelm.fit(*coin(4000, 0), **small("balanced")))
    del document["profile"], document["averaged_away"]  # which format version 1 lacks
    older = load_stored(document)
    with pytest.warns(UserWarning, match="among tied scores"):
        older.at_operating_point(flag_rate=0.4)


def test_a_labelled_cost_matrix_is_aligned_by_its_labels():
    X, y = blobs((300, 200, 100))
    names = ["fault", "fraud", "ok"]
    model = fastelm.fit(X, np.array(names)[y], **small("balanced"))
    costs = pd.DataFrame([[0, 1, 2], [9, 0, 4], [30, 1, 0]], names, names)
    expected = model.at_operating_point(costs=costs.to_numpy()).predict(X)
    for same in costs.iloc[[2, 0, 1], ::-1], costs.reset_index(drop=True), pl.from_pandas(costs):
        assert_array_equal(model.at_operating_point(costs=same).predict(X), expected)
    with pytest.raises(ValueError, match="labels on only one axis"):
        model.at_operating_point(costs=costs.iloc[:, ::-1].reset_index(drop=True))
    with pytest.raises(ValueError, match="but the classes are 'fault', 'fraud', 'ok'"):
        model.at_operating_point(costs=costs.rename(index={"ok": "fine"}))
    with pytest.warns(UserWarning, match="read by position"):
        model.at_operating_point(costs=costs.add_prefix("as ").add_prefix("is ", axis=0))


def test_cost_labels_match_classes_that_are_numbers():
    X, y = blobs()
    model = fastelm.fit(X, y, **small("balanced"))
    costs = pd.DataFrame([[0, 20], [1, 0]], [1, 0], ["1", "0"])
    assert (
        "[[0.0, 1.0], [20.0, 0.0]]" in model.at_operating_point(costs=costs).report.operating_point
    )
