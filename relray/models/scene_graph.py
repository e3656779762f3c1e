"""Which of the scored pairs become an image's stored edges."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from relray.models.boxes import area, intersection, iou
from relray.models.records import Detections
from relray.models.relations import RelationModel

MAX_OBJECTS = 100  # only an image's likeliest objects are paired
MAX_EDGES = 100  # of one image
SAME_BOX = 0.8  # two boxes with this IoU are one object, whatever their labels
NESTED = 0.7  # and so are two of one label, if this share of the smaller lies in the larger
NEARNESS = ("next to", "near", "beside", "by", "adjacent to")  # said only where nothing else is

Edge = dict[str, Any]


def edges(model: RelationModel, images: Sequence[Detections], min_score: float) -> list[list[Edge]]:
    """For each image, its rows of the relationships table, best first."""
    alike = [_alike(image) for image in images]
    pairs = [_pairs(image, same, min_score) for image, same in zip(images, alike, strict=True)]
    scores = model.score_pairs(images, pairs)
    return [
        sorted(_distinct(*parts, model.predicates, min_score), key=lambda edge: -edge["score"])
        for parts in zip(images, alike, pairs, scores, strict=True)
    ]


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


def _distinct(
    image: Detections,
    alike: np.ndarray,
    pairs: np.ndarray,
    scores: np.ndarray,
    predicates: Sequence[str],
    min_score: float,
) -> Iterator[Edge]:
    """Each pair's likeliest predicate, unless a better edge already says the same or rivals it."""
    labels, p, areas = image.labels, image.scores, area(image.boxes)
    names = np.array(labels[:MAX_OBJECTS])
    best = scores.max(axis=1).astype(float)
    only_near = np.isin(predicates, NEARNESS)[scores.argmax(axis=1)]
    order = np.lexsort((-best, only_near))
    taken, count = np.zeros_like(alike), 0  # [smaller end, larger end]
    placed = np.zeros(len(alike), bool)
    for pair in order[best[order] >= min_score]:
        s, o = pairs[pair].tolist()
        small, large = sorted((s, o), key=lambda end: (areas[end], end))
        if taken[small, large] or (only_near[pair] and placed[small]):
            continue
        # A cup that is on a table, or next to one thing, need not be next to all that is around it.
        placed |= alike[small] | (alike[large] & only_near[pair])
        # Two objects get one edge: "cup on table" leaves no need for "table under cup".
        taken |= np.outer(alike[s], alike[o]) | np.outer(alike[o], alike[s])
        # And in a crowd, a racket has one holder and a rider one horse: the likeliest.
        taken |= np.outer(alike[small], names == labels[large])
        yield {
            "subject_id": s,
            "subject_label": labels[s],
            "predicate": predicates[scores[pair].argmax()],
            "object_id": o,
            "object_label": labels[o],
            "score": float(best[pair]),
            "predicate_score": min(1.0, float(best[pair]) / max(float(p[s]) * float(p[o]), 1e-38)),
        }
        if (count := count + 1) == MAX_EDGES:
            return
