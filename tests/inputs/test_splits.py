"""Every form of cv, groups and weights."""

import numpy as np
import pandas as pd
import pytest
from samples import blobs, further, pairs, small
from sklearn.model_selection import (
    GroupKFold,
    GroupShuffleSplit,
    KFold,
    PredefinedSplit,
    TimeSeriesSplit,
)

import fastelm

X, Y = blobs(separation=1.5)
FOLDS = fastelm.stratified_folds(Y, 4, random_state=0)
ROWS = np.arange(200)
SMALL = dict(n_hidden=12, n_networks=3, random_state=0)
METHODS = ["auto", "boosted", "balanced", "stratified", "kfold"]


def assert_same_model(first, second, data=X):
    np.testing.assert_allclose(first.report.fold_scores, second.report.fold_scores, atol=1e-9)
    for prior in ("decision", "observed"):
        np.testing.assert_allclose(
            first.predict_proba(data, prior=prior),
            second.predict_proba(data, prior=prior),
            atol=1e-5,
        )


def test_every_form_of_one_split_gives_one_model():
    expected = fastelm.fit(X, Y, cv=FOLDS, **SMALL)
    masks = [(k != FOLDS, k == FOLDS) for k in range(4)]
    forms = [FOLDS.tolist(), FOLDS * 10 + 3, pairs(FOLDS), iter(pairs(FOLDS)), masks]
    for cv in [*forms, PredefinedSplit(FOLDS)]:
        assert_same_model(fastelm.fit(X, Y, cv=cv, **SMALL), expected)


