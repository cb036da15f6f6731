"""The ensemble ELM selected by stratified cross-validation, and the paper's two baselines."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fastelm._base.pool import Pool
from fastelm._columns.encoders import TrainingEncoder
from fastelm._columns.encoding import Encoding, encode_to_range
from fastelm._data.arrays import Raw
from fastelm._fitted.layer import Layer
from fastelm._fitted.metrics import geometric_mean, recalls_of_folds
from fastelm._rows.census import Census
from fastelm._rows.partitions import Partitions
from fastelm._rows.sample import Sample
from fastelm._solve.problem import Summary
from fastelm.kernels.confusion import count_hits
from .flat import Candidates, FlatLearner, Scores, check_size
from .learner import FitContext, Learner, Options
from .objectives import Objective
from .rows import FitResult, ScaledBlock, TrainingRows

_RIDGES = 1e-6, 1e-4, 1e-2  # for a regressor that runs wild without one
_WORST_R2 = -0.25  # a network that has learnt nothing, but does no harm, scores a little below 0
_TAIL_ROWS, _MOST_GROWTH = 5, 4
_STEPS = 2.0 ** np.arange(-5, 5)  # past the end of a column, whose range is -1 to 1
# A prediction may stray from its trend by this part of the trend, plus these standard deviations.
_BEND, _STRAY = 0.5, 0.5


@dataclass(frozen=True)
class Published(FlatLearner):
    """ "stratified" is the paper's method, "kfold" has plain folds, and "elm" one network."""

    n_folds, is_plain = 10, True
    most_kept_outputs = sys.maxsize

    @property
    def presets(self) -> Mapping[str, Any]:
        n_networks = 1 if self.name == "elm" else 11
        return dict(n_hidden=50, n_networks=n_networks, alpha=0, combine="best")

    @property
    def stratifies(self) -> bool:
        return self.name != "kfold"

    def encode(
        self, raw: Raw, sample: Sample, data: Partitions, updatable: bool, pool: Pool
    ) -> tuple[Encoding, TrainingEncoder]:
        return encode_to_range(raw, sample, data, updatable, pool)

    def draw(self, rows: TrainingRows, options: Options, context: FitContext) -> Candidates:
        """The first network and its challengers: W from U(-1, 1), and b from U(0, 1).

        `learn` then solves β = H⁺T without each fold, and once more on all the rows.
        """
        n_networks, n_hidden = options.n_networks, options.n_hidden
        assert n_networks and n_hidden
        check_size(rows, n_networks, n_hidden, len(options.alpha), options.updatable)
        layers = []
        for _ in range(n_networks):
            weights = context.rng.random((n_hidden, rows.encoding.scaler.width))
            weights[:, :-1] = 2 * weights[:, :-1] - 1
            layers.append(Layer(weights, options.node_activation, intercept=False))
        return Candidates(layers, options.alpha, rows)

    def score(self, candidates: Candidates, objective: Objective, pool: Pool) -> Scores:
        """A network's score is its mean G-mean on the folds that it didn't see.

        With combine="best", a challenger replaces the incumbent only if it scores strictly higher.
        """
        layers, _, rows, _, betas = candidates
        feed = rows.feed(layers[0].weights.dtype.name)
        pool.progress.start("scoring", feed.n_rows * len(layers))
        hits = feed.reduce(partial(_Hits, layers, betas, len(rows.support)), pool).entries
        each, recalls = recalls_of_folds(np.array(hits)[:, :-1], rows.splits.valid_weight)
        gmeans = geometric_mean(recalls).mean(axis=1)
        # One class that no candidate ever finds makes every G-mean 0. Mean recall still ranks them.
        merit = gmeans if gmeans.any() else recalls.mean(axis=(1, 3))
        return Scores(geometric_mean(each), gmeans, merit)

    def suited_to(self, objective: Objective, census: Census) -> Learner:
        return self if objective.has_classes else PublishedRegressor(self.name)


