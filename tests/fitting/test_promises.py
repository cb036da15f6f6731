"""Probabilities are real chances, intervals cover, and no held-out label informs training."""

import io

import numpy as np
import pandas as pd
import pytest
from model_files import content, plain
from samples import blobs, further, shop_table
from scipy.sparse import csr_array
from scipy.special import expit
from sklearn.model_selection import ShuffleSplit, TimeSeriesSplit

import fastelm
from fastelm._training import train
from fastelm.sklearn import EnsembleELMClassifier

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def test_every_default_gives_the_chance_at_the_real_prevalence():
    (X, y), (new, _) = blobs((2850, 150)), blobs((9500, 500), seed=1)
    model = fastelm.fit(X, y, random_state=0)
    labels = fastelm.fit(X, np.c_[y, X[:, 3] > 0], random_state=0)
    for own in model, labels, EnsembleELMClassifier.from_model(model):
        assert own.predict_proba(new)[:, int(own is not labels)].mean() == pytest.approx(0.05, 0.1)
    decided = model.predict_proba(new, prior="decision").argmax(axis=1)
    np.testing.assert_array_equal(decided, model.predict(new))


@pytest.mark.parametrize("n_columns", [0, 1, 3])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_few_distinct_rows_give_their_own_chances(n_columns, n_classes):
    rng = np.random.default_rng(0)
    X = np.c_[np.ones(20_000), rng.random((20_000, n_columns)) < 0.2]
    risk = expit(X.sum(axis=1) * 1.5 - 6)
    y = (rng.random(20_000) < risk) * rng.integers(1, n_classes, 20_000)
    chances = fastelm.fit(X, y, random_state=0).predict_proba(X)
    np.testing.assert_allclose(chances.mean(axis=0), np.bincount(y) / len(y), rtol=0.03)
    for n_raised in range(1, min(n_columns, 2) + 2):
        own = X.sum(axis=1) == n_raised
        assert 1 - chances[own, 0].mean() == pytest.approx((y[own] > 0).mean(), rel=0.2)


@pytest.mark.parametrize("repeated", [0, 1])
def test_real_repeats_count_in_the_prevalence(repeated):
    def rows(seed):
        X, y = blobs((1800, 200), separation=1.5, seed=seed)
        times = np.where(y == repeated, np.random.default_rng(seed).integers(1, 7, 2000), 1)
        return X.repeat(times, axis=0), y.repeat(times)

    (X, y), (new, new_y) = rows(0), rows(1)
    model = fastelm.fit(X, y, random_state=0)
    assert model.report.rows_used == 2000  # so that no copy is on the other side of a fold
    assert model.predict_proba(new)[:, 1].mean() == pytest.approx(new_y.mean(), rel=0.1)


@pytest.mark.parametrize("seed", range(3))
def test_a_class_of_two_rows_takes_few_others(seed):
    (X, y), (new, new_y) = blobs((2400, 600), seed=seed), blobs((4000, 1000), seed=9)
    without = fastelm.fit(X, y, random_state=0).predict(new)
    y[:2] = 2
    predicted = fastelm.fit(X, y, random_state=0).predict(new)
    assert (predicted == 2).mean() < 0.03
    assert fastelm.gmean(new_y, predicted) > fastelm.gmean(new_y, without) - 0.02


def training_rows(monkeypatch, X, y, **options):
    """What a fit hands to its method."""

    def stop(*arguments):
        raise StopIteration(prepare(*arguments))

    prepare = train.prepare
    with monkeypatch.context() as patch, pytest.raises(StopIteration) as stopped:
        patch.setattr(train, "prepare", stop)
        fastelm.fit(X, y, random_state=0, **options)
    return stopped.value.value


N = 5000
SPLITS = {
    "folds": [(np.arange(N) % 5 != k, np.arange(N) % 5 == k) for k in range(5)],
    "many folds": [(np.arange(N) % 12 != k, np.arange(N) % 12 == k) for k in range(12)],
    "one holdout": [(np.arange(N) % 4 > 0, np.arange(N) % 4 == 0)],
    "overlapping": list(ShuffleSplit(3, test_size=0.25, random_state=0).split(range(N))),
    "forward": list(TimeSeriesSplit(4).split(range(N))),
}


