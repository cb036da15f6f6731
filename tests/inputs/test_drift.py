"""The comparison of each batch with the training rows."""

import pickle
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from command_line import run_line
from samples import blobs, small

import fastelm

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def payments(n_rows, seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "amount": rng.lognormal(4, 1, n_rows).round(2),
            "age": np.where(rng.random(n_rows) < 0.1, np.nan, rng.integers(18, 90, n_rows)),
            "channel": rng.choice(["shop", "web", "phone"], n_rows, p=[0.6, 0.35, 0.05]),
            "merchant": np.char.add("m", (rng.zipf(1.3, n_rows) % 5000).astype(str)),
        }
    )
    return table, ((table.amount > 250) | (table.channel == "phone")).to_numpy()


NEW, _ = payments(2000, 1)


@pytest.fixture(scope="module", params=["auto", "stratified"])
def model(request):
    fitted = fastelm.fit(*payments(3000, 0), **small(request.param))
    return pickle.loads(pickle.dumps(fitted))  # the profile is in the file


@pytest.mark.parametrize(
    "column, change, message",
    [
        ("amount", lambda c: c * np.nan, "100% are missing, against 0% in"),
        ("amount", lambda c: c * 100, r"\d% are outside the usual range of .*, against 0\.\d+% in"),
        ("amount", lambda c: c / 1000, r"% are out of range, being nearer to 0"),
        ("age", lambda c: c.where(c.index % 2 == 0), r"5\d.*% are missing, against (9|10)\..% in"),
        ("age", lambda c: c.fillna(-999), "% are outside the usual range"),
        ("channel", lambda c: c.replace("phone", "call"), "levels, such as 'call', against 0% in"),
        ("channel", lambda c: c.where(c == "shop"), "% are missing"),
        ("merchant", lambda c: "x" + c, r"100% are unseen levels, .* against \d\d"),
    ],
)
def test_a_changed_column_is_named_with_both_rates(model, column, change, message):
    for predict in model.predict, model.predict_proba, model.decision_function:
        with pytest.warns(fastelm.DriftWarning, match=f"'{column}': .*{message}") as caught:
            predict(NEW.assign(**{column: change(NEW[column])}))
        assert [(w.message.columns, w.filename) for w in caught] == [((column,), __file__)]


