"""Save and load models. Nothing in a file is run, or trusted before it is checked.

Each format version has a codec that names every field by hand, so no rename in the package can
change what is written. A released codec keeps its layout for good. For a new layout, add a codec
to `_READERS`, and write with it the models that the older ones can't hold.
"""

import io
import os
import stat
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from fastelm._base.files import atomic_write, check_replaceable, kind_of, write_all
from fastelm._fitted.fitted import AnyFitted, FittedLabels
from . import container, version1, version2, version2_labels
from .fields import Fields

Stored = AnyFitted | FittedLabels


def _read_version2(document: Fields) -> Stored:
    return version2_labels.read(document) if document.has("labels") else version2.read(document)


# Version 3 is version 2 with further fields, each of which may be absent. So one codec serves both.
_READERS: dict[int, Callable[[Fields], Stored]] = {
    1: version1.read,
    2: _read_version2,
    3: _read_version2,
}


def write_model(file: Any, fitted: Stored) -> None:
    if isinstance(fitted, FittedLabels):
        version, document = 3, version2_labels.write(fitted)
    elif version2.is_needed(fitted):
        version, document = 3, version2.write(fitted)
    else:
        version, document = 1, version1.write(fitted)
    write_contents(file, container.pack(version, document))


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


def read_model(file: Any, max_bytes: int) -> Stored:
    if _is_stream(file, "read"):
        name = getattr(file, "name", None)  # which may also be a descriptor, or empty
        return _read(file, name if name and isinstance(name, str) else "The input", max_bytes)
    status = os.stat(file)
    if not stat.S_ISREG(status.st_mode):  # opening a named pipe could wait for ever
        raise ValueError(f"{file} is not a fastelm model file: it is not a regular file.")
    container.check_size(file, status.st_size, max_bytes)
    with open(file, "rb") as stream:
        return _read(stream, file, max_bytes)


def _read(stream: Any, name: object, max_bytes: int) -> Stored:
    body = container.read_checked(stream, name, max_bytes, newest=max(_READERS))
    try:
        version, document = container.unpack(body)
        if version not in _READERS:
            raise ValueError(f"there is no format version {version}")
        return _READERS[version](Fields(document))
    except KeyError as error:
        raise ValueError(f"{name} is inconsistent: it lacks {error}.") from error
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise ValueError(f"{name} is inconsistent: {str(error).rstrip('.')}.") from error


def _is_stream(file: Any, action: str) -> bool:
    if isinstance(file, io.TextIOBase) or getattr(file, "encoding", None):
        raise TypeError(f"A model file is binary: open it with mode '{action[0]}b'.")
    if isinstance(file, str | int | os.PathLike) or (isinstance(file, bytes) and b"\0" not in file):
        return False
    if not hasattr(file, action):
        raise TypeError(f"Expected a path or a binary file object, not {type(file).__name__}.")
    return True
