"""Hold BLAS to one thread while we work, and leave it as it was found.

One thread makes results independent of `n_jobs`, and leaves the cores to our own pool.
OpenBLAS's setting is process-wide, so overlapping callers share one counted limit: the first
in saves the setting, and the last out restores it.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

_Settings = list[tuple[Any, int]]

_lock = threading.RLock()
_callers: list[object] = []
_saved: _Settings = []


@cache
def _libraries(per_thread: bool) -> list[Any]:
    return [
        library
        for library in ThreadpoolController().select(user_api="blas").lib_controllers
        if per_thread
        == (library.internal_api == "mkl" or getattr(library, "threading_layer", "") == "openmp")
    ]


def _set(library: Any, threads: int) -> None:
    # From threadpoolctl 3.8 the public setter does nothing unless the calling thread "owns" the
    # library, and claims it for good if nobody does. Neither suits a limit that threads share.
    getattr(library, "_real_set_num_threads", library.set_num_threads)(threads)


def _limit(libraries: list[Any], saved: _Settings) -> None:
    for library in libraries:
        if (threads := library.get_num_threads()) not in (1, None):
            saved.append((library, threads))
            _set(library, 1)


def _restore(saved: _Settings) -> None:
    while saved:
        _set(*saved[-1])
        saved.pop()


def limit_worker_thread() -> None:
    """For the builds whose setting belongs to each thread."""
    _limit(_libraries(per_thread=True), [])


def active_callers() -> int:
    return len(_callers)


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    caller = object()
    own: _Settings = []
    try:
        with _lock:
            _callers.append(caller)
            _limit(_libraries(per_thread=False), _saved)
            _limit(_libraries(per_thread=True), own)
        yield
    finally:
        with _lock:
            _restore(own)
            if caller in _callers:
                _callers.remove(caller)
            if not _callers:
                _restore(_saved)


def _forget_parents_callers() -> None:
    _lock._at_fork_reinit()  # type: ignore[attr-defined]
    _callers.clear()
    _restore(_saved)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_forget_parents_callers
    )
