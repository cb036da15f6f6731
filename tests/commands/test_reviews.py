"""The commands for a model's later life give what the library gives."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest
from command_line import run_line, use_small_blocks
from samples import shop_table, small

import fastelm

SMALL = "--method balanced --nodes 12 --networks 3 --seed 0"
FEATURES = ["shop", "day", "amount", "age"]


def payments(seed):
    X, y = shop_table(900, seed)
    when = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(900) // 10, unit="D")
    return X.round(6).assign(label=y, id=[f"{n:04}" for n in range(900)], when=when, w=1 + X["day"])


OLD, NEW = payments(0), payments(1)


@pytest.fixture(scope="module")
def model():
    return fastelm.fit(OLD[FEATURES], OLD["label"], updatable=True, **small("balanced"))


@pytest.fixture
def run(tmp_path, monkeypatch, capsys, model):
    monkeypatch.chdir(tmp_path)
    use_small_blocks(monkeypatch, 15_000)
    OLD.to_csv("old.csv", index=False)
    NEW.to_csv("new.csv", index=False)
    NEW[FEATURES].to_csv("unlabelled.csv", index=False)
    model.save("m")
    return lambda line: run_line(line, capsys)


def assert_same(path, expected):
    found = fastelm.load(path).predict_proba(NEW)
    np.testing.assert_allclose(found, expected.predict_proba(NEW), atol=1e-9)


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("", {}),
        ("--by day --weight w --positive 0", dict(by="day", sample_weight=NEW["w"], positive=0)),
        ("--by when --period month", dict(by="when", period="month")),
    ],
)
def test_assess(run, model, flags, options):
    point = dict(recall=0.9, positive=options.get("positive"))
    expected = model.at_operating_point(**point).assess(NEW, NEW["label"], **options).to_dict()
    NEW.to_parquet("new.parquet")
    for name in "new.csv", "new.parquet":
        found = run(f"assess m {name} --target label --recall 0.9 {flags} --json").json()
        segments = (own["segments"] or [] for own in (found, expected))
        for own, other in (found, expected), *zip(*segments, strict=True):
            for key in "segment", "n_rows", "alerts", "gmean", "brier", "roc_auc":
                assert own.get(key) == pytest.approx(other.get(key))


def test_a_model_remembers_its_target(run):
    assert run(f"fit old.csv --target label --ignore id,when,w {SMALL} -o own").code == 0
    assert "target 'label'" in run("assess own new.csv").out
    assert "--target" in run("assess own unlabelled.csv").error()
    assert fastelm.load("own").assess(NEW, NEW["label"]).positive == "1"


def test_check(run, model):
    assert run("check m new.csv --strict --json").json()["columns"] == model.check(NEW).columns
    NEW.assign(amount=100 * NEW["amount"]).to_csv("cents.csv", index=False)
    assert run("check m cents.csv --json").json()["drifted"] == ["amount"]
    result = run("check m cents.csv --strict")
    assert result.code == 3 and "1 of 4 columns have moved" in result.out


def test_a_strict_check_fails_if_only_the_alerts_have_moved(run, model):
    model = model.at_operating_point(flag_rate=0.05)
    model.save("m")
    NEW[model.predict(NEW) == 0].to_csv("calm.csv", index=False)
    found = run("check m calm.csv --json").json()
    assert found["alerts_drifted"] and not (found["drifted"] or found["scores_drifted"])
    result = run("check m calm.csv --strict")
    assert result.code == 3 and "The alerts have moved: 0% of the rows" in result.out


def test_recalibrate(run, model):
    assert run("recalibrate m new.csv --target label --recall 0.7 -o a").code == 0
    assert_same("a", model.recalibrate(NEW, NEW["label"]).at_operating_point(recall=0.7))
    assert "--flag-rate" in run("recalibrate a unlabelled.csv -o a").error()
    assert run("recalibrate m unlabelled.csv --flag-rate 0.1 -o m").code == 0
    assert run("predict m new.csv").column("prediction").count("1") == 90
    assert run("recalibrate m old.csv --unlabelled -o m").code == 0
    assert run("predict m old.csv").column("prediction").count("1") == 90


def test_update(run):
    fit = f"fit old.csv --target label --ignore id,when,w {SMALL}"
    assert run(f"{fit} -o fixed").code == run(f"{fit} --updatable -o a").code == 0
    assert "--updatable" in run("update fixed new.csv -o b").error()
    assert run("update a new.csv --weight w --forgetting 0.5 -o b").code == 0
    options = dict(sample_weight=NEW["w"], forgetting=0.5)
    assert_same("b", fastelm.load("a").update(NEW, NEW["label"], **options))


def test_export(run, model):
    assert run("export m --flag-rate 0.1 -o a.onnx").code == 0
    model.at_operating_point(flag_rate=0.1).to_onnx("b.onnx")
    assert onnx.load("a.onnx") == onnx.load("b.onnx")


def test_the_top_rows_with_their_reasons(run, model):
    result = run("predict m new.csv --id id --top 7 --reasons 2")
    best = np.argsort(-model.decision_function(NEW))[:7]
    assert result.column("id") == NEW["id"][best].tolist()
    why = model.explain(NEW.iloc[best])
    first = [why.reasons(row, positive=1)[0] for row in range(7)]
    assert result.column("reason_1") == [reason.column for reason in first]
    assert result.column("value_1") == [str(reason.value).removesuffix(".0") for reason in first]
    sizes = list(map(float, result.column("contribution_1")))
    assert sizes == pytest.approx([reason.contribution for reason in first], abs=1e-5)


def test_only_alerts(run, model):
    rows = [str(row + 1) for row in np.flatnonzero(model.predict(NEW))]
    assert run("predict m new.csv --only-alerts --reasons 9").column("row") == rows
    assert sorted(run("predict m new.csv --only-alerts --top 900").column("row")) == sorted(rows)
    NEW[model.predict(NEW) == 0][:5].to_csv("calm.csv", index=False)
    for flags in "", "--top 3":
        assert run(f"predict m calm.csv --only-alerts --reasons 1 {flags}").column("row") == []


def test_a_reason_is_no_formula_in_a_spreadsheet(run):
    X = pd.DataFrame({"=name": ["=1+1", "@b"] * 30, "x": -np.arange(60) % 7})
    fastelm.fit(X, X["=name"] == "@b", **small("balanced")).save("m")
    X[:2].to_csv("new.csv", index=False)
    result = run("predict m new.csv --reasons 1")
    assert result.column("reason_1") == ["'=name"] * 2
    assert result.column("value_1") == ["'=1+1", "'@b"]


@pytest.mark.parametrize(("flag", "format"), [("when", None), ("when=%d/%m/%Y", "%d/%m/%Y")])
def test_time_splits_test_only_on_later_rows(run, flag, format):
    rows = OLD.sample(frac=1, random_state=0).reset_index()
    rows.drop(columns="index").to_csv("old.csv", index=False, date_format=format)
    common = f"old.csv --target label --ignore w --id id --time {flag} {SMALL}"
    assert run(f"evaluate {common} --outer-cv 3 --flag-rate 0.1 -o held.csv").code == 0
    held = pd.read_csv("held.csv")
    spans = rows["when"][held["row"] - 1].groupby(held["split"].values).agg(["min", "max"])
    assert len(spans) == 3 and spans["min"].iloc[0] > OLD["when"][200]
    assert (spans["min"].values[1:] > spans["max"].values[:-1]).all()
    assert run(f"fit {common} -o a").code == 0
    assert fastelm.load("a").feature_names == tuple(FEATURES)


def test_time_splits_show_what_shuffled_ones_hide(run):
    x, week = np.random.default_rng(0).normal(size=1200), np.arange(1200) // 200
    pd.DataFrame(dict(x=x, copy=week, week=week, y=x * (-1) ** week > 1)).to_csv(
        "a.csv", index=False
    )
    line = "evaluate a.csv --method balanced --seed 0 --json"
    assert run(f"{line} --ignore week").json()["roc_auc"] > 0.95
    assert run(f"{line} --time week").json()["roc_auc"] < 0.75


@pytest.mark.parametrize(
    ("line", "code", "message"),
    [
        ("assess m unlabelled.csv", 3, "no column left for the labels"),
        ("assess m new.csv --target w", 3, "line 2.*'w'.*classes are 0, 1"),
        ("assess m new.csv --target day", 2, "the model reads it"),
        ("assess m new.csv --target label --period month", 2, "--period needs --by"),
        ("assess m new.csv --target label --by shop --period month", 3, "'shop'.*not a real date"),
        ("assess m new.csv --target label --by area", 3, "'area'"),
        ("report m unlabelled.csv --by shop -o a.html", 3, "--by needs labels"),
        ("report m new.csv -o new.csv", 2, "Use .html"),
        ("recalibrate m new.csv -o old.csv", 2, "can't be written as .csv"),
        ("export m -o m", 2, "overwrite|same|input"),
        ("predict m new.csv --top 0", 2, "--top"),
        ("fit old.csv --target label --time shop -o a", 3, "line 2.*'shop'.*not a real date"),
        ("fit old.csv --target label --time age -o a", 3, "'age' has no value"),
        ("evaluate old.csv --target w --time label", 3, "two different times"),
        ("fit old.csv --time when --group shop -o a", 2, "not allowed with"),
        ("fit old.csv --method boosted --updatable -o a", 2, "--updatable"),
    ],
)
def test_a_mistake_names_its_cause_and_loses_nothing(run, line, code, message):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert re.search(message, run(line).error(code))
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_guessed_labels_never_replace_a_model(run):
    assert "guess" not in run("update m new.csv --target label -o a").err
    NEW[[*FEATURES, "label"]].to_csv("last.csv", index=False)
    for command in "update", "recalibrate":
        assert "'label' is a guess" in run(f"{command} m last.csv -o a").err
        assert "--target" in run(f"{command} m last.csv -o m").error(2)


def test_a_switch_of_class_and_a_stale_point_are_not_silent(run):
    assert run("recalibrate m new.csv --target label --recall 0.9 --positive 0 -o m").code == 0
    for line in "predict m new.csv", "recalibrate m new.csv --target label -o a":
        assert "flags class 0, but" in run(f"{line} --recall 0.8").err
        assert not run(f"{line} --recall 0.8 --positive 1").err
    assert run("update m old.csv --target label -o m").code == 0
    for line in "predict m new.csv", "export m -o a.onnx":
        assert "stale" in run(line).err


def test_the_top_rows_of_several_classes_are_the_likeliest(run):
    model = fastelm.fit(OLD[FEATURES], OLD["label"] + (OLD["age"] > 0), **small("balanced"))
    model.save("m")
    found = run("predict m new.csv --top 40 --prior observed --positive 1").column("probability_1")
    expected = np.sort(model.predict_proba(NEW, prior="observed")[:, 1])[:-41:-1]
    np.testing.assert_allclose(np.float64(found), expected)


def test_numbered_segments_are_in_order(run):
    NEW.assign(month=[10, 9.5, None] * 300).to_csv("new.csv", index=False)
    segments = run("assess m new.csv --target label --by month --json").json()["segments"]
    assert [own["segment"] for own in segments] == [9.5, 10, None]


@pytest.mark.parametrize("format", ["%m.%Y", "%d%m%Y", "%Y.%m"])
def test_dates_that_look_like_numbers_need_a_format(run, format):
    when = pd.date_range("2023-01-01", periods=900)
    text = when.strftime(format).str.replace(".0", ".")
    OLD[[*FEATURES, "label"]].assign(when=text).to_csv("a.csv", index=False)
    flag = f"--time when={format}"
    assert flag in run("fit a.csv --time when -o a").error()
    assert "forward in time" in run(f"fit a.csv {flag} {SMALL} -o a").out


def test_times_that_are_numbers_are_written_as_the_files_others_are(run):
    table = OLD[[*FEATURES, "label"]].assign(hour=np.arange(900) * 2.25)
    table.to_csv("a.csv", index=False)
    hours = table["hour"].map("{:_}".format).str.replace(".", ",").str.replace("_", ".")
    table.assign(hour=hours).to_csv("b.csv", index=False, sep=";", decimal=",")
    for name in "ab":
        assert run(f"fit {name}.csv --time hour {SMALL} -o {name}").code == 0
    assert_same("b", fastelm.load("a"))
    table.assign(hour=[*range(899), "2024-01-31"]).to_csv("a.csv", index=False)
    assert "line 901: column 'hour'" in run("fit a.csv --time hour -o a").error()


def test_no_part_of_an_input_is_replaced(run):
    Path("parts").mkdir()
    NEW.to_parquet("parts/a.parquet")
    assert "replace an input" in run("predict m parts -o parts/a.parquet").error(2)
    with open("new.csv") as file:
        command = [sys.executable, "-m", "fastelm", "predict", "m", "-", "-o", "new.csv"]
        assert subprocess.run(command, stdin=file, capture_output=True).returncode == 2


@pytest.mark.parametrize("command", ["recalibrate", "update"])
def test_a_model_never_replaces_its_rows(run, command):
    # Under a name such as new.csv, the suffix alone would be refused.
    before = Path("new.csv").rename("new.txt").read_bytes()
    assert "replace an input" in run(f"{command} m new.txt --target label -o new.txt").error(2)
    assert Path("new.txt").read_bytes() == before
