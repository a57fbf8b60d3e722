"""fastspec calibrate"""

import re
from collections.abc import Callable
from pathlib import PurePath
from typing import Any

import click

from fastspec.cli import options
from fastspec.cli.method_options import method_options


def _grid(_: click.Context, __: click.Parameter, text: str) -> tuple[int, int]:
    if not (found := re.fullmatch(r"\s*(\d{1,6})\s*[x,]\s*(\d{1,6})\s*", text.lower())):
        raise click.BadParameter(f"{text!r} is not ROWSxCOLUMNS, such as 4x6")
    return int(found[1]), int(found[2])


@click.command()
@click.argument("photo")
@click.argument("destination", metavar="[MODEL]", default="camera.fastspec")
@click.option(
    "--corners",
    type=options.Numbers(count=8),
    metavar="X,Y,X,Y,X,Y,X,Y",
    help="The outer corners of the four corner patches, in any order.  [default: searched for]",
)
@click.option("--grid", default="4x6", callback=_grid, metavar="ROWSxCOLUMNS", help="Another chart's layout.")
@click.option(
    "--spectra", metavar="TABLE", help="Its reflectances, row by row.  [default: the ColorChecker's]"
)
@click.option("--scale", type=float, help="The value in that table that stands for 1, such as 100.")
@click.option(
    "--wavelengths",
    type=options.WAVELENGTHS,
    help="The model's bands.  [default: 400:700:10, or the table's]",
)
@click.option("--flat", metavar="PHOTO", help="A plain card in the chart's place, to even out the light.")
@click.option("--dark", metavar="PHOTO", help="A frame with the lens capped, to subtract.")
@click.option("--light", help="The light's name, for the record.")
@options.decoding
@method_options
@click.option("--figure", metavar="PATH", help="Where to draw the check.  [default: MODEL, ending in .png]")
@click.option("--overwrite", is_flag=True, help="Replace the model and the figure if they exist.")
def command(
    photo: str,
    destination: str,
    method: Callable[..., Any],
    light: str | None,
    figure: str | None,
    overwrite: bool,
    **reading: Any,
) -> None:
    """Fit a model of your camera from its photo of a colour chart.

    MODEL, by default camera.fastspec, holds for that camera, light and exposure.
    """
    from fastspec import plot
    from fastspec.io.picture_file import FIGURE_SUFFIXES, picture_path
    from fastspec.model.archive import check_destination
    from fastspec.workflows.calibrate import calibrate
    from fastspec.workflows.chart import read_chart
    from fastspec.workflows.describe import errors_in_words

    figure = (
        figure
        or (PurePath(destination).stem if "://" in destination else destination.removesuffix(".fastspec"))
        + ".png"
    )
    check_destination(destination, overwrite)
    picture_path(figure, FIGURE_SUFFIXES, overwrite, [photo, reading["flat"], reading["dark"]])
    chosen, chart = method("root-polynomial"), read_chart(photo, **reading)
    model = calibrate(chart, chosen, light=light)
    plot.save(plot.calibration(chart, model), figure, overwrite)
    model.save(destination, overwrite)
    click.echo(f"{chart}\nHeld out: {errors_in_words(model.held_out)}")
    click.echo(f"Saved the model as {destination}; check the patches in {figure}")
