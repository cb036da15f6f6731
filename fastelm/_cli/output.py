"""Where results go: the terminal, and files, which are checked before the work begins."""

import csv
import errno
import gzip
import json
import os
import re
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from uuid import UUID

from fastelm._base.errors import import_extra
from fastelm._base.files import (
    atomic_write,
    check_replaceable,
    naming_when_full,
    not_replaced,
    would_replace,
    write_all,
)
from .exits import UsageError

Write = Callable[[list[list[Any]]], None]  # takes a list of values for each column

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_PLAIN_NUMBER = re.compile(r"[+-]\d+(\.\d+)?")
_NEEDS_QUOTES = re.compile(r'[,;\t"\r\n]')
# Under any other name, such as scores.txt or scores.1, text is what a user would expect.
_OTHER_FORMATS = """xlsx xlsm xlsb xls ods numbers json jsonl ndjson feather arrow ipc orc avro arff
    xml html htm md yaml yml pdf sql db sqlite duckdb pkl pickle npy npz h5 hdf5 mat rds sav dta
    bz2 xz zst zstd lz4 br zip 7z rar tar tgz"""
_ROW_GROUP_ROWS = 1 << 17
_PARQUET_SUFFIXES = (".parquet", ".pq")
# What `predict` and `evaluate` write from the first prediction on, and before it.
_ANSWER = re.compile(
    r"(?s)prediction|lower|upper|(prediction|lower|upper|probability|target)_.*"
    r"|(reason|value|contribution)_\d+"
)
_KEYS = ("row", "method", "split", "target")


