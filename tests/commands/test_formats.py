"""Each format gives the clean CSV's result, or is refused."""

import bz2
import gzip
import io
import json
import lzma
import pickle
import sqlite3
import zipfile
from contextlib import closing
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from command_line import run_line, use_small_blocks

import fastelm

FIT = "--target label --id id --nodes 20 --networks 2 --seed 0"
_rng = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "id": [f"{row:04}" for row in range(300)],
        "amount": _rng.normal(size=300).round(3),
        "age": np.where(_rng.random(300) < 0.1, np.nan, _rng.integers(18, 90, 300)),
        "city": _rng.choice(["Köln", "Oslo", "Rome", None], 300),
        "member": _rng.random(300) < 0.5,
    }
)
TABLE["label"] = np.where(TABLE.amount + (TABLE.city == "Oslo") > 1.3, "fraud", "ok")
ARROW = pa.Table.from_pandas(TABLE, preserve_index=False)
CSV = TABLE.to_csv(index=False).encode()
JSON_LINES = TABLE.to_json(orient="records", lines=True).encode()
ROWS = [[*TABLE], *(list(row.values()) for row in ARROW.to_pylist())]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    use_small_blocks(monkeypatch, 5000)
    Path("clean.csv").write_bytes(CSV)
    assert run_line(f"fit clean.csv {FIT} -o clean.model", capsys).code == 0
    return lambda line: run_line(line, capsys)


def same(first, second):
    """Up to rounding, which depends on where the blocks end."""
    assert (first.code, first.err, second.code, second.err) == (0, "", 0, "")
    first, second = (pd.read_csv(io.StringIO(each.out)) for each in (first, second))
    if "id" in first:
        first, second = (each.sort_values("id", ignore_index=True) for each in (first, second))
    pd.testing.assert_frame_equal(first, second, rtol=1e-9)


def workbook(name, top=0, left=0, **sheets):
    with xlsxwriter.Workbook(name, {"default_date_format": "dd/mm/yy"}) as book:
        for title, rows in (sheets or {"Pay": ROWS}).items():
            sheet = book.add_worksheet(title)
            for number, row in enumerate(rows, top):
                sheet.write_row(number, left, row)


def zipped(name, **members):
    with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as archive:
        for member, content in members.items():
            archive.writestr(member, content)


def arrow_compressed(name, codec):
    with pa.CompressedOutputStream(name, codec) as file:
        file.write(CSV)


def parts(name):
    Path(name).mkdir()
    for number in range(12):  # part.10 comes after part.9
        pq.write_table(ARROW.slice(25 * number, 25), f"{name}/part.{number}.parquet")
    Path(name, "_SUCCESS").touch()
    Path(name, ".part.0.parquet.crc").write_bytes(b"crc")


def written(content):
    return lambda name: Path(name).write_bytes(content)


READ = {
    "t.csv.gz": written(gzip.compress(CSV)),
    "t.csv.bz2": written(bz2.compress(CSV)),
    "t.csv.xz": written(lzma.compress(CSV)),
    "t.csv.zst": lambda name: arrow_compressed(name, "zstd"),
    "t.csv.lz4": lambda name: arrow_compressed(name, "lz4"),
    "t.zip": lambda name: zipped(name, **{"t.csv": CSV, "__MACOSX/._t.csv": b"\0"}),
    "t.jsonl": written(JSON_LINES),
    "lines.json": written(JSON_LINES),
    "lines.csv": written(JSON_LINES),
    "windows.jsonl": written(JSON_LINES.decode().replace("\n", "\r\n\r\n").encode("utf-8-sig")),
    "nan.jsonl": written(JSON_LINES.replace(b"null", b"NaN")),
    "words.jsonl": written(JSON_LINES.replace(b"null", b'"NA"')),
    "t.jsonl.gz": written(gzip.compress(JSON_LINES)),
    "t.feather": lambda name: pyarrow.feather.write_feather(ARROW, name, chunksize=70),
    "polars.feather": lambda name: (
        pl.from_arrow(ARROW).with_columns(pl.col("city").cast(pl.Categorical)).write_ipc(name)
    ),
    "t.xlsx": workbook,
    "workbook.csv": workbook,
    "margins.xlsx": lambda name: workbook(name, top=3, left=2),
    "titled.xlsx": lambda name: workbook(name, Pay=[["Payments"], [], *ROWS]),
    "joined.xlsx": lambda name: workbook(name, Pay=[*ROWS[:100], ROWS[0], *ROWS[100:]]),
    "second.xlsx": lambda name: workbook(name, Blank=[], Pay=ROWS),
    "parts": parts,
}


