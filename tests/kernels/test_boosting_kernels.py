"""Each kernel of the boosted method against its twin."""

from functools import cache
from types import FunctionType, SimpleNamespace

import boosted_twins as twins
import numba
import numpy as np
import pytest

from fastelm._fitted.single_rows import RowScorer
from fastelm._training.boosted.directions import Inputs, start_search
from fastelm._training.boosted.limits import NO_LIMITS
from fastelm._training.boosted.member import Plan
from fastelm._training.boosted.settings import BoostSettings
from fastelm.kernels import crosses, directions, gates, gradients, rounds, stages
from fastelm.kernels._compile import OPTIONS
from fastelm.kernels._vectors import PIECE
from fastelm.kernels.directions import DRAWS, LANES, MAX_TERMS
from fastelm.kernels.rules import Rules, add_rules
from fastelm.kernels.stages import STRIP

pytestmark = pytest.mark.parametrize("seed", range(8))
CLOSE = dict(rtol=1e-4, atol=1e-4)


def singles(values):
    return np.ascontiguousarray(values, np.float32)


def codes(values):
    return np.ascontiguousarray(values, np.int32)


def blank(*shape):
    """An output that a kernel must write before it reads."""
    return np.full(shape, np.nan, np.float32)


def random_terms(rng, count, width):
    """Some have no term, and some read a column twice."""
    bounds = codes(np.append(0, rng.integers(0, 4, count).cumsum()))
    return bounds, codes(rng.integers(0, width, bounds[-1])), singles(rng.normal(size=bounds[-1]))


class Trees:
    def __init__(self, seed, n_stages):
        self.rng = rng = np.random.default_rng(seed)
        self.n_gates, self.n_outputs = 2 ** (2 + seed % 5) - 1, 1 + seed % 3
        self.Z = singles(rng.normal(size=(STRIP * rng.integers(1, 5), rng.integers(1, 9))))
        self.terms = random_terms(rng, n_stages * self.n_gates, self.Z.shape[1])
        self.biases = singles(rng.normal(0.5, 0.5, (n_stages, self.n_gates)))
        matrices = np.split(twins.dense(*self.terms, self.Z.shape[1]), n_stages)
        self.reaches = [
            twins.reach(self.Z, *own) for own in zip(matrices, self.biases, strict=True)
        ]
        self.inputs = singles(twins.strips(self.Z, STRIP))
        self.scratch = blank(2 * self.n_gates + 1, STRIP)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_lay_strips(seed, dtype):
    rng, width = np.random.default_rng(seed), [1, 15, 16, 17, 31, 32, 33, 70][seed]
    Z, rows = rng.normal(size=(50, width)).astype(dtype), codes(rng.integers(0, 50, 2 * STRIP))
    inputs = blank(2, width, STRIP)
    stages.lay_strips(Z, rows, inputs)
    np.testing.assert_array_equal(inputs, singles(twins.strips(Z[rows], STRIP)))


def test_add_stages(seed):
    t = Trees(seed, 11)
    leaves = singles(t.rng.normal(size=(11, t.n_outputs, t.n_gates + 1)))
    scores = np.ones((t.n_outputs, len(t.Z)), np.float32)
    stages.add_stages(t.inputs, *t.terms, t.biases, leaves, t.scratch, scores)
    expected = sum(v @ r[:, t.n_gates :].T for v, r in zip(leaves, t.reaches, strict=True))
    np.testing.assert_allclose(scores, 1 + expected, **CLOSE)


def test_apply_links(seed):
    t = Trees(seed, 1)
    links, scores = singles(t.rng.normal(size=(3, t.Z.shape[1]))), blank(3, len(t.Z))
    stages.apply_links(t.inputs, links, scores)
    np.testing.assert_allclose(scores, links @ t.Z.T, **CLOSE)


