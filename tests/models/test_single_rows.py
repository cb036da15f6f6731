"""A row by itself takes a shorter way than a batch does, and must get the same answer."""

from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from datetime import UTC, date, datetime
from enum import Enum

import numpy as np
import pandas as pd
import pytest
from model_files import stored
from numpy.testing import assert_allclose, assert_array_equal
from samples import bursts, shop_table, small
from saving.each_model import NAMES, example

import fastelm
from fastelm._api.inspection import with_missing_words
from fastelm._columns.encoders import TableEncoder

pytestmark = pytest.mark.filterwarnings("ignore::fastelm.DriftWarning")
BOOSTED = dict(method="boosted", random_state=0)


def singly(call, X):
    rows = X.to_dict("records") if isinstance(X, pd.DataFrame) else X
    return np.concatenate([call(rows[at : at + 1]) for at in range(len(rows))])


@pytest.mark.parametrize("name", NAMES)
def test_every_kind_of_model(name):
    model, X, _ = example(name)
    X, answer = X[:60], getattr(model, "predict_proba", model.predict)
    assert_allclose(singly(answer, X), answer(X), rtol=1e-9)
    alone, together = singly(lambda row: model.explain(row).values, X[:8]), model.explain(X[:8])
    assert_allclose(alone, together.values, atol=1e-5 * abs(alone).max())


@pytest.mark.parametrize("name", ["boosted", "fine crosses", "rules", "text", "labels"])
def test_a_boosted_model_gives_the_same_bits(name):
    model, X, _ = example(name)
    for call in model.predict, model.predict_proba, model.decision_function:
        assert_array_equal(singly(call, X[:100]), call(X[:100]))


@pytest.mark.parametrize("method", ["boosted", "balanced", "stratified"])
def test_odd_cells(method):
    table, y = shop_table()
    table = table.assign(code=pd.Categorical(table["day"] % 4), size=np.resize([*"sml"], len(y)))
    model, row = fastelm.fit(table, y, **small(method)), table[:1].to_dict("records")[0]
    gaps = None, np.nan, np.float32("nan"), pd.NA, "", "NA"
    cells = dict(
        shop=["s1", " S1", "new", *gaps],
        size=["l", "xl", *gaps],
        code=[1, 1.0, True, np.int64(2), "3", 9, 0.5, *gaps],
        day=[-1, 3, 3.5, 10**6, 10**30, np.int32(4), "5", False, *gaps],
    )
    rows = [row | {name: value} for name, values in cells.items() for value in values]
    in_batches = [model.scaled_inputs([own] * 5)[0] for own in rows]
    assert_array_equal(singly(model.scaled_inputs, rows), in_batches)
    marked = with_missing_words(model, ["-1", "xl", "2"])
    in_batches = [marked.scaled_inputs([own] * 5)[0] for own in rows]
    assert_array_equal(singly(marked.scaled_inputs, rows), in_batches)
    with pytest.raises(ValueError, match="'amount' of X holds a number too large"):
        marked.predict([row | dict(amount=10**400)])


def test_one_dict_is_read_without_arrays(monkeypatch):
    """Or the other tests here would compare the longer way with itself."""
    model, X, _ = example("crossed")
    monkeypatch.delattr(TableEncoder, "read")
    for call in model.predict, model.scaled_inputs:
        assert len(call(X[:1].to_dict("records"))) == 1


def test_keys_may_be_an_enum_of_text():
    model, X, _ = example("crossed")
    row, keys = X[:1].to_dict("records")[0], Enum("Key", {name: name for name in X}, type=str)
    renamed = {keys(name): value for name, value in row.items()}
    for n_rows in 1, 5:
        assert_array_equal(
            model.predict_proba([renamed] * n_rows), model.predict_proba([row] * n_rows)
        )


def test_values_on_the_edges_of_a_cross_and_beyond_its_cells():
    table, y = bursts(3000)
    model, later = fastelm.fit(table, y, **BOOSTED), bursts(200, seed=1, first_day=500)[0]
    edges = stored(model)["encoder"]["cross_edges"][:200]
    for X in later, table[: len(edges)].assign(seconds=edges), table[:9].assign(seconds=np.nan):
        assert_array_equal(singly(model.decision_function, X), model.decision_function(X))


@pytest.mark.parametrize("zone", [None, "UTC", "America/St_Johns", "+05:45"])
def test_dates(zone):
    rng = np.random.default_rng(0)
    when = pd.to_datetime(rng.integers(-(10**18), 4 * 10**18, 300), utc=zone is not None)
    table = pd.DataFrame(dict(when=when.tz_convert(zone) if zone else when))
    model = fastelm.fit(table, np.arange(300) % 2, **small("stratified"))
    ends = datetime.min, datetime.max, date(2024, 2, 29), "2024-02-29"
    odd = [own.replace(tzinfo=UTC) for own in ends[:2]] if zone else ends
    for value in [*when[:100], *map(str, table["when"][:100]), *odd, pd.NaT, None, "NA"]:
        rows = [dict(when=value)]
        assert_array_equal(model.scaled_inputs(rows), model.scaled_inputs(5 * rows)[:1])
    with pytest.raises(ValueError, match="time zone"):
        model.predict([dict(when=datetime(2024, 1, 1, tzinfo=None if zone else UTC))])


def test_costs_of_a_rows_own():
    table, y = shop_table(600)
    model = fastelm.fit(table, y, **BOOSTED).at_operating_point(miss_cost="amount", alert_cost=0.1)
    assert_array_equal(singly(model.decision_function, table), model.decision_function(table))


def test_threads_share_a_model_from_its_first_call():
    table, y = shop_table()
    model, rows = fastelm.fit(table, y, **BOOSTED), table.to_dict("records")
    unused = deepcopy(model)
    with ThreadPoolExecutor(8) as threads:
        found = list(threads.map(lambda row: unused.predict_proba([row])[0], rows))
    assert_array_equal(found, model.predict_proba(table))
