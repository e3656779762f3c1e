"""What a model is asked to score in one image, and the triplets that its scores rank."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from relray.datasets.scenes import Scene, SceneSet
from relray.evaluation.triplet_recall import CUTS, Triplets
from relray.models.records import Detections

READINGS = 3  # of each box, in joint recognition: its likeliest classes


class Candidates(NamedTuple):
    objects: Detections
    classes: np.ndarray  # [objects]: each one's position among the data set's classes
    pairs: np.ndarray  # [pairs of boxes, ways to label the two, 2]: indices into `objects`

    def best(self, scores: np.ndarray, k: int) -> Triplets:
        """The image's best triplets, of `k` for each pair of boxes. `scores` is [pairs * ways, K].

        With several ways to label a pair, this is equation 8: the maximum over Os, r and Oo.
        """
        count, ways, predicates = *self.pairs.shape[:2], scores.shape[1]
        scores = scores.reshape(count, ways * predicates)
        choices = np.argsort(-scores, axis=1, kind="stable")[:, : min(k, max(CUTS))]
        chosen = np.take_along_axis(scores, choices, axis=1)
        order = np.argsort(-chosen, axis=None, kind="stable")[: max(CUTS)]
        pair, place = np.divmod(order, choices.shape[1])
        way, predicate = np.divmod(choices[pair, place], predicates)
        ends = self.pairs[pair, way]
        names = np.stack([self.classes[ends[:, 0]], predicate, self.classes[ends[:, 1]]], axis=1)
        return Triplets(names, self.objects.boxes[ends])


def from_truth(scene: Scene, class_ids: Mapping[str, int], *, all_pairs: bool) -> Candidates:
    """Predicate detection: the boxes and their labels are given."""
    count = len(scene.labels)
    objects = Detections(scene.labels, np.eye(count, dtype=np.float32), scene.boxes, scene.size)
    pairs = _ordered_pairs(count) if all_pairs else scene.pairs
    return Candidates(objects, np.array([class_ids[x] for x in scene.labels]), pairs[:, None])


def from_detections(found: Detections, scene: Scene, data: SceneSet, *, joint: bool) -> Candidates:
    """Phrase and relationship detection, with the objects that the data set has a class for."""
    ids = translate(found, data)
    columns = (ids >= 0).nonzero()[0]
    kept = ids[found.probabilities.argmax(axis=1)] >= 0
    p = found.probabilities[kept][:, columns]
    names = [found.classes[column] for column in columns.tolist()]
    # The photo at hand may be a resized copy of the one that was annotated.
    boxes = found.boxes[kept] * np.tile(np.divide(scene.size, found.size), 2)
    pairs = _ordered_pairs(len(boxes))[:, None]
    if joint:  # each box becomes several objects, each of one class and with that class's score
        readings = min(READINGS, len(columns))
        classes = np.argsort(-p, axis=1, kind="stable")[:, :readings].reshape(-1, 1)
        p = p.repeat(readings, axis=0) * (np.arange(len(columns)) == classes)
        boxes = boxes.repeat(readings, axis=0)
        pairs = pairs * readings + np.array(list(np.ndindex(readings, readings)))
    return Candidates(
        Detections(names, p, boxes, scene.size), ids[columns][p.argmax(axis=1)], pairs
    )


def translate(found: Detections, data: SceneSet) -> np.ndarray:
    """For each of the detector's classes, its position among the data set's, or -1."""
    ids = {name: index for index, name in enumerate(data.classes)}
    return np.array([ids.get(data.aliases.get(name, name), -1) for name in found.classes])


def _ordered_pairs(count: int) -> np.ndarray:
    return np.argwhere(~np.eye(count, dtype=bool))
