"""However a CSV was saved, the commands give the result of the table that it means, or an error."""

import gzip
import io
import math
import re
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from command_line import run_line, use_small_blocks
from numpy.testing import assert_allclose

import fastelm

pytestmark = pytest.mark.filterwarnings("ignore:.*(row|fold|class)")  # of fits on so few rows
FIT = "fit t.csv -o m --method elm --nodes 5 --alpha 1 --seed 0"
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
    "amount": [1234.5, 20.25, -3.75, 0.5],
    "age": [31, 45, None, 52],
    "city": ["Zürich", "São Paulo", "Paris, TX", None],
    "member": [1, 0, 1, 0],
    "label": ["fraud", "ok", "ok", "ok"],
}


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return lambda line: run_line(line, capsys)


@pytest.fixture(params=["one block", "tiny blocks"])
def fit(request, run, monkeypatch):
    """Fit on a file, also with blocks so small that every kind of row ends one."""
    if request.param == "tiny blocks":
        use_small_blocks(monkeypatch, 30)

    def fit(content, flags=""):
        Path("t.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        return run(f"{FIT} {flags}")

    return fit


@pytest.fixture
def assert_reads(fit, run):
    """The last column of `meant` is the target. `flags` are for both commands."""

    def assert_reads(content, meant, flags="", fit_flags=""):
        fitted = fit(content, f"{flags} {fit_flags}")
        assert fitted.code == 0, fitted.err
        *names, target = meant
        X, y = pa.table({name: meant[name] for name in names}), list(map(str, meant[target]))
        expected = fastelm.fit(X, y, method="elm", n_hidden=5, alpha=1, random_state=0)
        model = fastelm.load("m")
        assert model.feature_names == tuple(names)
        assert_allclose(model.decision_function(X), expected.decision_function(X), atol=1e-9)
        found = run(f"predict m t.csv {flags} --prior decision").column(f"probability_{min(y)}")
        chances = expected.predict_proba(X, prior="decision")[:, 0]
        assert np.ptp(chances) > 1e-7  # or they would show nothing
        assert_allclose(np.float64(found), chances, rtol=1e-11)

    return assert_reads


def labels(n_rows):
    return ["ab"[row % 3 == 1] for row in range(n_rows)]


def column(*cells, delimiter=","):
    rows = [("x", "label"), *zip(cells, labels(len(cells)), strict=True)]
    return "".join(f"{cell}{delimiter}{label}\n" for cell, label in rows)


def table(*values):
    return {"x": values, "label": labels(len(values))}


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


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_a_csv_reads_alike_however_it_was_saved(assert_reads, run, form):
    assert_reads(SAVED_FORMS[form], PARSED, "--id id")
    result = run("predict m t.csv --id id")
    assert (result.column("id"), result.err) == (["007", "008", "009", "010"], "")


@pytest.mark.parametrize(
    ("content", "message", "flags", "expected"),
    [
        (column("a", "é", "a").encode("cp1252"), "line 3.*--encoding", "--encoding cp1252", "aéa"),
        (column("1.234", "5", delimiter=";"), "line 2.*--decimal", "--decimal ,", [1234, 5]),
        (column("1,234", "5", delimiter=";"), "line 2.*--decimal", "--decimal ,", [1.234, 5]),
        (column("5", '"1,234"'), "line 3.*--decimal", "--decimal .", [5, 1234]),
        (column(1, "none", 2), "line 3.*--missing=none", "--missing none", [1, None, 2]),
        (
            column(*"-----", *range(6), *"--"),
            "line 2",
            "--missing=-",
            [*[None] * 5, *range(6), None, None],
        ),
        ("x,x\n" + column(1, 2), "line 1.*--header-line", "--header-line 2", [1, 2]),
    ],
)
def test_an_ambiguous_csv_names_the_flag_that_settles_it(
    fit, assert_reads, content, message, flags, expected
):
    assert re.search(message, fit(content).error())
    assert_reads(content, table(*expected), flags)


def test_numbers_among_words_can_be_categories(fit, assert_reads):
    content = column(1, 2, "3+")
    assert re.search(r"'3\+'.*--categorical x", fit(content).error())
    assert_reads(content, table("1", "2", "3+"), fit_flags="--categorical x")


def test_a_file_without_a_header_does_not_lose_its_first_row(fit, assert_reads):
    assert "--header-line 0" in fit("1.5,a\n2.5,b\n").error()
    assert_reads("1.5,a\n2.5,b\n", {"1": [1.5, 2.5], "2": "ab"}, "--header-line 0")
    assert_reads("x  y\n1   a\n2 b\n", {"x": [1, 2], "y": "ab"}, "--delimiter ' '")


@pytest.mark.parametrize("word", ["oops", "inf", "1e999", "$5", "12 kg", "true", "1 2"])
@pytest.mark.parametrize("row", [0, 70, 99])
def test_one_stray_word_anywhere_is_reported_with_its_line(fit, word, row):
    message = fit(column(*(word if at == row else at for at in range(100)))).error()
    assert f"line {row + 2}: column 'x' should hold numbers, but has {word!r}" in message


def test_words_at_the_top_do_not_hide_a_numeric_column(fit):
    assert re.search("line 2: .*'unknown'", fit(column(*["unknown"] * 70, *[1] * 200)).error())


def test_a_column_of_amounts_with_units_is_not_taken_for_categories(fit, assert_reads):
    assert "should hold numbers" in fit(column("1.50 kg", "2.75 kg")).error()
    for cells in (["1st", "2nd"], ["10.0.0.1", "10.0.0.2"], ["a", "b", "1"]):
        assert_reads(column(*cells), table(*cells))


@pytest.mark.parametrize(
    ("late", "expected"),
    [
        (["2.5", "3"], [2.5, 3]),
        (["red", "tan"], ["red", "tan"]),
        (["TRUE", "false"], [1, 0]),
        (["$2", "$3"], ["$2", "$3"]),
    ],
)
def test_a_column_may_start_empty(assert_reads, late, expected):
    assert_reads(
        column(*[""] * 80, *late * 5, *[""] * 30), table(*[None] * 80, *expected * 5, *[None] * 30)
    )


def test_long_whole_numbers_may_come_in_any_block(assert_reads):
    numbers = [*[1, 2] * 40, *[2**60, 2**60 + 1] * 10, *[1, 2] * 10]
    assert_reads(column(*numbers), table(*numbers))


def test_a_number_may_stand_for_a_missing_value(assert_reads):
    assert_reads(column(1, -999, "-999.0", 2), table(1, None, None, 2), "--missing=-999")


def test_lines_are_counted_through_blank_rows_and_quoted_line_breaks(fit, run):
    rows = '"two\n\nlines, ""quoted""",1,a\n\n5" disk,2,b\n' * 40
    assert fit("note,x,label\n" + rows).code == 0
    notes = run("predict m t.csv --id note").column("note")
    assert notes == ['two\n\nlines, "quoted"', '5" disk'] * 40
    assert "line 203: column 'x'" in fit("Title\nnote,x,label\n" + rows + "a,oops,a\n").error()


@pytest.mark.parametrize("names", [("note", "x", "label"), ("x", "label", "note")])
def test_a_tsv_cell_may_start_with_a_quote(fit, run, names):
    notes = ["plain"] * 120
    notes[3], notes[50], notes[60], notes[61], notes[-1] = '"Open', 'a 5"', '"', '"b', '"Last'
    plain = pd.DataFrame({"note": notes, **table(*map(str, range(120)))})[[*names]]
    quoted = plain.assign(note=["two\nlines", 'say "a"', "a\tb, c"] * 40)
    for meant, content in [
        (plain, "".join("\t".join(row) + "\n" for row in [names, *plain.to_numpy()])),
        (quoted, quoted.to_csv(sep="\t", index=False)),
    ]:
        assert fit(content, "--id note").code == 0
        found = run("predict m t.csv --id note,x")
        assert [found.column(name) for name in ("note", "x")] == [[*meant.note], [*meant.x]]


def test_rows_that_only_resemble_the_header_or_totals_are_data(assert_reads):
    assert_reads("0,1,2\n0,1,2\n2,1,0\n", {"0": [0, 2], "1": [1, 1], "2": [2, 0]})
    assert_reads(
        "milk,tea\nmilk,milk\ntea,tea\n", {"milk": ["milk", "tea"], "tea": ["milk", "tea"]}
    )
    assert_reads(column('"Well, yes\nand no"', "no"), table("Well, yes\nand no", "no"))
    assert_reads(column(1, 1, 1, 1, 4), table(1, 1, 1, 1, 4))


def test_a_total_is_found_in_a_file_of_any_length(run):
    numbers = [*range(25_000), sum(range(25_000))]
    Path("t.csv").write_text("a,b,label\n" + "".join(f"{n},{2 * n},a\n" for n in numbers))
    assert re.search("line 25002: .* a row of totals", run(FIT).error())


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
def test_a_damaged_file_is_refused(fit, content, message):
    assert re.search(message, fit(content).error())


def test_unnamed_columns_are_left_out_with_a_warning(fit):
    assert "column 1 has no name" in fit(",x,label\n0,5,a\n1,6,b\n").err
    assert fastelm.load("m").feature_names == ("x",)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_standard_input_is_read_as_a_file_is(run, monkeypatch, pack):
    Path("t.csv").write_text(CLEAN, "utf-8")
    assert run(f"{FIT} --id id").code == 0
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(pack(CLEAN.encode("utf-16")))))
    assert run("predict m -").column("probability_ok") == run("predict m t.csv").column(
        "probability_ok"
    )


