"""Measure how much the cells of two crossed columns tell about the gradients of a loss.

In one cell let G_f be the sum of the gradients in fold f, and H the sum of all the Hessians. The
Newton gain of giving the cell a value of its own is (Σ G_f)² / (H + ridge). Of that square only the
products between different folds are kept:

    gain = Σ over cells, Σ over f < f' of G_f G_f' / (H + ridge)

Each product has mean 0 where the cell tells nothing, even if rows are repeated or grouped, and the
products' own squares estimate the variance.
"""

from ._compile import Codes, Floats, FloatsOut, FloatsOut2, Indices, kernel


@kernel
def measure_cross(
    first: Codes,
    second: Codes,
    stride: int,
    mask: int,
    gradient: Floats,
    hessian: Floats,
    bounds: Indices,
    ridge: float,
    work: FloatsOut2,
) -> tuple[float, float]:
    """Return the gain and its variance, for the cells (first * stride + second) & mask.

    Fold f is the rows from bounds[f] to bounds[f + 1]. `work` is (6, cells), and is overwritten.
    """
    in_fold, curvature, earlier, earlier_squares = work[0], work[1], work[2], work[3]
    products, squares = work[4], work[5]
    for row in range(len(work)):
        for cell in range(work.shape[1]):
            work[row, cell] = 0.0
    for fold in range(len(bounds) - 1):
        rows = slice(bounds[fold], bounds[fold + 1])
        a, b, g, h = first[rows], second[rows], gradient[rows], hessian[rows]
        for row in range(len(a)):
            cell = (a[row] * stride + b[row]) & mask
            in_fold[cell] += g[row]
            curvature[cell] += h[row]
        for cell in range(len(in_fold)):
            value, in_fold[cell] = in_fold[cell], 0.0
            products[cell] += value * earlier[cell]
            squares[cell] += value * value * earlier_squares[cell]
            earlier[cell] += value
            earlier_squares[cell] += value * value
    gain = variance = 0.0
    for cell in range(len(in_fold)):
        scale = 1.0 / (curvature[cell] + ridge)
        gain += products[cell] * scale
        variance += squares[cell] * scale * scale
    return gain, variance


@kernel
def backfit(
    bins: Codes,
    ridge: float,
    cap: float,
    gradient: Floats,
    hessian: Floats,
    values: FloatsOut,
    change: FloatsOut,
    work: FloatsOut2,
) -> None:
    """Give each bin's value a Newton step, within ±`cap`, and add it to its rows' `change`.

    The derivatives are from before any change. `work` is (2, bins), and is overwritten.
    """
    step, curvature = work[0], work[1]
    for own in range(len(values)):
        step[own], curvature[own] = -ridge * values[own], ridge
    for row in range(len(bins)):
        step[bins[row]] += gradient[row] - hessian[row] * change[row]
        curvature[bins[row]] += hessian[row]
    for own in range(len(values)):
        step[own] = max(-cap, min(cap, step[own] / curvature[own]))
        values[own] += step[own]
    for row in range(len(bins)):
        change[row] += step[bins[row]]
