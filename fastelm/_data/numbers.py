"""Numbers that a cast to float gets wrong. Tables and files share these rules.

Some are written as text: 1,234.5, 13,5 % or ($5). Others are whole numbers past 2⁵³, such as
account numbers, of which a float holds only the first digits. Each of those is carried as its
nearest float and a remainder. A model takes an offset from such a column before it adds the two,
which leaves numbers that a float holds exactly.
"""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import compress, islice
from numbers import Integral
from typing import Any

import numpy as np

from fastelm._base.errors import UnclearColumn
from .spelling import GAP_WORDS

SPACES = " '\xa0\u202f"  # what may stand between thousands, beside a point or a comma
UNITS = "%" + "".join(chr(c) for c in range(0x2100) if unicodedata.category(chr(c)) == "Sc")
SIGNS = UNITS + " \xa0\u202f"  # with the spaces that may part one from its number
AMBIGUOUS = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"  # either mark may be the decimal one
_SIGNED = re.compile(rf"([(+\-−]?)\s*([{UNITS}])\s*(.+)|(.+?)\s*([{UNITS}])(\)?)")
_ZERO = re.compile(r"0([.,]0*)?")  # the one number that needs no sign
_BOOLEANS = {"true": 1.0, "false": 0.0}
_CODE = re.compile(r"[+-]?0\d")  # no quantity has a leading zero
_NOT_PLAIN = re.compile(r"[^0-9.eE+\- ]")
_NOT_DIGIT = re.compile(r"[^0-9]")
# The gaps for which a reader gives text. The others are what `astype(str)` makes of a missing code.
_BLANKS = GAP_WORDS - {"nan", "None", "<NA>", "NaT"}
_PROBED = 50  # distinct values, which are enough to tell most text from numbers
_FEW_LEVELS = 50  # among more, 12.5 and 12.50 are one amount, typed in two ways
_NUMBERS_A_STRAY = 20  # with fewer distinct numbers for each word, they are codes, as in ICD-9

_AMBIGUOUS = re.compile(AMBIGUOUS)
_AS_PYTHON = {
    ".": str.maketrans("", "", f",{SPACES}"),
    ",": str.maketrans(",", ".", f".{SPACES}"),
}

LONG = 2.0**53
_LOW_BITS = 2047  # without these, any 64-bit integer is exact as a float
_OFFSET_STEP = 1e9  # so that an offset is no row's own number
# Times in nanoseconds have a close pair now and then, and lose nothing by it.
_HARMLESS_SHARE = 0.001


@dataclass(frozen=True)
class NumberFormat:
    """How a column of numbers was written in training."""

    sign: str | None = ""  # of percent or a currency. None takes any: released models don't know
    decimal: str | None = None  # the mark, if there were commas
    bare_limit: float | None = None  # 0.135 may stand for 13.5%, but not numbers above this
    offset: float = 0.0  # taken from whole numbers that are too long for a float


PLAIN, ANY_SIGN = NumberFormat(), NumberFormat(sign=None)


def number_pattern(decimal: str) -> str:
    """A regular expression that both Python and Arrow take."""
    mark, other = (r"\.", ",") if decimal == "." else (",", ".")
    whole = rf"(\d+|[1-9]\d{{0,2}}([{other}{SPACES}]\d{{3}})+)"
    return rf"^[+-]?({whole}({mark}\d*)?|{mark}\d+)([eE][+-]?\d+)?$"


_NUMBERS = {mark: re.compile(number_pattern(mark), re.ASCII) for mark in ".,"}


def split_sign(text: str) -> tuple[str | None, str]:
    """The sign and the amount. The sign is "" if there is none, and None for a bare zero."""
    if not (found := _SIGNED.fullmatch(text)):
        return None if _ZERO.fullmatch(text) else "", text.replace("−", "-")
    before, leading, rest, start, trailing, after = found.groups("")
    amount = (before + rest + start + after).replace("−", "-")
    is_loss = amount[0] == "(" and amount[-1] == ")"  # as accountants write it
    return leading or trailing, f"-{amount[1:-1]}" if is_loss else amount


def is_ambiguous(text: str) -> bool:
    """Whether its one mark may be a decimal mark, or one between thousands."""
    return bool(_AMBIGUOUS.match(split_sign(text.strip())[1]))


