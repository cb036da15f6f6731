"""Write files safely: never half of one, and never over a file of another kind."""

import errno
import io
import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO

_DESCRIPTOR_PATHS = ("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/self/fd/")
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)

_SIGNATURES = {
    "a model": rb"\x89FASTELM",
    "a graph": rb"\x08[\x01-\x3f][\x12\x1a\x22\x28\x32\x3a]",  # ONNX's version, and a later field
    "a page": rb"(?s)\s*<!doctype html>.*default-src 'none'; img-src data:",  # our report's policy
}
_HEAD_BYTES = 256


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a binary file whose contents replace `path` only if the block ends without an error.

    A symbolic link is followed, and an existing file keeps its permissions. A device, a pipe or
    an open descriptor such as /dev/stdout can't be replaced, so it is written directly.
    """
    path = os.fspath(path)
    if is_written_directly(path):
        # Appending keeps what a shell's `>>` put there. A folder gets its error from open().
        with naming_when_full(path), open(path, "ab") as stream:
            yield stream
        return

    target = os.path.realpath(path)
    temporary = os.path.join(os.path.dirname(target), f".fastelm-{os.urandom(8).hex()}.tmp")
    try:
        # Unlike tempfile's 0o600, open() gives a new file the permissions that umask allows.
        with naming_when_full(path), open(temporary, "xb") as stream:
            with suppress(FileNotFoundError):
                os.chmod(temporary, stat.S_IMODE(os.stat(target).st_mode))
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        os.replace(temporary, target)
    except BaseException as error:
        with suppress(OSError):
            os.unlink(temporary)
        if isinstance(error, OSError) and error.filename == temporary:
            raise OSError(error.errno, error.strerror, path) from None
        raise


def is_written_directly(path: str | os.PathLike[str]) -> bool:
    name = os.fsdecode(path)
    is_special = os.path.exists(name) and not os.path.isfile(name)
    return is_special or name.startswith(_DESCRIPTOR_PATHS) or not os.path.basename(name)


@contextmanager
def naming_when_full(name: str) -> Iterator[None]:
    """Say which file had no room: unlike a failed `open`, a failed `write` names none."""
    try:
        yield
    except OSError as error:
        if error.errno in _NO_ROOM and error.filename is None:
            raise OSError(error.errno, error.strerror, name) from None
        raise


def write_all(file: Any, content: Any) -> None:
    """An unbuffered file, or standard output under PYTHONUNBUFFERED, may take only some bytes."""
    left = memoryview(content)
    while left:
        written = file.write(left)
        if type(written) is not int and not isinstance(file, io.RawIOBase):  # it doesn't count
            return
        if written == 0:
            raise OSError("The file takes no more bytes.")
        left = left[written:]


def kind_of(content: bytes) -> str | None:
    """Which of our outputs starts like this."""
    return next((kind for kind, mark in _SIGNATURES.items() if re.match(mark, content)), None)


def check_replaceable(path: str | os.PathLike[str], kind: str | None) -> None:
    """An output replaces only a file of its own kind, so a slip of the name loses no data."""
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
