"""One file of a source, as a listing sees it."""

import os
import stat
from typing import NamedTuple

import pyarrow as pa

from relray.errors import ImageError
from relray.storage import s3
from relray.storage.uris import is_s3, local_path, split_s3


class Entry(NamedTuple):
    uri: str
    version: str = ""  # empty if the file is not there
    size_bytes: int | None = None  # unknown if a manifest gave the ETag
    metadata: tuple[tuple[str, str], ...] = ()
    offset: int | None = None  # where a member's bytes start in its archive
    problem: tuple[str, str] | None = None  # the kind and message of a failure to list it


LISTING = pa.schema(
    {
        "uri": pa.string(),
        "version": pa.string(),
        "size_bytes": pa.int64(),
        "metadata": pa.map_(pa.string(), pa.string()),
        "offset": pa.int64(),
        "problem": pa.list_(pa.string()),
    }
)
READ_FAILURES = (OSError, *s3.FAILURES)


def to_table(entries: list[Entry]) -> pa.Table:
    return pa.table([list(column) for column in zip(*entries, strict=True)], schema=LISTING)


def local_version(status: os.stat_result) -> str:
    return f"{status.st_size}-{status.st_mtime_ns}"


def look_up(uri: str) -> Entry | None:
    """The file at `uri` as it is now, or None for a folder, a pipe or a device."""
    try:
        if is_s3(uri):
            bucket, key = split_s3(uri)
            head = s3.client().head_object(Bucket=bucket, Key=key)
            return Entry(uri, head["ETag"].strip('"'), head["ContentLength"])
        status = local_path(uri).stat()
    except READ_FAILURES as error:
        return Entry(uri, problem=image_error(error).args)
    if not stat.S_ISREG(status.st_mode):
        return None
    return Entry(uri, local_version(status), status.st_size)


def image_error(error: Exception) -> ImageError:
    """One of `READ_FAILURES`, with its kind."""
    if isinstance(error, s3.FAILURES):
        return ImageError(s3.failure_kind(error), f"{s3.cause(error)}.")
    kinds: dict[type, str] = {
        FileNotFoundError: "missing",
        NotADirectoryError: "missing",
        PermissionError: "denied",
    }
    reason = getattr(error, "strerror", None) or error
    return ImageError(kinds.get(type(error), "unreadable"), f"{reason}.")
