"""Scaled inputs and hidden outputs, from which a prediction follows by hand."""

import numpy as np
import pytest
import twins
from samples import blobs, curves, shop_table, small

import fastelm

TABLE, LABELS = shop_table(400)


def hidden_by_hand(network, Z):
    if network.parents is None:
        return twins.hidden(Z, network.weights, network.biases, network.activation)
    H = np.clip(Z @ network.weights + network.biases, 0, 1)
    for node, parent in enumerate(network.parents):
        H[:, node] *= H[:, parent] if parent >= 0 else 1
    return H


@pytest.mark.parametrize(
    ("fit", "rows", "method"),
    [
        (fastelm.fit, (TABLE, LABELS), "balanced"),
        (fastelm.fit, blobs((60, 40, 30)), "auto"),
        (fastelm.fit, blobs(), "stratified"),
        (fastelm.fit_regressor, curves(150), "auto"),
        (fastelm.fit_regressor, curves(150), "elm"),
    ],
)
def test_a_prediction_by_hand(fit, rows, method):
    X, model = rows[0][:40], fit(*rows, **small(method))
    Z = model.scaled_inputs(X)
    each = [hidden_by_hand(network, Z) for network in model.networks]
    np.testing.assert_allclose(model.transform(X), np.hstack(each), atol=1e-3)
    total = model.intercept
    for network, H in zip(model.networks, each, strict=True):
        linked = 0 if network.links is None else Z @ network.links
        total = total + network.share * (H @ network.output_weights + linked)
    expected = getattr(model, "decision_function", model.predict)(X).reshape(total.shape)
    assert (np.abs(total - expected) < 1e-4 * expected.std(axis=0)).all()


def test_rows_are_read_and_checked_as_in_a_prediction(monkeypatch):
    model = fastelm.fit(TABLE, LABELS, **small("balanced"))
    H = model.transform(TABLE)
    np.testing.assert_allclose(model.transform(TABLE[:2].to_dict("records")), H[:2])
    np.testing.assert_array_equal(model.transform(TABLE[TABLE.columns[::-1]]), H)
    assert model.transform(TABLE[:0]).shape == model.transform([]).shape == (0, H.shape[1])
    with pytest.warns(fastelm.DriftWarning, match="amount") as caught:
        model.transform(TABLE.assign(amount=1e6))
    assert caught[0].filename == __file__
    with pytest.raises(ValueError, match=r"infinity.*'amount'"):
        model.scaled_inputs(TABLE.assign(amount=np.inf))
    monkeypatch.setattr("fastelm._base.resources.usable_memory", lambda: H.nbytes)
    with pytest.raises(ValueError, match="Give fewer rows"):
        model.transform(TABLE)
