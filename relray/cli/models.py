"""`relray models pull`."""

import click

from relray.cli.app import app, json_option, print_json


@app.group()
def models() -> None:
    """Bring the hub's models to a closed network."""


@models.command()
@click.argument("dest")
@click.argument("names", nargs=-1, metavar="[HUB_ID]...")
@json_option
def pull(dest: str, names: tuple[str, ...], as_json: bool) -> None:
    """Copy hub models to DEST, a folder or an s3:// prefix, for `--models DEST`.

    With no HUB_ID, they are the three that a default run and search need.
    """
    from relray.models import hub
    from relray.storage.folder import open_folder

    mirror = open_folder(dest)
    revisions = {name: hub.pull(name, mirror) for name in names or hub.PINNED}
    if as_json:
        print_json(revisions)
    else:
        click.echo("\n".join(f"{name}  {revision}" for name, revision in revisions.items()))
