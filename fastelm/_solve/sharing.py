"""Solve each output of a problem under row weights of its own, with one projection for all.

Let output j weigh most rows by a, and a few by b > a. Its Gram matrix is then a G + (b - a) G_few,
where G, of all the rows, is the same for every output. So only the few are projected again.
"""

import numpy as np

from fastelm._base.forking import cached_property
from fastelm._base.pool import Pool
from fastelm._fitted.layer import Layer
from .least_squares import Alphas, penalties, solve_by_cholesky, solve_networks
from .problem import Grams, Problem, Subsets, WeightedBlock


class SharedProblem:
    """Its methods give one output's weights for each layer, as `solve_networks` does."""

    def __init__(self, problem: Problem, layers: list[Layer], alphas: Alphas, pool: Pool) -> None:
        self._problem, self._layers, self._alphas, self._pool = problem, layers, alphas, pool

    def solve_plain(self, output: int) -> list[np.ndarray]:
        """Under the problem's own weights, where the factorisations are shared too."""
        return [betas[:, :, output : output + 1].copy() for betas in self._betas]

    def solve_reweighted(
        self, output: int, factors: np.ndarray, extra: Problem, whole: Problem
    ) -> list[np.ndarray]:
        """`whole` is this output's problem: the shared one, with each subset's weights times its
        factor, plus `extra`. It is solved by itself only where Gram matrices are too coarse."""
        layers, alphas, pool = self._layers, self._alphas, self._pool
        shared, few = self._grams, extra._replace(feed=extra.feed.map(_without_weightless))
        added = few.summarise(Grams, layers, pool)

        def solve(network: int) -> np.ndarray | None:
            h, grams = layers[network].n_columns, added[network]
            grams[:, :h, :h] += factors[:, None, None] * shared[network][:, :h, :h]
            grams[:, :h, h] += factors[:, None] * shared[network][:, :h, h + output]
            ridges = penalties(layers[network], alphas)
            return solve_by_cholesky(grams, ridges, whole.complement, whole.feed.dtype)

        flops = whole.n_subsets * len(alphas) * float(layers[0].n_columns) ** 3
        solved = list(pool.map(solve, range(len(layers)), flops))
        left = [layer for layer, betas in zip(layers, solved, strict=True) if betas is None]
        exact = iter(solve_networks(whole, left, alphas, pool) if left else ())
        return [next(exact) if betas is None else betas for betas in solved]

    @cached_property
    def _betas(self) -> list[np.ndarray]:
        return solve_networks(self._problem, self._layers, self._alphas, self._pool)

    @cached_property
    def _grams(self) -> list[np.ndarray]:
        self._pool.progress.start("solving", self._problem.feed.n_rows * len(self._layers))
        return self._problem.summarise(Grams, self._layers, self._pool)


def _without_weightless(block: WeightedBlock) -> WeightedBlock:
    (rows, bounds), kept = block.subsets, np.flatnonzero(block.root_weight)
    subsets = Subsets(rows[kept], kept.searchsorted(bounds))
    return block._replace(subsets=subsets, root_weight=block.root_weight[kept])
