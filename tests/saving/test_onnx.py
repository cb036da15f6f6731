"""Exported graphs, run in ONNX Runtime."""

import io
from functools import cache
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import scipy.sparse as sp
from command_line import run_line
from each_model import OF_TARGETS, example
from model_files import load_stored, stored
from numpy.testing import assert_allclose, assert_array_equal
from samples import blobs, shop_table, small

import fastelm

METHODS = "auto", "boosted", "balanced", "stratified", "kfold"
DATA = Path(__file__).parents[1] / "data"


def table(n_rows, seed):
    """With a cross, a category of many levels, a skewed number, booleans and gaps."""
    (X, y), rng = shop_table(n_rows, seed), np.random.default_rng(seed)
    card = rng.integers(300, size=n_rows)
    X = X.assign(card=[f"Card {n}" for n in card], size=rng.lognormal(0, 3, n_rows), new=card < 40)
    return X.assign(shop=X["shop"].where(card % 20 > 0), empty=np.nan), y | (card < 9)


(TABLE, LABELS), NEW = table(2000, 0), table(300, 1)[0]
NEW.loc[:4, "shop"], NEW.loc[3:8, "card"], NEW.loc[7:9, "amount"] = "other", "Card x", np.nan
NEW.loc[10:12, "size"] = 1e300, -1e300, 0


@cache
def table_model(method, n_classes=2):
    y = LABELS if n_classes == 2 else np.where(TABLE["age"] > 1, 2, LABELS)
    return fastelm.fit(TABLE, np.array(["ok", "fraud", "Störung"])[y], **small(method))


def run(model, X):
    model.to_onnx(file := io.BytesIO())
    graph = onnx.load_from_string(file.getvalue())
    onnx.checker.check_model(graph, full_check=True)
    assert {node.domain for node in graph.graph.node} <= {"", "ai.onnx.ml"}
    session, feed = onnxruntime.InferenceSession(file.getvalue()), {"X": X}
    if isinstance(X, pd.DataFrame):
        feed = {}
        for input in session.get_inputs():
            column = X[[input.name]]
            if input.type == "tensor(string)":
                column = column.astype(object).where(column.notna(), "").map(str)
            feed[input.name] = column.to_numpy(object if input.type == "tensor(string)" else float)
    return session.run(["label", "probabilities", "observed_probabilities"], feed)


def assert_matches(model, X):
    label, *chances = run(model, X)
    assert_array_equal(label, model.predict(X))
    for found, prior in zip(chances, ["decision", "observed"], strict=True):
        assert_allclose(found, model.predict_proba(X, prior=prior), rtol=0, atol=1e-4)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("method", METHODS)
def test_raw_columns_give_the_models_own_results(method, n_classes):
    assert_matches(table_model(method, n_classes), NEW)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("goal", ["recall", "costs"])
def test_the_operating_point_is_in_the_graph(goal, n_classes):
    model, costs = table_model("auto", n_classes), (1 - np.eye(n_classes)) * [1, 9, 3][:n_classes]
    moved = model.at_operating_point(**{goal: 0.3 if goal == "recall" else costs})
    assert (moved.predict(NEW) != model.predict(NEW)).any()
    assert_matches(moved, NEW)


def test_a_gate_starts_from_its_bias_as_in_the_kernel():
    """Each gate's first term cancels a huge bias. Added last, that would round the second away."""
    X, y = blobs()
    document = stored(fastelm.fit(X, y, **small("boosted")))
    section = document["boosted"][0]
    n_gates, ones = section["biases"].size, section["links"].shape[1] - 1
    section.update(
        bounds=2 * np.arange(n_gates + 1, dtype=np.int32),
        columns=np.tile(np.int32([ones, 0]), n_gates),
        weights=np.tile(np.float32([2**24, 1]), n_gates),
        biases=np.full_like(section["biases"], -(2**24)),
    )
    assert_matches(load_stored(document), X)


@pytest.mark.parametrize("n_rows", [0, 1])
def test_the_smallest_batches(n_rows):
    label, chances, _ = run(table_model("auto"), NEW[:n_rows])
    assert_array_equal(label, table_model("auto").predict(NEW[:n_rows]))
    assert chances.shape == (n_rows, 2)


@pytest.mark.parametrize(
    ("labels", "options"),
    [
        ([False, True], small("auto")),
        ([-1, 7, 3], small("stratified") | dict(combine="vote")),
        ([0.0, 1.0], small("kfold") | dict(combine="vote")),
        (["a", "b"], small("balanced") | dict(dtype="float32")),
    ],
)
def test_an_array_is_one_input(labels, options):
    X, y = blobs((300, 100, 80)[: len(labels)])
    X[::9, 0] = np.nan
    assert_matches(fastelm.fit(X, np.array(labels)[y], **options), X)


def test_updated_recalibrated_and_released_models(tmp_path):
    model = fastelm.fit(TABLE, LABELS, updatable=True, **small("balanced"))
    assert_matches(model.update(*table(500, 2)).recalibrate(*table(500, 3)), NEW)
    assert_matches(fastelm.load(DATA / "version-1-array.elm"), blobs(n_features=2)[0])
    rows = dict(amount=[0.1, None, 2.5], channel=["web", None, "new"], card=["c1", "c2", "new"])
    assert_matches(fastelm.load(DATA / "version-1-table.elm"), pd.DataFrame(rows))
    model.to_onnx(tmp_path / "model.onnx")
    assert [own.name for own in onnx.load(tmp_path / "model.onnx").graph.input] == list(TABLE)


