"""A model's pickled state: its file's bytes, and its labels if the file can't keep them exactly."""

import io

import numpy as np

from fastelm._fitted.fitted import FittedModel, relabelled
from fastelm._fitted.heads import ClassHead
from . import read_model, write_model
from .container import can_hold
from .document import LABEL_TYPES

State = tuple[bytes, np.ndarray | None]
_HUGE = 1e300  # Python refuses to write an integer of thousands of digits as text


def to_state(model: FittedModel) -> State:
    file, apart, head = io.BytesIO(), None, model.parts[0].head
    if isinstance(head, ClassHead) and not (
        can_hold(head.classes.dtype) or all(map(_is_kept_exactly, head.classes))
    ):
        model, apart = _relabelled(model, np.arange(len(head.classes))), head.classes
    write_model(file, model)
    return file.getvalue(), apart


def from_state(state: State) -> FittedModel:
    content, classes = state
    model = read_model(io.BytesIO(content), len(content))
    return model if classes is None else _relabelled(model, classes)


def _is_kept_exactly(label: object) -> bool:
    return abs(label) < _HUGE if type(label) is int else type(label) in LABEL_TYPES


def _relabelled(model: FittedModel, classes: np.ndarray) -> FittedModel:
    parts = (part.changed(lambda own: relabelled(own, classes)) for part in model.parts)
    return model._replace(parts=tuple(parts))
