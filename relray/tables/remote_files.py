"""Lets DuckDB read S3 through relray's client.

DuckDB's own S3 support is an extension that it would download, with another credential chain.
"""

import copy
import functools
from datetime import UTC, datetime
from typing import Any, BinaryIO

from fsspec import AbstractFileSystem

from relray.storage.folder import Folder


class RemoteFiles(AbstractFileSystem):
    """A folder whose files never change, as `relray://NAME`."""

    protocol = "relray"
    cachable = False

    def __init__(self, folder: Folder) -> None:
        super().__init__()
        self._opened = functools.cache(folder.open)  # opening costs a request

    def _open(self, path: str, *_: Any, **__: Any) -> BinaryIO:
        return copy.copy(self._opened(self._strip_protocol(path)))

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        return {"name": path, "type": "file", "size": self._open(path).seek(0, 2)}

    def glob(self, path: str, *_: Any, **__: Any) -> list[str]:
        return [self._strip_protocol(path)]

    def modified(self, path: str) -> datetime:
        return datetime.fromtimestamp(0, UTC)
