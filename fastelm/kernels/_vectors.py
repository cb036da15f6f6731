"""Runs of float32 values that kernels treat as one: a few vector registers.

The compiler vectorises a plain loop along one axis, and keeps sums in memory. The boosted kernels
need running sums in registers, so they say so. A vector's length is a constant multiple of `PIECE`,
and LLVM lowers each piece to any processor's registers. Arithmetic works between two vectors of
one length, and between a vector and a number.
"""

import math
import operator
from collections.abc import Callable
from ctypes import addressof, c_char
from functools import partial, reduce
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from ._intrinsics import BYTE, declare

PIECE = 16  # float32 values in a cache line, and in the widest registers
# AVX-512's registers hold 512 float32 values in all, and those of AVX2 or NEON hold 128.
HAS_AVX512 = bool(binding.get_host_cpu_features().get("avx512f"))
_PIECE = ir.VectorType(ir.FloatType(), PIECE)
_INDEX, _WORD = ir.IntType(32), ir.IntType(64)
Pieces = list[Any]


def aligned_empty(*shape: int, dtype: Any = np.float32) -> np.ndarray:
    """An array that starts on a cache line, as a load that straddles two costs double.

    The address isn't read from `ndarray.ctypes`, which takes a microsecond.
    """
    size = math.prod(shape)
    buffer = np.empty(size + PIECE, dtype)
    skipped = -addressof(c_char.from_buffer(buffer.data)) % (4 * PIECE) // buffer.itemsize
    return buffer[skipped : skipped + size].reshape(shape)


def aligned_zeros(*shape: int, dtype: Any = np.float32) -> np.ndarray:
    array = aligned_empty(*shape, dtype=dtype)
    array.fill(0)
    return array


class _Vector(types.Type):
    def __init__(self, length: int) -> None:
        super().__init__(f"Vector{length}")
        self.n_pieces = length // PIECE


@register_model(_Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Vector) -> None:
        super().__init__(manager, kind, ir.ArrayType(_PIECE, kind.n_pieces))


def _shuffled(builder: Any, piece: Any, places: list[int]) -> Any:
    return builder.shuffle_vector(piece, piece, ir.VectorType(_INDEX, PIECE)(places))


def _pieces(context: Any, builder: Any, kind: Any, value: Any, count: int) -> Pieces:
    """A number fills every place, and a shorter vector is repeated."""
    if isinstance(kind, _Vector):
        return [builder.extract_value(value, at % kind.n_pieces) for at in range(count)]
    number = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(_PIECE(None), number, _INDEX(0))
    return [_shuffled(builder, first, [0] * PIECE)] * count


def _joined(builder: Any, pieces: Pieces) -> Any:
    vector = ir.ArrayType(_PIECE, len(pieces))(None)
    for at, piece in enumerate(pieces):
        vector = builder.insert_value(vector, piece, at)
    return vector


def _addresses(context: Any, builder: Any, kind: Any, value: Any, first: Any, count: int) -> Pieces:
    """Of so many pieces of an array, in its own precision."""
    array = context.make_array(kind)(context, builder, value)
    if getattr(context, "enable_boundscheck", False):
        from numba.core import cgutils

        for place in (first, builder.add(first, first.type(count * PIECE - 1))):
            cgutils.do_boundscheck(context, builder, place, array.nitems)
    piece = ir.VectorType(context.get_value_type(kind.dtype), PIECE)
    start = builder.bitcast(builder.gep(array.data, [first]), piece.as_pointer())
    return [builder.gep(start, [_INDEX(at)]) for at in range(count)]


@intrinsic(prefer_literal=True)
def load(typing_context: Any, array: Any, first: Any, length: Any) -> Any:
    """Values of a C-ordered array of float32 or of bytes, from this position in its flat order."""
    kind = _Vector(length.literal_value)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        addresses = _addresses(context, builder, array, values[0], values[1], kind.n_pieces)
        if array.dtype == types.uint8:
            pieces = (builder.load(each, align=1) for each in addresses)
            return _joined(builder, [builder.uitofp(piece, _PIECE) for piece in pieces])
        return _joined(builder, [builder.load(each, align=4) for each in addresses])

    is_known = array.dtype in (types.float32, types.uint8)
    return (kind(array, types.intp, length), generate) if is_known else None


