"""A list of dicts gives what the same rows give as a table."""

import json
from datetime import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from samples import blobs, shop_table, small

import fastelm

TABLE, LABELS = shop_table(600)
TABLE = TABLE.assign(
    when=pd.Timestamp("2024-01-01") + pd.to_timedelta(TABLE["day"] * 31, unit="h"),
    member=TABLE["amount"] > 0.7,
    code=pd.Categorical(TABLE["day"] % 3),
)
ROW = dict(shop="s1", day=3, amount=0.5, age=1.0, when=datetime(2024, 1, 3), member=True, code=1)


@pytest.fixture(scope="module")
def model():
    return fastelm.fit(TABLE, LABELS, **small("auto"))


def test_rows_from_pandas_and_from_json(model):
    text = TABLE.to_json(orient="records", date_format="iso", double_precision=15)
    assert_array_equal(model.predict_proba(TABLE.to_dict("records")), model.predict_proba(TABLE))
    np.testing.assert_allclose(model.predict_proba(json.loads(text)), model.predict_proba(TABLE))


@pytest.mark.parametrize(
    "change",
    [
        dict(unused=[1, {}]),
        dict(day=np.int8(3), amount=Decimal("0.5"), age=1),
        dict(when="2024-01-03"),
        dict(member=1, code="1"),
        dict(shop=" S1 ", code=1.0),
    ],
)
def test_a_value_in_another_form(model, change):
    assert_array_equal(model.predict_proba([ROW | change]), model.predict_proba([ROW]))


@pytest.mark.parametrize("name", ROW)
def test_none_and_a_key_that_one_row_lacks_are_gaps(model, name):
    lacking = {key: value for key, value in ROW.items() if key != name}
    expected = model.predict_proba(pd.DataFrame([ROW, lacking]))
    assert_array_equal(model.predict_proba([ROW, lacking]), expected)
    np.testing.assert_allclose(model.predict_proba([ROW | {name: None}]), expected[1:], atol=1e-6)
    assert_array_equal(model.predict_proba([lacking]), model.predict_proba([ROW | {name: None}]))


@pytest.mark.parametrize("others", [[], [ROW]])
def test_a_misspelt_key_is_an_error_alone_and_in_a_batch(model, others):
    lacking = {key: value for key, value in ROW.items() if key != "amount"}
    for key in "Amount", "amuont":
        with pytest.raises(ValueError, match=f"lacks 'amount', but has '{key}'"):
            model.predict([*others, lacking | {key: 0.5}])
    with pytest.raises(ValueError, match="none of the model's columns"):
        model.predict([*others, {"payload": ROW}])
    assert len(model.predict([*others, lacking | {"request": 7}])) == len(others) + 1


def test_rows_may_write_a_column_in_different_ways(model):
    rows = [ROW, ROW | dict(amount="0.5", when="2024-01-03"), ROW | dict(amount=" ", when="")]
    alone = np.vstack([model.predict_proba([row]) for row in rows])
    np.testing.assert_allclose(model.predict_proba(rows), alone, atol=1e-6)
    assert_array_equal(alone[0], alone[1])


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (ROW, "list"),
        ([ROW, [1, 2]], "row 1 is a list"),
        ([ROW, ROW | dict(age=float("inf"))], "row 1.*'age'"),
        ([ROW | dict(age=float("inf"))], "row 0.*'age'"),
        ([ROW | {7: 1, "7": 2}], "name one column"),
        ([ROW | dict(shop=7)], "'shop'"),
        ([ROW | dict(code="one")], "'code'"),
        ([ROW | dict(amount="much")], "'amount'"),
        ([ROW | dict(amount=10**400)], "'amount'"),
        ([ROW | dict(shop=["s1"])], "'shop'"),
        ([ROW | dict(when="3/1/2024")], "'when'.*ISO 8601"),
        ([ROW | dict(when=17)], "'when'"),
    ],
)
def test_bad_rows_name_their_cause(model, rows, message):
    with pytest.raises((ValueError, TypeError), match=message):
        model.predict(rows)


def test_no_rows_give_no_predictions(model):
    assert model.predict([]).shape == (0,) and model.predict_proba([]).shape == (0, 2)


def test_dicts_are_only_for_a_fitted_model_with_column_names():
    with pytest.raises((ValueError, TypeError), match="dicts"):
        fastelm.fit(TABLE.to_dict("records"), LABELS)
    with pytest.raises((ValueError, TypeError), match="dicts"):
        fastelm.fit(*blobs(), **small("balanced")).predict([dict(a=1, b=2, c=3, d=4)])
