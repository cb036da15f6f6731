"""The encoding of a table: its columns by name, in the training order."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import Literal

import numpy as np

from fastelm._data.features import Raw
from fastelm._data.tables import Table, is_table, list_names
from .calendar import CalendarCoding
from .categories import (
    CategoryCoding,
    CategoryStyle,
    fit_category,
    flags_per_column,
    is_scored,
    pad_scores,
)
from .encoder import Encoder, Origins, Positions, TrainingEncoder, dense_numbers
from .levels import count_levels, level_quotas, tally_levels
from .passes import Passes, SamplePasses
from .supervision import Supervision

# An "empty" column had no value in training, so it may turn out to hold anything.
Coding = CategoryCoding | CalendarCoding | Literal["number", "empty"]


@dataclass(frozen=True, eq=False)
class TableEncoder(Encoder):
    n_features: int
    names: tuple[str, ...]
    codings: tuple[Coding, ...]

    @property
    def width(self) -> int:
        return self.starts[-1]

    def origins(self) -> Origins:
        return [(column,) for column, n in enumerate(np.diff(self.starts)) for _ in range(n)]

    def encode(self, raw: Raw) -> np.ndarray:
        return self.read(raw)[0]

    def read(self, raw: Raw) -> tuple[np.ndarray, Positions]:
        positions: Positions = {}
        if not is_table(raw):
            if self._coded:
                raise TypeError(
                    "X must be a pandas, Polars or Arrow table, because the model was fitted on "
                    f"one with categorical or date columns: {list_names(self._coded)}."
                )
            return dense_numbers(raw, self.n_features), positions
        table = Table(raw)
        self._check_names(table.names)
        if len(self._numeric) == self.n_features:
            return table.numbers(self.names), positions
        out = np.zeros((table.n_rows, self.width))
        out[:, list(self._numeric.values())] = table.numbers(list(self._numeric))
        for index, (name, coding, start) in enumerate(self._columns()):
            if isinstance(coding, CategoryCoding):
                positions[index] = coding.positions(table.column(name))
                coding.write(positions[index], out[:, start : start + coding.width])
            elif isinstance(coding, CalendarCoding):
                coding.encode(table.column(name), out[:, start : start + coding.width])
            elif coding == "empty":
                column = table.column(name)
                out[:, start] = column.numbers() if column.kind() == "number" else np.nan
        return out, positions

    @property
    def calendars(self) -> dict[str, CalendarCoding]:
        return {name: c for name, c, _ in self._columns() if isinstance(c, CalendarCoding)}

    def recoded(self, codings: Mapping[str, Coding]) -> "TableEncoder":
        """A copy in which the named columns have these codings."""
        return replace(self, codings=tuple(codings.get(name, c) for name, c, _ in self._columns()))

    def narrowed(self, inputs: Sequence[int]) -> "TableEncoder":
        """An encoder of only these input columns, which reads no other."""
        names, codings = (
            tuple(self.names[i] for i in inputs),
            tuple(self.codings[i] for i in inputs),
        )
        return TableEncoder(len(inputs), names, codings)

    def _check_names(self, found: tuple[str, ...]) -> None:
        present = set(found)
        if missing := [name for name in self.names if name not in present]:
            raise ValueError(
                f"X is missing columns that the model was fitted on: {list_names(missing)}. "
                f"Columns are matched by name; X has {list_names(found)}."
            )

    def _columns(self) -> Iterator[tuple[str, Coding, int]]:
        """Each input's name, its coding, and its first encoded column."""
        return zip(self.names, self.codings, self.starts[:-1], strict=True)

    @cached_property
    def starts(self) -> list[int]:
        """Each input's first encoded column, and then the width."""
        return [0, *accumulate(1 if isinstance(c, str) else c.width for c in self.codings)]

    @cached_property
    def _numeric(self) -> dict[str, int]:
        return {name: start for name, coding, start in self._columns() if coding == "number"}

    @cached_property
    def _coded(self) -> list[str]:
        return [name for name, coding, _ in self._columns() if not isinstance(coding, str)]


@dataclass(frozen=True, eq=False)
class TrainingTable(TrainingEncoder):
    encoder: TableEncoder
    fold_scores: dict[int, np.ndarray]  # by input column: (cross folds, levels + 1, scores)

    def read(self, raw: Raw, cross_folds: np.ndarray) -> tuple[np.ndarray, Positions]:
        out, positions = self.encoder.read(raw)
        for index, scores in self.fold_scores.items():
            stop = self.encoder.starts[index + 1]
            out[:, stop - scores.shape[2] : stop] = scores[cross_folds, positions[index]]
        return out, positions


def fit_table(
    table: Table, labels: Supervision, style: CategoryStyle, passes: Passes
) -> TrainingTable:
    """`table` is the sample, which settles each column's kind. `passes` gives the scores."""
    codings: dict[str, Coding] = {}
    n_levels: dict[str, int] = {}
    for name in table.names:
        column = table.column(name)
        if (kind := column.kind()) == "category":
            n_levels[name] = count_levels(column)
        elif kind == "number" or kind == "empty":
            codings[name] = kind
        else:
            assert column.times is not None
            codings[name] = CalendarCoding.fit(name, column.times)
    most_flags, quotas = (
        flags_per_column([*n_levels.values()], style),
        level_quotas(n_levels, labels),
    )
    scored = {n: quotas.pop(n) for n in n_levels if is_scored(n_levels[n], most_flags, style)}
    # A flag that no sampled row sets can't be learnt, so columns of flags alone need no pass.
    training = tally_levels(quotas, labels, SamplePasses(table, labels))
    training |= tally_levels(scored, labels, passes)
    fold_scores = {}
    for index, name in enumerate(table.names):
        if name in training:
            codings[name], scores = fit_category(training.pop(name), most_flags, style)
            if len(scores) > 1:
                fold_scores[index] = pad_scores(scores)
    encoder = TableEncoder(len(codings), table.names, tuple(codings[name] for name in table.names))
    return TrainingTable(encoder, fold_scores)
