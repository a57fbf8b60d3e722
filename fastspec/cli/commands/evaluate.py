"""fastspec evaluate"""

from typing import Any

import click

from fastspec.cli import options, spectra_options

_METRICS = ["mrae", "angle", "rmse", "gfc", "ciede2000"]


@click.command()
@click.argument("model")
@click.argument("files", nargs=-1, required=True, metavar="[RGB] SPECTRA")
@click.option("--camera", help=f"Simulate the RGB with this: {spectra_options.CAMERA_HELP}")
@spectra_options.light
@click.option(
    "--exposures", type=options.Numbers(), default="1", help="Score at each of these, such as 1,0.5,2."
)
@click.option("--floor", type=float, help="Count only pixels whose every true band exceeds this.")
@click.option("--bands", type=options.WAVELENGTHS, help="Score only these wavelengths, in nm.")
@click.option(
    "--wavelengths",
    type=options.WAVELENGTHS,
    help="Band centres in nm, for spectra that state none.  [default: the model's]",
)
@spectra_options.scale
@options.decoding
@options.gains
@click.option(
    "--format", "style", type=click.Choice(["table", "csv", "json"], case_sensitive=False), default="table"
)
@click.option("--maps", metavar="FOLDER", help="Write each image's errors there, as float TIFFs.")
@click.option(
    "--map-metric", type=click.Choice(_METRICS, case_sensitive=False), default="mrae", show_default=True
)
@click.option("--overwrite", is_flag=True, help="Replace earlier maps.")
@options.running
def command(
    model: str,
    files: tuple[str, ...],
    style: str,
    maps: str | None,
    map_metric: str,
    overwrite: bool,
    **settings: Any,
) -> None:
    """Score a model against true spectra.

    MODEL is a model's file, or srgb. RGB and SPECTRA are each a file, a folder or a quoted glob, whose
    files are paired by name. With no RGB, it is simulated by --camera or by the model's own sensitivities.
    """
    from fastspec.workflows.evaluate import evaluate

    if len(files) > 2:
        raise click.UsageError(
            "give one RGB and one SPECTRA: for many scenes, name folders or quote the globs"
        )
    result = evaluate(model, files[0] if len(files) == 2 else None, files[-1], **settings)
    if maps is not None:
        result.save_maps(
            maps, map_metric, overwrite=overwrite, threads=settings["threads"], memory=settings["memory"]
        )
    click.echo({"table": result.__str__, "csv": result.to_csv, "json": result.to_json}[style]().rstrip("\n"))
