"""Turn a CSV column's text into numbers or categories.

Dates, and amounts with a sign, go on as text: the library reads those as it does a table's.
"""

import shlex
from contextlib import suppress
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastelm._data.columns import Kind
from fastelm._data.long_numbers import LONG
from fastelm._data.number_text import (
    AMBIGUOUS,
    SIGNS,
    SPACES,
    common_sign,
    number_pattern,
    split_sign,
)
from fastelm._data.spelling import MISSING_WORDS, tidy
from .layout import Layout

_Guess = Kind | Literal["boolean"]

_NO_TEXT = pa.scalar(None, pa.string())
_BOOLEANS = pa.array(["false", "true"])
_WHOLE = pa.decimal128(38)
_DIGITS = rf"(\p{{Nd}}+|\d{{1,3}}([.,{SPACES}]\d{{2,3}})*[.,{SPACES}]\d{{3}})"
_AMOUNT = rf"({_DIGITS}([.,]\p{{Nd}}*)?|[.,]\d+)([eE][+-]?\d+)?"
# What a person would call a number, whether or not we can read it: (1,200.50), $5, 12 kg, 7%.
_NUMBER_LIKE = (
    r"^[(+\-−]?(\p{Sc} ?-?)?"
    rf"({_AMOUNT}(\pZ?[%\p{{Sc}}]|\pZ°?\pL{{1,3}})?|\d+[.,]\d+\pL{{1,3}})[)-]?$"
    r"|^[+-]?(?i:inf|infinity)$"
)


def trim(cells: pa.Array) -> pa.Array:
    """Strip the padding, and make an empty cell null."""
    cells = pc.utf8_trim_whitespace(cells)
    return pc.if_else(pc.equal(cells, ""), _NO_TEXT, cells)


class Notation:
    """How one file writes numbers and missing values."""

    def __init__(self, layout: Layout, missing: tuple[str, ...]) -> None:
        self._decimal, self.header_line = layout.decimal, layout.header_line
        self._is_decimal_certain = layout.is_decimal_certain
        # Semicolons are the mark of a country where 1.234 may be a thousand and more.
        self._doubts_points = layout.delimiter == ";" and not layout.is_decimal_certain
        self._missing = pa.array(["", *MISSING_WORDS, *missing])
        self._missing_numbers = pc.drop_null(self._parse_carefully(pa.array(missing, pa.string())))

    def text(self, cells: pa.Array) -> pa.Array:
        """The cells without padding, and null where they are missing."""
        cells = pc.utf8_trim_whitespace(cells)
        return pc.if_else(pc.is_in(cells, self._missing), _NO_TEXT, cells)

    def plain_numbers(self, cells: pa.Array) -> pa.Array | None:
        """The quick way, for cells that are all finite numbers as Python writes them, or null."""
        if self._decimal == "." and not self._doubts_points:
            with suppress(pa.ArrowInvalid):
                cells[:16].cast(pa.float64())  # failing on a whole column of words is slow
                numbers = cells.cast(pa.float64())
                if pc.all(pc.is_finite(numbers), min_count=0).as_py():
                    return self._drop_missing(numbers)
        return None

    def numbers(self, text: pa.Array) -> tuple[pa.Array, pa.Array]:
        """The numbers, and a mask of the cells that are neither a number nor missing."""
        numbers = self._parse_carefully(text)
        is_finite = pc.fill_null(pc.is_finite(numbers), False)
        return self._drop_missing(numbers), pc.and_not(pc.is_valid(text), is_finite)

    def _parse_carefully(self, text: pa.Array) -> pa.Array:
        grouping = f"[{',' if self._decimal == '.' else '.'}{SPACES}]"
        text = pc.replace_substring(text, "−", "-")
        is_number = pc.match_substring_regex(text, number_pattern(self._decimal))
        if not self._is_decimal_certain:
            is_unclear = pc.match_substring_regex(text, AMBIGUOUS)
            if not self._doubts_points:
                is_unclear = pc.and_not(is_unclear, pc.match_substring(text, self._decimal))
            is_number = pc.and_not(is_number, is_unclear)
        text = pc.replace_substring_regex(pc.if_else(is_number, text, _NO_TEXT), grouping, "")
        return pc.replace_substring(text, ",", ".").cast(pa.float64())

    def _drop_missing(self, numbers: pa.Array) -> pa.Array:
        if not len(self._missing_numbers):
            return numbers
        return pc.if_else(
            pc.is_in(numbers, self._missing_numbers), pa.scalar(None, pa.float64()), numbers
        )


