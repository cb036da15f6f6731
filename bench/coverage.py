"""How often the 95% intervals hold new rows' rates, on tables whose categories are scored.

python -m bench.coverage [--seeds N] [--method NAME]
"""

import argparse
import warnings
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from bench.output import print_machine, print_row, print_table
from bench.suite.methods import add_method_option, fit_ours

NEW_ROWS = 40_000
RATES = "recall", "precision", "false_positive_rate", "flag_rate"
GOALS = dict(flag_rate=0.05), dict(flag_rate=0.1), dict(recall=0.6)


class Task(NamedTuple):
    n_rows: int
    categories: dict[int, float]  # by number of levels, the deviation of their log odds
    slope: float | None  # of one normal column, if there is one


TASKS = {
    "Noise, 30 levels": Task(3000, {30: 0}, None),
    "Noise, 300 levels": Task(3000, {300: 0}, 0),
    "Noise ids beside a weak number": Task(4000, {60: 0, 1500: 0}, 0.4),
    "Signal, 30 levels": Task(3000, {30: 0.7}, None),
    "Weak signal, 500 levels": Task(5000, {500: 0.5}, 0.5),
    "Signal, 200 and 40 levels": Task(5000, {200: 1, 40: 0.3}, 1),
    "Strong signal, 20,000 rows": Task(20_000, {2000: 1.5, 100: 1}, 1),
}


def draw(task: Task, rng: np.random.Generator) -> tuple[pd.DataFrame, np.ndarray]:
    """Training rows and then new ones, with their true chances."""
    size, X = task.n_rows + NEW_ROWS, pd.DataFrame()
    log_odds = np.full(size, -3.3)
    for n_levels, deviation in task.categories.items():
        X[f"c{n_levels}"] = pd.Categorical(levels := rng.integers(n_levels, size=size))
        log_odds += rng.normal(0, deviation, n_levels)[levels]
    if task.slope is not None:
        X["x"] = rng.normal(size=size)
        log_odds += task.slope * X["x"].to_numpy()
    return X, expit(log_odds)


def covered(task: Task, seed: int, method: str) -> Iterator[list[bool]]:
    """For each goal that isn't refused, whether each rate's interval holds the new rows' rate."""
    (X, chances), n = draw(task, rng := np.random.default_rng(seed)), task.n_rows
    model = fit_ours(method, X[:n], rng.random(n) < chances[:n], seed)
    margins, chances, row = model.decision_function(X[n:]), chances[n:], X[:1]
    for goal in GOALS:
        try:
            moved = model.at_operating_point(**goal)
        except ValueError:
            continue
        is_flagged = margins > model.decision_function(row) - moved.decision_function(row)
        hits, n_flagged = chances @ is_flagged, is_flagged.sum()
        totals = chances.sum(), max(1, n_flagged), NEW_ROWS - chances.sum(), NEW_ROWS
        rates = np.divide([hits, hits, n_flagged - hits, n_flagged], totals)
        low, high = np.array([moved.report.intervals[name] for name in RATES]).T
        yield ((low <= rates) & (rates <= high)).tolist()


def print_shares(name: str, rows: list[list[bool]]) -> None:
    print_row(name, *(f"{share:.1%}" for share in [*np.mean(rows, axis=0), np.mean(rows)]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=40)
    add_method_option(parser)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    print_machine()
    print_table(f"Intervals that cover, in {arguments.seeds} fits", ["Task", *RATES, "All"])
    every: list[list[bool]] = []
    for name, task in TASKS.items():
        own = [row for s in range(arguments.seeds) for row in covered(task, s, arguments.method)]
        print_shares(name, own)
        every += own
    print_shares("**All**", every)


if __name__ == "__main__":
    main()
