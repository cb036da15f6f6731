"""A model's pickled state: its file's bytes, and its labels if the file can't keep them exactly."""

import io
from dataclasses import replace
from typing import Any

import numpy as np

from fastelm._base.labels import plain
from fastelm._fitted.decision import Decision
from fastelm._fitted.fitted import Fitted, FittedLabels
from . import read_model, write_model
from .container import can_hold
from .document import LABEL_TYPES, Stored

State = tuple[bytes, np.ndarray | None]
_HUGE = 1e300  # Python refuses to write an integer of thousands of digits as text


def to_state(fitted: Stored) -> State:
    file, apart = io.BytesIO(), None
    if not isinstance(fitted, FittedLabels) and isinstance(fitted.decision, Decision):
        classes = fitted.decision.classes
        if not (can_hold(classes.dtype) or all(map(_is_kept_exactly, classes))):
            fitted, apart = _relabelled(fitted, np.arange(len(classes))), classes
    write_model(file, fitted)
    return file.getvalue(), apart


def from_state(state: State) -> Any:
    content, classes = state
    fitted: Any = read_model(io.BytesIO(content), len(content))
    return fitted if classes is None else _relabelled(fitted, classes)


def _is_kept_exactly(label: object) -> bool:
    return abs(label) < _HUGE if type(label) is int else type(label) in LABEL_TYPES


def _relabelled(fitted: Fitted, classes: np.ndarray) -> Fitted:
    report = replace(fitted.report, classes=tuple(map(plain, classes)))
    decision = replace(fitted.decision, classes=classes)
    successor = fitted.successor and _relabelled(fitted.successor, classes)
    return fitted._replace(decision=decision, report=report, successor=successor)
