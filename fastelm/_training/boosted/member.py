"""One member of a boosted ensemble, which grows by a round of stages at a time."""

from functools import cache
from typing import NamedTuple

import numpy as np

from fastelm._data.splits import TRAIN, VALIDATE
from fastelm._fitted.boosted import as_inputs, padded
from fastelm.kernels._vectors import aligned_empty
from fastelm.kernels.gradients import differentiate, sample_rows
from fastelm.kernels.rounds import Chance, Rows, Work, grow_stages
from fastelm.kernels.stages import STRIP, Stages, add_stages
from .directions import Inputs, hint, start_search
from .layout import Layout
from .losses import StageLoss
from .plan import RIDGE, ROUND_STAGES, Plan

_STEEPNESS = 0.5, 30.0  # from nearly linear to nearly a step, for each standard deviation
_TABLE_SIZE = 1 << 16  # random numbers, of which each stage takes a window
_WARM_ROUNDS = 4  # over which the rate rises: a weak signal is used up early, and wants small steps
_LEAST_CHANCE = 0.02  # that a row is kept for a round: so none stands for over 50


class Grown(NamedTuple):
    """A member after a round."""

    scores: np.ndarray  # (outputs, rows of the layout)
    loss: float  # of its validation rows, weighted and summed


class Member:
    """It learns from the rows whose `role` is TRAIN, and keeps a score for every row."""

    def __init__(
        self,
        layout: Layout,
        plan: Plan,
        loss: StageLoss,
        inputs: Inputs,
        role: np.ndarray,
        links: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        self._layout, self._plan, self._role, self._rng = layout, plan, role, rng
        self._search, self._cap = start_search(inputs), loss.most_move
        used = (role == TRAIN).reshape(-1, STRIP).any(axis=1)
        self._strips = np.flatnonzero(used).astype(np.int32)
        self._validate = loss.over(np.flatnonzero(role == VALIDATE))
        self.links = links
        self.rounds: list[Stages] = []
        scores = aligned_empty(len(links), len(role))
        np.matmul(links, layout.inputs, out=scores.reshape(len(links), -1, STRIP).swapaxes(0, 1))
        self.grown = Grown(scores, self._validate(scores))

    def grow(self) -> Grown:
        """Add a round of stages. The arrays of earlier rounds aren't changed."""
        layout, plan = self._layout, self._plan
        scores = aligned_empty(*self.grown.scores.shape)
        scores[:] = self.grown.scores
        known = layout.codes, layout.targets, layout.weight * (self._role == TRAIN), scores
        every = Rows(layout.Z, layout.sources, layout.inputs, self._strips, *known)
        rate = plan.rate * min(1, (len(self.rounds) + 1) / _WARM_ROUNDS)
        with plan.borrow_work() as work:
            rows, new = self._thinned(every, work) if plan.n_kept else every, plan.blank_stages()
            if len(layout.targets):
                hint(self._search, rows)
            settings = plan.n_searched, RIDGE, rate, self._cap
            grow_stages(rows, self._search, self._draw(), *settings, _cut(work, rows), new)
            if rows is not every:
                add_stages(layout.inputs, *new, work.reach, scores)
        used = slice(new.bounds[-1])
        self.rounds.append(
            new._replace(columns=new.columns[used].copy(), weights=new.weights[used].copy())
        )
        self.grown = Grown(scores, self._validate(scores))
        return self.grown

    def _thinned(self, rows: Rows, work: Work) -> Rows:
        """A weighted sample of the rows, by how much each has to teach, for a round to learn from.

        Most rows of a common class are soon scored well, and a few can stand for them all.
        """
        importance, n_kept = work.importance, self._plan.n_kept
        known = rows.codes, rows.targets, rows.weight
        whole = differentiate(rows.scores, *known, work.derivatives, importance)
        chances = np.maximum(
            importance * np.float32(n_kept / whole), (rows.weight > 0) * np.float32(_LEAST_CHANCE)
        )
        kept = np.empty(len(chances) + 1, np.int32)
        none = np.empty(0, np.int32)
        count = sample_rows(
            chances, 1.0, self._rng.random(), work.derivatives, none, kept, work.sampled
        )
        kept, own = padded(kept[:count]), kept[:count]
        weight = np.zeros(len(kept), np.float32)
        weight[:count] = rows.weight[own] / np.minimum(1, chances[own])
        sources, strips = rows.sources[kept], np.arange(len(kept) // STRIP, dtype=np.int32)
        scores = aligned_empty(len(rows.scores), len(kept))
        rows.scores.take(kept, axis=1, out=scores)
        known = rows.codes[kept], rows.targets.take(kept, axis=1), weight
        return Rows(rows.Z, sources, as_inputs(rows.Z, sources), strips, *known, scores)

    def _draw(self) -> Chance:
        rng, n_outputs, n_searched = self._rng, len(self.links), self._plan.searched_outputs
        outputs = np.arange(n_outputs, dtype=np.int32)[None].repeat(ROUND_STAGES, axis=0)
        if n_outputs > n_searched:
            outputs = rng.permuted(outputs, axis=1)[:, :n_searched].copy()
        return Chance(rng.random((ROUND_STAGES, 4)), outputs, *_random_tables())


def _cut(work: Work, rows: Rows) -> Work:
    """Scratch of the size of these rows."""
    if (n := len(rows.weight)) == len(work.importance):
        return work
    derivatives = work.derivatives.reshape(-1)[: len(work.derivatives) * n].reshape(-1, n)
    return work._replace(derivatives=derivatives, importance=work.importance[:n])


@cache
def _random_tables() -> tuple[np.ndarray, np.ndarray]:
    uniform, powers = np.random.default_rng(0).random((2, _TABLE_SIZE), np.float32)
    return uniform, _STEEPNESS[0] * (_STEEPNESS[1] / _STEEPNESS[0]) ** powers
