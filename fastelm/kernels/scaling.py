"""Turn encoded rows into the matrix Z that the networks read, in one pass.

Values are halved before anything is subtracted from them, so that no difference overflows.
"""

import math

from ._compile import Floats, Floats2, Floats3, FloatsOut, FloatsOut2, Indices, Indices2, kernel


@kernel
def scale_rows(
    X: Floats2, linear: Floats2, flagged: Indices, ramps: Floats3, Z: FloatsOut2
) -> bool:
    """Fill Z with [scaled X | missing flags | ranks of X | 1]. Returns False on meeting infinity.

    Scaled X is (X / 2 - linear[0]) * linear[1], kept from linear[2] to linear[3]. `flagged` lists
    the columns that get a 0/1 flag.

    A rank is a sum of ramps, which needs no search and so vectorises: ramps[k] holds, for each
    column, where ramp k starts, its width, its slope and its base. There may be none, and then
    there are no ranks. A missing value becomes 0 in both views.
    """
    d = X.shape[1]
    half_centre, double_gain, lowest, highest = linear[0], linear[1], linear[2], linear[3]
    for i in range(len(X)):
        x, z = X[i], Z[i]
        infinities = 0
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
        rank = z[d + len(flagged) :]
        for j in range(len(rank)):
            rank[j] = 0.0
        for k in range(len(ramps)):
            start, width, slope, base = ramps[k, 0], ramps[k, 1], ramps[k, 2], ramps[k, 3]
            for j in range(d):
                run = 0.5 * x[j] - start[j]
                run = run if run > 0.0 else 0.0
                run = run if run < width[j] else width[j]
                rank[j] += base[j] + slope[j] * run if x[j] == x[j] else 0.0
        z[-1] = 1.0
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
