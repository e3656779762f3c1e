"""What the workers exchange, so that any number of them takes the step that one would take."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor


class PeerLostError(Exception):
    """Another worker stopped answering."""


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def world_size() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def backpropagate(loss: Tensor, count: int, parameters: Sequence[Tensor]) -> tuple[Tensor, int]:
    """Leave in `parameters` the gradient of the whole batch's mean loss; return it and its count.

    `loss` is the mean of this worker's `count` terms. Unlike DistributedDataParallel, this weighs
    workers by their counts, and a worker with nothing to add (count 0) still takes part.
    """
    if world_size() == 1:
        if count:
            loss.backward()
        return loss.detach(), count

    if count:
        (loss * count).backward()
    gradients = [torch.zeros_like(p) if p.grad is None else p.grad for p in parameters]
    used = [p.grad is not None for p in parameters]
    tally = gradients[0].new_tensor([loss.item() * count if count else 0, count, *used])
    flat = _summed(torch.cat([tally, *(gradient.flatten() for gradient in gradients)]))
    tally, *totals = flat.split([len(tally), *(p.numel() for p in parameters)])
    total_loss, count, *used = tally.tolist()
    for parameter, total, was_used in zip(parameters, totals, used, strict=True):
        # A gradient of None and one of zero differ: only the second moves Adam and weight decay.
        if was_used:
            parameter.grad = torch.empty_like(parameter).copy_(total.view_as(parameter)).div_(count)
    return flat.new_tensor(total_loss / max(count, 1)), round(count)


def gather(share: Tensor) -> Tensor:
    """Every worker's rows, in the batch's order. Gradients flow back to the worker of each."""
    return share if world_size() == 1 else _Gather.apply(share)


def wait_for_all(device: torch.device) -> None:
    if world_size() > 1:
        _summed(torch.zeros(1, device=device)).item()


class _Gather(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, share: Tensor) -> Tensor:
        lengths = torch.zeros(world_size(), dtype=torch.long, device=share.device)
        lengths[rank()] = len(share)
        start = int(_summed(lengths)[: rank()].sum())
        context.own = slice(start, start + len(share))
        whole = share.new_zeros(int(lengths.sum()), *share.shape[1:])
        whole[context.own] = share
        return _summed(whole)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return _summed(gradient.clone(memory_format=torch.contiguous_format))[context.own]


def _summed(tensor: Tensor) -> Tensor:
    with talking_to_peers():
        dist.all_reduce(tensor)
    return tensor


@contextmanager
def talking_to_peers() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:  # gloo has no narrower type for a closed connection
        raise PeerLostError(str(error)) from error
