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

A ridge on fewer rows than nodes first tries the smaller systems of `_solve_by_rows`.
"""

from functools import lru_cache, partial
from itertools import islice, pairwise
from typing import Any

import numpy as np
from scipy.linalg.lapack import dgelsd_lwork

from fastelm._base.pool import LONG_TASK, Pool
from fastelm._fitted.layer import Layer
from fastelm.kernels.least_squares import (
    invert_cholesky,
    solve_duals,
    solve_grams,
    solve_minimum_norm,
)
from fastelm.kernels.projection import weighted_columns
from .problem import Factors, Grams, Problem, ResidentFeed, Subsets, WeightedBlock

Alphas = tuple[float, ...]  # ridge strengths

# Singular values below this share of the largest count as zero.
RANK_TOLERANCE = 1e-13
# A Gram solve is trusted if its smallest eigenvalue is above this share of the largest diagonal
# entry. In float64 that keeps about 7 digits of β; in float32, a single digit in its weakest
# direction, which barely moves the outputs.
_TRUSTED_EIGENVALUE = {"float64": 1e-9, "float32": 1e-7}
# With this many, that estimate is 100 times too low about once in 5,000: 5 digits are then left.
_PROBES = 4
# With fewer rows a node than this, route 1 seldom passes, and only its ΣG is worth making.
_FEW_ROWS_A_NODE = 6
# Networks are solved in waves whose summaries fit in this many bytes.
_WAVE_BYTES = 96 * 2**20


class TooCoarse(Exception):
    """Single precision can't solve this data."""


def penalties(layer: Layer, alphas: Any) -> np.ndarray:
    """The ridge on each column of H, for one strength or a row for each. An intercept has none."""
    return np.multiply.outer(alphas, np.arange(layer.n_columns) < len(layer.weights), dtype=float)


