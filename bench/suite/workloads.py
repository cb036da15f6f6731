"""The data and the jobs that every benchmark shares."""

import json
import os
import subprocess
import sys
import time
from compileall import compile_dir
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import fastelm
from fastelm.datasets import load_keel, read_images
from .methods import OURS

if TYPE_CHECKING:
    from pandas import DataFrame

Task = tuple[np.ndarray, np.ndarray]
Table = tuple["DataFrame", np.ndarray]

# The published experiment's data sets, with their node counts.
PUBLISHED_NODES = {
    "glass1": 50,
    "haberman": 50,
    "ecoli1": 50,
    "new-thyroid1": 50,
    "glass6": 50,
    "ecoli3": 50,
    "yeast-0-5-6-7-9_vs_4": 50,
    "glass-0-1-6_vs_2": 100,
    "yeast-1_vs_7": 100,
    "page-blocks-1-3_vs_4": 100,
    "glass5": 100,
    "yeast5": 300,
    "yeast6": 300,
}
MULTICLASS = ["page-blocks", "car", "flare", "cleveland", "newthyroid", "dermatology"]
_KEEL_TASKS = """
    abalone-17_vs_7-8-9-10 abalone-19_vs_10-11-12-13 abalone-20_vs_8-9-10 abalone-21_vs_8
    abalone-3_vs_11 abalone19 abalone9-18 car-good car-vgood cleveland-0_vs_4 dermatology-6
    ecoli-0-1-3-7_vs_2-6 ecoli-0-1-4-6_vs_5 ecoli-0-1-4-7_vs_2-3-5-6 ecoli-0-1-4-7_vs_5-6
    ecoli-0-1_vs_2-3-5 ecoli-0-1_vs_5 ecoli-0-2-3-4_vs_5 ecoli-0-2-6-7_vs_3-5 ecoli-0-3-4-6_vs_5
    ecoli-0-3-4-7_vs_5-6 ecoli-0-3-4_vs_5 ecoli-0-4-6_vs_5 ecoli-0-6-7_vs_3-5 ecoli-0-6-7_vs_5
    ecoli-0_vs_1 ecoli1 ecoli2 ecoli3 ecoli4 flare-F glass-0-1-2-3_vs_4-5-6 glass-0-1-4-6_vs_2
    glass-0-1-5_vs_2 glass-0-1-6_vs_2 glass-0-1-6_vs_5 glass-0-4_vs_5 glass-0-6_vs_5 glass0
    glass1 glass2 glass4 glass5 glass6 haberman iris0 kddcup-buffer_overflow_vs_back
    kddcup-guess_passwd_vs_satan kddcup-land_vs_portsweep kddcup-land_vs_satan
    kddcup-rootkit-imap_vs_back kr-vs-k-one_vs_fifteen kr-vs-k-three_vs_eleven
    kr-vs-k-zero-one_vs_draw kr-vs-k-zero_vs_eight kr-vs-k-zero_vs_fifteen
    led7digit-0-2-4-5-6-7-8-9_vs_1 lymphography-normal-fibrosis new-thyroid1 new_thyroid2
    page-blocks-1-3_vs_4 page-blocks0 pima poker-8-9_vs_5 poker-8-9_vs_6 poker-8_vs_6
    poker-9_vs_7 segment0 shuttle-2_vs_5 shuttle-6_vs_2-3 shuttle-c0-vs-c4 shuttle-c2-vs-c4
    vehicle0 vehicle1 vehicle2 vehicle3 vowel0 winequality-red-3_vs_5 winequality-red-4
    winequality-red-8_vs_6-7 winequality-red-8_vs_6 winequality-white-3-9_vs_5
    winequality-white-3_vs_7 winequality-white-9_vs_4 wisconsin yeast-0-2-5-6_vs_3-7-8-9
    yeast-0-2-5-7-9_vs_3-6-8 yeast-0-3-5-9_vs_7-8 yeast-0-5-6-7-9_vs_4 yeast-1-2-8-9_vs_7
    yeast-1-4-5-8_vs_7 yeast-1_vs_7 yeast-2_vs_4 yeast-2_vs_8 yeast1 yeast3 yeast4 yeast5 yeast6
    zoo-3
"""
KEEL_TASKS = _KEEL_TASKS.split()

# The text columns of `mixed_table`, with their numbers of levels.
MIXED_LEVELS = {"channel": 5, "region": 50, "merchant": 2_000, "customer": 50_000}

BARE_IMPORT = "import numba, scipy.linalg"
_FIRST_FIT = """
import numpy as np, fastelm
X = np.random.default_rng(0).normal(size=(300, 8))
fastelm.fit(X, X[:, 0] > 1, random_state=0, **{options!r})
"""


def keel(name: str) -> Task:
    X, y = load_keel(name, drop_incomplete=True)
    return X, np.unique(y, return_inverse=True)[1]


