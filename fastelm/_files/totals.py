"""Refuse a report's rows of totals, which read as data and dwarf it.

They are found by their arithmetic, so their language and the file's format don't matter. A
total adds up the rows since the one before it, and so the totals of a column form a chain:

    3  5  [8]  2  9  4  [15]  [23]  5.75        two subtotals, then a total and an average
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

import numpy as np
import pyarrow as pa

from .source import Block, Source, Wanted

_MAX_COLUMNS = 12
_END_ROWS = 10_000  # kept from each end of the file; those between count as one row
_SUMMARY_ROWS = 4  # such as an average and a count, which may stand beside a total
_ROUNDING = 1e-3
_EXACT, _LARGE_COUNT = 1e-6, 1_000  # for a total that may stand anywhere
_ENOUGH_LINKS, _ENOUGH_TERMS, _SMALL_COUNT = 8, 20, 10


def refusing_totals(source: Source, wanted: Wanted, blocks: Iterator[Block]) -> Iterator[Block]:
    """The same blocks, and after the last an error if some rows add up the others."""
    ends: dict[str, _Ends] = {}
    for block in blocks:
        for name, values in dict(islice(_numbers(block, wanted, ends), _MAX_COLUMNS)).items():
            ends.setdefault(name, _Ends()).add(values, block.places)
        yield block
    # Among many features, one may add up by chance, so a feature needs another to agree.
    votes: Counter[int] = Counter()
    for name, column in ends.items():
        for place in sorted(column.totals()):
            votes[place] += 1 if name in wanted.features else 2
            if votes[place] > 1:
                raise ValueError(
                    f"{source.where(place)}: column {name!r} is the sum of other rows, so this "
                    "looks like a row of totals. Remove every total, subtotal and average "
                    "or, if they are data, shuffle the rows."
                )


def _numbers(
    block: Block, wanted: Wanted, watched: dict[str, "_Ends"]
) -> Iterator[tuple[str, np.ndarray]]:
    """The columns of numbers, targets first. Once there are enough, only those `watched`."""
    for name in wanted.numbers:
        yield name, block.numbers(name)
    for name, cells in block.verbatim.items():
        with suppress(TypeError, ValueError):
            yield name, np.array(cells.values, float)[cells.codes]
    for at, name in enumerate(wanted.features):
        if name in watched or len(watched) < _MAX_COLUMNS:
            column = block.X.column(at)
            if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
                yield name, column.to_numpy()


class _Ends:
    """A column's first and last rows, and the sum and the largest of those between."""

    def __init__(self) -> None:
        self._rows = np.empty((2, 0))  # values and places
        self._sum = self._largest = 0.0

    def add(self, values: np.ndarray, places: np.ndarray) -> None:
        rows = np.hstack([self._rows, [np.where(np.isfinite(values), values, 0), places]])
        if len(between := rows[0, _END_ROWS:-_END_ROWS]):
            with np.errstate(all="ignore"):
                self._sum += between.sum()
            self._largest = max(self._largest, np.abs(between).max())
            rows = np.hstack([rows[:, :_END_ROWS], rows[:, -_END_ROWS:]])
        self._rows = rows

    def totals(self) -> set[int]:
        """The places of some totals, which may stand below their rows or above them."""
        rows = np.vstack([self._rows, np.abs(self._rows[0])])
        if self._largest:
            rows = np.insert(rows, _END_ROWS, [self._sum, 0, self._largest], axis=1)
        with np.errstate(all="ignore"):
            return {
                int(places[row])
                for values, places, sizes in (rows, rows[:, ::-1])
                for row in _find_totals(values, sizes)
            }


def _find_totals(values: np.ndarray, sizes: np.ndarray) -> list[int]:
    """The first rows of a chain of totals, each below its terms, if it is too neat to be chance."""
    sums, last_rows = np.append(0, values.cumsum()), len(values) - _SUMMARY_ROWS - 1

    def matches(start: int, first: int, gap: int = 0) -> list[int]:
        """The largest row from `first` on that sums those from `start` to `gap` before it."""
        first = max(first, start + gap + 1)
        errors = values[first:] - (sums[first - gap : -1 - gap] - sums[start])
        rows = first + np.flatnonzero(np.abs(errors) < _ROUNDING * sizes[first:])
        return [int(rows[sizes[rows].argmax()])] if len(rows) else []

    # One total anywhere, as after sorting by name. So many places need a closer match.
    row = int(sizes.argmax())
    is_exact = abs(2 * values[row] - sums[-1]) < _EXACT * abs(values[row])
    is_rare = values[row] % 1 or sizes[row] >= _LARGE_COUNT
    others = np.delete(sizes, row)
    has_terms = np.count_nonzero(others) >= _ENOUGH_TERMS
    if is_exact and is_rare and has_terms and _is_beyond_chance([(sizes[row], others)]):
        return [row]
    # One total at the end, perhaps after an average.
    for gap in range(_SUMMARY_ROWS):
        for row in matches(0, last_rows, gap):
            if _is_beyond_chance([(sizes[row], sizes[:row])]):
                return [row]
    rows: list[int] = []
    links = []
    while len(rows) < _ENOUGH_LINKS and not (rows and rows[-1] >= last_rows):
        starts = range(rows[-1] + 1, rows[-1] + _SUMMARY_ROWS) if rows else [0]
        found = ((start, row) for start in starts for row in matches(start, 0 if rows else 2))
        if (link := next(found, None)) is None:
            return []
        rows.append(link[1])
        links.append((sizes[link[1]], sizes[link[0] : link[1]]))
    return rows if _is_beyond_chance(links) else []


def _is_beyond_chance(links: list[tuple[float, np.ndarray]]) -> bool:
    """Each link has the sizes of a total and of its terms. Small counts often give 1 + 1 = 2."""
    n_terms = sum(np.count_nonzero(terms) for _, terms in links)
    if all(total % 1 == 0 and total < terms.max() + _SMALL_COUNT for total, terms in links):
        return False
    lead = 1 + _ROUNDING if n_terms >= _ENOUGH_TERMS else 3
    return 4 * sum(total > lead * terms.max() for total, terms in links) >= 3 * len(links)
