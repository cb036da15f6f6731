"""Time fastelm and each peer side by side, and print the ratios beside the targets.

    python -m bench.speed [PART ...] [--method NAME]

Each peer gets the thread count, and hpelm the batch size, that a short probe finds fastest.
Times are the best of a few runs; a job that takes minutes runs once.
"""

import argparse
import tempfile
import time
import warnings
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from timeit import timeit
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy.linalg.blas import dsyrk
from scipy.special import expit
from threadpoolctl import threadpool_limits

import fastelm
from bench import peers
from bench.accuracy import fit_and_score, outer_splits
from bench.elm_peers import Experiment, Trainer, with_hpelm, with_scikit_elm
from bench.output import print_machine, print_row, print_table, result_path
from bench.suite import workloads
from bench.suite.methods import DEFAULT, add_method_option, fit_ours
from fastelm.kernels import warm_up
from fastelm.kernels.sigmoid import sigmoid

THREADS = (1, 2)
Job = Callable[[], Any]


def timed(job: Job, repeats: int = 1, threads: int | None = None) -> tuple[float, Any]:
    best = np.inf
    with threadpool_limits(threads) if threads else nullcontext():
        for _ in range(repeats):
            start = time.perf_counter()
            result = job()
            best = min(best, time.perf_counter() - start)
    return best, result


def in_turn(jobs: list[Job], repeats: int) -> list[tuple[float, Any]]:
    """Alternate the jobs, so that a slow spell of the machine falls on all of them."""
    rounds = [[timed(job) for job in jobs] for _ in range(repeats)]
    return [min(runs, key=lambda run: run[0]) for runs in zip(*rounds, strict=True)]


def report(
    work: str, peer: str, ours: float, theirs: float, target: float | None, *gmeans: float
) -> None:
    """A target below 1 is a ceiling on our time, as a multiple of the peer's: 0.5 is twice it."""
    ratio = theirs / ours
    if target is not None and target < 1:
        verdict = [f"{1 / ratio:.2f}× its time", f"at most {1 / target:g}×"]
    else:
        verdict = [f"{ratio:.2f}×", f"{target:g}×" if target else ""]
    verdict[1] += " MISSED" if target and ratio < target else ""
    scores = " / ".join(f"{gmean:.2f}" for gmean in gmeans)
    print_row(work, peer, _duration(ours), _duration(theirs), *verdict, scores)


def _title(method: str) -> str:
    return "Default" if method == DEFAULT else f'"{method}"'


def _duration(seconds: float) -> str:
    return f"{seconds * 1e6:.3g} µs" if seconds < 1e-3 else f"{seconds:.3g} s"


def hpelm_settings(experiment: Experiment) -> tuple[int, Trainer]:
    Z, t = experiment.scale(experiment.train[0]), 2.0 * experiment.train[1] - 1
    trainers = [partial(with_hpelm, batch=batch) for batch in (250, 1000, 10_000)]
    return fastest_setting(trainers, experiment, Z, t)


def fastest_setting(
    trainers: list[Any], experiment: Experiment, Z: np.ndarray, t: np.ndarray
) -> tuple[int, Trainer]:
    def probe(setting: tuple[int, Trainer]) -> float:
        job = partial(setting[1], experiment.networks[0], Z[:50_000], t[:50_000])
        return timed(job, 3, setting[0])[0]

    return min(((threads, trainer) for threads in THREADS for trainer in trainers), key=probe)


def run_peer(peer: str, experiment: Experiment) -> tuple[float, float]:
    """Seconds and G-mean."""
    Z, t = experiment.scale(experiment.train[0]), 2.0 * experiment.train[1] - 1
    if peer == "NumPy, a pinv a fold":

        def pinv(network: fastelm.Network, Z: np.ndarray, t: np.ndarray) -> Any:
            return np.linalg.pinv(expit(Z @ network.weights + network.biases))

        threads, job = fastest_setting([pinv], experiment, Z, t)[0], experiment.plain_numpy
    else:
        if peer == "hpelm":
            threads, trainer = hpelm_settings(experiment)
        else:
            threads, trainer = fastest_setting([with_scikit_elm], experiment, Z, t)
        job = partial(experiment.peer, trainer)
    seconds, predict = timed(job, 2 if len(Z) < 1000 else 1, threads)
    return seconds, experiment.gmean(predict)


def published_13(_method: str) -> None:
    """Fits use all the rows, so these G-means are of training rows: they show the work is equal."""
    targets = {"NumPy, a pinv a fold": 40, "hpelm": 6, "scikit-elm": None}
    tasks = [(workloads.keel(name), nodes) for name, nodes in workloads.PUBLISHED_NODES.items()]
    experiments = [Experiment(task, task, nodes) for task, nodes in tasks]
    seconds, theirs = np.inf, []
    for experiment in experiments:
        theirs.append([run_peer(peer, experiment) for peer in targets])
        if len(theirs) % 4 == 1:  # our runs of all 13 are spread over the peers' time
            time.sleep(0.5)  # a peer's BLAS threads go on spinning for a moment
            elapsed, models = timed(lambda: [each.ours() for each in experiments])
            seconds = min(seconds, elapsed)
    gmean = np.mean([e.gmean(m.predict) for e, m in zip(experiments, models, strict=True)])
    totals = np.sum(theirs, axis=0) / [1, len(tasks)]
    for (peer, target), (peer_seconds, peer_gmean) in zip(targets.items(), totals, strict=True):
        report("stratified, the 13 sets", peer, seconds, peer_seconds, target, gmean, peer_gmean)


