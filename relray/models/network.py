"""Runs an image network the fastest way that the runtime allows.

Whatever the way, a network takes uint8 views [height, width, 3] and gives each its float32 outputs.
"""

import hashlib
import inspect
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from relray.models import idle_units, int8
from relray.models.folders import SHIPPED_FOLDER, fingerprint
from relray.models.runtime import Runtime
from relray.models.views import SQUARE_SIDE

Outputs = tuple[np.ndarray, ...]
Network = Callable[[Sequence[np.ndarray]], list[Outputs]]


def ranges_file(folder: Path) -> Path:
    """Where the int8 ranges and idle units of exactly these weights are, if relray ships any."""
    return SHIPPED_FOLDER / "int8" / f"{fingerprint(folder)}.safetensors"


def frozen(module: nn.Module) -> nn.Module:
    return module.eval().requires_grad_(False)


def load_network(
    architecture: type[nn.Module], folder: Path, runtime: Runtime, *, square: bool = False
) -> Network:
    """`architecture(folder)`, ready to run. With `square`, every view is a square view."""
    precision = runtime.resolved_precision()
    if runtime.on_gpu or precision == "fp32":
        return TorchNetwork(architecture(folder), runtime)

    from relray.models.compiled import Compiled, Traceable

    ranges = ranges_file(folder)
    quantised = precision == "int8" and ranges.exists()

    def build() -> Traceable:
        module = frozen(architecture(folder))
        if quantised:
            measured = load_file(ranges)
            idle_units.prune(module, measured)
            int8.quantise(module, measured)
        example = torch.zeros(1, SQUARE_SIDE, SQUARE_SIDE, 3, dtype=torch.uint8)
        return Traceable(module, (example,), [example.shape if square else [1, -1, -1, 3]])

    recipe = [inspect.getfile(architecture), idle_units.__file__, int8.__file__]
    recipe += [str(ranges)] * quantised
    digest = hashlib.sha256(b"".join(Path(file).read_bytes() for file in recipe)).hexdigest()
    key = f"{fingerprint(folder)}-{digest[:16]}"
    compiled = Compiled(key, build, threads=runtime.threads, bf16=True)

    def run(views: Sequence[np.ndarray]) -> list[Outputs]:
        """One at a time, to stay in the CPU's cache, and by shape, as each change takes 10 ms."""
        order = sorted(range(len(views)), key=lambda index: views[index].shape)
        results = {index: compiled(views[index][None]) for index in order}
        return [tuple(x[0] for x in results[index]) for index in range(len(views))]

    return run


class TorchNetwork:
    """On a CPU, the fp32 reference. On a GPU, views of one shape run as one batch."""

    def __init__(self, module: nn.Module, runtime: Runtime) -> None:
        self.module = frozen(module).to(runtime.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.runtime = runtime
        self.uploads = torch.cuda.Stream(runtime.device) if runtime.on_gpu else None

    def __call__(self, views: Sequence[np.ndarray]) -> list[Outputs]:
        batches = defaultdict(list)
        for index, view in enumerate(views):
            batches[view.shape if self.runtime.on_gpu else index].append(index)
        # Queue all the work before reading any result, as reading waits for the GPU.
        with self.runtime.computing():
            queued = [self.module(self._upload([views[i] for i in b])) for b in batches.values()]
        results: dict[int, Outputs] = {}
        for batch, outputs in zip(batches.values(), queued, strict=True):
            arrays = [output.float().cpu().numpy() for output in outputs]
            results.update(zip(batch, zip(*arrays, strict=True), strict=True))
        return [results[index] for index in range(len(views))]

    def _upload(self, views: list[np.ndarray]) -> Tensor:
        shape = (len(views), *views[0].shape)
        batch = torch.empty(shape, dtype=torch.uint8, pin_memory=self.runtime.on_gpu)
        np.stack(views, out=batch.numpy())
        if self.uploads is None:
            return batch
        # On its own stream, the copy overlaps the work on the batch before.
        with torch.cuda.stream(self.uploads):
            batch = batch.to(self.runtime.device, non_blocking=True)
        computing = torch.cuda.current_stream(self.runtime.device)
        computing.wait_stream(self.uploads)
        batch.record_stream(computing)
        return batch
