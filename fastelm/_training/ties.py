"""Held-out scores that tie as the fitted model's do."""

from typing import NamedTuple

import numpy as np

from fastelm._columns.encoders import Encoder
from fastelm._data.arrays import Raw
from fastelm._data.tables import as_features
from fastelm._fitted.heads import HeldOut
from fastelm._fitted.metrics import rarest
from fastelm._fitted.outputs import class_margin
from fastelm._fitted.predictor import Predictor
from fastelm._rows.duplicates import Repeats

_FEWEST_ROWS = 10
_LEAST_SHARE = 0.01  # of some class, that they must make up between them
_MOST_KINDS = 1_000


class Ties(NamedTuple):
    """Rows that many others equal.

    Each fold's model scores them a little differently, but the fitted model gives them all one
    score, so no cut can pass between them.
    """

    raw: Raw  # one row of each kind
    keys: np.ndarray  # the hashes of those rows
    sample_keys: np.ndarray  # of each row of the sample
    ids: tuple[str, ...]  # the columns that the hashes leave out

    def kinds(self, keys: np.ndarray) -> np.ndarray:
        """Each key's row of `raw`, or -1."""
        order = np.argsort(self.keys)
        nearest = order[np.searchsorted(self.keys[order], keys) % len(order)]
        return np.where(self.keys[nearest] == keys, nearest, -1)

    def place(self, held_out: HeldOut, keys: np.ndarray, predictor: Predictor) -> HeldOut:
        """Scores that tie as the fitted model's do, in the order that they had out of fold.

        Giving each row the fitted model's own score would flatter it, since it has learnt which
        kinds had most rare rows. So those scores are dealt out by rank: by the rarest class's
        margin, among the rows that lean to the same other class.
        """
        (scores, _, weight), kinds = held_out, self.kinds(keys)
        fitted = np.where(kinds[:, None] >= 0, predictor.scores(self.raw)[kinds], scores)
        rare, placed = rarest(held_out.prevalence), fitted.copy()
        rivals = np.where(np.arange(scores.shape[1]) == rare, -np.inf, fitted).argmax(axis=1)
        shuffled = np.random.default_rng(0).permutation(len(scores))  # as rows may be by class
        for rival in np.unique(rivals):
            rows = shuffled[rivals[shuffled] == rival]
            takers, givers = (
                rows[class_margin(own[rows], rare).argsort(kind="stable")]
                for own in (scores, fitted)
            )
            reached = weight[takers].cumsum() - weight[takers] / 2
            placed[takers] = fitted[givers[weight[givers].cumsum()[:-1].searchsorted(reached)]]
        return held_out._replace(scores=placed)


def find_ties(
    raw: Raw, codes: np.ndarray, repeats: Repeats | None, encoder: Encoder
) -> Ties | None:
    # What looked like an id in the sample may recur in the other rows, and be learnt after all.
    if repeats is None or not set(repeats.ids) <= set(encoder.left_out):
        return None
    sample_keys = repeats.hashes[repeats.kinds]
    keys, first, counts = np.unique(sample_keys, return_index=True, return_counts=True)
    tied = np.flatnonzero(np.isin(keys, repeats.hashes[repeats.is_divided], kind="sort"))
    tied = tied[counts[tied] >= _FEWEST_ROWS]
    rows = np.sort(first[tied[np.argsort(-counts[tied], kind="stable")[:_MOST_KINDS]]])
    is_tied = np.isin(sample_keys, sample_keys[rows], kind="sort")
    if (np.bincount(codes, is_tied) < _LEAST_SHARE * np.bincount(codes)).all():
        return None
    return Ties(as_features(raw).take(rows), sample_keys[rows], sample_keys, repeats.ids)