def solve_networks(
    problem: Problem, layers: list[Layer], alphas: Alphas, pool: Pool
) -> list[np.ndarray]:
    """For each layer, betas[split, alpha] as (outputs, columns of H). The last is on all rows."""
    n_rows, w = problem.feed.n_rows, max(layer.n_columns for layer in layers) + problem.n_outputs
    pool.progress.start("solving", n_rows * len(layers))
    flops = w * w * (n_rows + w * problem.n_subsets * len(alphas) / 2)
    resident, betas = isinstance(problem.feed, ResidentFeed), []
    if is_dual := resident and _suits_dual(problem, layers, alphas):
        flops = n_rows**2 * (w + n_rows * problem.n_subsets * len(alphas) / 2)
    if is_dual or (resident and flops < LONG_TASK and len(layers) >= 2 * pool.threads):
        # A thread takes a network down all its routes, so its summaries never leave the cache.
        for solved in pool.map(partial(_solve_alone, problem, alphas, is_dual), layers, flops):
            betas.append(solved)
            pool.progress.advance(n_rows)
        return betas
    n_waves = -(-len(layers) // max(1, _WAVE_BYTES // (8 * problem.n_subsets * w * w)))
    for start, stop in pairwise(len(layers) * wave // n_waves for wave in range(n_waves + 1)):
        betas += _solve_wave(problem, layers[start:stop], alphas, pool)
    return betas


def _suits_dual(problem: Problem, layers: list[Layer], alphas: Alphas) -> bool:
    feed, widest = problem.feed, max(layer.n_columns for layer in layers)
    is_ridge = min(alphas) > 0 and all(layer.intercept for layer in layers)
    return is_ridge and problem.complement and feed.dtype == "float64" and feed.n_rows <= widest


def _solve_alone(problem: Problem, alphas: Alphas, is_dual: bool, layer: Layer) -> np.ndarray:
    feed, trusted = problem.feed, _TRUSTED_EIGENVALUE["float64"]
    if is_dual and isinstance(feed, ResidentFeed) and feed.n_rows <= layer.n_columns:
        betas = _solve_by_rows(feed.block, layer, np.array(alphas, float), trusted)
        if betas is not None:
            return betas
    return _solve_wave(problem, [layer], alphas, Pool(1, inline=True))[0]


def _solve_wave(
    problem: Problem, layers: list[Layer], alphas: Alphas, pool: Pool
) -> list[np.ndarray]:
    """Take these networks down the three routes together, with one pass over the rows for each."""
    feed, n_subsets, n_outputs, complement = problem
    h, exact = max(layer.n_columns for layer in layers), not any(alphas)
    ridges = [penalties(layer, alphas) for layer in layers]
    flops = n_subsets * len(alphas) * float(h) ** 3
    solved: dict[int, np.ndarray] = {}
    totals: dict[int, np.ndarray] = {}

    def by_cholesky(numbered: tuple[int, np.ndarray]) -> np.ndarray | None:
        return solve_by_cholesky(numbered[1], ridges[numbered[0]], complement, feed.dtype)

    if not exact or feed.dtype == "float32" or feed.n_rows >= _FEW_ROWS_A_NODE * h:
        grams = problem.summarise(Grams, layers, pool)
        for network, betas in enumerate(pool.map(by_cholesky, enumerate(grams), flops)):
            if betas is not None:
                solved[network] = betas
            elif feed.dtype == "float32":
                raise TooCoarse
            elif exact:
                totals[network] = _total(grams[network], complement)
        del grams
    elif feed.n_rows >= h:
        whole = problem._replace(feed=feed.map(partial(_as_one_subset, complement)), n_subsets=1)
        totals = {n: own[0] for n, own in enumerate(whole.summarise(Grams, layers, pool))}

    found = pool.map(partial(_orthonormalising_basis, n_outputs), totals.values(), 3.0 * h**3)
    if bases := {n: basis for n, basis in zip(totals, found, strict=True) if basis is not None}:
        pool.progress.start("refining", feed.n_rows * len(bases))
        in_bases = partial(Grams, bases=tuple(bases.values()))
        grams = problem.summarise(in_bases, [layers[n] for n in bases], pool)
        results = pool.map(by_cholesky, zip(bases, grams, strict=True), flops)
        for (network, basis), betas in zip(bases.items(), results, strict=True):
            if betas is not None:
                solved[network] = (betas.reshape(-1, len(basis)) @ basis.T).reshape(betas.shape)

    if left := [network for network in range(len(layers)) if network not in solved]:
        pool.progress.start("factoring", feed.n_rows * len(left))
        factors = problem.summarise(Factors, [layers[n] for n in left], pool)
        numbered = zip(left, factors, strict=True)
        tasks = [(own, k, ridges[n], complement) for n, own in numbered for k in range(n_subsets)]
        by_split = iter(list(pool.map(lambda task: _solve_by_svd(*task), tasks, 2 * flops)))
        solved.update({n: np.array(list(islice(by_split, n_subsets))) for n in left})
    return [solved[network] for network in range(len(layers))]


def _as_one_subset(complement: bool, block: WeightedBlock) -> WeightedBlock:
    rows, bounds = block.subsets
    return block._replace(subsets=Subsets(rows, bounds[[0 if complement else -2, -1]]))


def _total(grams: np.ndarray, complement: bool) -> np.ndarray:
    return grams.sum(axis=0) if complement else grams[-1]


def solve_by_cholesky(
    grams: np.ndarray, ridges: np.ndarray, complement: bool, dtype: str
) -> np.ndarray | None:
    """Every split's output weights from one network's Gram matrices, unless one is untrusted."""
    (n_ridges, h), (n_subsets, w, _) = ridges.shape, grams.shape
    total, betas = _total(grams, complement), np.empty((n_subsets, n_ridges, w - h, h))
    floor = _TRUSTED_EIGENVALUE[dtype] * total.diagonal()[:h].max()
    scratch = _probes(h), np.empty((h, w + _PROBES))
    return betas if solve_grams(grams, total, complement, ridges, floor, *scratch, betas) else None


@lru_cache(8)
def _probes(h: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((_PROBES, h)).T.copy()


def _orthonormalising_basis(n_outputs: int, total: np.ndarray) -> np.ndarray | None:
    basis = total[:-n_outputs, :-n_outputs].copy()
    # The shift outweighs G's rounding errors, so the factorisation goes through. It also bounds
    # R⁻¹, so a network that passes route 2 has no singular value below the rank tolerance.
    basis.flat[:: len(basis) + 1] += np.finfo(float).eps * basis.trace()
    return np.triu(basis) if invert_cholesky(basis) else None


def _solve_by_svd(
    factors: list[np.ndarray], split: int, ridges: np.ndarray, complement: bool
) -> np.ndarray:
    h, last = ridges.shape[1], len(factors) - 1
    if complement:
        training = [factor for k, factor in enumerate(factors) if k != split or split == last]
    else:
        training = [factors[split]]
    betas = []
    for ridge in ridges:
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


def _solve_by_rows(
    block: WeightedBlock, layer: Layer, alphas: np.ndarray, trusted: float
) -> np.ndarray | None:
    """As `solve_networks`, for splits that each train on all the other subsets.

    Let A be √weight * H without its intercept, r be √weight, and M be (AAᵀ + alpha I)⁻¹ over a
    split's training rows. The free intercept is then b = rᵀMt / rᵀMr, and the other weights are
    AᵀM(t - br). With fewer rows than nodes, these systems are the smaller ones.

    None if a ridge is below the share `trusted` of AAᵀ's trace, where rounding could spoil it.
    """
    Z, targets, (rows, bounds), root_weight = block
    h, n = len(layer.weights), len(rows)
    columns = np.empty((layer.n_columns + targets.shape[1], n))
    space = np.empty(n * Z.shape[1]), columns.ravel()
    weighted_columns(layer.activation, Z, targets, rows, root_weight, layer.weights, *space)
    products, sides = columns[:h].T @ columns[:h], columns[h:]
    solutions = np.zeros((len(bounds) - 1, len(alphas), len(sides), n))
    if not alphas.min() >= trusted * products.trace():
        return None
    scratch = np.empty((n, n + len(sides))), np.empty_like(sides)
    if not solve_duals(products, sides, bounds, alphas, *scratch, solutions):
        return None
    pulls = solutions @ root_weight
    intercepts = (pulls[..., 1:] / pulls[..., :1])[..., None]
    duals = solutions[:, :, 1:] - intercepts * solutions[:, :, :1]
    weights = (duals.reshape(-1, n) @ columns[:h].T).reshape(*duals.shape[:3], h)
    return np.concatenate([weights, intercepts], axis=3)
