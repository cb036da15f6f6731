"""The ways in which a method may encode and scale its rows. Each is a `Method.encode`."""

from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np

from fastelm._base.pool import Pool
from fastelm._columns.encoder import Encoder, TrainingEncoder
from fastelm._columns.encoding import Encoding
from fastelm._columns.scaling import Range, column_range, range_scaler, two_view_scaler
from fastelm._data.features import Features, Raw, block_rows
from fastelm._data.inputs import as_features
from fastelm._rows.classes import balanced_weights
from fastelm._rows.partitions import Partitions, RowInfo
from fastelm._rows.sample import Sample, thin_sample
from . import fit_encoder
from .categories import FLAGS_ALONE, FLAGS_FIRST, PUBLISHED, SCORES_FIRST
from .cross_search import MOST_CROSSES, find_crosses
from .crosses import fit_crosses
from .passes import FullPasses, Passes, SamplePasses
from .profile import fit_profile
from .supervision import Supervision, supervise

_SCALER_ROWS = 16_000  # a thousand for each knot of a column's ranks
_SCALER_CELLS = 1 << 21  # encoded values, whose two views take 32 MB


def encode_to_range(
    raw: Raw, sample: Sample, data: Partitions, updatable: bool, pool: Pool
) -> tuple[Encoding, TrainingEncoder]:
    """Use no label, and scale each column to [-1, 1] by its range over all the rows."""
    training = fit_encoder(raw, supervise(sample, used=False), PUBLISHED)
    encoder, encoded = training.encoder, training.encode(raw, sample.cross_folds)
    if sample.complete:
        extent = column_range(encoded)
    else:
        extent = data.reduce(partial(_partition_range, encoder), _merge_ranges, pool)
    encoding = Encoding(
        encoder, range_scaler(encoded, extent), fit_profile(training, raw, encoded, sample)
    )
    return encoding, _remember(training, raw, encoded)


def encode_in_two_views(
    raw: Raw, sample: Sample, data: Partitions, updatable: bool, pool: Pool
) -> tuple[Encoding, TrainingEncoder]:
    """Show each column both standardised and as a rank."""
    # An update state has all the rows, and those beyond the sample are read as new rows are.
    labels = supervise(sample, used=sample.complete or not updatable)
    training = fit_encoder(raw, labels, FLAGS_FIRST, _all_rows(raw, sample, labels, data, pool))
    encoded = training.encode(raw, sample.cross_folds)
    encoding = _two_views(training, raw, encoded, sample)
    return encoding, training if training.informed else _remember(training, raw, encoded)


def encode_without_labels(
    raw: Raw, sample: Sample, data: Partitions, updatable: bool, pool: Pool
) -> tuple[Encoding, TrainingEncoder]:
    """Two views too, with as many flags as a table may have."""
    training = fit_encoder(raw, supervise(sample, used=False), FLAGS_ALONE)
    encoded = training.encode(raw, sample.cross_folds)
    return _two_views(training, raw, encoded, sample), _remember(training, raw, encoded)


def encode_for_boosting(
    raw: Raw, sample: Sample, data: Partitions, updatable: bool, pool: Pool
) -> tuple[Encoding, TrainingEncoder]:
    """Two views too, with fewer flags, more scores, and crosses. It reads part of the sample."""
    labels = supervise(sample, used=True)
    passes = _all_rows(raw, sample, labels, data, pool)
    training = fit_encoder(raw, labels, SCORES_FIRST, passes)
    widest = training.encoder.width + MOST_CROSSES * (1 + labels.n_scores)
    if len(sample.codes) > (size := min(_SCALER_ROWS, _SCALER_CELLS // widest)):
        rows, sample = thin_sample(sample, size)
        raw, labels = as_features(raw).take(rows), supervise(sample, used=True)
    encoded, matches = training.read(raw, sample.cross_folds)
    if found := find_crosses(training.encoder, encoded, matches, labels):
        training = fit_crosses(training, found, labels, passes, SCORES_FIRST.prior_rare_rows)
        encoded = training.extend(encoded, matches, sample.cross_folds)
    return _two_views(training, raw, encoded, sample), training


def _all_rows(
    raw: Raw, sample: Sample, labels: Supervision, data: Partitions, pool: Pool
) -> Passes:
    if sample.complete:
        return SamplePasses(raw, labels)
    return FullPasses(data, int(sample.codes.max()) + 1, labels.shape, pool)


def _two_views(
    training: TrainingEncoder, raw: Raw, encoded: np.ndarray, sample: Sample
) -> Encoding:
    is_regression = not sample.codes.any() and sample.targets.any()
    balanced = balanced_weights(sample.codes, sample.weight)
    scaler = two_view_scaler(encoded, sample.weight, balanced, is_open=bool(is_regression))
    return Encoding(training.encoder, scaler, fit_profile(training, raw, encoded, sample))


@dataclass(frozen=True, eq=False)
class _Remembering(TrainingEncoder):
    """Hands over the encoded sample once, where the scaler has already needed all of it."""

    training: TrainingEncoder
    kept: list[tuple[Raw, np.ndarray]]

    def encode(self, raw: Raw, cross_folds: np.ndarray) -> np.ndarray:
        if self.kept and self.kept[0][0] is raw:
            return self.kept.pop()[1]
        return self.training.encode(raw, cross_folds)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Remembering, (self.encoder, self.training, [])


def _remember(training: TrainingEncoder, raw: Raw, encoded: np.ndarray) -> TrainingEncoder:
    return _Remembering(training.encoder, training, [(raw, encoded)])


def _partition_range(encoder: Encoder, features: Features, info: RowInfo, pool: Pool) -> Range:
    blocks = features.placed_blocks(block_rows(encoder.width))
    ranges = (column_range(encoder.encode(raw), info.codes[span] >= 0) for span, raw in blocks)
    return reduce(_merge_ranges, ranges)


def _merge_ranges(first: Range, second: Range) -> Range:
    return np.minimum(first[0], second[0]), np.maximum(first[1], second[1])
