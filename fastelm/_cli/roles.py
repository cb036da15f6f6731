"""The columns that aren't features: targets, weights, groups, times and segments.

Each kind is a `Role`, which gathers one column over a file's blocks, at 8 bytes a row at most.
"""

import hashlib
import re
import shlex
from datetime import UTC, date, datetime, time
from typing import Any

import numpy as np

from fastelm._base.labels import MAX_CLASSES, is_missing, show
from fastelm._data.numbers import number_pattern
from fastelm._data.spelling import match_classes, spelling_key, tidy
from fastelm._files.source import Block, DateParser, Source
from fastelm._rows.targets import LARGEST_TARGET

_WHOLE_NUMBER = re.compile(r"(-?\d+)[.,]0{1,2}")  # 1,000 may be a thousand
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,17})(\.0)?|-?(0|[1-9][0-9]{0,6})\.[0-9]{0,7}[1-9]")
# Dates that read as numbers, but don't sort as they do: 03.2020, 31032020, and 2020.9 to 2020.10.
_YEAR_LAST = re.compile(r"(\d{1,2}[.,]|\d{1,4})(19|20)\d\d")
_YEAR_AND_MONTH = re.compile(r"(19|20)\d\d[.,]([1-9]|1[0-2])")


class Role:
    title = "target"  # as a message names it
    remedy = "Remove the row, or name another column with --target."  # for a row without a value
    is_verbatim = True  # if not, the file's reader turns the cells into numbers
    dtype: Any = float

    def __init__(self, source: Source, column: str, as_written: bool = False) -> None:
        """`as_written` is for a --categorical column, in which even NA is a value."""
        self._source, self.column, self._as_written = source, column, as_written
        self._blocks: list[np.ndarray] = []

    def add(self, block: Block) -> None:
        self._blocks.append(self.read(block))

    def finish(self) -> np.ndarray:
        return np.concatenate(self._blocks)

    def read(self, block: Block) -> np.ndarray:
        cells = block.verbatim[self.column]
        values = map(self._convert, cells.values, cells.first_places(block.places))
        return np.fromiter(values, self.dtype, len(cells.values))[cells.codes]

    def _convert(self, cell: Any, place: int) -> Any:
        """The number that stands for a distinct cell, which first occurs at `place`."""
        raise NotImplementedError

    def _has_no_value(self, cell: Any) -> bool:
        return is_missing(cell) or (not self._as_written and self._source.means_missing(cell))

    def _require_name(self, cell: Any, place: int) -> None:
        if self._has_no_value(cell):
            advice = f" If {cell!r} is a value, pass --categorical {shlex.quote(self.column)}"
            raise self._error(
                place, f"has no value. {self.remedy}{advice * (not is_missing(cell))}"
            )

    def _error(self, place: int, problem: str) -> ValueError:
        return ValueError(
            f"{self._source.where(place)}: the {self.title} {self.column!r} {problem}"
        )


class Numbers(Role):
    """A regression's target."""

    is_verbatim = False
    lowest, highest = -LARGEST_TARGET, LARGEST_TARGET

    def read(self, block: Block) -> np.ndarray:
        values = block.numbers(self.column)
        for row in np.flatnonzero(~((self.lowest <= values) & (values <= self.highest))):
            bounds = f"is {values[row]:g}, but must be from {self.lowest:g} to {self.highest:g}."
            problem = f"has no value. {self.remedy}" if np.isnan(values[row]) else bounds
            raise self._error(block.places[row], problem)
        return values


class Weights(Numbers):
    title, remedy, lowest = "weight", "Give every row a number from 0 up.", 0


class Exposures(Weights):
    title = "exposure"


