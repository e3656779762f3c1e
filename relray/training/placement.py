"""What each training worker asks of the cluster."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from relray.cluster.nodes import Resources, largest_cluster, live_nodes
from relray.errors import RelrayError
from relray.training.options import TrainOptions
from relray.training.progress import say

MAX_THREADS = 16  # for a CPU worker, unless `OMP_NUM_THREADS` says otherwise
Nodes = Sequence[tuple[Resources, int]]  # each type of node, and how many there are of it


@dataclass(frozen=True, kw_only=True)
class Placement:
    workers: int
    on_gpu: bool
    threads: int = 1

    @property
    def resources(self) -> dict[str, float]:
        return {"GPU": 1} if self.on_gpu else {"CPU": self.threads}

    def room(self, nodes: Nodes) -> int:
        """How many such workers these nodes hold."""
        [(name, each)] = self.resources.items()
        return sum(int(node.get(name, 0) // each) * count for node, count in nodes)

    def __str__(self) -> str:
        each = "1 GPU" if self.on_gpu else f"{self.threads} CPU(s)"
        return f"{self.workers} worker(s) with {each} each"


def place(options: TrainOptions) -> Placement:
    """The workers for this cluster. If it can never hold them, that is said at once."""
    now, largest = [(node, 1) for node in live_nodes().values()], largest_cluster()
    placement = choose(options, largest or now)
    if largest and (room := placement.room(largest)) < options.workers:
        raise RelrayError(
            f"Training needs {placement}, but there can only be room for {room}: "
            "change --workers or --device."
        )
    if (room := placement.room(now)) < options.workers:
        say(f"Training needs {placement}, and there is room for {room}. Waiting for more nodes.")
    return placement


def choose(options: TrainOptions, nodes: Nodes) -> Placement:
    """GPUs where there are any, or else as many threads as still let every worker fit."""
    gpus = Placement(workers=options.workers, on_gpu=True)
    if options.device == "cuda" or (options.device == "auto" and gpus.room(nodes)):
        return gpus
    wanted = os.environ.get("OMP_NUM_THREADS", "")
    most = max(1, int(wanted)) if wanted.isdecimal() else MAX_THREADS
    sizes = [Placement(workers=gpus.workers, on_gpu=False, threads=n) for n in range(most, 0, -1)]
    return next((size for size in sizes if size.room(nodes) >= size.workers), sizes[-1])
