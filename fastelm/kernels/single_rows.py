"""Scale and score one row, where the kernels for many would spend most of their time on padding.

Each sum takes the steps that those kernels take, in their order, so a row's result is the same to
the last bit. The hottest indices are unsigned, since Numba checks a signed one for wrapping round.
A model compiles only one of the last two kernels, which shortens a cold start.
"""

import math

import numpy as np

from ._compile import (
    Codes,
    Floats2,
    Floats3,
    FloatsOut2,
    Indices,
    Singles,
    Singles2,
    Singles3,
    SinglesOut,
    kernel,
)
from ._intrinsics import keep_loops_plain
from ._vectors import PIECE, clip_to_unit, load, store

_ONE = np.uint64(1)


@kernel
def scale_row(X: Floats2, linear: Floats2, flagged: Indices, ramps: Floats3, Z: FloatsOut2) -> bool:
    """As `scale_rows`, for an X of one row."""
    keep_loops_plain()
    d = X.shape[1]
    for j in range(d):
        half, rank = 0.5 * X[0, j], 0.0
        if half == math.inf or half == -math.inf:
            return False
        value = (half - linear[0, j]) * linear[1, j]
        value = value if value == value else 0.0
        value = value if value < linear[3, j] else linear[3, j]
        Z[0, j] = value if value > linear[2, j] else linear[2, j]
        for k in range(len(ramps)):
            run, width = half - ramps[k, 0, j], ramps[k, 1, j]
            run = run if run > 0.0 else 0.0
            rank += ramps[k, 3, j] + ramps[k, 2, j] * (run if run < width else width)
        if len(ramps):
            Z[0, d + len(flagged) + j] = rank if half == half else 0.0
    for j in range(len(flagged)):
        Z[0, d + j] = X[0, flagged[j]] != X[0, flagged[j]]
    Z[0, -1] = 1.0
    return True


@kernel
def open_row(
    Z: Singles2, sums: Codes, columns: Codes, weights: Singles, n_gates: int, values: SinglesOut
) -> None:
    """Term k adds weights[k] times its column of Z to values[sums[k]].

    The first `n_gates`, a multiple of `PIECE`, are then clipped. A row reaches only about a sixth
    of them. But skipping the others takes up to twice as long, since the processor can't predict
    which they are.
    """
    keep_loops_plain()
    for term in range(len(sums)):
        values[np.uint32(sums[term])] += Z[0, np.uint32(columns[term])] * weights[term]
    for first in range(0, n_gates, PIECE):
        store(values, first, clip_to_unit(load(values, first, PIECE)))


@kernel
def fold_row(leaves: Singles2, rule_values: Singles, rule_gates: int, values: SinglesOut) -> None:
    """Add a network's stages and rules to its one output, the last of `values`.

    A vector holds the same gate of several stages or rules, so both are padded to a multiple of
    `PIECE`. `leaves` is (leaves, stages). `values` begins with the opened gates, as (gates,
    stages) and then (gates, rules), and is overwritten.
    """
    keep_loops_plain()
    n_leaves, n_stages = leaves.shape
    n_rules, of_rules = len(rule_values), (n_leaves - 1) * n_stages
    for gate in range(n_leaves - 2, -1, -1):
        for stage in range(0, n_stages, PIECE):
            place, side = gate * n_stages + stage, (2 * gate + 1) * n_stages + stage
            opened = load(values, place, PIECE)
            if side >= of_rules:
                low = load(leaves, side - of_rules, PIECE)
                high = load(leaves, side - of_rules + n_stages, PIECE)
                store(values, place, low + opened * (high - low))
            else:
                kept, passed = load(values, side, PIECE), load(values, side + n_stages, PIECE)
                store(values, place, kept - opened * kept + opened * passed)
    for rule in range(0, n_rules, PIECE):
        product = load(rule_values, rule, PIECE)
        for gate in range(rule_gates):
            product *= load(values, of_rules + gate * n_rules + rule, PIECE)
        store(values, n_stages + rule, product)
    total = values[-1]
    for part in range(np.uint64(n_stages + n_rules)):
        total += values[part]
    values[-1] = total


@kernel
def route_row(
    leaves: Singles3, rule_values: Singles, rule_gates: int, rule_outputs: Codes, values: SinglesOut
) -> None:
    """As `fold_row`, for several outputs, and with `leaves` as `Stages` has them.

    Before the outputs, `values` has room for a stage's gates and leaves.
    """
    keep_loops_plain()
    n_stages, n_outputs, n_leaves = leaves.shape
    n_gates, step = np.uint64(n_leaves - 1), np.uint64(n_stages + -n_stages % PIECE)
    scores, reach = values[-n_outputs:], values[-n_outputs - 2 * n_leaves :]
    of_rules = values[n_gates * step :]
    for stage in range(np.uint64(n_stages)):
        reach[0] = 1
        for gate in range(n_gates):
            passed, side = reach[gate] * values[gate * step + stage], gate + gate + _ONE
            reach[side], reach[side + _ONE] = reach[gate] - passed, passed
        for leaf in range(n_gates + _ONE):
            for output in range(n_outputs if reach[n_gates + leaf] else 0):
                scores[output] += reach[n_gates + leaf] * leaves[stage, output, leaf]
    for rule in range(len(rule_outputs)):
        product = rule_values[rule]
        for gate in range(rule_gates):
            product *= of_rules[np.uint64(gate * len(rule_values) + rule)]
        scores[rule_outputs[rule]] += product
