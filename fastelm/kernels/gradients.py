"""The logistic loss's derivatives, and the sample of rows on which a stage's gates are chosen."""

import math

import numpy as np

from ._compile import Codes, CodesOut, Singles, Singles2, SinglesOut, SinglesOut2, kernel
from ._intrinsics import prefer_wide_vectors

_ZERO, _ONE = np.float32(0), np.float32(1)
# Keeps products of derivatives clear of subnormal numbers, which are slow.
_LEAST_DOUBT = np.float32(1e-7)
# A row that is scored well still tells how far a step may go, so its curvature earns it a chance.
_CURVATURE_SHARE = np.float32(0.1)
_FRACTION_BITS = 24


@kernel
def differentiate(
    probabilities: Singles2,
    codes: Codes,
    weight: Singles,
    derivatives: SinglesOut2,
    importance: SinglesOut,
) -> None:
    """Fill `derivatives` with each output's downhill gradient, and then each output's curvature.

    A single output is class 1's. `importance` is how much each row has to teach.
    """
    prefer_wide_vectors()
    n_outputs = len(probabilities)
    for i in range(len(codes)):
        importance[i] = _ZERO
    for output in range(n_outputs):
        own, code = probabilities[output], output if n_outputs > 1 else 1
        gradient, curvature = derivatives[output], derivatives[n_outputs + output]
        for i in range(len(codes)):
            p = own[i] if own[i] > _LEAST_DOUBT else _LEAST_DOUBT
            p = p if p < _ONE - _LEAST_DOUBT else _ONE - _LEAST_DOUBT
            g = weight[i] * ((_ONE if codes[i] == code else _ZERO) - p)
            h = weight[i] * p * (_ONE - p)
            gradient[i], curvature[i] = g, h
            importance[i] += g * g + _CURVATURE_SHARE * weight[i] * h
    for i in range(len(codes)):
        importance[i] = math.sqrt(importance[i])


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
