"""A boosted network's stages: their outputs, and the Newton step that sets their output weights.

A gate is a sparse node, clip(bias + weights . z, 0, 1). A stage's gates form a full binary tree:
gate k sends its value's share of a row on to gate 2k + 2, and the rest to gate 2k + 1. What reaches
a leaf is that hidden node's output, so a stage's hidden nodes add up to 1.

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
    store,
    total,
    transpose_square,
)

STRIP = 64
# A strip goes through this many stages while it is in the fastest cache. With many more, the
# processor could no longer learn how many terms each gate has, and would mispredict every loop.
_STAGES_AT_ONCE = 32
# Unsigned, since Numba checks a signed index for wrapping round.
_ONE, _STRIP = np.uint64(1), np.uint64(STRIP)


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


@kernel
def apply_links(inputs: Singles3, links: Singles2, scores: SinglesOut2) -> None:
    """scores = links @ Z.T. BLAS would round a row's sum in a way that depends on its batch."""
    keep_loops_plain()
    for strip in range(len(inputs)):
        for output in range(len(links)):
            value = fill(0.0, STRIP)
            for column in range(links.shape[1]):
                value += load(inputs[strip], column * STRIP, STRIP) * links[output, column]
            store(scores[output], strip * STRIP, value)


@inlined
def open_gate(strip: Any, gate: Any, bounds: Any, columns: Any, weights: Any, biases: Any) -> Any:
    """The gate's value."""
    keep_loops_plain()
    gate = np.uint64(gate)
    value = fill(biases[gate], STRIP)
    for term in range(np.uint64(bounds[gate]), np.uint64(bounds[gate + _ONE])):
        value += load(strip, np.uint64(columns[term]) * _STRIP, STRIP) * weights[term]
    return clip_to_unit(value)


@inlined
def _route(strip: Any, bounds: Any, columns: Any, weights: Any, biases: Any, reach: Any) -> None:
    """reach[k] becomes the share of each row that gets to gate k; the leaves follow the gates.

    It does one gate at a time, since the values of two don't fit in AVX2's registers.
    """
    keep_loops_plain()
    store(reach, 0, fill(1.0, STRIP))
    for gate in range(len(biases)):
        opened = open_gate(strip, gate, bounds, columns, weights, biases)
        arrived = load(reach, gate * STRIP, STRIP)
        passed = arrived * opened
        store(reach, (2 * gate + 1) * STRIP, arrived - passed)
        store(reach, (2 * gate + 2) * STRIP, passed)


@inlined
def _fold(
    strip: Any, bounds: Any, columns: Any, weights: Any, biases: Any, leaves: Any, values: Any
) -> Any:
    """A stage's one output, from the leaves up. That takes half as many stores as `_route`.

    A gate's value replaces that of its first side in `values`, so a closed gate needs no work.
    """
    keep_loops_plain()
    width = np.uint64(len(leaves)) >> _ONE  # the gates on a level
    for at in range(width):
        low, gate = leaves[at + at], width - _ONE + at
        if bounds[gate] < bounds[gate + _ONE] or biases[gate] > 0:
            opened = open_gate(strip, gate, bounds, columns, weights, biases)
            store(values, at * _STRIP, low + opened * (leaves[at + at + _ONE] - low))
        else:
            store(values, at * _STRIP, fill(low, STRIP))
    apart = _STRIP
    while width > _ONE:
        width >>= _ONE
        for at in range(width):
            gate, place = width - _ONE + at, (at + at) * apart
            if bounds[gate] < bounds[gate + _ONE] or biases[gate] > 0:
                opened = open_gate(strip, gate, bounds, columns, weights, biases)
                kept, passed = load(values, place, STRIP), load(values, place + apart, STRIP)
                # In this form, a side that gets none of a row has no part in its rounding.
                store(values, place, kept - opened * kept + opened * passed)
        apart += apart
    return load(values, 0, STRIP)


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

    The five arrays after `inputs` are `Stages`. `reach` is scratch, of (gates + leaves, `STRIP`).
    """
    keep_loops_plain()
    n_stages, n_gates = biases.shape
    for first in range(0, n_stages, _STAGES_AT_ONCE):
        for strip in range(len(inputs)):
            for stage in range(first, min(first + _STAGES_AT_ONCE, n_stages)):
                gates = inputs[strip], bounds[stage * n_gates :], columns, weights, biases[stage]
                if len(scores) == 1:
                    score = _fold(*gates, leaves[stage, 0], reach)
                    store(scores, strip * STRIP, load(scores, strip * STRIP, STRIP) + score)
                    continue
                _route(*gates, reach)
                for output in range(len(scores)):
                    values, own = leaves[stage, output], scores[output]
                    score = load(own, strip * STRIP, STRIP)
                    for leaf in range(len(values)):
                        score += load(reach, (n_gates + leaf) * STRIP, STRIP) * values[leaf]
                    store(own, strip * STRIP, score)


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
        _route(inputs[strip], bounds, columns, weights, biases, reach)
        for k in range(len(derivatives)):
            derivative, own = load(derivatives[k], strip * STRIP, STRIP), partial[k]
            for leaf in range(n_leaves):
                share = load(reach, (n_gates + leaf) * STRIP, STRIP) * derivative
                store(own, leaf * PIECE, add_pieces(load(own, leaf * PIECE, PIECE), share))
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
