"""All that a report on a model shows, from one pass over the rows and a sample of them."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from fastelm._data.inputs import as_features
from fastelm._data.known_classes import class_order
from fastelm._data.partitions import UNLABELLED
from fastelm._fitted.operating import watched_code
from fastelm._review.stability import BinningWatch
from .assessment import Assessment, absence_warnings, summarise
from .check import Check, caveats, compare
from .curves import Curve, class_curve, curve_of
from .explanation import Explanation, Explanations
from .inspection import fitted_parts
from .model import Model
from .scoring import score_given

_EXPLAINED_ROWS, _EXPLAINED_CELLS = 1_500, 1 << 22


class Review(NamedTuple):
    assessment: Assessment | None
    curve: Curve  # of the model's own stored rows, if these have no labels or lack a side
    check: Check
    importances: dict[Any, float]
    why: Explanation  # of a sample of the rows
    notes: list[str]


def review(model: Model, X: Any, y: Any, *, positive: Any, **options: Any) -> Review:
    """`options` are those of `Model.assess`."""
    fitted, features = fitted_parts(model), as_features(X)
    decision, code = fitted.decision, watched_code(fitted.decision, positive)
    labelled = UNLABELLED if y is None else y
    given = score_given(fitted, features, labelled, code, watch_type=BinningWatch, **options)
    assessment, explanations = None, Explanations(fitted)
    notes = [*given.drift(), *explanations.notes]
    if y is not None:
        shown = options["sample_weight"] is not None, class_order(y, model.classes)
        assessment = summarise(decision, given.scored, code, given.segments, *shown)
        notes += absence_warnings(assessment)
    if assessment and not np.isnan([assessment.recall, assessment.false_positive_rate]).any():
        curve = curve_of(decision, given.scored, code, f"{assessment.n_rows:,} rows")
    else:
        curve = class_curve(model, None, None, model.classes[code])
    size = min(features.n_rows, _EXPLAINED_ROWS, max(1, _EXPLAINED_CELLS // model.n_features))
    sample = np.sort(np.random.default_rng(0).choice(features.n_rows, size, replace=False))
    why, _ = explanations.explain(features.take(sample), None, options["n_jobs"])
    check = compare(fitted, given, code)
    notes += caveats(fitted, check)
    for note in notes:
        warnings.warn(note, stacklevel=2)
    return Review(assessment, curve, check, explanations.importances, why, list(map(str, notes)))
