"""Held-out R² and fit times of `fit_regressor`, beside three ELM libraries and LightGBM.

python -m bench.regression [--methods NAME ...] [--sets NAME ...] [--seeds N ...]

PyRCN needs PyTorch, so it isn't in the "bench" extra: install pyrcn, or leave it out of --methods.
"""

import argparse
import contextlib
import io
import time
import warnings
from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import r2_score, root_mean_squared_error
from sklearn.model_selection import KFold, train_test_split
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

import fastelm
from bench.output import print_machine, print_row, print_table, result_path
from bench.suite import regression_sets
from bench.suite.methods import OURS
from bench.tables.classifiers import BAG_FOLDS, PATIENCE, STOPPING_SHARE, TREES

Predict = Callable[[np.ndarray], np.ndarray]
# What the ELM libraries choose from, on a fifth of the training rows. Untuned they are far worse.
NODES, INPUT_SCALES, RIDGES = (100, 400, 1600), (0.1, 0.3, 1.0, 3.0), (1e-5, 1e-3, 1e-1, 1e1)


def _ours(X: np.ndarray, y: np.ndarray, **options: Any) -> Predict:
    return fastelm.fit_regressor(X, y, random_state=0, n_jobs=1, **options).predict


def _lightgbm(X: np.ndarray, y: np.ndarray) -> Predict:
    return _stopped(*train_test_split(X, y, test_size=STOPPING_SHARE, random_state=0))


def _bagged_lightgbm(X: np.ndarray, y: np.ndarray) -> Predict:
    folds = KFold(BAG_FOLDS, shuffle=True, random_state=0).split(X)
    bag = [_stopped(X[train], X[stop], y[train], y[stop]) for train, stop in folds]
    return lambda rows: np.mean([predict(rows) for predict in bag], axis=0)


def _stopped(X: np.ndarray, X_stop: np.ndarray, y: np.ndarray, y_stop: np.ndarray) -> Predict:
    from lightgbm import LGBMRegressor, early_stopping

    stopping = [early_stopping(PATIENCE, verbose=False)]
    model = LGBMRegressor(**TREES, n_jobs=1, verbose=-1)
    return model.fit(X, y, eval_set=[(X_stop, y_stop)], callbacks=stopping).predict


def _hpelm(Z: np.ndarray, t: np.ndarray, nodes: int, ridge: float) -> Predict:
    import hpelm

    np.random.seed(0)  # its only source of random numbers
    elm = hpelm.ELM(Z.shape[1], 1, norm=ridge)
    elm.add_neurons(nodes, "tanh")
    with contextlib.redirect_stdout(io.StringIO()):
        elm.train(Z, t[:, None], "r")
    return lambda rows: elm.predict(rows)[:, 0]


def _scikit_elm(Z: np.ndarray, t: np.ndarray, nodes: int, ridge: float) -> Predict:
    """Its weights shrink with the number of nodes, which is undone; and a column of ones gives
    the nodes the biases that they lack."""
    from skelm import ELMRegressor

    def widened(rows: np.ndarray) -> np.ndarray:
        return np.column_stack([rows * 3 / Z.shape[1] ** 0.5, np.ones(len(rows))]) * nodes**0.5

    elm = ELMRegressor(n_neurons=nodes, alpha=ridge, random_state=0).fit(widened(Z), t)
    return lambda rows: elm.predict(widened(rows))


def _pyrcn(Z: np.ndarray, t: np.ndarray, nodes: int, ridge: float) -> Predict:
    import torch
    from pyrcn.extreme_learning_machine import ELMRegressor

    torch.set_num_threads(1)
    scaling = 5 / Z.shape[1] ** 0.5  # of uniform weights, to the spread of the other two's
    elm = ELMRegressor(hidden_layer_size=nodes, input_scaling=scaling, alpha=ridge, random_state=0)
    return elm.fit(Z, t).predict


