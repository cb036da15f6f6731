"""Files that releases have saved. Never regenerate them: they stand for users' own.

Those of format version 2 were fitted on synthetic data:

- table: the default, with categories, a cross, gaps and a date; at an operating point; recalibrated
- regressor: the default, a blend of flat and boosted networks, for two named targets
- labels: two labels, each with its own boosted network
- shared-labels: two labels on the same updatable ReLU layers
- successor: the estimator's default, with the flat model that it keeps for `partial_fit`
"""

import json
import struct

import numpy as np
import pandas as pd
import pytest
from model_files import RELEASED, assert_refused, content, each_array, load_stored, reloaded, stored
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

import fastelm

KEPT = json.loads((RELEASED / "version-2.json").read_text())
CLASSIFIERS = "table", "labels", "shared-labels", "successor"
FILES = [f"version-1-{name}" for name in ("table", "array", "sparse")]
FILES += [f"version-2-{name}" for name in KEPT]


@pytest.fixture(params=["as released", "saved again"])
def load(request):
    again = reloaded if request.param == "saved again" else lambda model: model
    return lambda name: again(fastelm.load(RELEASED / f"{name}.elm"))


@pytest.mark.parametrize("name", ["table", "array", "sparse"])
def test_version_1_files_open_for_good(name, load):
    model = load(f"version-1-{name}")
    kept = json.loads((RELEASED / "version-1.json").read_text())[name]
    rows = pd.DataFrame(kept["rows"]) if name == "table" else np.array(kept["rows"], float)
    if name == "sparse":
        rows = csr_array(np.pad(rows, [(0, 0), (0, 600 - rows.shape[1])]))
    assert model.predict(rows).tolist() == kept["labels"]
    assert kept["report"].items() <= model.report.to_dict().items()
    for prior in ("decision", "observed"):
        assert_allclose(model.predict_proba(rows, prior=prior), kept[prior], atol=1e-5)
    moved = model.at_operating_point(recall=0.5)
    moved = moved.update(rows, kept["labels"]) if model.updatable else moved
    assert_allclose(moved.decision_function(rows), kept["moved"], atol=1e-5)


def model_and_rows(name, load):
    model, rows = load(f"version-2-{name}"), KEPT[name]["rows"]
    if name == "table":
        return model, pd.DataFrame(rows).astype({"when": "datetime64[ns]"})
    return model, np.array(rows)


@pytest.mark.filterwarnings("ignore:.*Too few")
@pytest.mark.parametrize("name", CLASSIFIERS)
def test_version_2_classifiers_open_for_good(name, load):
    (model, rows), kept = model_and_rows(name, load), KEPT[name]
    assert model.predict(rows).tolist() == kept["predictions"]
    for prior in ("decision", "observed"):
        assert_allclose(model.predict_proba(rows, prior=prior), kept[prior], atol=1e-5)
    moved = model.at_operating_point(recall=0.5)
    assert_allclose(moved.decision_function(rows), kept["moved"], atol=1e-5)
    assert model.updatable == ("updated" in kept)
    if model.updatable:
        updated = model.update(rows, kept["predictions"])
        assert_allclose(updated.decision_function(rows), kept["updated"], atol=1e-5)


def test_a_version_2_regressor_opens_for_good(load):
    model, rows = model_and_rows("regressor", load)
    expected = np.array(KEPT["regressor"]["predictions"])
    assert_allclose((model.predict(rows) - expected) / expected.std(axis=0), 0, atol=1e-4)


@pytest.mark.parametrize("name", FILES)
def test_saving_again_writes_version_3_and_loses_nothing(name):
    """Only the columns of an encoder are laid out anew, and a boosted network is in a list."""
    released = stored((path := RELEASED / f"{name}.elm").read_bytes())
    saved = content(fastelm.load(path))
    assert struct.unpack_from("<I", saved, 8) == (3,)
    again = stored(saved)
    for key in [key for key in again if key.endswith("boosted")]:
        (again[key],) = again[key]
    arrays = dict(each_array(again))
    for key, array in each_array(released):
        if "encoder.level_" not in key:
            assert_array_equal(arrays[key], array, strict=True)

    def assert_kept(old, new):
        for key, value in old.items():
            if isinstance(value, dict):
                assert_kept(value, new[key])
            elif not isinstance(value, np.ndarray) and key not in ("columns", "calendars"):
                assert new.get(key) == value or value == []

    assert_kept(released, again)


def test_version_1_keeps_its_goal_only_in_words():
    document = stored((RELEASED / "version-1-array.elm").read_bytes())
    label = document["report"]["classes"][1]
    document["report"]["operating_point"] = f"recall >= 0.8 for class {label!r}; out of fold"
    goal = stored(load_stored(document, version=1))["goal"]
    assert goal == {"name": "recall", "wanted": 0.8, "class": 1, "confidence": None}


@pytest.mark.parametrize("name", ["version-1-table", "version-2-table"])
def test_a_released_model_takes_any_sign(name, load):
    model, rows = load(name), [{"amount": value} for value in (0.25, "$0.25", "25%")]
    assert np.ptp(model.decision_function(rows), axis=0).max() == 0
    assert (model.decision_function([{"amount": 0.9}]) != model.decision_function(rows[:1])).any()


def set_cell(array, value):
    array[0] = value


def category(encoder):
    return next(own for own in encoder["columns"] if own["kind"] == "categorical")


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    "spoil",
    [
        lambda encoder: encoder.update(columns=[]),
        lambda encoder: encoder.update(kind="numeric", n_features=2),
        lambda encoder: encoder["columns"][0].update(kind="era"),
        lambda encoder: category(encoder).update(kind="numeric"),
        lambda encoder: category(encoder).update(n_levels=category(encoder)["n_levels"] + 1),
        lambda encoder: category(encoder).update(n_levels=10**30),
        lambda encoder: category(encoder).update(n_scores=1),
        lambda encoder: category(encoder).update(n_flags=999),
        lambda encoder: encoder.update(level_text=encoder["level_text"][:-1]),
        lambda encoder: encoder.update(level_lengths=encoder["level_lengths"].repeat(2)),
        lambda encoder: encoder.update(level_scores=np.append(encoder["level_scores"], 0)),
        lambda encoder: set_cell(encoder["level_text"], 255),
        lambda encoder: set_cell(encoder["level_lengths"], 2**62),
    ],
)
def test_a_damaged_encoder_is_refused(version, spoil):
    document = stored((RELEASED / f"version-{version}-table.elm").read_bytes())
    spoil(document["encoder"])
    assert_refused(document, version=version)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda calendars: calendars.clear(), "(scaler.linear|part is out of range)"),
        (lambda calendars: calendars.append(None), "not a section"),
        (lambda calendars: calendars.append(calendars[0]), "is repeated"),
        (lambda calendars: calendars[0].update(name="nowhere"), "has no column"),
        (lambda calendars: calendars[0].update(kind="era"), "is unknown"),
        (lambda calendars: calendars[0].update(parts=["hour", "days"]), "parts are"),
    ],
)
def test_a_damaged_calendar_is_refused(spoil, message):
    document = stored((RELEASED / "version-2-table.elm").read_bytes())
    spoil(document["encoder"]["calendars"])
    assert_refused(document, message, version=2)
