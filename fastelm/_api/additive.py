"""`curves`: what each value of each column adds to the answer of an additive model."""

from bisect import insort
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastelm._base.errors import ParameterError, named
from fastelm._columns.encoders import Input
from fastelm._columns.profile import expand
from fastelm._data.constraints import constrained_code, is_additive
from fastelm._data.tables import list_names
from fastelm._fitted.fitted import AnyFitted
from fastelm._fitted.heads import TargetHead

_POINTS_A_KNOT = 256  # that are tried between two of a column's quantiles
_MOST_POINTS, _CLOSE_ENOUGH = 256, 1e-3  # the second is a share of the curve's range
_BATCH_ROWS = 1_024


def find_curves(fitted: AnyFitted) -> tuple[dict[str, list[Any]], list[Warning]]:
    """The columns of the table. Each curve is set to average 0 over the typical rows."""
    head, (encoding, ensemble) = fitted.head, (fitted.predictor.encoding, fitted.predictor.ensemble)
    groups, base = fitted.report.interaction_constraints, encoding.encoder.base
    if not is_additive(groups) or not encoding.profile.typical:
        raise ParameterError(
            f"Only an additive model has curves. Fit it with {named('interaction_constraints')} "
            "that give each column a group of its own, or use explain."
        )
    if ensemble.n_outputs > 1:
        raise ValueError("Only a model of two classes, or of one target, has curves. Use explain.")

    report = fitted.report
    code = constrained_code(report.classes, report.class_counts)
    label = report.classes[code] if report.classes else None

    def answers(encoded: np.ndarray) -> np.ndarray:
        scores = encoding.scaler.map(ensemble.outputs, encoded)
        if isinstance(head, TargetHead):
            return head.units.restore(scores)[:, 0]
        return head.log_odds(scores)[:, 0] * (1 if code else -1)

    usual, lacking = expand(base, encoding.profile.typical.usual)[0], []
    rows: list[tuple[Any, Any, float]] = [(None, label, answers(usual).mean())]

    def with_values(input: Input, own: np.ndarray) -> Iterator[np.ndarray]:
        for start in range(0, len(own), _BATCH_ROWS):
            encoded = usual[:1].repeat(len(part := own[start : start + _BATCH_ROWS]), axis=0)
            encoded[:, input.columns] = part
            yield answers(encoded)

    for input in (own for own in base.inputs if (own.name,) in (groups or ())):
        knots = encoding.scaler.knots()[:, input.start]
        steps = np.linspace(0, len(knots) - 1, (len(knots) - 1) * _POINTS_A_KNOT + 1)
        if (grid := input.coding.grid(np.interp(steps, range(len(knots)), knots))) is None:
            lacking.append(input.name)
            continue
        mean = np.concatenate([*with_values(input, usual[:, input.columns])]).mean()
        added = np.concatenate([*with_values(input, grid[1])]) - mean
        is_number = input.coding.describe().kind == "number"
        kept = [*_corners(grid[1][:-1, 0], added[:-1]), -1] if is_number else range(len(added))
        rows += ((input.name, grid[0][at], added[at]) for at in kept)
    columns, values, added = map(list, zip(*rows, strict=True))
    table = {"column": columns, "value": values, "contribution": list(map(float, added))}
    problem = f"The table lacks {list_names(lacking)}: dates, times and free text have no curve"
    return table, [UserWarning(f"{problem}. Use explain for those.")] if lacking else []


def _corners(x: np.ndarray, y: np.ndarray) -> list[int]:
    """Few points whose polyline follows the curve. Each new one is the furthest from it so far."""
    kept = sorted({0, len(x) - 1})
    while len(kept) < _MOST_POINTS:
        errors = np.abs(y - np.interp(x, x[kept], y[kept]))
        if errors.max() <= _CLOSE_ENOUGH * np.ptp(y):
            break
        insort(kept, int(errors.argmax()))
    return kept
