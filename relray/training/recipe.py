"""What the training loop needs to know about one kind of model."""

import hashlib
import json
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

WARM_UP = 0.05  # of all steps


class Recipe(ABC):
    """A model, its data and its loss. It knows nothing of workers, devices or storage.

    The driver makes it, and sends it once to workers that may share no disk with it. Large data
    belongs in numpy arrays, which the workers of a node share, read-only, without a copy.
    """

    settings: dict[str, Any]  # JSON: whatever else decides the result, the data's fingerprint too
    best_by: tuple[str, str] = ("min", "loss")  # the validation figure that picks the kept epoch
    weight_decay: float = 0.01
    max_gradient_norm: float | None = None
    mixed_precision: bool = True
    # Turns rows into what `load` is given, by fetching files. Ray Data runs it ahead of the steps.
    reader: Callable[[np.ndarray], Any] | None = None

    @abstractmethod
    def build(self) -> nn.Module:
        """The model before its first step. Torch is seeded alike on every worker."""

    @abstractmethod
    def examples(self, rng: np.random.Generator) -> np.ndarray:
        """One epoch's rows, in order. Every worker has the same `rng`, so sampling goes here."""

    def load(self, rows: Any) -> Any:
        """This worker's share of a batch, as arrays in any nest of tuples, lists and dicts."""
        return rows

    @abstractmethod
    def loss(self, model: Any, batch: Any) -> tuple[Tensor, int]:
        """The mean loss, and how many terms it is the mean of. With none, it is not used."""

    def validate(self, model: Any) -> dict[str, float]:
        """Figures on held-out data. Without any, the last epoch is the one kept."""
        return {}

    @abstractmethod
    def save(self, model: Any, folder: Path) -> None:
        """Write the model's folder, and leave the model as it is."""

    def optimizer(self, model: Any, learning_rate: float) -> torch.optim.Optimizer:
        trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
        return torch.optim.AdamW(trained, learning_rate, weight_decay=self.weight_decay, fused=True)

    def rate(self, progress: float) -> float:
        """The learning rate's multiplier as `progress` goes from 0 to 1: a ramp, then a cosine."""
        if progress < WARM_UP:
            return progress / WARM_UP
        return (1 + math.cos(math.pi * (progress - WARM_UP) / (1 - WARM_UP))) / 2


def fingerprint(*parts: Any) -> str:
    """A short hash of arrays and JSON values, by which a resumed run knows its data."""
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray) and part.dtype != object:
            digest.update(f"{part.dtype}{part.shape}".encode())
            digest.update(np.ascontiguousarray(part).data)
        else:
            digest.update(json.dumps(part, sort_keys=True, default=_plain).encode())
    return digest.hexdigest()[:16]


def _plain(value: np.ndarray | np.generic) -> Any:
    return value.tolist()
