"""Crosses: combinations of columns, such as day, month and airport, scored as one category."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from fastelm._base.forking import cached_property
from fastelm._data.features import Raw
from .categories import pad_scores
from .encoder import Encoder, Matches, NumericEncoder, Origins
from .table import TableEncoder

Base = TableEncoder | NumericEncoder  # the encoders whose columns can be crossed


class Factor(NamedTuple):
    """One column of a cross, which puts each row in one of `size` bins.

    A category's bin is its level's position plus 1, or 0 if the level is unknown. A number's is
    the count of `edges` at or below it, or the last bin if it is missing.
    """

    input: int
    part: int  # which of the input's encoded columns a number is; a calendar has several
    size: int
    edges: np.ndarray | None  # None for a category

    @classmethod
    def of_number(cls, input: int, part: int, edges: np.ndarray) -> Self:
        return cls(input, part, len(edges) + 2, edges)

    def bins(self, base: Base, encoded: np.ndarray, matches: Matches) -> np.ndarray:
        if self.edges is None:
            return matches[self.input].positions + 1
        values = encoded[:, base.starts[self.input] + self.part]
        return np.append(self.edges, np.nan).searchsorted(values, "right")  # NaN sorts last


def count_cells(factors: Sequence[Factor]) -> int:
    return math.prod(factor.size for factor in factors)


def find_cells(
    factors: Sequence[Factor], base: Base, encoded: np.ndarray, matches: Matches
) -> np.ndarray:
    """Each row's cell: its bins as the digits of one number, the first the most significant."""
    cells = np.zeros(len(encoded), np.intp)
    for factor in factors:
        cells *= factor.size
        cells += factor.bins(base, encoded, matches)
    return cells


@dataclass(frozen=True, eq=False)
class Cross:
    """Each of `cells` has a row of `scores`, as a category's level does. Others are all zeros."""

    factors: tuple[Factor, ...]
    cells: np.ndarray  # those that held training rows, ascending
    scores: np.ndarray

    @cached_property
    def lookup(self) -> np.ndarray:
        """Each possible cell's position in `cells`, or -1."""
        lookup = np.full(count_cells(self.factors), -1, np.int32)
        lookup[self.cells] = np.arange(len(self.cells))
        return lookup

    @cached_property
    def padded_scores(self) -> np.ndarray:
        return pad_scores(self.scores)


@dataclass(frozen=True, eq=False)
class CrossedEncoder(Encoder):
    """The columns of `inner`, and then each cross's scores."""

    inner: Base
    crosses: tuple[Cross, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "n_features", self.inner.n_features)

    @property
    def base(self) -> Base:
        return self.inner

    def with_base(self, base: Encoder) -> Encoder:
        assert isinstance(base, Base)
        return replace(self, inner=base)

    @property
    def width(self) -> int:
        return self.inner.width + sum(cross.scores.shape[1] for cross in self.crosses)

    def origins(self) -> Origins:
        origins = self.inner.origins()
        for cross in self.crosses:
            origins += [tuple(sorted({f.input for f in cross.factors}))] * cross.scores.shape[1]
        return origins

    def encode(self, raw: Raw) -> np.ndarray:
        return self.read(raw)[0]

    def read(self, raw: Raw) -> tuple[np.ndarray, Matches]:
        encoded, matches = self.inner.read(raw)
        return self.extend(encoded, matches), matches

    def extend(self, encoded: np.ndarray, matches: Matches) -> np.ndarray:
        found = zip(self.crosses, self.locate(encoded, matches), strict=True)
        scores = [cross.padded_scores.take(rows, axis=0) for cross, rows in found]
        return np.hstack([encoded, *scores])

    def locate(self, encoded: np.ndarray, matches: Matches) -> Iterator[np.ndarray]:
        """For each cross, each row's position in its `cells`, or -1."""
        for cross in self.crosses:
            yield cross.lookup[find_cells(cross.factors, self.inner, encoded, matches)]
