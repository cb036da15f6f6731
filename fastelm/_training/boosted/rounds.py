"""Grow the members side by side, until their pooled out-of-fold loss stops falling."""

from itertools import cycle, islice, takewhile
from threading import Event

import numpy as np

from fastelm._base.pool import Pool
from .losses import StageLoss
from .member import Grown, Member

_MOST_ROUNDS = 40
_PATIENCE = 2  # rounds without progress


def grow_together(
    members: list[Member], stage_loss: StageLoss, round_flops: float, pool: Pool
) -> tuple[list[np.ndarray], float]:
    """Each member keeps its rounds up to the best.

    Returns each one's scores for all rows at that point, and the stages' gain: how far they have
    lowered the summed out-of-fold loss, in which a row of the rarest class weighs 1.
    """
    start, stopped = sum(member.grown.loss for member in members), Event()
    best, kept, progressed, scores = np.inf, 0, 0, [member.grown.scores for member in members]

    def grow(member: Member) -> Grown:
        return member.grown if stopped.is_set() else member.grow()

    # A free thread starts on the next round, or one of two would idle through every fifth member.
    # No more tasks are in hand than there are members, so a member is never in two at once.
    turns = takewhile(
        lambda _: not stopped.is_set(), islice(cycle(members), len(members) * _MOST_ROUNDS)
    )
    results = pool.map(grow, turns, round_flops, ahead=len(members))
    pool.progress.start("boosting", _MOST_ROUNDS)
    for count in range(1, _MOST_ROUNDS + 1):
        grown = list(islice(results, len(members)))
        loss = sum(each.loss for each in grown)
        pool.progress.advance(1)
        if loss < best - stage_loss.least_gain(loss):
            progressed = count
        if loss <= best:
            best, kept, scores = loss, count, [each.scores for each in grown]
        del grown  # or a further set of scores would be held through the next round
        if count - progressed >= _PATIENCE:
            break
    stopped.set()
    list(results)  # waits for any that has started
    for member in members:
        del member.rounds[kept:]
    return scores, start - best
