"""Drafts made from existing parts: the same rows less some images, or several parts as one."""

import functools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from relray.tables.keys import find, keys_in
from relray.tables.schemas import ROSTERS, TABLES
from relray.tables.snapshot import Snapshot
from relray.tables.state import Part
from relray.tables.writer import Draft, Writer

# A part is full at either limit. Changing one image costs a rewrite of its whole part.
PART_IMAGES = 100_000
PART_ROWS = 3_000_000
SMALL = 0.5  # parts less full than this are merged


def without(snapshot: Snapshot, keys: np.ndarray, parts: Iterable[Part]) -> list[Draft]:
    """Replacements for those of the parts that hold any of the images. `keys` is sorted."""

    @functools.lru_cache(maxsize=1)  # drafts are written one after another
    def dropped_from(part: Part) -> pa.Array:
        roster = snapshot.read_part(part, part.roster, ["image_id"])
        return roster["image_id"].filter(find(keys_in(roster), keys)[0]).combine_chunks()

    def rest(part: Part, table: str) -> Iterator[pa.Table]:
        dropped = dropped_from(part)
        if len(dropped) < part.rows[part.roster]:
            for rows in snapshot.row_groups(part, table):
                yield rows.filter(pc.invert(pc.is_in(rows["image_id"], dropped)))

    return [
        Draft({table: rest(part, table) for table in part.rows}, [part], part.loose)
        for part in parts
        if len(dropped_from(part))
    ]


def drop(writer: Writer, keys: np.ndarray, *, for_good: bool = False) -> int:
    """Removes images from every table, and returns how many were there. `keys` is sorted."""
    if not len(keys):
        return 0
    before = writer.snapshot()
    writer.write(without(before, keys, before.parts), forget=keys if for_good else None)
    return sum(before.rows(table) - writer.snapshot().rows(table) for table in ROSTERS)


def merge(writer: Writer, *, loose_only: bool, full_only: bool = False) -> None:
    """Merges small parts with their neighbours, in one write for each part that comes of it."""
    snapshot = writer.snapshot()
    for roster in ROSTERS:
        group: list[Part] = []
        for part in snapshot.parts_with(roster):
            if _fullness([part]) < SMALL and (part.loose or not loose_only):
                group.append(part)
            if _fullness(group) >= 1:
                writer.write([_merged(snapshot, group)])
                group = []
        if len(group) > 1 and not full_only:
            writer.write([_merged(snapshot, group)])


def _merged(snapshot: Snapshot, parts: Sequence[Part]) -> Draft:
    def rows(table: str) -> Iterator[pa.Table]:
        for part in snapshot.only(parts).parts_with(table):
            yield from snapshot.row_groups(part, table)

    return Draft({table: rows(table) for table in TABLES}, parts, loose=False)


def _fullness(parts: Sequence[Part]) -> float:
    images = sum(part.rows[part.roster] for part in parts)
    rows = sum(sum(part.rows.values()) for part in parts)
    return max(images / PART_IMAGES, rows / PART_ROWS)
