import numpy as np
import pytest
import twins

import fastelm


def test_gmean_of_known_cases():
    assert fastelm.gmean([0, 0, 1, 0, 1, 1], [0, 0, 0, 0, 0, 1]) == pytest.approx(0.5774, abs=5e-5)
    assert fastelm.gmean(list("aabbcc"), list("aabacb")) == pytest.approx(0.25 ** (1 / 3))
    assert fastelm.gmean([0, 1, 2], [0, 1, 1]) == 0
    assert fastelm.gmean([0, 0, 1], [0, 7, 1]) == pytest.approx(0.5**0.5)
    assert fastelm.gmean([0, 0, 1], [0, 1, 1], sample_weight=[1, 3, 2]) == pytest.approx(0.5)


def test_gmean_of_many_classes_does_not_underflow():
    truth = np.repeat(np.arange(500), 10)
    predicted = np.where(np.arange(5000) % 10 == 0, truth, (truth + 1) % 500)
    assert fastelm.gmean(truth, predicted) == pytest.approx(0.1)


def test_confusion_matrix():
    truth, predicted = np.random.default_rng(0).integers(0, 4, (2, 100))
    names = np.array(["a", "bb", "c", "d"])
    counts = fastelm.confusion_matrix(names[truth], names[predicted].astype(object))
    assert counts.dtype == np.int64
    np.testing.assert_array_equal(counts, twins.confusion(truth, predicted, 4))


@pytest.mark.parametrize(
    ("truth", "predicted", "message"),
    [
        ([0, 1], [0], "Mismatched lengths"),
        ([], [], "empty"),
        ([1, 1], [1, 0], "only one class"),
        ([0, 1], [0.2, 0.9], "y_pred looks continuous"),
        ([0, 1], ["0", "1"], "one is text"),
        ([0, None], [0, 1], "missing value"),
    ],
)
def test_gmean_refuses(truth, predicted, message):
    with pytest.raises(ValueError, match=message):
        fastelm.gmean(truth, predicted)


@pytest.mark.parametrize("seed", range(30))
def test_folds_are_even_in_every_class_and_in_total(seed):
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.repeat(np.arange(5), rng.integers(1, 70, 5)))
    n_folds = int(rng.integers(2, 13))
    folds = fastelm.stratified_folds(y, n_folds, random_state=seed)
    sizes = np.array([np.bincount(folds[y == code], minlength=n_folds) for code in range(5)])
    assert np.ptp(sizes, axis=1).max() <= 1
    assert np.ptp(sizes.sum(axis=0)) <= 1
    np.testing.assert_array_equal(folds, fastelm.stratified_folds(y, n_folds, random_state=seed))


def test_any_two_rows_share_a_fold_equally_often():
    draws = np.array([fastelm.stratified_folds([0] * 12, 3, random_state=s) for s in range(1500)])
    together = (draws[:, :, None] == draws[:, None, :]).mean(axis=0)[~np.eye(12, dtype=bool)]
    np.testing.assert_allclose(together, 3 / 11, atol=0.045)


def test_grouped_folds_keep_groups_whole_and_spread_the_rare_class():
    rng = np.random.default_rng(0)
    groups = rng.integers(0, 60, 1200)
    y = (groups < 10) & (rng.random(1200) < 0.5)
    folds = fastelm.stratified_folds(y, 5, groups=[f"card {g}" for g in groups], random_state=0)
    assert all(len(set(folds[groups == group])) == 1 for group in range(60))
    assert np.bincount(folds[y]).min() > 0.12 * y.sum()
    assert np.ptp(np.bincount(folds)) < 60
    with pytest.raises(ValueError, match="5 folds from 3 groups"):
        fastelm.stratified_folds(y, 5, groups=groups % 3)
