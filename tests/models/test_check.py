"""`Model.check`: each column's rates and stability index, and the scores'."""

import json
import pickle
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import twins
from samples import blobs, shop_table, small

import fastelm

pytestmark = pytest.mark.filterwarnings("error")
TRAINING, NEW = shop_table(3000), shop_table(4000, seed=1)[0]


@pytest.fixture(scope="module")
def model():
    return fastelm.fit(*TRAINING, **small("auto")).at_operating_point(flag_rate=0.1)


@pytest.mark.parametrize("size", [1, 30, 400, 4000])
def test_rows_like_the_training_rows_are_steady(model, size):
    result = model.check(NEW[:size])
    assert not result.has_drifted and result.n_rows == size
    assert result.flag_rate == pytest.approx(model.predict(NEW[:size]).mean())
    assert result.expected_flag_rate == pytest.approx(0.1, abs=0.01)
    assert list(result.columns) == list(NEW) and "0 of 4 columns have moved" in repr(result)


@pytest.mark.parametrize("power", [1.0, 1.3, 2.0])
def test_the_index_of_a_number_is_the_usual_one(model, power):
    result = model.check(NEW.assign(amount=NEW["amount"] ** power))
    expected = twins.stability_index(TRAINING[0]["amount"], NEW["amount"] ** power)
    assert result.columns["amount"]["psi"] == pytest.approx(expected, abs=0.002, rel=0.02)
    assert result.drifted == ["amount"] * bool(expected > 0.1)


def test_the_index_of_a_category_is_over_its_levels(model):
    rows = pd.concat([NEW, NEW[NEW["shop"] < "s2"]])
    old, new = (own["shop"].value_counts(normalize=True) for own in (TRAINING[0], rows))
    result = model.check(rows)
    assert result.columns["shop"]["psi"] == pytest.approx(
        ((new - old) * np.log(new / old)).sum(), 0.02
    )
    assert result.drifted == ["shop"]


def test_each_rate_is_the_share_of_such_rows(model):
    rows = NEW.copy()
    rows.loc[:399, "shop"], rows.loc[400:599, "shop"], rows.loc[:199, "amount"] = "new", None, 1e6
    result = model.check(rows)
    shop, amount, age = (result.columns[name] for name in ("shop", "amount", "age"))
    assert (shop["unseen"], shop["missing"], shop["out_of_range"]) == (0.1, 0.05, 0)
    assert 0.05 <= amount["out_of_range"] < 0.06 and amount["training_out_of_range"] < 0.01
    assert amount["missing"] == amount["unseen"] == 0
    assert age["missing"] == pytest.approx(NEW["age"].isna().mean())
    assert age["training_missing"] == pytest.approx(TRAINING[0]["age"].isna().mean())
    assert result.drifted == ["shop", "amount"]
    assert json.loads(json.dumps(result.to_dict()))["columns"]["shop"]["unseen"] == 0.1
    lazy = model.check(dd.from_pandas(rows, npartitions=3))
    assert lazy.columns == result.columns and lazy.score_psi == pytest.approx(result.score_psi)


def test_the_scores_move_with_the_rare_class(model):
    is_flagged = model.predict(NEW) == 1
    result = model.check(pd.concat([NEW, *[NEW[is_flagged]] * 6]))
    assert result.scores_drifted and result.score_psi > 0.25 and result.flag_rate > 0.35


def test_later_dates_are_no_drift_but_missing_ones_are():
    X, y = TRAINING
    when = pd.Series(pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(3000), unit="h"))
    model, later = (
        fastelm.fit(X.assign(when=when), y, **small("balanced")),
        when + pd.Timedelta("125D"),
    )
    assert model.check(X.assign(when=later)).drifted == []
    assert model.check(X.assign(when=later.where(X["amount"] > 0.5))).drifted == ["when"]