def common_sign(signs: list[str | None]) -> str:
    counts = Counter(sign for sign in signs if sign is not None)
    return max(counts, key=counts.__getitem__, default="")


def read_numbers(name: str, texts: list[str], format: NumberFormat) -> np.ndarray:
    """`texts` have no padding and no gaps."""
    if format.decimal != "," and (numbers := _plain_numbers(texts)) is not None:
        return check_bare(name, numbers, format)
    if (sign := format.sign) and format.decimal != "," and "".join(texts).count(sign) == len(texts):
        amounts = [text.strip(sign) for text in texts if sign in text]
        if len(amounts) == len(texts) and (numbers := _plain_numbers(amounts)) is not None:
            return numbers / (100 if sign == "%" else 1)
    numbers, is_bare = np.empty(len(texts)), np.empty(len(texts), bool)
    for position, text in enumerate(texts):
        sign, amount = split_sign(text)
        number = _BOOLEANS.get(text.lower(), _amount(amount, format.decimal))
        if math.isnan(number):
            raise ValueError(
                f"Column {name!r} of X holds text, such as {text[:40]!r}, but the model was "
                "fitted on numbers there. Convert the column to numbers."
            )
        if sign and format.sign not in (sign, None):
            fitted = f"with the sign {format.sign}" if format.sign else "without a sign"
            raise ValueError(
                f"Column {name!r} of X holds {text[:40]!r}, but the model was fitted on numbers "
                f"{fitted} there. Convert the values to that unit, and write them so."
            )
        numbers[position], is_bare[position] = number / (100 if sign == "%" else 1), not sign
    check_bare(name, numbers[is_bare], format)
    return numbers


def check_bare(name: str, numbers: np.ndarray, format: NumberFormat) -> np.ndarray:
    """Refuse percentages that have lost their sign. A workbook's are fractions, and pass."""
    if format.bare_limit is None or not len(sizes := np.abs(numbers[np.abs(numbers) > 0])):
        return numbers
    if (middle := np.quantile(sizes, 0.5, method="lower")) > format.bare_limit:
        raise ValueError(
            f"Column {name!r} of X holds {middle:g}, but the model was fitted on numbers with the "
            f"sign % there, and would read it as {100 * middle:g}%. Write the sign, or divide by "
            "100."
        )
    return numbers


def find_number_format(name: str, values: Sequence[Any]) -> NumberFormat | None:
    """How a column's distinct values, some of them text, write a quantity. None for categories.

    Whole numbers are codes, unless they have a sign or separators, or a blank made them text.
    """
    written = (text for value in values if (text := str(value).strip()) not in GAP_WORDS)
    probed = [_is_amount(split_sign(text)[1]) for text in islice(written, _PROBED)]
    if 2 * sum(probed) <= len(probed):
        return None
    texts = [str(value).strip() for value in values]
    has_blanks = not _BLANKS.isdisjoint(texts)
    if not (has_blanks or _NOT_DIGIT.search("".join(texts))) or any(map(_CODE.match, texts)):
        return None
    texts = [text for text in texts if text not in GAP_WORDS]
    if (numbers := _plain_numbers(texts)) is not None:
        has_fraction = numbers % 1 != 0
        fractions = set(compress(texts, has_fraction)) if len(texts) <= _FEW_LEVELS else ()
        if len(set(map(float, fractions))) < len(fractions):  # as versions 1.1 and 1.10 are
            return None
        return PLAIN if has_blanks or has_fraction.any() else None
    signs, amounts = map(list, zip(*map(split_sign, texts), strict=True))
    sign, decimal = common_sign(signs), _find_decimal(amounts)
    numbers = np.array([_amount(amount, decimal or ".", is_strict=True) for amount in amounts])
    is_stray = np.isnan(numbers) | [own not in (sign, None) for own in signs]
    has_commas = any("," in amount for amount in amounts)
    if not (sign or has_commas or has_blanks or (numbers[~is_stray] % 1).any()):
        return None
    if is_stray.any():
        if _NUMBERS_A_STRAY * np.isnan(numbers).sum() > len(texts):
            return None
        held = f"numbers with the sign {sign}" if sign else "numbers"
        problem = f"Column {name!r} of X holds {held}, but also {texts[is_stray.argmax()][:40]!r}."
        raise UnclearColumn(problem, "Correct such values, with None for a missing one", name)
    if has_commas and decimal is None:
        text = next(text for text in texts if "," in text)
        problem = f"Column {name!r} of X holds {text!r}, whose comma may be a decimal mark or not."
        raise UnclearColumn(problem, "Convert the column to numbers", name)
    format = NumberFormat(sign, decimal if has_commas else None)
    if sign != "%" or not numbers.any():
        return format
    # Ten times a usual value is midway to a hundred times. One digit gives away no row's own.
    return replace(format, bare_limit=float(f"{np.median(np.abs(numbers[numbers != 0])) / 10:.0e}"))


