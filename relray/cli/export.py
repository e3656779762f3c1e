"""`relray export`"""

import click

from relray.cli.app import app, json_option, print_json


@app.command()
@click.argument("output")
@click.argument("dest")
@click.option(
    "--format",
    "file_format",
    type=click.Choice(["coco", "visual-genome", "graphml", "csv"]),
    required=True,
)
@click.option("--where", metavar="SQL", help="Only the images of scene_graphs that meet this.")
@click.option("--overwrite", is_flag=True, help="Replace DEST if it exists.")
@json_option
def export(
    output: str, dest: str, file_format: str, where: str | None, overwrite: bool, as_json: bool
) -> None:
    """Write the scene graphs in another tool's format.

    DEST is a file, on disk or on S3. For visual-genome it is a folder.
    """
    from relray.tables.export import export
    from relray.tables.output import Output

    count = export(Output(output), dest, file_format, where=where, overwrite=overwrite)
    if as_json:
        print_json({"images": count, "format": file_format, "destination": dest})
    else:
        click.echo(f"Exported {count:,} images to {dest}")
