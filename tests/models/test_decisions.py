"""Probabilities and operating points."""

import numpy as np
import pytest
from samples import blobs
from scipy.special import expit

import fastelm

SMALL = dict(n_hidden=24, n_networks=3, random_state=0)
NEW_X, NEW_Y = blobs((45_000, 5_000), seed=1)


@pytest.fixture(scope="module")
def model():
    return fastelm.fit(*blobs((9000, 1000)), **SMALL)


@pytest.fixture(scope="module")
def multiclass():
    return fastelm.fit(*blobs((3000, 1500, 500)), **SMALL)


def assert_argmax_is_prediction(model, X):
    probabilities = model.predict_proba(X, prior="decision")
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    np.testing.assert_array_equal(probabilities.argmax(axis=1), model.predict(X))


@pytest.mark.parametrize("method", ["balanced", "stratified"])
@pytest.mark.parametrize("combine", ["best", "mean", "vote", "weighted"])
@pytest.mark.parametrize("counts", [(160, 40), (100, 60, 40)])
def test_argmax_of_probabilities_is_the_prediction(method, combine, counts):
    options = dict(SMALL, n_networks=4, method=method, combine=combine)
    model = fastelm.fit(*blobs(counts, separation=1), **options)
    costs = np.arange(1, len(counts) + 1)[:, None] * (1 - np.eye(len(counts)))
    for moved in (
        model,
        model.at_operating_point(recall=0.9),
        model.at_operating_point(costs=costs),
    ):
        assert_argmax_is_prediction(moved, NEW_X[:2000] * 2)


def test_argmax_holds_at_the_boundary_itself(model):
    low, high = np.zeros(4), np.array([0, 5.0, 0, 0])
    for _ in range(70):
        middle = (low + high) / 2
        low, high = (low, middle) if model.predict([middle])[0] else (middle, high)
        assert_argmax_is_prediction(model, [middle])


def test_observed_probabilities_at_one_percent_prevalence():
    model = fastelm.fit(*blobs((19_800, 200)), **SMALL)
    X, y = blobs((49_500, 500), seed=1)
    observed = model.predict_proba(X)[:, 1]
    assert observed.mean() == pytest.approx(0.01, abs=0.0015)
    bayes = expit(2 * X[:, 1] - 2 + np.log(1 / 99))
    assert np.mean((observed - y) ** 2) < 1.08 * np.mean((bayes - y) ** 2)
    assert model.predict_proba(X, prior="decision")[:, 1].mean() > 0.1


def test_observed_probabilities_of_three_classes(multiclass):
    X, _ = blobs((6000, 3000, 1000), seed=1)
    means = multiclass.predict_proba(X, prior="observed").mean(axis=0)
    np.testing.assert_allclose(means, [0.6, 0.3, 0.1], atol=0.015)


@pytest.mark.parametrize("positive", [None, 0])
def test_goals_are_met_on_new_rows(model, positive):
    code = 1 if positive is None else positive
    truth = code == NEW_Y
    goals = {
        "recall": (0.95, lambda flagged: flagged[truth].mean(), 0.02),
        "precision": (0.7 if code else 0.98, lambda flagged: truth[flagged].mean(), 0.04),
        "false_positive_rate": (0.05, lambda flagged: flagged[~truth].mean(), 0.02),
        "flag_rate": (0.03 if code else 0.93, np.mean, 0.005),
    }
    before = model.predict(NEW_X)
    for goal, (wanted, measure, slack) in goals.items():
        moved = model.at_operating_point(**{goal: wanted}, positive=positive)
        assert measure(moved.predict(NEW_X) == code) == pytest.approx(wanted, abs=slack)
        assert goal in moved.report.operating_point
        np.testing.assert_array_equal(
            moved.predict_proba(NEW_X[:9], prior="observed"),
            model.predict_proba(NEW_X[:9], prior="observed"),
        )
    np.testing.assert_array_equal(model.predict(NEW_X), before)


def test_a_goal_replaces_the_one_before(model, multiclass):
    for start in (model, multiclass):
        direct = start.at_operating_point(recall=0.8)
        chained = start.at_operating_point(flag_rate=0.01).at_operating_point(recall=0.8)
        np.testing.assert_array_equal(chained.predict(NEW_X), direct.predict(NEW_X))


def test_recall_of_one_class_among_three(multiclass):
    X, y = blobs((6000, 3000, 1000), seed=1)
    predicted = multiclass.at_operating_point(recall=0.95, positive=1).predict(X)
    assert (predicted[y == 1] == 1).mean() == pytest.approx(0.95, abs=0.02)


def test_costs_choose_the_least_expected_cost(model, multiclass):
    matrices = [[[0, 1], [3, -1]], [[0, 1, 1], [2, 0, 5], [30, 10, 0]]]
    for start, costs in zip((model, multiclass), matrices, strict=True):
        expected = (start.predict_proba(NEW_X, prior="observed") @ costs).argmin(axis=1)
        np.testing.assert_array_equal(
            start.at_operating_point(costs=costs).predict(NEW_X), expected
        )
        assert (expected != start.predict(NEW_X)).any()
    assert model.at_operating_point(costs=[[0, 0], [1, 0]]).predict(NEW_X).all()


def test_an_unreachable_goal_says_what_can_be_reached():
    y = np.arange(200) % 4 == 0
    blind = fastelm.fit(np.ones((200, 2)), y, cv=np.arange(200) // 100, **SMALL)
    with pytest.raises(ValueError, match=r"highest reachable precision is 0\.25"):
        blind.at_operating_point(precision=0.9)
    with pytest.raises(ValueError, match="lowest reachable flag_rate is"):
        blind.at_operating_point(flag_rate=0.001)


@pytest.mark.parametrize(
    ("goal", "message"),
    [
        ({}, "exactly one"),
        (dict(recall=0.5, precision=0.5), "exactly one"),
        (dict(recall=90), "at most 1"),
        (dict(recall=0.9, positive="x"), "not one of the classes"),
        (dict(costs=[1, 2]), "2 × 2 matrix"),
        (dict(costs=[[1, 0], [0, 1]]), "no mistake may cost less"),
    ],
)
def test_bad_goals(model, goal, message):
    with pytest.raises(ValueError, match=message):
        model.at_operating_point(**goal)
