"""How many model workers and decoders to run, and what each asks of the cluster.

Only one of the two pools asks for CPUs: the models when they run on CPUs, and otherwise the
decoders. Neither can then take what the other needs in order to start, on any number of cores.
"""

import math
from dataclasses import dataclass
from importlib.metadata import version

from relray.cluster import nodes
from relray.cluster.nodes import Resources
from relray.cluster.session import is_private
from relray.errors import RelrayError
from relray.models.runtime import Runtime
from relray.pipeline.options import RunOptions

WORKER_MEMORY = 1.25 * 2**30  # the default models, on a CPU
CPU_WORKERS_PER_DECODER = 2


@dataclass(frozen=True, kw_only=True)
class Pool:
    name: str
    needs: Resources  # of each actor
    initial: int
    most: int | None  # None: as many as the cluster comes to hold
    fixed: bool
    label_selector: dict[str, str] | None = None

    def size_on(self, cluster: list[Resources]) -> int:
        """How many actors the pool can have on these nodes; never less than one."""
        fitting = sum(room(node, self.needs) for node in cluster) if self.needs else self.initial
        return max(1, min(fitting, self.most or fitting))


@dataclass(frozen=True, kw_only=True)
class Pools:
    models: Pool
    decoders: Pool
    runtime: Runtime


def size_pools(options: RunOptions, images: int | None) -> Pools:
    """Pools for the cluster that Ray is connected to. `images`: how many there are, if known."""
    live, largest = list(nodes.live_nodes().values()), nodes.largest_cluster()
    device = _device(options.device, live + [node for node, _ in largest or ()])
    on_gpu = device == "cuda"
    needs = {"GPU": options.gpu_share} if on_gpu else {"CPU": 1.0}
    if not on_gpu and not options.workers:
        # A small machine still gets its one worker.
        needs["memory"] = min(WORKER_MEMORY, max(node["memory"] for node in live))
    _refuse_impossible("model worker", options.workers or 1, needs, largest)
    fitting = max(1, sum(room(node, needs) for node in live))
    workers = options.workers or min(fitting, images or fitting)
    fixed = bool(options.workers) or is_private()
    models = Pool(
        name="model worker",
        needs=needs,
        initial=workers,
        most=workers if fixed else images,
        fixed=fixed,
    )

    cores = int(sum(node.get("CPU", 0) for node in live))
    if on_gpu:
        _refuse_impossible("decoder", options.decoders or 1, {"CPU": 1.0}, largest)
        initial = max(1, min(cores, 2 * workers))
    else:
        initial = math.ceil(workers / CPU_WORKERS_PER_DECODER)
    fixed = bool(options.decoders) or (fixed and not on_gpu)
    head_id, head = nodes.head_node()
    decoders = Pool(
        name="decoder",
        needs={"CPU": 1.0} if on_gpu else {},
        initial=options.decoders or initial,
        most=(options.decoders or initial) if fixed else None,
        fixed=fixed,
        # A head that runs no model is there to coordinate.
        label_selector=None if room(head, needs) else nodes.off_node(head_id),
    )
    # One thread a worker is fastest, until memory leaves cores without a worker.
    threads = cores // fitting if is_private() and not on_gpu and not options.workers else 1
    return Pools(
        models=models, decoders=decoders, runtime=Runtime(device, options.precision, threads)
    )


def room(node: Resources, needs: Resources) -> int:
    """How many actors with these needs fit on a node. None of them can straddle two GPUs."""
    node = {"memory": math.inf, **node}  # an autoscaler need not know it before a node starts
    fits = [
        node.get(name, 0) * int(1 / amount) if name == "GPU" else node.get(name, 0) / amount
        for name, amount in needs.items()
    ]
    return int(min(fits))


def describe(resources: Resources) -> str:
    return " and ".join(
        f"{amount / 2**30:.3g} GiB" if name == "memory" else f"{amount:g} {name}"
        for name, amount in resources.items()
    )


def _device(wanted: str, possible_nodes: list[Resources]) -> str:
    if wanted != "auto":
        return wanted
    if is_private() and version("torch").endswith("+cpu"):
        return "cpu"
    return "cuda" if any(node.get("GPU") for node in possible_nodes) else "cpu"


def _refuse_impossible(
    actor: str, count: int, needs: Resources, largest: list[tuple[Resources, int]] | None
) -> None:
    if largest is None:
        return
    most = sum(room(node, needs) * copies for node, copies in largest)
    if count > most:
        total = {n: sum(node.get(n, 0) * copies for node, copies in largest) for n in needs}
        asked = {name: count * amount for name, amount in needs.items()}
        raise RelrayError(
            f"{count} {actor}(s) x {describe(needs)} = {describe(asked)}, but Ray can have "
            f"{describe(total)} at most, which is room for {most}: "
            "change --device, --workers, --gpu-share or --decoders."
        )
