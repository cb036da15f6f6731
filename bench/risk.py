"""Constraints, amounts, free text and prediction intervals, beside LightGBM, on one thread.

python -m bench.risk [monotone] [amounts] [text] [intervals] [--seeds N] [--effort N]
"""

import argparse
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor, early_stopping
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, d2_tweedie_score, roc_auc_score
from sklearn.model_selection import KFold, StratifiedKFold, cross_val_predict, train_test_split
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

import fastelm
from bench.output import print_machine, print_row, print_table
from bench.suite import regression_sets, risk_tasks
from bench.suite.real_tables import RECIPES, splits
from bench.suite.risk_tasks import Amounts
from bench.tables.classifiers import PATIENCE, STOPPING_SHARE, TREES, Levels, hold_back

CONFIDENCE = 0.9
LOSSES = {1: "poisson", 1.5: "tweedie", 2: "gamma"}
Scores = Callable[[Any], np.ndarray]  # of new rows
ONE_THREAD = dict(n_jobs=1, verbose=-1)


def stopping() -> dict[str, Any]:
    return dict(callbacks=[early_stopping(PATIENCE, verbose=False)])


def ours(X: pd.DataFrame, y: np.ndarray, seed: int, **options: Any) -> Scores:
    return fastelm.fit(X, y, random_state=seed, n_jobs=1, **options).decision_function


def lightgbm(X: pd.DataFrame, y: np.ndarray, seed: int, **options: Any) -> Scores:
    (X, y), (X_stop, y_stop) = hold_back(X, y)
    convert = Levels(X).as_categories
    model = LGBMClassifier(**TREES, **ONE_THREAD, random_state=seed, **options)
    model.fit(convert(X), y, eval_set=[(convert(X_stop), y_stop)], **stopping())
    return lambda new: model.predict_proba(convert(new))[:, 1]


def lightgbm_on_words(X: pd.DataFrame, y: np.ndarray, seed: int, text: list[str]) -> Scores:
    """Each column of text gives way to an out-of-fold logistic score of its TF-IDF."""
    models, held_out, folds = {}, {}, StratifiedKFold(5, shuffle=True, random_state=0)
    for name in text:
        terms = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True)
        texts = X[name].fillna("")
        model = make_pipeline(terms, LogisticRegression(C=4))
        held_out[name] = cross_val_predict(model, texts, y, cv=folds, method="decision_function")
        models[name] = model.fit(texts, y)
    scores = lightgbm(X.assign(**held_out), y, seed)
    return lambda new: scores(
        new.assign(
            **{name: own.decision_function(new[name].fillna("")) for name, own in models.items()}
        )
    )


def measure(fit: Any, metric: Any, X: pd.DataFrame, y: np.ndarray, seeds: range) -> np.ndarray:
    """The mean score in percent, and the mean seconds of a fit."""
    found = []
    for seed in seeds:
        for train, test in splits(y):
            start = time.perf_counter()
            scores = fit(X.iloc[train], y[train], seed)
            seconds = time.perf_counter() - start
            found.append([100 * metric(y[test], scores(X.iloc[test])), seconds])
    return np.mean(found, axis=0)


def monotone(seeds: range) -> None:
    header = [
        "Free",
        "Monotone",
        "Monotone and additive",
        "LightGBM, monotone",
        "Its advanced method",
    ]
    print_table("ROC AUC under constraints", ["Table", *header])
    rows = []
    for name, signs in risk_tasks.MONOTONE.items():
        X, y = risk_tasks.load_classes(RECIPES[name])
        constrained = partial(ours, monotone_constraints=signs)
        listed = [signs.get(c, 0) for c in X]
        additive = partial(constrained, interaction_constraints=[[column] for column in X])
        peer = partial(lightgbm, monotone_constraints=listed)
        fits = (
            ours,
            constrained,
            additive,
            peer,
            partial(peer, monotone_constraints_method="advanced"),
        )
        rows.append([measure(fit, roc_auc_score, X, y, seeds)[0] for fit in fits])
        print_row(name, *(f"{own:.2f}" for own in rows[-1]))
    print_row("Mean", *(f"{own:.2f}" for own in np.mean(rows, axis=0)))


