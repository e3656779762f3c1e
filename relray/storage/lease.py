"""One writer at a time. A lease is the right to replace one JSON document in a folder."""

import json
from collections.abc import Callable
from typing import Any, Protocol

from filelock import FileLock, Timeout

from relray.errors import RelrayError
from relray.storage.folder import Folder, LocalFolder

Document = dict[str, Any]


class Lease(Protocol):
    document: Document

    def record(self, document: Document) -> None:
        """Replaces the document, atomically, or raises if another writer has taken over."""

    def release(self) -> None: ...


def acquire(folder: Folder, name: str, first: Document, notify: Callable[[str], object]) -> Lease:
    """The lease on the document `name`, which is `first` if it is new. Refuses a live holder."""
    if isinstance(folder, LocalFolder):
        return _FileLease(folder, name, first)
    from relray.storage.s3_folder import S3Folder
    from relray.storage.s3_lease import S3Lease

    return S3Lease(S3Folder(folder.uri), name, first, notify)


def busy(folder: Folder) -> RelrayError:
    return RelrayError(
        f"Another relray command is writing to {folder.uri}: wait for it to end, or stop it."
    )


class _FileLease:
    """`flock`, which the kernel releases when its holder dies."""

    def __init__(self, folder: LocalFolder, name: str, first: Document) -> None:
        self._folder, self._name = folder, name
        self._lock = FileLock((folder.path / name).with_name("lock"), thread_local=False)
        try:
            self._lock.acquire(blocking=False)
        except Timeout:
            raise busy(folder) from None
        try:
            # Writing it even when it exists shows at once whether the folder can be written to.
            self.record(json.loads(folder.read(name)) if folder.exists(name) else first)
        except BaseException:
            self.release()
            raise

    def record(self, document: Document) -> None:
        self._folder.write(self._name, json.dumps(document).encode())
        self.document = document

    def release(self) -> None:
        self._lock.release()