def test_arrays_and_several_classes():
    model, (X, _) = (
        fastelm.fit(*blobs((900, 200, 100)), **small("balanced")),
        blobs((900, 200, 100), seed=1),
    )
    assert model.check(X).drifted == [] and not model.check(X).scores_drifted
    result = model.check(X + np.array([0, 0, 1.5, 0]))
    assert result.drifted == [2] and result.scores_drifted


def test_wide_sparse_input_has_only_scores_to_check():
    X = sp.random(600, 6000, density=0.003, random_state=np.random.default_rng(0), format="csr")
    result = fastelm.fit(X, np.arange(600) % 5 == 0, **small("balanced")).check(X)
    assert result.columns == {} and result.score_psi >= 0


def test_a_version_1_model_says_what_it_cannot_know():
    model = fastelm.load(Path(__file__).parents[1] / "data" / "version-1-array.elm")
    with pytest.warns(UserWarning, match="profile"):
        result = model.check(blobs(n_features=2)[0])
    assert np.isnan(result.columns[0]["psi"]) and result.score_psi >= 0 and repr(result)


def test_lost_times_of_day_are_drift_but_one_mornings_rows_are_not():
    when = pd.Series(pd.date_range("2024-01-01", periods=3000, freq="37min"))
    X = TRAINING[0].assign(when=when)
    model = fastelm.fit(X, when.dt.hour < 3, **small("balanced"))
    assert model.check(X.assign(when=when.dt.normalize())).drifted == ["when"]
    assert (
        model.check(X.assign(when=pd.date_range("2024-05", periods=3000, freq="s"))).drifted == []
    )


def test_a_column_that_was_empty_is_not_read():
    model = fastelm.fit(TRAINING[0].assign(note=None), TRAINING[1], **small("balanced"))
    note = model.check(NEW.assign(note="text")).columns["note"]
    assert np.isnan([note["missing"], note["psi"]]).all() and note["training_missing"] == 1


def test_it_says_when_weights_or_an_update_make_the_comparison_unfair():
    X, y = TRAINING
    model = fastelm.fit(X, y, sample_weight=X["amount"], updatable=True, **small("balanced"))
    with pytest.warns(UserWarning, match="fitted on weighted rows"):
        assert pickle.loads(pickle.dumps(model)).check(X).drifted == ["amount"]
    updated = fastelm.fit(X, y, updatable=True, **small("balanced")).update(X, y)
    with pytest.warns(UserWarning, match="out of date"):
        updated.check(NEW)
    assert not updated.recalibrate(X, y).check(NEW).scores_drifted


@pytest.mark.parametrize("goal", [dict(flag_rate=0.02), dict(recall=0.1)])
@pytest.mark.parametrize(("n_alerts", "has_moved"), [(1, True), (170, False), (450, True)])
def test_the_alerts_can_move_while_the_deciles_stay(goal, n_alerts, has_moved):
    model = fastelm.fit(*blobs((3200, 800)), **small("balanced")).at_operating_point(**goal)
    X = blobs((24_000, 6000), seed=1)[0]
    is_flagged = model.predict(X) == 1
    rows = np.vstack([X[is_flagged][:n_alerts], X[~is_flagged][: 8000 - n_alerts]])
    result = model.check(rows)
    assert result.flag_rate == n_alerts / 8000 and not result.scores_drifted
    assert result.alerts_drifted == result.to_dict()["has_drifted"] == has_moved
    assert ("The alerts have moved" in repr(result)) == ("steady" not in repr(result)) == has_moved
    assert not model.check(X[~is_flagged][:100]).alerts_drifted  # too few rows to tell


def test_a_warning_and_a_check_give_one_share_for_training():
    X, y = TRAINING
    model = fastelm.fit(X, y, **small("balanced"))
    rows = NEW.assign(amount=3 * NEW["amount"])
    share = model.check(rows).columns["amount"]["training_out_of_range"]
    with pytest.warns(fastelm.DriftWarning, match=f"against {100 * share:g}% in training"):
        model.predict(rows)
