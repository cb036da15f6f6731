"""Arrays that stay in memory while there is room, and otherwise in a temporary file."""

import math
import mmap
import tempfile
import threading
from contextlib import suppress
from typing import IO, Any, NamedTuple

import numpy as np


class Spool:
    """The file has no name, so it can't be left behind."""

    def __init__(self, room: float) -> None:
        self._room = room  # bytes of memory
        self._lock = threading.Lock()
        self._file: IO[bytes] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """On a Dask worker all stays in memory, since the worker has its own way to spill."""
        return Spool, (math.inf,)

    def keep(self, array: np.ndarray) -> "Kept":
        with self._lock:
            if array.nbytes <= self._room or not array.size:
                self._room -= array.nbytes
                return InMemory(array)
            try:
                file = self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
                offset = file.seek(-file.tell() % mmap.ALLOCATIONGRANULARITY, 1)
                file.write(np.ascontiguousarray(array).data)
                file.flush()
            except OSError as error:
                advice = f"{error.strerror}. Set TMPDIR to a folder with room for the training rows"
                raise OSError(error.errno, advice, tempfile.gettempdir()) from None
        return OnDisk(file, offset, array.shape, array.dtype)

    def close(self) -> None:
        with self._lock, suppress(OSError):  # closing tries again to write what a full disk refused
            if self._file:
                self._file.close()


class InMemory(NamedTuple):
    array: np.ndarray

    def read(self) -> np.ndarray:
        return self.array

    def replaced(self, array: np.ndarray) -> "Kept":
        return InMemory(array)


class OnDisk(NamedTuple):
    file: IO[bytes]
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype

    def read(self) -> np.ndarray:
        """A map of the file, which takes memory only until the result is dropped."""
        size = math.prod(self.shape) * self.dtype.itemsize
        mapped = mmap.mmap(self.file.fileno(), size, offset=self.offset)
        return np.ndarray(self.shape, self.dtype, mapped)

    def replaced(self, array: np.ndarray) -> "Kept":
        self.read()[...] = array
        return self


Kept = InMemory | OnDisk
