"""The driver's loop: send chunks, take results, commit them, and say how it is going."""

import time
from collections.abc import Callable
from contextlib import nullcontext
from queue import Empty, SimpleQueue
from typing import Any

import pyarrow as pa
import ray

from relray.cluster.blocks import from_block
from relray.cluster.locations import why_unseen
from relray.cluster.lone_machine import without_cluster_services
from relray.cluster.nodes import live_nodes, on_node, this_node
from relray.cluster.session import connect, is_private, named_address
from relray.cluster.shipping import Parcel
from relray.errors import RelrayError
from relray.models.model_set import ModelSet
from relray.pipeline.backlog import Backlog
from relray.pipeline.dispatch import Dispatcher
from relray.pipeline.graph import build_graph, pace, running
from relray.pipeline.ledger import Ledger
from relray.pipeline.options import RunOptions
from relray.pipeline.progress import Display, progress_line, say
from relray.pipeline.sizing import Pools, describe, room, size_pools
from relray.pipeline.stages import Assignment
from relray.pipeline.tally import Tally

BATCH_SIZE = 16
COMMIT_SECONDS = 30.0  # the most work that a killed driver loses
COMMIT_IMAGES = 50_000
TICK_SECONDS = 0.25
QUIET_SECONDS = 5.0  # without a result, after which the run says what it is waiting for


def process(
    backlog: Backlog,
    models: ModelSet,
    options: RunOptions,
    commit: Callable[[pa.Table], None],
    record: dict[str, Any],
) -> None:
    """Commits a result for every image of the backlog. `record` gets the figures, come what may."""
    alone = not ray.is_initialized() and not named_address(options.address)
    with connect(options.address), without_cluster_services() if alone else nullcontext():
        pools = size_pools(options, backlog.total)
        record.update(device=pools.runtime.device, workers=pools.models.initial)
        say(f"Starting {pools.models.initial} model worker(s) on {pools.runtime.device}.")
        ledger = Ledger.options(label_selector=on_node(this_node())).remote()  # type: ignore[attr-defined]
        sample = None if is_private() else backlog.first_uri()
        assignment = Assignment(
            ledger=ledger,
            models=models,
            parcels={stage: Parcel.of(folder) for stage, folder in models.folders.items()},
            runtime=pools.runtime,
            batch_size=options.batch_size or BATCH_SIZE,
            sample_uri=sample if sample and not why_unseen(sample) else None,
        )
        dispatcher = Dispatcher(backlog, ledger, pools, least_chunk=options.batch_size or 1)
        loop = _Loop(backlog, dispatcher, pools, options, commit)
        try:
            with running(build_graph(assignment, pools)) as arrivals, Display() as display:
                loop.run(arrivals, display)
        except ray.exceptions.RayError as error:
            raise _ray_failure(error) from error
        finally:
            record.update(loop.tally.summary())
            ray.kill(ledger)


class _Loop:
    def __init__(
        self,
        backlog: Backlog,
        dispatcher: Dispatcher,
        pools: Pools,
        options: RunOptions,
        commit: Callable[[pa.Table], None],
    ) -> None:
        self.tally = Tally()
        self._backlog, self._dispatcher, self._pools = backlog, dispatcher, pools
        self._options, self._commit = options, commit
        self._shares_cluster = not is_private() or not room(
            ray.available_resources(), pools.models.needs
        )
        self._results: list[pa.Table] = []
        self._uncommitted = 0
        self._commit_due = 0.0  # the first results are committed at once
        self._progressed = time.monotonic()

    def run(self, arrivals: SimpleQueue[pa.Table | Exception], display: Display) -> None:
        try:
            while not self._dispatcher.finished:
                self._dispatcher.send()
                starved, began = not self._dispatcher.busy, time.monotonic()
                self._take(arrivals)
                if starved:
                    self._progressed = time.monotonic()
                    self.tally.spend("list", self._progressed - began)
                if time.monotonic() > self._commit_due or self._uncommitted >= COMMIT_IMAGES:
                    self._flush()
                self.tally.check_failures(self._options.max_failed_share)
                self._report(display)
        finally:
            self._flush()

    def _take(self, arrivals: SimpleQueue[pa.Table | Exception]) -> None:
        try:
            arrival = arrivals.get(timeout=TICK_SECONDS)
        except Empty:
            return
        if isinstance(arrival, Exception):
            raise _ray_failure(arrival) from arrival
        chunk = from_block(arrival)
        pace(sum(chunk.seconds.values()), self._dispatcher.workers)
        if settled := self._dispatcher.receive(chunk):
            listed, results = settled
            self._results.append(results)
            self._uncommitted += len(results)
            self.tally.add(chunk, listed, results)
            self._progressed = time.monotonic()

    def _flush(self) -> None:
        results, self._results, self._uncommitted = self._results, [], 0
        if results:
            began = time.monotonic()
            self._commit(pa.concat_tables(results))
            self.tally.spend("commit", time.monotonic() - began)
            self._commit_due = began + COMMIT_SECONDS

    def _report(self, display: Display) -> None:
        tally, backlog = self.tally, self._backlog
        done = tally.processed + tally.failed
        line = progress_line(done, tally.failed, backlog.found, backlog.total, tally.rate)
        quiet = time.monotonic() - self._progressed
        if quiet > self._options.wait:
            raise RelrayError(
                f"Gave up after {quiet:.0f} s of waiting for {self._awaited()}. The work so far "
                "is kept: run again when that is put right, or raise --wait."
            )
        if quiet > QUIET_SECONDS:
            line += f"; waiting for {self._awaited()}"
        display.show(line, done, backlog.total)

    def _awaited(self) -> str:
        needs = self._pools.models.needs
        if not any(room(node, needs) for node in live_nodes().values()):
            return f"a node with {describe(needs)}"
        if self.tally.processed or self.tally.failed:
            return "the source or the workers to answer"
        if self._shares_cluster:
            return f"the models to load, or for other jobs to free {describe(needs)}"
        return "the models to load"


def _ray_failure(error: Exception) -> RelrayError:
    cause = " ".join(str(error).split())[:400]
    return RelrayError(
        f"Ray stopped the job ({cause}). The work so far is kept: run again, "
        "with fewer --workers if memory is short."
    )
