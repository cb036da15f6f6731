"""One member of a boosted ensemble, which grows by a round of stages at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from fastelm._fitted.networks import BoostedNetwork, as_inputs, join_gates, padded
from fastelm._rows.splits import TRAIN, VALIDATE
from fastelm._training.objectives import Objective
from fastelm.kernels._vectors import PIECE, aligned_empty
from fastelm.kernels.directions import LANES, MAX_TERMS
from fastelm.kernels.gates import RAMPS, SCRATCH_ROWS
from fastelm.kernels.gradients import differentiate, sample_rows
from fastelm.kernels.rounds import Chance, Rows, Step, Work, grow_stages
from fastelm.kernels.stages import STRIP, Stages, add_stages, apply_links
from .directions import Inputs, Winners, start_search
from .layout import Layout, Side
from .limits import take_limits
from .settings import BoostSettings

_TABLE_SIZE = 1 << 16  # random numbers, of which each stage takes a window
# A stage takes about as long as this many operations in BLAS, for a row, a searched row and a gate.
_ROW_FLOPS, _SEARCH_FLOPS, _GATE_FLOPS = 200, 2_000, 30_000
_COMPARED_ROWS = 4_096
_MOST_DISAGREEMENT = 0.5  # beyond it the scores are all but constant, and the share says nothing


class Plan:
    """What the members share: their stages' sizes, which follow from the rows, and scratch."""

    def __init__(self, layout: Layout, objective: Objective, settings: BoostSettings) -> None:
        self.layout, self.objective, self.settings = layout, objective, settings
        n_rows, n_outputs, (fewest, most) = layout.n_rows, layout.n_outputs, settings.searched_rows
        self.n_gates = 2 ** (settings.depth - (n_rows < settings.full_depth_rows)) - 1
        rate = settings.rate * min(1, n_rows / settings.full_rate_rows) ** 0.5
        self.rate = max(settings.least_rate, rate)
        self.n_searched = min(most, max(fewest, int(settings.searched_share * n_rows)))
        self.searched_outputs = min(n_outputs, settings.searched_outputs)
        self.is_thinned = n_rows > 2 * settings.kept_rows and layout.width <= settings.kept_width
        flops = n_outputs * n_rows * _ROW_FLOPS + self.n_searched * _SEARCH_FLOPS
        self.round_flops = settings.round_stages * (flops + self.n_gates * _GATE_FLOPS)
        self._shape, self._width = (n_outputs, len(layout.weight)), layout.Z.shape[1]
        self._idle: list[Work] = []

    def step(self, n_rounds: int) -> Step:
        """For a member that has so many rounds already."""
        objective, settings = self.objective, self.settings
        rate = self.rate * min(1, (n_rounds + 1) / settings.warm_rounds)
        sizes = map(float, (settings.ridge, rate, objective.max_step))
        return Step(*objective.gradient, self.n_searched, *sizes)

    def blank_stages(self) -> Stages:
        n_stages, n_outputs = self.settings.round_stages, self._shape[0]
        n_terms = n_stages * self.n_gates * MAX_TERMS
        return Stages(
            bounds=np.zeros(n_stages * self.n_gates + 1, np.int32),
            columns=np.empty(n_terms, np.int32),
            weights=np.empty(n_terms, np.float32),
            biases=np.empty((n_stages, self.n_gates), np.float32),
            leaves=np.empty((n_stages, n_outputs, self.n_gates + 1), np.float32),
        )

    @contextmanager
    def borrow_work(self) -> Iterator[Work]:
        """Members share their scratch, so there is one for each running thread."""
        try:
            work = self._idle.pop()
        except IndexError:
            work = self._new_work()
        yield work
        self._idle.append(work)

    def _new_work(self) -> Work:
        (n_outputs, n_rows), n_gates, room = self._shape, self.n_gates, self.n_searched + 2
        n_leaves, n_terms = n_gates + 1, LANES * MAX_TERMS
        return Work(
            derivatives=aligned_empty(2 * n_outputs, n_rows),
            importance=aligned_empty(n_rows),
            rows=np.empty(room, np.int32),
            sampled=np.empty((2 * self.searched_outputs, room), np.float32),
            cumulative=np.empty(self._width),
            terms=np.empty((LANES, MAX_TERMS), np.int32),
            shares=np.empty((LANES, MAX_TERMS), np.float32),
            of_lanes=take_limits(self.layout.limits, np.zeros(LANES, int)),
            bounds=np.empty(LANES + 1, np.int32),
            columns=np.empty(n_terms, np.int32),
            weights=np.empty(n_terms, np.float32),
            used=np.empty(n_terms, np.int32),
            matrix=aligned_empty(n_terms, PIECE),
            values=aligned_empty(room, LANES),
            order=np.empty((2, room), np.int32),
            spans=np.empty((2 * n_leaves, 2), np.int32),
            tried=aligned_empty(SCRATCH_ROWS, RAMPS),
            lanes=np.empty(n_gates, np.int32),
            ramps=np.empty((n_gates, 3), np.float32),
            reach=aligned_empty(n_gates + n_leaves, STRIP),
            partial=aligned_empty(2 * n_outputs, n_leaves, PIECE),
            sums=np.empty((2 * n_outputs, n_gates + n_leaves)),
            gram=np.empty((n_leaves, n_leaves)),
        )


