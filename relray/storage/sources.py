"""A SOURCE of any kind, as one stream of the images in it."""

import os
import posixpath
import re
import sqlite3
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from itertools import chain

import pyarrow as pa

from relray.errors import RelrayError
from relray.storage import s3
from relray.storage.archives import find, members
from relray.storage.entries import Entry, look_up, to_table
from relray.storage.listing import walk_folder, walk_prefix
from relray.storage.manifests import is_manifest, read_manifest
from relray.storage.rows import SUFFIXES
from relray.storage.selection import Selection, extension, is_archive, is_image, names_images
from relray.storage.uris import MEMBER, absolute, image_id, is_s3, join

BATCH_ROWS = 50_000
BATCH_SECONDS = 2.0  # a slow listing hands over what it has
_SHARD_RANGE = re.compile(r"(.*)\{(\d+)\.\.(\d+)\}([^{}]*\.tar)", re.IGNORECASE)


def open_source(
    source: str | os.PathLike[str], *, include: Iterable[str] = (), exclude: Iterable[str] = ()
) -> "Source":
    """A folder, a prefix, a manifest, an image, or shards such as `part-{000..127}.tar`.

    It lists as far as the first image, so a source that is missing or empty fails here.
    """
    uri, selection = absolute(source), Selection(include, exclude)
    is_file_name = is_manifest(uri) or names_images(uri)
    if is_s3(uri):
        s3.check_reachable(uri, may_be_denied=is_file_name)
    if shards := _SHARD_RANGE.fullmatch(uri):
        start, first, last, end = shards.groups()
        names = (f"{start}{n:0{len(first)}}{end}" for n in range(int(first), int(last) + 1))
        return Source(uri, map(Entry, names), selection, named=True)
    entry = look_up(uri) if is_file_name or not is_s3(uri) else None
    if entry is None:
        files = walk_prefix(uri) if is_s3(uri) else walk_folder(uri)
        return Source(uri.removesuffix("/") or "/", files, selection, named=False)
    if entry.problem:
        raise RelrayError(f"Cannot read the source {uri}: {entry.problem[1]} Check its name.")
    if not is_file_name:
        raise RelrayError(
            f"{uri} is not a folder, an image, an uncompressed .tar or a manifest "
            f"({', '.join(SUFFIXES)}): give one of those."
        )
    return Source(uri, read_manifest(uri) if is_manifest(uri) else [entry], selection, named=True)


class Source:
    """One listing. `ignored` and `complete` are final once `batches` has ended."""

    def __init__(
        self, uri: str, files: Iterable[Entry], selection: Selection, *, named: bool
    ) -> None:
        """`named`: the user named the files one by one, so they may repeat or be missing."""
        self.uri = uri
        self.ignored = 0  # files that are not images
        self.complete = False  # whether an image that was not listed is surely gone
        self._root = join(posixpath.dirname(uri) if named else uri)  # patterns apply below it
        self._selection = selection
        self._named = named
        images = self._images(files)
        if (first := next(images, None)) is None:
            raise RelrayError(self._why_empty())
        if first.problem and first.uri == join(uri):
            raise RelrayError(f"Cannot list {uri}: {first.problem[1]} Check its permissions.")
        self._entries = chain([first], images)

    def batches(self) -> Iterator[pa.Table]:
        """Tables with the schema `entries.LISTING`. No URI comes twice."""
        batch: list[Entry] = []
        due = time.monotonic() + BATCH_SECONDS
        for entry in self._entries:
            batch.append(entry)
            if len(batch) >= BATCH_ROWS or time.monotonic() > due:
                yield to_table(batch)
                batch, due = [], time.monotonic() + BATCH_SECONDS
        if batch:
            yield to_table(batch)

    def _images(self, files: Iterable[Entry]) -> Iterator[Entry]:
        entries: Iterable[Entry] = filter(self._wants, _distinct(files) if self._named else files)
        if self._named:
            entries = _with_versions(entries)
        entries = _expanded(entries, lambda entry: is_archive(entry.uri), members, threads=8)
        if self._named:  # a manifest may name both an archive and one of its members
            entries = _distinct(entries, among=lambda entry: entry.offset is not None)
        gaps = False
        for entry in entries:
            if entry.problem and _holds_files(entry):
                gaps |= entry.problem[0] not in ("missing", "undecodable")
            if entry.offset is None or self._wants(entry):
                yield entry
        self.complete = not gaps

    def _wants(self, entry: Entry) -> bool:
        path = entry.uri.removeprefix(self._root).replace(f".tar{MEMBER}", ".tar/")
        if _holds_files(entry):
            return self._selection.may_want_inside(path.rstrip("/"))
        if not self._selection.wants(path):
            return False
        pointed_at = self._selection.include or (self._named and MEMBER not in entry.uri)
        if is_image(path) or (pointed_at and not extension(path)):
            return True
        self.ignored += 1
        return False

    def _why_empty(self) -> str:
        if self._selection.include or self._selection.exclude:
            return f"No image in {self.uri} is left by --include and --exclude: check them."
        if self.ignored:
            return (
                f"{self.uri} has no images, only {self.ignored:,} other files. "
                "For images without an extension, add --include '*'."
            )
        state = "empty or missing" if is_s3(self.uri) and not self._named else "empty"
        return f"The source {self.uri} is {state}: check its name."


def _holds_files(entry: Entry) -> bool:
    return entry.offset is None and (is_archive(entry.uri) or entry.uri.endswith("/"))


def _distinct(
    entries: Iterable[Entry], among: Callable[[Entry], bool] = lambda _: True
) -> Iterator[Entry]:
    # A set of ten million URIs would take over a gigabyte. This one spills to a temporary file.
    with closing(sqlite3.connect("", check_same_thread=False)) as seen:
        seen.execute("create table seen (id text primary key) without rowid")
        add = "insert or ignore into seen values (?)"
        for entry in entries:
            if not among(entry) or seen.execute(add, (image_id(entry.uri),)).rowcount:
                yield entry


def _with_versions(entries: Iterable[Entry]) -> Iterator[Entry]:
    def describe(entry: Entry) -> list[Entry]:
        found = find(entry.uri)
        return [found._replace(metadata=entry.metadata)] if found else []

    def local_ones_described() -> Iterator[Entry]:
        reached = False
        for entry in entries:
            if is_s3(entry.uri) and not reached:
                s3.check_reachable(entry.uri, may_be_denied=True)
                reached = True
            yield from [entry] if is_s3(entry.uri) else describe(entry)

    def needs_request(entry: Entry) -> bool:
        return is_s3(entry.uri) and (not entry.version or is_archive(entry.uri))

    return _expanded(local_ones_described(), needs_request, describe, threads=32)


def _expanded(
    entries: Iterable[Entry],
    applies: Callable[[Entry], bool],
    expand: Callable[[Entry], list[Entry]],
    threads: int,
) -> Iterator[Entry]:
    """The entries, with some replaced by what `expand` makes of them, a few at a time."""
    pending = deque[Future[list[Entry]]]()
    pool = ThreadPoolExecutor(threads)
    try:
        for entry in entries:
            if not applies(entry):
                yield entry
                continue
            pending.append(pool.submit(expand, entry))
            if len(pending) >= threads:
                yield from pending.popleft().result()
        for future in pending:
            yield from future.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
