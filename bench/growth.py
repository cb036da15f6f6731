"""Held-out accuracy as the training rows grow, on a numeric task and on a table with many levels.

python -m bench.growth [TASK ...] [--rows N ...] [--methods NAME ...] [--max-rows N]
"""

import argparse
import warnings
from collections.abc import Callable
from functools import partial

import pandas as pd
from threadpoolctl import threadpool_limits

from bench.measures import TITLES
from bench.output import print_machine, print_row, print_table
from bench.suite import workloads
from bench.suite.methods import DEFAULT, OURS
from bench.suite.workloads import Table
from bench.tables.classifiers import CLASSIFIERS
from bench.tables.measuring import measure_split, warm_up

# The same rows are made whatever --rows asks for, so that runs compare. A fit gets the first ones.
TRAINING_ROWS, TEST_ROWS = 1_000_000, 200_000


def numeric() -> tuple[Table, Table]:
    train, test = ((pd.DataFrame(X).add_prefix("x"), y) for X, y in workloads.large_task())
    return train, test


def mixed() -> tuple[Table, Table]:
    return workloads.mixed_table(TRAINING_ROWS), workloads.mixed_table(TEST_ROWS, seed=1)


TASKS: dict[str, tuple[str, Callable[[], tuple[Table, Table]]]] = {
    "numeric": ("The large task", numeric),
    "mixed": (f"A table with up to {max(workloads.MIXED_LEVELS.values()):,} levels", mixed),
}


def print_growth(task: str, arguments: argparse.Namespace) -> None:
    title, make = TASKS[task]
    (X, y), test = make()
    header = ["Classifier", "Training rows", *TITLES.values(), "Fit"]
    print_table(f"{title}, scored on {len(test[1]):,} held-out rows", header)
    for method in arguments.methods:
        fit = CLASSIFIERS[method]
        if method in OURS and arguments.max_rows is not None:
            fit = partial(fit, max_rows=arguments.max_rows)
        for n_rows in arguments.rows:
            with threadpool_limits(arguments.threads):
                result = measure_split(fit, (X.iloc[:n_rows], y[:n_rows]), test, arguments.threads)
            scores = (f"{result[measure]:.2f}" for measure in TITLES)
            print_row(method, f"{n_rows:,}", *scores, f"{result['fit_seconds']:.1f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("tasks", nargs="*", choices=[*TASKS, []], help="default: both")
    add(
        "--rows", nargs="+", type=int, default=[100_000, 300_000, TRAINING_ROWS], help="to train on"
    )
    add("--methods", nargs="+", choices=CLASSIFIERS, default=[DEFAULT], help="as in bench.tables")
    add("--max-rows", type=int, help="fastelm's max_rows")
    add("--threads", type=int, default=1, help="for each fit and prediction (default: 1)")
    arguments = parser.parse_args()
    if not all(0 < n_rows <= TRAINING_ROWS for n_rows in arguments.rows):
        parser.error(f"--rows must be from 1 to {TRAINING_ROWS}.")
    warnings.simplefilter("ignore")
    warm_up(arguments.methods, arguments.threads)
    print_machine("pandas")
    for task in arguments.tasks or TASKS:
        print_growth(task, arguments)


if __name__ == "__main__":
    main()
