"""Measure the profile of the training rows."""

import numpy as np

from fastelm._data.features import BLOCK_CELLS, Raw
from fastelm._rows.sample import Sample, resample, thin_sample
from fastelm.kernels.oddities import MISSING, N_ODDITIES, OUTSIDE, count_oddities
from ..encoder import TrainingEncoder
from ..histograms import Histograms, column_edges, count_bins
from ..pooling import pooled, row_counts
from ..profile import Profile, no_limits, widened
from .typical import fit_typical

_MOST_ROWS, _FEWEST_ROWS = 8_192, 512  # the second is for the widest rows
# A range leaves out this share of each class at each end. By its extremes alone, one wild value
# in training would let any other unit pass.
_TAIL = 0.01
_HISTOGRAM_ROWS = 4_096


def fit_profile(
    training: TrainingEncoder, raw: Raw, encoded: np.ndarray, sample: Sample
) -> Profile:
    """`raw` and `encoded` are the sample's rows."""
    base = training.encoder.base
    rows, repeats = np.arange(len(sample.codes)), row_counts(sample.weight)
    size = min(_MOST_ROWS, max(_FEWEST_ROWS, BLOCK_CELLS // base.width))
    if len(sample.codes) > size:
        rows, sample = thin_sample(sample, size)
        encoded, repeats = encoded[rows], repeats[rows]
    encoded = encoded.astype(np.float64, copy=False)
    stored = pooled(encoded[:, : base.width], repeats)
    typical = fit_typical(base, raw, rows, stored, sample)
    by_class = [sample.codes == code for code in range(sample.codes.max() + 1)]
    limits, watched = no_limits(base.width), base.watched()
    ranged = np.array([each.column for each in watched if each.has_range], np.intp)
    varied = ranged[np.fmin.reduce(stored)[ranged] < np.fmax.reduce(stored)[ranged]]
    limits[:, varied] = _usual_limits([stored.T[varied].compress(own, 1) for own in by_class])

    counts, sizes = np.zeros((len(by_class), N_ODDITIES, base.width)), np.bincount(sample.codes)
    for own, own_counts in zip(by_class, counts, strict=True):
        count_oddities(np.ascontiguousarray(encoded[own]), limits, own_counts)
    class_shares = np.bincount(sample.codes, sample.weight) / sample.weight.sum()
    rates = np.einsum("c,coj->oj", class_shares / sizes, counts)
    for input, (shares, unseen) in training.level_shares.items():
        missing = shares[base.categories[input].index.gaps].sum()
        rates[[MISSING, OUTSIDE], base.starts[input]] = missing, unseen
    n_rows = max(1.0, float(1 / (class_shares**2 / sizes).sum()))
    level_shares = {input: own.shares for input, own in training.level_shares.items()}
    histograms = _histograms(encoded[:, : base.width], stored, sample.weight, n_rows)
    return Profile(base, limits, rates.clip(0, 1), n_rows, level_shares, histograms, typical)


def _histograms(
    encoded: np.ndarray, stored: np.ndarray, weight: np.ndarray, n_rows: float
) -> Histograms:
    drawn = resample(weight, min(len(weight), _HISTOGRAM_ROWS))
    values, edges = encoded[drawn], column_edges(stored[drawn])
    return Histograms(
        edges, count_bins(values, edges) / len(values), min(n_rows, float(len(values)))
    )


def _usual_limits(by_class: list[np.ndarray]) -> np.ndarray:
    """Limits that hold nearly all of every class, from each one's (columns, rows).

    Zeros are set aside, since they are the same in any unit. The least size catches a unit that
    is too large, whose values all fall inside the range, but next to 0.
    """
    ends = np.array([_ends(np.where(own == 0, np.nan, own)) for own in by_class])
    (low, _, least), high = np.fmin.reduce(ends), np.fmax.reduce(ends[:, 1])
    has_zeros = np.any([np.mean(own == 0, axis=1) >= _TAIL for own in by_class], axis=0)
    low, high = np.where(has_zeros, [np.minimum(low, 0), np.maximum(high, 0)], [low, high])
    return np.array([*widened(low, high), least / 2, np.where(has_zeros, 0, least)])


def _ends(values: np.ndarray) -> list[np.ndarray]:
    """Each column's low and high quantile, and the low one of its sizes. NaN sorts last."""
    last = values.shape[1] - 1 - np.isnan(values).sum(axis=1)
    skipped, columns = (last * _TAIL).astype(np.intp), np.arange(len(values))
    values.sort()
    ends = [values[columns, skipped], values[columns, last - skipped]]
    np.abs(values, out=values).sort()
    return [*ends, values[columns, skipped]]
