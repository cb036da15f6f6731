"""The encoding of a table: its columns by name, in the training order."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, islice, pairwise
from typing import Any, Literal

import numpy as np

from .base import Encoder, Raw, State
from .categories import CategoryCoding, TrainingLevels, flags_per_column
from .numeric import dense_numbers
from .stored import require, stored_array, stored_count, stored_value
from .tables import Table, is_table, list_names
from .targets import MAX_GROUPS, Supervision

# An "empty" column had no value in training, so it may turn out to hold numbers or text.
Coding = CategoryCoding | Literal["numeric", "empty"]


@dataclass(frozen=True, eq=False)
class TableEncoder(Encoder):
    names: tuple[str, ...]
    codings: tuple[Coding, ...]

    @property
    def n_features(self) -> int:
        return len(self.names)

    @property
    def feature_names(self) -> tuple[str, ...]:
        return self.names

    @property
    def width(self) -> int:
        return self._starts[-1]

    def encode(self, raw: Raw) -> np.ndarray:
        if not is_table(raw):
            if self._categorical:
                raise TypeError(
                    "X must be a pandas, Polars or Arrow table, because the model was fitted on "
                    f"one with categorical columns: {list_names(self._categorical)}."
                )
            return dense_numbers(raw, self.n_features)
        table = Table(raw)
        self._check_names(table.names)
        if len(self._numeric) == self.n_features:
            return table.numbers(self.names)
        out = np.zeros((table.n_rows, self.width))
        out[:, list(self._numeric.values())] = table.numbers(list(self._numeric))
        for name, coding, start in self._layout():
            if isinstance(coding, CategoryCoding):
                coding.encode(table.column(name), out[:, start : start + coding.width])
            elif coding == "empty":
                column = table.column(name)
                out[:, start] = column.numbers() if column.kind() == "numeric" else np.nan
        return out

    @classmethod
    def fit(
        cls, table: Table, targets: Supervision, *, supervised: bool
    ) -> tuple["TableEncoder", np.ndarray]:
        codings: dict[str, Coding] = {}
        training: dict[str, TrainingLevels] = {}
        for name in table.names:
            column = table.column(name)
            if (kind := column.kind()) == "categorical":
                training[name] = TrainingLevels(column)
            else:
                codings[name] = kind
        most_flags = flags_per_column([len(levels.levels) for levels in training.values()])
        row_scores = {}
        for name, levels in training.items():
            codings[name], row_scores[name] = levels.fit(most_flags, targets, supervised=supervised)

        encoder = cls(table.names, tuple(codings[name] for name in table.names))
        sample = encoder.encode(table.frame.to_native())
        for name, coding, start in encoder._layout():
            if isinstance(coding, CategoryCoding):
                sample[:, start + coding.n_flags : start + coding.width] = row_scores[name]
        return encoder, sample

    def state(self) -> State:
        """All columns' levels and scores are laid end to end, a missing level with length -1."""
        categories = [coding for coding in self.codings if isinstance(coding, CategoryCoding)]
        texts = [
            None if level is None else level.encode("utf-8", "surrogatepass")
            for coding in categories
            for level in coding.levels
        ]
        columns = [{"name": name, **_describe(coding)} for name, coding, _ in self._layout()]
        return {"kind": "table", "columns": columns}, {
            "level_text": np.frombuffer(b"".join(filter(None, texts)), dtype=np.uint8),
            "level_lengths": np.array([-1 if t is None else len(t) for t in texts], np.int64),
            "level_scores": np.concatenate([np.empty(0), *(c.scores.ravel() for c in categories)]),
        }

    @classmethod
    def from_state(cls, meta: dict[str, Any], arrays: dict[str, np.ndarray]) -> "TableEncoder":
        columns = stored_value(meta, "columns", list)
        names = tuple(stored_value(column, "name", str) for column in columns)
        require(0 < len(names) == len(set(names)), "column names are missing or repeated")
        levels = iter(_stored_levels(arrays))
        scores = stored_array(arrays, "level_scores", np.float64, (None,))
        codings: list[Coding] = []
        for column in columns:
            kind = stored_value(column, "kind", str)
            require(kind in ("numeric", "empty", "categorical"), "a column's kind is unknown")
            if kind == "categorical":
                kind = _stored_category(column, levels, scores)
                scores = scores[kind.scores.size :]
            codings.append(kind)
        require(not list(levels) and not scores.size, "some levels belong to no column")
        return cls(names, tuple(codings))

    def _check_names(self, found: tuple[str, ...]) -> None:
        present = set(found)
        if missing := [name for name in self.names if name not in present]:
            raise ValueError(
                f"X is missing columns that the model was fitted on: {list_names(missing)}. "
                f"Columns are matched by name; X has {list_names(found)}."
            )

    def _layout(self) -> Iterator[tuple[str, Coding, int]]:
        return zip(self.names, self.codings, self._starts[:-1], strict=True)

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *accumulate(1 if isinstance(c, str) else c.width for c in self.codings)]

    @cached_property
    def _numeric(self) -> dict[str, int]:
        return {name: start for name, coding, start in self._layout() if coding == "numeric"}

    @cached_property
    def _categorical(self) -> list[str]:
        return [name for name, coding, _ in self._layout() if isinstance(coding, CategoryCoding)]


def _describe(coding: Coding) -> dict[str, Any]:
    if isinstance(coding, str):
        return {"kind": coding}
    return {
        "kind": "categorical",
        "n_levels": len(coding.levels),
        "n_flags": coding.n_flags,
        "n_scores": coding.scores.shape[1],
        "of_numbers": coding.of_numbers,
        "commonest": coding.commonest,
    }


def _stored_levels(arrays: dict[str, np.ndarray]) -> list[str | None]:
    text = stored_array(arrays, "level_text", np.uint8, (None,)).tobytes()
    lengths = stored_array(arrays, "level_lengths", np.int64, (None,)).tolist()
    bounds = [0, *accumulate(max(length, 0) for length in lengths)]
    require(bounds[-1] == len(text) and min(lengths, default=0) >= -1, "the levels' text is cut")
    try:
        return [
            None if length < 0 else text[start:stop].decode("utf-8", "surrogatepass")
            for length, (start, stop) in zip(lengths, pairwise(bounds), strict=True)
        ]
    except UnicodeDecodeError as error:
        raise ValueError("The saved encoding is inconsistent: a level is not UTF-8.") from error


def _stored_category(
    column: dict[str, Any], all_levels: Iterator[str | None], all_scores: np.ndarray
) -> CategoryCoding:
    n_levels = stored_count(column, "n_levels", most=2**31)
    n_flags = stored_count(column, "n_flags", most=n_levels)
    n_scores = stored_count(column, "n_scores", least=0 if n_flags else 1, most=1 + MAX_GROUPS)
    levels, scores = tuple(islice(all_levels, n_levels)), all_scores[: n_levels * n_scores]
    require(len(set(levels)) == n_levels, "a column's levels are missing or repeated")
    require(len(scores) == n_levels * n_scores, "a column's scores are missing")
    of_numbers = stored_value(column, "of_numbers", bool)
    commonest = stored_count(column, "commonest", most=max(0, n_flags - 1))
    return CategoryCoding(
        levels, n_flags, scores.reshape(n_levels, n_scores), of_numbers, commonest
    )
