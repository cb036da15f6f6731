"""Whether a batch is flagged as often as the rows that placed the threshold.

A threshold lies in the scores' far tail, which their deciles hardly see.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import betainc

from fastelm._fitted.fitted import Fitted
from fastelm._fitted.intervals import flag_interval
from fastelm._fitted.outputs import class_margin, winners
from .scored import ROWS, SQUARES, WEIGHT, Scored

_LEAST_ODDS_RATIO = 2  # a smaller change is no news, however many rows prove it
_MOST_RATIO = 4  # a larger one is news, however much the report allows for changes in time
_CHANCE = 1e-4


class Alerts(NamedTuple):
    flag_rate: float
    expected_flag_rate: float
    alerts_drifted: bool


def compare_alerts(fitted: Fitted, scored: Scored, positive: int) -> Alerts:
    """The alerts have moved if no rate in the expected one's interval could well give them."""
    decision = fitted.decision
    scores, weight = decision.resting_scores
    margins = decision.margins(scores)
    expected = float(np.average(winners(margins) == positive, weights=weight))
    low, high = flag_interval(class_margin(margins, positive), weight)
    if fitted.report.intervals and decision.goal and decision.goal.code == positive:
        bounds = expected / _MOST_RATIO, expected * _MOST_RATIO
        promised = np.clip(fitted.report.intervals["flag_rate"], *bounds)
        low, high = min(low, promised[0]), max(high, promised[1])
    # A weighted fit expects a share of the weight.
    sizes, squares = scored.sums.T[[WEIGHT, SQUARES] if fitted.is_weighted else [ROWS, ROWS]]
    rate = float(np.average(scored.cells % len(decision.classes) == positive, weights=sizes))
    n_rows = sizes.sum() ** 2 / squares.sum()
    has_risen = _is_far_above(rate, n_rows, expected, high)
    return Alerts(
        rate, expected, has_risen or _is_far_above(1 - rate, n_rows, 1 - expected, 1 - low)
    )


def _is_far_above(rate: float, n_rows: float, expected: float, highest: float) -> bool:
    if rate * (1 - expected) <= _LEAST_ODDS_RATIO * expected * (1 - rate):
        return False
    # The binomial chance of at least this many.
    return bool(betainc(rate * n_rows, (1 - rate) * n_rows + 1, highest) < _CHANCE)
