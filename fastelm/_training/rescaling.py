"""Put each split's held-out scores on the scale of the model that is returned.

The two differ where the model has learnt from later rows, or from fuller category scores. The same
score then means another risk and another share of alerts. What carries over is a score's rank among
a model's own training rows. So each split asks: had a threshold been placed by that rank, what
would the held-out rows have given?
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fastelm._data.arrays import Raw
from fastelm._fitted.heads import HeldOut
from fastelm._fitted.networks import Ensemble
from fastelm._fitted.predictor import Predictor
from fastelm._rows.cross_folds import NO_SOURCES
from fastelm._rows.sample import Sample
from fastelm._rows.splits import sides, without_first_splits
from .rows import FitResult, TrainingRows

_N_RANKS = 1_001
# The less two models agree, the less a rank carries over. Both are set by `bench.coverage`.
_DOUBT = 7.0
_LEAST_DOUBT = 0.025  # ranks carry over with a small bias, which more rows don't remove
_DITHER = 1e-3  # in standard deviations: above rounding errors, and too little to matter
_TAIL_ROWS = 10  # beyond the outermost ranks. With fewer, those would be mostly noise.


class Rescaling(NamedTuple):
    """Two models' scores at the same ranks, as (outputs, ranks)."""

    own: np.ndarray
    final: np.ndarray

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        """Past the outermost rank, a score moves as far as that rank does."""
        inner = scores.clip(self.own[:, 0], self.own[:, -1])
        each = zip(inner.T, self.own, self.final, strict=True)
        return np.column_stack([np.interp(*arguments) for arguments in each]) + (scores - inner)


def for_later_rows(result: FitResult, final: Ensemble) -> list[Rescaling]:
    """For each split. A model ranks all its training rows, as if they came in the next period.

    Its last period alone may be all weekend, or all winter.
    """
    (Z, _, weight, folds, _), n_splits = result.rows.sample, len(result.rows.splits)
    known, following = map(list, zip(*(sides(folds, k) for k in range(n_splits)), strict=True))
    clocks = _clock_directions(Z[known[-1]], Z[following[-1]])
    ranks = _ranks(np.full((2, final.n_outputs), _TAIL_ROWS / len(Z)))

    def of_model(ensemble: Ensemble, rows: np.ndarray, next_rows: np.ndarray) -> np.ndarray:
        rows = rows | ~rows.any()  # a tiny split's rows may all be outside the sample
        own = Z[rows].astype(np.float64)
        if len(next_rows):
            own[:, clocks != 0] = next_rows[:, clocks != 0].mean(axis=0)
        return _quantiles(ensemble.outputs(own), weight[rows], ranks)

    # Scaling holds a new row's clocks at the end of the training range.
    last = of_model(
        final, known[-1] | following[-1], np.where(clocks > 0, Z.max(0), Z.min(0))[None]
    )
    return [
        Rescaling(of_model(result.of_split(split), known[split], Z[following[split]]), last)
        for split in range(n_splits)
    ]


def for_fuller_scores(
    result: FitResult, rows: TrainingRows, final: Predictor, held_out: HeldOut, splits: np.ndarray
) -> tuple[HeldOut, float]:
    """Each model ranks its training rows as if they were new. `splits` scored the held-out rows.

    A row's own label is then in its scores, but that moves both models' ranks alike. Also returns
    the doubt that is left, as `ClassHead` describes it.
    """
    assert rows.probe is not None
    (raw, probe), rng, scores = rows.probe, np.random.default_rng(0), held_out.scores.copy()
    folds = without_first_splits(probe.folds, len(rows.splits) - len(result.rows.splits))
    scale, unlike = replace(rows.scale, sources=NO_SOURCES, dtype="float64"), []
    of_final = _as_if_learnt(result, final, raw, probe)
    for split in np.unique(splits[splits >= 0]):
        is_used, is_held = sides(folds, split)
        if not (is_used.any() and is_held.any()):
            continue
        Z = scale.whole(raw, np.resize(probe.cross_folds[is_held], len(folds)))
        own, weight = result.of_split(split).outputs(Z[is_used]), probe.weight[is_used]
        # A little noise parts tied scores, since the final model's ties are other ones.
        noise = partial(rng.normal, 0, _DITHER * own.std())
        pair, held = (own + noise(own.shape), of_final[is_used]), scores[splits == split]
        ranks = _ranks(np.max([_tail_shares(each, weight) for each in pair], axis=0))
        rescale = Rescaling(*(_quantiles(each, weight, ranks) for each in pair))
        scores[splits == split] = rescale(held + noise(held.shape))
        unlike.append(_unexplained(own, of_final[is_used]))
    doubt = _DOUBT * (sum(unlike) / max(1, len(unlike)) / len(folds)) ** 0.5
    return held_out._replace(scores=scores), max(doubt, _LEAST_DOUBT)


def _as_if_learnt(result: FitResult, final: Predictor, raw: Raw, probe: Sample) -> np.ndarray:
    """The final model's scores, and for a rare row without the member that never learnt from it.

    A split's model has learnt from every rare row that it ranks, and so scores those higher. The
    step is exact for a mean of members, and slightly long for a blend with flat networks.
    """
    scores, splits = final.outputs(Z := final.encoding.transform(raw)), result.rows.splits
    if not (splits.are_averaged and result.averaged_away):
        return scores
    is_rare = probe.codes != np.bincount(probe.codes, probe.weight).argmax()
    for fold in range(len(splits)):
        if (own := is_rare & (probe.folds == fold)).any():
            unlearnt = result.of_split(fold).outputs(Z[own])
            scores[own] += (scores[own] - unlearnt) / (len(splits) - 1)
    return scores


def _unexplained(first: np.ndarray, second: np.ndarray) -> float:
    """1 less the squared correlation of two models' ranks."""
    first, second = (own.argsort(0, "stable").argsort(0) for own in (first, second))
    first, second = (own - own.mean(axis=0) for own in (first, second))
    product = max(0, (first * second).sum()) ** 2
    return float(max(0, 1 - product / max((first**2).sum() * (second**2).sum(), 1e-300)))


def _clock_directions(earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
    """1 for a column of Z that rises with time, as a date or a serial number does; -1 or else 0."""
    if not (len(earlier) and len(later)):
        return np.zeros(later.shape[1])
    (low, high), (new_low, new_high) = (
        np.quantile(own[:: 1 + len(own) // 1000], [0.01, 0.99], axis=0) for own in (earlier, later)
    )
    return (new_low > high) * 1.0 - (new_high < low)


def _tail_shares(scores: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """(2, outputs): of the lowest few rows, and the highest. A sample's rare rows are light."""
    ordered = weight[scores.argsort(0, "stable")] / weight.sum()
    return np.array([own[:_TAIL_ROWS].sum(axis=0) for own in (ordered, ordered[::-1])])


def _ranks(tail_shares: np.ndarray) -> np.ndarray:
    """Evenly spaced in log odds, since thresholds lie in the tails. It is (outputs, ranks)."""
    low, high = np.log(np.minimum(tail_shares, 0.5))
    return 1 / (1 + np.exp(np.linspace(-low, high, _N_RANKS, axis=1)))


def _quantiles(scores: np.ndarray, weight: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    quantiles = []
    for own, wanted in zip(scores.T, ranks, strict=True):
        order = own.argsort(kind="stable")
        reached = (weight[order].cumsum() - weight[order] / 2) / weight.sum()
        quantiles.append(np.interp(wanted, reached, own[order]))
    return np.array(quantiles)
