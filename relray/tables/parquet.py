"""Parquet files in a folder, read and written one row group at a time."""

from collections.abc import Iterable, Iterator
from itertools import chain

import pyarrow as pa
import pyarrow.parquet as pq

from relray.errors import RelrayError
from relray.storage.folder import Folder

ROW_GROUP_BYTES = 16 << 20  # in memory. Small enough for a filter to skip most of a file


class DamagedFileError(RelrayError):
    """A file is missing or corrupt, and not merely out of reach."""

    def __init__(self, uri: str, cause: str) -> None:
        super().__init__(f"{uri} {cause}. Check the output with `relray verify`.")
        self.problem = f"{uri} {cause}"


def write_rows(folder: Folder, name: str, schema: pa.Schema, rows: Iterable[pa.Table]) -> int:
    """Writes the file, and returns how many rows it has."""
    # Real numbers do not repeat, and trying a dictionary on them takes half of a write's time.
    repeating = [field.name for field in schema if field.type != pa.float32()]
    repeating.append("top_labels.list.element")
    options = {"compression": "zstd", "use_dictionary": repeating, "write_page_checksum": True}
    count = 0
    with folder.create(name) as path, pq.ParquetWriter(path, schema, **options) as writer:
        for group in _regrouped(rows, schema):
            if len(group) or not count:
                writer.write_table(group)
            count += len(group)
    return count


def read_rows(folder: Folder, name: str, columns: list[str] | None = None) -> Iterator[pa.Table]:
    """The file's row groups."""
    try:
        with folder.open(name) as file:
            parquet = pq.ParquetFile(file, pre_buffer=False, page_checksum_verification=True)
            for index in range(parquet.num_row_groups):
                yield parquet.read_row_group(index, columns, use_threads=False)
    except FileNotFoundError as error:
        raise DamagedFileError(f"{folder.uri}/{name}", "is missing") from error
    except (OSError, pa.ArrowInvalid) as error:
        if getattr(error, "errno", None):  # the system's complaint, not the Parquet reader's
            raise
        raise DamagedFileError(f"{folder.uri}/{name}", "is corrupt") from error


def _regrouped(tables: Iterable[pa.Table], schema: pa.Schema) -> Iterator[pa.Table]:
    """The same rows, in groups of ROW_GROUP_BYTES. The last has the rest, and may be empty."""
    waiting, size = [schema.empty_table()], 0
    for piece in chain.from_iterable(map(_pieces, tables)):
        waiting.append(piece)
        size += piece.nbytes
        if size >= ROW_GROUP_BYTES:
            yield pa.concat_tables(waiting)
            waiting, size = waiting[:1], 0
    yield pa.concat_tables(waiting)


def _pieces(table: pa.Table) -> Iterator[pa.Table]:
    step = max(1, len(table) * ROW_GROUP_BYTES // (4 * table.nbytes + 1))
    return (table.slice(start, step) for start in range(0, len(table), step))
