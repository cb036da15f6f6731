"""`effort` and `time_limit`. The clock is a fake one that ticks at each reading."""

import pickle
import time
from itertools import count

import numpy as np
import pytest
from model_files import stored
from numpy.testing import assert_allclose, assert_array_equal
from samples import blobs, curves, further, pockets, shop_table, tags
from sklearn.metrics import log_loss, roc_auc_score
from tuning import with_rules

import fastelm
from fastelm._training.boosted import lay_out, search
from fastelm._training.budget import Budget
from fastelm._training.stacking import least_quadratic
from fastelm.sklearn import EnsembleELMClassifier, EnsembleELMRegressor

X, Y = pockets(2000)
pytestmark = pytest.mark.filterwarnings("ignore:The fit took")


def fit(X=X, y=Y, **options):
    return fastelm.fit(X, y, **dict(random_state=0) | options)


def assert_same(first, second, rows=X):
    assert_array_equal(first.predict_proba(rows), second.predict_proba(rows))


@pytest.fixture
def clock(monkeypatch):
    ticks = count()
    monkeypatch.setattr(time, "perf_counter", lambda: float(next(ticks)))
    monkeypatch.setattr("fastelm._api.fit.perf_counter", time.perf_counter)
    return time.perf_counter


def test_an_effort_of_1_is_the_default():
    model = fit()
    assert_same(model, fit(effort=1))
    assert (model.report.effort, model.report.n_boosted) == (1, 1)
    assert "effort" not in str(model.report)


def test_more_effort_lowers_the_loss_on_new_rows():
    new_X, new_y = pockets(20_000, seed=1)
    default, searched = (fit(effort=effort) for effort in (1, 6))
    first, second = (log_loss(new_y, own.predict_proba(new_X)) for own in (default, searched))
    assert second < 0.99 * first
    assert "effort 6" in str(searched.report)
    assert sum(network.share for network in searched.networks) == pytest.approx(1)


def test_threads_do_not_change_the_result():
    assert_same(fit(effort=3.3, n_jobs=1), fit(effort=3.3, n_jobs=3))


def test_a_great_effort_keeps_a_small_model():
    model = fit(*blobs((60, 20)), effort=40, method="boosted")
    assert model.report.effort == 40 and 1 < len(model.networks) <= 6


def test_a_fraction_stops_early():
    stages = [fit(effort=own, method="boosted").report.n_stages for own in (1e-9, 0.1, 0.23, 1)]
    assert stages[:3] == [40, 40, 120] and stages[3] > 120


@pytest.mark.parametrize("route", [None, "ample", *further("sampled")])
@pytest.mark.parametrize("method", ["auto", *further("boosted")])
def test_the_effort_repeats_a_fit_wherever_the_clock_stopped_it(clock, monkeypatch, route, method):
    data = pockets(4000) if route else blobs((200, 20))
    if route:
        with_rules(monkeypatch, route)
    started = clock()
    fit(*data, effort=1.5, time_limit=1e9, method=method, n_jobs=1)
    efforts = []
    for limit in np.geomspace(1, 1.5 * (clock() - started), 14):
        model = fit(*data, time_limit=limit, method=method, n_jobs=1)
        efforts.append(model.report.effort)
        again = fit(*data, effort=efforts[-1], method=method, n_jobs=1)
        assert_same(model, again, data[0])
        assert (again.report.effort, again.report.rows_used) == (
            efforts[-1],
            model.report.rows_used,
        )
    assert efforts == sorted(efforts) and efforts[0] < 0.1 and efforts[-1] > 1


def test_a_fit_uses_its_time_and_no_more(clock):
    started = clock()
    model = fit(*blobs(), time_limit=1500, n_jobs=1)
    assert clock() - started == pytest.approx(1500, rel=0.1)
    assert model.report.effort > 5


def test_every_number_of_steps_has_an_effort_that_repeats_it():
    def steps_of(budget):
        return 1 + sum(1 for _ in iter(budget.allows_step, False))

    for n_steps in *range(1, 130), 2045:
        assert steps_of(budget := Budget(n_steps / (n_steps + 10))) == n_steps
        for whole in 0, 1, 33:
            assert steps_of(Budget(round(whole + budget.spent, 9) - whole)) == n_steps


def test_no_candidate_starts_without_time_for_its_first_step(clock, monkeypatch):
    def slowly(*arguments):
        [clock() for _ in range(500)]
        return lay_out(*arguments)

    monkeypatch.setattr("fastelm._training.boosted.lay_out", slowly)
    started, model = clock(), fit(time_limit=800, n_jobs=1)
    assert clock() - started < 800 and model.report.effort == 1


def test_a_candidate_that_has_hardly_begun_gets_no_share():
    rows, y = pockets(600)
    assert fit(rows, y, effort=1.09, method="boosted").report.shares[0] > 0.85


def test_an_effort_caps_a_time_limit():
    assert_same(fit(effort=2, time_limit=1e6), fit(effort=2))


def test_a_limit_that_is_too_short_gives_a_model_and_a_warning():
    with pytest.warns(UserWarning, match="over its time_limit of 1e-06 s"):
        model = fit(time_limit=1e-6)
    assert model.report.effort < 0.1 and roc_auc_score(Y, model.decision_function(X)) > 0.6


def test_labels_share_the_time_and_each_has_its_effort(clock):
    rows, labels = tags()
    model = fit(rows, labels, time_limit=900, n_jobs=1)
    efforts = [own.report.effort for own in model.models.values()]
    assert min(efforts) > 1
    assert_same(model, fit(rows, labels, effort=efforts), rows)


