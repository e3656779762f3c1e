"""Streams the chosen scene graphs, a part at a time, to the writer of a format."""

import os
from collections.abc import Iterator
from contextlib import ExitStack

from relray.storage.uris import absolute, join
from relray.tables import export_formats as formats
from relray.tables.database import keys_where
from relray.tables.keys import find, keys_in
from relray.tables.output import Output
from relray.tables.result_files import new_file
from relray.tables.snapshot import Snapshot

# Each format's writer, and the files that it takes, if DEST is a folder of them.
_WRITERS: dict[str, tuple[formats.Write, tuple[str, ...]]] = {
    "coco": (formats.write_coco, ()),
    "visual-genome": (formats.write_visual_genome, ("image_data.json", "scene_graphs.json")),
    "graphml": (formats.write_graphml, ()),
    "csv": (formats.write_csv, ()),
}


def export(
    output: Output,
    destination: str | os.PathLike[str],
    file_format: str,
    *,
    where: str | None = None,
    overwrite: bool = False,
) -> int:
    """Returns how many images it wrote. A failure leaves no file behind."""
    write, names = _WRITERS[file_format]
    uri = absolute(destination)
    targets = [join(uri, name) for name in names] or [uri]

    def attempt(snapshot: Snapshot) -> int:
        count = 0

        def numbered() -> Iterator[formats.Scene]:
            nonlocal count
            for scene in _scenes(snapshot, where):
                count += 1
                yield scene | {"number": count}

        with ExitStack() as stack:
            paths = [stack.enter_context(new_file(target, overwrite)) for target in targets]
            files = [stack.enter_context(p.open("w", encoding="utf-8", newline="")) for p in paths]
            write(numbered(), *files)
        return count

    return output.read(attempt)


def _scenes(snapshot: Snapshot, where: str | None) -> Iterator[formats.Scene]:
    keys = None
    if where is not None:
        with snapshot.cursor() as cursor:
            keys = keys_where(cursor, where)
    for part in snapshot.parts_with("images"):
        if keys is not None:
            ids = snapshot.read_part(part, "images", ["image_id"])
            if not find(keys_in(ids), keys)[0].any():
                continue
        for batch in snapshot.only([part]).sql("from scene_graphs order by uri").to_batches(2_000):
            chosen = batch if keys is None else batch.filter(find(keys_in(batch), keys)[0])
            yield from chosen.to_pylist()
