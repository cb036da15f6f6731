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
from .tallies import FEWEST_ROWS, Tally


@dataclass(frozen=True, eq=False)
class TrainingCrossed(TrainingEncoder):
    encoder: CrossedEncoder
    inner: TrainingEncoder
    fold_scores: tuple[np.ndarray, ...]  # for each cross: (sets of sources, cells + 1, scores)
    own_sets: np.ndarray  # of each cross fold, in the final fit

    @property
    def level_shares(self) -> Mapping[int, LevelShares]:
        return self.inner.level_shares

    def read(self, raw: Raw, cross_folds: np.ndarray) -> tuple[np.ndarray, Matches]:
        encoded, matches = self.inner.read(raw, cross_folds)
        return self.extend(encoded, matches, cross_folds), matches

    def extend(self, encoded: np.ndarray, matches: Matches, folds: np.ndarray) -> np.ndarray:
        """Add the crosses' columns to what `inner` has read."""
        found = zip(self.fold_scores, self.encoder.locate(encoded, matches), strict=True)
        return np.hstack([encoded, *(scores[self.own_sets[folds], rows] for scores, rows in found)])

    @property
    def informed(self) -> list[int]:
        """All but each cross's first column, its frequency."""
        added = np.arange(self.encoder.inner.width, self.encoder.width)
        return (
            self.inner.informed + added.reshape(len(self.fold_scores), -1)[:, 1:].ravel().tolist()
        )

    def rescore(
        self, raw: Raw, encoded: np.ndarray, matches: Matches, sets: np.ndarray
    ) -> np.ndarray:
        found = zip(self.fold_scores, self.encoder.locate(encoded, matches), strict=True)
        own = (scores[sets, rows, 1:] for scores, rows in found)
        return np.concatenate([self.inner.rescore(raw, encoded, matches, sets), *own], axis=2)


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
    for factors, counts, n_rows in zip(found, counter.counts, counter.n_rows, strict=True):
        cells = np.flatnonzero(n_rows >= FEWEST_ROWS)
        tally = Tally(counts[cells], counts.sum(axis=0), labels.shape.n_targets)
        scores, of_sets = tally.scores(labels.sources.sets, prior_rare_rows)
        crosses.append(Cross(factors, cells, scores))
        fold_scores.append(pad_scores(of_sets))
    encoder = CrossedEncoder(base, tuple(crosses))
    return TrainingCrossed(encoder, inner, tuple(fold_scores), labels.sources.chosen[0])


def _narrow(
    base: Base, found: Sequence[tuple[Factor, ...]]
) -> tuple[Base, Sequence[tuple[Factor, ...]]]:
    """An encoder that reads only a table's crossed columns, and the factors in its terms."""
    if not isinstance(base, TableEncoder):
        return base, found
    crossed = {factor.input for factors in found for factor in factors}
    inputs = sorted(crossed | {base.relative_dates.get(input, input) for input in crossed})
    renumbered = [tuple(f._replace(input=inputs.index(f.input)) for f in each) for each in found]
    return base.narrowed(inputs), renumbered


class _CellCounter:
    def __init__(self, base: Base, found: Sequence[tuple[Factor, ...]], shape: TallyShape) -> None:
        self.base, self.found, self.shape = base, found, shape
        self.counts = [shape.zeros(count_cells(factors)) for factors in found]
        self.n_rows = [np.zeros(count_cells(factors)) for factors in found]

    def add(self, raw: Raw, labels: Supervision) -> None:
        (encoded, matches), each_row = self.base.read(raw), labels.n_rows
        for factors, counts, n_rows in zip(self.found, self.counts, self.n_rows, strict=True):
            labels.add_to(counts, cells := find_cells(factors, self.base, encoded, matches))
            n_rows += np.bincount(cells, each_row, len(n_rows))

    def merge(self, other: "_CellCounter") -> "_CellCounter":
        merged = _CellCounter(self.base, self.found, self.shape)
        merged.counts = [a + b for a, b in zip(self.counts, other.counts, strict=True)]
        merged.n_rows = [a + b for a, b in zip(self.n_rows, other.n_rows, strict=True)]
        return merged
