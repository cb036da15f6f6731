"""The caller's monotone and interaction constraints, matched to the columns of X."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import compress
from typing import Any, NamedTuple, Self

import numpy as np

from fastelm._base.errors import ParameterError, named
from .spelling import level_text, spelling_key, spells_number
from .tables import find_column

_MONOTONE = named("monotone_constraints")


class Constraints(NamedTuple):
    columns: Sequence[Any]  # the names of X's columns, or else their positions
    signs: np.ndarray  # of each column: 1 if the answer may only rise with it, -1 if only fall
    # (columns, groups). Columns may act together only if some group has them all. None: any may.
    groups: np.ndarray | None
    code: int = 1  # of the class whose probability follows the signs

    @classmethod
    def of(cls, columns: Sequence[Any], monotone: Any, interaction: Any) -> Self:
        """From the checked arguments of `fit`."""
        signs, groups = np.zeros(len(columns), np.int32), None
        if isinstance(monotone, Mapping):
            places = [find_column(columns, key, _MONOTONE) for key in monotone]
            if len(set(places)) < len(places):
                raise ParameterError(f"{_MONOTONE} names a column twice.")
            signs[places] = list(monotone.values())
        elif monotone is not None:
            if len(monotone) != len(columns):
                problem = f"has {len(monotone):,} signs, but X has {len(columns):,} columns"
                raise ParameterError(f"{_MONOTONE} {problem}.")
            signs[:] = monotone
        if interaction is not None:
            groups = np.zeros((len(columns), len(interaction)), bool)
            subject = named("interaction_constraints")
            for own, group in zip(groups.T, interaction, strict=True):
                own[[find_column(columns, key, subject) for key in group]] = True
        return cls(columns, signs, groups)

    def groups_of(self, positions: Iterable[int]) -> np.ndarray:
        """For each group, whether it has all these columns."""
        if self.groups is None:
            return np.ones(1, bool)
        return np.logical_and.reduce(self.groups[list(positions)])

    def allow_cross(self, positions: Sequence[int]) -> bool:
        """A cross scores each of its cells freely, so it can't keep a column monotone."""
        return bool(self.groups_of(positions).any() and not self.signs[list(positions)].any())

    @property
    def unused(self) -> list[Any]:
        """The columns that are in no group."""
        return [own for at, own in enumerate(self.columns) if not self.groups_of([at]).any()]

    @property
    def monotone(self) -> dict[Any, int] | None:
        return (
            dict(compress(zip(self.columns, self.signs.tolist(), strict=True), self.signs)) or None
        )

    @property
    def interaction(self) -> tuple[tuple[Any, ...], ...] | None:
        if self.groups is None:
            return None
        return tuple(tuple(compress(self.columns, own)) for own in self.groups.T)


def is_additive(groups: Sequence[Sequence[Any]] | None) -> bool:
    return groups is not None and max(map(len, groups)) == 1


def constrained_code(classes: Iterable[Any], counts: np.ndarray) -> int:
    """Of two classes, the one whose probability follows the signs.

    For 0 and 1 it is 1, as in LightGBM, however common that is. Words have no such order.
    """
    if len(texts := list(map(level_text, classes))) != 2:
        return 1
    if all(map(spells_number, texts)):
        first, second = (float(spelling_key(own)) for own in texts)
        return int(second >= first)
    return int(counts[1] <= counts[0])
