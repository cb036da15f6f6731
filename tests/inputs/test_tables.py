"""Tables of the three libraries: reading, encoding, streaming and saving."""

import datetime as dt
import tracemalloc
from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from encoders import fit
from model_files import levels, stored
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import roc_auc_score

import fastelm
from fastelm._data.tables import StreamedTable

NAN = np.nan
LIBRARIES = [pd.DataFrame, pl.DataFrame, pa.table]
each_library = pytest.mark.parametrize("make", LIBRARIES, ids=["pandas", "polars", "arrow"])


QUICK = dict(method="elm", n_hidden=2, random_state=0)
MESSY = {
    "amount": [1.5, None, 3.0, -2.0],
    "count": [1, 2**60 + 1, None, 4],
    "price": [Decimal("0.07"), Decimal("1234.57"), None, Decimal("-1.10")],
    "online": [True, None, False, True],
    "shop": ["b", "a", None, "b"],
    "card": ["gold", "blue", "gold", "blue"],
    "nothing": [None] * 4,
}
ENCODED = np.array(
    [
        [1.5, 1, 0.07, 1, 0, 1, 0, 0, 1, NAN],
        [NAN, 2.0**60, 1234.57, NAN, 1, 0, 0, 1, 0, NAN],
        [3, NAN, NAN, 0, 0, 0, 1, 0, 1, NAN],
        [-2, 4, -1.1, 1, 0, 1, 0, 1, 0, NAN],
    ]
)


def messy_tables():
    arrow = pa.table(MESSY)
    dictionary = arrow.set_column(5, "card", arrow["card"].dictionary_encode())
    polars = pl.DataFrame(MESSY).with_columns(
        pl.col("card").cast(pl.Enum(["unused", "gold", "blue"])),
        pl.col("shop").cast(pl.Categorical),
        pl.col("nothing").cast(pl.String),
    )
    cards = pd.CategoricalDtype(["gold", "unused", "blue"], ordered=True)
    return {
        "pandas": pd.DataFrame(MESSY, index=[7, 7, 3, 0]),
        "pandas objects": pd.DataFrame(MESSY, dtype=object),
        "pandas NA objects": pd.DataFrame(MESSY, dtype=object).fillna(pd.NA),
        "pandas nullable": pd.DataFrame(MESSY).convert_dtypes().astype({"card": cards}),
        "pandas on arrow": dictionary.to_pandas(types_mapper=pd.ArrowDtype),
        "polars": pl.DataFrame(MESSY),
        "polars categories": polars,
        "arrow": arrow,
        "arrow batch": arrow.to_batches()[0],
        "arrow dictionary": pa.concat_tables([dictionary[:1], dictionary[1:]]),
        "arrow views": polars.with_columns(pl.col("shop").cast(pl.String)).to_arrow(
            compat_level=pl.CompatLevel.newest()
        ),
    }


@pytest.mark.parametrize("form", messy_tables())
def test_every_form_of_a_table_encodes_alike(form):
    tables = messy_tables()
    encoder, sample = fit(tables[form])
    assert encoder.model.feature_names == tuple(MESSY)
    assert (encoder.model.n_features, encoder.width) == (7, 10)
    assert_array_equal(sample, ENCODED)
    for table in tables.values():
        assert_array_equal(encoder.encode(table), ENCODED)


@pytest.mark.filterwarnings("ignore:.*folds have no validation rows")
@pytest.mark.parametrize("form", messy_tables())
def test_a_sample_of_any_form_encodes_alike(form):
    """`evaluate` takes some rows to train on, and others to score."""
    table = messy_tables()[form]
    results = (fastelm.evaluate(X, [0, 0, 1, 1], 2, **QUICK) for X in (table, pa.table(MESSY)))
    assert_array_equal(*(own.confusion_matrix for own in results))


