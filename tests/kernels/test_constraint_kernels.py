"""The kernels and the solver that keep constraints, against their twins."""

import boosted_twins as twins
import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from test_boosting_kernels import as_lists, codes, random_directions, singles

from fastelm._training.boosted.limits import solve_with_signs
from fastelm.kernels import constraints
from fastelm.kernels.constraints import Limits
from fastelm.kernels.directions import LANES, SLOPE

pytestmark = pytest.mark.parametrize("seed", range(8))


def random_limits(rng, count):
    """With each one's groups as a set. They lie in two words."""
    groups = [set(rng.choice([0, 5, 63, 64, 70], 3).tolist()) for _ in range(count)]
    bits = np.packbits([[at in own for at in range(128)] for own in groups], axis=1)
    return Limits(codes(rng.integers(-1, 2, count)), bits.view(np.int64)), groups


def as_sets(limits):
    return [set(np.flatnonzero(own)) for own in np.unpackbits(limits.groups.view("u1"), axis=1)]


@numba.njit
def restrict_directions(*arguments):
    constraints.restrict_directions(*arguments)


@numba.njit
def bar_ramps(*arguments):
    constraints.bar_ramps(*arguments)


@numba.njit
def order_leaves(*arguments):
    constraints.order_leaves(*arguments)


def test_restrict_directions(seed):
    rng = np.random.default_rng(seed)
    (of_inputs, groups), (of_lanes, _) = random_limits(rng, 20), random_limits(rng, LANES)
    given = random_directions(rng, LANES, 20)
    expected = [twins.restrict(own, of_inputs.signs, groups) for own in as_lists(*given)]
    restrict_directions(*given, of_inputs, of_lanes)
    assert list(zip(as_lists(*given), of_lanes.signs, as_sets(of_lanes), strict=True)) == expected


def test_bar_ramps(seed):
    rng = np.random.default_rng(seed)
    (limits, groups), lanes = random_limits(rng, LANES), codes(rng.integers(-5, LANES, 15).clip(-1))
    tilts, gains, gate = singles(rng.normal(size=3 * LANES)), singles([1] * 3 * LANES), 2 * seed
    bar_ramps(gate, lanes, limits, tilts, gains)
    assert_array_equal(gains, twins.allowed_ramps(gate, lanes, limits.signs, groups, tilts))


def test_order_leaves(seed):
    rng, n_gates = np.random.default_rng(seed), 2 ** (2 + seed % 3) - 1
    limits, lanes = random_limits(rng, LANES)[0], codes(rng.integers(-1, LANES, n_gates))
    ramps, leaves = (singles(rng.normal(size=own)) for own in ((n_gates, 3), (2, n_gates + 1)))
    sums = rng.uniform(0.1, 5, (4, 2 * n_gates + 1))
    signs = np.append(limits.signs, 0)[lanes] * np.sign(ramps[:, SLOPE])
    each = zip(leaves, sums[2:, n_gates:], strict=True)
    expected = [twins.ordered_leaves(values, weight, signs) for values, weight in each]
    order_leaves(lanes, ramps, limits, sums, leaves)
    assert_allclose(leaves, expected, atol=1e-4)


def test_solve_with_signs(seed):
    rng = np.random.default_rng(seed)
    design, pulls, signs = rng.normal(size=(9, 6)), rng.normal(size=(6, 2)), rng.integers(-1, 2, 6)
    expected = [twins.signed_solution(design.T @ design, own, signs) for own in pulls.T]
    assert_allclose(
        solve_with_signs(np.triu(design.T @ design), pulls, signs).T, expected, atol=1e-8
    )
