"""The command line: parsing and printing only. Commands import what they need when they run."""

import pkgutil
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

import click

from relray.cli.app import app
from relray.errors import RelrayError

for _module in pkgutil.iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")  # each adds its commands to `app`


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run one command, and exit: 0 done, 1 failed, 2 wrong usage, 130 interrupted."""
    try:
        sys.exit(app.main(arguments, prog_name="relray", standalone_mode=False))
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except click.Abort:
        sys.exit(130)
    except (RelrayError, OSError) as error:
        click.echo(f"relray: {' '.join(str(error).splitlines())}", err=True)
        sys.exit(1)