def leaves(folder: Path, color: bool) -> list[Task]:
    """Each pair of species at 2:1: the first 60 photographs of one, and 30 of the other."""
    X, y = read_images(folder, size=(32, 32), color=color)
    species = [X[y == name] for name in np.unique(y)]
    labels = np.repeat([0, 1], [60, 30])
    return [(np.vstack([a[:60], b[:30]]), labels) for a, b in combinations(species, 2)]


def normal_rows(n_rows: int = 200_000, seed: int = 0) -> Task:
    """30 normal features; about a tenth of the rows are positive, by a noisy, curved rule."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, 30))
    signal = X[:, 0] + X[:, 1] - X[:, 2] + 0.5 * X[:, 3] * X[:, 4]
    return X, (signal + 0.5 * rng.standard_normal(n_rows) > 2.4).astype(np.int8)


def segments(count: int = 200) -> list[Task]:
    """A batch job's tables, one for each shop or machine: 24 to 500 rows of 8 numbers.

    Each has a rule of its own, which marks a sixth of its rows.
    """
    rng, tasks = np.random.default_rng(0), []
    for n_rows in np.geomspace(24, 500, count).astype(int):
        X = rng.standard_normal((n_rows, 8))
        signal = X @ rng.standard_normal(8) + X[:, 0] * X[:, 1] + rng.standard_normal(n_rows)
        tasks.append((X, (signal > np.quantile(signal, 5 / 6)).astype(np.int8)))
    return tasks


def large_task(seed: int = 0) -> tuple[Task, Task]:
    """A million training rows and 200,000 test rows, 1% positive."""
    from sklearn.datasets import make_classification

    X, y = make_classification(
        1_200_000,
        30,
        n_informative=12,
        n_redundant=6,
        n_clusters_per_class=3,
        weights=[0.99],
        flip_y=0,
        random_state=seed,
    )
    X = np.ascontiguousarray(X)
    return (X[:1_000_000], y[:1_000_000]), (X[1_000_000:], y[1_000_000:])


def many_labels(n_rows: int, seed: int = 0) -> Task:
    """20 labels, from 1% to 20% common, each a mix of the same five effects among 20 columns."""
    shapes, rng = np.random.default_rng(0), np.random.default_rng(seed + 1)
    X = rng.normal(size=(n_rows, 20))
    effects = np.c_[X[:, :3], X[:, 0] * X[:, 3], np.sin(2 * X[:, 1])]
    scores = effects @ shapes.normal(size=(5, 20)) + rng.normal(0, 0.6, (n_rows, 20))
    ranks = scores.argsort(axis=0).argsort(axis=0) / n_rows
    return X, (ranks >= 1 - np.geomspace(0.01, 0.2, 20)).astype(int)


def mixed_table(n_rows: int, seed: int = 0) -> Table:
    """Card payments, about 3% of them fraud, with six numeric columns and four of text.

    The odds of fraud follow thresholds, an interaction, a cross of two categories, a gap, and an
    effect for each level. Levels have a long tail, so that the rare ones take many rows to learn.
    Every seed draws its rows from the same population.
    """
    import pandas as pd

    population, rng = np.random.default_rng(0), np.random.default_rng([1, seed])
    amount, hour = rng.lognormal(3, 1, n_rows).round(2), rng.integers(24, size=n_rows)
    risk, trend, noise, age = rng.standard_normal((4, n_rows))
    age[rng.random(n_rows) < 0.1] = np.nan
    columns = dict(amount=amount, hour=hour, risk=risk, trend=trend, noise=noise, age=age)
    log_odds = 0.8 * risk + 0.6 * risk * trend + 1.5 * (amount > 100) + (hour < 5) + np.isnan(age)

    codes = {}
    for name, n_levels in MIXED_LEVELS.items():
        codes[name] = (n_levels * rng.random(n_rows) ** 3).astype(np.int32)
        log_odds += population.normal(0, 0.9, n_levels)[codes[name]]
        levels = pd.Index([f"{name}-{level}" for level in range(n_levels)])
        columns[name] = levels.take(codes[name])
    cross = population.normal(0, 0.7, (MIXED_LEVELS["channel"], MIXED_LEVELS["region"]))
    log_odds += cross[codes["channel"], codes["region"]]
    return pd.DataFrame(columns), (log_odds + rng.logistic(size=n_rows) > 6).astype(np.int8)


def first_fit(ours: str) -> str:
    """A script that imports fastelm and makes one small fit."""
    return _FIRST_FIT.format(options=OURS[ours])


def first_prediction(path: str, row: dict[str, Any]) -> str:
    """A script that loads a model and predicts this row."""
    model = f"fastelm.load({path!r})"
    return f"import json, fastelm; {model}.predict_proba([json.loads({json.dumps(row)!r})])"


def process_seconds(code: str, cache: str) -> float:
    """Wall time of a new Python process, whose kernel cache is in the folder `cache`."""
    # An installed package has its bytecode, as the peers do. An editable one must write it.
    compile_dir(Path(fastelm.__file__).parent, quiet=1)
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, "-c", code], env={**os.environ, "NUMBA_CACHE_DIR": cache}, check=True
    )
    return time.perf_counter() - start
