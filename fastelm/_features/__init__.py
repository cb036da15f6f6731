"""The input layer: any X in, dense float blocks out.

`as_features` wraps the caller's X so that it can be read a piece at a time; `fit_encoder` learns,
from a sample of the training rows, how to turn those pieces into numbers.
"""

from .base import Encoder, Features, Raw
from .encoding import encoder_from_state, fit_encoder
from .inputs import as_features, concat
from .stream import StreamedTable

__all__ = [
    "Encoder",
    "Features",
    "Raw",
    "StreamedTable",
    "as_features",
    "concat",
    "encoder_from_state",
    "fit_encoder",
]
