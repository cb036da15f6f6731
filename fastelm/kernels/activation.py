"""What turns a node's input into its output, and the loops that apply it.

A kernel whose first parameter is an `Activation` is compiled apart for each one that it is given.
So the formula is inlined into its loops, and an unused activation costs nothing.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from ._compile import OPTIONS, RealsOut, helper, kernel
from ._intrinsics import prefer_wide_vectors


@dataclass(eq=False)
class Activation:
    name: str
    formula: Callable[[int], Callable[[Any], Any]]  # the scalar function, for floats of n bits
    slope: Callable[[np.ndarray], np.ndarray]  # its derivative; the argument may be overwritten
    flops: float  # one value takes as long as this many multiplications and additions in BLAS
    reaches_one_at: float  # an input whose output is exactly 1
    # Nodes are drawn to suit the sigmoid. With their inputs times this, they bend about as sharply.
    steepness: float = 1.0
    straight_at: float = 0.0  # an input around which the output is a sloping line

    def __post_init__(self) -> None:
        # Numba types an argument by this attribute. The type holds the name, and no data passes.
        self._numba_type_ = types.TypeRef(types.Opaque(self.name))
        ACTIVATIONS[self.name] = self

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Overwrite a C-ordered array with its activation, and return it."""
        activate(self, values.reshape(-1))
        return values


ACTIVATIONS: dict[str, Activation] = {}


def _apply(activation: Activation, x: Any) -> Any:
    """Stands for the overload below."""


@overload(_apply, jit_options=OPTIONS)
def _formula_for(activation: Any, x: Any) -> Callable[[Any, Any], Any]:
    formula = helper(ACTIVATIONS[activation.instance_type.name].formula(x.bitwidth))

    def apply(activation: Any, x: Any) -> Any:
        return formula(x)

    return apply


@helper
def activate_first(activation: Activation, values: np.ndarray, count: int) -> None:
    prefer_wide_vectors()
    for i in range(count):
        values[i] = _apply(activation, values[i])


@helper
def activate_and_weigh(
    activation: Activation, values: np.ndarray, n_columns: int, weight: np.ndarray
) -> None:
    """The product is free here, as the loop waits on the formula; a second pass is not."""
    prefer_wide_vectors()
    for j in range(n_columns):
        column = values[j * len(weight) :]
        for i in range(len(weight)):
            column[i] = weight[i] * _apply(activation, column[i])


@helper
def activate_and_sum(
    activation: Activation, values: np.ndarray, coefficients: np.ndarray, total: np.ndarray
) -> None:
    """total += activation(values) @ coefficients, for column-major values. Fused, as above."""
    prefer_wide_vectors()
    for j in range(len(coefficients)):
        column, coefficient = values[j * len(total) :], coefficients[j]
        for i in range(len(total)):
            total[i] += coefficient * _apply(activation, column[i])


@kernel
def activate(activation: Activation, values: RealsOut) -> None:
    """Replace each value by its activation."""
    prefer_wide_vectors()
    # The values before the first cache line go apart, so that no vector straddles two lines.
    head = min(len(values), int(-np.int64(values.ctypes.data)) % 64 // values.itemsize)
    activate_first(activation, values, head)
    activate_first(activation, values[head:], len(values) - head)
