"""The one write operation, which serves commit, replace, prune, forget and compact.

1. Stage the new files in `_relray/`.
2. Record the new list of parts, with an intent. This is the commit: relray's readers follow it.
3. Carry out the intent, for those who read the folders: withdraw the old `images` files, swap
   the other tables, publish the new `images` files. Any of these steps can be repeated.
4. Record that it is done.

A crash before 2 leaves staged files, which the next writer deletes. After 2, it repeats 3.
"""

import json
import os
import time
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from relray.errors import RelrayError
from relray.storage.folder import Folder, is_partial
from relray.storage.lease import Lease, acquire
from relray.tables import schemas
from relray.tables.output import Output
from relray.tables.parquet import write_rows
from relray.tables.snapshot import Snapshot
from relray.tables.state import (
    FORGOTTEN,
    PRIVATE,
    SETTINGS,
    STAGING,
    STATE,
    Part,
    State,
    blank_file,
    read_state,
    staged,
)


@dataclass(frozen=True)
class Draft:
    """A part to be written, in place of any others."""

    tables: Mapping[str, Iterable[pa.Table]]
    replaces: Sequence[Part] = ()
    loose: bool = True


class Writer:
    """Made by `open_writer`. For one thread at a time."""

    def __init__(self, output: Output, lease: Lease) -> None:
        self.output = output
        self._folder, self._lease = output.folder, lease
        self._state = State.parse(lease.document, output.uri)
        self.in_doubt = False  # whether a write failed at a point where it may have committed
        self._successors: dict[Part, Part | None] = {}

    def snapshot(self) -> Snapshot:
        return Snapshot(self._folder, self._state.parts)

    def successor(self, part: Part | None) -> Part | None:
        """The part that now holds what is left of this one's images."""
        while part in self._successors:
            part = self._successors[part]
        return part

    def remember(self, settings: dict[str, Any], models: dict[str, Any]) -> None:
        """Fixes the output's settings and models. Call it once, before the first commit."""
        self.write_json(SETTINGS, {"settings": settings, "models": models})

    def write_json(self, name: str, document: dict[str, Any]) -> None:
        with _explained(self._folder):
            self._folder.write(name, json.dumps(document, indent=2, default=str).encode())

    def write(self, drafts: Sequence[Draft], forget: np.ndarray | None = None) -> None:
        """Commits all the drafts, and the keys of images never to take in again, or nothing."""
        publish: list[str] = []
        with _explained(self._folder):
            try:
                made = [self._stage(draft, publish) for draft in drafts]
                if forget is not None:
                    file = f"{FORGOTTEN}/{_new_name()}.parquet"
                    rows = pa.table([pa.array(forget.view("V16").tolist())], schemas.FORGOTTEN)
                    self._stage_file(file, schemas.FORGOTTEN, [rows], publish)
            except OSError:  # the disk may be full: give back the space
                for file in publish:
                    self._folder.delete(staged(file))
                raise
        successors = {
            old: new for draft, new in zip(drafts, made, strict=True) for old in draft.replaces
        }
        parts = [part for part in self._state.parts if part not in successors]
        withdraw = [file for part in successors for file in part.files]
        # `errors` goes before `images` comes, and the reverse, so no image is ever in both.
        withdraw.sort(key=_is_roster, reverse=True)
        publish.sort(key=_is_roster)
        self._commit(State([*parts, *filter(None, made)], withdraw, publish))
        self._successors |= successors

    def settle(self) -> None:
        """Marks every part as merged, so that later runs leave it as it is."""
        if any(part.loose for part in self._state.parts):
            self._commit(State([replace(part, loose=False) for part in self._state.parts]))

    def recover(self) -> None:
        """Finishes the write that a crash cut short, and deletes what it left behind."""
        if self._state.unfinished:
            self._commit(self._state)
        names = set(self._folder.names())
        # An intent even for this: a writer that has been deposed must not delete staged files.
        if leftovers := sorted(filter(_is_leftover, names)):
            self._commit(State(self._state.parts, withdraw=leftovers))
        _write_blanks(self._folder, present=names)

    def _stage(self, draft: Draft, publish: list[str]) -> Part | None:
        part = Part(_new_name(), {}, draft.loose)
        for table, rows in draft.tables.items():
            if count := self._stage_file(part.file(table), schemas.TABLES[table], rows, publish):
                part.rows[table] = count
        return part if part.rows else None

    def _stage_file(
        self, file: str, schema: pa.Schema, rows: Iterable[pa.Table], publish: list[str]
    ) -> int:
        filled = filter(len, rows)
        if (first := next(filled, None)) is None:
            return 0
        publish.append(file)
        return write_rows(self._folder, staged(file), schema, chain([first], filled))

    def _commit(self, state: State) -> None:
        if self.in_doubt:
            raise RelrayError(f"A write to {self.output.uri} failed: run the command again.")
        self.in_doubt = True
        with _explained(self._folder):
            self._lease.record(state.document())
            for file in state.withdraw:
                self._folder.delete(file)
            for file in state.publish:
                with suppress(FileNotFoundError):  # it was moved before the crash
                    self._folder.move(staged(file), file)
            self._state = State(state.parts)
            if state.unfinished:
                self._lease.record(self._state.document())
        self.in_doubt = False


@contextmanager
def open_writer(
    location: str | os.PathLike[str],
    *,
    create: bool = False,
    notify: Callable[[str], object] = lambda message: None,
) -> Iterator[Writer]:
    """Locks an output, and finishes whatever its last writer left undone."""
    output = Output(location)
    with _explained(output.folder):
        if create and read_state(output.folder) is None:
            refuse_foreign(output.folder)
            _write_blanks(output.folder)
        else:
            output.state()  # refuses, untouched, what is no output or is too new
        lease = acquire(output.folder, STATE, State().document(), notify)
    try:
        writer = Writer(output, lease)
        writer.recover()
        yield writer
    finally:
        lease.release()


def refuse_foreign(folder: Folder) -> None:
    """Raises unless a folder that is not yet an output may become one."""
    blanks = {blank_file(table) for table in schemas.TABLES}
    for name in folder.names():
        if not (name in blanks or name.startswith(f"{PRIVATE}/") or _is_leftover(name)):
            raise RelrayError(
                f"{folder.uri} holds files that relray did not write, such as {name!r}: "
                "choose a new or empty OUTPUT."
            )


def _write_blanks(folder: Folder, present: Collection[str] = ()) -> None:
    for table, schema in schemas.TABLES.items():
        if blank_file(table) not in present:
            write_rows(folder, blank_file(table), schema, [])


@contextmanager
def _explained(folder: Folder) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise RelrayError(
            f"Cannot write to {folder.uri}: {cause}. Nothing committed is harmed: check the free "
            "space and the permissions, then run the command again."
        ) from error


def _new_name() -> str:
    return f"part-{time.strftime('%Y%m%dT%H%M%S', time.gmtime())}-{uuid.uuid4().hex[:12]}"


def _is_roster(file: str) -> bool:
    return file.partition("/")[0] in schemas.ROSTERS


def _is_leftover(name: str) -> bool:
    return name.startswith(f"{STAGING}/") or is_partial(name)
