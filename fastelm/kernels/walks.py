"""Walk from a typical row to each given row, and credit every change in the output to a player.

A walk is a list of moves. Move k adds changes[source] - befores[k] to one column of Z, and what
that does to the output goes to the move's player. `moves` has a row of three codes for each: what
it moves, its source, and its player. Walk w's moves are those from bounds[w] to bounds[w + 1].
"""

from typing import Any

import numpy as np

from ._compile import (
    Codes,
    Codes2,
    CodesOut,
    FloatsOut3,
    Reals,
    Reals2,
    RealsOut,
    RealsOut2,
    Singles,
    Singles2,
    Singles3,
    SinglesOut2,
    SinglesOut3,
    helper,
    inlined,
    kernel,
)
from ._intrinsics import keep_loops_plain, lapack, prefer_wide_vectors
from ._vectors import PIECE, clip_to_unit, fill, load, store
from .activations import Activation, activate_first

WALKED_ROWS = 32  # that go through a stage at once
_FROM_STEP = np.arange(2, dtype=np.float32).repeat(PIECE)  # a window of it is 1 from some step on


@kernel
def walk_nodes(
    activation: Activation,
    changes: Reals2,
    bounds: Codes,
    moves: Codes2,
    befores: Reals,
    starts: Reals2,
    weights: Reals2,
    beta: Reals2,
    intercept: Reals,
    vote: bool,
    steps: RealsOut,
    players: CodesOut,
    outputs: RealsOut2,
    parts: FloatsOut3,
) -> None:
    """Add a flat network's credits to `parts`, which is (rows, players, outputs).

    `changes` is (rows, sources), `weights` is (width of Z, nodes), and `starts` has the nodes'
    inputs at the start of each walk. A move names a column of Z, and a player's moves are
    neighbours: they make one step. The other three arrays are scratch for some steps at a time:
    `steps` for their nodes' inputs and one more set, and `outputs` for the network's.
    """
    prefer_wide_vectors()
    n, room = weights.shape[1], len(players)
    inputs = steps[room * n :]
    for walk in range(len(starts)):
        stop = bounds[walk + 1]
        for row in range(len(changes)):
            _copy(starts[walk], inputs)
            count, has_moved = 0, False
            for move in range(bounds[walk], stop):
                if count == 0:  # credits are differences, so each batch begins where the last ended
                    _copy(inputs, steps)
                    count = 1
                change, player = changes[row, moves[move, 1]] - befores[move], moves[move, 2]
                if change != 0:  # most flags, and many counts, are as in the typical row
                    own, has_moved = weights[moves[move, 0]], True
                    for node in range(n):
                        inputs[node] += change * own[node]
                if has_moved and (move + 1 == stop or moves[move + 1, 2] != player):
                    _copy(inputs, steps[count * n :])
                    players[count], count, has_moved = player, count + 1, False
                if count == room or move + 1 == stop:
                    _evaluate(activation, steps, beta, intercept, vote, outputs[:count])
                    for step in range(1, count):
                        for output in range(len(beta)):
                            credit = outputs[step, output] - outputs[step - 1, output]
                            parts[row, players[step], output] += credit
                    count = 0


@helper
def _copy(source: Any, target: Any) -> None:
    prefer_wide_vectors()
    for i in range(len(source)):
        target[i] = source[i]


@helper
def _evaluate(
    activation: Any, steps: Any, beta: Any, intercept: Any, vote: Any, outputs: Any
) -> None:
    """Each step's outputs but for their intercept, or its vote of ±1 for each class."""
    (count, n_outputs), n = outputs.shape, beta.shape[1]
    activate_first(activation, steps, count * n)
    lapack("gemm", ("T", "N", n_outputs, count, n, 1.0, beta, n, steps, n, 0.0, outputs, n_outputs))
    for step in range(count if vote else 0):
        own, winner = outputs[step], 0
        for output in range(n_outputs):
            own[output] += intercept[output]
            winner = output if own[output] > own[winner] else winner
        winner = -1 if n_outputs == 1 and own[0] <= 0 else winner
        for output in range(n_outputs):
            own[output] = 1.0 if output == winner else -1.0


