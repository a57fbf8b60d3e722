"""fastspec reflectance"""

from typing import Any

import click

from fastspec.cli import options, spectra_options


@click.command()
@click.argument("radiance")
@click.argument("dst")
@click.option("--white", help="A cube or a table of the white tile, at the same exposure.")
@click.option(
    "--region",
    metavar="TOP:BOTTOM,LEFT:RIGHT",
    callback=options.parse_region,
    help="Where the tile lies: in --white, or else in RADIANCE.",
)
@click.option("--tile-reflectance", default=1.0, show_default=True, help="The share that the tile reflects.")
@spectra_options.wavelengths
@spectra_options.overwrite
@options.running
def command(radiance: str, dst: str, **settings: Any) -> None:
    """Divide a radiance cube by the mean spectrum of a white tile.

    The suffix of DST picks its format: .zarr, .tif, .hdr for ENVI, .npy, or .csv for a table.
    """
    from fastspec.workflows.reflectance import reflectance

    reflectance(radiance, to=dst, progress=True, **settings)
    click.echo(f"Wrote {dst}")
