"""--date and --date-format."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from command_line import run_line, use_small_blocks
from numpy.testing import assert_allclose

import fastelm

SMALL = "--nodes 20 --networks 2 --seed 0"
DAY_FIRST = "%d/%m/%Y %H:%M"
_rng = np.random.default_rng(0)
WHEN = pd.Series(pd.to_datetime(_rng.integers(2.7e7, 2.8e7, 200) * 60, unit="s"))
WHEN[:5] = pd.NaT
TABLE = pd.DataFrame({"when": WHEN, "x": _rng.integers(0, 99, 200)})
Y = np.where(WHEN.dt.day_of_week >= 5, "weekend", "week")


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    use_small_blocks(monkeypatch, 500)

    def run(line, code=0):
        found, out, err = run_line(line, capsys)
        assert found == code, err
        return err if code else out + err

    return run


def write(name, table=TABLE, format=None):
    table = table.assign(label=Y)
    if name.endswith("csv"):
        table.to_csv(name, index=False, date_format=format)
    else:
        table.to_parquet(name, row_group_size=70)


def library_model(table=TABLE):
    return fastelm.fit(table, Y, n_hidden=20, n_networks=2, random_state=0)


def assert_scores(output, table=TABLE):
    found = pd.read_csv(io.StringIO(output)).iloc[:, 1:]
    assert_allclose(found, library_model(table).predict_proba(table, prior="observed"), atol=1e-6)


@pytest.mark.parametrize(
    ("format", "flags"),
    [
        (None, "--date when"),
        ("%Y-%m-%dT%H:%M:%S.%f", "--date WHEN"),
        (DAY_FIRST, f"--date 'when={DAY_FIRST}'"),
        (DAY_FIRST, f"--date when --date-format '{DAY_FIRST}'"),
        (DAY_FIRST, f"--date 'when={DAY_FIRST}' --date-format %Y"),
        ("day=%d/%m/%Y %H:%M", "--date 'when=day=%d/%m/%Y %H:%M'"),
    ],
)
def test_the_model_remembers_the_format(run, format, flags):
    write("a.csv", format=format)
    assert "Dates (1): when" in run(f"fit a.csv -o m {flags} {SMALL}")
    assert_scores(run("predict m a.csv"))


def test_predict_takes_another_format(run):
    write("a.csv", format=DAY_FIRST)
    run(f"fit a.csv -o m --date 'when={DAY_FIRST}' {SMALL}")
    assert json.loads(run("inspect m --json"))["date_formats"] == {"when": DAY_FIRST}
    write("iso.csv")
    write("us.csv", format="%m/%d/%Y %H:%M")
    write("a.parquet")
    assert "line 7: column 'when'" in run("predict m iso.csv", 3)
    assert_scores(run("predict m iso.csv --date when"))
    assert_scores(run("predict m us.csv --date 'when=%m/%d/%Y %H:%M'"))
    assert_scores(run("predict m a.parquet"))
    assert "doesn't take as dates" in run("predict m a.csv --date x", 2)


@pytest.mark.parametrize("flag", ["a=b", "'a=b=%Y-%m-%d %H:%M:%S'"])
def test_a_name_may_hold_an_equals_sign(run, flag):
    table = TABLE.set_axis(["a=b", "a"], axis=1)
    write("a.csv", table)
    run(f"fit a.csv -o m --date {flag} {SMALL}")
    assert_scores(run("predict m a.csv"), table)


def test_a_model_from_python_scores_iso_text(run):
    zoned = WHEN.dt.tz_localize("UTC").dt.tz_convert("Europe/Paris")
    table = TABLE.assign(zoned=zoned, day=WHEN.dt.date, clock=WHEN.dt.time)
    library_model(table).save("m")
    write("a.csv", table)
    assert_scores(run("predict m a.csv"), table)
    write("naive.csv", table.assign(zoned=WHEN))
    assert "'zoned' of X has no time zone" in run("predict m naive.csv", 3)


def test_parquet_needs_no_flag(run):
    table = TABLE.assign(clock=WHEN.dt.time, wait=WHEN - WHEN.min())
    write("a.parquet", table)
    assert "left out" not in run(f"fit a.parquet -o m {SMALL}")
    assert_scores(run("predict m a.parquet"), table)
    write("a.csv", table)
    assert "durations in column 'wait'" in run("predict m a.csv", 3)
    assert "no format for" in run(f"fit a.parquet -o m --date clock=%Y {SMALL}", 3)


def test_parquet_text_and_index(run):
    write("text.parquet", TABLE.assign(when=WHEN.dt.strftime(DAY_FIRST)))
    assert "text.parquet, row 6: column 'when'" in run("fit text.parquet -o m --date when", 3)
    run(f"fit text.parquet -o m --date 'when={DAY_FIRST}' {SMALL}")
    assert_scores(run("predict m text.parquet"))
    write("index.parquet", TABLE.set_index("when"))
    assert "Dates (1): when" in run(f"fit index.parquet -o m --date when {SMALL}")


def test_evaluate_reads_csv_and_arff_alike(run):
    write("a.csv", format="%Y-%m-%dT%H:%M")
    rows = Path("a.csv").read_text().replace("\n,", "\n?,").partition("\n")[2]
    header = "@relation r\n@attribute when string\n@attribute x real\n"
    Path("a.arff").write_text(f"{header}@attribute label {{week,weekend}}\n@data\n{rows}")
    options = dict(n_hidden=20, n_networks=2, random_state=0)
    expected = fastelm.evaluate(TABLE, Y, **options).to_dict()
    for name in ("a.csv", "a.arff"):
        found = json.loads(run(f"evaluate {name} --date when {SMALL} --json"))
        assert found["gmeans"] == expected["gmeans"]


@pytest.mark.parametrize("format", [None, DAY_FIRST, "%m/%d/%Y %H:%M"])
def test_dates_need_no_flag(run, format):
    write("a.csv", format=format)
    assert "warning" not in run(f"fit a.csv -o m {SMALL}")
    assert_scores(run("predict m a.csv"))


def test_an_unproven_day_and_month_name_the_flag(run):
    table = TABLE.assign(when=WHEN.where(WHEN.dt.day <= 12))
    write("a.csv", table, DAY_FIRST)
    error = run(f"fit a.csv -o m {SMALL}", 3)
    assert f"--date 'when={DAY_FIRST}' or --date 'when=%m/%d/%Y %H:%M'" in error
    run(f"fit a.csv -o m --date 'when={DAY_FIRST}' {SMALL}")
    assert_scores(run("predict m a.csv"), table)


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
def test_categorical_keeps_dates_as_categories(run, name):
    write(name, TABLE.assign(when=WHEN.dt.strftime("%Y-%m-01")))
    assert "Categories (1): when" in run(f"fit {name} -o m --categorical when {SMALL}")


def test_a_late_or_empty_or_last_date_column(run):
    table = TABLE.assign(when=WHEN.where(WHEN.index > 120), never=pd.NaT)
    table.assign(label=Y)[["label", "when", "x", "never"]].to_csv("a.csv", index=False)
    run(f"fit a.csv -o m --date when,never --target label {SMALL}")
    assert_scores(run("predict m a.csv"), table)
    table.assign(label=Y)[["x", "label", "when"]].to_csv("b.csv", index=False)
    assert "target 'label'" in run(f"fit b.csv -o m --date when {SMALL}")


@pytest.mark.parametrize(
    ("good", "bad", "flag", "advice"),
    [
        ("2024-01-31", "03/04/2024", "when", "--date when=%d/%m/%Y for day first"),
        ("2024-01-31", "2024-02-31", "when", "not a real date"),
        ("31/01/2024", "31/02/2024", "when=%d/%m/%Y", "not a real date"),
        ("2024-01-31 10:00", "2024-01-31 10:00Z", "when", "with an offset"),
        ("2024-01-31", "10:00", "when", "a time of day"),
    ],
)
def test_a_bad_value_is_named_with_its_line(run, good, bad, flag, advice):
    Path("a.csv").write_text("when,label\n" + f"{good},a\n{good},b\n" * 50 + f"{bad},a\n")
    error = run(f"fit a.csv -o m --date {flag}", 3)
    assert f"a.csv, line 102: column 'when' has {bad!r}" in error
    assert advice in error


@pytest.mark.parametrize(
    ("flags", "code", "message"),
    [
        ("--date-format %Y", 2, "needs --date"),
        ("--date when=%d/%M/%Y", 2, "%m is the month"),
        ("--date when --date-format %d/%m", 2, "from the year down"),
        ("--date when=", 2, "date format"),
        ("--date when --date when=%Y", 2, "two formats"),
        ("--date when --ignore when", 2, "another role"),
        ("--date when --categorical when", 2, "another role"),
        ("--date when --target when", 2, "another role"),
        ("--date whenn=%Y", 3, "Did you mean 'when'"),
    ],
)
def test_wrong_flags(run, flags, code, message):
    write("a.csv")
    assert message in run(f"fit a.csv -o m {flags}", code)
