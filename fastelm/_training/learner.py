"""What a learner is, and what a fit gives it besides the rows."""

import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from fastelm._base.errors import ParameterError
from fastelm._base.pool import Pool
from fastelm._base.resources import usable_memory
from fastelm._columns.encoders import TrainingEncoder
from fastelm._columns.encoding import Encoding
from fastelm._data.arrays import Raw
from fastelm._rows.census import Census
from fastelm._rows.partitions import Partitions
from fastelm._rows.sample import SAMPLE_ROWS, Sample
from fastelm._rows.splits import Splits, assign_splits
from fastelm.kernels.activations import ACTIVATIONS, Activation
from .budget import Budget
from .objectives import Objective
from .rows import FitResult, TrainingRows


@dataclass(frozen=True, kw_only=True)
class Options:
    """Those arguments of `fastelm.fit` that say how to learn, with the same defaults.

    `check_options` puts each in its plain form. If one is then None, the learner chooses it.
    """

    method: str = "auto"
    n_hidden: int | None = None
    n_networks: int | None = None
    activation: str | None = None
    combine: str | None = None
    cv: Any = None
    class_weight: str | Mapping[Any, float] | None = None
    alpha: Any = None
    random_state: Any = None
    n_jobs: int | None = None
    dtype: Any = "float64"
    progress: bool = False
    updatable: bool = False
    max_rows: int | None = None
    effort: Any = None
    time_limit: float | None = None
    text: Any = None
    monotone_constraints: Any = None
    interaction_constraints: Any = None
    constrained_code: int | None = None  # for `evaluate`, whose splits must all mean one class
    with_successor: bool = False  # for the estimators, as `Fitted` describes it

    @property
    def is_constrained(self) -> bool:
        return self.monotone_constraints is not None or self.interaction_constraints is not None

    @property
    def node_activation(self) -> Activation:
        return ACTIVATIONS[self.activation or "sigmoid"]


class FitContext:
    """One fit's random numbers, threads, budget, stopwatch and warnings."""

    def __init__(
        self, seed: int | np.random.Generator, pool: Pool, budget: Budget | None = None
    ) -> None:
        self.rng, self.pool, self.budget = np.random.default_rng(seed), pool, budget or Budget()
        self.timings: dict[str, float] = {}
        self.warnings: list[str] = []
        self._last = time.perf_counter()

    def lap(self, stage: str) -> None:
        now = time.perf_counter()
        self.timings[stage] = self.timings.get(stage, 0.0) + now - self._last
        self._last = now


@dataclass(frozen=True)
class Learner(ABC):
    """Makes networks from scaled rows. `train` does all that comes before and after."""

    name: str
    n_folds: ClassVar[int] = 5  # unless `cv` is given
    sample_dtype: ClassVar[str] = "float64"
    # A plain learner gets the rows as they were given, and its outputs are taken as they are. So no
    # encoding uses labels, no copies are merged, no threshold is tuned, and no sign is kept.
    is_plain: ClassVar[bool] = False

    @property
    def presets(self) -> Mapping[str, Any]:
        """For the options that the caller leaves as None."""
        return dict(combine="weighted", class_weight="balanced")

    @property
    def stratifies(self) -> bool:
        return True

    def suited_to(self, objective: Objective, census: Census) -> "Learner":
        """The learner that fits such data: this one, this with other settings, or another."""
        return self

    def sample_rows(self, census: Census, width: int) -> int:
        """The sample's size unless `max_rows` is given, where Z has this width."""
        return SAMPLE_ROWS

    def check_room(self, data: Partitions, census: Census, options: Options) -> None:  # noqa: B027
        """Refuse, before X is read, rows that it will have no room for."""

    def split(
        self, data: Partitions, census: Census, options: Options, rng: np.random.Generator
    ) -> tuple[Partitions, Splits]:
        """Give the rows their folds."""
        return assign_splits(data, census, options.cv, rng, self.n_folds, self.stratifies)

    @abstractmethod
    def encode(
        self, raw: Raw, sample: Sample, data: Partitions, updatable: bool, pool: Pool
    ) -> tuple[Encoding, TrainingEncoder]:
        """The encoding of new rows, and the encoder of training rows."""

    @abstractmethod
    def learn(
        self, rows: TrainingRows, objective: Objective, options: Options, context: FitContext
    ) -> FitResult: ...


def check_memory(n_bytes: int, request: str, to_lower: str) -> None:
    """Refuse, before any work, a fit that can't fit in memory."""
    if n_bytes > usable_memory():
        raise ParameterError(
            f"{request} need about {n_bytes / 1e9:,.1f} GB of memory, and this process may "
            f"use {usable_memory() / 1e9:,.1f} GB. Lower {to_lower}."
        )
