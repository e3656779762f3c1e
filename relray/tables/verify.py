"""Checks the guarantees on the files themselves, one part at a time."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from relray.storage.uris import image_id
from relray.tables.keys import find, keys_in, sorted_keys
from relray.tables.output import Output
from relray.tables.parquet import DamagedFileError
from relray.tables.plan import forgotten_keys
from relray.tables.schemas import TABLES
from relray.tables.snapshot import Snapshot
from relray.tables.state import Part, blank_file
from relray.tables.writer import Draft, Writer

# What tells a table's rows apart, beside the image.
_ROW_KEYS = {"objects": ["object_id"], "relationships": ["subject_id", "object_id", "predicate"]}
_IMAGE = ["image_id", "uri", "run_id"]


@dataclass(frozen=True)
class Problem:
    message: str
    part: Part | None = None  # the part whose removal cures it


def verify(output: Output) -> list[Problem]:
    """Reads every byte of every table. It takes no lock, and a write in progress is no problem."""
    snapshot = output.snapshot()
    problems, keys = list(_folder_problems(output)), []
    for part in snapshot.parts:
        try:
            tables = {table: _row_keys(snapshot, part, table) for table in part.rows}
        except DamagedFileError as error:
            if snapshot.only([part]).files() <= output.snapshot().files():  # not just replaced
                problems.append(Problem(error.problem, part))
            continue
        if messages := list(_part_problems(part, tables)):
            problems += [Problem(f"{output.uri}/{message}", part) for message in messages]
        else:
            keys.append(keys_in(tables[part.roster]))
    images = sorted_keys(keys)
    if twice := np.count_nonzero(images[1:] == images[:-1]):
        problems.append(Problem(f"{twice:,} images are in more than one part"))
    if output.snapshot() is snapshot and (back := find(forgotten_keys(snapshot), images)[0].sum()):
        problems.append(Problem(f"{back:,} forgotten images are in the tables"))
    return problems


def repair(writer: Writer) -> int:
    """Removes the damaged parts, so that a run does their images again. Returns how many."""
    damaged = list(dict.fromkeys(filter(None, (found.part for found in verify(writer.output)))))
    writer.write([Draft({}, replaces=damaged)])
    return sum(part.rows[part.roster] for part in damaged)


def _folder_problems(output: Output) -> Iterator[Problem]:
    """What only those who read the folders directly would meet."""
    folder = output.folder
    found = {f"{table}/{name}" for table in TABLES for name in folder.child(table).names()}
    state = output.state()  # read second, so that it accounts for whatever was published by now
    blanks = {blank_file(table) for table in TABLES}
    known = blanks.union(state.withdraw, *(part.files for part in state.parts))
    for file in sorted(found - known):
        if file.endswith(".parquet") and folder.exists(file):
            yield Problem(f"{output.uri}/{file} is no part of this output: move it elsewhere")
    for file in sorted(blanks - found):
        yield Problem(f"{output.uri}/{file} is missing")


def _row_keys(snapshot: Snapshot, part: Part, table: str) -> pa.Table:
    """Decodes a whole file, and keeps the columns that identify its rows."""
    uri, groups = f"{snapshot.folder.uri}/{part.file(table)}", []
    for rows in snapshot.row_groups(part, table):
        if not rows.schema.equals(TABLES[table]):
            raise DamagedFileError(uri, "does not have the table's schema")
        groups.append(rows.select(_IMAGE + _ROW_KEYS.get(table, [])))
    if (count := sum(map(len, groups))) != part.rows[table]:
        raise DamagedFileError(uri, f"has {count:,} rows, where {part.rows[table]:,} were written")
    return pa.concat_tables(groups)


def _part_problems(part: Part, tables: dict[str, pa.Table]) -> Iterator[str]:
    roster = tables[part.roster]
    uris = roster["uri"].to_pylist()
    if None in uris or roster["image_id"].to_pylist() != [image_id(uri) for uri in uris]:
        yield f"{part.file(part.roster)} has an image_id that is not the hash of its uri"
    for table, rows in tables.items():
        if len(rows.group_by(["image_id", *_ROW_KEYS.get(table, [])]).aggregate([])) < len(rows):
            yield f"{part.file(table)} has a row twice"
        if len(rows.join(roster, _IMAGE, join_type="left anti")):
            yield f"{part.file(table)} has rows of an image that {part.roster} lacks"
    if edges := tables.get("relationships"):
        objects = tables.get("objects", TABLES["objects"].empty_table())
        objects = objects.select(["image_id", "object_id"])
        for end in ("subject_id", "object_id"):
            if len(edges.join(objects, ["image_id", end], objects.column_names, "left anti")):
                yield f"{part.file('relationships')} has a {end} that is no object of its image"
