"""The hidden output H = sigmoid(Z layerᵀ), made and used one cache-sized tile at a time.

Z is (rows, width) and ends in a column of ones, so the last column of `layer`, (nodes, width),
holds the biases. A tile is flat and node-major: LAPACK reads it as a column-major
(rows, nodes) matrix. Part p of the data is the rows Z[rows[bounds[p]:bounds[p + 1]]].
`gathered`, (tile rows, width), and `tile` are scratch space.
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
from fastelm.kernels.sigmoid import apply_sigmoid


@helper
def _gather(Z: np.ndarray, rows: np.ndarray, gathered: np.ndarray) -> None:
    for i in range(len(rows)):
        source, target = Z[rows[i]], gathered[i]
        for j in range(len(source)):
            target[j] = source[j]


@helper
def _project(Z: np.ndarray, m: int, layer: np.ndarray, tile: np.ndarray) -> None:
    h, d = layer.shape
    lapack("gemm", ("T", "N", m, h, d, 1.0, Z, d, layer, d, 0.0, tile, m))
    apply_sigmoid(tile, m * h)


@helper
def _augment(
    tile: np.ndarray, h: int, n_outputs: int, codes: np.ndarray, root_weight: np.ndarray
) -> None:
    """Turn H into sqrt(weight) * [H | T], where the targets T are ±1."""
    prefer_wide_vectors()
    m = len(codes)
    for output in range(n_outputs):
        code = 1 if n_outputs == 1 else output
        column = tile[(h + output) * m :]
        for i in range(m):
            column[i] = 1 if codes[i] == code else -1
    for node in range(h + n_outputs):
        column = tile[node * m :]
        for i in range(m):
            column[i] *= root_weight[i]


@kernel
def augmented_hidden(
    Z: Reals2, layer: Reals2, codes: Codes, root_weight: Reals, tile: RealsOut
) -> None:
    """Fill `tile` with sqrt(weight) * [H | T] for all of Z."""
    _project(Z, len(Z), layer, tile)
    _augment(tile, len(layer), len(tile) // len(Z) - len(layer), codes, root_weight)


@kernel
def accumulate_grams(
    Z: Reals2,
    rows: Indices,
    bounds: Indices,
    codes: Codes,
    root_weight: Reals,
    layer: Reals2,
    basis: Reals2,
    gathered: RealsOut2,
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
    h, w = len(layer), grams.shape[1]
    for part in range(len(bounds) - 1):
        gram = grams[part]
        for start in range(bounds[part], bounds[part + 1], len(gathered)):
            m = min(len(gathered), bounds[part + 1] - start)
            _gather(Z, rows[start : start + m], gathered)
            _project(gathered, m, layer, tile)
            _augment(tile, h, w - h, codes[start : start + m], root_weight[start : start + m])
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
    """outputs[:m] += H betaᵀ."""
    n_outputs, h = beta.shape
    if n_outputs == 1:  # `gemm` would first copy the tile, which costs as much as the product
        lapack("gemv", ("N", m, h, 1.0, tile, m, beta, 1, 0.0, product, 1))
    else:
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
    gathered: RealsOut2,
    tile: RealsOut,
    outputs: FloatsOut2,
) -> None:
    """Add H betas[part]ᵀ to `outputs`, which runs parallel to `rows`."""
    product = tile[len(gathered) * len(layer) :]
    for part in range(len(bounds) - 1):
        for start in range(bounds[part], bounds[part + 1], len(gathered)):
            m = min(len(gathered), bounds[part + 1] - start)
            _gather(Z, rows[start : start + m], gathered)
            _project(gathered, m, layer, tile)
            _add_outputs(tile, m, betas[part], product, outputs[start:])


@kernel
def ensemble_outputs(
    Z: Reals2, layers: Reals3, betas: Reals3, tile: RealsOut, outputs: FloatsOut2
) -> None:
    """Add H betas[network]ᵀ to `outputs`, for every network."""
    h = layers.shape[1]
    tile_rows = len(tile) // (h + betas.shape[1])
    product = tile[tile_rows * h :]
    for start in range(0, len(Z), tile_rows):
        m = min(tile_rows, len(Z) - start)
        for network in range(len(layers)):
            _project(Z[start:], m, layers[network], tile)
            _add_outputs(tile, m, betas[network], product, outputs[start:])
