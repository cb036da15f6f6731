"""A method as a record of its parts, and what passes between those parts."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastelm._base.pool import Pool
from fastelm._columns.encoder import TrainingEncoder
from fastelm._columns.encoding import Encoding
from fastelm._data.features import Raw
from fastelm._fitted.decision import HeldOut
from fastelm._rows.classes import Census
from fastelm._rows.partitions import Partitions
from fastelm._rows.sample import SAMPLE_ROWS, Sample
from fastelm.kernels.activations import Activation
from .candidates import Candidates, Drawn, solve_candidates
from .loss import SquaredLoss
from .rows import TrainingRows
from .select import Learnt


@dataclass(frozen=True)
class Method:
    """`train` runs these parts in order, and is the same for every method."""

    name: str
    n_folds: int  # unless `cv` is given
    stratified: bool
    # Called as (raw, sample, data, updatable, pool). Returns the encoding of new rows, and the
    # encoder of training rows.
    encode: Callable[[Raw, Sample, Partitions, bool, Pool], tuple[Encoding, TrainingEncoder]]
    loss: type[SquaredLoss]
    learn: Callable[[TrainingRows, SquaredLoss, "Options", "Run"], Learnt]
    # The offsets, from the out-of-fold scores and each class's distinct rows. None leaves them 0.
    threshold: Callable[[HeldOut, np.ndarray], np.ndarray] | None
    presets: dict[str, Any]  # for the options of `fit` that the caller leaves as None
    cross_fitted: bool = True  # whether `encode` uses labels, and so needs cross folds
    merges_copies: bool = True  # whether a repeated row is used just once, under generated folds
    keeps_signs: bool = True  # whether a target that was never negative, or positive, stays so
    # The sample's size unless `max_rows` is given, from the census and the width of Z.
    sample_rows: Callable[[Census, int], int] = lambda census, width: SAMPLE_ROWS
    sample_dtype: str = "float64"
    # Another method, with the same presets, to which this one leaves such data.
    stand_in: Callable[[Census], "Method | None"] = lambda census: None


@dataclass(frozen=True)
class Flat:
    """The `learn` of flat networks, in two halves, so that several labels can share the first."""

    draw: Callable[[TrainingRows, SquaredLoss, "Options", "Run"], Drawn]
    choose: Callable[[Candidates, "Options", "Run"], Learnt]
    # Whether one draw suits all the labels that are these rows' targets. Blind nodes always do.
    suits_all: Callable[[TrainingRows], bool] = lambda rows: True

    def __call__(
        self, rows: TrainingRows, loss: SquaredLoss, options: "Options", run: "Run"
    ) -> Learnt:
        drawn = self.draw(rows, loss, options, run)
        run.lap("draw")
        candidates = solve_candidates(drawn, loss, options.dtype, run.pool)
        run.lap("solve")
        learnt = self.choose(candidates, options, run)
        run.lap("score")
        return learnt


@dataclass(frozen=True)
class Options:
    """The checked options of a fit. Where one is still None, the method chooses from the data."""

    method: Method
    n_hidden: int | None
    n_networks: int | None
    activation: Activation
    combine: str
    cv: Any
    class_weight: str | dict[Any, float] | None
    alpha: tuple[float, ...] | None
    random_state: int
    dtype: str
    updatable: bool
    max_rows: int | None
    with_successor: bool = False  # as `Fitted` describes it


class Run:
    """One fit's random numbers, threads, stopwatch and warnings."""

    def __init__(self, seed: int, pool: Pool) -> None:
        self.rng, self.pool = np.random.default_rng(seed), pool
        self.timings: dict[str, float] = {}
        self.warnings: list[str] = []
        self._last = time.perf_counter()

    def lap(self, stage: str) -> None:
        now = time.perf_counter()
        self.timings[stage] = self.timings.get(stage, 0.0) + now - self._last
        self._last = now
