"""Two tasks that keep rewarding more rows, and the LightGBM that suits them.

Each gives (X, y) for any number of rows. The parts are independent draws from one population, and
part -1 is for testing.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from .workloads import Table

TEST_ROWS = 300_000
# With twice the default's leaves, which the many patterns need.
LIGHTGBM = dict(learning_rate=0.1, num_leaves=63, colsample_bytree=0.8, reg_lambda=10, verbose=-1)
_MEASURES, _MERCHANTS = 24, 20_000


@cache
def _patterns() -> tuple[list[dict[str, Any]], np.ndarray]:
    """Each risky or safe pattern, and each merchant's effect."""
    population, patterns = np.random.RandomState(0), []
    while len(patterns) < 400:
        own = {"columns": population.choice(_MEASURES, 3, replace=False)}
        own["sides"] = population.choice([-1, 1], (3, 1))
        own["cuts"] = population.uniform(0.2, 1, (3, 1))
        patterns.append(own | {"effect": population.normal(0, 1.2)})
    return patterns, population.normal(0, 0.6, _MERCHANTS)


def payments(n_rows: int, part: int = 0) -> Table:
    """About 5% are positive. The log odds add up 400 narrow patterns, each of three cuts on 24
    measures; a merchant's effect; and the amount, at night. Such steps suit trees.

    The true chances have an average precision of 78.6.
    """
    rng, (patterns, effects) = np.random.RandomState(1000 + part), _patterns()
    measures = rng.normal(size=(_MEASURES, n_rows)).astype(np.float32)
    merchants = (rng.rand(n_rows) ** 3 * _MERCHANTS).astype(int)
    table = {f"x{at}": own for at, own in enumerate(measures)}
    hours = rng.randint(0, 24, n_rows)
    table |= {"amount": rng.lognormal(3, 1.2, n_rows).round(2), "hour": hours}
    levels = "m" + pd.RangeIndex(_MERCHANTS).astype(str)
    table["merchant"] = pd.Categorical.from_codes(merchants, levels)

    log_odds = effects[merchants] - 7.4 + np.where(hours < 6, 0.4 * np.log(table["amount"] / 20), 0)
    for own in patterns:
        is_past = measures[own["columns"]] * own["sides"].astype(np.float32) > own["cuts"]
        log_odds[is_past.all(axis=0)] += own["effect"]
    return pd.DataFrame(table), (rng.rand(n_rows) < expit(log_odds)).astype(int)


def bumps(n_rows: int, part: int = 0) -> Table:
    """About 4% are positive. The log odds add up 150 bell shapes, each in three of 20 columns."""
    population, rng = np.random.default_rng(1), np.random.default_rng(1000 + part)
    X, log_odds = rng.standard_normal((20, n_rows), np.float32), np.full(n_rows, -22.0)
    for _ in range(150):
        columns, centre = population.choice(20, 3, replace=False), population.normal(size=(3, 1))
        width, height = population.uniform(0.6, 1.1), population.normal(0.3, 2.5)
        log_odds += height * np.exp(-np.square(X[columns] - centre).sum(axis=0) / (2 * width**2))
    return pd.DataFrame(X.T).add_prefix("x"), (rng.random(n_rows) < expit(log_odds)).astype(int)


def with_target_means(X: pd.DataFrame, y: np.ndarray) -> tuple[pd.DataFrame, Callable[..., Any]]:
    """Each category as its cross-fitted mean of y, and a function that encodes new rows.

    With thousands of levels, LightGBM does better on these than on its own categories.
    """
    from sklearn.preprocessing import TargetEncoder

    encoders = {name: TargetEncoder(random_state=0) for name in X.select_dtypes("category")}

    def codes(table: pd.DataFrame, name: str) -> np.ndarray:
        return table[name].cat.codes.to_numpy()[:, None]

    def encode(new: pd.DataFrame) -> pd.DataFrame:
        return new.assign(**{c: own.transform(codes(new, c)) for c, own in encoders.items()})

    return X.assign(**{c: own.fit_transform(codes(X, c), y) for c, own in encoders.items()}), encode


def fit_lightgbm(X: pd.DataFrame, y: np.ndarray, threads: int) -> Callable[..., np.ndarray]:
    """Up to 2,000 trees, stopped early on a fifth of the rows, or 200,000. It gives a scorer."""
    from lightgbm import LGBMClassifier, early_stopping

    (X, encode), held = with_target_means(X, y), min(200_000, len(y) // 5)
    model = LGBMClassifier(n_estimators=2000, n_jobs=threads, **LIGHTGBM)
    stop = dict(eval_set=[(X[:held], y[:held])], callbacks=[early_stopping(30, verbose=False)])
    model.fit(X[held:], y[held:], **stop)
    return lambda new: model.predict_proba(encode(new))[:, 1]
