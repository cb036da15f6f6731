"""Combinations of columns that are scored as one category."""

import numpy as np
import pandas as pd
import pytest
from model_files import stored
from samples import bursts, shop_table
from sklearn.metrics import average_precision_score, roc_auc_score

import fastelm

BOOSTED = dict(method="boosted", random_state=0)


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
    assert crossed_inputs(model)[:2] == [[0, 2], [0, 2, 3]]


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


@pytest.fixture(scope="module")
def of_bursts():
    """With crosses, and without."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("fastelm._columns.encoding.find_crosses", lambda *_: [])
        plain = fastelm.fit(*bursts(), random_state=0)
    return fastelm.fit(*bursts(), random_state=0), plain


def test_a_number_that_is_rough_gets_fine_bins(of_bursts):
    table, y = bursts(seed=1)
    crossed, plain = (average_precision_score(y, m.decision_function(table)) for m in of_bursts)
    assert any(1 in inputs for inputs in crossed_inputs(of_bursts[0]))
    assert crossed > plain + 0.02


def test_rows_that_are_all_in_unknown_cells_are_scored_by_their_other_columns(of_bursts):
    table, y = bursts(seed=1, first_day=500)
    crossed, plain = (roc_auc_score(y, m.decision_function(table)) for m in of_bursts)
    assert crossed > plain - 0.02
    assert of_bursts[0].predict_proba(table)[:, 1].mean() == pytest.approx(y.mean(), rel=0.5)


@pytest.mark.parametrize("cv", [None, 2])
def test_rows_in_unknown_cells_are_not_taken_for_the_lone_training_rows(cv):
    (table, y), (later, truth) = bursts(), bursts(seed=1, first_day=500)
    table.loc[:399, "seconds"], y[:400] = np.arange(400) * 86_400.0 + 7, 0
    flags = fastelm.fit(table, y, cv=cv, random_state=0).predict(later)
    assert flags[truth == 1].mean() > 0.35


def test_a_budget_of_alerts_holds_with_a_cross():
    new, tables = shop_table(10_000, seed=99)[0], (shop_table(seed=seed) for seed in range(8))
    models = (fastelm.fit(*own, random_state=0).at_operating_point(flag_rate=0.1) for own in tables)
    assert np.mean([own.predict(new) for own in models]) == pytest.approx(0.1, abs=0.02)


def test_later_values_of_a_finely_cut_number_do_not_take_its_last_cell():
    table, y = bursts()
    y[table["seconds"].nlargest(20).index] = 1
    model = fastelm.fit(table[["seconds", "amount"]], y, random_state=0)
    first = (encoder := stored(model)["encoder"])["crosses"][0]
    ((factor,), cells) = first["factors"], encoder["cross_cells"][: first["n_cells"]]
    assert factor["n_edges"] > 500 and cells.min() > 0 and cells.max() < factor["n_edges"]


def test_two_columns_of_many_levels_are_crossed():
    rng = np.random.default_rng(0)
    cards, shops = rng.integers(0, 500, (2, 2500))
    pair, odds = rng.integers(0, 2500, 30_000), rng.normal(0, 2.5, 2500)
    table = pd.DataFrame(dict(card=cards[pair], shop=shops[pair])).astype("category")
    table["amount"], y = rng.normal(size=30_000), odds[pair] + rng.logistic(size=30_000) > 2
    model = fastelm.fit(table[:20_000], y[:20_000], random_state=0)
    assert crossed_inputs(model)[0] == [0, 1]
    assert roc_auc_score(y[20_000:], model.decision_function(table[20_000:])) > 0.82


@pytest.mark.parametrize("seed", range(3))
def test_a_smooth_interaction_is_left_to_the_gates(seed):
    rng = np.random.default_rng(seed)
    X = np.c_[rng.integers(0, 40, (8000, 2)), rng.normal(size=8000)]
    odds = (X[:, 0] - 20) * ((X[:, 1] - 20) / 100 + X[:, 2] / 10)
    assert not crossed_inputs(fastelm.fit(X, odds + rng.logistic(size=8000) > 1, random_state=0))


def test_a_target_is_crossed_only_with_a_category():
    table, y = shop_table()
    assert crossed_inputs(fastelm.fit_regressor(table, y, **BOOSTED))[0] == [0, 1]
    numbers = table.assign(shop=table["shop"].str[1:].astype(int))
    assert not crossed_inputs(fastelm.fit_regressor(numbers, y, **BOOSTED))


def test_an_additive_model_has_no_fine_bins():
    table, y = bursts()
    groups = [[name] for name in table]
    assert not crossed_inputs(fastelm.fit(table, y, interaction_constraints=groups, **BOOSTED))


def test_fine_bins_are_explained(of_bursts):
    model, rows = of_bursts[0], bursts(200, seed=1)[0]
    why = model.explain(rows)
    scores = model.decision_function(rows)
    np.testing.assert_allclose(why.base + why.values.sum(axis=1), scores, atol=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_a_rough_number_does_not_crowd_out_a_real_cross(seed):
    rng = np.random.default_rng(seed)
    code, (a, b) = rng.integers(0, 300, 9000), rng.integers(0, 15, (2, 9000))
    odds = rng.normal(0, 3, 300)[code] + rng.normal(0, 0.8, (15, 15))[a, b]
    X, y = np.c_[code, a, b, rng.normal(size=(9000, 6))], odds + rng.logistic(size=9000) > 0
    assert crossed_inputs(fastelm.fit(X, y, **BOOSTED))[:2] == [[0], [1, 2]]
