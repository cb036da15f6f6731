"""Time and traffic on two local Dask workers, beside lightgbm.dask and two threads. Linux only.

python -m bench.cluster [--rows N ...] [--partitions N] [--trees N]

It counts every byte on the loopback interface, so nothing else should be using it.
"""

import argparse
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from unittest.mock import patch

import dask.dataframe as dd
import numpy as np
import psutil
from dask.utils import key_split
from distributed import Client, LocalCluster, get_task_stream, wait
from sklearn.metrics import average_precision_score

import fastelm
from bench.output import print_machine, print_row, print_table
from bench.suite import large_tasks
from fastelm._training.boosted.rules import RuleMember
from fastelm.kernels import warm_up


def _mark() -> np.ndarray:
    """Seconds, and megabytes moved."""
    moved = psutil.net_io_counters(pernic=True)["lo"].bytes_sent
    return np.array([time.perf_counter(), moved / 1e6])


@contextmanager
def _marking_rounds() -> Iterator[list[np.ndarray]]:
    marks, learn = [], RuleMember.learn

    def mark_and_learn(*arguments: Any) -> Any:
        marks.append(_mark())
        return learn(*arguments)

    with patch.object(RuleMember, "learn", mark_and_learn):
        yield marks


def _on_workers(X: Any, y: np.ndarray, n_partitions: int) -> tuple[Any, Any]:
    table = dd.from_pandas(X.assign(y=y), npartitions=n_partitions).persist()
    wait(table)
    return table.drop(columns="y"), table["y"]


def _ours(X: Any, y: Any, **options: Any) -> Callable[..., np.ndarray]:
    return fastelm.fit(X, y, random_state=0, **options).decision_function


def _lightgbm(n_trees: int, encode: Any, X: Any, y: Any) -> Callable[..., np.ndarray]:
    """It can't stop early on Dask. Its time and traffic leave the encoding out."""
    from lightgbm.dask import DaskLGBMClassifier

    model = DaskLGBMClassifier(n_estimators=n_trees, **large_tasks.LIGHTGBM).fit(X, y).to_local()
    return lambda new: model.predict_proba(encode(new))[:, 1]


def print_fit(name: str, fit: Callable[..., Any], X: Any, y: Any, test: Any) -> None:
    with _marking_rounds() as marks:
        start, score = _mark(), fit(X, y)
        seconds, moved = _mark() - start
    precision = 100 * average_precision_score(test[1], score(test[0]))
    rounds = "{} of {:.2f} s and {:.1f} MB"
    rounds = rounds.format(len(marks), *np.median(np.diff(marks, axis=0), axis=0)) if marks else ""
    print_row(name, f"{precision:.2f}", f"{seconds:.1f} s", f"{moved:,.0f} MB", rounds)


def print_tasks(tasks: list[dict[str, Any]]) -> None:
    seconds = defaultdict(list)
    for task in tasks:
        spans = (own for own in task["startstops"] if own["action"] == "compute")
        seconds[key_split(task["key"])].append(sum(own["stop"] - own["start"] for own in spans))
    rows = (
        [name, len(own), f"{sum(own):.1f} s"] for name, own in seconds.items() if sum(own) > 0.1
    )
    print_table("fastelm's work on the workers", ["Task", "Count", "Time"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", type=int, default=[3_000_000], help="of payments")
    parser.add_argument("--partitions", type=int, default=8)
    parser.add_argument("--trees", type=int, default=2000, help="LightGBM's; 0 leaves it out")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    warm_up()
    print_machine("dask", "lightgbm")
    test = large_tasks.payments(large_tasks.TEST_ROWS, -1)
    settings = dict(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    for n_rows in arguments.rows:
        X, y = large_tasks.payments(n_rows)
        title = f"{n_rows:,} payments, of {X.memory_usage().sum() / 1e6:,.0f} MB"
        print_table(title, ["Fit", "Average precision", "Time", "Moved", "Rounds"])
        print_fit("fastelm, two threads", partial(_ours, n_jobs=2), X, y, test)
        with LocalCluster(**settings) as cluster, Client(cluster) as client:
            client.run(warm_up)
            lazy = _on_workers(X, y, arguments.partitions)
            with get_task_stream() as stream:
                print_fit("fastelm, two workers", _ours, *lazy, test)
            if arguments.trees:
                encoded, encode = large_tasks.with_target_means(X, y)
                lazy = _on_workers(encoded, y, arguments.partitions)
                client.rebalance()  # LightGBM's workers each keep the rows that they have
                fit = partial(_lightgbm, arguments.trees, encode)
                print_fit(f"lightgbm.dask, {arguments.trees:,} trees", fit, *lazy, test)
        print_tasks(stream.data)


if __name__ == "__main__":
    main()
