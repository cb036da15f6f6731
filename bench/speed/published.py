"""The published algorithm, against other ELM libraries and against the hardware."""

import time
from functools import partial
from timeit import timeit
from typing import Any

import numpy as np
from scipy.linalg.blas import dsyrk
from scipy.special import expit
from threadpoolctl import threadpool_limits

import fastelm
from bench.elm_peers import Experiment, Trainer, with_hpelm, with_scikit_elm
from bench.speed.timing import THREADS, Job, in_turn, report, timed
from bench.suite import workloads
from fastelm.kernels.activations import SIGMOID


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


def published_13() -> None:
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


def rows_200k() -> None:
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


def hardware() -> None:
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
    report("stratified, 200,000 × 30, one thread", "a bare dsyrk a network", one, syrk, 1 / 1.8)
    report("The same, two threads", "one thread", two, one, 1.8)
    report(f"The same, {single.report.dtype}", "float64", narrow, two, 1.6, *gmeans)

    for dtype in ("float64", "float32"):
        x = np.random.default_rng(0).normal(0, 3, 65_536).astype(dtype)
        work, times = np.empty_like(x), []
        for job in [partial(SIGMOID, work), partial(expit, work, out=work)] * 300:
            work[:] = x
            times.append(timeit(job, number=1))
        ours, theirs = min(times[::2]), min(times[1::2])
        report(f"Sigmoid of 65,536 {dtype}", "scipy.special.expit", ours, theirs, 4)


def one_network() -> None:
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
