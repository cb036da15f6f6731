"""Constraints, losses, free text, confidence and costs give what the library gives."""

import io
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from command_line import run_line
from numpy.testing import assert_allclose
from samples import notes

import fastelm

(X, Y), RNG = notes(600), np.random.default_rng(3)
X = X.assign(age=RNG.integers(18, 80, 600), size=X["size"].round(4))
YEARS, AMOUNT = RNG.uniform(0.1, 2, 600).round(3), RNG.lognormal(4, 2, 600).round(2)
COUNTS = RNG.poisson(YEARS * np.exp(X["size"]))
TABLE = X.assign(years=YEARS, amount=AMOUNT, claims=COUNTS, lost=Y)
NUMBERS, CLASSES = X[["size", "age"]], "all.csv --ignore years,amount,claims --seed 0"
RATES = "all.csv --task regression --target claims --ignore note,amount,lost --seed 0"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("all.csv", index=False)
    return lambda line: run_line(line, capsys)


def numbers(result, name):
    return np.array(result.column(name), float)


def page(run, line):
    assert run(f"report m all.csv {line} -o r.html").code == 0
    return Path("r.html").read_text("utf-8")


def test_text_is_found_and_its_words_are_reasons_in_log_odds(run):
    def texts(flags):
        kinds = run(f"fit {CLASSES} {flags} -o m --json").json()["columns"]
        return [name for name in kinds if kinds[name] == "text"]

    assert [*map(texts, ["--no-text", "--text note,age", ""])] == [[], ["note", "age"], ["note"]]
    model, scored = fastelm.fit(X, Y, random_state=0), run("predict m all.csv")
    assert_allclose(numbers(scored, "probability_1"), model.predict_proba(X)[:, 1], atol=1e-6)
    top = run("predict m all.csv --top 5 --reasons 1 --scale log_odds")
    assert all("stolen" in own for own in top.column("value_1"))
    why = model.explain(X.iloc[numbers(top, "row").astype(int) - 1], scale="log_odds")
    assert_allclose(numbers(top, "contribution_1"), why.values[:, 0], rtol=1e-3)
    html = page(run, "")
    assert "stolen" in html and "Gini" in html and not any(own in html for own in X["note"][:1])
    assert "free text" in run("export m -o m.onnx").error()


def test_an_additive_monotone_model_and_its_curves(run):
    flags = "--ignore note --monotone-constraints Size=1,age=-1"
    assert run(f"fit {CLASSES} {flags} --additive -o m").code == 0
    options = dict(monotone_constraints=[1, -1], interaction_constraints=[[0], [1]])
    expected = fastelm.fit(NUMBERS, Y, **options, random_state=0).curves()
    assert_allclose(numbers(run("curves m"), "contribution"), expected["contribution"], atol=1e-6)
    groups = "--interaction-constraints size --interaction-constraints AGE"
    assert run(f"fit {CLASSES} {flags} {groups} -o n").code == run("curves n -o c.csv").code == 0
    assert pd.read_csv("c.csv").equals(pd.read_csv(io.StringIO(run("curves m").out)))
    assert "additive" in page(run, "").lower()
    assert "--monotone-constraints" in run(
        f"fit {CLASSES} --monotone-constraints size=up -o n"
    ).error(2)
    assert "twice" in run(f"fit {CLASSES} --monotone-constraints size=1,Size=-1 -o n").error(2)
    assert "sise" in run(f"fit {CLASSES} --monotone-constraints sise=1 -o n").err


