"""Fit and score the classifiers side by side."""

import time

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss

from bench.measures import score
from bench.suite import real_tables, workloads
from bench.suite.workloads import Table
from bench.tables.classifiers import CLASSIFIERS, Classifier
from fastelm import kernels


def warm_up(methods: list[str], threads: int) -> None:
    """Pay for imports, compilation and first calls before anything is timed."""
    kernels.warm_up()
    X, y = workloads.mixed_table(2000)
    for method in methods:
        CLASSIFIERS[method](X, y, threads).probabilities(X)


def measure_split(fit: Classifier, train: Table, test: Table, threads: int) -> dict[str, float]:
    """The measures of accuracy, and the seconds to fit and to predict.

    One thread is timed in CPU seconds, which other work on the machine disturbs least. More
    threads are timed by the wall clock, or their gain wouldn't show.
    """
    clock = time.process_time if threads == 1 else time.perf_counter
    start = clock()
    model = fit(*train, threads)
    fitted = clock()
    probabilities = model.probabilities(test[0])
    seconds = {"fit_seconds": fitted - start, "predict_seconds": clock() - fitted}
    chances = model.chances(test[0]) if model.chances else probabilities
    constant = np.tile(np.bincount(train[1]) / len(train[1]), (len(test[1]), 1))
    losses = {"log_loss": log_loss(test[1], chances), "constant_loss": log_loss(test[1], constant)}
    return score(test[1], model.decide(probabilities), probabilities) | losses | seconds


def measure_table(table: Table, methods: list[str], seed: int, threads: int) -> pd.DataFrame:
    """A row for each method, with its means over the table's folds.

    The methods take turns on each fold, so that a slow spell of the machine falls on all of them.
    """
    (X, y), folds = table, []
    for rows in real_tables.splits(y, seed):
        train, test = ((X.iloc[side], y[side]) for side in rows)
        for method in methods:
            result = measure_split(CLASSIFIERS[method], train, test, threads)
            folds.append({"method": method, **result})
    means = pd.DataFrame(folds).groupby("method", sort=False, as_index=False).mean()
    return means.assign(seed=seed, rows=len(y), rarest_percent=100 * np.bincount(y).min() / len(y))
