"""Tell free text from a category, and cut it into words, in any script."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from itertools import count
from typing import Any, NamedTuple, Self

import numpy as np

from fastelm._base.errors import ParameterError, named
from .arrays import Raw
from .columns import Column
from .tables import Table, find_column, is_table

END = "\0"  # the token before the first text, and after each
# Thai, Lao, Tibetan, Myanmar, Khmer, kana and Han put no spaces between words. Each of their
# characters is a token, so that pairs of tokens stand in for words.
_UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff"
_IS_UNSPACED = re.compile(f"[{_UNSPACED}]")
_ASCII_TOKEN = re.compile(r"\w+|\S")  # twice as quick as `_any_token`, and the same on ASCII
_CUT_CHARACTERS = 1 << 20  # at a time, since a list of tokens takes far more memory than its text

# A column is free text if its values are wordy, and too many are new for a category to cope with.
# Names of people and places have about two words, and titles three.
_FEWEST_WORDS, _LEAST_LONE_SHARE, _FEWEST_TEXTS = 2.5, 0.1, 20
_CHARACTERS_A_WORD, _JUDGED_TEXTS = 3, 1_000


class Tokens(NamedTuple):
    """Texts end to end, in lower case. A token is a word, a number or one other sign."""

    distinct: list[str]
    codes: np.ndarray  # positions in `distinct`, where 0 is `END`

    @classmethod
    def of(cls, texts: Sequence[str]) -> Self:
        codes: dict[str, int] = defaultdict(count(1).__next__, {END: 0})
        ends = np.cumsum([len(text) + 1 for text in texts])
        starts = np.unique(ends // _CUT_CHARACTERS, return_index=True)[1].tolist()
        parts = [np.zeros(1, np.int32)]
        for start, stop in zip(starts, [*starts[1:], None], strict=False):
            joined = "".join(text.replace(END, " ") + END for text in texts[start:stop])
            joined = unicodedata.normalize("NFKC", joined).casefold()
            tokens = (_ASCII_TOKEN if joined.isascii() else _any_token()).findall(joined)
            parts.append(np.fromiter(map(codes.__getitem__, tokens), np.int32, len(tokens)))
        return cls(list(codes), np.concatenate(parts))

    @property
    def lengths(self) -> np.ndarray:
        """Of the texts, in tokens."""
        return np.diff(np.flatnonzero(self.codes == 0)) - 1


@cache
def _any_token() -> re.Pattern[str]:
    """To `re`, a vowel sign or an accent is no part of a word."""
    marks = "".join(own for own in map(chr, range(1 << 16)) if unicodedata.category(own)[0] == "M")
    return re.compile(rf"[{_UNSPACED}][{marks}]*|(?:[^\W{_UNSPACED}]+|[{marks}])+|\S")


def join_tokens(tokens: Sequence[str]) -> str:
    """With a space between two words, unless their script has none."""
    is_word = [own[0].isalnum() and not _IS_UNSPACED.match(own) for own in tokens]
    return "".join(" " * (at > 0 and is_word[at]) + own for at, own in enumerate(tokens))


def find_text(raw: Raw, given: Sequence[Any] | None) -> tuple[str, ...]:
    """A sample's columns of free text: those that are `given`, or else those that look like it."""
    if not is_table(raw):
        if given:
            raise ParameterError(f"{named('text')} needs X to be a table, with named columns.")
        return ()
    table = Table(raw)
    if given is not None:
        return tuple(table.names[find_column(table.names, key, named("text"))] for key in given)
    plain = table.plain_pandas_names()
    return tuple(name for name in table.names if name not in plain and _is_text(table.column(name)))


def _is_text(column: Column) -> bool:
    with suppress(TypeError, ValueError):  # the encoder says what is wrong with a column
        if column.is_categorical() or column.kind() != "category":
            return False
        codes, texts = column.levels
        counts = np.bincount(codes[codes >= 0])
        if len(texts) < _FEWEST_TEXTS or (counts == 1).sum() < _LEAST_LONE_SHARE * counts.sum():
            return False
        judged = " ".join(some := texts[:: 1 + len(texts) // _JUDGED_TEXTS])
        n_words = len(judged.split()) + len(_IS_UNSPACED.findall(judged)) / _CHARACTERS_A_WORD
        is_wordy = n_words >= _FEWEST_WORDS * len(some)
        return is_wordy and not (column.found_times or column.find_number_format())
    return False
