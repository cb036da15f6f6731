"""Tables in files, for the command line. `open_source` picks the reader of a file's format.

Only ARFF is read without PyArrow, so the other readers are imported when a file needs them.
"""

import bz2
import gzip
import io
import json
import lzma
import os
import re
import sys
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from fastelm._base.errors import import_extra
from fastelm.datasets._keel import find_keel, parse_arff
from .arff import ArffSource
from .source import ReadOptions, Source, refusal, unpacking

_HEAD_BYTES = 1 << 16
_SIGNATURES = {
    "Parquet": rb"PAR1\x15",
    "Feather": rb"ARROW1\0",
    "zip": rb"PK(\x03\x04|\x05\x06)",
    "gzip": rb"\x1f\x8b",
    "bz2": rb"BZh\d(1AY&SY|\x17rE8P)",
    "xz": rb"\xfd7zXZ\0",
    "zstd": rb"\x28\xb5\x2f\xfd",
    "lz4": rb"\x04\x22\x4d\x18",
}
_DECOMPRESSORS: dict[str | None, Callable[[Any], Any]] = {
    "gzip": gzip.open,
    "bz2": bz2.open,
    "xz": lzma.open,
    "zstd": lambda file: import_extra("pyarrow", "cli").CompressedInputStream(file, "zstd"),
    "lz4": lambda file: import_extra("pyarrow", "cli").CompressedInputStream(file, "lz4"),
}
# Any other text is CSV. The last four are refused, since a CSV's errors would mislead.
_TEXT_SIGNATURES = {
    "ARFF": r"(?i:(.*\n)?[^\w\n]*@(relation|attribute)\s)",
    "JSON Lines": r'\s*\{\s*["}]',
    "a JSON document": r'\s*\[\s*[\[{"]',
    "an XML or HTML document": r"\s*<(\?xml|(?i:!doctype|html|table))\b",
    "a LIBSVM file": r"(#[^\n]*\n)*([-+.,\de]+( qid:\d+)?([ \t]+\d+:[-+.\deE]+)+[^\n,;]*\n){2}",
    "in a binary format": r"[^\n]*\0|(?=.{0,999}\0).{0,999}[\x01-\x08]",
}
_SUFFIXES = {".arff": "ARFF", **dict.fromkeys((".jsonl", ".ndjson", ".json"), "JSON Lines")}


@contextmanager
def open_source(name: str, options: ReadOptions) -> Iterator[Source]:
    """Open a file, a folder of Parquet parts, `keel:NAME`, or `-` for standard input."""
    with ExitStack() as stack:
        yield _open(name, options, stack)


def _open(name: str, options: ReadOptions, stack: ExitStack) -> Source:
    if name == "-":
        return _open_text(sys.stdin.buffer, "standard input", options, stack)
    path = find_keel(name.removeprefix("keel:")) if name.startswith("keel:") else name
    if os.path.isdir(path):
        format: str | None = "Parquet"
    else:
        file = stack.enter_context(open(path, "rb"))  # noqa: SIM115
        format = _binary_format(file) if file.seekable() else None
    if format in ("Parquet", "Feather"):
        import_extra("pyarrow", "cli")
        from .parquet import FeatherSource, ParquetSource

        return (FeatherSource if format == "Feather" else ParquetSource)(name, options)
    return (_open_zip if format == "zip" else _open_text)(file, name, options, stack)


def _open_zip(file: Any, name: str, options: ReadOptions, stack: ExitStack) -> Source:
    with unpacking(name):
        archive = stack.enter_context(zipfile.ZipFile(file))
        members = [m for m in archive.namelist() if not re.search("^__MACOSX/|/$", m)]
        if "xl/workbook.xml" in members:
            import_extra("pyarrow", "cli")
            import_extra("python_calamine", "cli")
            from .excel import WorkbookSource

            return WorkbookSource(archive, name, options)
        if len(members) != 1:
            raise refusal(name, f"a zip archive of {len(members):,} files")
        return _open_text(archive.open(members[0]), name, options, stack)


def _open_text(file: Any, name: str, options: ReadOptions, stack: ExitStack) -> Source:
    with unpacking(name):
        file = io.BufferedReader(file, _HEAD_BYTES)  # so that a pipe too shows that many bytes
        if decompress := _DECOMPRESSORS.get(_binary_format(file)):
            file = io.BufferedReader(decompress(file), _HEAD_BYTES)
        if format := _binary_format(file):
            kind = "a workbook or zip archive" if format == "zip" else format
            raise ValueError(
                f"{name}: {kind} can't be read from a pipe, or from inside a compressed file. "
                "Save it to a file of its own."
            )
        encoding = options.encoding or json.detect_encoding(file.peek())  # UTF-8, or by its BOM
        format = _text_format(file.peek().decode(encoding, "ignore").lstrip("\ufeff"), name)
        # Bad bytes pass for now, so that the reader can say which line has them.
        text = stack.enter_context(io.TextIOWrapper(file, encoding, errors="surrogateescape"))
        if format == "ARFF":
            return ArffSource(parse_arff(text, name), options)
    if format not in ("CSV", "JSON Lines"):
        raise refusal(name, format)
    import_extra("pyarrow", "cli")
    from .csv import CsvSource
    from .json_lines import JsonLinesSource

    return (CsvSource if format == "CSV" else JsonLinesSource)(text, name, options)


def _binary_format(file: io.BufferedReader) -> str | None:
    head = file.peek()
    return next((format for format, mark in _SIGNATURES.items() if re.match(mark, head)), None)


def _text_format(head: str, name: str) -> str:
    found = (format for format, mark in _TEXT_SIGNATURES.items() if re.match(mark, head, re.DOTALL))
    return next(found, _SUFFIXES.get(os.path.splitext(name)[1].lower(), "CSV"))
