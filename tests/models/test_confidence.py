"""A goal with a confidence keeps a margin, and holds as often as it says."""

import re

import numpy as np
import pytest
from samples import blobs, small, tags
from scipy.stats import norm

import fastelm

GOALS = dict(recall=0.8, precision=0.7, false_positive_rate=0.05, flag_rate=0.15)
X, Y = blobs((900, 150))


@pytest.fixture(scope="module")
def model():
    return fastelm.fit(X, Y, random_state=0)


@pytest.mark.parametrize("group_size", [1, 6])
def test_each_goal_holds_nine_times_in_ten(group_size):
    """One column, so that the true rates follow from where the threshold lies along it.

    A group's rows are nearly alike, so they are worth hardly more than one.
    """
    held, grid = [], np.linspace(-2, 4, 3001)
    for seed in range(60):
        rng = np.random.default_rng(seed)
        y, groups = rng.random(800) < 0.15, np.arange(800).repeat(group_size)
        x = rng.normal(rng.normal(2 * y)[groups], 0.05)[:, None]
        given = dict(groups=groups) if group_size > 1 else {}
        fitted = fastelm.fit(x, y[groups], monotone_constraints=[1], random_state=0, **given)
        for name, wanted in GOALS.items():
            try:
                moved = fitted.at_operating_point(**{name: wanted}, confidence=0.9)
            except ValueError:
                held.append(np.nan)
                continue
            with pytest.warns(fastelm.DriftWarning):
                cut = grid[moved.predict(np.r_[grid, [99] * 999][:, None]).argmax()]
            hits, false = 0.15 * norm.sf(cut - 2), 0.85 * norm.sf(cut)
            rates = hits / 0.15, hits / (hits + false), -false / 0.85, -hits - false
            rate = rates[list(GOALS).index(name)]
            held.append(rate >= np.copysign(wanted, rate))
    held = np.reshape(held, (-1, 4))
    assert np.nanmean(held, axis=0).min() >= 0.85 and 0.9 < np.nanmean(held) < 0.99
    assert np.isnan(held).mean() < 0.1


@pytest.mark.parametrize("name", GOALS)
def test_more_confidence_keeps_a_wider_margin(model, name):
    each = (
        model.at_operating_point(**{name: GOALS[name]}, confidence=c) for c in (None, 0.7, 0.95)
    )
    alerts = [own.predict(X).sum() for own in each]
    assert (np.diff(alerts) * (1 if name == "recall" else -1) > 0).all()


@pytest.mark.parametrize("goal", [dict(recall=0.999), dict(precision=0.99), dict(flag_rate=1e-4)])
def test_a_refusal_gives_the_best_that_the_rows_support(model, goal):
    with pytest.raises(ValueError, match=r"can't be reached .* with confidence=0\.9") as refusal:
        model.at_operating_point(**goal, confidence=0.9)
    (name,), best = goal, float(re.search(r"reachable \w+ is ([\d.e-]+\d)", str(refusal.value))[1])
    model.at_operating_point(
        **{name: best * (1.001 if name == "flag_rate" else 0.999)}, confidence=0.9
    )


def test_it_lasts_through_a_file_and_recalibration(model, tmp_path):
    model.at_operating_point(flag_rate=0.1, confidence=0.95).save(tmp_path / "m")
    sure, (new, truth) = fastelm.load(tmp_path / "m"), blobs((900, 150), seed=1)
    for later in sure.recalibrate(new), sure.recalibrate(new, truth):
        assert "with 95% confidence" in later.report.operating_point
        assert 0.07 < later.predict(new).mean() < 0.09


def test_groups_widen_the_intervals_only_as_far_as_their_rows_are_alike(tmp_path):
    def width(groups):
        fastelm.fit(X, Y, groups=groups, **small("balanced")).save(tmp_path / "m")
        moved = fastelm.load(tmp_path / "m").at_operating_point(false_positive_rate=0.2)
        return np.ptp(moved.report.intervals["false_positive_rate"])

    alone, unlike, alike = map(
        width, (None, np.arange(1050) // 10, X[:, 1].argsort().argsort() // 10)
    )
    assert unlike == pytest.approx(alone, rel=0.25) and alike > 2 * alone


def test_labels_and_three_classes():
    rows, labels = tags(800)
    for fitted, goal in [
        (fastelm.fit(rows, labels, **small("balanced")), dict(recall={0: 0.8})),
        (fastelm.fit(rows, labels[:, 0] + labels[:, 2], **small("balanced")), dict(recall=0.8)),
    ]:
        plain, sure = (fitted.at_operating_point(**goal, confidence=own) for own in (None, 0.9))
        assert (plain.predict(rows) != sure.predict(rows)).any()
    assert (sure.predict(rows) == 0).sum() > (plain.predict(rows) == 0).sum()


@pytest.mark.parametrize(
    "point",
    [dict(), dict(costs=[[0, 1], [5, 0]]), dict(miss_cost=5, alert_cost=1), dict(confidence=90)],
)
def test_it_needs_a_rate(model, point):
    with pytest.raises(ValueError, match=r"confidence|one of"):
        model.at_operating_point(**dict(confidence=0.9) | point)
