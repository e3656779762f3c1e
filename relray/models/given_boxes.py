"""The user's own detections, from COCO JSON, in place of a detector's.

The driver indexes the file once, so that no worker has to parse it. The index knows an image only
by a hash of its name, and so keeps no trace of one that is forgotten.
"""

import hashlib
import json
import posixpath
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from functools import cache
from pathlib import Path

import numpy as np

from relray.cache import cached_folder
from relray.datasets.coco import read_instances
from relray.errors import ImageError, RelrayError
from relray.models.records import Detections
from relray.storage.rows import local_copy

INDEX, CLASSES = "boxes.sqlite", "classes.json"
SHAPE_TOLERANCE = 0.03  # between the aspect ratios of the image and of its entry


def index_boxes(uri: str) -> Path:
    """The cache's folder for this file's contents."""
    with local_copy(uri) as path, path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return cached_folder(f"boxes/{digest[:32]}", lambda into: _write_index(uri, into))


@cache
def given_classes(folder: Path) -> list[str]:
    return json.loads((folder / CLASSES).read_bytes())


def given_objects(folder: Path, uri: str, size: tuple[int, int]) -> Detections:
    """The boxes of the entry whose `file_name` is the longest end of `uri`, scaled to `size`."""
    query = "select width, height, objects from images where name = ?"
    with closing(sqlite3.connect(folder / INDEX)) as index:
        entries = (index.execute(query, [_key(end)]).fetchone() for end in _ends(uri))
        entry = next(filter(None, entries), None)
    if entry is None:
        raise ImageError("no_boxes", "The --boxes file has no image of this name.")
    width, height, packed = entry
    scale = np.divide(size, (width, height))
    if abs(scale[0] / scale[1] - 1) > SHAPE_TOLERANCE:
        raise ImageError(
            "no_boxes",
            f"The --boxes file gives it {width} x {height} pixels, but upright it has "
            f"{size[0]} x {size[1]}.",
        )
    rows = np.frombuffer(packed, np.float32).reshape(-1, 6)  # label, score, and the box
    classes = given_classes(folder)
    probabilities = np.zeros((len(rows), len(classes)), np.float32)
    probabilities[range(len(rows)), rows[:, 0].astype(int)] = rows[:, 1].clip(min=1e-9)
    boxes = (rows[:, 2:] * np.tile(scale, 2)).clip(0, size * 2).astype(np.float32)
    return Detections(classes, probabilities, boxes, size).above(0)


def _write_index(uri: str, folder: Path) -> None:
    instances = read_instances(uri)
    (folder / CLASSES).write_text(json.dumps(instances.classes), encoding="utf-8")
    with closing(sqlite3.connect(folder / INDEX)) as index, index:
        index.execute("create table images (name blob primary key, width, height, objects)")
        for photo in instances.photos:
            rows = np.column_stack([photo.labels, photo.scores, photo.boxes])[~photo.crowd]
            entry = _key(photo.file_name), *photo.size, rows.astype(np.float32).tobytes()
            try:
                index.execute("insert into images values (?, ?, ?, ?)", entry)
            except sqlite3.IntegrityError:
                raise RelrayError(
                    f"{uri} lists {photo.file_name!r} twice: give each image its own path."
                ) from None


def _ends(uri: str) -> Iterator[str]:
    """The URI itself, then less and less of its path, down to the file's name."""
    yield uri
    parts = uri.split("/")
    yield from ("/".join(parts[start:]) for start in range(1, len(parts)))


def _key(name: str) -> bytes:
    return hashlib.sha256(posixpath.normpath(name.replace("\\", "/")).encode()).digest()[:16]
