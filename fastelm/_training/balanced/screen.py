"""A cheap test of which columns tell the classes apart, alone or in pairs.

Blind nodes spread evenly over the columns, so a few telling ones get lost among many idle ones.
The screen compares the classes' means of each column's rank, and of each product of two ranks.

Nodes that follow it have seen labels. Out-of-fold scores stay honest because a column counts only
by what it shows in *every* split's training rows, beyond a bar that chance seldom reaches: with
any fold's labels hidden, it would have been picked all the same.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fastelm._columns.sparse import WideEncoder
from ..rows import TrainingRows

# Pairs cost rows × columns² operations, and splits × classes × columns² cells. Past any of
# these bounds, only the most varied columns are paired. The third keeps tiny fits quick.
_PAIR_OPERATIONS, _PAIR_CELLS, _PAIRS_A_ROW = 4e8, 5e5, 20
# Labels share nodes if there are so few columns that any node is near enough, or if all their
# telling columns are little more than one label's. More labels save more time, and may differ more.
_FEW_COLUMNS, _EXCESS_A_LABEL, _MOST_EXCESS = 6, 0.1, 0.6


class Screen(NamedTuple):
    """Both have an entry for each column of Z."""

    evidence: np.ndarray  # on the scale of a z-score, and 0 under the bar
    varying: np.ndarray

    def chances(self, focus: float) -> np.ndarray:
        """The share `focus` goes by the evidence, and the rest evenly to the columns that vary."""
        even = self.varying / max(1, self.varying.sum())
        if not self.evidence.any():
            return even
        return (1 - focus) * even + focus * self.evidence / self.evidence.sum()


def screen_columns(rows: TrainingRows, is_on: bool) -> Screen:
    """A column's evidence is that of its own test or of its best pair's, in both of its views.

    A target is tested as two classes, above and below its mean. The best target's evidence counts.
    """
    varying = np.ptp(rows.sample.Z, axis=0) > 0
    return Screen(_each_evidence(rows).max(axis=0) if is_on else np.zeros(len(varying)), varying)


def labels_read_alike(rows: TrainingRows) -> bool:
    """Whether the same nodes can serve all of these targets about as well as each one's own.

    Labels that each rest on a few columns of their own lose about 3 points of G-mean by sharing.
    So does a label whose encoding would have scores for the others too.
    """
    encoder = rows.encoding.encoder
    if isinstance(encoder, WideEncoder) or any(own.coding.n_informed for own in encoder.inputs):
        return False
    if (n_columns := rows.encoding.scaler.n_scaled) <= _FEW_COLUMNS:
        return True
    evidence = _each_evidence(rows)[:, n_columns:]  # one view of each column
    telling = evidence[evidence.any(axis=1)]
    if not len(telling):
        return True
    shares = telling / telling.sum(axis=1, keepdims=True)
    # The inverse of the summed squares is the effective number of columns.
    of_each, of_all = np.mean(1 / (shares**2).sum(axis=1)), 1 / (shares.mean(axis=0) ** 2).sum()
    return bool(of_all <= of_each * (1 + min(_MOST_EXCESS, _EXCESS_A_LABEL * rows.n_targets)))


def _each_evidence(rows: TrainingRows) -> np.ndarray:
    """(targets, columns of Z), or a single row for classes. A constant target has none."""
    each = map(rows.by_sign, range(rows.n_targets)) if rows.n_targets else [rows]
    none = np.zeros(rows.encoding.scaler.width)
    return np.array([_evidence(own) if np.count_nonzero(own.support) > 1 else none for own in each])


def _evidence(rows: TrainingRows) -> np.ndarray:
    scaler = rows.encoding.scaler
    d, first_rank = scaler.n_scaled, scaler.first_rank
    values = rows.sample.Z[:, d:-1]  # the missing flags, and then the ranks
    totals, sums, squares = _sum_by_split(rows, values, paired=False)
    counts = totals / totals[-1] * rows.support[:, None]  # in distinct rows
    means, variances = _moments(totals, sums, squares)
    counts /= _overdispersion(counts, means, variances)
    evidence = _excess(counts, means, variances, values.shape[1])

    paired = _columns_to_pair(rows, variances[-1].mean(axis=0), first_rank - d)
    moments = _moments(*_sum_by_split(rows, values[:, paired], paired=True))
    products = _excess(counts, *moments, len(paired) * (len(paired) + 1) // 2)
    best = products.reshape(len(paired), -1).max(axis=1)
    evidence[paired] = np.maximum(evidence[paired], best)
    return np.r_[evidence[first_rank - d :], evidence, 0]


def _columns_to_pair(rows: TrainingRows, variances: np.ndarray, first: int) -> np.ndarray:
    n_rows, n_cells = rows.support.sum(), (len(rows.splits) + 1) * len(rows.support)
    pairs = min(_PAIR_OPERATIONS / n_rows, _PAIR_CELLS / n_cells, _PAIRS_A_ROW * n_rows)
    most = max(1, int(pairs**0.5))
    return first + np.argsort(-variances[first:].round(9), kind="stable")[:most]


def _sum_by_split(rows: TrainingRows, values: np.ndarray, paired: bool) -> list[np.ndarray]:
    """The weighted sums of 1, f and f², where f is each column, or each product of two.

    Each is (splits + 1, classes, features), over a split's training rows and last over all rows.
    """
    sample, n_classes = rows.sample, len(rows.support)
    members, bounds = sample.training_subsets(len(rows.splits))
    shape = len(bounds) - 1, n_classes
    totals = np.zeros((*shape, 1))
    sums, squares = np.zeros((2, *shape, values.shape[1] ** (2 if paired else 1)))
    for subset, (start, stop) in enumerate(pairwise(bounds)):
        codes = sample.codes[members[start:stop]]
        for code in range(n_classes):
            own = members[start:stop][codes == code]
            weight, block = sample.weight[own], values[own]
            totals[subset, code] = weight.sum()
            for out in (sums, squares):
                out[subset, code] = ((block.T * weight if paired else weight) @ block).ravel()
                block *= block
    if rows.splits.complement:
        for each in (totals, sums, squares):
            each[-1] = each.sum(axis=0)
            each[:-1] = each[-1] - each[:-1]
    return [np.maximum(totals, 1e-12 * totals[-1]), sums, squares]


def _moments(
    totals: np.ndarray, sums: np.ndarray, squares: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each class's means and variances.

    No variance is below the classes' average, since a few rare rows may agree by luck.
    """
    means = sums / totals
    variances = squares / totals - means**2
    return means, np.maximum(variances, variances.mean(axis=1, keepdims=True).clip(1e-6))


