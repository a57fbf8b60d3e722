"""The processor that Numba compiles for, and the few instructions that are particular to it."""

import platform
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic

_FEATURES = (get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(",")
_X86 = platform.machine().lower() in ("x86_64", "amd64")

LANES = 16 if "+avx512f" in _FEATURES else 8
"""The float32 values that are moved at a time."""

I32 = ir.IntType(32)
_FLUSH_DENORMALS = 0x8040

type TypedCode = tuple[Any, Callable[..., Any]]


def call_llvm(builder: ir.IRBuilder, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
    """Call one of LLVM's own functions."""
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}"), arguments)


def _control_register(builder: ir.IRBuilder, instruction: str, value: ir.Value) -> ir.Value:
    slot = cgutils.alloca_once_value(builder, value)
    call_llvm(builder, f"x86.sse.{instruction}", ir.VoidType(), builder.bitcast(slot, cgutils.voidptr_t))
    return builder.load(slot)


@intrinsic
def flush_denormals(_: Any) -> TypedCode:
    """Treat values below 1e-38 as zero, since x86 can take 100x longer on them. Returns the old mode."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        if not _X86:
            return I32(0)
        mode = _control_register(builder, "stmxcsr", I32(0))
        _control_register(builder, "ldmxcsr", builder.or_(mode, I32(_FLUSH_DENORMALS)))
        return mode

    return types.int32(), emit


@intrinsic
def restore_denormals(_: Any, mode: Any) -> TypedCode:
    """Undo `flush_denormals`."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        if _X86:
            _control_register(builder, "ldmxcsr", arguments[0])

    return types.void(types.int32), emit


@intrinsic
def fence(_: Any) -> TypedCode:
    """Make streamed stores visible to other threads."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        if _X86:
            call_llvm(builder, "x86.sse.sfence", ir.VoidType())
        else:
            builder.fence("seq_cst")

    return types.void(), emit
