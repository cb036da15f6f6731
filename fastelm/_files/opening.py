"""Open a table, telling its format from its first bytes."""

import gzip
import io
import json
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from fastelm._base.extras import import_extra
from fastelm.datasets._arff import parse_arff
from fastelm.datasets._keel import find_keel
from .arff_source import ArffSource
from .source import ReadOptions, Source

_HEAD_BYTES = 1 << 16
_ARFF_DECLARATION = re.compile(r"^\W*@(relation|attribute)\s", re.IGNORECASE | re.MULTILINE)
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


@contextmanager
def open_source(name: str, options: ReadOptions) -> Iterator[Source]:
    """Open a path, `keel:NAME`, or `-` for standard input."""
    path = find_keel(name.removeprefix("keel:")) if name.startswith("keel:") else name
    with ExitStack() as stack:
        file: Any
        if path == "-":
            name, file = "standard input", sys.stdin.buffer
        else:
            file = stack.enter_context(open(path, "rb", buffering=_HEAD_BYTES))
        if file.peek(2).startswith(b"\x1f\x8b"):
            file = io.BufferedReader(gzip.GzipFile(fileobj=file), _HEAD_BYTES)
        yield _recognise(file, name, options, stack)


def _recognise(file: Any, name: str, options: ReadOptions, stack: ExitStack) -> Source:
    head = file.peek(_HEAD_BYTES)
    if head.startswith(_WORKBOOKS):
        raise ValueError(f"{name} is a workbook or a zip archive. Save the table as CSV.")
    if head.startswith(b"PAR1\x15"):
        import_extra("pyarrow", "cli")
        from .parquet_source import ParquetSource

        return ParquetSource(name)

    encoding = options.encoding or json.detect_encoding(head)  # UTF-8, or what a BOM says
    text = io.TextIOWrapper(file, encoding, errors="surrogateescape")
    stack.callback(text.detach)  # standard input must stay open
    if name.lower().endswith(".arff") or _ARFF_DECLARATION.search(head.decode(encoding, "ignore")):
        return ArffSource(parse_arff(text, name))
    import_extra("pyarrow", "cli")
    from .csv_source import CsvSource

    return CsvSource(text, name, options, stack)
