"""Each classifier as one call from a raw table to a fitted model, conversions included.

The boosted trees read categories natively. They train on four fifths of the rows; the other fifth
stops them early and sets their threshold, as fastelm's out-of-fold scores set its own. A bag has
one such model for each of five folds.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import roc_curve
from sklearn.model_selection import StratifiedKFold, train_test_split

from bench import peers
from bench.suite.methods import OURS, fit_ours
from bench.suite.workloads import Table

STOPPING_SHARE = 0.2
PATIENCE = 50  # rounds without a gain on the stopping rows
# Half of LightGBM's default step, and a cap on rounds that leaves the end to early stopping.
TREES = dict(n_estimators=2000, learning_rate=0.05, colsample_bytree=0.8)
BAG_FOLDS = 5
# Besides those: small trees, large trees, and random splits of two sizes.
_ROW_SAMPLES = dict(subsample=0.8, subsample_freq=1, colsample_bytree=0.5)
TUNED_TREES = [
    {},
    _ROW_SAMPLES | dict(num_leaves=8, reg_lambda=5, cat_smooth=30, max_cat_to_onehot=16),
    _ROW_SAMPLES | dict(num_leaves=96, reg_lambda=2, cat_l2=30, min_child_samples=5),
    dict(extra_trees=True, num_leaves=48, reg_lambda=1, min_child_samples=5, min_data_per_group=20),
    dict(extra_trees=True, num_leaves=16, reg_lambda=5, colsample_bytree=0.5, max_cat_to_onehot=32),
]
GREEDY_PICKS = 20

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


def _gaps_as_levels(text: list[str], X: pd.DataFrame) -> pd.DataFrame:
    """CatBoost and ChimeraBoost refuse a gap in a category."""
    return X.assign(**{column: X[column].fillna("missing") for column in text})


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


def fit_lightgbm(levels: Levels, train: Table, stop: Table, threads: int, **settings: Any) -> Any:
    from lightgbm import LGBMClassifier, early_stopping

    return LGBMClassifier(**TREES | settings, n_jobs=threads, verbose=-1).fit(
        levels.as_categories(train[0]),
        train[1],
        eval_set=[(levels.as_categories(stop[0]), stop[1])],
        callbacks=[early_stopping(PATIENCE, verbose=False)],
    )


def _lightgbm(train: Table, stop: Table, threads: int, **settings: Any) -> Probabilities:
    levels = Levels(train[0])
    model = fit_lightgbm(levels, train, stop, threads, **settings)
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

    convert = partial(_gaps_as_levels, text := _text_columns(train[0]))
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


def _with_threshold(
    probabilities: Probabilities, y: np.ndarray, held_y: np.ndarray, held_out: np.ndarray
) -> Fitted:
    """Two classes get the threshold of best G-mean; more get the best probability over prior."""
    if len(counts := np.bincount(y)) > 2:
        return Fitted(probabilities, lambda p: (p / counts).argmax(axis=1))
    false_alarms, recalls, thresholds = roc_curve(held_y, held_out[:, 1])
    threshold = thresholds[(recalls * (1 - false_alarms)).argmax()]
    return Fitted(probabilities, lambda p: (p[:, 1] >= threshold).astype(int))


def _stopped_early(booster: Booster, X: pd.DataFrame, y: np.ndarray, threads: int) -> Fitted:
    train, stop = hold_back(X, y)
    probabilities = booster(train, stop, threads)
    return _with_threshold(probabilities, y, stop[1], probabilities(stop[0]))


def _bagged(boosters: list[Booster], X: pd.DataFrame, y: np.ndarray, threads: int) -> Fitted:
    """A bag of each booster. Greedy selection on out-of-fold log loss gives the bags' shares."""
    held_out = np.empty((len(boosters), len(y), y.max() + 1))
    bags: list[list[Probabilities]] = [[] for _ in boosters]
    for sides in StratifiedKFold(BAG_FOLDS, shuffle=True, random_state=0).split(y, y):
        train, stop = ((X.iloc[rows], y[rows]) for rows in sides)
        for booster, bag, own in zip(boosters, bags, held_out, strict=True):
            bag.append(booster(train, stop, threads))
            own[sides[1]] = bag[-1](stop[0])
    of_truth, shares = held_out[:, np.arange(len(y)), y], np.zeros(len(bags))
    for _ in range(GREEDY_PICKS):
        shares[np.log(shares @ of_truth + of_truth + 1e-12).sum(axis=1).argmax()] += 1
    shares /= GREEDY_PICKS

    def probabilities(X: pd.DataFrame) -> np.ndarray:
        chosen = [(share, bag) for share, bag in zip(shares, bags, strict=True) if share]
        return sum(share / BAG_FOLDS * model(X) for share, bag in chosen for model in bag)

    return _with_threshold(probabilities, y, y, np.tensordot(shares, held_out, 1))


def _chimeraboost(X: pd.DataFrame, y: np.ndarray, threads: int) -> Fitted:
    """By default it stops early and refits on all the rows, so none is left to set a threshold."""
    from chimeraboost import ChimeraBoostClassifier

    convert, counts = partial(_gaps_as_levels, text := _text_columns(X)), np.bincount(y)
    model = ChimeraBoostClassifier(thread_count=threads, random_state=0)
    model.fit(convert(X), y, cat_features=text or None)
    return Fitted(lambda X: model.predict_proba(convert(X)), lambda p: (p / counts).argmax(axis=1))


def _forest(X: pd.DataFrame, y: np.ndarray, threads: int) -> Fitted:
    convert = Levels(X).as_codes
    model = peers.forest(n_jobs=threads).fit(convert(X), y)
    return Fitted(lambda X: model.predict_proba(convert(X)))


def _ours(name: str, X: pd.DataFrame, y: np.ndarray, threads: int, **options: Any) -> Fitted:
    model = fit_ours(name, X, y, n_jobs=threads, **options)
    chances = partial(model.predict_proba, n_jobs=threads)
    return Fitted(partial(chances, prior="decision"), chances=chances)


# Takes the features, the class codes and a thread count. Ours also take `fit_ours`'s options.
Classifier = Callable[..., Fitted]
CLASSIFIERS: dict[str, Classifier] = {
    **{name: partial(_ours, name) for name in OURS},
    "LightGBM": partial(_stopped_early, _lightgbm),
    "CatBoost": partial(_stopped_early, _catboost),
    "XGBoost": partial(_stopped_early, _xgboost),
    "BalancedRandomForest": _forest,
    "BaggedLightGBM": partial(_bagged, [_lightgbm]),
    "BaggedCatBoost": partial(_bagged, [_catboost]),
    "TunedLightGBM": partial(_bagged, [partial(_lightgbm, **own) for own in TUNED_TREES]),
    "ChimeraBoost": _chimeraboost,
}
