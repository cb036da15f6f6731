"""From walks to each input's contribution to a model's margins, and to its importance."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from fastelm._base.pool import Pool
from fastelm._columns.drift import Watch
from fastelm._columns.encoder import Matches
from fastelm._columns.typical import Typical, expand
from fastelm._columns.wide import WideEncoder
from fastelm._data.features import Features, Raw
from fastelm._fitted.decision import Decision
from fastelm._fitted.fitted import AnyFitted
from fastelm.kernels.walks import WALKED_ROWS
from . import sparse
from .networks import plan_walkers
from .walks import Rows, Walks

_BLOCK_CELLS, _MOST_BLOCK_ROWS = 1 << 21, 256
_SLOWER_THAN_PREDICTING = 20
_COST_ORDERS = 4  # in which the inputs' shares of the scores are passed through a cost matrix


class Contributions(NamedTuple):
    inputs: Any  # indexes the input columns that have values here. The others' are 0.
    values: np.ndarray  # (rows, those inputs, outputs)


class Explainer:
    """A row's margins, or a regressor's scores, are `base` plus its contributions.

    It is safe to share between threads.
    """

    def __init__(self, fitted: AnyFitted, typical: Typical) -> None:
        self._encoding, self._ensemble = fitted.predictor.encoding, fitted.predictor.ensemble
        self._decision, self._typical = fitted.decision, typical
        self._base_encoder = base = self._encoding.encoder.base
        self._wide = base if isinstance(base, WideEncoder) else None
        start = (np.zeros((1, base.width)), {}) if self._wide else expand(base, typical.usual)
        usual = Rows.read(self._encoding, *start)
        self._walks = Walks(self._encoding, usual)
        self._walkers = plan_walkers(self._ensemble, self._walks)
        cells = max(self._walks.n_sources, len(self._walks.players) * self._ensemble.n_outputs)
        self._block_rows = max(
            WALKED_ROWS, min(_MOST_BLOCK_ROWS, _BLOCK_CELLS // cells) // WALKED_ROWS * WALKED_ROWS
        )
        # True Shapley values average 0 over the typical rows, so their mean there is pure error.
        self._bias = self._credits(usual).mean(axis=0)
        self._mean_scores = self._ensemble.outputs(usual.Z).mean(axis=0)
        self.base, self._has_costs = self._mean_scores, False
        if isinstance(self._decision, Decision):
            self.base = self._decision.margins(self._mean_scores[None])[0]
            self._has_costs = self._decision.costs is not None

    def stream(
        self, features: Features, pool: Pool, watch: Watch | None = None
    ) -> Iterator[Contributions]:
        """Each block's, in order."""
        flops = _SLOWER_THAN_PREDICTING * self._block_rows * self._ensemble.row_cost[0]
        flops *= features.n_rows > self._block_rows
        return pool.map(lambda part: self._explain(*part), self._read(features, watch), flops)

    def importances(self, pool: Pool) -> tuple[np.ndarray, np.ndarray]:
        """Some inputs, ascending, and the mean size of their contributions on the balanced rows."""
        balanced, size = self._typical.balanced, self._block_rows
        if self._wide:
            blocks = self.stream(sparse.typical_features(self._wide, balanced), pool)
        else:
            parts = (balanced[start : start + size] for start in range(0, len(balanced), size))
            blocks = (self._explain(None, *expand(self._base_encoder, part)) for part in parts)
        each = [(own.inputs, np.abs(own.values).sum(axis=(0, 2))) for own in blocks]
        inputs, sizes = map(np.concatenate, zip(*each, strict=True))
        inputs, places = np.unique(inputs, return_inverse=True)
        return inputs, np.bincount(places, sizes)

    def _read(
        self, features: Features, watch: Watch | None
    ) -> Iterator[tuple[Raw, np.ndarray, Matches]]:
        """A table is slow to read in blocks as small as the walks want, so larger ones are cut."""
        size, base = self._block_rows, self._base_encoder
        for raw in features.blocks(size * max(1, min(32, _BLOCK_CELLS // (size * base.width)))):
            encoded, matches = base.read(raw)
            encoded = np.ascontiguousarray(encoded, np.float64)
            if watch is not None:
                watch.add(encoded, matches)
            matrix: Any = self._wide and self._wide.as_matrix(raw)
            for start in range(0, len(encoded), size):
                rows = slice(start, start + size)
                own = {i: m._replace(positions=m.positions[rows]) for i, m in matches.items()}
                yield self._wide and matrix[rows], encoded[rows], own

    def _explain(self, matrix: Raw, encoded: np.ndarray, matches: Matches) -> Contributions:
        rows = Rows.read(self._encoding, encoded, matches)
        values = self._credits(rows) - self._bias
        # The walks round otherwise than a prediction does. What they miss goes by size.
        missed = self._ensemble.outputs(rows.Z) - self._mean_scores - values.sum(axis=1)
        sizes = np.abs(values)
        values += sizes / np.maximum(sizes.sum(axis=1, keepdims=True), 1e-300) * missed[:, None]
        if self._has_costs:
            values = self._through_costs(values)
        if self._wide:
            return Contributions(*sparse.spread(self._wide, matrix, values))
        return Contributions(np.arange(values.shape[1]), values)

    def _credits(self, rows: Rows) -> np.ndarray:
        changes = self._walks.changes(rows)
        return np.sum([walk(changes) for walk in self._walkers], axis=0)

    def _through_costs(self, values: np.ndarray) -> np.ndarray:
        """Expected costs aren't linear in the scores, so the scores' parts take walks too."""
        rng, result = np.random.default_rng(0), np.zeros_like(values)
        orders = [rng.permutation(values.shape[1]) for _ in range(_COST_ORDERS)]
        for order in [*orders, *(order[::-1] for order in orders)]:
            steps = np.pad(values[:, order], ((0, 0), (1, 0), (0, 0)))
            scores = self._mean_scores + steps.cumsum(axis=1)
            margins = self._decision.margins(scores.reshape(-1, scores.shape[2]))
            result[:, order] += np.diff(margins.reshape(scores.shape), axis=1)
        return np.where(values.any(axis=2, keepdims=True), result / (2 * _COST_ORDERS), 0)