class Classes(Role):
    """The target of a classifier that is yet to be fitted."""

    dtype = np.int16

    def __init__(self, source: Source, column: str, as_written: bool) -> None:
        super().__init__(source, column, as_written)
        self.classes: list[Any] = []  # each in its first spelling
        self._places: list[int] = []  # where each first occurs
        self._codes: dict[Any, int] = {}  # by `_plain_spelling`, a position in `classes`

    def _convert(self, cell: Any, place: int) -> int:
        self._require_name(cell, place)
        label = tidy(cell) if self._source.is_text else cell
        key = _plain_spelling(label) if isinstance(label, str) and not self._as_written else label
        if (code := self._codes.setdefault(key, len(self.classes))) == len(self.classes):
            self.classes.append(label)
            self._places.append(place)
        if code == MAX_CLASSES:
            raise self._not_classes(f"has over {MAX_CLASSES:,} different values")
        return code

    def finish(self) -> np.ndarray:
        codes, numbers = super().finish(), list(map(_as_number, self.classes))
        has_fractions = None not in numbers and any(number % 1 for number in numbers if number)
        # A few fractions, such as ratings of 0.5 to 5, are classes.
        if has_fractions and len(numbers) > min(20, max(2, len(codes) // 2)):
            raise self._not_classes(f"looks continuous ({self.classes[0]}, {self.classes[1]}, ...)")
        are_text, are_declared = isinstance(self.classes[0], str), self._source.target is not None
        if are_text and not (self._as_written or are_declared):
            self._refuse_lookalikes()
        # An object array shares its strings, where a text array would pad a copy for each row.
        return np.array(self.classes, object if are_text else None)[codes]

    def _not_classes(self, reason: str) -> ValueError:
        return ValueError(
            f"{self._source.name}: the target {self.column!r} {reason}. "
            "Name the column of class labels with --target, or pass --task regression."
        )

    def _refuse_lookalikes(self) -> None:
        """`a` and `A` may be two letters or a slip; `1.1` and `1.10`, two codes or one number."""
        seen: dict[str, Any] = {}
        for label, place in zip(self.classes, self._places, strict=True):
            if (earlier := seen.setdefault(spelling_key(label).rstrip(" ."), label)) != label:
                raise self._error(
                    place,
                    f"has {label!r}, which looks like {earlier!r}. If they are one class, spell "
                    f"them alike. If not, pass --categorical {shlex.quote(self.column)}",
                )


def _plain_spelling(text: str) -> str:
    """Undo what programs do to a value: pandas turns 1 into 1.0, and Excel True into TRUE."""
    if whole := _WHOLE_NUMBER.fullmatch(text):
        return whole[1]
    return text.lower() if text.lower() in ("true", "false") else text


def _as_number(label: Any) -> float | None:
    try:
        return float(str(label).replace(",", "."))
    except ValueError:
        return None


class KnownClasses(Role):
    """The target of a fitted classifier, as the model spells its classes."""

    dtype = np.int16

    def __init__(self, source: Source, column: str, classes: np.ndarray, advice: str = "") -> None:
        super().__init__(source, column)
        self._classes = classes.astype(object) if classes.dtype.kind == "U" else classes
        self._expected = f"the model's classes are {show(classes)}. Correct the row, or name "
        self._expected += "another column with --target."
        self._advice = advice
        self._codes: dict[Any, int] = {}

    def _convert(self, cell: Any, place: int) -> int:
        if cell not in self._codes and not is_missing(cell):
            label = tidy(cell) if self._source.is_text else cell
            self._codes[cell] = match_classes(np.array([label], object), self._classes)[0]
        if (code := self._codes.get(cell, -1)) >= 0:
            return code
        if self._has_no_value(cell):
            raise self._error(place, f"has no value. {self.remedy}{self._advice}")
        raise self._error(place, f"has {cell!r:.40}, but {self._expected}{self._advice}")

    def finish(self) -> np.ndarray:
        return self._classes[super().finish()]


class Labels(KnownClasses):
    """One of several targets of a classifier."""

    def __init__(self, source: Source, column: str, advice: str = "") -> None:
        super().__init__(source, column, np.array([0, 1], np.int8), advice)
        self._expected = (
            "several targets must each be 0 or 1, or true or false. To predict other classes, fit "
            "a model for each target. To predict numbers, fit with --task regression."
        )


class Groups(Role):
    """As a 64-bit digest of each row's group, so that millions of names need not be kept."""

    title, remedy, dtype = "group", "Give every row a group.", np.int64

    def _convert(self, cell: Any, place: int) -> int:
        self._require_name(cell, place)
        text = _plain_spelling(tidy(cell)) if isinstance(cell, str) else str(cell)
        digest = hashlib.blake2b(text.encode(), digest_size=8).digest()
        return int.from_bytes(digest, "little", signed=True)


class Segments(Role):
    """The column of --by, whose values name the segments."""

    dtype = np.int32

    def __init__(self, source: Source, column: str, as_written: bool) -> None:
        super().__init__(source, column, as_written)
        self._codes: dict[Any, int] = {}

    def _convert(self, cell: Any, place: int) -> int:
        name = None if self._has_no_value(cell) else tidy(cell) if self._source.is_text else cell
        return self._codes.setdefault(name, len(self._codes))

    def finish(self) -> np.ndarray:
        names = list(self._codes)
        # As numbers, month 10 comes after month 9. Text such as 007 must stay as it is.
        if self._source.is_text and all(map(_PLAIN_NUMBER.fullmatch, filter(None, names))):
            names = [name and name.removesuffix(".0") for name in names]
            names = [name and (float(name) if "." in name else int(name)) for name in names]
        return np.fromiter(names, object, len(names))[super().finish()]


class Dates(Role):
    """The column of --by with a --period. A date keeps the clock that it was written in."""

    title, flag = "date", "--date"

    def __init__(self, source: Source, column: str, format: str | None) -> None:
        super().__init__(source, column)
        self._format, self._parser = format, DateParser(source, column, format, self.flag)

    def _convert(self, cell: Any, place: int) -> float:
        if self._has_no_value(cell):
            return np.nan
        return self._date(cell, place).replace(tzinfo=UTC).timestamp()

    def _date(self, cell: Any, place: int) -> datetime:
        value = cell if isinstance(cell, date) else self._parser.value(str(cell), place)
        if isinstance(value, time):
            raise self._error(place, f"has {cell!r:.40}, which is a time of day and not a date.")
        return value if isinstance(value, datetime) else datetime.combine(value, time())

    def finish(self) -> np.ndarray:
        return np.floor(super().finish()).astype("datetime64[s]")


class Times(Dates):
    """The column of --time: dates or numbers, whichever its first is. Only their order matters."""

    title, flag, remedy = "time", "--time", "Give every row a time."

    def __init__(self, source: Source, column: str, format: str | None) -> None:
        super().__init__(source, column, format)
        self._are_numbers = False
        self._date_like: set[str] | None = set()  # the distinct numbers, while all may be dates

    def read(self, block: Block) -> np.ndarray:
        cells = block.verbatim[self.column].values
        if not self._blocks and self._format is None:
            first = next((str(cell) for cell in cells if not self._has_no_value(cell)), "")
            self._are_numbers = any(re.match(number_pattern(mark), first) for mark in ".,")
        times = block.numbers(self.column) if self._are_numbers else super().read(block)
        for row in np.flatnonzero(np.isnan(times)):
            raise self._error(block.places[row], f"has no value. {self.remedy}")
        if self._are_numbers and self._date_like is not None:
            texts = set(map(str, cells))
            is_like = all(_YEAR_LAST.fullmatch(t) or _YEAR_AND_MONTH.fullmatch(t) for t in texts)
            self._date_like = self._date_like | texts if is_like else None
        return times

    def _date(self, cell: Any, place: int) -> datetime:
        value = super()._date(cell, place)
        return value.astimezone(UTC) if value.tzinfo else value

    def finish(self) -> np.ndarray:
        texts = sorted(self._date_like or ())
        years = {text[-4:] for text in texts if _YEAR_LAST.fullmatch(text)}
        is_long = {len(text) > 6 for text in texts if _YEAR_AND_MONTH.fullmatch(text)}
        if len(years) > 1 or len(is_long) > 1 or (years and len(texts[0]) > 6):
            format = "%Y.%m" if is_long else "%d%m%Y" if texts[0].isdigit() else "%m.%Y"
            example = shlex.quote(f"{self.column}={format}")
            raise ValueError(
                f"The --time column {self.column!r} looks like dates, such as {texts[0]!r}, which "
                f"would be out of order as numbers. Give its format, as in --time {example}."
            )
        return np.concatenate(self._blocks)
