"""`Model.recalibrate`: rest a model's decision on recent rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastelm._base import labels
from fastelm._base.errors import ParameterError, named
from fastelm._columns.drift import show_share
from fastelm._fitted import operating
from fastelm._fitted.decision import Decision, HeldOut, Unlabelled
from fastelm._fitted.fitted import Fitted
from fastelm._review.scored import ROWS, WEIGHT, Scored
from fastelm._rows.partitions import UNLABELLED
from fastelm._training.calibration import recalibrated
from .applying import meet_goal
from .scoring import score_given

_KEPT_ROWS = 100_000  # more are thinned, since the model file holds them
_FEWEST_CLASS_ROWS = 20  # with fewer, a class's prevalence is uncertain by more than half
_MOST_ODDS_RATIO = 3  # of the rare class, past which the rows are more likely a selection


def recalibrate(
    fitted: Fitted, X: Any, y: Any, sample_weight: Any, n_jobs: int | None
) -> tuple[Fitted, list[Warning]]:
    goal = fitted.decision.goal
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
    decision, code = fitted.decision, operating.watched_code(fitted.decision, None)
    labelled = UNLABELLED if y is None else y
    given = score_given(fitted, X, labelled, code, sample_weight=sample_weight, n_jobs=n_jobs)
    scored, notes = given.scored, given.watch.notes()
    n_rows = round(scored.sums[:, ROWS].sum())
    if len(scored.cells) > _KEPT_ROWS:
        scored = scored.thinned(decision, code)
    weight = scored.sums[:, WEIGHT] / scored.sums[:, WEIGHT].sum()
    if y is None:
        decision = replace(decision, unlabelled=Unlabelled(scored.scores, weight, n_rows))
    else:
        codes = scored.codes(len(decision.classes)).astype(np.int32)
        counts = _class_counts(decision, scored, codes, notes)
        recent = HeldOut(scored.scores, codes, weight)
        notes += _selection_warnings(decision, recent)
        decision = recalibrated(decision, recent, counts)
    report = replace(fitted.report, rows_recalibrated=n_rows)
    return fitted._replace(decision=decision.in_score_order(), report=report), notes


def _selection_warnings(decision: Decision, recent: HeldOut) -> list[Warning]:
    code = operating.positive_code(decision, None)
    old, new = (rows.prevalence[code] for rows in (decision.held_out, recent))
    if new * (1 - old) < _MOST_ODDS_RATIO * old * (1 - new):
        return []
    message = (
        f"Class {labels.show(decision.classes[[code]])} is {show_share(new)} of these rows, "
        f"against {show_share(old)} before. If they are a selection, such as the cases that were "
        "reviewed, the new probabilities and threshold won't hold for other rows."
    )
    return [UserWarning(message)]


def _class_counts(
    decision: Decision, scored: Scored, codes: np.ndarray, notes: list[Warning]
) -> np.ndarray:
    classes = decision.classes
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
