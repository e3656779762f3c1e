"""What people do with objects: V-COCO (Gupta and Malik 2015) and HICO-DET (Chao et al. 2018)."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from relray.datasets.scenes import Relationship, Scene, box_array
from relray.models.boxes import intersection, iou

# A pair often has several verbs (ride, straddle, sit on, hold). It gets the first predicate here
# that one of them stands for. Boxes cannot tell throwing from catching, nor sipping from holding.
PREDICATES = {
    "ride": {"ride", "row", "sail", "race", "ski", "surf", "skateboard", "snowboard", "jump"},
    "lying on": {"lie_on", "lay"},
    "sit on": {"sit_on", "sit"},
    "sit at": {"sit_at", "eat_at"},
    "stand on": {"stand_on"},
    "wear": {"wear"},
    "fly": {"fly"},
    "talk on": {"talk_on", "talk_on_phone"},
    "use": {"type_on", "work_on_computer"},
    "eat": {"eat obj", "eat"},
    "cut": {"cut obj", "cut"},
    "kick": {"kick", "dribble"},
    "hit": {"hit obj", "hit"},
    "play with": {"throw", "catch", "block"},
    "feed": {"feed"},
    "hold": {"hold", "carry", "wield", "swing", "hit instr", "cut instr", "eat instr", "drink"},
    "touch": {"pet", "groom"},
}
# Boxes cannot tell a passenger from a passer-by.
ENCLOSED = {"airplane", "bus", "car", "train", "truck"}
# V-COCO has no verb for wearing these or sitting at them, so its silence says nothing.
UNASKED = {"backpack", "baseball glove", "dining table", "tie"}
ASKED_FROM = 0.25  # V-COCO's smaller people, by their share of the image's height, have no verbs

Verbs = dict[tuple[int, int], set[str]]


def vcoco_scenes(data: dict[str, Any], yolo: Path, held_out: set[int]) -> Iterator[Scene]:
    """With all of COCO's boxes, so that objects which nobody uses are unrelated to everybody."""
    for coco_id, pairs in zip(data["images"], data["annotations"], strict=True):
        file = yolo / f"{coco_id:012}.txt"  # only train2017 has one, so val2017 is left out too
        if coco_id in held_out or not file.exists() or not pairs["actions"]:
            continue
        rows = np.loadtxt(file, ndmin=2)
        labels = [data["objects"][int(index) + 1] for index in rows[:, 0]]
        boxes = np.hstack([rows[:, 1:3] - rows[:, 3:] / 2, rows[:, 1:3] + rows[:, 3:] / 2])
        ends = box_array(pairs["boxes_h"] + pairs["boxes_o"])
        # V-COCO gives pixels but no image size. The size is the one under which its boxes fit.
        sizes = np.tile((ends[0, 2:] - ends[0, :2]) / rows[:, 3:].clip(min=1e-6), 2)
        fits = iou((ends / sizes[:, None])[:, :, None], boxes)  # [size, V-COCO's box, COCO's box]
        fit = fits[fits.max(axis=2).sum(axis=1).argmax()]
        if fit.max(axis=1).min() < 0.9:
            continue
        verbs: Verbs = defaultdict(set)
        people, things = fit.argmax(axis=1).reshape(2, -1).tolist()
        for s, o, action in zip(people, things, pairs["actions"], strict=True):
            name = data["classes"][action]
            verbs[s, o] |= {name if name.startswith(("eat", "cut", "hit")) else name.split()[0]}

        unsure = np.isin(labels, [*UNASKED]) | (boxes[:, 3:] - boxes[:, 1:2] < ASKED_FROM)
        unsure[:, things] &= np.isin(labels, [*UNASKED])[things]  # its user is known
        unsure &= intersection(boxes[:, None], boxes) > 0
        yield _scene(pairs["file_name"], (1, 1), labels, boxes.clip(0, 1), verbs, unsure)


def hico_scenes(data: dict[str, Any]) -> Iterator[Scene]:
    for name, size, pairs in zip(data["filenames"], data["size"], data["annotation"], strict=True):
        if pairs["verb"]:
            yield _hico_scene(name, size, pairs, data)


def _hico_scene(name: str, size: list[int], pairs: dict[str, Any], data: dict[str, Any]) -> Scene:
    objects: list[tuple[str, np.ndarray]] = []

    def index(label: str, box: np.ndarray) -> int:
        """HICO-DET draws an object's box anew for each verb."""
        for position, (known_label, known_box) in enumerate(objects):
            if known_label == label and iou(known_box, box) >= 0.5:
                return position
        objects.append((label, box))
        return len(objects) - 1

    verbs: Verbs = defaultdict(set)
    columns = (box_array(pairs["boxes_h"]), box_array(pairs["boxes_o"]))
    for person, thing, kind, verb in zip(*columns, pairs["object"], pairs["verb"], strict=True):
        pair = index("person", person), index(data["objects"][kind].replace("_", " "), thing)
        verbs[pair] |= {data["verbs"][verb]}
    labels, boxes = [label for label, _ in objects], box_array(box for _, box in objects)
    return _scene(
        name, (size[0], size[1]), labels, boxes, verbs, np.zeros((len(labels),) * 2, bool)
    )


def _scene(
    name: str,
    size: tuple[int, int],
    labels: list[str],
    boxes: np.ndarray,
    verbs: Verbs,
    unsure: np.ndarray,
) -> Scene:
    """A person and a thing are unrelated if they have no verb, unless they are `unsure`."""
    people = np.array(labels) == "person"
    unrelated = people[:, None] & ~people & ~unsure
    relationships = []
    for (s, o), own in verbs.items():
        predicate = next((name for name, means in PREDICATES.items() if own & means), None)
        if labels[o] == "backpack" and "carry" in own:
            predicate = "wear"
        if labels[o] == "tv" and own & {"watch", "look"}:  # elsewhere, boxes do not show a gaze
            predicate = "watch"
        if predicate and labels[o] not in {"person", *ENCLOSED}:
            relationships.append(Relationship(s, predicate, o))
        if predicate or own - {"no_interaction", "look"}:
            unrelated[s, o] = False
    return Scene(
        name=name,
        size=size,
        labels=labels,
        boxes=boxes,
        relationships=relationships,
        unrelated=np.argwhere(unrelated),
    )
