"""Repeated and oversampled rows."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from samples import blobs, shop_table, small
from scipy.sparse import csr_array

import fastelm
from fastelm._data.row_identity import row_hashes
from fastelm._data.tables import as_features

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
X, Y = blobs((270, 30), 10, 1.6)
NEW_X, NEW_Y = blobs((2000, 2000), 10, 1.6, seed=1)


def recall_at_goal(model):
    with warnings.catch_warnings(action="ignore"):  # 30 rows are few for any goal
        return model.at_operating_point(recall=0.9, positive=1).predict(NEW_X)[NEW_Y == 1].mean()


@pytest.mark.parametrize("method", ["auto", "boosted", "balanced"])
@pytest.mark.parametrize("form", [np.asarray, csr_array, pd.DataFrame])
def test_repeated_rows_give_the_model_of_the_distinct_ones(method, form):
    rows = np.tile(np.arange(300), 5)
    model, expected = (fastelm.fit(form(X[own]), Y[own], **small(method)) for own in (rows, ...))
    assert_allclose(model.predict_proba(form(X)), expected.predict_proba(form(X)), atol=1e-6)
    assert (model.report.class_counts.tolist(), model.report.rows_used) == ([1350, 150], 300)


def test_repeated_rows_of_a_table_with_categories_and_gaps():
    table, y = shop_table(600)
    model = fastelm.fit(pd.concat([table] * 3), np.tile(y, 3), random_state=0)
    expected = fastelm.fit(table, y, random_state=0)
    assert_allclose(model.predict_proba(table), expected.predict_proba(table), atol=1e-6)


@pytest.mark.parametrize("n_chosen, n_extra", [(30, 240), (30, 400), (2, 200)])
def test_an_oversampled_class_counts_in_full_and_flatters_no_goal(n_chosen, n_extra):
    extra = np.random.default_rng(0).choice(np.flatnonzero(Y)[:n_chosen], n_extra)
    rows = np.append(np.arange(300), extra)
    with pytest.warns(UserWarning, match=f"oversampled: its {30 + n_extra} rows are copies of 30"):
        model = fastelm.fit(X[rows], Y[rows], random_state=0)
    assert model.report.rows_used == 300
    # Two rows that make up most of a class are most of its recall too.
    assert n_chosen == 2 or recall_at_goal(model) > 0.75
    assert model.predict_proba(X[rows])[:, 1].mean() == pytest.approx(Y[rows].mean(), rel=0.25)


def test_oversampling_keeps_its_effect_under_given_class_weights():
    rows = np.arange(300).repeat(np.where(Y, 9, 1))
    with pytest.warns(UserWarning, match="oversampled"):
        model = fastelm.fit(X[rows], Y[rows], class_weight={}, **small("balanced"))
    assert model.predict_proba(NEW_X, prior="observed")[:, 1].mean() == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("evenly", [False, True])
def test_copies_are_found_among_discrete_columns(evenly):
    (data, y), (new, new_y) = blobs((2850, 150), 5, 1.6), blobs((2000, 2000), 5, 1.6, seed=1)
    data, new = (own.round().clip(-2, 2) + 3 for own in (data, new))
    extra = np.random.default_rng(0).choice(np.flatnonzero(y), 2700)
    rows = np.append(np.arange(3000), np.arange(3000) if evenly else extra)
    with warnings.catch_warnings(action="ignore"):
        model = fastelm.fit(data[rows], y[rows], random_state=0)
    assert model.report.rows_used <= 3000
    assert model.at_operating_point(recall=0.9).predict(new)[new_y == 1].mean() > 0.8


def test_copies_in_a_thinly_sampled_class_leave_the_prevalence_right():
    data, y = blobs((30_000, 300), 6)
    rows = np.arange(len(y)).repeat(np.random.default_rng(0).integers(1, 6, len(y)))
    with pytest.warns(UserWarning, match="repeated or oversampled"):
        model = fastelm.fit(data[rows], y[rows], max_rows=4000, **small("balanced"))
    assert model.predict_proba(data, prior="observed")[:, 1].mean() == pytest.approx(
        0.01, abs=0.002
    )


def test_evaluate_warns_unless_groups_keep_copies_together():
    rows = np.arange(300).repeat(3)
    with pytest.warns(UserWarning, match="test rows have copies in training.*groups"):
        fastelm.evaluate(X[rows], Y[rows], **small("balanced"))
    fastelm.evaluate(X[rows], Y[rows], groups=rows, **small("balanced"))


@pytest.mark.parametrize("options", [dict(method="stratified"), dict(cv=np.arange(900) % 5)])
def test_published_and_supplied_folds_are_kept_with_a_warning(options):
    rows = np.arange(300).repeat(3)
    with pytest.warns(UserWarning, match="copies on both sides of a fold"):
        assert fastelm.fit(X[rows], Y[rows], **options).report.rows_used == 900


@pytest.mark.parametrize("noise", [0, 0.05])
@pytest.mark.parametrize("one_hot", [False, True])
def test_rows_that_are_equal_by_chance_are_all_used(noise, one_hot):
    rng = np.random.default_rng(0)
    levels = rng.integers(0, 6 if one_hot else 2, (3000, 3))
    truth = levels.sum(axis=1) >= (11 if one_hot else 3)
    data = np.eye(6)[levels].reshape(3000, -1) if one_hot else levels
    y = truth ^ (rng.random(3000) < noise)
    model = fastelm.fit(data, y, random_state=0)
    assert model.report.rows_used == 3000 and fastelm.gmean(truth, model.predict(data)) > 0.97
    fastelm.evaluate(data, y, 2, **small("balanced"))


@pytest.mark.parametrize("seed", range(4))
def test_rows_hash_alike_exactly_when_they_are_equal(seed):
    rng = np.random.default_rng(seed)
    data = rng.choice([0, -0.0, 1, -1, 2, 0.5, np.nan, -np.nan], (20_000, 4))
    kinds = np.unique(np.nan_to_num(data + 0, nan=9), axis=0, return_inverse=True)[1].ravel()
    table = pd.DataFrame(data + 0).astype({0: "category", 1: "string"})
    for form in data, data.astype(np.float32), csr_array(data), table:
        hashes = row_hashes(as_features(form)).tolist()
        assert len(set(hashes)) == len(set(zip(hashes, kinds, strict=True))) == kinds.max() + 1
