"""Turn a column's cells of text into numbers or categories, a block of rows at a time.

The rules for a number are the library's, applied by Arrow for speed and with a line for each
error. Dates, and amounts with a sign, go on as text, so that the model remembers their form.
"""

import re
import shlex
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastelm._data.numbers import (
    AMBIGUOUS,
    LONG,
    SIGNS,
    SPACES,
    common_sign,
    number_pattern,
    split_sign,
)
from fastelm._data.spelling import MISSING_WORDS, tidy
from .source import ReadOptions, Source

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
_HAS_SEPARATORS = re.compile(rf"[+\-−]?\d+([.,{SPACES}]\d+)+", re.ASCII)


class Notation:
    """How one file writes numbers and missing values."""

    def __init__(
        self, options: ReadOptions, sample: list[str], has_semicolons: bool = False
    ) -> None:
        """Without --decimal, the cells in `sample` may prove which mark is the decimal one."""
        amounts = [] if options.decimal else [cell.strip(SIGNS) for cell in sample]
        points, commas = _count_proofs(amounts, r"\.", ","), _count_proofs(amounts, ",", r"\.")
        self.decimal = options.decimal or ("," if commas > points else ".")
        self._is_certain = bool(options.decimal) or bool(points) != bool(commas)
        # Semicolons are the mark of a country where 1.234 may be a thousand and more.
        self._doubts_both_marks = has_semicolons and not self._is_certain
        self._missing = pa.array(["", *MISSING_WORDS, *options.missing])
        self._missing_numbers = self._parse(pa.array(options.missing, pa.string())).drop_null()

    def text(self, cells: pa.Array) -> pa.Array:
        """The cells without padding, and null where they are missing."""
        cells = pc.utf8_trim_whitespace(cells)
        return null_where(pc.is_in(cells, self._missing), cells)

    def plain_numbers(self, cells: pa.Array) -> pa.Array | None:
        """The quick way, for cells that are all finite numbers as Python writes them, or null."""
        if self.decimal == "." and not self._doubts_both_marks:
            with suppress(pa.ArrowInvalid):
                cells[:16].cast(pa.float64())  # failing on a whole column of words is slow
                numbers = cells.cast(pa.float64())
                if pc.all(pc.is_finite(numbers), min_count=0).as_py():
                    return self._unmarked(numbers)
        return None

    def numbers(self, text: pa.Array) -> tuple[pa.Array, pa.Array]:
        """The numbers, and a mask of the cells that are neither a number nor missing."""
        numbers = self._parse(text)
        is_finite = pc.is_finite(numbers).fill_null(False)
        return self._unmarked(numbers), pc.and_not(text.is_valid(), is_finite)

    def _parse(self, text: pa.Array) -> pa.Array:
        grouping = f"[{',' if self.decimal == '.' else '.'}{SPACES}]"
        text = pc.replace_substring(text, "−", "-")
        is_number = pc.match_substring_regex(text, number_pattern(self.decimal))
        if not self._is_certain:
            is_unclear = pc.match_substring_regex(text, AMBIGUOUS)
            if not self._doubts_both_marks:
                is_unclear = pc.and_not(is_unclear, pc.match_substring(text, self.decimal))
            is_number = pc.and_not(is_number, is_unclear)
        text = pc.replace_substring_regex(null_where(pc.invert(is_number), text), grouping, "")
        return pc.replace_substring(text, ",", ".").cast(pa.float64())

    def _unmarked(self, numbers: pa.Array) -> pa.Array:
        if not len(self._missing_numbers):
            return numbers
        return null_where(pc.is_in(numbers, self._missing_numbers), numbers)


def _count_proofs(cells: list[str], mark: str, other: str) -> int:
    """Count the cells that are a number only if `mark` is the decimal mark, as 1.234 is not."""
    forms = (
        rf"\d*{mark}(\d\d?|\d{{4,}}|\d+[eE][+-]?\d+)",  # 1.5, 1.2345, 1.234e5
        rf"(0|\d{{4,}})?{mark}\d+",  # 0.125, 1234.567
        rf"\d{{1,3}}({other}\d{{3}})+({mark}\d+|{other}\d{{3}})",  # 1,234.567, 1,234,567
    )
    proof = re.compile(f"[+-]?({'|'.join(forms)})")
    return sum(proof.fullmatch(cell) is not None for cell in cells)


