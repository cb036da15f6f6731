"""Choose, fit and restore the encoder for each kind of input."""

from typing import Any

import numpy as np

from .base import Encoder, Raw
from .numeric import NumericEncoder


def fit_encoder(
    raw: Raw, codes: np.ndarray, weight: np.ndarray, folds: np.ndarray, *, supervised: bool
) -> tuple[Encoder, np.ndarray]:
    encoder = NumericEncoder(raw.shape[1])
    return encoder, encoder.encode(raw)


def encoder_from_state(meta: dict[str, Any], arrays: dict[str, np.ndarray]) -> Encoder:
    n_features = meta.get("n_features")
    if meta.get("kind") != "numeric" or type(n_features) is not int or n_features < 1:
        raise ValueError("The stored encoding is inconsistent.")
    return NumericEncoder(n_features)