def text(seeds: range) -> None:
    header = ["Table", "fastelm", "With `text=[]`", "TF-IDF with LightGBM"]
    print_table("Average precision with free text, and seconds a fit", header)
    for name, (recipe, columns) in risk_tasks.TEXT.items():
        X, y = risk_tasks.load_classes(recipe)
        fits = ours, partial(ours, text=[]), partial(lightgbm_on_words, text=columns)
        for fit in fits:  # so that no time includes an import or a compilation
            fit(X[:: len(X) // 2000], y[:: len(X) // 2000], 0)
        each = (measure(fit, average_precision_score, X, y, seeds) for fit in fits)
        print_row(name, *(f"{score:.1f} ({seconds:.2f})" for score, seconds in each))


def our_rates(train: Amounts, seed: int, loss: str) -> Scores:
    options = dict(loss=loss, exposure=train.exposure, groups=train.people, random_state=seed)
    return fastelm.fit_regressor(train.X, train.y, n_jobs=1, **options).predict


def lightgbm_rates(train: Amounts, seed: int, loss: str) -> Scores:
    convert, stops = Levels(train.X).as_categories, train.people % 5 == 0
    (X, rate, weight), (X_stop, rate_stop, weight_stop) = (
        (convert(train.X[own]), (train.y / train.exposure)[own], train.exposure[own])
        for own in (~stops, stops)
    )
    model = LGBMRegressor(**TREES, **ONE_THREAD, objective=loss, random_state=seed)
    stop = dict(eval_set=[(X_stop, rate_stop)], eval_sample_weight=[weight_stop])
    model.fit(X, rate, weight, **stop, **stopping())
    return lambda new: model.predict(convert(new))


def mean_rate(train: Amounts, seed: int) -> Scores:
    """Its total shows how far the test rows differ from the training rows by chance."""
    return lambda new: np.full(len(new), train.y.sum() / train.exposure.sum())


def judge_rates(rates: np.ndarray, test: Amounts, power: float) -> list[float]:
    """The deviance explained; the total over the truth; and the cheapest tenth's two means.

    Squared errors may predict 0, whose deviance is infinite. So rates are raised to a twentieth of
    the mean.
    """
    _, y, exposure, _ = test
    raised, cheapest = rates.clip(y.sum() / exposure.sum() / 20), rates.argsort()[: len(y) // 10]
    explained = 100 * d2_tweedie_score(y / exposure, raised, sample_weight=exposure, power=power)
    means = (own[cheapest].sum() / exposure[cheapest].sum() for own in (rates * exposure, y))
    return [explained, rates @ exposure / y.sum(), *means]


def amounts(seeds: range) -> None:
    header = ["Deviance explained, %", "Total, over the truth", "Cheapest tenth: predicted", "True"]
    print_table("Amounts and counts", ["Task", "Model", *header])
    for name, (recipe, power) in risk_tasks.AMOUNTS.items():
        train, test = risk_tasks.load_amounts(recipe)
        fits = {
            f"fastelm, {LOSSES[power]}": partial(our_rates, loss=LOSSES[power]),
            "fastelm, squared": partial(our_rates, loss="squared"),
            "LightGBM": partial(lightgbm_rates, loss=LOSSES[power]),
            "The training mean": mean_rate,
        }
        for title, fit in fits.items():
            found = [judge_rates(fit(train, seed)(test.X), test, power) for seed in seeds]
            print_row(name, title, *(f"{own:.4g}" for own in np.mean(found, axis=0)))


def our_intervals(X: np.ndarray, y: np.ndarray, seed: int, **options: Any) -> Scores:
    model = fastelm.fit_regressor(X, y, random_state=seed, n_jobs=1, **options)
    return partial(model.predict_interval, confidence=CONFIDENCE)


def conformal_lightgbm(X: np.ndarray, y: np.ndarray, seed: int) -> Scores:
    """Conformalised quantile regression (Romano et al., 2019). A fifth stops and calibrates it."""
    X, X_held, y, y_held = train_test_split(X, y, test_size=STOPPING_SHARE, random_state=seed)
    models = [
        LGBMRegressor(**TREES, **ONE_THREAD, objective="quantile", alpha=level).fit(
            X, y, eval_set=[(X_held, y_held)], **stopping()
        )
        for level in ((1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2)
    ]
    misses = np.sort(
        np.maximum(models[0].predict(X_held) - y_held, y_held - models[1].predict(X_held))
    )
    margin = misses[int(np.ceil((len(misses) + 1) * CONFIDENCE)) - 1]
    return lambda new: (
        np.column_stack([own.predict(new) for own in models]) + margin * np.array([-1, 1])
    )


def intervals(seeds: range, **options: Any) -> None:
    header = ["Set", "fastelm covers, %", "Its mean width", "LightGBM covers, %", "Its mean width"]
    print_table(
        f"{CONFIDENCE:.0%} intervals, with widths in standard deviations of the target", header
    )
    rows = []
    for name in regression_sets.FILES:
        (X, y), found = regression_sets.load(name), []
        for seed in seeds:
            for train, test in KFold(5, shuffle=True, random_state=seed).split(X):
                for fit in partial(our_intervals, **options), conformal_lightgbm:
                    low, high = fit(X[train], y[train], seed)(X[test]).T
                    is_covered = (low <= y[test]) & (y[test] <= high)
                    found.append([100 * is_covered.mean(), (high - low).mean() / y.std()])
        rows.append(np.reshape(found, (-1, 4)).mean(axis=0))
        print_row(name, *(f"{own:.3g}" for own in rows[-1]))
    print_row("Mean", *(f"{own:.3g}" for own in np.mean(rows, axis=0)))


PARTS: dict[str, Any] = {part.__name__: part for part in (monotone, amounts, text, intervals)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--effort", type=float, help="of the fits that give intervals")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part {min(unknown)!r}")
    warnings.simplefilter("ignore")
    print_machine("lightgbm", "scikit-learn")
    parts = PARTS | {"intervals": partial(intervals, effort=arguments.effort)}
    with threadpool_limits(1):
        for name in arguments.parts or PARTS:
            parts[name](range(arguments.seeds))


if __name__ == "__main__":
    main()
