"""Recognise each kind of input."""

from typing import Any

import numpy as np

from .arrays import ArrayFeatures, as_array, as_floats
from .base import Features, Raw


def as_features(X: Any) -> Features:
    """Wrap the caller's X, without copying or changing it."""
    if isinstance(X, Features):
        return X
    return ArrayFeatures(as_array(X))


def concat(pieces: list[Raw]) -> Raw:
    """Join pieces of one input, in order."""
    return np.concatenate([as_floats(piece) for piece in pieces])