def test_the_kernels_for_one_row(seed):
    t, n_rules = Trees(seed, 40), 5 * seed
    width, normal = t.Z.shape[1], lambda *shape: singles(t.rng.normal(size=shape))
    links, leaves = normal(t.n_outputs, width), normal(40, t.n_outputs, t.n_gates + 1)
    terms, biases = random_terms(t.rng, 3 * n_rules, width), normal(n_rules, 3)
    outputs, values = codes(t.rng.integers(t.n_outputs, size=n_rules)), normal(n_rules)
    trees, chains = (*t.terms, t.biases, leaves), (*terms, biases, outputs, values)
    scorer = RowScorer(links, stages.Stages(*trees), Rules(*chains) if n_rules else None)
    scores = np.vstack([scorer.outputs(z[None]) for z in t.Z])

    opened = np.clip(t.Z @ twins.dense(*terms, width).T + biases.ravel(), 0, 1)
    products = opened.reshape(len(t.Z), n_rules, 3).prod(axis=2) * values
    expected = t.Z @ links.T + products @ np.eye(t.n_outputs)[outputs]
    expected += sum(r[:, t.n_gates :] @ v.T for v, r in zip(leaves, t.reaches, strict=True))
    np.testing.assert_allclose(scores, expected, **CLOSE)

    stages.apply_links(t.inputs, links, in_strips := blank(*scores.T.shape))
    stages.add_stages(t.inputs, *trees, t.scratch, in_strips)
    add_rules(t.inputs, *chains, in_strips)
    np.testing.assert_array_equal(scores, in_strips.T)


def test_sum_over_leaves(seed):
    t = Trees(seed, 1)
    derivatives = singles(t.rng.normal(size=(2 * t.n_outputs, len(t.Z))))
    strips = codes(np.arange(0, len(t.inputs), 2))
    partial = blank(len(derivatives), t.n_gates + 1, PIECE)
    sums = np.full((len(derivatives), 2 * t.n_gates + 1), np.nan)
    stage = *t.terms, t.biases[0]
    stages.sum_over_leaves(t.inputs, strips, *stage, derivatives, t.scratch, partial, sums)
    visited = np.arange(len(t.Z)) // STRIP % 2 == 0
    np.testing.assert_allclose(sums, derivatives * visited @ t.reaches[0], **CLOSE)


def test_solve_leaves(seed):
    t = Trees(seed, 1)
    shape, n = (t.n_outputs, len(t.Z)), t.n_gates + 1
    sums = np.vstack([t.rng.normal(size=shape), t.rng.random(shape) / 4]) @ t.reaches[0]
    leaves = blank(t.n_outputs, n)
    stages.solve_leaves(sums.copy(), 2.0, 0.3, 0.25, np.full((n, n), np.nan), leaves)
    for output, (g, h) in enumerate(zip(*np.split(sums[:, -n:], 2), strict=True)):
        expected = np.clip(0.3 * twins.leaf_step(g, h, 2.0), -0.25, 0.25)
        np.testing.assert_allclose(leaves[output], expected, atol=1e-6)


@pytest.mark.parametrize("has_targets", [False, True])
def test_differentiate(seed, has_targets):
    rng = np.random.default_rng(seed)
    n_classes, n = 2 + seed % 3, STRIP * int(rng.integers(1, 4))
    scores = singles(rng.normal(0, 3, (1 if n_classes == 2 else n_classes, n)))
    scores[0, :2] = -1e4, 1e4
    y, weight = codes(rng.integers(0, n_classes, n)), singles(rng.integers(0, 4, n))
    targets = singles(rng.normal(size=(len(scores) * has_targets, n)))
    derivatives, importance = blank(2 * len(scores), n), blank(n)
    address = (gradients.squared_error if has_targets else gradients.cross_entropy).address
    whole = gradients.differentiate(
        address, 0.0, scores, y, targets, weight, derivatives, importance
    )
    if has_targets:
        gradient, curvature, expected = twins.error_derivatives(scores, targets, weight)
    else:
        gradient, curvature, expected = twins.class_derivatives(scores.astype(float), y, weight)
    np.testing.assert_allclose(derivatives, np.vstack([gradient, curvature]), 1e-6, 2e-6)
    np.testing.assert_allclose(importance, expected, **CLOSE)
    assert whole == pytest.approx(expected.sum(), rel=1e-4)
    assert (derivatives[len(scores) :, weight > 0] > 0).all()


@pytest.mark.parametrize("name", ["tweedie", "pinball"])
def test_the_losses_with_a_parameter(seed, name):
    rng, shape = np.random.default_rng(seed), (1 + seed % 3, STRIP * (1 + seed % 2))
    parameter = 1 + seed / 7 if name == "tweedie" else (1 + seed) / 9
    scores, targets = singles(rng.normal(size=shape)), singles(rng.poisson(1, shape))
    weight, found = singles(rng.integers(0, 4, shape[1])), blank(2 * shape[0] + 1, shape[1])
    given = parameter, scores, codes(0 * weight), targets, weight
    gradients.differentiate(getattr(gradients, name).address, *given, found[:-1], found[-1])
    expected = getattr(twins, f"{name}_derivatives")(parameter, scores, targets, weight)
    np.testing.assert_allclose(found, np.vstack(expected), **CLOSE)


