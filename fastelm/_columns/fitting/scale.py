"""Make Z for training rows, each encoded without the labels of its own cross fold."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastelm._base.pool import Pool
from fastelm._columns.encoder import TrainingEncoder
from fastelm._columns.scaling import Scaler
from fastelm._data.features import Features, Raw, block_rows
from fastelm._data.inputs import as_features
from fastelm._rows.cross_folds import NO_SOURCES, Sources

# Scaling and sorting a value takes about as long as this many operations in BLAS.
CELL_FLOPS = 200


@dataclass(frozen=True)
class Scale:
    """Dask sends it to its workers."""

    encoder: TrainingEncoder
    scaler: Scaler
    dtype: str
    sources: Sources = NO_SOURCES  # if it has several versions, they follow the columns of Z

    def whole(self, raw: Raw, cross_folds: np.ndarray) -> np.ndarray:
        if len(self.sources.chosen) == 1 or not (informed := self.encoder.informed):
            return self._scaled(self.scaler, self.encoder.encode(raw, cross_folds))
        encoded, matches = self.encoder.read(raw, cross_folds)
        sets = self.sources.chosen[1:].take(cross_folds, axis=1)
        linear, ramps = (own.take(informed, -1) for own in (self.scaler.linear, self.scaler.ramps))
        scaler = replace(self.scaler, linear=linear, flagged=self.scaler.flagged[:0], ramps=ramps)
        versions = self.encoder.rescore(raw, encoded, matches, sets)
        others = (self._scaled(scaler, own)[:, :-1] for own in versions)
        return np.hstack([self._scaled(self.scaler, encoded), *others])

    def split_columns(self, n_splits: int) -> np.ndarray:
        """(splits + 1, width of Z): the columns of `whole` that stand for Z in each split's fit.

        The last row is for the final fit.
        """
        width, informed = self.scaler.width, np.array(self.encoder.informed, int)
        columns = np.tile(np.arange(width), (n_splits + 1, 1))
        if len(self.sources.chosen) > 1:
            views = np.append(informed, self.scaler.first_rank + informed)
            starts = width + (self.sources.versions - 1) * len(views)
            columns[:-1, views] = starts[:, None] + np.arange(len(views))
        return columns

    def _scaled(self, scaler: Scaler, encoded: np.ndarray) -> np.ndarray:
        return scaler.map(lambda Z: Z.astype(self.dtype, copy=False), encoded)

    def blocks(
        self,
        features: Features,
        rows: np.ndarray,
        cross_folds: np.ndarray,
        pool: Pool,
        finish: Callable[[np.ndarray, slice], Any] = lambda Z, own: Z,
    ) -> list[Any]:
        """finish(Z, its part of `rows`) for each block of these sorted rows."""

        def part(placed: tuple[slice, Raw]) -> Any:
            span, raw = placed
            own = slice(*np.searchsorted(rows, (span.start, span.stop)))
            if len(rows[own]) == 0:
                return None
            if len(rows[own]) < span.stop - span.start:
                raw = as_features(raw).take(rows[own] - span.start)
            return finish(self.whole(raw, cross_folds[own]), own)

        size = block_rows(self.scaler.n_scaled)
        flops = min(size, len(rows)) * self.scaler.width * CELL_FLOPS if len(rows) > size else 0
        # Blocks are read so large that about `size` of each one's rows are wanted.
        placed = features.placed_blocks(size * min(4, max(1, features.n_rows // max(1, len(rows)))))
        return [each for each in pool.map(part, placed, flops, ahead=2) if each is not None]
