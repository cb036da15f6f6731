"""Measures of a classifier: every way to cut its ranked scores, its recalls and G-means."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Cuts:
    """Cut i flags the rows whose score is at least scores[i], which falls as i rises."""

    scores: np.ndarray
    true_positives: np.ndarray
    false_positives: np.ndarray

    @property
    def recall(self) -> np.ndarray:
        return self.true_positives / self.true_positives[-1]

    @property
    def false_positive_rate(self) -> np.ndarray:
        return self.false_positives / self.false_positives[-1]

    @property
    def precision(self) -> np.ndarray:
        return self.true_positives / (self.true_positives + self.false_positives)

    @property
    def flag_rate(self) -> np.ndarray:
        flagged = self.true_positives + self.false_positives
        return flagged / flagged[-1]

    @property
    def roc_auc(self) -> float:
        recall, rate = np.append(0, self.recall), np.append(0, self.false_positive_rate)
        return float(np.trapezoid(recall, rate))

    @property
    def average_precision(self) -> float:
        return float(np.diff(self.recall, prepend=0) @ self.precision)

    def threshold(self, cut: int) -> float:
        """Halfway to the next lower score, where new rows are least likely to fall wrongly."""
        lower = self.scores[cut + 1] if cut + 1 < len(self.scores) else self.scores[cut] - 1
        return float(min((self.scores[cut] + lower) / 2, np.nextafter(self.scores[cut], -np.inf)))


def cut_scores(scores: np.ndarray, positive: np.ndarray, weight: np.ndarray) -> Cuts:
    """Weights must be above zero, and both sides present."""
    order = np.argsort(-scores)
    scores, positive, weight = scores[order], positive[order], weight[order]
    ends = np.append(scores[1:] != scores[:-1], True)
    hits, false_alarms = (weight * positive).cumsum(), (weight * ~positive).cumsum()
    return Cuts(scores[ends], hits[ends], false_alarms[ends])


def rarest(class_weights: np.ndarray) -> int:
    """The default positive class. Of equally rare ones, the last: 1 rather than 0."""
    return int(np.flatnonzero(class_weights <= class_weights.min() * (1 + 1e-9))[-1])


def geometric_mean(recalls: np.ndarray) -> np.ndarray:
    """Over the last axis, by logarithms: a product of many recalls would underflow."""
    with np.errstate(divide="ignore"):
        return np.exp(np.log(recalls).mean(axis=-1))


def recalls_of_folds(hits: np.ndarray, valid_weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two sets of recalls, from hits[network, fold, alpha, class].

    The first is each fold's, with NaN where it lacks the class. The second is those to average:
    of the folds that have every class, or else of all folds pooled.
    """
    each = np.minimum(hits / np.where(valid_weight > 0, valid_weight, np.nan)[:, None], 1)
    complete, seen = valid_weight.all(axis=1), valid_weight.any(axis=0)
    if complete.any():
        return each, each[:, complete]
    if not seen.any():  # no row could be spared for validation
        return each, np.zeros_like(hits[:, :1])
    pooled = hits.sum(axis=1, keepdims=True)[..., seen] / valid_weight.sum(axis=0)[seen]
    return each, np.minimum(pooled, 1)
