"""Format version 2: version 1's sections, and what they can't hold: calendar columns and crosses."""

from fastelm._fitted.fitted import Fitted
from . import version1
from .container import Document
from .fields import Fields
from .version2_encoders import exceeds_version1, read_encoder, write_encoder


def is_needed(fitted: Fitted) -> bool:
    """A model that version 1 can hold is written as that, so that older releases open it."""
    return exceeds_version1(fitted.predictor.encoding.encoder)


def write(fitted: Fitted) -> Document:
    return version1.write_around(write_encoder(fitted.predictor.encoding.encoder), fitted)


def read(document: Fields) -> Fitted:
    return version1.read_around(read_encoder(document.section("encoder")), document)
