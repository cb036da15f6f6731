"""The kernels and the solver of rules, against their twins."""

import boosted_twins as twins
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from test_boosting_kernels import CLOSE, blank, codes, random_terms, singles
from test_constraint_kernels import random_limits

from fastelm._training.boosted.limits import NO_LIMITS
from fastelm._training.boosted.rules import search_rules, solve_rules
from fastelm._training.boosted.settings import RuleSettings
from fastelm.kernels import rules
from fastelm.kernels.stages import STRIP

pytestmark = pytest.mark.parametrize("seed", range(6))


class Stored:
    """Some span several tiles. The gradients follow a box of three features."""

    def __init__(self, seed, n_rules=9, n_strips=None):
        self.rng = rng = np.random.default_rng(seed)
        n_rows, n_features = STRIP * (n_strips or [1, 5, 70][seed % 3]), 3 + seed
        self.features = rng.integers(0, 256, (n_features, n_rows), dtype=np.uint8)
        slopes = rng.choice([-1, 1], (n_rules, 4)) / rng.uniform(20, 200, (n_rules, 4))
        gates = rng.integers(-1, n_features, slopes.shape), slopes, 0.8 - 128 * slopes
        self.ramps, self.n_outputs = singles(np.stack(gates, axis=2)), 1 + seed % 2
        self.outputs = codes(rng.integers(self.n_outputs, size=n_rules))
        self.x = twins.ramp_products(self.features, self.ramps)
        in_box = (self.features[0] > 90) & (self.features[1] < 170) & (self.features[-1] > 60)
        gradients = rng.normal(in_box - 0.3, 0.2, (self.n_outputs, n_rows))
        self.derivatives = singles(np.vstack([gradients, rng.uniform(0, 1, gradients.shape)]))


def test_add_rules(seed):
    rng, n_rules, n_gates = np.random.default_rng(seed), 30 * seed + 1, 2 + seed % 4
    Z = singles(rng.normal(size=(STRIP * (1 + seed % 3), 5)))
    terms, outputs = random_terms(rng, n_rules * n_gates, 5), codes(rng.integers(2, size=n_rules))
    biases, values = singles(rng.random((n_rules, n_gates))), singles(rng.normal(size=n_rules))
    scores = np.ones((2, len(Z)), np.float32)
    rules.add_rules(singles(twins.strips(Z, STRIP)), *terms, biases, outputs, values, scores)
    opened = np.clip(Z @ twins.dense(*terms, 5).T + biases.ravel(), 0, 1)
    x = opened.reshape(len(Z), n_rules, n_gates).prod(axis=2)
    assert_allclose(scores, 1 + np.eye(2)[outputs].T * values @ x.T, **CLOSE)


def test_lay_features_rounds_without_bias(seed):
    rng, first_row = np.random.default_rng(seed), 10**seed**2 % 2**40
    Z = singles(rng.normal(0, 0.3, (STRIP * 8, 4)))
    terms, biases = random_terms(rng, 7, 4), singles(rng.random(7))
    laid = np.empty((7, len(Z)), np.uint8)
    inputs = singles(twins.strips(Z, STRIP))
    rules.lay_features(inputs, *terms, biases, first_row, blank(STRIP), laid)
    exact = 255 * np.clip(Z @ twins.dense(*terms, 4).T + biases, 0, 1).T
    luck = np.array([twins.luck(first_row + np.arange(len(Z)) + k * 0x9E3779B9) for k in range(7)])
    assert np.mean(laid != np.floor(exact + luck)) < 0.002
    assert np.abs(laid - exact).max() < 1.001 and np.abs((laid - exact).mean(axis=1)).max() < 0.07


def test_rule_outputs_and_add_ramps(seed):
    s = Stored(seed)
    rules.rule_outputs(s.features, s.ramps, x := blank(*s.x.shape))
    assert_allclose(x, s.x, **CLOSE)
    values, scores = singles(s.rng.normal(size=9)), np.ones((s.n_outputs, x.shape[1]), np.float32)
    rules.add_ramps(s.features, s.ramps, s.outputs, values, scores)
    assert_allclose(scores, 1 + np.eye(s.n_outputs)[s.outputs].T * values @ s.x, **CLOSE)


