"""SciPy sparse input, narrow and wide."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from encoders import fit
from model_files import assert_refused, stored
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import roc_auc_score

both_ways = pytest.mark.parametrize("method", ["elm", "balanced"])


def from_columns(columns, n_columns, values=None):
    values = np.ones(columns.shape) if values is None else values
    indptr = np.arange(len(columns) + 1) * columns.shape[1]
    return sp.csr_array((values.ravel(), columns.ravel(), indptr), shape=(len(columns), n_columns))


def documents(n_rows, n_columns=10_000, n_classes=2, seed=0):
    """Each rare class draws 6 of its 20 words from its own tenth of the vocabulary."""
    rng = np.random.default_rng(seed)
    y = np.where(rng.random(n_rows) < 0.1 * (n_classes - 1), rng.integers(1, n_classes, n_rows), 0)
    words = rng.integers(n_columns, size=(n_rows, 20))
    words[y > 0, :6] = words[y > 0, :6] // 10 * 10 + y[y > 0, None]
    return from_columns(words, n_columns), y


@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "bsr", "lil", "dok", "dia"])
def test_narrow_input_equals_its_dense_array(layout, kind):
    dense = np.random.default_rng(0).integers(-1, 2, size=(7, 4))
    X = getattr(sp, f"{layout}_{kind}")(dense)
    encoder, sample = fit(X)
    assert_array_equal(sample, dense)
    assert_array_equal(encoder.encode(dense), dense)
    assert_array_equal(fit(dense)[0].encode(X), dense)
    with pytest.raises(ValueError, match="X has 4 features"):
        fit(dense[:, :3])[0].encode(X)


@both_ways
@pytest.mark.parametrize("n_columns", [30, 600])
def test_untidy_input_is_summed_and_never_changed(n_columns, method):
    rng = np.random.default_rng(0)
    columns, values = rng.integers(n_columns, size=(50, 40)), rng.integers(3, size=(50, 40))
    X = from_columns(columns, n_columns, values.astype(float))
    for array in (X.data, X.indices, X.indptr):
        array.setflags(write=False)
    encoder, sample = fit(X, method=method)
    assert_array_equal(sample, fit(sp.csr_array(X.toarray()), method=method)[1])
    assert_array_equal(encoder.encode(X), encoder.encode(X.toarray()))
    assert_array_equal(X.indices, columns.ravel())


@pytest.mark.parametrize(
    ("layout", "field", "value"),
    [
        ("csr", "indices", [0, 1, 3]),
        ("csr", "indices", [0, -1, 2]),
        ("csr", "indptr", [0, 2, 1, 3]),
        ("csr", "indptr", [0, 1, 2, 9]),
        ("csr", "data", [1]),
        ("csc", "indices", [0, 1, 10**6]),
        ("csc", "indptr", [0, 3]),
        ("coo", "row", [0, 1, 10**6]),
    ],
)
def test_malformed_input_is_refused(layout, field, value):
    X = sp.eye_array(3, format=layout)
    setattr(X, field, np.array(value, dtype=np.int32))
    with pytest.raises(ValueError, match=f"malformed {layout.upper()}"):
        fit(X)


def test_unusable_values_are_refused():
    with pytest.raises(ValueError, match="row 2, column 1"):
        fit(sp.csc_array([[1, 0], [0, 0], [0, np.inf]]))
    with pytest.raises(ValueError, match="Complex data"):
        fit(sp.csr_array([[1j]]))
    with pytest.raises(ValueError, match="Reshape your data"):
        fit(sp.coo_array([1, 2]))


@pytest.mark.parametrize("n_classes", [2, 4])
def test_signal_in_rare_columns_is_learnt(n_classes):
    X, y = documents(20_000, n_classes=n_classes)
    new, new_y = documents(5000, n_classes=n_classes, seed=1)
    encoder, _ = fit(X, y, "balanced", n_hidden=16)
    encoded = encoder.encode(new)
    assert encoder.width <= 2 * n_classes
    last_class = -1 if n_classes == 2 else n_classes - 1
    held_out = roc_auc_score(new_y == n_classes - 1, encoded[:, last_class])
    assert held_out > 0.85
    # Training rows score as new ones do, so out-of-fold scores are neither flattered nor spoilt.
    own = stored(encoder.model)["held_out"]
    cross_fitted = roc_auc_score(own["codes"] == n_classes - 1, own["scores"][:, -1])
    scores = encoder.model.decision_function(new).reshape(len(new_y), -1)[:, -1]
    assert -0.05 < cross_fitted - roc_auc_score(new_y == n_classes - 1, scores) < 0.01


def test_signal_in_the_signs_of_values_is_learnt():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(12_000, 20))
    columns = rng.integers(2000, size=values.shape)
    y = ((values * rng.normal(size=2000)[columns]).sum(axis=1) > 5).astype(int)
    X = from_columns(columns, 2000, values * np.logspace(-6, 6, 2000)[columns])
    encoder, _ = fit(X[:10_000], y[:10_000], "balanced")
    assert roc_auc_score(y[10_000:], encoder.encode(X[10_000:])[:, -1]) > 0.88


def test_no_row_sees_its_own_label():
    X, _ = documents(4000)
    y = np.random.default_rng(7).integers(2, size=4000)
    encoder, as_new_rows = fit(X, y, "balanced", n_hidden=16)
    assert roc_auc_score(y, as_new_rows[:, 0]) > 0.9
    assert encoder.model.report.selection_scores[0] < 0.54


def test_dense_and_telling_columns_are_kept_as_they_are():
    rng = np.random.default_rng(0)
    X, y = documents(3000)
    dense = rng.normal(size=3000)
    dense[5] = np.nan
    telling, idle = rng.random(3000) < 0.02 + 0.3 * y, rng.random(3000) < 0.1
    X = sp.hstack([X, sp.csr_array(np.column_stack([idle, dense, telling]))])
    _, sample = fit(X, y, "balanced")
    assert_array_equal(sample[:, :2], np.column_stack([dense, telling]))
    assert sample.shape[1] == 4
    assert np.isfinite(sample[:, 2:]).all()


def test_without_labels_the_rest_is_sketched():
    X, y = documents(500)
    encoder, sample = fit(X, y)
    assert encoder.width == 64 + 128
    assert_array_equal(sample, fit(X, 1 - y)[1])
    frequent = np.sort(np.argsort(-(X.copy() != 0).sum(axis=0), kind="stable")[:64])
    assert_array_equal(sample[:, :64], X[:, frequent].toarray())
    each_column = encoder.encode(sp.eye_array(10_000))
    assert ((each_column != 0).sum(axis=1) == 1).all()
    assert (each_column[:, 64:] > 0).sum(axis=0).min() > 15
    assert (each_column[:, 64:] < 0).sum(axis=0).min() > 15


@both_ways
def test_whole_weights_equal_repeated_rows(method):
    X, y = documents(400, 1000)
    weight, folds = np.random.default_rng(1).integers(1, 4, size=400), np.arange(400) % 5
    rows = np.repeat(np.arange(400), weight)
    weighted, _ = fit(X, y, method, sample_weight=weight, cv=folds)
    repeated, _ = fit(X[rows], y[rows], method, cv=folds[rows])
    assert_allclose(weighted.encode(X), repeated.encode(X), atol=1e-8)


@both_ways
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_extreme_input_stays_finite(method):
    X, y = documents(200, 1000)
    lone = (np.arange(200) == 0).astype(int)
    for matrix, labels in [(X * 1e307, y), (X * 1e-310, y), (X * 0, y), (X, lone)]:
        encoder, sample = fit(matrix, labels, method=method)
        assert np.isfinite(sample).all()
        assert np.isfinite(encoder.encode(X)).all()
        assert encoder.encode(X[:0]).shape == (0, encoder.width)
    with pytest.raises(ValueError, match="infinity"):
        encoder.model.predict(X[:2] * np.inf)


@both_ways
def test_memory_does_not_grow_with_the_width(method):
    X, y = documents(1000, 2000)
    X = sp.csr_array((X.data, X.indices.astype(np.int64) << 28, X.indptr), shape=(1000, 2**40))
    fit(*documents(100, 2000), method)  # the first fit imports and loads its code
    tracemalloc.start()
    encoder, _ = fit(X, y, method)
    encoded = encoder.encode(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6
    assert method == "elm" or roc_auc_score(y, encoded[:, -1]) > 0.99


@both_ways
def test_a_damaged_encoder_is_refused(method):
    document = stored(fit(*documents(300, 600), method)[0].model)
    section = document["encoder"]
    for edit, message in [
        ({"n_features": 5}, "known holds values that are out of range"),
        ({"n_buckets": 10**9}, "n_buckets is out of range"),
        ({"known": section["known"][::-1]}, "out of order"),
        ({"kept": np.array([600])}, "kept holds values that are out of range"),
        ({"scales": section["scales"] * 0}, "scales holds values that are out of range"),
        ({"by_value": section["by_value"][1:]}, "by_value is float64.*not float64"),
        ({"by_presence": None}, "by_presence is missing"),
    ]:
        assert_refused(document | {"encoder": section | edit}, message)
