"""Each classifier as one call from a raw table to a fitted model, conversions included.

The boosted trees read categories natively. They train on four fifths of the rows; the other fifth
stops them early and sets their threshold, as fastelm's out-of-fold scores set its own.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import roc_curve
from sklearn.model_selection import train_test_split

from bench import peers
from bench.suite.methods import OURS, fit_ours
from bench.suite.workloads import Table

STOPPING_SHARE = 0.2
PATIENCE = 50  # rounds without a gain on the stopping rows
# Half of LightGBM's default step, and a cap on rounds that leaves the end to early stopping.
TREES = dict(n_estimators=2000, learning_rate=0.05, colsample_bytree=0.8)

Probabilities = Callable[..., np.ndarray]  # of a table
Booster = Callable[[Table, Table, int], Probabilities]


@dataclass(frozen=True)
class Fitted:
    """`probabilities` gives a column a class for raw rows, and `decide` turns them into codes."""

    probabilities: Probabilities
    decide: Callable[[np.ndarray], np.ndarray] = lambda p: p.argmax(axis=1)
    chances: Probabilities | None = None  # at the real prevalence, if `probabilities` aren't


def _text_columns(X: pd.DataFrame) -> list[str]:
    return list(X.select_dtypes(exclude=["number", "bool"]))


class Levels:
    """The sorted levels of a table's text columns. Any other value counts as missing."""

    def __init__(self, X: pd.DataFrame) -> None:
        self.known = {c: pd.Index(X[c].dropna().unique()).sort_values() for c in _text_columns(X)}

    def as_codes(self, X: pd.DataFrame) -> pd.DataFrame:
        """The table with each level as its position, and a missing one as -1."""
        codes = {}
        for column, known in self.known.items():
            positions, found = X[column].factorize(use_na_sentinel=False)
            codes[column] = known.get_indexer(found)[positions]
        return X.assign(**codes)

    def as_categories(self, X: pd.DataFrame) -> pd.DataFrame:
        X = self.as_codes(X)
        return X.assign(**{c: pd.Categorical.from_codes(X[c], k) for c, k in self.known.items()})


def fit_lightgbm(levels: Levels, train: Table, stop: Table, threads: int) -> Any:
    from lightgbm import LGBMClassifier, early_stopping

    return LGBMClassifier(**TREES, n_jobs=threads, verbose=-1).fit(
        levels.as_categories(train[0]),
        train[1],
        eval_set=[(levels.as_categories(stop[0]), stop[1])],
        callbacks=[early_stopping(PATIENCE, verbose=False)],
    )


def _lightgbm(train: Table, stop: Table, threads: int) -> Probabilities:
    levels = Levels(train[0])
    model = fit_lightgbm(levels, train, stop, threads)
    return lambda X, **options: model.predict_proba(levels.as_categories(X), **options)


def _xgboost(train: Table, stop: Table, threads: int) -> Probabilities:
    from xgboost import XGBClassifier

    convert = Levels(train[0]).as_categories
    # Trees of LightGBM's shape score about 0.3 more in average precision than XGBoost's own.
    shape = dict(grow_policy="lossguide", max_leaves=31, max_depth=0)
    model = XGBClassifier(
        **TREES, **shape, early_stopping_rounds=PATIENCE, enable_categorical=True, n_jobs=threads
    )
    model.fit(convert(train[0]), train[1], eval_set=[(convert(stop[0]), stop[1])], verbose=False)
    return lambda X: model.predict_proba(convert(X))


def _catboost(train: Table, stop: Table, threads: int) -> Probabilities:
    from catboost import CatBoostClassifier

    text = _text_columns(train[0])

    def convert(X: pd.DataFrame) -> pd.DataFrame:
        """CatBoost refuses a gap in a category, so gaps become a level."""
        return X.assign(**{column: X[column].fillna("missing") for column in text})

    model = CatBoostClassifier(
        iterations=1000,
        learning_rate=0.1,
        early_stopping_rounds=PATIENCE,
        cat_features=text,
        thread_count=threads,
        allow_writing_files=False,
        verbose=False,
    )
    model.fit(convert(train[0]), train[1], eval_set=(convert(stop[0]), stop[1]))
    return lambda X: model.predict_proba(convert(X), thread_count=threads)


def hold_back(X: pd.DataFrame, y: np.ndarray) -> list[Table]:
    """The rows to train on, and those to stop on."""
    sides = train_test_split(
        np.arange(len(y)), test_size=STOPPING_SHARE, stratify=y, random_state=0
    )
    return [(X.iloc[rows], y[rows]) for rows in sides]


def _stopped_early(booster: Booster, X: pd.DataFrame, y: np.ndarray, threads: int) -> Fitted:
    """Two classes get the threshold of best G-mean; more get the best probability over prior."""
    train, stop = hold_back(X, y)
    probabilities, counts = booster(train, stop, threads), np.bincount(y)
    if len(counts) > 2:
        return Fitted(probabilities, lambda p: (p / counts).argmax(axis=1))
    false_alarms, recalls, thresholds = roc_curve(stop[1], probabilities(stop[0])[:, 1])
    threshold = thresholds[(recalls * (1 - false_alarms)).argmax()]
    return Fitted(probabilities, lambda p: (p[:, 1] >= threshold).astype(int))


def _forest(X: pd.DataFrame, y: np.ndarray, threads: int) -> Fitted:
    convert = Levels(X).as_codes
    model = peers.forest(n_jobs=threads).fit(convert(X), y)
    return Fitted(lambda X: model.predict_proba(convert(X)))


def _ours(name: str, X: pd.DataFrame, y: np.ndarray, threads: int, **options: Any) -> Fitted:
    model = fit_ours(name, X, y, n_jobs=threads, **options)
    chances = partial(model.predict_proba, n_jobs=threads)
    return Fitted(partial(chances, prior="decision"), chances=chances)


# Takes the features, the class codes and a thread count. Ours also take options of `fastelm.fit`.
Classifier = Callable[..., Fitted]
CLASSIFIERS: dict[str, Classifier] = {
    **{name: partial(_ours, name) for name in OURS},
    "LightGBM": partial(_stopped_early, _lightgbm),
    "CatBoost": partial(_stopped_early, _catboost),
    "XGBoost": partial(_stopped_early, _xgboost),
    "BalancedRandomForest": _forest,
}
