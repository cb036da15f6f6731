"""Rules: hidden nodes that are each the product of a few gates, like "high amount and at night".

`stages` describes gates and strips. A fitted model's rules read Z, through `add_rules`.

While rules are learnt they read *features* instead, each a column of Z or a direction in it, which
are stored as one byte a row. `features` is (features, rows), padded to whole strips. A gate is then
a *ramp*: a row of (feature, slope, bias), whose value is clip(slope * byte + bias, 0, 1). `ramps`
is (rules, gates, 3), and a gate that is not used has the feature -1.
"""

from typing import Any, NamedTuple

import numpy as np

from ._compile import (
    Bytes2,
    BytesOut2,
    Codes,
    CodesOut,
    FloatsOut2,
    Singles,
    Singles2,
    Singles3,
    SinglesOut,
    SinglesOut2,
    helper,
    inlined,
    kernel,
)
from ._intrinsics import keep_loops_plain, prefer_wide_vectors
from ._vectors import PIECE, add_pieces, clip_to_unit, fill, load, store, total
from .stages import STRIP, open_gate

FEATURE, SLOPE, BIAS = range(3)
TOP_BYTE = 255
_RULES_AT_ONCE = 64  # as for stages, so that the processor learns each gate's number of terms
_TILE_ROWS = 2_048  # whose derivatives or scores stay in the fastest cache


class Rules(NamedTuple):
    """The first four are as in `Stages`. A gate that is not used has no terms, and a bias of 1."""

    bounds: Codes
    columns: Codes
    weights: Singles
    biases: Singles2  # (rules, gates)
    outputs: Codes  # the one that each rule adds to
    values: Singles  # the output weights


@kernel
def add_rules(
    inputs: Singles3,
    bounds: Codes,
    columns: Codes,
    weights: Singles,
    biases: Singles2,
    outputs: Codes,
    values: Singles,
    scores: SinglesOut2,
) -> None:
    """Add the `Rules` to `scores`, which is (outputs, rows)."""
    keep_loops_plain()
    n_rules, n_gates = biases.shape
    for first in range(0, n_rules, _RULES_AT_ONCE):
        for strip in range(len(inputs)):
            for rule in range(first, min(first + _RULES_AT_ONCE, n_rules)):
                own_bounds, product = bounds[rule * n_gates :], fill(values[rule], STRIP)
                for gate in range(n_gates):
                    product *= open_gate(
                        inputs[strip], gate, own_bounds, columns, weights, biases[rule]
                    )
                place = outputs[rule] * scores.shape[1] + strip * STRIP
                store(scores, place, load(scores, place, STRIP) + product)


@helper
def _uniform(key: Any) -> Any:
    """A number from 0 to 1 that depends on the key alone, by MurmurHash3's last step."""
    x = np.uint32(key)
    x = np.uint32(np.uint32(x ^ (x >> np.uint32(16))) * np.uint32(0x85EBCA6B))
    x = np.uint32(np.uint32(x ^ (x >> np.uint32(13))) * np.uint32(0xC2B2AE35))
    return np.float32(np.int32(x >> np.uint32(9))) * np.float32(2.0**-23)


@kernel
def lay_features(
    inputs: Singles3,
    bounds: Codes,
    columns: Codes,
    weights: Singles,
    biases: Singles,
    first_row: int,
    scratch: SinglesOut,
    features: BytesOut2,
) -> None:
    """Each feature is a gate on Z, times `TOP_BYTE`. `scratch` has room for a strip.

    It is rounded up or down at random, so that its mean is right: a level that many rows share
    would otherwise be learnt at another place on a ramp than new rows get.
    """
    prefer_wide_vectors()
    for strip in range(len(inputs)):
        for feature in range(len(biases)):
            opened = open_gate(inputs[strip], feature, bounds, columns, weights, biases)
            store(scratch, 0, opened * np.float32(TOP_BYTE))
            key, own = first_row + strip * STRIP + feature * 0x9E3779B9, features[feature]
            for i in range(STRIP):
                rounded = np.int32(scratch[i] + _uniform(key + i))
                own[np.uint64(strip * STRIP + i)] = min(rounded, TOP_BYTE)


