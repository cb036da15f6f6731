"""Shapley values of a model's inputs, estimated from a fixed set of walks.

A walk starts at a typical row, and gives its inputs the explained row's values, one at a time in
a random order. Each input is credited with the change in the score that it makes. The mean credit
over all typical rows and all orders is the input's Shapley value (Štrumbelj and Kononenko, 2014).

Each order is also walked backwards, which makes the credits exact, given the typical row, for any
interaction of two inputs. The score is a sum of networks or stages, so each of those needs only a
few of the walks: their errors average out. The same walks serve every row, so a row's values
don't depend on its batch.

Here a walk is planned as moves of the columns of Z, which `kernels.walks` describes and runs.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from fastelm._columns.crosses import Cross
from fastelm._columns.encoding import Encoding
from fastelm._columns.sparse import WideEncoder
from fastelm._fitted.networks import BoostedNetwork, DenseNetwork, Ensemble
from fastelm.kernels._vectors import PIECE, aligned_empty, aligned_zeros
from fastelm.kernels.rules import Rules
from fastelm.kernels.stages import Stages
from fastelm.kernels.walks import WALKED_ROWS, walk_nodes, walk_row, walk_stages

N_WALKS = 256  # an even walk and the next share a start, and go in opposite orders
_CHOICES = 8  # candidates for each row that `herd` picks

# From `Walks.changes` to the mean credits, as (rows, players, outputs).
Walker = Callable[[np.ndarray], np.ndarray]

# The budget for one row, in activations of flat nodes and in walks through a stage. Within it a
# small model takes every walk, and a large one only the fewest. A blend's flat networks get less.
_ACTIVATIONS, _FEWEST_NETWORK_WALKS = 300_000, 2
_STAGE_WALKS, _FEWEST_STAGE_WALKS = 600, 4
_BLENDED_ACTIVATIONS = 80_000
_VOTING_ACTIVATIONS = 1_000_000  # a vote moves in jumps, so each walk tells less
_FEW_WALKED_ROWS = 4  # for more, it is quicker to take them through a stage together
_BATCHED_STEPS = 16  # whose nodes stay in the first cache
# Single precision is twice as fast, and will do unless the output weights are so large, in all,
# that they must cancel.
_MOST_SINGLE_WEIGHT = 1e3


class _CrossWalk(NamedTuple):
    """A cross changes once for each of its inputs, through cells that mix the two rows."""

    cross: Cross
    table: np.ndarray  # (its columns of Z, its known cells and then an unknown one)
    # These have a row for each of (before or after an input's turn, walk, its input).
    is_moved: np.ndarray  # a column for each factor
    unmoved: np.ndarray  # one column: what the start's factors add to the cell then


class Walks:
    """Every walk makes the same moves in its own order, from one of the typical rows.

    A *player* gets a move's credit. It is an input column, except that wide sparse input has too
    many, and plays with its encoded columns. Rows are given as Z, and each cross's `cells`.
    """

    def __init__(self, encoding: Encoding, Z: np.ndarray, cells: list[Any]) -> None:
        encoder = encoding.encoder
        is_wide = isinstance(encoder, WideEncoder)
        self.n_players = encoder.width if is_wide else encoder.n_features
        rng, n_typical = np.random.default_rng(0), len(Z)
        turns = rng.permuted(np.tile(np.arange(self.n_players), (N_WALKS // 2, 1)), axis=1)
        turns = np.stack([turns, -turns], axis=1).reshape(N_WALKS, -1)
        start_rows = herd(Z, n_typical)[np.arange(N_WALKS) // 2 % n_typical]
        self.starts = Z[start_rows]

        shown = np.array(encoding.scaler.encoded_columns())
        plain = np.flatnonzero(shown < encoder.base.width)
        owners = shown if is_wide else np.array([own[0] for own in encoding.origins()[:-1]])
        columns, players = [plain], [owners[plain]]
        sources, befores = [np.tile(plain, (N_WALKS, 1))], [self.starts[:, plain]]
        self.n_sources, self._crosses = encoding.scaler.width, []
        for (cross, own, table), typical in zip(_cross_tables(encoding), cells, strict=True):
            inputs = np.unique([factor.input for factor in cross.factors])
            starts = cross.digits(typical[start_rows]).T
            self._crosses.append(_plan_cross(cross, table, inputs, turns, starts))
            places = np.arange(len(own) * N_WALKS * len(inputs)).reshape(len(own), N_WALKS, -1)
            columns.append(own.repeat(len(inputs)))
            players.append(np.tile(inputs, len(own)))
            sources.append(self.n_sources + np.hstack(list(places)))
            befores.append(np.zeros(sources[-1].shape))
            self.n_sources += places.size
        # These two have an entry for each move, and the next three a row of them for each walk.
        self.columns, self.players = np.concatenate(columns), np.concatenate(players)
        self.sources, self.befores = np.hstack(sources), np.hstack(befores)
        self.turns = turns[:, self.players]

    def changes(self, Z: np.ndarray, cells: list[Any]) -> np.ndarray:
        """(sources, rows): the columns of Z, and then each cross's change at each of its moves."""
        changes = [Z.T]
        for (cross, table, is_moved, unmoved), own in zip(self._crosses, cells, strict=True):
            passed = cross.locate((is_moved.dot(cross.digits(own)) + unmoved).astype(np.intp))
            values = table.take(passed, axis=1).reshape(len(table), 2, -1)
            changes.append((values[:, 1] - values[:, 0]).reshape(-1, len(Z)))
        return np.concatenate(changes)


