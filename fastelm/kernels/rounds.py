"""Grow a member by a round of stages in one call, so that threads seldom wait for Python.

The records' annotations give only types and shapes: a step may write to any of their arrays.
"""

from typing import NamedTuple

from ._compile import (
    Codes,
    Codes2,
    Floats,
    Floats2,
    Singles,
    Singles2,
    Singles3,
    kernel,
)
from ._intrinsics import keep_loops_plain
from .constraints import Limits, order_leaves, restrict_directions
from .directions import DRAWS, LANES, Search, credit_directions, draw_directions, list_terms
from .gates import RAMPS, choose_ramps, project_rows, write_gates
from .gradients import damp_unsearched, differentiate, sample_rows
from .stages import Stages, add_stages, solve_leaves, sum_over_leaves


class Rows(NamedTuple):
    """What a round learns from, padded to whole strips."""

    Z: Singles2
    sources: Codes  # each row's position in Z
    inputs: Singles3
    strips: Codes  # those in which some row has weight
    codes: Codes
    targets: Singles2  # (targets, rows), as the gradient kernel reads them. Classes have none
    weight: Singles
    scores: Singles2  # (outputs, rows), to which each stage is added


class Chance(NamedTuple):
    """A round's random numbers. The first two have a row for each stage."""

    offsets: Floats2  # from 0 to 1: of the searched rows, the directions, picks and steepness
    outputs: Codes2  # those that the gates are chosen for
    uniform: Singles  # stages take windows of this table and the next, to save drawing
    steepness: Singles


class Step(NamedTuple):
    """How a stage learns. `solve_leaves` describes the last three."""

    gradient_kernel: int  # its address
    loss_parameter: float
    n_searched: int  # the rows on which gates are chosen
    ridge: float
    rate: float
    cap: float


class Work(NamedTuple):
    """Scratch, named as the steps name it. Only `derivatives` and `importance` grow with `Rows`."""

    derivatives: Singles2
    importance: Singles
    rows: Codes
    sampled: Singles2
    cumulative: Floats
    terms: Codes2
    shares: Singles2
    of_lanes: Limits
    bounds: Codes
    columns: Codes
    weights: Singles
    used: Codes
    matrix: Singles2
    values: Singles2
    order: Codes2
    spans: Codes2
    tried: Singles2
    lanes: Codes
    ramps: Singles2
    reach: Singles2
    partial: Singles3
    sums: Floats2
    gram: Floats2


@kernel
def grow_stages(
    rows: Rows,
    search: Search,
    limits: Limits,
    chance: Chance,
    step: Step,
    w: Work,
    new: Stages,
) -> None:
    """Fill `new`, whose first bound must be 0. `limits` are those of the inputs."""
    keep_loops_plain()
    Z, sources, inputs, strips, codes, targets, weight, scores = rows
    gradient_kernel, parameter, n_searched, ridge, rate, cap = step
    n_gates, uniform, is_limited = len(w.lanes), chance.uniform, len(limits.signs) > 0
    room = len(uniform) - max(n_gates * RAMPS, LANES * DRAWS)
    for stage in range(len(new.biases)):
        # Sample the rows that have most to teach.
        offsets, outputs = chance.offsets[stage], chance.outputs[stage]
        whole = differentiate(
            gradient_kernel, parameter, scores, codes, targets, weight, w.derivatives, w.importance
        )
        scale = n_searched / whole
        n = sample_rows(w.importance, scale, offsets[0], w.derivatives, outputs, w.rows, w.sampled)
        for i in range(n):
            w.rows[i] = sources[w.rows[i]]

        # Draw directions, and choose the gates along them.
        draw_directions(uniform[int(offsets[1] * room) :], search, w.cumulative, w.terms, w.shares)
        if is_limited:
            restrict_directions(w.terms, w.shares, limits, w.of_lanes)
        list_terms(w.terms, w.shares, search, w.bounds, w.columns, w.weights)
        project_rows(Z, w.rows[:n], w.bounds, w.columns, w.weights, w.used, w.matrix, w.values)
        choose_ramps(
            w.values[:n], w.sampled,
            uniform[int(offsets[2] * room) :], chance.steepness[int(offsets[3] * room) :],
            ridge, w.of_lanes, w.order, w.spans, w.tried, w.lanes, w.ramps,
        )  # fmt: skip
        credit_directions(w.lanes, w.ramps, w.terms, w.shares, search)
        bounds, columns, weights = new.bounds[stage * n_gates :], new.columns, new.weights
        biases, leaves = new.biases[stage : stage + 1], new.leaves[stage : stage + 1]
        write_gates(
            w.lanes, w.ramps, w.bounds, w.columns, w.weights, bounds, columns, weights, biases[0]
        )

        # Solve for the output weights on all the rows, and take the step.
        sum_over_leaves(
            inputs, strips, bounds, columns, weights, biases[0],
            w.derivatives, w.reach, w.partial, w.sums,
        )  # fmt: skip
        if len(targets) > len(outputs):
            damp_unsearched(w.derivatives, weight, outputs, w.sums)
        solve_leaves(w.sums, ridge, rate, cap, w.gram, leaves[0])
        if is_limited:
            order_leaves(w.lanes, w.ramps, w.of_lanes, w.sums, leaves[0])
        add_stages(inputs, bounds, columns, weights, biases, leaves, w.reach, scores)
