"""Know the columns that only name a row. A model leaves them out, so they don't set rows apart."""

from contextlib import suppress

from .columns import Column
from .features import Raw
from .row_numbers import are_row_numbers, may_be_row_numbers
from .tables import Table, is_table

ID_LIKE = 0.9  # the share of rows whose level no other row has
_FEWEST_IDS = 20  # in fewer rows, the levels of any category may all differ


def are_ids(n_levels: int, n_rows: int) -> bool:
    return n_levels >= max(ID_LIKE * n_rows, _FEWEST_IDS)


def id_columns(raw: Raw) -> tuple[str, ...]:
    """The ids and saved row numbers of a sample, unless it has nothing else."""
    if not is_table(raw):
        return ()
    table = Table(raw)
    plain = table.plain_pandas_names()
    suspects = (name for name in table.names if name not in plain or may_be_row_numbers(name))
    found = tuple(name for name in suspects if _names_rows(table.column(name), table.n_rows))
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
