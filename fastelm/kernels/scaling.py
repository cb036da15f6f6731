"""Turn encoded rows into the matrix Z that the networks read, in one pass.

Values are halved before anything is subtracted from them, so that no difference overflows.
"""

import math

import numpy as np

from ._compile import (
    Floats,
    Floats2,
    Floats3,
    FloatsOut,
    FloatsOut2,
    Indices,
    Indices2,
    helper,
    kernel,
)
from ._intrinsics import keep_loops_plain, prefer_wide_vectors

SCALED_ROWS = 64  # at a time. Each column of them is copied out, and is then one short vector


@kernel
def scale_rows(
    X: Floats2, linear: Floats2, flagged: Indices, ramps: Floats3, work: FloatsOut2, Z: FloatsOut2
) -> bool:
    """Fill Z with [scaled X | missing flags | ranks of X | 1]. Returns False on meeting infinity.

    Scaled X is (X / 2 - linear[0]) * linear[1], kept from linear[2] to linear[3]. `flagged` lists
    the columns that get a 0/1 flag. `work` is scratch, of (2, `SCALED_ROWS`).

    A rank is a sum of ramps, which needs no search and so vectorises: ramps[k] holds, for each
    column, where ramp k starts, its width, its slope and its base. There may be none, and then
    there are no ranks. A missing value becomes 0 in both views.
    """
    prefer_wide_vectors()
    d, half, rank = X.shape[1], work[0], work[1]
    half_centre, double_gain, lowest, highest = linear[0], linear[1], linear[2], linear[3]
    for first in range(0, len(X), SCALED_ROWS):
        rows, out = X[first : first + SCALED_ROWS], Z[first : first + SCALED_ROWS]
        for i in range(len(rows)):
            x, z, infinities = rows[i], out[i], 0
            for j in range(d):
                infinities += abs(x[j]) == math.inf
                value = (0.5 * x[j] - half_centre[j]) * double_gain[j]
                value = value if value == value else 0.0
                value = value if value < highest[j] else highest[j]
                z[j] = value if value > lowest[j] else lowest[j]
            if infinities:
                return False
            for j in range(len(flagged)):
                z[d + j] = x[flagged[j]] != x[flagged[j]]
            z[-1] = 1.0
        for j in range(d if len(ramps) else 0):
            for i in range(len(rows)):
                half[i], rank[i] = 0.5 * rows[i, j], 0.0
            for k in range(len(ramps)):
                start, width = ramps[k, 0, j], ramps[k, 1, j]
                slope, base = ramps[k, 2, j], ramps[k, 3, j]
                if slope != 0 or base != 0:  # a flag has one ramp that does anything
                    for i in range(SCALED_ROWS):
                        run = half[i] - start
                        run = run if run > 0.0 else 0.0
                        rank[i] += base + slope * (run if run < width else width)
            place = np.uint64(d + len(flagged) + j)
            for i in range(len(rows)):
                out[i, place] = rank[i] if half[i] == half[i] else 0.0
    return True


@kernel
def widen_range(X: Floats2, rows: Indices, low: FloatsOut, high: FloatsOut) -> None:
    """Stretch each column's low and high over these rows. NaN is passed over."""
    for row in rows:
        x = X[row]
        for j in range(len(x)):
            low[j] = x[j] if x[j] < low[j] else low[j]
            high[j] = x[j] if x[j] > high[j] else high[j]


@kernel
def find_knots(
    columns: Floats2, order: Indices2, weight: Floats, knots: FloatsOut2, ranks: FloatsOut2
) -> None:
    """Each column's evenly spaced weighted quantiles, ends included, and their mid-ranks in 0..1.

    `order` sorts each column, NaN last. A column with no numbers leaves its knots as they were.
    """
    keep_loops_plain()
    n_knots = knots.shape[1]
    for j in range(len(columns)):
        x, rows = columns[j], order[j]
        n, total = 0, 0.0
        while n < len(rows) and x[rows[n]] == x[rows[n]]:
            total += weight[rows[n]]
            n += 1
        knot, below, upto = 0, 0.0, 0.0
        for i in range(n):
            upto += weight[rows[i]] / total
            if i + 1 < n and x[rows[i + 1]] == x[rows[i]]:
                continue
            passed = min(n_knots - 1, 1 + int((upto + 1e-9) * (n_knots - 1)))
            reached = n_knots if i + 1 == n else passed
            while knot < reached:
                knots[j, knot], ranks[j, knot] = x[rows[i]], (below + upto) / 2
                knot += 1
            below = upto


@kernel
def pool_values(
    columns: Floats2, order: Indices2, counts: Floats, size: float, pooled: FloatsOut2
) -> None:
    """Change `pooled`, a copy of `columns`, where only one row has the value.

    `order` sorts each column, NaN last. Rare values form pools of `size` rows from the lowest up,
    and any that are left over join the pool before them. If there is none, they take the common
    value before or after them, and failing that they become NaN.
    """
    keep_loops_plain()
    for j in range(len(columns)):
        x, rows, out = columns[j], order[j], pooled[j]
        # In `rows`, the last full pool starts at `full`, and the rare values after it at `rest`.
        i, full, rest, held, common = 0, 0, 0, 0.0, math.nan
        while True:
            is_end = i == len(rows) or x[rows[i]] != x[rows[i]]
            stop, count = i, 0.0
            while not is_end and stop < len(rows) and x[rows[stop]] == x[rows[i]]:
                count += counts[rows[stop]]
                stop += 1
            if is_end or count >= min(size, 2):
                if full < rest:
                    _fill_pool(x, rows, counts, full, i, out)
                else:
                    common = common if is_end or common == common else x[rows[i]]
                    for at in range(rest, i):
                        out[rows[at]] = common
                if is_end:
                    break
                full, rest, held, common = stop, stop, 0.0, x[rows[i]]
            elif (held := held + count) >= size:
                _fill_pool(x, rows, counts, full, rest, out)
                full, rest, held = rest, stop, 0.0
            i = stop


@helper
def _fill_pool(
    x: np.ndarray, rows: np.ndarray, counts: np.ndarray, start: int, stop: int, out: np.ndarray
) -> None:
    """With a value midway between the two that halve it best, and away from the column's ends."""
    excess = -0.5 if start == 0 else 0.5
    for at in range(start, stop):
        excess -= counts[rows[at]]
    best, value = math.inf, 0.0
    for at in range(start, stop - 1):
        excess += 2 * counts[rows[at]]
        if x[rows[at]] != x[rows[at + 1]] and abs(excess) < best:
            best, value = abs(excess), x[rows[at]] / 2 + x[rows[at + 1]] / 2
    for at in range(start, stop):
        out[rows[at]] = value
