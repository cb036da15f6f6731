"""Explanations against exact Shapley values, and on every kind of input."""

import io
import pickle
import warnings
from functools import cache
from pathlib import Path

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
import twins
from model_files import stored
from numpy.testing import assert_allclose, assert_array_equal
from samples import blobs, shop_table, small

import fastelm

pytestmark = pytest.mark.filterwarnings("error")
METHODS = "auto", "boosted", "balanced", "stratified", "kfold"
TABLE, LABELS = shop_table(2000)
TABLE = TABLE.assign(constant=1.0, empty=np.nan)
USED = ["shop", "day", "amount", "age"]
DATA = Path(__file__).parents[1] / "data"


@cache
def shop_model(method, n_classes=2):
    y = LABELS if n_classes == 2 else np.where(TABLE["age"] > 1, 2, LABELS)
    return fastelm.fit(TABLE, y, **small(method))


def assert_adds_up(model, X, **options):
    why = model.explain(X, **options)
    assert_allclose(why.base + why.values.sum(axis=1), model.decision_function(X), atol=1e-6)
    return why


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("method", ["auto", "balanced"])
def test_log_odds_add_up_whatever_the_goal(method, n_classes):
    model, rows = shop_model(method, n_classes), TABLE[:100]
    why, chances = model.explain(rows, scale="log_odds"), model.predict_proba(rows)
    expected = np.log(chances / (1 - chances))[:, 1 if n_classes == 2 else slice(None)]
    assert_allclose(why.base + why.values.sum(axis=1), expected, atol=1e-4)
    moved = model.at_operating_point(recall=0.7).explain(rows, scale="log_odds")
    assert_allclose(moved.values, why.values, atol=1e-6)
    assert why.scale == "log_odds" and not why.values[:, -2:].any()
    on_scores = model.explain(rows).values
    assert np.corrcoef(why.values.ravel(), on_scores.ravel())[0, 1] > 0.7


def exact_values(model, rows, background):
    def scores(columns):
        return model.decision_function(pd.DataFrame(columns).assign(constant=1.0, empty=np.nan))

    tables = ({name: own[name].to_numpy() for name in USED} for own in (rows, background))
    return twins.shapley_values(scores, *tables)


def correlation(first, second):
    return np.corrcoef(first.ravel(), second.ravel())[0, 1]


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("method", METHODS)
def test_contributions_are_near_exact_shapley_values(method, n_classes):
    model, rows, background = shop_model(method, n_classes), TABLE[:25], TABLE[100:200]
    exact = exact_values(model, rows, background)
    for given in None, background:
        why = assert_adds_up(model, rows, background=given)
        assert why.columns == tuple(TABLE) and why.categories == ("shop",)
        assert correlation(why.values[:, :4], exact) > 0.95
        assert not why.values[:, 4:].any()
    assert list(model.importances) == list(TABLE)
    assert sum(model.importances.values()) == pytest.approx(1)
    assert model.importances["constant"] == model.importances["empty"] == 0


@pytest.mark.parametrize("method", ["balanced", "stratified"])
def test_only_the_column_that_differs_from_the_background_gets_credit(method):
    X = TABLE[:600].assign(many=(TABLE["amount"] * 100).astype(int).astype(str))
    model = fastelm.fit(X, LABELS[:600], **small(method))
    changes = {"shop": "s1", "day": 99, "amount": -1.0, "age": np.nan, "many": "new"}
    rows = pd.concat([X[:1].assign(**{name: value}) for name, value in changes.items()])
    why = model.explain(rows, background=X[:1])
    assert [X.columns[np.abs(own) > 1e-5].tolist() for own in why.values] == [[c] for c in changes]


def test_a_cross_is_shared_among_its_columns():
    model = shop_model("auto")
    assert stored(model)["encoder"]["crosses"]
    shares = model.importances
    assert min(shares["shop"], shares["day"]) > 0.25 and shares["age"] < 0.1


