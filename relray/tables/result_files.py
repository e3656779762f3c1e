"""The result of a query, as a CSV, JSON or Parquet file."""

import os
import posixpath
from contextlib import AbstractContextManager
from pathlib import Path

from duckdb import DuckDBPyRelation

from relray.errors import RelrayError
from relray.storage.folder import open_folder
from relray.storage.uris import absolute
from relray.tables.database import literal

# Spreadsheets run a cell that begins like this. After an apostrophe, it stays text.
FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_NESTED = ("list", "array", "struct", "map")


def new_file(location: str | os.PathLike[str], overwrite: bool) -> AbstractContextManager[Path]:
    """A path to fill, which then becomes the file that the user named, on disk or on S3."""
    uri = absolute(location)
    parent, name = posixpath.split(uri)
    if not name or parent == "s3:" or Path(uri).is_dir():
        raise RelrayError(f"{uri} is a folder: name a file.")
    folder = open_folder(parent)
    if folder.exists(name) and not overwrite:
        raise RelrayError(f"{uri} exists: choose another name, or add --overwrite.")
    return folder.create(name)


def write_result(result: DuckDBPyRelation, path: Path, file_format: str) -> None:
    """Streams the rows to the file."""
    if file_format == "csv":
        result = _for_spreadsheets(result)
    option = {"csv": "header true", "json": "array true", "parquet": "compression zstd"}
    options = f"format {file_format}, {option[file_format]}, use_tmp_file false"
    result.query("result", f"copy result to {literal(str(path))} ({options})")


def _for_spreadsheets(result: DuckDBPyRelation) -> DuckDBPyRelation:
    columns = []
    for number, (name, kind) in enumerate(zip(result.columns, result.types, strict=True), 1):
        cell = f"#{number}"
        if kind.id in _NESTED:
            cell = f"to_json({cell})"
        elif kind.id in ("varchar", "enum"):
            cell = rf"regexp_replace({cell}, '{FORMULA}', '''\1')"
        quoted = name.replace('"', '""')
        columns.append(f'{cell} as "{quoted}"')
    return result.project(", ".join(columns))
