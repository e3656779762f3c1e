"""The first step of every image network, done on its device so that only uint8 travels."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


class Normalise(nn.Module):
    """uint8 [batch, height, width, 3] -> standardised float [batch, 3, height, width]."""

    def __init__(
        self, mean: Sequence[float] = IMAGENET_MEAN, std: Sequence[float] = IMAGENET_STD
    ) -> None:
        super().__init__()
        self.mean = nn.Buffer(255 * torch.tensor(mean).view(1, 3, 1, 1), persistent=False)
        self.std = nn.Buffer(255 * torch.tensor(std).view(1, 3, 1, 1), persistent=False)

    def forward(self, views: Tensor) -> Tensor:
        return (views.permute(0, 3, 1, 2).float() - self.mean) / self.std
