"""Held-out G-mean of the default method beside its peers, with ranks and Wilcoxon tests.

python -m bench.accuracy [PART ...] [--leaves FOLDER] [--peers NAME ...] [--recorded CSV]
                         [--method NAME]
"""

import argparse
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.stats import wilcoxon
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import StratifiedKFold

import fastelm
from bench import peers
from bench.measures import TITLES, score
from bench.output import print_machine, print_row, print_table, result_path
from bench.suite import workloads
from bench.suite.methods import OURS, add_method_option, fit_ours
from bench.suite.workloads import Task

PARTS = ["keel", "multiclass", "leaves", "large", "calibration"]


def outer_splits(task: Task, seeds: list[int]) -> Iterator[tuple[int, Task, Task]]:
    """A seed for the classifier, the training rows and the test rows."""
    X, y = task
    for seed in seeds:
        splits = StratifiedKFold(5, shuffle=True, random_state=seed).split(X, y)
        for fold, (train, test) in enumerate(splits):
            yield 5 * seed + fold, (X[train], y[train]), (X[test], y[test])


def fit(name: str, seed: int, train: Task) -> Any:
    """One of ours or a peer, fitted on one thread."""
    if name in OURS:
        return fit_ours(name, *train, seed, n_jobs=1)
    return peers.PEERS[name](seed).fit(*train)


def fit_and_score(name: str, seed: int, train: Task, test: Task) -> tuple[float, float]:
    """G-mean in percent, and seconds to fit on one thread."""
    start = time.perf_counter()
    model = fit(name, seed, train)
    seconds = time.perf_counter() - start
    return 100 * fastelm.gmean(test[1], model.predict(test[0])), seconds


def cross_validate(name: str, task: Task, seeds: list[int]) -> np.ndarray:
    warnings.simplefilter("ignore")
    return np.mean([fit_and_score(name, *split) for split in outer_splits(task, seeds)], axis=0)


def compare(tasks: dict[str, Task], names: list[str], seeds: list[int]) -> pd.DataFrame:
    jobs = (delayed(cross_validate)(name, task, seeds) for task in tasks.values() for name in names)
    results = np.reshape(Parallel(n_jobs=-1)(jobs), (len(tasks), len(names), 2))
    return pd.DataFrame(results[..., 0], index=pd.Index(tasks, name="name"), columns=names)


def print_ranking(title: str, scores: pd.DataFrame) -> None:
    """The first column of `scores` is ours."""
    scores, rows = scores.round(2), []
    ranks = scores.rank(axis=1, ascending=False).mean()
    for name in scores.mean().sort_values(ascending=False).index:
        gain = scores.iloc[:, 0] - scores[name]
        versus = ["", ""]
        if gain.any():
            versus = [f"{(gain > 0).sum()} / {(gain < 0).sum()}", f"{wilcoxon(gain).pvalue:.1g}"]
        rows.append([name, f"{scores[name].mean():.2f}", f"{ranks[name]:.2f}", *versus])
    print_table(title, ["Classifier", "G-mean", "Mean rank", "We win / lose", "Wilcoxon p"], rows)


def print_tasks(title: str, scores: pd.DataFrame) -> None:
    rows = [[name, *own.round(1), f"{own.mean():.2f}"] for name, own in scores.items()]
    print_table(title, ["Classifier", *scores.index, "Mean"], rows)


def keel(names: list[str], seeds: list[int], recorded: Path | None) -> None:
    """The first of `names` is ours, and is always run afresh."""
    ours = names[0]
    known = pd.read_csv(recorded, index_col="name") if recorded else pd.DataFrame()
    known = known.drop(columns=list(OURS), errors="ignore")
    tasks = {name: workloads.keel(name) for name in workloads.KEEL_TASKS}
    scores = compare(tasks, [name for name in names if name not in known], seeds)
    scores = scores.join(known)
    scores.round(2).to_csv(result_path("keel.csv"))
    print_ranking("The 100 KEEL tasks", scores)
    print_ranking("The published 13", scores.loc[list(workloads.PUBLISHED_NODES)])
    if len(scores.columns) > 1:
        others = scores.drop(columns=ours)
        print(f"\nThe best peer for each task, in hindsight: {others.max(axis=1).mean():.2f}")
        worst = (scores[ours] - others.max(axis=1)).nsmallest(10).index
        rows = [
            [t, f"{scores[ours][t]:.1f}", others.loc[t].idxmax(), f"{others.loc[t].max():.1f}"]
            for t in worst
        ]
        print_table("Our largest losses", ["Task", ours, "Best peer", "G-mean"], rows)


def large(names: list[str]) -> None:
    train, (X, y) = workloads.large_task()
    print_table("The large task", ["Classifier", *TITLES.values()])
    for name in names:
        model = fit(name, 0, train)
        scores = score(y, model.predict(X), model.predict_proba(X))
        print_row(name, *(f"{scores[measure]:.2f}" for measure in TITLES))


def brier_scores(name: str, task: Task, seeds: list[int]) -> np.ndarray:
    warnings.simplefilter("ignore")
    errors = []
    for seed, train, (X, y) in outer_splits(task, seeds):
        ours = fit(name, seed, train).predict_proba(X)
        theirs = CalibratedClassifierCV(peers.forest(seed), cv=3).fit(*train).predict_proba(X)
        errors.append([np.mean((p[:, 1] - y) ** 2) for p in (ours, theirs)])
    return np.mean(errors, axis=0)


def calibration(ours: str, seeds: list[int]) -> None:
    jobs = (
        delayed(brier_scores)(ours, workloads.keel(n), seeds[:1]) for n in workloads.PUBLISHED_NODES
    )
    means = np.mean(Parallel(n_jobs=-1)(jobs), axis=0)
    header = [ours, "Calibrated balanced forest"]
    print_table("Brier score on the published 13", header, [means.round(4)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=[*PARTS, []], help="default: all")
    parser.add_argument("--leaves", type=Path, help="Leaves 1999, one folder a species")
    parser.add_argument("--peers", nargs="*", choices=peers.PEERS, default=list(peers.PEERS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1], help="of the outer splits")
    parser.add_argument("--recorded", type=Path, help="a keel.csv whose peers needn't be run again")
    add_method_option(parser)
    arguments = parser.parse_args()
    parts, seeds = arguments.parts or PARTS, arguments.seeds
    names = [arguments.method, *arguments.peers]
    print_machine("scikit-learn", "imbalanced-learn", "lightgbm")

    if "keel" in parts:
        keel(names, seeds, arguments.recorded)
    general = [name for name in names if name not in peers.TWO_CLASSES]
    if "multiclass" in parts:
        tasks = {name: workloads.keel(name) for name in workloads.MULTICLASS}
        print_tasks("Multiclass", compare(tasks, general, seeds))
    if "leaves" in parts and arguments.leaves:
        pairs = zip(
            ["1 v 2", "1 v 3", "2 v 3"], workloads.leaves(arguments.leaves, True), strict=True
        )
        print_tasks("Leaves, 32 × 32 colour", compare(dict(pairs), general, seeds))
    if "large" in parts:
        large([name for name in names if name in (*OURS, "LightGBM", "LogisticRegression")])
    if "calibration" in parts:
        calibration(arguments.method, seeds)


if __name__ == "__main__":
    main()
