"""Which of the scored pairs become an image's stored edges."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np

from relray.models.boxes import area, gap, intersection, iou
from relray.models.records import Detections
from relray.models.relations import RelationModel

MAX_OBJECTS = 100  # only an image's likeliest objects are paired
MAX_EDGES = 100  # of one image
SAME_BOX = 0.8  # two boxes with this IoU are one object, whatever their labels
NESTED = 0.7  # and so are two of one label, if this share of the smaller lies in the larger
NEARNESS = ("next to", "near", "beside", "by", "adjacent to")  # said only where nothing else is,
REACH = 0.4  # and only across a gap of at most this share of the smaller box's size
# These claim no contact, so boxes can settle them. Their scores are low all the same, because
# several are true at once, and data sets mark few of those that are.
PLACES = (
    *NEARNESS,
    *("behind", "in the front of", "in front of", "on the left of", "on the right of"),
    *("above", "over", "below", "beneath", "under"),
)
SURE = 0.97  # a place is wrong when an object is, so its own threshold is for objects this likely

Edge = dict[str, Any]


def edges(
    model: RelationModel,
    images: Sequence[Detections],
    min_score: float,
    min_place_score: float | None = None,
) -> list[list[Edge]]:
    """For each image, its rows of the relationships table, best first."""
    floors = min_score, min_score if min_place_score is None else min_place_score
    alike = [_alike(image) for image in images]
    pairs = [_pairs(image, same, min(floors)) for image, same in zip(images, alike, strict=True)]
    scores = model.score_pairs(images, pairs)
    graphs = (
        islice(_edges(*parts, model.predicates, floors), MAX_EDGES)
        for parts in zip(images, alike, pairs, scores, strict=True)
    )
    return [sorted(graph, key=lambda edge: -edge["score"]) for graph in graphs]


def _alike(image: Detections) -> np.ndarray:
    """[n, n]: whether two boxes seem to be one object."""
    boxes, labels = image.boxes[:MAX_OBJECTS], np.array(image.labels[:MAX_OBJECTS])
    a, b = boxes[:, None], boxes[None]
    nested = intersection(a, b) > NESTED * np.minimum(area(a), area(b))
    same = (iou(a, b) >= SAME_BOX) | (nested & (labels[:, None] == labels))
    return same | np.eye(len(boxes), dtype=bool)


def _pairs(image: Detections, alike: np.ndarray, min_score: float) -> np.ndarray:
    """An edge scores at most p(s) p(o), so pairs of doubtful objects need not be scored."""
    p = image.scores[:MAX_OBJECTS]
    return np.argwhere(~alike & (p[:, None] * p >= min_score))


def _edges(
    image: Detections,
    alike: np.ndarray,
    pairs: np.ndarray,
    scores: np.ndarray,
    predicates: Sequence[str],
    floors: tuple[float, float],
) -> Iterator[Edge]:
    """Each pair's likeliest predicate, where the scene so far leaves room for it."""
    labels, p, scene = image.labels, image.scores.tolist(), _Scene(image, alike)
    best, likeliest = scores.max(axis=1).astype(float), scores.argmax(axis=1)
    only_near = np.isin(predicates, NEARNESS)[likeliest]
    order = np.lexsort((-best, only_near))
    sure_place = np.isin(predicates, PLACES)[likeliest] & (image.scores[pairs] >= SURE).all(axis=1)
    passes = best >= np.where(sure_place, floors[1], floors[0])
    for pair in order[passes[order]]:
        (s, o), score = pairs[pair].tolist(), float(best[pair])
        if scene.admit(s, o, only_near[pair]):
            yield {
                "subject_id": s,
                "subject_label": labels[s],
                "predicate": predicates[likeliest[pair]],
                "object_id": o,
                "object_label": labels[o],
                "score": score,
                "predicate_score": min(1.0, score / max(p[s] * p[o], 1e-38)),
            }


class _Scene:
    """What the edges taken so far rule out."""

    def __init__(self, image: Detections, alike: np.ndarray) -> None:
        self._alike, self._boxes, self._areas = alike, image.boxes, area(image.boxes)
        self._labels = np.array(image.labels[:MAX_OBJECTS])
        self._taken = np.zeros_like(alike)  # [smaller end, larger end]
        self._placed = np.zeros(len(alike), bool)

    def admit(self, s: int, o: int, only_near: bool) -> bool:
        """Takes the edge, unless an earlier one says the same or rivals it."""
        alike = self._alike
        small, large = sorted((s, o), key=lambda end: (self._areas[end], end))
        if self._taken[small, large] or (only_near and not self._may_be_near(small, large)):
            return False
        self._placed |= alike[small] | (alike[large] & only_near)
        # Two objects get one edge: "cup on table" leaves no need for "table under cup".
        self._taken |= np.outer(alike[s], alike[o]) | np.outer(alike[o], alike[s])
        # And in a crowd, a racket has one holder and a rider one horse: the likeliest.
        self._taken |= np.outer(alike[small], self._labels == self._labels[large])
        return True

    def _may_be_near(self, small: int, large: int) -> bool:
        """A cup that is on a table, or next to one thing, is not next to all that is around it."""
        reach = REACH * self._areas[small] ** 0.5
        return not self._placed[small] and gap(*self._boxes[[small, large]]) <= reach
