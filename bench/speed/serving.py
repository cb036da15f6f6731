"""A fitted model at work: one row, a large batch, the first call of a process, and its file."""

import io
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

import fastelm
from bench import peers
from bench.accuracy import outer_splits
from bench.output import print_row
from bench.speed.timing import THREADS, in_turn, report
from bench.suite import large_tasks, real_tables, workloads
from bench.suite.methods import fit_ours
from bench.tables.classifiers import Levels, fit_lightgbm, hold_back

_SINGLE_ROWS, _ROUNDS = 1_000, 5
_PAYMENTS = 3_000_000
_LARGEST_FILE = 3  # times LightGBM's


@cache
def _fit_both(method: str, table: str) -> tuple[fastelm.Model, Any, list[Any], list[np.ndarray]]:
    """Our model and LightGBM's booster; and held-out rows, as dicts and as arrays of codes."""
    train, (X, _) = real_tables.first_fold(table)
    learn, stop = hold_back(*train)
    levels, X = Levels(learn[0]), X.iloc[:_SINGLE_ROWS]
    booster = fit_lightgbm(levels, learn, stop, max(THREADS)).booster_
    codes = np.ascontiguousarray(levels.as_codes(X), float)
    return fit_ours(method, *train), booster, X.to_dict("records"), list(codes[:, None])


def _report_latency(
    work: str, peer: str, target: float | None, *sides: tuple[Callable[[Any], Any], Sequence[Any]]
) -> None:
    """Each side is a function and its rows. The first round isn't counted."""
    seconds: list[list[float]] = [[] for _ in sides]
    for _ in range(1 + _ROUNDS):
        for own, (call, rows) in zip(seconds, sides, strict=True):
            for row in rows:
                start = time.perf_counter()
                call(row)
                own.append(time.perf_counter() - start)
    medians, tails = np.quantile(np.array(seconds)[:, len(sides[0][1]) :], [0.5, 0.99], axis=1)
    report(f"{work}, median", peer, *medians, target)
    report("The same, 99th percentile", peer, *tails, None)


def array_row(method: str) -> None:
    _, train, (X, _) = next(outer_splits(workloads.keel("yeast5"), [0]))
    ours, theirs, rows = fit_ours(method, *train), peers.lightgbm().fit(*train), list(X[:, None])
    sides = (ours.predict_proba, rows), (partial(theirs.booster_.predict, num_threads=1), rows)
    _report_latency("Predict one row of yeast5", "LightGBM", None, *sides)


def dict_row(method: str) -> None:
    """LightGBM takes no dict, so its levels are looked up beforehand, off the clock."""
    model, booster, rows, codes = _fit_both(method, "late-flight")
    ours, theirs = lambda row: model.predict_proba([row]), partial(booster.predict, num_threads=1)
    work = "Predict one dict of late-flight"
    _report_latency(work, "LightGBM, given codes", 1, (ours, rows), (theirs, codes))


def reasons(method: str) -> None:
    for table in "late-flight", "loan-default":
        model, booster, rows, codes = _fit_both(method, table)
        ours = lambda row, model=model: model.explain([row]).reasons(0), rows
        theirs = partial(booster.predict, num_threads=1, pred_contrib=True), codes
        _report_latency(
            f"Three reasons for one dict of {table}", "pred_contrib", 1 / 2, ours, theirs
        )


def first_row(method: str) -> None:
    model, _, rows, _ = _fit_both(method, "late-flight")
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := f"{folder}/model.elm")
        scripts = workloads.first_prediction(path, rows[0]), workloads.BARE_IMPORT
        caches = [f"{folder}/{run}" for run in range(_ROUNDS)]
        each = [[workloads.process_seconds(code, own) for code in scripts] for own in caches * 2]
    cold, warm = np.median(np.split(np.array(each), 2), axis=1)
    report("New process, load and one row, cold cache", workloads.BARE_IMPORT, *cold, 1 / 3)
    report("The same, warm cache", workloads.BARE_IMPORT, *warm, None)


def file_sizes(method: str) -> None:
    for table in real_tables.RECIPES:
        model, booster, _, _ = _fit_both(method, table)
        model.save(file := io.BytesIO())
        ours, theirs = len(file.getvalue()), len(booster.model_to_string().encode())
        sizes = (
            f"{ours / 1000:,.0f} kB",
            f"{theirs / 1000:,.0f} kB",
            f"{ours / theirs:.2f}× its size",
        )
        target = f"at most {_LARGEST_FILE}×" + " MISSED" * (ours > _LARGEST_FILE * theirs)
        print_row(f"The model file of {table}", "LightGBM", *sizes, target, "")


def payments(method: str) -> None:
    """LightGBM takes over ten minutes."""
    train, (X, _) = (large_tasks.payments(_PAYMENTS, part) for part in (0, -1))
    ours, theirs = fit_ours(method, *train), large_tasks.fit_lightgbm(*train, max(THREADS))
    jobs = [partial(ours.predict_proba, X, n_jobs=max(THREADS)), partial(theirs, X)]
    (seconds, _), (peer_seconds, _) = in_turn(jobs, 1)
    report(f"Predict {_PAYMENTS:,} payments, two threads", "LightGBM", seconds, peer_seconds, 5)
