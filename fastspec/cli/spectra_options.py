"""Options of the commands that read cubes and tables of spectra. Each name is a decorator."""

import click

from fastspec.cli import options

scale = click.option(
    "--scale",
    type=float,
    help="The stored value of a spectrum that stands for 1, such as 100 for percent.  "
    "[default: the file's, or an integer type's largest]",
)
wavelengths = click.option(
    "--wavelengths",
    type=options.WAVELENGTHS,
    help="Band centres in nm: those of spectra that state none, or those to resample to.",
)
light = click.option(
    "--light", help="A name such as D65 or FL2, a temperature such as 3200K, FILE or FILE:COLUMN."
)
overwrite = click.option("--overwrite", is_flag=True, help="Replace the output if it exists.")
CAMERA_HELP = "srgb, cie1931, cie1964, another name that colour-science knows, or a file of sensitivities."
