"""Each form that a y of numbers or of labels may take, and each way in which it may be wrong."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from samples import curves, small, tags
from scipy import sparse

import fastelm

X, Y = curves(60)
LABELS, SMALL = tags(60)[1], small("balanced")


def spoilt(values, cell, place=7):
    values = values.astype(object if isinstance(cell, str | type(None)) else float)
    values[place] = cell
    return values


@pytest.mark.parametrize(
    "form", [list, pd.Series, pl.Series, pa.array, lambda y: list(map(Decimal, y)), np.ma.array]
)
def test_forms_of_one_target(form):
    expected = fastelm.fit_regressor(X, Y[:, 0], **SMALL).predict(X)
    np.testing.assert_array_equal(
        fastelm.fit_regressor(X, form(Y[:, 0]), **SMALL).predict(X), expected
    )


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_table_of_targets_is_matched_by_name(table):
    model = fastelm.fit_regressor(X, table({"a": Y[:, 0], "b": Y[:, 1]}), **SMALL)
    assert model.targets == ("a", "b")
    np.testing.assert_array_equal(model.predict(X), fastelm.fit_regressor(X, Y, **SMALL).predict(X))
    shuffled = table({"note": ["text"] * 60, "b": Y[:, 1], "a": Y[:, 0]})
    assert model.assess(X, shuffled).to_dict() == model.assess(X, Y).to_dict()
    with pytest.raises(ValueError, match="lacks columns that the model predicts: 'b'"):
        model.assess(X, table({"a": Y[:, 0], "c": Y[:, 1]}))
    with pytest.raises(ValueError, match="y has 1 columns, but the model predicts 2"):
        model.assess(X, Y[:, 0])


def test_predictions_have_the_dimensions_of_y():
    for y in Y[:, 0], Y[:, :1], Y:
        model = fastelm.fit_regressor(X, y, **SMALL)
        assert model.predict(X).shape == y.shape
        assert model.explain(X[:3]).values.shape == (3, 4, *y.shape[1:])


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (spoilt(Y[:, 0], np.nan), r"missing value .* at row 7\."),
        (spoilt(Y, None, (7, 1)), "missing value .* at row 7, column 1"),
        (
            pd.DataFrame({"a": Y[:, 0], "b": pd.array(spoilt(Y[:, 1], None), "Float64")}),
            "column 'b'",
        ),
        (pa.array(spoilt(Y[:, 0], None)), "missing value .* at row 7"),
        (np.ma.masked_equal(Y[:, 0], Y[7, 0]), "missing value .* at row 7"),
        (spoilt(Y[:, 0], -np.inf), "infinity at row 7"),
        (spoilt(Y[:, 0], 1e308), "over the limit of 1e300, at row 7"),
        (spoilt(Y[:, 0], "n/a").tolist(), "holds text, 'n/a', at row 7"),
        (Y[:, 0].astype(str), "holds text"),
        (pd.Series(pd.date_range("2024", periods=60)), "dates or durations"),
        (pd.DataFrame({"a": Y[:, 0], "b": np.arange(60).astype("m8[ns]")}), "timedelta64.*'b'"),
        (pd.DataFrame(Y, columns=["a", "a"]), "duplicate column names: 'a'"),
        (Y[:, 0] + 1j, "Complex"),
        ([10**400] * 60, "too large"),
        (Y[:59], "59 values for 60 rows"),
        (Y[..., None], r"shape \(60, 2, 1\)"),
        (Y[:, :0], "0 columns"),
        (np.zeros((60, 1001)), "1,001 columns"),
        ([[1.0], [1.0, 2.0]] * 30, "equally many values"),
        (None, "y is None"),
    ],
)
def test_a_bad_target_is_refused_by_its_cause(y, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fastelm.fit_regressor(X, y)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(method="stratified"), "needs classes.*Use 'kfold'"),
        (dict(combine="vote"), "needs classes.*Use 'mean'"),
        (dict(class_weight="balanced"), "class_weight needs classes"),
        (dict(operating_point={"recall": 0.9}), "operating_point needs classes"),
        (dict(sample_weight=np.zeros(60)), "zero for every row"),
    ],
)
def test_options_that_regression_cannot_take(options, message):
    with pytest.raises(ValueError, match=message):
        fastelm.evaluate(X, Y, task="regression", **options)


@pytest.mark.parametrize("call", [fastelm.fit, fastelm.evaluate])
@pytest.mark.parametrize("y", [Y[:, 0], Y])
def test_classifying_numbers_points_to_regression(call, y):
    with pytest.raises(ValueError, match="fit_regressor"):
        call(X, y)


@pytest.mark.parametrize(
    "form", [np.ndarray.tolist, sparse.csr_array, pd.DataFrame, lambda y: y > 0, lambda y: y * 1.0]
)
def test_forms_of_labels(form):
    predicted = fastelm.fit(X, form(LABELS), cv=2, **SMALL).predict(X)
    np.testing.assert_array_equal(predicted, fastelm.fit(X, LABELS, cv=2, **SMALL).predict(X))
    assert predicted.dtype == getattr(form(LABELS), "dtype", np.int64)


@pytest.mark.parametrize(
    ("y", "weight", "message"),
    [
        (pd.DataFrame(LABELS * [1, 0, 1], columns=[*"abc"]), None, "Label 'b' of y never occurs,"),
        (LABELS | [0, 0, 1], None, "Label 2 of y occurs in every row"),
        (LABELS, 1 - LABELS[:, 1], "Label 1 of y never occurs among the rows with a weight"),
        (spoilt(LABELS, np.nan, (7, 2)), None, "missing value .* at row 7, column 2"),
        (spoilt(LABELS, np.inf, (7, 2)), None, "0 or 1, but it holds inf at row 7, column 2"),
        (spoilt(LABELS, "yes", (7, 2)), None, "holds text, 'yes', at row 7, column 2"),
        (2 * LABELS - 1, None, "0 or 1, but it holds -1"),
    ],
)
def test_a_bad_label_is_refused_by_its_cause(y, weight, message):
    with pytest.raises(ValueError, match=message):
        fastelm.fit(X, y, sample_weight=weight)


def test_one_hot_classes_get_a_warning():
    with pytest.warns(UserWarning, match="argmax"):
        fastelm.fit(X, np.eye(3)[np.arange(60) % 3], **SMALL)
