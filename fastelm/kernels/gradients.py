"""Each loss's derivatives, and the sample of rows on which a stage's gates are chosen.

A loss has one gradient kernel, with the parameters of `squared_error`. From `scores`, as (outputs,
rows), it fills `derivatives` with each output's downhill gradient and then each output's curvature,
both times the row's weight. It fills `squares` with about the row's squared gradient, unweighted
and never 0. Rows are sampled in proportion to the root of that. `parameter` is for a loss that has
one, such as Tweedie's power.
"""

import math
from typing import Any

import numpy as np

from ._compile import (
    Codes,
    CodesOut,
    FloatsOut2,
    Singles,
    Singles2,
    SinglesOut,
    SinglesOut2,
    helper,
    kernel,
    step,
)
from ._intrinsics import call_at, keep_loops_plain, prefer_wide_vectors
from ._vectors import PIECE, fill, load, store, total
from .exponential import exponential_parts

_ZERO, _ONE = np.float32(0), np.float32(1)
# Keeps products of derivatives clear of subnormal numbers, which are slow.
_LEAST_DOUBT, _MOST_LOG_ODDS = np.float32(1e-7), np.float32(20)
# A row that is scored well still tells how far a step may go, so it keeps a chance of being
# sampled. For classes, its curvature earns it one. For targets, it gets that of a row whose
# squared error is a share of the mean.
_CURVATURE_SHARE, _LEAST_SQUARE = np.float32(0.1), np.float32(0.25)
_MOST_LOG_RATE = np.float32(20)
_LEAST_ERROR = 0.3  # of a typical error. A row on its quantile would else stop all steps
_FRACTION_BITS = 24
_exponential_parts = exponential_parts(32)


@kernel
def differentiate(
    gradient_kernel: int,
    parameter: float,
    scores: Singles2,
    codes: Codes,
    targets: Singles2,
    weight: Singles,
    derivatives: SinglesOut2,
    importance: SinglesOut,
) -> float:
    """Run the gradient kernel at this address.

    `importance` gets how much each row has to teach. Returns its sum.
    """
    keep_loops_plain()
    call_at(gradient_kernel, (parameter, scores, codes, targets, weight, derivatives, importance))
    whole = fill(0.0, PIECE)
    for first in range(0, len(importance), PIECE):
        root = math.sqrt(load(importance, first, PIECE)) * load(weight, first, PIECE)
        store(importance, first, root)
        whole += root
    return max(1e-20, total(whole))


@step
def _softmax(scores: Singles2, chances: SinglesOut2, top: SinglesOut) -> None:
    """Into the first rows of `chances`. A single output has a rival whose score is 0."""
    prefer_wide_vectors()
    n_outputs, n = scores.shape
    if n_outputs == 1:
        for i in range(n):
            above, below = _exp_of_minus(scores[0, i])
            chances[0, i] = below / (below + above)
        return
    whole = chances[n_outputs]
    for i in range(n):
        top[i], whole[i] = scores[0, i], _ZERO
    for output in range(1, n_outputs):
        for i in range(n):
            top[i] = scores[output, i] if scores[output, i] > top[i] else top[i]
    for output in range(n_outputs):
        for i in range(n):
            above, below = _exp_of_minus(top[i] - scores[output, i])
            chances[output, i] = above / below
            whole[i] += above / below
    for output in range(n_outputs):
        for i in range(n):
            chances[output, i] /= whole[i]


@helper
def _exp_of_minus(x: Any) -> Any:
    """As a fraction, so that a caller's division and this one's can be one."""
    x = x if x > -_MOST_LOG_ODDS else -_MOST_LOG_ODDS
    power, above, below = _exponential_parts(x if x < _MOST_LOG_ODDS else _MOST_LOG_ODDS)
    return power * above, below


@kernel
def cross_entropy(
    parameter: float,
    scores: Singles2,
    codes: Codes,
    targets: Singles2,
    weight: Singles,
    derivatives: SinglesOut2,
    squares: SinglesOut,
) -> None:
    """A single output is class 1's."""
    prefer_wide_vectors()
    _softmax(scores, derivatives, squares)
    n_outputs = len(derivatives) // 2
    for i in range(len(codes)):
        squares[i] = _ZERO
    for output in range(n_outputs):
        code = output if n_outputs > 1 else 1
        gradient, curvature = derivatives[output], derivatives[n_outputs + output]
        for i in range(len(codes)):
            p = gradient[i] if gradient[i] > _LEAST_DOUBT else _LEAST_DOUBT
            p = p if p < _ONE - _LEAST_DOUBT else _ONE - _LEAST_DOUBT
            g, h = (_ONE if codes[i] == code else _ZERO) - p, p * (_ONE - p)
            gradient[i], curvature[i] = weight[i] * g, weight[i] * h
            squares[i] += g * g + _CURVATURE_SHARE * h


@kernel
def squared_error(
    parameter: float,
    scores: Singles2,
    codes: Codes,
    targets: Singles2,
    weight: Singles,
    derivatives: SinglesOut2,
    squares: SinglesOut,
) -> None:
    keep_loops_plain()
    n = scores.shape[1]
    for first in range(0, n, PIECE):
        own, square = load(weight, first, PIECE), fill(0.0, PIECE)
        for place in range(first, scores.size, n):
            error = load(targets, place, PIECE) - load(scores, place, PIECE)
            store(derivatives, place, error * own)
            store(derivatives, scores.size + place, own)
            square += error * error
        store(squares, first, square)
    _raise_by_mean(squares, weight)


