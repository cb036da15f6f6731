"""Rows that many others equal. Each fold's model scores them a little differently, but the fitted
model gives them all one score, so no cut can pass between them."""

from typing import NamedTuple

import numpy as np

from fastelm._data.features import Raw
from fastelm._data.inputs import as_features
from fastelm._data.repeats import Repeats

# Of one class. With so many, no single row's label moves their score much.
_FEWEST_ROWS = 10
_LEAST_SHARE = 0.01  # of some class, that they must make up between them
_MOST_KINDS = 1_000


class Ties(NamedTuple):
    raw: Raw  # one row of each kind
    keys: np.ndarray  # of those rows
    sample_keys: np.ndarray  # of each row of the sample

    def kinds(self, keys: np.ndarray) -> np.ndarray:
        """Each key's row of `raw`, or -1."""
        order = np.argsort(self.keys)
        nearest = order[np.searchsorted(self.keys[order], keys) % len(order)]
        return np.where(self.keys[nearest] == keys, nearest, -1)

    def relabelled(self, old: np.ndarray, new: np.ndarray) -> "Ties":
        """For the same sample, once its `y_hashes` have changed."""
        sample_keys, kinds = self.sample_keys - old + new, self.kinds(self.sample_keys)
        keys = np.empty_like(self.keys)
        keys[kinds[kinds >= 0]] = sample_keys[kinds >= 0]
        return Ties(self.raw, keys, sample_keys)


def find_ties(raw: Raw, codes: np.ndarray, repeats: Repeats | None) -> Ties | None:
    if repeats is None:
        return None
    tied = np.flatnonzero(repeats.is_divided & (repeats.counts >= _FEWEST_ROWS))
    tied = tied[np.argsort(-repeats.counts[tied], kind="stable")[:_MOST_KINDS]]
    sizes, rows = np.bincount(codes), np.sort(repeats.first[tied])
    if (np.bincount(codes, np.isin(repeats.kinds, tied)) < _LEAST_SHARE * sizes).all():
        return None
    sample_keys = repeats.keys[repeats.kinds]
    return Ties(as_features(raw).take(rows), sample_keys[rows], sample_keys)
