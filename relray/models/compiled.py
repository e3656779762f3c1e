"""A torch module as an OpenVINO model for CPUs. Once it is cached, it runs without torch."""

import sys
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from relray.cache import cached_folder

# OpenVINO reports to its maker from a bare import, unless this module cannot be imported.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

import openvino  # noqa: E402


class Traceable(NamedTuple):
    module: Any  # a torch module, in eval mode
    examples: tuple[Any, ...]  # one tensor for each of its inputs
    shapes: Sequence[Sequence[int]]  # their shapes, with -1 where a length varies


class Compiled:
    """Calls like the module, on numpy arrays, from one thread at a time.

    `key` must change whenever the module would. `build` is called only if the cache lacks it.
    """

    def __init__(
        self, key: str, build: Callable[[], Traceable], *, threads: int, bf16: bool = False
    ) -> None:
        release = openvino.__version__.partition("-")[0]
        folder = cached_folder(f"compiled/{release}/{key}", lambda into: _convert(build(), into))
        core = openvino.Core()
        has_bf16 = "BF16" in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        options = {
            "INFERENCE_PRECISION_HINT": "bf16" if bf16 and has_bf16 else "f32",
            "INFERENCE_NUM_THREADS": threads,
            "ENABLE_CPU_PINNING": False,  # or every actor would pin itself to the first core
        }
        model = core.compile_model(folder / "model.xml", "CPU", options)
        self._request = model.create_infer_request()

    def __call__(self, *inputs: np.ndarray) -> tuple[np.ndarray, ...]:
        return self._request.infer(inputs).to_tuple()


def _convert(traceable: Traceable, folder: Path) -> None:
    import torch

    module, examples, shapes = traceable
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):  # tracing's, about shapes
        model = openvino.convert_model(
            module, example_input=examples, input=[openvino.PartialShape(s) for s in shapes]
        )
    openvino.save_model(model, folder / "model.xml", compress_to_fp16=False)
