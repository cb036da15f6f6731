"""What each heuristic earns: held-out scores with it, less those without it, on the same splits.

python -m bench.ablations [--adbench FOLDER] [--only NAME ...] [--seeds N ...]

The seeds are those of the fits. A heuristic should gain more than scores vary between them.
"""

import argparse
import warnings
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
from joblib import Parallel, delayed
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold, StratifiedKFold

import fastelm
from bench.measures import score
from bench.output import print_machine, print_table
from bench.suite import large_tasks, real_tables, regression_sets, workloads
from bench.suite.workloads import Task
from fastelm._columns import cross_search, encoding
from fastelm._training import auto, objectives, prepare
from fastelm._training.train import LEARNERS

Splits = Iterator[tuple[Task, Task]]  # training rows and test rows


class Ablation(NamedTuple):
    method: str
    suites: tuple[str, ...]
    without: Any  # a context in which fits lack the heuristic


def _tuned(method: str, table: str = "settings", **changes: Any) -> Any:
    learner = LEARNERS[method]
    changed = replace(learner, **{table: replace(getattr(learner, table), **changes)})
    return patch.dict(LEARNERS, {method: changed})


def _of_booster(**changes: Any) -> Ablation:
    return Ablation("auto", ("tables", "keel"), _tuned("auto", **changes))


def _of_rules(**changes: Any) -> Ablation:
    rules = replace(LEARNERS["auto"].settings.rules, **changes)
    return Ablation("auto", tuple(_LARGE), _tuned("auto", rules=rules))


def _unstacked(objective: type) -> Any:
    return patch.object(objective, "stack", lambda self, held_out, prior, *_: prior)


def _all_or_nothing(self: Any, gain: float, support: np.ndarray) -> np.ndarray:
    return np.array([0.5 * (gain < self.blend.ample_gain)])


@cache
def ablations() -> dict[str, Ablation]:
    return {
        "single columns": _of_booster(single_lanes=0),
        "nudged winners": _of_booster(nudged_share=0),
        "contrasts": _of_booster(nudged_share=1),
        "favoured columns": _of_booster(favoured_share=0),
        "warm-up": _of_booster(warm_rounds=1),
        "direct links": _of_booster(link_trust=0),
        "crosses": Ablation(
            "auto", ("tables",), patch.object(encoding, "find_crosses", lambda *_: [])
        ),
        "fine bins": Ablation(
            "auto", ("tables",), patch.object(cross_search, "_LEAST_FINE_Z", np.inf)
        ),
        "resting scores": _of_booster(scored_rounds=1_000)._replace(suites=("tables",)),
        "rules from earlier ones": _of_rules(child_share=0),
        "rules on favoured features": _of_rules(favoured_share=0),
        "rules on directions": _of_rules(directions=0)._replace(suites=(*_LARGE, "million")),
        "toll on gates": _of_rules(toll=0, last_toll=0),
        "dropping weak rules": _of_rules(least_gain=0),
        "cut outliers": _of_rules(most_pull=1e30)._replace(suites=("claims",)),
        "early end of stages": Ablation("auto", tuple(_LARGE), _tuned("auto", ample_gain=0)),
        "blend": Ablation(
            "auto",
            ("tables", "keel", "regression"),
            _tuned("auto", "blend", small_rows=0, most_cells=0),
        ),
        "gradual blend": Ablation(
            "auto", ("keel",), patch.object(auto.Auto, "_flat_parts", _all_or_nothing)
        ),
        "blend by spreads": Ablation(
            "auto", ("keel",), patch.object(auto, "_spreads", lambda *_: 1)
        ),
        "capped gain": Ablation(
            "auto", ("keel", "tiny class"), _tuned("auto", "blend", most_row_gain=np.inf)
        ),
        "copy detection": Ablation(
            "auto",
            ("tables", "keel", "oversampled"),
            patch.object(prepare, "find_copies", lambda *_: None),
        ),
        "screen": Ablation(
            "balanced", ("tables", "keel", "idle columns"), _tuned("balanced", screens=False)
        ),
        "linear network": Ablation(
            "balanced", ("tables", "keel", "rare class"), _tuned("balanced", linear_scale=0)
        ),
        "stacking by log loss": Ablation(
            "balanced", ("tables", "keel", "rare class"), _unstacked(objectives.Classification)
        ),
        "stacking by least squares": Ablation(
            "balanced", ("regression",), _unstacked(objectives.Regression)
        ),
        "pilots": Ablation(
            "balanced", ("tables", "keel", "regression"), _tuned("balanced", pilot_rows=np.inf)
        ),
    }


@cache
def _tasks(suite: str, adbench: Path | None) -> list[Any]:
    if suite == "tables":
        return [real_tables.load(name, adbench) for name in real_tables.chosen(None, adbench)]
    if suite == "regression":
        return list(map(regression_sets.load, regression_sets.FILES))
    return list(map(workloads.keel, workloads.KEEL_TASKS))


def _real(suite: str, X: Any, y: np.ndarray) -> Splits:
    """The regression sets are large, so two of their five folds will do."""
    if suite == "tables":
        X, splits = X.iloc, real_tables.splits(y)
    elif suite == "regression":
        splits = list(KFold(5, shuffle=True, random_state=0).split(X))[:2]
    else:
        splits = list(StratifiedKFold(5, shuffle=True, random_state=0).split(X, y))
    for train, test in splits:
        if suite == "oversampled":  # KEEL, with its rare rows drawn again until the classes balance
            counts = np.bincount(y[train])
            rare = train[y[train] == counts.argmin()]
            train = np.append(train, np.random.default_rng(0).choice(rare, np.ptp(counts)))
        yield (X[train], y[train]), (X[test], y[test])


