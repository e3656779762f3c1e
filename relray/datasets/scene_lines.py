"""relray's own format for relationships: JSON Lines, one image a line (docs/relationships.md)."""

import math
from typing import Any

import numpy as np

from relray.datasets.scenes import Relationship, Scene, SceneSet, box_array
from relray.errors import RelrayError
from relray.storage.rows import read_rows

SPLITS = ("train", "val", "test")


def read_scene_lines(uri: str) -> SceneSet:
    scenes = []
    for number, record in enumerate(read_rows(uri, ["image"]), 1):
        try:
            scenes.append(_scene(record))
        except KeyError as error:
            raise RelrayError(f"Record {number} of {uri} lacks the key {error}: add it.") from error
        except (ValueError, TypeError) as error:
            raise RelrayError(f"Correct record {number} of {uri}: {error}.") from error
    return SceneSet.of(scenes)


def _scene(record: dict[str, Any]) -> Scene:
    labels = [_name(entry["label"]) for entry in record["objects"]]
    size = (record["width"], record["height"])
    if not all(0 < side < math.inf for side in size):
        raise ValueError("width and height must be above 0")
    if record.get("split") not in (None, *SPLITS):
        raise ValueError(f"split must be one of {', '.join(SPLITS)}")

    def pair(subject: int, target: int) -> tuple[int, int]:
        if not all(type(end) is int and 0 <= end < len(labels) for end in (subject, target)):
            raise ValueError(f"{subject!r} and {target!r} must be positions in objects, from 0")
        return subject, target

    relationships = []
    for row in record["relationships"]:
        subject, target = pair(row["subject"], row["object"])
        relationships.append(Relationship(subject, _name(row["predicate"]), target))
    unrelated = record.get("unrelated")
    if unrelated is not None:
        unrelated = np.array([pair(s, o) for s, o in unrelated], np.int64).reshape(-1, 2)
    return Scene(
        name=_name(record["image"]),
        size=size,
        labels=labels,
        boxes=box_array(_box(entry["box"]) for entry in record["objects"]),
        relationships=relationships,
        split=record.get("split"),
        unrelated=unrelated,
    )


def _name(value: object) -> str:
    if not isinstance(value, str) or not value.strip():
        raise ValueError(f"{value!r} must be text, and not empty")
    return value.strip()


def _box(box: list[float]) -> list[float]:
    if len(box) != 4 or not all(map(math.isfinite, box)) or box[2] < box[0] or box[3] < box[1]:
        raise ValueError(f"the box {box} must be x1, y1, x2, y2, with x1 <= x2 and y1 <= y2")
    return box
