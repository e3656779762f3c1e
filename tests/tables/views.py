"""An output's rows in a form that compares: as expected, as relray sees them, as others do."""

import io
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq

from relray.storage.folder import open_folder
from relray.tables.output import Output
from relray.tables.runs import Run
from relray.tables.schemas import DETAILS, TABLES
from relray.tables.writer import open_writer
from tests.made_up import as_table

COMPARED = {
    "images": ["uri", "version"],
    "objects": ["uri", "object_id", "label", "x1"],
    "relationships": ["uri", "subject_id", "predicate", "object_id"],
    "captions": ["uri", "caption"],
    "embeddings": ["uri", "embedding"],
    "errors": ["uri", "version", "kind"],
}


def _counted(table, rows):
    return Counter((row["uri"], str([row[name] for name in COMPARED[table]])) for row in rows)


def expected(results):
    rows = as_table(results).to_pylist()
    done = [row for row in rows if not row["error_kind"]]
    tables = dict.fromkeys(("images", "captions", "embeddings"), done)
    for table in ("objects", "relationships"):
        tables[table] = [row | item for row in done for item in row[table]]
    tables["errors"] = [row | {"kind": row["error_kind"]} for row in rows if row["error_kind"]]
    return {table: _counted(table, tables[table]) for table in TABLES}


def seen_by_relray(location):
    def read(snapshot):
        return {
            table: _counted(table, snapshot.sql(f"from {table}").to_pylist()) for table in TABLES
        }

    return Output(location).read(read)


def files_of(location):
    folder = open_folder(location)
    return {name: folder.read(name) for name in folder.names()}


def seen_by_glob(files):
    """What `TABLE/*.parquet` gives. A file that is not whole raises."""
    tables = {}
    for table in TABLES:
        names = [n for n in files if n.startswith(f"{table}/") and n.endswith(".parquet")]
        rows = pa.concat_tables(pq.ParquetFile(io.BytesIO(files[n])).read() for n in names)
        tables[table] = _counted(table, rows.to_pylist())
    return tables


def of_image(tables, uri):
    return {
        table: {row: count for row, count in tables[table].items() if row[0] == uri}
        for table in ("images", *DETAILS)
    }


def run(location, results, source="/photos", *, prune=False, batch=1000, **options):
    """What the job does with a source whose images would give `results`. Returns its plan."""
    rows = as_table(results)
    with open_writer(location, create=True) as writer, Run(writer, source, **options) as current:
        todo = current.plan.select(rows).drop_columns("attempts")
        for start in range(0, len(todo), batch):
            current.commit(todo.slice(start, batch))
        if prune:
            current.prune(current.plan.departed())
    return current.plan