@pytest.mark.parametrize(
    "options",
    [
        dict(method="stratified", combine="vote", n_hidden=12, n_networks=5),
        dict(method="balanced", dtype="float32"),
        dict(method="kfold", n_hidden=300, n_networks=2),  # huge weights, which cancel
    ],
)
@pytest.mark.filterwarnings("ignore:float32")
def test_other_kinds_of_ensemble(options):
    model = fastelm.fit(TABLE[:600], LABELS[:600], random_state=0, **options)
    why = assert_adds_up(model, TABLE[:25], background=TABLE[100:200])
    assert correlation(why.values[:, :4], exact_values(model, TABLE[:25], TABLE[100:200])) > 0.95


@pytest.mark.parametrize(
    ("n_classes", "point"),
    [(2, dict(recall=0.9)), (2, dict(costs=[[0, 1], [9, 0]])), (3, dict(costs=1 - np.eye(3)))],
)
def test_an_operating_point_moves_the_explanation_with_the_score(n_classes, point):
    why = assert_adds_up(shop_model("auto", n_classes).at_operating_point(**point), TABLE[:40])
    assert not why.values[:, 4:].any()


def test_a_row_gets_the_same_values_in_any_batch_by_any_route():
    model, rows = shop_model("auto"), TABLE[:700]
    expected = model.explain(rows, n_jobs=1).values
    assert_array_equal(model.explain(rows, n_jobs=2).values, expected)
    for X in pl.from_pandas(rows), pa.table(rows), rows[rows.columns[::-1]]:
        assert_array_equal(model.explain(X).values, expected)
    assert_allclose(model.explain(rows[5:6].to_dict("records")).values, expected[5:6], atol=1e-5)
    model.save(file := io.BytesIO())
    for again in fastelm.load(io.BytesIO(file.getvalue())), pickle.loads(pickle.dumps(model)):
        assert_array_equal(again.explain(rows).values, expected)
        assert again.importances == model.importances
    assert model.explain(rows[:0]).values.shape == (0, 6)


def test_reasons_name_the_cause_and_its_value():
    model = shop_model("auto")
    rows = TABLE[(TABLE["amount"] > 0.97) & (LABELS == 1)]
    why = model.explain(rows)
    firsts = [why.reasons(row, 1)[0] for row in range(len(rows))]
    assert np.mean([reason.column == "amount" for reason in firsts]) > 0.7
    for row, (column, value, contribution) in enumerate(firsts):
        assert value == rows[column].iloc[row]
        assert contribution == why.values[row].max()


def test_reasons_speak_for_the_predicted_class_or_a_given_one():
    why = shop_model("auto").explain(TABLE[:50])
    row = int((why.base + why.values.sum(axis=1)).argmin())
    against = [reason.contribution for reason in why.reasons(row, 6)]
    assert against == sorted(why.values[row][why.values[row] < 0])
    assert all(reason.contribution > 0 for reason in why.reasons(row, positive="1"))
    why = shop_model("auto", 3).explain(TABLE[TABLE["age"] > 2][:3])
    assert why.values.shape == (3, 6, 3) and why.reasons(0)[0].column == "age"


def test_dates_gaps_and_unseen_levels():
    hours = np.random.default_rng(0).integers(0, 24 * 300, 1500)
    when = pd.Timestamp("2024-01-01") + pd.to_timedelta(hours, unit="h")
    X = TABLE[:1500][["shop", "amount"]].assign(when=when, wait=when - when[0])
    model = fastelm.fit(X, when.hour < 3, **small("auto"))
    assert model.importances["when"] > 0.7
    rows = X[when.hour == 1][:3].assign(shop=["new", None, "s1"], amount=np.nan)
    why = assert_adds_up(model, rows)
    assert why.reasons(0)[0][:2] == ("when", rows["when"].iloc[0])
    assert why.data[0, 0] == "new"


def test_arrays_name_their_columns_by_position():
    X, y = blobs()
    model = fastelm.fit(X, y, **small("auto"))
    why = assert_adds_up(model, X)
    assert why.columns == (0, 1, 2, 3) and max(model.importances, key=model.importances.get) == 1
    assert_array_equal(why.data, X)
    assert_array_equal(model.explain(sp.csr_array(X)).values, why.values)


