"""`relray verify`, `relray compact` and `relray forget`"""

import click

from relray.cli.app import app, json_option, print_json
from relray.cli.terminal import notify, plain
from relray.errors import RelrayError


@app.command()
@click.argument("output")
@click.option("--repair", is_flag=True, help="First drop damaged parts, for a run to redo them.")
@json_option
def verify(output: str, repair: bool, as_json: bool) -> None:
    """Read every file of the tables, and check the guarantees. Exits with 1 on a problem."""
    from relray.tables import verify as checks
    from relray.tables.output import Output
    from relray.tables.writer import open_writer

    if repair:
        with open_writer(output, notify=notify) as writer:
            if dropped := checks.repair(writer):
                notify(f"Dropped {dropped:,} images in damaged parts: run their sources again.")
    tables = Output(output)
    problems = [problem.message for problem in checks.verify(tables)]
    images, errors = (tables.snapshot().rows(table) for table in ("images", "errors"))
    if tables.state().unfinished:
        notify("A write is under way, or was cut short: `relray compact` finishes it.")
    if as_json:
        print_json({"ok": not problems, "images": images, "errors": errors, "problems": problems})
    else:
        for line in problems or [f"OK: {images:,} images and {errors:,} errors"]:
            click.echo(plain(line))
    if problems:
        raise RelrayError(
            f"{tables.uri} has {len(problems):,} problems: restore those files, or add --repair "
            "to drop the damaged parts and run their sources again."
        )


@app.command()
@click.argument("output")
@json_option
def compact(output: str, as_json: bool) -> None:
    """Merge small files into large ones."""
    from relray.tables.rewrite import merge
    from relray.tables.writer import open_writer

    with open_writer(output, notify=notify) as writer:
        before = len(writer.snapshot().parts)
        merge(writer, loose_only=False)
        after = len(writer.snapshot().parts)
    if as_json:
        print_json({"parts_before": before, "parts_after": after})
    else:
        click.echo(f"Parts: {before:,} before, {after:,} now")


@app.command()
@click.argument("output")
@click.option("--prefix", multiple=True, help="A folder, s3:// prefix, archive or single image.")
@click.option("--manifest", help="A file that lists images, as for `relray run`.")
@click.option("--where", metavar="SQL", help="A condition on scene_graphs and on errors.")
@click.option("--dry-run", is_flag=True, help="Count the images, and change nothing.")
@json_option
def forget(
    output: str,
    prefix: tuple[str, ...],
    manifest: str | None,
    where: str | None,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Remove images from every table, index and cache. Later runs do not bring them back."""
    if bool(prefix) + (manifest is not None) + (where is not None) != 1:
        raise click.UsageError("Choose the images with one of --prefix, --manifest and --where.")
    from relray.storage.manifests import read_manifest
    from relray.storage.uris import absolute
    from relray.tables.forget import Choice, forget
    from relray.tables.output import Output
    from relray.tables.writer import open_writer

    entries = () if manifest is None else read_manifest(absolute(manifest))
    uris = [entry.uri for entry in entries]
    choice = Choice(prefixes=[*map(absolute, prefix)], uris=uris, where=where)
    if dry_run:
        count = len(Output(output).read(choice.found_in))
    else:
        with open_writer(output, notify=notify) as writer:
            count = forget(writer, choice)
    if not count:
        notify("No image matches. `relray sql OUTPUT 'select uri from images'` shows their URIs.")
    if as_json:
        print_json({"forgotten": count, "dry_run": dry_run})
    else:
        click.echo(f"{'Would forget' if dry_run else 'Forgot'} {count:,} images")
