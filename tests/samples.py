"""Seeded synthetic data that the tests share."""

import numpy as np
import pytest


def blobs(counts=(160, 40), n_features=4, separation=2.0, seed=0):
    """Shuffled normal classes, each moved along an axis of its own."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.repeat(np.arange(len(counts)), counts))
    X = rng.normal(size=(len(y), n_features))
    X[np.arange(len(y)), y % n_features] += separation * (y > 0)
    return X, y


def small(method):
    """Options for a quick, seeded fit. Boosting takes no sizes."""
    sizes = {} if method in ("auto", "boosted") else dict(n_hidden=12, n_networks=3)
    return dict(method=method, random_state=0, **sizes)


def pairs(folds):
    return [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in np.unique(folds)]


def shop_table(n_rows=3000, seed=0):
    """A table with gaps, whose label follows a threshold and a cross of two categories."""
    import pandas as pd

    rng = np.random.default_rng(seed)
    shop, day, amount = rng.integers(0, 12, n_rows), rng.integers(0, 9, n_rows), rng.random(n_rows)
    risky = np.random.default_rng(0).random((12, 9)) < 0.2
    y = (risky[shop, day] | (amount > 0.95)) ^ (rng.random(n_rows) < 0.01)
    columns = dict(shop=np.char.add("s", shop.astype(str)), day=day, amount=amount)
    age = np.where(rng.random(n_rows) < 0.1, np.nan, rng.normal(size=n_rows))
    return pd.DataFrame(columns).assign(age=age), y.astype(int)


def bursts(n_rows=8000, seed=0, first_day=0):
    """Risk follows an amount and a card, and is far higher in a few of each card's bursts."""
    import pandas as pd

    world, rng = np.random.default_rng(first_day), np.random.default_rng([1, seed])
    cards, starts = world.integers(0, 80, 400), first_day + 400 * world.random(400)
    odds = 4 * (world.random(400) < 0.15) + np.random.default_rng(0).normal(size=80)[cards]
    burst, amount = rng.integers(0, 400, n_rows), rng.normal(size=n_rows)
    seconds = (starts[burst] * 86_400 + rng.integers(0, 600, n_rows)).round()
    table = pd.DataFrame(dict(card=np.char.add("c", cards[burst].astype(str)), seconds=seconds))
    return table.assign(amount=amount), 1 * (odds[burst] + amount + rng.logistic(size=n_rows) > 3)


def pockets(n_rows=12_000, seed=0, n_classes=2):
    """Each rare class is likely only in eight small boxes, of three of the eight columns each."""
    world, rng = np.random.default_rng(0), np.random.default_rng([1, seed])
    X, y = rng.normal(size=(n_rows, 8)), np.zeros(n_rows, int)
    for code in np.tile(np.arange(1, n_classes), 8):
        sides = X[:, world.permutation(8)[:3]] * world.choice([-1, 1], 3)
        y[(sides > 0.65).all(axis=1) & (rng.random(n_rows) < 0.9)] = code
    return X, np.where(rng.random(n_rows) < 0.01, rng.integers(n_classes, size=n_rows), y)


def curves(n_rows=300, seed=0):
    """Two smooth targets in very different units, with a little noise."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 4))
    y = np.c_[np.sin(2 * X[:, 0]) + X[:, 1], X[:, 2] * X[:, 3]] + rng.normal(0, 0.1, (n_rows, 2))
    return X, y * [1000, 0.01] + [5e4, 0]


def tags(n_rows=400, seed=0):
    """Three overlapping labels: a common one, a rare one, and one that most rows have."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 4))
    scores = np.c_[X[:, 0] + X[:, 1], X[:, 1] - 1.6, X[:, 2] + 1] + rng.normal(0, 0.2, (n_rows, 3))
    return X, (scores > 0).astype(int)


def notes(n_rows=1200, seed=0, letters="abcdefghijklmnopqrtuvwxyz", gap=" ", word="stolen"):
    """Texts of random words, a few of them missing. One word, and a number, tell the class."""
    import pandas as pd

    rng = np.random.default_rng(seed)
    known = ["".join(own) for own in np.random.default_rng(0).choice([*letters], (400, 2))]
    has_word, size = rng.random(n_rows) < 0.2, rng.normal(size=n_rows)
    each = ([*rng.choice(known, rng.integers(3, 12)), *[word] * int(own)] for own in has_word)
    texts = pd.Series([gap.join(rng.permutation(own)) for own in each], dtype=object)
    y = 5 * has_word + size / 2 + rng.normal(size=n_rows) > 2.5
    return pd.DataFrame(dict(note=texts.where(has_word | (size > -1.5)), size=size)), 1 * y


def further(*cases):
    """Cases of a slow test that only `pytest -m exhaustive` runs. A tuple has several values."""
    values = (case if isinstance(case, tuple) else (case,) for case in cases)
    return [pytest.param(*own, marks=pytest.mark.exhaustive) for own in values]
