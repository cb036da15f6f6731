"""Flat networks: draw hidden layers, solve for their output weights, score them and select.

A candidate is a network with one ridge strength. Each is solved without each fold, and once more
on all the rows. The published methods and "balanced" differ in how they draw and score.
"""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

import numpy as np

from fastelm._base.errors import ParameterError, named
from fastelm._base.pool import Pool
from fastelm._fitted.layer import Layer
from fastelm._fitted.networks import DenseNetwork, Ensemble, combine_outputs
from fastelm._rows.sample import thinned_rows
from fastelm._rows.splits import sides
from fastelm._solve.least_squares import Alphas, TooCoarse, solve_networks
from fastelm._solve.problem import Problem, ResidentFeed, Subsets
from .learner import FitContext, Learner, Options, check_memory
from .objectives import Objective
from .rows import FitResult, NetworkRecord, TrainingRows, pose
from .stacking import OutOfFold, StackSettings
from .threshold import row_spans

TIE_DIGITS = 12  # equal scores mustn't be told apart by their rounding errors
_FEWEST_KEPT = 4  # rows of each class, to which the networks' shares may be fitted
_LAPACK_MAX_INDEX = 2**31 - 1


class LinearLayer(Layer):
    """Marks a layer whose nodes stay in the straight part of their activation."""


class Candidates(NamedTuple):
    layers: list[Layer]
    alphas: Alphas
    rows: TrainingRows  # to solve and score them on
    barred: np.ndarray | None = None  # those that can't be chosen, as (networks, alphas)
    betas: Sequence[np.ndarray] = ()  # once they are solved, as `solve_networks` gives them

    @property
    def is_linear(self) -> np.ndarray:
        return np.array([isinstance(layer, LinearLayer) for layer in self.layers])

    @property
    def Z(self) -> np.ndarray:
        """The sample, in the layers' precision."""
        return np.ascontiguousarray(self.rows.sample.Z, self.layers[0].weights.dtype)


class Scores(NamedTuple):
    folds: np.ndarray  # (networks, splits, alphas)
    selection: np.ndarray  # (networks, alphas)
    merit: np.ndarray  # likewise, what ranks the candidates
    # If they were kept, each network's out-of-fold outputs at its best alpha, (rows, outputs).
    outputs: tuple[np.ndarray, ...] = ()
    kept: np.ndarray | slice = slice(None)  # the scored rows that those are for


