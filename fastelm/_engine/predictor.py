"""All that a fitted model computes with, and the path from raw rows to decisions."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from fastelm._engine.calibration import Calibration, softmax
from fastelm._engine.dataset import block_rows, positioned_chunks
from fastelm._engine.ensemble import Ensemble, winners
from fastelm._engine.held_out import HeldOut
from fastelm._engine.online import Memory
from fastelm._engine.scaling import InfiniteInput, Scaler
from fastelm._features import Encoder, Features, Raw
from fastelm._runtime.pool import Pool, open_pool

# A product this small never wakes BLAS's threads, so it needs neither the limiter nor a pool.
_TINY_PRODUCT = 2**16
_CHUNK_FLOPS = 3e8


@dataclass(frozen=True)
class Predictor:
    classes: np.ndarray
    encoder: Encoder
    scaler: Scaler
    ensemble: Ensemble
    offsets: np.ndarray  # subtracted from the scores; for two classes, the threshold
    costs: np.ndarray | None  # costs[true, predicted]; replaces the offsets for 3+ classes
    calibration: Calibration
    held_out: HeldOut
    memory: Memory | None

    def scores(self, raw: Raw, rows: np.ndarray | None = None) -> np.ndarray:
        encoded = self.encoder.encode(raw)
        encoded = encoded if rows is None else encoded[rows]
        Z = self.scaler.scale(encoded, self.ensemble.layers.dtype)
        return self.ensemble.outputs(Z)

    def margins(self, scores: np.ndarray) -> np.ndarray:
        if self.costs is None:
            return scores - self.offsets
        return -np.log(self.calibration.observed(scores) @ self.costs + np.finfo(float).tiny)

    def labels(self, scores: np.ndarray) -> np.ndarray:
        return self.classes.take(winners(self.margins(scores)))

    def decisions(self, scores: np.ndarray) -> np.ndarray:
        margins = self.margins(scores)
        return margins[:, 0] if margins.shape[1] == 1 else margins

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        margins = self.margins(scores)
        result = self.calibration.decision(margins) if self.costs is None else softmax(margins.T).T
        # Rounding can tie probabilities whose margins differ; the argmax must be the prediction.
        predicted = winners(margins)
        tied = np.flatnonzero(result.argmax(axis=1) != predicted)
        result[tied, predicted[tied]] = np.nextafter(result[tied].max(axis=1), 1)
        return result

    def apply(
        self,
        features: Features,
        finish: Callable[[np.ndarray], np.ndarray],
        n_jobs: int | None,
    ) -> np.ndarray:
        """finish(scores) for all the rows, a chunk at a time."""
        try:
            return self._apply(features, finish, n_jobs)
        except InfiniteInput:
            features.check()  # names the row and the column as the caller knows them
            raise

    def nothing(self, finish: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """The result for no rows, which shows its type and its columns."""
        return finish(np.empty((0, len(self.offsets))))

    def _apply(
        self, features: Features, finish: Callable[[np.ndarray], np.ndarray], n_jobs: int | None
    ) -> np.ndarray:
        if features.n_rows * self.ensemble.layers[0].size <= _TINY_PRODUCT:
            chunks = list(features.chunks(_TINY_PRODUCT)) or [features.take(np.arange(0))]
            if len(chunks) == 1:
                return finish(self.scores(chunks[0]))
        empty = self.nothing(finish)
        result = np.empty((features.n_rows, *empty.shape[1:]), empty.dtype)
        with open_pool(n_jobs) as pool:
            start = 0
            for piece in self.stream(features, finish, pool):
                result[start : start + len(piece)] = piece
                start += len(piece)
        return result

    def stream(
        self,
        features: Features,
        finish: Callable[[np.ndarray], np.ndarray],
        pool: Pool,
        mask: np.ndarray | None = None,
    ) -> Iterator[np.ndarray]:
        """finish(scores) of each chunk in order, for the rows in `mask`, or for all."""
        row_flops = self.ensemble.row_flops
        size = min(block_rows(self.scaler.width), max(512, int(_CHUNK_FLOPS / row_flops)))
        chunks = (
            (raw, None if mask is None else np.flatnonzero(mask[span]))
            for span, raw in positioned_chunks(features, size)
        )
        flops = size * row_flops if features.n_rows > size else 0
        return pool.map(lambda chunk: finish(self.scores(*chunk)), chunks, flops)