@pytest.mark.parametrize("name", READ)
def test_a_format_gives_the_clean_result_in_fitting_and_in_scoring(run, name):
    READ[name](name)
    expected = run("predict clean.model clean.csv --id id")
    assert len(set(expected.column("prediction"))) == 2
    same(run(f"predict clean.model {name} --id id"), expected)
    fitted = run(f"fit {name} {FIT} -o own.model")
    assert (fitted.code, fitted.err) == (0, "")
    same(run("predict own.model clean.csv --id id"), expected)


@pytest.mark.parametrize("name", [name for name in READ if name.startswith("t.")])
@pytest.mark.parametrize("kept", [0.5, 0.99])
def test_a_file_cut_short_is_an_error(run, name, kept):
    READ[name](name)
    content = Path(name).read_bytes()
    Path(name).write_bytes(content[: int(kept * len(content)) - 3])
    assert name in run(f"fit {name} {FIT} -o own.model").error()


def database(name):
    with closing(sqlite3.connect(name)) as connection:
        TABLE.to_sql("pay", connection)


LIBSVM = b"1 1:0.5 3:2\n0 2:1.5\n" * 9
BINARY = "in a binary format"
REFUSED = [
    ("t.txt", written(LIBSVM), "a LIBSVM file"),
    ("t.gz", written(gzip.compress(LIBSVM)), "a LIBSVM file"),
    *(
        ("t.json", written(TABLE.to_json(orient=orient, indent=indent).encode()), "a JSON document")
        for orient in ("records", "columns", "split", "index", "table", "values")
        for indent in (0, 2)
    ),
    ("t.xls", written(b"\xd0\xcf\x11\xe0" + bytes(600)), BINARY),
    ("t.xls", written(TABLE.to_html().encode()), "an XML or HTML document"),
    ("t.ods", lambda name: zipped(name, mimetype="", content=""), "a zip archive of 2 files"),
    ("t.zip", lambda name: zipped(name, a=CSV, b=CSV), "a zip archive of 2 files"),
    ("t.pkl", written(pickle.dumps(TABLE)), BINARY),
    ("t.npy", lambda name: np.save(name, np.eye(3)), BINARY),
    ("t.npz", lambda name: np.savez(name, np.eye(3)), BINARY),
    ("t.dta", TABLE[["amount"]].to_stata, BINARY),
    ("t.db", database, BINARY),
    ("t.bin", written(bytes(range(7, 256)) + bytes(9)), BINARY),
    ("clean.model", lambda name: None, BINARY),
]


@pytest.mark.parametrize("name, write, format", REFUSED)
def test_other_formats_are_refused(run, name, write, format):
    write(name)
    message = run(f"fit {name} -o own.model").error()
    assert f"{name} is {format}" in message and "--" not in message


@pytest.mark.parametrize(
    "first", ["[id]", "{id}", "<id>", "ORC", "PAR1", "BZh", "FEA1", "X", "1 2:3"]
)
def test_a_header_that_starts_like_another_format_is_still_csv(run, first):
    Path("t.csv").write_bytes(first.encode() + CSV[2:])
    same(run("predict clean.model t.csv"), run("predict clean.model clean.csv"))


@pytest.mark.parametrize("name", ["out.xlsx", "out.json", "out.JSONL.gz", "out.csv.bz2"])
def test_output_is_never_csv_under_another_formats_name(run, name):
    assert "can't be written as" in run(f"predict clean.model clean.csv -o {name}").error(2)
    assert not Path(name).exists()


def test_an_id_that_would_be_a_formula_after_a_semicolon_is_quoted(run):
    TABLE.assign(id="a;=1+1").to_csv("t.csv", index=False)
    assert run("predict clean.model t.csv --id id").out.splitlines()[1].startswith('"a;=1+1",')


