"""Scene graphs in the formats of other tools. Each writer holds one image at a time."""

import csv
import itertools
import json
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable
from typing import IO, Any
from xml.sax.saxutils import escape

from relray.tables.result_files import FORMULA

Scene = dict[str, Any]  # a row of `scene_graphs`, with its `number` from 1
Write = Callable[..., None]

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_GRAPHML_KEYS = {
    "node": {"uri": "string", "label": "string"}
    | dict.fromkeys(("score", "x1", "y1", "x2", "y2"), "double"),
    "edge": {"predicate": "string", "score": "double", "predicate_score": "double"},
}
_CSV_COLUMNS = ("image_id", "uri", "width", "height", "taken_at", "caption")


class _JsonArray:
    """Writes a JSON array as its items come."""

    def __init__(self, file: IO[str]) -> None:
        self._file = file
        self.count = 0
        file.write("[")

    def add(self, item: Any) -> None:
        self._file.write((",\n" if self.count else "\n") + json.dumps(item))
        self.count += 1

    def close(self) -> None:
        self._file.write("\n]")


def write_coco(scenes: Iterable[Scene], file: IO[str]) -> None:
    """An instances file. Categories are numbered as they first occur."""
    category_ids: dict[str, int] = {}
    file.write('{"info": {"description": "Detections by relray"}, "licenses": [], "images": ')
    with tempfile.TemporaryFile("w+") as later:
        images, annotations = _JsonArray(file), _JsonArray(later)
        for scene in scenes:
            sizes = {name: scene[name] for name in ("width", "height", "caption")}
            images.add({"id": scene["number"], "file_name": scene["uri"], **sizes})
            for found in scene["objects"]:
                x, y, width, height = (round(side, 2) for side in _xywh(found))
                category_id = category_ids.setdefault(found["label"], len(category_ids) + 1)
                annotations.add(
                    {
                        "id": annotations.count + 1,
                        "image_id": scene["number"],
                        "category_id": category_id,
                        "bbox": [x, y, width, height],
                        "area": round(width * height, 2),
                        "iscrowd": 0,
                        "score": round(found["score"], 6),
                    }
                )
        images.close()
        annotations.close()
        file.write(', "annotations": ')
        later.seek(0)
        shutil.copyfileobj(later, file)
    categories = [{"id": number, "name": name} for name, number in category_ids.items()]
    file.write(f', "categories": {json.dumps(categories)}}}\n')


def write_visual_genome(
    scenes: Iterable[Scene], image_data: IO[str], scene_graphs: IO[str]
) -> None:
    """As published: whole pixels, and ids that are unique across images."""
    images, graphs = _JsonArray(image_data), _JsonArray(scene_graphs)
    object_ids, relationship_ids = itertools.count(1), itertools.count(1)
    for scene in scenes:
        ids = {found["object_id"]: next(object_ids) for found in scene["objects"]}
        objects = [
            {"object_id": ids[found["object_id"]], "names": [found["label"]], "synsets": []}
            | dict(zip("xywh", map(round, _xywh(found)), strict=True))
            | {"score": round(found["score"], 6)}
            for found in scene["objects"]
        ]
        relationships = [
            {
                "relationship_id": next(relationship_ids),
                "subject_id": ids[edge["subject_id"]],
                "predicate": edge["predicate"],
                "object_id": ids[edge["object_id"]],
                "synsets": [],
                "score": round(edge["score"], 6),
            }
            for edge in scene["relationships"]
        ]
        image = {"image_id": scene["number"]}
        sizes = {"width": scene["width"], "height": scene["height"]}
        images.add({**image, "url": scene["uri"], **sizes, "coco_id": None, "flickr_id": None})
        graphs.add({**image, "objects": objects, "relationships": relationships})
    images.close()
    graphs.close()


def write_graphml(scenes: Iterable[Scene], file: IO[str]) -> None:
    """One directed graph, since most tools read only a file's first. A node is an object."""
    file.write('<?xml version="1.0" encoding="UTF-8"?>\n')
    file.write('<graphml xmlns="http://graphml.graphdrawing.org/xmlns">\n')
    for kind, keys in _GRAPHML_KEYS.items():
        for name, form in keys.items():
            attribute = f'attr.name="{name}" attr.type="{form}"'
            file.write(f'<key id="{kind}_{name}" for="{kind}" {attribute}/>\n')
    file.write('<graph edgedefault="directed">\n')
    for scene in scenes:
        image = scene["image_id"]
        for found in scene["objects"]:
            data = _graphml_data("node", found | {"uri": scene["uri"]})
            file.write(f'<node id="{image}:{found["object_id"]}">{data}</node>\n')
        for edge in scene["relationships"]:
            ends = f'source="{image}:{edge["subject_id"]}" target="{image}:{edge["object_id"]}"'
            file.write(f"<edge {ends}>{_graphml_data('edge', edge)}</edge>\n")
    file.write("</graph>\n</graphml>\n")


def write_csv(scenes: Iterable[Scene], file: IO[str]) -> None:
    """One row for each image, for a spreadsheet."""
    writer = csv.writer(file)
    writer.writerow([*_CSV_COLUMNS, "objects", "relationships", "metadata"])
    for scene in scenes:
        edges = scene["relationships"]
        cells = [
            *(scene[name] for name in _CSV_COLUMNS),
            "; ".join(found["label"] for found in scene["objects"]),
            "; ".join("{subject_label} {predicate} {object_label}".format(**e) for e in edges),
            json.dumps(dict(scene["metadata"]), ensure_ascii=False) if scene["metadata"] else "",
        ]
        writer.writerow(re.sub(FORMULA, r"'\1", c) if isinstance(c, str) else c for c in cells)


def _xywh(box: dict[str, float]) -> tuple[float, float, float, float]:
    return box["x1"], box["y1"], box["x2"] - box["x1"], box["y2"] - box["y1"]


def _graphml_data(kind: str, values: dict[str, Any]) -> str:
    return "".join(
        f'<data key="{kind}_{name}">{_xml_text(values[name])}</data>'
        for name in _GRAPHML_KEYS[kind]
    )


def _xml_text(value: str | float) -> str:
    if not isinstance(value, str):
        return f"{value:.7g}"
    # XML has no way at all to hold most control characters, which a file name may.
    return escape(_NOT_XML.sub(lambda match: ascii(match[0])[1:-1], value), {"\r": "&#13;"})
