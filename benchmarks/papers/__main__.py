"""python -m benchmarks.papers FOLDER --out DIR"""

from typing import Any

import click

from benchmarks.papers import lights, lin, nguyen, times
from benchmarks.papers.study import Study, each_light
from fastspec.cli import options, spectra_options
from fastspec.errors import FastspecError

PARTS = "lin", "nguyen", "times"
SEEN = "2500K", "3000K", "3500K", "4300K", "6500K", "D55", "D75", "LED-B3"
"""Stand-ins for the paper's lamps, sun, shade and LED, whose spectra it does not tabulate."""
UNSEEN = "A", "C", "daylight 12000K", "LED-V1", "FL2", "FL11"


@click.command()
@click.argument("folder")
@click.option("--out", required=True, help="The folder for tables and figures. Earlier ones are replaced.")
@click.option("--only", type=click.Choice(PARTS), multiple=True, help="Run only this part. times is table 1.")
@click.option("--camera", multiple=True, default=["Nikon D5100", "Sigma SD Merrill"], show_default=True)
@click.option("--seen", multiple=True, default=SEEN, help="A light to train under, or a file of lights.")
@click.option("--unseen", multiple=True, default=UNSEEN, help="A light to test under, or a file of lights.")
@click.option("--chart-light", default="4300K", show_default=True, help="The light of table 4.")
@click.option(
    "--size", type=options.Numbers(int, 2), default=times.SIZE, help="Rows and columns for table 1."
)
@click.option("--model", nargs=2, multiple=True, metavar="NAME FILE", help="One more row for Lin's table.")
@click.option("--networks", help="A folder from benchmarks.networks.train, for its rows of Lin's table.")
@click.option(
    "--wavelengths", type=options.WAVELENGTHS, default="400:700:10", help="Of cubes that state none."
)
@spectra_options.scale
def main(folder: str, out: str, wavelengths: Any, scale: float | None, **choices: Any) -> None:
    """Repeat both papers' experiments on a FOLDER of reflectance cubes. Options may be repeated."""
    try:
        _run(Study.of(folder, out, wavelengths, scale), **choices)
    except FastspecError as error:
        raise click.ClickException(str(error)) from None


def _run(
    study: Study,
    only: Any,
    camera: Any,
    seen: Any,
    unseen: Any,
    chart_light: str,
    model: Any,
    size: Any,
    networks: str | None,
) -> None:
    parts, seen, unseen = set(only or PARTS), each_light(seen), each_light(unseen)
    if not study.testing:
        raise FastspecError("the experiments hold scenes out, so the folder needs at least two")
    if "lin" in parts:
        lin.run(study, dict(model), networks)
    if parts == {"lin"}:
        return
    models = nguyen.train(study, list(camera if "nguyen" in parts else camera[:1]), seen)
    if "times" in parts:
        times.run(study, models, chart_light, size)
    if "nguyen" in parts:
        nguyen.reflectance_table(study, models, seen, "nguyen-table-2", "Under the lights of training.")
        nguyen.reflectance_table(
            study, models, unseen, "nguyen-table-3", "Under lights not seen in training."
        )
        nguyen.chart(study, models, chart_light)
        lights.colour_table(study, models, seen)
        lights.recovery(study, models, seen, unseen)
        lights.relighting(study, models, seen[0], "D65")


if __name__ == "__main__":
    main()
