"""Large files, sparse input, Dask and long runs. Linux only; needs 2 GB of temporary disk.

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

import numpy as np
import psutil

import fastelm
from bench.memory import measured
from bench.output import print_machine, print_row, print_table
from bench.suite import workloads
from bench.suite.jobs import growth_over_fits
from bench.suite.methods import OURS, add_method_option, fit_ours
from fastelm.kernels import warm_up


def capped(folder: Path, ours: str) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    path, cap = folder / "rows.parquet", 900 * 10**6
    tables = (
        pa.table({**{f"x{j}": column for j, column in enumerate(X.T)}, "y": y})
        for X, y in (workloads.normal_rows(100_000, seed) for seed in range(50))
    )
    first = next(tables)
    with pq.ParquetWriter(path, first.schema, use_dictionary=False) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)
    command = ["fit", str(path), "--target", "y", "--output", str(folder / "model.elm")]
    command += [f"--{option}={value}" for option, value in OURS[ours].items()]
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", "fastelm", *command],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (cap, cap)),
        stdout=subprocess.DEVNULL,
        check=True,
    )
    seconds, rows = (
        time.perf_counter() - start,
        fastelm.load(folder / "model.elm").report.class_counts,
    )
    row = [
        f"{rows.sum():,}",
        f"{path.stat().st_size / 1e6:,.0f} MB",
        f"{cap / 1e6:.0f} MB",
        f"{seconds:.0f} s",
    ]
    print_table("`fastelm fit` under a memory cap", ["Rows", "File", "RLIMIT_DATA", "Time"], [row])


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
    X, y = workloads.normal_rows(500_000)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    delays = []
    sized = (("stratified", 256), ("stratified", 2000), ("balanced", 2000))
    for options in (OURS[ours], *(dict(method=method, n_hidden=nodes) for method, nodes in sized)):
        for after in (0.2, 1.0, 3.0):
            timer = threading.Timer(after, os.kill, (os.getpid(), signal.SIGINT))
            timer.start()
            start = time.perf_counter()
            try:
                fastelm.fit(X, y, **options)
                timer.cancel()  # the fit ended first
            except KeyboardInterrupt:
                delays.append(time.perf_counter() - start - after)
    print_table("Ctrl-C", ["Fits stopped", "Longest wait"], [[len(delays), f"{max(delays):.2f} s"]])


def dask_traffic(_: Path, ours: str) -> None:
    """Counts every byte on the loopback interface, so nothing else should be using it."""
    import dask.array as da
    from distributed import Client, LocalCluster

    print_table(
        "Dask, two workers", ["Method", "Rows × 30", "Partitions", "Input", "Moved", "Time"]
    )
    settings = dict(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with LocalCluster(**settings) as cluster, Client(cluster) as client:
        client.run(warm_up)
        for n_rows, partitions in ((1_000_000, 4), (4_000_000, 4), (4_000_000, 16)):
            shape, chunks = (n_rows, 30), (n_rows // partitions, 30)
            X = da.random.default_rng(0).standard_normal(shape, chunks=chunks).persist()
            y = (X[:, 0] + X[:, 1] > 3).persist()
            y.sum().compute()
            for method, options in {
                ours: OURS[ours],
                "stratified": {"method": "stratified"},
            }.items():
                before = psutil.net_io_counters(pernic=True)["lo"].bytes_sent
                start = time.perf_counter()
                fastelm.fit(X, y, random_state=0, **options)
                seconds = time.perf_counter() - start
                moved = psutil.net_io_counters(pernic=True)["lo"].bytes_sent - before
                sizes = (f"{size / 1e6:,.0f} MB" for size in (X.nbytes, moved))
                print_row(method, f"{n_rows:,}", partitions, *sizes, f"{seconds:.1f} s")


PARTS = {p.__name__: p for p in (capped, sparse, many_fits, interrupt, dask_traffic)}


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
