"""What makes two levels, or two missing values, the same. Every library and file comes here.

Training keeps apart all levels whose `level_text` differs. A later value is then matched to them
by `LevelIndex`, so it needn't be spelt as its reader spelt it in training. Labels are matched to a
model's classes in the same way.
"""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from numbers import Integral
from typing import Any

import numpy as np

from fastelm._base import labels
from fastelm._base.errors import ParameterError
from fastelm._base.forking import cached_property
from .arrays import NUMBER_TYPES
from .times import date_reader

Level = str | None  # None is a missing value
UNSEEN, UNSEEN_GAP = -1, -2  # in place of a position: a new level; a gap where training had none

# A cell of a text file that holds one of these has no value.
MISSING_WORDS = ("?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NAN", "null", "NULL", "<null>")
# pandas takes these for missing too, or writes them for a missing value.
_PANDAS_WORDS = ("None", "<NA>", "NaT", "#NA", "#N/A N/A", "-NaN", "-nan")
_C_WORDS = ("1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN")
GAP_WORDS = frozenset(("", *MISSING_WORDS, *_PANDAS_WORDS, *_C_WORDS))

_INVISIBLE = dict.fromkeys(map(ord, "\u00ad\u200b\u2060\ufeff")) | {ord("−"): "-"}
_BOOLEANS = {"true": "1", "false": "0"}  # as `level_text` names them
_VALUE_STARTS = frozenset("0123456789+-.([")
# A comma before three digits may separate thousands, so it is not taken for a decimal mark.
_NUMBER = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d{1,3})?|\d+,\d\d?)", re.ASCII)
_INTERVAL = re.compile(r"([(\[])([^,()\[\]]+),([^,()\[\]]+)([)\]])")
_read_date = date_reader(None)


def level_text(value: Any) -> str:
    """Name a level so that equal numbers of any type (1, 1.0, True) share one name."""
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, Integral | np.bool_):
        return str(int(value))
    if isinstance(value, NUMBER_TYPES):
        number = float(value)
        if number.is_integer():
            return str(int(value) if isinstance(value, Decimal) else int(number))
        single = np.float32(number)  # 0.1 stored as float32 is still the level "0.1"
        return repr(float(str(single)) if float(single) == number else number)
    return str(value)


def level_texts(values: list[Any]) -> list[str]:
    return [value if type(value) is str else level_text(value) for value in values]


def tidy(text: str) -> str:
    """Drop the differences that can't be seen: padding, and how accents are stored."""
    return unicodedata.normalize("NFC", text.strip())


def is_gap(level: Level) -> bool:
    """Whether some reader would take it for a missing value."""
    return level is None or level.strip() in GAP_WORDS


def spelling_key(text: str) -> str:
    """Equal for texts that differ only in spacing, case, Unicode form or a period after words, or
    in how they write one number, boolean, interval or instant."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_INVISIBLE)
    key = " ".join(text.casefold().replace("\0", "").split())
    if key[:1] not in _VALUE_STARTS:
        return _BOOLEANS.get(key, key.removesuffix("."))
    if key.isdecimal():
        return key.lstrip("0") or "0"
    if _NUMBER.fullmatch(key):
        number = Decimal(key.replace(",", "."))
        whole, _, fraction = f"{number or 0:f}".partition(".")
        return f"{whole}.{fraction.rstrip('0')}".removesuffix(".")
    if ends := _INTERVAL.fullmatch(key):
        return f"{ends[1]}{spelling_key(ends[2])}, {spelling_key(ends[3])}{ends[4]}"
    with suppress(ValueError, OverflowError):
        when = _read_date(key.upper())
        return str(when.astimezone(UTC) if isinstance(when, datetime) and when.tzinfo else when)
    return key


def spells_number(text: str) -> bool:
    """A boolean counts as one."""
    return bool(_NUMBER.fullmatch(spelling_key(text)))


@dataclass(frozen=True)
class Markers:
    """The user's own ways to write no value, such as -999."""

    words: tuple[str, ...] = ()

    def covers(self, text: str) -> bool:
        return tidy(text) in self.words or spelling_key(text) in self._number_keys

    def as_gaps(self, numbers: np.ndarray) -> np.ndarray:
        return np.where(np.isin(numbers, self.numbers), np.nan, numbers) if self.words else numbers

    @cached_property
    def numbers(self) -> np.ndarray:
        """Each also as float32 holds it, since a column may have been stored so."""
        exact = np.array(list(map(float, self._number_keys)))
        with np.errstate(over="ignore"):
            return np.append(exact, exact.astype(np.float32))

    @cached_property
    def _number_keys(self) -> set[str]:
        return {spelling_key(word) for word in self.words if spells_number(word)}


