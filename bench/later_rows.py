"""Fit on a dated table's earlier rows, and score the later ones.

python -m bench.later_rows [--method NAME]

Each table is cut after 50%, 65% and 80% of its rows, and tested on the next 20% at a budget of 2%.
"""

import argparse
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score, roc_auc_score

from bench.output import print_machine, print_row, print_table
from bench.suite.methods import add_method_option, fit_ours
from bench.suite.real_tables import RECIPES, Recipe, follow
from bench.suite.workloads import Table
from bench.tables.classifiers import Levels, fit_lightgbm

BUDGET, CUTS, MOST_ROWS = 0.02, (0.5, 0.65, 0.8), 70_000
_FLIGHT = (
    "time_hour",
    "sched_dep_time",
    "carrier",
    "flight",
    "tailnum",
    "origin",
    "dest",
    "distance",
)
_ROUTE = "time_hour", "carrier", "origin", "dest", "distance"
_STOP = "date", "problem", "lat", "long", "policePrecinct", "neighborhood"
# Each table's recipe, and its column of dates.
DATED = {
    "late-flight": (replace(RECIPES["late-flight"], features=_FLIGHT), "time_hour"),
    "cancelled-flight": (replace(RECIPES["cancelled-flight"], features=_ROUTE), "time_hour"),
    "bird-strike": (replace(RECIPES["bird-strike"], without=("remarks",)), "date"),
    "vehicle-search": (replace(RECIPES["vehicle-search"], features=_STOP), "date"),
    "disliked-film": (RECIPES["disliked-film"], "timestamp"),
    "email-spam": (replace(RECIPES["email-spam"], without=()), "time"),
}
# From training rows and new ones: the new rows' margins, and any intervals for their rates.
Scorer = Callable[[Table, pd.DataFrame], tuple[np.ndarray, dict[str, Any]]]


def load(recipe: Recipe, column: str) -> Table:
    """In time order, with the dates as the last column, "when"."""
    X, y = follow(recipe)
    unit = "s" if pd.api.types.is_numeric_dtype(X[column]) else None
    when = pd.to_datetime(X[column], utc=True, unit=unit).dt.tz_localize(None)
    X = X.drop(columns=column).assign(when=when)
    rows = X.sample(min(MOST_ROWS, len(X)), random_state=0).when.sort_values(kind="stable").index
    return X.loc[rows], np.unique(y, return_inverse=True)[1][rows]


def ours(
    name: str, train: Table, new: pd.DataFrame, **options: Any
) -> tuple[np.ndarray, dict[str, Any]]:
    model = fit_ours(name, *train, **options).at_operating_point(flag_rate=BUDGET)
    return model.decision_function(new), model.report.intervals


def lightgbm(train: Table, new: pd.DataFrame) -> tuple[np.ndarray, dict[str, Any]]:
    """It sees the weekday and the hour. The last fifth stops it and sets its threshold."""
    X, new = (
        own.assign(weekday=own.when.dt.day_of_week, hour=own.when.dt.hour).drop(columns="when")
        for own in (train[0], new)
    )
    y, cut = train[1], len(X) * 4 // 5
    levels = Levels(X[:cut])
    model = fit_lightgbm(levels, (X[:cut], y[:cut]), (X[cut:], y[cut:]), 1)
    held, scores = (model.predict_proba(levels.as_categories(own))[:, 1] for own in (X[cut:], new))
    return scores - np.quantile(held, 1 - BUDGET), {}


def measure(scorer: Scorer, table: Table, share: float) -> dict[str, float]:
    (X, y), cut = table, int(share * len(table[1]))
    later = slice(cut, cut + len(y) // 5)
    margins, intervals = scorer((X[:cut], y[:cut]), X[later])
    is_flagged, truth = margins > 0, y[later] == 1
    rates = dict(
        recall=is_flagged[truth].mean(),
        precision=truth[is_flagged].mean(),
        false_positive_rate=is_flagged[~truth].mean(),
        flag_rate=is_flagged.mean(),
    )
    covered = [low <= rates[name] <= high for name, (low, high) in intervals.items()]
    return dict(
        ap=100 * average_precision_score(truth, margins),
        auc=100 * roc_auc_score(truth, margins),
        flagged=100 * rates["flag_rate"],
        holds=BUDGET / 2 <= rates["flag_rate"] <= 2 * BUDGET,
        covered=bool(covered) and all(covered),
    )


def main() -> None:
    add_method_option(parser := argparse.ArgumentParser(description=__doc__))
    method = parser.parse_args().method
    scorers: dict[str, Scorer] = {
        method: partial(ours, method),
        f"{method}, time=": partial(ours, method, time="when"),
        "LightGBM": lightgbm,
    }
    warnings.simplefilter("ignore")
    print_machine("lightgbm")
    print_table("Each table", ["Table", "Classifier", "Average precision", "ROC AUC", "Flagged"])
    results: dict[str, list[pd.DataFrame]] = {name: [] for name in scorers}
    for task, source in DATED.items():
        table = load(*source)
        for name, scorer in scorers.items():
            results[name].append(own := pd.DataFrame([measure(scorer, table, s) for s in CUTS]))
            flagged = ", ".join(f"{share:.2f}%" for share in own.flagged)
            print_row(task, name, f"{own.ap.mean():.1f}", f"{own.auc.mean():.1f}", flagged)
    header = ["Average precision", "ROC AUC", "Flags 1% to 4%", "All four intervals cover"]
    print_table(f"All {len(DATED) * len(CUTS)} cuts", ["Classifier", *header])
    for name, each in results.items():
        own = pd.concat(each)
        means = f"{own.ap.mean():.2f}", f"{own.auc.mean():.2f}"
        print_row(name, *means, own.holds.sum(), own.covered.sum())


if __name__ == "__main__":
    main()
