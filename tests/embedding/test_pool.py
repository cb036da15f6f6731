"""The pool, whose caller runs some of the tasks."""

import threading
import time

import pytest

from fastelm._base.pool import LONG_TASK, open_pool


@pytest.mark.parametrize("flops", [LONG_TASK / 2, LONG_TASK])
@pytest.mark.parametrize("n_jobs", [1, 2, 3])
def test_each_task_runs_once_on_no_more_threads_than_asked(n_jobs, flops):
    ran = []

    def task(item):
        time.sleep(0.001 * (item % 3))
        ran.append((item, threading.get_ident()))
        return -item

    with open_pool(n_jobs) as pool:
        assert list(pool.map(task, range(40), flops)) == [-item for item in range(40)]
    items, threads = zip(*ran, strict=True)
    assert sorted(items) == list(range(40))
    assert len(set(threads)) <= n_jobs
    assert (threading.get_ident() in threads) == (flops < LONG_TASK)


def test_the_first_error_in_order_is_raised_whichever_comes_sooner():
    def task(item):
        time.sleep(0.05 * (item == 0))
        raise ValueError(f"block {item}")

    with open_pool(2) as pool, pytest.raises(ValueError, match="block 0"):
        list(pool.map(task, range(4), LONG_TASK / 2))


def test_short_tasks_that_feed_long_ones_share_the_same_threads():
    free = threading.Semaphore(2)

    def task(item):
        assert free.acquire(blocking=False)
        time.sleep(0.003)
        free.release()
        return item

    with open_pool(2) as pool:
        fed = pool.map(task, range(20), LONG_TASK / 2)
        assert list(pool.map(task, fed, LONG_TASK)) == list(range(20))