@dataclass(frozen=True)
class FlatLearner(Learner):
    stacking: StackSettings = field(default_factory=StackSettings, kw_only=True)
    most_kept_outputs: ClassVar[int] = 1_200_000  # to which the networks' shares are fitted

    def learn(
        self, rows: TrainingRows, objective: Objective, options: Options, context: FitContext
    ) -> FitResult:
        candidates = self.draw(rows, options, context)
        context.lap("draw")
        candidates = solve(candidates, options.dtype, context.pool)
        context.lap("solve")
        result = self.select(candidates, objective, options, context.pool)
        context.lap("score")
        return result

    @abstractmethod
    def draw(self, rows: TrainingRows, options: Options, context: FitContext) -> Candidates: ...

    def suits_all_labels(self, rows: TrainingRows) -> bool:
        """Whether one draw suits all the labels that are these rows' targets."""
        return True

    def score(self, candidates: Candidates, objective: Objective, pool: Pool) -> Scores:
        """By the objective's measure of all the sample's out-of-fold outputs."""
        (layers, _, rows, barred, betas), Z = candidates, candidates.Z
        subsets, (n_subsets, n_alphas, n_outputs, _) = rows.scored_subsets(), betas[0].shape
        scorer, room = objective.scorer(rows, subsets), self.most_kept_outputs
        kept = _kept_rows(rows.sample.codes[subsets.rows], room // (len(layers) * n_outputs))

        def score_some(network: int, alphas: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            own = betas[network][:, alphas].reshape(n_subsets, -1, layers[network].n_columns)
            outputs = layers[network].outputs(Z, *subsets, own)
            outputs = outputs.reshape(len(outputs), -1, n_outputs)
            folds, selection = scorer(outputs)
            # A view, even of no rows, would keep all the outputs in memory.
            return folds.T, selection, outputs[kept].swapaxes(0, 1).copy()

        def score(network: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            spans = row_spans(n_alphas, len(subsets.rows) * n_outputs)
            each = [score_some(network, alphas) for alphas in spans]
            folds, selection, outputs = map(np.concatenate, zip(*each, strict=True))
            if barred is not None:
                selection[barred[network]] = -1
            return folds.T, selection, outputs[selection.round(TIE_DIGITS).argmax()].copy()

        flops = len(subsets.rows) * layers[0].row_flops
        folds, merit, outputs = zip(*pool.map(score, range(len(layers)), flops), strict=True)
        outputs = outputs if outputs[0].size else ()
        return Scores(np.array(folds), np.array(merit), np.array(merit), outputs, kept)

    def select(
        self, candidates: Candidates, objective: Objective, options: Options, pool: Pool
    ) -> FitResult:
        """Choose each network's ridge strength and share. A tie goes to the earliest."""
        layers, alphas, rows, _, betas = candidates
        scores, subsets = self.score(candidates, objective, pool), rows.scored_subsets()
        merit, vote = scores.merit.round(TIE_DIGITS), options.combine == "vote"
        choices, merit = merit.argmax(axis=1), merit.max(axis=1)
        shares = _shares(merit, options.combine, rows.support.min(), self.stacking)
        if options.combine == "weighted" and scores.outputs:
            outputs = OutOfFold(np.array(scores.outputs), rows, subsets.rows[scores.kept])
            shares = objective.stack(outputs, shares, candidates.is_linear, self.stacking)
        used = np.flatnonzero(shares).tolist()
        kept = [(layers[n], betas[n][:, choices[n]] * shares[n]) for n in used]
        if scores.outputs and len(scores.outputs[0]) == len(subsets.rows):
            held_out = combine_outputs((scores.outputs[n] * shares[n] for n in used), vote)
        else:
            held_out = _out_of_fold(kept, candidates.Z, subsets, vote, pool)

        def of_split(split: int) -> Ensemble:
            networks = tuple(
                DenseNetwork(layer, own[split].astype(layer.weights.dtype)) for layer, own in kept
            )
            return Ensemble(networks, held_out.shape[1], vote)

        records = [
            NetworkRecord(len(layer.weights), alphas[at], share, folds[:, at], selection.max())
            for layer, at, share, folds, selection in zip(
                layers, choices, shares, scores.folds, scores.selection, strict=True
            )
        ]
        best = int(merit.argmax())
        return FitResult(of_split(-1), of_split, rows, subsets.rows, held_out, records, best)


def check_size(
    rows: TrainingRows, n_networks: int, n_hidden: int, n_alphas: int, updatable: bool
) -> None:
    """Refuse networks that are too large for the memory, or for LAPACK."""
    n_splits, n_classes = rows.splits.valid_weight.shape
    (n_rows, width), n_outputs = rows.sample.Z.shape, rows.n_outputs
    gram = (n_hidden + n_outputs) ** 2
    doubles = (
        2 * (n_splits + 2) * gram
        + 2 * n_networks * n_hidden * (width + (n_splits + 1) * n_alphas * n_outputs)
        + n_rows * (2 * width + (6 + n_alphas) * max(n_classes, n_outputs))
        + (3 * n_networks * n_classes * gram if updatable else 0)
    )
    request = (
        f"{n_networks:,} networks of {n_hidden:,} nodes, with {n_splits:,} folds, {width - 1:,} "
        f"inputs and {rows.census.describe_outputs()},"
    )
    nodes, networks, folds = map(named, ("n_hidden", "n_networks", "cv"))
    check_memory(8 * doubles, request, f"{nodes}, {networks} or {folds}")
    if max(n_hidden, 512) * width > _LAPACK_MAX_INDEX:
        raise ParameterError(f"{request} are too large for 32-bit LAPACK. Lower {nodes}.")


def solve(candidates: Candidates, dtype: str, pool: Pool) -> Candidates:
    """Solve in `dtype`, or in float64 if that is too coarse."""
    layers = [layer.astype(dtype) for layer in candidates.layers]
    problems = _problems(candidates.rows, dtype)
    try:
        solved = [solve_networks(own, layers, candidates.alphas, pool) for own in problems]
    except TooCoarse:
        return solve(candidates, "float64", pool)
    betas = [own[0] if len(own) == 1 else np.concatenate(own) for own in zip(*solved, strict=True)]
    return candidates._replace(layers=layers, betas=betas)


def _problems(rows: TrainingRows, dtype: str) -> Iterator[Problem]:
    """One for all the splits, unless each trains on its own version of the rows."""
    sample, n_splits, factors = (
        rows.sample,
        len(rows.splits),
        rows.split_factors(rows.class_factors),
    )
    if not rows.has_versions:
        yield pose(rows.feed(dtype), factors, rows.n_targets, rows.splits.complement)
        return
    for split, columns in enumerate(rows.split_columns):
        Z = rows.all_versions.take(columns, axis=1).astype(dtype, copy=False)
        is_used = sides(sample.folds, split)[0] if split < n_splits else True
        codes = np.where(is_used, sample.codes, -1)
        block = sample._replace(Z=Z, codes=codes, folds=np.zeros_like(codes))
        yield pose(ResidentFeed(block), factors[[split]], rows.n_targets, complement=False)


def _kept_rows(codes: np.ndarray, size: int) -> np.ndarray | slice:
    """All the rows if they fit; or else some of each class, unless that would be too few."""
    if len(codes) <= size:
        return slice(None)
    if size < _FEWEST_KEPT * (codes.max() + 1):
        return np.empty(0, np.intp)
    return thinned_rows(codes, size)


def _shares(
    merit: np.ndarray, combine: str | None, rarest_rows: float, settings: StackSettings
) -> np.ndarray:
    shares = np.ones(len(merit))
    if combine == "best":
        shares = 1.0 * (np.arange(len(merit)) == merit.argmax())
    elif combine == "weighted":
        shares = np.exp((merit - merit.max()) * rarest_rows**0.5 / settings.temperature)
    return shares / shares.sum()


def _out_of_fold(
    kept: list[tuple[Layer, np.ndarray]], Z: np.ndarray, subsets: Subsets, vote: bool, pool: Pool
) -> np.ndarray:
    """A split at a time, since with many classes each network's outputs are large."""
    rows, bounds = subsets
    result = np.empty((len(rows), kept[0][1].shape[1]))

    def fill(split: int) -> None:
        ends = bounds[split : split + 2]
        own = rows[slice(*ends)], ends - ends[0]
        each = (layer.outputs(Z, *own, betas[[split]]) for layer, betas in kept)
        result[slice(*ends)] = combine_outputs(each, vote)

    splits = np.flatnonzero(np.diff(bounds))
    list(pool.map(fill, splits, len(rows) / len(splits) * len(kept) * kept[0][0].row_flops))
    return result
