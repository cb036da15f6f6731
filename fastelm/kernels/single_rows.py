"""Scale and score a row at a time, where the kernels for many would spend most on padding.

Each sum takes the steps that those kernels take, in their order, so a row's result is the same to
the last bit. Indices are unsigned, since Numba checks a signed one for wrapping round.
"""

import math
from typing import Any

import numpy as np

from ._compile import (
    Codes,
    CodesOut2,
    Floats2,
    Floats3,
    FloatsOut2,
    Indices,
    Singles,
    Singles2,
    Singles3,
    SinglesOut2,
    inlined,
    kernel,
)
from ._intrinsics import keep_loops_plain

FEW_ROWS = 3  # for more, the other kernels are quicker
QUEUE_ROWS = 3
_NONE, _ALL, _ONE = np.float32(0), np.float32(1), np.uint64(1)


@kernel
def scale_each_row(
    X: Floats2, linear: Floats2, flagged: Indices, ramps: Floats3, Z: FloatsOut2
) -> bool:
    """As `scale_rows`."""
    keep_loops_plain()
    d = X.shape[1]
    for i in range(len(X)):
        for j in range(d):
            half, rank = 0.5 * X[i, j], 0.0
            if half == math.inf or half == -math.inf:
                return False
            value = (half - linear[0, j]) * linear[1, j]
            value = value if value == value else 0.0
            value = value if value < linear[3, j] else linear[3, j]
            Z[i, j] = value if value > linear[2, j] else linear[2, j]
            for k in range(len(ramps)):
                run, width = half - ramps[k, 0, j], ramps[k, 1, j]
                run = run if run > 0.0 else 0.0
                rank += ramps[k, 3, j] + ramps[k, 2, j] * (run if run < width else width)
            if len(ramps):
                Z[i, d + len(flagged) + j] = rank if half == half else 0.0
        for j in range(len(flagged)):
            Z[i, d + j] = X[i, flagged[j]] != X[i, flagged[j]]
        Z[i, -1] = 1.0
    return True


@inlined
def _open_gate(z: Any, gate: Any, bounds: Any, columns: Any, weights: Any, value: Any) -> Any:
    """`value` is its bias."""
    keep_loops_plain()
    for term in range(np.uint32(bounds[gate]), np.uint32(bounds[gate + _ONE])):
        value += np.float32(z[np.uint32(columns[term])]) * weights[term]
    value = value if value > _NONE else _NONE
    return value if value < _ALL else _ALL


@kernel
def score_rows(
    Z: Floats2,
    links: Singles2,
    bounds: Codes,
    columns: Codes,
    weights: Singles,
    biases: Singles2,
    leaves: Singles3,
    rule_bounds: Codes,
    rule_columns: Codes,
    rule_weights: Singles,
    rule_biases: Singles2,
    rule_outputs: Codes,
    rule_values: Singles,
    places: CodesOut2,
    shares: SinglesOut2,
    scores: SinglesOut2,
) -> None:
    """Fill `scores`, which is (rows, outputs), from the links, the `Stages` and the `Rules`.

    Most gates send a row wholly to one side, so it reaches only about a sixth of them.
    Those are queued, a level of all the stages at a time, so that none waits for its parent.
    The queue is `places` and `shares`, of (`QUEUE_ROWS`, all the stages' gates + 1).
    """
    keep_loops_plain()
    (n_stages, n_gates), n_outputs = biases.shape, len(links)
    stages, gates, children = places[0], places[1], places[2]
    reach, opened, values = shares[0], shares[1], shares[2]
    for row in range(len(Z)):
        z, own = Z[row], scores[row]
        for output in range(n_outputs):
            total = _NONE
            for column in range(len(z)):
                total += np.float32(z[column]) * links[output, column]
            own[output] = total

        for root in range(n_stages):
            stages[root], gates[root], reach[root] = root, 0, _ALL
        at, end = np.uint64(0), np.uint64(n_stages)
        while at < end:
            stage, gate = np.uint32(stages[at]), np.uint32(gates[at])
            first = np.uint64(stage * n_gates + gate)
            opened[at] = value = _open_gate(z, first, bounds, columns, weights, biases[stage, gate])
            passed, children[at] = reach[at] * value, end
            if gate < n_gates // 2:  # both sides are written, as a branch would be mispredicted
                stages[end], gates[end], reach[end] = stage, 2 * gate + 1, reach[at] - passed
                end += np.uint64(value < _ALL)
                stages[end], gates[end], reach[end] = stage, 2 * gate + 2, passed
                end += np.uint64(value > _NONE)
            else:
                for output in range(n_outputs):
                    low = leaves[stage, output, 2 * gate + 1 - n_gates]
                    high = leaves[stage, output, 2 * gate + 2 - n_gates]
                    if n_outputs > 1:
                        own[output] = own[output] + (reach[at] - passed) * low + passed * high
                    values[at], children[at] = low + value * (high - low), -1
            at += _ONE
        if n_outputs == 1:  # from the leaves up, as `add_stages` takes one output
            while at:
                at -= _ONE
                if children[at] >= 0:
                    value, low = opened[at], values[children[at]]
                    high = values[children[at] + ((value > _NONE) & (value < _ALL))]
                    values[at] = low - value * low + value * high
            for root in range(n_stages):
                own[0] += values[root]

        for rule in range(len(rule_values)):
            product, depth = rule_values[rule], rule_biases.shape[1]
            for level in range(depth):
                first, bias = np.uint64(rule * depth + level), rule_biases[rule, level]
                product *= _open_gate(z, first, rule_bounds, rule_columns, rule_weights, bias)
                if product == 0:
                    break
            own[rule_outputs[rule]] += product