class NumberParser:
    """Reads a column of numbers, or of true and false. It may have one percent or currency sign."""

    def __init__(
        self, source: Source, column: str, notation: Notation, header_line: int, keeps_sign: bool
    ) -> None:
        self._source, self._column, self._notation = source, column, notation
        self._header_line, self._keeps_sign = header_line, keeps_sign
        self._sign: str | None = None  # the first values decide

    def __call__(self, cells: pa.Array, places: np.ndarray) -> pa.Array:
        if (numbers := self._plain_numbers(cells)) is not None:
            return numbers
        if (text := self._notation.text(cells)).null_count == len(text):
            return pa.nulls(len(text))
        is_boolean = _are_booleans(text.drop_null()[:1])
        return self._booleans(text, places) if is_boolean else self._numbers(text, places)

    def _plain_numbers(self, cells: pa.Array) -> pa.Array | None:
        if self._sign or (numbers := self._notation.plain_numbers(cells)) is None:
            return None
        self._sign = ""
        return numbers

    def _numbers(self, text: pa.Array, places: np.ndarray) -> pa.Array:
        amounts = self._without_sign(text)
        if (numbers := self._notation.plain_numbers(amounts)) is None:
            numbers, is_stray = self._notation.numbers(amounts)
            if is_stray.true_count:
                expected = f"numbers with the sign {self._sign}" if self._sign else "numbers"
                raise self._stray_error(*_first(is_stray, text, places), expected)
        if self._sign and self._keeps_sign:
            # A fourth decimal shows that the point of 1.234 is not one between thousands.
            written = pc.replace_substring_regex(numbers.cast(pa.string()), AMBIGUOUS, r"\00")
            return pc.binary_join_element_wise(written, self._sign, "")
        return pc.divide(numbers, 100.0) if self._sign == "%" else numbers

    def _without_sign(self, text: pa.Array) -> pa.Array:
        """The amounts alone. A cell that lacks the sign may be in another unit, and becomes ""."""
        if self._sign is None and not pc.match_substring_regex(text, r"[%\p{Sc}]").true_count:
            self._sign = ""
        if self._sign == "":
            return text
        encoded = text.dictionary_encode()
        parts = list(map(split_sign, encoded.dictionary.to_pylist()))
        if self._sign is None:
            self._sign = common_sign([parts[at][0] for at in encoded.indices.drop_null().tolist()])
        amounts = [amount if sign in (self._sign, None) else "" for sign, amount in parts]
        return pa.array(amounts, pa.string()).take(encoded.indices)

    def _booleans(self, text: pa.Array, places: np.ndarray) -> pa.Array:
        lower = pc.utf8_lower(text)
        is_stray = pc.and_not(text.is_valid(), pc.is_in(lower, _BOOLEANS))
        if is_stray.true_count:
            raise self._stray_error(*_first(is_stray, text, places), "true or false")
        return pc.equal(lower, "true").cast(pa.float64())

    def _stray_error(self, place: int, cell: str, expected: str) -> ValueError:
        return ValueError(
            f"{self._source.where(place)}: column {self._column!r} should hold {expected}, but "
            f"has {cell[:40]!r}. To go on, {'; or '.join(self._remedies(place, cell))}"
        )

    def _remedies(self, place: int, cell: str) -> list[str]:
        if (self._sign or "") in cell and _HAS_SEPARATORS.fullmatch(cell.strip(SIGNS)):
            return ["say which mark is the decimal one with --decimal . or --decimal ,"]
        remedies = [
            "correct or remove the row",
            f"pass --missing={shlex.quote(cell[:40])} if it means no value",
        ]
        if place == self._header_line + 1:
            remedies.append(f"pass --header-line {place} if it has the column names")
        return remedies