@kernel
def walk_stages(
    changes: Singles2,
    bounds: Codes,
    moves: Codes2,
    befores: Singles,
    weights: Singles,
    starts: Singles2,
    stages: Codes,
    leaves: Singles3,
    inputs: SinglesOut2,
    values: SinglesOut3,
    parts: SinglesOut3,
) -> None:
    """Add a boosted network's credits to `parts`, which is (outputs, players, rows).

    Walk w goes through the stage stages[w], whose gates' inputs begin at starts[w]. A move names
    a gate, whose input it changes by weights[move] times its own change. `changes` is (sources,
    rows), padded to a multiple of `WALKED_ROWS`, which is the last axis of the two scratch arrays:
    `inputs`, for each gate, and `values`, for each output and the tree below each gate or leaf. A
    move changes only those on the way from its gate to the root, which is what makes this quick.

    A stage with one leaf is a rule. Its gates form a chain, in which each passes on to the next.
    """
    prefer_wide_vectors()
    (n_outputs, n_players, n_rows), n_gates = parts.shape, starts.shape[1]
    is_rule = leaves.shape[2] == 1
    for walk in range(len(stages)):
        for output in range(n_outputs):
            for leaf in range(leaves.shape[2]):
                own = fill(leaves[stages[walk], output, leaf], WALKED_ROWS)
                store(values[output], (n_gates + leaf) * WALKED_ROWS, own)
        for row in range(0, n_rows, WALKED_ROWS):
            for gate in range(n_gates - 1, -1, -1):
                store(inputs, gate * WALKED_ROWS, fill(starts[walk, gate], WALKED_ROWS))
                for output in range(n_outputs):
                    _settle(inputs, values[output], gate, is_rule)
            for move in range(bounds[walk], bounds[walk + 1]):
                gate = moves[move, 0]
                change = load(changes, moves[move, 1] * n_rows + row, WALKED_ROWS) - befores[move]
                store(inputs, gate * WALKED_ROWS, _of(inputs, gate) + change * weights[move])
                for output in range(n_outputs):
                    tree, above = values[output], gate
                    before = load(tree, 0, WALKED_ROWS)
                    while above >= 0:
                        _settle(inputs, tree, above, is_rule)
                        above = above - 1 if is_rule else (above - 1) >> 1
                    credit = load(tree, 0, WALKED_ROWS) - before
                    place = (output * n_players + moves[move, 2]) * n_rows + row
                    store(parts, place, load(parts, place, WALKED_ROWS) + credit)


@kernel
def walk_row(
    changes: Singles,
    bounds: Codes,
    moves: Codes2,
    befores: Singles,
    weights: Singles,
    starts: Singles2,
    stages: Codes,
    leaves: Singles3,
    values: SinglesOut2,
    players: CodesOut,
    parts: SinglesOut2,
) -> None:
    """As `walk_stages`, for one row: `changes` and `parts` have no axis of rows.

    A vector holds a gate's input after each of `PIECE` steps, so one pass over the tree gives them
    all. The scratch is `values`, of (2 * gates, `PIECE`), and `players`, of `PIECE`.
    """
    keep_loops_plain()
    n_gates = starts.shape[1]
    for walk in range(len(stages)):
        for gate in range(n_gates):
            store(values, gate * PIECE, fill(starts[walk, gate], PIECE))
        move, stop = np.uint64(bounds[walk]), np.uint64(bounds[walk + 1])
        while True:
            step, player = np.uint64(0), np.int32(-1)
            while move < stop:
                following = step + np.uint64(moves[move, 2] != player)
                if following == PIECE:
                    break
                step, player, place = following, moves[move, 2], moves[move, 0] * PIECE
                change = changes[np.uint32(moves[move, 1])] - befores[move]
                since = load(_FROM_STEP, PIECE - np.int64(step), PIECE) * change
                store(values, place, load(values, place, PIECE) + since * weights[move])
                players[step], move = player, move + np.uint64(1)
            for output in range(len(parts)):
                _fold_steps(values, n_gates, leaves[stages[walk], output])
                for at in range(np.int64(step)):
                    credit = values[n_gates, at + 1] - values[n_gates, at]
                    parts[output, np.uint32(players[at + 1])] += credit
            if move == stop:
                break
            for gate in range(n_gates):
                store(values, gate * PIECE, fill(values[gate, PIECE - 1], PIECE))


@inlined
def _fold_steps(values: Any, n_gates: Any, leaves: Any) -> None:
    """From the gates' inputs, in the first half of `values`, to their trees' in the second."""
    keep_loops_plain()
    if len(leaves) == 1:
        product = fill(leaves[0], PIECE)
        for gate in range(n_gates):
            product *= clip_to_unit(load(values, gate * PIECE, PIECE))
        store(values, n_gates * PIECE, product)
        return
    for at in range(len(leaves) // 2):
        gate, kept, passed = n_gates // 2 + at, leaves[2 * at], leaves[2 * at + 1]
        opened = clip_to_unit(load(values, gate * PIECE, PIECE))
        store(values, (n_gates + gate) * PIECE, kept + opened * (passed - kept))
    for gate in range(n_gates // 2 - 1, -1, -1):
        low = load(values, (n_gates + 2 * gate + 1) * PIECE, PIECE)
        high = load(values, (n_gates + 2 * gate + 2) * PIECE, PIECE)
        opened = clip_to_unit(load(values, gate * PIECE, PIECE))
        store(values, (n_gates + gate) * PIECE, low + opened * (high - low))


@inlined
def _of(scratch: Any, node: Any) -> Any:
    return load(scratch, node * WALKED_ROWS, WALKED_ROWS)


@helper
def _settle(inputs: Any, tree: Any, gate: Any, is_rule: Any) -> None:
    """Set a gate's value from those of its two sides."""
    prefer_wide_vectors()
    if is_rule:
        kept, passed = fill(0.0, WALKED_ROWS), _of(tree, gate + 1)
    else:
        kept, passed = _of(tree, 2 * gate + 1), _of(tree, 2 * gate + 2)
    store(tree, gate * WALKED_ROWS, kept + clip_to_unit(_of(inputs, gate)) * (passed - kept))