@pytest.mark.parametrize("name", SPLITS)
@pytest.mark.parametrize("form", ["table", "sparse"])
def test_held_out_labels_reach_no_score_that_their_split_trains_on(monkeypatch, name, form):
    table, y = shop_table(N)
    levels = np.random.default_rng(0).integers(600, size=N)
    X = table.assign(till=pd.Categorical(levels % 90))
    if form == "sparse":
        X = csr_array((np.ones(N), (np.arange(N), levels)))
    training, held = (np.arange(N)[side] for side in SPLITS[name][-1])
    changed = y.copy()
    changed[held[:300]] = y[held[:300]][::-1]
    # Rows of a class are dealt in their order, so the classes' counts before each must stay.
    monkeypatch.setattr("fastelm._rows.census.shuffled_places", lambda *_: np.arange(N))
    monkeypatch.setattr("fastelm._columns.cross_search.MOST_CROSSES", 1)  # all labels rank them

    def scores(labels):
        rows = training_rows(monkeypatch, X, labels, cv=SPLITS[name])
        encoder, (_, chosen, versions, _) = rows.scale.encoder, rows.scale.sources
        assert form == "sparse" or encoder.encoder.crosses
        folds = rows.data.info.cross_folds
        encoded, matches = encoder.read(X, folds)
        each = [encoded[:, encoder.informed]]
        if len(chosen) > 1:
            each += list(encoder.rescore(X, encoded, matches, chosen[1:, folds]))
        return each[versions[len(SPLITS[name]) - 1]][training], each[0]

    (own, final), (own_after, final_after) = scores(y), scores(changed)
    assert own.std(axis=0).all()
    if form == "table":  # a cell's frequency is scaled to the sample, whose size the patch varies
        np.testing.assert_allclose(own[:, 1], own_after[:, 1], atol=3e-3)
        own, own_after = own[:, ::2], own_after[:, ::2]
    np.testing.assert_allclose(own, own_after, atol=1e-12)
    assert name == "forward" or not np.allclose(final, final_after)


@pytest.mark.parametrize(
    ("method", "n_levels"), [("auto", 90), *further(("auto", 30), ("balanced", 90))]
)
def test_coin_flips_promise_no_precision(method, n_levels):
    too_high = 0
    for seed in range(6):
        rng = np.random.default_rng(seed)
        X = pd.DataFrame({"branch": pd.Categorical(rng.integers(n_levels, size=2000))})
        model = fastelm.fit(X, rng.random(2000) < 0.05, method=method, random_state=0)
        too_high += model.at_operating_point(flag_rate=0.2).report.intervals["precision"][0] > 0.05
    assert too_high <= 1


@pytest.mark.parametrize("seed", [1, 3])
def test_a_budget_holds_beside_id_columns(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({n: pd.Categorical(rng.integers(n, size=14_000)) for n in (60, 1500)})
    X["x"] = rng.normal(size=14_000)
    y = rng.random(14_000) < expit(0.4 * X.x - 4)
    fastelm.fit(X[:4000], y[:4000], random_state=0).save(file := io.BytesIO())
    model = fastelm.load(io.BytesIO(file.getvalue())).at_operating_point(flag_rate=0.05)
    low, high = model.report.intervals["flag_rate"]
    assert 0.025 < low < model.predict(X[4000:]).mean() < high < 0.09


@pytest.mark.parametrize("value", ["kiosk", None])
def test_an_unknown_level_gets_about_the_mean(value):
    rng = np.random.default_rng(0)
    channel = rng.choice(["web", "shop", "phone", "post"], 5000, p=[0.3, 0.25, 0.25, 0.2])
    X, row = (
        pd.DataFrame({"channel": channel, "x": rng.normal(size=5000)}),
        dict(channel=value, x=0),
    )
    y = rng.random(5000) < np.where(channel == "web", 0.3, 0.005)
    fastelm.fit(X, y, random_state=0).save(file := io.BytesIO())
    risk = fastelm.load(io.BytesIO(file.getvalue())).predict_proba([row])[0, 1]
    assert 0.4 * y.mean() < risk < 1.7 * y.mean()
    cost = 100.0 * (channel == "web") + rng.normal(size=5000)
    predicted = fastelm.fit_regressor(X, cost, random_state=0).predict([row])
    assert predicted == pytest.approx(cost.mean(), abs=10)


@pytest.mark.parametrize("n_levels", [4, 100])
@pytest.mark.parametrize("weight", [None, np.linspace(0.5, 4, 1000)[::-1]])
def test_a_level_of_one_row_is_never_stored(n_levels, weight):
    X, y = blobs((900, 100))
    table = pd.DataFrame({"x": X[:, 1], "payee": [f"shop {n % n_levels}" for n in range(1000)]})
    table.loc[:3, "payee"] = "Jo Private", "SHOP 1", "Two Rows", "Two Rows"
    model = fastelm.fit(table, y, sample_weight=weight, random_state=0)
    model.to_onnx(graph := io.BytesIO())
    for written in plain(content(model)), graph.getvalue():
        assert b"Jo Private" not in written and b"Two Rows" in written
