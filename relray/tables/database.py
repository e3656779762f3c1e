"""DuckDB over an output's files."""

import glob
import tempfile
import uuid
from pathlib import Path

import duckdb
import numpy as np

from relray.storage.folder import Folder, LocalFolder
from relray.tables.keys import keys_in, sorted_keys
from relray.tables.schemas import OBJECT, RELATIONSHIP


def _nested(table: str, columns: list[str]) -> str:
    fields = ", ".join(columns)
    return f"select uri, list(struct_pack({fields})) as items\n    from {table} group by uri"


# Joined on `uri`, so that a filter on it reaches the statistics of every table's row groups.
SCENE_GRAPHS = f"""\
select images.*, captions.caption, captions.score as caption_score,
    list_sort(coalesce(nodes.items, [])) as objects,
    list_sort(coalesce(edges.items, [])) as relationships
from images
left join captions using (uri)
left join (
    {_nested("objects", [name for name, _ in OBJECT if not name.startswith("top_")])}
) as nodes using (uri)
left join (
    {_nested("relationships", [name for name, _ in RELATIONSHIP])}
) as edges using (uri)"""


def connect(folder: Folder, files: dict[str, list[str]]) -> duckdb.DuckDBPyConnection:
    """A database in memory, with a view of each table's files, and `scene_graphs`."""
    database = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,  # it would download them
            "temp_directory": str(Path(tempfile.gettempdir(), f"relray-{uuid.uuid4().hex}")),
        }
    )
    database.execute("set global parquet_metadata_cache = true")  # no file ever changes
    if isinstance(folder, LocalFolder):
        root = glob.escape(folder.uri)
    else:
        from relray.tables.remote_files import RemoteFiles

        database.register_filesystem(RemoteFiles(folder))
        root = f"{RemoteFiles.protocol}:/"
    for table, names in files.items():
        paths = ", ".join(literal(f"{root}/{name}") for name in names)
        source = f"read_parquet([{paths}], hive_partitioning = false)"
        database.execute(f"create view {table} as from {source}")
    database.execute(f"create view scene_graphs as {SCENE_GRAPHS}")
    return database


def keys_where(
    cursor: duckdb.DuckDBPyConnection, condition: str, among: str = "scene_graphs"
) -> np.ndarray:
    """The sorted keys of the images that meet a condition in SQL."""
    chosen = cursor.sql(f"from {among}").filter(condition).project("image_id")
    return sorted_keys([keys_in(batch) for batch in chosen.to_arrow_reader(100_000)])


def literal(text: str) -> str:
    """Text as an SQL string, for the places where DuckDB takes no parameter."""
    return "'" + text.replace("'", "''") + "'"
