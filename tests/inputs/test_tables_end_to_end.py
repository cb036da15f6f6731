"""Tables, gaps and sparse matrices, through the public functions alone."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

import fastelm

SMALL = {"n_hidden": 48, "n_networks": 3, "random_state": 0}
CONVERTERS = {"pandas": pd.DataFrame.copy, "polars": pl.from_pandas, "arrow": pa.table}
each_library = pytest.mark.parametrize("convert", CONVERTERS.values(), ids=CONVERTERS)


def messy(n_rows=1500, seed=0):
    """Fraud needs a text column and a boolean together, or a gap in a nullable integer."""
    rng = np.random.default_rng(seed)

    def with_gaps(values, dtype):
        return pd.Series(values, dtype=dtype).mask(rng.random(n_rows) < 0.05)

    table = pd.DataFrame(
        {
            "channel": with_gaps(rng.choice(["shop", "web", "téléphone"], n_rows), "string"),
            "amount": with_gaps(rng.lognormal(3, 1, n_rows), float),
            "abroad": with_gaps(rng.random(n_rows) < 0.25, "boolean"),
            "age": with_gaps(rng.integers(18, 90, n_rows), "Int64"),
            "tier": with_gaps(rng.choice(["gold", "plain"], n_rows), "category"),
            "constant": 1,
            "empty": np.nan,
        }
    )
    risky = ((table["channel"] == "web") & table["abroad"]).fillna(False) | table["age"].isna()
    return table, np.where(risky, "fraud", "genuine")


def reloaded(model, folder):
    model.save(folder / "model")
    return fastelm.load(folder / "model")


@pytest.fixture(scope="module")
def model():
    return fastelm.fit(*messy(), **SMALL)


@each_library
def test_every_library_gives_the_same_saved_model(convert, model, tmp_path):
    (table, y), (new, new_y) = messy(), messy(seed=1)
    loaded = reloaded(fastelm.fit(convert(table), y, **SMALL), tmp_path)
    assert loaded.feature_names == tuple(table.columns)
    assert fastelm.gmean(new_y, loaded.predict(convert(new))) > 0.9
    for rows in new, convert(new):
        np.testing.assert_array_equal(loaded.predict_proba(rows), model.predict_proba(new))


@each_library
def test_evaluate_takes_a_table_and_its_own_label_column(convert):
    table, y = messy()
    labels = convert(pd.DataFrame({"y": y}))["y"]
    result = fastelm.evaluate(convert(table), labels, outer_cv=3, **SMALL)
    assert result.gmean > 0.9
    assert result.confusion_matrix.sum(axis=1).tolist() == [sum(y == "fraud"), sum(y != "fraud")]


def test_the_callers_table_is_unchanged_and_its_index_is_ignored(model):
    table, y = messy()
    table.index = np.arange(len(y))[::-1] // 2
    before = table.copy()
    scores = fastelm.fit(table, pd.Series(y), **SMALL).decision_function(table)
    np.testing.assert_array_equal(scores, model.decision_function(messy()[0]))
    pd.testing.assert_frame_equal(table, before)


@each_library
@pytest.mark.parametrize("method", ["balanced", "stratified"])
def test_unseen_levels_are_all_alike_and_leave_the_other_columns_working(convert, method):
    model = fastelm.fit(*messy(), method=method, n_hidden=48, n_networks=3, random_state=0)
    new, y = messy(seed=1)
    first, second = (convert(new.assign(tier=level)) for level in ("silver", "bronze"))
    np.testing.assert_array_equal(model.decision_function(first), model.decision_function(second))
    assert fastelm.gmean(y, model.predict(first)) > 0.85


@each_library
def test_columns_are_matched_by_name(convert, model):
    new, _ = messy(50, seed=1)
    shuffled = new[new.columns[::-1]].assign(when=pd.Timestamp("2020-01-01"))
    np.testing.assert_array_equal(
        model.decision_function(convert(shuffled)), model.decision_function(new)
    )
    with pytest.raises(ValueError, match=r"'amount', 'tier'"):
        model.predict(convert(new.drop(columns=["amount", "tier"])))


@each_library
def test_an_unusable_column_is_named(convert):
    table, y = messy(100)
    with pytest.raises(TypeError, match="'blob'"):
        fastelm.fit(convert(table.assign(blob=[b"x"] * len(table))), y, **SMALL)


@each_library
@pytest.mark.parametrize("n_rows", [5, 40_000])
def test_infinity_at_predict_names_the_callers_row_and_column(convert, n_rows, model):
    new, _ = messy(n_rows, seed=1)
    new.loc[n_rows - 2, "amount"] = -np.inf
    with pytest.raises(ValueError, match=f"row {n_rows - 2}, column 'amount'"):
        model.predict(convert(new))


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_infinity_in_an_array_is_named_past_a_dropped_column(convert):
    X = np.random.default_rng(0).normal(size=(200, 4))
    X[:, 0], X[::9, 1] = 7, np.nan
    model = fastelm.fit(convert(X), X[:, 2] > 1, **SMALL)
    X[150, 3] = np.inf
    with pytest.raises(ValueError, match="row 150, column 3"):
        model.predict(convert(X))


def test_a_gap_in_an_array_is_learnt_from(tmp_path):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(2000, 4)), rng.random(2000) < 0.1
    X[y, 2] = np.nan  # the only sign of the class; an imputed value alone would look typical
    model = reloaded(fastelm.fit(X[:1000], y[:1000], **SMALL), tmp_path)
    assert fastelm.gmean(y[1000:], model.predict(X[1000:])) > 0.97
    assert np.isfinite(model.predict_proba(np.full((1, 4), np.nan))).all()


def test_a_column_with_100_000_levels(tmp_path):
    rng = np.random.default_rng(0)
    merchant = rng.permutation(np.append(np.arange(100_000), rng.integers(200, size=30_000)))
    table = pl.DataFrame({"merchant": merchant.astype(str), "noise": rng.random(len(merchant))})
    y = merchant < 20
    tracemalloc.start()
    try:
        model = fastelm.fit(table[:120_000], y[:120_000], **SMALL)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 400e6  # one-hot rows would take tens of gigabytes
    assert fastelm.gmean(y[120_000:], reloaded(model, tmp_path).predict(table[120_000:])) > 0.95


def test_an_id_column_leaks_no_labels():
    rng = np.random.default_rng(0)
    table, y = (
        pd.DataFrame({"id": rng.integers(1500, size=3000).astype(str)}),
        rng.random(3000) < 0.3,
    )
    assert fastelm.fit(table, y, **SMALL).report.selection_scores.max() < 0.6
    assert fastelm.evaluate(table, y, outer_cv=3, **SMALL).roc_auc == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize("method", ["balanced", "stratified"])
@pytest.mark.parametrize("convert", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array])
def test_narrow_sparse_input_equals_dense(convert, method):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 12)) * (rng.random((400, 12)) < 0.3)
    y = X[:, 0] + X[:, 1] > 0.5
    expected = fastelm.fit(X, y, method=method, **SMALL).decision_function(X)
    model = fastelm.fit(convert(X), y, method=method, **SMALL)
    for rows in X, convert(X):
        np.testing.assert_allclose(model.decision_function(rows), expected, atol=1e-9)


def test_wide_sparse_input_learns(tmp_path):
    rng = np.random.default_rng(0)
    y = rng.random(6000) < 0.1
    columns = rng.integers(100_000, size=(6000, 20))
    columns[y, :3] = 331 * rng.integers(300, size=(y.sum(), 3))  # 300 rare, telling words
    X = sparse.csr_array(
        (np.ones(columns.size), columns.ravel(), 20 * np.arange(6001)), shape=(6000, 100_000)
    )
    model = fastelm.fit(X[:4500], y[:4500], **SMALL)
    assert fastelm.gmean(y[4500:], model.predict(X[4500:])) > 0.85
    np.testing.assert_array_equal(
        reloaded(model, tmp_path).decision_function(X), model.decision_function(X)
    )
    assert fastelm.evaluate(X, y, outer_cv=3, **SMALL).gmean > 0.85
