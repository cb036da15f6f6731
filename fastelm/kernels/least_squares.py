"""Output weights from LAPACK.

LAPACK is column-major, so it sees each C-ordered matrix transposed: our upper triangle is its
lower one ("L"). Gram matrices are those of [H | T], with H's h columns first and the targets last.
"""

from ._compile import (
    CodesOut,
    Floats,
    Floats2,
    Floats3,
    FloatsOut,
    FloatsOut2,
    FloatsOut4,
    Indices,
    kernel,
    step,
)
from ._intrinsics import keep_loops_plain, lapack

_PANEL, _FEWEST_PANELLED, _MOST_PANELLED = 24, 128, 400


@step
def _load_training_gram(
    total: Floats2, own: Floats2, total_sign: float, own_sign: float, out: FloatsOut2
) -> None:
    for i in range(len(out)):
        total_row, own_row, target = total[i][i:], own[i][i:], out[i][i:]
        for j in range(len(own_row)):
            target[j] = total_sign * total_row[j] + own_sign * own_row[j]


@step
def _factorise(matrix: FloatsOut2, h: int, width: int) -> bool:
    """G = RᵀR in place, for the first h rows and columns. Returns whether G is positive definite.

    The next columns, up to `width`, are multiplied by R⁻ᵀ on the way, which costs next to nothing.
    The lower triangle is left with rubbish in it.

    At middling sizes it goes by panels. Most of the work is then in products small enough for
    OpenBLAS to multiply without copying them first, which with AVX-512 saves a fifth.
    """
    w, panel = matrix.shape[1], _PANEL if _FEWEST_PANELLED <= h <= _MOST_PANELLED else h
    for done in range(0, h, panel):
        n, m = min(panel, h - done), width - done
        left, corner = matrix[0][done:], matrix[done][done:]
        if done:
            lapack("gemm", ("N", "T", m, n, done, -1.0, left, w, left, w, 1.0, corner, w))
        if lapack("potrf", ("L", n, corner, w, 0)) != 0:
            return False
        lapack("trsm", ("R", "L", "T", "N", m - n, n, 1.0, corner, w, corner[n:], w))
    return True


@step
def _substitute_back(factor: Floats2, h: int, x: FloatsOut2) -> None:
    """Finish the solves that `_factorise` began in the columns after h, into the rows of x."""
    keep_loops_plain()
    for node in range(h):
        for side in range(len(x)):
            x[side, node] = factor[node, h + side]
    if len(x) > 1:
        lapack("trsm", ("L", "L", "T", "N", h, len(x), 1.0, factor, factor.shape[1], x, x.shape[1]))
    else:  # `trsm` would copy the factor, which takes longer than this
        lapack("trsv", ("L", "T", "N", h, factor, factor.shape[1], x, 1))


@kernel
def solve_grams(
    grams: Floats3,
    total: Floats2,
    complement: bool,
    ridges: Floats2,
    smallest_eigenvalue: float,
    probes: Floats2,
    factor: FloatsOut2,
    betas: FloatsOut4,
) -> bool:
    """Solve (G + diag(ridges[a])) β = HᵀT into betas[split, a], (outputs, h), by Cholesky.

    The last split trains on `total`. Split k trains on total - grams[k] if `complement`, and
    on grams[k] if not. Returns False, at once, on meeting a system whose smallest eigenvalue
    seems to be below `smallest_eigenvalue`: rounding errors in G would spoil its solution.
    That estimate is the mean of zᵀG⁻¹z over the columns z of `probes`, which are h standard normal
    numbers: it is about trace(G⁻¹), where LAPACK's `pocon` would cost as much as the factorisation.
    `factor` is scratch, of h rows with room for a row of `total` and one of `probes`.
    """
    keep_loops_plain()
    n_splits, n_ridges, _, h = betas.shape
    w, n_probes = len(total), probes.shape[1]
    for split in range(n_splits - 1, -1, -1):
        last = split == n_splits - 1
        total_sign = 1.0 if last or complement else 0.0
        own_sign = 0.0 if last else (-1.0 if complement else 1.0)
        for a in range(n_ridges):
            _load_training_gram(total, grams[split], total_sign, own_sign, factor)
            for node in range(h):
                factor[node, node] += ridges[a, node]
                for probe in range(n_probes):
                    factor[node, w + probe] = probes[node, probe]
            if not _factorise(factor, h, w + n_probes):
                return False
            trace = 0.0
            for node in range(h):
                for probe in range(w, w + n_probes):
                    trace += factor[node, probe] * factor[node, probe] / n_probes
            doubtful = ridges[a, 0] < smallest_eigenvalue  # else the ridge alone vouches for it
            if doubtful and not trace * smallest_eigenvalue <= 1:
                return False
            _substitute_back(factor, h, betas[split, a])
    return True


@kernel
def solve_duals(
    products: Floats2,
    sides: Floats2,
    bounds: Indices,
    alphas: Floats,
    factor: FloatsOut2,
    x: FloatsOut2,
    solutions: FloatsOut4,
) -> bool:
    """Solve (products + alphas[a] I) x = each of `sides` into solutions[split, a], by Cholesky.

    Split k leaves out the rows and columns from bounds[k] to bounds[k + 1], whose x stay as they
    were. The last split leaves out none. Returns False if a system isn't positive definite.
    `factor`, with a column more than `products` for each side, and `x`, like `sides`, are scratch.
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
                for side in range(n_sides):
                    target[m + side] = sides[side, i + skipped * (i >= gap)]
            if not _factorise(factor, m, m + n_sides):
                return False
            _substitute_back(factor, m, x)
            for side in range(n_sides):
                for i in range(m):
                    solutions[split, a, side, i + skipped * (i >= gap)] = x[side, i]
    return True


@kernel
def invert_cholesky(gram: FloatsOut2) -> bool:
    """Replace the upper triangle of G = RᵀR by R⁻¹, and the lower by rubbish.

    Returns whether G is positive definite.
    """
    h = len(gram)
    return _factorise(gram, h, h) and lapack("trtri", ("L", "N", h, gram, h, 0)) == 0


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
