"""The bytes of one image. Safe to call from many threads; failures are `ImageError`s."""

from collections.abc import Mapping
from typing import Any

from relray.errors import ImageError
from relray.storage.archives import archive_of, find
from relray.storage.versions import read_version


def fetch(row: Mapping[str, Any]) -> bytes:
    """The file that a row of a listing names, at the version that was listed and no other."""
    if row.get("problem"):
        raise ImageError(*row["problem"])
    if row.get("offset") is None:
        return read_version(row["uri"], row["version"])
    return read_version(archive_of(row["uri"]), row["version"], row["offset"], row["size_bytes"])


def fetch_uri(uri: str) -> bytes:
    """The file or the member of an archive at `uri`, as it is now."""
    if (entry := find(uri)) is None:
        raise ImageError("missing", "It is not a file.")
    return fetch(entry._asdict())
