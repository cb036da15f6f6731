"""Combinations of columns that are scored as one category."""

import numpy as np
import pandas as pd
import pytest
from model_files import stored
from samples import shop_table

import fastelm


def crossed_inputs(model):
    crosses = stored(model)["encoder"].get("crosses", ())
    return [[factor["input"] for factor in cross["factors"]] for cross in crosses]


def test_a_cross_is_found_and_learnt():
    model, (table, y) = fastelm.fit(*shop_table(), random_state=0), shop_table(seed=1)
    assert crossed_inputs(model)[0] == [0, 1]
    assert fastelm.gmean(y, model.predict(table)) > 0.96
    np.testing.assert_array_equal(model.predict(table.iloc[:, ::-1]), model.predict(table))


def test_unseen_and_missing_values_in_a_cross():
    model = fastelm.fit(*shop_table(), random_state=0)
    table = pd.DataFrame({"shop": ["new", None, "s1"], "day": [1, 99, np.nan], "age": 0.0})
    assert model.predict(table.assign(amount=0.99)).tolist() == [1, 1, 1]
    assert np.isfinite(model.predict_proba(table.assign(amount=0.5))).all()


def test_three_columns_of_an_array_are_crossed_in_steps():
    rng = np.random.default_rng(0)
    X = rng.integers(0, 8, (20_000, 5))
    odds = rng.normal(0, 1.5, (8, 8))[X[:, 0], X[:, 2]]
    odds += rng.normal(0, 1.5, (8, 8, 8))[X[:, 0], X[:, 2], X[:, 3]]
    model = fastelm.fit(X, odds + rng.logistic(size=20_000) > 2, random_state=0)
    assert crossed_inputs(model) == [[0, 2], [0, 2, 3]]


@pytest.mark.parametrize("seed", range(4))
def test_effects_that_only_add_up_get_no_cross(seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 15, (6000, 8))
    odds = rng.normal(0, 0.5, (8, 15))[np.arange(8), X].sum(axis=1)
    table = pd.DataFrame(X.astype(str), columns=list("abcdefgh"))
    assert not crossed_inputs(
        fastelm.fit(table, odds + rng.logistic(size=6000) > 2, random_state=0)
    )


def test_cells_are_tallied_over_all_the_rows():
    table, y = shop_table(12_000)
    whole, sampled = (fastelm.fit(table, y, max_rows=n, random_state=0) for n in (None, 3000))
    size = 2 * stored(whole)["encoder"]["crosses"][0]["n_cells"]
    np.testing.assert_allclose(
        *(stored(m)["encoder"]["cross_scores"][:size] for m in (sampled, whole))
    )
