"""Make Z for training rows, each encoded without the labels of its own cross fold."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastelm._base.pool import Pool
from fastelm._data.features import Features, Raw, block_rows
from fastelm._data.inputs import as_features
from fastelm._encoding.encoder import TrainingEncoder
from fastelm._encoding.scaling import Scaler

# Scaling and sorting a value takes about as long as this many operations in BLAS.
CELL_FLOPS = 200


@dataclass(frozen=True)
class Scale:
    """Dask sends it to its workers."""

    encoder: TrainingEncoder
    scaler: Scaler
    dtype: str

    def whole(self, raw: Raw, cross_folds: np.ndarray) -> np.ndarray:
        encoded = self.encoder.encode(raw, cross_folds)
        return self.scaler.map(lambda Z: Z.astype(self.dtype, copy=False), encoded)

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
