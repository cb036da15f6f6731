"""Prepare the rows that a fit holds in memory: a sample, encoded and scaled."""

from functools import partial

import numpy as np

from fastelm._base import labels
from fastelm._base.errors import ParameterError, named
from fastelm._base.pool import Pool
from fastelm._columns.encoding import Encoding, Scale
from fastelm._columns.sparse import MAX_DENSE_COLUMNS
from fastelm._data.arrays import Features, Raw, is_sparse
from fastelm._data.constraints import Constraints, constrained_code
from fastelm._data.row_identity import row_hashes
from fastelm._data.tables import Table, as_features, is_table, list_names
from fastelm._data.words import find_text
from fastelm._rows.census import Census, shuffle_rows
from fastelm._rows.cross_folds import NO_SOURCES, assign_cross_folds
from fastelm._rows.duplicates import Repeats, find_copies, find_repeats, merge_copies
from fastelm._rows.partitions import Partitions, RowInfo
from fastelm._rows.sample import SAMPLE_ROWS, Sample, draw_sample, take_sample, thin_sample
from fastelm._rows.splits import Splits, is_fold_count
from fastelm._rows.time import find_clock, group_by_period
from .learner import FitContext, Learner, Options
from .rows import ScaledBlock, StreamedFeed, TrainingRows, sort_rows
from .ties import find_ties

_PROBE_ROWS = 8_192
_NOTABLE_SHARE = 0.25  # of a class, whose loss as copies is worth a warning
_LEAST_CLASS_ROWS = 10  # of `max_rows`, for each class: two for each of five folds


class LabelsHaveCopies(Exception):
    """Which rows are copies differs by label, so those labels can't share their rows."""


def prepare(
    given: Partitions,
    census: Census,
    class_factors: np.ndarray | None,
    learner: Learner,
    options: Options,
    context: FitContext,
) -> TrainingRows:
    """Deal the rows into folds, draw the sample, and learn from it how to encode and scale."""
    _check_max_rows(options.max_rows, census)
    learner.check_room(given, census, options)
    pool, is_free = context.pool, is_fold_count(options.cv) and not given.grouped
    first_size = options.max_rows or learner.sample_rows(census, _least_width(given))
    first_size = min(SAMPLE_ROWS, first_size)

    def deal(data: Partitions) -> tuple[Partitions, Splits, Raw, Sample, Repeats | None]:
        data, sources = shuffle_rows(data, census, context.rng), NO_SOURCES
        data, splits = learner.split(data, census, options, context.rng)
        if not learner.is_plain:
            data, sources = assign_cross_folds(data, census, splits, options.cv)
        raw, sample = draw_sample(data, census, first_size, pool)
        # Words are scored by labels, which an updatable fit uses only if it has sampled every row.
        is_unscored = options.updatable and not sample.complete and not options.text
        sample = sample._replace(
            sources=sources, text=find_text(raw, [] if is_unscored else options.text)
        )
        return data, splits, raw, sample, find_repeats(raw, sample)

    # The sample may show copies of rows, or a clock. Either calls for other folds.
    data, splits, raw, sample, repeats = deal(given)
    if (copies := find_copies(raw, sample, repeats, census)) and is_free and not learner.is_plain:
        if census.n_targets and not census.is_regression:
            raise LabelsHaveCopies
        data, census = merge_copies(given, census, copies, pool)
        context.warnings += _merge_warnings(census)
        context.rng = np.random.default_rng(options.random_state)  # as for the distinct rows
        data, splits, raw, sample, repeats = deal(data)
    elif copies:
        context.warnings.append(
            f"Rows{census.of_class(copies.codes)} have copies on both sides of a fold. Unless new "
            "rows will repeat them too, the selection scores, and all that rests on them, flatter "
            "the model. Drop the copies, or put each row in one group with its copies."
        )
    if clock := None if learner.is_plain else find_clock(raw, sample):
        n_folds = len(splits) if len(splits) > 1 else round(1 / splits.valid_share)
        if is_free and (grouped := group_by_period(data, census, clock, sample, n_folds, pool)):
            data, splits, raw, sample, repeats = deal(grouped)
        sample = sample._replace(clock=clock.name)

    sample = sample._replace(constraints=(constraints := _constraints(raw, census, options)))
    encoding, encoder = learner.encode(raw, sample, data, options.updatable, pool)
    sources = sample.sources
    context.warnings += _check_constrained(constraints, encoding) if constraints else []
    ties = find_ties(raw, sample.codes, repeats, encoding.profile.encoder)

    probe = None
    if encoder.informed and len(sources.chosen) > 1:
        kept, thinned = thin_sample(sample, _PROBE_ROWS)
        probe = as_features(raw).take(kept), thinned
    # Only now is it known how wide a row is, and so how many fit in memory.
    size = options.max_rows or learner.sample_rows(census, encoding.scaler.width)
    scale = Scale(encoder, encoding.scaler, learner.sample_dtype, sources)
    if size != first_size and census.counts.sum() > min(size, first_size):
        del raw
        ids = ties.ids if ties else None
        parts, sample = take_sample(data, census, size, partial(_read, scale, ids), pool)
        Z = np.concatenate([block for blocks, _ in parts for block in blocks])
        ties = ties and ties._replace(sample_keys=np.concatenate([keys for _, keys in parts]))
        del parts
    elif learner.sample_dtype == "float64":
        Z = scale.whole(raw, sample.cross_folds)
    else:  # a narrower type is to save memory, so the sample is never all in float64
        every = np.arange(len(sample.codes))
        Z = np.concatenate(scale.blocks(as_features(raw), every, sample.cross_folds, pool))
    block = ScaledBlock(Z, sample.codes, sample.weight, sample.folds, sample.targets)
    order, block = sort_rows(block), block._replace(Z=Z[:, : encoding.scaler.width])
    stream = None if sample.complete else StreamedFeed(data, encoding)
    versions = Z, scale.split_columns(len(splits)), probe
    every_row = data, census, class_factors
    return TrainingRows(
        block,
        *order,
        encoding,
        splits,
        stream,
        scale,
        ties,
        *every_row,
        *versions,
        sample.exposure,
        constraints,
        sample.groups if given.grouped else None,
    )


