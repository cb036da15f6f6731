"""Monotone and interaction constraints hold for any row, and an additive model has curves."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from samples import blobs, further, pockets, shop_table, tags
from scipy.special import expit, logit
from sklearn.metrics import roc_auc_score
from tuning import with_rules

import fastelm
from fastelm.sklearn import EnsembleELMClassifier, EnsembleELMRegressor

SIGNS = {"income": -1, "debt": 1, "late": 1}
ROUNDING = 2e-5  # of float32, as a share of the largest answer


def loans(n_rows=2500, seed=0):
    """The truth breaks each sign somewhere, alone and with other columns."""
    rng = np.random.default_rng(seed)
    income, debt, age = rng.lognormal(10, 0.8, n_rows), *rng.normal(size=(2, n_rows))
    late, region = rng.integers(6, size=n_rows), rng.integers(8, size=n_rows)
    risk = -np.log(income / 22e3) + np.sin(3 * np.log(income)) + debt * (1 + 1.5 * age)
    risk += 0.4 * late - 1.5 * ((late + region) % 3 == 0) + np.abs(age) - 2.5
    income[rng.random(n_rows) < 0.1] = np.nan
    X = pd.DataFrame(dict(income=income, debt=debt, late=late, age=age))
    return X.assign(region=np.array([*"abcdefgh"])[region]), risk


(X, RISK), (NEW, NEW_RISK) = loans(), loans(1500, seed=1)
Y, NEW_Y = (np.random.default_rng(0).random(len(own)) < expit(own) for own in (RISK, NEW_RISK))


def wrong_way(answer, rows, column, sign):
    """The largest move against the sign, from far below the training range to far above it."""
    known, far = rows[column].dropna(), np.geomspace(1, 1e30, 12)
    inside = np.quantile(known, np.linspace(0, 1, 60))
    inside = np.append(inside, np.linspace(known.min(), known.max(), 60))
    values = np.sort([*known.min() - far, *inside, *known.max() + far])
    swept = rows[:40].loc[lambda own: own.index.repeat(len(values))].copy()
    swept[column] = np.tile(values, 40)
    with pytest.warns(fastelm.DriftWarning):
        answers = answer(swept).reshape(40, -1)
    sizes = np.maximum(np.abs(answers[:, 1:]), np.abs(np.median(answers, axis=0)).mean())
    return (-sign * np.diff(answers) / sizes).max()


def chance(model):
    return lambda rows: model.predict_proba(rows)[:, 1]


def assert_monotone(answer, rows=NEW, signs=SIGNS):
    assert max(wrong_way(answer, rows, *own) for own in signs.items()) < ROUNDING


def test_a_free_model_goes_the_wrong_way():
    free = chance(fastelm.fit(X, Y, random_state=0))
    assert min(wrong_way(free, NEW, *own) for own in SIGNS.items()) > 0.02


@pytest.mark.filterwarnings("ignore:The monotone constraints are for")
@pytest.mark.parametrize("seed", [0, 1, *further(*range(2, 12))])
def test_random_signs_hold_on_random_tables(seed):
    rng = np.random.default_rng(seed)
    rows, risk = loans(int(rng.choice([150, 800, 4000])), seed)
    signs = {name: int(rng.choice([-1, 1])) for name in rng.permutation(rows.columns[:4])[:3]}
    weight, y = rng.random(len(rows)), risk + rng.logistic(size=len(rows)) > 0
    model = fastelm.fit(rows, y, monotone_constraints=signs, sample_weight=weight, random_state=0)
    assert model.report.monotone_constraints == signs
    assert_monotone(chance(model), rows, signs)


def test_they_hold_through_goals_recalibration_and_a_file(tmp_path):
    model = fastelm.fit(X, Y, monotone_constraints=[-1, 1, 1, 0, 0], random_state=0)
    assert roc_auc_score(NEW_Y, chance(model)(NEW)) > 0.76
    model.at_operating_point(recall=0.7).recalibrate(NEW, NEW_Y).save(tmp_path / "m")
    later = fastelm.load(tmp_path / "m")
    assert later.report.monotone_constraints == SIGNS
    assert_monotone(chance(later))
    assert_monotone(lambda rows: later.predict_proba(rows, prior="decision")[:, 1])


def test_recalibration_on_contrary_labels_turns_nothing_round():
    model = fastelm.fit(X, Y, monotone_constraints=SIGNS, random_state=0)
    assert_monotone(chance(model.recalibrate(NEW, NEW_RISK < -3)))


@pytest.mark.parametrize("loss", ["squared", "poisson", "gamma", "tweedie", "quantile"])
def test_they_hold_under_every_loss(loss):
    y = np.random.default_rng(0).gamma(2, np.exp(RISK / 3))
    model = fastelm.fit_regressor(X, y, loss=loss, monotone_constraints=SIGNS, random_state=0)
    assert np.corrcoef(np.log(model.predict(NEW) + 0.1), NEW_RISK)[0, 1] > 0.6
    assert_monotone(model.predict)


@pytest.mark.parametrize("route", ["ample", "sampled"])
def test_both_kinds_hold_in_rules(monkeypatch, route):
    with_rules(monkeypatch, route)
    rows, y = pockets(6000)
    rows, signs = pd.DataFrame(rows, columns=[*"abcdefgh"]), dict(a=1, b=-1, c=1, g=-1)
    groups = [[*"abcde"], [*"defgh"]]
    model = fastelm.fit(
        rows, y, monotone_constraints=signs, interaction_constraints=groups, random_state=0
    )
    assert model.report.n_rules
    assert_monotone(chance(model), rows, signs)
    assert max(joint_effect(log_odds(model), rows, a, b) for a in "abc" for b in "fgh") < 1e-3


def test_the_signs_are_for_class_1_or_else_the_rarer_word():
    words = fastelm.fit(X, np.where(Y, "bad", "good"), monotone_constraints=SIGNS, random_state=0)
    assert_monotone(lambda rows: words.predict_proba(rows)[:, 0])
    with pytest.warns(UserWarning, match="probability of class 1, and the rows show the opposite"):
        numbers = fastelm.fit(X, 1 - Y, monotone_constraints=SIGNS, random_state=0)
    assert_monotone(chance(numbers))


def test_words_of_about_equal_counts_mean_one_class_in_every_split():
    y = np.where(np.sort(RISK)[1252] < RISK, "bad", "good")
    options = dict(monotone_constraints=SIGNS, method="boosted", random_state=0)
    assert fastelm.evaluate(X, y, np.arange(2500) % 4, **options).gmeans.min() > 0.7
    with pytest.warns(UserWarning, match="class 'good', and the rows show the opposite"):
        fastelm.fit(X, np.where(np.quantile(RISK, 0.4) < RISK, "bad", "good"), **options)


def test_positions_count_a_named_exposure():
    rows, y = X.assign(years=2.0)[["years", *X]], np.exp(RISK / 3)
    for monotone in {1: -1}, [0, -1, 0, 0, 0, 0]:
        options = dict(
            monotone_constraints=monotone, interaction_constraints=[[0], [1, 2], [3, 4, 5]]
        )
        report = fastelm.fit_regressor(rows[:300], y[:300], exposure="years", **options).report
        assert report.monotone_constraints == {"income": -1}
        assert report.interaction_constraints == (("income", "debt"), ("late", "age", "region"))
    with pytest.raises(ValueError, match="'years' is the exposure and no feature"):
        fastelm.evaluate(rows, y, task="regression", exposure="years", monotone_constraints={0: 1})


def test_curves_are_for_the_class_of_the_signs():
    options = dict(monotone_constraints={"income": 1}, interaction_constraints=[["income"]])
    table = fastelm.fit(X[["income"]], 1 - Y, **options, random_state=0).curves()
    assert table["value"][0] == 1 and table["contribution"][1] < 0 < table["contribution"][-2]


def test_several_labels_arrays_and_estimators():
    rows, labels = tags(600)
    model = fastelm.fit(rows, labels, monotone_constraints={1: -1}, random_state=0)
    for label in range(3):
        assert_monotone(
            lambda own, at=label: model.predict_proba(own.to_numpy())[:, at],
            pd.DataFrame(rows),
            {1: -1},
        )
    given = dict(monotone_constraints=SIGNS, random_state=0)
    assert_monotone(chance(EnsembleELMClassifier(**given).fit(X, Y)))
    assert_monotone(EnsembleELMRegressor(**given).fit(X, RISK).predict)


def log_odds(model):
    return lambda rows: logit(chance(model)(rows))


def joint_effect(answer, rows, *names):
    """How much the effect of swapping one column's values depends on the other's."""
    rows, other = rows[:300], rows[300:600].set_axis(range(300))
    first, second = ({name: other[name]} for name in names)
    each = [answer(rows.assign(**own)) for own in ({}, first, second, first | second)]
    return np.abs(each[0] - each[1] - each[2] + each[3]).max()


@pytest.mark.parametrize("loss", [None, "squared", "poisson"])
def test_columns_act_together_only_within_a_group(loss):
    groups = [["debt", "age"], ["age", "income"], ["late", 4]]
    options = dict(interaction_constraints=groups, random_state=0)
    if loss is None:
        answer = log_odds(fastelm.fit(X, Y, **options))
    else:
        y = np.exp(RISK / 3) if loss == "poisson" else RISK
        model = fastelm.fit_regressor(X, y, loss=loss, **options)
        answer = model.predict if loss == "squared" else lambda rows: np.log(model.predict(rows))
    joint = {pair for pair in combinations(X, 2) if joint_effect(answer, NEW, *pair) > 1e-3}
    assert joint - {("income", "age")} == {("debt", "age"), ("late", "region")}


def test_a_cross_needs_a_group():
    rows, y = shop_table()
    apart = [["shop", "amount"], ["day", "age"]]
    model = fastelm.fit(rows, y, interaction_constraints=apart, random_state=0)
    assert joint_effect(log_odds(model), rows, "shop", "day") < 1e-3


def test_a_column_in_no_group_is_not_used():
    with pytest.warns(UserWarning, match="'late', 'region'"):
        model = fastelm.fit(X, Y, interaction_constraints=[[0, 1, 3]], random_state=0)
    assert_allclose(chance(model)(NEW.assign(late=NEW["late"].values[::-1])), chance(model)(NEW))


def test_more_groups_than_a_word_has_bits():
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(1500, 70))).add_prefix("x")
    y = rows["x1"] * rows["x65"] + 2 * rows["x68"] * rows["x69"] + rows.eval("x1 + x65 + x68 + x69")
    groups = [[name] for name in rows] + [["x68", "x69"]]
    model = fastelm.fit_regressor(rows, y, interaction_constraints=groups, random_state=0)
    assert joint_effect(model.predict, rows, "x1", "x65") < 1e-3
    assert joint_effect(model.predict, rows, "x68", "x69") > 5


@pytest.mark.parametrize("task", ["classes", "words", "squared", "gamma"])
def test_an_additive_models_curves_add_up_to_its_answer(task):
    options = dict(interaction_constraints=[[name] for name in X], monotone_constraints=SIGNS)
    if task in ("classes", "words"):
        y = Y if task == "classes" else np.where(Y, "bad", "good")
        model = fastelm.fit(X, y, **options, random_state=0)
        expected = log_odds(model)(X) * (1 if task == "classes" else -1)
    else:
        y, link = (np.exp(RISK / 3), np.log) if task == "gamma" else (RISK, np.array)
        model = fastelm.fit_regressor(X, y, loss=task, **options, random_state=0)
        expected = link(model.predict(X))
    table = pd.DataFrame(model.curves())
    total = table["contribution"][0]
    for name, curve in table.groupby("column"):
        values, added = curve["value"], curve["contribution"]
        if name == "region":
            total += X[name].map(dict(zip(values, added, strict=True)))
            continue
        known, at_gap = values.notna(), added[values.isna()].sum()
        assert (SIGNS.get(name, 0) * np.diff(added[known]) > -1e-5).all()
        line = np.interp(X[name], values[known].astype(float), added[known])
        total += np.where(X[name].isna(), at_gap, line)
    assert np.quantile(np.abs(total - expected), 0.95) < 0.02 * expected.std()
    for name in "income", "region":
        assert fastelm.plot.curve(model, name, ax=Figure().subplots()).has_data()


def test_only_an_additive_model_has_curves():
    model = fastelm.fit(X[:300], Y[:300], interaction_constraints=[[0, 1], [2, 3, 4]])
    with pytest.raises(ValueError, match="Only an additive model has curves"):
        model.curves()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(monotone_constraints={"incme": 1}), "incme"),
        (dict(monotone_constraints={"income": 2}), "monotone_constraints"),
        (dict(monotone_constraints={"income": 1, 0: -1}), "names a column twice"),
        (dict(monotone_constraints=[1, 0]), "has 2 signs, but X has 5 columns"),
        (dict(monotone_constraints={"region": 1}), "region"),
        (dict(monotone_constraints=SIGNS, method="balanced"), "flat networks"),
        (dict(monotone_constraints=SIGNS, updatable=True), "updatable uses only flat"),
        (dict(interaction_constraints=[["income"]], method="stratified"), "flat networks"),
        (dict(interaction_constraints=["income", "debt"]), "interaction_constraints"),
        (dict(interaction_constraints=[[9]]), "interaction_constraints"),
        (dict(interaction_constraints=[[]]), "interaction_constraints"),
    ],
)
def test_what_cannot_be_kept_is_refused(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fastelm.fit(X[:300], Y[:300], **options)


def test_three_classes_and_wide_sparse_rows_are_refused():
    with pytest.raises(ValueError, match="two classes"):
        fastelm.fit(*blobs((60, 40, 30)), monotone_constraints={0: 1})
    with pytest.raises(ValueError, match="Sparse"):
        wide = sp.random(300, 50_000, 1e-3, "csr", random_state=0)
        fastelm.fit(wide, Y[:300], monotone_constraints={0: 1})
