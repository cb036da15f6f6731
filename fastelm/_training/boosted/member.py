"""One member of a boosted ensemble, which grows by a stage at a time."""

import numpy as np

from fastelm._data.splits import TRAIN, VALIDATE
from fastelm._fitted.boosted import Stages
from fastelm.kernels._lanes import LANES, aligned_zeros
from fastelm.kernels.directions import MAX_TERMS
from fastelm.kernels.gates import SCRATCH_ROWS, choose_ramps, project_rows, write_gates
from fastelm.kernels.gradients import sample_rows
from fastelm.kernels.stages import add_stages, solve_leaves, sum_over_leaves
from .directions import Directions, Inputs
from .layout import Layout
from .losses import Slopes, StageLoss

RIDGE = 2.0  # in rows of the rarest class
_GATES = 31  # a tree of five levels
_TRIES = 3  # random ramps for each gate and direction
_STEEPNESS = 0.5, 30.0  # from nearly linear to nearly a step, for each standard deviation
_RANDOM_TABLE = 4  # stages' worth of random numbers, from which each stage takes a window
_SEARCHED_ROWS, _SEARCHED_SHARE, _FEWEST_SEARCHED = 8_192, 0.4, 64
_SEARCHED_OUTPUTS = 3  # with more outputs than this, each stage's gates serve a few of them
# The share of a Newton step that a stage takes. Fewer rows get less.
_RATE, _LEAST_RATE, _FULL_RATE_ROWS = 0.25, 0.15, 20_000
_WARM_ROUNDS = 4  # over which the rate rises: a weak signal is used up early, and wants small steps
# A stage takes about as long as this many operations in BLAS, for a row and for a searched row.
_ROW_FLOPS, _SEARCH_FLOPS = 400, 4_000


