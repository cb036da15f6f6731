"""Count the values that are unlike those of training."""

from ._compile import Floats2, FloatsOut2, kernel

N_ODDITIES = 3
MISSING, OUTSIDE, FAINT = range(N_ODDITIES)
_ROWS = 4  # at a time, so that they share each load of a limit and each store of a count


@kernel
def count_oddities(X: Floats2, limits: Floats2, counts: FloatsOut2) -> None:
    """Add to counts[oddity, column], for as many of the first columns of X as `limits` has.

    A value is OUTSIDE if it is below limits[0] or above limits[1]. It is FAINT if its size is
    below limits[2], unless it equals limits[3].
    """
    low, high, least, usual = limits[0], limits[1], limits[2], limits[3]
    missing, outside, faint = counts[MISSING], counts[OUTSIDE], counts[FAINT]
    last = len(X) - 1
    for first in range(0, len(X), _ROWS):
        for j in range(len(low)):
            n_missing = n_outside = n_faint = 0.0
            for k in range(_ROWS):
                # Past the end, the last row stands in and counts for nothing.
                value, one = X[min(first + k, last), j], 1.0 if first + k <= last else 0.0
                n_missing += one if value != value else 0.0
                n_outside += one if (value < low[j]) | (value > high[j]) else 0.0
                n_faint += one if (abs(value) < least[j]) & (value != usual[j]) else 0.0
            missing[j] += n_missing
            outside[j] += n_outside
            faint[j] += n_faint
