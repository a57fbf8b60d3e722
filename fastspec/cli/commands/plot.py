"""fastspec plot"""

from typing import Any

import click

from fastspec.cli import options
from fastspec.cli.looking import looking

_TAKES = {
    "overview": ("points", "bands", "truth"),
    "spectra": ("points", "truth"),
    "bands": ("bands",),
    "errors": ("truth",),
}
_FLAGS = {"points": "--at", "bands": "--bands", "truth": "--truth"}


@click.command()
@click.argument("src")
@click.argument("dst")
@click.option(
    "--show",
    type=click.Choice(list(_TAKES), case_sensitive=False),
    default="overview",
    show_default=True,
    help="The figure to draw. An overview has spectra and bands.",
)
@click.option(
    "--at",
    "points",
    type=options.Numbers(count=2),
    multiple=True,
    metavar="X,Y",
    help="A pixel whose spectrum to draw, from the top left. Repeat it for more.",
)
@click.option("--bands", type=options.WAVELENGTHS, help="The bands to draw, in nm.")
@click.option("--truth", metavar="CUBE", help="True spectra to compare with.")
@looking
def command(src: str, dst: str, show: str, overwrite: bool, **settings: Any) -> None:
    """Draw the spectra, bands or errors of a cube or a photo.

    DST ends in .png, .jpg, .pdf or .svg.
    """
    from fastspec import plot
    from fastspec.io.picture_file import FIGURE_SUFFIXES, picture_path

    picture_path(dst, FIGURE_SUFFIXES, overwrite, [src, settings["truth"]])
    settings["points"] = settings["points"] or None
    for name, flag in _FLAGS.items():
        if name not in _TAKES[show] and settings.pop(name) is not None:
            raise click.UsageError(f"--show {show} does not use {flag}: leave one of them out")
    plot.save(getattr(plot, show)(src, **settings), dst, overwrite)
    click.echo(dst)