class _Hits(Summary):
    """entries[network][split, alpha, class] is the weight of that class's right answers."""

    def __init__(self, layers: list[Layer], betas: Sequence[np.ndarray], n_classes: int) -> None:
        self.layers = layers
        self.betas = [own.reshape(len(own), -1, own.shape[-1]) for own in betas]
        self.entries = [np.zeros((*own.shape[:2], n_classes)) for own in betas]

    def add(self, block: ScaledBlock, pool: Pool) -> None:
        subsets = block.validation_subsets(len(self.betas[0]) - 1)

        def count(network: int, span: slice) -> None:
            """Score subset k by split k's weights."""
            bounds = subsets.bounds[span.start : span.stop + 1]
            rows, bounds = subsets.rows[bounds[0] : bounds[-1]], bounds - bounds[0]
            outputs = self.layers[network].outputs(block.Z, rows, bounds, self.betas[network][span])
            hits = self.entries[network][span]
            count_hits(outputs, bounds, block.codes[rows], block.weight[rows], hits)

        self.run_tasks(count, subsets, self.layers[0].row_flops + 2 * self.betas[0][0].size, pool)


class PublishedRegressor(Published):
    """The paper has no regression. This selects by R², and guards against wild predictions.

    On few columns the hidden nodes are nearly collinear, so the Moore-Penrose weights are huge.
    They cancel where rows are dense, but not in a column's thin tail.
    """

    score = FlatLearner.score

    def draw(self, rows: TrainingRows, options: Options, context: FitContext) -> Candidates:
        """With an intercept, so that a constant added to y changes nothing else."""
        drawn = super().draw(rows, options, context)
        return drawn._replace(layers=[replace(own, intercept=True) for own in drawn.layers])

    def learn(
        self, rows: TrainingRows, objective: Objective, options: Options, context: FitContext
    ) -> FitResult:
        result = super().learn(rows, objective, options, context)
        if options.alpha != (0,):
            return result
        if _is_wild(result):
            context.warnings.append(
                "Without a ridge, the network would predict wildly between or beyond these rows, "
                "so it was given one. report.alphas has its strength."
            )
            result = super().learn(rows, objective, replace(options, alpha=_RIDGES), context)
        return _with_limits(result)


def _is_wild(result: FitResult) -> bool:
    """The folds may miss it, since it takes just one new row past a column's extreme.

    So each extreme row is moved on to about where the next record
    will be. The change in its prediction, less the targets' range, counts as one row's error.
    """
    Z, targets = result.rows.sample.Z, result.rows.sample.targets
    columns, inner = np.arange(Z.shape[1]), min(_TAIL_ROWS, len(Z) - 1)
    ordered, errors = np.sort(Z.T), 0.0
    middle = ordered[:, len(Z) // 2]
    for rows, end, near in (Z.argmin(axis=0), 0, inner), (Z.argmax(axis=0), -1, -1 - inner):
        extreme = Z[rows].astype(np.float64)
        moved = extreme.copy()
        moved[columns, columns] += _next_step(ordered[:, end], ordered[:, near], middle)
        change = result.ensemble.outputs(moved) - result.ensemble.outputs(extreme)
        errors += np.square((np.abs(change) - np.ptp(targets, axis=0)).clip(0)).mean(axis=1).sum()
    return bool(result.records[result.best].selection_score - errors / len(Z) < _WORST_R2)


def _with_limits(result: FitResult) -> FitResult:
    """Clip each column of new rows, past its range, where the network starts to leave its trend."""
    encoding, Z = result.rows.encoding, result.rows.sample.Z
    linear, columns = encoding.scaler.linear.copy(), np.arange(encoding.scaler.n_scaled)

    def outputs(rows: np.ndarray, value: float) -> np.ndarray:
        rows[columns, columns] = value
        return result.ensemble.outputs(rows)

    for side, limits in zip((-1, 1), linear[2:], strict=True):
        extreme = Z[(side * Z[:, columns]).argmax(axis=0)].astype(np.float64)
        at_end = outputs(extreme, side)
        slope, reach = (at_end - outputs(extreme, 0)), 0.0
        for step in _STEPS:
            stray = np.abs(outputs(extreme, side * (1 + step)) - at_end - slope * step)
            is_wild = (stray > _BEND * np.abs(slope) * step + _STRAY).any(axis=1)
            limits[is_wild] = side * np.minimum(np.abs(limits[is_wild]), 1 + reach)
            reach = step
    encoding = replace(encoding, scaler=replace(encoding.scaler, linear=linear))
    return result._replace(rows=result.rows._replace(encoding=encoding))


def _next_step(end: np.ndarray, near: np.ndarray, middle: np.ndarray) -> np.ndarray:
    """From `near` to `end` again, grown as their distances from the middle did."""
    growth = np.abs(end - middle) / np.maximum(np.abs(near - middle), 1e-300)
    return (end - near) * np.minimum(growth, _MOST_GROWTH)