@pytest.mark.parametrize(
    ("cv", "message"),
    [
        (1, "cv must be from 2 to 10,000"),
        (201, "201 folds from 200 rows"),
        (2.5, "cv must be a whole number"),
        ("five", "cv must be a fold count"),
        ([], "number of splits"),
        (FOLDS[1:], "cv has 199 values"),
        (Y, "Fold 0 of cv has no training rows of class 0"),
        ([pairs(FOLDS)[0], (ROWS, [])], "Fold 1 of cv is empty"),
        (
            [pairs(FOLDS)[0], (ROWS[:120], ROWS[100:])],
            "Fold 1 of cv has overlapping sides: row 100",
        ),
        ([(ROWS[Y == 0], ROWS[Y == 1])], "Fold 0 of cv has no training rows of class 1"),
        ([(ROWS[:100], [200])], "Fold 0 of cv has validation rows outside"),
        ([(ROWS[:100], [-1])], "Fold 0 of cv has validation rows outside"),
        ([(ROWS[:100] // 2, ROWS[100:])], "Fold 0 of cv repeats a training row"),
        ([(ROWS[:100] / 1, ROWS[100:])], "row numbers"),
        ([(ROWS,)], "must be a pair"),
    ],
)
def test_a_bad_split_is_named(cv, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fastelm.fit(X, Y, cv=cv)


def test_a_splitter_is_asked_once():
    class Restless:
        calls = 0

        def split(self, X, y, groups):
            self.calls += 1
            return KFold(4, shuffle=True, random_state=self.calls).split(X)

    splitter = Restless()
    model = fastelm.fit(X, Y, cv=splitter, **SMALL)
    assert splitter.calls == 1
    assert_same_model(model, fastelm.fit(X, Y, cv=KFold(4, shuffle=True, random_state=1), **SMALL))


def test_time_ordered_splits_never_train_on_the_future():
    flipped = np.where(ROWS >= 150, 1 - Y, Y)
    options = dict(method="elm", class_weight="balanced", cv=TimeSeriesSplit(3), **SMALL)
    before, after = (fastelm.fit(X, y, **options).report.fold_scores for y in (Y, flipped))
    np.testing.assert_array_equal(before[:, :2], after[:, :2])
    assert (before[:, 2] != after[:, 2]).all()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("counts", [(160, 40), (100, 60, 40)])
def test_integer_weights_equal_repeated_rows(method, counts):
    data, y = blobs(counts, separation=1.5)
    times = np.random.default_rng(0).integers(0, 4, 200)
    data[times == 0] *= 1000  # a removed row mustn't reach the scaling
    rows = np.random.default_rng(1).permutation(np.repeat(ROWS, times))
    options = dict(method=method, random_state=0, n_hidden=12 if method in METHODS[3:] else None)
    weighted = fastelm.fit(data, y, sample_weight=times, cv=FOLDS, **options)
    assert_same_model(weighted, fastelm.fit(data[rows], y[rows], cv=FOLDS[rows], **options))
    for scale in (1e-80, 1e80):
        scaled = fastelm.fit(data, y, sample_weight=times * scale, cv=FOLDS, **options)
        assert_same_model(weighted, scaled)


@pytest.mark.parametrize("method", METHODS)
def test_zero_weight_removes_a_row_from_generated_folds_and_classes(method):
    kept = ROWS % 5 > 0
    masked = fastelm.fit(X, np.where(kept, Y, 9), sample_weight=kept, cv=3, **small(method))
    assert masked.classes.tolist() == [0, 1]
    assert_same_model(masked, fastelm.fit(X[kept], Y[kept], cv=3, **small(method)))


@pytest.mark.parametrize("method", ["balanced", "elm"])
def test_class_weight_moves_the_decision(method):
    flagged = [
        fastelm.fit(X, Y, method=method, class_weight={1: weight}, **SMALL).predict(X).mean()
        for weight in (0.2, 4, 80)
    ]
    assert flagged[0] + 0.1 < flagged[1] < flagged[2] - 0.1


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("positives", [1, *further(2, 3)])
def test_a_tiny_class_stays_in_training_with_a_warning(method, positives):
    data, y = blobs((40, positives), separation=15)
    for seed in range(8):
        with pytest.warns(UserWarning, match="no validation rows of class 1"):
            model = fastelm.fit(data, y, method=method, cv=10, random_state=seed)
        assert model.predict(data[y == 1]).all()


def test_groups_stop_a_model_from_recognising_the_card():
    rng = np.random.default_rng(0)
    cards = np.repeat(np.arange(80), 6)
    data = rng.normal(size=(80, 6))[cards] + rng.normal(0, 0.01, (480, 6))
    y = (rng.random(80) < 0.4)[cards]
    options = dict(method="elm", n_hidden=100, alpha=1e-7, random_state=0)
    assert fastelm.fit(data, y, **options).report.selection_scores[0] > 0.9
    assert fastelm.evaluate(data, y, **options).gmean > 0.9
    for cv in (4, GroupKFold(4)):
        assert fastelm.fit(data, y, groups=cards, cv=cv, **options).report.selection_scores[0] < 0.7
        assert fastelm.evaluate(data, y, cv, groups=cards, cv=cv, **options).gmean < 0.7
    with pytest.raises(ValueError, match=r"Fold 0 of cv has group \d+ on both sides"):
        fastelm.fit(data, y, groups=cards, cv=KFold(4, shuffle=True, random_state=0))


def test_a_class_inside_one_group_stays_in_training():
    data, y = blobs((90, 10), separation=10)
    with pytest.warns(UserWarning, match="no validation rows of class 1"):
        model = fastelm.fit(data, y, groups=np.where(y == 1, 0, np.arange(100) % 9), **SMALL)
    assert model.predict(data[y == 1]).all()


@pytest.mark.parametrize("combine", ["best", "weighted"])
def test_selection_ranks_candidates_that_all_score_zero(combine):
    data, y = blobs((150, 100, 10), separation=3)
    data[y == 2] = np.median(data[y == 0], axis=0)
    options = dict(method="stratified", n_hidden=2, combine=combine, random_state=3)
    model = fastelm.fit(data, y, **options)
    first = fastelm.fit(data, y, n_networks=1, **options)
    assert not model.report.selection_scores.any()
    assert (model.predict(data) == y).mean() > (first.predict(data) == y).mean() + 0.03


@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
@pytest.mark.parametrize(
    "cv",
    [GroupShuffleSplit(3, random_state=0), TimeSeriesSplit(4), np.repeat([-1, 0], [1000, 500])],
)
def test_label_informed_encodings_do_not_leak_through_a_group(cv):
    rng, cards = np.random.default_rng(0), np.repeat(np.arange(300), 10)
    y = (rng.random(300) < 0.3)[cards]
    table = pd.DataFrame({"x": rng.normal(size=3000) + 1.5 * y, "card": cards.astype(str)})
    groups = None if isinstance(cv, TimeSeriesSplit) else cards[:1500]
    model = fastelm.fit(table[:1500], y[:1500], cv=cv, groups=groups, random_state=0)
    assert model.report.selection_scores.max() < 0.8
    assert fastelm.gmean(y[1500:], model.predict(table[1500:])) > 0.68


def test_a_split_whose_validation_rows_weigh_nothing_is_refused():
    with pytest.raises(ValueError, match="Every validation row of cv has a weight of 0"):
        fastelm.fit(X, Y, cv=[(ROWS[60:], ROWS[:60])], sample_weight=ROWS >= 60)
