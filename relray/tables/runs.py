"""One run's side of an output: its plan, its commits and its record."""

import uuid
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from relray.errors import RelrayError
from relray.storage.uris import image_id
from relray.tables import rewrite
from relray.tables.keys import keys_in
from relray.tables.plan import Plan
from relray.tables.schemas import IDENTITY, TABLES
from relray.tables.state import RUNS
from relray.tables.writer import Draft, Writer


class Run:
    """A context that records how the run ends, and merges its small parts if it ends well."""

    def __init__(
        self,
        writer: Writer,
        source: str,
        *,
        retry_failed: bool = False,
        details: dict[str, Any] | None = None,
    ) -> None:
        self._writer, self._source, self._started_at = writer, source, datetime.now(UTC)
        self.id = f"{self._started_at:%Y%m%dT%H%M%S.%f}-{uuid.uuid4().hex[:6]}"
        self.details = dict(details or {})  # goes into the record
        self.plan = Plan(writer.snapshot(), source, retry_failed=retry_failed)

    def __enter__(self) -> Self:
        self._record("unfinished", ended_at=None)
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if failure is None:
            rewrite.merge(self._writer, loose_only=True)
            self._writer.settle()
            self._record("finished", datetime.now(UTC))
        elif not self._writer.in_doubt:
            with suppress(RelrayError):  # the first failure is the one to report
                outcome = "failed" if issubclass(failure, Exception) else "interrupted"
                self._record(outcome, datetime.now(UTC))

    def commit(self, results: pa.Table) -> None:
        """Stores `RESULT` rows in place of their images' earlier rows. Each image once a run."""
        if not len(results):
            return
        rows = self._stamped(results.sort_by("uri"))
        failed = pc.is_valid(rows["error_kind"])
        done, errors = rows.filter(pc.invert(failed)), rows.filter(failed)
        keys = np.sort(keys_in(rows))
        holders = dict.fromkeys(map(self._writer.successor, self.plan.parts_holding(keys)))
        drafts = rewrite.without(self._writer.snapshot(), keys, filter(None, holders))
        for start in range(0, len(done), rewrite.PART_IMAGES):
            drafts.append(_draft_of_results(done.slice(start, rewrite.PART_IMAGES)))
        drafts.append(_draft_of_errors(errors, self.plan.attempts(errors) + 1))
        self._writer.write(drafts)
        rewrite.merge(self._writer, loose_only=True, full_only=True)

    def prune(self, keys: np.ndarray) -> int:
        """Drops what `plan.departed()` returned."""
        return rewrite.drop(self._writer, keys)

    def _stamped(self, rows: pa.Table) -> pa.Table:
        ids = pa.array(map(image_id, rows["uri"].to_pylist()), pa.string())
        now = datetime.now(UTC).replace(tzinfo=None)
        for name, value in {"run_id": self.id, "source": self._source, "processed_at": now}.items():
            rows = rows.append_column(name, pa.repeat(value, len(rows)))
        return rows.append_column("image_id", ids)

    def _record(self, outcome: str, ended_at: datetime | None) -> None:
        record = {
            "run_id": self.id,
            "source": self._source,
            "outcome": outcome,
            "started_at": self._started_at.isoformat(timespec="seconds"),
            "ended_at": ended_at and ended_at.isoformat(timespec="seconds"),
        }
        self._writer.write_json(f"{RUNS}/{self.id}.json", self.details | record)


def _draft_of_results(rows: pa.Table) -> Draft:
    def having(column: str) -> pa.Table:
        return rows.filter(pc.is_valid(rows[column])) if rows[column].null_count else rows

    tables = {
        "images": rows,
        "objects": _unnested(rows, "objects"),
        "relationships": _unnested(rows, "relationships"),
        "captions": having("caption").rename_columns({"caption_score": "score"}),
        "embeddings": having("embedding"),
    }
    return Draft({name: [_conformed(table, name)] for name, table in tables.items()})


def _draft_of_errors(rows: pa.Table, attempts: np.ndarray) -> Draft:
    rows = rows.rename_columns({"error_kind": "kind", "error_message": "message"})
    rows = rows.append_column("attempts", pa.array(attempts))
    return Draft({"errors": [_conformed(rows, "errors")]})


def _unnested(rows: pa.Table, column: str) -> pa.Table:
    """A row for each struct in a column of lists, beside its image's identity."""
    lists = rows[column].combine_chunks()
    items = pa.Table.from_struct_array(lists.flatten())
    owners = pc.list_parent_indices(lists)
    for name, _ in IDENTITY:
        items = items.append_column(name, rows[name].take(owners))
    return items


def _conformed(rows: pa.Table, table: str) -> pa.Table:
    return rows.select(TABLES[table].names).cast(TABLES[table])
