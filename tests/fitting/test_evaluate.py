import json

import numpy as np
import pytest
from samples import blobs, pairs
from sklearn import metrics
from sklearn.model_selection import PredefinedSplit, TimeSeriesSplit

import fastelm

SMALL = dict(n_hidden=12, n_networks=3, random_state=0)


@pytest.mark.parametrize("method", ["balanced", "stratified"])
@pytest.mark.parametrize("cv", [3, TimeSeriesSplit(2)])
def test_equals_fitting_on_training_rows_and_scoring_by_hand(method, cv):
    X, y = blobs(separation=1.5)
    weight = np.random.default_rng(0).uniform(0.5, 2, 200)
    folds = fastelm.stratified_folds(y, 3, random_state=0)
    options = dict(SMALL, method=method, cv=cv)
    result = fastelm.evaluate(X, y, outer_cv=folds, sample_weight=weight, **options)
    rows, confusion = [], 0
    for (train, test), seed in zip(pairs(folds), result.seeds, strict=True):
        options["random_state"] = seed
        model = fastelm.fit(X[train], y[train], sample_weight=weight[train], **options)
        scores, predicted = model.decision_function(X[test]), model.predict(X[test])
        np.testing.assert_array_equal(result.predictions["score"][test], scores)
        truth, by = y[test], dict(sample_weight=weight[test])
        confusion += metrics.confusion_matrix(truth, predicted, **by)
        rows.append(
            [
                fastelm.gmean(truth, predicted, **by),
                metrics.balanced_accuracy_score(truth, predicted, **by),
                metrics.roc_auc_score(truth, scores, **by),
                metrics.average_precision_score(truth, scores, **by),
                *metrics.recall_score(truth, predicted, average=None, **by),
            ]
        )
    means = [result.gmean, result.balanced_accuracy, result.roc_auc, result.average_precision]
    np.testing.assert_allclose([*means, *result.recall], np.mean(rows, axis=0))
    np.testing.assert_allclose(result.gmean_std, np.std(rows, axis=0)[0])
    np.testing.assert_allclose(result.confusion_matrix, confusion)


def test_coin_flips_score_as_chance():
    rng = np.random.default_rng(0)
    result = fastelm.evaluate(rng.normal(size=(1500, 8)), rng.random(1500) < 0.3, random_state=0)
    assert result.gmean == pytest.approx(0.5, abs=0.05)
    assert result.roc_auc == pytest.approx(0.5, abs=0.05)


def test_methods_are_compared_on_the_same_splits():
    X, y = blobs((100, 50, 30))
    comparison = fastelm.evaluate(X, y, 3, 2, method=["elm", "balanced"], **SMALL)
    assert list(comparison) == ["elm", "balanced"]
    for method, result in comparison.items():
        alone = fastelm.evaluate(X, y, 3, 2, method=method, **SMALL)
        np.testing.assert_array_equal(result.gmeans, alone.gmeans)
        assert result.confusion_matrix.sum(axis=1).tolist() == [200, 100, 60]
        assert sorted(result.gmeans[:3]) != sorted(result.gmeans[3:])
        assert f"{100 * result.gmean:.1f}" in str(comparison)
    assert json.loads(json.dumps(comparison.to_dict()))["elm"]["classes"] == [0, 1, 2]


def test_time_ordered_outer_splits_train_on_the_past_alone():
    X, y = blobs()
    result = fastelm.evaluate(X, y, outer_cv=TimeSeriesSplit(3), **SMALL)
    assert result.predictions["row"].tolist() == list(range(50, 200))
    for end, seed in zip((50, 100, 150), result.seeds, strict=True):
        model = fastelm.fit(X[:end], y[:end], **SMALL | {"random_state": seed})
        expected = model.decision_function(X[end : end + 50])
        np.testing.assert_allclose(result.predictions["score"][end - 50 : end], expected)


def test_test_sets_without_a_class():
    with pytest.warns(UserWarning, match="2 of 5 test sets lack a class"):
        result = fastelm.evaluate(*blobs((60, 3), separation=12), **SMALL)
    assert result.gmean == np.nanmean(result.gmeans) > 0.9
    assert result.to_dict()["gmeans"].count(None) == 2
    with pytest.warns(UserWarning, match="Class 2 is in no test set"):
        result = fastelm.evaluate(*blobs((60, 30, 1)), **SMALL)
    assert np.isnan(result.gmean)
    assert result.recall[0] > 0.5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(outer_cv=1), "outer_cv must be from 2"),
        (dict(cv=PredefinedSplit(np.arange(200) % 3)), "outer split 0: The splitter in cv"),
        (dict(n_repeats=0), "n_repeats must be from 1"),
        (dict(method=[]), "at least one method"),
        (dict(nodes=5), "unexpected keyword argument 'nodes'"),
        (dict(outer_cv=[([0, 1], [1])]), "Fold 0 of outer_cv has overlapping sides"),
    ],
)
def test_refuses(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fastelm.evaluate(*blobs(), **options)
