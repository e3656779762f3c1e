"""Cuts the backlog into chunks, and sees to it that each image comes back exactly once."""

import math
import time
from collections import deque
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import ray

from relray.cluster.nodes import live_nodes
from relray.errors import RelrayError
from relray.pipeline.backlog import Backlog
from relray.pipeline.chunk import Chunk
from relray.pipeline.sizing import Pools
from relray.tables.schemas import RESULT

CHUNK_SECONDS = 7.0  # of work: on a CPU, enough images for the captioner to share its steps
CHUNK_IMAGES = 256
CHUNK_BYTES = 128 * 2**20  # of files, and again of pixels
DEATHS_ALLOWED = 1  # for an image alone in its chunk; the first may be chance
NODE_CHECK_SECONDS = 2.0


@dataclass(frozen=True)
class Errand:
    listed: pa.Table
    deaths: int = 0


class Dispatcher:
    def __init__(self, backlog: Backlog, ledger: Any, pools: Pools, least_chunk: int) -> None:
        self._backlog, self._ledger, self._pools = backlog, ledger, pools
        self._least_chunk = least_chunk
        self._images_a_chunk = 2.0  # until one has been timed
        self._next_number = self._received = 0
        self._outstanding: dict[int, Errand] = {}
        self._again: deque[Errand] = deque()
        self._retired: list[int] = []
        self._nodes = live_nodes()
        self._nodes_checked = time.monotonic()

    @property
    def busy(self) -> bool:
        return bool(self._outstanding or self._again)

    @property
    def finished(self) -> bool:
        return self._backlog.complete and not len(self._backlog) and not self.busy

    @property
    def workers(self) -> int:
        return self._pools.models.size_on(list(self._nodes.values()))

    def send(self) -> None:
        """Keeps enough chunks in the graph for the pools to be busy, and to want to grow."""
        if time.monotonic() - self._nodes_checked > NODE_CHECK_SECONDS:
            self._check_nodes()
        workers = self.workers
        window = 5 * workers + 2 * self._pools.decoders.size_on(list(self._nodes.values()))
        if not self._pools.decoders.fixed:  # Ray would start a decoder for most chunks of a burst
            window = min(window, 2 * workers + self._received)
        posted = {}
        while len(self._outstanding) < window and (errand := self._next_errand(workers)):
            posted[self._next_number] = errand.listed.to_pylist()
            self._outstanding[self._next_number] = errand
            self._next_number += 1
        if posted or self._retired:
            ray.get(self._ledger.update.remote(posted, self._retired))
            self._retired = []

    def receive(self, chunk: Chunk) -> tuple[pa.Table, pa.Table] | None:
        """What was listed and what came of it, if this chunk settles any image."""
        if chunk.fatal:
            raise RelrayError(chunk.fatal)
        if chunk.crashed_in:
            self._check_nodes()  # no image is to blame for a lost node
        if (errand := self._outstanding.pop(chunk.number, None)) is None:
            return None
        self._retired.append(chunk.number)
        self._received += 1
        listed, results = errand.listed, chunk.results
        if chunk.crashed_in:
            return self._find_culprit(errand, chunk.crashed_in)
        if results is None or not results["uri"].equals(listed["uri"]):
            raise RelrayError(
                "A worker returned other images than it was sent: "
                "check that every node has the same relray, then run the command again."
            )
        if chunk.precision and results["error_kind"].null_count:
            self._learn_size(chunk, results["error_kind"].null_count)
        return listed, results

    def _next_errand(self, workers: int) -> Errand | None:
        if self._again:
            return self._again.popleft()
        images = self._images_a_chunk
        if self._backlog.complete:  # the last chunks shrink, so that the workers end together
            images = min(images, len(self._backlog) / (4 * workers))
        listed = self._backlog.take(max(self._least_chunk, math.ceil(images)), CHUNK_BYTES)
        return None if listed is None else Errand(listed)

    def _learn_size(self, chunk: Chunk, images: int) -> None:
        # Fetching is left out: a bigger chunk's images are fetched side by side.
        seconds = sum(chunk.seconds.values()) - chunk.seconds["fetch"]
        scale = min(CHUNK_SECONDS / seconds, CHUNK_BYTES / chunk.decoded_bytes)
        self._images_a_chunk = (self._images_a_chunk + min(images * scale, CHUNK_IMAGES)) / 2

    def _find_culprit(self, errand: Errand, stage: str) -> tuple[pa.Table, pa.Table] | None:
        listed = errand.listed
        if len(listed) > 1:
            self._again.extend(Errand(listed[row : row + 1]) for row in range(len(listed)))
        elif errand.deaths < DEATHS_ALLOWED:
            self._again.append(Errand(listed, errand.deaths + 1))
        else:
            message = f"The {stage} died each time it had this image: a crash, or no more memory."
            row = {**listed.to_pylist()[0], "error_kind": "crashed", "error_message": message}
            return listed, pa.Table.from_pylist([row], schema=RESULT)
        return None

    def _check_nodes(self) -> None:
        """After a node is lost, sends everything outstanding again, under new numbers.

        Ray would keep a lost actor's chunks until there is room to restart it, which may be never.
        """
        before, self._nodes = self._nodes, live_nodes()
        self._nodes_checked = time.monotonic()
        if before.keys() - self._nodes.keys():
            time.sleep(1)  # for Ray Data to learn of it too, and send those actors no more
            self._again.extend(self._outstanding.values())
            self._retired.extend(self._outstanding)
            self._outstanding.clear()
