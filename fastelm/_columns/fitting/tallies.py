"""Counts of a category's levels by cross fold and class, and the scores that follow from them."""

from functools import partial
from typing import NamedTuple

import numpy as np

from ..categories import RARE_COUNT
from .supervision import scored_codes

_PRIOR_COUNT = 10.0  # observations at the overall class shares or means, added to every level
# A level or cell with fewer rows is never stored, since its score would give away one row's label.
FEWEST_ROWS = 2
MOST_COUNTS = 1 << 22  # 32 MB: of all of a table's levels, and again of all of its crosses


class Tally(NamedTuple):
    """Tallies of the same levels add up over blocks and partitions."""

    sums: np.ndarray  # as `TallyShape` describes them
    all_sums: np.ndarray  # the same for one level of all the rows, even of levels left out
    n_targets: int = 0

    @property
    def counts(self) -> np.ndarray:
        """(levels, cross folds, classes)."""
        return self.sums[..., : self.sums.shape[-1] - self.n_targets]

    @property
    def totals(self) -> np.ndarray:
        """(cross folds, classes)."""
        return self.all_sums[:, : self.sums.shape[-1] - self.n_targets]

    def scores(self, sets: np.ndarray, prior_rare_rows: float) -> tuple[np.ndarray, np.ndarray]:
        """Each level's scores for new rows, (levels, scores), and from each of these sets of cross
        folds, (sets, levels, scores). Training rows get the latter: a row encoded from its own
        label would look far more telling than any new row can.

        A level is smoothed with enough rows to hold `prior_rare_rows` of the class that is scored.
        """
        by_fold, n_rows = np.ascontiguousarray(self.sums.transpose(1, 2, 0)), self.totals.sum()
        score = _target_scores if self.n_targets else partial(_class_scores, prior_rare_rows)

        def of_set(folds: np.ndarray) -> np.ndarray:
            sums = by_fold[folds].sum(axis=0)
            is_known = sums[: len(sums) - self.n_targets].sum(axis=0) > FEWEST_ROWS - 0.5
            return score(sums, self.all_sums[folds].sum(axis=0), n_rows) * is_known[:, None]

        of_sets = np.array([of_set(folds).astype(np.float32) for folds in sets])
        return of_set(np.ones(len(by_fold), bool)), of_sets


def _log_frequency(in_level: np.ndarray, total: float, n_rows: float) -> np.ndarray:
    return np.log(np.maximum((in_level / total * n_rows).round(6) / RARE_COUNT, 1.0))


def _target_scores(sums: np.ndarray, totals: np.ndarray, n_rows: float) -> np.ndarray:
    """For each level: its log frequency, then how far each target's smoothed mean is from usual."""
    in_level, total = sums[0], max(totals[0], np.finfo(float).tiny)
    excess = sums[1:] - totals[1:, None] / total * in_level
    means = (excess / (in_level + _PRIOR_COUNT)).round(12)  # so that a constant gives exactly 0
    return np.column_stack([_log_frequency(in_level, total, n_rows), *means])


def _class_scores(
    prior_rare_rows: float, counts: np.ndarray, totals: np.ndarray, n_rows: float
) -> np.ndarray:
    """For each level: its log frequency in `n_rows`, then the log lift that it gives to each class.

    `counts` is (classes, levels), and `totals` has each class's count.
    """
    in_level, total = counts.sum(axis=0), max(totals.sum(), np.finfo(float).tiny)
    columns = [_log_frequency(in_level, total, n_rows)]
    shares = totals / total
    for code in scored_codes(len(totals)):
        rarer = min(shares[code], 1 - shares[code])
        prior = max(_PRIOR_COUNT, prior_rare_rows / rarer if rarer > 0 else 0)
        columns.append(_log_lift(counts[code], in_level, shares[code], prior))
        if len(totals) == 2:  # log odds, so that it doesn't matter which class is rare
            columns[-1] -= _log_lift(counts[0], in_level, shares[0], prior)
    return np.column_stack(columns)


def _log_lift(in_class: np.ndarray, in_level: np.ndarray, share: float, prior: float) -> np.ndarray:
    """log(smoothed share of the class in each level / its share overall)."""
    if share <= 0:
        return np.zeros(len(in_level))
    return np.log((in_class / share + prior) / (in_level + prior))
