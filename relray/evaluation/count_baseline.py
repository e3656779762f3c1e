"""The baseline that a relationship model must beat: no pixels, no geometry, only counts."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from relray.datasets.scenes import Scene
from relray.models.records import Detections

PSEUDO_COUNTS = 5


class CountBaseline:
    """How often training joins two classes by each predicate, smoothed by P(p|s) P(p|o) / P(p)."""

    def __init__(self, training: Sequence[Scene], predicates: Sequence[str]) -> None:
        self.predicates = list(predicates)
        column = {name: index for index, name in enumerate(predicates)}
        # By (subject, object), where None stands for any class.
        self._counts: dict[tuple[str | None, str | None], np.ndarray] = defaultdict(
            lambda: np.zeros(len(predicates))
        )
        for scene in training:
            for s, name, o in scene.triples:
                if name in column:
                    for key in ((s, o), (s, None), (None, o), (None, None)):
                        self._counts[key][column[name]] += 1
        self._distributions: dict[tuple[str, str], np.ndarray] = {}

    def score_pairs(
        self, images: Sequence[Detections], pairs: Sequence[np.ndarray]
    ) -> list[np.ndarray]:
        """As `RelationModel.score_pairs`."""
        scores = []
        for image, own in zip(images, pairs, strict=True):
            labels = image.labels
            rows = [self._distribution(labels[s], labels[o]) for s, o in own.tolist()]
            p = np.array(rows).reshape(len(own), len(self.predicates))
            scores.append(p * image.scores[own].prod(axis=1, keepdims=True))
        return scores

    def _distribution(self, s: str, o: str) -> np.ndarray:
        if (s, o) not in self._distributions:
            # One more count in each, so that what a class never had stays possible.
            prior = self._counts[None, None] + 1
            prior /= prior.sum()
            given_s, given_o = self._counts[s, None] + prior, self._counts[None, o] + prior
            spread = given_s * given_o / prior
            counts = self._counts.get((s, o), 0) + PSEUDO_COUNTS * spread / spread.sum()
            self._distributions[s, o] = counts / counts.sum()
        return self._distributions[s, o]
