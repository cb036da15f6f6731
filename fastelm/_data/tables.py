"""X with named columns, and `as_features`, which recognises every kind of X.

A pandas, Polars or Arrow table is held in memory, or read again for each pass. A list of dicts, as
a web service holds its rows, is read without any table library.
"""

import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from difflib import get_close_matches
from itertools import chain, compress
from numbers import Integral
from typing import Any

import numpy as np

from fastelm._base.errors import ParameterError
from fastelm._base.forking import cached_property, no_fork
from .arrays import (
    BLOCK_CELLS,
    ArrayFeatures,
    Features,
    Raw,
    SparseFeatures,
    as_array,
    as_csr,
    as_floats,
    canonical,
    check_shape,
    check_width,
    entry_rows,
    infinity_error,
    is_sparse,
)
from .columns import Column, ListColumn, column_type_error, plain_arrow, plain_numbers
from .numbers import LONG, PLAIN, NumberFormat
from .spelling import NO_MARKERS, Markers

_PASS_ROWS = 1 << 18  # a pass copies one column of this many rows at a time
_TABLE_CLASSES = (
    ("pandas", "DataFrame"),
    ("polars", "DataFrame"),
    ("pyarrow", "Table"),
    ("pyarrow", "RecordBatch"),
    ("narwhals", "DataFrame"),
)

_ALIKE = 0.8  # the share of their letters that a misspelt key has in common with the right one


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
        self.native, self.n_rows = native, len(native)

    @cached_property
    def frame(self) -> Any:
        """Wrapping takes 0.2 ms, and a pandas table of plain numbers never needs it."""
        with no_fork:  # Narwhals imports its code for each library on first use
            import narwhals.stable.v2 as nw

            return nw.from_native(self.native, eager_only=True)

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

    def check_names(self, needed: Sequence[str], known: Set[str]) -> None:
        """Refuse a table that lacks some of the columns that a model needs, of those it knows."""
        if missing := [name for name in needed if name not in self._positions]:
            raise ValueError(
                f"X is missing columns that the model was fitted on: {list_names(missing)}. "
                f"Columns are matched by name; X has {list_names(self.names)}."
            )

    def _plain_numbers(self, names: Sequence[str]) -> np.ndarray:
        native = self.native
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
        if 0 < self.n_rows <= max_rows:
            yield self._table.native
            return
        for start in range(0, self.n_rows, max_rows):
            yield self._table.frame[start : min(start + max_rows, self.n_rows)].to_native()

    def take(self, rows: np.ndarray) -> Raw:
        return super().take(rows) if self.n_rows else self._table.native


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
    first, natives = tables[0], [table.native for table in tables]
    if len(natives) == 1:
        return natives[0]
    if any(table.names != first.names for table in tables):
        raise ValueError("The partitions of X have different columns. Give them all the same ones.")
    library = first.frame.implementation.to_native_namespace()
    if first.frame.implementation.is_pyarrow():
        return library.concat_tables(natives, promote_options="permissive")
    if first.frame.implementation.is_polars():
        return library.concat(natives, how="vertical_relaxed")
    # pandas turns categories that differ between blocks into plain values, so integer
    # categories would become quantities.
    categorical = {name for n in natives for name in n.select_dtypes("category")}
    plain = [n.astype(dict.fromkeys(categorical, object)) for n in natives]
    return library.concat(plain, ignore_index=True).astype(dict.fromkeys(categorical, "category"))


def list_names(names: Sequence[str], most: int = 10) -> str:
    listed = ", ".join(map(repr, names[:most]))
    return listed if len(names) <= most else f"{listed} and {len(names) - most} more"


def find_column(columns: Sequence[Any], key: Any, subject: str) -> int:
    """The position of the column that a parameter names. A whole number may be its position."""
    if (name := str(key)) in columns:
        return columns.index(name)
    if isinstance(key, Integral) and 0 <= int(key) < len(columns):
        return int(key)
    found = f"its columns are {list_names(columns)}" if columns else "it has no column names"
    raise ParameterError(f"{subject} names {key!r}, which is no column of X: {found}.")


