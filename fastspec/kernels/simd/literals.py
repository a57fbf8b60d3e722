"""Matrix products whose weights are part of the instructions, so that a GPU's thread loads none of them."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from fastspec.kernels.simd.machine import I32, TypedCode
from fastspec.kernels.simd.vectors import splat


def literal_products(rows: np.ndarray, matrices: np.ndarray) -> Any:
    """`add(sums, planes, choice)` gives sums + planes[rows] @ matrices[choice], for a single pixel."""

    @intrinsic
    def add(_: Any, sums: Any, planes: Any, choice: Any) -> TypedCode:
        def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
            before, first, done = arguments[0], arguments[1], builder.append_basic_block()
            cases = [builder.append_basic_block() for _ in matrices]
            switch = builder.switch(arguments[2], cases[0])
            with builder.goto_block(done):
                after = builder.phi(before.type)
            for number, (case, matrix) in enumerate(zip(cases, matrices.tolist())):
                switch.add_case(number, case)
                builder.position_at_end(case)
                total = before
                for row, weights in zip(rows.tolist(), matrix):
                    value = splat(builder, builder.load(builder.gep(first, [I32(row)])), sums.lanes)
                    product = builder.fmul(value, before.type(weights), flags=["contract"])
                    total = builder.fadd(total, product, flags=["contract"])
                after.add_incoming(total, case)
                builder.branch(done)
            builder.position_at_end(done)
            return after

        return sums(sums, planes, types.intp), emit

    return add
