"""The ways in which a method may encode and scale its rows. Each is a `Method.encode`."""

from functools import partial, reduce

import numpy as np

from fastelm._base.pool import Pool
from fastelm._data.features import Features, Raw, block_rows
from fastelm._data.partitions import Partitions, RowInfo
from fastelm._data.sample import Sample, cross_fitting_folds
from fastelm._encoding.encoder import Encoder, Encoding
from fastelm._encoding.fitting import fit_encoder
from fastelm._encoding.scaling import Range, column_range, range_scaler, two_view_scaler
from .loss import balanced_weights


def encode_to_range(
    raw: Raw, sample: Sample, data: Partitions, updatable: bool, pool: Pool
) -> tuple[Encoding, np.ndarray]:
    """Use no label, and scale each column to [-1, 1] by its range over all the rows."""
    encoder, encoded = _encode(raw, sample, supervised=False)
    if sample.complete:
        extent = column_range(encoded)
    else:
        extent = data.reduce(partial(_partition_range, encoder), _merge_ranges, pool)
    return Encoding(encoder, range_scaler(encoded, extent)), encoded


def encode_in_two_views(
    raw: Raw, sample: Sample, data: Partitions, updatable: bool, pool: Pool
) -> tuple[Encoding, np.ndarray]:
    """Show each column both standardised and as a rank."""
    # Label-informed columns are cross-fitted only for the sample, and an update state has all rows.
    encoder, encoded = _encode(raw, sample, supervised=sample.complete or not updatable)
    balanced = balanced_weights(sample.codes, sample.weight)
    return Encoding(encoder, two_view_scaler(encoded, sample.weight, balanced)), encoded


def _encode(raw: Raw, sample: Sample, supervised: bool) -> tuple[Encoder, np.ndarray]:
    folds = cross_fitting_folds(sample)
    return fit_encoder(raw, sample.codes, sample.weight, folds, supervised=supervised)


def _partition_range(encoder: Encoder, features: Features, info: RowInfo, pool: Pool) -> Range:
    blocks = features.placed_blocks(block_rows(encoder.width))
    ranges = (column_range(encoder.encode(raw), info.codes[span] >= 0) for span, raw in blocks)
    return reduce(_merge_ranges, ranges)


def _merge_ranges(first: Range, second: Range) -> Range:
    return np.minimum(first[0], second[0]), np.maximum(first[1], second[1])
