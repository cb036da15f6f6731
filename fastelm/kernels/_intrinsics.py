"""What kernels need and Numba lacks: LAPACK without the GIL, bit casts and wide vectors."""

import ctypes
from contextlib import suppress
from importlib import import_module
from inspect import signature as parameters_of
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic, lower_builtin, type_callable

from fastelm._base.errors import SetupError

_ROUTINES = {
    "cython_blas": "dgemm sgemm dsyrk ssyrk dtrmm strmm dtrsm dtrsv",
    "cython_lapack": "dgelsd dgeqrt dpotrf dpotrs dtrtri",
}


def _register(module: str, name: str) -> None:
    """A routine's capsule is named after its C signature, in which sizes must be `int`."""
    if " int *" not in repr(import_module(module).__pyx_capi__[name]):
        raise SetupError(
            f"fastelm calls LAPACK with 32-bit integers, but {module}.{name} of this SciPy takes "
            "others. Install one of SciPy's own wheels, or a build with the LP64 interface."
        )
    binding.add_symbol(f"fastelm_{name}", get_cython_function_address(module, name))


# Cached machine code refers to the routines by name, so they are registered before any loads.
for _module, _names in _ROUTINES.items():
    for _name in _names.split():
        _register(f"scipy.linalg.{_module}", _name)

_FORTRAN_INT = ir.IntType(8 * ctypes.sizeof(ctypes.c_int))
BYTE = ir.IntType(8)


def declare(builder: Any, name: str, parameters: list[Any], result: Any = None) -> Any:
    """The function of this name, which is defined elsewhere."""
    prototype = ir.FunctionType(result or ir.VoidType(), parameters)
    return builder.module.globals.get(name) or ir.Function(builder.module, prototype, name)


def address_of(compiled: Any) -> int:
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


def link(function: Any, symbol: str, compiled: Any) -> None:
    """Make a call of `function` in a kernel a call of this machine code, under this name."""
    binding.add_symbol(symbol, address_of(compiled))

    def typer(*_: Any) -> Any:
        return compiled.signature

    typer.__signature__ = parameters_of(function)  # type: ignore[attr-defined]
    type_callable(function)(lambda context: typer)

    @lower_builtin(function, *compiled.signature.args)
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kinds = signature.return_type, signature.args
        prototype = context.call_conv.get_function_type(*kinds)
        callee = declare(builder, symbol, prototype.args, prototype.return_type)
        return _call(context, builder, callee, kinds, values)


@intrinsic
def call_at(typing_context: Any, address: Any, arguments: Any) -> Any:
    """Call the kernel at this address, which must take just these types and return nothing.

    So one compiled caller serves any number of such kernels.
    """
    kinds = types.none, tuple(arguments)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        prototype = context.call_conv.get_function_type(*kinds)
        callee = builder.inttoptr(values[0], prototype.as_pointer())
        return _call(context, builder, callee, kinds, cgutils.unpack_tuple(builder, values[1]))

    return types.none(address, arguments), generate


def _call(context: Any, builder: Any, callee: Any, kinds: Any, values: Any) -> Any:
    status, result = context.call_conv.call_function(builder, callee, *kinds, values)
    with builder.if_then(status.is_error, likely=False):  # such as a failed bounds check
        context.call_conv.return_status_propagate(builder, status)
    return result


@intrinsic(prefer_literal=True)
def lapack(typing_context: Any, name: Any, arguments: Any) -> Any:
    """Call a BLAS or LAPACK routine of SciPy's: `lapack("potrf", ("L", n, A, n, 0))`.

    The first array sets the precision. Everything goes by reference, as Fortran wants; an array
    goes as the address of its first element. Returns the last argument, if it is an integer,
    which is where LAPACK puts `info`. Sizes are 32-bit: the limits on options keep them so.
    """
    if not isinstance(name, types.StringLiteral):
        return None
    real = next(kind.dtype for kind in arguments if isinstance(kind, types.Array))
    symbol = f"fastelm_{'d' if real == types.float64 else 's'}{name.literal_value}"

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def address(kind: Any, value: Any) -> Any:
            if isinstance(kind, types.Array):
                return context.make_array(kind)(context, builder, value).data
            if isinstance(kind, types.StringLiteral):
                value = BYTE(ord(kind.literal_value))
            elif isinstance(kind, types.Integer):
                value = context.cast(builder, value, kind, types.intc)
            else:
                value = context.cast(builder, value, kind, real)
            with builder.goto_block(builder.function.entry_basic_block):  # once, even in a loop
                slot = builder.alloca(value.type)
            builder.store(value, slot)
            return slot

        unpacked = [builder.extract_value(values[1], at) for at in range(len(arguments))]
        pointers = [address(*pair) for pair in zip(arguments, unpacked, strict=True)]
        routine = declare(builder, symbol, [BYTE.as_pointer()] * len(pointers))
        builder.call(routine, [builder.bitcast(p, BYTE.as_pointer()) for p in pointers])
        has_info = isinstance(arguments[-1], types.Integer)
        return builder.load(pointers[-1]) if has_info else _FORTRAN_INT(0)

    return types.intc(name, arguments), generate


@intrinsic
def shift_into_exponent(typing_context: Any, value: Any) -> Any:
    """The float whose exponent field is the lowest mantissa bits of `value`."""
    mantissa_bits = {32: 23, 64: 52}[value.bitwidth]

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        integer = ir.IntType(value.bitwidth)
        shifted = builder.shl(builder.bitcast(values[0], integer), integer(mantissa_bits))
        return builder.bitcast(shifted, values[0].type)

    return value(value), generate


@intrinsic
def prefer_wide_vectors(typing_context: Any) -> Any:
    """Let LLVM use 512-bit vectors in the calling function, on a processor that has them.

    It holds back to 256 bits by default, to keep the clock up; but the BLAS calls on either
    side of our loops use 512 bits anyway. Other processors ignore the hint.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        with suppress(TypeError):  # llvmlite's own `add` knows no string attributes
            set.add(builder.function.attributes, '"prefer-vector-width"="512"')
        return context.get_dummy_value()

    return types.none(), generate


@intrinsic
def keep_loops_plain(typing_context: Any) -> Any:
    """Stop LLVM from unrolling and vectorising the calling function's loops.

    Where they are short, or spell out their own vectors, that only doubles the time to compile.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.function.attributes.add("optsize")
        return context.get_dummy_value()

    return types.none(), generate
