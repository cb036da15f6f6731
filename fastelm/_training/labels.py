"""Several labels a row: a two-class model for each, with its own balance and decision.

Flat networks share their encoding, hidden layers and projection, unless that would cost accuracy.
Boosted stages select each node for one label's errors, which leaves nothing to share.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice

import numpy as np

from fastelm._base.errors import ParameterError, named, template_of
from fastelm._base.parameters import MAX_FOLDS, check
from fastelm._base.pool import Pool
from fastelm._fitted.fitted import Fitted, FittedLabels
from fastelm._rows.classes import Census, encode_classes, shuffle_rows
from fastelm._rows.partitions import Partitions
from fastelm._rows.splits import (
    check_training_sets,
    collect,
    is_fold_count,
    is_splitter,
    run_splitter,
    weigh_splits,
)
from fastelm._rows.target_census import count_labels, stratify_labels
from fastelm._rows.targets import Targets
from fastelm._solve.least_squares import TooCoarse
from fastelm._solve.sharing import SharedProblem
from .budget import check_bytes
from .candidates import Candidates, Drawn
from .loss import SquaredLoss, pose
from .method import Flat, Options, Run
from .resident import LabelsHaveCopies, prepare
from .rows import StreamedFeed, TrainingRows
from .train import Setting, decide, finish, train


def train_labels(
    data: Partitions, labels: Targets, dtype: np.dtype, options: Options, pool: Pool
) -> FittedLabels:
    """Each label's classes are 0 and 1, of type `dtype`."""
    counts, options = count_labels(data, labels), _split_once(data, options)

    def alone(label: int) -> Fitted:
        return train(data.with_label(label, dtype), options, pool)

    fit_label: Callable[[int], Fitted] = alone
    if isinstance(flat := options.method.learn, Flat):
        run = Run(options.random_state, pool)
        with suppress(LabelsHaveCopies):
            rows, _ = prepare(*stratify_labels(data, counts), options, run)
            if flat.suits_all(rows):
                classes = np.arange(2).astype(dtype)
                fit_label = _Together(rows, counts, classes, flat, options, run).fit
            del rows
    each = []
    for label, key in enumerate(labels.keys):
        try:
            fitted = fit_label(label)
        except ValueError as error:
            raise ParameterError(f"In the fit for label {key!r}: {template_of(error)}") from error
        each.append(_aimed_at_1(fitted))
    return FittedLabels(labels, tuple(each))


def _aimed_at_1(fitted: Fitted) -> Fitted:
    """Make 1 the positive class, even where most rows have the label."""
    successor = fitted.successor and _aimed_at_1(fitted.successor)
    return fitted._replace(decision=replace(fitted.decision, positive=1), successor=successor)


def _split_once(data: Partitions, options: Options) -> Options:
    """Turn a splitter or an iterator into a list of splits, which every label can use."""
    if options.cv is not None and is_fold_count(options.cv):
        check("cv", options.cv)  # now, so that an error doesn't name the first label
    if is_splitter(cv := options.cv):
        groups = collect(data, "groups") if data.grouped else None
        cv = run_splitter(cv, collect(data, "y"), groups)
    return replace(options, cv=list(islice(cv, MAX_FOLDS + 1)) if isinstance(cv, Iterator) else cv)


class _Together:
    """Draws the networks once, on rows that have all the labels as targets of ±1."""

    def __init__(
        self,
        rows: TrainingRows,
        counts: np.ndarray,
        classes: np.ndarray,
        flat: Flat,
        options: Options,
        run: Run,
    ) -> None:
        self._counts, self._classes, self._flat, self._options = counts, classes, flat, options
        self._loss = options.method.loss(options.class_weight, classes)
        self._rows, self._run = rows, run
        run.lap("prepare")
        self._drawn = flat.draw(self._rows, self._loss, options, run)
        run.lap("draw")
        self._solver = _Solver(self._drawn, self._loss, options.dtype, run.pool)

    def fit(self, label: int) -> Fitted:
        options, drawn = self._options, self._drawn
        run = Run(options.random_state, self._run.pool)
        run.timings = {stage: s / len(self._counts) for stage, s in self._run.timings.items()}
        run.warnings = [*self._run.warnings]
        rows, census = self._of_label(label, run)
        used = rows if drawn.rows is self._rows else rows.last_splits(len(drawn.rows.splits))
        candidates = self._solver.solve(label, used)
        run.lap("solve")
        learnt = self._flat.choose(candidates, options, run)
        run.lap("score")
        return finish(learnt, Setting(rows, census, self._loss, options, run), decide)

    def _of_label(self, label: int, run: Run) -> tuple[TrainingRows, Census]:
        """The same sample and folds, with this label's two classes."""
        shared, rows = self._rows, self._rows.by_sign(label)
        if np.count_nonzero(rows.support) < 2:
            raise ParameterError(f"The sample has only one class. Raise {named('max_rows')}.")
        data = shared.data.with_label(label, self._classes.dtype)
        data, census = encode_classes(data, self._classes)
        census = census._replace(n_copies=self._counts[label] - census.counts)
        splits = weigh_splits(data, len(shared.splits), 2)
        if not is_fold_count(self._options.cv):
            check_training_sets(splits, census, "cv")
        stream = shared.stream and StreamedFeed(shuffle_rows(data, census, run.rng), rows.encoding)
        return rows._replace(splits=splits, stream=stream, data=data), census


class _Solver:
    """Solves the shared networks for each label, from one projection of all the rows."""

    def __init__(self, drawn: Drawn, loss: SquaredLoss, dtype: str, pool: Pool) -> None:
        self._drawn, self._loss, self._pool = drawn, loss, pool
        rows, n_networks = drawn.rows, len(drawn.layers)
        # The factors under which every row counts by its own weight alone.
        self._even = SquaredLoss({}, np.arange(len(rows.support))).factors(rows.splits)
        n_bytes = (
            16 * n_networks * len(self._even) * (drawn.layers[0].n_columns + rows.n_targets) ** 2
        )
        request = f"{n_networks:,} networks that {rows.n_targets:,} labels share"
        check_bytes(n_bytes, request, f"{named('n_hidden')} or {named('n_networks')}")
        self._start(dtype)

    def _start(self, dtype: str) -> None:
        layers, alphas, rows, _ = self._drawn
        self._dtype, self._layers = dtype, [layer.astype(dtype) for layer in layers]
        problem = pose(rows.feed(dtype), self._even, rows.n_targets, rows.splits.complement)
        self._shared = SharedProblem(problem, self._layers, alphas, self._pool)

    def solve(self, label: int, rows: TrainingRows) -> Candidates:
        """`rows` are the drawn ones, with this label's classes."""
        try:
            betas = self._betas(label, rows)
        except TooCoarse:
            self._start("float64")
            return self.solve(label, rows)
        _, alphas, _, barred = self._drawn
        return Candidates(self._layers, alphas, rows, barred, betas, self._dtype)

    def _betas(self, label: int, rows: TrainingRows) -> list[np.ndarray]:
        if self._loss.class_factors is not None and np.ptp(self._loss.class_factors) == 0:
            return self._shared.solve_plain(label)
        feed, factors = rows.feed(self._dtype), self._loss.factors(rows.splits)
        least = factors.min(axis=1, keepdims=True)
        extra, whole = (
            pose(feed, own, 0, rows.splits.complement) for own in (factors - least, factors)
        )
        return self._shared.solve_reweighted(label, least[:, 0] / self._even[:, 0], extra, whole)