def _idle_columns(seed: int) -> Splits:
    """300 rows, in which a sum, a product or a corner of a few of 40 columns decides."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(3300, 40))
    for signal in X[:, :3].sum(axis=1) / 1.7, 1.3 * X[:, 0] * X[:, 1], X[:, :2].min(axis=1) + 0.7:
        y = (signal + rng.normal(0, 0.4, len(X)) > 1.2).astype(int)
        yield (X[:300], y[:300]), (X[300:], y[300:])


def _tiny_class(seed: int) -> Splits:
    """3,000 rows of two classes that are easy to learn, and a few of a third."""
    for n_rows in 2, 4, 8:
        X = np.random.default_rng(seed).normal(size=(23_000, 6))
        y, tiny = ((X[:, 0] > 0.5) & (X[:, 1] < 0)).astype(int), np.r_[:n_rows, 3000:3200]
        y[tiny] = 2
        X[tiny, 2:4] += 2.5
        yield (X[:3000], y[:3000]), (X[3000:], y[3000:])


def _rare_class(seed: int) -> Splits:
    """300,000 rows, of which one in a thousand is shifted along a line."""
    rng = np.random.default_rng(seed)
    y = (rng.random(600_000) < 0.001).astype(int)
    X = rng.normal(size=(600_000, 10)) + np.outer(y, np.arange(10) < 4) * 1.5
    yield (X[:300_000], y[:300_000]), (X[300_000:], y[300_000:])


def _claims(seed: int) -> Splits:
    """210,000 policies, of which a few have a log-normal claim. The test is of their true means."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(260_000, 8))
    chance = 0.05 * np.exp((np.sin(2 * X[:, 0]) * X[:, 1] + X[:, 2]) / 3)
    y = (rng.random(len(X)) < chance) * rng.lognormal(-1.125, 1.5, len(X))
    yield (X[:210_000], y[:210_000]), (X[210_000:], chance[210_000:])


_LARGE = {"payments": large_tasks.payments, "bumps": large_tasks.bumps}
_SYNTHETIC = {
    "idle columns": _idle_columns,
    "tiny class": _tiny_class,
    "rare class": _rare_class,
    "claims": _claims,
}


def _held_out(suite: str, method: str, seed: int, train: Task, test: Task) -> list[float]:
    is_regression = suite in ("regression", "claims")
    fit = fastelm.fit_regressor if is_regression else fastelm.fit
    model, (X, y) = fit(*train, method=method, random_state=seed, n_jobs=1), test
    if is_regression:
        return [100 * r2_score(y, model.predict(X, n_jobs=1))]
    chances = model.predict_proba(X, prior="decision", n_jobs=1)
    return list(score(y, chances.argmax(axis=1), chances).values())


def measure(name: str | None, method: str, suite: str, seed: int, adbench: Path | None) -> Any:
    """The means over a suite's tasks, without the named heuristic."""
    warnings.simplefilter("ignore")
    if make := _SYNTHETIC.get(suite):
        tasks = list(map(make, range(4)))
    elif suite == "million":
        tasks = [[workloads.large_task()]]
    elif draw := _LARGE.get(suite):
        tasks = [[(draw(300_000, 0), draw(300_000, -1))]]
    else:
        tasks = [_real(suite, *task) for task in _tasks(suite, adbench)]
    with ablations()[name].without if name else nullcontext():
        each = [
            [_held_out(suite, method, 5 * seed + k, *split) for k, split in enumerate(splits)]
            for splits in tasks
        ]
    return np.mean([np.mean(own, axis=0) for own in each], axis=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--adbench", type=Path, help="the folder of ADBench's .npz files")
    parser.add_argument("--only", nargs="+", choices=ablations(), default=list(ablations()))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    arguments = parser.parse_args()
    chosen = {name: ablations()[name] for name in arguments.only}
    lacking = [(name, own.method, suite) for name, own in chosen.items() for suite in own.suites]
    whole = list(dict.fromkeys((None, method, suite) for _, method, suite in lacking))
    jobs = (
        delayed(measure)(*run, seed, arguments.adbench)
        for run in whole + lacking
        for seed in arguments.seeds
    )
    # The default backend can't send this module's cached functions.
    results = iter(Parallel(n_jobs=-1, backend="multiprocessing", verbose=10)(jobs))
    scores = {run: np.array([next(results) for _ in arguments.seeds]) for run in whole + lacking}

    def show(values: np.ndarray, format: str) -> str:
        return " / ".join(format.format(value) for value in values)

    print_machine()
    rows = [
        [
            *run[1:],
            show(scores[run].mean(axis=0), "{:.2f}"),
            show(scores[run].std(0, ddof=1), "{:.2f}"),
        ]
        for run in whole
    ]
    title = "G-mean / average precision / ROC AUC, or else R², in percent"
    print_table(title, ["Method", "Tasks", "Mean", "Deviation between seeds"], rows)
    rows = [
        [*run, show((scores[None, *run[1:]] - scores[run]).mean(axis=0), "{:+.2f}")]
        for run in lacking
    ]
    print_table("Gains", ["Heuristic", "Method", "Tasks", "Gain"], rows)


if __name__ == "__main__":
    main()
