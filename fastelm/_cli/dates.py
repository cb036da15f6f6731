"""Match `--date`, `--time` and their formats to a file's columns."""

from argparse import Namespace

from fastelm._data.date_text import check_format
from fastelm._data.spelling import tidy
from fastelm._files import Source
from .columns import find_columns
from .exits import UsageError


def find_dates(source: Source, arguments: Namespace) -> dict[str, str | None]:
    """Each `--date` column's format, or None for ISO 8601."""
    has_columns = arguments.date or getattr(arguments, "time", None)
    if arguments.date_format is not None and not has_columns:
        raise UsageError("--date-format needs --date, to name the columns that it is for.")
    dates: dict[str, str | None] = {}
    for text in arguments.date:
        listing, format = _with_format(text, source, arguments, "--date")
        for column in find_columns(source, [listing], "--date"):
            if dates.setdefault(column, format) != format:
                raise UsageError(f"--date gives {column!r} two formats.")
    return dates


def find_time(source: Source, arguments: Namespace) -> tuple[str, str | None]:
    """The `--time` column and its format, which `--date` may give too."""
    name, format = _with_format(arguments.time, source, arguments, "--time")
    column = source.find(name, "--time names")
    own = format if name != arguments.time else find_dates(source, arguments).get(column, format)
    return column, own


def _with_format(
    text: str, source: Source, arguments: Namespace, flag: str
) -> tuple[str, str | None]:
    listing, own_format = _split(text, source.columns)
    format = arguments.date_format if own_format is None else own_format
    try:
        if format is not None:
            check_format(format)
    except ValueError as error:
        raise UsageError(f"{flag} {listing}: {error}.") from None
    return listing, format


def _split(text: str, columns: list[str]) -> tuple[str, str | None]:
    """COLUMN[=FORMAT], where either may hold a `=`. The longest name that the file has wins."""
    names = {tidy(column).casefold() for column in columns}
    ends = [*(at for at, character in enumerate(text) if character == "="), len(text)]
    end = max((at for at in ends if tidy(text[:at]).casefold() in names), default=ends[0])
    return text[:end], text[end + 1 :] if end < len(text) else None
