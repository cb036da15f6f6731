"""Stream rows through a regressor, and keep their errors' sums and their predictions' bins."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastelm._base.pool import Pool
from fastelm._data.features import Features
from fastelm._data.partitions import Partitions, RowInfo
from fastelm._encoding.drift import Watch
from fastelm._fitted.fitted import FittedRegressor
from fastelm._fitted.predictor import Predictor
from .errors import ErrorSums
from .scored import scored_blocks
from .segments import Segments
from .stability import ScoreBins, Stability


class Predicted(NamedTuple):
    errors: ErrorSums  # of no rows, if they came without targets
    counts: np.ndarray  # (targets, bins)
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
        ScoreBins(own, len(own), readout.averaged_away * own.var(), is_out_of_fold=True)
        for own in readout.usual_scores.T
    ]
    number = segments.number if segments else None
    summarise = partial(_summarise, fitted.predictor, bins, type(watch), n_segments, number)
    errors, counts, tallies = data.reduce(summarise, Predicted.plus, pool)
    for own in tallies:
        watch.absorb(own)
    each = map(ScoreBins.stability, bins, counts)
    return errors, max(each, key=lambda own: (own.has_moved, own.psi))


def _summarise(
    predictor: Predictor,
    bins: list[ScoreBins],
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
            errors.add(scores, info.targets(rows), info.weights(rows), segments[rows])
        ones = np.ones(len(rows))
        counts += np.array([own.count(new, ones) for own, new in zip(bins, scores.T, strict=True)])
    return Predicted(errors, counts, [watch.tallies()])
