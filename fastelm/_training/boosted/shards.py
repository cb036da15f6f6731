"""All of a partition's rows, stored compactly where they are, and the passes that rules need.

A row is kept as a byte for each feature, its y and weight, and its role and scores for each member.
A pass gives a summary that doesn't grow with the rows. Dask sends all but the `Shard` around.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastelm._base.pool import SHORT_TASK, Pool
from fastelm._base.spool import Kept, Spool
from fastelm._columns.encoding import Scale
from fastelm._data.arrays import Features
from fastelm._fitted.networks import as_inputs, padded, reach_scratch
from fastelm._rows.census import Census
from fastelm._rows.partitions import RowInfo
from fastelm._rows.splits import TRAIN, VALIDATE
from fastelm._training.objectives import Objective
from fastelm.kernels._vectors import aligned_empty
from fastelm.kernels.gradients import differentiate
from fastelm.kernels.rules import add_ramps, draw_rows, lay_features, sum_over_rules, take_features
from fastelm.kernels.stages import STRIP, Stages, add_stages, apply_links
from .features import ByteFeatures
from .layout import WEIGHT_RANGE

LAID_ROWS = 2_048  # whose strips stay in the cache for the stages and the features


class Lesson(NamedTuple):
    """What one member adds to its scores in a round. `kernels.rules` describes the arrays."""

    ramps: np.ndarray
    outputs: np.ndarray
    values: np.ndarray
    shift: np.ndarray  # of each output


# Each round's lessons, with one for each member. A pass is given them all, since a shard may have
# been made afresh, or be an old copy.
History = list[list[Lesson]]


@dataclass
class _Block:
    """Arrays end in an axis of rows, which is padded to whole strips with rows of weight 0."""

    first_row: int  # among all the partitions' rows that count
    # The rounds that the scores, (members, outputs, rows), include. The two change as one, since
    # Dask may copy a shard, or run a task twice, at any moment.
    state: tuple[int, Kept]
    features: Kept
    codes: Kept
    responses: Kept
    weight: Kept
    roles: Kept

    def scores(self, history: History) -> np.ndarray:
        """After all the rounds."""
        n_done, kept = self.state
        if not (missed := history[n_done:]):
            return kept.read()
        scores, features = kept.read().copy(), self.features.read()
        for lessons in missed:
            for own, (ramps, outputs, values, shift) in zip(scores, lessons, strict=True):
                add_ramps(features, ramps, outputs, values, own)
                own += shift[:, None]
        self.state = n_done + len(missed), kept.replaced(scores)
        return scores

    def derivatives(
        self, objective: Objective, scores: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray, float]]:
        """For each member: its training rows' derivatives, their importance, and its sum."""
        known, weight = (self.codes.read(), self.responses.read()), self.weight.read()
        for own, role in zip(scores, self.roles.read(), strict=True):
            found = aligned_empty(2 * len(own), len(weight)), aligned_empty(len(weight))
            training = weight * (role == TRAIN)
            yield *found, differentiate(*objective.gradient, own, *known, training, *found)


@dataclass(eq=False)
class Shard:
    blocks: list[_Block]
    n_bytes: int

    def __sizeof__(self) -> int:
        """Dask goes by this to bring tasks to the shard, and to spill it."""
        return self.n_bytes


def stored_row_bytes(n_features: int, n_members: int, n_outputs: int, n_targets: int) -> int:
    return n_features + 8 + 4 * n_targets + n_members * (1 + 4 * n_outputs)


@dataclass(frozen=True)
class Loader:
    """Makes a partition's shard. Each member's scores start as those of its links and stages."""

    scale: Scale
    features: ByteFeatures
    starts: list[tuple[np.ndarray, Stages]]  # which read all the versions of Z
    deal_roles: Callable[[np.ndarray], np.ndarray]  # from the rows' folds
    objective: Objective
    census: Census
    unit_weight: float
    first_rows: dict[int, int]  # by each partition's `RowInfo.start`
    spool: Spool

    def __call__(self, features: Features, info: RowInfo, pool: Pool) -> Shard:
        is_all = info.codes.min() >= 0  # and then the rows needn't be listed
        rows: Any = range(features.n_rows) if is_all else np.flatnonzero(info.codes >= 0)
        cross_folds = info.cross_folds if is_all else info.cross_folds_of(rows)
        pool.progress.start("storing", len(rows))

        def lay(Z: np.ndarray, span: slice) -> _Block:
            own = np.arange(span.start, span.stop) if is_all else rows[span]
            block = self._lay(Z, info, own, self.first_rows[info.start] + span.start)
            pool.progress.advance(len(Z))
            return block

        blocks = self.scale.blocks(features, rows, cross_folds, pool, lay)
        shape = len(self.starts), len(self.starts[0][0]), self.census.n_targets
        return Shard(blocks, len(rows) * stored_row_bytes(len(self.features.biases), *shape))

    def _lay(self, Z: np.ndarray, info: RowInfo, rows: np.ndarray, first_row: int) -> _Block:
        places = padded(np.arange(len(Z)))
        features = np.empty((len(self.features.biases), len(places)), np.uint8)
        scores = aligned_empty(len(self.starts), len(self.starts[0][0]), len(places))
        for first in range(0, len(places), LAID_ROWS):
            own = slice(first, first + LAID_ROWS)
            inputs = as_inputs(Z, places[own])
            laid = np.empty((len(features), len(inputs) * STRIP), np.uint8)
            lay_features(inputs, *self.features[:4], first_row + first, aligned_empty(STRIP), laid)
            features[:, own] = laid
            for member, (links, stages) in enumerate(self.starts):
                apply_links(inputs, links, found := aligned_empty(len(links), laid.shape[1]))
                add_stages(inputs, *stages, reach_scratch(stages), found)
                scores[member, :, own] = found

        rows, is_real = rows[places], np.arange(len(places)) < len(Z)
        weight = (info.weights(rows) / self.unit_weight).clip(*WEIGHT_RANGE) * is_real
        responses = self.objective.responses(info.targets(rows), self.census).T
        roles = self.deal_roles(info.folds[rows]) * is_real
        numbers = (np.ascontiguousarray(own, np.float32) for own in (responses, weight))
        arrays = features, info.codes[rows].astype(np.int32), *numbers, roles
        return _Block(first_row, (0, self.spool.keep(scores)), *map(self.spool.keep, arrays))


