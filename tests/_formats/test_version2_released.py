"""Saved models of format version 2. Never regenerate these files: they stand for users' own.

All were fitted on synthetic data:

- table: the default, with categories, a cross, gaps and a date; at an operating point; recalibrated
- regressor: the default, a blend of flat and boosted networks, for two named targets
- labels: two labels, each with its own boosted network
- shared-labels: two labels on the same updatable ReLU layers
- successor: the estimator's default, with the flat model that it keeps for `partial_fit`
"""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastelm

DATA = Path(__file__).parents[1] / "data"
KEPT = json.loads((DATA / "version-2.json").read_text())
CLASSIFIERS = "table", "labels", "shared-labels", "successor"


def model_and_rows(name):
    model, rows = fastelm.load(DATA / f"version-2-{name}.elm"), KEPT[name]["rows"]
    if name == "table":
        return model, pd.DataFrame(rows).astype({"when": "datetime64[ns]"})
    return model, np.array(rows)


@pytest.mark.filterwarnings("ignore:.*Too few")
@pytest.mark.parametrize("name", CLASSIFIERS)
def test_version_2_classifiers_open_for_good(name):
    (model, rows), kept = model_and_rows(name), KEPT[name]
    assert model.predict(rows).tolist() == kept["predictions"]
    for prior in ("decision", "observed"):
        assert_allclose(model.predict_proba(rows, prior=prior), kept[prior], atol=1e-5)
    moved = model.at_operating_point(recall=0.5)
    assert_allclose(moved.decision_function(rows), kept["moved"], atol=1e-5)
    assert model.updatable == ("updated" in kept)
    if model.updatable:
        updated = model.update(rows, kept["predictions"])
        assert_allclose(updated.decision_function(rows), kept["updated"], atol=1e-5)


def test_a_version_2_regressor_opens_for_good():
    model, rows = model_and_rows("regressor")
    expected = np.array(KEPT["regressor"]["predictions"])
    assert_allclose((model.predict(rows) - expected) / expected.std(axis=0), 0, atol=1e-4)


@pytest.mark.parametrize("name", KEPT)
def test_version_2_keeps_its_content_when_saved_again(name):
    """Only the version's number changes, and so the checksum."""
    released = DATA / f"version-2-{name}.elm"
    fastelm.load(released).save(file := io.BytesIO())
    assert file.getvalue()[12:-32] == released.read_bytes()[12:-32]
