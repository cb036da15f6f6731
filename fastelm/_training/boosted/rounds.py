"""Grow the members side by side, until their pooled out-of-fold loss stops falling."""

from functools import partial

import numpy as np

from fastelm._base.pool import Pool
from .layout import Layout
from .member import Member, Plan

ROUND_STAGES = 8
MOST_ROUNDS = 40
PATIENCE = 2  # rounds without progress
LEAST_GAIN = 2e-4  # of the starting loss: less than this is no progress
# A stage takes about as long as this many operations in BLAS, for a row and for a searched row.
_ROW_FLOPS, _SEARCH_FLOPS = 400, 4_000


def grow_together(
    members: list[Member], validation: list[np.ndarray], layout: Layout, plan: Plan, pool: Pool
) -> list[np.ndarray]:
    """Each member keeps its rounds up to the best. Returns its scores for all rows at that point.

    `validation` holds the rows on which each member is judged. It may be empty for some.
    """
    flops = ROUND_STAGES * (len(layout.codes) * _ROW_FLOPS + plan.search_rows * _SEARCH_FLOPS)
    pairs = list(zip(members, validation, strict=True))
    start = sum(member.loss(rows) for member, rows in pairs)
    totals = np.bincount(layout.codes, layout.weight)
    blind = -np.log(totals / totals.sum()) @ totals
    best, kept, progressed, scores = np.inf, 0, 0, []
    pool.progress.start("boosting", MOST_ROUNDS)
    for count in range(1, MOST_ROUNDS + 1):
        loss = sum(pool.map(partial(_grow), pairs, flops))
        pool.progress.advance(1)
        if loss < best - LEAST_GAIN * blind:
            progressed = count
        if loss <= best:
            best, kept, scores = loss, count, [member.scores.copy() for member in members]
        if count - progressed >= PATIENCE:
            break
    for member in members:
        del member.rounds[kept:]
    return scores, start - best


def _grow(pair: tuple[Member, np.ndarray]) -> float:
    member, rows = pair
    member.grow(ROUND_STAGES)
    return member.loss(rows)