def test_parquet_keeps_its_types_across_row_groups(run):
    meant = pa.table({"id": [7, 8, 9], "x": [0.5, math.nan, None], "label": [True, False, True]})
    pq.write_table(meant, "t.csv", row_group_size=2)
    assert run(f"{FIT} --id id --json").json()["classes"] == [False, True]
    assert run("predict m t.csv --id id -o out.parquet").code == 0
    assert pq.read_table("out.parquet")["id"].equals(meant["id"])


def test_a_nested_parquet_column_is_no_label(run):
    pq.write_table(pa.table({"x": [1], "label": [[1, 2]]}), "t.csv")
    assert "'label' must hold single values" in run(FIT).error()


@pytest.mark.parametrize("write", [pyarrow.csv.write_csv, pq.write_table])
def test_a_large_file_is_never_held_whole(run, monkeypatch, write):
    X = np.random.default_rng(0).integers(1000, 2000, (40, 30_000)).astype(float)
    write(pa.table({f"x{at}": own for at, own in enumerate(X)} | {"y": X[0] > 1500}), "t.csv")
    assert run(f"{FIT} --max-rows 500").code == 0  # which also loads what the commands need
    use_small_blocks(monkeypatch, 1 << 17)
    arrow_before, held = pa.total_allocated_bytes(), []

    def measure():
        held.append(tracemalloc.get_traced_memory()[0] + pa.total_allocated_bytes() - arrow_before)

    class Output(io.BytesIO):
        def write(self, content):
            measure()
            return len(content)

    model = fastelm.load("m")
    monkeypatch.setattr(fastelm, "fit", lambda *_, **__: measure() or model)
    tracemalloc.start()
    try:
        assert run(FIT).code == 0
        with monkeypatch.context() as patch:
            patch.setattr(sys, "stdout", io.TextIOWrapper(Output()))
            assert run("predict m t.csv").code == 0
    finally:
        tracemalloc.stop()
    after_reading, *while_scoring = held
    last_quarter = while_scoring[
        3 * len(while_scoring) // 4 :
    ]  # the search for totals is full by then
    assert after_reading < X.nbytes / 4
    assert len(last_quarter) > 5 and max(last_quarter) - last_quarter[0] < X.nbytes / 16
