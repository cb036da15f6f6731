"""Scale encoded columns, by statistics of the training rows alone."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from fastelm._engine.dataset import Dataset, Targets, block_rows
from fastelm._features import Encoder, Features
from fastelm._runtime.pool import Pool
from fastelm.kernels.scaling import scale_rows, widen_range

Range = tuple[np.ndarray, np.ndarray]


class InfiniteInput(ValueError):
    """Scaling finds these for free, which spares prediction a scan of its own."""


@dataclass(frozen=True)
class Scaler:
    """The arrays are those of `scale_rows`."""

    linear: np.ndarray
    flagged: np.ndarray

    @property
    def width(self) -> int:
        return self.linear.shape[1] + len(self.flagged) + 1

    def scale(self, encoded: np.ndarray, dtype: np.dtype | str) -> np.ndarray:
        X = np.ascontiguousarray(encoded, np.float64)
        Z = np.empty((len(X), self.width), dtype)
        if not scale_rows(X, self.linear, self.flagged, Z):
            raise InfiniteInput("X contains infinity, or a number too large for float64.")
        return Z


def column_range(encoded: np.ndarray, rows: np.ndarray | None = None) -> Range:
    low, high = np.full(encoded.shape[1], np.inf), np.full(encoded.shape[1], -np.inf)
    rows = np.arange(len(encoded)) if rows is None else rows
    widen_range(np.ascontiguousarray(encoded, np.float64), rows, low, high)
    return low, high


def streamed_range(data: Dataset, encoder: Encoder, pool: Pool) -> Range:
    return data.reduce(partial(_partition_range, encoder), _merge_ranges, pool)


def _partition_range(encoder: Encoder, features: Features, targets: Targets, pool: Pool) -> Range:
    result, start = column_range(np.empty((0, encoder.width))), 0
    for raw in features.chunks(block_rows(encoder.width)):
        encoded = encoder.encode(raw)
        rows = np.flatnonzero(targets.codes[start : start + len(encoded)] >= 0)
        result = _merge_ranges(result, column_range(encoded, rows))
        start += len(encoded)
    return result


def _merge_ranges(first: Range, second: Range) -> Range:
    return np.minimum(first[0], second[0]), np.maximum(first[1], second[1])


def range_scaler(encoded: np.ndarray, extent: Range) -> Scaler:
    """The published scaling: each column's training range becomes [-1, 1], or 0 if constant."""
    varies = extent[1] > extent[0]
    low, high = (np.where(varies, end, 0) for end in extent)
    linear = np.array([low / 4 + high / 4, _reciprocal(high / 4 - low / 4)])
    missing = np.isnan(encoded)
    return Scaler(linear, np.flatnonzero(missing.any(axis=0) & ~missing.all(axis=0)))


def standard_scaler(encoded: np.ndarray, weight: np.ndarray) -> Scaler:
    """Each column gets a weighted mean of 0 and standard deviation of 1."""
    # Moments are taken after scaling to [-1, 1], where squares can't overflow.
    ranged = range_scaler(encoded, column_range(encoded))
    values = ranged.scale(encoded, "float64")[:, : encoded.shape[1]]
    present = ~np.isnan(encoded)
    total = np.maximum(weight @ present, np.finfo(float).tiny)
    mean = weight @ values / total
    deviation = np.sqrt(weight @ (present * (values - mean) ** 2) / total)
    half_centre, double_gain = ranged.linear
    half_unit = _reciprocal(double_gain)
    linear = np.array([half_centre + mean * half_unit, _reciprocal(deviation * half_unit)])
    return Scaler(linear, ranged.flagged)


def _reciprocal(values: np.ndarray) -> np.ndarray:
    """1 / values, or 0 where that isn't finite: such a column is constant, and is ignored."""
    return np.divide(1, values, out=np.zeros_like(values), where=values > 1e-308)
