"""What comparing each batch with training costs, and whether it is silent on held-out real rows.

python -m bench.checks [--adbench FOLDER] [--tables NAME ...]
"""

import argparse
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import fastelm
from bench.output import print_machine, print_row, print_table
from bench.suite import real_tables
from fastelm._api.inspection import fitted_parts
from fastelm._data.tables import as_features

BATCH_ROWS = 10, 100, 1_000, None  # the last is all the held-out rows
MOST_BATCHES = 200
LEAST_SECONDS, LEAST_PAIRS = 1.5, 41  # for each ratio


def time_ratio(first: Callable[[], Any], second: Callable[[], Any]) -> float:
    """The median over pairs of calls, whose order alternates."""
    ratios: list[float] = []
    end = time.perf_counter() + LEAST_SECONDS
    while len(ratios) < LEAST_PAIRS or time.perf_counter() < end:
        seconds = {}
        for call in (first, second) if len(ratios) % 2 else (second, first):
            start = time.perf_counter()
            call()
            seconds[call] = time.perf_counter() - start
        ratios.append(seconds[first] / seconds[second])
    return float(np.median(ratios))


def added_time(model: fastelm.Model, X: Any) -> float:
    predictor, head, *_ = fitted_parts(model)[0]
    checked = partial(predictor.apply, head.predictions, 1, X)
    return (
        time_ratio(checked, lambda: predictor.collect(head.predictions, 1, as_features(X), None))
        - 1
    )


def warns(model: fastelm.Model, X: Any) -> bool:
    with warnings.catch_warnings(record=True, action="always") as caught:
        model.predict(X)
    return bool(caught)


def measure(name: str, folder: Path | None) -> tuple[np.ndarray, np.ndarray]:
    """For each batch size: the batches that warned and those tried, and the share of time added."""
    X, y = real_tables.load(name, folder)
    counts, rng = np.zeros((len(BATCH_ROWS), 2), int), np.random.default_rng(0)
    for train, test in real_tables.splits(y):
        model = fastelm.fit(X.iloc[train], y[train], random_state=0)
        held_out = X.iloc[rng.permutation(test)]
        for own, size in zip(counts, BATCH_ROWS, strict=True):
            size = size or len(test)
            for start in range(0, len(test), size)[:MOST_BATCHES]:
                own += warns(model, held_out.iloc[start : start + size]), 1
    return counts, np.array([added_time(model, held_out.iloc[:size]) for size in BATCH_ROWS])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--adbench", type=Path, help="the folder of ADBench's .npz files")
    parser.add_argument("--tables", nargs="+", choices=real_tables.NAMES)
    arguments = parser.parse_args()
    names = real_tables.chosen(arguments.tables, arguments.adbench)
    warnings.simplefilter("ignore")
    print_machine("pandas")
    titles = [f"{size:,} rows" if size else "All held-out rows" for size in BATCH_ROWS]
    print_table("Time added on one thread (batches that warned)", ["Table", *titles])
    results = []
    for name in names:
        results.append(measure(name, arguments.adbench))
        cells = zip(*results[-1], strict=True)
        print_row(name, *(f"{added:.1%} ({warned})" for (warned, _), added in cells))
    counts, added = map(np.array, zip(*results, strict=True))
    print_row("Batches that warned", *(f"{a} of {b:,}" for a, b in counts.sum(axis=0)))
    print_row("Median time added", *(f"{share:.1%}" for share in np.median(added, axis=0)))
    print_row("Most time added", *(f"{share:.1%}" for share in added.max(axis=0)))


if __name__ == "__main__":
    main()
