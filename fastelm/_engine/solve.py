"""Output weights for every network, split and ridge strength, at about the cost of one fit.

Solving each of K splits from its own rows would cost K projections and K factorisations of n
rows. But a network's H is the same in every split, and the Gram matrix G = HᵀH is a sum over
rows. So project once, keep G_k for each fold, and train split k on ΣG - G_k: that is K Cholesky
factorisations of h × h, whatever n is.

G squares H's condition number, so each solve checks that rounding can't have spoilt it. A
network that fails takes the next route down:

1. Gram matrices of H.
2. Gram matrices of Q = H R⁻¹, where RᵀR = ΣG from route 1. Q is nearly orthonormal, so these
   are well conditioned, and β = R⁻¹ β_Q. This is CholeskyQR2, exact up to cond(H) of about 1e8.
3. Householder QR of each fold, then an SVD for each split. This gives the minimum-norm solution
   when H is rank-deficient, or has more columns than rows.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
from scipy.linalg.lapack import dgelsd_lwork

from fastelm._engine.rows import ResidentRows, Rows
from fastelm._engine.summaries import Factors, Grams, TotalGrams
from fastelm._runtime.pool import LONG_TASK, InlinePool, Pool
from fastelm.kernels.least_squares import invert_cholesky, solve_grams, solve_minimum_norm

# Singular values below this share of the largest count as zero.
RANK_TOLERANCE = 1e-13
# A Gram solve is trusted if its smallest eigenvalue is above this share of the largest diagonal
# entry. In float64 that keeps about 7 digits of β; in float32, a single digit in its weakest
# direction, which barely moves the outputs.
_TRUSTED_EIGENVALUE = {"float64": 1e-9, "float32": 1e-7}
# With fewer rows a node than this, route 1 seldom passes, and only its ΣG is worth making.
_FEW_ROWS_A_NODE = 6
# Networks are solved in batches whose summaries fit in this many bytes.
_BATCH_BYTES = 96 * 2**20


class TooCoarse(Exception):
    """Single precision can't solve this data."""


@dataclass(frozen=True)
class Problem:
    """Minimise the weighted mean squared error + Σ_j ridges[a, j] β_j², for each row a."""

    ridges: np.ndarray
    complement: bool
    dtype: str

    def empty_betas(self, n_parts: int, w: int) -> np.ndarray:
        n_ridges, h = self.ridges.shape
        return np.empty((n_parts, n_ridges, w - h, h))


