"""COCO average precision, by pycocotools."""

import io
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from relray.datasets.coco import Instances
from relray.errors import RelrayError
from relray.evaluation.observations import picture_batches
from relray.models.detector import Detector
from relray.models.records import Detections
from relray.models.views import detector_view

FIGURES = ("AP", "AP50", "AP75", "AP_small", "AP_medium", "AP_large")


def score_detector(detector: Detector, instances: Instances) -> dict[str, Any]:
    """What `relray eval detection` reports."""
    labelled = {instances.classes[label] for photo in instances.photos for label in photo.labels}
    unknown = sorted(labelled - set(detector.names))
    if len(unknown) == len(labelled):
        raise RelrayError(
            "The detector knows none of the labelled classes, which are matched by name: "
            "rename them, or fine-tune it with `relray train detector --init`."
        )
    found: list[Detections] = []
    for pictures in picture_batches([photo.uri for photo in instances.photos], detector.side):
        views = [detector_view(picture.image, detector.side) for picture in pictures]
        sizes = [photo.size for photo in instances.photos[len(found) : len(found) + len(views)]]
        found += detector.detect_views(views, sizes)
    figures = average_precision(instances, found)
    return {"photos": len(found), "side": detector.side, **figures, "unknown_classes": unknown}


def average_precision(instances: Instances, detections: Sequence[Detections]) -> dict[str, float]:
    """`FIGURES` in points, less those that no labelled box counts for.

    `detections` has one entry for each photo. An object stands for its likeliest class, which is
    matched by name.
    """
    label_of = {name: label for label, name in enumerate(instances.classes)}
    truths, guesses = [], []
    for image, (photo, found) in enumerate(zip(instances.photos, detections, strict=True)):
        labelled = zip(photo.labels, photo.boxes, photo.crowd, photo.areas, strict=True)
        truths += [
            _annotation(image, label, box, iscrowd=int(crowd), area=float(area))
            for label, box, crowd, area in labelled
        ]
        guesses += [
            _annotation(image, label_of[name], box, score=float(score))
            for name, box, score in zip(found.labels, found.boxes, found.scores, strict=True)
            if name in label_of
        ]
    with redirect_stdout(io.StringIO()):
        scorer = COCOeval(_indexed(instances, truths), _indexed(instances, guesses), "bbox")
        scorer.evaluate()
        scorer.accumulate()
        scorer.summarize()
    scores = zip(FIGURES, scorer.stats, strict=False)
    return {name: 100 * float(value) for name, value in scores if value >= 0}


def _annotation(image: int, label: int, box: np.ndarray, **more: float) -> dict[str, Any]:
    x1, y1, x2, y2 = box.tolist()
    xywh = [x1, y1, x2 - x1, y2 - y1]
    area = xywh[2] * xywh[3]
    return {"image_id": image, "category_id": int(label), "bbox": xywh, "area": area, **more}


def _indexed(instances: Instances, annotations: list[dict[str, Any]]) -> COCO:
    coco = COCO()
    coco.dataset = {
        "images": [{"id": image} for image in range(len(instances.photos))],
        "categories": [{"id": label} for label in range(len(instances.classes))],
        # From 1, because pycocotools takes a match with id 0 for no match.
        "annotations": [{"id": number, **row} for number, row in enumerate(annotations, 1)],
    }
    coco.createIndex()
    return coco
