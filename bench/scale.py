"""Large files, sparse input and long runs. Linux only; needs 6 GB of temporary disk.

python -m bench.scale [PART ...] [--method NAME]

bench.memory gives the peak memory of arrays and tables, and bench.growth the gain from more rows.
"""

import argparse
import os
import resource
import signal
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import Any

import numpy as np

import fastelm
from bench.memory import measured
from bench.output import print_machine, print_table
from bench.suite import large_tasks, workloads
from bench.suite.jobs import growth_over_fits
from bench.suite.methods import OURS, add_method_option, fit_ours
from fastelm.kernels import warm_up


def capped(folder: Path, ours: str) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    tables = (
        pa.table({**{f"x{j}": column for j, column in enumerate(X.T)}, "y": y})
        for X, y in (workloads.normal_rows(100_000, seed) for seed in range(50))
    )
    first, path = next(tables), folder / "rows.parquet"
    with pq.ParquetWriter(path, first.schema, use_dictionary=False) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)
    X, y = workloads.normal_rows(seed=50)
    _print_capped_fit(path, 900, ours, pa.table(list(X.T), first.column_names[:-1]), y)


def capped_folder(folder: Path, ours: str) -> None:
    """30,000,000 payments, in 30 files."""
    (path := folder / "payments").mkdir()
    for part in range(30):
        X, y = large_tasks.payments(1_000_000, part)
        X.assign(y=y).to_parquet(path / f"{part:02}.parquet", use_dictionary=["merchant"])
    _print_capped_fit(path, 2000, ours, *large_tasks.payments(large_tasks.TEST_ROWS, -1))


def _print_capped_fit(path: Path, megabytes: int, ours: str, new_X: Any, new_y: Any) -> None:
    from sklearn.metrics import average_precision_score

    saved, cap = path.with_suffix(".elm"), megabytes * 10**6
    command = ["fit", str(path), "--target", "y", "--seed", "0", "--output", str(saved)]
    command += [f"--{option}={value}" for option, value in OURS[ours].items()]
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "fastelm", *command],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (cap, cap)),
        stdout=subprocess.DEVNULL,
    )
    usage = os.wait4(process.pid, 0)[2]
    seconds, model = time.perf_counter() - start, fastelm.load(saved)
    precision = average_precision_score(new_y, model.decision_function(new_X))
    size = sum(file.stat().st_size for file in (path, *path.glob("*")))
    cells = {
        "Rows": f"{model.report.rows_used:,}",
        "Parquet": f"{size / 1e6:,.0f} MB",
        "RLIMIT_DATA": f"{megabytes:,} MB",
        "Peak resident": f"{usage.ru_maxrss * 1024 / 1e6:,.0f} MB",
        "Time": f"{seconds:.0f} s",
        "Rules": f"{model.report.n_rules:,}",
        "Average precision": f"{100 * precision:.2f}",
    }
    print_table("`fastelm fit` under a memory cap", list(cells), [list(cells.values())])


def sparse(_: Path, ours: str) -> None:
    """Each of 2,000 columns, in about 200 rows, makes a positive more likely."""
    from scipy.sparse import csr_array

    rng, n = np.random.default_rng(0), 1_100_000
    y = rng.random(n) < 0.02
    columns = rng.integers(100_000, size=(n, 20), dtype=np.int32)
    columns[y, :4] = rng.integers(2_000, size=(y.sum(), 4))
    starts = np.arange(0, 20 * n + 1, 20, dtype=np.int32)
    X = csr_array((np.ones(20 * n), columns.ravel(), starts), shape=(n, 100_000))
    train, test = X[:1_000_000], X[1_000_000:]
    seconds, megabytes, model = measured(lambda: fit_ours(ours, train, y[:1_000_000]))
    predicting = measured(lambda: model.predict(train))[0]
    gmean = 100 * fastelm.gmean(y[1_000_000:], model.predict(test))
    row = [f"{seconds:.1f} s", f"{megabytes:.0f} MB", f"{predicting:.1f} s", f"{gmean:.1f}"]
    header = ["Fit", "Peak beyond the input", "Predict", "Held-out G-mean"]
    print_table("Sparse 1,000,000 × 100,000, 20 values a row", header, [row])


def many_fits(*_: object) -> None:
    megabytes, threads = growth_over_fits(10_000)
    print_table(
        "10,000 fits", ["Memory gained", "Threads gained"], [[f"{megabytes:.1f} MB", threads]]
    )


def interrupt(_: Path, ours: str) -> None:
    X, y = large_tasks.bumps(2_000_000)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    delays = []
    sized = (("stratified", 256), ("stratified", 2000), ("balanced", 2000))
    for options in (OURS[ours], *(dict(method=method, n_hidden=nodes) for method, nodes in sized)):
        for after in (0.2, 1.0, 3.0, 6.0, 9.0):
            timer = threading.Timer(after, os.kill, (os.getpid(), signal.SIGINT))
            timer.start()
            start = time.perf_counter()
            try:
                fastelm.fit(X, y, **options)
                timer.cancel()  # the fit ended first
            except KeyboardInterrupt:
                delays.append(time.perf_counter() - start - after)
    print_table("Ctrl-C", ["Fits stopped", "Longest wait"], [[len(delays), f"{max(delays):.2f} s"]])


PARTS = {p.__name__: p for p in (capped, capped_folder, sparse, many_fits, interrupt)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=[*PARTS, []], help="default: all")
    add_method_option(parser)
    arguments = parser.parse_args()
    warm_up()
    print_machine()
    for name in arguments.parts or PARTS:
        with tempfile.TemporaryDirectory() as folder:
            PARTS[name](Path(folder), arguments.method)


if __name__ == "__main__":
    main()
