"""Opens a relationship data set of any format, and gives it a validation split."""

import zlib
from dataclasses import replace

from relray.datasets.scene_lines import read_scene_lines
from relray.datasets.scenes import SceneSet
from relray.datasets.visual_genome import filter_to_vg150, read_visual_genome
from relray.datasets.vrd import read_vrd
from relray.errors import RelrayError
from relray.storage.folder import open_folder
from relray.storage.uris import absolute

VALIDATE_FROM = 100  # training images; fewer are all needed for training


def read_scenes(location: str, *, vg150: str | None = None, unsplit: str = "train") -> SceneSet:
    """A VRD or Visual Genome folder, or a JSON Lines file, on a disk or on S3.

    `vg150` is the folder of the lists that filter Visual Genome. Images that name no split are
    put in `unsplit`. Where none is for validation, a tenth of the training images are, by name.
    """
    data = _read(absolute(location), vg150)
    data = replace(data, scenes=[replace(s, split=s.split or unsplit) for s in data.scenes])
    if data.split("val") or len(data.split("train")) < VALIDATE_FROM:
        return data
    scenes = [
        replace(s, split="val")
        if s.split == "train" and zlib.crc32(s.name.encode()) % 10 == 0
        else s
        for s in data.scenes
    ]
    return replace(data, scenes=scenes)


def _read(uri: str, vg150: str | None) -> SceneSet:
    if uri.lower().endswith((".jsonl", ".ndjson")):
        return read_scene_lines(uri)
    folder = open_folder(uri)
    try:
        if folder.exists("annotations_train.json"):
            return read_vrd(folder)
        if folder.exists("image_data.json"):
            raw = read_visual_genome(folder)
            return filter_to_vg150(raw, open_folder(vg150)) if vg150 else raw
    except (ValueError, LookupError, TypeError) as error:
        raise RelrayError(f"A file in {uri} is damaged ({error!r}): fetch it again.") from error
    raise RelrayError(
        f"{uri} is no relationship data set: name a .jsonl file, a VRD folder "
        "(with annotations_train.json) or a Visual Genome folder (with image_data.json)."
    )
