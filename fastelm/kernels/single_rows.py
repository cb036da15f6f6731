"""Scale and score one row, where the kernels for many would spend most of their time on padding.

Each sum takes the steps that those kernels take, in their order, so a row's result is the same to
the last bit. Indices are unsigned, since Numba checks a signed one for wrapping round.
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
def score_row(
    Z: Singles2,
    links: Singles2,
    gates: Codes,
    columns: Codes,
    weights: Singles,
    leaves: Singles3,
    rule_outputs: Codes,
    rule_values: Singles,
    rule_gates: int,
    values: SinglesOut,
    scores: SinglesOut,
) -> None:
    """Fill `scores` for a Z of one row, from the links, the stages and the rules.

    `values` is overwritten. It must hold the biases of the stages' gates, then those of the rules',
    and then room for a stage's gates and leaves, up to a multiple of `PIECE`. Term k adds
    weights[k] times its column of Z to values[gates[k]]. Each rule has `rule_gates` gates.

    A row reaches only about a sixth of the gates. But skipping the others takes up to twice as
    long, since the processor can't predict which they are.
    """
    keep_loops_plain()
    n_stages, n_outputs, n_leaves = leaves.shape
    n_gates, n_rules = np.uint64(n_leaves - 1), len(rule_values)
    of_rules = values[n_stages * (n_leaves - 1) :]
    reach = of_rules[n_rules * rule_gates :]
    for term in range(len(gates)):
        values[np.uint32(gates[term])] += Z[0, np.uint32(columns[term])] * weights[term]
    for first in range(0, len(values), PIECE):
        store(values, first, clip_to_unit(load(values, first, PIECE)))
    for output in range(n_outputs):
        total = np.float32(0)
        for column in range(Z.shape[1]):
            total += Z[0, column] * links[output, column]
        scores[output] = total
    for stage in range(n_stages):
        opened, half = values[stage * (n_leaves - 1) :], n_gates >> _ONE
        if n_outputs == 1:  # from the leaves up, as `add_stages` takes one output
            for at in range(half + _ONE):
                low, high = leaves[stage, 0, at + at], leaves[stage, 0, at + at + _ONE]
                opened[half + at] = low + opened[half + at] * (high - low)
            while half:
                kept, passed = opened[half + half - _ONE], opened[half + half]
                half -= _ONE
                opened[half] = kept - opened[half] * kept + opened[half] * passed
            scores[0] += opened[0]
            continue
        reach[0] = 1
        for gate in range(n_gates):
            passed, side = reach[gate] * opened[gate], gate + gate + _ONE
            reach[side], reach[side + _ONE] = reach[gate] - passed, passed
        for leaf in range(n_gates + _ONE):
            for output in range(n_outputs if reach[n_gates + leaf] else 0):
                scores[output] += reach[n_gates + leaf] * leaves[stage, output, leaf]
    last, total = 0, scores[0]  # a sum is quicker in a register than in memory
    for rule in range(n_rules):
        if rule_outputs[rule] != last:
            scores[last], last, total = total, rule_outputs[rule], scores[rule_outputs[rule]]
        product = rule_values[rule]
        for level in range(rule_gates):
            product *= of_rules[np.uint64(rule * rule_gates + level)]
        total += product
    scores[last] = total