def test_damp_unsearched(seed):
    t = Trees(seed, 1)
    weight, errors = singles(t.rng.integers(0, 3, len(t.Z))), t.rng.normal(size=(5, len(t.Z)))
    errors[3] += 3 * t.reaches[0][:, 1]  # a target that the stage does explain
    derivatives = singles([*errors * weight, *[weight] * 5])
    sums = derivatives @ t.reaches[0]
    trust = twins.trust(errors, weight, t.reaches[0][:, t.n_gates :])
    expected = sums * np.r_[trust[0], 1, trust[2:4], np.ones(6)][:, None]
    gradients.damp_unsearched(derivatives, weight, codes([4, 1]), sums)
    np.testing.assert_allclose(sums, expected, rtol=1e-3, atol=1e-3)


def test_sample_rows(seed):
    rng = np.random.default_rng(seed)
    importance, offset = singles(rng.integers(0, 12, 300) / 4), rng.integers(0, 64) / 64
    derivatives, outputs = singles(rng.normal(size=(6, 300))), codes([2, 0])
    chances = np.minimum(1, importance / 2)
    expected = twins.systematic_sample(chances, offset)
    for room in (302, 20):
        rows, sampled = np.empty(room, np.int32), blank(4, room)
        count = gradients.sample_rows(importance, 0.5, offset, derivatives, outputs, rows, sampled)
        own = expected[: room - 1]
        np.testing.assert_array_equal(rows[:count], own)
        unbiased = derivatives[[2, 5, 0, 3]][:, own] / chances[own]
        np.testing.assert_allclose(sampled[:, :count], unbiased, **CLOSE)


def test_project_rows(seed):
    rng = np.random.default_rng(seed)
    Z = singles(rng.normal(size=(50, 600 if seed % 2 else 5)))
    rows, terms = codes(rng.integers(0, 50, 3 * seed)), random_terms(rng, LANES, Z.shape[1])
    values = blank(len(rows), LANES)
    gates.project_rows(Z, rows, *terms, codes([0] * 3 * LANES), blank(3 * LANES, PIECE), values)
    np.testing.assert_allclose(values, Z[rows] @ twins.dense(*terms, Z.shape[1]).T, **CLOSE)


def test_choose_ramps(seed):
    rng = np.random.default_rng(seed)
    n, n_gates = [0, 1, 5, 40, 150, 300, 64, 129][seed], 7
    values = singles(rng.normal(size=(n, LANES)))
    values[:, 3] = 7
    sampled = singles([rng.normal(size=n), rng.random(n)] * (1 + seed % 2))
    picks, steepness = singles(rng.random((2, n_gates, 3, LANES)) * [[[[1]]], [[[20]]]])
    scratch = np.empty((2, n), np.int32), np.empty((15, 2), np.int32), blank(4, gates.RAMPS)
    lanes, ramps = np.empty(n_gates, np.int32), blank(n_gates, 3)
    gates.choose_ramps(
        values, sampled, picks.ravel(), steepness.ravel(), 2.0, NO_LIMITS, *scratch, lanes, ramps
    )

    members = [np.arange(n)]
    for gate, (lane, (start, slope, gain)) in enumerate(zip(lanes, ramps, strict=True)):
        rows = members[gate]
        own, (g, h) = values[rows].astype(float), (sampled[k::2, rows] for k in (0, 1))
        options = twins.random_ramps(own, picks[gate], steepness[gate]) if len(rows) > 1 else ()
        each = [twins.ramp_gain(np.clip((own[:, k] - a) * b, 0, 1), g, h, 2) for k, a, b in options]
        assert gain == pytest.approx(max([0, *each]), rel=1e-3, abs=1e-4)
        assert (lane < 0) == (gain == 0)
        opened = np.clip((own[:, lane] - start) * slope, 0, 1)
        assert gain == pytest.approx(twins.ramp_gain(opened, g, h, 2), rel=1e-3, abs=1e-4)
        members += [rows[opened <= 0.5], rows[opened > 0.5]]


@cache
def ramp_scorer(at_once):
    """As a processor with other registers would compile it, past the kernel cache."""
    function = gates._score_ramps.__wrapped__
    names = function.__globals__ | {"_RAMPS_AT_ONCE": at_once}
    return numba.njit(**OPTIONS)(FunctionType(function.__code__, names))


