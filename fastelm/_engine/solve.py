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
from functools import partial

import numpy as np
from scipy.linalg.lapack import dgelsd_lwork

from fastelm._engine.rows import Rows
from fastelm._engine.summaries import Factors, Grams
from fastelm._runtime.pool import Pool
from fastelm.kernels.least_squares import invert_cholesky, solve_grams, solve_minimum_norm

# Singular values below this share of the largest count as zero.
RANK_TOLERANCE = 1e-13
# A Gram solve is trusted if its smallest eigenvalue is above this share of the largest diagonal
# entry. In float64 that keeps about 7 digits of β; in float32, a single digit in its weakest
# direction, which barely moves the outputs.
_TRUSTED_EIGENVALUE = {"float64": 1e-9, "float32": 1e-7}
# Networks are solved in batches whose summaries fit in this many bytes.
_BATCH_BYTES = 64 * 2**20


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
    betas = []
    for batch in batches(len(layers), 8 * rows.layout.n_parts * w * w):
        betas += _solve_batch(rows, layers[batch], problem, pool)
    return np.array(betas)


def _solve_batch(rows: Rows, layers: np.ndarray, problem: Problem, pool: Pool) -> list[np.ndarray]:
    solved: dict[int, np.ndarray] = {}
    bases: dict[int, np.ndarray] = {}
    flops = rows.layout.n_parts * len(problem.ridges) * float(layers.shape[1]) ** 3

    def first_route(grams: np.ndarray) -> tuple[np.ndarray | None, np.ndarray | None]:
        betas = solve_by_cholesky(grams, problem)
        if betas is None and problem.dtype == "float32":
            raise TooCoarse
        if betas is not None or problem.ridges.any() or rows.n_rows < layers.shape[1]:
            return betas, None
        return None, _orthonormalising_basis(_total(grams, problem), layers.shape[1])

    grams = rows.reduce(partial(Grams, layers, rows.layout), pool).grams
    for network, (betas, basis) in enumerate(pool.map(first_route, grams, flops)):
        if betas is not None:
            solved[network] = betas
        elif basis is not None:
            bases[network] = basis
    del grams

    if bases:
        pool.progress.start("refining", rows.n_rows * len(bases))
        empty = partial(Grams, layers[list(bases)], rows.layout, list(bases.values()))
        second_route = partial(solve_by_cholesky, problem=problem)
        results = pool.map(second_route, rows.reduce(empty, pool).grams, flops)
        for (network, basis), betas in zip(bases.items(), results, strict=True):
            if betas is not None:
                solved[network] = betas @ basis.T

    if left := [network for network in range(len(layers)) if network not in solved]:
        pool.progress.start("factoring", rows.n_rows * len(left))
        factors = rows.reduce(partial(Factors, layers[left], rows.layout), pool).factors
        splits = [(own, split) for own in factors for split in range(rows.layout.n_parts)]
        results = pool.map(lambda task: _solve_by_svd(*task, problem), splits, 2 * flops)
        by_network = np.split(np.array(list(results)), len(left))
        solved.update(zip(left, by_network, strict=True))
    return [solved[network] for network in range(len(layers))]


def _total(grams: np.ndarray, problem: Problem) -> np.ndarray:
    return grams.sum(axis=0) if problem.complement else grams[-1]


def solve_by_cholesky(grams: np.ndarray, problem: Problem) -> np.ndarray | None:
    """Every split's output weights from one network's Gram matrices, unless one is untrusted."""
    h, (n_parts, w, _) = problem.ridges.shape[1], grams.shape
    total, betas = _total(grams, problem), problem.empty_betas(n_parts, w)
    floor = _TRUSTED_EIGENVALUE[problem.dtype] * total.diagonal()[:h].max()
    scratch = np.empty((w, w)), np.empty(3 * h + 1), np.empty(h, np.int32)
    trusted = solve_grams(grams, total, problem.complement, problem.ridges, floor, *scratch, betas)
    return betas if trusted else None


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
