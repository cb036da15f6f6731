"""The result of `fastelm.evaluate` for regression."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fastelm._base.records import freeze, text_table, to_json
from fastelm._review.errors import ErrorSums, mean_of_known, measure_errors
from fastelm._rows.targets import Targets, Units
from .assessment import shortened
from .outer_splits import TestRows, join_splits, show_splits
from .regression_assessment import (
    OF_TARGETS,
    TITLES,
    RegressionAssessment,
    error_rows,
    listing,
    part_rows,
    show_error,
    summarise,
)


@dataclass(frozen=True, eq=False, repr=False)
class RegressionEvaluation:
    """Held-out errors. The fields from `r2` to `targets` are those of a `RegressionAssessment`,
    over all the test rows together.

    `r2s` has each split's own R², which is NaN where its targets don't vary, and `r2_std` is their
    standard deviation. `predictions` has an entry for each time that a row was tested: its `row`
    in X, its `split`, and what was `predicted`.
    """

    __module__ = "fastelm"

    method: str
    seed: int
    r2: float
    rmse: float
    mae: float
    bias: float
    intervals: dict[str, tuple[float, float]]
    targets: dict[Any, RegressionAssessment] | None
    r2s: np.ndarray
    r2_std: float
    fit_seconds: float
    predictions: dict[str, np.ndarray]

    def to_dict(self) -> dict[str, Any]:
        """The fields as JSON can hold them, but for `predictions`."""
        fields = to_json(replace(self, targets=None, predictions={}))
        del fields["predictions"]
        return fields | {"targets": listing("target", self.targets)}

    def __repr__(self) -> str:
        each = show_splits(self.r2s, show_error)
        parts = [f"{error_summary([self])}\nR² of each split: {each}", text_table(error_rows(self))]
        if self.targets:
            parts[-1] += f"\n{OF_TARGETS}"
            parts.append(shortened(part_rows("target", self.targets)))
        return "\n\n".join(parts)


class RegressionOutcome(NamedTuple):
    """Of one method on one split."""

    tested: TestRows  # whose scores are predictions
    fit_seconds: float
    notes: dict[str, list[Warning]]  # by their kind


def summarise_errors(
    method: str,
    seed: int,
    outcomes: list[RegressionOutcome],
    targets: Targets,
    units: Units,
    n_repeats: int,
) -> RegressionEvaluation:
    """`units` only keep the sums in range. Each fit has found its own."""
    errors, predictions = ErrorSums.none(len(outcomes), targets.width), []
    for split, ((rows, predicted, truth, weight), _, _) in enumerate(outcomes):
        errors.add(
            units.standardise(predicted),
            units.standardise(truth),
            weight,
            np.full(len(rows), split),
        )
        predictions.append(
            {"row": rows, "predicted": predicted[:, 0] if targets.is_flat else predicted}
        )
    pooled = summarise(errors, targets, units, None, n_repeats)
    r2s = mean_of_known(measure_errors(errors, units)[:, :, 0, 0], 1)
    known = r2s[~np.isnan(r2s)]
    evaluation = RegressionEvaluation(
        method=method,
        seed=seed,
        **{name: getattr(pooled, name) for name in (*TITLES, "intervals", "targets")},
        r2s=r2s,
        r2_std=float(known.std()) if len(known) else np.nan,
        fit_seconds=float(np.mean([own.fit_seconds for own in outcomes])),
        predictions=join_splits(predictions, n_repeats),
    )
    freeze(evaluation)
    return evaluation


def error_summary(evaluations: list[RegressionEvaluation]) -> str:
    rows, first = [["method", *TITLES.values(), "s/fit"]], evaluations[0]
    for own in evaluations:
        errors = (show_error(getattr(own, name)) for name in TITLES)
        rows.append([own.method, *errors, f"{own.fit_seconds:.3f}"])
    return f"Held-out errors, {len(first.r2s)} splits, seed {first.seed}\n{text_table(rows)}"
