"""Open a table with the reader of its format."""

import bz2
import gzip
import io
import json
import lzma
import os
import sys
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from fastelm._base.errors import import_extra
from fastelm.datasets._arff import parse_arff
from fastelm.datasets._keel import find_keel
from .arff_source import ArffSource
from .formats import binary_format, refusal, text_format, zip_format
from .limits import check_columns
from .source import ReadOptions, Source
from .streams import CheckedBytes, unpacking

_HEAD_BYTES = 1 << 16


def _arrow_stream(codec: str, file: Any) -> Any:
    return import_extra("pyarrow", "cli").CompressedInputStream(file, codec)


_DECOMPRESSORS: dict[str | None, Callable[[Any], Any]] = {
    "gzip": gzip.open,
    "bz2": bz2.open,
    "xz": lzma.open,
    "zstd": partial(_arrow_stream, "zstd"),
    "lz4": partial(_arrow_stream, "lz4"),
}


@contextmanager
def open_source(name: str, options: ReadOptions) -> Iterator[Source]:
    """Open a file, a folder of Parquet parts, `keel:NAME`, or `-` for standard input."""
    with ExitStack() as stack:
        source = _open(name, options, stack)
        check_columns(source.name, source.columns)
        for option, value in vars(options).items():
            if value is not None and option not in ("missing", *source.settled_by):
                flag = "--" + option.replace("_", "-")
                raise ValueError(f"{source.name} is {source.format}, so {flag} has no use here.")
        yield source


def _open(name: str, options: ReadOptions, stack: ExitStack) -> Source:
    if name == "-":
        return _open_text(sys.stdin.buffer, "standard input", options, stack)
    path = find_keel(name.removeprefix("keel:")) if name.startswith("keel:") else name
    if os.path.isdir(path):
        return _open_typed("Parquet", name, options)
    file: Any = stack.enter_context(open(path, "rb"))  # noqa: SIM115
    format = binary_format(file.peek()) if file.seekable() else None
    if format in ("Parquet", "Feather"):
        return _open_typed(format, name, options)
    if format == "zip":
        return _open_zip(file, name, options, stack)
    return _open_text(file, name, options, stack)


def _open_typed(format: str, name: str, options: ReadOptions) -> Source:
    import_extra("pyarrow", "cli")
    from .typed_files import FeatherSource, ParquetSource

    return (FeatherSource if format == "Feather" else ParquetSource)(name, options)


def _open_zip(file: Any, name: str, options: ReadOptions, stack: ExitStack) -> Source:
    with unpacking(name):
        archive = stack.enter_context(zipfile.ZipFile(file))
    members = [m for m in archive.namelist() if not (m.endswith("/") or m.startswith("__MACOSX/"))]
    if (format := zip_format(members)) not in ("xlsx", None):
        raise refusal(name, format)
    try:
        with unpacking(name):
            if format is None:
                return _open_text(archive.open(members[0]), name, options, stack)
            import_extra("pyarrow", "cli")
            import_extra("python_calamine", "cli")
            from .workbook_source import WorkbookSource

            return WorkbookSource(archive, name, options, stack)
    except RuntimeError as error:  # a password, or a rare kind of compression
        raise ValueError(f"{name} can't be unpacked: {error}") from None


def _open_text(file: Any, name: str, options: ReadOptions, stack: ExitStack) -> Source:
    file = io.BufferedReader(CheckedBytes(file, name), _HEAD_BYTES)
    if decompress := _DECOMPRESSORS.get(binary_format(file.peek())):
        file = io.BufferedReader(CheckedBytes(decompress(file), name), _HEAD_BYTES)
    head = file.peek()
    if (format := binary_format(head)) in ("Parquet", "Feather", "zip", *_DECOMPRESSORS.keys()):
        kind = "a workbook or zip archive" if format == "zip" else format
        raise ValueError(
            f"{name}: {kind} can't be read from a pipe, or from inside a compressed file. "
            "Save it to a file of its own."
        )
    encoding = options.encoding or json.detect_encoding(head)  # UTF-8, or what a BOM says
    format = format or text_format(head.decode(encoding, "ignore").lstrip("\ufeff"), name)
    text = io.TextIOWrapper(file, encoding, errors="surrogateescape")
    if format == "ARFF":
        return ArffSource(parse_arff(text, name), options)
    if format not in ("CSV", "JSON Lines"):
        raise refusal(name, format)
    import_extra("pyarrow", "cli")
    from .csv_rows import CsvSource
    from .json_source import JsonLinesSource

    return (CsvSource if format == "CSV" else JsonLinesSource)(text, name, options, stack)
