"""fastspec illuminant"""

from typing import Any

import click

from fastspec.cli import options, spectra_options


@click.command()
@click.argument("image")
@click.option("--model", "-m", help="A reflectance model that was fitted with white balance.")
@click.option("--reflectances", help="The scene's true reflectances, in place of a model.")
@click.option("--camera", help=spectra_options.CAMERA_HELP)
@click.option("--components", type=int, help="How many basis lights to combine.")
@click.option("--smoothness", type=float, help="How much to favour a smooth light.")
@click.option("--rounds", type=int, help="Passes over the image; each drops outliers.")
@spectra_options.wavelengths
@spectra_options.scale
@options.decoding
@options.gains
@options.running
def command(image: str, **settings: Any) -> None:
    """Estimate the spectrum of the light in an image, and print it as CSV that --light reads."""
    from fastspec.workflows.illuminant import recover_illuminant

    given = {name: value for name, value in settings.items() if value is not None}
    click.echo(recover_illuminant(image, **given).to_csv(), nl=False)
