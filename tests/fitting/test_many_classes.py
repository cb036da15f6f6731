"""With many classes, out-of-fold scores are worked on a few rows at a time."""

import tracemalloc

import numpy as np
import pytest

import fastelm

pytestmark = pytest.mark.filterwarnings("ignore:.*folds have no validation rows")
OPTIONS = dict(method="balanced", n_hidden=16, n_networks=6, random_state=0, n_jobs=1)


def clusters(n_rows, n_classes):
    rng, y = np.random.default_rng(0), np.arange(n_rows) % n_classes
    return 3 * rng.normal(size=(n_classes, 10))[y] + rng.normal(size=(n_rows, 10)), y


def test_a_fit_holds_few_scores_for_each_row_and_class():
    X, y = clusters(6000, 250)
    fastelm.fit(X[:500], y[:500] % 3, **OPTIONS)  # which loads the kernels
    tracemalloc.start()
    fastelm.fit(X, y, alpha=np.geomspace(1e-4, 1, 8), **OPTIONS)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6 * 8 * 6000 * 250


def test_the_number_of_rows_at_a_time_changes_nothing(monkeypatch):
    X, y = clusters(600, 6)
    expected = fastelm.fit(X, y, **OPTIONS)
    monkeypatch.setattr("fastelm._training.threshold.MOST_CELLS", 1000)
    model = fastelm.fit(X, y, **OPTIONS)
    np.testing.assert_allclose(model.report.fold_scores, expected.report.fold_scores)
    np.testing.assert_allclose(model.decision_function(X), expected.decision_function(X), atol=1e-9)
    np.testing.assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-7)
