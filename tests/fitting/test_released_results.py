"""The published methods keep, for a seed, the results that they were released with.

Never regenerate data/published-results.json: commit 8fe5a85 wrote it from these cases.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from samples import blobs

import fastelm


def table():
    X, y = blobs((200, 60))
    gappy = np.where(X[:, 3] > 1, np.nan, X[:, 0])
    return pd.DataFrame(
        {"a": X[:, 1], "b": gappy, "c": np.array(list("xyz"))[np.arange(260) % 3]}
    ), y


CASES = {
    "two classes": (lambda: blobs(n_features=8), {}),
    "three classes, voting": (lambda: blobs((90, 40, 25), 8), dict(combine="vote")),
    "a table": (table, dict(n_hidden=12, combine="mean")),
    "groups and weights": (
        blobs,
        dict(n_hidden=12, groups=np.arange(200) % 40, sample_weight=np.arange(200) % 3, cv=3),
    ),
    "streamed": (lambda: blobs((45_000, 5_000)), dict(n_hidden=8, n_networks=2)),
}


def results(case, method):
    load, options = CASES[case]
    X, y = load()
    model = fastelm.fit(X, y, method=method, random_state=7, **options)
    return {
        "best": model.report.best,
        "selection_scores": model.report.selection_scores.tolist(),
        "scores": model.decision_function(X[:4]).tolist(),
        "observed": model.predict_proba(X[:4], prior="observed")[:, 0].tolist(),
    }


@pytest.mark.filterwarnings("ignore:.*folds have no validation rows")
@pytest.mark.parametrize("method", ["stratified", "kfold", "elm"])
@pytest.mark.parametrize("case", CASES)
def test_results_are_as_released(case, method):
    released = json.loads((Path(__file__).parents[1] / "data/published-results.json").read_text())
    for name, value in results(case, method).items():
        np.testing.assert_allclose(value, released[case][method][name], atol=1e-5, err_msg=name)
