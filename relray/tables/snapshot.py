"""The tables as they stood at one commit."""

import re
import threading
from bisect import bisect_left
from collections.abc import Collection, Iterator, Sequence
from itertools import accumulate
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from relray.storage.folder import Folder
from relray.tables.parquet import read_rows
from relray.tables.schemas import TABLES
from relray.tables.state import Part, blank_file, staged

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

# Plain columns of any rows: no filter, order, aggregate or `distinct` can match this.
_PEEK = re.compile(
    r"\s*(select\s+(\*|\w+)(\s*,\s*(\*|\w+))*\s+)?from\s+scene_graphs"
    r"(\s+limit\s+(?P<limit>[0-9]{1,9}))?[\s;]*",
    re.IGNORECASE,
)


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

    def enough_for(self, query: str, rows_read: int | None = None) -> "Snapshot":
        """The first parts, if `query` only peeks at `scene_graphs`. Otherwise all of them.

        DuckDB builds every image's lists before it applies a limit.
        """
        if (peek := _PEEK.fullmatch(query)) and (limit := peek["limit"] or rows_read):
            totals = list(accumulate(part.rows.get("images", 0) for part in self.parts))
            return self.only(self.parts[: bisect_left(totals, int(limit)) + 1])
        return self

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
        with self.enough_for(query).cursor() as cursor:
            result = cursor.sql(query, params=parameters)
            return pa.table({}) if result is None else result.to_arrow_table()

    def _files_of(self, table: str) -> list[str]:
        return [self.file(part, table) for part in self.parts_with(table)] or [blank_file(table)]
