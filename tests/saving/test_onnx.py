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


def seconds(column):
    if column.dtype.kind == "M":
        column = column - pd.Timestamp(0, unit="s", tz=column.dt.tz and "UTC")
    return column / pd.Timedelta(1, "s").as_unit("s")


def entries(X):
    is_used = np.arange(np.diff(X.indptr).max(initial=0)) < np.diff(X.indptr)[:, None]
    columns, values = np.zeros(is_used.shape, np.int64), np.zeros(is_used.shape)
    columns[is_used], values[is_used] = X.indices, X.data
    return dict(columns=columns, values=values)


def run(model, X):
    model.to_onnx(file := io.BytesIO())
    graph = onnx.load_from_string(file.getvalue())
    onnx.checker.check_model(graph, full_check=True)
    assert {node.domain for node in graph.graph.node} <= {"", "ai.onnx.ml"}
    session, feed = onnxruntime.InferenceSession(file.getvalue()), {"X": X}
    if sp.issparse(X):
        feed = entries(X)
    if isinstance(X, pd.DataFrame):
        feed = {}
        for input in session.get_inputs():
            column = X[[input.name]]
            if input.type == "tensor(string)":
                column = column.astype(object).where(column.notna(), "").map(str)
            elif X[input.name].dtype.kind in "Mm":
                column = seconds(X[input.name]).to_frame()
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
        (pd.DataFrame({"label": np.arange(60) % 7}), "ab", "'label'.*that of an output"),
        (pd.DataFrame({"note": ["a\0b", "c"] * 30}), "ab", "'note'.*NUL"),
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


def dates(zone, seconds):
    naive = pd.Series(np.array(np.multiply(seconds, 1000), np.int64).view("M8[ms]"))
    return naive.dt.tz_localize("UTC").dt.tz_convert(zone) if zone else naive


@pytest.mark.parametrize("zone", [None, "UTC", "+05:30", "Europe/Paris", "Australia/Lord_Howe"])
@pytest.mark.filterwarnings("ignore::fastelm.DriftWarning")
def test_every_part_of_a_date_in_any_year(zone):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"when": dates(zone, rng.uniform(0, 1.7e9, 300))})
    model = fastelm.fit(X, X["when"].dt.hour < 6, **small("stratified"))
    assert len(stored(model)["encoder"]["columns"][0]["parts"]) == 6
    ends = pd.to_datetime(["1970-01-01", "2000-03-01", "2024-03-31 01:00", "2100"], format="mixed")
    near = seconds(pd.Series(ends)).to_numpy()[:, None] + [-3600, -1, -0.25, 0, 1]
    new = dates(zone, np.r_[near.ravel(), rng.uniform(-1e10, 5e10, 2000)])
    assert_matches(model, pd.DataFrame({"when": new.where(new.index != 30)}))


def test_a_date_that_follows_the_clock_with_a_duration_and_a_time_of_day():
    rng = np.random.default_rng(0)
    paid, lag, hour = 1.7e9 + np.sort(rng.uniform(0, 3e7, 2000)), *rng.uniform(0, 1, (2, 2000))
    X = pd.DataFrame({"paid": dates(None, paid), "sent": dates(None, paid + 5e5 * lag)})
    X["wait"] = pd.to_timedelta(rng.normal(0, 1e4, 2000).round(), "s")
    X["opens"] = dates(None, hour * 86_400).dt.time
    y = lag + hour + (X["wait"].dt.days < 0) + rng.normal(0, 0.2, 2000) > 2
    model = fastelm.fit(X, y, **small("auto"))
    assert stored(model)["encoder"]["columns"][1]["since"] == "paid"
    X.loc[0, "paid"], X.loc[1, "sent"], X.loc[2, "wait"] = pd.NaT, pd.NaT, pd.NaT
    served = run(model, X.assign(opens=seconds(dates(None, hour * 86_400))))[2]
    assert_allclose(served, model.predict_proba(X), atol=1e-4)


def wide(n_rows, seed, n_columns):
    """A dense column, 2,000 rare ones that are spread over the whole width, and a gap."""
    rng = np.random.default_rng(seed)
    columns = np.c_[
        np.zeros(n_rows, int), 1 + 200 * np.arange(10) + rng.integers(200, size=(n_rows, 10))
    ]
    values = rng.normal(1, 2, columns.shape) * (rng.random(columns.shape) < 0.7)
    y = (values[:, 0] > 2) + 1 * (columns[:, 1] < 40) * (values[:, 1] != 0)
    values[0, :2] = np.nan
    places = columns.ravel() * (n_columns // 2001), 11 * np.arange(n_rows + 1)
    (X := sp.csr_array((values.ravel(), *places), (n_rows, n_columns))).eliminate_zeros()
    return X, y


@pytest.mark.parametrize(
    ("method", "n_columns", "scale"),
    [("auto", 2001, 1), ("balanced", 2**40, 1e9), ("kfold", 2**40, 1), ("kfold", 2001, 1e-20)],
)
def test_wide_sparse_rows(method, n_columns, scale):
    (X, y), new = wide(600, 0, n_columns), wide(200, 1, n_columns)[0] * scale
    model = fastelm.fit(X * scale, y, **small(method))
    for rows in new, new[:1], sp.csr_array((2, n_columns)):
        assert_matches(model, rows)


@pytest.mark.filterwarnings("ignore")
def test_wide_sparse_rows_that_share_no_column():
    X = sp.eye(60, 6000, format="csr")
    assert_matches(fastelm.fit(X, np.arange(60) % 2, **small("balanced")), 2 * X)


def test_a_cost_among_wide_sparse_columns():
    X, y = wide(600, 0, 2**40)
    model = fastelm.fit(X, y > 0, **small("auto")).at_operating_point(miss_cost="0", alert_cost=1.0)
    assert_matches(model, abs(X[1:]))
