"""Options that mean the same in every command. Each name is a decorator."""

import math
from collections.abc import Callable
from typing import Any

import click

MOST_WAVELENGTHS = 100_000


class Numbers(click.ParamType):
    """Numbers separated by commas or spaces."""

    name = "a,b,..."

    def __init__(self, kind: Callable[[str], Any] = float, count: int | None = None) -> None:
        self.kind, self.count = kind, count

    def convert(self, value: Any, param: Any, ctx: Any) -> Any:
        if not isinstance(value, str):
            return value
        try:
            numbers = tuple(map(self.kind, value.replace(",", " ").split()))
        except ValueError:
            numbers = ()
        if not numbers or len(numbers) != (self.count or len(numbers)):
            self.fail(f"{value!r} is not {self.count or 'a list of'} numbers separated by commas", param, ctx)
        return numbers


class Wavelengths(Numbers):
    """Nanometres, as FIRST:LAST:STEP with both ends included, or as a list."""

    name = "400:700:10|450,550,..."

    def convert(self, value: Any, param: Any, ctx: Any) -> Any:
        if not isinstance(value, str) or ":" not in value:
            return super().convert(value, param, ctx)
        try:
            first, last, step = map(float, value.split(":"))
            steps = math.floor((last - first) / step + 1e-9)
        except ValueError, ArithmeticError:
            steps = -1
        if not 0 <= steps < MOST_WAVELENGTHS:
            self.fail(f"{value!r} is not a range FIRST:LAST:STEP in nm, such as 400:700:10", param, ctx)
        return tuple(round(first + index * step, 9) for index in range(steps + 1))


WAVELENGTHS = Wavelengths()


def parse_region(_: click.Context, __: click.Parameter, text: str | None) -> Any:
    """The callback of an option that takes TOP:BOTTOM,LEFT:RIGHT."""
    if text is None:
        return None
    try:
        (top, bottom), (left, right) = (
            [int(end) if end.strip() else None for end in span.split(":")] for span in text.split(",")
        )
    except ValueError:
        raise click.BadParameter(f"{text!r} is not TOP:BOTTOM,LEFT:RIGHT, such as 100:200,300:400") from None
    return slice(top, bottom), slice(left, right)


def _join_cluster(context: click.Context, _: click.Parameter, address: str | None) -> None:
    if address is not None:
        from fastspec.tiles.cluster import connected

        context.with_resource(connected(address))


threads = click.option("--threads", type=click.IntRange(min=1), help="Threads to use.  [default: all cores]")
memory = click.option(
    "--memory", metavar="SIZE", help="Memory for pixels, such as 2GB.  [default: 320MiB a thread]"
)
scheduler = click.option(
    "--scheduler",
    metavar="ADDRESS",
    expose_value=False,
    callback=_join_cluster,
    help="Run on the Dask cluster whose scheduler is at this address.",
)
encoding = click.option(
    "--encoding",
    type=click.Choice(["linear", "srgb"], case_sensitive=False),
    help="How the image's numbers encode light.  [default: what the file declares]",
)
white_level = click.option(
    "--white-level", type=float, help="The stored value of full scale, such as 4095 for 12-bit data."
)
wavelengths = click.option(
    "--wavelengths", type=WAVELENGTHS, help="Band centres in nm, for spectra that do not state them."
)
gains = click.option("--gains", type=Numbers(), help="White-balance gains, one for each channel.")


def running(command: Callable) -> Callable:
    """--threads and --memory, which the command is passed, and --scheduler, which acts by itself."""
    return threads(memory(scheduler(command)))


def decoding(command: Callable) -> Callable:
    """--encoding and --white-level."""
    return encoding(white_level(command))
