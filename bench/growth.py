"""Held-out accuracy and time as the training rows grow, beside LightGBM.

python -m bench.growth [TASK ...] [--rows N ...] [--methods NAME ...] [--threads N ...]

LightGBM takes about a quarter of an hour on 3,000,000 payments.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score, roc_auc_score
from threadpoolctl import threadpool_limits

from bench.output import print_machine, print_row, print_table
from bench.suite import large_tasks, workloads
from bench.suite.methods import DEFAULT, OURS, fit_ours
from bench.suite.workloads import Table
from bench.tables.measuring import warm_up


def numeric(n_rows: int, part: int) -> Table:
    """The first rows of `large_task`, which has a million."""
    X, y = workloads.large_task()[part]
    return pd.DataFrame(X[:n_rows]).add_prefix("x"), y[:n_rows]


def mixed(n_rows: int, part: int) -> Table:
    X, y = workloads.mixed_table(n_rows, abs(part))
    return X.astype(dict.fromkeys(workloads.MIXED_LEVELS, "category")), y


TASKS = {own.__name__: own for own in (large_tasks.payments, large_tasks.bumps, numeric, mixed)}


def _fit_ours(
    name: str, max_rows: int | None, X: pd.DataFrame, y: np.ndarray, threads: int
) -> Callable[..., np.ndarray]:
    model = fit_ours(name, X, y, n_jobs=threads, max_rows=max_rows)
    return partial(model.decision_function, n_jobs=threads)


def print_growth(task: str, arguments: argparse.Namespace) -> None:
    new_X, new_y = TASKS[task](large_tasks.TEST_ROWS, -1)
    header = ["Classifier", "Rows", "Threads", "Average precision", "ROC AUC", "Fit", "Predict"]
    print_table(f"{task.title()}, scored on {len(new_y):,} held-out rows", header)
    for n_rows in arguments.rows:
        X, y = TASKS[task](n_rows, 0)
        for method, threads in product(arguments.methods, arguments.threads):
            ours = partial(_fit_ours, method, arguments.max_rows)
            with threadpool_limits(threads):
                start = time.perf_counter()
                score = (ours if method in OURS else large_tasks.fit_lightgbm)(X, y, threads)
                fitted = time.perf_counter()
                scores = score(new_X)
                times = f"{fitted - start:.1f} s", f"{time.perf_counter() - fitted:.1f} s"
            found = (100 * own(new_y, scores) for own in (average_precision_score, roc_auc_score))
            print_row(method, f"{len(y):,}", threads, *(f"{own:.2f}" for own in found), *times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add, methods = parser.add_argument, [*OURS, "LightGBM"]
    add("tasks", nargs="*", choices=[*TASKS, []], help="default: all")
    add("--rows", nargs="+", type=int, default=[300_000, 1_000_000], help="to train on")
    add("--methods", nargs="+", choices=methods, default=[DEFAULT, "LightGBM"])
    add("--max-rows", type=int, help="fastelm's max_rows")
    add("--threads", nargs="+", type=int, default=[1], help="for each fit (default: 1)")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    warm_up(arguments.methods, 1)
    print_machine("pandas", "lightgbm")
    for task in arguments.tasks or TASKS:
        print_growth(task, arguments)


if __name__ == "__main__":
    main()
