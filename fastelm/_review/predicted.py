"""Stream rows through a regressor, and keep their errors' sums and their predictions' bins."""

from collections.abc import Callable
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from fastelm._base.pool import Pool
from fastelm._columns.profile import Watch
from fastelm._data.arrays import Features
from fastelm._fitted.fitted import FittedRegressor
from fastelm._fitted.predictor import Predictor
from fastelm._fitted.readout import Readout
from fastelm._rows.partitions import Partitions, RowInfo
from .errors import ErrorSums
from .scored import scored_blocks
from .segments import Segments
from .stability import ScoreBins, Stability

_ROUNDING_NOISE = 1e-6  # of the scores' variance: enough to blur what float32 changes


class Predicted(NamedTuple):
    errors: ErrorSums  # of no rows, if they came without targets
    counts: np.ndarray  # (targets, the two references, bins)
    tallies: list[Any]  # of each partition's `Watch`

    def plus(self, other: "Predicted") -> "Predicted":
        errors = self.errors.plus(other.errors)
        return Predicted(errors, self.counts + other.counts, self.tallies + other.tallies)


def predict_rows(
    fitted: FittedRegressor, data: Partitions, watch: Watch, pool: Pool, segments: Segments | None
) -> tuple[ErrorSums, Stability]:
    """Also gives the stability of the target whose predictions have moved furthest.

    `data` has units only if it has targets.
    """
    readout, n_segments = fitted.decision, len(segments.keys) if segments else 1
    bins = [
        _references(own, readout.averaged_away) for own in readout.usual_scores.transpose(2, 0, 1)
    ]
    number = segments.number if segments else None
    summarise = partial(
        _summarise, fitted.predictor, readout, bins, type(watch), n_segments, number
    )
    errors, counts, tallies = data.reduce(summarise, Predicted.plus, pool)
    for own in tallies:
        watch.absorb(own)
    order = attrgetter("has_moved", "psi")
    each = (
        min(map(ScoreBins.stability, *own), key=order) for own in zip(bins, counts, strict=True)
    )
    return errors, max(each, key=order)


def _references(usual: np.ndarray, averaged_away: float) -> list[ScoreBins]:
    """Bins of the training rows' out-of-fold scores, and of their final ones.

    New predictions have moved only if they are like neither. A close fit's final scores are more
    spread than new ones, and out of fold, equal rows get one value for each fold.
    """
    pairs = zip(usual, (averaged_away, _ROUNDING_NOISE), strict=True)
    return [
        ScoreBins(own, len(own), share * own.var(), is_out_of_fold=True) for own, share in pairs
    ]


def _summarise(
    predictor: Predictor,
    readout: Readout,
    bins: list[list[ScoreBins]],
    watch_type: type[Watch],
    n_segments: int,
    number: Callable[[Any], np.ndarray] | None,
    features: Features,
    info: RowInfo,
    pool: Pool,
) -> Predicted:
    watch, errors = watch_type(predictor.encoding.profile), ErrorSums.none(n_segments, len(bins))
    segments = number(info.groups) if number else np.zeros(features.n_rows, np.int8)
    counts: Any = 0
    for rows, scores in scored_blocks(predictor, features, info, watch, pool):
        if info.units is not None:
            errors.add(
                readout.bounded(scores), info.targets(rows), info.weights(rows), segments[rows]
            )
        ones = np.ones(len(rows))
        each = zip(bins, scores.T, strict=True)
        counts += np.array([[own.count(new, ones) for own in pair] for pair, new in each])
    return Predicted(errors, counts, [watch.tallies()])