@inlined
def _product(features: Any, ramps: Any, row: Any) -> Any:
    """One rule's output, for the strip that starts at this row."""
    keep_loops_plain()
    product = fill(1.0, STRIP)
    for gate in range(len(ramps)):
        if ramps[gate, FEATURE] >= 0:
            own = load(features, np.int64(ramps[gate, FEATURE]) * features.shape[1] + row, STRIP)
            product *= clip_to_unit(own * ramps[gate, SLOPE] + ramps[gate, BIAS])
    return product


@kernel
def rule_outputs(features: Bytes2, ramps: Singles3, outputs: SinglesOut2) -> None:
    """outputs[rule, row] is the product of the rule's ramps."""
    keep_loops_plain()
    for rule in range(len(ramps)):
        for row in range(0, features.shape[1], STRIP):
            store(outputs[rule], row, _product(features, ramps[rule], row))


@kernel
def add_ramps(
    features: Bytes2, ramps: Singles3, outputs: Codes, values: Singles, scores: SinglesOut2
) -> None:
    """As `add_rules`."""
    keep_loops_plain()
    n_rows = features.shape[1]
    for first in range(0, n_rows, _TILE_ROWS):
        for rule in range(len(ramps)):
            own, value = scores[outputs[rule]], values[rule]
            for row in range(first, min(first + _TILE_ROWS, n_rows), STRIP):
                store(
                    own, row, load(own, row, STRIP) + _product(features, ramps[rule], row) * value
                )


@kernel
def sum_over_rules(
    features: Bytes2, ramps: Singles3, outputs: Codes, derivatives: Singles2, sums: FloatsOut2
) -> None:
    """Add the sums of g x, h x, h x², g² x and g² x² to sums[rule].

    x is the rule's output, g the gradient and h the curvature.
    """
    keep_loops_plain()
    n_rows = features.shape[1]
    for first in range(0, n_rows, _TILE_ROWS):
        for rule in range(len(ramps)):
            gradients = derivatives[outputs[rule]]
            curvatures = derivatives[len(derivatives) // 2 + outputs[rule]]
            pull = mass = square = noise = noise_square = fill(0.0, PIECE)
            for row in range(first, min(first + _TILE_ROWS, n_rows), STRIP):
                x = _product(features, ramps[rule], row)
                weighted, pulled = x * load(curvatures, row, STRIP), x * load(gradients, row, STRIP)
                pull = add_pieces(pull, pulled)
                noise = add_pieces(noise, pulled * load(gradients, row, STRIP))
                noise_square = add_pieces(noise_square, pulled * pulled)
                mass, square = add_pieces(mass, weighted), add_pieces(square, weighted * x)
            sums[rule, 0] += total(pull)
            sums[rule, 1] += total(mass)
            sums[rule, 2] += total(square)
            sums[rule, 3] += total(noise)
            sums[rule, 4] += total(noise_square)


@kernel
def draw_rows(importance: Singles, scale: float, first_key: int, rows: CodesOut) -> int:
    """Take each row with chance min(1, scale * importance). Returns how many.

    A row's luck follows from its key, which counts up from `first_key`. So the sample is the same
    however the rows are cut into blocks.
    """
    keep_loops_plain()
    count, single = 0, np.float32(scale)
    for i in range(len(importance)):
        rows[count] = i
        count += _uniform(first_key + i) < importance[i] * single
    return count


@kernel
def take_features(features: Bytes2, wanted: Codes, rows: Codes, taken: BytesOut2) -> None:
    """taken = features[wanted][:, rows], which reads only those."""
    keep_loops_plain()
    for at in range(len(wanted)):
        source, target = features[wanted[at]], taken[at]
        for i in range(len(rows)):
            target[i] = source[np.uint32(rows[i])]
