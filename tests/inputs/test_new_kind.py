"""A new kind of column is one class and one entry in the list of kinds."""

import io

import numpy as np
import pandas as pd
import pytest
from command_line import run_line
from model_files import assert_refused, reloaded, stored
from numpy.testing import assert_allclose, assert_array_equal
from samples import small

import fastelm
from fastelm._base.fields import text_fields
from fastelm._columns.coding import ColumnCoding, TrainingCoding
from fastelm._columns.encoders import KINDS


class TagsCoding(ColumnCoding):
    """Text such as "red|small|new": its number of known tags, and the sum of their scores."""

    kind, width, n_informed = "tags", 2, 1

    def __init__(self, tags, scores):
        self.tags, self.scores = tags, scores

    @classmethod
    def learn(cls, column, sample):
        if column.kind() != "category" or not all("|" in text for text in column.levels.values):
            return None
        tags = sorted({tag for text in column.levels.values for tag in text.split("|")})
        has, labels = cls.find(tags, column), sample.labels

        def scores(rows):
            y = labels.outcomes()[rows, 0]
            return (y - y.mean()) @ has[rows] / (has[rows].sum(axis=0) + 10)

        fold_fits = np.array([scores(folds[labels.folds]) for folds in labels.sources.sets])
        return TrainingCoding(cls(tags, scores(slice(None))), fold_fits)

    @staticmethod
    def find(tags, column):
        codes, texts = column.levels
        each = [set(text.split("|")) for text in [*texts, ""]]
        return np.array([[tag in own for tag in tags] for own in each], float)[codes]

    def encode(self, column, out):
        has = self.find(self.tags, column)
        out[:, 0], out[:, 1] = has.sum(axis=1), has @ self.scores
        return has

    def cross_fitted(self, fold_fits, has, sets):
        return (fold_fits[sets] * has).sum(axis=-1, keepdims=True)

    def to_fields(self):
        return text_fields("tag", self.tags) | {"scores": self.scores}

    @classmethod
    def from_fields(cls, fields):
        return cls(fields.texts("tag"), fields.array("scores", "tags"))


@pytest.fixture(autouse=True)
def listed():
    KINDS.insert(0, TagsCoding)
    yield
    KINDS.remove(TagsCoding)


def orders(seed, n_tags=60, n_rows=1200):
    """Hardly two rows have the same text, and a few of the tags are risky."""
    rng = np.random.default_rng(seed)
    tags = rng.integers(n_tags, size=(n_rows, 3))
    table = pd.DataFrame(
        {
            "amount": rng.normal(size=n_rows),
            "notes": ["|".join(f"t{tag}" for tag in own) for own in tags],
            "shop": rng.choice(list("abc"), n_rows),
        }
    )
    return table, (tags < 3).any(axis=1)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("method", ["auto", "balanced"])
def test_it_is_fitted_checked_explained_and_stored(method):
    model, (new, y) = fastelm.fit(*orders(0), **small(method)), orders(1)
    assert fastelm.gmean(y, model.predict(new)) > 0.9
    for rows in new, new.to_dict("records"):
        assert_array_equal(reloaded(model).predict_proba(rows), model.predict_proba(new))

    assert model.check(new).drifted == []
    assert model.check(new.assign(notes="new|t9")).drifted == ["notes"]

    why = model.explain(new[y][:5])
    assert why.reasons(0)[0][:2] == ("notes", new["notes"][y].iloc[0])
    assert_allclose(why.base + why.values.sum(axis=1), model.decision_function(new[y][:5]))
    assert model.importances["notes"] > 0.7 and why.categories == ("notes", "shop")

    document = stored(model)
    document["encoder"]["columns"][1]["scores"] = np.zeros(59)
    assert_refused(document, "columns.1.scores")
    with pytest.raises(ValueError, match="Column 'notes' can't be exported to ONNX"):
        model.to_onnx(io.BytesIO())


def test_its_scores_leak_no_labels():
    table, y = orders(0, n_tags=600, n_rows=600)[0], np.arange(600) % 2
    model = fastelm.fit(table, y, **small("balanced"))
    assert model.report.selection_scores.max() < 0.58


def test_the_command_line_reads_it(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    table, y = orders(0)
    table.assign(y=y * 1).to_csv("t.csv", index=False)
    assert run_line("fit t.csv --method balanced --nodes 20 --seed 0 -o m", capsys).code == 0
    predicted = np.array(run_line("predict m t.csv", capsys).column("prediction")) == "1"
    assert fastelm.gmean(y, predicted) > 0.9