def test_a_workbook_says_which_of_several_sheets_it_reads(run):
    workbook("t.xlsx", Notes=[["Made by", "Finance"], ["On", "Monday"]], Pay=ROWS)
    assert "'Notes' is read, and not 'Pay'" in run("predict clean.model t.xlsx").error()
    same(run("predict clean.model t.xlsx --sheet pay"), run("predict clean.model clean.csv"))
    assert "are 'Notes', 'Pay'" in run("predict clean.model t.xlsx --sheet May").error()
    assert "--sheet has no use" in run("predict clean.model clean.csv --sheet Pay").error()


@pytest.mark.parametrize(
    "name, flags",
    [
        ("parts", ["--delimiter ,", "--header-line 0", "--encoding utf-8", "--sheet a"]),
        ("t.feather", ["--header-line 2", "--decimal ,"]),
        ("t.jsonl", ["--delimiter tab", "--header-line 1"]),
        ("t.xlsx", ["--delimiter ,", "--encoding cp1252"]),
    ],
)
def test_a_flag_that_a_format_has_no_use_for_is_refused(run, name, flags):
    READ[name](name)
    for flag in flags:
        assert f"{flag.split()[0]} has no use" in run(f"predict clean.model {name} {flag}").error()


def test_a_bad_cell_of_a_workbook_is_named_by_its_row(run):
    rows = [[*row] for row in ROWS]
    rows[200][1] = "refund"
    workbook("t.xlsx", top=4, left=1, Pay=rows)
    assert "row 205: column 'amount'" in run(f"fit t.xlsx {FIT} -o own.model").error()


def test_a_merged_cell_gives_its_value_to_every_row_that_it_covers(run):
    table = TABLE.dropna(subset="city").sort_values(["city", "label"])
    table.to_csv("t.csv", index=False)
    with pd.ExcelWriter("t.xlsx", engine="xlsxwriter") as book:
        table.set_index(["city", "label", "id"]).to_excel(book, startrow=2, startcol=1)
        (sheet,) = book.sheets.values()
        sheet.merge_range("B1:G2", "Payments")
        assert len(sheet.merge) > 4
    same(
        run("predict clean.model t.xlsx --id id,label"),
        run("predict clean.model t.csv --id id,label"),
    )


@pytest.mark.parametrize("error", ["#REF!", "#DIV/0!", "#SPILL!"])
def test_a_formulas_error_reads_as_in_the_csv(run, error):
    workbook(
        "t.xlsx", Pay=[[row[0], row[1], -1 if row[2] is None else row[2], *row[3:]] for row in ROWS]
    )
    with zipfile.ZipFile("t.xlsx") as book:
        members = {name: book.read(name) for name in book.namelist()}
    cell = f' t="e"><v>{error}<'.encode()
    zipped("t.xlsx", **{name: xml.replace(b"><v>-1<", cell) for name, xml in members.items()})
    assert f"'age' should hold numbers, but has '{error}'" in run(f"fit t.xlsx {FIT} -o m").error()
    found = run(f"predict clean.model t.xlsx '--missing={error}'")
    same(found, run("predict clean.model clean.csv"))


def test_dates_read_alike_in_every_format(run):
    when = [datetime(2024, 1 + row % 12, 1 + row % 28, row % 2 * 9) for row in range(300)]
    table = TABLE.assign(when=[str(each) for each in when])
    table.to_csv("t.csv", index=False)
    table.to_json("t.jsonl", orient="records", lines=True)
    workbook("t.xlsx", Pay=[[*row, own] for row, own in zip(ROWS, ["when", *when], strict=True)])
    assert run(f"fit t.csv {FIT} --date when -o own.model").code == 0
    expected = run("predict own.model t.csv")
    same(run("predict own.model t.xlsx"), expected)
    same(run("predict own.model t.jsonl"), expected)


@pytest.mark.parametrize(
    "line, problem",
    [
        ('{"id": "1", "amount": "much", "label": "ok"}', "should hold numbers"),
        ('{"id": "1", "amount": [1]}', "amount"),
        ('{"id": "1", "amount": 1', "not a whole object"),
        ('{"id": "1"}{"id": "2"}', "not one object"),
        ('["id", "1"]', "not a whole object"),
        (r'{"city": "\ud83d"}', "one JSON object"),
        ('{"amount": 1, "amount": 2}', "twice"),
    ],
)
def test_a_bad_json_line_is_named(run, line, problem):
    lines = JSON_LINES.decode().splitlines()
    Path("t.jsonl").write_text("\n".join([*lines[:150], line, *lines[150:]]))
    message = run(f"fit t.jsonl {FIT} -o own.model").error()
    assert "t.jsonl, line 151: " in message and problem in message


