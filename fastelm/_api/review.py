"""All that a report on a model shows, from one pass over the rows and a sample of them."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from fastelm._data.inputs import as_features
from fastelm._data.known_classes import class_order
from fastelm._data.partitions import UNLABELLED
from fastelm._fitted.fitted import AnyFitted
from fastelm._fitted.operating import watched_code
from fastelm._review.stability import BinningWatch
from .assessment import absence_warnings, summarise
from .check import Check, caveats, compare, compare_columns
from .curves import Curve, class_curve, curve_of
from .explanation import Explanation, Explanations
from .inspection import each_fitted, fitted_parts
from .model import Model
from .regression_assessment import summarise as summarise_errors
from .regression_model import RegressionModel
from .scoring import predict_given, score_given

_EXPLAINED_ROWS, _EXPLAINED_CELLS = 1_500, 1 << 22


class Review(NamedTuple):
    assessment: Any  # an `Assessment` or a `RegressionAssessment`, or None without labels
    curve: Curve | None  # of the model's own stored rows, if these have no labels or lack a side
    check: Check
    importances: dict[Any, float]
    why: Explanation  # of a sample of the rows
    truth: np.ndarray | None  # a regressor's targets for that sample, as (rows, targets)
    notes: list[str]


_Measured = tuple[Any, Curve | None, Check, list[Warning]]


def review(model: Model | RegressionModel, X: Any, y: Any, **options: Any) -> Review:
    """`options` are those of the model's `assess`."""
    fitted: AnyFitted = each_fitted(model)[0]
    features, explanations = as_features(X), Explanations(fitted)
    measure: Any = _measure_classifier if isinstance(model, Model) else _measure_regressor
    assessment, curve, check, notes = measure(model, features, y, **options)
    cells = model.n_features * fitted.predictor.n_outputs
    size = min(features.n_rows, _EXPLAINED_ROWS, max(1, _EXPLAINED_CELLS // cells))
    sample = np.sort(np.random.default_rng(0).choice(features.n_rows, size, replace=False))
    why, _ = explanations.explain(features.take(sample), None, options["n_jobs"])
    truth = y[sample].reshape(size, -1) if why.targets and y is not None else None
    notes += [*explanations.notes, *caveats(fitted, check)]
    for note in notes:
        warnings.warn(note, stacklevel=2)
    return Review(
        assessment, curve, check, explanations.importances, why, truth, [*map(str, notes)]
    )


def _measure_classifier(model: Model, X: Any, y: Any, positive: Any, **options: Any) -> _Measured:
    fitted, labelled = fitted_parts(model), UNLABELLED if y is None else y
    decision, code = fitted.decision, watched_code(fitted.decision, positive)
    given = score_given(fitted, X, labelled, code, watch_type=BinningWatch, **options)
    assessment, notes = None, given.watch.notes()
    if y is not None:
        shown = options["sample_weight"] is not None, class_order(y, model.classes)
        assessment = summarise(decision, given.scored, code, given.segments, *shown)
        notes += absence_warnings(assessment)
    if assessment and not np.isnan([assessment.recall, assessment.false_positive_rate]).any():
        curve = curve_of(decision, given.scored, code, f"{assessment.n_rows:,} rows")
    else:
        curve = class_curve(model, None, None, model.classes[code])
    return assessment, curve, compare(fitted, given, code), notes


def _measure_regressor(model: RegressionModel, X: Any, y: Any, **options: Any) -> _Measured:
    fitted, assessment = fitted_parts(model), None
    given = predict_given(
        fitted, X, UNLABELLED if y is None else y, watch_type=BinningWatch, **options
    )
    if y is not None:
        readout = fitted.decision
        assessment = summarise_errors(given.errors, readout.targets, readout.units, given.segments)
    return (
        assessment,
        None,
        compare_columns(given.watch, given.of_predictions),
        given.watch.notes(),
    )
