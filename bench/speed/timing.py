"""Time jobs in turn, and print their ratio beside its target."""

import time
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from bench.output import print_row

THREADS = (1, 2)
Job = Callable[[], Any]


def timed(job: Job, repeats: int = 1, threads: int | None = None) -> tuple[float, Any]:
    best = np.inf
    with threadpool_limits(threads) if threads else nullcontext():
        for _ in range(repeats):
            start = time.perf_counter()
            result = job()
            best = min(best, time.perf_counter() - start)
    return best, result


def in_turn(jobs: list[Job], repeats: int) -> list[tuple[float, Any]]:
    """Alternate the jobs, so that a slow spell of the machine falls on all of them."""
    rounds = [[timed(job) for job in jobs] for _ in range(repeats)]
    return [min(runs, key=lambda run: run[0]) for runs in zip(*rounds, strict=True)]


def report(
    work: str, peer: str, ours: float, theirs: float, target: float | None, *gmeans: float
) -> None:
    """A target below 1 is a ceiling on our time, as a multiple of the peer's: 0.5 is twice it."""
    ratio = theirs / ours
    if target is not None and target < 1:
        verdict = [f"{1 / ratio:.2f}× its time", f"at most {1 / target:g}×"]
    else:
        verdict = [f"{ratio:.2f}×", f"{target:g}×" if target else ""]
    verdict[1] += " MISSED" if target and ratio < target else ""
    scores = " / ".join(f"{gmean:.2f}" for gmean in gmeans)
    print_row(work, peer, _duration(ours), _duration(theirs), *verdict, scores)


def _duration(seconds: float) -> str:
    return f"{seconds * 1e6:.3g} µs" if seconds < 1e-3 else f"{seconds:.3g} s"
