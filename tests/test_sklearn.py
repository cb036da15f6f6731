"""The scikit-learn estimator: its conformance checks, and the tools that it must work inside."""

import pickle
import subprocess
import sys
from inspect import signature

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from command_line import main
from matplotlib.figure import Figure
from samples import shop_table
from scipy import sparse
from sklearn.calibration import CalibratedClassifierCV, CalibrationDisplay
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.metrics import make_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastelm
from fastelm.sklearn import EnsembleELMClassifier

SMALL = {"n_hidden": 24, "n_networks": 3, "random_state": 0}


def blobs(n_rows=600, seed=0):
    rng = np.random.default_rng(seed)
    y = (rng.random(n_rows) < 0.15).astype(int)
    return rng.normal(size=(n_rows, 4)) + 1.8 * y[:, None], y


def expected_failed_checks(estimator):
    reason = "predict has a threshold of its own, so it isn't the likeliest class."
    return {"check_classifiers_train": reason} if estimator.prior == "observed" else {}


def assert_learnt(estimator):
    X, y = blobs(seed=99)
    assert fastelm.gmean(y, estimator.predict(X)) > 0.85


@pytest.mark.filterwarnings("ignore:.*folds have no validation rows")
@parametrize_with_checks([EnsembleELMClassifier()], expected_failed_checks=expected_failed_checks)
def test_conformance(estimator, check):
    check(estimator)


@pytest.mark.exhaustive
@pytest.mark.filterwarnings("ignore:.*folds have no validation rows")
@parametrize_with_checks(
    [EnsembleELMClassifier(method=m) for m in ("boosted", "balanced")]
    + [EnsembleELMClassifier(prior="decision")],
    expected_failed_checks=expected_failed_checks,
)
def test_conformance_of_other_methods(estimator, check):
    check(estimator)


def test_every_option_of_fit_is_a_parameter_with_the_same_default():
    options = dict(fastelm.fit.__kwdefaults__)
    for name in "groups", "sample_weight":
        assert signature(EnsembleELMClassifier.fit).parameters[name].default is options.pop(name)
    own = dict(updatable="auto", forgetting=1, prior="observed", operating_point=None)
    assert EnsembleELMClassifier().get_params() == options | own


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"method": "stratified", "combine": "mean", "cv": 3},
        {"alpha": [0.1, 1.0], "class_weight": {0: 1, 1: 3}},
        {"alpha": 0},
    ],
)
def test_it_gives_the_results_of_fit(options):
    X, y = blobs()
    rows = {"sample_weight": 1 + np.arange(600) % 3, "groups": np.arange(600) // 5}
    estimator = EnsembleELMClassifier(**SMALL, **options).fit(X, y, **rows)
    model = fastelm.fit(X, y, **SMALL, **options, **rows)
    np.testing.assert_allclose(
        estimator.decision_function(X), model.decision_function(X), atol=1e-6
    )
    np.testing.assert_allclose(estimator.predict_proba(X), model.predict_proba(X), atol=1e-6)
    np.testing.assert_array_equal(estimator.predict(X), model.predict(X))


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table])
def test_tables_with_text_and_gaps_pass_through(table):
    X, y = blobs()
    columns = {"size": np.where(X[:, 0] > 2, np.nan, X[:, 0]), "kind": np.array(["a", "b"])[y]}
    labels = np.array(["fine", "fraud"])[y]
    estimator = EnsembleELMClassifier(**SMALL).fit(table(columns), labels)
    assert estimator.feature_names_in_.tolist() == ["size", "kind"]
    assert estimator.n_features_in_ == 2
    assert estimator.classes_.tolist() == ["fine", "fraud"]
    assert estimator.score(table(dict(reversed(columns.items()))), labels) > 0.98
    with pytest.raises(ValueError, match="'kind'"):
        estimator.predict(table({"size": columns["size"]}))


