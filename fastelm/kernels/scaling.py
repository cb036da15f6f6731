"""Turn encoded rows into the matrix Z that the networks read, in one pass."""

import math

from fastelm.kernels._compile import Floats2, FloatsOut, Indices, RealsOut2, kernel

# Far past where every sigmoid saturates, yet small enough that no projection overflows.
_LIMIT = 1e12


@kernel
def scale_rows(X: Floats2, linear: Floats2, flagged: Indices, Z: RealsOut2) -> bool:
    """Fill Z with [scaled X | missing flags | 1]. Returns False on meeting infinity.

    linear[0] is half of each column's centre, and linear[1] is twice its gain: halving first
    keeps x - centre finite. A missing value becomes the centre. `flagged` lists the columns
    that also get a 0/1 column for "missing".
    """
    d = X.shape[1]
    half_centre, double_gain = linear[0], linear[1]
    for i in range(len(X)):
        x, z = X[i], Z[i]
        infinities = 0
        for j in range(d):
            infinities += abs(x[j]) == math.inf
            value = (0.5 * x[j] - half_centre[j]) * double_gain[j]
            value = value if value == value else 0.0
            z[j] = min(max(value, -_LIMIT), _LIMIT)
        if infinities:
            return False
        for j in range(len(flagged)):
            z[d + j] = math.isnan(x[flagged[j]])
        z[-1] = 1
    return True


@kernel
def widen_range(X: Floats2, rows: Indices, low: FloatsOut, high: FloatsOut) -> None:
    """Stretch each column's low and high over these rows. NaN is passed over."""
    for row in rows:
        x = X[row]
        for j in range(len(x)):
            low[j] = x[j] if x[j] < low[j] else low[j]
            high[j] = x[j] if x[j] > high[j] else high[j]
