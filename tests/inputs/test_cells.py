"""A cell means the same from every source: dates, amounts, row numbers, ids and long numbers."""

import io
import warnings
from decimal import Decimal
from functools import partial
from uuid import UUID

import model_files
import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from command_line import run_line
from model_files import reloaded
from numpy.testing import assert_allclose, assert_array_equal

import fastelm

N = 400
_rng = np.random.default_rng(0)
WHEN = pd.Series(pd.to_datetime(_rng.integers(2.8e7, 2.9e7, N) * 60, unit="s"))
AMOUNT = pd.Series(_rng.lognormal(7, 1, N).round(2))
KIND = _rng.integers(12, size=N)
BASE = pd.DataFrame({"x": _rng.normal(size=N).round(3)})
Y = np.where((KIND == 5) | (_rng.random(N) < 0.1), "yes", "no")
SMALL = "--method balanced --nodes 20 --networks 2 --seed 0"
fit = partial(fastelm.fit, y=Y, method="balanced", n_hidden=20, n_networks=2, random_state=0)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return partial(run_line, capsys=capsys)


def write(name, table):
    table = table.assign(label=Y)
    match name.rpartition(".")[2]:
        case "csv":
            table.to_csv(name, index=False)
        case "jsonl":
            table.to_json(name, orient="records", lines=True)
        case "xlsx":
            table.to_excel(name, index=False, engine="xlsxwriter")
        case "parquet":
            table.to_parquet(name, index=False, row_group_size=150)
    return name


def risks(model, X):
    return model.predict_proba(X, prior="observed")


def kinds(run, table):
    fit(table).save("m")
    return run("inspect m --json").json()["columns"]


def with_gaps(text, gap):
    return text.mask(text.index % 100 == 3, gap)


