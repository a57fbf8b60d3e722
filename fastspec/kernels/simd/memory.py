"""Moving vectors to and from memory. `place` is a pointer, planes, or a contiguous array taken as flat."""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from fastspec.kernels.simd.machine import I32, LANES, TypedCode, call_llvm
from fastspec.kernels.simd.vectors import VectorType, as_vector, llvm_suffix, shuffle, splat

BLOCK = 64
"""The pixels that go through the pipeline together, few enough that their features stay in L1."""

type Planes = Any
"""Rows of one value per pixel of a block: `planes[row]` is a vector, and `planes[row, pixel]` a scalar."""
type Pointer = Any


class PlanesType(types.Type):
    """A pointer to rows of BLOCK values."""

    def __init__(self, dtype: types.Type) -> None:
        self.dtype = dtype
        super().__init__(f"planes of {dtype}")


register_model(PlanesType)(models.PointerModel)


def _element(context: Any, builder: ir.IRBuilder, kind: Any, place: ir.Value, index: ir.Value) -> ir.Value:
    if isinstance(kind, types.Array):
        place = context.make_array(kind)(context, builder, place).data
    return builder.gep(place, [index])


def _load(builder: ir.IRBuilder, element: ir.Value, scalar: ir.Type, lanes: int) -> ir.Value:
    return builder.load(builder.bitcast(element, ir.VectorType(scalar, lanes).as_pointer()), align=1)


def _store(builder: ir.IRBuilder, element: ir.Value, value: ir.Value, align: int = 1) -> ir.Instruction:
    return builder.store(value, builder.bitcast(element, value.type.as_pointer()), align=align)


def _pointing(make: Any) -> Any:
    def at(_: Any, address: Any, dtype: Any) -> TypedCode:
        result = make(dtype.instance_type)

        def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
            return builder.inttoptr(arguments[0], context.get_value_type(result))

        return result(types.intp, dtype), emit

    return intrinsic(at)


pointer_at = _pointing(types.CPointer)
"""`pointer_at(address, dtype)`"""
planes_at = _pointing(PlanesType)
"""`planes_at(address, dtype)`"""


@intrinsic
def address_of(_: Any, place: Any, index: Any) -> TypedCode:
    """The address of one element."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        return builder.ptrtoint(_element(context, builder, place, *arguments), cgutils.intp_t)

    return types.intp(place, types.intp), emit


@intrinsic(prefer_literal=True)
def load(_: Any, place: Any, index: Any, lanes: Any) -> TypedCode:
    """A vector of consecutive elements. `lanes` is a constant."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        element = _element(context, builder, place, *arguments[:2])
        return _load(builder, element, context.get_value_type(place.dtype), lanes.literal_value)

    return VectorType(place.dtype, lanes.literal_value)(place, types.intp, lanes), emit


@intrinsic
def store(_: Any, place: Any, index: Any, vector: Any) -> TypedCode:
    """Write a vector to consecutive elements."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        _store(builder, _element(context, builder, place, *arguments[:2]), arguments[2])

    return types.void(place, types.intp, VectorType(place.dtype, vector.lanes)), emit


@intrinsic
def stream(_: Any, place: Any, index: Any, vector: Any) -> TypedCode:
    """Write whole cache lines past the cache, which saves reading them first. Needs a `fence` later."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        written = _store(builder, _element(context, builder, place, *arguments[:2]), arguments[2], align=64)
        written.set_metadata("nontemporal", builder.module.add_metadata([I32(1)]))

    return types.void(place, types.intp, vector), emit


@intrinsic
def store_first(_: Any, place: Any, index: Any, vector: Any, count: Any) -> TypedCode:
    """Write only the first `count` lanes."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        value, lanes = arguments[2], vector.lanes
        numbers = ir.VectorType(I32, lanes)([I32(i) for i in range(lanes)])
        mask = builder.icmp_signed("<", numbers, splat(builder, arguments[3], lanes))
        element = builder.bitcast(_element(context, builder, place, *arguments[:2]), value.type.as_pointer())
        call_llvm(
            builder, f"masked.store.{llvm_suffix(value.type)}.p0", ir.VoidType(), value, element, I32(1), mask
        )

    return types.void(place, types.intp, vector, types.int32), emit


@intrinsic
def prefetch(_: Any, address: Any) -> TypedCode:
    """Start to bring a cache line in. Any address is safe."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        line = builder.inttoptr(arguments[0], cgutils.voidptr_t)
        call_llvm(builder, "prefetch.p0", ir.VoidType(), line, I32(0), I32(3), I32(1))

    return types.void(types.intp), emit


@intrinsic
def load_triples(_: Any, place: Any) -> TypedCode:
    """BLOCK interleaved pixels of three channels, as three vectors."""
    result = types.UniTuple(VectorType(place.dtype, BLOCK), 3)

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        values = _load(builder, arguments[0], context.get_value_type(place.dtype), 3 * BLOCK)
        channels = [shuffle(builder, values, values, list(range(c, 3 * BLOCK, 3))) for c in range(3)]
        return context.make_tuple(builder, result, channels)

    return result(place), emit


