"""Regression: the same methods, on rows of one class that have targets of their own."""

from dataclasses import replace
from functools import partial

import numpy as np

from fastelm._base.pool import Pool
from fastelm._fitted.fitted import FittedRegressor
from fastelm._fitted.predictor import Predictor
from fastelm._fitted.readout import Readout
from fastelm._rows.partitions import Partitions
from fastelm._rows.sample import resample
from fastelm._rows.target_census import count_rows, measure_units, target_range
from fastelm._rows.targets import Targets, Units
from .method import Options, Run
from .select import Learnt
from .train import Setting, train_on

_KEPT_SCORES, _FEWEST_KEPT_ROWS = 2_048, 256  # with which `check` compares new predictions
_WORST_R2 = -1.0  # below this, chance alone seldom takes a model that has learnt nothing


def train_regressor(
    data: Partitions, targets: Targets, options: Options, pool: Pool
) -> FittedRegressor:
    run, units = Run(options.random_state, pool), measure_units(data)
    low, high = target_range(data)
    signs = np.select([low >= 0, high <= 0], [1, -1]).astype(np.int32) * options.method.keeps_signs
    data, census = count_rows(data, units)
    if census.counts.sum() < 2:
        raise ValueError("There is only 1 sample with a weight above zero. A fit needs two rows.")
    fitted = train_on(data, census, options, run, partial(_read_out, targets, units, signs))
    if (r2 := fitted.report.selection_scores.max()) >= _WORST_R2:
        return fitted
    warning = (
        f"Out of fold, the model predicts far worse than the mean does (R² = {r2:.3g}). It may "
        "have too many nodes for its rows, or too weak a ridge; or the target may drift."
    )
    report = replace(fitted.report, warnings=(*fitted.report.warnings, warning))
    return fitted._replace(report=report)


def _read_out(
    targets: Targets,
    units: Units,
    signs: np.ndarray,
    predictor: Predictor,
    learnt: Learnt,
    setting: Setting,
) -> Readout:
    weight = learnt.rows.sample.weight[learnt.scored_rows]
    size = min(len(weight), max(_FEWEST_KEPT_ROWS, _KEPT_SCORES // targets.width))
    drawn = resample(weight, size)
    Z = learnt.rows.sample.Z[learnt.scored_rows[drawn]].astype(np.float64)
    usual = np.array([learnt.held_out_scores[drawn], predictor.ensemble.outputs(Z)], np.float64)
    usual.sort(axis=1)  # so that no score can be traced to its row
    return Readout(targets, units, usual, learnt.averaged_away, signs)
