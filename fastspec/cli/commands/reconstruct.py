"""fastspec reconstruct"""

from typing import Any

import click

from fastspec.cli import options, spectra_options

_SIDES = options.Numbers(int, count=3)


@click.command()
@click.argument("src", nargs=-1, required=True)
@click.argument("dst")
@click.option("--model", "-m", help="A model's file or URL.  [default: srgb, which ships]")
@click.option("--guide", metavar="CUBE", help="A coarse cube of the same field, in place of a model.")
@spectra_options.wavelengths
@spectra_options.scale
@click.option("--bands", type=options.WAVELENGTHS, help="Store only these wavelengths, in nm.")
@click.option("--camera", help="Store what this camera would see, in place of spectra: a name or a file.")
@click.option("--light", help="Relight reflectances by this light: a name or a file.")
@options.gains
@click.option(
    "--region",
    metavar="TOP:BOTTOM,LEFT:RIGHT",
    callback=options.parse_region,
    help="Only these rows and columns.",
)
@click.option("--error-map", is_flag=True, help="Also store each pixel's expected error, in a Zarr cube.")
@options.decoding
@click.option(
    "--dtype",
    type=click.Choice(["float32", "uint16"], case_sensitive=False),
    default="float32",
    show_default=True,
    help="uint16 is scaled, and half the size.",
)
@click.option("--largest", type=float, help="The top of uint16's range.  [default: 2 for reflectance]")
@click.option("--chunks", type=_SIDES, metavar="BANDS,ROWS,COLUMNS", help="The shape of a chunk.")
@click.option("--compression", metavar="CODEC", help="For Zarr: zstd, blosc or gzip.  [default: none]")
@click.option(
    "--shards", type=_SIDES, metavar="BANDS,ROWS,COLUMNS", help="Gather chunks into files this large."
)
@click.option("--zarr-format", type=click.IntRange(2, 3), help="2 for GDAL, QGIS and MATLAB.  [default: 3]")
@click.option("--suffix", help="The format of a batch's cubes.  [default: .zarr]")
@click.option("--overwrite", is_flag=True, help="Replace a different cube, once the new one is whole.")
@click.option("--dry-run", is_flag=True, help="Print the plan, and write nothing.")
@options.running
def command(src: tuple[str, ...], dst: str, **settings: Any) -> None:
    """Estimate the spectra of an image, or of many, and store them as cubes.

    The suffix of DST picks the format: .zarr, .tif, or .hdr for ENVI. If SRC is a folder, a glob or
    several files, DST is a folder. After any interruption, the same command finishes the job.
    """
    from fastspec.workflows.batch import BatchError
    from fastspec.workflows.reconstruct import reconstruct

    try:
        click.echo(reconstruct(src[0] if len(src) == 1 else src, dst, **settings))
    except BatchError as error:
        click.echo(error.report)
        raise
