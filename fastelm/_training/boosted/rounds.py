"""Grow the members side by side, until their pooled out-of-fold loss stops falling."""

import numpy as np

from fastelm._base.pool import Pool
from .losses import StageLoss
from .member import Member

_ROUND_STAGES, _MOST_ROUNDS = 8, 40
_PATIENCE = 2  # rounds without progress


def grow_together(
    members: list[Member], stage_loss: StageLoss, pool: Pool
) -> tuple[list[np.ndarray], float]:
    """Each member keeps its rounds up to the best.

    Returns each one's scores for all rows at that point, and the stages' gain: how far they have
    lowered the summed out-of-fold loss, in which a row of the rarest class weighs 1.
    """
    start, flops = sum(member.loss() for member in members), _ROUND_STAGES * members[0].stage_flops
    best, kept, progressed, scores = np.inf, 0, 0, [member.scores.copy() for member in members]
    pool.progress.start("boosting", _MOST_ROUNDS)
    for count in range(1, _MOST_ROUNDS + 1):
        loss = sum(pool.map(_grow, members, flops))
        pool.progress.advance(1)
        if loss < best - stage_loss.least_gain(loss):
            progressed = count
        if loss <= best:
            best, kept = loss, count
            for own, member in zip(scores, members, strict=True):
                own[:] = member.scores
        if count - progressed >= _PATIENCE:
            break
    for member in members:
        del member.rounds[kept:]
    return scores, start - best


def _grow(member: Member) -> float:
    member.grow(_ROUND_STAGES)
    return member.loss()
