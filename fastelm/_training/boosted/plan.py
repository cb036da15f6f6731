"""The sizes of a fit's stages, which follow from its data, and the scratch that they need."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from fastelm.kernels._vectors import PIECE, aligned_empty
from fastelm.kernels.directions import LANES, MAX_TERMS
from fastelm.kernels.gates import RAMPS, SCRATCH_ROWS
from fastelm.kernels.rounds import Work
from fastelm.kernels.stages import STRIP, Stages
from .layout import Layout

RIDGE = 2.0  # in rows of the rarest class
ROUND_STAGES = 8
_SEARCHED_ROWS, _SEARCHED_SHARE, _FEWEST_SEARCHED = 8_192, 0.4, 64
_SEARCHED_OUTPUTS = 3  # with more outputs than this, each stage's gates serve a few of them
# The share of a Newton step that a stage takes. Fewer rows get less.
_RATE, _LEAST_RATE, _FULL_RATE_ROWS = 0.25, 0.15, 20_000
# With fewer rows, a fifth level of gates would gain nothing, and doubles a stage's time and size.
_FIVE_LEVEL_ROWS = 2_000
# Of over twice so many rows, a round learns from about this many. Each thread copies them, so they
# mustn't be wide. With a third fewer, average precision falls by 0.2 on large tables.
_KEPT_ROWS, _KEPT_WIDTH = 24_576, 160
# A stage takes about as long as this many operations in BLAS, for a row and for a searched row.
_ROW_FLOPS, _SEARCH_FLOPS, _GATE_FLOPS = 200, 2_000, 30_000


class Plan:
    def __init__(self, layout: Layout, n_outputs: int) -> None:
        n_rows = layout.n_rows
        self.n_gates = 31 if n_rows >= _FIVE_LEVEL_ROWS else 15
        self.rate = max(_LEAST_RATE, _RATE * min(1, n_rows / _FULL_RATE_ROWS) ** 0.5)
        self.n_searched = min(_SEARCHED_ROWS, max(_FEWEST_SEARCHED, int(_SEARCHED_SHARE * n_rows)))
        self.searched_outputs = min(n_outputs, _SEARCHED_OUTPUTS)
        is_thinned = n_rows > 2 * _KEPT_ROWS and layout.width <= _KEPT_WIDTH
        self.n_kept = _KEPT_ROWS if is_thinned else 0
        flops = n_outputs * n_rows * _ROW_FLOPS + self.n_searched * _SEARCH_FLOPS
        self.round_flops = ROUND_STAGES * (flops + self.n_gates * _GATE_FLOPS)
        self._shape, self._width = (n_outputs, len(layout.weight)), layout.Z.shape[1]
        self._idle: list[Work] = []

    def blank_stages(self) -> Stages:
        n_terms, n_outputs = ROUND_STAGES * self.n_gates * MAX_TERMS, self._shape[0]
        return Stages(
            bounds=np.zeros(ROUND_STAGES * self.n_gates + 1, np.int32),
            columns=np.empty(n_terms, np.int32),
            weights=np.empty(n_terms, np.float32),
            biases=np.empty((ROUND_STAGES, self.n_gates), np.float32),
            leaves=np.empty((ROUND_STAGES, n_outputs, self.n_gates + 1), np.float32),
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
            reach=aligned_empty(n_gates, STRIP),
            partial=aligned_empty(2 * n_outputs, n_leaves, PIECE),
            sums=np.empty((2 * n_outputs, n_gates + n_leaves)),
            gram=np.empty((n_leaves, n_leaves)),
        )


def cut(work: Work, n_rows: int) -> Work:
    """The same scratch, for fewer rows."""
    n_derivatives = len(work.derivatives)
    derivatives = work.derivatives.reshape(-1)[: n_derivatives * n_rows]
    return work._replace(
        derivatives=derivatives.reshape(n_derivatives, n_rows), importance=work.importance[:n_rows]
    )
