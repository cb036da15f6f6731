"""From raw rows to the ensemble's scores, a block at a time."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastelm._base.pool import Pool, open_pool
from fastelm._columns.drift import FEWEST_ODD_ROWS
from fastelm._columns.encoding import Encoding
from fastelm._columns.profile import Watch
from fastelm._columns.scaling import InfiniteInput
from fastelm._data.arrays import Features, Raw, block_rows
from fastelm._data.tables import as_features
from .ensemble import Ensemble

# Turns a block's scores into what the caller asked for, such as labels or probabilities.
Finish = Callable[[np.ndarray], np.ndarray]
# A product this small never wakes BLAS's threads, so it needs neither the limiter nor a pool.
_TINY_PRODUCT = 2**16
# A table's levels are named again in each block, so blocks are large: but a batch has a few, to
# keep several threads busy, and each has little enough work for Ctrl-C to be heard.
_BLOCKS, _BLOCK_FLOPS = 4, (3e8, 2.5e9)


@dataclass(frozen=True)
class Predictor:
    encoding: Encoding
    ensemble: Ensemble

    def scores(
        self, raw: Raw, rows: np.ndarray | None = None, watch: Watch | None = None
    ) -> np.ndarray:
        return self.encoding.scaler.map(self.outputs, self.encoding.encode(raw, rows, watch))

    def outputs(self, Z: np.ndarray) -> np.ndarray:
        return self.ensemble.outputs(Z)

    @property
    def n_outputs(self) -> int:
        return self.ensemble.n_outputs

    @property
    def row_cost(self) -> tuple[float, int]:
        """As `BaseNetwork.row_cost`."""
        return self.ensemble.row_cost

    def nothing(self, finish: Finish) -> np.ndarray:
        """The result for no rows, which shows its type and its columns."""
        return finish(np.empty((0, self.n_outputs)))

    def apply(self, finish: Finish, n_jobs: int | None, X: Any) -> np.ndarray:
        """finish(scores) for all the rows of local input, with a warning if they have drifted."""
        if type(X) is list and not X:  # of no dicts, so it has no columns to check
            return self.nothing(finish)
        features = as_features(X)
        watch = Watch(self.encoding.profile) if features.n_rows >= FEWEST_ODD_ROWS else None
        result = self.collect(finish, n_jobs, features, watch)
        if watch is not None and (warning := watch.warning()):
            warnings.warn(warning, stacklevel=4)
        return result

    def collect(
        self, finish: Finish, n_jobs: int | None, features: Features, watch: Watch | None
    ) -> np.ndarray:
        try:
            if features.n_rows * self.row_cost[1] <= _TINY_PRODUCT:
                blocks = list(features.blocks(_TINY_PRODUCT)) or [features.take(np.arange(0))]
                if len(blocks) == 1:
                    return finish(self.scores(blocks[0], None, watch))
            empty, start = self.nothing(finish), 0
            result = np.empty((features.n_rows, *empty.shape[1:]), empty.dtype)
            with open_pool(n_jobs) as pool:
                for block in self.stream(finish, features, pool, watch=watch):
                    result[start : start + len(block)] = block
                    start += len(block)
            return result
        except InfiniteInput:
            features.check()  # names the row and the column as the caller knows them
            raise

    def stream(
        self,
        finish: Finish,
        features: Features,
        pool: Pool,
        mask: np.ndarray | None = None,
        watch: Watch | None = None,
    ) -> Iterator[np.ndarray]:
        """finish(scores) of each block in order, for the rows in `mask`, or for all."""
        row_flops, width = self.row_cost[0], max(self.encoding.encoder.width, self.n_outputs)
        least, most = (int(flops / row_flops) for flops in _BLOCK_FLOPS)
        size = min(block_rows(width), max(512, least, min(most, features.n_rows // _BLOCKS + 1)))
        blocks = (
            (raw, None if mask is None else np.flatnonzero(mask[span]))
            for span, raw in features.placed_blocks(size)
        )
        flops = size * row_flops if features.n_rows > size else 0
        return pool.map(lambda block: finish(self.scores(block[0], block[1], watch)), blocks, flops)
