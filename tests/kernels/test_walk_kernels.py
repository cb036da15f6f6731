"""The kernels of explanations against their twins."""

import numpy as np
import pytest
import twins

from fastelm.kernels._vectors import PIECE
from fastelm.kernels.activations import SIGMOID
from fastelm.kernels.walks import WALKED_ROWS, walk_nodes, walk_row, walk_stages

pytestmark = pytest.mark.parametrize("seed", range(6))
N_WALKS, N_PLAYERS, N_SOURCES = 3, 23, 5  # a walk has about as many steps as `PIECE`


def random_walks(rng, n_targets, n_rows):
    """A player has up to two moves, a walk may have none, and many moves change nothing."""
    counts = rng.integers(0, 3, (N_WALKS, N_PLAYERS)) * (rng.random((N_WALKS, 1)) < 0.9)
    players = np.concatenate([rng.permutation(N_PLAYERS).repeat(own) for own in counts])
    targets, sources = (rng.integers(size, size=len(players)) for size in (n_targets, N_SOURCES))
    moves = np.column_stack([targets, sources, players]).astype(np.int32)
    bounds = np.append(0, counts.sum(axis=1).cumsum()).astype(np.int32)
    changes, befores = rng.integers(-1, 2, (n_rows, N_SOURCES)), rng.integers(-1, 2, len(moves))
    return changes / 2, bounds, moves, befores / 2


def steps_of(walk, changes, bounds, moves, befores, directions):
    """`directions` has a row for each move: what a change of 1 adds to the state."""
    steps = {0: np.zeros((len(changes), directions.shape[1]))} if not np.diff(bounds)[walk] else {}
    for move in range(bounds[walk], bounds[walk + 1]):
        _, source, player = moves[move]
        change = np.outer(changes[:, source] - befores[move], directions[move])
        steps[player] = steps.get(player, 0) + change
    return list(steps.items())


@pytest.mark.parametrize(("real", "vote"), [(np.float32, False), (float, False), (float, True)])
def test_walk_nodes(seed, real, vote):
    rng, n_outputs, n_nodes, room = np.random.default_rng(seed), (1, 3)[seed % 2], 11, 2 + seed
    walks = changes, bounds, moves, befores = random_walks(rng, 4, 9)
    starts, weights, beta = (rng.normal(size=(n, n_nodes)) for n in (N_WALKS, 4, n_outputs))
    intercept = rng.normal(size=n_outputs)

    def network(inputs):
        outputs = twins.sigmoid(inputs) @ beta.T + intercept
        return twins.targets(twins.decide(outputs), max(2, n_outputs)) if vote else outputs

    expected = sum(
        twins.walk_credits(network, start, steps_of(walk, *walks, weights[moves[:, 0]]), N_PLAYERS)
        for walk, start in enumerate(starts)
    )
    parts, arrays = np.ones(expected.shape), (befores, starts, weights, beta, intercept)
    steps, outputs = (np.full(s, np.nan, real) for s in ((room + 1) * n_nodes, (room, n_outputs)))
    arguments = changes.astype(real), bounds, moves, *(own.astype(real) for own in arrays), vote
    walk_nodes(SIGMOID, *arguments, steps, np.empty(room, np.int32), outputs, parts)
    np.testing.assert_allclose(parts, 1 + expected, atol=1e-9 if real is float else 1e-4)


def product(inputs, leaves):
    return inputs.clip(0, 1).prod(axis=1, keepdims=True) * leaves.T


@pytest.mark.parametrize("is_rule", [False, True])
def test_walk_stages_and_walk_row(seed, is_rule):
    rng, n_outputs, n_gates = np.random.default_rng(seed), 1 + seed % 3, 2 ** (1 + seed % 4) - 1
    n_gates, n_leaves = (1 + seed, 1) if is_rule else (n_gates, n_gates + 1)
    walks = changes, bounds, moves, befores = random_walks(rng, n_gates, 2 * WALKED_ROWS)
    weights, starts = rng.normal(size=len(moves)), rng.random((N_WALKS, n_gates))
    leaves = rng.normal(size=(2, n_outputs, n_leaves))
    stages = rng.integers(2, size=N_WALKS, dtype=np.int32)
    directions = np.eye(n_gates)[moves[:, 0]] * weights[:, None]
    expected = sum(
        twins.walk_credits(
            lambda inputs, stage=stage: (product if is_rule else twins.soft_tree)(
                inputs, leaves[stage]
            ),
            starts[walk],
            steps_of(walk, *walks, directions),
            N_PLAYERS,
        )
        for walk, stage in enumerate(stages)
    )
    singles = [np.ascontiguousarray(a, np.float32) for a in (changes.T, befores, weights, starts)]
    shapes = (n_gates, WALKED_ROWS), (n_outputs, 2 * n_gates + 1, WALKED_ROWS)
    scratch = (np.full(shape, np.nan, np.float32) for shape in shapes)
    parts, plan = np.ones(expected.T.shape, np.float32), (bounds, moves, *singles[1:], stages)
    walk_stages(singles[0], *plan, leaves.astype(np.float32), *scratch, parts)
    np.testing.assert_allclose(parts.T, 1 + expected, atol=1e-4)

    for row, own in zip(singles[0].T.copy(), expected, strict=True):
        parts, values = (
            np.ones(own.T.shape, np.float32),
            np.full((2 * n_gates, PIECE), np.nan, "f4"),
        )
        walk_row(row, *plan, leaves.astype(np.float32), values, np.empty(PIECE, np.int32), parts)
        np.testing.assert_allclose(parts.T, 1 + own, atol=1e-4)
