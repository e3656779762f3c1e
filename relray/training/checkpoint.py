"""Everything that training changes, as one safetensors file."""

import json
from collections import defaultdict
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn


def dump(model: nn.Module, optimizer: torch.optim.Optimizer, history: list[Any]) -> bytes:
    tensors = {f"model/{name}": tensor for name, tensor in _changing(model).items()}
    for index, state in optimizer.state_dict()["state"].items():
        tensors |= {f"optimizer/{index}/{name}": tensor for name, tensor in state.items()}
    tensors["history"] = torch.frombuffer(
        bytearray(json.dumps(history), "ascii"), dtype=torch.uint8
    )
    # Copies, because safetensors refuses views of one buffer, which a GPU's LSTM weights are.
    layout: dict[str, Any] = {"memory_format": torch.contiguous_format, "copy": True}
    return safetensors.torch.save({k: v.detach().to("cpu", **layout) for k, v in tensors.items()})


def restore(data: bytes, model: nn.Module, optimizer: torch.optim.Optimizer) -> list[Any]:
    """Put `model` and `optimizer` back as `dump` found them, and return the history."""
    tensors = safetensors.torch.load(data)
    for name, tensor in _changing(model).items():
        tensor.detach().copy_(tensors.pop(f"model/{name}"))
    history = json.loads(tensors.pop("history").numpy().tobytes())
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    state: dict[int, dict[str, Tensor]] = defaultdict(dict)
    for key, tensor in tensors.items():
        _, index, name = key.split("/")
        parameter = parameters[int(index)]
        if tensor.ndim > 1 and tensor.shape == parameter.shape:
            tensor = torch.empty_like(parameter).copy_(tensor)  # fused steps assume one layout
        state[int(index)][name] = tensor
    optimizer.load_state_dict({**optimizer.state_dict(), "state": state})
    return history


def _changing(model: nn.Module) -> dict[str, Tensor]:
    """Frozen weights are left out: the recipe builds them again."""
    trained = {name: p for name, p in model.named_parameters() if p.requires_grad}
    return {**trained, **dict(model.named_buffers())}
