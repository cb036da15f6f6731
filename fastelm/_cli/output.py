"""What the commands show: results on standard output, progress on a terminal."""

import errno
import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fastelm._base.files import check_replaceable
from .exits import UsageError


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
    check_output(path, *inputs)
    check_replaceable(path, what)


def check_output(path: str, *inputs: str) -> None:
    """Find before the work, rather than after it, that its result can't be saved."""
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
