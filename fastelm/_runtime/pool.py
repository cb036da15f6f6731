"""The threads of one call. They end with it, so a fork or a long-lived host inherits none."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Any, TypeVar

from fastelm._runtime.blas import active_callers, limit_worker_thread, single_threaded_blas
from fastelm._runtime.progress import Progress
from fastelm._runtime.resources import default_threads, usable_cores

Item = TypeVar("Item")
Result = TypeVar("Result")

# In floating-point operations a task. Below the first, a hand-over costs more than the task.
# Above the second, even one thread's work goes to a worker, so that the caller hears Ctrl-C.
_WORTH_A_THREAD = 2e6
_LONG_TASK = 3e9
_INTERRUPT_GRACE_SECONDS = 0.5


class Pool:
    def __init__(self, n_jobs: int | None, progress: Progress) -> None:
        self.progress = progress
        self._automatic = n_jobs is None
        if n_jobs is None:
            self._size = default_threads()
        else:
            self._size = n_jobs if n_jobs > 0 else max(1, usable_cores() + 1 + n_jobs)
        self._executor: ThreadPoolExecutor | None = None
        self._pending: deque[Future[Any]] = deque()

    @property
    def threads(self) -> int:
        """By default, callers that overlap in one process share its cores."""
        return max(1, self._size // max(1, active_callers())) if self._automatic else self._size

    def map(
        self, function: Callable[[Item], Result], items: Iterable[Item], flops: float
    ) -> Iterator[Result]:
        """Results in order, with few tasks ahead of the reader. `flops` is one task's cost."""
        threads = self.threads
        if flops < (_WORTH_A_THREAD if threads > 1 else _LONG_TASK):
            yield from map(function, items)
            return
        if self._executor is None:
            self._executor = ThreadPoolExecutor(self._size, "fastelm", limit_worker_thread)
        window = 4 * threads if threads == self._size else threads
        for item in items:
            if len(self._pending) >= window:
                yield self._next_result()
            self._pending.append(self._executor.submit(function, item))
        while self._pending:
            yield self._next_result()

    def _next_result(self) -> Any:
        result = self._pending[0].result()
        self._pending.popleft()
        return result

    def close(self) -> None:
        self.progress.close()
        if self._executor is not None:
            # Tasks are left only after an error or Ctrl-C. One that is deep in LAPACK can't be
            # stopped; it is left to end by itself, on arrays that nothing else uses.
            running = [task for task in self._pending if not task.cancel()]
            unfinished = wait(running, _INTERRUPT_GRACE_SECONDS).not_done
            self._executor.shutdown(wait=not unfinished, cancel_futures=True)


@contextmanager
def open_pool(n_jobs: int | None, progress: bool = False) -> Iterator[Pool]:
    with single_threaded_blas():
        pool = Pool(n_jobs, Progress(progress))
        try:
            yield pool
        finally:
            pool.close()