@pytest.mark.filterwarnings("ignore:.*folds have no validation rows")
def test_partitions_keep_their_categories():
    parts = [pd.DataFrame({"c": pd.Categorical(v), "y": [0, 1]}) for v in ([30, 10], [20, None])]
    table = dd.from_map(lambda at: parts[at], range(2), meta=parts[0][:0], enforce_metadata=False)
    model = fastelm.fit(table[["c"]], table["y"], method="elm")
    assert levels(stored(model)["encoder"]["columns"][0]) == ["10", "20", "30", None]


def test_a_long_enum_stays_a_category():
    sizes = pl.Series(["0.5", "1.5", "2.5"] * 100_000, dtype=pl.Enum(["0.5", "1.5", "2.5"]))
    model = fastelm.fit(pl.DataFrame({"c": sizes}), np.arange(300_000) % 2, **QUICK, max_rows=500)
    assert stored(model)["encoder"]["columns"][0]["kind"] == "category"


@each_library
def test_columns_are_matched_by_name(make):
    encoder, _ = fit(pa.table(MESSY))
    extra = {"when": [dt.date(2020, 1, 1)] * 4, "tags": [[1], [], [2], [3]]}
    table = make(extra | dict(reversed(MESSY.items())))
    assert_array_equal(encoder.encode(table), ENCODED)
    with pytest.raises(ValueError, match=r"missing columns.*'price', 'shop'"):
        encoder.encode(make({k: v for k, v in MESSY.items() if k not in ("shop", "price")}))


@pytest.mark.parametrize("names", [[0, 1], [("a", 1), ("a", 2)], [1.5, None]])
def test_pandas_names_need_not_be_text(names):
    table = pd.DataFrame([[1.0, "x"], [2.0, "y"]], columns=pd.Index(names))
    before = table.copy()
    encoder, sample = fit(table)
    assert_array_equal(sample, [[1, 1, 0], [2, 0, 1]])
    assert_array_equal(encoder.encode(table.iloc[:, ::-1]), sample)
    pd.testing.assert_frame_equal(table, before)


def test_unusable_tables_are_refused():
    for table in (
        pd.DataFrame([[1, 2]], columns=["1", "1"]),
        pd.DataFrame([[1, 2]], columns=[1, "1"]),
        pa.table([[1], [2]], names=["1", "1"]),
    ):
        with pytest.raises(ValueError, match=r"duplicate column names: '1'"):
            fit(table)
    with pytest.raises(TypeError, match=r"lazy.*collect"):
        fit(pl.LazyFrame({"a": [1]}), [0])
    with pytest.raises(ValueError, match=r"0 feature"):
        fit(pd.DataFrame(index=range(3)))
    with pytest.raises(ValueError, match=r"Reshape your data"):
        fit(pl.Series([1.0, 2.0]))


@each_library
@pytest.mark.parametrize("value", [[1], {"a": 1}, b"x"], ids=repr)
def test_unusable_columns_are_named(make, value):
    with pytest.raises(TypeError, match=r"Column 'odd'.*drop it"):
        fit(make({"fine": [1, 2], "odd": [value, value]}))


def test_odd_arrow_and_polars_columns():
    runs = pc.run_end_encode(pa.array(["a", "b"]))
    table = pa.table({"runs": runs, "price": pa.array([Decimal("1.1"), None], pa.decimal256(9, 2))})
    assert_array_equal(fit(table)[1], [[1, 0, 1.1], [0, 1, NAN]])
    patterns = pl.DataFrame({"^x$": ["a", None] * 600, "*": ["b"] * 1200})
    assert_array_equal(fit(patterns)[1][:2], [[1, 0, 1], [0, 1, 1]])


def test_odd_pandas_columns():
    with pytest.raises(TypeError, match=r"'a' of X mixes numbers, such as 1.5.*'much'"):
        fit(pd.DataFrame({"a": [1.5] * 200 + ["much"]}))
    assert_array_equal(fit(pd.DataFrame({"a": [1.5, "n/a", "2"]}))[1], [[1.5], [NAN], [2]])
    with pytest.raises(TypeError, match=r"'a' of X holds values of type complex"):
        fit(pd.DataFrame({"a": [1j, 2]}))
    table = pd.DataFrame(
        {"bin": pd.cut([1, 9], [0, 5, 10]), "sparse": pd.arrays.SparseArray([0, 2], fill_value=0)}
    )
    assert_array_equal(fit(table)[1], [[1, 0, 0], [0, 1, 2]])


