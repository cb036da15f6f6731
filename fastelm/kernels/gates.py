"""Choose a stage's gates among random ones. `stages` describes the arrays.

A stage has `LANES` candidate directions. Each gate is the best of a few random ramps along each.
"""

import math
from typing import Any

import numpy as np

from ._compile import (
    Codes,
    CodesOut,
    CodesOut2,
    Singles,
    Singles2,
    SinglesOut,
    SinglesOut2,
    helper,
    step,
)
from ._intrinsics import keep_loops_plain
from ._vectors import HAS_AVX512, PIECE, clip_to_unit, fill, larger, largest, load, prefetch, store
from .constraints import Limits, bar_ramps
from .directions import GAIN, LANES, SLOPE, START

RAMPS = 3 * LANES  # that a gate tries. Ramp k is along direction k % LANES
_SPREAD_ROWS = 64  # enough to tell roughly how widely a gate's rows are spread
# Over a narrower spread than this share of the values' size, float32 would round the ramp away.
_LEAST_SPREAD = np.float32(2e-4)
# In spreads. A start is rounded inward to this, or a stored gate would give away its row's value.
# It is no round fraction, which the rows of a gate with two values would fall on.
_START_STEP = np.float32(0.0173)
_ROWS_AHEAD = 12
# As many as keep their running sums in registers. The gains are the same either way.
_RAMPS_AT_ONCE = RAMPS if HAS_AVX512 else LANES
_PREFETCHED_WIDTH = 512  # of a wider row, a stage reads too little to fetch it whole
TILT, SCRATCH_ROWS = 3, 4  # for the start, slope, gain and tilt of each ramp that is tried


@step
def project_rows(
    Z: Singles2,
    rows: Codes,
    bounds: Codes,
    columns: Codes,
    weights: Singles,
    used: CodesOut,
    matrix: SinglesOut2,
    values: SinglesOut2,
) -> None:
    """values[i, lane] is Z[rows[i]] along that direction.

    Scattered rows take far fewer cache lines from Z than from its strips. Directions share most of
    their columns, so each `PIECE` of them becomes a dense matrix over the columns that it reads.
    `used` and `matrix`, which is `PIECE` wide, are scratch with a row for each term.
    """
    keep_loops_plain()
    middle = _spread_terms(bounds, columns, weights, np.int64(0), used, matrix)
    ends = 0, middle, _spread_terms(bounds[PIECE:], columns, weights, middle, used, matrix)
    last, width = len(rows) - 1, Z.shape[1]
    for i in range(0, len(rows), 4):  # four sums at a time, so that none waits for itself
        if width <= _PREFETCHED_WIDTH:
            for later in rows[i + _ROWS_AHEAD : i + _ROWS_AHEAD + 4]:
                for offset in range(0, width + PIECE - 1, PIECE):
                    prefetch(Z, np.int64(later) * width + min(offset, width - 1))
        j, k, m = min(i + 1, last), min(i + 2, last), min(i + 3, last)
        first, second, third, fourth = Z[rows[i]], Z[rows[j]], Z[rows[k]], Z[rows[m]]
        for half in range(2):
            a = b = c = d = fill(0.0, PIECE)
            for slot in range(np.uint32(ends[half]), np.uint32(ends[half + 1])):
                column, weight = np.uint32(used[slot]), load(matrix, slot * PIECE, PIECE)
                a, b = a + weight * first[column], b + weight * second[column]
                c, d = c + weight * third[column], d + weight * fourth[column]
            store(values, i * LANES + half * PIECE, a)
            store(values, j * LANES + half * PIECE, b)
            store(values, k * LANES + half * PIECE, c)
            store(values, m * LANES + half * PIECE, d)


@helper
def _spread_terms(
    bounds: Any, columns: Any, weights: Any, first: Any, used: Any, matrix: Any
) -> Any:
    """Give each column of `PIECE` directions one row of `matrix`. Returns where those rows end."""
    keep_loops_plain()
    end = first
    for lane in range(PIECE):
        for term in range(bounds[lane], bounds[lane + 1]):
            used[end], slot = columns[term], first
            while used[slot] != columns[term]:
                slot += 1
            if slot == end:
                store(matrix, slot * PIECE, fill(0.0, PIECE))
                end += 1
            matrix[slot, lane] += weights[term]
    return end


@step
def choose_ramps(
    values: Singles2,
    sampled: Singles2,
    picks: Singles,
    steepness: Singles,
    ridge: float,
    of_lanes: Limits,
    order: CodesOut2,
    spans: CodesOut2,
    scratch: SinglesOut2,
    lanes: CodesOut,
    ramps: SinglesOut2,
) -> None:
    """Give each gate, from the root down, the ramp with the best Newton gain on its own rows.

    `picks` and `steepness` are random, with `RAMPS` for each gate. A ramp starts beside the row
    that its pick, from 0 to 1, points to, and rises toward the rows' mean by its steepness for each
    standard deviation. A row then goes to the side that gets most of it.

    Gate k gets its direction in lanes[k], or -1 if nothing gains, and its start, slope and gain
    in ramps[k]. `order` (2, rows), `spans` (gates + leaves, 2) and `scratch` are scratch.
    """
    keep_loops_plain()
    own, spare = order[0], order[1]
    for i in range(len(values)):
        own[i] = i
    spans[0, 0], spans[0, 1] = 0, len(values)
    for gate in range(len(lanes)):
        first, last = spans[gate, 0], spans[gate, 1]
        rows, middle, gain = own[first:last], last, np.float32(0)
        if len(rows) > 1:
            _draw_ramps(values, rows, picks[gate * RAMPS :], steepness[gate * RAMPS :], scratch)
            _score_ramps(values, rows, sampled, ridge, scratch)
            if len(of_lanes.signs):
                bar_ramps(gate, lanes, of_lanes, scratch[TILT], scratch[GAIN])
            gain = largest(load(scratch, GAIN * RAMPS, RAMPS))
        lanes[gate], ramps[gate, START], ramps[gate, SLOPE], ramps[gate, GAIN] = -1, 0, 0, 0
        if gain > 0:
            best = 0
            while scratch[GAIN, best] != gain:
                best += 1
            start, slope = scratch[START, best], scratch[SLOPE, best]
            lanes[gate] = best % LANES
            ramps[gate, START], ramps[gate, SLOPE], ramps[gate, GAIN] = start, slope, gain
            if 2 * gate + 1 < len(lanes):
                middle = first + _split(values, rows, best % LANES, start, slope, spare)
        spans[2 * gate + 1, 0], spans[2 * gate + 1, 1] = first, middle
        spans[2 * gate + 2, 0], spans[2 * gate + 2, 1] = middle, last


