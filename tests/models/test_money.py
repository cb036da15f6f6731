"""Costs that differ by row: the decision, the amounts in `assess`, and the reasons."""

import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from samples import blobs, small

import fastelm


def payments(seed):
    (X, y), rng = blobs((1800, 200), seed=seed), np.random.default_rng(seed + 9)
    costs = dict(amount=rng.lognormal(4, 2, 2000).round(2), review=rng.choice([2, 20], 2000))
    return pd.DataFrame(X, columns=[*"abcd"]).assign(**costs), np.where(y, "fraud", "ok")


(X, Y), (NEW, TRUTH) = payments(0), payments(1)
COSTS = [("amount", 5), ("amount", "review"), (100, "review"), (100, 5)]


@pytest.fixture(scope="module")
def model():
    """The amount is a feature, and the cost of a review isn't."""
    return fastelm.fit(X.drop(columns="review"), Y, random_state=0)


def values(cost):
    return NEW[cost].to_numpy() if isinstance(cost, str) else np.full(2000, cost)


@pytest.mark.parametrize(("miss", "alert"), COSTS)
def test_a_row_is_flagged_where_that_pays(model, miss, alert):
    priced, chances = (
        model.at_operating_point(miss_cost=miss, alert_cost=alert),
        model.predict_proba(NEW),
    )
    pays = chances[:, 0] * values(miss) > values(alert)
    priced.save(file := io.BytesIO())
    for own in priced, fastelm.load(io.BytesIO(file.getvalue())):
        assert_array_equal(own.predict(NEW) == "fraud", pays)
    assert_array_equal(priced.predict(NEW[:50].to_dict("records")) == "fraud", pays[:50])
    assert_array_equal(priced.decision_function(NEW) <= 0, pays)
    assert_array_equal(priced.predict_proba(NEW, prior="decision").argmax(axis=1), ~pays)
    assert_allclose(priced.predict_proba(NEW), chances)
    why = priced.explain(NEW[:50])
    assert_allclose(
        why.base + why.values.sum(axis=1), priced.decision_function(NEW[:50]), atol=1e-4
    )


@pytest.mark.parametrize(("miss", "alert"), COSTS)
def test_assess_gives_the_amounts(model, miss, alert):
    priced, weight = model.at_operating_point(miss_cost=miss, alert_cost=alert), np.arange(2000) % 3
    result = priced.assess(NEW, TRUTH, by="review", sample_weight=weight)
    at_risk, is_flagged = values(miss) * (TRUTH == "fraud"), priced.predict(NEW) == "fraud"
    for own, counted in (result, weight), (result.segments[20], weight * (NEW["review"] == 20)):
        assert own.amount_at_risk == pytest.approx(counted @ at_risk)
        assert own.amount_caught == pytest.approx(counted @ (at_risk * is_flagged))
        assert own.amount_saved == pytest.approx(counted @ ((at_risk - values(alert)) * is_flagged))
    assert "saved" in repr(result).lower()


def test_costs_by_row_save_more_than_the_best_single_threshold(model):
    saved = model.at_operating_point(miss_cost="amount", alert_cost=20).assess(NEW, TRUTH)
    gains = (NEW["amount"] * (TRUTH == "fraud") - 20).to_numpy()
    assert saved.amount_saved > gains[model.decision_function(NEW).argsort()].cumsum().max()
    assert model.assess(NEW, TRUTH).amount_saved is None


def test_a_large_payment_is_flagged_at_a_lower_risk_and_a_refund_never():
    model = fastelm.fit(X[[*"abcd"]], Y, random_state=0)
    priced = model.at_operating_point(miss_cost="amount", alert_cost=5)
    rows = [dict(a=0, b=1, c=0, d=0, amount=own) for own in (9000, 9, 0, -9000)]
    assert priced.predict(rows).tolist() == ["fraud", "ok", "ok", "ok"]
    assert priced.explain(rows).reasons(0)[0][:2] == ("amount", 9000)
    assert not priced.check(NEW).has_drifted
    later = priced.recalibrate(NEW, TRUTH)
    pays = later.predict_proba(NEW)[:, 0] * NEW["amount"] > 5
    assert_array_equal(later.predict(NEW) == "fraud", pays)
    plain = priced.at_operating_point(recall=0.9).predict(NEW[[*"abcd"]])
    assert_array_equal(plain, model.at_operating_point(recall=0.9).predict(NEW))


def test_a_refund_has_nothing_at_risk(model):
    priced, amount = model.at_operating_point(miss_cost="amount", alert_cost=5), NEW["amount"] - 50
    result = priced.assess(NEW.assign(amount=amount), TRUTH)
    assert result.amount_at_risk == pytest.approx(amount.clip(0) @ (TRUTH == "fraud"))


def test_an_earlier_goal_leaves_no_trace(model):
    each = model, model.at_operating_point(flag_rate=0.05)
    each = [own.at_operating_point(miss_cost="amount", alert_cost=5) for own in each]
    assert_array_equal(*(own.explain(NEW[:9]).values for own in each))
    for rows, n_dots in ((), 0), ((NEW, TRUTH), 1):
        lines = fastelm.plot.roc(each[1], *rows, ax=Figure().subplots()).lines
        assert [own.get_marker() for own in lines].count("o") == n_dots


def test_a_model_without_names_takes_a_position(model):
    priced = fastelm.fit(X.to_numpy(), Y, **small("balanced"))
    priced = priced.at_operating_point(miss_cost="4", alert_cost=5)
    pays = priced.predict_proba(NEW)[:, 0] * NEW["amount"] > 5
    assert_array_equal(priced.predict(NEW) == "fraud", pays)


def test_bad_costs_name_their_cause(model):
    priced = model.at_operating_point(miss_cost="amount", alert_cost="review")
    with pytest.raises(ValueError, match="no column 'review', which is the model's alert_cost"):
        priced.predict(NEW.drop(columns="review"))
    with pytest.raises(ValueError, match="'amount' has a missing value"):
        priced.predict(NEW.assign(amount=NEW["amount"].where(NEW.index != 7)))
    with pytest.raises(ValueError, match="'review', the alert_cost, holds '1"):
        priced.predict(NEW.assign(review="1.500 €"))
    as_text, as_numbers = (NEW.assign(review=own) for own in ("12,50 €", 12.5))
    assert_array_equal(priced.decision_function(as_text), priced.decision_function(as_numbers))
    with pytest.raises(ValueError, match="'review' has the value -2"):
        priced.predict(NEW.assign(review=-2))
    for point in dict(miss_cost=5), dict(alert_cost=5), dict(miss_cost=-1, alert_cost=5):
        with pytest.raises(ValueError, match="_cost"):
            model.at_operating_point(**point)
    with pytest.raises(ValueError, match="two classes"):
        three = fastelm.fit(*blobs((50, 40, 30)), **small("balanced"))
        three.at_operating_point(miss_cost=5, alert_cost=1)
