"""Windows of rasters that are stored as a grid of blocks."""

from collections.abc import Iterator


def bounded(window: slice, length: int) -> slice:
    """The same window with both ends stated, and within 0..length."""
    start, stop, step = window.indices(length)
    if step != 1:
        raise ValueError("a window cannot have a step")
    return slice(start, max(start, stop))


def extent(window: slice) -> int:
    return window.stop - window.start


def overlaps(window: slice, block: int) -> Iterator[tuple[int, slice, slice]]:
    """For each block that a window touches: its number, and the overlap in the block and in the window."""
    for number in range(window.start // block, -(-window.stop // block) if extent(window) else 0):
        corner = number * block
        start, stop = max(window.start, corner), min(window.stop, corner + block)
        yield number, slice(start - corner, stop - corner), slice(start - window.start, stop - window.start)
