"""Find each value's bin among sorted edges."""

import numpy as np

from ._compile import Floats, IndicesOut, kernel
from ._intrinsics import keep_loops_plain


@kernel
def count_edges(edges: Floats, values: Floats, counts: IndicesOut) -> None:
    """Count the edges at or below each value, into `counts`, which must be 0. NaN is above all.

    The values take each step of a binary search together, so none waits for a load or a branch.
    That is several times as fast as `np.searchsorted`, unless they are in order.
    """
    keep_loops_plain()
    possible = len(edges) + 1  # the counts that each value may still have
    while possible > 1:
        step = possible // 2
        for i in range(len(values)):
            is_below = values[i] < edges[np.uint64(counts[i] + step - 1)]
            counts[i] += step * (1 - is_below)
        possible -= step