class ColumnParser:
    """Parses one column block by block. If no kind is given, its first values decide."""

    def __init__(
        self, where: str, name: str, kind: Kind | None, notation: Notation, for_model: bool = False
    ) -> None:
        self._where, self._name, self._notation = where, name, notation
        self.kind: _Guess | None = kind
        self._is_guessed, self._for_model = kind is None, for_model
        self._keeps_signs = self._is_guessed or for_model
        self._census = _Census()
        self._sign: str | None = None  # of percent or a currency; the first values decide
        self._first_word: tuple[int, str] | None = None
        self._is_whole, self._is_long = self._is_guessed, False

    def parse(self, cells: pa.Array, lines: np.ndarray) -> pa.Array:
        if self._for_model and self.kind == "category":
            return pc.if_else(pc.equal(cells, ""), _NO_TEXT, cells)
        may_be_numbers = self.kind in (None, "number") and not self._sign
        if may_be_numbers and (numbers := self._notation.plain_numbers(cells)) is not None:
            self.kind, self._sign = "number", ""
            return self._with_all_digits(numbers, cells)
        text = self._notation.text(cells)
        if self.kind is None and text.null_count < len(text):
            self.kind = _guess_kind(text)
        match self.kind:
            case "number":
                return self._numbers(text, lines)
            case "boolean":
                return self._booleans(text, lines)
            case "category":
                levels = self._levels(text, lines)
                return levels if self._is_guessed else levels.dictionary_encode()
            case "empty":
                return self._notation.numbers(text)[0]
        return pa.nulls(len(text), pa.float64())

    def finish(self) -> pa.DataType:
        """The column's type, once it is sure that words at the top didn't hide numbers below."""
        if self._first_word and self._census.is_numeric():
            raise self._stray_error(*self._first_word, "numbers")
        if self.kind == "category":
            return pa.string() if self._is_guessed else pa.dictionary(pa.int32(), pa.string())
        if self._sign and self._keeps_signs:
            return pa.string()
        return _WHOLE if self._is_whole and self._is_long else pa.float64()

    def _numbers(self, text: pa.Array, lines: np.ndarray) -> pa.Array:
        if text.null_count == len(text):
            return pa.nulls(len(text), pa.null() if self._keeps_signs else pa.float64())
        amounts = text if self._sign == "" else self._without_sign(text)
        if (numbers := self._notation.plain_numbers(amounts)) is None:
            if not self._is_guessed and _are_booleans(text):  # a model may know them as 0 and 1
                return self._booleans(text, lines)
            numbers, is_stray = self._notation.numbers(amounts)
            if is_stray.true_count:
                expected = f"numbers with the sign {self._sign}" if self._sign else "numbers"
                raise self._stray_error(*_first(is_stray, text, lines), expected)
        if not self._sign:
            return self._with_all_digits(numbers, text)
        if not self._keeps_signs:
            return pc.divide(numbers, 100.0) if self._sign == "%" else numbers
        # A fourth decimal shows that the point of 1.234 is not one between thousands.
        written = pc.replace_substring_regex(numbers.cast(pa.string()), AMBIGUOUS, r"\00")
        return pc.binary_join_element_wise(written, self._sign, "")

    def _without_sign(self, text: pa.Array) -> pa.Array:
        """The amounts alone. A cell that lacks the sign may be in another unit, and becomes ""."""
        if self._sign is None and not pc.match_substring_regex(text, r"[%\p{Sc}]").true_count:
            self._sign = ""
            return text
        encoded = text.dictionary_encode()
        parts = list(map(split_sign, encoded.dictionary.to_pylist()))
        if self._sign is None:
            self._sign = common_sign([parts[at][0] for at in encoded.indices.drop_null().tolist()])
        amounts = [amount if sign in (self._sign, None) else "" for sign, amount in parts]
        return pa.array(amounts, pa.string()).take(encoded.indices)

    def _with_all_digits(self, numbers: pa.Array, text: pa.Array) -> pa.Array:
        """As decimals, if they are whole numbers of which some are too long for a float."""
        if not self._is_whole:
            return numbers
        values = np.abs(numbers.drop_null().to_numpy())
        largest = values.max(initial=0)
        self._is_whole = largest < 1e37 and bool((values == np.floor(values)).all())
        if self._is_whole and largest >= LONG:
            with suppress(pa.ArrowInvalid):
                whole = pc.if_else(pc.is_valid(numbers), text, _NO_TEXT).cast(_WHOLE)
                self._is_long = True
                return whole
        return numbers

    def _booleans(self, text: pa.Array, lines: np.ndarray) -> pa.Array:
        lower = pc.utf8_lower(text)
        is_stray = pc.and_not(pc.is_valid(text), pc.is_in(lower, _BOOLEANS))
        if is_stray.true_count:
            raise self._stray_error(*_first(is_stray, text, lines), "true or false")
        return pc.equal(lower, "true").cast(pa.float64())

    def _levels(self, text: pa.Array, lines: np.ndarray) -> pa.Array:
        if self._is_guessed and text.null_count < len(text):
            self._census.add(text)
            if self._first_word is None:
                is_word = pc.invert(pc.match_substring_regex(text, _NUMBER_LIKE))
                self._first_word = _first(is_word, text, lines)
        if pc.all(pc.string_is_ascii(text), min_count=0).as_py():
            return text
        encoded = text.dictionary_encode()
        levels = [tidy(level).replace("\xa0", " ") for level in encoded.dictionary.to_pylist()]
        return pa.array(levels, pa.string()).take(encoded.indices)

    def _stray_error(self, line: int, cell: str, expected: str) -> ValueError:
        remedies = [
            "correct or remove the row",
            f"pass --missing={shlex.quote(cell[:40])} if it means no value",
        ]
        if (not self._sign or self._sign in cell) and _has_separators(cell.strip(SIGNS)):
            remedies = ["say which mark is the decimal one with --decimal . or --decimal ,"]
        elif line == self._notation.header_line + 1:
            remedies.append(f"pass --header-line {line} if it has the column names")
        if self._is_guessed:
            column = shlex.quote(self._name)
            remedies.append(f"pass --categorical {column} or --ignore {column}")
        return ValueError(
            f"{self._where} {line}: column {self._name!r} should hold {expected}, but has "
            f"{cell[:40]!r}. To go on, {'; or '.join(remedies)}"
        )


