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
    Singles3,
    SinglesOut,
    SinglesOut2,
    helper,
    kernel,
)
from ._intrinsics import prefer_wide_vectors
from ._lanes import LANES, fill, load, prefetch, store
from .stages import clip_to_unit

_SPREAD_ROWS = 64  # enough to tell roughly how widely a gate's rows are spread
# Over a narrower spread than this share of the values' size, float32 would round the ramp away.
_LEAST_SPREAD = np.float32(2e-4)
_PREFETCHED_WIDTH = 512  # of a wider row, a stage reads too little to fetch it whole
_START, _SLOPE, _GAIN, _MEAN, _SPREAD = range(5)
SCRATCH_ROWS = 5


@kernel
def project_rows(
    Z: Singles2, rows: Codes, bounds: Codes, columns: Codes, weights: Singles, values: SinglesOut2
) -> None:
    """values[i, lane] is Z[rows[i]] along that direction.

    Scattered rows take far fewer cache lines from Z than from its transpose. They go four at a
    time, which shares the cost of walking the terms.
    """
    last, width = len(rows) - 1, Z.shape[1]
    for i in range(0, len(rows), 4):
        if width <= _PREFETCHED_WIDTH:
            for later in range(i + 8, min(i + 12, len(rows))):
                for offset in range(0, width, LANES):
                    prefetch(Z, np.int64(rows[later]) * width + offset)
        j, k, m = min(i + 1, last), min(i + 2, last), min(i + 3, last)
        first, second, third, fourth = Z[rows[i]], Z[rows[j]], Z[rows[k]], Z[rows[m]]
        for lane in range(LANES):
            a = b = c = d = np.float32(0)
            for term in range(np.uint32(bounds[lane]), np.uint32(bounds[lane + 1])):
                column, weight = np.uint32(columns[term]), weights[term]
                a, b = a + first[column] * weight, b + second[column] * weight
                c, d = c + third[column] * weight, d + fourth[column] * weight
            values[i, lane], values[j, lane], values[k, lane], values[m, lane] = a, b, c, d


@kernel
def choose_ramps(
    values: Singles2,
    sampled: Singles2,
    picks: Singles3,
    steepness: Singles3,
    ridge: float,
    order: CodesOut2,
    spans: CodesOut2,
    scratch: SinglesOut2,
    lanes: CodesOut,
    ramps: SinglesOut2,
) -> None:
    """Give each gate, from the root down, the ramp with the best Newton gain on its own rows.

    `picks` and `steepness` are random, of (gates, tries, `LANES`). A ramp starts at the row that
    its pick, from 0 to 1, points to, and rises toward the rows' mean by its steepness for each
    standard deviation. A row then goes to the side that gets most of it.

    Gate k gets its direction in lanes[k], or -1 if nothing gains, and its start, slope and gain
    in ramps[k]. `order` (2, rows), `spans` (gates + leaves, 2) and `scratch` are scratch.
    """
    own, spare = order[0], order[1]
    for i in range(len(values)):
        own[i] = i
    spans[0, 0], spans[0, 1] = 0, len(values)
    for gate in range(len(lanes)):
        first, last = spans[gate, 0], spans[gate, 1]
        rows, best, start, slope, gain = own[first:last], -1, np.float32(0), np.float32(0), 0.0
        if len(rows) > 1:
            _measure_spread(values, rows, scratch)
            for attempt in range(picks.shape[1]):
                _draw_ramps(values, rows, picks[gate, attempt], steepness[gate, attempt], scratch)
                _score_ramps(values, rows, sampled, ridge, scratch)
                for lane in range(LANES):
                    if scratch[_GAIN, lane] > gain:
                        best, gain = lane, scratch[_GAIN, lane]
                        start, slope = scratch[_START, lane], scratch[_SLOPE, lane]
        lanes[gate], ramps[gate, 0], ramps[gate, 1], ramps[gate, 2] = best, start, slope, gain
        middle = last
        if best >= 0 and 2 * gate + 1 < len(lanes):
            middle = first + _split(values, rows, best, start, slope, spare)
        spans[2 * gate + 1, 0], spans[2 * gate + 1, 1] = first, middle
        spans[2 * gate + 2, 0], spans[2 * gate + 2, 1] = middle, last


@helper
def _measure_spread(values: Any, rows: Any, scratch: Any) -> None:
    prefer_wide_vectors()
    origin, first, second, count = load(values, rows[0] * LANES), fill(0.0), fill(0.0), 0
    for i in range(0, len(rows), 1 + len(rows) // _SPREAD_ROWS):
        shifted = load(values, rows[i] * LANES) - origin
        first, second, count = first + shifted, second + shifted * shifted, count + 1
    mean = first / count
    store(scratch, _MEAN * LANES, origin + mean)
    store(scratch, _SPREAD * LANES, second / count - mean * mean)
    for lane in range(LANES):
        least = _LEAST_SPREAD * (np.float32(1) + abs(scratch[_MEAN, lane]))
        scratch[_SPREAD, lane] = math.sqrt(max(scratch[_SPREAD, lane], least * least))


@helper
def _draw_ramps(values: Any, rows: Any, picks: Any, steepness: Any, scratch: Any) -> None:
    for lane in range(LANES):
        start = values[rows[min(int(picks[lane] * np.float32(len(rows))), len(rows) - 1)], lane]
        slope = steepness[lane] / scratch[_SPREAD, lane]
        scratch[_START, lane] = start
        scratch[_SLOPE, lane] = math.copysign(slope, scratch[_MEAN, lane] - start)


@helper
def _score_ramps(values: Any, rows: Any, sampled: Any, ridge: Any, scratch: Any) -> None:
    prefer_wide_vectors()
    start, slope, gain = load(scratch, _START * LANES), load(scratch, _SLOPE * LANES), fill(0.0)
    for k in range(0, len(sampled), 2):
        gradients, curvatures = sampled[k], sampled[k + 1]
        g, h, passed_g, passed_h = np.float32(0), np.float32(0), fill(0.0), fill(0.0)
        for row in rows:
            i = np.uint32(row)
            opened = clip_to_unit((load(values, i * LANES) - start) * slope)
            g, passed_g = g + gradients[i], passed_g + opened * gradients[i]
            h, passed_h = h + curvatures[i], passed_h + opened * curvatures[i]
        kept_g, kept_h = g - passed_g, h - passed_h
        gain += passed_g * passed_g / (passed_h + ridge) + kept_g * kept_g / (kept_h + ridge)
        gain -= g * g / (h + ridge)
    store(scratch, _GAIN * LANES, gain)


@helper
def _split(values: Any, rows: Any, lane: Any, start: Any, slope: Any, spare: Any) -> Any:
    """Move the rows that the ramp mostly passes to the end, in order. Returns how many stay."""
    kept, passed = 0, 0
    for row in rows:
        opened = (values[np.uint32(row), lane] - start) * slope > np.float32(0.5)
        rows[np.uint32(kept)] = spare[np.uint32(passed)] = row
        kept, passed = kept + 1 - opened, passed + opened
    for i in range(passed):
        rows[kept + i] = spare[i]
    return kept


@kernel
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
    place = bounds[0]
    for gate in range(len(lanes)):
        lane, slope = lanes[gate], ramps[gate, 1]
        if lane >= 0:
            for term in range(lane_bounds[lane], lane_bounds[lane + 1]):
                columns[place], weights[place] = lane_columns[term], lane_weights[term] * slope
                place += 1
        bounds[gate + 1], biases[gate] = place, -ramps[gate, 0] * slope
