"""A boosted network's stages: their outputs, and the Newton step that sets their output weights.

A gate is a sparse node, clip(bias + weights . z, 0, 1). A stage's gates form a full binary tree:
gate k sends its value's share of a row on to gate 2k + 2, and the rest to gate 2k + 1. What reaches
a leaf is that hidden node's output, so a stage's hidden nodes add up to 1. A fork is a gate of the
last level but one. The kernels hold it and its two gates in registers, which saves most stores.

A strip is `STRIP` neighbouring rows, which a gate works on at once. `inputs` is Z in float32, as
(strips, columns, `STRIP`). Other arrays with an entry for each row are padded to whole strips too.
"""

from typing import Any, NamedTuple

import numpy as np

from ._compile import (
    Codes,
    FloatsOut2,
    Reals2,
    Singles,
    Singles2,
    Singles3,
    SinglesOut2,
    SinglesOut3,
    inlined,
    kernel,
    step,
)
from ._intrinsics import keep_loops_plain, lapack
from ._vectors import (
    PIECE,
    add_pieces,
    clip_to_unit,
    fill,
    load,
    prefetch,
    store,
    total,
    transpose_square,
)

STRIP = 64
# A strip goes through this many stages while it is in the fastest cache. With many more, the
# processor could no longer learn how many terms each gate has, and would mispredict every loop.
_STAGES_AT_ONCE = 8


class Stages(NamedTuple):
    """Gate k's terms are those from bounds[k] to bounds[k + 1] of `columns` and `weights`."""

    bounds: Codes
    columns: Codes
    weights: Singles
    biases: Singles2  # (stages, gates)
    leaves: Singles3  # the output weights, as (stages, outputs, leaves)