def show(text: str, document: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print(json.dumps(document, indent=2))
    else:  # a label that the terminal's encoding lacks must not fail a finished fit
        encoding = sys.stdout.encoding or "utf-8"
        print(text.encode(encoding, "backslashreplace").decode(encoding))


def shows_progress() -> bool:
    return sys.stderr is not None and sys.stderr.isatty()


@contextmanager
def row_counter(stage: str, wanted: bool = True) -> Iterator[Callable[[int], object]]:
    """Yield a function that counts rows done. A pipe or a CSV doesn't say how many will come."""
    if not (wanted and shows_progress()):
        yield lambda _: None
        return
    from tqdm import tqdm

    with tqdm(desc=stage, unit=" rows", unit_scale=True, leave=False) as bar:
        yield bar.update


def check_file_output(path: str, what: str, *inputs: str, suffixes: tuple[str, ...] = ()) -> None:
    """For "a model", "a graph" or "a page", which can't go to standard output."""
    if path == "-":
        raise UsageError(f"{what} needs a file: give its name with -o.")
    suffix = os.path.splitext(path)[1].lower()
    if suffixes and suffix not in ("", *suffixes):
        raise UsageError(f"{what} can't be written as {suffix}. Use {suffixes[0]}.")
    _check_writable(path, *inputs)
    check_replaceable(path, what)


def check_table_output(
    path: str, ids: Sequence[str], *inputs: str, own_names: list[str] | None = None
) -> None:
    """Refuse a format that `open_writer` doesn't write, or a file that holds other data.

    `own_names` are the columns to be written, if they aren't predictions.
    """
    suffix = os.path.splitext(path.lower().removesuffix(".gz"))[1]
    if suffix[1:] in _OTHER_FORMATS.split():
        raise UsageError(
            f"predictions can't be written as {suffix}. Use .csv, .tsv, .csv.gz or .parquet."
        )
    _check_writable(path, *inputs)
    if not would_replace(path):
        return
    if own_names and _column_names(path) != own_names:
        raise not_replaced(path, "such a table")
    if not own_names and not _are_predictions(_column_names(path), ids):
        raise not_replaced(path, "a file of predictions")


def _check_writable(path: str, *inputs: str) -> None:
    if os.path.isfile(path) and any(_is_part_of(path, given) for given in inputs):
        raise UsageError(f"the output {path} would replace an input. Choose another name.")
    if os.path.isdir(path) or not os.path.basename(path):
        raise OSError(errno.EISDIR, "is a folder; give a file's name", path)
    if os.path.exists(path) and not os.path.isfile(path):
        return
    folder = os.path.dirname(os.path.realpath(path))
    if not os.path.isdir(folder):
        raise OSError(errno.ENOENT, "its folder doesn't exist", path)
    if not os.access(folder, os.W_OK):
        raise OSError(errno.EACCES, "its folder can't be written to", path)


def _is_part_of(path: str, given: str) -> bool:
    """An input may be a file, a folder of Parquet parts, or standard input that a file feeds."""
    if os.path.isdir(given):
        return path.endswith(".parquet") and Path(path).resolve().is_relative_to(
            Path(given).resolve()
        )
    try:
        return os.path.samestat(os.stat(path), os.fstat(0) if given == "-" else os.stat(given))
    except OSError:
        return False


def _column_names(path: str) -> list[str]:
    """Those of a file as `open_writer` would have written it, or else none."""
    name = path.lower()
    try:
        with (gzip.open if name.endswith(".gz") else open)(path, "rb") as file:
            if name.removesuffix(".gz").endswith(_PARQUET_SUFFIXES):
                return import_extra("pyarrow.parquet", "cli").read_schema(file).names
            header = file.readline(1 << 24).decode("utf-8-sig")
        return next(csv.reader([header], delimiter=_delimiter(name)))
    except (ValueError, EOFError, csv.Error, gzip.BadGzipFile, zlib.error):
        return []


def _are_predictions(names: list[str], ids: Sequence[str]) -> bool:
    """Columns that someone has added, such as the outcome or the features, make the file data."""
    n_keys = max(
        (at + 1 for at, name in enumerate(names) if not _ANSWER.fullmatch(name)), default=0
    )
    keys, answers = names[:n_keys], names[n_keys:]
    known = {name.strip().casefold() for own in (*ids, *_KEYS) for name in (own, *own.split(","))}
    n_others = sum(key.casefold() not in known for key in keys)  # one may be an earlier --id
    return n_others < 2 and any(name.startswith("prediction") for name in answers)


def _delimiter(name: str) -> str:
    return "\t" if name.removesuffix(".gz").endswith(".tsv") else ","


@contextmanager
def open_writer(
    path: str | None, types: Mapping[str, Any], all_or_nothing: bool
) -> Iterator[Write]:
    """Write columns of these names and Arrow types to `path`, or else to standard output."""
    name = (path or "").lower()
    with ExitStack() as stack:
        file: Any = stack.enter_context(atomic_write(path)) if path else sys.stdout.buffer
        if all_or_nothing:  # what has gone down a pipe can't be taken back
            file = stack.enter_context(_held_back(file, path or "standard output"))
        if name.endswith(".gz"):
            file = stack.enter_context(gzip.GzipFile("", "wb", 6, file, mtime=0))
        if name.removesuffix(".gz").endswith(_PARQUET_SUFFIXES):
            yield stack.enter_context(_parquet_writer(file, types))
        else:
            yield stack.enter_context(_csv_writer(file, types, _delimiter(name)))


@contextmanager
def _held_back(file: Any, name: str) -> Iterator[Any]:
    with naming_when_full(tempfile.gettempdir()), tempfile.TemporaryFile() as held:
        yield held
        held.seek(0)
        with naming_when_full(name):
            while content := held.read(1 << 20):
                write_all(file, content)


@contextmanager
def _csv_writer(file: Any, types: Mapping[str, Any], delimiter: str) -> Iterator[Write]:
    # The header waits for the first rows, so that input refused at once leaves no output.
    header = [list(map(_as_cell, types))]

    def write(columns: list[list[Any]]) -> None:
        cells = [
            map(str if kind == "float64" and None not in column else _as_cell, column)
            for column, kind in zip(columns, types.values(), strict=True)
        ]
        rows = [*header, *zip(*cells, strict=True)]
        header.clear()
        write_all(file, "".join(f"{delimiter.join(row)}\n" for row in rows).encode())

    yield write
    write([[] for _ in types])


def _as_cell(value: Any) -> str:
    """The `csv` module would leave `a;=1+1` unquoted, which is two cells where ; separates."""
    text = "" if value is None else str(_defuse(value))
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def _defuse(value: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if isinstance(value, bytes):
        return value.hex()
    is_risky = isinstance(value, str) and value.lstrip(" \n").startswith(_FORMULA_STARTS)
    return f"'{value}" if is_risky and not _PLAIN_NUMBER.fullmatch(value) else value


@contextmanager
def _parquet_writer(file: Any, types: Mapping[str, Any]) -> Iterator[Write]:
    pa, pq = import_extra("pyarrow", "cli"), import_extra("pyarrow.parquet", "cli")
    schema = pa.schema(types.items())
    waiting: list[Any] = []

    def flush() -> None:
        writer.write_table(pa.concat_tables(waiting))
        waiting.clear()

    def write(columns: list[list[Any]]) -> None:
        stored = [
            [text and UUID(text).bytes for text in column] if kind == pa.uuid() else column
            for column, kind in zip(columns, schema.types, strict=True)
        ]
        waiting.append(pa.table(stored, schema=schema))
        if sum(map(len, waiting)) >= _ROW_GROUP_ROWS:
            flush()

    with pq.ParquetWriter(file, schema) as writer:
        yield write
        if waiting:
            flush()
