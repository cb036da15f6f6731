"""Save and load models. Nothing in a file is run, or trusted before it is checked.

Models are written in the current version, by `document.py`. Once a version is released, any other
layout needs a new number, and the old one a reader in `migrations.py`.
"""

import io
import os
import stat
import sys
from contextlib import ExitStack
from typing import Any

import numpy as np

from fastelm._base.fields import Fields
from fastelm._base.files import atomic_write, check_replaceable, kind_of, write_all
from fastelm._fitted.fitted import FittedModel, relabelled
from fastelm._fitted.heads import ClassHead
from . import container
from .document import LABEL_TYPES, read_document, write_document
from .migrations import read_version1, read_version2

_VERSION = 3
_READERS = {1: read_version1, 2: read_version2, _VERSION: read_document}
# What a document that isn't a model's can make a reader raise.
_DAMAGE = ValueError, TypeError, AttributeError, IndexError, OverflowError, RecursionError

_HUGE = 1e300  # Python refuses to write an integer of thousands of digits as text


def write_model(file: Any, fitted: FittedModel) -> None:
    write_contents(file, container.pack(_VERSION, write_document(fitted)))


def write_contents(file: Any, contents: list[Any]) -> None:
    """To a binary file object, or atomically to a path that holds no other kind of file."""
    with ExitStack() as stack:
        if not _is_stream(file, "write"):
            check_replaceable(file, kind_of(contents[0]))
            file = stack.enter_context(atomic_write(file))
        for content in contents:
            write_all(file, content)
        if hasattr(file, "flush"):
            file.flush()


def read_model(file: Any, max_bytes: int) -> FittedModel:
    if _is_stream(file, "read"):
        name = getattr(file, "name", None)  # which may also be a descriptor, or empty
        return _read(file, name if name and isinstance(name, str) else "The input", max_bytes)
    status = os.stat(file)
    if not stat.S_ISREG(status.st_mode):  # opening a named pipe could wait for ever
        raise ValueError(f"{file} is not a fastelm model file: it is not a regular file.")
    container.check_size(file, status.st_size, max_bytes)
    with open(file, "rb") as stream:
        return _read(stream, file, max_bytes)


def _read(stream: Any, name: object, max_bytes: int) -> FittedModel:
    body = container.read_checked(stream, name, max_bytes, newest=_VERSION)
    try:
        version, document = container.unpack(body)
        if version not in _READERS:
            raise ValueError(f"there is no format version {version}")
        return _READERS[version](Fields(document))
    except KeyError as error:
        raise ValueError(f"{name} is inconsistent: it lacks {error}.") from error
    except _DAMAGE as error:
        raise ValueError(f"{name} is inconsistent: {str(error).rstrip('.')}.") from error


def _is_stream(file: Any, action: str) -> bool:
    if isinstance(file, io.TextIOBase) or getattr(file, "encoding", None):
        raise TypeError(f"A model file is binary: open it with mode '{action[0]}b'.")
    if isinstance(file, str | int | os.PathLike) or (isinstance(file, bytes) and b"\0" not in file):
        return False
    if not hasattr(file, action):
        raise TypeError(f"Expected a path or a binary file object, not {type(file).__name__}.")
    return True


State = tuple[bytes, np.ndarray | None]


def to_state(model: FittedModel) -> State:
    """For a pickle: the model file's bytes, and the labels if a file can't keep them exactly."""
    file, apart, head = io.BytesIO(), None, model.parts[0].head
    if isinstance(head, ClassHead) and not (
        container.can_hold(head.classes.dtype) or all(map(_is_kept_exactly, head.classes))
    ):
        model, apart = _relabelled(model, np.arange(len(head.classes))), head.classes
    write_model(file, model)
    return file.getvalue(), apart


def from_state(state: State) -> FittedModel:
    content, classes = state
    model = read_model(io.BytesIO(content), sys.maxsize)
    return model if classes is None else _relabelled(model, classes)


def _is_kept_exactly(label: object) -> bool:
    return abs(label) < _HUGE if type(label) is int else type(label) in LABEL_TYPES


def _relabelled(model: FittedModel, classes: np.ndarray) -> FittedModel:
    parts = (part.changed(lambda own: relabelled(own, classes)) for part in model.parts)
    return model._replace(parts=tuple(parts))