class Member:
    """It learns from the rows whose `role` is TRAIN, and keeps a score for every row."""

    def __init__(
        self,
        layout: Layout,
        loss: StageLoss,
        inputs: Inputs,
        role: np.ndarray,
        links: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        self._layout, self._loss, self._role, self._rng = layout, loss, role, rng
        self._directions = Directions(inputs)
        used = (role == TRAIN).reshape(-1, LANES).any(axis=1)
        self._strips = np.flatnonzero(used).astype(np.int32) * np.int32(LANES)
        self._rate = max(_LEAST_RATE, _RATE * min(1, layout.n_rows / _FULL_RATE_ROWS) ** 0.5)
        searched = int(_SEARCHED_SHARE * layout.n_rows)
        self._searched = min(_SEARCHED_ROWS, max(_FEWEST_SEARCHED, searched))
        self.stage_flops = len(links) * len(role) * _ROW_FLOPS + self._searched * _SEARCH_FLOPS
        self.links, self.scores = links, aligned_zeros(len(links), len(role))
        np.matmul(links, layout.inputs, out=self.scores)
        self.rounds: list[Stages] = []
        size = _RANDOM_TABLE * (_GATES + 1) * _TRIES * LANES
        self._picks = rng.random(size, np.float32)
        low, high = np.log(_STEEPNESS)
        self._steepness = np.exp(rng.uniform(low, high, size)).astype(np.float32)

    def grow(self, n_stages: int) -> None:
        """Add a round of stages."""
        layout, n_outputs = self._layout, len(self.scores)
        weight = layout.weight * (self._role == TRAIN)
        work = _Scratch(n_outputs, len(weight), self._searched)
        bounds = np.zeros(n_stages * _GATES + 1, np.int32)
        columns = np.empty(len(bounds) * MAX_TERMS, np.int32)
        weights = np.empty(len(columns), np.float32)
        biases = np.empty((n_stages, _GATES), np.float32)
        leaves = np.empty((n_stages, n_outputs, _GATES + 1), np.float32)
        rate = self._rate * min(1, (len(self.rounds) + 1) / _WARM_ROUNDS)
        for stage in range(n_stages):
            self._loss.differentiate(self.scores, weight, work.slopes)
            if stage == 0 and len(layout.targets):
                pulls = layout.inputs @ work.derivatives[:n_outputs].T
                self._directions.hint((pulls**2).max(axis=1) / weight.sum())
            searched = self._choose_gates(work)
            terms, own = (bounds[stage * _GATES :], columns, weights), slice(stage, stage + 1)
            gates = *terms, biases[stage]
            write_gates(work.lanes, work.ramps, *self._directions.terms, *gates)
            sum_over_leaves(layout.inputs, self._strips, *gates, work.derivatives, *work.summing)
            self._loss.damp(work.sums, searched, work.slopes, weight)
            solve_leaves(work.sums, RIDGE, rate, self._loss.most_move, work.gram, leaves[stage])
            add_stages(layout.inputs, *terms, biases[own], leaves[own], work.reach, self.scores)
        used = slice(bounds[-1])
        self.rounds.append(
            Stages(bounds, columns[used].copy(), weights[used].copy(), biases, leaves)
        )

    def _choose_gates(self, work: "_Scratch") -> np.ndarray:
        """Returns the outputs that they were chosen for."""
        rng, directions = self._rng, self._directions
        scale = self._searched / max(float(work.importance.sum()), 1e-20)
        offset, *windows = rng.random(3)
        outputs = work.outputs
        if len(self.scores) > len(outputs):
            outputs = rng.permutation(len(self.scores))[: len(outputs)].astype(np.int32)
        count = sample_rows(
            work.importance, scale, offset, work.derivatives, outputs, work.rows, work.sampled
        )
        directions.draw(rng)
        values = work.values[:count]
        project_rows(
            self._layout.Z, self._layout.sources[work.rows[:count]], *directions.terms, values
        )
        size = len(work.lanes) * _TRIES * LANES
        picks, steepness = (
            table[int(window * (len(table) - size)) :][:size].reshape(-1, _TRIES, LANES)
            for table, window in zip((self._picks, self._steepness), windows, strict=True)
        )
        chosen = work.lanes, work.ramps
        choose_ramps(values, work.sampled, picks, steepness, RIDGE, *work.search, *chosen)
        directions.credit(*chosen)
        return outputs

    def loss(self) -> float:
        """The weighted loss of its validation rows, summed."""
        rows = np.flatnonzero(self._role == VALIDATE)
        losses = self._loss.of_rows(self.scores, rows)
        return float((losses * self._layout.weight[rows]).sum(dtype=np.float64))


class _Scratch:
    """What a round's kernels write to. It lasts a round, so idle members hold none."""

    def __init__(self, n_outputs: int, n_rows: int, searched: int) -> None:
        n_leaves, room = _GATES + 1, searched + 2
        self.derivatives = aligned_zeros(2 * n_outputs, n_rows)
        self.importance = aligned_zeros(n_rows)
        self.slopes = Slopes(self.derivatives, self.importance, aligned_zeros(n_outputs, n_rows))
        self.outputs = np.arange(min(n_outputs, _SEARCHED_OUTPUTS), dtype=np.int32)
        self.rows, self.values = np.empty(room, np.int32), aligned_zeros(room, LANES)
        self.sampled = aligned_zeros(2 * len(self.outputs), room)
        order, spans = np.empty((2, room), np.int32), np.empty((2 * n_leaves, 2), np.int32)
        self.search = order, spans, aligned_zeros(SCRATCH_ROWS, LANES)
        self.lanes, self.ramps = np.empty(_GATES, np.int32), aligned_zeros(_GATES, 3)
        self.reach, self.gram = aligned_zeros(2 * n_leaves, LANES), np.empty((n_leaves, n_leaves))
        self.sums = np.empty((2 * n_outputs, _GATES + n_leaves))
        self.summing = self.reach, aligned_zeros(2 * n_outputs, n_leaves, LANES), self.sums
