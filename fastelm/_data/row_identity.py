"""What sets one row apart from another: its hash, less the columns that only name it.

Those are ids, and row numbers that were saved as a column. A model leaves them out: in a table
that is sorted by label, a row's number gives its label. Hashes have 64 bits, and are equal in any
block or partition if the values are.
"""

import re
import zlib
from contextlib import suppress

import numpy as np

from .arrays import Features, Raw, as_array, as_floats, block_rows, canonical, entry_rows, is_sparse
from .columns import Column
from .numbers import array_remainders, long_columns
from .spelling import level_texts
from .tables import Table, as_features, is_table

# What pandas, Dask, Spark and R call a column that has no name.
_NAMELESS = re.compile(
    r"\s*|Unnamed: \d+(\.\d+)*(_level_\d+)?|__index_level_\d+__|__null_dask_index__|_c0|\.\.\.1"
)
# What libraries call the row numbers that they add. A real feature may be called so too.
_NUMBERING = re.compile(r"index|level_0|row[_. ]?(n[or]|num|number|id|index|names?)", re.IGNORECASE)
_FEWEST_DISTINCT = 20
_RISING_SHARE = 0.99  # of the steps, in tables of a hundred rows or more that were stacked
_OF_CHANCE = 0.7  # stacking k tables gives (k - 1) / k of the equal pairs that chance would

ID_LIKE = 0.9  # the share of rows whose level no other row has
_FEWEST_IDS = 20  # in fewer rows, the levels of any category may all differ

_ODD = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio
_READ_ROWS = 1 << 14
_HALF = np.uint64(32)


def may_be_row_numbers(name: str) -> bool:
    return bool(_NAMELESS.fullmatch(name) or _NUMBERING.fullmatch(name))


def are_row_numbers(name: str, numbers: np.ndarray) -> bool:
    """Rows may since have been filtered, shuffled or stacked.

    Even so their numbers repeat less often than even draws from their range, and a measurement's
    repeat at least as often.
    """
    values, counts = np.unique(numbers, return_counts=True)
    if len(values) < _FEWEST_DISTINCT or values[0] < 0 or (values % 1 != 0).any():
        return False
    if _NAMELESS.fullmatch(name) or np.mean(np.diff(numbers) > 0) >= _RISING_SHARE:
        return True
    by_chance = len(numbers) * (len(numbers) - 1) / (np.ptp(values) + 1)
    return bool(counts @ (counts - 1) <= _OF_CHANCE * by_chance)


def are_ids(n_levels: int, n_rows: int) -> bool:
    return n_levels >= max(ID_LIKE * n_rows, _FEWEST_IDS)


def id_columns(raw: Raw, text: tuple[str, ...]) -> tuple[str, ...]:
    """The ids and saved row numbers of a sample, unless it has nothing else. `text` are neither."""
    if not is_table(raw):
        return ()
    table = Table(raw)
    plain = table.plain_pandas_names()
    suspects = (name for name in table.names if name not in plain or may_be_row_numbers(name))
    found = tuple(
        name
        for name in suspects
        if name not in text and _names_rows(table.column(name), table.n_rows)
    )
    return found if len(found) < len(table.names) else ()


def without_columns(raw: Raw, names: tuple[str, ...]) -> Raw:
    return Table(raw).frame.drop(names).to_native() if names else raw


def _names_rows(column: Column, n_rows: int) -> bool:
    with suppress(TypeError, ValueError):  # the encoder says what is wrong with a column
        if column.kind() == "category":
            return are_ids(len(column.levels.values), n_rows) and (
                column.is_categorical()
                or not (column.may_spell_times() or column.find_number_format())
            )
        return may_be_row_numbers(column.name) and are_row_numbers(column.name, column.numbers())
    return False