class _Census:
    """Weighs a column's numbers against its words."""

    def __init__(self) -> None:
        self._lead_of_numbers = 0
        self._distinct_numbers = self._distinct_words = 0

    def add(self, text: pa.Array) -> None:
        values, counts = pc.value_counts(pc.drop_null(text)).flatten()
        is_number = pc.match_substring_regex(values, _NUMBER_LIKE)
        self._lead_of_numbers += pc.sum(pc.if_else(is_number, counts, pc.negate(counts))).as_py()
        self._distinct_numbers = max(self._distinct_numbers, is_number.true_count)
        self._distinct_words = max(self._distinct_words, is_number.false_count)

    def is_numeric(self) -> bool:
        """Half the cells are numbers, or most of the variety is: "-" may fill a sparse column."""
        return self._lead_of_numbers >= 0 or self._distinct_numbers > 5 * self._distinct_words


def _guess_kind(text: pa.Array) -> _Guess:
    if _are_booleans(text):
        return "boolean"
    census = _Census()
    census.add(text)
    return "number" if census.is_numeric() else "category"


def _are_booleans(text: pa.Array) -> bool:
    return pc.is_in(pc.utf8_lower(text), _BOOLEANS).true_count == len(text) - text.null_count


def _first(mask: pa.Array, text: pa.Array, lines: np.ndarray) -> tuple[int, str]:
    row = pc.index(mask, True).as_py()
    return int(lines[row]), text[row].as_py()


def _has_separators(cell: str) -> bool:
    """Whether the cell is only digits, with marks that --decimal would make sense of."""
    pattern = rf"^[+\-−]?\d+([.,{SPACES}]\d+)+$"
    return bool(pc.match_substring_regex(cell, pattern).as_py())
