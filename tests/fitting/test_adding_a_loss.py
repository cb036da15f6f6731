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
CENTRE = X[:, 0] + 1.5 * (X[:, 1] > 0.5)
Y = CENTRE + RNG.normal(0, 0.2, 8000) + RNG.normal(0, 10, 8000) * (RNG.random(8000) < 0.05)
OLD, NEW = slice(4000), slice(4000, None)


@pytest.fixture(scope="module")
def page():
    (code,) = re.findall("(?s)```python\n(.*?)```", PAGE.read_text("utf-8"))
    assert (code.count("\nclass "), code.count("@kernel")) == (1, 1)
    exec(code, names := {"__name__": "page"})
    return names


def fit(page, **options):
    objective = page["Huber"](page["Targets"].of(Y))
    options = page["Options"](random_state=0, **options)
    return page["fit_model"](X[OLD], page["PerRow"](Y[OLD]), objective, options)


@pytest.fixture(scope="module")
def model(page):
    return fit(page)


def test_it_ignores_the_outliers_that_squared_error_follows(model):
    squared = fastelm.fit_regressor(X[OLD], Y[OLD], random_state=0)
    errors = [np.abs(own.predict(X[NEW]) - CENTRE[NEW]).mean() for own in (model, squared)]
    assert errors[0] < 0.5 * errors[1]


def test_its_scores_are_in_the_units_of_y(model):
    errors = model.predict(X[NEW]) - Y[NEW]
    result = model.assess(X[NEW], Y[NEW])
    assert result.rmse == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert model.report.selection_scores == pytest.approx(result.r2, abs=0.1)


def test_it_is_explained_saved_and_exported(model):
    why, expected = model.explain(X[:200]), model.predict(X[:200])
    assert_allclose(why.base + why.values.sum(axis=1), expected, atol=1e-4)
    model.save(file := io.BytesIO())
    assert_allclose(fastelm.load(io.BytesIO(file.getvalue())).predict(X[:200]), expected)
    model.to_onnx(file := io.BytesIO())
    session = pytest.importorskip("onnxruntime").InferenceSession(file.getvalue())
    assert_allclose(session.run(None, {"X": X[:200]})[0], expected, atol=1e-3)


def test_flat_networks_refuse_it(page):
    with pytest.raises(ValueError, match="least squares and can't take this loss"):
        fit(page, method="balanced")
