"""Photos with labelled boxes, from a file in the form of COCO's `instances_*.json`."""

import json
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from relray.errors import RelrayError
from relray.storage.rows import local_copy
from relray.storage.uris import absolute


@dataclass(frozen=True, kw_only=True)
class AnnotatedPhoto:
    uri: str  # just the file's name, when no folder of images was given
    file_name: str
    coco_id: int | str
    size: tuple[int, int]  # (width, height)
    boxes: np.ndarray  # [n, 4] float32, xyxy, in pixels
    labels: np.ndarray  # [n] int64, into the data set's classes
    scores: np.ndarray  # [n] float32: a detector's confidence, or 1
    crowd: np.ndarray  # [n] bool: a box around many objects, which is neither learnt nor scored
    areas: np.ndarray  # [n] float32, in pixels: of the outline where there is one


@dataclass(frozen=True)
class Instances:
    classes: list[str]
    photos: list[AnnotatedPhoto]


def read_instances(file: str, images: str | None = None) -> Instances:
    """The data set in `file`, whose file names are relative to the folder `images`."""
    uri = absolute(file)
    try:
        with local_copy(uri) as path:
            instances = _instances(json.loads(path.read_bytes()), images and absolute(images))
    except (KeyError, TypeError, ValueError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise RelrayError(
            f"Cannot read {uri} ({cause}): it must be COCO JSON with images, categories and "
            "annotations."
        ) from error
    if not instances.photos or not instances.classes:
        raise RelrayError(f"{uri} lists no images or no categories: name a COCO instances file.")
    return instances


def _instances(coco: dict[str, Any], images: str | None) -> Instances:
    names = {category["id"]: str(category["name"]) for category in coco["categories"]}
    classes = list(dict.fromkeys(names.values()))
    label_of = {key: classes.index(name) for key, name in names.items()}
    rows_of = defaultdict(list)
    for row in coco["annotations"]:
        if row["category_id"] not in label_of:
            raise ValueError(f"no category has the id {row['category_id']!r}")
        rows_of[row["image_id"]].append(row)
    photos = [
        _photo(image, rows_of.pop(image["id"], []), label_of, images) for image in coco["images"]
    ]
    if rows_of:
        raise ValueError(f"no image has the id {next(iter(rows_of))!r}")
    if len({photo.coco_id for photo in photos}) < len(photos):
        raise ValueError("two images have one id")
    return Instances(classes, photos)


def _photo(
    image: dict[str, Any], rows: list[dict[str, Any]], label_of: dict[Any, int], images: str | None
) -> AnnotatedPhoto:
    name, size = str(image["file_name"]), (int(image["width"]), int(image["height"]))
    xywh = np.array([row["bbox"] for row in rows], np.float32).reshape(len(rows), 4)
    if min(size) < 1 or not np.isfinite(xywh).all() or (xywh[:, 2:] < 0).any():
        raise ValueError(f"{name!r} has an impossible size or box")
    scores = np.array([row.get("score", 1) for row in rows], np.float32)
    if not ((scores >= 0) & (scores <= 1)).all():
        raise ValueError(f"{name!r} has a score that is not from 0 to 1")
    areas = [row.get("area") or w * h for row, (_, _, w, h) in zip(rows, xywh, strict=True)]
    return AnnotatedPhoto(
        uri=absolute(name.replace("\\", "/"), images) if images else name,
        file_name=name,
        coco_id=image["id"],
        size=size,
        boxes=np.hstack([xywh[:, :2], xywh[:, :2] + xywh[:, 2:]]),
        labels=np.array([label_of[row["category_id"]] for row in rows], np.int64),
        scores=scores,
        crowd=np.array([int(row.get("iscrowd") or 0) for row in rows], bool),
        areas=np.array(areas, np.float32),
    )
