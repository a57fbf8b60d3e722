"""fastspec info"""

import json

import click


@click.command()
@click.argument("paths", nargs=-1, required=True)
@click.option("--model", "-m", help="Say how this model would decode an image.  [default: srgb, which ships]")
@click.option("--json", "as_json", is_flag=True, help="Print one line of JSON for each path.")
def command(paths: tuple[str, ...], model: str | None, as_json: bool) -> None:
    """Describe images, cubes, tables and models.

    It says how an image will be decoded, and how far an unfinished cube has got.
    """
    from fastspec.workflows.describe import describe

    for path in paths:
        description = describe(path, model)
        click.echo(json.dumps(description) if as_json else str(description))