# Each is a column of text, and what it means.
TEXTS = {
    "ISO dates": (WHEN.dt.strftime("%Y-%m-%d"), WHEN.dt.normalize()),
    "day first": (with_gaps(WHEN.dt.strftime("%d/%m/%Y %H:%M"), ""), with_gaps(WHEN, pd.NaT)),
    "blanks": (with_gaps(AMOUNT.astype(str), " "), with_gaps(AMOUNT, np.nan)),
    "whole": (with_gaps((AMOUNT // 1).map("{:.0f}".format), "?"), with_gaps(AMOUNT // 1, np.nan)),
    "dollars": (AMOUNT.map("${:,.2f}".format), AMOUNT),
    "percent": (with_gaps(AMOUNT.map("{} %".format), "NA"), with_gaps(AMOUNT / 100, np.nan)),
}


@pytest.mark.parametrize("case", TEXTS)
def test_text_is_read_as_what_it_spells_from_every_source(run, case):
    text, meant = (BASE.assign(c=own) for own in TEXTS[case])
    expected = risks(fit(meant), meant)
    rows = text.to_dict("records")
    for table in text, pl.DataFrame(rows), pa.Table.from_pylist(rows):
        model = reloaded(fit(table))
        for given in table, rows, meant:
            assert_allclose(risks(model, given), expected, atol=1e-6)
    for name in map(partial(write, table=text), ["t.csv", "t.parquet", "t.jsonl", "t.xlsx"]):
        assert run(f"fit {name} {SMALL} -o m").err == ""
        assert_allclose(risks(fastelm.load("m"), text), expected, atol=1e-6)
        found = run(f"predict m {name}").column("probability_yes")
        assert_allclose(np.array(found, float), expected[:, 1], atol=1e-6)


@pytest.mark.parametrize("case", ["day first", "whole", "dollars"])
def test_a_file_of_several_blocks_is_read_as_the_whole_table_is(run, case):
    text = BASE.assign(c=TEXTS[case][0])
    name = write("t.csv", text.assign(padding="x" * 8000))
    assert run(f"fit {name} {SMALL} --ignore padding -o m").err == ""
    found = np.array(run(f"predict m {name}").column("probability_yes"), float)
    assert_allclose(found, risks(fit(text), text)[:, 1], atol=1e-6)


def test_dask_partitions_read_text_as_the_whole_table_does():
    dd = pytest.importorskip("dask.dataframe")
    text = BASE.assign(when=TEXTS["day first"][0], n=TEXTS["whole"][0])
    parts = dd.from_pandas(text.assign(y=Y), npartitions=7)
    model = fit(parts[list(text)], y=parts["y"])
    found = risks(model, parts[list(text)]).compute()
    assert_allclose(found, risks(fit(text), text), atol=1e-6)


def test_a_blank_that_the_sample_lacks_still_shows_a_quantity(run):
    text = BASE.assign(c=(AMOUNT // 20).map("{:.0f}".format).mask(BASE.index == 3, " "))
    for seed in range(3):
        fit(text, max_rows=150, random_state=seed).save("m")
        assert run("inspect m --json").json()["columns"]["c"] == "number"


@pytest.mark.parametrize(
    "format",
    [
        "%Y/%m/%d",
        "%d.%m.%Y %H:%M:%S",
        "%m/%d/%y %I:%M %p",
        "%y/%m/%d",
        "%d-%b-%y",
        "%B %d, %Y",
        "%Y-%m",
        "%Y-%m-%dT%H:%M:%S+02:00",
        "%Y-%m-%d %H:%M:%S UTC",
    ],
)
def test_a_dates_format_is_found(format):
    text = WHEN.dt.strftime(format)
    has_offset = "+" in format or "UTC" in format
    meant = pd.to_datetime(text, format=None if has_offset else format, utc=has_offset)
    text, meant = BASE.assign(c=text), BASE.assign(c=meant)
    assert_array_equal(fit(text).scaled_inputs(text), fit(meant).scaled_inputs(meant))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (
            ["03/04/2024", "05/04/2024"],
            r"'c'.*'03/04/2024'.*03 April 2024 or 04 March 2024.*format=",
        ),
        (["2024-01-31", "2024-02-01", "2024-02-31"], r"'c'.*but also '2024-02-31'"),
        ([*AMOUNT[:50].astype(str), "refund"], r"'c'.*but also 'refund'"),
        (["25/11/63", "13/02/75", "14/02/63"], r"'c'.*'25/11/63', whose century"),
        (["$5", "$6", "€7"], r"'c'.*sign \$, but also '€7'"),
        (["1,234", "5"], r"'c'.*'1,234', whose comma"),
    ],
)
def test_unclear_text_is_an_error(values, message):
    table = BASE.assign(c=np.resize(values, N))
    with pytest.raises(ValueError, match=message):
        fit(table)
    assert fit(table.astype({"c": "category"})).feature_names == ("x", "c")


def test_codes_stay_categories(run):
    codes = {
        "ids": ["1545", "7", "-1"],
        "ids_with_gaps": ["1545.0", "7.0", "nan"],
        "zips": ["02134", "90210", ""],
        "days": ["20240131", "20240201"],
        "seasons": ["2010-11", "2011-12", "2012-13"],
        "laps": ["10:30", "45:10"],
        "diagnoses": ["250.83", "428", "V57", "?"],
        "ranges": ["1", "2-10", "11-100"],
        "releases": ["1.1", "1.10", "2.0"],
        "versions": ["10.2.11", "9.1.1"],
    }
    table = pd.DataFrame({name: np.resize(values, N) for name, values in codes.items()})
    table["sizes"] = pd.Categorical(np.resize(["0.5", "1.5", " "], N))
    table["months"] = pd.Categorical(WHEN.dt.strftime("%Y-%m-01"))
    assert set(kinds(run, table).values()) == {"category"}


def test_a_decimal_comma_is_remembered(run):
    amounts = (AMOUNT / 100).round(3)
    text = BASE.assign(x=KIND, c=amounts.astype(str).str.replace(".", ",") + " €")
    model = reloaded(fit(text))
    expected = risks(model, text.assign(c=amounts))
    assert_array_equal(risks(model, text), expected)
    alone = risks(model, [{"x": 0, "c": value} for value in ("1.234", "1,234", 1234, 1.234)])
    assert_array_equal(alone[:2], alone[2:])
    model.save("m")
    found = run(f"predict m {write('t.csv', text)} --decimal ,").column("probability_yes")
    assert_allclose(np.array(found, float), expected[:, 1], atol=1e-6)


@pytest.mark.parametrize(
    ("fitted", "given", "message"),
    [
        ("{}", "{}%", "without a sign"),
        ("{}", "${}", "without a sign"),
        ("${}", "€{}", r"with the sign \$"),
        ("{}%", "{}", "with the sign %"),
    ],
)
def test_another_sign_is_an_error(run, fitted, given, message):
    old, new = (BASE.assign(c=AMOUNT.map(form.format)) for form in (fitted, given))
    assert run(f"fit {write('old.csv', old)} {SMALL} -o m").code == 0
    for model in fastelm.load("m"), fit(old):
        for rows in new, new[:1].to_dict("records"):
            with pytest.raises(ValueError, match=f"'c'.*{message}"):
                model.predict(rows)
    for name in "new.csv", "new.parquet":
        assert message.replace("\\", "") in run(f"predict m {write(name, new)}").error()


def test_an_arrays_model_takes_no_sign(run):
    fit(AMOUNT.to_numpy()[:, None]).save("m")
    write("t.csv", AMOUNT.map("{}%".format).to_frame("c"))
    assert (
        "'c' must hold numbers, not text such as" in run("predict m t.csv --ignore label").error()
    )


ROW_NUMBERS = {
    "Unnamed: 0": np.arange(N),
    "": np.arange(N) // 2,
    "index": _rng.permutation(5 * N)[:N],
    "level_0": _rng.permutation(np.r_[:300, :100]),
    "__index_level_0__": np.arange(N) * 3.0,
}
EMAILS = [f"user{row}@example.org" for row in range(N)]


@pytest.mark.parametrize("method", ["auto", "stratified"])
def test_row_numbers_and_ids_are_left_out(method):
    plain = BASE.assign(kind=KIND.astype(str))
    table = pd.DataFrame({**ROW_NUMBERS, **plain, "email": EMAILS})
    with warnings.catch_warnings(record=True, action="always") as caught:
        model = fastelm.fit(table, Y, method=method, random_state=0)
    (message,) = (str(own.message) for own in caught if "left out" in str(own.message))
    assert all(f"{name!r} looks like a saved row number" in message for name in ROW_NUMBERS)
    assert "'email' looks like an id" in message

    assert b"example.org" not in model_files.plain(model_files.content(model))
    model, without = reloaded(model), fastelm.fit(plain, Y, method=method, random_state=0)
    for given in table, plain, plain.to_dict("records"):
        assert_array_equal(risks(model, given), risks(without, plain))
    assert model.feature_names == tuple(table)
    assert {name for name, share in model.importances.items() if share} == set(plain)
    assert set(model.check(plain).columns) == set(plain)
    assert_array_equal(model.explain(plain[:3]).data[:, 5], plain["x"][:3])

    model.to_onnx(file := io.BytesIO())
    inputs = {name: plain[[name]].to_numpy() for name in plain}
    labels = onnxruntime.InferenceSession(file.getvalue()).run(["label"], inputs)[0]
    assert_array_equal(labels, model.predict(plain))


@pytest.mark.filterwarnings("ignore:.*(left out|oversampled)")
@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("case", ["copies", "ties"])
def test_a_column_that_is_left_out_hides_no_repeated_rows(case, library):
    rows = np.r_[:N, np.tile(np.flatnonzero(Y == "yes"), 3)] if case == "copies" else np.arange(N)
    plain = {"x": BASE["x"].to_numpy()[rows] if case == "copies" else KIND % 3, "k": KIND[rows] % 2}
    named = {"index": np.arange(len(rows)), "email": [f"u{row}" for row in range(len(rows))]}
    options = dict(y=Y[rows], max_rows=None if case == "copies" else 300)
    model, without = fit(library(named | plain), **options), fit(library(plain), **options)
    assert model.report.rows_used == without.report.rows_used <= N
    assert_array_equal(risks(model, library(plain)), risks(without, library(plain)))


def test_arrows_uuids_and_bool8_are_read_in_memory():
    keys = [None if kind == 1 else UUID(int=int(kind)) for kind in KIND]
    flags = pa.array(KIND % 2, pa.int8())
    stored = {
        "key": pa.array([key and key.bytes for key in keys], pa.uuid()),
        "flag": pa.ExtensionArray.from_storage(pa.bool8(), flags),
    }
    table, plain = pa.table(stored), pa.table({"key": [k and str(k) for k in keys], "flag": flags})
    objects, model = pd.DataFrame({"key": keys, "flag": KIND % 2}), fit(plain)
    for given in table, table.to_pandas(types_mapper=pd.ArrowDtype), objects:
        assert_array_equal(risks(fit(given), given), risks(model, plain))
    assert_array_equal(risks(model, objects.to_dict("records")), risks(model, plain))


def test_a_table_with_a_row_number_is_still_matched_by_position():
    table = BASE.reset_index()
    with pytest.warns(UserWarning, match="saved row number"):
        model = fit(table)
    assert_array_equal(risks(model, table.to_numpy()), risks(model, BASE))
    with pytest.raises(ValueError, match=r"no column to learn from.*'index'"):
        fit(table[["index"]])


@pytest.mark.parametrize("values", [AMOUNT, AMOUNT // 1, KIND, np.arange(N) % 50])
def test_a_feature_that_is_called_index_stays(run, values):
    assert kinds(run, BASE.assign(index=values))["index"] == "number"


@pytest.mark.parametrize("name", ["t.csv", "t.parquet", "t.jsonl", "t.xlsx"])
def test_a_files_row_number_is_left_out(run, name):
    write(name, BASE.reset_index().assign(email=EMAILS))
    result = run(f"fit {name} {SMALL} -o m")
    assert "'index' looks like a saved row number" in result.err and "--ignore" in result.err
    assert "Left out (2): index, email" in result.out
    write(name, BASE)
    assert run(f"predict m {name} --reasons 2").column("prediction") == list(
        fit(BASE).predict(BASE)
    )
    assert run(f"assess m {name}").code == 0


def test_a_pandas_index_in_parquet_is_said_to_be_left_out(run):
    BASE.assign(label=Y).sample(frac=0.9, random_state=0).to_parquet("t.parquet")
    assert "'__index_level_0__' is a pandas index" in run(f"fit t.parquet {SMALL} -o m").err
    assert fastelm.load("m").feature_names == ("x",)


LONG = {
    "int64": 10**18 + KIND,
    "negative": -(10**18) + KIND,
    "uint64": np.uint64(10**19) + KIND.astype(np.uint64),
    "Python": pd.Series([2**70 + own for own in KIND.tolist()], dtype=object),
    "decimal": [Decimal(10**20 + own) for own in KIND.tolist()],
}


@pytest.mark.parametrize("form", LONG)
def test_long_whole_numbers_are_kept_apart(run, form):
    short, table = BASE.assign(c=KIND), BASE.assign(c=LONG[form])
    expected, model = risks(fit(short), short), reloaded(fit(table))
    for given in table, table.to_dict("records"), table.astype({"c": str}):
        assert_allclose(risks(model, given), expected, atol=1e-4)
    with pytest.raises(ValueError, match=r"'c' of X holds floats.*lost the last digits"):
        model.predict(table.astype({"c": float}))
    with pytest.raises(ValueError, match=r"'c' can't be exported"):
        model.to_onnx(io.BytesIO())
    for name in ["t.csv"] if form == "Python" else ["t.csv", "t.parquet"]:
        assert run(f"fit {write(name, table)} {SMALL} -o m").code == 0
        found = run(f"predict m {name}").column("probability_yes")
        assert_allclose(np.array(found, float), expected[:, 1], atol=1e-4)


def test_long_numbers_that_lie_far_apart_are_categories(run):
    table = BASE.assign(c=10**18 * (1 + KIND % 3) + KIND)
    assert kinds(run, table)["c"] == "category"
    assert (fastelm.load("m").predict(table)[KIND == 5] == "yes").all()
    assert kinds(run, BASE.assign(c=WHEN.astype("M8[ns]").astype(int)))["c"] == "number"


def test_long_numbers_in_an_integer_array():
    short = np.column_stack([KIND, np.arange(N) % 7])
    long = short + np.array([10**18, 0])
    model = reloaded(fit(long))
    assert_allclose(risks(model, long), risks(fit(short), short), atol=1e-6)
    assert_array_equal(risks(model, long.tolist()), risks(model, long))


@pytest.mark.parametrize("make", [np.asarray, pd.DataFrame])
def test_rows_that_differ_in_a_long_number_are_not_copies(make):
    rows = np.random.default_rng(1).integers(1000, size=(N // 4, 6)).repeat(4, axis=0)
    rows[:, 0] = 10**18 + np.arange(N) % 4
    y = np.arange(N) < N // 4
    with warnings.catch_warnings(record=True, action="always") as caught:
        fit(make(rows), y=y, groups=np.arange(N))
    assert not [own for own in caught if "copies" in str(own.message)]


def test_big_endian_columns():
    table = BASE.assign(kind=KIND)
    swapped = table.astype({"x": ">f8", "kind": ">i4"})
    expected = risks(fit(table, max_rows=200), table)
    assert_array_equal(risks(fit(swapped, max_rows=200), swapped), expected)
