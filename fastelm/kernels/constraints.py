"""Keep a stage within monotone and interaction constraints. `stages` describes its arrays.

A stage's output is a mix of its leaves. Opening a gate moves part of a row from the leaves below
its one side to those below its other. So the output can only rise as the gate opens, whatever the
other gates do, if no leaf on the first side is above a leaf on the second. A stage is monotone in a
column if that holds, the right way round, at every gate that reads the column.

Columns interact only if they are read on one path from the root to a leaf. So the gates of each
path must read columns that some group has all of.
"""

from typing import Any, NamedTuple

import numpy as np

from ._compile import (
    Codes,
    CodesOut2,
    Floats2,
    Indices2,
    Singles2,
    SinglesOut,
    SinglesOut2,
    helper,
    step,
)
from ._intrinsics import keep_loops_plain
from .directions import LANES, MAX_TERMS, SLOPE

_HALVINGS = 24  # of the range in which two sides' leaves meet, which then is within float32
_LEAST_CURVATURE = 1e-6  # so that a leaf that no row reaches gives way to all the others


class Limits(NamedTuple):
    """The constraints on some columns, or on directions among them. Without any, both are empty."""

    signs: Codes  # 1 if the score may only rise with it, -1 if it may only fall, and else 0
    groups: Indices2  # a row for each, with a bit for each group that has it


@step
def restrict_directions(
    terms: CodesOut2, shares: SinglesOut2, of_inputs: Limits, of_lanes: Limits
) -> None:
    """Drop each term that clashes with its direction's earlier ones, and fill `of_lanes`."""
    keep_loops_plain()
    for lane in range(LANES):
        sign, groups = 0, of_lanes.groups[lane]
        for word in range(len(groups)):
            groups[word] = -1
        for term in range(MAX_TERMS):
            input = terms[lane, term]
            if input < 0:
                continue
            own, shared = of_inputs.signs[input] * (1 if shares[lane, term] > 0 else -1), 0
            for word in range(len(groups)):
                shared |= groups[word] & of_inputs.groups[input, word]
            if own * sign < 0 or not shared:
                terms[lane, term], shares[lane, term] = -1, 0.0
                continue
            sign = sign or own
            for word in range(len(groups)):
                groups[word] &= of_inputs.groups[input, word]
        of_lanes.signs[lane] = sign


@step
def bar_ramps(
    gate: int, lanes: Codes, of_lanes: Limits, tilts: SinglesOut, gains: SinglesOut
) -> None:
    """Take the gain from each of a gate's ramps that breaks a constraint.

    A ramp's tilt is above 0 if it would make the score rise along its direction.
    """
    keep_loops_plain()
    for lane in range(LANES):
        shared = 0
        for word in range(of_lanes.groups.shape[1]):
            bits, above = of_lanes.groups[lane, word], gate
            while above:
                above = (above - 1) // 2
                if lanes[above] >= 0:
                    bits &= of_lanes.groups[lanes[above], word]
            shared |= bits
        for ramp in range(lane, len(gains), LANES):
            if not shared or tilts[ramp] * of_lanes.signs[lane] < 0:
                gains[ramp] = 0.0


@step
def order_leaves(
    lanes: Codes, ramps: Singles2, of_lanes: Limits, sums: Floats2, leaves: SinglesOut2
) -> None:
    """Move the leaves as little as makes the stage monotone, by their curvatures in `sums`.

    This is isotonic regression. Going from the last gates up, the two sides of each are cut off at
    the level where what one loses equals what the other gains. That keeps the order within a side.
    """
    keep_loops_plain()
    n_gates = len(lanes)
    for gate in range(n_gates - 1, -1, -1):
        sign = of_lanes.signs[lanes[gate]] if lanes[gate] >= 0 else 0
        if not sign:
            continue
        sign, first, size = sign if ramps[gate, SLOPE] > 0 else -sign, gate, 1
        while first < n_gates:
            first, size = 2 * first + 1, 2 * size
        for output in range(len(leaves)):
            values = leaves[output, first - n_gates : first - n_gates + size]
            level = _meeting_level(values, sums[len(leaves) + output, first:], sign)
            for leaf in range(size):
                if (values[leaf] - level) * (sign if 2 * leaf < size else -sign) > 0:
                    values[leaf] = level


@helper
def _meeting_level(values: Any, curvatures: Any, sign: Any) -> Any:
    """The first half of `values` is to lie below the second, or above it if `sign` is -1."""
    keep_loops_plain()
    low = high = np.float64(values[0])
    for value in values:
        low, high = min(low, value), max(high, value)
    for _ in range(_HALVINGS):
        level, pull = (low + high) / 2, 0.0
        for leaf in range(len(values)):
            excess = values[leaf] - level
            if excess * (sign if 2 * leaf < len(values) else -sign) > 0:
                pull += excess * (curvatures[leaf] + _LEAST_CURVATURE)
        if pull == 0:
            return np.float32(level)
        low, high = (level, high) if pull > 0 else (low, level)
    return np.float32(low)
