"""The vector type, with Python's operators and a few functions. A scalar operand applies to every lane."""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from fastspec.kernels.simd.machine import I32, TypedCode, call_llvm

type Vector = Any
"""For annotating jitted functions. Vectors exist only inside them."""


class VectorType(types.Type):
    """Some lanes of one scalar type."""

    def __init__(self, dtype: types.Type, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"{dtype}x{lanes}")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        super().__init__(manager, vector, ir.VectorType(manager[vector.dtype].get_value_type(), vector.lanes))


def shuffle(builder: ir.IRBuilder, first: ir.Value, second: ir.Value, lanes: list[int]) -> ir.Value:
    """Pick lanes from two vectors laid end to end."""
    return builder.shuffle_vector(first, second, ir.VectorType(I32, len(lanes))([I32(i) for i in lanes]))


def splat(builder: ir.IRBuilder, value: ir.Value, lanes: int) -> ir.Value:
    """A scalar in every lane."""
    first = builder.insert_element(ir.VectorType(value.type, lanes)(ir.Undefined), value, I32(0))
    return shuffle(builder, first, first, [0] * lanes)


def as_vector(
    context: Any, builder: ir.IRBuilder, value: ir.Value, kind: Any, vector: VectorType
) -> ir.Value:
    """A scalar takes the vector's type, so a float literal never promotes anything to float64."""
    if isinstance(kind, VectorType):
        return value
    return splat(builder, context.cast(builder, value, kind, vector.dtype), vector.lanes)


def _common(*kinds: Any) -> VectorType | None:
    vectors = {kind for kind in kinds if isinstance(kind, VectorType)}
    fits = all(isinstance(kind, VectorType | types.Number) for kind in kinds)
    return vectors.pop() if fits and len(vectors) == 1 else None


def _is_float(value: ir.Value) -> bool:
    return not isinstance(value.type.element, ir.IntType)


