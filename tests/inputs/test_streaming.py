"""Input larger than memory is read a block at a time."""

import tracemalloc

import numpy as np
import pytest
from model_files import stored
from samples import blobs, further

import fastelm


@pytest.mark.parametrize("method", ["balanced", *further("stratified")])
def test_a_memory_map_is_never_copied(method, tmp_path):
    X, y = blobs((190_000, 10_000), 100, separation=4)
    np.save(tmp_path / "X.npy", X.astype(np.float32))
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    options = dict(method=method, n_hidden=100, n_networks=1, cv=2, random_state=0, n_jobs=1)
    options["max_rows"] = 2_000
    fastelm.evaluate(mapped[:4000], y[:4000], 2, **options)  # compiling allocates too
    tracemalloc.start()
    try:
        model = fastelm.fit(mapped, y, **options)
        predicted = model.predict(mapped, n_jobs=1)
        result = fastelm.evaluate(mapped, y, 2, **options)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 0.7 * mapped.nbytes
    assert result.confusion_matrix.sum() == 200_000
    np.testing.assert_array_equal(
        predicted, fastelm.fit(np.array(mapped), y, **options).predict(mapped)
    )


@pytest.mark.parametrize("method", ["auto", "balanced"])
def test_the_sample_keeps_rare_classes_whole_and_the_prevalence_right(method):
    X, y = blobs((19_800, 200))
    order = np.argsort(X[:, 1])  # the first rows would be a badly biased sample
    model = fastelm.fit(X[order], y[order], method=method, max_rows=1000, random_state=0)
    assert model.report.rows_used == 1000
    assert np.count_nonzero(stored(model)["held_out"]["codes"]) == 200
    assert model.predict_proba(X, prior="observed")[:, 1].mean() == pytest.approx(0.01, abs=0.003)


@pytest.mark.parametrize("method", ["auto", "balanced"])
def test_the_sample_keeps_the_rows_that_carry_the_weight(method):
    X, y = blobs((50_000, 50_000), separation=4)
    weight = np.where(np.arange(100_000) < 100, 1, 1e-6)
    model = fastelm.fit(X, y, sample_weight=weight, method=method, max_rows=1000, random_state=0)
    assert model.report.rows_used <= 1000
    effective_rows = 1 / np.sum(stored(model)["held_out"]["weight"] ** 2)
    assert effective_rows == pytest.approx(100, rel=0.01)


def test_a_regressor_streams_too(tmp_path):
    X = np.lib.format.open_memmap(tmp_path / "X.npy", "w+", np.float32, (150_000, 100))
    X[:] = np.random.default_rng(0).random(X.shape, np.float32)
    y, options = X[:, 0] - X[:, 1], dict(method="elm", n_hidden=120, cv=2, max_rows=2_000, n_jobs=1)
    fastelm.fit_regressor(X[:4000], y[:4000], **options).assess(X[:9], y[:9])
    tracemalloc.start()
    try:
        model = fastelm.fit_regressor(X, y, random_state=0, **options)
        result, peak = model.assess(X, y, n_jobs=1), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 0.7 * X.nbytes
    assert result.n_rows == model.report.rows_used == 150_000 and result.r2 > 0.5
