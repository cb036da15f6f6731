"""The steps from raw rows to the matrix Z that networks read, and the ways to fit them.

An encoder makes floats, and a scaler makes Z of those. Each `encode_*` function is a method's way
to fit both. It returns the `Encoding` of new rows, and the encoder of training rows.
"""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, Self

import numpy as np

from fastelm._base.fields import Document, Fields, expect
from fastelm._base.onnx_graph import Graph, Value
from fastelm._base.pool import Pool
from fastelm._data.arrays import Features, Raw, block_rows, is_sparse
from fastelm._data.tables import as_features, is_table
from fastelm._rows.census import balanced_weights
from fastelm._rows.cross_folds import NO_SOURCES, Sources
from fastelm._rows.partitions import Partitions, RowInfo
from fastelm._rows.sample import SAMPLE_ROWS, Sample, thin_sample
from .categorical import FLAG_BUDGET
from .coding import Style
from .cross_search import MOST_CROSSES, find_crosses
from .crosses import Cross, CrossedEncoder, TrainingCrossed
from .encoders import ArrayEncoder, Encoder, Origins, TableEncoder, TrainingEncoder, fit_table
from .profile import Profile, Watch, fit_profile, guess_profile
from .scaling import (
    Range,
    Scaler,
    column_range,
    pool_columns,
    range_scaler,
    row_counts,
    two_view_scaler,
)
from .sparse import MAX_DENSE_COLUMNS, WideEncoder, fit_wide
from .target_encoding import LabelledRows, supervise

# Blind nodes weigh all columns alike, and learn a level best from its own flag.
_FLAGS_FIRST = Style(64, 64, prior_rare_rows=0.0)
_PUBLISHED = _FLAGS_FIRST._replace(is_published=True)
# Without labels, only a flag tells a level from others that are as common.
_FLAGS_ALONE = Style(FLAG_BUDGET, FLAG_BUDGET, prior_rare_rows=0.0)
# A selected node cuts one column, and one cut of the log odds does the work of many flags.
_SCORES_FIRST = Style(16, 8, prior_rare_rows=0.5)

_SCALER_ROWS = 16_000  # a thousand for each knot of a column's ranks
_SCALER_CELLS = 1 << 21  # encoded values, whose two views take 32 MB
# Scaling and sorting a value takes about as long as this many operations in BLAS.
CELL_FLOPS = 200

_READERS: dict[str, Callable[[Fields], Encoder]] = {
    "numeric": ArrayEncoder.from_fields,
    "table": TableEncoder.from_fields,
    "wide": WideEncoder.from_fields,
}


@dataclass(frozen=True)
class Encoding:
    """All that a fitted model knows of its input columns."""

    encoder: Encoder
    scaler: Scaler
    profile: Profile

    def with_base(self, base: Encoder) -> Self:
        """`base` must make the same columns as the one that it replaces."""
        profile = replace(self.profile, encoder=base)
        return replace(self, encoder=self.encoder.with_base(base), profile=profile)

    def origins(self) -> Origins:
        """The inputs behind each column of Z. The last, a constant, has none."""
        of_encoded = self.encoder.origins()
        return [*(of_encoded[column] for column in self.scaler.encoded_columns()), ()]

    def encode(
        self, raw: Raw, rows: np.ndarray | None = None, watch: Watch | None = None
    ) -> np.ndarray:
        """The unscaled columns of a block, or of these rows of it. `watch` sees every row."""
        if rows is None and watch is None and (row := self.encoder.read_row(raw)):
            return np.fromiter(row[0], float, len(row[0]))[None]
        encoded, matches = self.encoder.read(raw)
        if watch is not None:
            encoded = np.ascontiguousarray(encoded, np.float64)
            watch.add(encoded, matches)
        return encoded if rows is None else encoded[rows]

    def transform(self, raw: Raw) -> np.ndarray:
        """Z for a block."""
        return self.scaler.scale(self.encoder.encode(raw))

    @property
    def crosses(self) -> tuple[Cross, ...]:
        return self.encoder.crosses if isinstance(self.encoder, CrossedEncoder) else ()

    def to_fields(self) -> Document:
        """Sections of a model file."""
        profile = self.profile.to_fields() if self.profile.is_measured else None
        encoder, scaler = self.encoder.to_fields(), self.scaler.to_fields()
        return {"encoder": encoder, "scaler": scaler, "profile": profile}

    @classmethod
    def from_fields(cls, document: Fields, n_rows: int) -> Self:
        """`n_rows` counts the training rows, for a file that has no profile of them."""
        scaler, fields = Scaler.from_fields(document.section("scaler")), document.section("encoder")
        encoder = base = _READERS[fields.choice("kind", *_READERS)](fields)
        if fields.has("crosses"):
            encoder = CrossedEncoder.from_fields(fields, base)
        expect(encoder.width == scaler.n_scaled, "scaler.linear doesn't fit its encoder")
        if document.has("profile"):
            return cls(encoder, scaler, Profile.from_fields(document.section("profile"), base))
        return cls(encoder, scaler, guess_profile(base, scaler, n_rows))

    def to_onnx(self, graph: Graph) -> Value:
        """Z from the graph's inputs, in double precision: a sharp gate tells close values apart."""
        return self.scaler.to_onnx(graph, self.encoder.to_onnx(graph)[0])