@kernel
def tweedie(
    parameter: float,
    scores: Singles2,
    codes: Codes,
    targets: Singles2,
    weight: Singles,
    derivatives: SinglesOut2,
    squares: SinglesOut,
) -> None:
    """A score is the logarithm of a mean. The power is 1 for Poisson's loss, and 2 for gamma."""
    prefer_wide_vectors()
    power, n_outputs = np.float32(parameter), len(scores)
    for i in range(len(weight)):
        squares[i] = _ZERO
    for output in range(n_outputs):
        own, y = scores[output], targets[output]
        gradient, curvature = derivatives[output], derivatives[n_outputs + output]
        for i in range(len(weight)):
            score = own[i] if own[i] > -_MOST_LOG_RATE else -_MOST_LOG_RATE
            score = score if score < _MOST_LOG_RATE else _MOST_LOG_RATE
            above, below = _exp_of_minus((power - _ONE) * score)
            seen = y[i] * above / below
            above, below = _exp_of_minus((power - np.float32(2)) * score)
            expected = above / below
            g = seen - expected
            h = (power - _ONE) * seen + (np.float32(2) - power) * expected + _LEAST_DOUBT
            gradient[i], curvature[i] = weight[i] * g, weight[i] * h
            squares[i] += g * g
    _raise_by_mean(squares, weight)


@kernel
def pinball(
    parameter: float,
    scores: Singles2,
    codes: Codes,
    targets: Singles2,
    weight: Singles,
    derivatives: SinglesOut2,
    squares: SinglesOut,
) -> None:
    """The loss of a quantile. It has no curvature, so each row gets that of the parabola that has
    the row's gradient and is lowest at its target. A step then suits the local size of the errors.
    """
    keep_loops_plain()
    level, n_outputs = np.float32(parameter), len(scores)
    for output in range(n_outputs):
        own, y, roots, whole = scores[output], targets[output], 0.0, 1e-30
        for i in range(len(weight)):
            # By fourth roots, or a long tail would set the steps of a low quantile.
            roots += weight[i] * math.sqrt(math.sqrt(abs(y[i] - own[i])))
            whole += weight[i]
        least = np.float32(_LEAST_ERROR * (roots / whole) ** 4 + 1e-6)
        for i in range(len(weight)):
            g = level if y[i] > own[i] else level - _ONE
            derivatives[output, i] = weight[i] * g
            derivatives[n_outputs + output, i] = weight[i] * abs(g) / max(abs(y[i] - own[i]), least)
            squares[i] = g * g + (squares[i] if output else _ZERO)
    _raise_by_mean(squares, weight)


@step
def _raise_by_mean(squares: SinglesOut, weight: Singles) -> None:
    keep_loops_plain()
    loss = whole = fill(0.0, PIECE)
    for first in range(0, len(weight), PIECE):
        own = load(weight, first, PIECE)
        loss, whole = loss + load(squares, first, PIECE) * own, whole + own
    least = _LEAST_SQUARE * total(loss) / (total(whole) + 1e-30) + 1e-20
    for first in range(0, len(weight), PIECE):
        store(squares, first, load(squares, first, PIECE) + least)


@step
def damp_unsearched(
    derivatives: Singles2, weight: Singles, searched: Codes, sums: FloatsOut2
) -> None:
    """Scale the gradients in a stage's `sums`, for the targets that its gates weren't chosen for.

    Each takes the share of its step that chance doesn't explain, as in the James-Stein estimator.
    An unrelated one would otherwise learn only noise from the stage.
    """
    keep_loops_plain()
    n_targets, n, n_rows = len(sums) // 2, len(weight), 0
    for i in range(n):
        n_rows += weight[i] > 0
    for target in range(n_targets):
        squares, gain, freedom = fill(0.0, PIECE), 1e-30, 0.0
        for first in range(0, n, PIECE):
            gradient = load(derivatives, target * n + first, PIECE)
            squares += gradient * gradient / (load(weight, first, PIECE) + 1e-30)
        for leaf in range(sums.shape[1] // 2, sums.shape[1]):
            curvature = sums[n_targets + target, leaf]
            gain += sums[target, leaf] * sums[target, leaf] / (curvature + 1)
            freedom += curvature / (curvature + 1)
        trust = max(0.0, 1 - total(squares) / max(1, n_rows) * freedom / gain)
        for k in range(len(searched)):
            trust = 1.0 if searched[k] == target else trust
        for node in range(sums.shape[1]):
            sums[target, node] *= trust


@kernel
def sample_rows(
    importance: Singles,
    scale: float,
    offset: float,
    derivatives: Singles2,
    outputs: Codes,
    rows: CodesOut,
    sampled: SinglesOut2,
) -> int:
    """Take each row with chance min(1, scale * importance), systematically. Returns how many.

    The chances are laid end to end from `offset`, and a row that covers a whole number is taken.
    `sampled` gets the gradient and curvature of each of `outputs` in turn, divided by the chance.
    """
    keep_loops_plain()
    unit, last = 1 << _FRACTION_BITS, len(rows) - 1
    position, single = int(offset * unit), np.float32(scale * unit)
    for i in range(len(importance)):
        # The last row written to a slot is the one that moves past it, so no branch is needed.
        rows[min(position >> _FRACTION_BITS, last)] = i
        position += int(min(np.float32(unit), importance[i] * single))
    count = min(position >> _FRACTION_BITS, last)
    for k in range(len(outputs)):
        gradient = derivatives[outputs[k]]
        curvature = derivatives[len(derivatives) // 2 + outputs[k]]
        for i in range(count):
            row = rows[i]
            factor = max(_ONE, _ONE / (importance[row] * np.float32(scale)))
            sampled[2 * k, i], sampled[2 * k + 1, i] = (
                gradient[row] * factor,
                curvature[row] * factor,
            )
    return count
