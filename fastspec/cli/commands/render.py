"""fastspec render"""

from typing import Any

import click

from fastspec.cli.looking import looking


@click.command()
@click.argument("src")
@click.argument("dst")
@click.option("--light", help="A name (A, FL2), a temperature (3200K) or a file.  [default: D65]")
@click.option("--adapt", is_flag=True, help="Keep white white, as an eye that is used to the light does.")
@click.option("--band", type=float, metavar="NM", help="Show one wavelength, as grey.")
@click.option("--exposure", type=float, default=1.0, help="Brighten by this factor.")
@click.option("--size", type=int, help="Most pixels on the longer side.  [default: all; 2048 past 33 Mpx]")
@looking
def command(src: str, dst: str, **settings: Any) -> None:
    """Show a cube, or a photo's spectra, as an sRGB picture.

    DST ends in .png, .jpg or .tif. Pixels with no data are transparent, or magenta in a JPEG.
    """
    from fastspec.workflows.render import render

    height, width, _ = render(src, dst, **settings).shape
    click.echo(f"{dst}: {width:,} pixels wide, {height:,} high")