NO_MARKERS = Markers()


class LevelIndex:
    """Finds a value among the levels of a training column."""

    def __init__(self, levels: Sequence[Level]) -> None:
        self._levels = levels
        self._exact = {level: position for position, level in enumerate(levels)}

    def find(self, values: Iterable[Level]) -> list[int]:
        """Each value's position: its exact match, or else the one level that it is spelt like."""
        exact = self._exact
        return [exact[value] if value in exact else self._find_respelt(value) for value in values]

    def position(self, value: Level) -> int:
        """As `find`, for one value."""
        return self._exact[value] if value in self._exact else self._find_respelt(value)

    def spelt_like(self, text: str) -> list[int]:
        return self._by_key.get(spelling_key(text), [])

    @cached_property
    def gaps(self) -> list[int]:
        """The positions of the missing value, and of the words for it."""
        return [position for position, level in enumerate(self._levels) if is_gap(level)]

    @cached_property
    def has_numbers(self) -> bool:
        return any(level is not None and spells_number(level) for level in self._levels)

    def _find_respelt(self, text: Level) -> int:
        if text is not None:
            alike = self.spelt_like(text)
            if not alike and not is_gap(text):
                return UNSEEN
            seen = tidy(text)
            padded = [at for at in alike if tidy(self._levels[at] or "") == seen]
            # Training from a text file read these words as missing, even beside a level "na".
            was_missing = seen in MISSING_WORDS and None in self._exact
            if len(nearest := padded or ([] if was_missing else alike)) == 1:
                return nearest[0]
            if not is_gap(text):
                return UNSEEN
        # Of several words, the empty one is what a file makes of a missing value.
        word = self.gaps[0] if len(self.gaps) == 1 else self._exact.get("", UNSEEN_GAP)
        return self._exact.get(None, word)

    @cached_property
    def _by_key(self) -> dict[str, list[int]]:
        by_key: dict[str, list[int]] = {}
        for position, level in enumerate(self._levels):
            if level is not None:
                by_key.setdefault(spelling_key(level), []).append(position)
        return by_key


def confusable(levels: Sequence[Level]) -> list[list[int]]:
    """The sets of positions that a reader may merge: words for missing, or one number, or one
    word but for its padding. No reader changes the case of other words."""
    sets: dict[Level, list[int]] = {}
    for position, level in enumerate(levels):
        if level is None or is_gap(level):
            merged = None
        else:
            merged = spelling_key(level) if spells_number(level) else tidy(level)
        sets.setdefault(merged, []).append(position)
    return [positions for positions in sets.values() if len(positions) > 1]


def match_classes(found: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Each label's code: of its equal, or else of the one class that is spelt like it, or -1.

    A model that was fitted on a CSV has the class "1" where a table has the label 1.
    """
    codes = labels.encode(found, classes)
    if (codes < 0).any():
        by_key: dict[str, int] = {}
        for code, label in enumerate(classes):
            key = spelling_key(level_text(label))
            by_key[key] = -1 if key in by_key else code
        codes[codes < 0] = [by_key.get(spelling_key(level_text(x)), -1) for x in found[codes < 0]]
    return codes


def check_spelt_like(found: np.ndarray, classes: np.ndarray, remedy: str) -> None:
    labels.check_known(found[match_classes(found, classes) < 0], classes, remedy)


def class_order(y: Any, classes: np.ndarray) -> list[int]:
    """The codes in the order that y declares for its labels, if it does, and then any others."""
    declared = declared_order(y)
    codes = match_classes(np.fromiter(declared, object, len(declared)), classes)
    return list(dict.fromkeys([*codes[codes >= 0].tolist(), *range(len(classes))]))


def find_known_class(label: Any, classes: np.ndarray, name: str) -> int:
    """As `labels.find_class`, in any spelling."""
    try:
        return labels.find_class(label, classes, name)
    except ParameterError:
        is_plain = isinstance(label, str | int | float | np.generic)
        if is_plain and (code := match_classes(np.array([label], object), classes)[0]) >= 0:
            return int(code)
        raise


def declared_order(values: Any) -> list[Any]:
    """The levels of an ordered categorical column, of any table library or of Dask."""
    dtype: Any = getattr(values, "dtype", getattr(values, "type", None))
    is_ordered = getattr(dtype, "ordered", False) or type(dtype).__name__ == "Enum"  # of Polars
    if not is_ordered:
        return []
    if hasattr(dtype, "categories"):
        return list(dtype.categories)
    chunks = getattr(values, "chunks", [values])  # of Arrow
    return list(dict.fromkeys(level for own in chunks for level in own.dictionary.to_pylist()))
