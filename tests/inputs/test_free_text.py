"""Columns of free text: finding them, learning their words, and what a model keeps of them."""

import io
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from model_files import content, plain, stored
from numpy.testing import assert_allclose, assert_array_equal
from samples import notes, small
from sklearn.metrics import roc_auc_score

import fastelm
from fastelm.sklearn import EnsembleELMClassifier

(X, Y), (NEW, TRUTH) = notes(), notes(600, seed=1)


@pytest.fixture(scope="module")
def model():
    return fastelm.fit(X, Y, random_state=0)


def auc(model, rows=NEW, truth=TRUTH):
    return roc_auc_score(truth, model.decision_function(rows))


def words_of(model):
    (own,) = (own for own in stored(model)["encoder"]["columns"] if own["kind"] == "text")
    return bytes(own["word_text"]).decode()


def test_words_are_learnt_by_default(model):
    assert model.report.text == ("note",) and auc(model) > 0.88
    with pytest.warns(UserWarning, match="note"):
        assert auc(fastelm.fit(X, Y, text=[], random_state=0)) < 0.7


def test_reasons_name_the_words(model):
    rows = [{"note": "ab ac, card STOLEN ad", "size": 0}, {"note": None, "size": 0}]
    why = model.explain(rows)
    column, value, contribution = why.reasons(0)[0]
    assert (column, contribution > 0) == ("note", True) and "stolen" in value and "ab" not in value
    assert_allclose(why.base + why.values.sum(axis=1), model.decision_function(rows), atol=1e-4)
    assert all(own.value is None for own in why.reasons(1) if own.column == "note")


@pytest.mark.parametrize(
    ("first", "count", "gap", "word"),
    [
        ("д", 30, " ", "украли"),
        ("ب", 18, " ", "سرقة"),
        ("क", 30, " ", "चोरी"),
        ("一", 300, "", "盗难"),
        ("あ", 70, "", "ぬすみ"),
        ("ก", 40, "", "ขโมย"),
        ("가", 300, " ", "도난"),
    ],
)
def test_any_script(first, count, gap, word):
    letters = [chr(ord(first) + at) for at in range(count)]
    (old, y), new = (notes(900, seed, letters, gap, word) for seed in (0, 1))
    model = fastelm.fit(old, y, random_state=0)
    assert auc(model, *new) > 0.85
    row = int(np.flatnonzero(new[0]["note"].str.contains(word, na=False))[0])
    assert word in model.explain(new[0][row : row + 1]).reasons(0, positive=1)[0].value


def test_case_width_and_other_forms_of_a_word(model):
    texts = "ab stolen", "AB  Stolen", "ab\n\uff53tolen", "ab stole", "ab other"
    scores = model.decision_function([{"note": own, "size": 0} for own in texts])
    assert scores[0] == scores[1] == scores[2] and scores[3] > scores[4]


def test_no_word_of_a_single_row_is_stored():
    rows, weight = X.copy(), np.where(np.arange(len(X)) == 0, 50, 1)
    rows.loc[:2, "note"] = "zyxwv zyxwv qqqjjj", "shared1 by two", "shared1 as well"
    model = fastelm.fit(rows, Y, sample_weight=weight, random_state=0)
    assert "shared1" in words_of(model)
    everything = plain(content(model)) + pickle.dumps(model) + words_of(model).encode()
    assert not any(own in everything for own in (b"zyxw", b"qqqj"))


@pytest.mark.parametrize("copies", [1, 3])
def test_words_leak_no_label(copies):
    noise = np.random.default_rng(5).random(len(X)) < 0.3
    rows = X.loc[X.index.repeat(copies)]
    model = fastelm.fit(rows, noise.repeat(copies), text=["note"], random_state=0)
    assert max(model.report.selection_scores) < 0.56


def test_what_is_not_free_text():
    rng = np.random.default_rng(0)
    first, last = rng.choice([f"N{at}" for at in range(400)], (2, 500))
    when = pd.Series(pd.to_datetime(1.6e9 + rng.random(500) * 1e8, unit="s"))
    table = X[:500].assign(
        name=np.char.add(np.char.add(first, " "), last),
        reason=rng.choice([f"the stock reason number {at}" for at in range(40)], 500),
        when=when.dt.strftime("%d %B %Y %H:%M"),
        levels=X["note"].astype("category"),
    )
    with pytest.warns(UserWarning, match="name"):
        assert fastelm.fit(table, Y[:500], **small("balanced")).report.text == ("note",)


def test_every_route_agrees(model):
    expected = model.decision_function(NEW)
    records = NEW.astype(object).where(NEW.notna(), None).to_dict("records")
    for rows in records, pl.DataFrame(records), NEW.astype({"note": "category"}):
        assert_allclose(model.decision_function(rows), expected, atol=1e-6)
    assert_allclose(model.decision_function(records[5:6]), expected[5:6], atol=1e-5)
    estimator = EnsembleELMClassifier(text=["note"], random_state=0, n_jobs=2).fit(X, Y)
    assert_array_equal(estimator.decision_function(NEW), expected)


def test_odd_texts_have_finite_scores(model):
    texts = "", " ", "\0", "a\0b", "\ud800", "🙂🙂", "stolen " * 200_000, "x" * 10**6, 7, np.nan
    scores = model.decision_function([{"note": own, "size": 0} for own in texts])
    assert np.isfinite(scores).all() and scores[0] == scores[1] == scores[-1]


def test_targets_classes_labels_and_a_sample():
    is_stolen, rng = NEW["note"].str.contains("stolen", na=False), np.random.default_rng(0)
    amounts = rng.gamma(4, 1 + 4 * X["note"].str.contains("stolen", na=False))
    predicted = fastelm.fit_regressor(X, amounts, loss="gamma", random_state=0).predict(NEW)
    assert predicted[is_stolen].mean() > 3 * predicted[~is_stolen].mean()
    three = fastelm.fit(X, np.where(X["size"] > 1.2, 2, Y), random_state=0, max_rows=900)
    assert roc_auc_score(is_stolen, three.predict_proba(NEW)[:, 1]) > 0.85
    labels = fastelm.fit(X, pd.DataFrame(dict(big=1 * (X["size"] > 1), lost=Y)), random_state=0)
    assert "stolen" in labels.explain(NEW[is_stolen][:1]).reasons(0, target="lost")[0].value


def test_check_sees_the_words_change(model):
    few = fastelm.fit(X[:300], Y[:300], random_state=0)
    assert not any(own.check(rows).drifted for own in (model, few) for rows in (X[:300], NEW))
    assert model.check(NEW.assign(note=NEW["note"] + " stolen")).drifted == ["note"]


def test_refusals(model):
    with pytest.raises(ValueError, match=r"'note' .* free text"):
        model.to_onnx(io.BytesIO())
    with pytest.raises(ValueError, match="notes"):
        fastelm.fit(X, Y, text=["notes"])
    with pytest.raises(ValueError, match="needs X to be a table"):
        fastelm.fit(X[["size"]].to_numpy(), Y, text=["0"])
    with pytest.raises(ValueError, match="can't read free text"):
        fastelm.fit(X, Y, text=["note"], method="stratified")