def _plan_cross(
    cross: Cross, table: np.ndarray, inputs: np.ndarray, turns: np.ndarray, starts: np.ndarray
) -> _CrossWalk:
    """`starts` has the digits of each walk's first row."""
    of_factors = turns[:, None, [factor.input for factor in cross.factors]]
    own = turns[:, inputs, None]
    is_moved = np.array([of_factors < own, of_factors <= own], float)
    unmoved = ((1 - is_moved) @ starts[:, :, None]).reshape(-1, 1)
    return _CrossWalk(cross, table, is_moved.reshape(len(unmoved), -1), unmoved)


def herd(Z: np.ndarray, count: int, n_choices: int = _CHOICES) -> np.ndarray:
    """`count` rows, in an order in which any run of them has about the mean of all.

    Each is the one of a few candidates that best cancels the error so far (Chen et al., 2010).
    """
    centred, error = Z - Z.mean(axis=0), np.zeros(Z.shape[1])
    waiting, chosen = np.random.default_rng(0).permutation(len(Z)).tolist(), []
    for _ in range(count):
        choices, waiting = waiting[:n_choices], waiting[n_choices:]
        chosen.append(choices.pop(int((centred[choices] @ error).argmin())))
        error += centred[chosen[-1]]
        waiting += choices
    return np.array(chosen)


def _cross_tables(encoding: Encoding) -> Iterator[tuple[Cross, np.ndarray, np.ndarray]]:
    """Each cross, its columns of Z, and their values in each of its cells."""
    scaler = encoding.scaler
    shown, start = np.array(scaler.encoded_columns()), encoding.encoder.base.width
    for cross in encoding.crosses:
        stop = start + cross.scores.shape[1]
        table = scaler.narrowed(start, stop).scale(cross.padded_scores)[:, :-1]
        yield cross, np.flatnonzero((start <= shown) & (shown < stop)), table.T.copy()
        start = stop