@pytest.mark.parametrize("make", [*LIBRARIES, lambda d: pd.DataFrame(d, dtype=object)])
def test_infinity_is_placed(make):
    with pytest.raises(ValueError, match=r"inf.*row 2, column 'b'"):
        fit(make({"a": ["x", "y", "z"], "b": [1.0, None, -np.inf]}))


@each_library
def test_the_published_methods_read_unseen_levels_as_the_commonest(make):
    encoder, _ = fit(make({"c": ["a", "b", "a", "0"]}))
    assert_array_equal(
        encoder.encode(make({"c": ["new", None, "b", "0"]})),
        [[0, 1, 0], [0, 1, 0], [0, 0, 1], [1, 0, 0]],
    )


@each_library
def test_a_changed_kind_is_read_rightly_or_named(make):
    def read(trained, values):
        return fit(pd.DataFrame({"c": trained}))[0].encode(make({"c": values})).tolist()

    codes = pd.Categorical([10, 2, None, None])
    for values in ([2, 10, None, 5], [2.0, 10.0, NAN, 5.5], ["2", "10.0", None, "5"]):
        assert read(codes, values) == [[0, 1, 0], [1, 0, 0], [0, 0, 1], [0, 0, 1]]
    assert read(pd.Categorical([2**60, 2**60 + 1]), [2**60 + 1]) == [[0, 1]]
    assert read(pd.Categorical([True, False]), [True]) == [[0, 1]]
    assert read(pd.Categorical([0.1, 0.2]), np.float32([0.2])) == [[0, 1]]
    assert read(["1", "2"], [2]) == read(["1", "002"], [1]) == [[0, 1]]
    assert read(["true", "false"], [True]) == [[0, 1]]
    assert read(["a", None], [NAN]) == read(["a", None], [None]) == [[0, 1]]
    assert read([1, 2], [2.5]) == read([1, 2], ["2.5"]) == [[2.5]]
    assert np.isnan(read([1, 2], [None])).all()
    assert np.isnan(read([None, None], ["text"])).all()
    for trained, values in [
        ([1, 2], ["one"]),
        (["007", "7"], [7]),
        (["yes", "no"], [True]),
        (codes, ["ten"]),
    ]:
        with pytest.raises(ValueError, match=r"Column 'c' of X holds"):
            read(trained, values)


@each_library
def test_numeric_tables_and_arrays_are_interchangeable(make):
    array = np.random.default_rng(0).normal(size=(6, 3))
    array[2, 1] = NAN
    table = make(dict(zip("zyx", array.T, strict=True)))
    (by_name, sample), (by_position, _) = fit(table), fit(array)
    assert_array_equal(sample, array)
    assert_array_equal(by_name.encode(array), array)
    assert_array_equal(by_position.encode(table), array)
    with pytest.raises(ValueError, match=r"X has 2 features.*expecting 3"):
        by_name.encode(array[:, :2])
    with pytest.raises(ValueError, match=r"Column 'b' of X holds text"):
        by_position.encode(make({"a": [1], "b": ["x"], "c": [1]}))
    with pytest.raises(TypeError, match=r"must be a .*table.*'shop', 'card'"):
        fit(make(MESSY))[0].encode(np.zeros((1, 7)))


def merchants(n_rows, n_levels, seed):
    """Every tenth merchant is risky."""
    rng = np.random.default_rng(seed)
    merchant = rng.integers(n_levels, size=n_rows)
    y = (rng.random(n_rows) < np.where(merchant % 10 == 0, 0.5, 0.01)).astype(int)
    return {"merchant": [f"m{m}" if m else None for m in merchant]}, y