def test_counts_with_exposure_and_intervals(run):
    assert run(f"fit {RATES} --loss poisson --exposure years -o m").code == 0
    model = fastelm.fit_regressor(NUMBERS, COUNTS, loss="poisson", exposure=YEARS, random_state=0)
    assert_allclose(numbers(run("predict m all.csv"), "prediction"), model.predict(X), 1e-6)
    scored = run("predict m all.csv --exposure years --confidence 0.8")
    ends = model.predict_interval(X, confidence=0.8, exposure=YEARS)
    expected = np.c_[model.predict(X, exposure=YEARS), ends].T
    assert_allclose(
        [numbers(scored, own) for own in ("prediction", "lower", "upper")], expected, 1e-6
    )
    result = model.assess(X, COUNTS, exposure=YEARS)
    assert run("assess m all.csv --exposure years --json").json() == result.to_dict()
    assert "--exposure" in run("assess m all.csv").err
    assert f"{result.deviance_explained:.1%}" in page(run, "--exposure years")
    assert run("export m --confidence 0.8 -o m.onnx").code == 0
    feed = {name: own.to_numpy(float)[:, None] for name, own in NUMBERS.items()}
    served = onnxruntime.InferenceSession("m.onnx").run(None, feed | {"exposure": YEARS[:, None]})
    assert_allclose(served, expected, rtol=1e-3, atol=1e-3)
    held_out = run(f"evaluate {RATES} --loss poisson --exposure years --outer-cv 2")
    assert held_out.code == 0 and "deviance" in held_out.out.lower()


def test_a_quantile(run):
    assert run(f"fit {RATES} --ignore years --loss quantile --quantile 0.9 -o m").code == 0
    model = fastelm.fit_regressor(NUMBERS, COUNTS, loss="quantile", quantile=0.9, random_state=0)
    assert_allclose(numbers(run("predict m all.csv"), "prediction"), model.predict(X), 1e-6)
    assert "quantile (0.9)" in page(run, "")
    assert "--loss" in run(f"fit {CLASSES} --loss gamma -o n").error(2)


def test_confidence_and_costs(run):
    assert run(f"fit {CLASSES} --ignore note --miss-cost amount --alert-cost 20 -o m").code == 0
    model = fastelm.fit(NUMBERS, Y, random_state=0)
    priced = model.at_operating_point(miss_cost="amount", alert_cost=20)
    dollars = TABLE.assign(amount=[f"${own:,.2f}" for own in AMOUNT])
    dollars.to_csv("dollars.csv", index=False)
    for name in "all.csv", "dollars.csv":
        assert (numbers(run(f"predict m {name}"), "prediction") == priced.predict(TABLE)).all()
    saved = priced.assess(TABLE, Y).amount_saved
    assert run("assess m all.csv --json").json()["amount_saved"] == pytest.approx(saved)
    assert f"{saved:,.0f}" in page(run, "")
    assert run("export m -o m.onnx").code == 0
    feed = {name: TABLE[[name]].to_numpy(float) for name in ("size", "age", "amount")}
    (labels,) = onnxruntime.InferenceSession("m.onnx").run(["label"], feed)
    assert (labels.astype(int) == priced.predict(TABLE)).all()
    assert "The dot is" not in page(run, "--unlabelled")
    assert "amont" in run(f"fit {CLASSES} --miss-cost amont --alert-cost 5 -o n").err
    assert "must be a feature" in run(f"evaluate {CLASSES} --miss-cost amount --alert-cost 5").err
    sure = model.at_operating_point(recall=0.8, confidence=0.9).predict(X)
    scored = run("predict m all.csv --recall 0.8 --confidence 0.9")
    assert (numbers(scored, "prediction") == sure).all()


def test_effort_and_a_time_limit(run):
    fit = f"fit {CLASSES} --no-text --ignore note -o m --json"
    report = run(f"{fit} --effort 2.3 --time-limit 1e6").json()["report"]
    expected = fastelm.fit(NUMBERS, Y.astype(str), effort=2.3, random_state=0)
    assert report["effort"] == 2.3
    assert_allclose(fastelm.load("m").predict_proba(NUMBERS), expected.predict_proba(NUMBERS))
    assert "effort 2.3" in page(run, "")
    assert run(f"{fit} --time-limit 0.000001").json()["report"]["effort"] < 0.1
    assert "--effort" in run(f"{fit} --effort 0").err