def plan_walkers(ensemble: Ensemble, walks: Walks) -> list[Walker]:
    flat = [network for network in ensemble.networks if isinstance(network, DenseNetwork)]
    boosted = [network for network in ensemble.networks if isinstance(network, BoostedNetwork)]
    n_activations = walks.n_players * sum(len(network.layer.weights) for network in flat)
    budget = _BLENDED_ACTIVATIONS if boosted else _ACTIVATIONS
    budget = _VOTING_ACTIVATIONS if ensemble.vote else budget
    dealt = _deal(len(flat), budget / max(1, n_activations), _FEWEST_NETWORK_WALKS)
    vote_share = 1 / len(flat) if ensemble.vote else None
    walkers = [_flat_walker(*pair, walks, vote_share) for pair in zip(flat, dealt, strict=True)]
    for network in boosted:
        walkers += [_link_walker(network.links, walks), _stage_walker(network.stages, walks)]
        if network.rules:
            walkers.append(_stage_walker(_as_stages(network.rules, len(network.links)), walks))
    return walkers


def _as_stages(rules: Rules, n_outputs: int) -> Stages:
    """Each rule as a stage of one leaf, which is how the kernels take it."""
    leaves = np.zeros((len(rules.values), n_outputs, 1), np.float32)
    leaves[np.arange(len(leaves)), rules.outputs, 0] = rules.values
    return Stages(*rules[:4], leaves)


