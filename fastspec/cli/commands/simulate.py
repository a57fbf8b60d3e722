"""fastspec simulate"""

from typing import Any

import click

from fastspec.cli import options, spectra_options


@click.command()
@click.argument("spectra")
@click.argument("dst")
@click.option("--camera", default="srgb", show_default=True, help=spectra_options.CAMERA_HELP)
@spectra_options.light
@click.option("--exposure", default=1.0, show_default=True, help="A factor on every channel.")
@spectra_options.wavelengths
@spectra_options.scale
@spectra_options.overwrite
@options.running
def command(spectra: str, dst: str, **settings: Any) -> None:
    """Compute the linear image that a camera would take of a cube or a table.

    SPECTRA is a file, or `builtin`. The suffix of DST picks its format: .tif, .zarr, .hdr, .npy, or .csv
    for a table. With no light, srgb takes D65, and other cameras take the spectra as they are.
    """
    from fastspec.workflows.simulate import simulate

    simulate(spectra, to=dst, progress=True, **settings)
    click.echo(f"Wrote {dst}")
