"""What the workers do to a chunk. Whatever goes wrong, the chunk comes out, and says so."""

import dataclasses
import socket
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pyarrow as pa
import ray

from relray.cluster.blocks import from_block, to_block
from relray.cluster.locations import why_unseen
from relray.cluster.shipping import Parcel
from relray.errors import ImageError, RelrayError
from relray.imaging.decode import decode
from relray.models.model_set import ModelSet
from relray.models.runtime import Runtime
from relray.pipeline.chunk import Chunk
from relray.pipeline.ledger import Entry
from relray.storage.fetch import fetch
from relray.storage.uris import is_s3
from relray.tables.schemas import RESULT

FETCH_THREADS = 16


@dataclasses.dataclass(frozen=True, kw_only=True)
class Assignment:
    """What every worker of a run is told when it starts."""

    ledger: Any
    models: ModelSet
    parcels: dict[str, Parcel]
    runtime: Runtime
    batch_size: int
    sample_uri: str | None  # an image whose place the driver can see

    def models_here(self) -> ModelSet:
        folders = {stage: parcel.unpack() for stage, parcel in self.parcels.items()}
        return dataclasses.replace(self.models, folders=folders)


class Stage:
    """A worker's life: `start` once, then `work` on each chunk, under the ledger's eye.

    Ray would retry a chunk that kills its worker for ever, and lose one that raises.
    """

    name: str

    def __init__(self, assignment: Assignment) -> None:
        self.assignment = assignment
        self._fatal = None
        self._free_since: float | None = None
        try:
            self.start()
        except Exception as error:
            self._fatal = self._explain(error)

    def start(self) -> None:
        raise NotImplementedError

    def work(self, chunk: Chunk) -> None:
        raise NotImplementedError

    def __call__(self, block: pa.Table) -> pa.Table:
        chunk: Chunk = from_block(block)
        chunk.decoded_bytes = block.nbytes
        chunk.fatal = chunk.fatal or self._fatal
        if chunk.rows and not chunk.fatal and not chunk.crashed_in:
            try:
                self._work_once(chunk)
            except Exception as error:
                chunk.fatal = self._explain(error)
        return to_block(chunk)

    def _work_once(self, chunk: Chunk) -> None:
        ledger = self.assignment.ledger
        entry = ray.get(ledger.enter.remote(chunk.number, self.name))
        if entry is Entry.GO_ON:
            chunk.idle[self.name] = time.monotonic() - (self._free_since or time.monotonic())
            self.work(chunk)
            self._free_since = time.monotonic()
            ledger.leave.remote(chunk.number, self.name)
        else:
            chunk.rows, chunk.prepared = [], {}
            chunk.crashed_in = self.name if entry is Entry.CRASHED else None

    def _explain(self, error: Exception) -> str:
        if isinstance(error, RelrayError):
            return str(error)
        return (
            f"A {self.name} on {socket.gethostname()} failed with {error!r}: "
            "check the models, and that every node has the same relray."
        )


class Decoder(Stage):
    """Fetches a chunk's images, several at a time, and makes each into the models' input."""

    name = "decoder"

    def start(self) -> None:
        if (uri := self.assignment.sample_uri) and (reason := why_unseen(uri)):
            raise RelrayError(
                f"The workers on {socket.gethostname()} cannot see {uri} ({reason}): put the "
                "source on S3 or on a disk that every node mounts, and give every node access."
            )
        self._models = self.assignment.models_here()
        self._side = self._models.decode_side  # imports torch, which is no part of a chunk's time
        self._fetchers = ThreadPoolExecutor(FETCH_THREADS)

    def work(self, chunk: Chunk) -> None:
        began, fetching = time.monotonic(), 0.0
        downloads = {
            position: self._fetchers.submit(fetch, row)
            for position, row in enumerate(chunk.rows)
            if is_s3(row["uri"])
        }
        for position, row in enumerate(chunk.rows):
            try:
                asked = time.monotonic()
                try:
                    data = downloads.pop(position).result() if position in downloads else fetch(row)
                finally:
                    fetching += time.monotonic() - asked
                chunk.prepared[position] = self._prepare(row, data)
            except ImageError as error:
                row.update(error_kind=error.kind, error_message=error.message)
        chunk.seconds.update(fetch=fetching, decode=time.monotonic() - began - fetching)

    def _prepare(self, row: dict[str, Any], data: bytes) -> Any:
        picture = decode(data, self._side)
        row.update(
            size_bytes=len(data),
            width=picture.width,
            height=picture.height,
            format=picture.format,
            taken_at=picture.taken_at,
        )
        return self._models.prepare(row["uri"], picture)


class ModelWorker(Stage):
    """Holds all the models, so that pixels move once."""

    name = "model worker"

    def start(self) -> None:
        self._analyzer = self.assignment.models_here().load(self.assignment.runtime)

    def work(self, chunk: Chunk) -> None:
        before = Counter(self._analyzer.seconds)
        prepared, chunk.prepared = chunk.prepared, {}
        positions, size = list(prepared), self.assignment.batch_size
        for first in range(0, len(positions), size):
            batch = positions[first : first + size]
            found = analyze(self._analyzer, [prepared[position] for position in batch])
            for position, columns in zip(batch, found, strict=True):
                chunk.rows[position].update(columns)
        chunk.results, chunk.rows = pa.Table.from_pylist(chunk.rows, schema=RESULT), []
        chunk.seconds.update(Counter(self._analyzer.seconds) - before)
        chunk.precision = self._analyzer.precision


def analyze(analyzer: Any, batch: list[Any]) -> list[dict[str, Any]]:
    """A batch that fails, for want of GPU memory or through one image, is retried in halves."""
    try:
        return analyzer(batch)
    except Exception as error:
        if isinstance(error, RelrayError) and not isinstance(error, ImageError):
            raise
        if len(batch) == 1:
            kind = error.kind if isinstance(error, ImageError) else "model"
            return [{"error_kind": kind, "error_message": f"{type(error).__name__}: {error}"}]
    # Outside the handler, whose traceback would keep the failed batch's tensors alive.
    half = len(batch) // 2
    return analyze(analyzer, batch[:half]) + analyze(analyzer, batch[half:])
