"""Muon for a network's hidden matrices and AdamW for the rest, as one optimiser."""

from typing import Any

import torch
from torch import nn


class MuonWithAdamW(torch.optim.Optimizer):
    """Muon's steps are scaled to AdamW's size, so one learning rate serves both."""

    def __init__(self, model: nn.Module, rate: float, weight_decay: float) -> None:
        excluded = {layer.weight for layer in model.modules() if isinstance(layer, nn.Embedding)}
        matrices = [p for p in model.parameters() if p.ndim == 2 and p not in excluded]
        others = [p for p in model.parameters() if p.ndim != 2 or p in excluded]
        self.parts = (
            torch.optim.Muon(matrices, rate, weight_decay, adjust_lr_fn="match_rms_adamw"),
            torch.optim.AdamW(others, rate, weight_decay=weight_decay, fused=True),
        )
        super().__init__([part.param_groups[0] for part in self.parts], {})

    def step(self, closure: Any = None) -> Any:
        for part, group in zip(self.parts, self.param_groups, strict=True):
            part.param_groups, part.state = [group], self.state  # a checkpoint replaces both
            part.step()
