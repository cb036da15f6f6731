"""One member of a boosted ensemble, which grows by a stage at a time."""

from typing import NamedTuple

import numpy as np

from fastelm._fitted.boosted import Stages
from fastelm.kernels._lanes import LANES, aligned_zeros
from fastelm.kernels.directions import MAX_TERMS
from fastelm.kernels.gates import SCRATCH_ROWS, choose_ramps, project_rows, write_gates
from fastelm.kernels.gradients import differentiate, sample_rows
from fastelm.kernels.sigmoid import sigmoid
from fastelm.kernels.stages import add_stages, solve_leaves, sum_over_leaves
from .directions import Directions, Inputs
from .layout import Layout

_TRIES = 3  # random ramps for each gate and direction
_STEEPNESS = 0.5, 30.0  # from nearly linear to nearly a step, for each standard deviation
_RANDOM_TABLE = 4  # stages' worth of random numbers, from which each stage takes a window
_WARM_ROUNDS = 4  # over which the rate rises: a weak signal is used up early, and wants small steps
_MOST_MOVE = 1.0  # in log odds for a stage: a lone rare row would otherwise get a huge step
_SEARCHED_OUTPUTS = 3  # with more classes than this, each stage's gates serve a few of them


class Plan(NamedTuple):
    depth: int
    rate: float
    ridge: float
    search_rows: int


class Member:
    """It learns from the rows in the mask `trains`, and keeps a score for every row."""

    def __init__(
        self,
        layout: Layout,
        inputs: Inputs,
        trains: np.ndarray,
        links: np.ndarray,
        plan: Plan,
        rng: np.random.Generator,
    ) -> None:
        self._layout, self._plan, self._rng = layout, plan, rng
        self._directions, self._trains = Directions(inputs), trains
        used = trains.reshape(-1, LANES).any(axis=1)
        self._strips = np.flatnonzero(used).astype(np.int32) * np.int32(LANES)
        self.links, self.scores = links, aligned_zeros(len(links), len(trains))
        np.matmul(links, layout.inputs, out=self.scores)
        self.rounds: list[Stages] = []
        size = _RANDOM_TABLE * 2**plan.depth * _TRIES * LANES
        self._picks = rng.random(size, np.float32)
        self._steepness = np.exp(rng.uniform(*np.log(_STEEPNESS), size)).astype(np.float32)

    def grow(self, n_stages: int) -> None:
        """Add a round of stages."""
        n_outputs, n_gates = len(self.scores), 2**self._plan.depth - 1
        weight = self._layout.weight * self._trains
        work = _Scratch(n_outputs, len(weight), n_gates, self._plan.search_rows)
        bounds = np.zeros(n_stages * n_gates + 1, np.int32)
        columns = np.empty(len(bounds) * MAX_TERMS, np.int32)
        weights, biases = (
            np.empty(len(columns), np.float32),
            np.empty((n_stages, n_gates), np.float32),
        )
        leaves = np.empty((n_stages, n_outputs, n_gates + 1), np.float32)
        inputs, (_, rate, ridge, _) = self._layout.inputs, self._plan
        rate *= min(1, (len(self.rounds) + 1) / _WARM_ROUNDS)
        for stage in range(n_stages):
            probabilities = _probabilities(self.scores, work.probabilities)
            differentiate(
                probabilities, self._layout.codes, weight, work.derivatives, work.importance
            )
            self._choose_gates(work)
            gates, own = (bounds[stage * n_gates :], columns, weights), slice(stage, stage + 1)
            write_gates(work.lanes, work.ramps, *self._directions.terms, *gates, biases[stage])
            sum_over_leaves(
                inputs,
                self._strips,
                *gates,
                biases[stage],
                work.derivatives,
                work.reach,
                *work.sums,
            )
            solve_leaves(work.sums[1], ridge, rate, _MOST_MOVE, work.gram, leaves[stage])
            add_stages(inputs, *gates, biases[own], leaves[own], work.reach, self.scores)
        terms = columns[: bounds[-1]].copy(), weights[: bounds[-1]].copy()
        self.rounds.append(Stages(bounds, *terms, biases, leaves))

    def _choose_gates(self, work: "_Scratch") -> None:
        rng, directions = self._rng, self._directions
        scale = self._plan.search_rows / max(float(work.importance.sum()), 1e-20)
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
        choose_ramps(
            values, work.sampled, picks, steepness, self._plan.ridge, *work.search, *chosen
        )
        directions.credit(*chosen)

    def loss(self, rows: np.ndarray) -> float:
        """The weighted cross-entropy of these rows, summed."""
        scores, codes = self.scores[:, rows], self._layout.codes[rows]
        if len(scores) == 1:
            against = np.where(codes == 1, -scores[0], scores[0])
            losses = np.maximum(against, 0) + np.log1p(np.exp(-np.abs(against)))
        else:
            scores -= scores.max(axis=0)
            losses = np.log(np.exp(scores).sum(axis=0)) - scores[codes, np.arange(len(rows))]
        return float((losses * self._layout.weight[rows]).sum(dtype=np.float64))


def _probabilities(scores: np.ndarray, out: np.ndarray) -> np.ndarray:
    if len(scores) == 1:
        out[:] = scores
        return sigmoid(out)
    np.exp(np.subtract(scores, scores.max(axis=0), out=out), out=out)
    return np.divide(out, out.sum(axis=0), out=out)


class _Scratch:
    """What a round's kernels write to. It lasts a round, so idle members hold none."""

    def __init__(self, n_outputs: int, n_rows: int, n_gates: int, search_rows: int) -> None:
        n_leaves, room = n_gates + 1, search_rows + 2
        self.probabilities = aligned_zeros(n_outputs, n_rows)
        self.derivatives, self.importance = (
            aligned_zeros(2 * n_outputs, n_rows),
            aligned_zeros(n_rows),
        )
        self.outputs = np.arange(min(n_outputs, _SEARCHED_OUTPUTS), dtype=np.int32)
        self.rows, self.sampled = (
            np.empty(room, np.int32),
            aligned_zeros(2 * len(self.outputs), room),
        )
        self.values = aligned_zeros(room, LANES)
        order, spans = np.empty((2, room), np.int32), np.empty((2 * n_leaves, 2), np.int32)
        self.search = order, spans, aligned_zeros(SCRATCH_ROWS, LANES)
        self.lanes, self.ramps = np.empty(n_gates, np.int32), aligned_zeros(n_gates, 3)
        self.reach, self.gram = aligned_zeros(2 * n_leaves, LANES), np.empty((n_leaves, n_leaves))
        partial = aligned_zeros(2 * n_outputs, n_leaves, LANES)
        self.sums = partial, np.empty((2 * n_outputs, n_gates + n_leaves))
