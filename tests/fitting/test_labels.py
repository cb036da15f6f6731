"""Several labels a row."""

import pickle

import numpy as np
import pandas as pd
import pytest
import twins
from samples import further, pairs, small, tags
from sklearn.model_selection import StratifiedKFold

import fastelm
from fastelm.kernels import projection

(X, Y), (NEW, TRUTH) = tags(), tags(2000, seed=1)
NAMED = pd.DataFrame(Y, columns=[*"abc"])
FOLDS = np.arange(400) % 4
IN_TIME = [(np.arange(stop), np.arange(stop, stop + 100)) for stop in (200, 300)]


@pytest.fixture(scope="module")
def model():
    return fastelm.fit(X, NAMED, n_hidden=32, updatable=True, random_state=0)


def test_by_default_each_label_gets_the_model_that_it_would_alone():
    joint = fastelm.fit(X, Y[:, 1:], random_state=0)
    for label in 0, 1:
        alone = fastelm.fit(X, Y[:, 1 + label], random_state=0)
        np.testing.assert_array_equal(
            joint.predict_proba(NEW)[:, label], alone.predict_proba(NEW)[:, 1]
        )


def test_each_label_has_its_own_balance_threshold_and_probability(model):
    predicted, chances = model.predict(NEW), model.predict_proba(NEW, prior="decision")
    assert min(map(fastelm.gmean, TRUTH.T, predicted.T)) > 0.88
    np.testing.assert_array_equal(predicted, chances > 0.5)
    np.testing.assert_array_equal(predicted, model.decision_function(NEW) > 0)
    observed = model.predict_proba(NEW, prior="observed")
    np.testing.assert_allclose(observed.mean(axis=0), Y.mean(axis=0), atol=0.04)
    each = [own.decision_function(NEW) for own in model.models.values()]
    np.testing.assert_allclose(model.decision_function(NEW), np.transpose(each), atol=1e-10)
    assert model.labels == ("a", "b", "c") and model.predict(NEW[:0]).shape == (0, 3)


@pytest.mark.parametrize(
    "options",
    [
        dict(method="balanced", cv=FOLDS),
        dict(method="balanced", cv=IN_TIME, class_weight={1: 3}),
        dict(method="stratified", cv=FOLDS),
        dict(method="stratified", cv=IN_TIME, class_weight="balanced", max_rows=150),
        dict(method="elm", cv=FOLDS, class_weight="balanced", n_hidden=80),  # too coarse for Grams
    ],
)
def test_shared_solves_equal_each_labels_twin(options):
    weight = np.random.default_rng(0).uniform(0.5, 2, 400)
    joint = fastelm.fit(X, Y, sample_weight=weight, **small("balanced") | options)
    splits = pairs(FOLDS) if options["cv"] is FOLDS else IN_TIME
    factors = options.get("class_weight", "balanced" if options["method"] == "balanced" else {})
    for y, own in zip(Y.T, joint.models.values(), strict=True):
        Z, T, kept = own.scaled_inputs(X), twins.targets(y, 2), np.flatnonzero(own.report.shares)

        def shares(rows, y=y):
            if factors == "balanced":
                return twins.balanced_weights(y[rows], weight[rows])
            weighed = weight[rows] * np.where(y[rows], factors.get(1, 1), 1)
            return weighed / weighed.sum()

        for number, network in zip(kept, own.networks, strict=True):
            H = twins.hidden(Z, network.weights, network.biases)
            penalties = own.report.alphas[number] * network.weights.any(axis=0)
            beta = twins.ridge(H, T, shares(slice(None)), penalties)
            np.testing.assert_allclose(H @ network.output_weights, H @ beta, atol=1e-5)
            a, b = splits[-1]
            share = shares(slice(None))[a] if options["cv"] is FOLDS else shares(a)
            predicted = twins.decide(H[b] @ twins.ridge(H[a], T[a], share, penalties))
            expected = fastelm.gmean(y[b], predicted, sample_weight=weight[b])
            assert own.report.fold_scores[number, -1] == pytest.approx(expected)


def test_the_projection_is_shared_in_fitting_and_predicting(monkeypatch):
    rows, accumulate, project = [], projection.accumulate_grams, projection.project_outputs
    monkeypatch.setattr(
        projection, "accumulate_grams", lambda *a: rows.append(np.ptp(a[4])) or accumulate(*a)
    )
    joint = fastelm.fit(X, Y, **small("balanced"))
    assert sum(rows) == 3 * (400 + np.minimum(Y.sum(axis=0), 400 - Y.sum(axis=0)).sum())
    nodes = []
    monkeypatch.setattr(
        projection, "project_outputs", lambda *a: nodes.append(len(a[4])) or project(*a)
    )
    joint.predict(X[:5])
    assert nodes == [36] and joint.transform(X).shape == (400, 39)


@pytest.mark.parametrize("method", ["balanced", *further("boosted", "stratified")])
def test_a_sample_keeps_every_rare_label_and_ties_keep_one_score(method):
    rng = np.random.default_rng(0)
    flags = rng.integers(2, size=(20_000, 5))
    chances = np.c_[
        0.004 * flags[:, :3].prod(axis=1) * 8, 1 - 0.02 * flags[:, 3], 0.5 * flags[:, 4]
    ]
    labels = rng.random(chances.shape) < chances
    options = dict(small(method), max_rows=1500, class_weight="balanced")
    joint = fastelm.fit(flags, labels, **options)
    assert min(map(fastelm.gmean, labels.T, joint.predict(flags).T)) > 0.65
    assert joint.models[0].report.class_counts[1] == labels[:, 0].sum()
    flagged = joint.at_operating_point(flag_rate={0: 0.2}).predict(flags)[:, 0].mean()
    assert 0.15 < flagged <= 0.21


