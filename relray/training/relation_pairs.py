"""Scenes, flattened into the arrays that the BRNN's batches are drawn from."""

import re
from collections.abc import Sequence

import numpy as np

from relray.datasets.scenes import Scene
from relray.models.boxes import xyxy_to_normalised_cxcywh

MAX_UNRELATED = 256  # pairs kept of each image: they grow with the square of its objects
_SIDE = re.compile(r"left|right", re.IGNORECASE)


class LabelledPairs:
    """A row is (subject, object, target, flipped). The target K means "no relation"."""

    def __init__(
        self, scenes: Sequence[Scene], classes: Sequence[str], predicates: Sequence[str]
    ) -> None:
        class_ids = {name: index for index, name in enumerate(classes)}
        targets = {name: index for index, name in enumerate(predicates)}
        self.classes = np.array([class_ids[x] for scene in scenes for x in scene.labels], np.int64)
        self.boxes = np.concatenate([xyxy_to_normalised_cxcywh(s.boxes, s.size) for s in scenes])

        rng = np.random.default_rng(0)
        related, unrelated, start = [], [], 0
        for scene in scenes:
            related += [
                (start + s, start + o, targets[name])
                for s, name, o in scene.relationships
                if s != o and name in targets
            ]
            unrelated.append(start + rng.permutation(scene.unrelated_pairs())[:MAX_UNRELATED])
            start += len(scene.labels)
        self.related = np.array(related, np.int64).reshape(-1, 3)
        self.unrelated = np.concatenate(unrelated)
        # What each target becomes in a mirror, or -1 if there is no such predicate.
        self.mirrored = np.array([*(targets.get(_mirror(p), -1) for p in predicates), len(targets)])

    def sample(self, rng: np.random.Generator, unrelated_ratio: float, flip: float) -> np.ndarray:
        """Every related pair and a fresh draw of unrelated ones, shuffled, a share mirrored."""
        count = min(round(unrelated_ratio * len(self.related)), len(self.unrelated))
        drawn = rng.choice(self.unrelated, count, replace=False)
        none = np.full(count, len(self.mirrored) - 1)
        rows = rng.permutation(np.concatenate([self.related, np.column_stack([drawn, none])]))
        flipped = (rng.random(len(rows)) < flip) & (self.mirrored[rows[:, 2]] >= 0)
        rows[flipped, 2] = self.mirrored[rows[flipped, 2]]
        return np.column_stack([rows, flipped])

    def batch(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Classes [B, 2], normalised boxes [B, 2, 4] and targets [B]."""
        boxes = self.boxes[rows[:, :2]]
        flipped = rows[:, 3] == 1
        boxes[flipped, :, 0] = 1 - boxes[flipped, :, 0]
        return self.classes[rows[:, :2]], boxes, rows[:, 2]


def _mirror(predicate: str) -> str:
    return _SIDE.sub(lambda side: "right" if side[0].lower() == "left" else "left", predicate)
