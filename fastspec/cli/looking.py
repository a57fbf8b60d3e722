"""The options with which `render` and `plot` read a cube, or an image through a model."""

from collections.abc import Callable

import click

from fastspec.cli import options

_READING: list[Callable] = [
    click.option("--model", "-m", help="For an image: a model's file or URL.  [default: srgb, which ships]"),
    options.decoding,
    options.gains,
    options.wavelengths,
    click.option("--scale", type=float, help="The stored value of a cube that stands for 1, such as 100."),
    click.option(
        "--quantity",
        type=click.Choice(["reflectance", "radiance"], case_sensitive=False),
        help="What the spectra are.  [default: what the file says, or else reflectance]",
    ),
    click.option("--overwrite", is_flag=True, help="Replace DST if it exists."),
    options.running,
]


def looking(command: Callable) -> Callable:
    for option in reversed(_READING):
        command = option(command)
    return command