def _normal_experiment() -> Experiment:
    return Experiment(workloads.normal_rows(), workloads.normal_rows(seed=1), 256)


def rows_200k(_method: str) -> None:
    experiment = _normal_experiment()
    seconds, model = timed(experiment.ours, 2)
    work, ours = "stratified, 200,000 × 30", experiment.gmean(model.predict)
    peer_seconds, gmean = run_peer("hpelm", experiment)
    report(work, "hpelm", seconds, peer_seconds, 25, ours, gmean)
    experiment.networks = experiment.networks[:1]
    peer_seconds, gmean = run_peer("scikit-elm", experiment)
    # It ran 10 folds and a final fit, of the 111 fits in the whole job.
    report(
        work,
        "scikit-elm (11 fits timed, scaled to 111)",
        seconds,
        peer_seconds * 111 / 11,
        None,
        ours,
        gmean,
    )


def hardware(_method: str) -> None:
    experiment = _normal_experiment()
    H = np.asfortranarray(np.random.default_rng(0).random((200_000, 256)))

    def bare() -> None:
        with threadpool_limits(1):
            for _ in experiment.networks:
                dsyrk(1.0, H, trans=1)

    settings = [dict(n_jobs=1), dict(n_jobs=2), dict(n_jobs=2, dtype="float32")]
    jobs: list[Job] = [bare, *(partial(experiment.ours, **setting) for setting in settings)]
    (syrk, _), (one, _), (two, double), (narrow, single) = in_turn(jobs, 3)
    gmeans = [experiment.gmean(model.predict) for model in (single, double)]
    report("The same, one thread", "a bare dsyrk a network", one, syrk, 1 / 1.8)
    report("The same, two threads", "one thread", two, one, 1.8)
    report(f"The same, {single.report.dtype}", "float64", narrow, two, 1.6, *gmeans)

    for dtype in ("float64", "float32"):
        x = np.random.default_rng(0).normal(0, 3, 65_536).astype(dtype)
        work, times = np.empty_like(x), []
        for job in [partial(sigmoid, work), partial(expit, work, out=work)] * 300:
            work[:] = x
            times.append(timeit(job, number=1))
        ours, theirs = min(times[::2]), min(times[1::2])
        report(f"Sigmoid of 65,536 {dtype}", "scipy.special.expit", ours, theirs, 4)


def keel_100(method: str) -> None:
    totals = np.zeros((1 + len(THREADS), 2))
    for name in workloads.KEEL_TASKS:
        _, train, (X, y) = next(outer_splits(workloads.keel(name), [0]))
        jobs: list[Job] = [partial(fit_ours, method, *train)]
        jobs += [partial(peers.forest(n_jobs=threads).fit, *train) for threads in THREADS]
        totals += [(s, fastelm.gmean(y, model.predict(X))) for s, model in in_turn(jobs, 1)]
    ours, theirs = totals[0], min(totals[1:], key=lambda total: total[0])
    work = f"{_title(method)} fit, the 100 tasks"
    report(work, "balanced forest", ours[0], theirs[0], 5, ours[1], theirs[1])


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


def prediction(method: str) -> None:
    experiment = Experiment(workloads.normal_rows(20_000), workloads.normal_rows(10**6, 1), 256)
    model, (X, y) = experiment.ours(), experiment.test
    threads, trainer = hpelm_settings(experiment)
    Z, t = experiment.scale(experiment.train[0]), 2.0 * experiment.train[1] - 1
    theirs = partial(trainer(model.networks[0], Z, t), experiment.scale(X))
    (seconds, labels), (peer, outputs) = (
        timed(partial(model.predict, X), 3),
        timed(theirs, 2, threads),
    )
    gmeans = 100 * fastelm.gmean(y, labels), 100 * fastelm.gmean(y, outputs > 0)
    report("Predict 1,000,000 rows, one network", "hpelm", seconds, peer, 4, *gmeans)

    _, train, (X, y) = next(outer_splits(workloads.keel("yeast5"), [0]))
    models = [fit_ours(method, *train)]
    models += [peers.lightgbm(n_jobs=threads).fit(*train) for threads in THREADS]

    def row_by_row(model: Any) -> np.ndarray:
        return np.concatenate([model.predict(X[row : row + 1]) for row in range(len(X))])

    ours, *others = in_turn([partial(row_by_row, model) for model in models], 7)
    best = min(others, key=lambda run: run[0])
    gmeans = 100 * fastelm.gmean(y, ours[1]), 100 * fastelm.gmean(y, best[1])
    report("Predict one row of yeast5", "LightGBM", ours[0] / len(X), best[0] / len(X), 10, *gmeans)


def start_up(method: str) -> None:
    scripts = workloads.first_fit(method), workloads.BARE_IMPORT
    with tempfile.TemporaryDirectory() as cache:
        cold = workloads.process_seconds(scripts[0], cache)
        runs = [[workloads.process_seconds(code, cache) for code in scripts] for _ in range(7)]
    warm, bare = np.min(runs, axis=0)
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


PARTS = {
    part.__name__: part
    for part in (published_13, rows_200k, hardware, keel_100, large, prediction, start_up, chart)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=[*PARTS, []], help="default: all")
    add_method_option(parser)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    warm_up()
    print_machine("hpelm", "imbalanced-learn", "lightgbm")
    header = ["Work", "Against", "fastelm", "Peer", "Ratio", "Target", "G-mean, ours / peer's"]
    print_table("Speed", header)
    for name in arguments.parts or PARTS:
        PARTS[name](arguments.method)


if __name__ == "__main__":
    main()
