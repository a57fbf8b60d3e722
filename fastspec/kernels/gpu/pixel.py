"""One thread's work: the steps of a program, for a single pixel.

Each function here builds a jitted one, for which the values that it closes over are constants. A spectrum is
made in parts that fit in registers: `part(source, place, number)` gives one as a vector.
"""

from typing import Any

import numpy as np

from fastspec.kernels.compiling import inline
from fastspec.kernels.gpu.constants import bound, upload
from fastspec.kernels.gpu.reading import Place, Source, neighbour_of, place_of
from fastspec.kernels.maths import nan_unless_finite
from fastspec.kernels.pipeline import Program
from fastspec.kernels.simd.literals import literal_products
from fastspec.kernels.simd.memory import Planes, Pointer, load, store, thread_planes
from fastspec.kernels.simd.vectors import Vector, convert, reinterpret, total, where, zeros

_WIDEST_PART = 64
_MOST_LITERALS = 20_000
"""More weights than this take too long to compile, and are read from memory."""


def _parts(size: int) -> tuple[int, int]:
    """The number of parts, and their width, which is whole 16-byte loads."""
    count = -(-size // _WIDEST_PART)
    return count, 4 * -(-size // (4 * count))


def _cut(matrix: Any) -> np.ndarray:
    """(parts, rows, width)"""
    count, width = _parts(matrix.shape[1])
    padded = np.pad(matrix.astype(np.float32), ((0, 0), (0, count * width - matrix.shape[1])))
    return padded.reshape(len(matrix), count, width).swapaxes(0, 1)


def _products(rows: np.ndarray, matrix: Any) -> Any:
    """`add(sums, planes, choice)` adds planes[rows] times a block of the matrix. They go down each part."""
    width, count = _parts(matrix.shape[1])[1], len(rows)
    blocks = _cut(matrix).reshape(-1, count, width)
    if blocks.size <= _MOST_LITERALS:
        return literal_products(rows, blocks)
    weights, named = upload(blocks), upload(rows.astype(np.int32))

    @inline
    def add(sums: Vector, planes: Planes, choice: int) -> Vector:
        for k in range(count):
            sums += planes[named[k], 0] * load(weights, (choice * count + k) * width, width)
        return sums

    return add


def _contraction(program: Program, read: Any) -> Any:
    side, width = 1 + 2 * program.halo, _parts(program.bands)[1]
    rows = max(program.channels, program.expand.rows if program.expand else 0)
    expand, tables = bound(program.expand)
    add = _products(
        np.arange(program.channels) if program.features is None else program.features, program.weights
    )

    @inline
    def part(source: Source, at: Place, number: int) -> Vector:
        planes, sums = thread_planes(rows, np.float32), zeros(width)
        for neighbour in range(side * side):
            read(source, neighbour_of(source.pixels, at, neighbour, side), planes)
            expand(planes, tables)
            sums = add(sums, planes, number * side * side + neighbour)
        return sums

    return part


def _locating(program: Program, read: Any) -> Any:
    """`find(source, place, nodes, shares)` fills both, with nodes that are safe to index by."""
    assert program.locate is not None and program.weights is not None
    channels, side, depth, count = program.channels, 1 + 2 * program.halo, program.depth, len(program.weights)
    rows = max(side * side * channels, program.locate.room(1))
    locate, tables = bound(program.locate, scattered=True)

    @inline
    def find(source: Source, at: Place, nodes: Planes, shares: Planes) -> None:
        pixel, own, poison = thread_planes(rows, np.float32), thread_planes(channels, np.float32), zeros(1)
        for neighbour in range(side * side):
            read(source, neighbour_of(source.pixels, at, neighbour, side), own)
            poison = nan_unless_finite(poison, own[0])
            for c in range(channels):  # A formula indexes by these, so it must not see NaN.
                pixel[neighbour * channels + c] = where(own[c] == own[c], own[c], 0)
        locate(pixel, nodes, shares, tables)
        shares[0] += poison
        for k in range(depth):
            nodes[k] = min(max(nodes[k], 0), count - 1)

    return find


def _blending(program: Program, read: Any) -> Any:
    find, depth, table = _locating(program, read), program.depth, _cut(program.weights)
    (_, count, width), weights = table.shape, upload(table)

    @inline
    def part(source: Source, at: Place, number: int) -> Vector:
        nodes, shares, sums = thread_planes(depth, np.int32), thread_planes(depth, np.float32), zeros(width)
        find(source, at, nodes, shares)
        for k in range(depth):
            sums += shares[k, 0] * load(weights, (number * count + nodes[k, 0]) * width, width)
        return sums

    return part


def _writing(part: Any, size: int) -> Any:
    count, width = _parts(size)

    @inline
    def write(source: Any, at: Place, target: Pointer, start: int, stride: int) -> None:
        values = thread_planes(width, np.float32)
        for number in range(count):
            store(values, 0, part(source, at, number))
            for b in range(width):
                if number * width + b < size:
                    store(target, start + (number * width + b) * stride, values[b])

    return write


def _reading_out(program: Program) -> Any:
    """Parts of the output, from planes that hold the whole spectrum."""
    width = _parts(program.size)[1]
    if program.readout is None:
        return inline(lambda spectra, at, number: load(spectra, number * width, width))
    add = _products(np.arange(program.bands), program.readout)
    return inline(lambda spectra, at, number: add(zeros(width), spectra, number))


def _constrained(program: Program, read: Any, part: Any) -> Any:
    assert program.constrain is not None
    (count, width), rows = _parts(program.bands), program.constrain.room(1)
    (constrain, tables), bands = bound(program.constrain), count * width
    write = _writing(_reading_out(program), program.size)

    @inline
    def estimate(source: Source, at: Place, target: Pointer, start: int, stride: int) -> None:
        work, spectra = thread_planes(rows, np.float32), thread_planes(bands, np.float32)
        for number in range(count):
            store(spectra, number * width, part(source, at, number))
        read(source, at, work)
        constrain(work, spectra, tables)
        write(spectra, at, target, start, stride)

    return estimate


def estimator(program: Program, read: Any) -> Any:
    """`estimate(source, place, target, start, stride)` writes a pixel's values from target[start] on."""
    part = (_blending if program.locate else _contraction)(program, read)
    return _constrained(program, read, part) if program.constrain else _writing(part, program.size)


def picker(program: Program, read: Any) -> Any:
    """`pick(source, place, picks, start)` notes a pixel's nodes, each in a word with its share above it."""
    find, depth = _locating(program, read), program.depth

    @inline
    def pick(source: Source, at: Place, picks: Pointer, start: int) -> None:
        nodes, shares = thread_planes(depth, np.int32), thread_planes(depth, np.float32)
        find(source, at, nodes, shares)
        for k in range(depth):
            share = convert(reinterpret(shares[k], np.int32), np.int64)
            store(picks, start + k, share << 32 | convert(nodes[k], np.int64))

    return pick


def blender(program: Program) -> Any:
    """`blend(picks, first, band, target, start)` writes four bands of a picked spectrum at target[start]."""
    assert program.weights is not None
    depth, size, pitch = program.depth, program.size, program.size + -program.size % 4
    weights = upload(np.pad(program.weights.astype(np.float32), ((0, 0), (0, pitch - size))))

    @inline
    def blend(picks: Pointer, first: int, band: int, target: Pointer, start: int) -> None:
        values, sums = thread_planes(4, np.float32), zeros(4)
        for k in range(depth):
            word = load(picks, first + k, 1)
            share = reinterpret(convert(word >> 32, np.int32), np.float32)
            sums += total(share) * load(weights, total(word & 0xFFFFFFFF) * pitch + band, 4)
        store(values, 0, sums)
        for b in range(4):
            if band + b < size:
                store(target, start + b, values[b])

    return blend


def adder(terms: Any, channels: int, read: Any) -> Any:
    """`add_up(source, first, stop, step, target, start)` sums some pixels' terms, then counts the bright."""
    size = 4 * channels + 1

    @inline
    def add_up(source: Source, first: int, stop: int, step: int, target: Pointer, start: int) -> None:
        planes, sums = thread_planes(channels, np.float32), thread_planes(size, np.float64)
        for k in range(size):
            sums[k] = 0
        for pixel in range(first, stop, step):
            sums[size - 1] += read(source, place_of(source.pixels, pixel), planes)
            for c in range(channels):
                own = terms(planes[c])
                for k in range(4):
                    sums[k * channels + c] += own[k]
        for k in range(size):
            target[start + k] = sums[k, 0]

    return add_up