class Draw(NamedTuple):
    """How one member's sample is drawn in a round."""

    features: np.ndarray  # those that are searched
    scale: float  # from a row's importance to its chance
    key: int
    most_pull: float  # a row's gradient is cut down to this many times a typical drawn row's


class Drawn(NamedTuple):
    """What a pass found for one member. The rows of a whole sample are padded to whole strips."""

    features: np.ndarray  # (those of the draw, rows)
    derivatives: np.ndarray  # each divided by its row's chance, and with outliers cut down
    n_rows: int
    importance: float  # of all its training rows
    loss: float  # of all its validation rows, weighted and summed
    valid_weight: float


def draw_samples(
    objective: Objective, history: History, draws: list[Draw], shard: Shard, pool: Pool
) -> list[Drawn]:
    """Add the last round to the scores, measure the held-out loss, and draw rows to search."""

    def of_block(block: _Block) -> list[Drawn]:
        scores, features, weight = block.scores(history), block.features.read(), block.weight.read()
        codes, responses, roles = block.codes.read(), block.responses.read(), block.roles.read()
        found, rows = [], np.empty(len(weight) + 1, np.int32)
        each = zip(draws, scores, roles, block.derivatives(objective, scores), strict=True)
        for (wanted, scale, key, most_pull), own, role, (derivatives, importance, whole) in each:
            drawn = rows[: draw_rows(importance, scale, key + block.first_row, rows)]
            taken = np.empty((len(wanted), len(drawn)), np.uint8)
            take_features(features, wanted, drawn, taken)
            chances = importance.take(drawn) * np.float32(scale)
            derivatives = derivatives.take(drawn, axis=1) / np.minimum(1, chances)
            derivatives[: len(own)] /= np.maximum(1, chances / np.float32(most_pull))
            valid = np.flatnonzero(role == VALIDATE)
            losses = objective.loss(own.take(valid, 1), codes.take(valid), responses.take(valid, 1))
            valid_weight = weight.take(valid).astype(np.float64)
            sums = len(drawn), whole, float(valid_weight @ losses), float(valid_weight.sum())
            found.append(Drawn(taken, derivatives, *sums))
        return found

    return merge_samples(list(pool.map(of_block, shard.blocks, SHORT_TASK)))


def merge_samples(parts: list[list[Drawn]]) -> list[Drawn]:
    """A partition without rows has an empty list."""
    merged = []
    for own in zip(*filter(None, parts), strict=True):
        features, derivatives, sizes, *sums = zip(*own, strict=True)
        joined = _joined(features, sizes), _joined(derivatives, sizes)
        merged.append(Drawn(*joined, sum(sizes), *map(sum, sums)))
    return merged


def _joined(arrays: tuple[np.ndarray, ...], sizes: tuple[int, ...]) -> np.ndarray:
    padding = np.zeros((len(arrays[0]), STRIP - sum(sizes) % STRIP), arrays[0].dtype)
    return np.hstack([*(own[:, :size] for own, size in zip(arrays, sizes, strict=True)), padding])


class Sums(NamedTuple):
    """Over all of one member's training rows."""

    of_rules: np.ndarray  # as `sum_over_rules` gives them
    of_outputs: np.ndarray  # (3, outputs): the gradients, the curvatures and the squared gradients


def sum_rules(
    objective: Objective,
    history: History,
    candidates: list[tuple[np.ndarray, np.ndarray]],
    shard: Shard,
    pool: Pool,
) -> list[Sums]:
    """`candidates` has each member's ramps, and their outputs."""

    def of_block(block: _Block) -> list[Sums]:
        found, features = [], block.features.read()
        each = zip(candidates, block.derivatives(objective, block.scores(history)), strict=True)
        for (ramps, outputs), (derivatives, *_) in each:
            sum_over_rules(features, ramps, outputs, derivatives, sums := np.zeros((len(ramps), 5)))
            gradients = derivatives[: len(derivatives) // 2]
            totals = np.append(derivatives.sum(axis=1), np.square(gradients).sum(axis=1))
            found.append(Sums(sums, totals.reshape(3, -1).astype(np.float64)))
        return found

    return merge_sums(list(pool.map(of_block, shard.blocks, SHORT_TASK)))


def merge_sums(parts: list[list[Sums]]) -> list[Sums]:
    def added(own: tuple[Sums, ...]) -> Any:
        return Sums(*(np.sum(each, axis=0) for each in zip(*own, strict=True)))

    return list(map(added, zip(*filter(None, parts), strict=True)))