@intrinsic
def store(typing_context: Any, array: Any, first: Any, vector: Any) -> Any:
    """The inverse of `load`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pieces = _pieces(context, builder, vector, values[2], vector.n_pieces)
        addresses = _addresses(context, builder, array, values[0], values[1], vector.n_pieces)
        for piece, address in zip(pieces, addresses, strict=True):
            builder.store(piece, address, align=4)
        return context.get_dummy_value()

    return (
        (types.none(array, types.intp, vector), generate) if array.dtype == types.float32 else None
    )


@intrinsic(prefer_literal=True)
def fill(typing_context: Any, value: Any, length: Any) -> Any:
    """A number, or a shorter vector, repeated to this length."""
    kind = _Vector(length.literal_value)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _joined(builder, _pieces(context, builder, value, values[0], kind.n_pieces))

    return kind(value, length), generate


@intrinsic
def add_pieces(typing_context: Any, piece: Any, vector: Any) -> Any:
    """One piece, plus each of the vector's."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pieces = _pieces(context, builder, vector, values[1], vector.n_pieces)
        return _joined(
            builder, [reduce(partial(_add, builder), pieces, builder.extract_value(values[0], 0))]
        )

    return piece(piece, vector), generate


def _reduction(emit: Callable[..., Any]) -> Any:
    """From a vector to a number, in the same order on every processor."""

    @intrinsic
    def apply(typing_context: Any, vector: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            pieces = _pieces(context, builder, vector, values[0], vector.n_pieces)
            piece = reduce(partial(emit, builder), pieces)
            for step in (8, 4, 2, 1):
                partner = _shuffled(builder, piece, [place ^ step for place in range(PIECE)])
                piece = emit(builder, piece, partner)
            return builder.extract_element(piece, _INDEX(0))

        return types.float32(vector), generate

    return apply


def _define(function: Any, emit: Callable[..., Any], arity: int = 2) -> Any:
    """Make `function` apply `emit` to each piece of its arguments, if any is a vector."""

    def longest(*kinds: Any) -> Any:
        vectors = [kind for kind in kinds if isinstance(kind, _Vector)]
        return max(vectors, key=lambda kind: kind.n_pieces, default=None)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        count, pairs = signature.return_type.n_pieces, zip(signature.args, values, strict=True)
        each = zip(*(_pieces(context, builder, *pair, count) for pair in pairs), strict=True)
        return _joined(builder, [emit(builder, *pieces) for pieces in each])

    typer = (lambda a: longest(a)) if arity == 1 else (lambda a, b: longest(a, b))
    type_callable(function)(lambda context: typer)
    mixed = [(_Vector, _Vector), (_Vector, types.Number), (types.Number, _Vector)]
    for kinds in [(_Vector,)] if arity == 1 else mixed:
        lower_builtin(function, *kinds)(generate)
    return function


def _arithmetic(instruction: str, builder: Any, a: Any, b: Any) -> Any:
    return getattr(builder, instruction)(a, b, flags=["contract"])


def _choose(comparison: str, builder: Any, a: Any, b: Any) -> Any:
    """The second, where the first is NaN."""
    return builder.select(builder.fcmp_ordered(comparison, a, b), a, b)


def _clip_to_unit(builder: Any, piece: Any) -> Any:
    """Compares the bits as integers, which leaves the floating-point units free to multiply.

    Positive floats are in the order of their bits, and negative ones are negative integers.
    """
    whole = ir.VectorType(_INDEX, PIECE)
    bits, zero, one = (builder.bitcast(each, whole) for each in (piece, _PIECE(0.0), _PIECE(1.0)))
    bits = builder.select(builder.icmp_signed(">", bits, zero), bits, zero)
    return builder.bitcast(builder.select(builder.icmp_signed("<", bits, one), bits, one), _PIECE)


def _built_in(name: str, builder: Any, *pieces: Any) -> Any:
    function = declare(builder, f"llvm.{name}.v{PIECE}f32", [_PIECE] * len(pieces), _PIECE)
    return builder.call(function, pieces)


for _name, _instruction in dict(add="fadd", sub="fsub", mul="fmul", truediv="fdiv").items():
    _define(getattr(operator, _name), partial(_arithmetic, _instruction))
    _define(getattr(operator, f"i{_name}"), partial(_arithmetic, _instruction))
_define(abs, partial(_built_in, "fabs"), arity=1)
_define(math.sqrt, partial(_built_in, "sqrt"), arity=1)
_define(math.copysign, partial(_built_in, "copysign"))
_add = partial(_arithmetic, "fadd")
total, largest = _reduction(_add), _reduction(partial(_choose, ">"))
larger = _define(lambda a, b: None, partial(_choose, ">"))
clip_to_unit = _define(lambda a: None, _clip_to_unit, arity=1)


@intrinsic
def positive_bits(typing_context: Any, vector: Any) -> Any:
    """An integer whose bit k is set if value k is above 0. The vector has at most 64."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = _WORD(0)
        for at, piece in enumerate(_pieces(context, builder, vector, values[0], vector.n_pieces)):
            own = builder.bitcast(builder.fcmp_ordered(">", piece, _PIECE(0.0)), ir.IntType(PIECE))
            bits = builder.or_(bits, builder.shl(builder.zext(own, _WORD), _WORD(at * PIECE)))
        return bits

    return types.int64(vector), generate


@intrinsic
def lowest_bit(typing_context: Any, bits: Any) -> Any:
    """The position of the lowest bit that is set."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], ir.IntType(1)(1))

    return types.int64(types.int64), generate


@intrinsic
def prefetch(typing_context: Any, array: Any, place: Any) -> Any:
    """Start to bring this position's cache line in. Past the array it does no harm."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(array)(context, builder, values[0]).data
        start = builder.gep(data, [context.cast(builder, values[1], place, types.intp)])
        hint = declare(builder, "llvm.prefetch.p0", [BYTE.as_pointer(), _INDEX, _INDEX, _INDEX])
        pointer = builder.bitcast(start, BYTE.as_pointer())
        builder.call(hint, [pointer, _INDEX(0), _INDEX(3), _INDEX(1)])  # read, to keep, data
        return context.get_dummy_value()

    return types.none(array, place), generate


@intrinsic
def transpose_square(
    typing_context: Any, source: Any, rows: Any, column: Any, target: Any, first: Any, step: Any
) -> Any:
    """Copy `PIECE` columns of source[rows[:PIECE]], from `column` on, as float32 rows of `target`.

    Those start at `first`, in its flat order, and are `step` apart.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        matrix, numbers, left, out, start, stride = values
        width = builder.extract_value(context.make_array(source)(context, builder, matrix).shape, 1)
        get = context.get_function(operator.getitem, rows.dtype(rows, types.intp))
        pieces = []
        for at in range(PIECE):
            row = builder.sext(get(builder, (numbers, width.type(at))), width.type)
            place = builder.add(builder.mul(row, width), left)
            piece = builder.load(*_addresses(context, builder, source, matrix, place, 1), align=4)
            pieces.append(piece if piece.type == _PIECE else builder.fptrunc(piece, _PIECE))
        half = PIECE // 2
        masks = [
            ir.VectorType(_INDEX, PIECE)([start + at // 2 + at % 2 * PIECE for at in range(PIECE)])
            for start in (0, half)
        ]
        for _ in range(4):  # each round interleaves the first half of the pieces with the second
            pairs = zip(pieces[:half], pieces[half:], strict=True)
            pieces = [builder.shuffle_vector(a, b, mask) for a, b in pairs for mask in masks]
        for at, piece in enumerate(pieces):
            place = builder.add(start, builder.mul(stride, width.type(at)))
            builder.store(piece, *_addresses(context, builder, target, out, place, 1), align=4)
        return context.get_dummy_value()

    return types.none(source, rows, types.intp, target, types.intp, types.intp), generate
