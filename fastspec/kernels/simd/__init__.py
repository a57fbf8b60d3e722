"""Explicit vectors for Numba, in generic LLVM IR, so that one source serves AVX2, AVX-512 and NEON.

A vector may be wider than a register: LLVM splits it. A formula holds one value for each of BLOCK pixels
in one vector, and so reads like scalar code.
"""
