"""A value is the same level, or the same missing value, whichever way it comes in."""

import io
import json
import unicodedata
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from command_line import run_line
from numpy.testing import assert_allclose
from samples import further

import fastelm

SMALL = dict(n_hidden=20, n_networks=2, random_state=0)
FLAGS = "--nodes 20 --networks 2 --seed 0 --target y"
# Readers guess a type for each of these, or take some for missing, each in its own way.
LEVEL_SETS = [
    ["02134", "10001", "00501"],
    ["40", "41", None],
    ["7", "007", "8"],
    ["1.50", "2.0", "1e3"],
    ["true", "false", None],
    ["True", "False"],
    ["yes", "Yes", "no"],
    [" a", "b ", "c"],
    ["NA", "EU", "AS"],
    ["None", "Some", None],
    ["", "x", "y"],
    ["", "null", None, "x"],
    ["Köln", unicodedata.normalize("NFD", "Zürich"), "São\xa0Paulo"],
    ["(0, 10]", "(10, 20]", None],
    ["2024-01-31", "2024-02-29", "2024-03-31"],
    ["9007199254740993", "9007199254740992", "1"],
]
FRAMES = {
    "pandas": lambda: pd.read_parquet("t.parquet"),
    "pandas categories": lambda: pd.read_parquet("t.parquet").astype({"c": "category"}),
    "polars": lambda: pl.read_parquet("t.parquet"),
    "arrow": lambda: pq.read_table("t.parquet"),
    "pandas from CSV": lambda: pd.read_csv("t.csv"),
    "polars from CSV": lambda: pl.read_csv("t.csv", infer_schema_length=None),
    "arrow from CSV": lambda: pyarrow.csv.read_csv("t.csv"),
}
FILES = "t.csv", "t.parquet", "t.jsonl"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return lambda line: run_line(line, capsys)


def fit_through(route, run):
    if route in FILES:
        assert run(f"fit {route} {FLAGS} --categorical c -o t.model").code == 0
    else:
        frame = FRAMES[route]()
        X = frame.select(["c", "x"]) if isinstance(frame, pa.Table) else frame[["c", "x"]]
        fastelm.fit(X, frame["y"], **SMALL).save("t.model")


def score_through(route, run, model="t.model"):
    """The last class's probabilities, or None if it was refused; and the messages."""
    if route in FILES:
        code, out, message = run(f"predict {model} {route}")
        return None if code else pd.read_csv(io.StringIO(out)).iloc[:, -1].to_numpy(), message
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            scores = fastelm.load(model).predict_proba(FRAMES[route](), prior="observed")[:, -1]
        except ValueError as error:
            return None, str(error)
    return scores, "".join(str(each.message) for each in caught)


def save(table):
    table.to_csv("t.csv", index=False)
    table.to_parquet("t.parquet")
    table.to_json("t.jsonl", orient="records", lines=True)


@pytest.mark.parametrize(
    "levels",
    [*LEVEL_SETS[::4], *further(*(own for at, own in enumerate(LEVEL_SETS) if at % 4))],
    ids=ascii,
)
def test_any_two_routes_give_the_same_predictions_or_a_message(levels, run):
    rng = np.random.default_rng(LEVEL_SETS.index(levels))
    codes, x = rng.integers(0, len(levels), 300), rng.normal(size=300).round(3)
    y = np.where(rng.permutation(len(levels))[codes] + x / 2 > 1, "p", "n")
    save(pd.DataFrame({"c": np.array(levels, object)[codes], "x": x, "y": y}))
    routes, n_same = [*FRAMES, *FILES], 0
    for first in routes:
        fit_through(first, run)
        expected, message = score_through(first, run)
        assert expected is not None and not message
        for second in routes:
            scores, message = score_through(second, run)
            is_same = scores is not None and np.allclose(scores, expected, atol=1e-9)
            assert is_same or "'c'" in message, (first, second)
            n_same += is_same
    assert n_same >= len(routes) ** 2 / 3  # messages alone wouldn't do


RESPELT = [
    ([40, 41, 42], [40.0, 41.0, 42.0]),
    (["40", "41", "42"], ["40.0", "41.0", "42.0"]),
    (["02134", "00501", "10001"], [2134, 501, 10001]),
    ([2134, 501, 10001], ["02134", "00501", "10001"]),
    (["yes", "no", "n.a."], ["Yes", "NO", " n.a.\t"]),
    (["married", "Acme Inc.", "x"], ["married.", "Acme Inc", "x"]),
    (["true", "false", "true"], [True, False, True]),
    (["Köln", "São Paulo", "x"], ["Ko\u0308ln", "São\xa0Paulo", "x\0"]),
    (
        [pd.Interval(a, a + 10) for a in (70, 80, 90)],
        [pd.Interval(a, a + 10.0) for a in (70, 80, 90)],
    ),
    (
        list(pd.date_range("2024-01-01", periods=3, tz="UTC", unit="ns")),
        list(pd.date_range("2024-01-01 01:00", periods=3, tz="Europe/Paris", unit="s")),
    ),
]


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("trained, later", RESPELT)
def test_a_respelt_level_is_the_level(trained, later):
    codes = np.random.default_rng(0).choice(3, 300, p=[0.6, 0.1, 0.3])
    first, second = (
        pd.DataFrame({"c": pd.Categorical([own[code] for code in codes])})
        for own in (trained, later)
    )
    model = fastelm.fit(first, codes == 1, **SMALL)
    assert model.predict(second).tolist() == (codes == 1).tolist()
    assert_allclose(model.predict_proba(second), model.predict_proba(first))


def test_levels_that_training_kept_apart_stay_apart():
    table = pd.DataFrame({"c": ["ab", "ab", "AB", "7", "007", "x"] * 50})
    y = table.c.isin(["AB", "007"])
    model = fastelm.fit(table, y, **SMALL)
    assert model.predict(table).tolist() == y.tolist()
    for between in "Ab", "07":
        with pytest.warns(fastelm.DriftWarning, match=f"unseen levels, such as '{between}'"):
            model.predict(pd.DataFrame({"c": [between] * 20}))


def test_a_version_1_model_matches_respelt_levels_through_every_route(run):
    folder = Path(__file__).parents[1] / "data"
    kept = json.loads((folder / "version-1.json").read_text())["table"]
    table = pd.DataFrame(kept["rows"])
    save(table.assign(channel=table.channel.str.upper(), card=" " + table.card, c=""))
    for route in [*FRAMES, *FILES]:
        scores, _ = score_through(route, run, folder / "version-1-table.elm")
        assert_allclose(scores, np.array(kept["observed"])[:, -1], atol=1e-5)


@pytest.mark.parametrize("first", FILES)
def test_a_model_remembers_its_missing_values_in_every_format(first, run):
    rng = np.random.default_rng(0)
    x, c = rng.normal(size=300).round(3), rng.choice(["a", "b", None], 300)
    clean = pd.DataFrame({"c": c, "x": np.where(x < -1, np.nan, x), "y": np.where(x > 1, "p", "n")})
    model = fastelm.fit(clean[["c", "x"]], clean.y, **SMALL)
    expected = model.predict_proba(clean, prior="observed")[:, -1]
    save(clean.fillna({"x": -999, "c": "unknown"}))
    assert run(f"fit {first} {FLAGS} --missing=-999 --missing unknown -o t.model").code == 0
    for route in [*FRAMES, *FILES]:
        scores, message = score_through(route, run)
        assert_allclose(scores, expected, atol=1e-9)
        assert not message
