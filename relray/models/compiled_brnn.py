"""The BRNN in bf16 through OpenVINO. In fp32, its products alone take twice as long."""

import hashlib
import inspect
import threading
from functools import cached_property
from typing import TYPE_CHECKING

import torch
from safetensors.torch import save
from torch import Tensor

from relray.models import brnn

if TYPE_CHECKING:
    from relray.models.compiled import Compiled

_ONE_AT_A_TIME = threading.Lock()


class CompiledBrnn:
    """Calls like `network`, on inputs of three axes. It is compiled at its first call."""

    def __init__(self, network: brnn.BRNN) -> None:
        self.network = network

    def __call__(self, x1: Tensor, s: Tensor, x3: Tensor) -> Tensor:
        with _ONE_AT_A_TIME:
            [y] = self._compiled(x1.numpy(), s.numpy(), x3.numpy())
        return torch.from_numpy(y)

    def __reduce__(self) -> tuple[type, tuple[brnn.BRNN]]:
        return type(self), (self.network,)

    @cached_property
    def _compiled(self) -> "Compiled":
        from relray.models.compiled import Compiled, Traceable

        widths = (self.network.dimensions, brnn.SPATIAL, self.network.dimensions)
        recipe = save(self.network.state_dict()) + inspect.getsource(brnn).encode()
        with torch.inference_mode(False):  # in which `Linear` would not be traceable
            examples = tuple(torch.zeros(2, 2, width) for width in widths)
            return Compiled(
                f"brnn-{hashlib.sha256(recipe).hexdigest()[:32]}",
                lambda: Traceable(self.network, examples, [[-1, -1, width] for width in widths]),
                threads=torch.get_num_threads(),
                bf16=True,
            )
