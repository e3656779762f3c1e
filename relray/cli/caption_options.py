"""Options shared by the commands that train or score a model on captioned images."""

from collections.abc import Callable
from typing import Any

import click

from relray.settings import Settings

data_option = click.option(
    "--data",
    nargs=2,
    multiple=True,
    required=True,
    metavar="FILE IMAGES",
    help="Captions (Flickr8k's token file, COCO JSON or a table) and their images' folder. "
    "Repeat it for more.",
)


def detector_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds `detector`, which is None for `none`, and `detector_side`."""
    name = click.option(
        "--detector",
        default=Settings.detector,
        callback=lambda _context, _option, value: None if value == "none" else value,
        help="The detector whose objects the model sees, or `none`.",
    )
    side = click.option(
        "--detector-side",
        type=click.IntRange(32, 4096),
        default=384,
        help="The shorter side of what it sees. The default suits small training photos.",
    )
    return name(side(command))
