"""A table that is read again for each pass, and never held whole."""

from collections.abc import Callable, Iterator
from typing import Any

from .features import Raw
from .tables import BlockwiseTable


class StreamedTable(BlockwiseTable):
    """`open_batches` starts a new read, and yields Arrow record batches or tables."""

    def __init__(self, open_batches: Callable[[], Iterator[Any]], n_rows: int) -> None:
        self._open_batches = open_batches
        self.n_rows = n_rows

    def blocks(self, max_rows: int) -> Iterator[Raw]:
        import pyarrow as pa

        n_read = 0
        for batch in self._open_batches():
            n_read += batch.num_rows
            if n_read > self.n_rows:
                break
            table = pa.table(batch)
            for start in range(0, table.num_rows, max_rows):
                yield table.slice(start, max_rows)
        if n_read != self.n_rows:
            found = "more" if n_read > self.n_rows else n_read
            raise ValueError(
                f"The input changed while it was being read: it had {self.n_rows} rows, and now "
                f"has {found}. Run again once nothing is writing to it."
            )