def _constraints(raw: Raw, census: Census, options: Options) -> Constraints | None:
    if not options.is_constrained:
        return None
    if is_sparse(raw) and raw.shape[1] > MAX_DENSE_COLUMNS:
        problem = f"Sparse input of over {MAX_DENSE_COLUMNS} columns is summarised"
        raise ParameterError(f"{problem}, so its columns can't be constrained. Make X dense.")
    columns = Table(raw).names if is_table(raw) else range(raw.shape[1])
    found = Constraints.of(columns, options.monotone_constraints, options.interaction_constraints)
    if found.signs.any() and len(census.classes) > 2:
        raise ParameterError(
            f"{named('monotone_constraints')} needs two classes, and y has {len(census.classes)}. "
            "Their probabilities add up to 1, so they can't all move one way."
        )
    if (code := options.constrained_code) is None:
        code = constrained_code(census.classes, census.counts + census.n_copies)
    return found._replace(code=code)


def _check_constrained(constraints: Constraints, encoding: Encoding) -> list[str]:
    """Returns any warning."""
    for name, position, coding, _ in encoding.encoder.inputs:
        kind = coding.describe().kind
        if constraints.signs[position] and kind not in ("number", "duration", "empty"):
            raise ParameterError(
                f"{named('monotone_constraints')} names {name!r}, which is read as {kind!r} and "
                "not as numbers. Convert it to numbers that are in the right order."
            )
    left_out = encoding.encoder.base.left_out
    unused = list_names([own for own in constraints.unused if own not in left_out])
    message = f"The model doesn't use {unused}, which no interaction constraint lists."
    return [message] if unused else []


def _read(
    scale: Scale,
    ids: tuple[str, ...] | None,
    features: Features,
    info: RowInfo,
    rows: np.ndarray,
    pool: Pool,
) -> tuple[list[np.ndarray], np.ndarray | None]:
    """With the rows' hashes, less the columns `ids`, unless that is None."""
    keys = None if ids is None else row_hashes(features, rows, ids)
    return scale.blocks(features, rows, info.cross_folds_of(rows), pool), keys


def _merge_warnings(merged: Census) -> list[str]:
    """There is no warning if the classes keep their shares, as a regressor's single one does."""
    given = merged.counts + merged.n_copies
    lost = merged.n_copies / given
    if lost.max() < _NOTABLE_SHARE or np.ptp(lost) == 0:
        return []
    code = lost.argmax()
    return [
        f"Class {labels.show(merged.classes[[code]])} looks repeated or oversampled: its "
        f"{given[code]:,} rows are copies of {merged.counts[code]:,}. The probabilities count them "
        "all. If they were added for balance, drop them: the fit needs none."
    ]


def _least_width(data: Partitions) -> int:
    """Of Z, before the encoding is known: each column gets two views, unless it is summarised."""
    n_columns, sparse = data.columns()
    return 1 if sparse and n_columns > MAX_DENSE_COLUMNS else 2 * n_columns + 1


def _check_max_rows(max_rows: int | None, census: Census) -> None:
    least = int(np.minimum(census.counts, _LEAST_CLASS_ROWS).sum())
    if max_rows is not None and max_rows < least:
        who = "this fit needs" if census.n_targets else f"{len(census.classes):,} classes need"
        raise ParameterError(
            f"{named('max_rows')} is {max_rows:,}, but {who} at least {least:,} rows. Raise it."
        )