def test_gains_do_not_depend_on_the_registers(seed):
    rng = np.random.default_rng(seed)
    values, rows = singles(rng.normal(size=(90, LANES))), codes(rng.permutation(90)[:70])
    sampled = singles([rng.normal(size=90), rng.random(90)] * (1 + seed % 2))
    narrow = singles(rng.normal(size=(gates.SCRATCH_ROWS, gates.RAMPS)))
    wide = narrow.copy()
    ramp_scorer(LANES)(values, rows, sampled, 2.0, narrow)
    ramp_scorer(gates.RAMPS)(values, rows, sampled, 2.0, wide)
    assert narrow[directions.GAIN].min() >= 0 and narrow[directions.GAIN].any()
    np.testing.assert_array_equal(narrow, wide)


def test_write_gates(seed):
    rng = np.random.default_rng(seed)
    terms, lanes = random_terms(rng, LANES, 6), codes(rng.integers(-8, LANES, 7).clip(-1))
    ramps = singles(rng.normal(size=(7, 3)) * (lanes >= 0)[:, None])
    bounds, columns, weights, biases = codes([5] * 8), codes([0] * 40), blank(40), blank(7)
    gates.write_gates(lanes, ramps, *terms, bounds, columns, weights, biases)
    Z = rng.normal(size=(20, 6))
    expected = ((Z @ twins.dense(*terms, 6).T)[:, lanes] - ramps[:, 0]) * ramps[:, 1]
    written = Z @ twins.dense(bounds, columns, weights, 6).T + biases
    np.testing.assert_allclose(written, expected, **CLOSE)
    assert bounds[0] == 5


def random_directions(rng, count, n_inputs):
    terms, shares = np.full((count, MAX_TERMS), -1, np.int32), np.zeros((count, MAX_TERMS), "f4")
    for row, size in enumerate(rng.choice([1, 2, 5, MAX_TERMS], count)):
        terms[row, :size] = rng.permutation(n_inputs)[:size]
        shares[row, :size] = rng.normal(size=size)
    return terms, shares


def search_of(**arrays):
    inputs = Inputs(codes(np.zeros((2, 20))), codes(np.zeros((20, 3))), blank(20, 3), np.zeros(20))
    return start_search(inputs, np.arange(1), BoostSettings())._replace(**arrays)


def remembering(credit, past, past_gains):
    return search_of(credit=credit, past_terms=past[0], past_shares=past[1], past_gains=past_gains)


def as_lists(terms, shares):
    rows = zip(terms.tolist(), shares.tolist(), strict=True)
    return [[(i, w) for i, w in zip(*row, strict=True) if i >= 0] for row in rows]


def as_matrix(lists, width):
    return np.array([np.bincount(*zip(*terms, strict=True), width) for terms in lists])


def test_draw_directions(seed):
    rng = np.random.default_rng(seed)
    uniform, credit = rng.random((LANES, DRAWS), np.float32), rng.random(20) ** 4
    pairs = codes(rng.integers(0, 20, (20, 3))), singles(rng.normal(size=(20, 3)))
    past, past_gains = random_directions(rng, 8, 20), np.maximum(0, seed - np.arange(8.0))
    drawn = random_directions(rng, LANES, 20)
    search = remembering(credit, past, past_gains)._replace(partners=pairs[0], contrasts=pairs[1])
    search.is_open[:] = is_open = rng.random(20) < 1 - seed % 3 / 3
    directions.draw_directions(uniform.ravel(), search, np.empty(20), *drawn)
    expected = [
        twins.direction(u, lane < 16, credit, *pairs, as_lists(*past), past_gains, is_open)
        for lane, u in enumerate(uniform)
    ]
    np.testing.assert_allclose(as_matrix(as_lists(*drawn), 20), as_matrix(expected, 20), **CLOSE)


def test_list_terms(seed):
    rng = np.random.default_rng(seed)
    given, views = random_directions(rng, LANES, 20), codes(rng.permutation(40).reshape(2, 20))
    size = LANES * MAX_TERMS
    listed = codes([9] * (LANES + 1)), np.empty(size, np.int32), blank(size)
    directions.list_terms(*given, search_of(views=views), *listed)
    lists = enumerate(as_lists(*given))
    expected = [[(views[int(lane >= 16), i], w) for i, w in terms] for lane, terms in lists]
    np.testing.assert_array_equal(twins.dense(*listed, 40), as_matrix(expected, 40))


