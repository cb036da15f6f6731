"""Output weights from LAPACK.

LAPACK is column-major, so it sees each C-ordered matrix transposed: our upper triangle is its
lower one ("L"). Gram matrices are those of [H | T], with H's h columns first and the targets last.
"""

import numpy as np

from ._compile import (
    CodesOut,
    Floats,
    Floats2,
    Floats3,
    FloatsOut,
    FloatsOut2,
    FloatsOut4,
    Indices,
    helper,
    kernel,
)
from ._intrinsics import keep_loops_plain, lapack

_PANEL, _FEWEST_PANELLED, _MOST_PANELLED = 24, 128, 400


@helper
def _load_training_gram(
    total: np.ndarray, own: np.ndarray, total_sign: float, own_sign: float, out: np.ndarray
) -> None:
    for i in range(len(out)):
        total_row, own_row, target = total[i][i:], own[i][i:], out[i][i:]
        for j in range(len(target)):
            target[j] = total_sign * total_row[j] + own_sign * own_row[j]


@helper
def _factorise(matrix: np.ndarray, h: int) -> bool:
    """Cholesky, in place, of the first h rows and columns. Returns whether they are definite.

    At middling sizes it goes by panels. Most of the work is then in products small enough for
    OpenBLAS to multiply without copying them first, which with AVX-512 saves a fifth.
    """
    w, panel = matrix.shape[1], _PANEL if _FEWEST_PANELLED <= h <= _MOST_PANELLED else h
    for done in range(0, h, panel):
        n, left, corner = min(panel, h - done), matrix[0][done:], matrix[done][done:]
        if done:
            lapack("gemm", ("N", "T", h - done, n, done, -1.0, left, w, left, w, 1.0, corner, w))
        if lapack("potrf", ("L", n, corner, w, 0)) != 0:
            return False
        if done + n < h:
            lapack("trsm", ("R", "L", "T", "N", h - done - n, n, 1.0, corner, w, corner[n:], w))
    return True


@helper
def _inverse_trace(factor: np.ndarray, probes: np.ndarray, work: np.ndarray) -> float:
    """Estimate trace(G⁻¹), which is at least 1 / the smallest eigenvalue, as the mean of zᵀG⁻¹z.

    That is one triangular solve a probe. LAPACK's `pocon` costs as much as the factorisation.
    """
    total, h = 0.0, len(work)
    for probe in probes:
        for node in range(h):
            work[node] = probe[node]
        lapack("trsv", ("L", "N", "N", h, factor, len(factor), work, 1))
        for node in range(h):
            total += work[node] * work[node]
    return total / len(probes)


@kernel
def solve_grams(
    grams: Floats3,
    total: Floats2,
    complement: bool,
    ridges: Floats2,
    smallest_eigenvalue: float,
    probes: Floats2,
    factor: FloatsOut2,
    work: FloatsOut,
    betas: FloatsOut4,
) -> bool:
    """Solve (G + diag(ridges[a])) β = HᵀT into betas[split, a], (outputs, h), by Cholesky.

    The last split trains on `total`. Split k trains on total - grams[k] if `complement`, and
    on grams[k] if not. Returns False, at once, on meeting a system whose smallest eigenvalue
    seems to be below `smallest_eigenvalue`: rounding errors in G would spoil its solution.
    `probes` are rows of h standard normal numbers, for that estimate.
    """
    n_splits, n_ridges, n_outputs, h = betas.shape
    w = len(total)
    for split in range(n_splits - 1, -1, -1):
        last = split == n_splits - 1
        total_sign = 1.0 if last or complement else 0.0
        own_sign = 0.0 if last else (-1.0 if complement else 1.0)
        for a in range(n_ridges):
            _load_training_gram(total, grams[split], total_sign, own_sign, factor)
            beta = betas[split, a]
            for node in range(h):
                factor[node, node] += ridges[a, node]
                for output in range(n_outputs):
                    beta[output, node] = factor[node, h + output]
            if not _factorise(factor, h):
                return False
            doubtful = ridges[a, 0] < smallest_eigenvalue  # else the ridge alone vouches for it
            if doubtful and not _inverse_trace(factor, probes, work) * smallest_eigenvalue <= 1:
                return False
            if n_outputs > 1:
                lapack("potrs", ("L", h, n_outputs, factor, w, beta, h, 0))
            else:  # `potrs` would copy the factor twice, which takes longer than this
                lapack("trsv", ("L", "N", "N", h, factor, w, beta, 1))
                lapack("trsv", ("L", "T", "N", h, factor, w, beta, 1))
    return True


@kernel
def solve_duals(
    products: Floats2,
    sides: Floats2,
    bounds: Indices,
    alphas: Floats,
    factor: FloatsOut2,
    solutions: FloatsOut4,
) -> bool:
    """Solve (products + alphas[a] I) x = each of `sides` into solutions[split, a], by Cholesky.

    Split k leaves out the rows and columns from bounds[k] to bounds[k + 1], whose x stay as they
    were. The last split leaves out none. Returns False if a system isn't positive definite.
    `factor` is scratch, with a row more than `products`.
    """
    keep_loops_plain()
    n_splits, _, n_sides, n = solutions.shape
    for split in range(n_splits):
        gap = bounds[split]
        skipped = bounds[split + 1] - gap if split < n_splits - 1 else 0
        m = n - skipped
        for a in range(len(alphas)):
            for i in range(m):
                source, target = products[i + skipped * (i >= gap)], factor[i]
                for j in range(i, m):
                    target[j] = source[j + skipped * (j >= gap)]
                target[i] += alphas[a]
            if not _factorise(factor, m):
                return False
            for side in range(n_sides):
                x = factor[n]
                for i in range(m):
                    x[i] = sides[side, i + skipped * (i >= gap)]
                lapack("trsv", ("L", "N", "N", m, factor, n, x, 1))
                lapack("trsv", ("L", "T", "N", m, factor, n, x, 1))
                for i in range(m):
                    solutions[split, a, side, i + skipped * (i >= gap)] = x[i]
    return True


@kernel
def invert_cholesky(gram: FloatsOut2) -> bool:
    """Replace the upper triangle of G = RᵀR by R⁻¹. Returns whether G is positive definite."""
    h = len(gram)
    if lapack("potrf", ("L", h, gram, h, 0)) != 0:
        return False
    return lapack("trtri", ("L", "N", h, gram, h, 0)) == 0


@kernel
def triangularise(columns: FloatsOut2, work: FloatsOut2) -> None:
    """Householder QR in place, of the matrix with these columns. `work` is (2, block * columns)."""
    n, m = columns.shape
    block = work.shape[1] // n
    lapack("geqrt", (m, n, block, columns, m, work[0], block, work[1], 0))


@kernel
def solve_minimum_norm(
    columns: FloatsOut2,
    targets: FloatsOut2,
    tolerance: float,
    singular_values: FloatsOut,
    work: FloatsOut,
    integer_work: CodesOut,
) -> bool:
    """Overwrite the start of each row of `targets` with A⁺t, by the SVD of A = columnsᵀ."""
    n, m = columns.shape
    n_outputs, length = targets.shape
    rank = 0
    info = lapack(
        "gelsd",
        (m, n, n_outputs, columns, m, targets, length, singular_values, tolerance, rank,
         work, len(work), integer_work, 0),
    )  # fmt: skip
    return info == 0
