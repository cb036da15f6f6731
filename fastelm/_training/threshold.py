"""The smoothed G-mean, and the offsets that maximise it.

With a handful of rare rows the plain G-mean moves in big steps, and its maximum is mostly luck.
So each row counts as right by the chance that its margin would survive some normal noise.
"""

from functools import partial, reduce

import numpy as np

from fastelm._base.forking import cached_property
from fastelm._fitted.heads import HeldOut
from fastelm._fitted.metrics import geometric_mean
from fastelm._fitted.outputs import class_margin
from fastelm.kernels.activations import SIGMOID

_PROBIT = 1.702  # sigmoid(1.702 z) is within 0.01 of the normal distribution function
# With fewer rare rows than this, their scores' tail can't be seen. For two classes it is taken
# to be normal; for more, the noise is doubled.
_FEW_ROWS = 100
_TINY_ROWS = 20
# Moves to try, the smallest first so that it wins a tie.
_STEPS = np.array(sorted(np.linspace(-1, 1, 21), key=abs))
# The search costs classes², and gains little where there are many.
_MAX_SEARCHED_CLASSES = 32
_MOST_MARGINS = 1 << 20  # held at once, so a large sample tries its moves a few at a time

MOST_CELLS = 1 << 19  # 4 MB, of which a sum may need several


