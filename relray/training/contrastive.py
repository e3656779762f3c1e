"""The loss that teaches two encoders to pick each other's partner out of a batch."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from relray.training.ranks import gather


def contrastive_loss(
    left: Tensor, right: Tensor, images: Tensor, *, scale: float, kinds: Tensor | None = None
) -> tuple[Tensor, int]:
    """InfoNCE both ways, over the batches of all the workers. Row i of each side is a pair.

    Two pairs that come from one of `images` are no rivals, nor are two of different `kinds`.
    """
    left, right, images = gather(left), gather(right), gather(images)
    ignored = images[:, None] == images
    if kinds is not None:
        kinds = gather(kinds)
        ignored |= kinds[:, None] != kinds
    logits = (scale * left @ right.T).float().masked_fill(ignored.fill_diagonal_(False), -1e4)
    partners = torch.arange(len(logits), device=logits.device)
    return (cross_entropy(logits, partners) + cross_entropy(logits.T, partners)) / 2, len(logits)
