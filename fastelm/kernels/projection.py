"""The hidden output H = sigmoid(Z layerᵀ), made and used one cache-sized tile at a time.

Z is (rows, width) and ends in a column of ones, so the last column of `layer`, (nodes, width),
holds the biases. A tile is flat and node-major: LAPACK reads it as a column-major
(rows, nodes) matrix. Part p of the data is the rows Z[rows[bounds[p]:bounds[p + 1]]].
`gathered`, which has room for one tile's rows of Z, and `tile` are scratch space.
"""

import numpy as np

from fastelm.kernels._compile import (
    Codes,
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
from fastelm.kernels._intrinsics import lapack, prefer_wide_vectors
from fastelm.kernels.sigmoid import apply_sigmoid, apply_weighted_sigmoid, sum_sigmoids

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
def _pre_activate(gathered: np.ndarray, m: int, layer: np.ndarray, tile: np.ndarray) -> None:
    h, d = layer.shape
    step = _SMALL_PRODUCT // (m * d) // 8 * 8
    step = step if step >= 16 else h
    for node in range(0, h, step):
        count, part = min(step, h - node), tile[node * m :]
        lapack("gemm", ("N", "N", m, count, d, 1.0, gathered, m, layer[node], d, 0.0, part, m))


@helper
def _project_augmented(
    gathered: np.ndarray,
    layer: np.ndarray,
    n_outputs: int,
    codes: np.ndarray,
    root_weight: np.ndarray,
    tile: np.ndarray,
) -> None:
    """Fill the tile with sqrt(weight) * [H | T], where the targets T are ±1."""
    h, m = len(layer), len(codes)
    _pre_activate(gathered, m, layer, tile)
    apply_weighted_sigmoid(tile, h, root_weight)
    for output in range(n_outputs):
        code = 1 if n_outputs == 1 else output
        column = tile[(h + output) * m :]
        for i in range(m):
            column[i] = root_weight[i] if codes[i] == code else -root_weight[i]


@kernel
def augmented_hidden(
    transposed: Reals2, layer: Reals2, codes: Codes, root_weight: Reals, tile: RealsOut
) -> None:
    """Fill `tile` with sqrt(weight) * [H | T] for all the rows of Z, given Zᵀ."""
    n_outputs = len(tile) // len(codes) - len(layer)
    _project_augmented(transposed, layer, n_outputs, codes, root_weight, tile)


@kernel
def accumulate_grams(
    Z: Reals2,
    rows: Indices,
    bounds: Indices,
    codes: Codes,
    root_weight: Reals,
    layer: Reals2,
    basis: Reals2,
    gathered: RealsOut,
    tile: RealsOut,
    partial: RealsOut2,
    grams: FloatsOut3,
) -> None:
    """Add AᵀA to the upper triangle of grams[part], for A = sqrt(weight) * [H basis | T].

    One `syrk` so gives both HᵀH and HᵀT. `codes` and `root_weight` run parallel to `rows`.
    `basis` is upper triangular, or empty for the identity. In single precision each tile's
    product goes to `partial` first, so that rounding errors don't grow with the rows.
    """
    prefer_wide_vectors()
    h, w, tile_rows = len(layer), grams.shape[1], len(gathered) // Z.shape[1]
    for part in range(len(bounds) - 1):
        gram = grams[part]
        for start in range(bounds[part], bounds[part + 1], tile_rows):
            m = min(tile_rows, bounds[part + 1] - start)
            _gather(Z, rows[start : start + m], gathered)
            stop = start + m
            _project_augmented(
                gathered, layer, w - h, codes[start:stop], root_weight[start:stop], tile
            )
            if len(basis):
                lapack("trmm", ("R", "L", "T", "N", m, h, 1.0, basis, h, tile, m))
            if len(partial) == 0:
                lapack("syrk", ("L", "T", w, m, 1.0, tile, m, 1.0, gram, w))
                continue
            lapack("syrk", ("L", "T", w, m, 1.0, tile, m, 0.0, partial, w))
            for i in range(w):
                source, target = partial[i][i:], gram[i][i:]
                for j in range(len(source)):
                    target[j] += source[j]


@helper
def _add_outputs(
    tile: np.ndarray, m: int, beta: np.ndarray, product: np.ndarray, outputs: np.ndarray
) -> None:
    """outputs[:m] += sigmoid(tile) betaᵀ."""
    n_outputs, h = beta.shape
    if n_outputs == 1 and m >= 8:  # fewer rows wouldn't fill a vector
        sum_sigmoids(tile, beta[0], product[:m])
    else:
        apply_sigmoid(tile, m * h)
        lapack("gemm", ("N", "N", m, n_outputs, h, 1.0, tile, m, beta, h, 0.0, product, m))
    for i in range(m):
        for output in range(n_outputs):
            outputs[i, output] += product[output * m + i]


@kernel
def fold_outputs(
    Z: Reals2,
    rows: Indices,
    bounds: Indices,
    layer: Reals2,
    betas: Reals3,
    gathered: RealsOut,
    tile: RealsOut,
    outputs: FloatsOut2,
) -> None:
    """Add H betas[part]ᵀ to `outputs`, which runs parallel to `rows`."""
    tile_rows = len(gathered) // Z.shape[1]
    product = tile[tile_rows * len(layer) :]
    for part in range(len(bounds) - 1):
        for start in range(bounds[part], bounds[part + 1], tile_rows):
            m = min(tile_rows, bounds[part + 1] - start)
            _gather(Z, rows[start : start + m], gathered)
            _pre_activate(gathered, m, layer, tile)
            _add_outputs(tile, m, betas[part], product, outputs[start:])


@kernel
def ensemble_outputs(
    Z: Reals2,
    rows: Indices,
    layers: Reals3,
    betas: Reals3,
    gathered: RealsOut,
    tile: RealsOut,
    outputs: FloatsOut2,
) -> None:
    """Add H betas[network]ᵀ to `outputs`, for every network."""
    tile_rows = len(gathered) // Z.shape[1]
    product = tile[tile_rows * layers.shape[1] :]
    for start in range(0, len(rows), tile_rows):
        m = min(tile_rows, len(rows) - start)
        _gather(Z, rows[start : start + m], gathered)
        for network in range(len(layers)):
            _pre_activate(gathered, m, layers[network], tile)
            _add_outputs(tile, m, betas[network], product, outputs[start:])
