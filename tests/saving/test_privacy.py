"""A model file and an ONNX graph give away no single row's value."""

import io

import numpy as np
import onnx
import pandas as pd
import pytest
from model_files import each_array, stored
from samples import small
from scipy import sparse

import fastelm

N_ROWS = 1500
_rng = np.random.default_rng(0)
OWN = pd.DataFrame(
    {
        "id": 7_000_000.0 + _rng.permutation(N_ROWS),
        "salary": _rng.lognormal(11, 0.5, N_ROWS),
        "claim": np.where(_rng.random(N_ROWS) < 0.03, _rng.lognormal(9, 1, N_ROWS), 0),
        "gift": np.where(np.arange(N_ROWS) == 5, 98_765.0, 0),
        "debt": np.where(_rng.random(N_ROWS) < 0.5, -_rng.lognormal(9, 1, N_ROWS), np.nan),
    }
)
TABLE = OWN.assign(shop=_rng.choice(list("abcdef"), N_ROWS))
Y = (TABLE["shop"] < "c") ^ (OWN["salary"] > 70_000)


def arrays(document):
    return (array for _, array in each_array(document) if array.dtype == float)


def assert_hidden(values, kept):
    """A scaler holds halves, and an edge may have been moved off its value by a hair."""
    values, kept = np.unique(values[np.abs(values) > 0]), np.concatenate(list(kept), axis=None)
    for factor in 1, 2, 0.5, 1 / (1 + 1e-6), 1 / (1 - 1e-6):
        for found in np.outer([factor, -factor], kept[np.abs(kept) < 1e300]):
            after = values.searchsorted(found).clip(1, len(values) - 1)
            nearest = np.minimum(np.abs(values[after] - found), np.abs(values[after - 1] - found))
            assert not (nearest <= 1e-11 * np.abs(found)).any()


@pytest.mark.parametrize("task", ["classes", "numbers", "updatable"])
def test_no_value_of_a_table_is_stored(task):
    if task == "numbers":
        model = fastelm.fit_regressor(TABLE.drop(columns="salary"), OWN["salary"], random_state=0)
    else:
        model = fastelm.fit(TABLE, Y, updatable=task == "updatable", random_state=0)
    model.to_onnx(file := io.BytesIO())
    constants = onnx.load_from_string(file.getvalue()).graph.initializer
    graph = dict(enumerate(map(onnx.numpy_helper.to_array, constants)))
    document = stored(model)
    assert task != "classes" or len(document["encoder"]["cross_edges"])
    assert_hidden(OWN.to_numpy(), [*arrays(document), *arrays(graph)])


def test_the_extremes_cannot_be_worked_out_from_the_scaling_or_the_limits():
    document = stored(fastelm.fit(OWN, Y, **small("balanced")))
    (centre, gain, *limits), (low, high, *_) = (
        document["scaler"]["linear"],
        document["profile"]["limits"],
    )
    margin, ramps = (high[:3] - low[:3]) / 12, document["scaler"]["ramps"]
    found = [centre[:3] + np.array(limits)[:, :3] / gain[:3], ramps[:, 0] + ramps[:, 1]]
    assert_hidden(OWN.to_numpy(), [*found, low[:3] + margin, high[:3] - margin])


def test_no_gate_or_node_turns_exactly_at_a_row():
    X, y = OWN[["salary"]], OWN["salary"] + np.random.default_rng(1).normal(0, 2e4, N_ROWS) > 1e5
    model = fastelm.fit(X, y, method="boosted", random_state=0)
    stages = stored(model)["boosted"][0]
    gates = np.flatnonzero(np.diff(stages["bounds"]) == 1)
    terms = stages["bounds"][gates]
    opened = model.scaled_inputs(X)[:, stages["columns"][terms]] * stages["weights"][terms]
    gaps = np.abs((opened + stages["biases"].ravel()[gates]) / stages["weights"][terms])
    assert len(gates) > 100 and np.mean(gaps.min(axis=0) < 3e-7) < 0.02  # as by chance

    model = fastelm.fit(X, y, **small("balanced"))
    for network in model.networks:
        inputs = model.scaled_inputs(X) @ network.weights + network.biases
        assert np.abs(np.abs(inputs) - 1.5).min() > 1e-9


def test_the_published_methods_store_only_each_range():
    document = stored(fastelm.fit(TABLE, Y, **small("elm")))
    del document["scaler"]
    assert_hidden(OWN.to_numpy(), arrays(document))


def test_stored_scores_are_not_in_the_order_of_the_rows():
    model = fastelm.fit(TABLE, Y, cv=np.arange(N_ROWS) // 500, **small("balanced"))
    regressor = fastelm.fit_regressor(TABLE, OWN["salary"], **small("elm"))
    each = [
        stored(model)["held_out"]["scores"],
        stored(model.recalibrate(TABLE, Y))["held_out"]["scores"],
        stored(model.at_operating_point(flag_rate=0.3).recalibrate(TABLE))["recent"]["scores"],
        *stored(regressor)["readout"]["usual_scores"],
    ]
    assert all((np.diff(scores[:, 0]) >= 0).all() for scores in each)


def test_no_value_of_wide_sparse_input_is_stored():
    X = sparse.random(400, 3000, 0.002, "csr", random_state=0)
    X.data = 1e4 * (1 + X.data)
    assert_hidden(X.data, arrays(stored(fastelm.fit(X, Y[:400], **small("balanced")))))


def test_a_sparse_column_that_one_row_fills_is_not_stored():
    words = sparse.random(400, 600, 0.02, "csr", random_state=0)
    X = sparse.hstack([words, sparse.eye(400)], "csr")
    model = fastelm.fit(X, Y[:400], **small("balanced"))
    names_alone = sparse.hstack([0 * words, sparse.eye(400)], "csr")
    assert np.ptp(model.decision_function(names_alone)) < 1e-12


def test_one_gap_on_a_positive_row_teaches_nothing():
    X, y = OWN[["salary", "id"]].copy(), OWN["salary"] + _rng.normal(0, 2e4, N_ROWS) > 130_000
    X.loc[y.idxmax(), "id"] = np.nan
    model = fastelm.fit(X, y, random_state=0)
    with pytest.warns(fastelm.DriftWarning):
        with_gaps = model.predict(X.assign(id=np.nan)).mean()
    assert with_gaps == pytest.approx(model.predict(X).mean(), rel=0.15)
