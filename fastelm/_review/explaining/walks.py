"""The walks of one model, as moves of the columns of Z. `kernels.walks` describes a move."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastelm._columns.crosses import Cross, CrossedEncoder
from fastelm._columns.encoder import Matches
from fastelm._columns.encoding import Encoding
from fastelm._columns.wide import WideEncoder

N_WALKS = 256  # an even walk and the next share a start, and go in opposite orders
_CHOICES = 8


class Rows(NamedTuple):
    """Rows as the base encoder reads them, and as Z."""

    encoded: np.ndarray
    matches: Matches
    Z: np.ndarray

    @classmethod
    def read(cls, encoding: Encoding, encoded: np.ndarray, matches: Matches) -> "Rows":
        return cls(
            encoded, matches, encoding.scaler.scale(encoding.encoder.extend(encoded, matches))
        )


class _CrossWalk(NamedTuple):
    """A cross changes once for each of its inputs, through cells that mix the two rows."""

    cross: Cross
    table: np.ndarray  # (its columns of Z, its known cells and then an unknown one)
    is_moved: np.ndarray  # (2, walks, its inputs, factors): before and after each input's turn
    unmoved: np.ndarray  # (2, walks, its inputs, 1): what the start's factors add to the cell then


class Walks:
    """Every walk makes the same moves in its own order. A player is an input column, except that
    wide sparse input has too many, and plays with its encoded columns."""

    def __init__(self, encoding: Encoding, typical: Rows) -> None:
        self._encoder = encoder = encoding.encoder
        is_wide = isinstance(encoder, WideEncoder)
        self.n_players = encoder.width if is_wide else encoder.n_features
        rng, n_typical = np.random.default_rng(0), len(typical.Z)
        turns = rng.permuted(np.tile(np.arange(self.n_players), (N_WALKS // 2, 1)), axis=1)
        turns = np.stack([turns, -turns], axis=1).reshape(N_WALKS, -1)
        self._start_rows = herd(typical.Z, n_typical)[np.arange(N_WALKS) // 2 % n_typical]
        self.starts = typical.Z[self._start_rows]

        shown = np.array(encoding.scaler.encoded_columns())
        plain = np.flatnonzero(shown < encoder.base.width)
        owners = np.arange(encoder.width) if is_wide else _first_inputs(encoding)
        columns, players = [plain], [owners[shown[plain]]]
        sources, befores = [np.tile(plain, (N_WALKS, 1))], [self.starts[:, plain]]
        self.n_sources, self._crosses = encoding.scaler.width, []
        for cross, own, table in _cross_tables(encoding):
            inputs = np.unique([factor.input for factor in cross.factors])
            self._crosses.append(self._plan_cross(cross, table, inputs, turns, typical))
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

    def changes(self, rows: Rows) -> np.ndarray:
        """(sources, rows): the columns of Z, and then each cross's change at each of its moves."""
        changes = [rows.Z.T]
        for cross, table, is_moved, unmoved in self._crosses:
            cells = is_moved @ self._digits(cross, rows) + unmoved
            before, after = cross.lookup[cells.astype(np.intp)]
            change = table.take(after, axis=1) - table.take(before, axis=1)
            changes.append(change.reshape(-1, len(rows.Z)))
        return np.vstack(changes)

    def _plan_cross(
        self, cross: Cross, table: np.ndarray, inputs: np.ndarray, turns: np.ndarray, typical: Rows
    ) -> _CrossWalk:
        of_factors = turns[:, None, [factor.input for factor in cross.factors]]
        own = turns[:, inputs, None]
        is_moved = np.array([of_factors < own, of_factors <= own], float)
        digits = self._digits(cross, typical).T[self._start_rows]
        return _CrossWalk(cross, table, is_moved, (1 - is_moved) @ digits[:, :, None])

    def _digits(self, cross: Cross, rows: Rows) -> np.ndarray:
        """(factors, rows): what each factor adds to the number of a row's cell."""
        assert isinstance(self._encoder, CrossedEncoder)
        sizes = [factor.size for factor in cross.factors]
        strides = np.cumprod([1.0, *sizes[:0:-1]])[::-1, None]
        base, (encoded, matches, _) = self._encoder.base, rows
        return strides * [factor.bins(base, encoded, matches) for factor in cross.factors]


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


def _first_inputs(encoding: Encoding) -> np.ndarray:
    return np.array([inputs[0] for inputs in encoding.encoder.origins()])


def _cross_tables(encoding: Encoding) -> Iterator[tuple[Cross, np.ndarray, np.ndarray]]:
    """Each cross, its columns of Z, and their values in each of its cells."""
    encoder, scaler = encoding.encoder, encoding.scaler
    shown, start = np.array(scaler.encoded_columns()), encoder.base.width
    for cross in encoder.crosses if isinstance(encoder, CrossedEncoder) else ():
        stop = start + cross.scores.shape[1]
        table = scaler.narrowed(start, stop).scale(cross.padded_scores)[:, :-1]
        yield cross, np.flatnonzero((start <= shown) & (shown < stop)), table.T.copy()
        start = stop