def batches(n_networks: int, summary_bytes: int) -> Iterator[slice]:
    """As few batches as memory allows, of even sizes."""
    count = -(-n_networks // max(1, _BATCH_BYTES // summary_bytes))
    for batch in range(count):
        yield slice(n_networks * batch // count, n_networks * (batch + 1) // count)


def solve_networks(rows: Rows, layers: np.ndarray, ridges: np.ndarray, pool: Pool) -> np.ndarray:
    """betas[network, split, ridge] is (outputs, nodes). The last split is all the rows."""
    problem = Problem(ridges, rows.layout.complement, rows.dtype)
    w = layers.shape[1] + rows.layout.n_outputs
    pool.progress.start("solving", rows.n_rows * len(layers))
    flops = w * w * (rows.n_rows + w * rows.layout.n_parts * len(ridges) / 2)
    betas = []
    if isinstance(rows, ResidentRows) and flops < LONG_TASK and len(layers) >= 2 * pool.threads:
        # A thread takes a network down all its routes, so its summaries never leave the cache.
        alone = partial(_solve_batch, rows, problem=problem, pool=InlinePool())
        for solved in pool.map(alone, layers[:, None], 4 * flops):
            betas += solved
            pool.progress.advance(rows.n_rows)
    else:
        for batch in batches(len(layers), 8 * rows.layout.n_parts * w * w):
            betas += _solve_batch(rows, layers[batch], problem, pool)
    return np.array(betas)


def _solve_batch(rows: Rows, layers: np.ndarray, problem: Problem, pool: Pool) -> list[np.ndarray]:
    solved: dict[int, np.ndarray] = {}
    h, exact = layers.shape[1], not problem.ridges.any()
    flops = rows.layout.n_parts * len(problem.ridges) * float(h) ** 3
    by_cholesky = partial(solve_by_cholesky, problem=problem)

    totals: dict[int, np.ndarray] = {}
    if not exact or problem.dtype == "float32" or rows.n_rows >= _FEW_ROWS_A_NODE * h:
        grams = rows.reduce(partial(Grams, layers, rows.layout), pool).grams
        for network, betas in enumerate(pool.map(by_cholesky, grams, flops)):
            if betas is not None:
                solved[network] = betas
            elif problem.dtype == "float32":
                raise TooCoarse
            elif exact:
                totals[network] = _total(grams[network], problem)
        del grams
    elif rows.n_rows >= h:
        totals.update(
            enumerate(rows.reduce(partial(TotalGrams, layers, rows.layout), pool).grams[:, 0])
        )

    found = pool.map(partial(_orthonormalising_basis, h=h), totals.values(), 3.0 * h**3)
    if bases := {n: basis for n, basis in zip(totals, found, strict=True) if basis is not None}:
        pool.progress.start("refining", rows.n_rows * len(bases))
        empty = partial(Grams, layers[list(bases)], rows.layout, list(bases.values()))
        results = pool.map(by_cholesky, rows.reduce(empty, pool).grams, flops)
        for (network, basis), betas in zip(bases.items(), results, strict=True):
            if betas is not None:
                solved[network] = (betas.reshape(-1, h) @ basis.T).reshape(betas.shape)

    if left := [network for network in range(len(layers)) if network not in solved]:
        pool.progress.start("factoring", rows.n_rows * len(left))
        factors = rows.reduce(partial(Factors, layers[left], rows.layout), pool).factors
        splits = [(own, split) for own in factors for split in range(rows.layout.n_parts)]
        by_split = list(pool.map(lambda task: _solve_by_svd(*task, problem), splits, 2 * flops))
        solved.update(zip(left, np.split(np.array(by_split), len(left)), strict=True))
    return [solved[network] for network in range(len(layers))]


def _total(grams: np.ndarray, problem: Problem) -> np.ndarray:
    return grams.sum(axis=0) if problem.complement else grams[-1]


def solve_by_cholesky(grams: np.ndarray, problem: Problem) -> np.ndarray | None:
    """Every split's output weights from one network's Gram matrices, unless one is untrusted."""
    h, (n_parts, w, _) = problem.ridges.shape[1], grams.shape
    total = _total(grams, problem)
    betas = problem.empty_betas(n_parts, w)
    floor = _TRUSTED_EIGENVALUE[problem.dtype] * total.diagonal()[:h].max()
    scratch = _probes(h), np.empty((w, w)), np.empty(h)
    trusted = solve_grams(grams, total, problem.complement, problem.ridges, floor, *scratch, betas)
    return betas if trusted else None


@lru_cache(8)
def _probes(h: int) -> np.ndarray:
    """With four, an estimate is 100 times too low about once in 5,000: 5 digits are then left."""
    return np.random.default_rng(0).standard_normal((4, h))


def _orthonormalising_basis(total: np.ndarray, h: int) -> np.ndarray | None:
    basis = total[:h, :h].copy()
    # The shift outweighs G's rounding errors, so the factorisation goes through. It also bounds
    # R⁻¹, so a network that passes route 2 has no singular value below the rank tolerance.
    basis.flat[:: h + 1] += np.finfo(float).eps * basis.trace()
    return basis if invert_cholesky(basis) else None


def _solve_by_svd(factors: list[np.ndarray], split: int, problem: Problem) -> np.ndarray:
    h, last = problem.ridges.shape[1], len(factors) - 1
    if problem.complement:
        training = [factor for k, factor in enumerate(factors) if k != split or split == last]
    else:
        training = [factors[split]]
    betas = []
    for ridge in problem.ridges:
        penalty = [np.eye(len(factors[0]), h) * np.sqrt(ridge)] if ridge.any() else []
        stacked = np.hstack(training + penalty)
        m, n_outputs = stacked.shape[1], len(stacked) - h
        targets = np.zeros((n_outputs, max(m, h)))
        targets[:, :m] = stacked[h:]
        n_reals, n_integers, _ = dgelsd_lwork(m, h, n_outputs)
        scratch = np.empty(min(m, h)), np.empty(int(n_reals)), np.empty(n_integers, np.int32)
        if not solve_minimum_norm(stacked[:h], targets, RANK_TOLERANCE, *scratch):
            raise np.linalg.LinAlgError("The SVD did not converge. Try another random_state.")
        betas.append(targets[:, :h])
    return np.array(betas)
