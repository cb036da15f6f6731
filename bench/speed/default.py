"""The default method's fit, against the trees that users would otherwise pick."""

import tempfile
from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from threadpoolctl import threadpool_limits

import fastelm
from bench import peers
from bench.accuracy import fit_and_score, outer_splits
from bench.output import result_path
from bench.speed.timing import THREADS, Job, in_turn, report
from bench.suite import real_tables, workloads
from bench.suite.methods import DEFAULT, fit_ours


def _title(method: str) -> str:
    return "Default" if method == DEFAULT else f'"{method}"'


def keel_100(method: str) -> None:
    totals = np.zeros((1 + len(THREADS), 2))
    for name in workloads.KEEL_TASKS:
        _, train, (X, y) = next(outer_splits(workloads.keel(name), [0]))
        jobs: list[Job] = [partial(fit_ours, method, *train)]
        jobs += [partial(peers.forest(n_jobs=threads).fit, *train) for threads in THREADS]
        totals += [(s, fastelm.gmean(y, model.predict(X))) for s, model in in_turn(jobs, 1)]
    ours, theirs = totals[0], min(totals[1:], key=lambda total: total[0])
    work = f"{_title(method)} fit, the 100 tasks"
    report(work, "balanced forest", ours[0], theirs[0], 8, ours[1], theirs[1])


def large(method: str) -> None:
    train, (X, y) = workloads.large_task()
    jobs: list[Job] = [partial(fit_ours, method, *train)]
    jobs += [partial(peers.lightgbm(n_jobs=threads).fit, *train) for threads in THREADS]
    ours, *others = in_turn(jobs, 2)
    theirs = min(others, key=lambda run: run[0])
    gmeans = [100 * fastelm.gmean(y, model.predict(X)) for _, model in (ours, theirs)]
    report(f"{_title(method)} fit, the large task", "LightGBM", ours[0], theirs[0], 3, *gmeans)
    times = in_turn([partial(model.predict, train[0]) for _, model in (ours, theirs)], 2)
    work = f"{_title(method)} predict, 1,000,000 rows"
    report(work, "LightGBM", times[0][0], times[1][0], None, *gmeans)


def segments(method: str) -> None:
    tasks = workloads.segments()

    def fit_each(fit: Any) -> list[Any]:
        return [fit(*task) for task in tasks]

    fits = [partial(fit_ours, method, n_jobs=1), lambda X, y: peers.lightgbm().fit(X, y)]
    ours, theirs = in_turn([partial(fit_each, fit) for fit in fits], 3)
    work = f"{_title(method)} fit, one of {len(tasks)} small segments, one thread"
    report(work, "LightGBM", ours[0] / len(tasks), theirs[0] / len(tasks), 1)


def two_threads(method: str) -> None:
    train, _ = real_tables.first_fold("late-flight")
    one, two = in_turn([partial(fit_ours, method, *train, n_jobs=n) for n in THREADS], 5)
    report(f"{_title(method)} fit, late-flight, two threads", "one thread", two[0], one[0], 1.8)


def start_up(method: str) -> None:
    """By medians: the best of short runs would meet a quiet spell that no long one does."""
    scripts = workloads.first_fit(method), workloads.BARE_IMPORT
    colds, others = [], []
    for _ in range(3):
        with tempfile.TemporaryDirectory() as cache:
            colds.append(workloads.process_seconds(scripts[0], cache))
            others += [[workloads.process_seconds(code, cache) for code in scripts] for _ in "123"]
    cold, (warm, bare) = np.median(colds), np.median(others, axis=0)
    report("New process and first fit, warm cache", workloads.BARE_IMPORT, warm, bare, 1 / 2)
    report("The same, cold cache", workloads.BARE_IMPORT, cold, bare, 1 / 20)


def chart(method: str) -> None:
    """G-mean against fit time, on one split of every tenth KEEL task, all on one thread."""
    splits = [next(outer_splits(workloads.keel(name), [0])) for name in workloads.KEEL_TASKS[::10]]
    figure = Figure(figsize=(8, 4.2), layout="constrained")
    ax = figure.subplots()
    for name, marker in zip([method, *peers.PEERS], "*osD^vPX<", strict=True):
        with threadpool_limits(1):
            gmean, seconds = np.mean([fit_and_score(name, *split) for split in splits], axis=0)
        ax.scatter(seconds, gmean, 220 if name == method else 55, marker=marker, label=name)
    figure.legend(loc="outside right center", frameon=False)
    ax.set(xscale="log", xlabel="Mean fit time on one thread (s)", ylabel="Held-out G-mean (%)")
    ax.grid(alpha=0.3)
    figure.savefig(result_path("speed.png"), dpi=100)
    print(f"\nChart: {result_path('speed.png')}")
