"""What an output holds, from its state and its small files alone."""

from typing import Any

from relray.tables.output import Output
from relray.tables.schemas import TABLES
from relray.tables.snapshot import Snapshot


def status(output: Output, runs: int) -> dict[str, Any]:
    """Counts, errors by kind, settings, models, and the records of the last `runs` runs."""

    def counts(snapshot: Snapshot) -> dict[str, Any]:
        failed = snapshot.only(snapshot.parts_with("errors"))
        kinds = failed.sql("select kind, count(*) n from errors group by 1 order by 2 desc, 1")
        return {
            "tables": {table: snapshot.rows(table) for table in TABLES},
            "errors_by_kind": {row["kind"]: row["n"] for row in kinds.to_pylist()},
            "parts": len(snapshot.parts),
        }

    return {
        "output": output.uri,
        **output.read(counts),
        "unfinished_write": output.state().unfinished,
        **(output.stored() or {"settings": {}, "models": {}}),
        "runs": output.runs(last=runs),
    }
