"""How much work one candidate model may take, as `effort` and `time_limit` set it.

A whole candidate is an effort of 1. It grows in steps, such as rounds of boosting, and can stop
after any. The effort that it has then spent tells the number of steps, so a fit that the clock
stopped can be repeated without one.
"""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count

from fastelm._base.pool import OutOfTime, Pool

_HALF_STEPS = 10  # make an effort of 0.5. No number of steps reaches 1.
_FIRST_STEP_MARGIN = 2  # another candidate's first step may take this many times the first one's


class Budget:
    def __init__(self, effort: float = 1, deadline: float = math.inf) -> None:
        """`deadline` is a reading of `time.perf_counter`. The first step is always taken."""
        self.effort, self.deadline = effort, deadline
        self._most_steps, self._n_steps, self._is_cut = _steps(round(effort, 9)), 1, False
        self._first_step_seconds = math.inf
        self.start()

    def start(self, kept_back: float = 0) -> None:
        """The first step starts now, and the steps are to end `kept_back` seconds early."""
        self._started, self._end = time.perf_counter(), self.deadline - kept_back

    def rest(self, spent: float, kept_back: float) -> "Budget | None":
        """For a further candidate, unless there is no time for its first step."""
        rest = Budget(self.effort - spent, self.deadline - kept_back)
        is_late = rest._started + _FIRST_STEP_MARGIN * self._first_step_seconds > rest.deadline
        return None if is_late else rest

    def allows_step(self) -> bool:
        """Ask before each further step. One refusal is final."""
        now = time.perf_counter()
        self._first_step_seconds = min(self._first_step_seconds, now - self._started)
        self._is_cut = self._is_cut or self._n_steps >= self._most_steps or now > self._end
        self._n_steps += not self._is_cut
        return not self._is_cut

    @contextmanager
    def interrupting(self, pool: Pool) -> Iterator[None]:
        """Let the deadline end a long step by `OutOfTime`. The step then counts as refused."""
        pool.deadline = self._end
        try:
            yield
        except OutOfTime:
            self._n_steps, self._is_cut = self._n_steps - 1, True
            raise
        finally:
            pool.deadline = math.inf

    @property
    def spent(self) -> float:
        """The effort that allows the same steps, in as few digits as will do."""
        if not self._is_cut:
            return 1.0
        efforts = (round(self._n_steps / (self._n_steps + _HALF_STEPS), n) for n in count(2))
        return next(effort for effort in efforts if _steps(effort) == self._n_steps)


def _steps(effort: float) -> float:
    return round(_HALF_STEPS * effort / (1 - effort)) if effort < 1 else math.inf
