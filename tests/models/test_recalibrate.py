"""`Model.recalibrate`: the decision follows recent rows, and the networks stay."""

import io
import pickle
from functools import cache
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
from model_files import content, plain
from numpy.testing import assert_allclose, assert_array_equal
from samples import blobs, small

import fastelm

pytestmark = pytest.mark.filterwarnings("error")
# The rare class has become rarer, and harder to tell apart.
RECENT, LATER = (blobs((19_400, 600), separation=1.5, seed=seed) for seed in (1, 2))


@cache
def fitted(method="balanced", **options):
    return fastelm.fit(*blobs((1600, 400)), **small(method), **options)


def copies(model):
    model.save(file := io.BytesIO())
    return fastelm.load(io.BytesIO(file.getvalue())), pickle.loads(pickle.dumps(model))


@pytest.mark.parametrize("method", ["auto", "boosted", "balanced", "stratified", "kfold"])
def test_probabilities_follow_the_recent_prevalence(method):
    old = fitted(method)
    before, model = old.predict_proba(LATER[0], prior="observed"), old.recalibrate(*RECENT)
    assert before[:, 1].mean() > 0.06
    assert model.predict_proba(LATER[0], prior="observed")[:, 1].mean() == pytest.approx(0.03, 0.1)
    assert np.ptp(model.decision_function(LATER[0]) - old.decision_function(LATER[0])) < 1e-6
    assert_array_equal(old.predict_proba(LATER[0], prior="observed"), before)
    assert model.report.rows_recalibrated == 20_000


@pytest.mark.parametrize(
    ("name", "wanted"),
    [("recall", 0.8), ("precision", 0.4), ("false_positive_rate", 0.05), ("flag_rate", 0.1)],
)
def test_a_goal_is_met_again_whether_set_before_or_after(name, wanted):
    goal = {name: wanted}
    model = fitted().at_operating_point(**goal).recalibrate(*RECENT)
    assert getattr(model.assess(*RECENT), name) == pytest.approx(wanted, rel=0.02)
    assert getattr(model.assess(*LATER), name) == pytest.approx(wanted, rel=0.15)
    for again in fitted().recalibrate(*RECENT), *copies(fitted().recalibrate(*RECENT)):
        assert_array_equal(
            again.at_operating_point(**goal).predict(LATER[0]), model.predict(LATER[0])
        )
    for again in copies(fitted().at_operating_point(**goal)):
        assert_array_equal(again.recalibrate(*RECENT).predict(LATER[0]), model.predict(LATER[0]))


def test_costs_rest_on_the_new_probabilities():
    model = fitted().at_operating_point(costs=[[0, 1], [4, 0]]).recalibrate(*RECENT)
    chances = model.predict_proba(LATER[0], prior="observed")[:, 1]
    assert_array_equal(model.predict(LATER[0]), chances > 0.2)


def test_without_labels_it_serves_a_flag_rate():
    old = fitted().at_operating_point(flag_rate=0.1)
    assert old.predict(LATER[0]).mean() < 0.03
    first, second = old.recalibrate(RECENT[0]), fitted().recalibrate(RECENT[0])
    for model in (
        first,
        *copies(first),
        *(m.at_operating_point(flag_rate=0.1) for m in copies(second)),
    ):
        assert model.predict(RECENT[0]).mean() == pytest.approx(0.1, abs=2e-4)
        result = model.check(LATER[0])
        assert result.expected_flag_rate == pytest.approx(0.1, abs=2e-4) and result.score_psi < 0.01
    assert_array_equal(*(own.predict_proba(LATER[0], prior="observed") for own in (old, first)))
    with pytest.warns(UserWarning, match="label"):
        second.at_operating_point(recall=0.9)
    with pytest.raises(ValueError, match="set by recall, which needs labels"):
        fitted().at_operating_point(recall=0.9).recalibrate(RECENT[0])


def test_several_classes_with_labels_in_another_spelling():
    old = fastelm.fit(*blobs((900, 300, 400)), **small("balanced"))
    X, y = blobs((9000, 300, 700), seed=1)
    model = old.at_operating_point(recall=0.9, positive=2).recalibrate(X, y.astype(str))
    assert model.assess(X, y).recall == pytest.approx(0.9, abs=0.005)
    assert_allclose(model.predict_proba(X, prior="observed").mean(axis=0), [0.9, 0.03, 0.07], 0.05)


def test_weights_count_as_copies_and_dask_agrees():
    X, y = RECENT
    model = fitted().recalibrate(X, y, sample_weight=1 + 2 * y)
    assert model.predict_proba(LATER[0], prior="observed")[:, 1].mean() > 0.07
    lazy = fitted().recalibrate(da.from_array(X, chunks=(7000, 4)), da.from_array(y, chunks=7000))
    assert_allclose(lazy.predict_proba(X), fitted().recalibrate(X, y).predict_proba(X), atol=1e-6)


def test_many_rows_leave_a_small_model_that_still_meets_its_goal():
    X, y = blobs((290_000, 10_000), seed=3)
    model = fitted().recalibrate(X, y).at_operating_point(flag_rate=0.001)
    assert model.predict(X).sum() == pytest.approx(300, abs=3)
    assert len(plain(content(model))) < 2e6


def test_it_freshens_the_decision_of_an_updated_model():
    updated = fitted(updatable=True).update(*blobs((1600, 400), separation=1.5, seed=4))
    model = updated.recalibrate(*RECENT).at_operating_point(recall=0.8)
    assert model.updatable and model.assess(*RECENT).recall == pytest.approx(0.8, abs=0.005)
    with pytest.warns(UserWarning, match="stale.*Recalibrate"):
        stale = model.update(*LATER)
    for again in copies(stale):
        assert again.report.operating_point.startswith("stale")
        fresh = again.recalibrate(*RECENT)
        assert fresh.report.operating_point.startswith("recall >= 0.8")
        assert fresh.assess(*RECENT).recall == pytest.approx(0.8, abs=0.005)


def test_a_version_1_model_keeps_its_goal():
    old = fastelm.load(Path(__file__).parents[1] / "data" / "version-1-array.elm")
    X = np.random.default_rng(0).normal(size=(2000, 2))
    for again in copies(old.at_operating_point(flag_rate=0.4, positive=False)):
        assert again.recalibrate(X).predict(X).mean() == pytest.approx(0.6, abs=0.002)


def test_too_few_rows_of_a_class():
    X, y = RECENT
    with pytest.raises(ValueError, match="No row is of class 1"):
        fitted().recalibrate(X[y == 0], y[y == 0])
    with pytest.warns(UserWarning, match=r"Class 1 has only \d rows"):
        fitted().recalibrate(X[:200], y[:200])


def test_a_selection_of_rows_warns_and_keeps_the_positive_class():
    X, y = blobs((300, 400), seed=1)
    with pytest.warns(UserWarning, match="57.1% of these rows, against 20% before"):
        model = fitted().recalibrate(X, y)
    for again in model, *copies(model):
        assert again.assess(X, y).positive == 1
        assert "for class 1" in again.at_operating_point(recall=0.9).report.operating_point


def test_unlabelled_rows_hide_no_drift_until_they_place_the_threshold():
    X = RECENT[0][RECENT[0][:, 1] < 0]
    model = fitted().recalibrate(X)
    assert model.check(X).score_psi == fitted().check(X).score_psi > 0.25
    assert not model.at_operating_point(flag_rate=0.1).check(X).scores_drifted
