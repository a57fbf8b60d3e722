"""`fastspec fit`"""

from collections.abc import Callable
from typing import Any

import click

from fastspec.cli import options, spectra_options
from fastspec.cli.method_options import method_options


@click.command(short_help="Fit a model to images and their spectra, or to a camera.")
@click.argument("destination", metavar="MODEL")
@click.option(
    "--rgb", multiple=True, metavar="PATH", help="An image, or a folder or glob of them. Repeatable."
)
@click.option(
    "--spectra",
    multiple=True,
    metavar="PATH",
    help="Their cubes, or a table.  [default: built-in reflectances]",
)
@click.option(
    "--camera", metavar="NAME|FILE", help="The camera's sensitivities. Without --rgb, pixels are simulated."
)
@click.option(
    "--light", multiple=True, metavar="NAME|FILE", help="The light on the reflectances. Repeatable."
)
@method_options
@click.option(
    "--white-balance", is_flag=True, help="Divide every image by its Shades of Grey, now and when predicting."
)
@options.gains
@click.option(
    "--physical/--no-physical",
    default=None,
    help="Make spectra non-negative and true to their pixel.  [default: where it helps]",
)
@options.wavelengths
@spectra_options.scale
@click.option(
    "--quantity",
    type=click.Choice(["reflectance", "radiance"], case_sensitive=False),
    help="What the spectra are, if their files do not say.",
)
@options.decoding
@click.option("--seed", type=int, default=0, show_default=True, help="For sampling.")
@click.option("--overwrite", is_flag=True, help="Replace a model that is there.")
@options.running
def command(
    destination: str, rgb: tuple[str, ...], spectra: tuple[str, ...], light: tuple[str, ...],
    method: Callable[..., Any], overwrite: bool, **arguments: Any,
) -> None:  # fmt: skip
    """Fit a model, by default a mesh, and save it as MODEL.

    \b
    fastspec fit mine.fastspec --rgb photos/ --spectra cubes/
    fastspec fit mine.fastspec --camera sensitivities.csv --light D50
    """
    from fastspec.model.archive import check_destination
    from fastspec.workflows.fit import fit

    check_destination(destination, overwrite)
    model = fit(method(), list(rgb) or None, list(spectra) or None, light=list(light) or None, **arguments)
    model.save(destination, overwrite)
    errors = (
        ", ".join(f"{name} {error:.4g}" for name, error in model.held_out.items())
        or "too few pairs to hold any out"
    )
    counts = "{pairs:,} pairs; skipped {no_data:,} with no data and {saturated:,} saturated".format(
        **model.training
    )
    click.echo(f"Saved {model.method} as {destination}\nFitted on {counts}\nHeld out: {errors}")
