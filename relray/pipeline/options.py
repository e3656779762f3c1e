"""How one run goes about its work. Unlike `Settings`, these may differ from run to run."""

from collections.abc import Sequence
from dataclasses import dataclass

from relray.errors import RelrayError
from relray.models.runtime import Runtime

DEVICES = ("auto", "cpu", "cuda")


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """`relray run --help` describes each."""

    # Which images
    include: Sequence[str] = ()
    exclude: Sequence[str] = ()
    limit: int | None = None
    retry_failed: bool = False
    dry_run: bool = False
    prune: bool = False
    yes: bool = False
    max_failed_share: float = 0.05

    # On what
    device: str = "auto"
    precision: str = "auto"
    models: str | None = None
    address: str | None = None
    workers: int | None = None
    gpu_share: float = 1.0
    batch_size: int | None = None
    decoders: int | None = None
    wait: float = 1800

    def __post_init__(self) -> None:
        if self.device not in DEVICES:
            raise RelrayError(f"device must be one of {', '.join(DEVICES)}, not {self.device!r}.")
        Runtime(self.device, self.precision)  # refuses a precision that this device lacks
        for name in ("limit", "workers", "batch_size", "decoders", "wait"):
            if (value := getattr(self, name)) is not None and not value >= 1:
                raise RelrayError(f"{name} must be at least 1, not {value}.")
        if not 0 <= self.max_failed_share <= 1:
            raise RelrayError(f"max_failed_share must be from 0 to 1, not {self.max_failed_share}.")
        if not 0.01 <= self.gpu_share <= 1:
            raise RelrayError(f"gpu_share must be from 0.01 to 1, not {self.gpu_share}.")
        if self.prune and (self.limit or self.include or self.exclude):
            raise RelrayError(
                "--prune needs the whole listing: leave out --limit, --include and --exclude."
            )
