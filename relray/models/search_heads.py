"""Two small networks that put images and texts in one space, on top of frozen encoders."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn.functional import gelu, normalize

from relray.models.folders import WEIGHTS, read_config, write_config
from relray.models.records import Detections

KIND = "search"
# An object counts for nothing at the first score and in full at the second. With a ramp and no
# threshold, rounding in the detector cannot make an embedding jump.
DOUBTFUL, CERTAIN = 0.5, 0.9


@dataclass(frozen=True, kw_only=True)
class HeadsConfig:
    image_encoder: str
    sentence_encoder: str
    tokens: int  # the image encoder gives [tokens, image_width]
    image_width: int
    sentence_width: int
    dimensions: int = 256
    hidden: int = 512
    word_width: int = 96
    scale: float = 20.0  # turns a cosine into a logit
    classes: list[str]  # the object labels that the image head knows
    words: list[str]  # those that the text head has vectors of its own for


def object_profiles(objects: Sequence[Detections | None], classes: Sequence[str]) -> np.ndarray:
    """[images, 3 * classes]: whether each class is there, how often, and how large at most."""
    numbers = {label: number for number, label in enumerate(classes)}
    profiles = np.zeros((len(objects), len(classes), 3), np.float32)
    for profile, found in zip(profiles, objects, strict=True):
        if not found:
            continue
        weights = ((found.scores - DOUBTFUL) / (CERTAIN - DOUBTFUL)).clip(0, 1)
        sides = ((found.boxes[:, 2:] - found.boxes[:, :2]) / found.size).clip(0, 1)
        for label, weight, area in zip(found.labels, weights, sides.prod(axis=1), strict=True):
            if label in numbers:
                there, count, size = profile[numbers[label]]
                size = max(size, 2 * weight * area**0.5)
                profile[numbers[label]] = max(there, weight), count + weight, size
    profiles[..., 1] = np.log1p(profiles[..., 1]) / 2
    return profiles.reshape(len(objects), 3 * len(classes))


class ImageHead(nn.Module):
    """Pixels and objects add up in one hidden layer, so either can be learnt without the other."""

    def __init__(self, config: HeadsConfig, dropout: float) -> None:
        super().__init__()
        width, hidden = config.image_width, config.hidden
        self.mean = nn.Buffer(torch.zeros(config.tokens, width))
        self.std = nn.Buffer(torch.ones(config.tokens, width))
        self.cells = nn.Linear(width, hidden)
        self.pixels = nn.Linear(2 * width + hidden, hidden)
        self.objects = nn.Linear(3 * len(config.classes), hidden)
        self.output = nn.Linear(hidden, config.dimensions)
        self.shortcut = nn.Linear(2 * width + hidden, config.dimensions, bias=False)
        self.dropout = nn.Dropout(dropout)

    def forward(self, features: Tensor | None, objects: Tensor) -> Tensor:
        """features [batch, tokens, width] and `object_profiles` -> unit [batch, dimensions]."""
        hidden = self.objects(objects)
        if features is None:
            return normalize(self.output(self.dropout(gelu(hidden))).float())
        whole, cells = self._whole_and_cells(features)
        # A small thing in one cell would be averaged away, unless it is recognised first.
        recognised = gelu(self.cells(cells)).mean(1)
        pixels = self.dropout(torch.cat([whole, cells.mean(1), recognised], 1))
        hidden = self.dropout(gelu(hidden + self.pixels(pixels)))
        return normalize((self.output(hidden) + self.shortcut(pixels)).float())

    def _whole_and_cells(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """The class token and the grid, standardised. Training sees half the grid, at random."""
        cells = torch.arange(min(1, len(self.mean) - 1), len(self.mean))  # VGG16 has one token
        if self.training:
            cells = cells[torch.randperm(len(cells))[: (len(cells) + 1) // 2]]
        whole, grid = ((features[:, i] - self.mean[i]) / self.std[i] for i in (0, cells))
        return whole, grid


class TextHead(nn.Module):
    """The sentence encoder knows rare words. The words' own vectors add what it blurs: colours."""

    def __init__(self, config: HeadsConfig, dropout: float) -> None:
        super().__init__()
        width = config.sentence_width + config.word_width
        self.words = nn.Embedding(1 + len(config.words), config.word_width, padding_idx=0)
        self.words.weight.data.mul_(0.02)
        self.hidden = nn.Linear(width, config.hidden)
        self.output = nn.Linear(config.hidden, config.dimensions)
        self.shortcut = nn.Linear(width, config.dimensions, bias=False)
        self.dropout = nn.Dropout(dropout)
        self.sentence_gain = config.sentence_width**0.5  # unit length -> unit variance

    def forward(self, sentences: Tensor, word_ids: Tensor) -> Tensor:
        """unit [batch, width] and [batch, words] -> unit [batch, dimensions]."""
        text = self.dropout(
            torch.cat([sentences * self.sentence_gain, self.words(word_ids).sum(1)], 1)
        )
        return normalize((self.output(gelu(self.hidden(text))) + self.shortcut(text)).float())


class SearchHeads(nn.Module):
    def __init__(self, config: HeadsConfig) -> None:
        super().__init__()
        self.config = config
        self.image = ImageHead(config, dropout=0.2)
        self.text = TextHead(config, dropout=0.1)

    @classmethod
    def load(cls, folder: Path) -> "SearchHeads":
        heads = cls(HeadsConfig(**read_config(folder, KIND)))
        heads.load_state_dict(load_file(folder / WEIGHTS))
        return heads.eval()

    def save(self, folder: Path) -> None:
        write_config(folder, KIND, asdict(self.config))
        save_file({k: v.half().cpu() for k, v in self.state_dict().items()}, folder / WEIGHTS)