def _gather(table: Table, rows: np.ndarray) -> Raw:
    native = table.native
    if not table.frame.implementation.is_pyarrow():
        return table.frame[rows].to_native() if len(rows) else native.head(0)
    columns = {}
    for name, column in zip(table.names, native.columns, strict=True):
        try:
            columns[name] = plain_arrow(column).take(rows)
        except NotImplementedError as error:
            raise column_type_error(name, f"has type {column.type}") from error
    return sys.modules["pyarrow"].table(columns)


def is_records(X: Any) -> bool:
    return isinstance(X, list | tuple) and len(X) > 0 and isinstance(X[0], Mapping)


def lone_record(X: Any) -> dict[Any, Any] | None:
    """The row, if X is a list of just one dict."""
    return X[0] if type(X) is list and len(X) == 1 and type(X[0]) is dict else None


class Records(Features):
    """The rows, and also each block of them, which has the members of a `Table`.

    A key that a row lacks is a missing value, whatever the other rows have.
    """

    def __init__(self, rows: Sequence[Mapping[Any, Any]], keys: dict[str, Any] | None = None):
        self._rows, self._keys = rows, _find_keys(rows) if keys is None else keys
        self.names, self.n_rows = tuple(self._keys), len(rows)
        self.shape = self.n_rows, len(self.names)

    def check(self) -> None:
        for name in self.names:
            if (row := self.column(name).first_infinity()) is not None:
                raise infinity_error(row, name)

    def blocks(self, max_rows: int) -> Iterator["Records"]:
        for start in range(0, self.n_rows, max_rows):
            yield Records(self._rows[start : start + max_rows], self._keys)

    def take(self, rows: np.ndarray) -> "Records":
        return Records([self._rows[row] for row in rows.tolist()], self._keys)

    def column(self, name: str, markers: Markers = NO_MARKERS) -> Column:
        key = self._keys.get(name, name)
        return ListColumn(name, [row.get(key) for row in self._rows], markers)

    def numbers(
        self, names: Sequence[str], format: NumberFormat = PLAIN, markers: Markers = NO_MARKERS
    ) -> np.ndarray:
        keys = [self._keys.get(name, name) for name in names]
        cells = [row.get(key) for row in self._rows for key in keys]
        if (out := plain_numbers(cells, format, markers)) is not None:
            return out.reshape(self.n_rows, len(names))
        out = np.empty((self.n_rows, len(names)))
        for position, name in enumerate(names):
            out[:, position] = self.column(name, markers).numbers(format)
        return out

    def check_names(self, needed: Sequence[str], known: Set[str]) -> None:
        """Refuse a row that lacks a key and has one much like it, or has none of the keys."""
        unknown = {name.casefold(): key for name, key in self._keys.items() if name not in known}
        for keys in dict.fromkeys(map(tuple, self._rows)) if unknown else ():
            names = set(map(_key_name, keys))
            lacking = [name for name in needed if name not in names]
            if keys and len(known) > 1 and names.isdisjoint(known):
                raise ValueError(
                    f"A row of X has none of the model's columns, {list_names(needed)}. "
                    f"Its keys are {list_names(list(map(str, keys)))}."
                )
            own = [text for text, key in unknown.items() if key in keys] if lacking else []
            for name in lacking if own else ():
                for text in get_close_matches(name.casefold(), own, 1, _ALIKE):
                    raise ValueError(
                        f"A row of X lacks {name!r}, but has {unknown[text]!r}. Correct that key, "
                        f"or give {name!r} as None if it has no value."
                    )


def _key_name(key: Any) -> str:
    """A member of an enum of text is named by its value, which it equals."""
    return str.__str__(key) if isinstance(key, str) else str(key)


