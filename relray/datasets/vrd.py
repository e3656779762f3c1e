"""The Visual Relationship Detection data set (Lu, Krishna, Bernstein and Fei-Fei 2016)."""

import json
from pathlib import PurePosixPath
from typing import Any

from relray.datasets.scenes import Relationship, Scene, SceneSet, box_array
from relray.storage.folder import Folder

COCO_ALIASES = {
    "airplane": "plane",  # VRD has both, and uses this one more
    "backpack": "bag",
    "bicycle": "bike",
    "cell phone": "phone",
    "couch": "sofa",
    "dining table": "table",
    "fire hydrant": "hydrant",
    "handbag": "bag",
    "potted plant": "plant",
    "sports ball": "ball",
    "teddy bear": "bear",
    "tv": "monitor",
}


def read_vrd(folder: Folder) -> SceneSet:
    """Duplicate rows and objects related to themselves stay, as the published scores count them."""
    classes = json.loads(folder.read("objects.json"))
    predicates = json.loads(folder.read("predicates.json"))
    scenes = []
    for split in ("train", "test"):
        sizes = json.loads(folder.read(f"{split}_image_metadata.json"))
        # By stem, because one photo is a .jpg in the annotations and a .gif everywhere else.
        names = {PurePosixPath(name).stem: name for name in sizes}
        for key, rows in json.loads(folder.read(f"annotations_{split}.json")).items():
            name = names[PurePosixPath(key).stem]
            objects: dict[tuple[int, ...], int] = {}
            relationships = [
                Relationship(
                    _index(row["subject"], objects),
                    predicates[row["predicate"]],
                    _index(row["object"], objects),
                )
                for row in rows
            ]
            scene = Scene(
                name=name,
                size=(sizes[name]["width"], sizes[name]["height"]),
                labels=[classes[category] for category, *_ in objects],
                # VRD gives the first and the last pixel, counted from 1.
                boxes=box_array((x1 - 1, y1 - 1, x2, y2) for _, y1, y2, x1, x2 in objects),
                relationships=relationships,
                split=split,
            )
            scenes.append(scene)
    return SceneSet(scenes=scenes, classes=classes, predicates=predicates, aliases=COCO_ALIASES)


def _index(end: dict[str, Any], objects: dict[tuple[int, ...], int]) -> int:
    """VRD has no object ids: an object is a class and a box."""
    return objects.setdefault((end["category"], *end["bbox"]), len(objects))
