"""Tables whose cells are parsed from text, so that one table reads alike in all such formats."""

import warnings
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastelm._data.spelling import Markers
from fastelm._data.tables import StreamedTable
from .csv_cells import ColumnParser, Notation, trim
from .dates import DateParser
from .layout import Layout
from .limits import MAX_CELL_CHARACTERS
from .repeated_headers import Cells, without_headers
from .source import FileBlock, ReadOptions, Source, Wanted
from .spool import Spool
from .tables import to_array
from .totals import refusing_totals


class _DateColumnParser:
    """Stands in for a `ColumnParser` where a column is known to hold dates or times."""

    def __init__(self, where: str, name: str, format: str | None, notation: Notation) -> None:
        self._dates, self._notation = DateParser(where, name, format), notation

    def parse(self, cells: pa.Array, places: np.ndarray) -> pa.Array:
        return self._dates.parse(self._notation.text(cells), places)

    def finish(self) -> pa.DataType:
        return self._dates.type


_Parsers = dict[str, ColumnParser | _DateColumnParser]


class TextSource(Source):
    is_text = True

    def __init__(self, name: str, layout: Layout, options: ReadOptions, stack: ExitStack) -> None:
        self.name, self.markers = name, Markers(options.missing)
        self.columns = self.inputs = list(filter(None, layout.header))
        self._layout, self._notation, self._stack = layout, Notation(layout, options.missing), stack
        self._where = f"{name}, {self.place_name}"

    @abstractmethod
    def _cells(self, wanted: Wanted) -> Iterator[Cells]:
        """Blocks of rows, with a column for each in the layout's header. No cell is null."""

    def blocks(self, wanted: Wanted) -> Iterator[FileBlock]:
        return self._data(wanted, self._parsers(wanted), self._cells(wanted))

    def scan(self, wanted: Wanted, visit: Callable[[FileBlock], None]) -> Any:
        parsers = self._parsers(wanted)
        spool = self._stack.enter_context(closing(Spool()))
        for block in self._data(wanted, parsers, self._warning_of_unnamed(self._cells(wanted))):
            visit(block)
            spool.append(block.X)
        schema = pa.schema({name: parser.finish() for name, parser in parsers.items()})
        return StreamedTable(lambda: spool.read(schema), spool.n_rows)

    def _parsers(self, wanted: Wanted) -> _Parsers:
        return {
            name: _DateColumnParser(self._where, name, wanted.dates[name], self._notation)
            if name in wanted.dates
            else ColumnParser(self._where, name, kind, self._notation, wanted.for_model)
            for name, kind in wanted.features.items()
        }

    def _data(
        self, wanted: Wanted, parsers: _Parsers, cell_blocks: Iterator[Cells]
    ) -> Iterator[FileBlock]:
        """The rows, parsed, less what only looks like one."""
        if self._layout.header_line > 0:
            cell_blocks = without_headers(cell_blocks, self._layout.header, self._where)
        return refusing_totals(self, wanted, self._parse(wanted, parsers, cell_blocks))

    def _parse(
        self, wanted: Wanted, parsers: _Parsers, cell_blocks: Iterator[Cells]
    ) -> Iterator[FileBlock]:
        of_targets = {
            n: ColumnParser(self._where, n, "number", self._notation) for n in wanted.targets
        }
        for columns, lines in cell_blocks:
            self._check_lengths(columns, lines)
            cells = dict(zip(self._layout.header, columns, strict=True))
            X = pa.table(
                {name: parser.parse(cells[name], lines) for name, parser in parsers.items()}
            )
            yield FileBlock(
                to_array(X, self.name) if wanted.as_array else X,
                {name: trim(cells[name]).to_pylist() for name in wanted.verbatim},
                self._weights(wanted.weight, cells, lines) if wanted.weight else None,
                lines,
                [_floats(parser.parse(cells[n], lines)) for n, parser in of_targets.items()],
            )

    def _check_lengths(self, columns: list[pa.Array], places: np.ndarray) -> None:
        for name, cells in zip(self._layout.header, columns, strict=True):
            if cells.nbytes > MAX_CELL_CHARACTERS:
                is_long = pc.greater(pc.utf8_length(cells), MAX_CELL_CHARACTERS)
                if is_long.true_count:
                    raise ValueError(
                        f"{self._where} {places[pc.index(is_long, True).as_py()]}: a cell of "
                        f"column {name!r} is over the limit of {MAX_CELL_CHARACTERS:,} characters."
                    )

    def _weights(self, name: str, cells: dict[str, pa.Array], lines: np.ndarray) -> np.ndarray:
        parser = ColumnParser(self._where, name, "number", self._notation)
        return _floats(parser.parse(cells[name], lines))

    def _warning_of_unnamed(self, cell_blocks: Iterator[Cells]) -> Iterator[Cells]:
        unnamed = [position for position, name in enumerate(self._layout.header) if not name]
        for columns, lines in cell_blocks:
            for position in [at for at in unnamed if trim(columns[at]).null_count < len(lines)]:
                unnamed.remove(position)
                message = f"{self.name}: column {position + 1} has no name, so it is left out."
                warnings.warn(message, stacklevel=1)
            yield columns, lines


def _floats(numbers: pa.Array) -> np.ndarray:
    return numbers.to_numpy(zero_copy_only=False)
