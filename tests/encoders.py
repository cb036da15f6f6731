"""See what a model makes of raw columns before it scales them, through its file."""

import warnings

import numpy as np
from model_files import load_stored, stored

import fastelm

_SHRINK = 2.0**-40  # exact, and it keeps large values within the scaler's limits


class Encoder:
    """A copy of a flat model whose scaler only shrinks each column, and flags its gaps."""

    def __init__(self, model):
        document = stored(model)
        self.model, self.columns = model, document["encoder"].get("columns")
        self.width = width = document["scaler"]["linear"].shape[1]
        linear = np.repeat([[0], [2 * _SHRINK], [-1e12], [1e12]], width, axis=1)
        ramps = np.empty((0, 4, width))
        document["scaler"] = dict(linear=linear, flagged=np.arange(width), ramps=ramps)
        biases = document["ensemble"]["layers"][..., -1:]
        document["ensemble"]["layers"] = np.pad(biases, [(0, 0), (0, 0), (2 * width, 0)])
        self._unscaled = load_stored(document)

    def encode(self, X):
        with warnings.catch_warnings(action="ignore", category=fastelm.DriftWarning):
            values, is_missing = np.hsplit(self._unscaled.scaled_inputs(X), 2)
        return np.where(is_missing, np.nan, values / _SHRINK)


def fit(X, y=None, method="elm", **options):
    """The encoder, and its encoding of X.

    The published method keeps every level and every part of a date, however few the rows.
    """
    y = np.arange(X.shape[0] if hasattr(X, "shape") else len(X)) % 2 if y is None else y
    sizes = dict(n_hidden=2, n_networks=1, random_state=0)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of so few rows
        encoder = Encoder(fastelm.fit(X, y, method=method, **sizes | options))
    return encoder, encoder.encode(X)
