"""What the models hand to one another about one image."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class Detections:
    """An image's objects, likeliest first. An object's position here is its `object_id`."""

    classes: Sequence[str]  # the C names that the detector knows
    probabilities: np.ndarray  # [n, C] float32; a row need not sum to 1
    boxes: np.ndarray  # [n, 4] float32, xyxy, in pixels of the upright original
    size: tuple[int, int]  # (width, height) of the upright original

    def __len__(self) -> int:
        return len(self.boxes)

    @property
    def scores(self) -> np.ndarray:
        return self.probabilities.max(axis=1)

    @property
    def labels(self) -> list[str]:
        return [self.classes[index] for index in self.probabilities.argmax(axis=1)]

    def above(self, min_score: float, limit: int | None = None) -> "Detections":
        """The objects that score at least `min_score`, likeliest first, `limit` at most."""
        scores = self.scores
        kept = np.argsort(-scores, kind="stable")[: np.count_nonzero(scores >= min_score)][:limit]
        return Detections(self.classes, self.probabilities[kept], self.boxes[kept], self.size)


@dataclass(frozen=True)
class Observation:
    """What a captioner or an embedder sees of an image."""

    features: Mapping[str, np.ndarray] = field(default_factory=dict)  # encoder -> [tokens, width]
    objects: Detections | None = None  # None when no detector ran
    pixels: np.ndarray | None = None  # [height, width, 3] uint8, for models with their own encoder