class GuessingParser(NumberParser):
    """Reads a column as numbers, booleans or categories, whichever its first values are."""

    def __init__(self, source: Source, column: str, notation: Notation, header_line: int) -> None:
        super().__init__(source, column, notation, header_line, keeps_sign=True)
        self._kind: str | None = None
        self._census = _Census()  # of a column that began as categories
        self._first_word: tuple[int, str] | None = None
        self._is_whole, self._is_long = True, False

    def __call__(self, cells: pa.Array, places: np.ndarray) -> pa.Array:
        if self._kind in (None, "number") and (numbers := self._plain_numbers(cells)) is not None:
            self._kind = "number"
            return self._with_all_digits(numbers, cells)
        if (text := self._notation.text(cells)).null_count == len(text):
            return pa.nulls(len(text))
        self._kind = self._kind or _guess_kind(text)
        if self._kind == "boolean":
            return self._booleans(text, places)
        if self._kind == "number":
            numbers = self._numbers(text, places)
            return numbers if self._sign else self._with_all_digits(numbers, text)
        self._census.add(text)
        if self._first_word is None:
            is_word = pc.invert(pc.match_substring_regex(text, _NUMBER_LIKE))
            self._first_word = _first(is_word, text, places)
        return levels(text)

    def check(self) -> None:
        """After the last block: words at the top mustn't hide a column of numbers."""
        if self._first_word and self._census.is_numeric():
            raise self._stray_error(*self._first_word, "numbers")

    def _with_all_digits(self, numbers: pa.Array, text: pa.Array) -> pa.Array:
        """As decimals, if all so far are whole numbers and some are too long for a float."""
        if self._is_whole:
            values = np.abs(numbers.drop_null().to_numpy())
            largest = values.max(initial=0)
            self._is_whole = largest < 1e37 and bool((values == np.floor(values)).all())
        if self._is_whole and largest >= LONG:
            with suppress(pa.ArrowInvalid):
                whole = null_where(numbers.is_null(), text).cast(_WHOLE)
                self._is_long = True
                return whole
        return numbers.cast(_WHOLE) if self._is_whole and self._is_long else numbers

    def _remedies(self, place: int, cell: str) -> list[str]:
        column = shlex.quote(self._column)
        return [
            *super()._remedies(place, cell),
            f"pass --categorical {column} or --ignore {column}",
        ]


class _Census:
    """Weighs a column's numbers against its words."""

    def __init__(self) -> None:
        self._lead_of_numbers = 0
        self._distinct_numbers = self._distinct_words = 0

    def add(self, text: pa.Array) -> None:
        values, counts = text.drop_null().value_counts().flatten()
        is_number = pc.match_substring_regex(values, _NUMBER_LIKE)
        self._lead_of_numbers += pc.sum(pc.if_else(is_number, counts, pc.negate(counts))).as_py()
        self._distinct_numbers = max(self._distinct_numbers, is_number.true_count)
        self._distinct_words = max(self._distinct_words, is_number.false_count)

    def is_numeric(self) -> bool:
        """Half the cells are numbers, or most of the variety is: "-" may fill a sparse column."""
        return self._lead_of_numbers >= 0 or self._distinct_numbers > 5 * self._distinct_words


def _guess_kind(text: pa.Array) -> str:
    if _are_booleans(text):
        return "boolean"
    census = _Census()
    census.add(text)
    return "number" if census.is_numeric() else "category"


def _are_booleans(text: pa.Array) -> bool:
    return pc.is_in(pc.utf8_lower(text), _BOOLEANS).true_count == len(text) - text.null_count


def _first(mask: pa.Array, text: pa.Array, places: np.ndarray) -> tuple[int, str]:
    row = pc.index(mask, True).as_py()
    return int(places[row]), text[row].as_py()


def levels(text: pa.Array) -> pa.Array:
    """The text, less the differences that can't be seen."""
    if pc.all(pc.string_is_ascii(text), min_count=0).as_py():
        return text
    encoded = text.dictionary_encode()
    tidied = [tidy(level).replace("\xa0", " ") for level in encoded.dictionary.to_pylist()]
    return pa.array(tidied, pa.string()).take(encoded.indices)


def trim(cells: pa.Array) -> pa.Array:
    """Strip the padding, and make an empty cell null."""
    cells = pc.utf8_trim_whitespace(cells)
    return null_where(pc.equal(cells, ""), cells)


def null_where(mask: pa.Array, values: pa.Array) -> pa.Array:
    return pc.if_else(mask, pa.scalar(None, values.type), values)


def as_floats(source: Source, column: str, values: pa.Array) -> pa.Array:
    try:
        return values.cast(pa.float64(), safe=False)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        is_text = values.type == pa.string()
        held = f"text such as {values.drop_null()[0].as_py()!r:.40}" if is_text else values.type
        raise ValueError(
            f"{source.name}: column {column!r} must hold numbers, not {held}."
        ) from None