def _overdispersion(counts: np.ndarray, means: np.ndarray, variances: np.ndarray) -> float:
    """How many rows are worth one independent row, by how far the splits' means stray.

    Rows of one group, or of one period, resemble each other, and would pass the bar by chance.
    """
    strayed = ((means[:-1] - means[-1]) ** 2 / variances[-1]).sum(axis=0)
    expected = (1 / counts[:-1] - 1 / counts[-1]).sum(axis=0)
    ratios = (strayed / np.maximum(expected, 1e-12)).mean(axis=0)
    ratios = ratios[ratios > 1e-6]  # a constant column can't stray
    return max(1.0, float(np.median(ratios))) if len(ratios) else 1.0


def _excess(
    counts: np.ndarray, means: np.ndarray, variances: np.ndarray, n_tests: int
) -> np.ndarray:
    """The root of what the least of the splits' χ², for equal class means, has over the bar."""
    precision = (counts / variances)[:-1]
    centre = (precision * means[:-1]).sum(axis=1) / precision.sum(axis=1)
    least = (precision * (means[:-1] - centre[:, None]) ** 2).sum(axis=1).min(axis=0)
    # The largest of n normal scores is seldom above √(2 ln n). Wilson and Hilferty's cube turns
    # that into a χ².
    freedom, z = counts.shape[1] - 1, np.sqrt(2 * np.log(n_tests + 1))
    bar = freedom * (1 - 2 / (9 * freedom) + z * np.sqrt(2 / (9 * freedom))) ** 3
    return np.sqrt(np.maximum(least - bar, 0))