@kernel
def lay_strips(Z: Reals2, rows: Codes, inputs: SinglesOut3) -> None:
    """Fill `inputs` with Z[rows], which must be whole strips."""
    keep_loops_plain()
    width = Z.shape[1]
    for first in range(0, len(rows), PIECE):
        own, place = rows[first:], first // STRIP * width * STRIP + first % STRIP
        if width < PIECE:
            for i in range(PIECE):
                for column in range(width):
                    inputs[first // STRIP, column, first % STRIP + i] = Z[own[i], column]
            continue
        for start in range(0, width, PIECE):
            column = min(start, width - PIECE)  # the last square overlaps the one before
            transpose_square(Z, own, column, inputs, place + column * STRIP, STRIP)


@inlined
def open_gate(strip: Any, gate: Any, bounds: Any, columns: Any, weights: Any, biases: Any) -> Any:
    """The gate's value. The next strip is fetched on the way: the processor can't foresee it."""
    keep_loops_plain()
    value = fill(biases[gate], STRIP)
    for term in range(np.uint32(bounds[gate]), np.uint32(bounds[gate + 1])):
        place = columns[term] * STRIP
        for line in range(0, STRIP, PIECE):
            prefetch(strip, strip.size + place + line)
        value += load(strip, place, STRIP) * weights[term]
    return clip_to_unit(value)


@inlined
def _route(strip: Any, bounds: Any, columns: Any, weights: Any, biases: Any, reach: Any) -> None:
    """reach[k] becomes the share of each row that gets to gate k, down to the forks."""
    keep_loops_plain()
    store(reach, 0, fill(1.0, STRIP))
    for gate in range(len(biases) // 4):
        arrived = load(reach, gate * STRIP, STRIP)
        opened = open_gate(strip, gate, bounds, columns, weights, biases)
        store(reach, (2 * gate + 1) * STRIP, arrived - arrived * opened)
        store(reach, (2 * gate + 2) * STRIP, arrived * opened)


@kernel
def add_stages(
    inputs: Singles3,
    bounds: Codes,
    columns: Codes,
    weights: Singles,
    biases: Singles2,
    leaves: Singles3,
    reach: SinglesOut2,
    scores: SinglesOut2,
) -> None:
    """Add each stage's output to `scores`, which is (outputs, rows).

    The five arrays after `inputs` are `Stages`. `reach` is scratch, of (gates, `STRIP`).
    """
    keep_loops_plain()
    n_stages, n_gates = biases.shape
    for first in range(0, n_stages, _STAGES_AT_ONCE):
        for strip in range(len(inputs)):
            for stage in range(first, min(first + _STAGES_AT_ONCE, n_stages)):
                own, own_bounds, own_biases = (
                    inputs[strip],
                    bounds[stage * n_gates :],
                    biases[stage],
                )
                _route(own, own_bounds, columns, weights, own_biases, reach)
                for fork in range(n_gates // 4, n_gates // 2):
                    left = open_gate(own, 2 * fork + 1, own_bounds, columns, weights, own_biases)
                    right = open_gate(own, 2 * fork + 2, own_bounds, columns, weights, own_biases)
                    top = open_gate(own, fork, own_bounds, columns, weights, own_biases)
                    arrived, leaf = (
                        load(reach, fork * STRIP, STRIP),
                        np.uint32(4 * fork + 3 - n_gates),
                    )
                    for output in range(len(scores)):
                        values = leaves[stage, output]
                        kept = values[leaf] + left * (values[leaf + 1] - values[leaf])
                        passed = values[leaf + 2] + right * (values[leaf + 3] - values[leaf + 2])
                        place = output * scores.shape[1] + strip * STRIP
                        mixed = kept + top * (passed - kept)
                        store(scores, place, load(scores, place, STRIP) + arrived * mixed)


@step
def sum_over_leaves(
    inputs: Singles3,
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

    Only the listed `strips` count. `partial` is scratch, of (len(derivatives), leaves, `PIECE`).
    """
    keep_loops_plain()
    n_gates, n_leaves = len(biases), len(biases) + 1
    for place in range(0, partial.size, PIECE):
        store(partial, place, fill(0.0, PIECE))
    for strip in strips:
        own = inputs[strip]
        _route(own, bounds, columns, weights, biases, reach)
        for fork in range(n_gates // 4, n_gates // 2):
            left = open_gate(own, 2 * fork + 1, bounds, columns, weights, biases)
            right = open_gate(own, 2 * fork + 2, bounds, columns, weights, biases)
            top = open_gate(own, fork, bounds, columns, weights, biases)
            arrived = load(reach, fork * STRIP, STRIP)
            kept, passed = arrived * (1.0 - top), arrived * top
            shares = kept * (1.0 - left), kept * left, passed * (1.0 - right), passed * right
            for k in range(len(derivatives)):
                derivative = load(derivatives, k * derivatives.shape[1] + strip * STRIP, STRIP)
                place = (k * n_leaves + 4 * fork + 3 - n_gates) * PIECE
                for share in shares:
                    store(
                        partial, place, add_pieces(load(partial, place, PIECE), share * derivative)
                    )
                    place += PIECE
    for k in range(len(derivatives)):
        for leaf in range(n_leaves):
            sums[k, n_gates + leaf] = total(load(partial, (k * n_leaves + leaf) * PIECE, PIECE))
        for gate in range(n_gates - 1, -1, -1):
            sums[k, gate] = sums[k, 2 * gate + 1] + sums[k, 2 * gate + 2]


@step
def solve_leaves(
    sums: FloatsOut2, ridge: float, rate: float, cap: float, gram: FloatsOut2, leaves: SinglesOut2
) -> None:
    """A ridge-damped Newton step for each output, times `rate`, and kept within ±`cap`.

    `sums` is as `sum_over_leaves` gives it, for the gradients and then the curvatures; it is
    overwritten. The unknowns are a weight for each gate, on +1 below its one side and -1 below its
    other, and last an intercept: so the ridge pulls neighbouring leaves together. The curvature
    is lumped onto the leaves, which overstates it and so never oversteps.
    """
    keep_loops_plain()
    n_outputs, n = leaves.shape
    n_gates = n - 1
    for output in range(n_outputs):
        move, curvature = sums[output], sums[n_outputs + output]
        for i in range(n):
            for j in range(n):
                gram[i, j] = 0.0
        whole = move[0]
        for gate in range(n_gates):
            move[gate] = move[2 * gate + 2] - move[2 * gate + 1]
            tilt, below = curvature[2 * gate + 2] - curvature[2 * gate + 1], gate
            gram[gate, gate], gram[gate, n_gates] = curvature[gate] * (1 + 1e-9) + ridge, tilt
            while below:
                gram[(below - 1) // 2, gate] = -tilt if below % 2 else tilt
                below = (below - 1) // 2
        move[n_gates], gram[n_gates, n_gates] = whole, curvature[0] * (1 + 1e-9) + ridge
        lapack("potrf", ("L", n, gram, n, 0))
        lapack("potrs", ("L", n, 1, gram, n, move, n, 0))
        for leaf in range(n):
            value, below = move[n_gates], n_gates + leaf
            while below:
                value += -move[(below - 1) // 2] if below % 2 else move[(below - 1) // 2]
                below = (below - 1) // 2
            leaves[output, leaf] = max(-cap, min(cap, rate * value))
