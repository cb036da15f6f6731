"""Match what the user typed to a file's columns and a model's classes."""

from argparse import Namespace
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

from fastelm._data.spelling import tidy
from fastelm._files import ReadOptions, Source, open_source


def open_data(arguments: Namespace, missing: Sequence[str] = ()) -> AbstractContextManager[Source]:
    """`missing` adds to the words of --missing."""
    text = arguments.delimiter, arguments.decimal, arguments.encoding, arguments.header_line
    words = (*missing, *arguments.missing)
    return open_source(arguments.data, ReadOptions(*text, words, arguments.sheet))


def find_column(source: Source, arguments: Namespace, role: str) -> str | None:
    """The column of a flag such as --weight. None if it isn't given, or the command lacks it."""
    name = getattr(arguments, role, None)
    return None if name is None else source.find(name, f"--{role} names")


def find_columns(source: Source, listings: list[str], flag: str) -> list[str]:
    """The columns of a repeatable flag. Commas separate names, unless they are part of one."""
    names = [
        name
        for listing in listings
        for name in ([listing] if listing in source.columns else listing.split(","))
    ]
    return list(dict.fromkeys(source.find(name, f"{flag} names") for name in names))


def find_label(text: str, classes: Sequence[Any], flag: str) -> Any:
    """The class that is written as `text`: a model's labels may be numbers or booleans."""
    for label in classes:
        spellings = (str(label), str(label).lower(), f"{label:.0f}" if type(label) is float else "")
        if tidy(text) in ([tidy(label)] if isinstance(label, str) else spellings):
            return label
    listing = ", ".join(map(str, classes[:20]))
    raise ValueError(f"{flag} names {text!r}, which is not one of the classes: {listing}.")