def test_wide_sparse_rows_are_explained_by_their_own_entries():
    rng = np.random.default_rng(0)
    y, X = rng.random(800) < 0.2, sp.random(800, 6000, density=0.002, random_state=rng).tolil()
    X[np.flatnonzero(y), 17] = 1
    model = fastelm.fit(X := X.tocsr(), y, **small("balanced"))
    why = assert_adds_up(model, X[:60])
    assert not why.values[X[:60].toarray() == 0].any()
    assert why.reasons(int(y.argmax()))[0][:2] == (17, 1)
    assert max(model.importances, key=model.importances.get) == 17
    with pytest.raises(ValueError, match="takes no background"):
        model.explain(X[:2], background=X)
    with pytest.raises(ValueError, match="Explain fewer rows"):
        model.explain(sp.csr_array((10**8, 6000)))


@pytest.mark.parametrize("kind", ["array", "table", "sparse"])
def test_a_version_1_model_says_that_its_typical_rows_are_guessed(kind):
    model = fastelm.load(DATA / f"version-1-{kind}.elm")
    with pytest.warns(UserWarning, match="no profile of its training rows"):
        assert sum(model.importances.values()) == pytest.approx(1)


def test_a_model_file_holds_no_training_row():
    X, y = blobs((80, 20), 6)
    profile = stored(fastelm.fit(X, y, **small("balanced")))["profile"]
    for rows in profile["usual_rows"], profile["balanced_rows"]:
        assert not np.isclose(rows[:, None], X).all(axis=2).any()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda m: m.explain(TABLE.drop(columns="age")), ValueError, "'age'"),
        (lambda m: m.explain(TABLE[:3].assign(age=[0, np.inf, 0])), ValueError, "row 1.*'age'"),
        (lambda m: m.explain(TABLE[:3], background=TABLE[:0]), ValueError, "background has no"),
        (lambda m: m.explain(TABLE[:3], background=TABLE[USED[1:]]), ValueError, "background.*sh"),
        (lambda m: m.explain(da.ones((4, 6))), TypeError, "Dask"),
        (lambda m: m.explain(TABLE[:3]).reasons(3), ValueError, "row"),
        (lambda m: m.explain(TABLE[:0]).reasons(0), ValueError, "no rows"),
        (lambda m: m.explain(TABLE[:3]).reasons(0, 0), ValueError, "^n must"),
        (lambda m: m.explain(TABLE[:3]).reasons(0, positive="x"), ValueError, "positive"),
    ],
)
def test_bad_input_names_its_cause(call, error, message):
    with pytest.raises(error, match=message):
        call(shop_model("balanced"))


def test_a_reason_gives_a_whole_number_as_one():
    why = shop_model("auto").explain(TABLE[:40])
    values = {r.column: r.value for row in range(40) for r in why.reasons(row, 6)}
    assert type(values["day"]) is int and type(values["amount"]) is float


@pytest.mark.parametrize(("n_classes", "positive"), [(2, 0), (3, 2)])
def test_shap_can_plot_an_explanation(n_classes, positive):
    warnings.simplefilter("ignore")  # SHAP's own deprecations
    import matplotlib.pyplot as plt
    import shap

    plt.switch_backend("Agg")
    model, rows = shop_model("auto", n_classes), TABLE[:60].replace("s1", None)
    values, scores = model.explain(rows).to_shap(positive=positive), model.decision_function(rows)
    expected = -scores if n_classes == 2 else scores[:, positive]
    assert_allclose(values.base_values + values.values.sum(axis=1), expected, atol=1e-6)
    shap.plots.bar(values, show=False)
    ax = shap.plots.scatter(values[:, "shop"], show=False)
    assert "missing" in [label.get_text() for label in ax.get_xticklabels()]
    plt.close("all")


def test_text_that_is_read_as_a_number_or_a_date_is_explained_as_one():
    X, when = TABLE[:300][["amount"]].round(2), pd.date_range("2024-01-01", periods=300)
    as_text = X.map("${:.2f}".format).assign(when=when.astype(str))
    why = fastelm.fit(as_text, LABELS[:300], **small("balanced")).explain(as_text)
    assert why.data.T.tolist() == [X["amount"].tolist(), when.tolist()]
