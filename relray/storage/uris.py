"""URIs: an absolute path or `s3://bucket/key`, never percent-encoded."""

import hashlib
import os
import re
from pathlib import Path
from urllib.parse import unquote

from relray.errors import RelrayError

S3 = "s3://"
MEMBER = "!/"  # between an archive's URI and the name of a file inside it

_SCHEME = re.compile(r"([a-z][a-z0-9+.-]+)://(.*)", re.IGNORECASE | re.DOTALL)
_ESCAPED_BYTE = re.compile(rb"\\x([89a-f][0-9a-f])")


def absolute(location: str | os.PathLike[str], base: str | None = None) -> str:
    """The URI of what a user typed. A relative path starts at the folder `base`, or here."""
    text = os.fspath(location)
    if not text:
        raise RelrayError("A location is empty: give a path or an s3:// URI.")
    if match := _SCHEME.fullmatch(text):
        scheme, rest = match[1].lower(), match[2]
        if scheme in ("s3", "s3a", "s3n") and rest.partition("/")[0]:
            return S3 + rest
        if scheme != "file":
            raise RelrayError(f"Cannot reach {text}: give a local path or s3://BUCKET/KEY.")
        text = unquote(rest.removeprefix("localhost"))
    if base and is_s3(base) and not text.startswith("/"):
        return S3 + os.path.normpath(join(base, text).removeprefix(S3))
    # Links stay as they were named, so that re-pointing one does not rename every image.
    text = os.path.expanduser(text)  # noqa: PTH111
    return printable(os.path.abspath(os.path.join(base or "", text)))  # noqa: PTH100, PTH118


def is_s3(uri: str) -> bool:
    return uri.startswith(S3)


def split_s3(uri: str) -> tuple[str, str]:
    """The bucket and the key. `urlparse` would cut keys at `?` and `#`."""
    bucket, _, key = uri.removeprefix(S3).partition("/")
    return bucket, key


def join(folder: str, name: str = "") -> str:
    """`folder/name`. With no name, what every URI inside the folder starts with."""
    return f"{folder.removesuffix('/')}/{name}"


def image_id(uri: str) -> str:
    """128 bits, in hex. In SQL: `left(sha256(uri), 32)`."""
    return hashlib.sha256(uri.encode()).hexdigest()[:32]


def printable(name: str) -> str:
    r"""A file name as valid Unicode: a byte that is not UTF-8 is spelled like `\xe9`."""
    if name.isascii():
        return name
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def local_path(uri: str) -> Path:
    """The file that a local URI names. This undoes `printable`."""
    if "\\x" not in uri or os.path.lexists(uri):
        return Path(uri)
    raw = _ESCAPED_BYTE.sub(lambda match: bytes.fromhex(match[1].decode()), uri.encode())
    return Path(os.fsdecode(raw))
