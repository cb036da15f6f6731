"""Explanations beside LightGBM's, false alarms of `check`, ONNX's error, and interval coverage.

python -m bench.reviews [--adbench FOLDER] [--tables NAME ...]
"""

import argparse
import copy
import io
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import fastelm
from bench.output import print_machine, print_row, print_table
from bench.speed.timing import in_turn
from bench.suite import real_tables
from bench.tables.classifiers import CLASSIFIERS

EXPLAINED_ROWS, THREADS, ROUNDS = 1_000, (1, 2), 3
CHECKED_ROWS, MOST_BATCHES = (100, 1_000, None), 20  # None is all the held-out rows
MEASURES = "gmean", "precision", "recall", "lift", "average_precision", "roc_auc", "brier"
TRIALS, POPULATION = 400, 900_000


def least_seconds(*calls: Callable[[], Any]) -> list[float]:
    return [seconds for seconds, _ in in_turn(list(calls), ROUNDS)]


def onnx_error(model: fastelm.Model, X: Any) -> float:
    import onnxruntime

    model.to_onnx(graph := io.BytesIO())
    session = onnxruntime.InferenceSession(graph.getvalue())
    feed = {}
    for input in session.get_inputs():
        is_text, column = input.type == "tensor(string)", X[input.name]
        values = column.fillna("").to_numpy(object) if is_text else column.to_numpy(float)
        feed[input.name] = values[:, None]
    found = session.run(["probabilities", "observed_probabilities"], feed)
    expected = [model.predict_proba(X, prior=prior) for prior in ("decision", "observed")]
    return float(np.abs(np.subtract(found, expected)).max())


def measure(name: str, folder: Path | None) -> tuple[np.ndarray, np.ndarray, float]:
    """Seconds as [threads, ours or LightGBM's]; batches that drifted and those tried; the error."""
    X, y = real_tables.load(name, folder)
    train, test = real_tables.splits(y)[0]
    model = fastelm.fit(X.iloc[train], y[train], random_state=0)
    peer = CLASSIFIERS["LightGBM"](X.iloc[train], y[train], 2).probabilities
    held_out = X.iloc[np.random.default_rng(0).permutation(test)]
    rows = held_out.iloc[:EXPLAINED_ROWS]
    seconds = [
        least_seconds(
            # A copy has yet to plan its walks, so that time counts too.
            lambda threads=threads: copy.copy(model).explain(rows, n_jobs=threads),
            lambda threads=threads: peer(rows, pred_contrib=True, num_threads=threads),
        )
        for threads in THREADS
    ]
    counts = np.zeros((len(CHECKED_ROWS), 4), int)
    for own, size in zip(counts, CHECKED_ROWS, strict=True):
        size = size or len(test)
        for start in range(0, len(test), size)[:MOST_BATCHES]:
            result = model.check(held_out.iloc[start : start + size])
            own += bool(result.drifted), result.scores_drifted, result.alerts_drifted, 1
    return np.array(seconds), counts, onnx_error(model, rows)


def print_coverage() -> None:
    """Of batches drawn from a population so large that its own measures are as good as true."""
    print_table("95% intervals that hold the true value", ["Prevalence, rare rows", *MEASURES])
    rng = np.random.default_rng(0)
    for prevalence, n_rare in (0.1, 20), (0.1, 200), (0.01, 20), (0.01, 200):
        y = rng.random(POPULATION) < prevalence
        X = rng.normal(size=(POPULATION, 3)) + 1.2 * y[:, None]
        model = fastelm.fit(X[:20_000], y[:20_000], random_state=0)
        model = model.at_operating_point(flag_rate=prevalence)
        rows = rng.integers(POPULATION, size=(TRIALS, round(n_rare / prevalence)))
        truth, results = model.assess(X, y), [model.assess(X[own], y[own]) for own in rows]
        ends = np.array([[own.intervals[name] for name in MEASURES] for own in results])
        values = [getattr(truth, name) for name in MEASURES]
        covered = ((ends[..., 0] <= values) & (values <= ends[..., 1])).mean(axis=0)
        print_row(f"{prevalence:.0%}, {n_rare}", *(f"{share:.0%}" for share in covered))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--adbench", type=Path, help="the folder of ADBench's .npz files")
    parser.add_argument("--tables", nargs="*", choices=real_tables.NAMES)
    arguments = parser.parse_args()
    names = real_tables.chosen(arguments.tables, arguments.adbench)
    warnings.simplefilter("ignore")
    print_machine("lightgbm", "onnxruntime")
    print_coverage()
    titles = [f"{n} thread: {own}" for n in THREADS for own in ("fastelm", "LightGBM", "ratio")]
    print_table(f"Seconds to explain {EXPLAINED_ROWS:,} rows", ["Table", *titles, "ONNX error"])

    def cells(seconds: np.ndarray) -> list[str]:
        return [cell for a, b in seconds for cell in (f"{a:.3f}", f"{b:.3f}", f"{b / a:.1f}×")]

    results = []
    for name in names:
        results.append(measure(name, arguments.adbench))
        print_row(name, *cells(results[-1][0]), f"{results[-1][2]:.0e}")
    if results:
        seconds, counts, errors = map(np.array, zip(*results, strict=True))
        print_row("All", *cells(seconds.sum(axis=0)), f"{errors.max():.0e}")
        sizes = [f"{size:,} rows" if size else "All held-out rows" for size in CHECKED_ROWS]
        rows = ([size, *own] for size, own in zip(sizes, counts.sum(axis=0), strict=True))
        titles = ["Batch", "Columns", "Scores", "Alerts", "Of"]
        print_table("Held-out batches that drifted", titles, rows)


if __name__ == "__main__":
    main()