def _binary(function: Any, emit: Callable[..., ir.Value], compares: bool = False) -> None:
    def result(a: Any, b: Any) -> VectorType | None:
        vector = _common(a, b)
        return VectorType(types.boolean, vector.lanes) if vector and compares else vector

    def lower(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        vector = _common(*signature.args)
        assert vector
        return emit(
            builder, *(as_vector(context, builder, *x, vector) for x in zip(arguments, signature.args))
        )

    type_callable(function)(lambda context: result)
    for operands in (VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType):
        lower_builtin(function, *operands)(lower)


def _arithmetic(floating: str, integer: str) -> Callable[..., ir.Value]:
    def emit(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
        # "contract" lets a * b + c fuse. It is the only liberty taken: NaN keeps its meaning.
        return (
            getattr(builder, floating)(a, b, flags=["contract"])
            if _is_float(a)
            else getattr(builder, integer)(a, b)
        )

    return emit


def _comparison(symbol: str) -> Callable[..., ir.Value]:
    def emit(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
        floating = builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered
        return (floating if _is_float(a) else builder.icmp_signed)(symbol, a, b)

    return emit


def _extreme(symbol: str) -> Callable[..., ir.Value]:
    """The second operand wins against NaN: max(x, 0) is 0 where x is NaN, and max(0, x) is NaN."""
    return lambda builder, a, b: builder.select(_comparison(symbol)(builder, a, b), a, b)


def _unary(function: Any, emit: Callable[..., ir.Value]) -> None:
    type_callable(function)(lambda context: lambda a: _common(a))
    lower_builtin(function, VectorType)(
        lambda context, builder, signature, arguments: emit(builder, *arguments)
    )


def llvm_suffix(vector: ir.VectorType) -> str:
    """How the names of LLVM's functions spell this type."""
    return f"v{vector.count}{vector.element.intrinsic_name}"


def _llvm_function(name: str) -> Callable[..., ir.Value]:
    return lambda builder, a: call_llvm(builder, f"{name}.{llvm_suffix(a.type)}", a.type, a)


for _name, _floating, _integer in [
    ("add", "fadd", "add"),
    ("sub", "fsub", "sub"),
    ("mul", "fmul", "mul"),
    ("truediv", "fdiv", ""),
    ("and", "", "and_"),
    ("or", "", "or_"),
    ("lshift", "", "shl"),
    ("rshift", "", "ashr"),
]:
    for _spelling in f"__{_name}__", f"__i{_name}__":
        _binary(getattr(operator, _spelling), _arithmetic(_floating, _integer))
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _binary(getattr(operator, _name), _comparison(_symbol), compares=True)
_binary(max, _extreme(">"))
_binary(min, _extreme("<"))
_unary(abs, _llvm_function("fabs"))
_unary(math.sqrt, _llvm_function("sqrt"))
_unary(math.floor, _llvm_function("floor"))
_unary(round, _llvm_function("rint"))
_unary(operator.neg, lambda builder, a: builder.fneg(a))
_unary(operator.invert, lambda builder, a: builder.xor(a, splat(builder, a.type.element(-1), a.type.count)))


@intrinsic
def where(_: Any, mask: Any, a: Any, b: Any) -> TypedCode:
    """Lane by lane, `a if mask else b`. Two scalars give float32."""
    vector = _common(a, b) or VectorType(types.float32, mask.lanes)

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        choices = (as_vector(context, builder, *x, vector) for x in zip(arguments[1:], (a, b)))
        return builder.select(arguments[0], *choices)

    return vector(mask, a, b), emit


@intrinsic
def like(_: Any, vector: Any, value: Any) -> TypedCode:
    """A vector of the same type, with `value` in every lane."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        return as_vector(context, builder, arguments[1], value, vector)

    return vector(vector, value), emit


@intrinsic
def convert(_: Any, vector: Any, dtype: Any) -> TypedCode:
    """The same values in another NumPy type. A float must lie within an integer type's range."""
    source, target = vector.dtype, dtype.instance_type
    result, wider = VectorType(target, vector.lanes), target.bitwidth > source.bitwidth
    if isinstance(source, types.Float):
        instruction = ("fpext" if wider else "fptrunc") if isinstance(target, types.Float) else "fptosi"
    elif isinstance(target, types.Float):
        instruction = "sitofp" if source.signed else "uitofp"
    else:
        instruction = ("sext" if source.signed else "zext") if wider else "trunc"

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        return getattr(builder, instruction)(arguments[0], context.get_value_type(result))

    return result(vector, dtype), emit


@intrinsic
def reinterpret(_: Any, vector: Any, dtype: Any) -> TypedCode:
    """The same bits in another NumPy type of the same width."""
    result = VectorType(dtype.instance_type, vector.lanes)

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        return builder.bitcast(arguments[0], context.get_value_type(result))

    return result(vector, dtype), emit


@intrinsic
def bits(_: Any, mask: Any) -> TypedCode:
    """A comparison's result as an integer, with lane i in bit i."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        return builder.zext(builder.bitcast(arguments[0], ir.IntType(mask.lanes)), ir.IntType(64))

    return types.int64(mask), emit


@intrinsic
def count_bits(_: Any, value: Any) -> TypedCode:
    """How many bits of an integer are set."""
    return types.int64(types.int64), lambda context, builder, signature, arguments: builder.ctpop(
        arguments[0]
    )


def _reduction(combine: Callable[..., ir.Value]) -> Any:
    def reduce(_: Any, vector: Any) -> TypedCode:
        def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
            value, lanes = arguments[0], vector.lanes
            while lanes := lanes // 2:
                halves = (shuffle(builder, value, value, list(range(i, i + lanes))) for i in (0, lanes))
                value = combine(builder, *halves)
            return builder.extract_element(value, I32(0))

        return vector.dtype(vector), emit

    return intrinsic(reduce)


total = _reduction(_arithmetic("fadd", "add"))
"""The sum of a vector's lanes."""
lowest = _reduction(_extreme("<"))
"""The least of a vector's lanes."""
