"""Draw a stage's candidate directions, leaning toward what has gained in recent stages.

An "input" is a column that varies. views[0] holds each one's rank column of Z, which directions
of one term read, and views[1] its standardised column, which the others read. A set of
directions is `terms` (the inputs, and then -1) and `shares` (their weights), a row for each.
"""

import math
from typing import Any, NamedTuple

from ._compile import (
    Codes,
    Codes2,
    CodesOut,
    CodesOut2,
    Floats,
    FloatsOut,
    Singles,
    Singles2,
    SinglesOut,
    SinglesOut2,
    helper,
    step,
)
from ._intrinsics import keep_loops_plain
from ._vectors import PIECE

LANES = 2 * PIECE  # a stage's directions
START, SLOPE, GAIN = range(3)  # what is known of a ramp along a direction
MAX_TERMS = 12
DRAWS = MAX_TERMS + 6  # uniform numbers for each direction


class Search(NamedTuple):
    """The inputs, a member's memory of what has gained, and its `BoostSettings` for directions."""

    views: Codes2
    partners: Codes2  # input i plus contrasts[i, k] times input partners[i, k] is a contrast
    contrasts: Singles2
    is_open: Floats  # 1 for each input that may be read now, and 0 for the others
    credit: Floats  # each input's recent gains
    past_terms: Codes2  # the directions that have gained most, the best first
    past_shares: Singles2
    past_gains: Floats
    single_lanes: int
    nudged_share: float
    favoured_share: float
    decay: float
    nudge: float
    new_term: float


@step
def draw_directions(
    uniform: Singles,
    search: Search,
    cumulative: FloatsOut,
    terms: CodesOut2,
    shares: SinglesOut2,
) -> None:
    """Single inputs, past winners nudged, and contrasts of correlated inputs.

    Each lane takes `DRAWS` of `uniform`. `cumulative` is scratch, with room for every input.
    """
    keep_loops_plain()
    credit, partners, past_gains = search.credit, search.partners, search.past_gains
    cumulative, favoured = cumulative[: len(credit)], search.favoured_share
    is_open, earned, n_open, running = search.is_open, 0.0, 0.0, 0.0
    for i in range(len(credit)):
        earned, n_open = earned + is_open[i] * credit[i], n_open + is_open[i]
    for i in range(len(credit)):
        running += is_open[i] * (favoured * credit[i] + (1 - favoured) * earned / n_open)
        cumulative[i] = running
    for lane in range(LANES):
        u, own, share = uniform[lane * DRAWS :], terms[lane], shares[lane]
        for term in range(MAX_TERMS):
            own[term], share[term] = -1, 0.0
        first = own[0] = _pick(cumulative, u[0])
        share[0], past = 1.0, int(len(past_gains) * u[2] * u[2])
        if lane < search.single_lanes:
            continue
        if u[1] < search.nudged_share and past_gains[past] > 0:
            _nudge(search, past, first, u[3:], own, share)
        else:
            k = int(partners.shape[1] * u[3] * u[3])
            own[1], share[1] = partners[first, k], search.contrasts[first, k]
        length = 1e-30
        for term in range(MAX_TERMS):
            if own[term] >= 0 and not is_open[own[term]]:
                own[term], share[term] = -1, 0.0
            length += share[term] * share[term]
        for term in range(MAX_TERMS):
            share[term] *= 1 / math.sqrt(length)


@helper
def _pick(cumulative: Any, u: Any) -> Any:
    low, high, target = 0, len(cumulative) - 1, u * cumulative[-1]
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if cumulative[middle] > target else (middle + 1, high)
    return low


@helper
def _nudge(search: Any, past: Any, new: Any, u: Any, own: Any, share: Any) -> None:
    """Jitter the weights and add an input, in the place of the weakest if there is no room."""
    keep_loops_plain()
    size, place = u[0], 0
    for term in range(MAX_TERMS):
        own[term] = search.past_terms[past, term]
        jitter = 1 + size * search.nudge * (2 * u[2 + term] - 1)
        share[term] = search.past_shares[past, term] * jitter
        if own[place] != new and (own[term] == new or abs(share[term]) < abs(share[place])):
            place = term
    kept = share[place] if own[place] == new else 0.0
    own[place], share[place] = new, kept + search.new_term * (2 * u[1] - 1)


@step
def list_terms(
    terms: Codes2,
    shares: Singles2,
    search: Search,
    bounds: CodesOut,
    columns: CodesOut,
    weights: SinglesOut,
) -> None:
    """The directions as terms of Z, in the form that `stages` gives for gates."""
    keep_loops_plain()
    place = bounds[0] = 0
    for lane in range(LANES):
        view = search.views[0 if lane < search.single_lanes else 1]
        for term in range(MAX_TERMS):
            if terms[lane, term] >= 0:
                columns[place], weights[place] = view[terms[lane, term]], shares[lane, term]
                place += 1
        bounds[lane + 1] = place


@step
def credit_directions(
    lanes: Codes,
    ramps: Singles2,
    terms: Codes2,
    shares: Singles2,
    search: Search,
) -> None:
    """Fade the old gains, credit the chosen directions' inputs, and keep the best, best first."""
    keep_loops_plain()
    credit, past_gains = search.credit, search.past_gains
    past_terms, past_shares = search.past_terms, search.past_shares
    for i in range(len(credit)):
        credit[i] = credit[i] * search.decay + 1e-30
    for past in range(len(past_gains)):
        past_gains[past] *= search.decay
    for lane in range(LANES):
        gain = 0.0
        for gate in range(len(lanes)):
            gain += ramps[gate, GAIN] if lanes[gate] == lane else 0.0
        for term in range(MAX_TERMS):
            if terms[lane, term] >= 0:
                credit[terms[lane, term]] += gain * shares[lane, term] * shares[lane, term]
        place = len(past_gains) - 1
        if gain <= past_gains[place]:
            continue
        while place and past_gains[place - 1] < gain:
            past_gains[place] = past_gains[place - 1]
            for term in range(MAX_TERMS):
                past_terms[place, term] = past_terms[place - 1, term]
                past_shares[place, term] = past_shares[place - 1, term]
            place -= 1
        past_gains[place] = gain
        for term in range(MAX_TERMS):
            past_terms[place, term] = terms[lane, term]
            past_shares[place, term] = shares[lane, term]