def test_a_fold_has_no_say_in_its_own_shares(monkeypatch):
    """Candidates that are pure noise: the best of many would seem to know something."""
    rng, real = np.random.default_rng(0), search.Search._add
    rows, y = rng.normal(size=(300, 2)), np.arange(300) % 2

    def add_noise(self, new, is_whole):
        scores = rng.normal(0, 0.03, new.result.held_out_scores.shape)
        real(self, new._replace(result=new.result._replace(held_out_scores=scores)), is_whole)

    monkeypatch.setattr(search.Search, "_add", add_noise)
    held_out = stored(fit(rows, y, effort=150, method="boosted"))["held_out"]
    assert roc_auc_score(held_out["codes"], held_out["scores"][:, 0]) < 0.58


@pytest.mark.parametrize("seed", range(5))
def test_the_shares_are_the_best_that_add_up_to_1(seed):
    rng = np.random.default_rng(seed)
    errors = rng.normal(size=(3, 50)) + rng.normal(size=50) * rng.random((3, 1))
    grid = np.array([(a, b, 200 - a - b) for a in range(201) for b in range(201 - a)]) / 200
    expected = grid[((grid @ errors) ** 2).sum(axis=1).argmin()]
    assert_allclose(least_quadratic(errors @ errors.T, 0, 3), expected, atol=0.01)
    assert np.count_nonzero(least_quadratic(errors @ errors.T, 0, 2)) == 2


@pytest.mark.parametrize(
    "options",
    [
        dict(groups=np.arange(2000) // 4),
        dict(time=np.arange(2000)),
        dict(cv=25),
        dict(cv=[(np.arange(1500), np.arange(1500, 2000))]),
        dict(class_weight={1: 3.0}, sample_weight=np.arange(2000) % 3),
        dict(max_rows=900),
    ],
    ids=lambda options: next(iter(options)),
)
def test_any_splits_and_weights(options):
    (table, y), (new, new_y) = shop_table(2000), shop_table(seed=1)
    model = fit(table, y, effort=3, **options).at_operating_point(flag_rate=0.2)
    assert roc_auc_score(new_y, model.decision_function(new)) > 0.95
    assert model.predict(new).mean() == pytest.approx(0.2, abs=0.05)


@pytest.mark.parametrize("loss", ["squared", "poisson", "quantile", *further("gamma", "tweedie")])
def test_any_loss_keeps_its_constraints(loss):
    rows, targets = curves(800)
    y = np.exp((targets[:, 0] - 5e4) / 2000)
    options = dict(loss=loss, monotone_constraints={0: 1}, random_state=0)
    default, model = (fastelm.fit_regressor(rows, y, effort=n, **options) for n in (1, 4))
    swept = np.repeat(rows[:20], 30, axis=0)
    swept[:, 0] = np.tile(np.linspace(-4, 4, 30), 20)
    assert np.diff(model.predict(swept).reshape(20, 30)).min() > -1e-5
    assert not np.allclose(model.predict(rows), default.predict(rows))
    assert np.abs(model.predict(rows) - y).mean() < 1.05 * np.abs(default.predict(rows) - y).mean()


def test_an_additive_model_has_curves_that_add_up():
    model = fit(effort=3, interaction_constraints=[[column] for column in range(8)])
    a, b = X[:100].copy(), X[100:200].copy()
    before = model.decision_function(a) + model.decision_function(b)
    a[:, :4], b[:, :4] = X[100:200, :4], X[:100, :4]
    assert_allclose(model.decision_function(a) + model.decision_function(b), before, atol=1e-4)
    assert model.report.n_boosted > 1 and set(model.curves()["column"]) == {None, *range(8)}


def test_estimators_and_evaluate():
    estimator = EnsembleELMClassifier(effort=2, random_state=0).fit(X, Y)
    assert_same(estimator.model_, fit(effort=2))
    assert not hasattr(estimator, "partial_fit")
    assert_same(EnsembleELMClassifier(effort=0.2, random_state=0).fit(X, Y).model_, fit(effort=0.2))
    regressor = EnsembleELMRegressor(time_limit=1e6, effort=2).fit(*curves())
    assert regressor.model_.report.effort == 2
    low, high = (fastelm.evaluate(X, Y, 2, effort=n, random_state=0).roc_auc for n in (0.1, 2))
    assert low < high


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(effort=0), "effort must be above 0"),
        (dict(effort=np.nan), "effort must be above 0"),
        (dict(effort="10"), "effort must be a number"),
        (dict(effort=[1, 2]), "effort must be a number"),
        (dict(time_limit=-1), "time_limit must be above 0.*seconds"),
        (dict(effort=2, method="balanced"), "'balanced' .* can't take effort"),
        (dict(time_limit=9, updatable=True), "updatable .* can't take time_limit"),
    ],
)
def test_refusals(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fit(**options)


@pytest.mark.parametrize("number", [0, 2, 6, *further(1, 3, 4, 5, 7, 8)])
def test_every_variant_learns_rules_and_is_stored_and_explained(monkeypatch, number):
    with_rules(monkeypatch)
    monkeypatch.setattr(search, "VARIANTS", [search.VARIANTS[number] | dict(most_rounds=1)])
    monkeypatch.setattr(
        search.Search, "_best_shares", lambda _, own, is_whole: np.full(len(own), 0.5)
    )
    rows, y = pockets(5000)
    model = fit(rows, y, effort=2, method="boosted", monotone_constraints={0: 1})
    assert all("rules" in own for own in stored(model)["boosted"]) and model.report.n_boosted == 2
    assert_same(model, pickle.loads(pickle.dumps(model)))
    why = model.explain(X[:50])
    assert_allclose(why.base + why.values.sum(axis=1), model.decision_function(X[:50]), atol=1e-4)
    assert (model.decision_function(X + np.eye(8)[0]) - model.decision_function(X)).min() > -1e-6
