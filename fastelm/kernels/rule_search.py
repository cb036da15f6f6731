"""Turn a random start into a useful rule, one gate at a time. `rules` describes the arrays.

With its other gates held still, a rule's best next gate is found from one histogram of the rows
that those let through. The histogram scores every ramp on every feature: each start, a few widths,
and both directions. A rule x gains (Σ gradient × x)² / (Σ curvature × x² + ridge).
"""

from typing import Any, NamedTuple

import numpy as np

from ._compile import (
    Bytes2,
    Codes,
    Floats,
    Floats2,
    Indices,
    Indices2,
    Singles,
    Singles2,
    SinglesOut,
    SinglesOut3,
    helper,
    kernel,
    step,
)
from ._intrinsics import keep_loops_plain, prefer_wide_vectors
from ._vectors import load, lowest_bit, positive_bits
from .constraints import Limits
from .rules import BIAS, FEATURE, SLOPE, TOP_BYTE, rule_outputs
from .stages import STRIP

BIN_BYTES = 4
BINS = (TOP_BYTE + 1) // BIN_BYTES + 1  # one more, for the jitter
_LEAST_REACH = np.float32(0.05)  # a row that gets less through the other gates is skipped
# A histogram's cell holds a gradient above a curvature, as whole numbers. One addition does both.
_HALF_BITS = 32
WHOLE = 2.0**30


class Tuning(NamedTuple):
    widths: Codes  # of the ramps that are tried, in bins
    jitter: int  # added to each byte, so that the bins' edges move from round to round
    ridge: float
    toll: float  # what a gate must add to a rule's gain
    last_toll: float  # the same for its last gate
    gradient_unit: float  # the sample's absolute gradients add up to at most `WHOLE` of these
    curvature_unit: float
    limits: Limits  # of the features


class Scratch(NamedTuple):
    reach: Singles2  # (1, rows)
    rows: Codes  # those that it reaches
    cells: Indices  # each of those rows' addition to a histogram
    histogram: Indices2  # (features and three more, `BINS`)
    prefixes: Floats2  # (5, `BINS` + 1)
    gains: Floats  # the best at each start, and below what it is
    choices: Indices


@kernel
def grow_rules(
    features: Bytes2,
    tuning: Tuning,
    s: Scratch,
    gradients: Singles,
    curvatures: Singles,
    ramps: SinglesOut3,
    gains: SinglesOut,
) -> None:
    """Complete each of `ramps`, and give its gain.

    All gates but the last are first filled, and then chosen again in turn, given the others. The
    first, which may be random, can move to any feature, and the rest only along their own. A gate
    that doesn't pay its toll is dropped. If none is, the rule may get its last gate.
    """
    keep_loops_plain()
    last, n_features, last_toll = ramps.shape[1] - 1, len(features), tuning.last_toll
    for rule in range(len(ramps)):
        own, is_whole, gain = ramps[rule : rule + 1], True, 0.0
        for gate in range(last):
            if own[0, gate, FEATURE] < 0:
                choose_gate(
                    features, gradients, curvatures, tuning, s, own, gate, 0, n_features, 0.0
                )
        for gate in range(last):
            first = max(0, int(own[0, gate, FEATURE])) if gate else 0
            stop = first + 1 if gate else n_features
            gain = choose_gate(
                features, gradients, curvatures, tuning, s, own, gate, first, stop, tuning.toll
            )
            is_whole &= own[0, gate, FEATURE] >= 0
        if is_whole:
            gain = choose_gate(
                features, gradients, curvatures, tuning, s, own, last, 0, n_features, last_toll
            )
        gains[rule] = gain


@step
def choose_gate(
    features: Bytes2,
    gradients: Singles,
    curvatures: Singles,
    tuning: Tuning,
    s: Scratch,
    rule: SinglesOut3,
    gate: int,
    first: int,
    stop: int,
    toll: float,
) -> float:
    """Give one rule's gate its best ramp on these features, or none. Returns the rule's gain."""
    prefer_wide_vectors()
    ramp = rule[0, gate]
    ramp[FEATURE] = -1
    rule_outputs(features, rule, s.reach)
    n_rows = _list_rows(s.reach[0], gradients, curvatures, tuning, s.rows, s.cells)
    _count(features[first:stop], s.rows[:n_rows], s.cells, tuning.jitter, s.histogram)

    for start in range(BINS):
        s.gains[start] = 0.0
    for feature in range(first, stop):
        _sum_prefixes(s.histogram[feature - first], tuning, s.prefixes)
        is_allowed, signs = _limit_gate(rule[0], feature, tuning.limits)
        for width in tuning.widths if is_allowed else tuning.widths[:0]:
            choice = feature * BINS + width
            _score(s.prefixes, width, tuning.ridge, signs, choice, s.gains, s.choices)
    start = 0
    for other in range(BINS):
        start = other if s.gains[other] > s.gains[start] else start
    without = s.prefixes[0, BINS] ** 2 / (s.prefixes[2, BINS] + tuning.ridge)
    without *= s.prefixes[0, BINS] * _limit_gate(rule[0], first, tuning.limits)[1][1] >= 0
    if not s.gains[start] > without + toll:
        return without
    choice = s.choices[start]
    slope = 1 / (abs(choice) % BINS * BIN_BYTES)
    bias = (tuning.jitter - start * BIN_BYTES) * slope
    ramp[FEATURE] = abs(choice) // BINS
    ramp[SLOPE], ramp[BIAS] = (slope, bias) if choice > 0 else (-slope, 1 - bias)
    return s.gains[start]


