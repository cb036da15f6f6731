"""Compile kernels on first use, with signatures taken from their annotations.

Kernels are serial and release the GIL: Numba's threading layers don't survive a fork or
concurrent callers. They never allocate, so they compile quickly and need no Numba runtime.
"""

import os
import threading
from collections.abc import Callable
from functools import update_wrapper
from inspect import signature
from typing import Annotated, Any, NamedTuple, TypeVar, cast

import numba
import numpy as np
from numba import types

from fastelm.kernels._cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])


class _Array(NamedTuple):
    dtype: str  # "real" is float32 or float64, as the caller's arrays are
    ndim: int
    written: bool = False


Reals = Annotated[np.ndarray, _Array("real", 1)]
Reals2 = Annotated[np.ndarray, _Array("real", 2)]
RealsOut = Annotated[np.ndarray, _Array("real", 1, written=True)]
RealsOut2 = Annotated[np.ndarray, _Array("real", 2, written=True)]
Reals3 = Annotated[np.ndarray, _Array("real", 3)]
Floats = Annotated[np.ndarray, _Array("float64", 1)]
Floats2 = Annotated[np.ndarray, _Array("float64", 2)]
Floats3 = Annotated[np.ndarray, _Array("float64", 3)]
FloatsOut = Annotated[np.ndarray, _Array("float64", 1, written=True)]
FloatsOut2 = Annotated[np.ndarray, _Array("float64", 2, written=True)]
FloatsOut3 = Annotated[np.ndarray, _Array("float64", 3, written=True)]
FloatsOut4 = Annotated[np.ndarray, _Array("float64", 4, written=True)]
Codes = Annotated[np.ndarray, _Array("int32", 1)]
CodesOut = Annotated[np.ndarray, _Array("int32", 1, written=True)]
Indices = Annotated[np.ndarray, _Array("int64", 1)]
Indices2 = Annotated[np.ndarray, _Array("int64", 2)]
IndicesOut = Annotated[np.ndarray, _Array("int64", 1, written=True)]

_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean}
# Contraction into fused multiply-adds is the one fast-math flag: NaN and infinity stay honoured.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}, "_nrt": False}

# A child forked in mid-compile would inherit Numba's locks in a held state, so forks wait.
_compiling = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_compiling.acquire,
        after_in_parent=_compiling.release,
        after_in_child=_compiling._at_fork_reinit,  # type: ignore[attr-defined]
    )


class Kernel:
    """A function that is compiled, for one floating-point precision at a time, when called."""

    def __init__(self, function: Callable[..., Any]) -> None:
        update_wrapper(self, function)
        self._function = function
        self._parameters = [
            getattr(parameter.annotation, "__metadata__", [parameter.annotation])[0]
            for parameter in signature(function).parameters.values()
        ]
        reals = [i for i, p in enumerate(self._parameters) if getattr(p, "dtype", "") == "real"]
        self._first_real = reals[0] if reals else None
        self._compiled: dict[str, Any] = {}
        self.precisions = "df" if reals else "d"
        KERNELS.append(self)

    def __call__(self, *args: Any) -> Any:
        precision = "d" if self._first_real is None else args[self._first_real].dtype.char
        return (self._compiled.get(precision) or self.compile(precision))(*args)

    def compile(self, precision: str) -> Any:
        with _compiling:
            if precision not in self._compiled:
                self._compiled[precision] = self._build(np.dtype(precision).name)
            return self._compiled[precision]

    def _build(self, real: str) -> Any:
        if numba.config.DISABLE_JIT:
            raise RuntimeError("fastelm's kernels must be compiled: unset NUMBA_DISABLE_JIT")
        dispatcher = numba.njit(no_cfunc_wrapper=True, **_OPTIONS)(self._function)
        dispatcher._cache = KernelCache(f"{self._function.__name__}-{real}")
        dispatcher.compile(tuple(_numba_type(p, real) for p in self._parameters))
        dispatcher.disable_compile()
        return dispatcher


KERNELS: list[Kernel] = []


def _numba_type(parameter: Any, real: str) -> types.Type:
    if not isinstance(parameter, _Array):
        return _SCALARS[parameter]
    dtype = getattr(types, real if parameter.dtype == "real" else parameter.dtype)
    # A read-only type accepts writable arrays too.
    return types.Array(dtype, parameter.ndim, "C", readonly=not parameter.written)


def kernel(function: Function) -> Function:
    """Mark an entry point, called from Python."""
    return cast(Function, Kernel(function))


def helper(function: Function) -> Function:
    """Mark a function that only kernels call."""
    options = {**_OPTIONS, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(**options)(function))
