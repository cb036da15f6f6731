"""Skip the header wherever it comes again, as it does in files joined with `cat`."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastelm._data.spelling import spells_number, tidy

Cells = tuple[list[pa.Array], np.ndarray]  # a text array for each column, and each row's place

_AROUND_A_NAME = ' \t"\ufeff'  # after a later file's byte-order mark, quotes are no longer quotes
_NUMBERED_COLUMNS = 8  # with fewer, a row such as 0, 1, 2 may be data


def without_headers(blocks: Iterator[Cells], header: list[str], where: str) -> Iterator[Cells]:
    named = {at: _folded(name) for at, name in enumerate(header) if name}
    names = list(named.values())
    has_words = not all(map(spells_number, names))
    if len(names) < (2 if has_words else _NUMBERED_COLUMNS):
        yield from blocks
        return
    known = pa.array(names)
    for columns, places in blocks:
        rows = np.arange(len(places))
        for at in reversed(named):  # as a rule, one column rules out every row
            values = pc.unique(cells := columns[at].take(rows))
            folded = pc.utf8_lower(pc.utf8_trim(values, _AROUND_A_NAME))
            is_name = pc.is_in(cells, values.filter(pc.is_in(folded, known)))
            if not len(rows := rows[is_name.to_numpy(zero_copy_only=False)]):
                break
        is_data = np.ones(len(places), bool)
        for row in rows.tolist():
            found = [_folded(columns[at][row].as_py()) for at in named]
            is_data[row] = found != names
            if is_data[row] and has_words and sorted(found) == sorted(names):
                raise ValueError(
                    f"{where} {places[row]}: the header comes again, with its columns in another "
                    "order. Give the parts of the file one order."
                )
        if is_data.all():
            yield columns, places
        elif is_data.any():
            yield [column.filter(is_data) for column in columns], places[is_data]


def _folded(name: str) -> str:
    return tidy(name.strip(_AROUND_A_NAME)).lower()