@pytest.mark.parametrize("unnamed", [np.asarray, pd.DataFrame, sparse.csr_array])
def test_a_refit_without_text_names_forgets_the_old_ones(unnamed):
    X, y = blobs()
    estimator = EnsembleELMClassifier(**SMALL).fit(pd.DataFrame(X, columns=list("abcd")), y)
    assert not hasattr(estimator.fit(unnamed(X), y), "feature_names_in_")
    assert_learnt(estimator)


def test_pipeline():
    scale = make_column_transformer((StandardScaler(), [0, 1]), remainder="passthrough")
    assert_learnt(make_pipeline(scale, EnsembleELMClassifier(**SMALL)).fit(*blobs()))


def test_imbalanced_learn_pipeline():
    from imblearn.over_sampling import SMOTE
    from imblearn.pipeline import make_pipeline

    pipeline = make_pipeline(SMOTE(random_state=0), EnsembleELMClassifier(**SMALL)).fit(*blobs())
    assert len(set(pipeline[-1].model_.report.class_counts)) == 1
    assert_learnt(pipeline)


def test_grid_search_in_worker_processes_equals_a_serial_one():
    def search(n_jobs):
        estimator, grid = EnsembleELMClassifier(**SMALL), {"n_hidden": [2, 24]}
        scoring = make_scorer(fastelm.gmean)
        return GridSearchCV(
            estimator, grid, scoring=scoring, cv=3, n_jobs=n_jobs, error_score="raise"
        ).fit(*blobs())

    parallel, serial = search(2), search(1)
    np.testing.assert_array_equal(
        parallel.cv_results_["mean_test_score"], serial.cv_results_["mean_test_score"]
    )
    assert_learnt(parallel)


def test_calibrated_classifier():
    calibrated = CalibratedClassifierCV(EnsembleELMClassifier(**SMALL), cv=3).fit(*blobs())
    X, y = blobs(seed=99)
    assert np.mean((calibrated.predict_proba(X)[:, 1] - y) ** 2) < y.var() / 2


def test_groups_reach_the_inner_splits_through_metadata_routing():
    X, y = blobs()
    groups = np.arange(600) // 10
    with sklearn.config_context(enable_metadata_routing=True):
        estimator = EnsembleELMClassifier(**SMALL).set_fit_request(groups=True)
        result = cross_validate(
            make_pipeline(estimator),
            X,
            y,
            cv=GroupKFold(3),
            params={"groups": groups},
            return_estimator=True,
            return_indices=True,
            error_score="raise",
        )
    rows, routed = result["indices"]["train"][0], result["estimator"][0][-1].model_.report
    grouped = fastelm.fit(X[rows], y[rows], groups=groups[rows], **SMALL).report
    ungrouped = fastelm.fit(X[rows], y[rows], **SMALL).report
    np.testing.assert_array_equal(routed.fold_scores, grouped.fold_scores)
    assert not np.array_equal(routed.fold_scores, ungrouped.fold_scores)


@pytest.mark.parametrize("start", ["fit", "partial_fit"])
def test_partial_fit_carries_on_as_update_does(start):
    X, y = blobs()
    later, later_y = blobs(seed=1)
    weight = np.linspace(1, 2, 600)
    estimator = EnsembleELMClassifier(method="balanced", forgetting=0.5, **SMALL)
    estimator = getattr(estimator, start)(X, y)
    estimator = pickle.loads(pickle.dumps(estimator))
    estimator.partial_fit(later, later_y, classes=[1, 0], sample_weight=weight)
    estimator.partial_fit(X[y == 0], y[y == 0])
    model = fastelm.fit(X, y, updatable=True, **SMALL)
    model = model.update(later, later_y, sample_weight=weight, forgetting=0.5)
    model = model.update(X[y == 0], y[y == 0], forgetting=0.5)
    np.testing.assert_array_equal(estimator.decision_function(X), model.decision_function(X))
    assert estimator.fit(X, y).model_.report.rows_updated == 0


