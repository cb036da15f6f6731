"""Data on which blind nodes lose the signal for some seeds. The worst seed counts."""

import numpy as np
import pytest
from samples import further
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score

import fastelm

each_method = pytest.mark.parametrize("method", ["auto", *further("balanced")])


@pytest.mark.parametrize(
    "options", [{}, *further(dict(method="balanced"), dict(n_hidden=64))], ids=str
)
def test_two_telling_numbers_beside_many_rare_flags(options):
    rng = np.random.default_rng(1)
    flag, class_of_flag = rng.integers(0, 300, 8000), rng.random(120) < 0.15
    y = np.where(flag < 120, class_of_flag[flag % 120], rng.random(8000) < 0.15)
    X = np.column_stack([rng.normal(1.8 * y, size=(2, 8000)).T, flag[:, None] == np.arange(120)])
    for seed in range(3):
        model = fastelm.fit(X[:5000], y[:5000], random_state=seed, **options)
        assert fastelm.gmean(y[5000:], model.predict(X[5000:])) > 0.86


def agreeing_signs(n_rows, n_rare, rng):
    """In the rare class, the first two of 30 columns have the same sign."""
    X, y = rng.normal(size=(n_rows, 30)), rng.permutation(n_rows) < n_rare
    X[:, 1] = np.copysign(X[:, 1], np.where(y, X[:, 0], -X[:, 0]))
    return X, y


@each_method
@pytest.mark.parametrize("size", [(1999, 200), (2000, 200), (10_000, 99), (10_000, 101)], ids=str)
def test_no_cliff_at_2000_rows_or_at_100_rare_rows(method, size):
    for rng in map(np.random.default_rng, range(3)):
        model = fastelm.fit(*agreeing_signs(*size, rng), method=method, random_state=rng)
        X, y = agreeing_signs(2000, 1000, rng)
        assert fastelm.gmean(y, model.predict(X)) > 0.85


@each_method
def test_the_top_of_the_ranking_at_one_row_in_a_thousand(method):
    rng = np.random.default_rng(0)
    y = rng.random(600_000) < 0.001
    X = rng.normal(size=(600_000, 10)) + np.outer(y, np.arange(10) < 4) * 1.5
    train, test = slice(300_000), slice(300_000, None)
    peer = LogisticRegression().fit(X[train], y[train])
    model = fastelm.fit(X[train], y[train], method=method, random_state=0)
    ours, its = (
        average_precision_score(y[test], m.decision_function(X[test])) for m in (model, peer)
    )
    assert ours > its - 0.03


@each_method
def test_two_seeds_agree_on_the_top_of_a_weak_signal(method):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(12_000, 20))
    y = X[:, :5].sum(axis=1) * 0.25 + rng.logistic(size=12_000) > 2
    models = [fastelm.fit(X[:8000], y[:8000], method=method, random_state=s) for s in (0, 1)]
    first, second = (set(np.argsort(m.decision_function(X[8000:]))[-200:]) for m in models)
    assert len(first & second) >= 0.8 * 200
