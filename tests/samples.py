"""Seeded synthetic data that the tests share."""

import numpy as np


def blobs(counts=(160, 40), n_features=4, separation=2.0, seed=0):
    """Shuffled normal classes, each moved along an axis of its own."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.repeat(np.arange(len(counts)), counts))
    X = rng.normal(size=(len(y), n_features))
    X[np.arange(len(y)), y % n_features] += separation * (y > 0)
    return X, y


def pairs(folds):
    return [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in np.unique(folds)]
