"""pandas inputs with the same index labels in different orders are never paired by position."""

import numpy as np
import pandas as pd
import pytest
from samples import blobs, small

import fastelm
from fastelm.sklearn import EnsembleELMClassifier, EnsembleELMRegressor

X, Y = blobs()
X, Y = pd.DataFrame(X, columns=list("abcd")), pd.Series(Y)
TAGS, FOLDS, SORTED = X[["a", "b"]] > 0, pd.Series(np.arange(200) % 3), X.sort_values("c")
SMALL = small("balanced") | {"updatable": True}
REFUSAL = "same index in different orders.*loc.*to_numpy"


@pytest.mark.parametrize("name", ["y", "sample_weight", "groups", "cv"])
@pytest.mark.parametrize("call", [fastelm.fit, fastelm.fit_regressor, fastelm.evaluate])
def test_fits_name_the_input_that_is_out_of_order(call, name):
    arguments = {"y": Y} | {name: (Y if name == "y" else FOLDS)[::-1]}
    with pytest.raises(ValueError, match=f"X and {name} have the {REFUSAL}"):
        call(X, **arguments)


def test_every_method_that_takes_labels_refuses():
    classifier, labels = (fastelm.fit(X, y, **SMALL) for y in (Y, TAGS))
    regressor = fastelm.fit_regressor(X, X.a, **SMALL)
    estimators = EnsembleELMClassifier.from_model(classifier), EnsembleELMRegressor(**SMALL)
    calls = [(classifier.recalibrate, Y), (labels.recalibrate, TAGS)]
    for model, y in (classifier, Y), (labels, TAGS), (regressor, X.a):
        calls += [(model.assess, y), (model.update, y)]
        with pytest.raises(ValueError, match=f"X and by have the {REFUSAL}"):
            model.assess(X, y, by=FOLDS[::-1])
    for own in estimators:
        calls += [
            (own.fit(X, Y).score, Y),
            (own.fit, Y.to_frame()),
            (own.partial_fit, Y.to_frame()),
        ]
    for call, y in [*calls, (lambda *rows: fastelm.plot.roc(classifier, *rows), Y)]:
        with pytest.raises(ValueError, match=f"X and y have the {REFUSAL}"):
            call(SORTED, y)


def test_inputs_are_compared_with_each_other_too():
    for call in (
        lambda: fastelm.gmean(Y, Y[::-1]),
        lambda: fastelm.confusion_matrix(Y.to_numpy(), Y, sample_weight=FOLDS[::-1]),
        lambda: fastelm.stratified_folds(Y, 2, groups=FOLDS[::-1]),
        lambda: fastelm.evaluate(X.to_numpy(), Y, FOLDS[::-1]),
    ):
        with pytest.raises(ValueError, match=REFUSAL):
            call()


@pytest.mark.parametrize(
    "index",
    [
        pd.Index([f"r{row}" for row in range(200)]),
        pd.MultiIndex.from_arrays([np.arange(200) // 7, np.arange(200) % 7]),
        pd.date_range("2020", periods=200),
        pd.Index(np.arange(200) // 2),
    ],
)
def test_any_kind_of_index(index):
    y = Y.set_axis(index)
    assert fastelm.gmean(y, y.copy()) == fastelm.gmean(y, Y.set_axis(Y.index + 500)) == 1
    with pytest.raises(ValueError, match=REFUSAL):
        fastelm.gmean(y, y[::-1])


def test_the_advice_works_and_an_index_of_another_type_is_no_fault():
    expected = fastelm.fit(SORTED, Y.to_numpy()[SORTED.index], **SMALL).predict(X)
    aligned = Y.loc[SORTED.index]
    for y in aligned, aligned.set_axis(aligned.index.astype("Int64")):
        assert (fastelm.fit(SORTED, y, **SMALL).predict(X) == expected).all()
