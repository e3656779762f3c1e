"""`relray sql`"""

import shutil
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

import click

from relray.cli.app import app, json_option
from relray.errors import RelrayError

if TYPE_CHECKING:
    from relray.tables.snapshot import Snapshot

FILE_FORMATS = ("csv", "json", "parquet")
COUNTED = 10_000  # rows: of a longer result, DuckDB's table only says that there are more
WIDE = 10_000  # characters: off a terminal, nothing is cut short


@app.command()
@click.argument("output")
@click.argument("query")
@click.option(
    "--format",
    "file_format",
    type=click.Choice(["table", *FILE_FORMATS]),
    help="By default a table, or what the name of the file says.",
)
@click.option("-o", "--out", metavar="FILE", help="Write the result to this path or s3:// URI.")
@click.option("--overwrite", is_flag=True, help="Replace FILE if it exists.")
@click.option("--max-rows", type=click.IntRange(1), default=100, help="Rows that a table shows.")
@json_option
def sql(
    output: str,
    query: str,
    file_format: str | None,
    out: str | None,
    overwrite: bool,
    max_rows: int,
    as_json: bool,
) -> None:
    """Query the tables in DuckDB's SQL.

    They are images, objects, relationships, captions, embeddings and errors, and the view
    scene_graphs, which has one row for each image.
    """
    if as_json and file_format not in (None, "json"):
        raise click.UsageError("--json and --format ask for different things.")
    suffix = Path(out).suffix.lower().removeprefix(".") if out else "table"
    chosen = "json" if as_json else file_format or suffix
    if out and chosen not in FILE_FORMATS:
        raise click.UsageError("Name a .csv, .json or .parquet file, or say which with --format.")
    if chosen == "parquet" and not out and sys.stdout.isatty():
        raise click.UsageError("Parquet is not for a terminal: add -o FILE.")

    from relray.tables.output import Output
    from relray.tables.result_files import new_file, write_result

    def answer(snapshot: "Snapshot", path: Path | None = None) -> None:
        rows_read = None if path else max_rows + COUNTED
        with snapshot.enough_for(query, rows_read).cursor() as cursor:
            if (result := cursor.sql(query)) is None:
                raise RelrayError("That SQL gave no result: end it with a query, such as select.")
            if path:
                write_result(result, path, chosen)
            else:
                width = shutil.get_terminal_size().columns if sys.stdout.isatty() else WIDE
                result.show(max_rows=max_rows, max_width=width)

    tables = Output(output)
    if chosen == "table":
        tables.read(answer)
    elif out:
        with new_file(out, overwrite) as path:
            tables.read(lambda snapshot: answer(snapshot, path))
    else:  # through a file, since a query may have to begin again
        with tempfile.NamedTemporaryFile() as file:
            tables.read(lambda snapshot: answer(snapshot, Path(file.name)))
            with Path(file.name).open("rb") as written:
                shutil.copyfileobj(written, sys.stdout.buffer)
            sys.stdout.flush()
