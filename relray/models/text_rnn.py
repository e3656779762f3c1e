"""The paper's second text encoder: a sentence is the last hidden state of a recurrent network."""

from dataclasses import asdict, dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn.functional import normalize

from relray.models.folders import WEIGHTS, read_config, write_config

KIND = "text-encoder"


@dataclass(frozen=True, kw_only=True)
class TextRnnConfig:
    word_width: int = 128
    hidden: int = 100
    words: list[str]


class TextRnn(nn.Module):
    def __init__(self, config: TextRnnConfig) -> None:
        super().__init__()
        self.config = config
        self.words = nn.Embedding(1 + len(config.words), config.word_width, padding_idx=0)
        self.words.weight.data.mul_(0.1)
        self.rnn = nn.GRU(config.word_width, config.hidden, batch_first=True)

    def forward(self, word_ids: Tensor) -> Tensor:
        """[batch, words], padded with 0 -> unit [batch, hidden]: the state after the last word."""
        states, _ = self.rnn(self.words(word_ids))
        last = ((word_ids > 0).sum(1) - 1).clamp(min=0)
        return normalize(torch.take_along_dim(states, last[:, None, None], 1)[:, 0].float())

    @classmethod
    def load(cls, folder: Path) -> "TextRnn":
        network = cls(TextRnnConfig(**read_config(folder, KIND)))
        network.load_state_dict(load_file(folder / WEIGHTS))
        return network.eval()

    def save(self, folder: Path) -> None:
        write_config(folder, KIND, asdict(self.config))
        save_file({k: v.half().cpu() for k, v in self.state_dict().items()}, folder / WEIGHTS)
