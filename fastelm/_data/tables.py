"""pandas, Polars and Arrow tables, held in memory or read again for each pass."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import compress
from typing import Any

import numpy as np

from fastelm._base.forking import cached_property, no_fork
from .columns import Column, plain_arrow, type_error
from .features import BLOCK_CELLS, Features, Raw, check_shape, infinity_error
from .long_numbers import LONG
from .number_text import PLAIN, NumberFormat
from .spelling import NO_MARKERS, Markers

_PASS_ROWS = 1 << 18  # a pass copies one column of this many rows at a time
_TABLE_CLASSES = (
    ("pandas", "DataFrame"),
    ("polars", "DataFrame"),
    ("pyarrow", "Table"),
    ("pyarrow", "RecordBatch"),
    ("narwhals", "DataFrame"),
)


def is_table(X: Any) -> bool:
    # A table can't exist before its library is imported, so nothing is imported to find out.
    return any(
        isinstance(X, getattr(sys.modules.get(library), name, ()))
        for library, name in _TABLE_CLASSES
    )


class Table:
    """A table whose columns have distinct text names."""

    def __init__(self, native: Any) -> None:
        with no_fork:
            import narwhals.stable.v2 as nw

        native = nw.to_native(native, pass_through=True)
        self._plain: dict[str, np.dtype] = {}
        if nw.dependencies.is_pandas_dataframe(native):
            labels = native.columns.tolist()
            self.names = tuple(map(str, labels))
            if list(self.names) != labels:
                native = native.copy(deep=False)
                native.columns = list(self.names)
            dtypes = zip(self.names, native.dtypes.tolist(), strict=True)
            self._plain = {n: t for n, t in dtypes if isinstance(t, np.dtype) and t.kind in "fiub"}
            if swapped := {n: t.newbyteorder() for n, t in self._plain.items() if not t.isnative}:
                native = native.astype(swapped)  # pandas can't take rows of big-endian columns
        elif nw.dependencies.is_polars_dataframe(native):
            self.names = tuple(native.columns)
        elif is_table(native):
            native = sys.modules["pyarrow"].table(native)  # Narwhals takes no record batch
            self.names = tuple(native.column_names)
        else:
            raise TypeError(f"Convert X from {type(native)} to a pandas, Polars or Arrow table.")
        check_shape(native.shape)
        if len(set(self.names)) < len(self.names):
            repeated = [name for name, count in Counter(self.names).items() if count > 1]
            raise ValueError(
                f"X has duplicate column names: {list_names(repeated)}. "
                "Columns are matched by name, so rename or drop the repeats."
            )
        with no_fork:  # Narwhals imports its code for each library on first use
            self.frame = nw.from_native(native, eager_only=True)
        self.n_rows = len(native)

    def column(self, name: str, markers: Markers = NO_MARKERS) -> Column:
        return Column(name, self.frame.get_column(name), markers)

    def numbers(
        self, names: Sequence[str], format: NumberFormat = PLAIN, markers: Markers = NO_MARKERS
    ) -> np.ndarray:
        """Return these columns as a float64 matrix, with NaN where a value is missing."""
        plain = self.plain_pandas_names()
        if plain.issuperset(names) and names:  # one call, where a column at a time costs 30 µs each
            return np.ascontiguousarray(markers.as_gaps(self._plain_numbers(names)))
        by_column = np.empty((len(names), self.n_rows))
        for values, name in zip(by_column, names, strict=True):
            values[:] = self.column(name, markers).numbers(format)
        return np.ascontiguousarray(by_column.T)

    def _plain_numbers(self, names: Sequence[str]) -> np.ndarray:
        native = self.frame.to_native()
        if tuple(names) != self.names:
            native = native.take([self._positions[name] for name in names], axis=1)
        return native.to_numpy(np.float64)

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.names)}

    def finite_names(self) -> set[str]:
        """Those of `plain_pandas_names` with no gap, infinity or long number, in few calls."""
        plain = self.plain_pandas_names()
        if not (names := [name for name in self.names if name in plain]):
            return set()
        step = max(1, BLOCK_CELLS // max(1, self.n_rows))
        groups = (names[start : start + step] for start in range(0, len(names), step))
        is_finite = [(abs(self._plain_numbers(own)) < LONG).all(axis=0) for own in groups]
        return set(compress(names, np.concatenate(is_finite)))

    def plain_pandas_names(self) -> set[str]:
        """The columns of a pandas table that NumPy arrays of numbers or booleans hold."""
        return set(self._plain)


class _BlockwiseTable(Features):
    """The passes over a table, written on `blocks` alone so that they serve a stream too."""

    def check(self) -> None:
        # A column's type is judged when it is encoded: a fitted model ignores extra columns.
        for start, table in self._tables():
            finite = table.finite_names()
            for name in (name for name in table.names if name not in finite):
                row = table.column(name).first_infinity()
                if row is not None:
                    raise infinity_error(start + row, name)

    def take(self, rows: np.ndarray) -> Raw:
        blocks: list[Raw] = []
        for start, table in self._tables():
            low, high = np.searchsorted(rows, (start, start + table.n_rows))
            if high > low or not blocks:  # the first block keeps the columns, even with no rows
                blocks.append(_gather(table, rows[low:high] - start))
        if not blocks:
            raise ValueError("X has no rows.")
        return concat_tables(blocks)

    def _tables(self) -> Iterator[tuple[int, Table]]:
        return ((span.start, Table(raw)) for span, raw in self.placed_blocks(_PASS_ROWS))


class TableFeatures(_BlockwiseTable):
    def __init__(self, native: Any) -> None:
        self._table = Table(native)
        self.n_rows = self._table.n_rows

    def blocks(self, max_rows: int) -> Iterator[Raw]:
        frame = self._table.frame
        if 0 < self.n_rows <= max_rows:
            yield frame.to_native()
            return
        for start in range(0, self.n_rows, max_rows):
            yield frame[start : min(start + max_rows, self.n_rows)].to_native()

    def take(self, rows: np.ndarray) -> Raw:
        return super().take(rows) if self.n_rows else self._table.frame.to_native()


class StreamedTable(_BlockwiseTable):
    """`open_batches` starts a new read, and yields Arrow record batches or tables."""

    def __init__(self, open_batches: Callable[[], Iterator[Any]], n_rows: int) -> None:
        self._open_batches, self.n_rows = open_batches, n_rows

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


def concat_tables(blocks: list[Raw]) -> Raw:
    """Stack tables of one library, keeping categorical columns categorical."""
    tables = [Table(block) for block in blocks]
    tables = [table for table in tables if table.n_rows] or tables[:1]
    first, natives = tables[0], [table.frame.to_native() for table in tables]
    if len(natives) == 1:
        return natives[0]
    if any(table.names != first.names for table in tables):
        raise ValueError("The partitions of X have different columns. Give them all the same ones.")
    library = first.frame.implementation.to_native_namespace()
    if first.frame.implementation.is_pyarrow():
        return library.concat_tables(natives, promote_options="permissive")
    if first.frame.implementation.is_polars():
        as_text = library.selectors.by_dtype(library.Enum).cast(library.String)
        return library.concat([n.with_columns(as_text) for n in natives], how="vertical_relaxed")
    # pandas turns categories that differ between blocks into plain values, so integer
    # categories would become quantities.
    categorical = {name for n in natives for name in n.select_dtypes("category")}
    plain = [n.astype(dict.fromkeys(categorical, object)) for n in natives]
    return library.concat(plain, ignore_index=True).astype(dict.fromkeys(categorical, "category"))


def list_names(names: Sequence[str], most: int = 10) -> str:
    listed = ", ".join(map(repr, names[:most]))
    return listed if len(names) <= most else f"{listed} and {len(names) - most} more"


def _gather(table: Table, rows: np.ndarray) -> Raw:
    native = table.frame.to_native()
    if not table.frame.implementation.is_pyarrow():
        return table.frame[rows].to_native() if len(rows) else native.head(0)
    columns = {}
    for name, column in zip(table.names, native.columns, strict=True):
        try:
            columns[name] = plain_arrow(column).take(rows)
        except NotImplementedError as error:
            raise type_error(name, f"has type {column.type}") from error
    return sys.modules["pyarrow"].table(columns)
