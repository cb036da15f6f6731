"""From the caller's rows to what the networks train on: classes, folds, encoding and scaling."""

from dataclasses import dataclass

import numpy as np

from fastelm._engine.classes import (
    Census,
    encode_classes,
    find_classes,
    require_two_classes,
    shuffle_rows,
)
from fastelm._engine.dataset import Dataset
from fastelm._engine.pilot_rows import reserve_pilots
from fastelm._engine.rows import (
    BlockReader,
    Layout,
    ResidentRows,
    Rows,
    StreamedRows,
    balanced_weights,
    class_factors,
)
from fastelm._engine.sample import Sample, cross_fitting_folds, draw_sample, sort_rows
from fastelm._engine.scaling import (
    Scaler,
    column_range,
    range_scaler,
    streamed_range,
    two_view_scaler,
)
from fastelm._engine.splits import Splits, assign_splits, weigh_rows
from fastelm._features import Encoder, fit_encoder
from fastelm._options import Options
from fastelm._runtime.pool import Pool


@dataclass(frozen=True)
class Prepared:
    data: Dataset
    census: Census
    class_factors: np.ndarray | None
    splits: Splits  # of the rows that the networks train on
    streams: bool  # whether those are all the rows, and too many to hold; else the sample
    sample: Sample
    encoder: Encoder
    scaler: Scaler
    Z: np.ndarray  # the sample, scaled
    order: np.ndarray  # see `sort_rows`, for this and the next
    support: np.ndarray
    pilot_rows: np.ndarray | None  # in that order
    pilot_splits: int  # the caller's first splits, which `splits` leaves out

    def sample_rows(self, dtype: str) -> ResidentRows:
        layout, sample = Layout.of(self.splits, self.class_factors), self.sample
        Z = self.Z.astype(dtype, copy=False)
        return ResidentRows(layout.block(Z, sample.codes, sample.weight, sample.folds), layout)

    def training_rows(self, sample: ResidentRows) -> Rows:
        reader = BlockReader(self.encoder, self.scaler, sample.layout, sample.dtype)
        return StreamedRows(self.data, reader) if self.streams else sample


def prepare(data: Dataset, options: Options, rng: np.random.Generator, pool: Pool) -> Prepared:
    preset = options.preset
    classes = find_classes(data)
    require_two_classes(classes)
    factors = class_factors(options.class_weight, classes)
    data, census = encode_classes(data, classes)
    data = shuffle_rows(data, census, rng)
    data, splits = assign_splits(data, census, options.cv, preset, rng)

    raw, sample = draw_sample(data, census, pool)
    streams = not sample.complete and not preset.balanced

    # Label-informed columns are safe only for the sample, whose values are cross-fitted.
    supervised = preset.balanced and (sample.complete or not options.updatable)
    folds = cross_fitting_folds(sample)
    encoder, encoded = fit_encoder(raw, sample.codes, sample.weight, folds, supervised=supervised)
    if preset.balanced:
        balanced = balanced_weights(sample.codes, sample.weight)
        scaler = two_view_scaler(encoded, sample.weight, balanced)
    else:
        extent = streamed_range(data, encoder, pool) if streams else column_range(encoded)
        scaler = range_scaler(encoded, extent)
    Z = scaler.scale(encoded)
    order, support = sort_rows(Z, sample.codes)

    pilot, pilot_splits = None, 0
    if preset.balanced:
        sample, pilot_splits, pilot = reserve_pilots(sample, len(splits), support)
        n_splits = len(splits) - pilot_splits
        splits = weigh_rows(sample.codes, sample.weight, sample.folds, n_splits, len(classes))
    return Prepared(
        data=data,
        census=census,
        class_factors=factors,
        splits=splits,
        streams=streams,
        sample=sample,
        encoder=encoder,
        scaler=scaler,
        Z=Z,
        order=order,
        support=support,
        pilot_rows=None if pilot is None else order[pilot[order]],
        pilot_splits=pilot_splits,
    )