@intrinsic
def store_triples(_: Any, place: Any, first: Any, second: Any, third: Any) -> TypedCode:
    """The inverse of `load_triples`."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        target, a, b, c = arguments
        halves = [shuffle(builder, x, y, list(range(2 * BLOCK))) for x, y in ((a, b), (c, c))]
        lanes = [channel * BLOCK + pixel for pixel in range(BLOCK) for channel in range(3)]
        _store(builder, target, shuffle(builder, halves[0], halves[1], lanes))

    return types.void(place, first, second, third), emit


@intrinsic
def transpose_square(_: Any, source: Any, source_pitch: Any, target: Any, target_pitch: Any) -> TypedCode:
    """Copy LANES x LANES values between pointers, with rows and columns swapped."""
    half = LANES // 2
    zips = [[lane for i in range(start, start + half) for lane in (i, LANES + i)] for start in (0, half)]

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        def row(i: int, place: ir.Value, pitch: ir.Value) -> ir.Value:
            return builder.gep(place, [builder.mul(pitch, pitch.type(i))])

        scalar = context.get_value_type(source.dtype)
        rows = [_load(builder, row(i, *arguments[:2]), scalar, LANES) for i in range(LANES)]
        # Each perfect shuffle rotates the bits of an element's position by one.
        for _ in range(LANES.bit_length() - 1):
            rows = [shuffle(builder, rows[i], rows[i + half], lanes) for i in range(half) for lanes in zips]
        for i, value in enumerate(rows):
            _store(builder, row(i, *arguments[2:]), value)

    return types.void(source, types.intp, target, types.intp), emit


@intrinsic(prefer_literal=True)
def zero_rows(_: Any, vector: Any, count: Any) -> TypedCode:
    """A tuple of `count` zero vectors of this type, which stays in registers."""
    result = types.UniTuple(vector, count.literal_value)
    return result(vector, count), lambda context, *_: context.get_constant_null(result)


@intrinsic
def add_outer(_: Any, rows: Any, place: Any, index: Any, vector: Any) -> TypedCode:
    """`rows[i] + place[index + i] * vector` for each row."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        first, value, sums = _element(context, builder, place, *arguments[1:3]), arguments[3], []
        for i, row in enumerate(cgutils.unpack_tuple(builder, arguments[0])):
            factor = splat(builder, builder.load(builder.gep(first, [I32(i)])), vector.lanes)
            sums.append(
                call_llvm(builder, f"fmuladd.{llvm_suffix(value.type)}", value.type, factor, value, row)
            )
        return context.make_tuple(builder, rows, sums)

    return rows(rows, place, types.intp, vector), emit


@intrinsic
def store_rows(_: Any, place: Any, index: Any, pitch: Any, rows: Any) -> TypedCode:
    """Write a tuple of vectors, in order, `pitch` elements apart."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        element = _element(context, builder, place, *arguments[:2])
        for row in cgutils.unpack_tuple(builder, arguments[3]):
            _store(builder, element, row)
            element = builder.gep(element, [arguments[2]])

    return types.void(place, types.intp, types.intp, rows), emit


def _item_type(planes: Any, key: Any) -> Any:
    if not isinstance(planes, PlanesType):
        return None
    return planes.dtype if isinstance(key, types.BaseTuple) else VectorType(planes.dtype, BLOCK)


def _item(context: Any, builder: ir.IRBuilder, key_type: Any, planes: ir.Value, key: ir.Value) -> ir.Value:
    scalar = isinstance(key_type, types.BaseTuple)
    parts = zip(cgutils.unpack_tuple(builder, key), key_type) if scalar else [(key, key_type)]
    row, *pixel = (context.cast(builder, value, kind, types.intp) for value, kind in parts)
    start = builder.gep(planes, [builder.mul(row, row.type(BLOCK))])
    return builder.gep(start, pixel) if scalar else start


type_callable(operator.getitem)(lambda context: _item_type)
type_callable(operator.setitem)(
    lambda context: lambda planes, key, value: _item_type(planes, key) and types.void
)


@lower_builtin(operator.getitem, PlanesType, types.Any)
def _get_item(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
    element = _item(context, builder, signature.args[1], *arguments)
    if isinstance(signature.return_type, VectorType):
        return _load(builder, element, context.get_value_type(signature.return_type.dtype), BLOCK)
    return builder.load(element)


@lower_builtin(operator.setitem, PlanesType, types.Any, types.Any)
def _set_item(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
    planes, key, value = signature.args
    element, item = _item(context, builder, key, *arguments[:2]), _item_type(planes, key)
    if not isinstance(item, VectorType):
        builder.store(context.cast(builder, arguments[2], value, item), element)
    elif isinstance(value, VectorType) and value != item:
        raise TypeError(f"cannot store {value} in {planes}: convert it first")
    else:
        _store(builder, element, as_vector(context, builder, arguments[2], value, item))
