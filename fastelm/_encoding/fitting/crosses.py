"""Tally the cells of the chosen crosses over all the rows, and score them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from fastelm._data.features import Raw, block_rows
from ..categories import pad_scores
from ..crosses import Base, Cross, CrossedEncoder, Factor, count_cells, find_cells
from ..encoder import LevelShares, Matches, TrainingEncoder
from ..table import TableEncoder
from .passes import Passes
from .supervision import Supervision, TallyShape
from .tallies import Tally


@dataclass(frozen=True, eq=False)
class TrainingCrossed(TrainingEncoder):
    encoder: CrossedEncoder
    inner: TrainingEncoder
    fold_scores: tuple[np.ndarray, ...]  # for each cross: (cross folds, cells + 1, scores)

    @property
    def level_shares(self) -> Mapping[int, LevelShares]:
        return self.inner.level_shares

    def read(self, raw: Raw, cross_folds: np.ndarray) -> tuple[np.ndarray, Matches]:
        encoded, matches = self.inner.read(raw, cross_folds)
        return self.extend(encoded, matches, cross_folds), matches

    def extend(self, encoded: np.ndarray, matches: Matches, folds: np.ndarray) -> np.ndarray:
        """Add the crosses' columns to what `inner` has read."""
        found = zip(self.fold_scores, self.encoder.locate(encoded, matches), strict=True)
        return np.hstack([encoded, *(scores[folds, rows] for scores, rows in found)])


def fit_crosses(
    inner: TrainingEncoder,
    found: Sequence[tuple[Factor, ...]],
    labels: Supervision,
    passes: Passes,
    prior_rare_rows: float,
) -> TrainingCrossed:
    """Tally the crosses of these factors in one pass, and score their cells."""
    base = inner.encoder
    assert isinstance(base, Base)
    reader, renumbered = _narrow(base, found)
    empty = partial(_CellCounter, reader, renumbered, labels.shape)
    counter = passes.count(empty, block_rows(reader.width))
    crosses, fold_scores = [], []
    for factors, counts in zip(found, counter.counts, strict=True):
        cells = np.flatnonzero(counts.any(axis=(1, 2)))
        counts = counts[cells]
        tally = Tally(counts, counts.sum(axis=0), labels.shape.n_targets)
        scores, of_folds = tally.scores(prior_rare_rows)
        crosses.append(Cross(factors, cells, scores))
        fold_scores.append(pad_scores(of_folds))
    return TrainingCrossed(CrossedEncoder(base, tuple(crosses)), inner, tuple(fold_scores))


def _narrow(
    base: Base, found: Sequence[tuple[Factor, ...]]
) -> tuple[Base, Sequence[tuple[Factor, ...]]]:
    """An encoder that reads only a table's crossed columns, and the factors in its terms."""
    if not isinstance(base, TableEncoder):
        return base, found
    inputs = sorted({factor.input for factors in found for factor in factors})
    renumbered = [tuple(f._replace(input=inputs.index(f.input)) for f in each) for each in found]
    return base.narrowed(inputs), renumbered


class _CellCounter:
    def __init__(self, base: Base, found: Sequence[tuple[Factor, ...]], shape: TallyShape) -> None:
        self.base, self.found, self.shape = base, found, shape
        self.counts = [shape.zeros(count_cells(factors)) for factors in found]

    def add(self, raw: Raw, labels: Supervision) -> None:
        encoded, matches = self.base.read(raw)
        for factors, counts in zip(self.found, self.counts, strict=True):
            labels.add_to(counts, find_cells(factors, self.base, encoded, matches))

    def merge(self, other: "_CellCounter") -> "_CellCounter":
        merged = _CellCounter(self.base, self.found, self.shape)
        merged.counts = [a + b for a, b in zip(self.counts, other.counts, strict=True)]
        return merged
