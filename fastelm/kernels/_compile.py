"""Compile kernels on first use, with signatures taken from their annotations.

Kernels are serial and release the GIL: Numba's threading layers don't survive a fork or
concurrent callers. They never allocate, so they compile quickly and need no Numba runtime.
"""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import update_wrapper
from inspect import signature
from typing import Annotated, Any, NamedTuple, TypeVar, cast

import numba
import numpy as np
from numba import types

from fastelm._base.errors import SetupError
from fastelm._base.forking import cached_property, no_fork
from ._intrinsics import address_of, link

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
Bytes2 = Annotated[np.ndarray, _Array("uint8", 2)]
BytesOut2 = Annotated[np.ndarray, _Array("uint8", 2, written=True)]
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
_INNER = OPTIONS | _if_known(no_cpython_wrapper=True)


class Kernel:
    """A function that is compiled when called, for that call's precision and activation.

    One without either may also be called by other kernels. They jump to its machine code, where a
    `helper` is copied into each caller and optimised again, which for a large one takes seconds.
    A helper can't call a kernel.
    """

    def __init__(self, function: Callable[..., Any], is_step: bool = False) -> None:
        update_wrapper(self, function)
        self._function, self._is_step, self._linked = function, is_step, None
        parameters = signature(function).parameters
        self.takes_activation = next(iter(parameters)) == "activation"
        self._kinds = [_kind(parameter.annotation) for parameter in parameters.values()]
        reals = [i for i, kind in enumerate(self._kinds) if getattr(kind, "dtype", "") == "real"]
        self._first_real = reals[0] if reals else None
        self._compiled: dict[tuple[str, str | None], Any] = {}
        self.precisions = "df" if reals else "d"
        # Only this folder's source is part of the cache's key.
        self.is_cached = function.__module__.startswith(__package__)

    def __call__(self, *args: Any) -> Any:
        precision = "d" if self._first_real is None else args[self._first_real].dtype.char
        activation = args[0] if self.takes_activation else None
        compiled = self._compiled.get((precision, activation and activation.name))
        return (compiled or self.compile(precision, activation))(*args)

    def __reduce__(self) -> str:
        """Pickle it by name, as a function is. Its machine code is of no use to another process."""
        return self._function.__name__

    def compile(self, precision: str, activation: Any) -> Any:
        with no_fork:
            if (key := (precision, activation and activation.name)) not in self._compiled:
                real = np.dtype(precision).name
                variant = f"{activation.name}-{real}" if activation else real
                self._compiled[key] = self._build(variant, OPTIONS, real, activation)
        return self._compiled[key]

    @cached_property
    def address(self) -> int:
        """Of its machine code, for `call_at`."""
        return address_of(*self.compile("d", None).overloads.values())

    def _link(self) -> None:
        """Let kernels call this one. Cached callers find it by name, so it must be loaded first."""
        if self._linked is None:
            own = self._build("step", _INNER) if self._is_step else self.compile("d", None)
            link(self, f"fastelm_{self._function.__name__}", *own.overloads.values())
            self._linked = own

    def _build(self, variant: str, options: Any, real: str = "", activation: Any = None) -> Any:
        if numba.config.DISABLE_JIT:
            raise SetupError("fastelm's kernels must be compiled: unset NUMBA_DISABLE_JIT.")
        for name in self._function.__code__.co_names:
            if isinstance(callee := self._function.__globals__.get(name), Kernel):
                callee._link()
        kinds = tuple(_numba_type(kind, real, activation) for kind in self._kinds)
        if _LEAN and self.is_cached:  # cached code is loaded without Numba's runtime
            # The cache rests on Numba's private parts, which may change in any way.
            with suppress(Exception):
                from ._cache import KernelCache

                cache = KernelCache(f"{self._function.__name__}-{variant}")
                return self._dispatcher(kinds, options, cache)
        return self._dispatcher(kinds, options, None)

    def _dispatcher(self, kinds: tuple[types.Type, ...], options: Any, cache: Any) -> Any:
        dispatcher = numba.njit(**options)(self._function)
        if cache is not None:
            dispatcher._cache = cache
        with _collector_paused():
            dispatcher.compile(kinds)
        dispatcher.disable_compile()
        return dispatcher


KERNELS: list[Kernel] = []


@contextmanager
def _collector_paused() -> Iterator[None]:
    """The compiler's many objects set off full collections, which take a tenth of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _kind(annotation: Any) -> Any:
    return getattr(annotation, "__metadata__", [annotation])[0]


def _numba_type(kind: Any, real: str, activation: Any) -> types.Type:
    if isinstance(kind, type) and issubclass(kind, tuple):
        # Numba converts no record to another, so the arrays in one must all be writable.
        kinds = map(_kind, kind.__annotations__.values())
        fields = (own._replace(written=True) if isinstance(own, _Array) else own for own in kinds)
        return types.NamedTuple([_numba_type(each, real, None) for each in fields], kind)
    if not isinstance(kind, _Array):
        return _SCALARS[kind] if kind in _SCALARS else numba.typeof(activation)
    dtype = getattr(types, real if kind.dtype == "real" else kind.dtype)
    # A read-only type accepts writable arrays too.
    return types.Array(dtype, kind.ndim, "C", readonly=not kind.written)


def kernel(function: Function) -> Function:
    """Mark an entry point, called from Python."""
    KERNELS.append(Kernel(function))
    return cast(Function, KERNELS[-1])


def step(function: Function) -> Function:
    """Mark a kernel that other kernels call. Its entry from Python is built only if it is used."""
    return cast(Function, Kernel(function, is_step=True))


def helper(function: Function, **more: bool) -> Function:
    """Mark a small function that only kernels call, with any types."""
    return cast(Function, numba.njit(**_INNER, **more)(function))


def inlined(function: Function) -> Function:
    """Mark a helper that is too hot for a call, or whose vectors must stay in registers."""
    return helper(function, forceinline=True)
