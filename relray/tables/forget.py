"""Removing images for good. Only a hash of each stays, so that no later run brings it back."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from relray.storage.archives import archive_of, drop_index
from relray.storage.uris import MEMBER, image_id, join
from relray.tables import rewrite
from relray.tables.database import keys_where, literal
from relray.tables.keys import find, keys_in, keys_of, sorted_keys
from relray.tables.snapshot import Snapshot
from relray.tables.state import RUNS
from relray.tables.writer import Writer

_ALL = "(from scene_graphs union all by name from errors) as scene_graphs"
_URIS = "(select image_id, uri from images union all select image_id, uri from errors)"


@dataclass(frozen=True, kw_only=True)
class Choice:
    """The images, failed ones too, that any of these names."""

    prefixes: Sequence[str] = ()  # folders, archives or images: `cats` leaves `cats-old` alone
    uris: Sequence[str] = ()  # images or archives
    where: str | None = None

    def found_in(self, snapshot: Snapshot) -> np.ndarray:
        """Their sorted keys."""
        named = [*self.uris, *(prefix.removesuffix("/") for prefix in self.prefixes)]
        tests = ["uri in (from named)", f"split_part(uri, '{MEMBER}', 1) in (from named)"]
        tests += [f"starts_with(uri, {literal(join(prefix))})" for prefix in self.prefixes]
        with snapshot.cursor() as cursor:
            cursor.register("named", pa.table({"uri": pa.array(named, pa.string())}))
            keys = [keys_where(cursor, " or ".join(tests), _URIS)]
            if self.where is not None:
                keys.append(keys_where(cursor, self.where, _ALL))
        return np.unique(sorted_keys(keys))


def forget(writer: Writer, choice: Choice) -> int:
    """Removes images from the tables, the run records and this machine's caches. How many."""
    found = writer.output.read(choice.found_in)
    # An image that is named outright is kept out even if no run has met it yet.
    keys = np.union1d(found, keys_of([image_id(uri) for uri in choice.uris]))
    _drop_archive_indexes(writer.snapshot(), keys)
    for record in writer.output.runs():
        if _names_the_chosen(record["source"] or "", choice, keys):
            writer.write_json(f"{RUNS}/{record['run_id']}.json", record | {"source": None})
    try:
        return rewrite.drop(writer, keys, for_good=True)
    finally:  # last, since a search may be filling it meanwhile
        if writer.output.cache.exists():
            shutil.rmtree(writer.output.cache)


def _names_the_chosen(source: str, choice: Choice, keys: np.ndarray) -> bool:
    inside = join(source).startswith(tuple(map(join, choice.prefixes)))
    return inside or bool(find(keys_of([image_id(source)]), keys)[0].any())


def _drop_archive_indexes(snapshot: Snapshot, keys: np.ndarray) -> None:
    """This machine keeps the names in each archive that it has listed."""
    for part in snapshot.parts:
        rows = snapshot.read_part(part, part.roster, ["image_id", "uri", "version"])
        members = rows.filter(pc.match_substring(rows["uri"], MEMBER))
        members = members.filter(find(keys_in(members), keys)[0]).to_pylist()
        for archive in {(archive_of(row["uri"]), row["version"]) for row in members}:
            drop_index(*archive)
