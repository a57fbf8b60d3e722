"""fastspec.plot.demo"""

import click


@click.command()
@click.argument("folder", default="demo", type=click.Path(file_okay=False))
@click.option("--overwrite", is_flag=True, help="Replace what another release left in the folder.")
def command(folder: str, overwrite: bool) -> None:
    """Turn a sample photograph into a cube, and draw it.

    The files go in FOLDER, by default ./demo.
    """
    from fastspec.plot.demo import CREDIT, demo

    paths = demo(folder, overwrite)
    click.echo(f"photo   {paths['photo']} ({CREDIT})")
    click.echo(f"cube    {paths['cube']} (estimated reflectance; it opens with xarray.open_zarr)")
    click.echo(f"figure  {paths['figure']} (some of its spectra and bands)")
    click.echo("Next, a photo of your own: fastspec reconstruct photo.jpg cube.zarr")
