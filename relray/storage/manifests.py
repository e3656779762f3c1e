"""Manifests: tables and lists that name images."""

import json
import posixpath
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from relray.errors import RelrayError
from relray.storage.entries import Entry
from relray.storage.rows import SUFFIXES, Row, no_such_column, plain_name, read_rows
from relray.storage.uris import S3, absolute, is_s3

LOCATION_COLUMNS = (  # where there are several, the earliest counts
    *("uri", "s3_uri", "image_uri", "path", "s3_path", "image_path", "file_path"),
    *("file", "file_name", "image_file", "image_name", "image", "photo", "url", "image_url", "key"),
)


def is_manifest(uri: str) -> bool:
    return uri.lower().endswith(SUFFIXES)


def read_manifest(uri: str) -> Iterator[Entry]:
    """An entry for each row, repeats included. Only those with an ETag have a version yet."""
    folder = posixpath.dirname(uri)
    for row in read_rows(uri, LOCATION_COLUMNS):
        try:
            entry = _entry(row, folder)
        except RelrayError as error:
            raise RelrayError(f"In the manifest {uri}: {error}") from error
        if entry:
            yield entry


def _entry(row: Row, folder: str) -> Entry | None:
    column, bucket_column, etag_column = _roles(tuple(row))
    location, bucket, etag = row.pop(column), row.pop(bucket_column, ""), row.pop(etag_column, "")
    if location in (None, ""):
        return None
    if not isinstance(location, str) or "\0" in location:
        raise RelrayError(f"the column {column!r} must hold paths, not {location!r:.60}.")
    uri = f"{S3}{bucket}/{location}" if bucket else absolute(location, folder)
    version = str(etag).strip('"') if etag and is_s3(uri) else ""
    metadata = ((name, _text(value)) for name, value in row.items() if value not in (None, ""))
    return Entry(uri, version, metadata=tuple(sorted(metadata)))


@lru_cache(maxsize=64)
def _roles(columns: tuple[str, ...]) -> tuple[str, Any, Any]:
    """The columns that hold the location, its bucket if the location is a key, and the ETag."""
    named = {plain_name(column): column for column in columns}
    if "bucket" in named and "key" in named:
        return named["key"], named["bucket"], named.get("etag")
    for name in map(plain_name, LOCATION_COLUMNS):
        if name in named:
            return named[name], None, named.get("etag")
    raise RelrayError(f"{no_such_column(LOCATION_COLUMNS)}.")


def _text(value: object) -> str:
    if isinstance(value, bool | list | dict):
        return json.dumps(value, default=str, ensure_ascii=False)
    return str(value)
