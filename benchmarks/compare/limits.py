"""Work that takes as long as the machine must: multiply-adds, filling an array, and writing plain files."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from fastspec.kernels.compiling import kernel
from fastspec.kernels.products import HEIGHT, WIDTH
from fastspec.kernels.simd.memory import add_outer, load, store_rows, zero_rows

FILE_BYTES = 2**21


cores = os.process_cpu_count


def on_all_cores(function, items):
    if cores() == 1:
        return list(map(function, items))
    with ThreadPoolExecutor(cores()) as pool:
        return list(pool.map(function, items))


@kernel
def _multiply_add(values, rounds):
    vector = load(values, 0, WIDTH)
    sums = zero_rows(vector, HEIGHT)
    for _ in range(rounds):
        sums = add_outer(sums, values, 0, vector)
    store_rows(values, WIDTH, WIDTH, sums)


def multiply_adds(count):
    """As many float32 multiply-adds, all in registers."""
    rounds = int(count / (HEIGHT * WIDTH * cores()))
    return lambda: on_all_cores(
        lambda _: _multiply_add(np.zeros(WIDTH * (HEIGHT + 1), np.float32), rounds), range(cores())
    )


def filling(out):
    return lambda: on_all_cores(lambda part: part.fill(1), np.array_split(out.reshape(-1), cores()))


def plain_files(folder, size):
    content = np.random.default_rng(0).bytes(min(size, FILE_BYTES))

    def write():
        folder.mkdir()
        on_all_cores(lambda number: (folder / str(number)).write_bytes(content), range(size // len(content)))

    return write
