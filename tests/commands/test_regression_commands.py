"""`--task regression`, and several columns in `--target`, give what the library gives."""

import numpy as np
import pandas as pd
import pytest
from command_line import run_line
from samples import shop_table, small

import fastelm

SMALL = "--method balanced --nodes 12 --networks 3 --seed 0"
X = shop_table(300)[0].round(6)
PRICE, COST = (2000 * X["amount"] + 100 * X["day"] - 500).round(2), X["amount"].pow(2).round(3)
TABLE = X.assign(cost=COST, big=PRICE > 1500, early=1 * (X["day"] < 3), price=PRICE)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("all.csv", index=False)
    return lambda line: run_line(line, capsys)


def fit(run, targets, more="--task regression"):
    ignored = ",".join(set(TABLE) - {*X, *targets.split(",")})
    return run(
        f"fit all.csv --target {targets} --ignore {ignored} {more} {SMALL} -o m --json"
    ).json()


def numbers(result, name):
    return np.array(result.column(name), float)


def test_a_target_reads_alike_however_it_is_saved(run):
    table = X.assign(price=PRICE)
    table.to_parquet("t.parquet")
    table.to_json("t.jsonl", orient="records", lines=True)
    table.to_csv("commas.csv", sep=";", decimal=",", index=False)
    dollars = [f"${v:,.2f}" if v > 0 else f"(${-v:,.2f})" for v in PRICE]
    table.assign(price=dollars).to_csv("dollars.csv", index=False)
    expected = fastelm.fit_regressor(X, PRICE, **small("balanced")).predict(X)
    for name in "t.parquet", "t.jsonl", "commas.csv", "dollars.csv":
        assert run(f"fit {name} --task regression {SMALL} -o m --json").json()["target"] == "price"
        np.testing.assert_allclose(numbers(run("predict m all.csv"), "prediction"), expected, 1e-9)


def test_a_regressors_later_life(run):
    fit(run, "price", "--task regression --updatable")
    model = fastelm.load("m")
    assert run("assess m all.csv --by day --json").json() == model.assess(X, PRICE, "day").to_dict()
    assert run("check m all.csv --strict --json").json()["drifted"] == []
    assert run("inspect m --json").json()["task"] == "regression"
    top = run("predict m all.csv --top 3 --reasons 1")
    assert (numbers(top, "row") - 1).tolist() == np.argsort(-model.predict(X))[:3].tolist()
    assert set(top.column("reason_1")) == {"amount"}
    assert numbers(run("predict m all.csv --reasons 1"), "contribution_1").min() < 0
    assert run("update m all.csv -o n").code == run("export m -o m.onnx").code == 0
    np.testing.assert_array_equal(fastelm.load("n").predict(X), model.update(X, PRICE).predict(X))
    assert run("report m all.csv --by shop -o r.html").code == 0
    with open("r.html", encoding="utf-8") as page:
        assert f"{model.assess(X, PRICE).rmse:.4g}" in page.read()


def test_several_targets(run):
    assert fit(run, "price,cost")["target"] == ["price", "cost"]
    y, options = TABLE[["price", "cost"]], small("balanced")
    model = fastelm.fit_regressor(X, y, **options)
    np.testing.assert_allclose(
        numbers(run("predict m all.csv"), "prediction_cost"), model.predict(X)[:, 1]
    )
    for flag in "", "--target cost,PRICE", "--target cost --target price":
        assert run(f"assess m all.csv {flag} --json").json()["r2"] == pytest.approx(
            model.assess(X, y).r2
        )
    line = f"evaluate all.csv --task regression --target price,cost --ignore big,early {SMALL}"
    result = fastelm.evaluate(X, y, task="regression", **options)
    assert run(f"{line} -o held.csv --json").json()["r2"] == pytest.approx(result.r2)
    held = pd.read_csv("held.csv")
    np.testing.assert_allclose(held[["target_price", "target_cost"]], y)
    np.testing.assert_allclose(held["prediction_cost"], result.predictions["predicted"][:, 1])


def test_several_labels(run):
    assert fit(run, "big,early", "--updatable --recall 0.9 --missing=-999")["labels"] == [
        "big",
        "early",
    ]
    y, options = TABLE[["big", "early"]] * 1, small("balanced")
    model = fastelm.fit(X, y, updatable=True, **options).at_operating_point(recall=0.9)
    written, predicted = run("predict m all.csv --only-alerts"), model.predict(X)
    alerts = predicted.any(axis=1)
    np.testing.assert_array_equal(numbers(written, "prediction_big"), predicted[alerts, 0])
    np.testing.assert_allclose(
        numbers(written, "probability_early"), model.predict_proba(X, prior="observed")[alerts, 1]
    )
    assert (
        run("predict m all.csv -o p.csv --json").json()["predicted"]["big"] == predicted[:, 0].sum()
    )
    assert (
        run("assess m all.csv --json").json()["big"]["recall"] == model.assess(X, y)["big"].recall
    )
    for line in "check m all.csv", "inspect m", "update m all.csv -o n", "export m -o m.onnx":
        assert run(line).code == 0
    assert fastelm.load("n").transform(X).shape == model.transform(X).shape  # still shared
    line = f"evaluate all.csv --target big,early --ignore price,cost {SMALL} -o held.csv --json"
    assert run(line).json()["big"]["gmean"] == fastelm.evaluate(X, y, **options)["big"].gmean
    assert (
        pd.read_csv("held.csv").query("target == 'early'")["label"].tolist() == y["early"].tolist()
    )
    assert "--top has no meaning" in run("predict m all.csv --top 3").error(2)


