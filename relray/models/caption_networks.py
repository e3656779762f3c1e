"""The two captioning LSTMs: the paper's, and the default, which also attends to the image.

Each has `encode`, run once an image, `decode`, run on any number of words, and `logits`.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from relray.models import onednn
from relray.models.caption_objects import EMPTY, GEOMETRY

Context = tuple[Tensor, ...]  # what `encode` keeps of each image; the batch is the first axis
State = tuple[Tensor, Tensor]  # the LSTM's h and c, each [1, B, hidden]
HEADS = 4


class Sight(NamedTuple):
    features: Tensor  # [B, tokens, width], from the frozen image encoder
    classes: Tensor  # [B, SLOTS]
    geometry: Tensor  # [B, SLOTS, GEOMETRY]


class Standardize(nn.Module):
    """Gives each feature the mean 0 and about the deviation 1 that it had in training."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, tokens: int, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(tokens, width))
        self.register_buffer("deviation", torch.ones(tokens, width))

    def fit(self, features: Tensor) -> None:
        deviation, self.mean = torch.std_mean(features.float(), dim=0, correction=0)
        # Some features hardly vary in training; they must not explode on other photos.
        self.deviation = deviation.clamp(min=0.1 * float(deviation.mean()) or 1.0)

    def forward(self, features: Tensor) -> Tensor:
        return (features.float() - self.mean) / self.deviation


class FirstStepLstm(nn.Module):
    """The paper's captioner: the image's features are the LSTM's input at the first step only."""

    def __init__(
        self, *, words: int, classes: int, tokens: int, width: int, embedding: int, hidden: int
    ) -> None:
        super().__init__()
        self.standardize = Standardize(tokens, width)
        self.image = nn.Linear(width, embedding)  # b_v = W_hi CNN(I)
        self.words = nn.Embedding(words, embedding)
        self.lstm = nn.LSTM(embedding, hidden, batch_first=True)
        self.logits = nn.Linear(hidden, words)  # y_t = softmax(W_oh h_t + b_o)
        self.dropout = nn.Dropout(0.4)

    def encode(self, sight: Sight) -> Context:
        image = self.image(self.dropout(self.standardize(sight.features)[:, :1]))
        _, (h, c) = self.lstm(image)
        return h[0], c[0]

    def decode(self, words: Tensor, context: Context, state: State | None) -> tuple[Tensor, State]:
        """Words [B, T] -> what `logits` reads [B, T, hidden], and the state after them."""
        state = state or (context[0][None], context[1][None])
        output, after = _run(self.lstm, self.dropout(self.words(words)), state)
        return self.dropout(output), after


class AttentiveLstm(nn.Module):
    """An LSTM that reads a summary of the image at every step, and looks at its parts."""

    def __init__(
        self, *, words: int, classes: int, tokens: int, width: int, embedding: int, hidden: int
    ) -> None:
        super().__init__()
        self.standardize = Standardize(tokens, width)
        self.classes = nn.Embedding(classes, embedding)
        self.geometry = nn.Linear(GEOMETRY, embedding)
        self.object = _perceptron(embedding, embedding, embedding)
        self.summary = _perceptron(2 * width + embedding, 2 * embedding, embedding)
        self.patch_memory = nn.Linear(width, 2 * embedding)  # a key and a value
        self.places = nn.Parameter(torch.zeros(tokens, 2 * embedding))
        self.object_memory = nn.Linear(embedding, 2 * embedding)

        self.words = nn.Embedding(words, embedding)
        self.word_bias = nn.Parameter(torch.zeros(words))
        self.lstm = nn.LSTM(embedding, hidden, batch_first=True)
        self.narrow = nn.Linear(hidden, embedding)
        self.glances = nn.ModuleList(Glance(embedding) for _ in range(2))
        self.norm = nn.LayerNorm(embedding)
        self.feature_dropout = nn.Dropout(0.15)  # one mask for all of an image's tokens
        self.dropout = nn.Dropout(0.1)
        nn.init.normal_(self.words.weight, std=0.5 * embedding**-0.5)
        nn.init.normal_(self.classes.weight, std=0.5)

    def encode(self, sight: Sight) -> Context:
        features = self.standardize(sight.features)
        features = features * self.feature_dropout(torch.ones_like(features[:, :1]))
        present = sight.classes != EMPTY
        objects = self.classes(sight.classes) + self.geometry(sight.geometry)
        objects = (objects + self.object(objects)) * present[..., None]
        pooled_objects = objects.sum(1) / present.sum(1, keepdim=True).clamp(min=1).sqrt()
        whole = torch.cat([features[:, 0], features.mean(1), pooled_objects], dim=1)

        memory = [self.patch_memory(features) + self.places, self.object_memory(objects)]
        by_head = torch.cat(memory, dim=1).unflatten(2, (2, HEADS, -1))
        keys, values = by_head.permute(2, 0, 3, 1, 4).contiguous()  # each [B, HEADS, memories, d]
        absent = nn.functional.pad(~present, (features.shape[1], 0))
        return self.summary(whole)[:, None], keys, values, absent[:, None, None]

    def decode(self, words: Tensor, context: Context, state: State | None) -> tuple[Tensor, State]:
        """Words [B, T] -> what `logits` reads [B, T, embedding], and the state after them."""
        summary, *memory = context
        stream = self.dropout(self.words(words) * self.words.embedding_dim**0.5 + summary)
        output, after = _run(self.lstm, stream, state)
        stream = 0.5 * stream + self.narrow(output)
        for glance in self.glances:
            stream = glance(stream, *memory)
        return self.dropout(self.norm(stream)), after

    def logits(self, stream: Tensor) -> Tensor:
        return onednn.linear(stream, self.words.weight, self.word_bias)


class Glance(nn.Module):
    """Each word attends to the image's patches and objects, and digests what it found."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.query = nn.Sequential(nn.LayerNorm(size), nn.Linear(size, size))
        self.found = nn.Linear(size, size)
        self.digest = nn.Sequential(nn.LayerNorm(size), _perceptron(size, 2 * size, size))

    def forward(self, stream: Tensor, keys: Tensor, values: Tensor, absent: Tensor) -> Tensor:
        # Written out: at these sizes the fused kernel trains three times slower on a CPU.
        queries = self.query(stream).unflatten(2, (HEADS, -1)).transpose(1, 2)
        affinity = (queries @ keys.mT * keys.shape[-1] ** -0.5).masked_fill(absent, -torch.inf)
        stream = stream + self.found((affinity.softmax(-1) @ values).transpose(1, 2).flatten(2))
        return stream + self.digest(stream)


def _run(lstm: nn.LSTM, inputs: Tensor, state: State | None) -> tuple[Tensor, State]:
    if inputs.shape[1] > 1:
        return lstm(inputs, state)
    # One step is written out, because oneDNN would lay the weights out anew for each.
    h, c = state or inputs.new_zeros(2, 1, len(inputs), lstm.hidden_size)
    h, c = torch.lstm_cell(inputs[:, 0], (h[0], c[0]), *lstm.parameters())
    return h[:, None], (h[None], c[None])


def _perceptron(inputs: int, hidden: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.GELU(), nn.Linear(hidden, outputs))


CaptionNetwork = FirstStepLstm | AttentiveLstm
NETWORKS: dict[str, type[CaptionNetwork]] = {"attentive": AttentiveLstm, "paper": FirstStepLstm}
