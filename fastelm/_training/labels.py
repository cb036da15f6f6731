"""Several labels a row: a two-class model for each, with its own balance and decision.

Flat networks share their encoding, hidden layers and projection, unless that would cost accuracy.
Boosted stages select each node for one label's errors, which leaves nothing to share.
"""

import math
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import cast

import numpy as np

from fastelm._base.errors import ParameterError, named, template_of
from fastelm._base.parameters import MAX_FOLDS, check
from fastelm._base.pool import Pool
from fastelm._fitted.fitted import Fitted, FittedModel
from fastelm._rows.census import (
    class_factors,
    count_labels,
    encode_classes,
    shuffle_rows,
    stratify_labels,
)
from fastelm._rows.partitions import Partitions
from fastelm._rows.splits import (
    check_training_sets,
    collect,
    is_fold_count,
    is_splitter,
    run_splitter,
    weigh_splits,
)
from fastelm._solve.least_squares import TooCoarse
from fastelm._solve.sharing import SharedProblem
from .flat import FlatLearner
from .learner import FitContext, Learner, Options, check_memory
from .objectives import Classification, MultiLabel, Objective
from .prepare import LabelsHaveCopies, prepare
from .rows import StreamedFeed, TrainingRows, pose
from .train import LEARNERS, finish, train


def train_model(
    data: Partitions, objective: Objective, options: Options, pool: Pool, started: float
) -> FittedModel:
    """As `train`, for a y of any kind. Any time limit runs from `started`."""
    learner, deadline = LEARNERS[options.method], started + (options.time_limit or math.inf)
    if not isinstance(objective, MultiLabel):
        return FittedModel((train(data, objective, learner, options, pool, deadline),))
    counts, options = count_labels(data, objective.labels), _split_once(data, options)
    shared, each = _share(data, counts, objective, learner, options, pool), []
    for label, key in enumerate(objective.labels.keys):
        try:
            if shared:
                fitted = shared.fit(label)
            else:
                own = data.with_label(label, objective.dtype)
                now, n_left = time.perf_counter(), objective.labels.width - label
                effort = options.effort[label] if type(options.effort) is tuple else options.effort
                limits = replace(options, effort=effort), pool, now + (deadline - now) / n_left
                fitted = train(own, Classification(), learner, *limits)
        except ValueError as error:
            raise ParameterError(f"In the fit for label {key!r}: {template_of(error)}") from error
        each.append(fitted.changed(_aimed_at_1))
    return FittedModel(tuple(each), objective.labels)


def _share(
    data: Partitions,
    counts: np.ndarray,
    objective: MultiLabel,
    learner: Learner,
    options: Options,
    pool: Pool,
) -> "_SharedNetworks | None":
    if not isinstance(learner, FlatLearner):
        return None
    context, (data, census) = FitContext(options.random_state, pool), stratify_labels(data, counts)
    flat = cast(FlatLearner, learner.suited_to(objective, census))
    factors = class_factors(options.class_weight, objective.classes)
    with suppress(LabelsHaveCopies):
        if flat.suits_all_labels(rows := prepare(data, census, factors, flat, options, context)):
            return _SharedNetworks(rows, counts, objective, flat, options, context)
    return None


def _aimed_at_1(fitted: Fitted) -> Fitted:
    """Make 1 the positive class, even where most rows have the label."""
    return fitted._replace(head=replace(fitted.head, positive=1))


def _split_once(data: Partitions, options: Options) -> Options:
    """Turn a splitter or an iterator into a list of splits, which every label can use."""
    if options.cv is not None and is_fold_count(options.cv):
        check("cv", options.cv)  # now, so that an error doesn't name the first label
    if is_splitter(cv := options.cv):
        groups = collect(data, "groups") if data.grouped else None
        cv = run_splitter(cv, collect(data, "y"), groups)
    return replace(options, cv=list(islice(cv, MAX_FOLDS + 1)) if isinstance(cv, Iterator) else cv)


class _SharedNetworks:
    """Networks that are drawn and projected once, on rows whose targets are all the labels' ±1."""

    def __init__(
        self,
        rows: TrainingRows,
        counts: np.ndarray,
        objective: MultiLabel,
        learner: FlatLearner,
        options: Options,
        context: FitContext,
    ) -> None:
        self._rows, self._counts, self._objective = rows, counts, objective
        self._learner, self._options, self._context = learner, options, context
        context.lap("prepare")
        self._drawn = layers, _, drawn_rows, *_ = learner.draw(rows, options, context)
        context.lap("draw")
        # The factors under which every row counts by its own weight alone.
        self._even = drawn_rows.split_factors(np.ones(len(rows.support)))
        n_bytes = 16 * len(layers) * len(self._even) * (layers[0].n_columns + rows.n_targets) ** 2
        request = f"{len(layers):,} networks that {rows.n_targets:,} labels share"
        check_memory(n_bytes, request, f"{named('n_hidden')} or {named('n_networks')}")
        self._pose(options.dtype)

    def fit(self, label: int) -> Fitted:
        options, drawn, shared = self._options, self._drawn, self._context
        context = FitContext(options.random_state, shared.pool)
        context.timings = {stage: s / len(self._counts) for stage, s in shared.timings.items()}
        context.warnings = [*shared.warnings]
        rows = self._rows_of(label, context.rng)
        used = rows if drawn.rows is self._rows else rows.last_splits(len(drawn.rows.splits))
        betas = self._solve(label, used)
        context.lap("solve")
        candidates = drawn._replace(layers=self._layers, rows=used, betas=betas)
        result = self._learner.select(candidates, self._objective, options, shared.pool)
        context.lap("score")
        return finish(result, rows, self._objective, self._learner, options, context)

    def _rows_of(self, label: int, rng: np.random.Generator) -> TrainingRows:
        """The same sample and folds, with this label's two classes."""
        shared, rows = self._rows, self._rows.by_sign(label)
        if np.count_nonzero(rows.support) < 2:
            raise ParameterError(f"The sample has only one class. Raise {named('max_rows')}.")
        data = shared.data.with_label(label, self._objective.dtype)
        data, census = encode_classes(data, self._objective.classes)
        census = census._replace(n_copies=self._counts[label] - census.counts)
        splits = weigh_splits(data, len(shared.splits), 2)
        if not is_fold_count(self._options.cv):
            check_training_sets(splits, census, "cv")
        stream = shared.stream and StreamedFeed(shuffle_rows(data, census, rng), rows.encoding)
        return rows._replace(splits=splits, stream=stream, data=data, census=census)

    def _pose(self, dtype: str) -> None:
        layers, alphas, rows, *_ = self._drawn
        self._dtype, self._layers = dtype, [layer.astype(dtype) for layer in layers]
        problem = pose(rows.feed(dtype), self._even, rows.n_targets, rows.splits.complement)
        self._problem = SharedProblem(problem, self._layers, alphas, self._context.pool)

    def _solve(self, label: int, rows: TrainingRows) -> list[np.ndarray]:
        """`rows` are the drawn ones, with this label's classes."""
        try:
            if rows.class_factors is not None and np.ptp(rows.class_factors) == 0:
                return self._problem.solve_plain(label)
            feed, factors = rows.feed(self._dtype), rows.split_factors(rows.class_factors)
            least = factors.min(axis=1, keepdims=True)
            extra, whole = (
                pose(feed, own, 0, rows.splits.complement) for own in (factors - least, factors)
            )
            common = least[:, 0] / self._even[:, 0]
            return self._problem.solve_reweighted(label, common, extra, whole)
        except TooCoarse:
            self._pose("float64")
            return self._solve(label, rows)
