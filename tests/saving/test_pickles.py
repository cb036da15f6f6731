"""A pickle holds a model's file, and names nothing private, so it outlives any refactoring."""

import copy
import datetime as dt
import enum
import io
import pickle
from decimal import Decimal
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from model_files import content, reloaded
from samples import blobs

import fastelm
from fastelm.sklearn import EnsembleELMClassifier

X, Y = blobs((40, 20, 15), separation=4)
SMALL = dict(n_hidden=6, n_networks=2, random_state=0)
Verdict = enum.Enum("Verdict", "FINE FRAUD FAULT", module=__name__)
Word = enum.StrEnum("Word", "A B C", module=__name__)


def fastelm_names(pickled):
    found = set()

    class Watcher(pickle.Unpickler):
        def find_class(self, module, name):
            found.add(f"{module}.{name}")
            return super().find_class(module, name)

    Watcher(io.BytesIO(pickled)).load()
    return {name for name in found if name.startswith("fastelm")}


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_a_model_pickles_as_its_file(protocol):
    table = pd.DataFrame({"a": X[:, 1], "b": list("xyz") * 25})
    model = fastelm.fit(table, Y, updatable=True, **SMALL).at_operating_point(costs=1 - np.eye(3))
    pickled = pickle.dumps(model, protocol)
    assert fastelm_names(pickled) == {"fastelm.Model"}
    assert protocol < 3 or content(model) in pickled  # the older ones store bytes as text
    assert content(pickle.loads(pickled)) == content(model)


def test_estimators_and_results_name_only_public_classes(tmp_path):
    estimator = EnsembleELMClassifier(**SMALL).fit(X, Y)
    model, results = estimator.model_, fastelm.evaluate(X, Y, 2, method=["elm"], **SMALL)
    assert fastelm_names(pickle.dumps([estimator, model.report, model.networks, results])) == {
        "fastelm.sklearn.EnsembleELMClassifier",
        *(f"fastelm.{name}" for name in ("Model", "Report", "Network", "Comparison", "Evaluation")),
    }
    joblib.dump(estimator, tmp_path / "estimator")
    loaded = joblib.load(tmp_path / "estimator", mmap_mode="r")
    np.testing.assert_array_equal(
        loaded.partial_fit(X, Y).predict_proba(X), estimator.partial_fit(X, Y).predict_proba(X)
    )


@pytest.mark.parametrize(
    "labels",
    [
        list(Verdict),
        list(Word),
        [(0, 1), (1, 0), (1, 1)],
        [Decimal(1), Decimal(2), Decimal(3)],
        [dt.date(2020, 1, day) for day in (1, 2, 3)],
        [np.str_("a"), np.uint8(1), b"c"],
        [1, "1", 2.0],
        pytest.param([1, 2, 10**5000], id="an integer too long for text"),
        ["\ud83d\ude00", "\U0001f600", "\ue000"],
    ],
    ids=repr,
)
def test_labels_that_no_file_can_hold_come_back_as_they_were(labels):
    model = fastelm.fit(X, [labels[code] for code in Y], **SMALL)
    for twin in (pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
        assert [(type(p), p) for p in twin.predict(X)] == [(type(p), p) for p in model.predict(X)]
        assert twin.report.to_dict() == model.report.to_dict()
        assert not twin.classes.flags.writeable


@pytest.mark.filterwarnings("ignore:.*folds have no validation rows")
@pytest.mark.parametrize("method", ["balanced", "stratified"])
@pytest.mark.parametrize(
    ("data", "y", "options"),
    [
        (X / np.abs(X).max() * np.finfo(float).max, Y, {}),
        (X * 1e-310, Y, {}),
        (np.full((30, 2), np.nan), np.arange(30) % 3, {}),
        (X[:2], [0, 1], {}),
        (X, Y, dict(sample_weight=np.where(Y, 1e-95, 1e100), updatable=True, alpha=1e-3)),
        (X, Y, dict(class_weight={0: 1e-310, 1: 1e30}, updatable=True, alpha=1e-3)),
        (X, Y, dict(random_state=2**128, alpha=1e12, dtype="float32")),
    ],
)
def test_extreme_models_pass_the_loaders_checks(data, y, options, method):
    model = fastelm.fit(data, y, method=method, **SMALL | options)
    twin = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(twin.predict_proba(data), model.predict_proba(data))


def test_a_damaged_pickle_is_refused():
    pickled = bytearray(pickle.dumps(fastelm.fit(X, Y, **SMALL)))
    pickled[len(pickled) // 2] ^= 1
    with pytest.raises(ValueError, match="checksum"):
        pickle.loads(pickled)


def test_stored_pickles_open_for_good():
    """Never regenerate this file. It holds version-1-array.elm, as it is and with tuple labels."""
    folder = Path(__file__).parents[1] / "data"
    model, rows = fastelm.load(folder / "version-1-array.elm"), X[:, :2]
    plain, relabelled = pickle.loads((folder / "version-1.pickle").read_bytes())
    assert content(plain) == content(model)
    assert relabelled.predict(rows).tolist() == [("is", label) for label in model.predict(rows)]
    assert len(set(model.predict(rows))) == 2


def test_a_shallow_copy_shares_the_model():
    model = fastelm.fit(X, Y, **SMALL)
    assert copy.copy(model).report is model.report


def test_lone_surrogates_in_names_and_labels_stay_apart():
    texts = ["\ud83d\ude00", "\U0001f600", "\ue000"]
    table = pd.DataFrame(X[:, :2], columns=pd.Index(texts[:2], dtype=object))
    model = fastelm.fit(table, np.array(texts, object)[Y], **SMALL)
    for twin in (pickle.loads(pickle.dumps(model)), reloaded(model)):
        assert twin.feature_names == tuple(texts[:2])
        assert twin.classes.tolist() == list(twin.report.classes) == sorted(texts)