@pytest.mark.parametrize("n_rows", [200, 8000])
def test_partial_fit_carries_on_from_a_default_fit(n_rows):
    X, y = blobs(n_rows)
    y |= np.abs(X[:, 0] + 1) < 0.02  # a rule, which on many rows leaves no flat network a share
    estimator = EnsembleELMClassifier(forgetting=0.001, random_state=0).fit(X, y)
    assert (len(estimator.model_.networks) == 1) == (n_rows == 8000)
    model = fastelm.fit(X, y, random_state=0)
    np.testing.assert_array_equal(estimator.predict_proba(X), model.predict_proba(X))
    estimator = pickle.loads(pickle.dumps(estimator))
    assert_learnt(estimator.partial_fit(*blobs(seed=1)))
    assert fastelm.gmean(1 - y, estimator.partial_fit(X, 1 - y).predict(X)) > 0.7
    assert estimator.model_.report.rows_updated == 600 + n_rows


def test_the_boosted_method_has_no_partial_fit():
    assert not hasattr(EnsembleELMClassifier(method="boosted"), "partial_fit")


def test_forgetting_follows_a_change():
    X, y = blobs()
    estimator = EnsembleELMClassifier(forgetting=0.01, **SMALL).partial_fit(X, y, classes=[0, 1])
    assert fastelm.gmean(1 - y, estimator.partial_fit(X, 1 - y).predict(X)) > 0.8


@pytest.mark.parametrize(
    ("options", "n_rows"),
    [
        ({"updatable": False}, 600),
        ({"method": "stratified"}, 600),
        ({}, 10_001),
        ({"max_rows": 599}, 600),
    ],
)
def test_partial_fit_after_a_fit_that_kept_nothing_says_what_to_do(options, n_rows):
    X, y = blobs(n_rows)
    estimator = EnsembleELMClassifier(**SMALL, **options).fit(X, y)
    with pytest.raises(ValueError, match="Fit again with updatable=True"):
        estimator.partial_fit(X, y)
    estimator.set_params(updatable=True, alpha=1e-3).fit(X, y).partial_fit(X[:7], y[:7])
    assert estimator.model_.report.rows_updated == 7


def test_a_first_batch_needs_exactly_the_classes():
    X, y = blobs()
    estimator = EnsembleELMClassifier(**SMALL)
    with pytest.raises(ValueError, match=r"first batch has no rows of class 1.*join batches"):
        estimator.partial_fit(X[y == 0], y[y == 0], classes=[0, 1])
    with pytest.raises(ValueError, match="first batch has no rows of class 2"):
        estimator.partial_fit(X, y, classes=[0, 1, 2])
    with pytest.raises(ValueError, match=r"classes is \[0, 1\], but .* had \[0, 1, 2\]"):
        estimator.partial_fit(X, np.arange(600) % 3, classes=[0, 1])
    with pytest.raises(NotFittedError):
        estimator.predict(X)


def test_a_refused_batch_leaves_the_model_as_it_was():
    X, y = blobs()
    estimator = EnsembleELMClassifier(**SMALL).partial_fit(X, y)
    model = estimator.model_
    with pytest.raises(ValueError, match=r"classes is \[0, 1, 2\]"):
        estimator.partial_fit(X, y, classes=[0, 1, 2])
    with pytest.raises(ValueError, match="y holds 2"):
        estimator.partial_fit(X, y + 1)
    assert estimator.model_ is model


@pytest.mark.parametrize("options", [{"forgetting": 0}, {"updatable": "yes"}, {"n_hidden": 0}])
def test_a_bad_parameter_is_named_at_fit(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} must be"):
        EnsembleELMClassifier(**options).fit(*blobs())


def test_the_core_imports_no_optional_library():
    code = (
        "import sys, numpy as np, fastelm\n"
        "X = np.random.default_rng(0).normal(size=(100, 3))\n"
        "fastelm.fit(X, X[:, 0] > 0).predict(X)\n"
        "print([name for name in ('sklearn', 'pandas', 'matplotlib') if name in sys.modules])"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=300)
    assert done.stdout.strip() == "[]", done.stderr


def test_without_scikit_learn_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn.base", None)
    monkeypatch.delitem(sys.modules, "fastelm.sklearn")
    with pytest.raises(ImportError, match=r"scikit-learn.*\[sklearn\]"):
        __import__("fastelm.sklearn")


