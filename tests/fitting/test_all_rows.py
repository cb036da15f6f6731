"""Large data: rules carry boosting on over every row. Most tests make small data take that road."""

import errno
import io
import os
import pickle
import shutil
import tempfile
from types import SimpleNamespace

import boosted_twins
import numpy as np
import pandas as pd
import pytest
from model_files import stored
from numpy.testing import assert_allclose, assert_array_equal
from samples import pockets, shop_table
from scipy.sparse import csr_array
from sklearn.metrics import average_precision_score, r2_score, roc_auc_score
from sklearn.model_selection import TimeSeriesSplit
from tuning import tune, with_rules

import fastelm

(X, Y), (NEW_X, NEW_Y) = pockets(), pockets(seed=1)
STORED = "fastelm._training.boosted.all_rows._STORED_SHARE"


@pytest.fixture(params=["ample", "sampled"])
def route(request, monkeypatch):
    with_rules(monkeypatch, request.param)
    return request.param


def fit(X=X, y=Y, **options):
    return fastelm.fit(X, y, **dict(method="boosted", random_state=0) | options)


def precision(model, X=NEW_X, y=NEW_Y):
    return average_precision_score(y, model.decision_function(X))


def held_out_auc(model):
    held_out = stored(model)["held_out"]
    return roc_auc_score(held_out["codes"], held_out["scores"][:, 0])


def test_by_default_large_data_gets_rules_and_one_held_out_part():
    model = fastelm.fit(*pockets(200_000), random_state=0)
    report = model.report
    assert report.rows_used == 200_000 and report.fold_scores.shape == (1, 1)
    assert report.n_rules and not report.is_capped and f"{report.n_rules:,} rules" in str(report)
    assert precision(model) > 0.86


def test_rules_learn_what_the_stages_have_left(route):
    model, quick = fit(), fit(max_rows=1500)
    assert (quick.report.rows_used, quick.report.n_rules) == (1500, 0)
    assert model.report.rows_used == len(X)
    assert precision(quick) < 0.7 and precision(model) > 0.82
    new = fastelm.gmean(NEW_Y, model.predict(NEW_X))
    assert model.report.fold_scores.mean() == pytest.approx(new, abs=0.025)
    assert model.predict_proba(NEW_X)[:, 1].mean() == pytest.approx(NEW_Y.mean(), abs=0.01)
    assert model.at_operating_point(flag_rate=0.1).predict(NEW_X).mean() == pytest.approx(0.1, 0.2)


def test_a_limit_that_is_reached_is_reported(monkeypatch):
    with_rules(monkeypatch, most_rounds=2)
    for model in fit(), fit(max_rows=1500):
        assert model.report.is_capped and "reached its limit" in str(model.report)


def test_stages_that_reach_their_limit_are_followed_by_rules(monkeypatch):
    tune(monkeypatch, "boosted", most_rounds=1, least_rule_rows=3000)
    report = fit(X[:4000], Y[:4000], cv=2).report
    assert report.n_rules and not report.is_capped


def test_the_public_nodes_and_a_saved_file_give_the_models_scores(route):
    data, y = pockets(6000, n_classes=3)
    model, rows = fit(data, y), data[:300]
    (network,), Z, scores = model.networks, model.scaled_inputs(rows), model.decision_function(rows)
    assert model.report.n_rules and fastelm.gmean(y, model.predict(data)) > 0.8
    assert_allclose(boosted_twins.network_outputs(Z, network) + model.intercept, scores, atol=1e-4)
    model.save(file := io.BytesIO())
    for copy in fastelm.load(io.BytesIO(file.getvalue())), pickle.loads(pickle.dumps(model)):
        assert_array_equal(copy.decision_function(rows), scores)
        assert copy.report.n_rules == model.report.n_rules
    assert_allclose(model.decision_function(rows[7:8]), scores[7:8], atol=1e-12)
    why = model.explain(rows[:20])
    assert_allclose(why.base + why.values.sum(axis=1), scores[:20], atol=1e-5)


def test_neither_threads_nor_a_temporary_file_change_the_model(route, monkeypatch, tmp_path):
    monkeypatch.setattr("fastelm._columns.encoding.block_rows", lambda _: 1700)
    expected = fit(n_jobs=1).decision_function(NEW_X)
    assert_array_equal(fit(n_jobs=3).decision_function(NEW_X), expected)
    opened, new_file = [], tempfile.TemporaryFile
    monkeypatch.setattr(STORED, 0)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda: opened.append(new_file()) or opened[0])
    assert_array_equal(fit(n_jobs=2).decision_function(NEW_X), expected)
    assert [file.closed for file in opened] == [True] and not os.listdir(tmp_path)


def test_too_little_disk_is_refused_before_x_is_read(monkeypatch):
    with_rules(monkeypatch)
    monkeypatch.setattr(STORED, 0)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=100_000))
    monkeypatch.setattr("fastelm._training.prepare.draw_sample", None)
    with pytest.raises(ValueError, match=r"12,000 rows needs at least 0.3 MB .* 0.1 MB free"):
        fit()


def test_too_little_memory_is_refused_before_x_is_read(monkeypatch):
    with_rules(monkeypatch)
    monkeypatch.setattr("fastelm._training.boosted.all_rows.usable_memory", lambda: 100_000)
    monkeypatch.setattr("fastelm._training.prepare.draw_sample", None)
    with pytest.raises(ValueError, match=r"12,000 rows need at least 0.5 MB of memory"):
        fit()