def _plain_numbers(texts: list[str]) -> np.ndarray | None:
    """The quick way, for texts that are all finite numbers as Python writes them."""
    if not _NOT_PLAIN.search("".join(texts)):
        with suppress(ValueError):
            numbers = np.fromiter(map(float, texts), float, len(texts))
            return numbers if np.isfinite(numbers).all() else None
    return None


def _is_amount(amount: str) -> bool:
    return any(pattern.match(amount) for pattern in _NUMBERS.values())


def _find_decimal(amounts: list[str]) -> str | None:
    """The mark under which more of them are numbers."""
    points, commas = (sum(map(bool, map(_NUMBERS[mark].match, amounts))) for mark in ".,")
    return None if points == commas else "." if points > commas else ","


def _amount(amount: str, decimal: str | None, is_strict: bool = False) -> float:
    """NaN if it is no finite number. Unless `is_strict`, the other mark serves where it's clear."""
    if decimal is None and "," in amount and _AMBIGUOUS.match(amount):
        return math.nan
    for mark in (",." if decimal == "," else ".,")[: 1 if is_strict else 2]:
        if _NUMBERS[mark].match(amount):
            number = float(amount.translate(_AS_PYTHON[mark]))
            return number if math.isfinite(number) else math.nan
    return math.nan


def long_columns(numbers: np.ndarray) -> list[int]:
    """The columns of a matrix that reach 2⁵³."""
    is_long = np.abs(numbers) >= LONG
    return np.flatnonzero(is_long.any(axis=0)).tolist() if is_long.any() else []


def cell_remainder(cell: Any, number: float) -> float:
    """NaN for a float, whose last digits are gone already."""
    is_exact = isinstance(cell, Integral | Decimal) or str(cell).strip().lstrip("+-").isdecimal()
    return float(int(cell) - int(number)) if is_exact else np.nan


def array_remainders(array: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """`numbers` is the array as floats."""
    if array.dtype.kind not in "iu" or array.dtype.itemsize < 8:
        return np.where(np.abs(numbers) > LONG, np.nan, 0.0)
    low = np.asarray(array) & _LOW_BITS
    return np.nan_to_num((np.asarray(array) - low).astype(np.float64) - numbers + low)


def are_merged(numbers: np.ndarray, remainders: np.ndarray, offset: float = 0.0) -> bool:
    """Whether neighbours are one float, even after the offset is taken from them."""
    is_known = ~np.isnan(numbers + remainders)
    numbers, remainders = numbers[is_known], remainders[is_known]
    n_distinct = len(np.unique(numbers + 1j * remainders))
    return len(np.unique(numbers - offset + remainders)) < (1 - _HARMLESS_SHARE) * n_distinct


def find_offset(numbers: np.ndarray, remainders: np.ndarray) -> float:
    """0 if floats keep the numbers apart as they are."""
    if not are_merged(numbers, remainders):
        return 0.0
    middle = np.quantile(numbers[np.abs(numbers) >= LONG], 0.5, method="lower")
    return float(np.round(middle / _OFFSET_STEP) * _OFFSET_STEP)


def less_offset(
    column: str | int, numbers: np.ndarray, remainders: np.ndarray, offset: float
) -> np.ndarray:
    if np.isnan(remainders).any():
        raise ValueError(
            f"Column {column!r} of X holds floats, such as {numbers[np.isnan(remainders)][0]:.17g}"
            ", which have lost the last digits of the whole numbers that the model was fitted on "
            "there. Give them as integers: in pandas, Int64 allows gaps."
        )
    return numbers - offset + remainders