@pytest.mark.parametrize("n_rows", [1, 5, 20, 200, 20_000])
def test_rows_like_those_of_training_give_no_warning(model, n_rows):
    for seed in range(2, 2 + min(40, 20_000 // n_rows)):
        table, _ = payments(n_rows, seed)
        table.loc[0] = [1e9, np.nan, "post", "new"]  # nor does one odd row
        assert len(model.predict(table)) == n_rows


def test_an_array_column_is_named_by_its_position():
    X, y = blobs()
    with pytest.warns(fastelm.DriftWarning, match="Column 2: ") as caught:
        fastelm.fit(X, y, **small("balanced")).predict(X + np.array([0, 0, 50, 0]))
    assert caught[0].message.columns == (2,)


def test_an_id_is_warned_of_in_training_and_not_after():
    table, y = payments(600, 0)
    table["ref"] = [f"r{row}" for row in range(600)]
    with pytest.warns(UserWarning, match="'ref' looks like an id"):
        fastelm.evaluate(table, y, 2, **small("balanced"))
    with pytest.warns(UserWarning, match="'ref' looks like an id"):
        model = fastelm.fit(table, y, **small("balanced"))
    model.predict(table.assign(ref="x" + table.ref))


@pytest.fixture
def run(model, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    warnings.simplefilter("default", UserWarning)  # as in a process of its own
    model.save("pay.model")
    NEW.to_csv("good.csv", index=False)
    NEW.replace({"channel": {"phone": "call"}}).to_csv("bad.csv", index=False)
    return lambda line: run_line(line, capsys)


def test_a_streamed_file_is_judged_as_a_whole(run):
    Path("parts").mkdir()
    for part, rows in pd.read_csv("bad.csv").groupby(np.arange(2000) // 40):
        rows.to_parquet(f"parts/{part}.parquet", index=False)  # too few rows to warn of alone
    result = run("predict pay.model parts")
    assert len(result.column("prediction")) == 2000
    assert result.err.count("These 2,000 rows differ") == result.err.count("'channel'") == 1


def test_strict_writes_nothing(run):
    Path("out.csv").write_text(earlier := "prediction\nyesterday\n")
    for output in "", "-o out.csv", "-o out.parquet":
        assert "Column 'channel'" in run(f"predict pay.model bad.csv --strict {output}").error()
    assert Path("out.csv").read_text() == earlier and not Path("out.parquet").exists()
    assert run("predict pay.model good.csv --strict") == run("predict pay.model good.csv")


def test_the_command_line_names_its_flags_for_an_id(run):
    NEW.assign(ref=[f"r{row}" for row in range(2000)], y=NEW.amount > 99).to_csv(
        "t.csv", index=False
    )
    message = run("fit t.csv --nodes 9 -o t.model").err
    assert all(word in message for word in ("'ref'", "--id", "--ignore", "left out"))


def test_a_model_without_a_profile_says_what_it_cannot_check(run):
    path = Path(__file__).parents[1] / "data" / "version-1-table.elm"
    table = pd.DataFrame({"amount": np.zeros(50), "channel": "web", "card": "c0"})
    table.to_csv("t.csv", index=False)
    assert "can't check ranges" in run(f"predict {path} t.csv").err
    assert "can't check ranges" in run(f"inspect {path}").out
    with pytest.warns(fastelm.DriftWarning, match="(?s)100% are unseen.*can't check ranges"):
        fastelm.load(path).predict(table.assign(channel="post"))


@pytest.mark.parametrize("share, n_rows", [(0.01, 5000), (0.0005, 60_000)])
@pytest.mark.parametrize("renamed", ["wire transfer", None])
def test_a_rare_level_that_holds_the_rare_class_warns_when_it_changes(share, n_rows, renamed):
    rng = np.random.default_rng(0)
    channel = rng.choice(["web", "shop", "wire"], n_rows, p=[0.5, 0.5 - share, share])
    table = pd.DataFrame({"channel": channel, "x": rng.normal(size=n_rows)})
    model = fastelm.fit(table, channel == "wire", **small("balanced"))
    assert model.predict(table).any()
    with pytest.warns(fastelm.DriftWarning, match=r"'channel': \d\.?\d*% are .* against 0% in"):
        model.predict(table.replace({"channel": {"wire": renamed}}))


@pytest.mark.parametrize(
    ("usual", "share"), [([0], 0.92), ([0], 0.97), ([np.nan], 0.95), ([400, np.nan, 0], 0.93)]
)
def test_the_few_other_values_of_a_mostly_tied_column_are_compared(usual, share):
    rng, n = np.random.default_rng(0), 6000

    def rows(factor):
        claim = factor * rng.lognormal(6, 1, n)
        claim = np.where(rng.random(n) < share, rng.choice(usual, n), claim)
        return pd.DataFrame({"x": rng.normal(size=n), "claim": claim})

    fitted = fastelm.fit(X := rows(1), X.x > 1, **small("balanced"))
    assert fitted.check(rows(0.3)).drifted == ["claim"]
    assert fitted.check(rows(1)).drifted == []


def test_a_long_tail_of_levels_brings_as_many_unseen_ones_as_expected():
    """A level of one row isn't kept, so new rows meet more unseen levels than there were such."""
    rng = np.random.default_rng(0)
    levels = (2000 * rng.random(30_000) ** 3).astype(int).astype(str)
    table = pd.DataFrame({"merchant": levels, "x": rng.normal(size=30_000)})
    model = fastelm.fit(table[:15_000], table["x"][:15_000] > 1, random_state=0)
    with warnings.catch_warnings(action="error"):
        model.predict(table[15_000:])
    found = model.check(table[15_000:]).columns["merchant"]
    assert found["training_unseen"] == pytest.approx(found["unseen"], rel=0.25)