def test_a_disk_that_fills_is_named(monkeypatch):
    class Full(io.BytesIO):
        def write(self, _):
            raise OSError(errno.ENOSPC, "No space left on device")

    with_rules(monkeypatch)
    monkeypatch.setattr(STORED, 0)
    monkeypatch.setattr(tempfile, "TemporaryFile", Full)
    with pytest.raises(OSError, match=r"No space left on device\. Set TMPDIR"):
        fit()


def test_noise_is_not_learnt_and_a_category_leaks_no_label(route):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(X).assign(card=rng.integers(3000, size=len(X)).astype(str))
    model = fit(table, rng.random(len(X)) < 0.3)
    assert held_out_auc(model) < 0.55 and model.report.n_rules < 20


def test_rules_read_categories_crosses_and_gaps(route):
    (table, y), new = shop_table(8000), shop_table(4000, seed=1)
    table["card"], new[0]["card"] = (np.arange(8000) * 7 % 900).astype(str), "3"
    model = fit(table, y)
    assert model.report.n_rules and precision(model, *new) > 0.95


def test_rows_of_weight_zero_are_as_if_removed(route):
    is_kept = np.arange(len(X)) % 3 > 0
    weighted = fit(np.where(is_kept[:, None], X, 1e30), Y, sample_weight=is_kept * 1.0)
    expected = fit(X[is_kept], Y[is_kept]).decision_function(NEW_X)
    assert_allclose(weighted.decision_function(NEW_X), expected, atol=1e-3)


def test_weights_decide_between_rows_that_disagree(route):
    is_false = np.arange(len(X)) % 2 == 0
    y = np.where(is_false, pockets(len(X), seed=5)[1], Y)
    model = fit(X, y, sample_weight=np.where(is_false, 1e-3, 0.7))
    assert precision(model) > 0.78
    assert model.predict_proba(NEW_X)[NEW_Y == 1, 1].mean() > 0.6  # 0.45 if they counted alike


def test_groups_stay_on_one_side(route):
    rng, cards = np.random.default_rng(0), np.repeat(np.arange(600), 20)
    data = rng.normal(size=(600, 6))[cards] + rng.normal(0, 0.01, (len(cards), 6))
    y = (rng.random(600) < 0.4)[cards]
    assert held_out_auc(fit(data, y, groups=cards)) < 0.65 < 0.8 < held_out_auc(fit(data, y))


def test_a_few_large_groups_get_folds_instead_of_one_part(monkeypatch):
    with_rules(monkeypatch)
    model = fit(groups=np.arange(len(X)) % 5)
    assert model.report.fold_scores.shape == (1, 5) and precision(model) > 0.82


@pytest.mark.parametrize(
    "order", [dict(cv=TimeSeriesSplit(3)), dict(time=np.arange(len(X)))], ids=["cv", "time"]
)
def test_in_time_order_rules_learn_from_the_latest_rows_too(route, order):
    is_late, y = np.arange(len(X)) > 10_800, Y.copy()
    data = np.c_[X, np.where(is_late, X[::-1, 0], 0)]
    y[data[:, 8] > 0.5] = 1
    model = fit(data, y, **order)
    assert model.report.n_rules and model.predict(np.c_[NEW_X, np.ones(len(X))]).mean() > 0.9
    assert precision(model, np.c_[NEW_X, np.zeros(len(X))]) > 0.8


def test_given_folds_are_kept(route):
    model = fit(cv=3)
    assert model.report.fold_scores.shape == (1, 3) and precision(model) > 0.82


def test_targets_in_any_units(route):
    def targets(X, y):
        return np.c_[5e6 + 1e4 * y, 1e-3 * np.sin(2 * X[:, 0]) * X[:, 1]]

    options = dict(method="boosted", random_state=0)
    model = fastelm.fit_regressor(X, targets(X, Y), **options)
    scores = r2_score(targets(NEW_X, NEW_Y), model.predict(NEW_X), multioutput="raw_values")
    assert model.report.n_rules and (scores > [0.65, 0.9]).all()


def test_a_fit_neither_closes_on_a_far_target_nor_gives_up_for_it():
    def mean(X):
        return np.sin(2 * X[:, 0]) * X[:, 1] + X[:, 2]

    rng = np.random.default_rng(0)
    data, new = rng.normal(size=(210_000, 8)), rng.normal(size=(50_000, 8))
    noise = rng.standard_t(2, len(data))
    model = fastelm.fit_regressor(data, mean(data) + noise, random_state=0)
    assert noise.max() > 1000 and model.report.n_rules > 100
    assert r2_score(mean(new), model.predict(new)) > 0.95


def test_several_labels_sparse_rows_and_evaluate(route):
    model = fit(csr_array(X), np.c_[Y, X[:, 0] * X[:, 1] > 1])
    assert average_precision_score(NEW_Y, model.predict_proba(NEW_X)[:, 0]) > 0.82
    assert fastelm.evaluate(X, Y, 2, random_state=0).average_precision > 0.78


def test_constant_columns_give_a_constant_model(route):
    model = fit(np.ones((len(X), 2)), Y, groups=np.arange(len(X)))
    assert model.report.n_rules == 0
    assert_allclose(model.predict_proba(np.ones((1, 2)))[0, 1], Y.mean(), atol=0.01)


def test_progress_shows_the_held_out_loss(route, capsys, monkeypatch):
    monkeypatch.setattr("tqdm.tqdm.update", lambda bar, _: bar.refresh())
    fit(X[:4000], Y[:4000], progress=True)
    lines = capsys.readouterr().err.split("\r")
    for stage in "boosting", "all rows":
        assert any(line.startswith(stage) and "held-out loss 0." in line for line in lines)