def encode_to_range(
    raw: Raw, sample: Sample, data: Partitions, updatable: bool, pool: Pool
) -> tuple[Encoding, TrainingEncoder]:
    """Use no label, and scale each column to [-1, 1] by its range over all the rows."""
    training = _fit_encoder(LabelledRows(raw, sample, uses_labels=False), _PUBLISHED)
    encoder, encoded = training.encoder, training.encode(raw, sample.cross_folds)
    if sample.complete:
        extent = column_range(encoded)
    else:
        extent = data.reduce(partial(_partition_range, encoder), _merge_ranges, pool)
    training.keep(raw, encoded)
    profile = fit_profile(training, raw, sample, encoded)
    return Encoding(encoder, range_scaler(encoded, extent), profile), training


def encode_in_two_views(
    raw: Raw, sample: Sample, data: Partitions, updatable: bool, pool: Pool
) -> tuple[Encoding, TrainingEncoder]:
    """Show each column both standardised and as a rank."""
    # An update state has all the rows, and those beyond the sample are read as new rows are.
    rows = LabelledRows(raw, sample, sample.complete or not updatable, (data, pool))
    training = _fit_encoder(rows, _FLAGS_FIRST)
    encoded = training.encode(raw, sample.cross_folds)
    if not training.informed:
        training.keep(raw, encoded)
    return _two_views(training, raw, sample, encoded), training


def encode_without_labels(
    raw: Raw, sample: Sample, data: Partitions, updatable: bool, pool: Pool
) -> tuple[Encoding, TrainingEncoder]:
    """Two views too, with as many flags as a table may have."""
    training = _fit_encoder(LabelledRows(raw, sample, uses_labels=False), _FLAGS_ALONE)
    encoded = training.encode(raw, sample.cross_folds)
    training.keep(raw, encoded)
    return _two_views(training, raw, sample, encoded), training


def encode_for_boosting(
    raw: Raw, sample: Sample, data: Partitions, updatable: bool, pool: Pool
) -> tuple[Encoding, TrainingEncoder]:
    """Two views too, with fewer flags, more scores, and crosses. It reads part of the sample."""
    rows = LabelledRows(raw, sample, uses_labels=True, everything=(data, pool))
    training, labels = _fit_encoder(rows, _SCORES_FIRST), rows.labels
    widest = training.encoder.width + MOST_CROSSES * (1 + labels.n_scores)
    if len(sample.codes) > (size := min(SAMPLE_ROWS, _SCALER_CELLS // widest)):
        kept, sample = thin_sample(sample, size)
        raw, labels = as_features(raw).take(kept), supervise(sample, used=True)
    encoded, matches = training.read(raw, sample.cross_folds)
    if found := find_crosses(training.encoder, encoded, matches, labels, sample.constraints):
        crossed = TrainingCrossed(training, found, rows, _SCORES_FIRST.prior_rare_rows)
        if crossed.encoder.crosses:
            training, encoded = crossed, crossed.extend(encoded, matches, sample.cross_folds)
    if len(sample.codes) > _SCALER_ROWS:
        kept, sample = thin_sample(sample, _SCALER_ROWS)
        raw, encoded = as_features(raw).take(kept), encoded[kept]
    return _two_views(training, raw, sample, encoded), training


def _fit_encoder(rows: LabelledRows, style: Style) -> TrainingEncoder:
    if is_table(rows.raw):
        return fit_table(rows, style)
    if is_sparse(rows.raw) and rows.raw.shape[1] > MAX_DENSE_COLUMNS:
        return fit_wide(rows.raw, rows.labels)
    return TrainingEncoder(ArrayEncoder.fit(rows.raw))


def _two_views(
    training: TrainingEncoder, raw: Raw, sample: Sample, encoded: np.ndarray
) -> Encoding:
    is_regression = bool(not sample.codes.any() and sample.targets.any())
    balanced = balanced_weights(sample.codes, sample.weight)
    pools = pool_columns(encoded, row_counts(sample.weight))
    scaler = two_view_scaler(encoded, pools, sample.weight, balanced, is_open=is_regression)
    profile = fit_profile(training, raw, sample, encoded, pools[0].T)
    return Encoding(training.encoder, scaler, profile)


def _partition_range(encoder: Encoder, features: Features, info: RowInfo, pool: Pool) -> Range:
    blocks = features.placed_blocks(block_rows(encoder.width))
    ranges = (column_range(encoder.encode(raw), info.codes[span] >= 0) for span, raw in blocks)
    return reduce(_merge_ranges, ranges)


def _merge_ranges(first: Range, second: Range) -> Range:
    return np.minimum(first[0], second[0]), np.maximum(first[1], second[1])


@dataclass(frozen=True)
class Scale:
    """Makes Z for training rows, each without its own cross fold's labels. Dask sends it around."""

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
            others = np.flatnonzero(versions := self.sources.versions)
            starts = width + (versions[others] - 1) * len(views)
            columns[np.ix_(others, views)] = starts[:, None] + np.arange(len(views))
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
        """finish(Z, its part of `rows`) for each block of these sorted rows, or of a `range`."""

        def part(placed: tuple[slice, Raw]) -> Any:
            span, raw = placed
            own = slice(bisect_left(rows, span.start), bisect_left(rows, span.stop))
            if len(rows[own]) == 0:
                return None
            if len(rows[own]) < span.stop - span.start:
                raw = as_features(raw).take(rows[own] - span.start)
            return finish(self.whole(raw, cross_folds[own]), own)

        size = block_rows(self.scaler.n_scaled)
        flops = min(size, len(rows)) * self.scaler.width * CELL_FLOPS if len(rows) > size else 0
        # Blocks are read so large that about `size` of each one's rows are wanted.
        placed = features.placed_blocks(size * min(4, max(1, features.n_rows // max(1, len(rows)))))
        parts = pool.map(part, placed, flops, ahead=max(2, pool.threads))
        return [each for each in parts if each is not None]
