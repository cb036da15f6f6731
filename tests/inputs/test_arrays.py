"""Dense input: arrays, memory maps and lists."""

import tracemalloc
from decimal import Decimal

import numpy as np
import pytest
from encoders import fit
from numpy.testing import assert_array_equal
from processes import run

import fastelm

VALUES = np.arange(21.0).reshape(7, 3)


@pytest.mark.parametrize(
    "X",
    [
        VALUES.tolist(),
        np.asfortranarray(VALUES),
        np.repeat(VALUES, 2, axis=1)[:, ::2],
        np.broadcast_to(VALUES, VALUES.shape),
        VALUES.view(np.matrix),
        *(VALUES.astype(t) for t in (">f8", ">i2", "u1", "f2", "f4", np.longdouble, object)),
    ],
)
def test_every_layout_gives_the_same_numbers(X):
    encoder, sample = fit(X)
    assert_array_equal(sample, VALUES)
    assert encoder.model.n_features == 3
    with pytest.raises(ValueError, match=r"X has 2 features, but \w+ is expecting 3 features"):
        encoder.encode(VALUES[:, :2])


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_floats_are_scored_without_a_copy_of_them_all(dtype):
    X = np.random.default_rng(0).random((400_000, 20), dtype)
    model = fit(X[:500])[0].model
    model.predict(X[:20_000], n_jobs=1)
    tracemalloc.start()
    model.predict(X, n_jobs=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 2


def test_none_and_masked_cells_are_missing():
    expected = [[1, np.nan], [2.5, 1]]
    masked = np.ma.masked_invalid([[1, np.inf], [2.5, 1]])
    assert_array_equal(fit([[1, None], [Decimal("2.5"), True]])[1], expected)
    assert_array_equal(fit(masked)[1], expected)
    assert_array_equal(fit(masked.astype(object))[1], expected)
    assert masked.data[0, 1] == np.inf


@pytest.mark.parametrize(
    ("X", "error", "message"),
    [
        ([1.0, 2.0], ValueError, "Reshape your data"),
        (np.zeros((2, 2, 2)), ValueError, "must be 2-D"),
        (np.zeros((3, 0)), ValueError, r"0 feature\(s\) \(shape=\(3, 0\)\)"),
        ([[1, 2], [3]], ValueError, "row 1 has 1 values, but row 0 has 2"),
        ([[1j]], ValueError, "Complex data not supported"),
        ([[1, 2], [3, "4"]], ValueError, "'4', at row 1, column 1.*Arrow table"),
        (np.array([["1"]]), ValueError, "holds text.*Arrow table"),
        ([[1, {}]], TypeError, "dict at row 0, column 1.*argument must be .* string.* number"),
        ([[10**400]], ValueError, "too large"),
        (np.zeros((1, 1), "M8[s]"), TypeError, "datetime64"),
        ("data.csv", TypeError, "not str"),
        (None, TypeError, "not NoneType"),
        ([[0, 1], [np.inf, 0]], ValueError, "inf.*row 1, column 0"),
    ],
)
def test_bad_input_names_its_cause(X, error, message):
    with pytest.raises(error, match=message):
        fastelm.fit(X, [0, 1])


def test_a_memory_map_is_scanned_in_blocks(tmp_path):
    X = np.memmap(tmp_path / "X", dtype=">f4", mode="w+", shape=(1_000_000, 10))
    X[999_998, 7] = np.inf
    fit, y = fastelm.fit, np.arange(len(X)) % 2 == 0
    tracemalloc.start()
    with pytest.raises(ValueError, match="row 999998, column 7"):
        fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 2


def test_arrays_import_no_table_library(tmp_path):
    script = """
        fastelm.fit(X, y, method="elm").predict(X.tolist())
        print({"narwhals", "pandas", "polars", "pyarrow"}.isdisjoint(sys.modules))
    """
    assert run(tmp_path, script) == ["True"]