def test_json_keys_may_be_nested_absent_and_in_any_order(run):
    rows = [{k: v for k, v in sorted(row.items()) if v is not None} for row in ARROW.to_pylist()]
    Path("t.jsonl").write_text("".join(json.dumps({"p": row, "tags": [1]}) + "\n" for row in rows))
    TABLE.add_prefix("p.").to_csv("t.csv", index=False)
    assert run("fit t.csv --id p.id --nodes 20 -o own.model").code == 0
    same(run("predict own.model t.jsonl"), run("predict own.model t.csv"))
    assert "'tags' holds lists" in run("fit t.jsonl --target p.label -o own.model").error()


def test_a_nested_object_may_be_null(run):
    rows = [{"at": row["city"] and {"city": row.pop("city")}, **row} for row in ARROW.to_pylist()]
    Path("t.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    columns = run(f"fit t.jsonl {FIT} --ignore city -o own.model --json").json()["columns"]
    assert [*columns] == ["at.city", "amount", "age", "member"]


def test_folder_names_of_parquet_parts_are_columns(run):
    pq.write_to_dataset(ARROW, "parts", partition_cols=["city"])
    assert "give --target" in run("fit parts -o own.model").error(2)
    pq.write_to_dataset(ARROW[:20], "ids", partition_cols=["id"])
    assert run("predict clean.model ids --id id").column("id") == TABLE.id[:20].tolist()
    same(run("predict clean.model parts --id id"), run("predict clean.model clean.csv --id id"))


def test_folder_names_give_numbers_and_booleans(run):
    table = TABLE[:40].assign(amount=TABLE.amount.round(0) + 0.25, age=TABLE.age // 40 * 20 + 20)
    table.to_csv("t.csv", index=False)
    table.to_parquet("parts", partition_cols=["amount", "age", "member"])
    same(run("predict clean.model parts --id id"), run("predict clean.model t.csv --id id"))


def test_json_numbers_that_are_names_keep_every_digit(run):
    ids = ["12345678901.0", "7", "1.10", str(2**64 + 1)] * 75
    codes = [2**63 + row % 3 for row in range(300)]
    rows = zip(ids, codes, strict=True)
    lines = [
        f'{{"id": {id}, "code": {code}, "label": {int(code % 3 == 0)}}}\n' for id, code in rows
    ]
    Path("t.jsonl").write_text("".join(lines))
    for flag in "", "--categorical code":
        assert run(f"fit t.jsonl {FIT} {flag} -o own.model").code == 0
        found = run("predict own.model t.jsonl --id id")
        assert found.column("id") == ids
        assert found.column("prediction") == [str(int(code % 3 == 0)) for code in codes]


def test_int96_times_may_be_in_any_year(run):
    times = [datetime(9999, 12, 31), datetime(1, 1, 1), datetime(2024, 5, 6, 7, 8, 9, 10)] * 100
    table = ARROW.append_column("until", pa.array(times))
    pq.write_table(table, "t.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    assert run("predict clean.model t.parquet --id until").column("until") == [*map(str, times)]


def test_a_pandas_period_is_read_as_its_start(run):
    frequencies = "Y", "Y-MAR", "Q", "Q-JAN", "M", "2M", "W", "W-WED", "D", "h", "min", "s", "ms"
    days = pd.Series(pd.date_range("1969-05-05", periods=300, freq="1777h")).where(TABLE.age > 0)
    periods = pd.DataFrame({own: days.dt.to_period(own) for own in frequencies})
    TABLE.join(periods).to_parquet("t.parquet")
    assert run(f"predict clean.model t.parquet --id {','.join(frequencies)} -o o.parquet").code == 0
    for name, starts in pd.read_parquet("o.parquet")[[*frequencies]].items():
        assert starts.astype("M8[ns]").equals(periods[name].dt.start_time.astype("M8[ns]")), name


def test_arrows_extension_types_read_as_what_they_stand_for(run, request):
    ids = [UUID(int=row % 7) for row in range(300)]
    months = pd.period_range("2020-01", periods=300, freq="M")
    frame = TABLE.assign(id=[*map(str, ids)], month=months, band=pd.cut(TABLE.age, [0, 40, 99]))
    X = frame.drop(columns="label")
    model = fastelm.fit(X, frame.label, n_hidden=20, n_networks=2, random_state=0)
    bands = pa.array(frame.band.astype(pd.IntervalDtype(float)))
    columns = dict(zip(ARROW.column_names, ARROW.columns, strict=True)) | {
        "id": pa.array([own.bytes for own in ids], pa.uuid()),
        "member": pa.array(TABLE.member.astype("i1")).cast(pa.bool8()),
        "city": pa.array(ARROW["city"].to_pylist(), pa.string_view()),
        "month": pa.array(frame.month),
        "band": bands,
    }
    pyarrow.feather.write_feather(pa.table(columns), "t.feather")
    pq.write_table(pa.table(columns | {"city": ARROW["city"]}), "t.parquet")
    frame.to_feather("pandas.feather")
    for kind in bands.type, columns["month"].type:  # as in a process of the command's own
        pa.unregister_extension_type(kind.extension_name)
        request.addfinalizer(lambda kind=kind: pa.register_extension_type(kind))
    model.save("own.model")
    expected = model.predict_proba(X, prior="observed")[:, 0]
    for name in "pandas.feather", "t.feather", "t.parquet":
        found = run(f"predict own.model {name} --id id,city --missing none")
        assert (found.column("id"), found.err) == (frame.id.tolist(), "")
        np.testing.assert_allclose(np.float64(found.column("probability_fraud")), expected, 1e-9)
        fitted = run(f"fit {name} {FIT} --group id -o new.model --json").json()["columns"]
        assert [fitted[n] for n in ("member", "month", "band")] == [
            "number",
            "datetime",
            "category",
        ]
    assert run("predict own.model t.feather --id id,city -o out.parquet").code == 0
    assert pq.read_table("out.parquet")["id"].to_pylist() == ids


def test_a_folder_that_is_not_one_table_is_refused(run):
    parts("parts")
    pq.write_table(ARROW.drop_columns("age"), "parts/part.12.parquet")
    assert "has a column 'age'" in run("predict clean.model parts").error()
    Path("parts/part.12.parquet").write_bytes(CSV)
    assert "part.12.parquet" in run("predict clean.model parts").error()
    Path("parts/_delta_log").mkdir()
    assert "a Delta Lake table" in run("predict clean.model parts").error()
    Path("nothing").mkdir()
    assert "no Parquet files" in run("predict clean.model nothing").error()


def test_a_parquet_page_whose_checksum_fails_is_an_error(run):
    pq.write_table(ARROW, "t.parquet", compression="none", write_page_checksum=True)
    content, value = Path("t.parquet").read_bytes(), TABLE.amount[7].tobytes()
    Path("t.parquet").write_bytes(content.replace(value, np.float64(9).tobytes(), 1))
    assert "checksum" in run(f"fit t.parquet {FIT} -o own.model").error()


@pytest.mark.parametrize("kind", ["decimal32", "decimal128", "float16"])
def test_any_arrow_number_can_be_categorical(run, kind):
    codes = np.arange(300) % 4
    if kind == "float16":
        column = pa.array(codes.astype(np.float16))
    else:
        column = pa.array(map(Decimal, codes.tolist()), getattr(pa, kind)(5, 1))
    pyarrow.feather.write_feather(ARROW.append_column("code", column), "t.feather")
    TABLE.assign(code=codes).to_csv("t.csv", index=False)
    assert run(f"fit t.feather {FIT} --categorical code --missing=-9 -o own.model").code == 0
    same(run("predict own.model t.feather"), run("predict own.model t.csv"))


@pytest.mark.parametrize("form", ["{:.1f}%", "{:.1f} %", "${:.1f}", "{:.1f} €", "£{:,.1f}"])
def test_amounts_with_a_sign_are_numbers(run, form):
    amounts = (1000 * TABLE.amount).round(1)
    TABLE.assign(amount=amounts.map(form.format)).to_csv("t.csv", index=False)
    assert run(f"fit t.csv {FIT} -o own.model").err == ""
    plain = TABLE.assign(amount=amounts / (100 if "%" in form else 1))
    expected = fastelm.load("own.model").predict_proba(plain, prior="observed")[:, 0]
    found = run("predict own.model t.csv").column("probability_fraud")
    np.testing.assert_allclose(np.array(found, float), expected, atol=1e-9)


def test_a_column_with_two_currencies_is_an_error(run):
    TABLE.assign(amount=["$5"] * 299 + ["€5"]).to_csv("t.csv", index=False)
    message = run(f"fit t.csv {FIT} -o own.model").error()
    assert "line 301: column 'amount' should hold numbers with the sign $" in message


def test_two_header_rows_name_the_flag(run):
    Path("t.csv").write_bytes(b"Key,Money,Years,Place,Club,Outcome\n" + CSV)
    assert "--header-line 2" in run("fit t.csv -o own.model").error()
    assert run(f"fit t.csv {FIT} --header-line 2 -o own.model").code == 0


def test_a_column_that_was_empty_in_training_is_ignored(run):
    TABLE.assign(note=None).to_csv("t.csv", index=False)
    assert run(f"fit t.csv {FIT} -o own.model").code == 0
    TABLE.assign(note=["3", "late", "", "4.5"] * 75).to_csv("later.csv", index=False)
    same(run("predict own.model later.csv"), run("predict own.model t.csv"))


def test_a_long_cell_beside_one_of_several_lines_is_read(run):
    TABLE.assign(note=["x" * 140_000, "two\nlines", *[""] * 298]).to_csv("t.csv", index=False)
    same(run("predict clean.model t.csv"), run("predict clean.model clean.csv"))


def test_a_bad_cell_in_a_column_named_like_an_option_keeps_that_name(run):
    TABLE.assign(sample_weight=[1] * 299 + ["x"]).to_csv("t.csv", index=False)
    message = run(f"fit t.csv {FIT} -o own.model").error()
    assert "--ignore sample_weight" in message and "--weight" not in message


def stray_cell(name):
    with xlsxwriter.Workbook(name) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ROWS[0])
        sheet.write("XFD1048576", "x")


@pytest.mark.parametrize(
    "name, write, limit",
    [
        ("t.csv", written((b"a," * 100_000 + b"a\n") * 3), "100,001 columns, over the limit"),
        ("t.csv", written(CSV + b"1,1,1,%b,True,ok\n" % (b"x" * 1_000_001)), "line 302: a cell"),
        ("t.csv", written(b"x" * 1_000_001 + CSV), "over the limit of 1,000,000"),
        ("t.csv.gz", lambda name: written(gzip.compress(b"x" * 2**25, 1))(name), "a line over"),
        ("t.jsonl", written(b'{"a":' * 50_000 + b"1" + b"}" * 50_000), "nested"),
        ("t.xlsx", stray_cell, "over the limit of 50,000,000 cells"),
    ],
)
def test_input_past_a_limit_is_refused(run, name, write, limit):
    write(name)
    assert limit in run(f"fit {name} -o own.model").error()


def test_parts_may_differ_as_pandas_makes_them(run):
    table = TABLE.assign(city=TABLE.city.where(TABLE.index >= 10))
    table.to_csv("t.csv", index=False)
    Path("parts").mkdir()
    table[:10].assign(city=np.nan).to_parquet("parts/0.parquet")
    table[10:99].astype({"city": "category"}).to_parquet("parts/1.parquet")
    table[99:].to_parquet("parts/2.parquet", index=True)
    same(run("predict clean.model parts"), run("predict clean.model t.csv"))


def test_a_key_that_comes_later_is_not_the_default_target(run):
    Path("t.jsonl").write_bytes(JSON_LINES + b'{"amount": 1, "label": "ok", "note": 2}')
    assert run("fit t.jsonl --id id --nodes 9 -o own.model --json").json()["target"] == "label"


def test_a_workbooks_names_may_be_fractions(run):
    workbook("t.xlsx", Pay=[["id", 400.25, 400.5, *ROWS[0][3:]], *ROWS[1:]])
    document = run(f"fit t.xlsx {FIT} --header-line 1 -o own.model --json").json()
    assert [*document["columns"]][:2] == ["400.25", "400.5"]


def test_formulas_that_were_never_calculated_are_warned_of(run):
    workbook("t.xlsx", Pay=[ROWS[0], *([row[0], f"={row[1]}", *row[2:]] for row in ROWS[1:])])
    assert "never have been calculated" in run(f"fit t.xlsx {FIT} -o own.model").err