def _tuned(train: Callable[..., Predict], X: np.ndarray, y: np.ndarray) -> Predict:
    """On standardised inputs and targets: the scale and ridge at the middle size, then the size."""
    scaler, centre, spread = StandardScaler().fit(X), y.mean(), y.std()
    Z, t = scaler.transform(X), (y - centre) / spread
    inner, Z_valid, t_inner, t_valid = train_test_split(Z, t, test_size=0.2, random_state=0)

    def error(setting: tuple[int, float, float]) -> float:
        nodes, scale, ridge = setting
        predicted = train(inner * scale, t_inner, nodes, ridge)(Z_valid * scale)
        return float(np.nan_to_num(np.mean((predicted - t_valid) ** 2), nan=np.inf))

    best = min(product(NODES[1:2], INPUT_SCALES, RIDGES), key=error)
    nodes, scale, ridge = min(product(NODES, best[1:2], best[2:]), key=error)
    predict = train(Z * scale, t, nodes, ridge)
    return lambda rows: predict(scaler.transform(rows) * scale) * spread + centre


REGRESSORS: dict[str, Callable[[np.ndarray, np.ndarray], Predict]] = {
    **{name: partial(_ours, **options) for name, options in OURS.items()},
    "elm": partial(_ours, method="elm"),
    "LightGBM": _lightgbm,
    "BaggedLightGBM": _bagged_lightgbm,
    "hpelm": partial(_tuned, _hpelm),
    "scikit-elm": partial(_tuned, _scikit_elm),
    "PyRCN": partial(_tuned, _pyrcn),
}


def cross_validate(name: str, X: np.ndarray, y: np.ndarray, seeds: list[int]) -> dict[str, Any]:
    """The means of R² in percent, RMSE and a fit's seconds, over five folds for each seed."""
    results = []
    for seed in seeds:
        for train, test in KFold(5, shuffle=True, random_state=seed).split(X):
            start = time.perf_counter()
            predict = REGRESSORS[name](X[train], y[train])
            seconds, pair = time.perf_counter() - start, (y[test], predict(X[test]))
            results.append([100 * r2_score(*pair), root_mean_squared_error(*pair), seconds])
    r2, rmse, seconds = np.mean(results, axis=0)
    return {"method": name, "r2": r2, "rmse": rmse, "seconds": seconds}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--methods", nargs="+", choices=REGRESSORS, default=list(REGRESSORS))
    names = list(regression_sets.FILES)
    parser.add_argument("--sets", nargs="+", choices=names, default=names)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    arguments, results = parser.parse_args(), []
    warnings.simplefilter("ignore")
    for method in arguments.methods:  # so that no time includes an import or a compilation
        REGRESSORS[method](*regression_sets.load("concrete"))
    print_machine("lightgbm", "hpelm", "scikit-elm", *["pyrcn"] * ("PyRCN" in arguments.methods))
    print_table("R² in %, and seconds a fit on one thread", ["Set", "Rows", *arguments.methods])
    with threadpool_limits(1):
        for name in arguments.sets:
            X, y = regression_sets.load(name)
            own = [cross_validate(method, X, y, arguments.seeds) for method in arguments.methods]
            print_row(name, f"{len(y):,}", *(f"{r['r2']:.2f} ({r['seconds']:.2f})" for r in own))
            results += [{"set": name, **result} for result in own]
    table = pd.DataFrame(results)
    table.to_csv(result_path("regression.csv"), index=False)
    totals = table.groupby("method", sort=False).agg({"r2": "mean", "seconds": "sum"})
    print_row("Mean (sum)", "", *(f"{r2:.2f} ({s:.2f})" for r2, s in totals.to_numpy()))
    errors = table.pivot(index="set", columns="method", values="rmse")[arguments.methods]
    if (bag := errors.get("BaggedLightGBM")) is not None:
        print_row("Sets with a lower RMSE than BaggedLightGBM", "", *errors.lt(bag, axis=0).sum())


if __name__ == "__main__":
    main()
