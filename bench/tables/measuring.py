"""Fit and score the classifiers side by side."""

import time
from functools import partial

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss

from bench.measures import TITLES, score
from bench.suite import real_tables, workloads
from bench.suite.methods import OURS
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


def measure_table(
    table: Table, methods: list[str], seed: int, threads: int, n_fits: int
) -> pd.DataFrame:
    """A row for each method, with its means over the table's folds.

    Ours are fitted with `n_fits` seeds. Each measure then also has a list, with a mean for each.
    The methods take turns on each fold, so that a slow spell of the machine falls on all of them.
    """
    (X, y), folds = table, []
    for rows in real_tables.splits(y, seed):
        train, test = ((X.iloc[side], y[side]) for side in rows)
        for method in methods:
            for fit_seed in range(n_fits if method in OURS else 1):
                fit = partial(CLASSIFIERS[method], **{"seed": fit_seed} if fit_seed else {})
                result = measure_split(fit, train, test, threads)
                folds.append({"method": method, "fit": fit_seed, **result})
    each = (
        pd.DataFrame(folds)
        .groupby(["method", "fit"], sort=False)
        .mean()
        .groupby("method", sort=False)
    )
    means = each.mean().join(each[list(TITLES)].agg(list).add_suffix("_by_fit")).reset_index()
    return means.assign(seed=seed, rows=len(y), rarest_percent=100 * np.bincount(y).min() / len(y))
