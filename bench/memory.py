"""Peak memory beyond the input, against the bound of 256 MB plus 100 bytes a row.

python -m bench.memory [INPUT ...] [--rows N ...] [--jobs JOB ...] [--method NAME]

Linux only. Ten million rows need about 3 GB of temporary disk and 4 GB of memory.
"""

import argparse
import multiprocessing
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import psutil

import fastelm
from bench.output import print_machine, print_row, print_table
from bench.suite import large_tasks, workloads
from bench.suite.methods import OURS, add_method_option, fit_ours
from fastelm.kernels import warm_up

INPUTS = {
    "array": "A memory-mapped array of 30 columns",
    "table": f"A pandas table with up to {max(workloads.MIXED_LEVELS.values()):,} levels",
    "payments": "The payments table",
}
JOBS = ["fit", "predict", "evaluate", "stratified"]
MODEL_ROWS = 100_000  # enough that the model which predicts has the size of a large fit's


def bound_megabytes(n_rows: int) -> float:
    return 256 + 100 * n_rows / 1e6


def measured(job: Callable[[], Any]) -> tuple[float, float, Any]:
    """Seconds, peak resident megabytes above the level at the start, and the result."""
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before, start = psutil.Process().memory_info().rss, time.perf_counter()
    result = job()
    seconds = time.perf_counter() - start
    peak = 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
    return seconds, (peak - before) / 1e6, result


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        return executor.submit(function, *arguments).result()


def _write(kind: str, n_rows: int, folder: Path) -> None:
    """Save the input. A job that made its own would reuse the freed memory, and seem smaller."""
    if kind == "array":
        X, y = workloads.normal_rows(n_rows)
        np.save(folder / "X.npy", X)
    else:
        table, y = (workloads.mixed_table if kind == "table" else large_tasks.payments)(n_rows)
        table.to_pickle(folder / "X.pkl")
    np.save(folder / "y.npy", y)


def _read(kind: str, folder: Path) -> tuple[Any, np.ndarray]:
    if kind == "array":
        X = np.load(folder / "X.npy", mmap_mode="r")
        X.max()  # maps every page, so that the input counts in the starting level
    else:
        import pandas as pd

        X = pd.read_pickle(folder / "X.pkl")
    return X, np.load(folder / "y.npy")


def _model_to_predict_with(kind: str, folder: Path, ours: str, threads: int) -> fastelm.Model:
    X, y = _read(kind, folder)
    return fit_ours(ours, X[:MODEL_ROWS], y[:MODEL_ROWS], n_jobs=threads)


def _run(job: str, kind: str, folder: Path, ours: str, threads: int) -> tuple[float, float]:
    warm_up()
    X, y = _read(kind, folder)
    if job == "predict":
        model = in_new_process(_model_to_predict_with, kind, folder, ours, threads)
        return measured(lambda: model.predict(X, n_jobs=threads))[:2]
    method = {"method": job} if job == "stratified" else OURS[ours]
    options: dict[str, Any] = dict(method, random_state=0, n_jobs=threads)
    if job == "evaluate":
        return measured(lambda: fastelm.evaluate(X, y, 2, **options))[:2]
    return measured(lambda: fastelm.fit(X, y, **options))[:2]


def print_peaks(kind: str, arguments: argparse.Namespace) -> None:
    print_table(INPUTS[kind], ["Job", "Rows", "Time", "Peak beyond the input", "Bound"])
    for n_rows in arguments.rows:
        bound = bound_megabytes(n_rows)
        with tempfile.TemporaryDirectory() as folder:
            in_new_process(_write, kind, n_rows, Path(folder))
            for job in arguments.jobs:
                seconds, peak = in_new_process(
                    _run, job, kind, Path(folder), arguments.method, arguments.threads
                )
                verdict = f"{bound:.0f} MB" + (" MISSED" if peak > bound else "")
                print_row(job, f"{n_rows:,}", f"{seconds:.1f} s", f"{peak:.0f} MB", verdict)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("inputs", nargs="*", choices=[*INPUTS, []], help="default: all")
    add("--rows", nargs="+", type=int, default=[100_000, 1_000_000, 10_000_000])
    add("--jobs", nargs="+", choices=JOBS, default=JOBS, help="stratified is a fit by that method")
    add("--threads", type=int, default=2, help="for each job (default: 2)")
    add_method_option(parser)
    arguments = parser.parse_args()
    warm_up()
    print_machine("pandas")
    for kind in arguments.inputs or INPUTS:
        print_peaks(kind, arguments)


if __name__ == "__main__":
    main()
