"""Keep parsed rows in a temporary file, so that text is parsed once for all of a fit's passes."""

import tempfile
import threading
from collections.abc import Iterator
from contextlib import suppress

import pyarrow as pa

_IN_MEMORY_BYTES = 1 << 24
_ONE_THREAD = pa.ipc.IpcReadOptions(use_threads=False)


class Spool:
    def __init__(self) -> None:
        # The file has no name, so even a killed process leaves nothing behind.
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        self._sizes: list[int] = []
        self._lock = threading.Lock()  # passes may overlap, and they share the file's position
        self.n_rows = 0

    def append(self, table: pa.Table) -> None:
        # Each table is a stream of its own, because a column has no type until it has a value.
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)
        try:
            self._sizes.append(self._file.write(sink.getvalue()))
            self._file.flush()
        except OSError as error:
            advice = f"{error.strerror}. Set TMPDIR to a folder with room for the parsed rows"
            raise OSError(error.errno, advice, tempfile.gettempdir()) from None
        self.n_rows += len(table)

    def tables(self) -> Iterator[pa.Table]:
        offset = 0
        for size in self._sizes:
            with self._lock:
                self._file.seek(offset)
                content = self._file.read(size)
            offset += size
            yield pa.ipc.open_stream(content, options=_ONE_THREAD).read_all()

    def read(self, schema: pa.Schema) -> Iterator[pa.Table]:
        for table in self.tables():
            table = table.select(schema.names)
            yield table if table.schema == schema else table.cast(schema)

    def close(self) -> None:
        with suppress(OSError):  # it tries again to write what a full disk refused
            self._file.close()