def test_a_target_is_never_chosen_in_silence(run):
    fastelm.fit_regressor(X, TABLE["cost"], **small("elm")).save("named")
    fastelm.fit_regressor(X, COST.to_numpy(), **small("elm")).save("unnamed")
    assert run("assess named all.csv --json").json()["r2"] > 0.5
    assert "the target 'price' is a guess" in run("assess unnamed all.csv").err
    repeated = f"fit all.csv --target big --target early {SMALL} -o m --json"
    assert run(f"{repeated} --task regression").json()["target"] == ["big", "early"]
    assert run(repeated).json()["labels"] == ["big", "early"]
    assert "holds the labels" in run("assess named all.csv --ignore COST").error(2)
    assert "holds the labels" in run("assess unnamed all.csv --target cost --ignore cost").error(2)


def summary(rows, name, how="sum"):
    return rows[["amount", "price"]].agg([how]).round(2).assign(shop=name)


def test_rows_of_totals_are_refused_with_their_line(run):
    fit(run, "price")
    total, mean = summary(TABLE, "Total"), summary(TABLE, "Average", "mean")
    groups = [TABLE[start : start + 25] for start in range(0, 300, 25)]
    for parts, line in [
        ([TABLE, total], 302),
        ([TABLE[:0], total, TABLE], 2),
        ([TABLE[:70], total, TABLE[70:]], 72),
        ([TABLE, total, mean], 302),
        ([TABLE, mean, total], 303),
        ([part for own in groups for part in (own, summary(own, "小計"))] + [total], 27),
        ([p for own in groups for p in (own, summary(own, ""), summary(own, "", "mean"))], 27),
        ([TABLE[:0], *(part for own in groups for part in (summary(own, "All"), own))], 106),
        ([TABLE[:100], summary(TABLE[:100], "A"), TABLE[100:], summary(TABLE[100:], "B")], 102),
    ]:
        pd.concat(parts).to_csv("t.csv", index=False)
        for command in "fit t.csv --task regression -o n", "assess m t.csv":
            assert f"line {line}: column 'price' is the sum" in run(command).error()
    pd.concat([TABLE, total]).to_parquet("t.parquet", index=False)
    assert "row 301: column 'price'" in run("assess m t.parquet").error()
    counts = TABLE[["amount", "day", "early"]]
    pd.concat([counts, counts.agg(["sum"])]).to_csv("t.csv", index=False)
    assert "line 302: column 'early'" in run("fit t.csv -o n").error()
    pd.concat([X, X[["amount", "age"]].agg(["sum"])]).to_csv("t.csv", index=False)
    assert "line 302" in run("predict m t.csv -o scores.csv").error()
    for last_prices in [0, 5, 5], [1, 5, 1e6]:  # equal to the sum by chance; merely huge
        TABLE.assign(price=[0] * 297 + last_prices).to_csv("t.csv", index=False)
        assert run("assess m t.csv --json").json()["n_rows"] == 300


def test_mistakes_name_their_cause(run):
    fit(run, "price")
    for line, code, message in [
        ("fit all.csv -o n", 3, "--task regression"),
        ("fit all.csv -o n --target price,cost", 3, "line 2: the target 'price' has"),
        ("fit all.csv -o n --task regression --target age", 3, "the target 'age' has no value"),
        (
            "fit all.csv -o n --task regression --target shop",
            3,
            "line 2: column 'shop' should hold",
        ),
        (
            "fit absent.csv -o n --task regression --combine vote",
            2,
            "--combine 'vote' needs classes",
        ),
        ("fit absent.csv -o n --task regression --class-weight none", 2, "--class-weight needs"),
        ("fit all.csv -o n --task regression --recall 0", 2, "--recall has no meaning"),
        ("predict m all.csv --flag-rate 0.1", 2, "--flag-rate has no meaning"),
        ("predict m all.csv --only-alerts", 2, "--only-alerts has no meaning"),
        ("predict m all.csv --top 1 --positive 1", 2, "--positive has no meaning"),
        ("predict m all.csv --top 1 --positive decision", 2, "--positive has no meaning"),
        ("predict m all.csv --prior observed", 2, "--prior has no meaning"),
        ("assess m all.csv --target price,cost", 2, "names 2 columns, but the model predicts 1"),
        ("recalibrate m all.csv -o n", 3, "no threshold"),
    ]:
        assert message in run(line).error(code)
