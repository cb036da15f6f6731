"""The loss that docs/architecture.md adds works as the built-in ones do."""

import io
import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastelm

PAGE = Path(__file__).parents[2] / "docs" / "architecture.md"
RNG = np.random.default_rng(0)
X = RNG.normal(size=(8000, 4))
RATE = np.exp(X[:, 0] + 1.5 * (X[:, 1] > 0.5) - 1)
COUNTS = RNG.poisson(RATE)
OLD, NEW = slice(4000), slice(4000, None)


@pytest.fixture(scope="module")
def page():
    (code,) = re.findall("(?s)```python\n(.*?)```", PAGE.read_text("utf-8"))
    assert (code.count("\nclass "), code.count("@kernel")) == (1, 1)
    exec(code, names := {"__name__": "page"})
    return names


def fit(page, **options):
    objective = page["Poisson"](page["Targets"].of(COUNTS))
    options = page["Options"](random_state=0, **options)
    return page["fit_model"](X[OLD], COUNTS[OLD], objective, options)


@pytest.fixture(scope="module")
def model(page):
    return fit(page)


def test_it_finds_the_low_rates_that_squared_error_misses(model):
    def error(own):
        return np.abs(np.log(own.predict(X[NEW]).clip(1e-3) / RATE[NEW])).mean()

    squared = fastelm.fit_regressor(X[OLD], COUNTS[OLD], random_state=0)
    assert error(model) < min(0.25, 0.7 * error(squared))
    assert model.predict(X[NEW]).sum() == pytest.approx(RATE[NEW].sum(), rel=0.05)


def test_its_scores_are_in_the_units_of_y(model):
    errors = model.predict(X[NEW]) - COUNTS[NEW]
    result = model.assess(X[NEW], COUNTS[NEW])
    assert result.rmse == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert model.report.selection_scores == pytest.approx(result.r2, abs=0.1)


def test_reasons_add_up_to_the_log_of_the_prediction(model):
    why = model.explain(X[:5])
    assert_allclose(np.exp(why.base + why.values.sum(axis=1)), model.predict(X[:5]), rtol=1e-4)


def test_a_model_file_keeps_the_link(model):
    model.save(file := io.BytesIO())
    assert_allclose(fastelm.load(io.BytesIO(file.getvalue())).predict(X), model.predict(X))


def test_onnx_keeps_the_link(model):
    onnxruntime = pytest.importorskip("onnxruntime")
    model.to_onnx(file := io.BytesIO())
    (predicted,) = onnxruntime.InferenceSession(file.getvalue()).run(None, {"X": X[:200]})
    assert_allclose(predicted.ravel(), model.predict(X[:200]), rtol=1e-3)


def test_flat_networks_refuse_it(page):
    with pytest.raises(ValueError, match="least squares, which doesn't suit this loss"):
        fit(page, method="balanced")