def test_many_levels_are_scored_alike_in_every_library():
    (data, y), (new, new_y) = merchants(6000, 400, 0), merchants(3000, 400, 1)
    encoder, sample = fit(pd.DataFrame(data), y, "balanced")
    assert encoder.width == 64 + 2
    held_out = roc_auc_score(new_y, encoder.encode(pd.DataFrame(new))[:, -1])
    assert held_out > 0.85
    assert not encoder.encode(pa.table({"merchant": ["new"]})).any()
    for make in LIBRARIES[1:]:
        assert_array_equal(fit(make(data), y, "balanced")[1], sample)


def test_target_encoding_has_its_documented_value():
    table = pa.table({"c": ["a"] * 20 + [f"other{i}" for i in range(80)]})
    y = np.zeros(100, dtype=int)
    y[:8] = y[-2:] = 1
    flag, frequency, odds = fit(table, y, "balanced")[1][0]
    assert (flag, frequency) == (1, pytest.approx(np.log(20 / 4)))
    assert odds == pytest.approx(np.log((8 + 1) / (12 + 9)) - np.log(1 / 9))


@pytest.mark.parametrize("folds", [np.arange(4000) % 10, np.arange(4000) % 2])
def test_no_row_sees_its_own_label(folds):
    data, _ = merchants(4000, 1500, 0)
    y = np.random.default_rng(5).integers(2, size=4000)
    encoder, as_new_rows = fit(pa.table(data), y, "balanced", cv=folds, n_hidden=64)
    assert roc_auc_score(y, as_new_rows[:, -1]) > 0.75
    assert encoder.model.report.selection_scores[0] < 0.54


@pytest.mark.parametrize("method", ["elm", "balanced"])
def test_whole_weights_equal_repeated_rows(method):
    data, y = merchants(600, 150, 0)
    table, folds = pa.table(data), np.arange(600) % 5
    weight = np.random.default_rng(1).integers(1, 4, size=600)
    rows = np.repeat(np.arange(600), weight)
    weighted, sample = fit(table, y, method, sample_weight=weight, cv=folds)
    repeated, expected = fit(table.take(rows), y[rows], method, cv=folds[rows])
    assert_allclose(sample[rows], expected)
    assert_allclose(*(own.model.scaled_inputs(table) for own in (weighted, repeated)), atol=1e-6)


def test_width_is_bounded():
    rng = np.random.default_rng(0)
    table = pa.table({f"c{i}": rng.integers(60, size=3000).astype(str) for i in range(20)})
    assert fit(table)[0].width == 400 + 20
    assert fit(table.select([0]))[0].width == 60
    ids = pa.table({"id": (np.arange(3000) // 2).astype(str)})
    assert fit(ids, np.arange(3000) % 20, "balanced")[0].width == 1 + 16


def test_very_many_levels_fit_in_little_memory():
    table = pa.table({"id": [f"id{i % 50_000}" for i in range(100_000)]})
    tracemalloc.start()
    model = fastelm.fit(table, np.arange(100_000) % 2, **QUICK | dict(method="balanced"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert model.scaled_inputs(table[:1]).shape == (1, 4)
    assert peak < 80e6


def test_a_stream_reads_like_its_table_unless_it_changes():
    """This is how the command line gives a file, which no test can change at the right moment."""
    table = messy_tables()["arrow dictionary"]
    batches, y = [table[:0], *table.to_batches()], np.arange(5) % 2
    assert_array_equal(fit(StreamedTable(lambda: iter(batches), 4), y[:4])[1], ENCODED)
    for n_rows in (3, 5):
        with pytest.raises(ValueError, match=r"changed while it was being read"):
            fit(StreamedTable(lambda: iter(batches), n_rows), y[:n_rows])
    batches = pa.table({"a": [0, 1, 2, np.inf]}).to_batches(2)
    with pytest.raises(ValueError, match=r"row 3, column 'a'"):
        fit(StreamedTable(lambda: iter(batches), 4), y[:4])


def test_odd_levels_are_stored_as_they_are():
    odd = ["", "é\0", "猫", None]
    encoder, sample = fit(pa.table({"c": odd}))
    assert levels(encoder.columns[0]) == odd
    assert_array_equal(sample, np.eye(4))
