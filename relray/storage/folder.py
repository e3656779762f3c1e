"""A folder of files, on a local disk or under an S3 prefix. No file is ever seen half written."""

import os
import re
import shutil
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, Self

from relray.storage.uris import absolute, is_s3, join, local_path


class Folder(ABC):
    """Names are relative and may hold `/`. Reading a missing file raises `FileNotFoundError`."""

    def __init__(self, uri: str) -> None:
        self.uri = uri.removesuffix("/") or "/"

    @abstractmethod
    def names(self) -> Iterator[str]:
        """Every file in it, at any depth, in no set order. A missing folder has none."""

    @abstractmethod
    def exists(self, name: str) -> bool: ...

    @abstractmethod
    def read(self, name: str) -> bytes: ...

    @abstractmethod
    def open(self, name: str) -> BinaryIO:
        """A seekable file, for reading some of a large one."""

    @abstractmethod
    def create(self, name: str) -> AbstractContextManager[Path]:
        """A local path to fill. It becomes the file `name` if the block ends well."""

    @abstractmethod
    def move(self, name: str, new_name: str) -> None: ...

    @abstractmethod
    def delete(self, name: str) -> None:
        """Does nothing if the file is already gone."""

    def child(self, name: str) -> Self:
        return type(self)(join(self.uri, name))

    def write(self, name: str, data: bytes) -> None:
        with self.create(name) as path:
            path.write_bytes(data)

    def download(self, local: Path) -> None:
        """Copies every file into the local folder."""
        copy = LocalFolder(absolute(local))
        for name in self.names():
            if not name.startswith("/") and ".." not in name.split("/"):  # keys may say anything
                copy.write(name, self.read(name))

    def upload(self, local: Path) -> None:
        """Copies every file of the local folder into this one."""
        for name in LocalFolder(absolute(local)).names():
            with self.create(name) as path:
                shutil.copyfile(local / name, path)


class LocalFolder(Folder):
    @property
    def path(self) -> Path:
        return local_path(self.uri)

    def names(self) -> Iterator[str]:
        for parent, _, files in os.walk(self.path):
            inside = Path(parent).relative_to(self.path)
            yield from ((inside / name).as_posix() for name in files)

    def exists(self, name: str) -> bool:
        return (self.path / name).is_file()

    def read(self, name: str) -> bytes:
        return (self.path / name).read_bytes()

    def open(self, name: str) -> BinaryIO:
        return (self.path / name).open("rb")

    @contextmanager
    def create(self, name: str) -> Iterator[Path]:
        target = self.path / name
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".{uuid.uuid4().hex}.partial")
        try:
            yield partial
            _sync(partial)
            _rename(partial, target)
        finally:
            partial.unlink(missing_ok=True)

    def move(self, name: str, new_name: str) -> None:
        (self.path / new_name).parent.mkdir(parents=True, exist_ok=True)
        _rename(self.path / name, self.path / new_name)

    def delete(self, name: str) -> None:
        with suppress(FileNotFoundError):
            (self.path / name).unlink()
            _sync((self.path / name).parent)


def open_folder(location: str | os.PathLike[str]) -> Folder:
    """The folder at a path or `s3://` prefix. It need not exist yet, but its bucket must."""
    uri = absolute(location)
    if not is_s3(uri):
        return LocalFolder(uri)
    from relray.storage import s3  # boto3 is slow to import
    from relray.storage.s3_folder import S3Folder

    s3.check_reachable(join(uri))
    return S3Folder(uri)


def is_partial(name: str) -> bool:
    """Whether this is a local file that `create` is still filling, or that a crash left."""
    return bool(re.search(r"(^|/)\.[0-9a-f]{32}\.partial$", name))


def _rename(source: Path, target: Path) -> None:
    source.replace(target)
    _sync(target.parent)


def _sync(path: Path) -> None:
    """Puts a file, or a folder's entries, on the disk, so that a power cut reorders no steps."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
