"""The choices that every `relray train` command shares."""

import math
from dataclasses import dataclass
from typing import Any

from relray.errors import RelrayError

DEVICES = ("auto", "cpu", "cuda")
PRECISIONS = ("auto", "bf16", "fp32")


@dataclass(frozen=True, kw_only=True)
class TrainOptions:
    output: str  # a folder or an S3 prefix, which becomes the model
    epochs: int
    batch_size: int  # of all workers together
    learning_rate: float
    seed: int = 0
    init: str | None = None  # the model to start from
    workers: int = 1
    device: str = "auto"
    precision: str = "auto"
    address: str | None = None

    def __post_init__(self) -> None:
        for name in ("epochs", "batch_size", "learning_rate", "workers"):
            if not 0 < getattr(self, name) < math.inf:
                raise RelrayError(f"{name} must be above 0, not {getattr(self, name)}.")
        if self.seed < 0:
            raise RelrayError(f"seed must be 0 or more, not {self.seed}.")
        for name, choices in (("device", DEVICES), ("precision", PRECISIONS)):
            if getattr(self, name) not in choices:
                raise RelrayError(f"{name} must be one of {', '.join(choices)}.")

    @property
    def settings(self) -> dict[str, Any]:
        """What decides the result. A run may resume with the others changed."""
        names = ("epochs", "batch_size", "learning_rate", "seed", "init")
        return {name: getattr(self, name) for name in names}
