"""A model on given rows: `assess`, `check`, and the result of a check."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastelm._base.records import Result, text_table
from fastelm._columns.drift import show_share
from fastelm._columns.profile import NO_PROFILE
from fastelm._fitted.fitted import AnyFitted
from fastelm._fitted.heads import ClassHead, TargetHead
from fastelm._fitted.operating import watched_code
from fastelm._review.classes import ClassMeasures
from fastelm._review.errors import TargetMeasures
from fastelm._review.measures import Measured, Measures, measure_rows
from fastelm._review.stability import BinningWatch
from fastelm._rows.partitions import UNLABELLED
from fastelm.kernels.oddities import FAINT, OUTSIDE

_RATES = {"missing": "missing", "unseen": "unseen", "out_of_range": "out of range"}
_PRINTED_COLUMNS = 40
_STALE_SCORES = (
    "The model has been updated, so its expected scores and flag rate are out of date. Recalibrate "
    "it on recent rows."
)
_STALE_PREDICTIONS = (
    "The model has been updated, and its predictions are compared with those of its first fit."
)
_WEIGHTED = (
    "The model was fitted on weighted rows, and these rows count equally. That alone moves the "
    "scores, and any column that goes with the weights."
)


@dataclass(frozen=True, eq=False, repr=False)
class Check(Result):
    """How new rows differ from the training rows, as `model.check` gives it. It prints as a table.

    Shifts are measured by the population stability index (PSI). That is the sum of
    `(new - old) * log(new / old)` over the shares of the rows in each bin. Numbers and scores are
    binned by their training deciles, and categorical columns by their levels. Dates are expected to
    move on, so only their missing values, hours and weekdays are compared. Something has drifted
    only if its shift is both large and beyond chance for a batch of this size.

    Scores and alerts are compared with those of the out-of-fold training rows, or of the rows that
    were last given to `recalibrate`. A figure that the model can't know is NaN.

    Attributes:
        n_rows: The number of rows that were checked.
        columns: A dict from each column to a dict of its figures. "psi" is its index. "missing",
            "unseen" and "out_of_range" are shares of the new rows. "training_missing",
            "training_unseen" and "training_out_of_range" are the same shares in training. Columns
            that the fit left out aren't checked, and nor are most columns of wide sparse input.
        drifted: The columns that have drifted, with the highest index first.
        score_psi: The index of the model's scores, or of a regressor's predictions.
        scores_drifted: Whether the scores have drifted.
        flag_rate: The share of the new rows that get an alert. It is NaN for a regressor.
        expected_flag_rate: The share of rows that the model expects to get an alert. It is NaN if
            the model's goal has costs that are columns.
        alerts_drifted: Whether `flag_rate` is over about twice `expected_flag_rate`, or under about
            half of it. A difference that chance could explain doesn't count.

    Examples:
        >>> result = model.check(X_new.assign(shop="kiosk"))
        >>> result.drifted, result.columns["shop"]["unseen"]
        (['shop'], 1.0)
    """

    __module__ = "fastelm"

    n_rows: int
    columns: dict[Any, dict[str, float]]
    drifted: list[Any]
    score_psi: float
    scores_drifted: bool
    flag_rate: float
    expected_flag_rate: float
    alerts_drifted: bool

    @property
    def has_drifted(self) -> bool:
        """Whether any column, the scores or the alerts have drifted.

        Examples:
            >>> model.check(X_new).has_drifted
            False
        """
        return bool(self.drifted or self.scores_drifted or self.alerts_drifted)

    def to_dict(self) -> dict[str, Any]:
        """Convert the check to plain Python values, so that you can write it as JSON.

        Returns:
            A dict of the check's fields and `has_drifted`, in which NaN is None.

        Examples:
            >>> model.check(X_new).to_dict()["has_drifted"]
            False
        """
        return dict(super().to_dict(), has_drifted=self.has_drifted)

    def _paragraphs(self) -> list[str]:
        rows = _column_rows(self)
        more = len(self.columns) - _PRINTED_COLUMNS
        table = text_table(rows[: 1 + _PRINTED_COLUMNS])
        table += f"\n... and {more:,} steadier columns" if more > 0 else ""
        return ["\n".join([*_verdicts(self), "In brackets, the shares in training.", table])]


def _verdicts(check: Check) -> list[str]:
    n_moved, n_columns = len(check.drifted), len(check.columns)
    of_columns = f"{n_moved:,} of {n_columns:,} columns have moved"
    lines = [f"{check.n_rows:,} rows: {of_columns if n_columns else 'no column can be checked'}."]
    if not np.isnan(check.flag_rate):
        flagged, expected = show_share(check.flag_rate), show_share(check.expected_flag_rate)
        against = "" if np.isnan(check.expected_flag_rate) else f", against {expected} expected"
        rates = f"{flagged} of the rows are flagged{against}."
        lines.append(f"The alerts have moved: {rates}" if check.alerts_drifted else rates)
    of_scores = "have moved near the threshold" if check.alerts_drifted else "are steady"
    of_scores = "have moved" if check.scores_drifted else of_scores
    return [*lines, f"The scores {of_scores}, with a PSI of {check.score_psi:.3f} overall."]


def ranked_columns(check: Check) -> list[Any]:
    """The columns that have moved, and then the others by their index."""
    steady = sorted(check.columns, key=lambda name: -np.nan_to_num(check.columns[name]["psi"]))
    return list(dict.fromkeys([*check.drifted, *steady]))


def _column_rows(check: Check) -> list[list[str]]:
    rows, moved = [["column", "PSI", *_RATES.values(), "moved"]], set(check.drifted)
    for name in ranked_columns(check):
        own = check.columns[name]
        rates = (f"{show_share(own[r])} ({show_share(own[f'training_{r}'])})" for r in _RATES)
        index = "-" if np.isnan(own["psi"]) else f"{own['psi']:.3f}"
        rows.append([str(name), index, *rates, "yes" if name in moved else "no"])
    return rows


def _measures_for(head: ClassHead | TargetHead, positive: Any) -> Measures:
    if isinstance(head, TargetHead):
        return TargetMeasures(head)
    return ClassMeasures(head, watched_code(head, positive))


def assess_rows(
    fitted: AnyFitted, X: Any, y: Any, positive: Any, weight: Any, **options: Any
) -> tuple[Any, list[Warning]]:
    kind = _measures_for(fitted.head, positive)
    if isinstance(fitted.head, TargetHead):
        fitted.head.check_exposure(options["exposure"])
    sums, watch, keys = measure_rows(fitted.decider, kind, X, y, sample_weight=weight, **options)
    result = sums.assessment(keys, weight is not None, y)
    return result, [*watch.notes(), *sums.warnings(result)]


def check_rows(fitted: AnyFitted, X: Any, n_jobs: int | None) -> tuple[Check, list[Warning]]:
    kind = _measures_for(fitted.head, None)
    found = measure_rows(
        fitted.decider, kind, X, UNLABELLED, n_jobs=n_jobs, watch_type=BinningWatch
    )
    result = compare(fitted, found)
    return result, caveats(fitted, result)


def join_checks(each: list[Check]) -> Check:
    """Of the same rows, by each part of a model."""
    return replace(
        each[0],
        drifted=list(dict.fromkeys(column for own in each for column in own.drifted)),
        score_psi=max(own.score_psi for own in each),
        scores_drifted=any(own.scores_drifted for own in each),
        alerts_drifted=any(own.alerts_drifted for own in each),
        flag_rate=float(np.mean([own.flag_rate for own in each])),
        expected_flag_rate=float(np.mean([own.expected_flag_rate for own in each])),
    )


def caveats(fitted: AnyFitted, result: Check) -> list[Warning]:
    head, is_regressor = fitted.head, isinstance(fitted.head, TargetHead)
    applies = {
        NO_PROFILE: not fitted.predictor.encoding.profile.is_measured,
        _STALE_SCORES: not is_regressor and head.is_stale and not head.rests_on_unlabelled,
        _STALE_PREDICTIONS: is_regressor and fitted.report.rows_updated and result.scores_drifted,
        _WEIGHTED: fitted.is_weighted and result.has_drifted,
    }
    return [UserWarning(message) for message, is_true in applies.items() if is_true]


def compare(fitted: AnyFitted, found: Measured[Any]) -> Check:
    """The rows must have been seen by a `BinningWatch`."""
    watch: BinningWatch = found.watch
    moved = {name for warning in watch.notes() for name in getattr(warning, "columns", ())}
    columns, profile = {}, watch.profile
    new_rates = np.vstack([watch.rates[:FAINT], watch.n_out_of_range / watch.n_rows])
    # Training's two ways to be out of range overlap. As in a warning, these rows' own way counts.
    is_faint = watch.rates[FAINT] > watch.rates[OUTSIDE]
    old_out = np.where(is_faint, profile.rates[FAINT], profile.rates[OUTSIDE])
    old_rates = np.vstack([profile.rates[:FAINT], old_out])
    for input, drift in profile.drifts.values():
        index, has_moved = watch.stability(input, drift)
        rates = new_rates[:, input.start], old_rates[:, input.start]
        columns[input.name] = drift.figures(index, *rates)
        moved |= {input.name} if has_moved else set()
    drifted = sorted(filter(moved.__contains__, columns), key=lambda c: -columns[c]["psi"])
    return Check(watch.n_rows, columns, drifted, **found.sums.score_drift(fitted))
