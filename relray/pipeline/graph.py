"""The Ray Data graph: chunks from the ledger, through the decoders and the models, and back."""

import threading
import warnings
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from queue import SimpleQueue
from typing import Any
from unittest.mock import patch

import pyarrow as pa
import ray
from ray.data import ActorPoolStrategy, DataContext, Dataset, Datasource, ReadTask
from ray.data._internal.execution import streaming_executor_state as scheduler
from ray.data.block import BlockMetadata

from relray.cluster.blocks import ONE_AT_A_TIME, to_block
from relray.cluster.nodes import on_node, this_node
from relray.pipeline.chunk import Chunk
from relray.pipeline.sizing import Pool, Pools
from relray.pipeline.stages import Assignment, Decoder, ModelWorker

QUICKEST_STEP, SLOWEST_STEP = 0.1, 0.6  # seconds between the steps of Ray Data's scheduler
STEPS_A_CHUNK = 6


def build_graph(assignment: Assignment, pools: Pools) -> Dataset:
    # A new context warns of its own deprecated fields.
    with warnings.catch_warnings(action="ignore"), DataContext.current(_context(pools)):
        return (
            ray.data.read_datasource(
                Chunks(assignment.ledger),
                override_num_blocks=1,
                num_cpus=0,
                label_selector=on_node(this_node()),
            )
            .map_batches(Decoder, **actors(pools.decoders, assignment, blocks_each=2))
            # The chunks queued at a model worker cover the steps that Ray takes to send another.
            .map_batches(ModelWorker, **actors(pools.models, assignment, blocks_each=3))
        )


def actors(pool: Pool, argument: Any, *, blocks_each: int) -> dict[str, Any]:
    """The options of `map_batches` for a pool whose actors are each made with `argument`."""
    return {
        **ONE_AT_A_TIME,
        "fn_constructor_args": [argument],
        "compute": ActorPoolStrategy(
            min_size=pool.initial if pool.fixed else 1,
            initial_size=pool.initial,
            max_size=pool.most,
            max_tasks_in_flight_per_actor=blocks_each,
        ),
        "num_cpus": pool.needs.get("CPU", 0),
        "num_gpus": pool.needs.get("GPU"),
        "memory": pool.needs.get("memory"),
        "label_selector": pool.label_selector,
    }


def _context(pools: Pools) -> DataContext:
    context = DataContext(
        target_max_block_size=1,  # pass each chunk on at once
        max_errored_blocks=-1,  # only a lost node loses chunks, and the driver sends them again
        execution_no_progress_timeout_s=-1,  # the driver keeps that time, and says why it waits
        max_consecutive_actor_init_deaths=2 * pools.models.initial,  # spot nodes go at any moment
        memory_usage_poll_interval_s=None,
        enable_progress_bars=False,
    )
    # The driver bounds the chunks outstanding. Ray's own bound would let ten through a second.
    context._max_num_blocks_in_streaming_gen_buffer = None
    return context


class Chunks(Datasource):
    """Every chunk that the ledger is given, in order and without end."""

    def __init__(self, ledger: Any) -> None:
        super().__init__()
        self._ledger = ledger

    def estimate_inmemory_data_size(self) -> None:
        return None

    def get_read_tasks(self, *_: Any, **__: Any) -> list[ReadTask]:
        unknown = BlockMetadata(num_rows=None, size_bytes=None, exec_stats=None, input_files=None)
        return [ReadTask(self._read, unknown)]

    def _read(self) -> Iterator[pa.Table]:
        number = 0
        while True:
            for rows in ray.get(self._ledger.chunks_from.remote(number)):
                yield to_block(Chunk(number, rows))
                number += 1


@contextmanager
def running(graph: Dataset) -> Iterator[SimpleQueue[pa.Table | Exception]]:
    """Runs the graph in the background. Gives a queue of its blocks, and of why it stopped.

    Ray Data's public iterators can be neither stopped from outside nor given a time-out.
    """
    arrivals: SimpleQueue[pa.Table | Exception] = SimpleQueue()

    def deliver(block: Future[pa.Table]) -> None:
        if block.exception() is None:  # otherwise its node is lost
            arrivals.put(block.result())

    def collect() -> None:
        try:
            for bundle in bundles:
                for block in bundle.block_refs:
                    block.future().add_done_callback(deliver)
            arrivals.put(EOFError("the ledger's process has died"))
        except Exception as error:
            arrivals.put(error)

    executor = graph._create_executor()
    try:
        with warnings.catch_warnings(action="ignore"):
            bundles = graph._build_bundle_iterator(executor)
        threading.Thread(target=collect, name="collect", daemon=True).start()
        with patch.object(scheduler, "WAIT_FOR_TASK_COMPLETION_TIMEOUT_S", QUICKEST_STEP):
            yield arrivals
    finally:
        executor.shutdown(force=True)


def pace(chunk_seconds: float, workers: int) -> None:
    """Lets a running graph's scheduler step just a few times for each chunk that comes out.

    Each step takes 5 ms of a core, which shows on a small machine.
    """
    step = chunk_seconds / workers / STEPS_A_CHUNK
    scheduler.WAIT_FOR_TASK_COMPLETION_TIMEOUT_S = min(max(step, QUICKEST_STEP), SLOWEST_STEP)
