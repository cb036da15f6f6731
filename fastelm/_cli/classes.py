"""Read the columns whose values are names: a fit's classes and groups."""

import hashlib
import re
import shlex
from typing import Any

import numpy as np

from fastelm._base.labels import MAX_CLASSES
from fastelm._data.spelling import spelling_key, tidy
from fastelm._files import FileBlock, Source
from fastelm._files.arff_source import ArffSource

_WHOLE_NUMBER = re.compile(r"(-?\d+)[.,]0{1,2}")  # 1,000 may be a thousand


class ClassColumn:
    """Gathers the target column, at two bytes a row until the end."""

    def __init__(self, source: Source, column: str, as_written: bool) -> None:
        self._source, self._column, self._as_written = source, column, as_written
        self.classes: list[Any] = []
        self._codes: dict[Any, int] = {}  # from each spelling to its place in `classes`
        self._codes_by_value: dict[Any, int] = {}  # the same, for each `_plain_spelling`
        self._first_places: list[str] = []
        self._blocks: list[np.ndarray] = []

    def add(self, block: FileBlock) -> None:
        labels = block.verbatim[self._column]
        for label in dict.fromkeys(labels):
            if label not in self._codes:
                self._admit(label, self._source.where(block, labels.index(label)))
        self._blocks.append(
            np.fromiter(map(self._codes.__getitem__, labels), np.int16, len(labels))
        )

    def finish(self) -> np.ndarray:
        if not self.classes:
            raise ValueError(f"{self._source.name} has no rows.")
        codes = np.concatenate(self._blocks)
        self._check_discrete(len(codes))
        are_text = isinstance(self.classes[0], str)
        if are_text and not (self._as_written or isinstance(self._source, ArffSource)):
            self._refuse_lookalikes()  # an ARFF file declares its classes
        # An object array shares its strings, where a text array would pad a copy for each row.
        return np.array(self.classes, object if are_text else None)[codes]

    def _admit(self, label: Any, place: str) -> None:
        is_null = label is None or label != label
        if is_null or (not self._as_written and self._source.means_missing(label)):
            quoted = shlex.quote(self._column)
            advice = f"If {label!r} is a class, pass --categorical {quoted}"
            advice = "" if is_null else advice
            raise ValueError(
                f"{place}: the target {self._column!r} has no value. "
                f"Remove the row, or name another column with --target. {advice}".strip()
            )
        name = tidy(label) if self._source.is_text else label
        value = _plain_spelling(name) if isinstance(name, str) and not self._as_written else name
        self._codes[label] = self._codes_by_value.setdefault(value, len(self.classes))
        if self._codes[label] == len(self.classes):
            self.classes.append(name)
            self._first_places.append(place)
        if len(self.classes) > MAX_CLASSES:
            raise self._not_classes(f"has over {MAX_CLASSES:,} different values")

    def _check_discrete(self, n_rows: int) -> None:
        numbers = [_as_number(label) for label in self.classes]
        has_fractions = None not in numbers and any(number % 1 for number in numbers if number)
        # A few fractions, such as ratings of 0.5 to 5, are classes.
        if has_fractions and len(numbers) > min(20, max(2, n_rows // 2)):
            raise self._not_classes(f"looks continuous ({self.classes[0]}, {self.classes[1]}, ...)")

    def _not_classes(self, reason: str) -> ValueError:
        return ValueError(
            f"{self._source.name}: the target {self._column!r} {reason}. "
            "Name the column of class labels with --target, or pass --task regression."
        )

    def _refuse_lookalikes(self) -> None:
        """`a` and `A` may be two letters or a slip; `1.1` and `1.10`, two codes or one number."""
        seen: dict[str, Any] = {}
        for label, place in zip(self.classes, self._first_places, strict=True):
            if (earlier := seen.setdefault(spelling_key(label).rstrip(" ."), label)) != label:
                raise ValueError(
                    f"{place}: the label {label!r} looks like {earlier!r}. If they are one class, "
                    f"spell them alike. If not, pass --categorical {shlex.quote(self._column)}"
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


def group_ids(source: Source, block: FileBlock, column: str, as_written: bool) -> np.ndarray:
    """A 64-bit digest of each row's group, so that millions of names need not be kept."""
    ids = {}
    names = block.verbatim[column]
    for name in dict.fromkeys(names):
        is_null = name is None or name != name
        if is_null or (not as_written and source.means_missing(name)):
            advice = f" If {name!r} is a group, pass --categorical {shlex.quote(column)}"
            raise ValueError(
                f"{source.where(block, names.index(name))}: the group {column!r} has no value. "
                f"Give every row a group.{'' if is_null else advice}"
            )
        text = _plain_spelling(tidy(name)) if isinstance(name, str) else str(name)
        ids[name] = hashlib.blake2b(text.encode(), digest_size=8).digest()
    return np.frombuffer(b"".join(map(ids.__getitem__, names)), "<i8")