def _find_keys(rows: Sequence[Any]) -> dict[str, Any]:
    """By their text, as a table's columns are named."""
    if others := [kind for kind in set(map(type, rows)) if not issubclass(kind, Mapping)]:
        row = next(at for at, row in enumerate(rows) if type(row) in others)
        raise TypeError(f"X is a list of dicts, but row {row} is a {type(rows[row]).__name__}.")
    keys = dict.fromkeys(chain.from_iterable(rows))
    by_name = {_key_name(key): key for key in keys}
    if len(by_name) < len(keys):
        twin = next(key for key in keys if by_name[_key_name(key)] != key)
        raise ValueError(
            f"X has the keys {twin!r} and {by_name[_key_name(twin)]!r}, which name one column."
        )
    return by_name


def as_features(X: Any) -> Features:
    """Wrap the caller's X, without copying or changing it."""
    if type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind in "fiub" and X.shape[1]:
        return ArrayFeatures(X)  # predicting one row takes microseconds: skip the other tests
    if isinstance(X, Features):
        return X
    if is_records(X):
        return Records(X)
    if is_table(X):
        return TableFeatures(X)
    if is_sparse(X):
        return SparseFeatures(X)
    if isinstance(X, Mapping):
        raise TypeError(
            "X is a dict. Put one row in a list, as in [row]; or make a table of a dict of columns."
        )
    if hasattr(type(X), "columns"):
        _refuse_lazy_table(X)
    return ArrayFeatures(as_array(X))


def as_table(X: Any) -> Table | Records | None:
    """The columns by name, if X has names."""
    if isinstance(X, Records):
        return X
    return Table(X) if is_table(X) else Records(X) if is_records(X) else None


def is_dask(value: Any) -> bool:
    """Told without importing Dask, which most callers don't use."""
    return hasattr(type(value), "__dask_graph__")


def concat(blocks: list[Raw]) -> Raw:
    """Join one or more blocks of one input, in order."""
    if is_table(blocks[0]):
        return concat_tables(blocks)
    if is_sparse(blocks[0]):
        from scipy.sparse import vstack

        return vstack([as_csr(block) for block in blocks], format="csr")
    arrays = list(map(as_array, blocks))
    are_whole = all(type(own) is np.ndarray and own.dtype.kind in "iu" for own in arrays)
    return np.concatenate(arrays if are_whole else list(map(as_floats, arrays)))


def _refuse_lazy_table(X: Any) -> None:
    import narwhals.stable.v2 as nw

    if isinstance(nw.from_native(X, pass_through=True), nw.LazyFrame):
        raise TypeError(
            f"X is a lazy table ({type(X).__name__}), whose rows are not computed yet. Load it as "
            "a pandas, Polars or Arrow table first, for example with X.collect()."
        )


def dense_numbers(raw: Raw, n_columns: int) -> np.ndarray:
    """Read any input's columns by position, as floats."""
    if type(raw) is not np.ndarray or raw.ndim != 2 or raw.dtype.kind != "f":
        if is_table(raw):
            table = Table(raw)
            check_width(len(table.names), n_columns)
            return table.numbers(table.names)
        if isinstance(raw, Records):
            raise TypeError(
                "X is a list of dicts, but the model was fitted without column names. Give each "
                "row as a list of numbers, in the order of training."
            )
        if is_sparse(raw):
            raw = as_csr(raw)
            check_width(raw.shape[1], n_columns)
            return as_floats(raw.toarray())
        raw = as_array(raw)
    check_width(raw.shape[1], n_columns)
    return as_floats(raw)


def column_numbers(raw: Raw, n_columns: int, position: int) -> np.ndarray:
    """One column of `dense_numbers`. Sparse input may be far too wide to be made dense."""
    if not is_sparse(raw):
        return dense_numbers(raw, n_columns)[:, position]
    check_width(raw.shape[1], n_columns)
    is_own = (matrix := canonical(as_csr(raw))).indices == position
    return np.bincount(entry_rows(matrix)[is_own], matrix.data[is_own], raw.shape[0])
