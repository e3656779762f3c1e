"""Reading a file only if it is still the version that was listed."""

import os

from relray.errors import ImageError
from relray.storage import s3
from relray.storage.entries import READ_FAILURES, image_error, local_version
from relray.storage.uris import is_s3, local_path

MAX_BYTES = 2**30  # a 150-megapixel, 16-bit TIFF fits


def read_version(uri: str, version: str, offset: int | None = None, size: int = 0) -> bytes:
    """The whole file, or up to `size` bytes from `offset`. Failures are `ImageError`s."""

    def check(found: str, length: int) -> None:
        if (found := found.strip('"')) != version:
            raise ImageError("changed", f"Listed as version {version}, but it is now {found}.")
        if length > MAX_BYTES:
            raise ImageError("too_large", f"{length:,} bytes; the limit is {MAX_BYTES:,}.")

    if offset is not None and size == 0:
        return b""  # HTTP cannot ask for an empty range
    try:
        if is_s3(uri):
            part = {} if offset is None else {"Range": f"bytes={offset}-{offset + size - 1}"}
            return s3.read(uri, check=check, **part)[0]
        with local_path(uri).open("rb") as file:
            status = os.fstat(file.fileno())
            length = status.st_size if offset is None else size
            check(local_version(status), length)
            file.seek(offset or 0)
            data = file.read(length)
            check(local_version(os.fstat(file.fileno())), length)  # a writer may be at work
            return data
    except READ_FAILURES as error:
        failure = image_error(error)
        if failure.kind == "missing":
            raise ImageError("deleted", "It was deleted after it was listed.") from error
        raise failure from error