@step
def _draw_ramps(
    values: Singles2, rows: Codes, picks: Singles, steepness: Singles, scratch: SinglesOut2
) -> None:
    keep_loops_plain()
    origin, count = load(values, rows[0] * LANES, LANES), 0
    first = second = fill(0.0, LANES)
    for i in range(0, len(rows), 1 + len(rows) // _SPREAD_ROWS):
        shifted = load(values, rows[i] * LANES, LANES) - origin
        first, second, count = first + shifted, second + shifted * shifted, count + 1
    mean, shift = origin + first / count, first / count
    least = _LEAST_SPREAD * (1.0 + abs(mean))
    spread = math.sqrt(larger(second / count - shift * shift, least * least))
    for ramp in range(RAMPS):
        place = np.uint32(min(int(picks[ramp] * np.float32(len(rows))), len(rows) - 1))
        scratch[START, ramp] = values[np.uint32(rows[place]), ramp % LANES]
    slope, inward = load(steepness, 0, RAMPS) / spread, mean - load(scratch, START * RAMPS, RAMPS)
    store(scratch, SLOPE * RAMPS, math.copysign(slope, inward))
    store(scratch, START * RAMPS, inward / (_START_STEP * spread))
    for ramp in range(RAMPS):
        scratch[START, ramp] = np.trunc(scratch[START, ramp])
    store(
        scratch, START * RAMPS, mean - load(scratch, START * RAMPS, RAMPS) * (_START_STEP * spread)
    )


@step
def _score_ramps(
    values: Singles2, rows: Codes, sampled: Singles2, ridge: float, scratch: SinglesOut2
) -> None:
    """Each ramp's gain, and its tilt as `bar_ramps` reads it."""
    keep_loops_plain()
    for first in range(0, RAMPS, _RAMPS_AT_ONCE):
        slope = load(scratch, SLOPE * RAMPS + first, _RAMPS_AT_ONCE)
        bias = 0.0 - load(scratch, START * RAMPS + first, _RAMPS_AT_ONCE) * slope
        gain = tilt = fill(0.0, _RAMPS_AT_ONCE)
        for k in range(0, len(sampled), 2):
            gradients, curvatures = sampled[k], sampled[k + 1]
            g = h = np.float32(0)
            passed_g = passed_h = fill(0.0, _RAMPS_AT_ONCE)
            for row in rows:
                i = np.uint32(row)
                opened = clip_to_unit(load(values, i * LANES, LANES) * slope + bias)
                g, passed_g = g + gradients[i], passed_g + opened * gradients[i]
                h, passed_h = h + curvatures[i], passed_h + opened * curvatures[i]
            kept_g, kept_h = g - passed_g, h - passed_h
            gain += passed_g * passed_g / (passed_h + ridge) + kept_g * kept_g / (kept_h + ridge)
            gain -= g * g / (h + ridge)
            tilt += passed_g * (kept_h + ridge) - kept_g * (passed_h + ridge)
        store(scratch, GAIN * RAMPS + first, larger(gain, 0.0))  # which also replaces NaN
        store(scratch, TILT * RAMPS + first, tilt * slope)


@helper
def _split(values: Any, rows: Any, lane: Any, start: Any, slope: Any, spare: Any) -> Any:
    """Move the rows that the ramp mostly passes to the end, in order. Returns how many stay."""
    keep_loops_plain()
    kept, passed = 0, 0
    for row in rows:
        opened = (values[np.uint32(row), lane] - start) * slope > np.float32(0.5)
        rows[np.uint32(kept)] = spare[np.uint32(passed)] = row
        kept, passed = kept + 1 - opened, passed + opened
    for i in range(passed):
        rows[kept + i] = spare[i]
    return kept


@step
def write_gates(
    lanes: Codes,
    ramps: Singles2,
    lane_bounds: Codes,
    lane_columns: Codes,
    lane_weights: Singles,
    bounds: CodesOut,
    columns: CodesOut,
    weights: SinglesOut,
    biases: SinglesOut,
) -> None:
    """Write the chosen ramps as gates, whose terms start at bounds[0]."""
    keep_loops_plain()
    place = bounds[0]
    for gate in range(len(lanes)):
        lane, slope = lanes[gate], ramps[gate, SLOPE]
        if lane >= 0:
            for term in range(lane_bounds[lane], lane_bounds[lane + 1]):
                columns[place], weights[place] = lane_columns[term], lane_weights[term] * slope
                place += 1
        bounds[gate + 1], biases[gate] = place, -ramps[gate, START] * slope
