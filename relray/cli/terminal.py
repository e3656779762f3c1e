"""Users' text on a terminal, where a file name must not be able to move the cursor."""

import re

import click

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f]")


def plain(text: str) -> str:
    r"""The text with its control characters spelled out, like `\x1b`."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def notify(message: str) -> None:
    click.echo(plain(message), err=True)
