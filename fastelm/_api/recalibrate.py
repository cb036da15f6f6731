"""`Model.recalibrate`: rest a model's decision on recent rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastelm._base import labels
from fastelm._base.errors import ParameterError, named
from fastelm._columns.drift import show_share
from fastelm._fitted.fitted import Fitted
from fastelm._fitted.heads import ClassHead, HeldOut, Unlabelled
from fastelm._fitted.operating import meet_goal, positive_code, watched_code
from fastelm._review.classes import ROWS, WEIGHT, ClassMeasures, Scored
from fastelm._review.measures import measure_rows
from fastelm._rows.partitions import UNLABELLED
from fastelm._training.calibration import recalibrated

_KEPT_ROWS = 100_000  # more are thinned, since the model file holds them
_FEWEST_CLASS_ROWS = 20  # with fewer, a class's prevalence is uncertain by more than half
_MOST_ODDS_RATIO = 3  # of the rare class, past which the rows are more likely a selection


def recalibrate(
    fitted: Fitted, X: Any, y: Any, sample_weight: Any, n_jobs: int | None
) -> tuple[Fitted, list[Warning]]:
    goal = fitted.head.goal
    if y is None and goal and goal.name != "flag_rate":
        raise ParameterError(
            f"The model's operating point is set by {named(goal.name)}, which needs labels. Give "
            f"{named('y')}, or first set a {named('flag_rate')}, which doesn't."
        )
    fitted, notes = _rest(fitted, X, y, sample_weight, n_jobs)
    if fitted.successor:
        fitted = fitted._replace(successor=_rest(fitted.successor, X, y, sample_weight, n_jobs)[0])
    fitted, doubts = meet_goal(fitted, goal)
    return fitted, notes + doubts


def _rest(
    fitted: Fitted, X: Any, y: Any, sample_weight: Any, n_jobs: int | None
) -> tuple[Fitted, list[Warning]]:
    head, code = fitted.head, watched_code(fitted.head, None)
    labelled = UNLABELLED if y is None else y
    options: dict[str, Any] = dict(sample_weight=sample_weight, n_jobs=n_jobs)
    given = measure_rows(fitted.predictor, ClassMeasures(head, code), X, labelled, **options)
    scored, notes = given.sums.total(), given.watch.notes()
    n_rows = round(scored.sums[:, ROWS].sum())
    if len(scored.cells) > _KEPT_ROWS:
        scored = scored.thinned(head, code)
    weight = scored.sums[:, WEIGHT] / scored.sums[:, WEIGHT].sum()
    if y is None:
        head = replace(head, unlabelled=Unlabelled(scored.scores, weight, n_rows))
    else:
        codes = scored.codes(len(head.classes)).astype(np.int32)
        counts = _class_counts(head, scored, codes, notes)
        recent = HeldOut(scored.scores, codes, weight)
        notes += _selection_warnings(head, recent)
        head = recalibrated(head, recent, counts)
    report = replace(fitted.report, rows_recalibrated=n_rows)
    return fitted._replace(head=head.in_score_order(), report=report), notes


def _selection_warnings(head: ClassHead, recent: HeldOut) -> list[Warning]:
    code = positive_code(head, None)
    old, new = (rows.prevalence[code] for rows in (head.held_out, recent))
    if new * (1 - old) < _MOST_ODDS_RATIO * old * (1 - new):
        return []
    message = (
        f"Class {labels.show(head.classes[[code]])} is {show_share(new)} of these rows, "
        f"against {show_share(old)} before. If they are a selection, such as the cases that were "
        "reviewed, the new probabilities and threshold won't hold for other rows."
    )
    return [UserWarning(message)]


def _class_counts(
    head: ClassHead, scored: Scored, codes: np.ndarray, notes: list[Warning]
) -> np.ndarray:
    classes = head.classes
    counts = np.bincount(codes, scored.sums[:, ROWS], len(classes)).round().astype(np.int64)
    if not counts.all():
        raise ValueError(
            f"No row is of class {labels.show(classes[counts == 0])}, and calibration needs every "
            "class. Give more rows; or, to serve a flag rate, give no labels."
        )
    if counts.min() < _FEWEST_CLASS_ROWS:
        few = f"Class {labels.show(classes[[counts.argmin()]])} has only {counts.min()} rows"
        notes.append(UserWarning(f"{few}, so the new probabilities and threshold are rough."))
    return counts
