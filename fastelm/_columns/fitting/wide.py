"""Choose the columns of wide sparse input that are kept, and score the rest."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastelm._data.features import Raw
from fastelm._data.sparse import as_csr, canonical, entry_rows
from ..encoder import Matches, TrainingEncoder
from ..pooling import pooled, row_counts
from ..wide import WideEncoder, presence_and_value
from .evidence import fit_evidence
from .supervision import Supervision
from .tallies import FEWEST_ROWS

MAX_DENSE_COLUMNS = 512  # up to here, sparse input is encoded as its dense array would be
_N_FREQUENT = 64
_N_BUCKETS = 128
_N_TELLING = 32
_LEAST_TELLING_SHARE = 0.01  # of the rows, for a column to be worth keeping as it is
_LEAST_TELLING_Z = 4.0


@dataclass(frozen=True, eq=False)
class TrainingWide(TrainingEncoder):
    encoder: WideEncoder
    by_presence: np.ndarray  # the encoder's, for each of the fits of `fit_evidence`
    by_value: np.ndarray
    own_sets: np.ndarray  # of each cross fold, in the final fit

    def read(self, raw: Raw, cross_folds: np.ndarray) -> tuple[np.ndarray, Matches]:
        return self._encode(self.encoder.as_matrix(raw), self.own_sets[cross_folds]), {}

    @property
    def informed(self) -> list[int]:
        return list(range(len(self.encoder.kept), self.encoder.width))

    def rescore(
        self, raw: Raw, encoded: np.ndarray, matches: Matches, sets: np.ndarray
    ) -> np.ndarray:
        matrix = self.encoder.as_matrix(raw)
        return np.array([self._encode(matrix, own)[:, self.informed] for own in sets])

    def _encode(self, matrix: Any, sets: np.ndarray) -> np.ndarray:
        out = np.empty((matrix.shape[0], self.encoder.width))
        for fit in np.unique(sets):
            rows, coefficients = sets == fit, (self.by_presence[fit], self.by_value[fit])
            out[rows] = self.encoder.encode_with(matrix[np.flatnonzero(rows)], *coefficients)
        return out


def fit_wide(matrix: Any, labels: Supervision) -> TrainingEncoder:
    matrix = canonical(as_csr(matrix))
    rows = row_counts(labels.weight)
    if labels.n_scores:
        matrix = _without_lone_columns(matrix, rows)
    known, positions = np.unique(matrix.indices.astype(np.int64), return_inverse=True)
    weight = labels.weight[entry_rows(matrix)]
    filled = np.bincount(positions, weight, len(known))
    if not labels.n_scores or not len(known):
        known = np.sort(known[np.argsort(-filled, kind="stable")[:_N_FREQUENT]])
        n, unscored = len(known), np.empty((len(known), 0))
        encoder = WideEncoder(
            matrix.shape[1], known, np.arange(n), _N_BUCKETS, np.ones(n), unscored, unscored
        )
        return TrainingEncoder(encoder)

    magnitudes = np.nan_to_num(np.abs(matrix.data)) * (weight / filled[positions])
    scales = np.clip(np.bincount(positions, magnitudes), 1e-300, 1e300)
    # A column's scale is stored, and in a column of few entries it would tell their values.
    counts = np.bincount(positions, rows[entry_rows(matrix)])
    scales = pooled(scales[:, None], counts)[:, 0]
    presence, value = presence_and_value(matrix, positions, scales)
    by_presence, presence_fits = fit_evidence(presence, labels)
    by_value, value_fits = np.empty((len(known), 0)), presence_fits[..., :0]
    if not np.allclose(value.data[presence.data > 0], 0.5):  # else values add nothing
        by_value, value_fits = fit_evidence(value, labels)
    kept = _telling_columns(presence, value, filled / labels.weight.sum(), labels)
    encoder = WideEncoder(matrix.shape[1], known, kept, 0, scales, by_presence, by_value)
    return TrainingWide(encoder, presence_fits, value_fits, labels.sources.chosen[0])


def _without_lone_columns(matrix: Any, rows: np.ndarray) -> Any:
    """The evidence of a column that only one row fills would be that row's label."""
    positions = np.unique(matrix.indices, return_inverse=True)[1]
    shared = matrix.copy()
    shared.data[np.bincount(positions, rows[entry_rows(matrix)])[positions] < FEWEST_ROWS] = 0
    shared.eliminate_zeros()
    return shared


def _telling_columns(
    presence: Any, value: Any, filled: np.ndarray, labels: Supervision
) -> np.ndarray:
    """Choose common columns that clearly go with the labels, or are dense enough to interact.

    This choice is not cross-fitted, so its bar is set where chance seldom reaches.
    """
    common = np.flatnonzero(filled >= _LEAST_TELLING_SHARE)
    outcomes, total = labels.outcomes(), labels.counts.sum()
    centred = outcomes - (outcomes * labels.counts[:, None]).sum(axis=0) / total
    weighted = centred * labels.counts[:, None]
    z = np.zeros(len(common))
    for view in (presence[:, common], value[:, common]):
        mean = (view.T @ labels.counts)[:, None] / total
        variance = np.maximum((view.power(2).T @ labels.counts)[:, None] / total - mean**2, 0)
        # The added 1 keeps a few chance hits in a rare class from looking significant.
        spread = np.sqrt(variance * (weighted * centred).sum(axis=0) + 1)
        z = np.maximum(z, (np.abs(view.T @ weighted) / spread).max(axis=1))
    ranked = np.argsort(-z, kind="stable")
    worthy = (z >= _LEAST_TELLING_Z) | (filled[common] >= 0.5)
    return np.sort(common[ranked[worthy[ranked]][:_N_TELLING]])
