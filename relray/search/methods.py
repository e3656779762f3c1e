"""The ways of comparing a text with an image, and the mix of them that is the default."""

from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from relray.models.folders import is_relray_model
from relray.models.hub import SENTENCE_ENCODER
from relray.search.edges import Edges, Pattern

if TYPE_CHECKING:
    from relray.models.text_encoders import TextEncoder

# `auto` adds these to `joint`. They are in logits, which mean the same whatever the embedder.
CAPTION_WEIGHT = 2.0  # for a cosine of 1 between the query and the caption
EDGE_WEIGHT = 1.0  # for having the edges that the query describes
CAPTION_SCALE = 20.0  # where there are no embeddings, the captions' cosine stands in at this scale


class Encoders:
    """Each method's text encoder, loaded when it is first used from the folder of its stage."""

    def __init__(self, folder_of: Callable[[str], Path]) -> None:
        self.folder_of = folder_of
        self.of = cache(self._load)
        self._sentences = cache(self._load_sentences)  # the heads and `caption` share one

    def _load(self, method: str) -> "TextEncoder":
        from relray.models import text_encoders as models

        if method == "caption":
            return self._sentences(SENTENCE_ENCODER)
        if method == "glove":
            return models.GloveMean(self.folder_of("glove"))
        if method == "rnn":
            return models.RnnState(self.folder_of("text-encoder"))
        if is_relray_model(folder := self.folder_of("embedder")):
            return models.HeadedSentences(folder, self._sentences)
        return models.Transformer.for_queries(folder)

    def _load_sentences(self, stage: str) -> "TextEncoder":
        from relray.models.text_encoders import Transformer

        return Transformer.for_sentences(self.folder_of(stage))

    def weighted(
        self, texts: Sequence[str], method: str, available: Sequence[str]
    ) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """What `method` makes of each text: its vector in each space, and its edges' weight.

        An image scores the sum of its products with the vectors. Those of the first space are of
        unit length, so the score is a cosine, plus what `auto` adds.
        """
        spaces = spaces_of(method, available)
        vectors = {space: self.of(space)(texts) for space in spaces}
        if "caption" in vectors:
            vectors["caption"] *= CAPTION_WEIGHT if "joint" in vectors else CAPTION_SCALE
        scales = np.linalg.norm(vectors[spaces[0]], axis=1).clip(min=1e-6)
        edge_weights = (EDGE_WEIGHT if method == "auto" else 0) / scales
        return {space: v / scales[:, None] for space, v in vectors.items()}, edge_weights


def spaces_of(method: str, available: Sequence[str]) -> list[str]:
    return [m for m in ("joint", "caption") if m in available] if method == "auto" else [method]


def edge_agreement(edges: Edges, patterns: Sequence[Pattern]) -> np.ndarray:
    """[images], from 0 to 1: how surely each has the edges that a sentence describes."""
    total = np.zeros(edges.images, np.float32)
    for pattern in patterns:
        total += edges.best_scores(pattern).clip(min=0) / len(patterns)
    return total
