"""An output replaces only a file of its own kind, so a slip of the name loses no data."""

import errno
import os
import re

from .atomic import is_written_directly

_SIGNATURES = {
    "a model": rb"\x89FASTELM",
    "a graph": rb"\x08[\x01-\x3f][\x12\x1a\x22\x28\x32\x3a]",  # ONNX's version, and a later field
    "a page": rb"(?s)\s*<!doctype html>.*default-src 'none'; img-src data:",  # our report's policy
}
_HEAD_BYTES = 256


def kind_of(content: bytes) -> str | None:
    """Which of our outputs starts like this."""
    return next((kind for kind, mark in _SIGNATURES.items() if re.match(mark, content)), None)


def check_replaceable(path: str | os.PathLike[str], kind: str | None) -> None:
    if would_replace(path):
        with open(path, "rb") as file:
            if kind_of(file.read(_HEAD_BYTES)) != kind:
                raise not_replaced(path, kind)


def would_replace(path: str | os.PathLike[str]) -> bool:
    """An empty file, as `mktemp` makes, holds nothing to lose."""
    return os.path.isfile(path) and not is_written_directly(path) and os.path.getsize(path) > 0


def not_replaced(path: str | os.PathLike[str], kind: str | None) -> FileExistsError:
    reason = f"it exists and is not {kind}, so it was kept. Choose another name, or remove it"
    return FileExistsError(errno.EEXIST, reason, os.fspath(path))
