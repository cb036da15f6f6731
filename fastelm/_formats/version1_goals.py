"""Version 1 keeps an operating point's goal only in its report's words, which never vary."""

import json
import re

import numpy as np

from fastelm._base.labels import plain
from fastelm._fitted.decision import Decision, Goal
from fastelm._fitted.measures import rarest
from .fields import expect

_RATE = re.compile(r"(recall|precision|false_positive_rate|flag_rate) [<>]= ([\d.e-]+) for class ")
_COSTS = re.compile(r"least expected cost under (\[\[[\d.e+, \[\]-]*\]\])")
_STALE = "stale, since the model has been updated; before that, "


def recover_goal(description: str | None, decision: Decision) -> Goal | None:
    text, classes = (description or "").removeprefix(_STALE), decision.classes
    if rate := _RATE.match(text):
        wanted, rest = float(rate[2]), text[rate.end() :]
        expect(0 <= wanted <= 1, "its operating point's rate is out of range")
        codes = [code for code, own in enumerate(classes) if rest.startswith(f"{plain(own)!r};")]
        return Goal(rate[1], wanted, codes[0]) if codes else None
    if costs := _COSTS.match(text):
        matrix = np.array(json.loads(costs[1]), np.float64)
        is_sound = matrix.shape == (len(classes),) * 2 and np.isfinite(matrix).all()
        expect(is_sound, "its operating point's costs don't fit its classes")
        return Goal("costs", matrix, rarest(decision.held_out.prevalence))
    return None
