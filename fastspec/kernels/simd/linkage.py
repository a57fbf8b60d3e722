"""Calls between routines that are compiled apart, so that the driver is compiled once for all methods."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, intrinsic, lower_getattr_generic, models, register_model

from fastspec.kernels.simd.machine import I32, TypedCode


class RecordType(types.Type):
    """A pointer to 64-bit words that hold named fields. An array takes its address, then its shape."""

    def __init__(self, fields: tuple[tuple[str, types.Type], ...]) -> None:
        self.dtype, self.fields = types.int64, {}
        word = 0
        for name, kind in fields:
            self.fields[name] = word, kind
            word += 1 + getattr(kind, "ndim", 0)
        super().__init__(f"record({', '.join(f'{name}: {kind}' for name, kind in fields)})")


register_model(RecordType)(models.PointerModel)


@infer_getattr
class _RecordFields(AttributeTemplate):
    key = RecordType

    def generic_resolve(self, record: RecordType, name: str) -> Any:
        return record.fields[name][1] if name in record.fields else None


@lower_getattr_generic(RecordType)
def _read_field(
    context: Any, builder: ir.IRBuilder, record: RecordType, words: ir.Value, name: str
) -> ir.Value:
    start, kind = record.fields[name]

    def word(offset: int) -> ir.Value:
        value = builder.load(builder.gep(words, [I32(start + offset)]))
        # Records never change, which lets LLVM keep their fields in registers across stores.
        value.set_metadata("invariant.load", builder.module.add_metadata([]))
        return value

    if not isinstance(kind, types.Array):
        return builder.bitcast(word(0), context.get_value_type(kind))
    array = context.make_array(kind)(context, builder)
    shape = [word(1 + axis) for axis in range(kind.ndim)]
    strides = [cgutils.intp_t(kind.dtype.bitwidth // 8)]
    for size in shape[:0:-1]:
        strides.insert(0, builder.mul(strides[0], size))
    data = builder.inttoptr(word(0), array.data.type)
    context.populate_array(array, data=data, shape=shape, strides=strides, itemsize=strides[-1], meminfo=None)
    return array._getvalue()


@intrinsic
def call(_: Any, routine: Any, addresses: Any) -> TypedCode:
    """Run the routine at an address. Its planes and records are given as a tuple of addresses."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        pointers = [
            builder.inttoptr(x, cgutils.voidptr_t) for x in cgutils.unpack_tuple(builder, arguments[1])
        ]
        function = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] * len(pointers))
        builder.call(builder.inttoptr(arguments[0], function.as_pointer()), pointers)

    return types.void(types.intp, types.UniTuple(types.intp, len(addresses))), emit