def _deal(n_parts: int, wanted: float, fewest: int) -> np.ndarray:
    """(parts, walks of each). Opposite walks stay together, and all are used about equally."""
    count = min(N_WALKS, max(fewest, int(wanted) // 2 * 2))
    return np.arange(n_parts * count).reshape(n_parts, count) % N_WALKS


def _flat_walker(
    network: DenseNetwork, own: np.ndarray, walks: Walks, vote_share: float | None
) -> Walker:
    real = (
        np.float32 if np.abs(network.beta).sum(axis=1).max() < _MOST_SINGLE_WEIGHT else np.float64
    )
    weights = np.ascontiguousarray(network.layer.weights.T, real)
    (n_outputs, _), n_nodes = network.beta.shape, weights.shape[1]
    beta = np.ascontiguousarray(network.beta[:, :n_nodes], real)
    intercept = network.beta[:, n_nodes:].sum(axis=1, dtype=real)
    order = walks.turns[own].argsort(kind="stable")
    places = own[:, None], order
    moves = np.stack([walks.columns[order], walks.sources[places], walks.players[order]], axis=-1)
    plan = (
        np.arange(len(own) + 1, dtype=np.int32) * order.shape[1],
        moves.reshape(-1, 3).astype(np.int32),
        walks.befores[places].ravel().astype(real),
        (walks.starts[own] @ weights).astype(real),
    )
    network_arrays = weights, beta, intercept, vote_share is not None

    def walk(changes: np.ndarray) -> np.ndarray:
        parts = np.zeros((changes.shape[1], walks.n_players, n_outputs))
        scratch = (
            aligned_zeros((_BATCHED_STEPS + 1) * n_nodes, dtype=real),
            np.empty(_BATCHED_STEPS, np.int32),
            np.empty((_BATCHED_STEPS, n_outputs), real),
        )
        by_row = np.ascontiguousarray(changes.T, real)
        walk_nodes(network.layer.activation, by_row, *plan, *network_arrays, *scratch, parts)
        return parts * ((vote_share or 1) / len(own))

    return walk


def _link_walker(links: np.ndarray, walks: Walks) -> Walker:
    """A sum doesn't depend on the order, so each move's mean change is all that counts."""
    n_outputs, weights = len(links), links[:, walks.columns].T.astype(np.float64)
    # Every walk has the same source for a plain move, and one of its own for a cross's.
    is_plain = walks.sources[0] == walks.sources[1]
    walk, move = np.nonzero(~is_plain | (np.arange(N_WALKS) == 0)[:, None])
    values = weights[move] / np.where(is_plain[move], 1, N_WALKS)[:, None]
    places = walks.players[:, None] * n_outputs + np.arange(n_outputs)
    entries = places[move].ravel(), walks.sources[walk, move].repeat(n_outputs)
    matrix = csr_array((values.ravel(), entries), (walks.n_players * n_outputs, walks.n_sources))
    befores = walks.befores[0] + (walks.befores - walks.befores[0]).mean(axis=0)
    base = np.bincount(places.ravel(), (weights * befores[:, None]).ravel(), matrix.shape[0])
    return lambda changes: ((matrix @ changes).T - base).reshape(-1, walks.n_players, n_outputs)


def _stage_walker(stages: Stages, walks: Walks) -> Walker:
    leaves = stages.leaves
    (n_stages, n_gates), n_outputs = stages.biases.shape, leaves.shape[1]
    dealt = _deal(n_stages, _STAGE_WALKS / n_stages, _FEWEST_STAGE_WALKS)
    plan = (*_plan_stages(stages, walks, dealt), leaves)

    def walk(changes: np.ndarray) -> np.ndarray:
        if (n_rows := changes.shape[1]) <= _FEW_WALKED_ROWS:
            each = np.zeros((n_rows, n_outputs, walks.n_players), np.float32)
            steps = aligned_empty(2 * n_gates, PIECE), np.empty(PIECE, np.int32)
            for row, own in zip(np.ascontiguousarray(changes.T, np.float32), each, strict=True):
                walk_row(*(row, *plan, *steps, own))  # as one tuple, or mypy miscounts them
            return each.swapaxes(1, 2) / np.float64(dealt.shape[1])
        padded = aligned_zeros(len(changes), -(-n_rows // WALKED_ROWS) * WALKED_ROWS)
        padded[:, :n_rows] = changes
        parts = aligned_zeros(n_outputs, walks.n_players, padded.shape[1])
        scratch = (
            aligned_zeros(n_gates, WALKED_ROWS),
            aligned_zeros(n_outputs, 2 * n_gates + 1, WALKED_ROWS),
        )
        walk_stages(*(padded, *plan, *scratch, parts))
        return parts.T[:n_rows] / np.float64(dealt.shape[1])

    return walk


def _plan_stages(trees: Stages, walks: Walks, dealt: np.ndarray) -> tuple[np.ndarray, ...]:
    """The arguments of `walk_stages`, from `bounds` to `stages`."""
    bounds, columns, weights, biases, _ = trees
    n_stages, n_gates = biases.shape
    # A term has a move for each move of its column: one, several for a cross, or none for a bias.
    by_column = walks.columns.argsort(kind="stable")
    first, last = (walks.columns[by_column].searchsorted(columns, s) for s in ("left", "right"))
    terms = np.repeat(np.arange(len(columns)), last - first)
    kinds = by_column[first[terms] + np.arange(len(terms)) - terms.searchsorted(terms)]
    term_gates = np.repeat(np.arange(biases.size), np.diff(bounds))
    stages, gates = np.divmod(term_gates[terms], n_gates)

    # In order of their lengths, so that the processor can predict where each walk ends.
    counts = np.bincount(stages, minlength=n_stages)
    by_length = counts.argsort(kind="stable")

    moves, befores, own_weights, starts = [], [], [], []
    for of_stage in dealt.T:
        walk = of_stage[stages]
        order = np.lexsort((walks.turns[walk, kinds], stages, counts[stages]))
        walk, kind = walk[order], kinds[order]
        moves.append(
            np.column_stack([gates[order], walks.sources[walk, kind], walks.players[kind]])
        )
        befores.append(walks.befores[walk, kind])
        own_weights.append(weights[terms[order]])
        values = weights * walks.starts[of_stage[term_gates // n_gates], columns]
        sums = np.bincount(term_gates, values, biases.size).reshape(biases.shape)
        starts.append((biases + sums)[by_length])
    return (
        np.append(0, np.tile(counts[by_length], dealt.shape[1]).cumsum()).astype(np.int32),
        np.concatenate(moves, dtype=np.int32),
        *(np.concatenate(parts, dtype=np.float32) for parts in (befores, own_weights, starts)),
        np.tile(by_length.astype(np.int32), dealt.shape[1]),
    )
