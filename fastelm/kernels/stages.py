"""A boosted network's stages: their outputs, and the Newton step that sets their output weights.

A gate is a sparse node, clip(bias + weights . z, 0, 1). Gate k's terms are those from bounds[k]
to bounds[k + 1] of `columns` and `weights`. A stage's gates form a full binary tree: gate k sends
its value's share of a row on to gate 2k + 2, and the rest to gate 2k + 1. What reaches a leaf is
that hidden node's output, so a stage's hidden nodes add up to 1.

`inputs` is Z transposed, in float32, with its rows padded to a multiple of `LANES`. Other arrays
with an entry for each row have that length too. A "strip" is `LANES` neighbouring rows.
"""

from typing import Any

from ._compile import (
    Codes,
    FloatsOut2,
    Singles,
    Singles2,
    Singles3,
    SinglesOut2,
    SinglesOut3,
    helper,
    kernel,
)
from ._intrinsics import lapack, prefer_wide_vectors
from ._lanes import LANES, fill, larger, load, prefetch, smaller, store, total

# A stage reads more columns at once than the processor's own prefetching can follow.
_ROWS_AHEAD = 3 * LANES


@helper
def _project(inputs: Any, row: Any, first: Any, last: Any, columns: Any, weights: Any) -> Any:
    """The sum of these terms, for the strip that starts at `row`."""
    value = fill(0.0)
    for term in range(first, last):
        place = columns[term] * inputs.shape[1] + row
        prefetch(inputs, place + _ROWS_AHEAD)
        value += load(inputs, place) * weights[term]
    return value


@helper
def clip_to_unit(value: Any) -> Any:
    return smaller(larger(value, 0.0), 1.0)


@kernel
def add_stages(
    inputs: Singles2,
    bounds: Codes,
    columns: Codes,
    weights: Singles,
    biases: Singles2,
    leaves: Singles3,
    reach: SinglesOut2,
    scores: SinglesOut2,
) -> None:
    """Add each stage's output to `scores`, which is (outputs, rows).

    `biases` is (stages, gates), and `leaves`, the output weights, is (stages, outputs, leaves).
    `reach` is scratch, of (gates + leaves, `LANES`).
    """
    prefer_wide_vectors()
    n_gates = biases.shape[1]
    for stage in range(len(biases)):
        own_bounds, own_biases = bounds[stage * n_gates :], biases[stage]
        for row in range(0, inputs.shape[1], LANES):
            _route(inputs, row, own_bounds, columns, weights, own_biases, reach)
            for output in range(len(scores)):
                values, even, odd = leaves[stage, output], fill(0.0), fill(0.0)
                for leaf in range(0, n_gates, 2):  # two sums, so that neither waits for the other
                    even += load(reach, (n_gates + leaf) * LANES) * values[leaf]
                    odd += load(reach, (n_gates + leaf + 1) * LANES) * values[leaf + 1]
                place = output * scores.shape[1] + row
                store(scores, place, load(scores, place) + (even + odd))


@helper
def _route(
    inputs: Any, row: Any, bounds: Any, columns: Any, weights: Any, biases: Any, reach: Any
) -> None:
    """Fill `reach` with the share of each of a strip's rows that gets to each gate and leaf."""
    prefer_wide_vectors()
    store(reach, 0, 1.0)
    for gate in range(len(biases)):
        value = _project(inputs, row, bounds[gate], bounds[gate + 1], columns, weights)
        arrived = load(reach, gate * LANES)
        passed = arrived * clip_to_unit(value + biases[gate])
        store(reach, (2 * gate + 1) * LANES, arrived - passed)
        store(reach, (2 * gate + 2) * LANES, passed)


@kernel
def sum_over_leaves(
    inputs: Singles2,
    strips: Codes,
    bounds: Codes,
    columns: Codes,
    weights: Singles,
    biases: Singles,
    derivatives: Singles2,
    reach: SinglesOut2,
    partial: SinglesOut3,
    sums: FloatsOut2,
) -> None:
    """For one stage, sums[k, gate or leaf] is derivatives[k] weighted by what reaches there.

    `strips` holds the first row of each strip to visit. `partial` is scratch, of
    (len(derivatives), leaves, `LANES`).
    """
    prefer_wide_vectors()
    n_gates, n_leaves = len(biases), len(biases) + 1
    for place in range(0, partial.size, LANES):
        store(partial, place, 0.0)
    for row in strips:
        _route(inputs, row, bounds, columns, weights, biases, reach)
        for k in range(len(derivatives)):
            derivative = load(derivatives, k * derivatives.shape[1] + row)
            for leaf in range(n_leaves):
                place, share = (k * n_leaves + leaf) * LANES, load(reach, (n_gates + leaf) * LANES)
                store(partial, place, load(partial, place) + share * derivative)
    for k in range(len(derivatives)):
        for leaf in range(n_leaves):
            sums[k, n_gates + leaf] = total(load(partial, (k * n_leaves + leaf) * LANES))
        for gate in range(n_gates - 1, -1, -1):
            sums[k, gate] = sums[k, 2 * gate + 1] + sums[k, 2 * gate + 2]


@kernel
def solve_leaves(
    sums: FloatsOut2, ridge: float, rate: float, cap: float, gram: FloatsOut2, leaves: SinglesOut2
) -> None:
    """A ridge-damped Newton step for each output, times `rate`, and kept within ±`cap`.

    `sums` is as `sum_over_leaves` gives it, for the gradients and then the curvatures; it is
    overwritten. The unknowns are a weight for each gate, on +1 below its one side and -1 below its
    other, and last an intercept: so the ridge pulls neighbouring leaves together. The curvature
    is lumped onto the leaves, which overstates it and so never oversteps.
    """
    n_outputs, n = leaves.shape
    n_gates = n - 1
    for output in range(n_outputs):
        step, curvature = sums[output], sums[n_outputs + output]
        for i in range(n):
            for j in range(n):
                gram[i, j] = 0.0
        whole = step[0]
        for gate in range(n_gates):
            step[gate] = step[2 * gate + 2] - step[2 * gate + 1]
            tilt, below = curvature[2 * gate + 2] - curvature[2 * gate + 1], gate
            gram[gate, gate], gram[gate, n_gates] = curvature[gate] * (1 + 1e-9) + ridge, tilt
            while below:
                gram[(below - 1) // 2, gate] = -tilt if below % 2 else tilt
                below = (below - 1) // 2
        step[n_gates], gram[n_gates, n_gates] = whole, curvature[0] * (1 + 1e-9) + ridge
        lapack("potrf", ("L", n, gram, n, 0))
        lapack("potrs", ("L", n, 1, gram, n, step, n, 0))
        for leaf in range(n):
            value, below = step[n_gates], n_gates + leaf
            while below:
                value += -step[(below - 1) // 2] if below % 2 else step[(below - 1) // 2]
                below = (below - 1) // 2
            leaves[output, leaf] = max(-cap, min(cap, rate * value))
