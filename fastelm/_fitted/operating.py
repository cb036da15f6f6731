"""Move a fitted model's decision to a wanted operating point, from its out-of-fold scores."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastelm._base.errors import ParameterError, named
from fastelm._base.labels import find_class, plain
from fastelm._base.parameters import check
from .decision import Decision
from .measures import cut_scores, rarest
from .outputs import class_margin

_ROUNDING = 1e-12
_UNREACHABLE_SCORE = 700.0  # sinh of this is past any score, and still finite


def positive_code(decision: Decision, positive: Any) -> int:
    if positive is None:
        return rarest(decision.held_out.prevalence)
    return find_class(positive, decision.classes, "positive")


def reach(decision: Decision, goal: str, wanted: Any, positive: Any) -> tuple[Decision, str]:
    """`goal` is one of the rates of `Cuts`. Returns the moved decision, and a description."""
    wanted = check(goal, wanted)
    code, held_out = positive_code(decision, positive), decision.held_out
    margins = class_margin(held_out.scores - decision.offsets, code)
    cuts = cut_scores(margins, held_out.codes == code, held_out.weight)
    rates, label = getattr(cuts, goal), plain(decision.classes[code])

    at_least = goal in ("recall", "precision")
    meets = np.flatnonzero(rates >= wanted - _ROUNDING if at_least else rates <= wanted + _ROUNDING)
    if len(meets) == 0:
        nearest = int(rates.argmax() if at_least else rates.argmin())
        raise ParameterError(
            f"{named(goal)}={wanted:g} can't be reached for class {label!r}. On the out-of-fold "
            f"rows the {'highest' if at_least else 'lowest'} reachable {named(goal)} is "
            f"{rates[nearest]:.4g}, at a recall of {cuts.recall[nearest]:.4g}."
        )
    cut = int(meets[0] if goal == "recall" else meets[-1])
    if goal == "precision":  # false alarms that buy no recall aren't wanted
        cut = int(np.searchsorted(cuts.recall, cuts.recall[cut]))

    offsets = decision.offsets.copy()
    if len(offsets) == 1:
        offsets += cuts.threshold(cut) * (1 if code == 1 else -1)
    else:
        offsets[code] += cuts.threshold(cut)
    description = (
        f"{goal} {'>=' if at_least else '<='} {wanted:g} for class {label!r}; out of fold, recall "
        f"{cuts.recall[cut]:.3g}, precision {cuts.precision[cut]:.3g}, false-positive rate "
        f"{cuts.false_positive_rate[cut]:.3g}, share flagged {cuts.flag_rate[cut]:.3g}"
    )
    return replace(decision, offsets=offsets, costs=None), description


def minimise_cost(decision: Decision, costs: Any) -> tuple[Decision, str]:
    """Predict the class of least expected cost, under the probabilities at observed prevalence."""
    n_classes = len(decision.classes)
    try:
        matrix = np.array(costs, np.float64)
    except (TypeError, ValueError):
        matrix = np.empty(0)
    if matrix.shape != (n_classes, n_classes) or not np.isfinite(matrix).all():
        raise ValueError(
            f"costs must be a {n_classes} × {n_classes} matrix of finite numbers, as "
            "costs[true class][predicted class] in the order of model.classes."
        )
    # Only the extra cost of a mistake over the right answer affects a decision.
    regret = matrix / 2 - matrix.diagonal()[:, None] / 2
    if (regret < 0).any() or not regret.any():
        raise ValueError(
            "In costs[true class][predicted class], no mistake may cost less than the right "
            "answer on the diagonal, and some mistake must cost more."
        )
    regret /= regret.max()
    description = f"least expected cost under {matrix.tolist()}"
    if n_classes > 2:
        return replace(decision, costs=regret), description
    calibration = decision.calibration
    with np.errstate(divide="ignore"):
        log_odds = np.log(regret[0, 1]) - np.log(regret[1, 0])
    logit = (log_odds - np.diff(calibration.observed_intercepts)) / calibration.observed_slope
    offsets = np.sinh(np.clip(logit, -_UNREACHABLE_SCORE, _UNREACHABLE_SCORE))
    return replace(decision, offsets=offsets), description
