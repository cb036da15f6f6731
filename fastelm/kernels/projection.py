"""The hidden output H = activation(Z Wᵀ), made and used one cache-sized tile at a time.

Z is (rows, width) and ends in a column of ones, so the last column of the weights W, which are
(nodes, width), holds the biases. Where the caller's arrays leave room for one more column than
there are nodes, H ends in a column of ones too: the intercept.

Subset s of the data is the rows Z[rows[bounds[s]:bounds[s + 1]]]. `gathered`, which has room for
one tile's rows of Z, and `tile` are scratch space. A tile is flat and node-major: LAPACK reads it
as a column-major (rows, nodes) matrix.
"""

import numpy as np

from ._compile import (
    FloatsOut2,
    FloatsOut3,
    Indices,
    Reals,
    Reals2,
    Reals3,
    RealsOut,
    RealsOut2,
    helper,
    kernel,
)
from ._intrinsics import lapack, prefer_wide_vectors
from .activations import Activation, activate_and_sum, activate_and_weigh, activate_first

# OpenBLAS multiplies matrices up to this size without first copying them, a third faster.
_SMALL_PRODUCT = 10**6


@helper
def _gather(Z: np.ndarray, rows: np.ndarray, gathered: np.ndarray) -> None:
    """Copy the rows column-major, the layout that small products are fastest in."""
    m = len(rows)
    for i in range(m):
        source = Z[rows[i]]
        for j in range(len(source)):
            gathered[j * m + i] = source[j]


@helper
def _pre_activate(gathered: np.ndarray, m: int, W: np.ndarray, tile: np.ndarray) -> None:
    h, d = W.shape
    step = _SMALL_PRODUCT // (m * d) // 8 * 8
    step = step if step >= 16 else h
    for node in range(0, h, step):
        count, inputs = min(step, h - node), tile[node * m :]
        lapack("gemm", ("N", "N", m, count, d, 1.0, gathered, m, W[node], d, 0.0, inputs, m))


@helper
def _weigh_targets(
    targets: np.ndarray, rows: np.ndarray, root_weight: np.ndarray, rest: np.ndarray
) -> None:
    """Fill the columns after the nodes' with sqrt(weight) * [the intercept, if any | T]."""
    m, n_outputs = len(rows), targets.shape[1]
    first = len(rest) - m * n_outputs
    for i in range(first):
        rest[i] = root_weight[i]
    for i in range(m):
        for output in range(n_outputs):
            rest[first + output * m + i] = root_weight[i] * targets[rows[i], output]


@kernel
def weighted_columns(
    activation: Activation,
    Z: Reals2,
    targets: Reals2,
    rows: Indices,
    root_weight: Reals,
    W: Reals2,
    gathered: RealsOut,
    tile: RealsOut,
) -> None:
    """Fill `tile` with sqrt(weight) * [H | T] for these rows. `root_weight` runs parallel."""
    _gather(Z, rows, gathered)
    _pre_activate(gathered, len(rows), W, tile)
    activate_and_weigh(activation, tile, len(W), root_weight)
    _weigh_targets(targets, rows, root_weight, tile[len(W) * len(rows) :])


@kernel
def accumulate_grams(
    activation: Activation,
    Z: Reals2,
    targets: Reals2,
    rows: Indices,
    bounds: Indices,
    root_weight: Reals,
    W: Reals2,
    basis: Reals2,
    gathered: RealsOut,
    tile: RealsOut,
    partial: RealsOut2,
    grams: FloatsOut3,
) -> None:
    """Add AᵀA to the upper triangle of grams[subset], for A = sqrt(weight) * [H basis | T].

    One `syrk` so gives both HᵀH and HᵀT. `basis` is upper triangular, or empty for the identity.
    In single precision each tile's product goes to `partial` first, so that rounding errors don't
    grow with the rows.
    """
    prefer_wide_vectors()
    h, w, tile_rows = len(basis), grams.shape[1], len(gathered) // Z.shape[1]
    for subset in range(len(bounds) - 1):
        gram = grams[subset]
        for start in range(bounds[subset], bounds[subset + 1], tile_rows):
            m = min(tile_rows, bounds[subset + 1] - start)
            own, root = rows[start : start + m], root_weight[start : start + m]
            _gather(Z, own, gathered)
            _pre_activate(gathered, m, W, tile)
            activate_and_weigh(activation, tile, len(W), root)
            _weigh_targets(targets, own, root, tile[len(W) * m : w * m])
            if h:
                lapack("trmm", ("R", "L", "T", "N", m, h, 1.0, basis, h, tile, m))
            if len(partial) == 0:
                lapack("syrk", ("L", "T", w, m, 1.0, tile, m, 1.0, gram, w))
                continue
            lapack("syrk", ("L", "T", w, m, 1.0, tile, m, 0.0, partial, w))
            for i in range(w):
                source, target = partial[i][i:], gram[i][i:]
                for j in range(len(source)):
                    target[j] += source[j]


@kernel
def project_outputs(
    activation: Activation,
    Z: Reals2,
    rows: Indices,
    bounds: Indices,
    W: Reals2,
    betas: Reals3,
    gathered: RealsOut,
    tile: RealsOut,
    outputs: FloatsOut2,
) -> None:
    """Fill `outputs`, which is parallel to `rows`, with H betas[subset]ᵀ.

    `tile` has a column for each output, and takes the nodes as many at a time as the rest holds.
    """
    (_, n_outputs, h), tile_rows = betas.shape, len(gathered) // Z.shape[1]
    tile_nodes = len(tile) // tile_rows - n_outputs
    total = tile[tile_rows * tile_nodes :]
    for subset in range(len(bounds) - 1):
        beta = betas[subset]
        for start in range(bounds[subset], bounds[subset + 1], tile_rows):
            m = min(tile_rows, bounds[subset + 1] - start)
            _gather(Z, rows[start : start + m], gathered)
            for output in range(n_outputs):
                for i in range(m):
                    total[output * m + i] = beta[output, h - 1] if h > len(W) else 0
            for node in range(0, len(W), tile_nodes):
                n = min(tile_nodes, len(W) - node)
                own = beta[0][node : node + n]
                _pre_activate(gathered, m, W[node : node + n], tile)
                if n_outputs == 1 and m >= 8:  # fewer rows wouldn't fill a vector
                    activate_and_sum(activation, tile, own, total[:m])
                else:
                    activate_first(activation, tile, m * n)
                    lapack("gemm", ("N", "N", m, n_outputs, n, 1.0, tile, m, own, h, 1.0, total, m))
            for i in range(m):
                for output in range(n_outputs):
                    outputs[start + i, output] = total[output * m + i]