def row_hashes(
    features: Features, rows: np.ndarray | None = None, ids: tuple[str, ...] = ()
) -> np.ndarray:
    """Of all the rows, or of these sorted ones, as if the columns `ids` weren't there."""
    parts = [np.empty(0, np.uint64)]
    for span, raw in features.placed_blocks(_READ_ROWS):
        raw = without_columns(raw, ids)
        if rows is not None:
            own = rows[slice(*np.searchsorted(rows, (span.start, span.stop)))]
            raw = raw if len(own) == raw.shape[0] else as_features(raw).take(own - span.start)
        if is_sparse(raw):
            parts.append(np.zeros(raw.shape[0], np.uint64))
            np.add.at(parts[-1], *nonzero_cells(raw))
        elif raw.shape[0]:
            # An array's blocks stay in the cache. A table's columns each have a fixed cost.
            size = block_rows(raw.shape[1] * (1 if is_table(raw) else 32))
            parts += [dense_cells(block).sum(axis=1) for block in as_features(raw).blocks(size)]
    return np.concatenate(parts)


def nonzero_cells(raw: Raw) -> tuple[np.ndarray, np.ndarray]:
    """The row and the hash of each cell that isn't 0. Hashes differ between columns."""
    if is_sparse(raw):
        matrix = canonical(raw)
        return entry_rows(matrix), _mix(matrix.data, matrix.indices)
    cells = dense_cells(raw)
    return cells.nonzero()[0], cells[cells != 0]


def dense_cells(raw: Raw) -> np.ndarray:
    """The hash of each cell, as (rows, columns)."""
    remainders = {}
    if is_table(raw):
        table = Table(raw)
        plain = table.plain_pandas_names()
        is_plain = np.array([name in plain for name in table.names])
        values = np.empty((table.n_rows, len(is_plain)))
        values[:, is_plain] = table.numbers([name for name in table.names if name in plain])
        for position in np.flatnonzero(~is_plain):
            values[:, position] = _stand_ins(table.column(table.names[position]))
        for at in long_columns(values):
            remainders[at] = table.column(table.names[at]).remainders(values[:, at])
    else:
        values = as_floats(array := as_array(raw))
        for at in long_columns(values) if array.dtype.kind in "iu" else ():
            remainders[at] = array_remainders(array[:, at], values[:, at])
    hashes = _mix(values, np.arange(values.shape[1]))
    for at, own in remainders.items():
        hashes[:, at] += _mix(np.nan_to_num(own), np.array([values.shape[1] + at]))
    return hashes


def _stand_ins(column: Column) -> np.ndarray:
    """A number for each value. Text is never parsed, since a block can't tell what it means."""
    try:
        kind = column.kind()
    except TypeError:
        return _mixed_stand_ins(column)
    match kind:
        case "number" | "empty":
            return column.numbers_if_any()
        case "category":
            codes, values = column.levels
            return np.array([*map(_checksum, level_texts(values)), np.nan])[codes]
    assert column.times is not None
    return column.times.total_seconds


def _mixed_stand_ins(column: Column) -> np.ndarray:
    """Numbers among text. The encoder refuses any other mixture, if the model needs it."""
    try:
        codes, values = column.distinct
        own = (_checksum(value) if isinstance(value, str) else value for value in values)
        return np.array([*own, np.nan], np.float64)[codes]
    except (TypeError, ValueError, OverflowError):
        return column.numbers_if_any()


def _checksum(text: str) -> int:
    return zlib.crc32(text.encode(errors="surrogatepass"))


def _mix(values: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """0 stays 0, so a sparse row's hash is the dense one's."""
    numbers = np.add(values, 0.0, dtype=np.float64)  # a copy, in which -0.0 is 0.0
    numbers[np.isnan(numbers)] = np.nan  # NaN has many bit patterns
    bits = numbers.view(np.uint64)
    for factor in (2 * columns.astype(np.uint64) + 1) * _ODD, _ODD, _ODD:
        bits ^= bits >> _HALF
        bits *= factor
    return bits
