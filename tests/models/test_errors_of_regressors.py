"""A regressor's assessment, check and explanations."""

import json

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from samples import curves, small
from sklearn import metrics

import fastelm
from fastelm._fitted.losses import Loss
from fastelm._review.errors import ErrorSums, Yardstick, measure_errors
from fastelm._rows.targets import Targets, Units

(X, Y), (NEW, TRUTH) = curves(), curves(1000, seed=1)


@pytest.fixture(scope="module")
def model():
    return fastelm.fit_regressor(X, pd.DataFrame(Y, columns=["price", "risk"]), random_state=0)


def test_measures_by_target_and_segment(model):
    weight, by = np.random.default_rng(0).integers(3, size=1000), np.arange(1000) % 3
    by[0], weight[0], predicted = 7, 1, model.predict(NEW)
    result = model.assess(NEW, TRUTH, by, sample_weight=weight)
    assert result.r2 == pytest.approx(metrics.r2_score(TRUTH, predicted, sample_weight=weight))
    own, pair = result.segments[1].targets["risk"], (TRUTH[by == 1, 1], predicted[by == 1, 1])
    weighted = dict(sample_weight=weight[by == 1])
    assert own.n_rows == np.count_nonzero(weight[by == 1])
    assert own.r2 == pytest.approx(metrics.r2_score(*pair, **weighted))
    assert own.rmse == pytest.approx(metrics.root_mean_squared_error(*pair, **weighted))
    assert own.mae == pytest.approx(metrics.mean_absolute_error(*pair, **weighted))
    assert own.bias == pytest.approx(np.average(pair[1] - pair[0], weights=weight[by == 1]))
    lone = result.segments[7]
    assert np.isnan([lone.r2, *lone.intervals["mae"]]).all() and lone.mae > 0
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["segments"][3]["r2"] is None
    assert "price" in repr(result) and "segment" in repr(result)


@pytest.mark.parametrize("n_rows", [30, 500])
def test_intervals_cover_the_true_measures(n_rows):
    rng, n = np.random.default_rng(0), 1000 * n_rows
    truth, errors = rng.normal(3, 2, (n, 1)), rng.normal(0, 1, (n, 1))
    sums = ErrorSums.none(1000, 1)
    by = Yardstick(Targets.of(truth), Units(np.zeros(1), np.ones(1)), Loss())
    sums.add(by, truth + errors, truth, rng.uniform(0.2, 1, n), np.arange(n) % 1000)
    _, low, high = measure_errors(sums, by)[:, 0].T
    true = np.array([[0.75], [1], [(2 / np.pi) ** 0.5], [0], [1], [0.75], [0.5]])
    covered = ((low <= true) & (true <= high)).mean(axis=1)
    assert ((covered > 0.9) & (covered < 0.975)).all()


def test_check_sees_columns_and_predictions_move(model):
    steady, moved = model.check(NEW), model.check(NEW + 1.5 * np.eye(4)[1])
    assert not steady.drifted and not steady.scores_drifted
    assert moved.drifted == [1] and moved.scores_drifted
    assert "flagged" not in repr(moved) and moved.to_dict()["flag_rate"] is None


@pytest.mark.parametrize("method", ["boosted", "balanced"])
def test_check_gives_no_false_alarm_on_discrete_rows(method):
    model = fastelm.fit_regressor(X[:, :2] > 0, Y[:, 0], **small(method))
    assert not model.check(NEW[:, :2] > 0).scores_drifted
    assert model.check(NEW[:, :2] > 1).scores_drifted


def test_a_constant_target_is_left_out_of_the_mean_r2():
    model = fastelm.fit_regressor(X, Y * [1, 0], **small("elm"))
    result = model.assess(NEW, TRUTH * [1, 0])
    assert np.isnan(result.targets[1].r2) and result.r2 == result.targets[0].r2 > 0


def test_explanations_add_up_in_each_targets_unit(model):
    why = model.explain(NEW[:200])
    np.testing.assert_allclose(
        why.base + why.values.sum(axis=1), model.predict(NEW[:200]), 1e-6, 1e-9
    )
    assert np.corrcoef(why.values[:, 1, 0], NEW[:200, 1])[0, 1] > 0.98
    assert np.polyfit(NEW[:200, 1], why.values[:, 1, 0], 1)[0] == pytest.approx(1000, rel=0.15)
    assert min(model.importances.values()) > 0.12  # the targets count equally
    lowest = NEW[:200, 1].argmin()
    reason, *_ = why.reasons(lowest, target="price")
    assert reason.column == 1 and reason.contribution < -1000
    with pytest.raises(ValueError, match="target must be one of 'price', 'risk'"):
        why.reasons(0)
    with pytest.raises(ValueError, match="positive has no meaning"):
        why.reasons(0, positive=1)


def test_plots(model):
    def drawn(plot, *arguments, **options):
        return plot(*arguments, ax=Figure().subplots(), **options)

    why = model.explain(NEW[:50])
    assert drawn(fastelm.plot.reasons, why, target="risk").get_xlabel().endswith("for risk")
    assert drawn(fastelm.plot.effect, why, 1, target="price").get_ylabel().endswith("for price")
    assert len(drawn(fastelm.plot.importances, model).patches) == 4
    assert drawn(fastelm.plot.selection_scores, model).get_ylabel() == "R²"
    results = fastelm.evaluate(X, Y, 2, task="regression", **small("elm") | {"method": ["elm"]})
    assert drawn(fastelm.plot.comparison, results).get_xlabel() == "R²"
    with pytest.raises(TypeError, match="not RegressionModel"):
        fastelm.plot.roc(model)
