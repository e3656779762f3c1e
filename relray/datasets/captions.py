"""Captioned images, from Flickr8k's token file, COCO JSON, or a table such as Kaggle's CSV."""

import json
import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from relray.errors import RelrayError
from relray.storage.folder import open_folder
from relray.storage.rows import local_copy, no_such_column, open_text, plain_name, read_rows
from relray.storage.uris import absolute, join

IMAGE_COLUMNS = ("image", "image_name", "image_path", "file", "file_name", "path", "uri", "photo")
CAPTION_COLUMNS = ("caption", "captions", "text", "description", "comment")
SPLITS = {
    **dict.fromkeys(("train", "training", "restval"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    "test": "test",
}
_FLICKR_LISTS = {split: f"Flickr_8k.{split}Images.txt" for split in ("train", "dev", "test")}
_FLICKR_TYPO = "2258277193_586949ec62.jpg.1"  # it has captions, but is no image
_TOKEN_LINE = re.compile(r"^([^\t\n]+)#\d+\t(.*)$", re.MULTILINE)


class KnownObject(NamedTuple):
    """A labelled box, in fractions of the image's width and height."""

    label: str
    x1: float
    y1: float
    x2: float
    y2: float


Objects = tuple[KnownObject, ...]


@dataclass(frozen=True)
class CaptionedImage:
    uri: str | None  # None: only the captions and the objects are known
    captions: tuple[str, ...]
    split: str | None = None  # train, val or test; None when the data set has no splits
    objects: Objects | None = None  # None when nobody marked them


class _Line(NamedTuple):
    image: str
    caption: str
    split: str | None = None
    objects: Objects | None = None


def read_captions(file: str, images: str) -> list[CaptionedImage]:
    """The data set in `file`, whose image names are relative to the folder `images`."""
    uri = absolute(file)
    try:
        if uri.lower().endswith(".json"):
            lines = _coco_lines(uri)
        elif uri.lower().endswith(".txt"):
            lines = _flickr_lines(uri)
        else:
            lines = _table_lines(uri)
        found = _by_image(lines, absolute(images))
    except UnicodeError as error:
        raise RelrayError(f"{uri} is not Unicode text: save it as UTF-8.") from error
    except ValueError as error:
        raise RelrayError(f"Cannot read the captions in {uri}: {error}.") from error
    if not found:
        raise RelrayError(f"{uri} holds no captions: name a file of images and their captions.")
    return found


def read_all(data: Iterable[tuple[str, str]]) -> list[CaptionedImage]:
    return [image for file, images in data for image in read_captions(file, images)]


def in_split(images: Sequence[CaptionedImage], split: str) -> list[CaptionedImage]:
    """A data set without splits is trained on, or tested on, whole. It is never for validation."""
    wanted = (split,) if split == "val" else (split, None)
    return [image for image in images if image.split in wanted]


def _by_image(lines: Iterable[_Line], folder: str) -> list[CaptionedImage]:
    locate = cache(lambda name: absolute(name, folder) if name else None)
    groups: dict[object, list[_Line]] = {}
    for line in lines:
        if line.caption.strip():
            groups.setdefault(locate(line.image) or (line.objects, line.split), []).append(line)
    has_splits = any(line.split for group in groups.values() for line in group)

    images = []
    for group in groups.values():
        name, splits = group[0].image, {line.split for line in group if line.split}
        if len(splits) > 1:
            raise ValueError(f"{name} is in {' and '.join(sorted(splits))}: give it one split")
        split = splits.pop() if splits else "train" if has_splits else None
        objects = next((line.objects for line in group if line.objects is not None), None)
        captions = tuple(line.caption.strip() for line in group)
        images.append(CaptionedImage(locate(name), captions, split, objects))
    return images


def _flickr_lines(uri: str) -> Iterator[_Line]:
    """The token file or Kaggle's `captions.txt`. With the split lists beside it, only theirs."""
    text = _text(uri)
    lines = list(_token_lines(text) if _TOKEN_LINE.search(text) else _table_lines(uri))
    splits = {
        name: SPLITS[split]
        for split, list_name in _FLICKR_LISTS.items()
        if (listing := _beside(uri, list_name))
        for name in _text(listing).split()
    }
    if any(line.image in splits for line in lines):
        return (line._replace(split=splits[line.image]) for line in lines if line.image in splits)
    return (line for line in lines if line.image != _FLICKR_TYPO)


def _token_lines(text: str) -> Iterator[_Line]:
    for number, line in enumerate(text.split("\n"), 1):
        if match := _TOKEN_LINE.match(line):
            yield _Line(match[1].strip(), match[2])
        elif line.strip():
            raise ValueError(f"write line {number} as IMAGE#NUMBER, a tab, and the caption")


def _coco_lines(uri: str) -> Iterator[_Line]:
    """`captions_NAME.json`, with the objects of `instances_NAME.json` if that is beside it."""
    name, objects = posixpath.basename(uri), {}
    if "captions" in name and (instances := _beside(uri, name.replace("captions", "instances"))):
        objects = _coco_objects(instances)
    coco = json.loads(_text(uri))
    try:
        files = {image["id"]: image["file_name"] for image in coco["images"]}
        for entry in coco["annotations"]:
            file = files[entry["image_id"]]
            yield _Line(file, str(entry["caption"] or ""), objects=objects.get(file))
    except (KeyError, TypeError) as error:
        raise ValueError(f"it is not COCO's caption format (lacking {error})") from error


def _coco_objects(uri: str) -> dict[str, Objects]:
    from relray.datasets.coco import read_instances

    instances = read_instances(uri)
    return {
        photo.file_name: tuple(
            KnownObject(instances.classes[label], *(box / (photo.size * 2)).tolist())
            for label, box in zip(photo.labels, photo.boxes, strict=True)
        )
        for photo in instances.photos
    }


def _table_lines(uri: str) -> Iterator[_Line]:
    column, parse_objects = cache(_column), cache(_parse_objects)
    for number, row in enumerate(read_rows(uri, IMAGE_COLUMNS), 1):
        header = tuple(row)
        if not (caption_column := column(header, CAPTION_COLUMNS)):
            raise ValueError(no_such_column(CAPTION_COLUMNS))
        if not (written := row[caption_column]):
            continue
        image, split, boxes = (
            row.get(column(header, names)) or ""
            for names in (IMAGE_COLUMNS, ("split",), ("objects",))
        )
        split = str(split).lower()
        if split and split not in SPLITS:
            raise ValueError(f"row {number}'s split is {split!r}: write train, val or test")
        if not isinstance(image, str) or not (image or boxes):
            raise ValueError(f"row {number} names no image: give a path in a column called image")
        objects = parse_objects(boxes if isinstance(boxes, str) else json.dumps(boxes))
        for caption in written if isinstance(written, list) else [written]:
            yield _Line(image, str(caption or ""), SPLITS.get(split), objects)


def _column(header: tuple[str, ...], names: tuple[str, ...]) -> Any:
    """The first of `names` that the header has, as it spells it, or None."""
    spelled = {plain_name(column): column for column in header}
    return next((spelled[name] for name in map(plain_name, names) if name in spelled), None)


def _parse_objects(text: str) -> Objects | None:
    if not text:
        return None
    try:
        objects = tuple(KnownObject(str(name), *map(float, box)) for name, *box in json.loads(text))
        if all(-0.1 <= corner <= 1.1 for known in objects for corner in known[1:]):
            return objects
    except (ValueError, TypeError):
        pass
    example = '[["dog", 0.1, 0.2, 0.6, 0.9]]'
    raise ValueError(f"write objects like {example}, in fractions of the image, not {text!r:.60}")


def _text(uri: str) -> str:
    with local_copy(uri) as path, open_text(path) as file:
        return file.read()


def _beside(uri: str, name: str) -> str | None:
    folder = open_folder(posixpath.dirname(uri))
    return join(folder.uri, name) if folder.exists(name) else None
