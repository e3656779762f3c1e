"""What a captioner sees of the detected objects: a fixed number of slots, one class in each."""

from collections.abc import Mapping

import numpy as np

from relray.models.records import Detections

SLOTS = 10
GEOMETRY = 6  # log of the count, root of the total area, and the largest box's cx, cy, w, h

# Class numbers that are no object. BORROWED marks training examples only.
EMPTY, NO_DETECTOR, BORROWED = range(3)
RESERVED_CLASSES = ("<empty>", "<no detector>", "<borrowed>")


def object_slots(
    objects: Detections | None, class_numbers: Mapping[str, int], min_score: float
) -> tuple[np.ndarray, np.ndarray]:
    """Classes [SLOTS] and geometry [SLOTS, GEOMETRY], the class that covers most coming first.

    Scores are left out, so that true boxes and any detector's look alike. Labels that the
    captioner never met are left out too.
    """
    classes = np.full(SLOTS, EMPTY, np.int64)
    geometry = np.zeros((SLOTS, GEOMETRY), np.float32)
    if objects is None or class_numbers.keys().isdisjoint(objects.classes):
        classes[0] = NO_DETECTOR
        return classes, geometry

    objects = objects.above(min_score)
    fractions = (objects.boxes / np.tile(objects.size, 2)).clip(0, 1)
    boxes_by_class: dict[int, list[tuple[float, ...]]] = {}
    for label, (x1, y1, x2, y2) in zip(objects.labels, fractions.tolist(), strict=True):
        if label in class_numbers:
            width, height = max(x2 - x1, 0), max(y2 - y1, 0)
            box = (width * height, (x1 + x2) / 2, (y1 + y2) / 2, width, height)
            boxes_by_class.setdefault(class_numbers[label], []).append(box)

    areas = {number: sum(box[0] for box in boxes) for number, boxes in boxes_by_class.items()}
    for slot, number in enumerate(sorted(areas, key=lambda number: -areas[number])[:SLOTS]):
        boxes = boxes_by_class[number]
        classes[slot] = number
        geometry[slot] = np.log(len(boxes)), min(areas[number], 1) ** 0.5, *max(boxes)[1:]
    return classes, geometry
