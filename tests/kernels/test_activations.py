"""Each activation against its twin, alone and inside a fit."""

import io

import numpy as np
import onnxruntime
import pytest
import twins
from processes import run
from samples import blobs, further

import fastelm
from fastelm._base.parameters import ACTIVATION_NAMES
from fastelm.kernels.activations import ACTIVATIONS

OTHERS = [name for name in ACTIVATION_NAMES if name != "sigmoid"]


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("name", ACTIVATION_NAMES)
def test_values_and_slopes(name, dtype):
    rng, activation, twin = np.random.default_rng(0), ACTIVATIONS[name], twins.ACTIVATIONS[name]
    x = np.r_[rng.normal(0, 3, 50_001), rng.uniform(-1000, 1000, 10_000)].astype(dtype)
    exact, rounding = twin(x.astype(np.longdouble)), np.finfo(dtype).eps
    assert np.abs(activation(x.copy()) - exact).max() <= 3 * rounding
    edges = activation(np.array([np.nan, activation.reaches_one_at, 1e15, -1e15] * 9, dtype))
    assert np.isnan(edges[0]) and abs(edges[1] - 1) <= rounding
    assert (np.abs(edges[2:4]) <= (1e15 if name == "relu" else 1)).all()
    x = np.r_[activation.straight_at, np.linspace(-4.1, 4, 50)]
    slopes = (twin(x + 1e-6) - twin(x - 1e-6)) / 2e-6
    np.testing.assert_allclose(activation.slope(x.copy()), slopes, atol=1e-8)
    assert slopes[0] >= 0.99 * slopes.max()


@pytest.mark.parametrize("name", OTHERS)
def test_the_plain_elm_is_its_twin_in_a_file_and_a_graph_too(name):
    (X, y), file, graph = blobs(), io.BytesIO(), io.BytesIO()
    model = fastelm.fit(X, y, method="elm", activation=name, n_hidden=10, random_state=0)
    (network,) = model.networks
    H = twins.hidden(twins.scale_to_range(X, X), network.weights, network.biases, name)
    expected = (H @ twins.minimum_norm(H, twins.targets(y, 2)))[:, 0]
    model.save(file)
    again = fastelm.load(io.BytesIO(file.getvalue()))
    assert again.report.activation == again.networks[0].activation == name
    np.testing.assert_allclose(again.decision_function(X), expected, atol=1e-7)
    model.to_onnx(graph)
    served = onnxruntime.InferenceSession(graph.getvalue()).run(None, {"X": X})
    np.testing.assert_allclose(served[2], model.predict_proba(X), atol=1e-4)


@pytest.mark.parametrize("name", ["rbf", *further("sigmoid", "tanh", "relu", "sine")])
def test_an_activation_selects_balanced_which_learns_updates_and_explains(name):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1200, 4))
    y = np.hypot(X[:, 0], X[:, 1]) < 0.7
    model = fastelm.fit(
        X[:400], y[:400], activation=name, n_hidden=64, updatable=True, random_state=0
    )
    model = model.update(X[400:600], y[400:600])
    assert model.report.method == "balanced"
    assert fastelm.gmean(y[600:], model.predict(X[600:])) > 0.9
    assert model.importances[0] + model.importances[1] > 0.7


def test_a_wrong_activation_is_refused():
    with pytest.raises(ValueError, match="activation must be 'sigmoid' or 'tanh'"):
        fastelm.fit(*blobs(), activation="swish")
    with pytest.raises(ValueError, match="activation doesn't apply to the boosted method"):
        fastelm.fit(*blobs(), activation="relu", method="boosted")


def test_only_the_activation_that_is_used_is_compiled(tmp_path):
    script = """
        from fastelm.kernels._compile import KERNELS
        fastelm.fit(X, y, method="elm", n_hidden=3, activation="relu").predict(X)
        print(*{name for kernel in KERNELS for _, name in kernel._compiled if name})
    """
    assert run(tmp_path, script) == ["relu"]
