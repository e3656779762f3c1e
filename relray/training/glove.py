"""GloVe (Pennington, Socher and Manning 2014): w_i . w~_j + b_i + b~_j should be log X_ij."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from relray.models.word_vectors import WordVectors
from relray.training.cooccurrence import Cooccurrences
from relray.training.recipe import Recipe, fingerprint

X_MAX = 100  # the weight of a count rises as (X / X_MAX) ** ALPHA, up to 1
ALPHA = 0.75


class Glove(nn.Module):
    def __init__(self, words: int, dimensions: int) -> None:
        super().__init__()
        self.word, self.context = (nn.Embedding(words, dimensions) for _ in range(2))
        self.word_bias, self.context_bias = (nn.Embedding(words, 1) for _ in range(2))
        for parameter in self.parameters():
            nn.init.uniform_(parameter, -0.5 / dimensions, 0.5 / dimensions)

    def forward(self, i: Tensor, j: Tensor) -> Tensor:
        biases = self.word_bias(i) + self.context_bias(j)
        return (self.word(i) * self.context(j)).sum(dim=-1) + biases[:, 0]


class GloveRecipe(Recipe):
    """With `start`, its words begin from its vectors, and those not in the corpus keep them."""

    mixed_precision = False

    def __init__(self, corpus: Cooccurrences, dimensions: int, start: WordVectors | None) -> None:
        self.corpus = corpus
        self.start = start or WordVectors([], np.zeros((0, dimensions)))
        # The counts themselves are left out: their last digits depend on the order of the sums.
        data = fingerprint(corpus.words, corpus.pairs, round(corpus.counts.sum(dtype=float)))
        self.settings = {"dimensions": self.start.dimensions, "data": data}

    def build(self) -> Glove:
        model = Glove(len(self.corpus.words), self.start.dimensions)
        for row, word in enumerate(self.corpus.words):
            if word in self.start.index:
                vector = torch.tensor(self.start.vectors[self.start.index[word]])
                model.word.weight.data[row] = model.context.weight.data[row] = vector
        return model

    def examples(self, rng: np.random.Generator) -> np.ndarray:
        return rng.permutation(len(self.corpus.counts))

    def load(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.corpus.pairs[rows], self.corpus.counts[rows]

    def loss(self, model: Glove, batch: tuple[Tensor, Tensor]) -> tuple[Tensor, int]:
        pairs, X = batch
        weight = (X / X_MAX).clamp(max=1) ** ALPHA
        return (weight * (model(*pairs.T) - X.log()) ** 2).mean(), len(X)

    def optimizer(self, model: Glove, learning_rate: float) -> torch.optim.Optimizer:
        # GloVe starts AdaGrad's sums at 1 for a summed loss. Ours is a mean of thousands of terms.
        on_cpu = model.word.weight.is_cpu
        return torch.optim.Adagrad(
            model.parameters(), learning_rate, initial_accumulator_value=1e-8, fused=on_cpu
        )

    def rate(self, progress: float) -> float:
        return 1.0  # AdaGrad slows down by itself

    def save(self, model: Glove, folder: Path) -> None:
        sums = (model.word.weight + model.context.weight).numpy(force=True)
        trained = WordVectors.centred(self.corpus.words, sums)
        rest = [row for row, word in enumerate(self.start.words) if word not in trained.index]
        WordVectors(
            trained.words + [self.start.words[row] for row in rest],
            np.concatenate([trained.vectors, self.start.vectors[rest]]),
        ).save(folder)
