"""Write a file so that a reader, or a crash, never meets half of it."""

import io
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO

_DESCRIPTOR_PATHS = ("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/self/fd/")


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a binary file whose contents replace `path` only if the block ends without an error.

    A symbolic link is followed, and an existing file keeps its permissions. A device, a pipe or
    an open descriptor such as /dev/stdout can't be replaced, so it is written directly.
    """
    path = os.fspath(path)
    try:
        mode = os.stat(path).st_mode
    except FileNotFoundError:
        mode = None
    is_special = mode is not None and not stat.S_ISREG(mode)
    if is_special or path.startswith(_DESCRIPTOR_PATHS) or not os.path.basename(path):
        # Appending keeps what a shell's `>>` put there. A folder gets its error from open().
        with open(path, "ab") as stream:
            yield stream
        return

    target = os.path.realpath(path)
    temporary = os.path.join(os.path.dirname(target), f".fastelm-{os.urandom(8).hex()}.tmp")
    try:
        # Unlike tempfile's 0o600, open() gives a new file the permissions that umask allows.
        with open(temporary, "xb") as stream:
            if mode is not None:
                os.chmod(temporary, stat.S_IMODE(mode))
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