class Grown(NamedTuple):
    """A member after a round."""

    scores: np.ndarray  # (outputs, rows of the layout)
    loss: float  # of its validation rows, weighted and summed


class Member:
    """It learns from the rows whose role is TRAIN, and keeps a score for every row."""

    def __init__(
        self, plan: Plan, inputs: Inputs, side: Side, links: np.ndarray, rng: np.random.Generator
    ) -> None:
        (role, columns), layout = side, plan.layout
        self.side, self._plan, self._rng = side, plan, rng
        self._search = start_search(inputs, columns, plan.settings)
        self._is_scored = inputs.is_scored
        self._gains = dict.fromkeys((False, True), (np.inf, 0))  # by `_reads_scores`
        self._limits = take_limits(layout.limits, inputs.views[0])
        used = (role == TRAIN).reshape(-1, STRIP).any(axis=1)
        self._strips = np.flatnonzero(used).astype(np.int32)
        self._valid = rows = np.flatnonzero(role == VALIDATE)
        self._valid_y = layout.codes[rows], layout.responses.take(rows, axis=1)
        self.valid_weight = layout.weight[rows].astype(np.float64)
        self.links = links
        self.rounds: list[Stages] = []
        self.winners: list[Winners] = []  # after each round
        scores = aligned_empty(len(links), len(role))
        apply_links(layout.inputs, side.widened(links, layout.Z.shape[1]), scores)
        self.grown = self._validate(scores)

    def grow(self) -> Grown:
        """Add a round of stages. The arrays of earlier rounds aren't changed."""
        plan, layout = self._plan, self._plan.layout
        scores, step = aligned_empty(*self.grown.scores.shape), plan.step(len(self.rounds))
        scores[:] = self.grown.scores
        reads_scores = self._reads_scores()
        self._search.is_open[:] = reads_scores | ~self._is_scored
        known = layout.codes, layout.responses, layout.weight * (self.side.role == TRAIN), scores
        every = Rows(layout.Z, layout.sources, layout.inputs, self._strips, *known)
        with plan.borrow_work() as work:
            rows, new = every, plan.blank_stages()
            if plan.is_thinned and len(self._strips):
                rows, work = self._thin(every, work)
            grow_stages(rows, self._search, self._limits, self._draw(), step, work, new)
            if rows is not every:
                add_stages(layout.inputs, *new, work.reach, scores)
        used = slice(new.bounds[-1])
        own = new._replace(columns=new.columns[used].copy(), weights=new.weights[used].copy())
        self.rounds.append(own)
        self.winners.append(Winners.of(self._search))
        before, self.grown = self.grown.loss, self._validate(scores)
        self._gains[reads_scores] = before - self.grown.loss, -len(self.rounds)
        return self.grown

    def _reads_scores(self) -> bool:
        """Whether the next round's gates may read target encodings and crosses.

        Those tell much at first. After that gates mostly fit their noise, and neglect the other
        columns. So a round is of the kind whose last round gained more, or else was longer ago.
        """
        is_early = len(self.rounds) < self._plan.settings.scored_rounds
        return is_early or bool(self._is_scored.all()) or self._gains[True] > self._gains[False]

    def network(self) -> BoostedNetwork:
        stages = join_gates(self.rounds)
        columns = self.side.as_columns_of_z(stages.columns)
        return BoostedNetwork(self.links, stages._replace(columns=columns))

    def _validate(self, scores: np.ndarray) -> Grown:
        losses = self._plan.objective.loss(scores.take(self._valid, axis=1), *self._valid_y)
        return Grown(scores, float(self.valid_weight @ losses))

    def _draw(self) -> Chance:
        rng, n_outputs, n_chosen = self._rng, len(self.links), self._plan.searched_outputs
        n_stages, steepness = self._plan.settings.round_stages, self._plan.settings.steepness
        outputs = np.arange(n_outputs, dtype=np.int32)[None].repeat(n_stages, axis=0)
        if n_outputs > n_chosen:
            outputs = rng.permuted(outputs, axis=1)[:, :n_chosen].copy()
        return Chance(rng.random((n_stages, 4)), outputs, *_random_tables(*steepness))

    def _thin(self, rows: Rows, work: Work) -> tuple[Rows, Work]:
        """A sample of the rows, by how much each has to teach; and the scratch, cut to its size.

        Most rows of a common class are soon scored well, and a few, weighted up, can stand for them
        all. A stage then makes its three passes over these, and the round just one over all rows.
        """
        settings, chances = self._plan.settings, work.importance
        known = rows.scores, rows.codes, rows.targets, rows.weight
        whole = differentiate(*self._plan.objective.gradient, *known, work.derivatives, chances)
        chances *= np.float32(settings.kept_rows / whole)
        chances.clip((rows.weight > 0) * np.float32(settings.least_chance), 1, out=chances)
        found, no_outputs = np.empty(len(chances) + 1, np.int32), np.empty(0, np.int32)
        given = chances, 1.0, self._rng.random(), work.derivatives, no_outputs
        found = found[: sample_rows(*given, found, work.sampled)]
        n_kept, n_outputs = len(kept := padded(found)), len(rows.scores)
        weight, scores = np.zeros(n_kept, np.float32), aligned_empty(n_outputs, n_kept)
        weight[: len(found)] = rows.weight[found] / chances[found]
        rows.scores.take(kept, axis=1, out=scores)
        sources, strips = rows.sources[kept], np.arange(n_kept // STRIP, dtype=np.int32)
        known = rows.codes[kept], rows.targets.take(kept, axis=1), weight, scores
        derivatives = work.derivatives.reshape(-1)[: 2 * n_outputs * n_kept].reshape(-1, n_kept)
        work = work._replace(derivatives=derivatives, importance=work.importance[:n_kept])
        return Rows(rows.Z, sources, as_inputs(rows.Z, sources), strips, *known), work


def compared_scores(scores: list[np.ndarray], layout: Layout) -> np.ndarray:
    """Members' scores for some rows of the largest class, as (members, outputs, rows)."""
    codes = layout.codes[: layout.n_rows]
    rows = np.flatnonzero(codes == np.bincount(codes).argmax())
    return np.array([own[:, rows[:: 1 + len(rows) // _COMPARED_ROWS]] for own in scores], float)


def disagreement(compared: Any) -> float:
    """The share of a member's variance, in its `compared_scores`, that the members' mean lacks."""
    between, whole = compared.var(axis=0).mean(), compared.var(axis=2).mean()
    return min(_MOST_DISAGREEMENT, float(between / whole)) if whole > 0 else 0.0


@lru_cache(8)
def _random_tables(gentlest: float, steepest: float) -> tuple[np.ndarray, np.ndarray]:
    uniform, powers = np.random.default_rng(0).random((2, _TABLE_SIZE), np.float32)
    return uniform, (gentlest * (steepest / gentlest) ** powers.astype(float)).astype(np.float32)
