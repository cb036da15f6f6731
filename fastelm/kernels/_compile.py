"""Compile kernels on first use, with signatures taken from their annotations.

Kernels are serial and release the GIL: Numba's threading layers don't survive a fork or
concurrent callers. They never allocate, so they compile quickly and need no Numba runtime.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import update_wrapper
from inspect import signature
from typing import Annotated, Any, NamedTuple, TypeVar, cast

import numba
import numpy as np
from numba import types

from fastelm._base.errors import SetupError
from fastelm._base.forking import no_fork
from ._intrinsics import link

Function = TypeVar("Function", bound=Callable[..., Any])


class _Array(NamedTuple):
    dtype: str  # "real" is float32 or float64, as the caller's arrays are
    ndim: int
    written: bool = False


Reals = Annotated[np.ndarray, _Array("real", 1)]
Reals2 = Annotated[np.ndarray, _Array("real", 2)]
Reals3 = Annotated[np.ndarray, _Array("real", 3)]
RealsOut = Annotated[np.ndarray, _Array("real", 1, written=True)]
RealsOut2 = Annotated[np.ndarray, _Array("real", 2, written=True)]
Floats = Annotated[np.ndarray, _Array("float64", 1)]
Floats2 = Annotated[np.ndarray, _Array("float64", 2)]
Floats3 = Annotated[np.ndarray, _Array("float64", 3)]
FloatsOut = Annotated[np.ndarray, _Array("float64", 1, written=True)]
FloatsOut2 = Annotated[np.ndarray, _Array("float64", 2, written=True)]
FloatsOut3 = Annotated[np.ndarray, _Array("float64", 3, written=True)]
FloatsOut4 = Annotated[np.ndarray, _Array("float64", 4, written=True)]
Singles = Annotated[np.ndarray, _Array("float32", 1)]
Singles2 = Annotated[np.ndarray, _Array("float32", 2)]
Singles3 = Annotated[np.ndarray, _Array("float32", 3)]
SinglesOut = Annotated[np.ndarray, _Array("float32", 1, written=True)]
SinglesOut2 = Annotated[np.ndarray, _Array("float32", 2, written=True)]
SinglesOut3 = Annotated[np.ndarray, _Array("float32", 3, written=True)]
Codes = Annotated[np.ndarray, _Array("int32", 1)]
Codes2 = Annotated[np.ndarray, _Array("int32", 2)]
CodesOut = Annotated[np.ndarray, _Array("int32", 1, written=True)]
CodesOut2 = Annotated[np.ndarray, _Array("int32", 2, written=True)]
Indices = Annotated[np.ndarray, _Array("int64", 1)]
Indices2 = Annotated[np.ndarray, _Array("int64", 2)]
IndicesOut = Annotated[np.ndarray, _Array("int64", 1, written=True)]

_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean}


def _if_known(**options: bool) -> dict[str, bool]:
    """These private options of Numba's only save time, so all are left out if one is gone."""
    with suppress(ImportError):
        from numba.core.cpu import CPUTargetOptions

        if all(hasattr(CPUTargetOptions, name) for name in options):
            return options
    return {}


_LEAN = _if_known(_nrt=False, no_cfunc_wrapper=True)
# Contraction into fused multiply-adds is the one fast-math flag: NaN and infinity stay honoured.
OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}, **_LEAN}


class Kernel:
    """A function that is compiled when called, for that call's precision and activation.

    One without either may also be called by other kernels. They jump to its machine code, where a
    `helper` is copied into each caller and optimised again, which for a large one takes seconds.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        update_wrapper(self, function)
        self._function = function
        parameters = signature(function).parameters
        self.takes_activation = next(iter(parameters)) == "activation"
        self._kinds = [_kind(parameter.annotation) for parameter in parameters.values()]
        reals = [i for i, kind in enumerate(self._kinds) if getattr(kind, "dtype", "") == "real"]
        self._first_real = reals[0] if reals else None
        self._compiled: dict[tuple[str, str | None], Any] = {}
        self._is_linked = False
        self.precisions = "df" if reals else "d"
        KERNELS.append(self)

    def __call__(self, *args: Any) -> Any:
        precision = "d" if self._first_real is None else args[self._first_real].dtype.char
        activation = args[0] if self.takes_activation else None
        compiled = self._compiled.get((precision, activation and activation.name))
        return (compiled or self.compile(precision, activation))(*args)

    def compile(self, precision: str, activation: Any) -> Any:
        with no_fork:
            if (key := (precision, activation and activation.name)) not in self._compiled:
                self._compiled[key] = self._build(np.dtype(precision).name, activation)
        return self._compiled[key]

    def _build(self, real: str, activation: Any) -> Any:
        if numba.config.DISABLE_JIT:
            raise SetupError("fastelm's kernels must be compiled: unset NUMBA_DISABLE_JIT.")
        for name in self._function.__code__.co_names:
            if isinstance(callee := self._function.__globals__.get(name), Kernel):
                callee._link()
        kinds = tuple(_numba_type(kind, real, activation) for kind in self._kinds)
        if _LEAN:  # cached code is loaded without Numba's runtime
            # The cache rests on Numba's private parts, which may change in any way.
            with suppress(Exception):
                from ._cache import KernelCache

                variant = f"{activation.name}-{real}" if activation else real
                return self._dispatcher(kinds, KernelCache(f"{self._function.__name__}-{variant}"))
        return self._dispatcher(kinds, None)

    def _link(self) -> None:
        """Let kernels call this one. Cached callers find it by name, so it must be loaded first."""
        if not self._is_linked:
            (compiled,) = self.compile("d", None).overloads.values()
            link(self, f"fastelm_{self._function.__name__}", compiled)
            self._is_linked = True

    def _dispatcher(self, kinds: tuple[types.Type, ...], cache: Any) -> Any:
        dispatcher = numba.njit(**OPTIONS)(self._function)
        if cache is not None:
            dispatcher._cache = cache
        dispatcher.compile(kinds)
        dispatcher.disable_compile()
        return dispatcher


KERNELS: list[Kernel] = []


def _kind(annotation: Any) -> Any:
    return getattr(annotation, "__metadata__", [annotation])[0]


def _numba_type(kind: Any, real: str, activation: Any) -> types.Type:
    if isinstance(kind, type) and issubclass(kind, tuple):
        # Numba converts no record to another, so the arrays in one must all be writable.
        fields = (_kind(each)._replace(written=True) for each in kind.__annotations__.values())
        return types.NamedTuple([_numba_type(each, real, None) for each in fields], kind)
    if not isinstance(kind, _Array):
        return _SCALARS[kind] if kind in _SCALARS else numba.typeof(activation)
    dtype = getattr(types, real if kind.dtype == "real" else kind.dtype)
    # A read-only type accepts writable arrays too.
    return types.Array(dtype, kind.ndim, "C", readonly=not kind.written)


def kernel(function: Function) -> Function:
    """Mark a function that Python or other kernels call."""
    return cast(Function, Kernel(function))


def helper(function: Function, **more: bool) -> Function:
    """Mark a function that only kernels call."""
    options = OPTIONS | _if_known(no_cpython_wrapper=True) | more
    return cast(Function, numba.njit(**options)(function))


def inlined(function: Function) -> Function:
    """Mark a helper that is too hot for a call, or whose vectors must stay in registers."""
    return helper(function, forceinline=True)
