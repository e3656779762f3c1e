"""A linear layer that infers through oneDNN, in full float32."""

import torch
from torch import Tensor, nn


class Linear(nn.Linear):
    """torch's own float32 product goes through MKL, which runs at half speed on AMD's CPUs."""

    def forward(self, x: Tensor) -> Tensor:
        if x.is_cpu and torch.is_inference_mode_enabled() and torch.backends.mkldnn.is_available():
            return torch.ops.mkldnn._linear_pointwise(x, self.weight, self.bias, "none", [], "")
        return super().forward(x)
