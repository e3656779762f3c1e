"""All that the tables say of one image."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from relray.errors import RelrayError
from relray.storage.archives import find
from relray.storage.uris import absolute
from relray.tables.snapshot import Snapshot

# One for each object of an image, in turn. Dark text is legible on all of them.
COLOURS = (
    *("#ffc53d", "#4cc9f0", "#ff8fab", "#69db7c", "#b197fc", "#ff9f5a"),
    *("#38d9c3", "#d8f55a", "#91b3ff", "#f79bf7", "#e0c39a", "#ff8077"),
)

Row = dict[str, Any]


@dataclass(frozen=True)
class Scene:
    image: Row  # its row of `images`, and its `caption`
    objects: list[Row]  # best first, each with a `colour`, and a `name` such as "person 2"
    relationships: list[Row]  # best first

    def above(self, min_score: float) -> "Scene":
        objects = [row for row in self.objects if row["score"] >= min_score]
        kept = {row["object_id"] for row in objects}
        relationships = [
            row
            for row in self.relationships
            if row["score"] >= min_score and {row["subject_id"], row["object_id"]} <= kept
        ]
        return Scene(self.image, objects, relationships)

    def file_warning(self) -> str | None:
        """Why the file may not be the picture that the tables describe, if there is a reason."""
        entry = find(self.image["uri"])
        if entry is None or entry.problem:
            reason = entry.problem[1] if entry and entry.problem else "It is not a file."
            return f"The file cannot be read from here. {reason}"
        if entry.version != self.image["version"]:
            return "The file has changed since it was processed, so the boxes may not fit."
        return None


def read_scene(snapshot: Snapshot, uri: str) -> Scene:
    def rows(table: str) -> list[Row]:
        query = f"select * exclude (image_id, uri, run_id) from {table} where uri = ?"
        return snapshot.sql(f"{query} order by score desc, columns(*)", [uri]).to_pylist()

    [image] = snapshot.sql("from images where uri = ?", [uri]).to_pylist()
    image["metadata"] = dict(image["metadata"] or ())
    image["caption"] = next((row["caption"] for row in rows("captions")), None)
    objects = rows("objects")
    totals, seen = Counter(row["label"] for row in objects), Counter[str]()
    for rank, row in enumerate(objects):
        label = row["label"]
        seen[label] += 1
        row["name"] = f"{label} {seen[label]}" if totals[label] > 1 else label
        row["colour"] = COLOURS[rank % len(COLOURS)]
    return Scene(image, objects, rows("relationships"))


def find_scene(snapshot: Snapshot, image: str) -> Scene:
    """`image` is a URI, a path, an `image_id`, or the end of one image's URI, such as its name."""
    names = {"image": image, "uri": absolute(image)}
    exact = "(uri = $uri or image_id = $image)"
    for condition in (exact, f"({exact} or ends_with(uri, '/' || $image))"):
        found = snapshot.sql(f"select uri from images where {condition} limit 2", names).to_pylist()
        if len(found) == 1:
            return read_scene(snapshot, found[0]["uri"])
    if found:
        examples = " and ".join(row["uri"] for row in found)
        raise RelrayError(f"{image} could be {examples}: give its whole URI.")
    for row in snapshot.sql(f"from errors where {condition} limit 1", names).to_pylist():
        raise RelrayError(f"{row['uri']} has no results ({row['kind']}): {row['message']}")
    raise RelrayError(f"{image} is not in the output: give a uri or an image_id from its tables.")