def test_sum_over_rules(seed):
    s = Stored(seed)
    rules.sum_over_rules(s.features, s.ramps, s.outputs, s.derivatives, sums := np.ones((9, 5)))
    g, h = (own[s.outputs] for own in np.split(s.derivatives, 2))
    terms = [g * s.x, h * s.x, h * s.x**2, g**2 * s.x, g**2 * s.x**2]
    assert_allclose(sums, 1 + np.sum(terms, axis=2).T, **CLOSE)


def test_draw_rows_and_take_features(seed):
    s, key = Stored(seed), 7**seed + 2**32 - 20
    importance = s.derivatives[-1] * (s.features[0] > 50)
    rows = np.empty(len(importance) + 1, np.int32)
    rows = rows[: rules.draw_rows(importance, 1.5, key, rows)]
    luck = twins.luck(key + np.arange(len(importance)))
    assert_array_equal(rows, np.flatnonzero(luck < 1.5 * importance))
    expected = np.minimum(1, 1.5 * importance).sum()
    assert abs(len(rows) - expected) < 3 * expected**0.5
    rules.take_features(s.features, codes([2, 0]), rows, taken := np.empty((2, len(rows)), "u1"))
    assert_array_equal(taken, s.features[[2, 0]][:, rows])


@pytest.mark.parametrize("is_limited", [False, True])
def test_the_search_finds_the_rule_that_trying_every_ramp_finds(seed, is_limited):
    s, settings = Stored(seed, 2, 12), RuleSettings(widths=(1, 8, 40), toll=2.0 + 3 * seed)
    s.ramps[0, 1:], s.ramps[1, 2:], jitter = -1, -1, seed % 4
    g, h = s.derivatives[[0, s.n_outputs]]
    limits, signs, groups = NO_LIMITS, [0] * len(s.features), [{0}] * len(s.features)
    if is_limited:
        limits, groups = random_limits(s.rng, len(s.features))
        signs, s.ramps[1, 1] = limits.signs, -1  # so that no start is at odds with itself
    found = search_rules(s.features, limits, g, h, s.ramps, jitter, settings)
    tolls = np.array([settings.toll, settings.last_toll]) * (g @ g / h.sum())
    tuning = settings.widths, jitter, settings.ridge
    for start, ramps, gain in zip(s.ramps, *found, strict=True):
        expected, expected_gain = twins.grow_rule(
            s.features, signs, groups, g, h, start, tolls, *tuning
        )
        assert gain == pytest.approx(expected_gain, rel=1e-3)
        assert_allclose(*twins.ramp_products(s.features, [ramps, expected]), atol=1e-4)


def test_solve_rules(seed):
    s, settings = Stored(seed, 20, 40), RuleSettings()
    s.ramps[1], s.x[1] = s.ramps[0], s.x[0]  # a rule is often found twice
    g, h = s.derivatives[[0, s.n_outputs]]
    g[s.x[2].argmax()] *= 1 + 10 * seed  # an outlier
    sums = np.c_[s.x @ g, s.x @ h, s.x**2 @ h, s.x @ g**2, s.x**2 @ g**2]
    totals = np.array([g.sum(), h.sum(), g @ g], float)
    tuning = settings.ridge, settings.rate, settings.least_gain, settings.fewest_rows
    expected, shift = twins.rule_step(s.x, g, h, *tuning)
    assert 0 < np.count_nonzero(expected) < 20
    found = solve_rules(s.features, h, s.ramps, NO_LIMITS, sums, totals, settings, 100)
    assert_allclose(np.append(*found), np.append(expected, shift), atol=1e-4)
    assert (
        np.abs(
            solve_rules(s.features, h, s.ramps, NO_LIMITS, sums, totals, settings, 0.01)[0]
        ).max()
        == 0.01
    )
