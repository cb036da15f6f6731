"""Choose the columns among which crosses are sought, and cut each into bins."""

from typing import NamedTuple

import numpy as np

from ..categories import CategoryCoding
from ..crosses import Base, Factor
from ..pooling import pooled_columns, row_counts
from ..table import TableEncoder
from .supervision import Supervision

_MOST_CANDIDATES = 24  # which make 276 pairs
_MOST_LEVELS = 300  # past this, a cross's cells would hold too few rows
_MOST_VALUES = 64  # a number with up to this many has a bin for each
_QUANTILES = 16
_HUGE = 1e100  # values are clipped to this where they are squared


class Candidate(NamedTuple):
    factor: Factor
    discrete: bool  # whether each level or value has its own bin
    crossable: bool  # if not, it only serves the additive model


def choose_candidates(base: Base, encoded: np.ndarray, labels: Supervision) -> list[Candidate]:
    """A category of too many levels stands as its last score, so that its effect is still known."""
    plain: list[tuple[int, int]] = []  # each is (input, part)
    coded: list[tuple[int, int]] = []
    categories: dict[int, CategoryCoding] = {}
    for column in range(base.n_features):
        coding = base.codings[column] if isinstance(base, TableEncoder) else "number"
        if isinstance(coding, CategoryCoding):
            categories[column] = coding
            coded.append((column, coding.width - 1))
        elif not isinstance(coding, str):
            coded += [(column, part) for part in range(coding.width)]
        elif coding == "number":
            plain.append((column, 0))

    chosen = plain + coded
    if len(chosen) > _MOST_CANDIDATES:
        # The kinds take turns, since a day of the month shows nothing until it is crossed.
        strength = _strengths(encoded, labels)
        turn: dict[tuple[int, int], int] = {}
        for kind in coded, plain:
            ranked = sorted(kind, key=lambda pair: -strength[base.starts[pair[0]] + pair[1]])
            turn |= {pair: place for place, pair in enumerate(ranked)}
        chosen = sorted(turn, key=turn.__getitem__)[:_MOST_CANDIDATES]

    candidates = []
    for column, part in sorted(chosen):
        if column in categories and (n_levels := len(categories[column].levels)) <= _MOST_LEVELS:
            candidates.append(Candidate(Factor(column, 0, n_levels + 1, None), True, True))
        else:
            edges, discrete = _cut(encoded[:, base.starts[column] + part], labels.counts)
            crossable = column not in categories
            factor = Factor.of_number(column, part, edges)
            candidates.append(Candidate(factor, discrete and crossable, crossable))
    return candidates


def _strengths(encoded: np.ndarray, labels: Supervision) -> np.ndarray:
    """Each column's largest squared correlation with a class or a target."""
    shares = labels.counts / labels.counts.sum()
    values = np.clip(encoded.astype(np.float64, copy=False), -_HUGE, _HUGE)
    missing = np.isnan(values)
    values[missing] = 0
    values -= shares @ values / (np.maximum(shares @ ~missing, 1e-300) if missing.any() else 1)
    values[missing] = 0
    outcomes = labels.outcomes().T
    centred = outcomes - (outcomes @ shares)[:, None]
    covariance = (centred * shares) @ values
    variances = np.outer(centred**2 @ shares, shares @ np.square(values, out=values))
    # Rounded, so that columns that tie are in the same order however the sums were made.
    return (covariance**2 / np.maximum(variances, 1e-300)).max(axis=0).round(12)


def _cut(values: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, bool]:
    """The edges of a number's bins, each between two pooled values, and whether all have one."""
    is_discrete = len(np.unique(values[np.isfinite(values)])) <= _MOST_VALUES
    (values,), (order,) = pooled_columns(values[:, None], row_counts(counts))
    distinct = np.unique(values[np.isfinite(values)])
    # Not midway, where among evenly spaced values an edge would be one of them.
    edges = 0.499 * distinct[:-1] + 0.501 * distinct[1:]
    if is_discrete or not len(edges):
        return np.unique(edges), is_discrete
    order = order[: np.count_nonzero(values < np.inf)]
    upto = counts[order].cumsum()
    marks = upto.searchsorted((np.arange(1, _QUANTILES) / _QUANTILES - 1e-9) * upto[-1])
    below = distinct.searchsorted(values[order[marks]])
    return np.unique(edges[np.minimum(below, len(edges) - 1)]), False