def test_levels_match_in_their_listed_spellings():
    X = pd.DataFrame({"city": ["Oslo", "Köln", None] * 60, "code": pd.Categorical([1, 2] * 90)})
    model = fastelm.fit(X, (X["city"] == "Oslo") & (X["code"] == 1), **small("balanced"))
    cities = ["Oslo", "OSLO", "oslo", "KÖLN", "", "NA", "Rome"]
    assert_matches(model, pd.DataFrame({"city": cities, "code": ["1", "1.0", *"21213"]}))
    odd, unseen = (pd.DataFrame({"city": [city], "code": ["1"]}) for city in (" Oslo", "Rome"))
    assert_array_equal(run(model, odd)[1], run(model, unseen)[1])


@pytest.mark.parametrize(
    ("X", "labels", "message"),
    [
        (pd.DataFrame({"when": pd.date_range("2024", periods=60)}), "ab", "'when'.*dates"),
        (pd.DataFrame({"label": np.arange(60) % 7}), "ab", "'label'.*that of an output"),
        (pd.DataFrame({"note": ["a\0b", "c"] * 30}), "ab", "'note'.*NUL"),
        (sp.eye(60, 6000, format="csr"), "ab", "wide sparse"),
        (np.eye(60, 3), np.array([1, "b"], object), "labels.*all text"),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_what_cannot_be_exported_is_refused_by_name(X, labels, message, tmp_path):
    model = fastelm.fit(X, np.array(list(labels), object)[np.arange(60) % 2], **small("balanced"))
    (path := tmp_path / "model.onnx").write_text("earlier")
    with pytest.raises(ValueError, match=message):
        model.to_onnx(path)
    assert path.read_text() == "earlier"


@pytest.mark.parametrize("scale", [1e-50, 1e50])
def test_one_column_at_any_scale(scale):
    X, y = blobs()
    X = (X[:, [1]] + 3) * scale
    assert_matches(fastelm.fit(X, y, **small("auto")), X)


def test_a_target_keeps_its_sign_in_the_graph_and_on_the_command_line(tmp_path, capsys):
    X = pd.DataFrame(blobs()[0], columns=list("abcd"))
    hinge = X["a"].clip(0)
    y = pd.DataFrame({"up": hinge, "down": -hinge, "both": X["b"]})
    model = fastelm.fit_regressor(X, y, **small("balanced"))
    model.to_onnx(file := io.BytesIO())
    feed = {name: X[[name]].to_numpy() for name in X}
    (served,) = onnxruntime.InferenceSession(file.getvalue()).run(None, feed)
    assert served[:, 0].min() == served[:, 1].max() == 0
    assert_allclose(served, model.predict(X), atol=1e-6)

    fastelm.fit_regressor(X, hinge.to_numpy(), **small("balanced")).save(tmp_path / "m")
    X.to_csv(tmp_path / "X.csv", index=False)
    printed = run_line(f"predict '{tmp_path / 'm'}' '{tmp_path / 'X.csv'}'", capsys)
    assert min(map(float, printed.column("prediction"))) == 0


def test_rules(monkeypatch):
    monkeypatch.setattr("fastelm._formats.onnx._BATCHED_RULES", 7)
    assert_matches(*example("rules")[:2])


def test_an_additive_model_and_costs_by_row():
    options = dict(interaction_constraints=[[name] for name in TABLE], random_state=0)
    assert_matches(model := fastelm.fit(TABLE, LABELS, **options), NEW)
    rows = NEW.assign(fee=np.arange(300) % 7, size=NEW["size"].clip(-1e9, 1e9))
    for positive in 0, 1:
        point = dict(miss_cost="size", alert_cost="fee", positive=positive)
        assert_matches(model.at_operating_point(**point), rows)


@pytest.mark.parametrize("name", ["regressor", "log link"])
def test_intervals_and_far_rows_give_the_same_answers(name):
    (model, rows, y), graph = example(name), io.BytesIO()
    model.to_onnx(graph, confidence=0.8)
    rows = np.vstack([rows, 1000 * rows[:1], -1000 * rows[:1]])
    served = onnxruntime.InferenceSession(graph.getvalue()).run(None, {"X": rows})
    expected = model.predict(rows), *np.moveaxis(model.predict_interval(rows, confidence=0.8), 2, 0)
    assert_allclose(served / y.std(axis=0), expected / y.std(axis=0), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("name", OF_TARGETS)
def test_regressors_and_labels_give_the_same_answers(name):
    (model, rows, _), graph = example(name), io.BytesIO()
    model.to_onnx(graph)
    inputs = {"X": rows}
    if isinstance(rows, pd.DataFrame):
        inputs = {n: rows[[n]].to_numpy(object if n == "shop" else float) for n in rows}
    served = onnxruntime.InferenceSession(graph.getvalue()).run(None, inputs)
    expected = model.predict(rows)
    assert served[0].shape == expected.shape and served[0].dtype == expected.dtype
    if isinstance(model, fastelm.RegressionModel):
        assert (np.abs(served[0] - expected) < 1e-4 * expected.std(axis=0)).all()
        return
    assert_array_equal(served[0], expected)
    assert_allclose(served[1], model.predict_proba(rows, prior="decision"), atol=1e-4)
    assert_allclose(served[2], model.predict_proba(rows, prior="observed"), atol=1e-4)


def test_several_boosted_networks():
    assert example("searched")[0].report.n_boosted > 1
    assert_matches(*example("searched")[:2])


def test_fine_bins_with_gaps_and_values_beyond_them():
    model, table, _ = example("fine crosses")
    assert len(stored(model)["encoder"]["cross_edges"]) > 128
    seconds = np.append([np.nan, -1e9, 1e12], table["seconds"][3:])
    assert_matches(model, table.assign(seconds=seconds))
