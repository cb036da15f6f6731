"""Reading tables from files, as the command line does."""

import gzip
import math
import tracemalloc

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from fastelm._files import ReadOptions, Wanted, csv_rows, open_source

CLEAN = """id,amount,age,city,member,label
007,1234.5,31,Zürich,true,fraud
008,20.25,45,São Paulo,false,ok
009,-3.75,,"Paris, TX",true,ok
010,0.5,52,,false,ok
"""
SEMICOLONS = """id;amount;age;city;member;label
007;1234,5;31;Zürich;true;fraud
008;20,25;45;São Paulo;false;ok
009;-3,75;;Paris, TX;true;ok
010;0,5;52;;false;ok
"""
PARSED = {
    "id": ["007", "008", "009", "010"],
    "amount": [1234.5, 20.25, -3.75, 0.5],
    "age": [31, 45, None, 52],
    "city": ["Zürich", "São Paulo", "Paris, TX", None],
    "member": [1, 0, 1, 0],
    "label": ["fraud", "ok", "ok", "ok"],
}


@pytest.fixture(params=["one block", "tiny blocks"])
def read(request, tmp_path, monkeypatch):
    """Read a file into lists, also with blocks so small that every kind of row ends one."""
    if request.param == "tiny blocks":
        monkeypatch.setattr(csv_rows, "_BLOCK_CHARACTERS", 30)
        monkeypatch.setattr(csv_rows, "_SAMPLE_CHARACTERS", 1)

    def read(content, kinds=(), **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        with open_source(str(path), ReadOptions(**options)) as source:
            verbatim = {name: [] for name in source.columns if name in ("id", "label")}
            features = {name: None for name in source.inputs if name not in verbatim} | dict(kinds)

            def visit(block):
                for name, values in block.verbatim.items():
                    verbatim[name] += values

            X = source.scan(Wanted(features, tuple(verbatim)), visit)
            table = pa.concat_tables(X.blocks(1000)).to_pydict()
        return verbatim | {k: [v if v == v else None for v in table[k]] for k in table}

    return read


def column(*cells, delimiter=","):
    return f"x{delimiter}label\n" + "".join(f"{cell}{delimiter}a\n" for cell in cells)


SAVED_FORMS = {
    "clean": CLEAN,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16 with tabs": SEMICOLONS.replace(";", "\t").encode("utf-16"),
    "gzip": gzip.compress(CLEAN.encode()),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "blank rows": CLEAN.replace("\n", "\n\n  \n,,,,,\n"),
    "title": "Payments, May\n\n" + CLEAN,
    "padded title": "Payments,,,,,\nExported,2024,,,,\n,,,,,\n" + CLEAN,
    "sep line": "sep=;\n" + SEMICOLONS,
    "decimal commas": SEMICOLONS,
    "pipes": SEMICOLONS.replace(";", "|"),
    "thousands points": SEMICOLONS.replace("1234,5", "1.234,5"),
    "thousands spaces": SEMICOLONS.replace("1234,5", "1\xa0234,5"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "spaces": CLEAN.replace(", TX", "#").replace(",", " , ").replace("#", ", TX"),
    "question marks": CLEAN.replace(",,", ",?,"),
    "NA": CLEAN.replace(",,", ",NA,"),
    "last separator": CLEAN.replace("\n", ",\n"),
    "last separator on rows": CLEAN.replace("ok\n", "ok,\n"),
    "separate accents": CLEAN.replace("ü", "u\u0308"),
    "typeset minus": CLEAN.replace("-", "−"),
    "joined with cat": CLEAN.replace("\n009", f"\n{CLEAN.splitlines()[0]}\n009"),
    "joined, with marks": CLEAN + '\ufeff"ID","amount",age,city,member,label\n',
    "capitals": CLEAN.replace("true", "TRUE"),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", SAVED_FORMS)
def test_a_csv_reads_alike_however_it_was_saved(read, form):
    assert read(SAVED_FORMS[form]) == PARSED


@pytest.mark.parametrize(
    ("content", "message", "options", "expected"),
    [
        (
            column("a", "é").encode("cp1252"),
            "line 3.*--encoding",
            {"encoding": "cp1252"},
            ["a", "é"],
        ),
        (column("1.234", "5", delimiter=";"), "line 2.*--decimal", {"decimal": ","}, [1234, 5]),
        (column("1,234", "5", delimiter=";"), "line 2.*--decimal", {"decimal": ","}, [1.234, 5]),
        (column("5", '"1,234"'), "line 3.*--decimal", {"decimal": "."}, [5, 1234]),
        (column(1, "none", 2), "line 3.*--missing=none", {"missing": ("none",)}, [1, None, 2]),
        (
            column(*"-----", *range(6), *"--"),
            "line 2",
            {"missing": ("-",)},
            [None] * 5 + [*range(6), None, None],
        ),
        (
            column(1, 2, "3+"),
            "'3\\+'.*--categorical x",
            {"kinds": {"x": "category"}},
            ["1", "2", "3+"],
        ),
        ("x,x\n" + column(1), "line 1.*--header-line", {"header_line": 2}, [1]),
    ],
)
def test_an_ambiguous_csv_names_the_flag_that_settles_it(read, content, message, options, expected):
    with pytest.raises(ValueError, match=message):
        read(content)
    assert read(content, **options)["x"] == expected


def test_a_file_without_a_header_does_not_lose_its_first_row(read):
    with pytest.raises(ValueError, match="--header-line 0"):
        read("1.5,a\n2.5,b\n")
    assert read("1.5,a\n2.5,b\n", header_line=0) == {"1": [1.5, 2.5], "2": ["a", "b"]}
    assert read("0,1,2\n7,8,9\n") == {"0": [7], "1": [8], "2": [9]}
    assert read("x  y\n1   2\n", delimiter=" ") == {"x": [1], "y": [2]}


@pytest.mark.parametrize("word", ["oops", "inf", "1e999", "$5", "12 kg", "true", "1 2"])
@pytest.mark.parametrize("row", [0, 70, 99])
def test_one_stray_word_anywhere_is_reported_with_its_line(read, word, row):
    cells = [word if position == row else position for position in range(100)]
    with pytest.raises(ValueError) as caught:
        read(column(*cells))
    assert f"line {row + 2}: column 'x' should hold numbers, but has {word!r}" in str(caught.value)


def test_words_at_the_top_do_not_hide_a_numeric_column(read):
    with pytest.raises(ValueError, match=r"line 2: .*'unknown'"):
        read(column(*["unknown"] * 70, *[1] * 200))


def test_a_column_of_amounts_with_units_is_not_taken_for_categories(read):
    with pytest.raises(ValueError, match="should hold numbers"):
        read(column("1.50 kg", "2.75 kg"))
    for cells in (["1st", "2nd"], ["10.0.0.1", "10.0.0.2"], ["a", "b", "1"]):
        assert read(column(*cells))["x"] == cells


@pytest.mark.parametrize(("late", "expected"), [("2.5", 2.5), ("red", "red"), ("TRUE", 1)])
def test_a_column_may_start_empty(read, late, expected):
    assert read(column(*[""] * 80, late, *[""] * 30))["x"] == [None] * 80 + [expected] + [None] * 30


def test_a_number_may_stand_for_a_missing_value(read):
    assert read(column(1, -999, "-999.0"), missing=("-999",))["x"] == [1, None, None]


def test_lines_are_counted_through_blank_rows_and_quoted_line_breaks(read):
    rows = '"two\n\nlines, ""quoted""",1\n\n5" disk,2\n' * 40
    assert read("note,x\n" + rows)["note"] == ['two\n\nlines, "quoted"', '5" disk'] * 40
    with pytest.raises(ValueError, match=r"line 203: column 'x'"):
        read("Title\nnote,x\n" + rows + "a,oops\n")


@pytest.mark.parametrize("names", [("note", "x"), ("x", "note")])
def test_a_tsv_cell_may_start_with_a_quote(read, names):
    notes = ["plain"] * 120
    notes[3], notes[50], notes[60], notes[61], notes[-1] = '"Open', 'a 5"', '"', '"b', '"Last'
    table = {"note": notes, "x": list(range(120))}
    rows = [names, *zip(*map(table.get, names), strict=True)]
    assert read("".join("{}\t{}\n".format(*row) for row in rows)) == table
    notes[:] = ["two\nlines", 'say "a"', "a\tb, c"] * 40
    assert read(pd.DataFrame(table)[[*names]].to_csv(sep="\t", index=False)) == table


def test_rows_that_only_resemble_the_header_or_totals_are_data(read):
    assert read("0,1,2\n0,1,2\n2,1,0\n") == {"0": [0, 2], "1": [1, 1], "2": [2, 0]}
    assert read("milk,tea\nmilk,\ntea,tea\n") == {"milk": ["milk", "tea"], "tea": [None, "tea"]}
    assert read('note,label\n"Well, yes\nand no",a\n')["note"] == ["Well, yes\nand no"]
    assert read(column(1, 1, 1, 1, 4))["x"] == [1, 1, 1, 1, 4]


def test_a_total_is_found_in_a_file_of_any_length(read, monkeypatch):
    monkeypatch.setattr("fastelm._files.totals._END_ROWS", 10)
    rows = "".join(f"{n},{2 * n}\n" for n in [*range(100), sum(range(100))])
    with pytest.raises(ValueError, match=r"line 102: .* a row of totals"):
        read("a,b\n" + rows)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (CLEAN + "011,5.5", "line 6: expected 6 cells.*found 2"),
        (CLEAN.replace('"', ""), "line 4: expected 6 cells.*found 7"),
        (CLEAN.replace("fraud", '"fraud'), "line 2: a quote is not closed"),
        (CLEAN + '011,1,2,a,true,"ok\n', "line 6: a quote is not closed"),
        (CLEAN + "id,age,amount,city,member,label\n", "line 6: the header comes again"),
        ('x,note\n1,"a\n2,b\n3,5"\n', "line 2: a quote is not closed.*down to line 4"),
        (b"PK\x03\x04", "damaged or cut short"),
        (b"PAR1\x15\x00 cut short", "can't be read as Parquet"),
    ],
)
def test_a_damaged_file_is_refused(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


def test_unnamed_columns_are_left_out_with_a_warning(read):
    with pytest.warns(UserWarning, match="column 1 has no name"):
        assert read(",x\n0,5\n1,6\n") == {"x": [5, 6]}


def test_parquet_keeps_its_types_across_row_groups(read):
    table = pa.table({"id": [7, 8, 9], "x": [0.5, math.nan, None], "label": [True, False, True]})
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, row_group_size=2)
    assert read(sink.getvalue().to_pybytes()) == table.to_pydict() | {"x": [0.5, None, None]}


def test_a_nested_parquet_column_is_no_label(read):
    sink = pa.BufferOutputStream()
    pq.write_table(pa.table({"x": [1], "label": [[1, 2]]}), sink)
    with pytest.raises(ValueError, match="'label' must hold single values"):
        read(sink.getvalue().to_pybytes())


@pytest.mark.parametrize("write", [pyarrow.csv.write_csv, pq.write_table])
def test_a_large_file_is_never_held_whole(tmp_path, monkeypatch, write):
    monkeypatch.setattr(csv_rows, "_BLOCK_CHARACTERS", 1 << 16)
    monkeypatch.setattr(csv_rows, "_SAMPLE_CHARACTERS", 1)
    monkeypatch.setattr("fastelm._files.spool._IN_MEMORY_BYTES", 1 << 16)
    monkeypatch.setattr("fastelm._files.typed_source._MAX_BLOCK_ROWS", 4000)
    X = np.random.default_rng(0).integers(1000, 2000, (10, 60_000)).astype(float)
    path = str(tmp_path / "large")
    write(pa.table(dict(zip("abcdefghi", X, strict=False)) | {"label": X[9]}), path)

    arrow_before, held, total = pa.total_allocated_bytes(), [], 0
    tracemalloc.start()
    try:
        with open_source(path, ReadOptions()) as source:
            wanted = Wanted(dict.fromkeys("abcdefghi"), ("label",))
            for block in source.scan(wanted, lambda block: None).blocks(10**6):
                total += block["a"].to_numpy().sum()
                held.append(tracemalloc.get_traced_memory()[0] + pa.total_allocated_bytes())
    finally:
        tracemalloc.stop()
    assert total == X[0].sum()
    assert max(held) - arrow_before < X.nbytes / 2