@helper
def _limit_gate(ramps: Any, feature: Any, limits: Any) -> Any:
    """Whether a gate on this feature may join these ramps, and two signs.

    Those are the signs, or else 0, that a rising gate and the ramps each ask of the rule's weight.
    """
    keep_loops_plain()
    if not len(limits.signs):
        return True, (0.0, 0.0)
    shared, sign = 0, 0.0
    for word in range(limits.groups.shape[1]):
        bits = limits.groups[feature, word]
        for gate in range(len(ramps)):
            other = int(ramps[gate, FEATURE])
            if other >= 0:
                bits &= limits.groups[other, word]
                sign = sign or limits.signs[other] * np.float64(ramps[gate, SLOPE])
        shared |= bits
    return shared != 0, (np.float64(limits.signs[feature]), sign)


@helper
def _list_rows(
    reach: Any, gradients: Any, curvatures: Any, tuning: Any, rows: Any, cells: Any
) -> Any:
    """The rows that are reached, and their cells. Returns their number.

    Most rows aren't, so it visits only the set bits of each strip's mask.
    """
    keep_loops_plain()
    count, g_scale, h_scale = np.uint64(0), 1 / tuning.gradient_unit, 1 / tuning.curvature_unit
    for first in range(0, len(reach), STRIP):
        mask = positive_bits(load(reach, first, STRIP) - _LEAST_REACH)
        while mask:
            row = np.uint64(first + lowest_bit(mask))
            x = reach[row]
            g, h = (
                np.int64(gradients[row] * x * g_scale),
                np.int64(curvatures[row] * x * x * h_scale),
            )
            rows[count], cells[count] = row, (g << _HALF_BITS) + h
            count, mask = count + np.uint64(1), mask & (mask - 1)
    return np.int64(count)


@helper
def _count(features: Any, rows: Any, cells: Any, jitter: Any, histogram: Any) -> None:
    """Four features at a time: they share the loads, and one's additions needn't wait."""
    keep_loops_plain()
    last, size, shift = len(features) - 1, np.uint64(BIN_BYTES), np.uint64(jitter)
    for feature in range(len(features) + 3):
        for at in range(BINS):
            histogram[feature, at] = 0
    for first in range(0, len(features), 4):
        a, b = features[first], features[min(first + 1, last)]
        c, d = features[min(first + 2, last)], features[min(first + 3, last)]
        of_a, of_b = histogram[first], histogram[first + 1]
        of_c, of_d = histogram[first + 2], histogram[first + 3]
        for i in range(len(rows)):
            row, cell = np.uint32(rows[i]), cells[i]
            of_a[(np.uint64(a[row]) + shift) // size] += cell
            of_b[(np.uint64(b[row]) + shift) // size] += cell
            of_c[(np.uint64(c[row]) + shift) // size] += cell
            of_d[(np.uint64(d[row]) + shift) // size] += cell


@helper
def _sum_prefixes(cells: Any, tuning: Any, prefixes: Any) -> None:
    """Running sums of g, g c, h, h c and h c², where c is the middle of a bin."""
    keep_loops_plain()
    g0 = g1 = h0 = h1 = h2 = 0.0
    for at in range(BINS):
        g, c = (cells[at] >> _HALF_BITS) * tuning.gradient_unit, at + 0.5
        h = (cells[at] & ((1 << _HALF_BITS) - 1)) * tuning.curvature_unit
        g0, g1, h0, h1, h2 = g0 + g, g1 + g * c, h0 + h, h1 + h * c, h2 + h * c * c
        prefixes[0, at + 1], prefixes[1, at + 1], prefixes[2, at + 1] = g0, g1, h0
        prefixes[3, at + 1], prefixes[4, at + 1] = h1, h2


@helper
def _score(
    prefixes: Any, width: Any, ridge: Any, signs: Any, choice: Any, gains: Any, choices: Any
) -> None:
    """Try the ramps of one width. A best one leaves `choice` if it rises, and else minus that."""
    prefer_wide_vectors()
    g0, g1, h0, h1, h2 = prefixes[0], prefixes[1], prefixes[2], prefixes[3], prefixes[4]
    all_g, all_h, slope = g0[BINS], h0[BINS], 1 / width
    for start in range(BINS - width + 1):
        a, b = np.uint64(start), np.uint64(start + width)
        inner, moment, above = h0[b] - h0[a], h1[b] - h1[a], all_h - h0[b]
        pull = all_g - g0[b] + (g1[b] - g1[a] - start * (g0[b] - g0[a])) * slope
        mass = above + (moment - start * inner) * slope
        square = above + (h2[b] - h2[a] - start * (2 * moment - start * inner)) * slope * slope
        rising = pull * pull / (square + ridge)
        falling = (all_g - pull) * (all_g - pull) / (all_h - 2 * mass + square + ridge)
        rising = rising if min(pull * signs[0], pull * signs[1]) >= 0 else 0.0
        falling = falling if min((pull - all_g) * signs[0], (all_g - pull) * signs[1]) >= 0 else 0.0
        gain, own = (rising, choice) if rising > falling else (falling, -choice)
        is_best = gain > gains[a]
        gains[a], choices[a] = (gain if is_best else gains[a]), (own if is_best else choices[a])
