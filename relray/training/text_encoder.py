"""Trains the RNN text encoder to give the captions of one image the same last state."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from relray.datasets.captions import CaptionedImage, in_split
from relray.errors import RelrayError
from relray.evaluation.ranks import rank_figures, true_ranks
from relray.models.folders import locate
from relray.models.text_rnn import KIND, TextRnn, TextRnnConfig
from relray.models.word_ids import WordIds, commonest_words
from relray.training.contrastive import contrastive_loss
from relray.training.recipe import Recipe, fingerprint

VOCABULARY = 6500
TRAINED_WORDS = 18  # of a caption. Few are longer, and a batch costs as much as its longest.
WORD_DROPOUT = 0.1
LONE_WEIGHT = 0.2  # a caption with no sibling is paired with itself, which teaches less
SCALE = 15.0


class TextEncoderRecipe(Recipe):
    best_by = ("min", "mean_rank")
    max_gradient_norm = 1.0
    mixed_precision = False

    def __init__(self, images: Sequence[CaptionedImage], init: str | None = None) -> None:
        train = in_split(images, "train")
        captions = [caption for image in train for caption in image.captions]
        self.start = TextRnn.load(locate(init, KIND)) if init else None
        words = self.start.config.words if self.start else commonest_words(captions, VOCABULARY)
        if len(train) < 2 or not words:
            raise RelrayError("There are too few training captions to learn from: add more.")
        self.config = TextRnnConfig(words=words)
        to_ids = WordIds(words)
        self.ids = to_ids(captions)[:, :TRAINED_WORDS]
        self.counts = np.array([len(image.captions) for image in train])
        # Validation finds each image's first caption from its second.
        pairs = [image.captions[:2] for image in in_split(images, "val") if len(image.captions) > 1]
        self.held_out = [to_ids(side) for side in zip(*pairs, strict=True)]
        self.settings = {"data": fingerprint(words, self.ids, self.counts, *self.held_out)}

    def build(self) -> TextRnn:
        return self.start or TextRnn(self.config)

    def examples(self, rng: np.random.Generator) -> np.ndarray:
        """Rows of (image, caption, another of its captions), as many as there are images."""
        weights = np.where(self.counts > 1, self.counts, LONE_WEIGHT)
        images = rng.choice(len(weights), len(weights), p=weights / weights.sum())
        counts, firsts = self.counts[images], (self.counts.cumsum() - self.counts)[images]
        one = rng.integers(counts)
        other = (one + rng.integers(1, counts.clip(min=2))) % counts
        return np.stack([images, firsts + one, firsts + other], axis=1)

    def load(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return rows[:, 0], self.ids[rows[:, 1:].T.ravel()]

    def loss(self, model: TextRnn, batch: tuple[Tensor, Tensor]) -> tuple[Tensor, int]:
        images, ids = batch
        ids = ids * (torch.rand(ids.shape, device=ids.device) > WORD_DROPOUT)
        closed_up = ids.gather(1, (ids == 0).argsort(dim=1, stable=True))
        left, right = model(closed_up).chunk(2)
        return contrastive_loss(left, right, images, scale=SCALE)

    def validate(self, model: TextRnn) -> dict[str, float]:
        if not self.held_out:
            return {}
        device = model.words.weight.device
        firsts, seconds = (model(torch.tensor(ids, device=device)) for ids in self.held_out)
        return rank_figures(true_ranks((seconds @ firsts.T).cpu().numpy(), np.arange(len(firsts))))

    def save(self, model: TextRnn, folder: Path) -> None:
        model.save(folder)
