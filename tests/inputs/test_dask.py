"""Dask input, on a local cluster of worker processes."""

import os
import signal
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import cloudpickle
import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.callbacks import Callback
from distributed import Client, LocalCluster
from model_files import stored
from samples import blobs, further, notes, pockets, shop_table, small, tags
from sklearn.metrics import average_precision_score
from tuning import with_rules

import fastelm
from fastelm._training.budget import Budget

pytestmark = [pytest.mark.xdist_group("cluster"), pytest.mark.usefixtures("client")]
X, Y = blobs((5000, 700, 300), 5)
# The sample is small so that workers must reduce their own rows, as they do on large data.
SMALL = dict(n_hidden=16, n_networks=3, random_state=0, max_rows=1200)


@pytest.fixture(scope="module")
def client():
    settings = dict(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with LocalCluster(**settings) as cluster, Client(cluster) as client:
        yield client


def assert_agree(model, expected, rows=X):
    assert model.classes.tolist() == expected.classes.tolist()
    np.testing.assert_allclose(model.report.fold_scores, expected.report.fold_scores, atol=1e-9)
    np.testing.assert_allclose(model.predict_proba(rows), expected.predict_proba(rows), atol=1e-5)


@pytest.mark.parametrize("method", ["stratified", *further("balanced", "kfold")])
def test_any_chunking_of_rows_sorted_by_class(method):
    order = np.argsort(Y, kind="stable")
    data, y = X[order], Y[order]
    lazy = (
        da.from_array(data, chunks=((0, 10, 2990, 0, 2900, 100), 2)),
        da.from_array(y, chunks=1700),
    )
    model = fastelm.fit(*lazy, method=method, **SMALL)
    assert_agree(model, fastelm.fit(data, y, method=method, **SMALL))


def test_unknown_chunk_sizes_with_weights_and_groups():
    kept = (X[:, 4] > -1) & (np.arange(6000) // 1500 != 1)
    columns = X, Y, np.arange(6000) % 3, np.arange(6000) % 50
    lazy = [da.from_array(a, chunks=1500)[da.from_array(kept, chunks=1500)] for a in columns]
    models = [
        fastelm.fit(a, b, sample_weight=weight, groups=groups, method="stratified", **SMALL)
        for a, b, weight, groups in (lazy, [column[kept] for column in columns])
    ]
    assert_agree(*models)
    np.testing.assert_array_equal(models[0].predict(lazy[0]).compute(), models[0].predict(X[kept]))


def test_rank_deficient_input_and_supplied_splits():
    data = np.sign(X[:, :3])
    splits = [(np.arange(2000), np.arange(2000, 4000)), (np.arange(4000), np.arange(4000, 6000))]
    options = dict(method="stratified", cv=splits, **dict(SMALL, n_networks=1))
    model = fastelm.fit(da.from_array(data, chunks=1700), Y, **options)
    assert_agree(model, fastelm.fit(data, Y, **options), data)


def test_dataframes_with_text_and_updates():
    frame = pd.DataFrame(X, columns=list("abcde")).assign(shop=np.where(X[:, 1] > 1, "x", "y"))
    labels = pd.Series(np.array(["ok", "fraud", "fault"])[Y])
    lazy, lazy_labels = (dd.from_pandas(value, npartitions=4) for value in (frame, labels))
    model = fastelm.fit(lazy, lazy_labels, updatable=True, **SMALL).update(lazy, lazy_labels)
    expected = fastelm.fit(frame, labels, updatable=True, **SMALL).update(frame, labels)
    assert_agree(model, expected, frame)
    np.testing.assert_array_equal(model.predict(lazy).compute(), model.predict(frame))


@pytest.mark.parametrize(
    ("method", "max_rows"),
    [("auto", 3000), *further(("auto", None), ("boosted", None), ("boosted", 3000))],
)
def test_boosting_with_tallies_and_crosses_over_partitions(method, max_rows):
    table, y = shop_table(8000)
    table["card"] = (np.arange(8000) * 7 % 900).astype(str)
    options = dict(method=method, max_rows=max_rows, random_state=0)
    for rows in ({}, dict(sample_weight=np.arange(8000) % 3, groups=np.arange(8000) // 9)):
        lazy = dd.from_pandas(table, npartitions=5)
        model, expected = (fastelm.fit(own, y, **options, **rows) for own in (lazy, table))
        assert stored(model)["encoder"]["crosses"]
        assert_agree(model, expected, table)
    np.testing.assert_allclose(model.predict_proba(lazy).compute(), model.predict_proba(table))


def test_a_sample_larger_than_the_first_is_drawn_from_partitions():
    data, y = blobs((45_000, 3000), 3)
    model = fastelm.fit(da.from_array(data, chunks=((0, 30_000, 18_000), 3)), y, random_state=0)
    assert model.report.rows_used == 48_000
    assert_agree(model, fastelm.fit(data, y, random_state=0), data)


def test_text_constraints_and_costs_by_row():
    table, y = notes(3000)
    table["amount"] = np.arange(3000) % 70.0
    options = dict(monotone_constraints={"size": 1}, max_rows=2000, random_state=0)
    lazy = dd.from_pandas(table, npartitions=3)
    model, expected = (fastelm.fit(own, y, **options) for own in (lazy, table))
    assert model.report.text == ("note",)
    assert_agree(model, expected, table)
    priced = model.at_operating_point(miss_cost="amount", alert_cost=5)
    np.testing.assert_array_equal(priced.predict(lazy).compute(), priced.predict(table))
    on_dask, local = (priced.assess(own, y) for own in (lazy, table))
    assert (on_dask.amount_saved, on_dask.ks) == pytest.approx((local.amount_saved, local.ks))


def test_exposure_and_intervals():
    table = pd.DataFrame(X, columns=list("abcde")).assign(years=1 + np.arange(6000) % 4)
    y, lazy = Y * table["years"].to_numpy(), dd.from_pandas(table, npartitions=3)
    options = dict(loss="poisson", exposure="years", random_state=0)
    model, expected = (fastelm.fit_regressor(own, y, **options) for own in (lazy, table))
    for method in "predict", "predict_interval":
        wanted = getattr(expected, method)(table, exposure="years")
        for exposure in "years", lazy["years"], table["years"].to_numpy():
            found = getattr(model, method)(lazy, exposure=exposure).compute()
            np.testing.assert_allclose(found, wanted, rtol=1e-3, atol=1e-3)
    on_dask, local = (model.assess(own, y, exposure="years") for own in (lazy, table))
    np.testing.assert_allclose(on_dask.deciles["actual"], local.deciles["actual"])


def test_predict_is_lazy():
    model = fastelm.fit(X, Y, **SMALL)
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("predict computed something")):
        lazy = model.predict_proba(da.from_array(X, chunks=((0, 1000, 5000), 3)))
        with pytest.raises(ValueError, match="X has 4 features"):
            model.predict(da.from_array(X[:, :4]))
    assert lazy.shape == (6000, 3)
    np.testing.assert_allclose(lazy.compute(), model.predict_proba(X), atol=1e-12)


def test_a_model_that_has_served_one_row_goes_to_the_workers(client):
    model = fastelm.fit(X[::10], Y[::10] > 0, method="boosted", random_state=0)
    alone = model.predict_proba(X[:1])
    model.explain(X[:1])
    lazy = model.predict_proba(da.from_array(X[:101], chunks=((1, 100), 5)))
    np.testing.assert_array_equal(client.compute(lazy).result(timeout=60)[:1], alone)


def test_bad_input_is_named():
    spoilt = X.copy()
    spoilt[4002, 1] = np.inf
    with pytest.raises(ValueError, match=r"partition from row 4,000.*row 2, column 1"):
        fastelm.fit(da.from_array(spoilt, chunks=2000), Y)
    with pytest.raises(ValueError, match="y has 5,999 values for 6,000 rows"):
        fastelm.fit(da.from_array(X, chunks=2000), da.from_array(Y[1:]))


def test_a_whole_fit_inside_a_worker(client):
    def work():
        from fastelm._base.resources import default_threads

        return fastelm.fit(X[:1000], Y[:1000], **SMALL), default_threads()

    model, threads = client.submit(work).result()
    assert threads == 1
    assert_agree(model, fastelm.fit(X[:1000], Y[:1000], **SMALL))


def test_killing_a_worker_in_mid_fit_gives_the_same_model(client, tmp_path):
    options = dict(method="stratified", **SMALL)
    expected = fastelm.fit(da.from_array(X, chunks=1000), Y, **options)

    def stall_once(block, block_id):
        """The third read of this block is the pass that accumulates Gram matrices."""
        if block_id[0] == 4:
            reads = len(list(tmp_path.glob("read*")))
            (tmp_path / f"read{reads}-{os.getpid()}").touch()
            time.sleep(200 if reads == 2 else 0)
        return block

    lazy = da.from_array(X, chunks=1000).map_blocks(stall_once, meta=X[:0])
    with ThreadPoolExecutor(1) as background:
        fitting = background.submit(fastelm.fit, lazy, Y, **options)
        while not (stalled := list(tmp_path.glob("read2-*"))):
            assert not fitting.done(), fitting.result()
            time.sleep(0.02)
        os.kill(int(stalled[0].name.partition("-")[2]), signal.SIGKILL)
        model = fitting.result(180)
    np.testing.assert_array_equal(model.decision_function(X), expected.decision_function(X))


POCKETS = pockets()


def fit_pockets(**options):
    """Two of the partitions have no row that counts."""
    weight = np.repeat([0, 1], [100, 11_900])
    lazy = da.from_array(POCKETS[0], chunks=((0, 100, 5000, 3, 6897), 8))
    return fastelm.fit(lazy, POCKETS[1], sample_weight=weight, random_state=0, **options)


def held_bytes(client):
    return sum(client.run(lambda dask_worker: dask_worker.state.nbytes).values())


@pytest.mark.parametrize("route", ["ample", *further("sampled")])
def test_the_workers_learn_rules_as_one_machine_does(route, monkeypatch):
    with_rules(monkeypatch, route)
    local = fastelm.fit(POCKETS[0][100:], POCKETS[1][100:], random_state=0)
    with dask.config.set(scheduler="threads"):
        threaded = fit_pockets()
    for name in "grow_rules", "sum_over_rules", "lay_features":  # which the client mustn't call
        module = "rules" if name == "grow_rules" else "shards"
        monkeypatch.setattr(f"fastelm._training.boosted.{module}.{name}", None)
    model, (rows, y) = fit_pockets(), pockets(seed=1)
    assert model.report.n_rules and model.report.rows_used == 11_900
    np.testing.assert_array_equal(model.predict_proba(rows), threaded.predict_proba(rows))
    found, expected = (
        average_precision_score(y, m.decision_function(rows)) for m in (model, local)
    )
    assert found == pytest.approx(expected, abs=0.003)


def test_effort_and_a_time_limit(client, monkeypatch):
    with_rules(monkeypatch)
    rows, model = POCKETS[0], fit_pockets(effort=1.23)
    with dask.config.set(scheduler="threads"):
        threaded = fit_pockets(effort=1.23)
    np.testing.assert_array_equal(model.predict_proba(rows), threaded.predict_proba(rows))
    assert model.report.effort == 1.23

    def end_at_once(budget, pool):
        """The time runs out while the workers store their rows."""
        budget.start(kept_back=1e7)
        return interrupting(budget, pool)

    interrupting = Budget.interrupting
    with monkeypatch.context() as patch:
        patch.setattr(Budget, "interrupting", end_at_once)
        stopped = fit_pockets(time_limit=1e6)
    again = fit_pockets(effort=stopped.report.effort)
    np.testing.assert_array_equal(stopped.predict_proba(rows), again.predict_proba(rows))
    assert stopped.report.effort < 1 and not stopped.report.n_rules


def after_round(monkeypatch, number, act):
    from fastelm._training.boosted.rules import RuleMember

    learn, rounds = RuleMember.learn, count(1)

    def learn_and_act(*arguments):
        if next(rounds) == number:
            act()
        return learn(*arguments)

    monkeypatch.setattr(RuleMember, "learn", learn_and_act)


def test_a_worker_that_dies_with_its_stored_rows_costs_only_time(client, monkeypatch):
    def kill():
        sizes = client.run(lambda dask_worker: (dask_worker.state.nbytes, os.getpid()))
        os.kill(killed.setdefault("pid", max(sizes.values())[1]), signal.SIGKILL)

    with_rules(monkeypatch)
    expected, killed = fit_pockets(), {}
    after_round(monkeypatch, 3, kill)
    model, rows = fit_pockets(), POCKETS[0]
    assert killed
    np.testing.assert_array_equal(model.decision_function(rows), expected.decision_function(rows))
    try:
        client.wait_for_workers(2, timeout=20)
    except TimeoutError:  # now and then, Dask's nanny fails to replace the worker
        client.cluster.scale(3)
        client.wait_for_workers(2, timeout=60)


def test_an_interrupted_fit_frees_the_workers(client, monkeypatch):
    def interrupt():
        during.append(held_bytes(client))
        raise KeyboardInterrupt

    with_rules(monkeypatch)
    before, during = held_bytes(client), []
    after_round(monkeypatch, 2, interrupt)
    with pytest.raises(KeyboardInterrupt) as kept:  # as a notebook keeps the last traceback
        fit_pockets()
    for _ in range(3000):
        if held_bytes(client) <= before:
            break
        time.sleep(0.01)
    assert kept.traceback and held_bytes(client) <= before and during[0] > 200_000


def test_dates_times_and_durations():
    when = pd.to_datetime(1.7e9 + X[:, 0] * 1e7, unit="s", utc=True).tz_convert("Europe/Paris")
    table = pd.DataFrame({"when": when, "wait": pd.to_timedelta(X[:, 1], unit="h")})
    table.loc[:2500, "when"] = pd.NaT  # all of the first partition
    table["clock"] = pd.Series(when.time).astype("time64[us][pyarrow]")
    lazy = dd.from_pandas(table, npartitions=3)
    model, expected = fastelm.fit(lazy, Y, **SMALL), fastelm.fit(table, Y, **SMALL)
    assert_agree(model, expected, table)
    np.testing.assert_allclose(model.predict_proba(lazy).compute(), model.predict_proba(table))


def _tables():
    """Rows whose label can be learnt only if it stays with them."""
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"key": rng.integers(0, 400, 4000), "id": rng.permutation(4000)})
    rows = rows.assign(x=rng.normal(size=4000)).assign(y=lambda table: table.x > 1)
    extra = pd.DataFrame({"key": np.arange(400), "z": rng.normal(size=400)})
    return rows, dd.from_pandas(rows, npartitions=6), dd.from_pandas(extra, npartitions=3)


REORDERED = {
    "merge": lambda rows, extra: rows.merge(extra),
    "merge by tasks": lambda rows, extra: rows.merge(extra, shuffle_method="tasks"),
    "broadcast": lambda rows, extra: rows.merge(extra, broadcast=True),
    "set_index": lambda rows, extra: rows.set_index("key"),
    "shuffle": lambda rows, extra: rows.shuffle("key"),
    "sort": lambda rows, extra: rows.sort_values("key"),
}


@pytest.fixture
def scheduler(request):
    settings = {"scheduler": "threads", "dataframe.shuffle.method": "disk"}
    with dask.config.set(settings if request.param == "threads" else {}):
        yield


@pytest.mark.parametrize(
    ("name", "scheduler"),
    [
        ("merge", "cluster"),
        *((name, "threads") for name in [*REORDERED][1::2]),
        *further(*((name, "threads") for name in [*REORDERED][::2])),
        *further(*((name, "cluster") for name in REORDERED if name != "merge")),
    ],
    indirect=["scheduler"],
)
def test_rows_keep_their_labels_through_a_join_or_shuffle(name, scheduler):
    local, *lazy = _tables()
    table = REORDERED[name](*lazy)
    model = fastelm.fit(table[["x", "id"]], table["y"], **SMALL)
    assert fastelm.gmean(local.y, model.predict(local)) > 0.97
    with pytest.raises(ValueError, match=r"persist\(\)"):
        fastelm.fit(table[["x", "id"]], table["y"].compute(), **SMALL)
    with pytest.raises(ValueError, match=r"persist\(\)"):
        fastelm.fit(table[["x"]].values, table["y"].values, **SMALL)
    with pytest.warns(UserWarning, match=r"persist\(\)"):
        model.predict(table)
    table = table.persist()
    model = fastelm.fit(table[["x", "id"]], table["y"].compute(), **SMALL)
    assert fastelm.gmean(table["y"].compute(), model.predict(table).compute()) > 0.97


@pytest.mark.parametrize("scheduler", ["threads", *further("cluster")], indirect=True)
def test_a_small_table_merged_with_a_parquet_folder(scheduler, tmp_path):
    """Dask reads y from fewer, larger partitions than X, and the merge orders each by its key."""
    local, rows, extra = _tables()
    rows.assign(**{f"unused{at}": rows.x for at in range(8)}).to_parquet(tmp_path)
    rows, extra = dd.read_parquet(tmp_path), extra.compute()
    table = dd.merge(extra, rows)
    X, y = table.drop(columns="y"), table["y"]
    whole = pd.concat([part.compute() for part in table.to_delayed(optimize_graph=False)])
    expected = fastelm.fit(whole.drop(columns="y"), whole.y, **SMALL)
    assert_agree(model := fastelm.fit(X, y, **SMALL), expected, whole)
    assert model.assess(X, y).gmean > 0.97
    for apart in (X, y.compute().to_numpy()), (X.values, y.values):
        with pytest.raises(ValueError, match=r"persist\(\)"):
            fastelm.fit(*apart, **SMALL)
    with pytest.warns(UserWarning, match=r"persist\(\)"):
        model.predict(X)

    looked_up = rows.merge(extra, how="left").drop(columns="y")  # which keeps the rows' order
    with warnings.catch_warnings(action="error"):
        predicted = fastelm.fit(looked_up, local.y.to_numpy(), **SMALL).predict(looked_up)
    assert fastelm.gmean(local.y, predicted.compute()) > 0.97


@pytest.mark.parametrize("scheduler", ["threads"], indirect=True)
def test_a_merge_by_the_nearest_key_keeps_its_order(scheduler):
    local, _, extra = _tables()
    local = local.sort_values("key", ignore_index=True)
    table = dd.merge_asof(dd.from_pandas(local, 3), extra, on="key")
    for y in table["y"], local.y.to_numpy():
        model = fastelm.fit(table[["x"]], y, **SMALL)
        assert fastelm.gmean(local.y, model.predict(local)) > 0.97


@pytest.mark.parametrize("scheduler", ["threads"], indirect=True)
def test_a_local_y_whose_index_is_in_another_order_is_refused(scheduler):
    local = _tables()[0].set_index("id")
    for y in local.y, dd.from_pandas(local.y, 2, sort=False):
        with pytest.raises(ValueError, match="same index in different orders"):
            fastelm.fit(dd.from_pandas(local[["x"]], 3), y, **SMALL)  # which sorts by the index


@pytest.mark.parametrize("scheduler", ["threads", *further("cluster")], indirect=True)
def test_an_index_of_distinct_values_fixes_the_order(scheduler):
    local, lazy, _ = _tables()
    local, table = local.set_index("id").sort_index(), lazy.set_index("id")
    model = fastelm.fit(table[["x"]], local.y, **SMALL)
    assert_agree(model, fastelm.fit(local[["x"]], local.y, **SMALL), local)


def test_columns_that_were_persisted_in_different_orders_are_refused():
    _, table, _ = _tables()
    y = table["y"].map_partitions(lambda part: part[::-1]).persist()
    with pytest.raises(ValueError, match=r"same index in different orders.*persist\(\)"):
        fastelm.fit(table[["x"]].persist(), y, **SMALL)


@pytest.mark.parametrize("name", ["X", "y"])
def test_rows_that_change_between_passes_are_refused(name):
    local, table, _ = _tables()
    table = table.map_partitions(lambda part: part.sample(frac=1).set_axis(part.index))
    X, y = (table[["x"]], local.y) if name == "X" else (_tables()[1][["x"]], table["y"])
    with pytest.raises(ValueError, match=rf"other rows of {name}.*persist\(\)"):
        fastelm.fit(X, y, **SMALL)


def test_copies_in_different_partitions_are_merged():
    rows = np.tile(np.arange(600), 3)
    model = fastelm.fit(da.from_array(X[rows], chunks=500), Y[rows], **SMALL)
    assert_agree(model, fastelm.fit(X[:600], Y[:600], **SMALL))


@pytest.mark.filterwarnings("error:X was joined")
@pytest.mark.parametrize("scheduler", ["threads"], indirect=True)  # a cluster's leaves no trace
def test_a_join_that_is_persisted_twice_is_warned_of(scheduler):
    _, rows, extra = _tables()
    table = rows.merge(extra)
    for y in table["y"].persist(), table["y"].compute():
        with pytest.warns(UserWarning, match="persisted apart from y"):
            fastelm.fit(table[["x", "z"]].persist(), y, **SMALL)
    table = table.persist()
    for y in table["y"], table["y"].compute():
        fastelm.fit(table[["x", "z"]], y, **SMALL)


@pytest.mark.parametrize("method", ["elm", *further("balanced", "boosted")])
def test_a_regressor_on_a_dataframe(method):
    table = shop_table()[0].assign(card=lambda own: (own.index % 97).astype(str))
    y = pd.DataFrame({"a": table["amount"] + table.index % 97 / 50, "b": table["day"] * 1e6})
    lazy, options = dd.from_pandas(table, 4), dict(small(method), max_rows=1200)
    lazy_y = dd.from_pandas(y, 3)
    local, model = (fastelm.fit_regressor(*own, **options) for own in ((table, y), (lazy, lazy_y)))
    assert model.targets == ("a", "b")
    assert (
        np.abs(model.predict(lazy).compute() - local.predict(table)) < 1e-4 * y.std().values
    ).all()
    assert model.assess(lazy, lazy_y[["b", "a"]]).r2 == pytest.approx(model.assess(table, y).r2)
    with pytest.raises(ValueError, match="at row 2500, column 'a'"):
        fastelm.fit_regressor(lazy, dd.from_pandas(y.drop(2500).reindex(y.index), 3))


@pytest.mark.parametrize("method", ["balanced", *further("stratified", "boosted")])
@pytest.mark.exhaustive
def test_several_labels_on_arrays(method):
    rows, labels = tags(3000)
    lazy, options = (
        (da.from_array(rows, (1100, 4)), da.from_array(labels, (1700, 2))),
        small(method),
    )
    local, model = (fastelm.fit(*own, max_rows=1200, **options) for own in ((rows, labels), lazy))
    np.testing.assert_allclose(
        model.predict_proba(lazy[0]).compute(), local.predict_proba(rows), atol=1e-5
    )
    assert model.assess(*lazy)[1].gmean == model.assess(rows, labels)[1].gmean


def test_assessing_sends_back_no_copy_of_the_models_own_scores():
    (X, y), sizes = blobs((18_000, 2000)), []
    model = fastelm.fit(X, y, **small("balanced"))
    parts = da.from_array(X[:200], 20), da.from_array(y[:200], 20)
    measure = Callback(
        posttask=lambda key, result, *_: sizes.append(len(cloudpickle.dumps(result)))
    )
    with dask.config.set(scheduler="synchronous"), measure:
        model.assess(*parts)
    assert 0 < max(sizes) < 50_000
