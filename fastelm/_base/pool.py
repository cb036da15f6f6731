"""The threads of one call. They end with it, so a fork or a long-lived host inherits none."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import Any, Generic, TypeVar

from .blas import active_callers, limit_worker_thread, single_threaded_blas
from .forking import no_fork
from .resources import default_threads, usable_cores

Result = TypeVar("Result")

# In floating-point operations a task. Below the first, a hand-over costs more than the task.
# Above the second, even one thread's work goes to a worker, so that the caller hears Ctrl-C.
SHORT_TASK = 2e6
LONG_TASK = 3e9
_INTERRUPT_GRACE_SECONDS = 0.5
_SHARE_DONE = "{desc:<12}{percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
_ROUNDS_DONE = "{desc:<12}round {n}, {elapsed}{postfix}"


class OutOfTime(Exception):
    """The pool's deadline has passed."""


class Pool:
    def __init__(self, n_jobs: int | None, progress: bool = False, inline: bool = False) -> None:
        """An `inline` pool starts no thread. It is for work inside a task, which has its own."""
        self.progress, self._inline = Progress(progress), inline
        self.deadline = math.inf  # by `time.perf_counter`. After it, no task is started
        self._automatic = n_jobs is None
        if n_jobs is None:
            self._size = default_threads()
        else:
            self._size = n_jobs if n_jobs > 0 else max(1, usable_cores() + 1 + n_jobs)
        self._workers: ThreadPoolExecutor | None = None
        self._stand_in: ThreadPoolExecutor | None = None
        self._abandoned: list[Future[Any]] = []

    @property
    def threads(self) -> int:
        """By default, callers that overlap in one process share its cores."""
        return max(1, self._size // max(1, active_callers())) if self._automatic else self._size

    def map(
        self,
        function: Callable[[Any], Result],
        items: Iterable[Any],
        flops: float,
        ahead: int = 0,
    ) -> Iterator[Result]:
        """Results in order, with few tasks, or `ahead`, in hand. `flops` is one task's cost.

        The caller is one of the threads, since waking it for each result can take as long as a
        task. It hands a long task to a stand-in, and waits.
        """
        threads, items = self.threads, map(self._in_time, items)
        if self._inline or flops < (SHORT_TASK if threads > 1 else LONG_TASK):
            yield from map(function, items)
            return
        if self._size > 1 and self._workers is None:
            self._workers = ThreadPoolExecutor(self._size - 1, "fastelm", limit_worker_thread)
        if flops >= LONG_TASK and self._stand_in is None:
            self._stand_in = ThreadPoolExecutor(1, "fastelm", limit_worker_thread)
        stand_in = self._stand_in if flops >= LONG_TASK else None
        window = ahead or (4 * threads if threads == self._size else threads)
        pending: deque[_Task[Result]] = deque()
        try:
            for item in items:
                pending.append(_Task(partial(function, item), self._workers))
                if len(pending) >= window:
                    yield _pop_result(pending, stand_in)
            while pending:
                yield _pop_result(pending, stand_in)
        finally:  # tasks are left only after an error or Ctrl-C
            self._abandoned += [task.future for task in pending if not task.future.cancel()]

    def _in_time(self, item: Any) -> Any:
        if time.perf_counter() > self.deadline:
            raise OutOfTime
        return item

    def close(self) -> None:
        self.progress.close()
        # A task deep in LAPACK can't be stopped. It is left to end by itself, on arrays that
        # nothing else uses.
        unfinished = self._abandoned and wait(self._abandoned, _INTERRUPT_GRACE_SECONDS).not_done
        for executor in filter(None, (self._workers, self._stand_in)):
            executor.shutdown(wait=not unfinished, cancel_futures=True)


class _Task(Generic[Result]):
    def __init__(self, call: Callable[[], Result], workers: ThreadPoolExecutor | None) -> None:
        self._call = call
        self.future: Future[Result] = workers.submit(call) if workers else Future()

    def take_back(self, stand_in: ThreadPoolExecutor | None) -> bool:
        """Run it now, unless it has been started. An error waits for its turn."""
        if not self.future.cancel():
            return False
        if stand_in:
            self.future = stand_in.submit(self._call)
            self.wait()
            return True
        self.future = Future()
        try:
            self.future.set_result(self._call())
        except Exception as error:
            self.future.set_exception(error)
        return True

    def wait(self) -> None:
        # On Windows a wait without a time limit can't be interrupted.
        while not self.future.done():
            with suppress(TimeoutError):
                self.future.exception(_INTERRUPT_GRACE_SECONDS)


def _pop_result(pending: deque[_Task[Result]], stand_in: ThreadPoolExecutor | None) -> Result:
    """If it is interrupted, the task stays in the queue."""
    while not pending[0].future.done():
        if not any(task.take_back(stand_in) for task in pending):
            pending[0].wait()
    return pending.popleft().future.result()


@contextmanager
def open_pool(n_jobs: int | None, progress: bool = False) -> Iterator[Pool]:
    with single_threaded_blas(), closing(Pool(n_jobs, progress)) as pool:
        yield pool


class Progress:
    def __init__(self, shown: bool) -> None:
        self._bar: Any = None
        if shown:
            with no_fork:
                from tqdm import tqdm

            class Bar(tqdm):
                monitor_interval = 0  # or tqdm leaves a thread behind

            Bar.set_lock(no_fork)  # tqdm's own would stay held in a forked child
            self._bar = Bar(total=1, desc="starting", bar_format=_SHARE_DONE, leave=False)

    def start(self, stage: str, total: float | None) -> None:
        """Without a `total`, it counts rounds."""
        if self._bar is not None:
            self._bar.set_description_str(stage, refresh=False)
            self._bar.set_postfix_str("", refresh=False)
            self._bar.bar_format = _ROUNDS_DONE if total is None else _SHARE_DONE
            self._bar.reset(math.inf if total is None else total)

    def advance(self, amount: float, loss: float | None = None) -> None:
        if self._bar is not None:
            if loss is not None:
                self._bar.set_postfix_str(f"held-out loss {loss:.5g}", refresh=False)
            self._bar.update(min(amount, (self._bar.total or math.inf) - self._bar.n))

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
