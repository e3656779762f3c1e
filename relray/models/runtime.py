"""Where the models run, and how exactly they compute. Neither is a setting of the output."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from relray.errors import RelrayError

PRECISIONS = ("auto", "int8", "bf16", "fp32")


@dataclass(frozen=True)
class Runtime:
    device: str = "cpu"
    precision: str = "auto"
    threads: int = 1

    def __post_init__(self) -> None:
        if self.precision not in PRECISIONS:
            raise RelrayError(f"precision must be one of {', '.join(PRECISIONS)}.")
        if self.precision == "int8" and self.on_gpu:
            raise RelrayError("int8 is for CPUs: on a GPU, choose auto, bf16 or fp32.")

    @property
    def on_gpu(self) -> bool:
        return self.device.startswith("cuda")

    def resolved_precision(self) -> str:
        """`precision`, with `auto` replaced by the fastest that this hardware does natively."""
        if self.precision != "auto":
            return self.precision
        import torch

        if self.on_gpu:
            return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp32"
        # Without VNNI, int8 products saturate at 16 bits: neither right nor fast.
        features = torch.cpu.get_capabilities()
        return "int8" if features.get("avx512_vnni") or features.get("avx_vnni") else "fp32"

    @property
    def in_bf16(self) -> bool:
        """Whether less than fp32 is wanted, and the hardware does bf16 natively."""
        import torch

        native = self.on_gpu or torch.cpu.get_capabilities().get("avx512_bf16", False)
        return bool(native) and self.resolved_precision() != "fp32"

    @contextmanager
    def computing(self) -> Iterator[None]:
        """Inside this, torch modules run without gradients, in bf16 where that is wanted."""
        import torch

        bf16 = self.in_bf16
        with (
            torch.inference_mode(),
            torch.autocast("cuda" if self.on_gpu else "cpu", torch.bfloat16, enabled=bf16),
            torch.backends.cudnn.flags(enabled=True, allow_tf32=bf16),  # fp32 means all its bits
        ):
            yield