class SmoothedGmean:
    """Scores are (..., outputs, rows) here, which keeps NumPy's inner loops long."""

    def __init__(self, codes: np.ndarray, weight: np.ndarray) -> None:
        self.codes, self._shares = codes, weight / np.bincount(codes, weight)[codes]
        self.own = np.arange(codes.max() + 1)[:, None] == codes
        self._spans = row_spans(len(codes), len(self.own))

    def class_means(self, values: np.ndarray) -> np.ndarray:
        """From (..., rows) to each class's weighted mean, (..., classes)."""
        if len(self._spans) == 1:
            return values @ self._averaging
        parts = (values[..., s] @ (self.own[:, s] * self._shares[s]).T for s in self._spans)
        return reduce(np.add, parts)

    @cached_property
    def _averaging(self) -> np.ndarray:
        return (self.own * self._shares).T

    def midpoints(self, scores: np.ndarray) -> np.ndarray:
        """For each output, halfway between its own class's mean score and the others'."""
        means = self.class_means(scores)
        if scores.shape[-2] == 1:
            return means.mean(axis=-1)
        own = means.diagonal(axis1=-2, axis2=-1)
        return (own + (means.sum(axis=-1) - own) / (len(self.own) - 1)) / 2

    def margins(self, scores: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """Each row's score for its own class, less its best for another, after the offsets."""
        if scores.shape[-2] == 1:
            return (scores[..., 0, :] - offsets) * (2 * self.codes - 1)
        parts = []
        for span in self._spans:
            moved, own = scores[..., span] - offsets[..., None], self.own[:, span]
            parts.append((moved * own).sum(axis=-2) - np.where(own, -np.inf, moved).max(axis=-2))
        return np.concatenate(parts, axis=-1)

    def spread(self, margins: np.ndarray) -> np.ndarray:
        """The standard deviation within classes, pooled."""
        variance = self.class_means(margins**2) - self.class_means(margins) ** 2
        return np.sqrt(np.maximum(variance.mean(axis=-1, keepdims=True), 1e-6))

    def of_margins(self, margins: np.ndarray, noise: np.ndarray) -> np.ndarray:
        chances = SIGMOID(np.ascontiguousarray(margins * (_PROBIT / noise)))
        return geometric_mean(np.clip(self.class_means(chances), 1e-12, 1))

    def at_midpoints(self, scores: np.ndarray) -> np.ndarray:
        """How well the scores separate the classes, whatever their scale and offset."""
        margins = self.margins(scores, self.midpoints(scores))
        return self.of_margins(margins, self.spread(margins))


def best_offsets(held_out: HeldOut, support: np.ndarray) -> np.ndarray:
    """The G-mean's best offsets, unless a tiny class would then take too many other rows.

    The G-mean would give up a third of every other class for a chance of finding its two rows.
    """
    offsets = _search(held_out, support)
    if len(offsets) == 1 or not (excess := _excess(held_out, offsets, support)).any():
        return offsets
    # The other classes divide their rows as if it weren't there.
    (scores, codes, weight), free = held_out, np.flatnonzero(excess == 0)
    if len(free) > 1:
        rows = np.isin(codes, free)
        others = HeldOut(scores[rows][:, free], free.searchsorted(codes[rows]), weight[rows])
        moves = _search(others, support[free]) - offsets[free]
        offsets[free] += moves - moves.mean()
    return offsets + _excess(held_out, offsets, support)


def _excess(held_out: HeldOut, offsets: np.ndarray, support: np.ndarray) -> np.ndarray:
    """How far each offset must rise for its class to take no more than its rows can justify."""
    excess = np.zeros(len(offsets))
    for code in np.flatnonzero(support < _TINY_ROWS).tolist():
        others = held_out.codes != code
        margins = class_margin(held_out.scores[others] - offsets, code)
        kept = max(0, 1 - held_out.prevalence[code] - (support[code] / _TINY_ROWS) ** 2)
        cut = np.quantile(margins, kept, weights=held_out.weight[others], method="inverted_cdf")
        excess[code] = max(0, cut)
    return excess


def _search(held_out: HeldOut, support: np.ndarray) -> np.ndarray:
    """From the midpoints, a coarse and then a fine search along each output in turn."""
    gmean = SmoothedGmean(held_out.codes, held_out.weight)
    scores = np.ascontiguousarray(held_out.scores.T)
    if len(scores) == 1 and support.min() < _FEW_ROWS:
        return _between_normals(scores[0], gmean, support)
    offsets = gmean.midpoints(scores)
    if len(offsets) > _MAX_SEARCHED_CLASSES:
        return offsets
    spread = gmean.spread(gmean.margins(scores, offsets))
    noise = spread * support.min() ** -0.2  # as in kernel density estimation
    noise *= 2 if support.min() < _FEW_ROWS else 1
    n_parts = min(len(_STEPS), 1 + len(_STEPS) * scores.shape[1] // _MOST_MARGINS)
    for steps in (_STEPS * spread, _STEPS * spread / 4):
        for output in range(len(offsets)):
            move = partial(_moved_margins, gmean, scores - offsets[:, None], output)
            parts = np.array_split(steps[:, None], n_parts)
            merits = np.concatenate([gmean.of_margins(move(part), noise) for part in parts])
            offsets[output] += steps[merits.round(9).argmax()]
    return offsets


def _between_normals(scores: np.ndarray, gmean: SmoothedGmean, support: np.ndarray) -> np.ndarray:
    """The threshold that is equally many standard deviations from both classes' means.

    A variance from few rows is pulled toward the pooled one, then widened for the doubt left.
    """
    mean = gmean.class_means(scores)
    variance = np.maximum(gmean.class_means(scores**2) - mean**2, 1e-12)
    shrunk = (support * variance + 20 * variance.mean()) / (support + 20)
    deviation = np.sqrt(shrunk * (1 + 6 / support))
    return np.array([mean @ deviation[::-1] / deviation.sum()])


def _moved_margins(
    gmean: SmoothedGmean, scores: np.ndarray, output: int, steps: np.ndarray
) -> np.ndarray:
    """The margins after lowering one output by each step, without a copy of all the scores."""
    if len(scores) == 1:
        return gmean.margins(scores, steps)
    moved, own = scores[output] - steps, (scores * gmean.own).sum(axis=0)
    rival = np.delete(np.where(gmean.own, -np.inf, scores), output, axis=0).max(axis=0)
    return np.where(gmean.own[output], moved - rival, own - np.maximum(rival, moved))


def row_spans(n_rows: int, n_columns: int) -> list[slice]:
    """A few rows at a time, where each has a score for many classes. Usually just one span."""
    step = max(1, MOST_CELLS // n_columns)
    return [slice(start, start + step) for start in range(0, n_rows, step)]