def test_balanced_shares_only_where_it_costs_no_accuracy():
    rng = np.random.default_rng(0)
    rows, card = rng.normal(size=(600, 12)), rng.integers(100, size=600).astype(str)
    alike, own = (rows[:, :1] + rng.normal(0, 0.3, (600, 3)) > 1), rows[:, :3] > 1
    oversampled = np.r_[np.arange(600), np.flatnonzero(rows[:, 0] > 1.8).repeat(9)]
    rare = np.c_[rows[:, 0] > 1.8, rows[:, 1:4] > 1.2][oversampled]

    def is_shared(table, labels):
        joint, alone = (fastelm.fit(table, y, **small("balanced")) for y in (labels, labels[:, 0]))
        return not np.array_equal(
            joint.predict_proba(table)[:, 0], alone.predict_proba(table)[:, 1]
        )

    assert is_shared(rows, alike) and not is_shared(rows, own)
    assert not is_shared(pd.DataFrame({"x": rows[:, 0], "card": card}), alike)
    with pytest.warns(UserWarning, match="oversampled"):
        assert not is_shared(rows[oversampled, :4], rare)


def test_goals_are_for_label_1_even_where_it_is_common(model):
    moved = model.at_operating_point(recall=0.97)
    assert all(own.recall > 0.93 for own in moved.assess(NEW, TRUTH).values())
    assert moved.assess(NEW, TRUTH)["c"].recall > model.assess(NEW, TRUTH)["c"].recall
    own = pickle.loads(pickle.dumps(model)).models["c"].at_operating_point(recall=0.97)
    np.testing.assert_array_equal(own.predict(NEW), moved.predict(NEW)[:, 2])
    one = model.at_operating_point(flag_rate={"a": 0.2}).predict(X)
    assert one[:, 0].mean() == pytest.approx(0.2, abs=0.03)
    np.testing.assert_array_equal(one[:, 1:], model.predict(X)[:, 1:])
    with pytest.raises(ValueError, match="recall names 'd', which is not one of the labels"):
        model.at_operating_point(recall={"d": 0.9})
    with pytest.raises(ValueError, match="For label 'a': flag_rate=0 can't be reached"):
        model.at_operating_point(flag_rate=0)
    with pytest.raises(ValueError, match="exactly one"):
        model.at_operating_point(recall=0.9, precision=0.5)


def test_later_calls_match_columns_by_name_and_equal_each_labels_own(model):
    truth = pd.DataFrame(TRUTH, columns=[*"abc"])[[*"cab"]]
    for call in "update", "recalibrate":
        joint, own = (
            getattr(model, call)(NEW, truth),
            getattr(model.models["b"], call)(NEW, truth["b"]),
        )
        np.testing.assert_allclose(joint.predict_proba(X)[:, 1], own.predict_proba(X)[:, 1])
    assert (
        model.assess(NEW, truth)["b"].to_dict()
        == model.models["b"].assess(NEW, truth["b"]).to_dict()
    )
    why = model.explain(NEW[:20])
    np.testing.assert_allclose(
        why.base + why.values.sum(axis=1), model.decision_function(NEW[:20]), atol=1e-9
    )
    assert why.reasons(0, 1, target="c")[0].column == 2
    assert sum(model.importances.values()) == pytest.approx(1)
    assert model.check(NEW).drifted == [] and model.check(NEW + np.eye(4)[1]).drifted == [1]
    with pytest.warns(fastelm.DriftWarning) as caught:
        model.assess(NEW * 1000, truth)
    assert len(caught) == 1


def test_warnings_and_errors_name_their_label():
    few = NAMED.assign(b=np.arange(400) < 2)
    with pytest.warns(UserWarning, match="For label 'b': .* folds have no validation rows"):
        fastelm.fit(X, few, **small("balanced"))
    for method in "balanced", "boosted":
        with pytest.raises(
            ValueError, match="label 'b': Fold 0 of cv has no training rows of class 1"
        ):
            fastelm.fit(X, few[[*"ba"]], cv=np.arange(400) // 200, **small(method))


def test_a_stratified_splitter_is_refused_with_advice():
    with pytest.raises(ValueError, match=r"StratifiedKFold failed.*such as KFold"):
        fastelm.fit(X, Y, cv=StratifiedKFold(3))


def test_evaluate_gives_each_labels_result():
    noisy = NAMED.assign(c=np.random.default_rng(0).integers(2, size=400))
    results = fastelm.evaluate(
        X, noisy, 3, operating_point={"recall": {"a": 0.99}}, **small("balanced")
    )
    assert results["b"].gmean > 0.8 and abs(results["c"].roc_auc - 0.5) < 0.1
    assert results["a"].recall[1] > 0.96
    assert results["b"].confusion_matrix.sum(axis=1).tolist() == np.bincount(Y[:, 1]).tolist()
