"""The regressor, the transformer, and the classifier on several labels."""

import pickle

import numpy as np
import pandas as pd
import pytest
from samples import curves, shop_table, small, tags
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import fastelm
from fastelm.sklearn import ELMTransformer, EnsembleELMClassifier, EnsembleELMRegressor

X, Y = curves()


@estimator_checks.parametrize_with_checks([EnsembleELMRegressor(), ELMTransformer()])
def test_conformance(estimator, check):
    check(estimator)


@pytest.mark.exhaustive
@pytest.mark.filterwarnings("ignore:Out of fold")
@estimator_checks.parametrize_with_checks(
    [EnsembleELMRegressor(method=m) for m in ("elm", "balanced")]
)
def test_conformance_of_other_methods(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "name",
    [
        "set_output_transform_pandas",
        "global_output_transform_pandas",
        "set_output_transform_polars",
        "transformer_get_feature_names_out",
        "transformer_get_feature_names_out_pandas",
        "get_feature_names_out_error",
    ],
)
def test_the_transformers_output_checks(name):
    getattr(estimator_checks, f"check_{name}")("ELMTransformer", ELMTransformer(n_hidden=5))


def test_the_transformer_reads_tables_and_never_y():
    table, y = shop_table(300)
    table.index += 1000
    transformer = ELMTransformer(n_hidden=7, random_state=0).set_output(transform="pandas")
    H = transformer.fit_transform(table, y)
    assert list(H) == [f"elmtransformer{n}" for n in range(7)] and H.index.equals(table.index)
    pd.testing.assert_frame_equal(transformer.fit(table).transform(table), H)
    content = pickle.dumps(transformer)
    assert b"fastelm._" not in content
    pd.testing.assert_frame_equal(pickle.loads(content).transform(table), H)
    pipeline = make_pipeline(ELMTransformer(random_state=0), RidgeCV())
    assert cross_val_score(pipeline, X, Y[:, 0], cv=2).mean() > 0.8


def test_the_transformer_tells_many_levels_apart_or_warns():
    def distinct_rows(n_levels):
        table = pd.DataFrame({"level": (np.arange(3 * n_levels) % n_levels).astype(str)})
        return len(np.unique(ELMTransformer(random_state=0).fit_transform(table).round(9), axis=0))

    assert distinct_rows(150) == 150
    with pytest.warns(UserWarning, match="'level' has too many levels"):
        distinct_rows(700)


def test_the_regressor_is_fit_regressor_and_learns_in_batches():
    options = dict(fastelm.fit_regressor.__kwdefaults__, updatable="auto", forgetting=1.0)
    del options["groups"], options["sample_weight"]
    assert EnsembleELMRegressor().get_params() == options
    model = fastelm.fit_regressor(X[:150], Y[:150], updatable=True, **small("balanced"))
    estimator = EnsembleELMRegressor(**small("balanced")).partial_fit(X[:150], Y[:150])
    for own in estimator, EnsembleELMRegressor.from_model(model):
        expected = model.update(X[150:], Y[150:]).predict(X)
        np.testing.assert_array_equal(own.partial_fit(X[150:], Y[150:]).predict(X), expected)
    content = pickle.dumps(EnsembleELMRegressor(random_state=0).fit(X[:150], Y[:150]))
    assert b"fastelm._" not in content and b"fastelm.sklearn._" not in content
    assert pickle.loads(content).partial_fit(X[150:], Y[150:]).score(*curves(seed=1)) > 0.85
    assert not hasattr(EnsembleELMRegressor(method="elm"), "partial_fit")


def test_the_classifier_takes_several_labels():
    rows, labels = tags()
    estimator = EnsembleELMClassifier(operating_point={"recall": 0.9}, **small("balanced"))
    model = fastelm.fit(rows, labels, updatable=True, **small("balanced"))
    expected = model.at_operating_point(recall=0.9).predict_proba(rows)
    np.testing.assert_array_equal(estimator.fit(rows, labels).predict_proba(rows), expected)
    wrapped = EnsembleELMClassifier.from_model(model).partial_fit(rows, labels)
    assert wrapped.classes_.tolist() == [0, 1, 2] and wrapped.feature_importances_.argmin() == 3
    moved = EnsembleELMClassifier.from_model(model.at_operating_point(flag_rate={0: 0.1}))
    assert moved.operating_point == {"flag_rate": {0: 0.1}}


@pytest.mark.parametrize("estimator", [EnsembleELMClassifier, EnsembleELMRegressor])
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_a_warning_points_at_the_users_line(estimator, method):
    table = pd.DataFrame({"x": np.sin(np.arange(200)), "id": [f"u{row}" for row in range(200)]})
    with pytest.warns(UserWarning, match="'id'") as caught:
        getattr(estimator(n_hidden=8), method)(table, table["x"] > 0)
    assert {warning.filename for warning in caught} == {__file__}
