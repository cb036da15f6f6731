"""One member of a boosted ensemble, which grows by a round of stages at a time."""

from functools import cache
from typing import NamedTuple

import numpy as np

from fastelm._rows.splits import TRAIN, VALIDATE
from fastelm.kernels._vectors import aligned_empty
from fastelm.kernels.rounds import Chance, Rows, grow_stages
from fastelm.kernels.stages import STRIP, Stages, add_stages
from .directions import Inputs, hint, start_search
from .layout import Layout, Side
from .losses import StageLoss
from .plan import RIDGE, ROUND_STAGES, Plan, cut
from .thinning import thin

_STEEPNESS = 0.5, 30.0  # from nearly linear to nearly a step, for each standard deviation
_TABLE_SIZE = 1 << 16  # random numbers, of which each stage takes a window
_WARM_ROUNDS = 4  # over which the rate rises: a weak signal is used up early, and wants small steps


class Grown(NamedTuple):
    """A member after a round."""

    scores: np.ndarray  # (outputs, rows of the layout)
    loss: float  # of its validation rows, weighted and summed


class Member:
    """It learns from the rows whose role is TRAIN, and keeps a score for every row."""

    def __init__(
        self,
        layout: Layout,
        plan: Plan,
        loss: StageLoss,
        inputs: Inputs,
        side: Side,
        links: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        role, columns = side
        self._layout, self._plan, self._role, self._rng = layout, plan, role, rng
        self._search, self._cap = start_search(inputs, columns), loss.most_move
        self._columns_of_z = np.zeros(layout.Z.shape[1], np.int32)
        self._columns_of_z[columns] = np.arange(len(columns))
        used = (role == TRAIN).reshape(-1, STRIP).any(axis=1)
        self._strips = np.flatnonzero(used).astype(np.int32)
        self._validate = loss.over(np.flatnonzero(role == VALIDATE))
        self.links = links
        self.rounds: list[Stages] = []
        scores = aligned_empty(len(links), len(role))
        wide = np.zeros((len(links), layout.Z.shape[1]), np.float32)
        wide[:, columns] = links
        np.matmul(wide, layout.inputs, out=scores.reshape(len(links), -1, STRIP).swapaxes(0, 1))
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
            rows, new = every, plan.blank_stages()
            if plan.n_kept and len(self._strips):
                rows = thin(every, plan.n_kept, work, self._rng)
                work = cut(work, len(rows.weight))
            if len(layout.targets):
                hint(self._search, rows)
            settings = plan.n_searched, RIDGE, rate, self._cap
            grow_stages(rows, self._search, self._draw(), *settings, work, new)
            if rows is not every:
                add_stages(layout.inputs, *new, work.reach, scores)
        used = slice(new.bounds[-1])
        columns = self._columns_of_z[new.columns[used]]
        self.rounds.append(new._replace(columns=columns, weights=new.weights[used].copy()))
        self.grown = Grown(scores, self._validate(scores))
        return self.grown

    def _draw(self) -> Chance:
        rng, n_outputs, n_chosen = self._rng, len(self.links), self._plan.searched_outputs
        outputs = np.arange(n_outputs, dtype=np.int32)[None].repeat(ROUND_STAGES, axis=0)
        if n_outputs > n_chosen:
            outputs = rng.permuted(outputs, axis=1)[:, :n_chosen].copy()
        return Chance(rng.random((ROUND_STAGES, 4)), outputs, *_random_tables())


@cache
def _random_tables() -> tuple[np.ndarray, np.ndarray]:
    uniform, powers = np.random.default_rng(0).random((2, _TABLE_SIZE), np.float32)
    return uniform, _STEEPNESS[0] * (_STEEPNESS[1] / _STEEPNESS[0]) ** powers