def test_prior_and_operating_point():
    (X, y), (new, truth) = blobs(3000), blobs(3000, seed=1)
    estimator = EnsembleELMClassifier(
        prior="observed", operating_point={"flag_rate": 0.05}, **SMALL
    )
    estimator = sklearn.clone(estimator).fit(X, y)
    assert estimator.predict_proba(new)[:, 1].mean() == pytest.approx(truth.mean(), abs=0.01)
    assert estimator.predict(new).mean() == pytest.approx(0.05, abs=0.015)
    for bad, message in (
        (dict(prior="true"), "prior"),
        (dict(operating_point=0.9), "must be a dict"),
    ):
        with pytest.raises(ValueError, match=message):
            EnsembleELMClassifier(**bad).fit(X, y)


def test_feature_importances_are_in_the_order_of_the_columns():
    X, y = blobs()
    X[:, 1:3] = X[::-1, 1:3]
    assert not hasattr(EnsembleELMClassifier(), "feature_importances_")
    for rows in X, pd.DataFrame(X, columns=list("dcba")), sparse.csr_array(X):
        shares = EnsembleELMClassifier(**SMALL).fit(rows, y).feature_importances_
        assert shares.sum() == pytest.approx(1) and min(shares[[0, 3]]) > 3 * max(shares[1:3])


@pytest.mark.filterwarnings("ignore::fastelm.DriftWarning")  # the tools make up rows
def test_a_loaded_model_works_in_the_inspection_tools(tmp_path):
    X, y = shop_table(1500)
    fastelm.fit(X, y, random_state=0).at_operating_point(recall=0.8).save(tmp_path / "model")
    model, (X, y) = fastelm.load(tmp_path / "model"), shop_table(1000, seed=1)
    estimator = EnsembleELMClassifier.from_model(model, prior="observed")
    np.testing.assert_array_equal(estimator.predict(X), model.predict(X))
    assert list(estimator.feature_names_in_) == list(X)
    assert sklearn.clone(estimator).operating_point == {"recall": 0.8, "positive": 1}

    drops = permutation_importance(estimator, X, y, scoring="roc_auc", n_repeats=1, random_state=0)
    assert drops.importances_mean[:3].min() > 0.02 > drops.importances_mean[3]
    effect = partial_dependence(estimator, X, ["amount"], percentiles=(0, 1), grid_resolution=5)
    assert effect.average[0, -1] > effect.average[0, 0] + 0.4
    assert (
        partial_dependence(estimator, X, ["shop"], categorical_features=["shop"]).average.size == 12
    )
    shown = CalibrationDisplay.from_estimator(estimator, X, y, n_bins=2, ax=Figure().subplots())
    np.testing.assert_allclose(shown.prob_true, shown.prob_pred, atol=0.05)

    moved = EnsembleELMClassifier.from_model(model, operating_point={"flag_rate": 0.1})
    np.testing.assert_array_equal(
        moved.predict(X), model.at_operating_point(flag_rate=0.1).predict(X)
    )
    assert moved.predict(X).sum() < estimator.predict(X).sum()
    with pytest.raises(TypeError, match=r"fastelm\.load"):
        EnsembleELMClassifier.from_model("model")


def test_labels_from_a_csv_can_be_respelt(tmp_path):
    X, y = shop_table(600)
    X.assign(y=y).to_csv(tmp_path / "a.csv", index=False)
    assert main(["fit", f"{tmp_path}/a.csv", "--nodes", "40", "-o", f"{tmp_path}/model"]) == 0
    model = fastelm.load(tmp_path / "model")
    with pytest.warns(UserWarning, match="give classes="):
        EnsembleELMClassifier.from_model(model)
    estimator = EnsembleELMClassifier.from_model(model, classes=[0, 1])
    assert pickle.loads(pickle.dumps(estimator)).score(X, y) == np.mean(
        model.predict(X) == y.astype(str)
    )
    with pytest.raises(ValueError, match="must spell the model's"):
        EnsembleELMClassifier.from_model(model, classes=[1, 2])