def test_credit_directions(seed):
    rng = np.random.default_rng(seed)
    current, past = random_directions(rng, LANES, 20), random_directions(rng, 8, 20)
    lanes, ramps = codes(rng.integers(-1, LANES, 15)), singles(rng.random((15, 3)))
    credit, past_gains = rng.random(20), -np.sort(-rng.random(8))
    expected_credit, gains, kept = twins.credit_directions(
        lanes, ramps[:, 2], as_lists(*current), credit, as_lists(*past), past_gains
    )
    directions.credit_directions(lanes, ramps, *current, remembering(credit, past, past_gains))
    np.testing.assert_allclose(credit, expected_credit, **CLOSE)
    np.testing.assert_allclose(past_gains, gains, **CLOSE)
    assert as_lists(*past) == list(kept)


def test_grow_stages(seed):
    rng, n, d = np.random.default_rng(seed), 12 * STRIP, 14
    Z, weight = singles(rng.normal(size=(n, 2 * d))), singles(rng.integers(0, 3, n))
    y = codes(Z[:, 0] * Z[:, 1] + Z[:, d + 2] + rng.normal(size=n) > 0)
    sources, scores = codes(rng.permutation(n)), singles(rng.normal(size=(1, n)))
    pairs = codes((np.arange(d)[:, None] + [1, 2, 3]) % d), singles(rng.normal(size=(d, 3)))
    uniform, steepness = singles(rng.random((2, 5000)) * [[1], [10]])
    chance = rounds.Chance(rng.random((3, 4)), codes([[0]] * 3), uniform, steepness)
    # Deeper gates have few rows, and so ties that rounding decides.
    settings = BoostSettings(depth=2, full_depth_rows=0, round_stages=3)
    layout = SimpleNamespace(
        n_rows=n, n_outputs=1, width=2 * d, weight=weight, Z=Z, limits=NO_LIMITS
    )
    plan = Plan(layout, None, settings)

    def window(table, offset, *shape):
        return table[int(offset * (5000 - LANES * DRAWS)) :][: np.prod(shape)].reshape(shape)

    random = [
        (
            a,
            window(uniform, b, LANES, DRAWS),
            window(uniform, c, 3, 3, LANES),
            window(steepness, e, 3, 3, LANES),
        )
        for a, b, c, e in chance.offsets
    ]
    given = Z[sources].astype(float), y[sources], weight, scores[0].astype(float)
    expected, credit = twins.grow(*given, pairs, random, plan.n_searched, 3)
    if expected is None:
        return test_grow_stages(seed + 8)

    inputs, strips = singles(twins.strips(Z[sources], STRIP)), codes(np.arange(12))
    rows = rounds.Rows(Z, sources, inputs, strips, y[sources], blank(0, n), weight, scores)
    search = start_search(
        Inputs(codes([np.arange(d) + d, np.arange(d)]), *pairs, np.zeros(d)),
        np.arange(2 * d),
        settings,
    )
    new = plan.blank_stages()
    step = rounds.Step(gradients.cross_entropy.address, 0.0, plan.n_searched, 2.0, 0.25, 1.0)
    with plan.borrow_work() as work:
        rounds.grow_stages(rows, search, NO_LIMITS, chance, step, work, new)
    np.testing.assert_allclose(scores[0], expected, **CLOSE)
    np.testing.assert_allclose(search.credit, credit, rtol=1e-3, atol=1e-3)


def test_measure_cross(seed):
    rng = np.random.default_rng(seed)
    sizes, folds = rng.integers(1, 7, 2), np.sort(rng.choice([0, 1, 3, 4], 200))
    first, second = (codes(rng.integers(0, size, 200)) for size in sizes)
    g, h, bounds = rng.normal(size=200), rng.random(200), folds.searchsorted(np.arange(6))
    work = np.full((6, sizes.prod()), np.nan)
    result = crosses.measure_cross(first, second, int(sizes[1]), 63, g, h, bounds, 5.0, work)
    assert result == pytest.approx(twins.cross_gain(first * 10 + second, folds, g, h, 5.0))
    result = crosses.measure_cross(first, second, 10**9 + 3, 7, g, h, bounds, 5.0, np.empty((6, 8)))
    assert result == pytest.approx(twins.cross_gain((first * 3 + second) % 8, folds, g, h, 5.0))


def test_backfit(seed):
    rng = np.random.default_rng(seed)
    bins, h = codes(rng.integers(0, 8, 200)), rng.random(200)
    (g, change), values = rng.normal(size=(2, 200)), rng.normal(size=9)
    expected = twins.backfit(bins, 5.0, 0.4, g, h, values, change)
    crosses.backfit(bins, 5.0, 0.4, g, h, values, change, np.full((2, 9), np.nan))
    np.testing.assert_allclose(np.append(values, change), np.append(*expected))
