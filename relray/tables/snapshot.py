"""The tables as they stood at one commit."""

import threading
from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from relray.storage.folder import Folder
from relray.tables.parquet import read_rows
from relray.tables.schemas import TABLES
from relray.tables.state import Part, blank_file, staged

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


class Snapshot:
    """Reads only the files of committed parts, whatever else the folders hold just now."""

    def __init__(
        self, folder: Folder, parts: Sequence[Part], unpublished: Collection[str] = ()
    ) -> None:
        self.folder = folder
        self.parts = list(parts)
        self.unpublished = frozenset(unpublished)  # committed files that are still in staging
        self._database: DuckDBPyConnection | None = None
        self._connecting = threading.Lock()

    def only(self, parts: Sequence[Part]) -> "Snapshot":
        return Snapshot(self.folder, parts, self.unpublished)

    def parts_with(self, table: str) -> list[Part]:
        return [part for part in self.parts if table in part.rows]

    def rows(self, table: str) -> int:
        return sum(part.rows.get(table, 0) for part in self.parts)

    def file(self, part: Part, table: str) -> str:
        """Where a part's rows of a table are."""
        file = part.file(table) if table in part.rows else blank_file(table)
        return staged(file) if file in self.unpublished else file

    def files(self) -> set[str]:
        return {self.file(part, table) for part in self.parts for table in part.rows}

    def row_groups(
        self, part: Part, table: str, columns: list[str] | None = None
    ) -> Iterator[pa.Table]:
        return read_rows(self.folder, self.file(part, table), columns)

    def read_part(self, part: Part, table: str, columns: list[str] | None = None) -> pa.Table:
        return pa.concat_tables(self.row_groups(part, table, columns))

    def cursor(self) -> "DuckDBPyConnection":
        """A new connection, for one thread, to the tables by name and `scene_graphs`."""
        from relray.tables.database import connect  # a run needs no DuckDB

        with self._connecting:
            if self._database is None:
                files = {table: self._files_of(table) for table in TABLES}
                self._database = connect(self.folder, files)
            return self._database.cursor()

    def sql(self, query: str, parameters: Any = None) -> pa.Table:
        with self.cursor() as cursor:
            result = cursor.sql(query, params=parameters)
            return pa.table({}) if result is None else result.to_arrow_table()

    def _files_of(self, table: str) -> list[str]:
        return [self.file(part, table) for part in self.parts_with(table)] or [blank_file(table)]
