"""Visual Genome (Krishna et al. 2017), as published or filtered to VG150 (Xu et al. 2017)."""

import json
from dataclasses import replace
from typing import Any

from relray.datasets.scenes import Relationship, Scene, SceneSet, box_array
from relray.storage.folder import Folder

TRAINING_SHARE = 0.7  # Xu et al. train on the first images, and test on the rest


def read_visual_genome(folder: Folder) -> SceneSet:
    """image_data.json, with scene_graphs.json or else relationships.json."""
    images = {image["image_id"]: image for image in json.loads(folder.read("image_data.json"))}
    name = "scene_graphs.json" if folder.exists("scene_graphs.json") else "relationships.json"
    graphs = json.loads(folder.read(name))
    training = round(TRAINING_SHARE * len(graphs))
    scenes = [
        _scene(graph, images[graph["image_id"]], "train" if position < training else "test")
        for position, graph in enumerate(graphs)
    ]
    return replace(SceneSet.of(scenes), protocols=("vg150",))


def filter_to_vg150(raw: SceneSet, lists: Folder) -> SceneSet:
    """Spell names as the alias files do, and keep the listed 150 classes and 50 predicates."""
    classes, class_of = _vocabulary(lists, "object")
    predicates, predicate_of = _vocabulary(lists, "predicate")
    scenes = []
    for scene in raw.scenes:
        kept = [old for old, label in enumerate(scene.labels) if label in class_of]
        new = {old: position for position, old in enumerate(kept)}
        relationships = dict.fromkeys(
            Relationship(new[s], predicate_of[name], new[o])
            for s, name, o in scene.relationships
            if s in new and o in new and name in predicate_of
        )
        labels = [class_of[scene.labels[old]] for old in kept]
        scenes.append(
            replace(scene, labels=labels, boxes=scene.boxes[kept], relationships=[*relationships])
        )
    return replace(raw, scenes=scenes, classes=classes, predicates=predicates)


def _scene(graph: dict[str, Any], image: dict[str, Any], split: str) -> Scene:
    objects = {entry["object_id"]: entry for entry in graph.get("objects", ())}
    rows = []
    for row in graph["relationships"]:
        if "subject" in row:  # relationships.json holds the objects themselves, not their ids
            objects |= {row[end]["object_id"]: row[end] for end in ("subject", "object")}
            rows.append((row["subject"]["object_id"], row["predicate"], row["object"]["object_id"]))
        else:
            rows.append((row["subject_id"], row["predicate"], row["object_id"]))
    index = {object_id: position for position, object_id in enumerate(objects)}
    return Scene(
        name=f"{image['image_id']}.jpg",
        size=(image["width"], image["height"]),
        labels=[_plain(o["name"] if "name" in o else o["names"][0]) for o in objects.values()],
        boxes=box_array(
            (o["x"], o["y"], o["x"] + o["w"], o["y"] + o["h"]) for o in objects.values()
        ),
        relationships=[
            Relationship(index[s], _plain(name), index[o])
            for s, name, o in rows
            if s in index and o in index and name.strip()
        ],
        split=split,
    )


def _vocabulary(lists: Folder, kind: str) -> tuple[list[str], dict[str, str]]:
    """The listed names, and which of them each spelling stands for."""
    names = [*filter(None, map(_plain, lists.read(f"{kind}_list.txt").decode().splitlines()))]
    meaning: dict[str, str] = {}
    for line in lists.read(f"{kind}_alias.txt").decode().splitlines():
        spellings = [_plain(spelling) for spelling in line.split(",")]
        meaning |= dict.fromkeys(spellings, meaning.get(spellings[0], spellings[0]))
    meaning |= {name: name for name in names}
    return names, {spelling: name for spelling, name in meaning.items() if name in names}


def _plain(name: str) -> str:
    return " ".join(name.lower().split())
