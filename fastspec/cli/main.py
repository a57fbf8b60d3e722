"""The `fastspec` command."""

import logging
import pkgutil
import sys
from importlib import import_module

import click

from fastspec import __version__
from fastspec.cli import commands
from fastspec.errors import FastspecError


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="fastspec")
def fastspec() -> None:
    """Estimate spectral cubes from RGB images."""


for _module in pkgutil.iter_modules(commands.__path__):
    fastspec.add_command(import_module(f"{commands.__name__}.{_module.name}").command, _module.name)


def _fail(message: str, status: int) -> int:
    click.echo(f"fastspec: {' '.join(message.split())}", err=True)
    return status


def main(arguments: list[str] | None = None) -> int:
    """Run the command and return its exit status. Bad input gives one line, never a traceback."""
    log, handler = logging.getLogger("fastspec"), logging.StreamHandler(sys.stderr)
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        return fastspec(arguments, "fastspec", standalone_mode=False) or 0
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return error.exit_code
    except click.ClickException as error:
        return _fail(error.format_message(), error.exit_code)
    except click.Abort:
        return _fail("interrupted", 130)
    except (FastspecError, OSError, MemoryError) as error:
        return _fail(str(error) or "out of memory", 1)
    finally:
        log.removeHandler(handler)
