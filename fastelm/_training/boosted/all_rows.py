"""Carry a boosted model on from its sample to all the rows, by `rules`."""

import shutil
import tempfile
from contextlib import ExitStack, closing
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from fastelm._base.errors import ParameterError, named
from fastelm._base.pool import SHORT_TASK, Pool
from fastelm._base.resources import usable_memory
from fastelm._base.spool import Spool
from fastelm._fitted.networks import BoostedNetwork, as_inputs
from fastelm._rows.partitions import Partitions
from fastelm._rows.splits import TRAIN, without_first_splits
from fastelm._training.learner import FitContext
from fastelm._training.objectives import Objective
from fastelm._training.rows import TrainingRows
from fastelm.kernels._vectors import aligned_zeros
from fastelm.kernels.rules import add_rules
from fastelm.kernels.stages import STRIP
from .directions import Inputs, Winners, best_directions
from .features import ByteFeatures, choose_features
from .layout import Layout, Side, deal_members
from .rules import RuleMember, grow_rules_of, searched_rows
from .settings import BoostSettings
from .shards import LAID_ROWS, Lesson, Loader, stored_row_bytes

# The stored rows may take this much memory, and up to this share of all that the process may use.
_STORED_BYTES, _STORED_BYTES_A_ROW, _STORED_SHARE = 24 << 20, 32, 1 / 16
_DEALT_BYTES_A_ROW = 40  # for a row's label, class and folds, at the peak while they are dealt


class Team(NamedTuple):
    """Members that have learnt from the same rows. They are averaged, and go on as one."""

    side: Side
    network: BoostedNetwork
    scores: np.ndarray  # of the layout's rows
    winners: list[Winners]

    def scores_with(self, grown: BoostedNetwork, layout: Layout, pool: Pool) -> np.ndarray:
        """The scores of the same network, once it has its rules."""
        scores = self.scores + (grown.links - self.network.links)[:, -1:]
        if not (rules := grown.rules):
            return scores
        rules = rules._replace(columns=self.side.columns[rules.columns].astype(np.int32))

        def of_rules(first: int) -> np.ndarray:
            inputs = as_inputs(layout.Z, layout.sources[first : first + LAID_ROWS])
            add_rules(inputs, *rules, found := aligned_zeros(len(scores), len(inputs) * STRIP))
            return found

        starts = range(0, len(layout.sources), LAID_ROWS)
        return scores + np.hstack(list(pool.map(of_rules, starts, SHORT_TASK)))


def check_room(data: Partitions, n_rows: int, row_bytes: int) -> float:
    """Refuse rows that can't be stored. Returns the bytes of memory that they may take."""
    memory, needed = usable_memory(), float(_DEALT_BYTES_A_ROW * data.n_rows)
    room = min(_STORED_BYTES + _STORED_BYTES_A_ROW * n_rows, _STORED_SHARE * memory)
    if data.is_remote:  # the workers spill by their own rules
        return room
    if needed > memory:
        raise ValueError(
            f"The labels and folds of {data.n_rows:,} rows need at least {needed / 1e6:,.1f} MB of "
            f"memory, and this process may use {memory / 1e6:,.1f} MB. Fit on a Dask cluster, or "
            "on fewer rows."
        )
    if (needed := n_rows * row_bytes - room) <= 0:
        return room
    if needed > (free := shutil.disk_usage(folder := tempfile.gettempdir()).free):
        raise ParameterError(
            f"Learning from all {n_rows:,} rows needs at least {needed / 1e6:,.1f} MB of temporary "
            f"disk, and {folder} has {free / 1e6:,.1f} MB free. Set TMPDIR to a folder with room, "
            f"or set {named('max_rows')} to learn from a sample."
        )
    return room


def learn_from_all_rows(
    given: TrainingRows,
    rows: TrainingRows,
    teams: list[Team],
    layout: Layout,
    inputs: Inputs,
    objective: Objective,
    settings: BoostSettings,
    context: FitContext,
) -> tuple[list[BoostedNetwork], bool]:
    """Each team's network with its rules, and whether their rounds ran out.

    The teams validate on the splits of `rows`, which are the last of those that were `given`.
    It raises `OutOfTime` if the budget ends while the rows are stored.
    """
    data, census, sides = given.data, given.census, [team.side for team in teams]
    directions = [best_directions(own.winners, inputs, settings.rules.directions) for own in teams]
    features = choose_features(layout, inputs, sides, directions)
    sizes = len(features.biases), len(teams), layout.n_outputs, census.n_targets
    room = check_room(data, int(census.counts.sum()), stored_row_bytes(*sizes))

    networks, width = [team.network for team in teams], layout.Z.shape[1]
    starts = [side.in_versions(own, width) for side, own in zip(sides, networks, strict=True)]
    splits = len(given.splits) - len(rows.splits), len(rows.splits), settings.most_members
    deal, rare = partial(_deal_roles, *splits, len(teams)), census.weights.argmin()
    counted = accumulate(census.partition_counts.sum(axis=1).tolist(), initial=0)
    first_rows = dict(zip(accumulate(data.sizes, initial=0), counted, strict=True))
    n_searched = searched_rows(census, layout.n_outputs, settings.rules)
    learners = [
        RuleMember(own, limits, layout.n_outputs, n_searched, settings.rules, rng)
        for own, limits, rng in zip(*features[-2:], context.rng.spawn(len(teams)), strict=True)
    ]
    with closing(Spool(room)) as spool, ExitStack() as holding:
        known = objective, census, census.weights[rare] / census.counts[rare], first_rows
        load = Loader(given.scale, features, starts, deal, *known, spool)
        with context.budget.interrupting(context.pool):
            held = holding.enter_context(data.hold(load, context.pool))
        shares = census.weights / census.weights.sum()
        rounds, is_capped = grow_rules_of(
            learners, held, objective, shares, settings.rules, context
        )
    context.lap("rules")
    if rounds:
        each = zip(networks, zip(*rounds, strict=True), sides, strict=True)
        networks = [_with_rules(*own, features) for own in each]
    return networks, is_capped


def _deal_roles(
    n_dropped: int, n_splits: int, most: int, n_members: int, folds: np.ndarray
) -> np.ndarray:
    """As (members, rows). The members beyond those that validate learn from every row."""
    roles = np.full((n_members, len(folds)), TRAIN, np.int8)
    validating = deal_members(without_first_splits(folds, n_dropped), n_splits, most)
    roles[: len(validating)] = validating
    return roles


def _with_rules(
    network: BoostedNetwork, lessons: tuple[Lesson, ...], side: Side, features: ByteFeatures
) -> BoostedNetwork:
    *parts, shifts = zip(*lessons, strict=True)
    ramps, outputs, values = map(np.concatenate, parts)
    links = network.links.copy()
    links[:, -1] += np.sum(shifts, axis=0)
    rules = features.as_rules(ramps, outputs, values, side) if len(ramps) else None
    return BoostedNetwork(links, network.stages, rules)
