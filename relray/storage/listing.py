"""Every file under a local folder or an S3 prefix, streamed, and each one once."""

import os
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice, pairwise
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote_plus
from xml.etree import ElementTree

from relray.storage import s3
from relray.storage.entries import Entry, image_error, local_version, look_up
from relray.storage.uris import S3, join, local_path, printable, split_s3

PAGE = 1000  # keys
LISTERS = 16  # requests in flight
_LAST_CHARACTER = "\U0010ffff" * 2  # Unicode keeps it out of text
_SORTED_AT_ONCE = 100_000  # names of one local folder


def walk_folder(uri: str) -> Iterator[Entry]:
    """A folder that cannot be read comes as an entry with a problem, and a `/` after its name.

    Links to folders are followed last, and only to where the walk has not been. A link cycle
    then ends, and a file keeps its real name when a link offers a second one.
    """
    root = local_path(uri)
    seen = {_identity(parent) for parent in root.resolve().parents}
    folders, links = [os.fspath(root)], deque[str]()
    while folders or links:
        folder = folders.pop() if folders else links.popleft()
        try:
            if (identity := _identity(Path(folder))) in seen:
                continue
            seen.add(identity)
            for child in _children(folder):
                if child.is_dir(follow_symlinks=False):
                    folders.append(child.path)
                elif child.is_symlink() and Path(child).is_dir():
                    links.append(child.path)
                elif entry := _file_entry(child):
                    yield entry
        except FileNotFoundError:
            continue  # removed since its parent was read
        except OSError as error:
            yield Entry(join(printable(folder)), problem=image_error(error).args)


def _identity(folder: Path) -> tuple[int, int]:
    status = folder.stat()
    return status.st_dev, status.st_ino


def _children(folder: str) -> Iterator[os.DirEntry[str]]:
    with os.scandir(folder) as children:
        while some := sorted(islice(children, _SORTED_AT_ONCE), key=attrgetter("name")):
            yield from some


def _file_entry(child: os.DirEntry[str]) -> Entry | None:
    uri = printable(child.path)
    try:
        if child.is_file():
            status = child.stat()
            return Entry(uri, local_version(status), status.st_size)
    except OSError:
        pass  # `look_up` names the problem
    return look_up(uri)


class _Span(NamedTuple):
    """The keys that start with `prefix`, from some point on."""

    prefix: str
    position: dict[str, str]  # StartAfter or ContinuationToken, or nothing for the start


def walk_prefix(uri: str) -> Iterator[Entry]:
    """Keys need no `/` to be listed in parallel: a span splits as its pages reveal its shape."""
    bucket, prefix = split_s3(join(uri))
    client = s3.new_client(s3.patience())
    client.meta.events.register("before-parse.s3.ListObjectsV2", _take_contents)
    list_page = partial(client.list_objects_v2, Bucket=bucket, MaxKeys=PAGE)
    pool = ThreadPoolExecutor(LISTERS)

    def request(span: _Span) -> tuple[_Span, Any]:
        with s3.explained(uri, "list"):
            return span, list_page(Prefix=span.prefix, **span.position)

    pending = deque([pool.submit(request, _Span(prefix, {}))])
    try:
        while pending:
            span, page = pending.popleft().result()
            if page.get("IsTruncated"):
                halves = len(pending) + 1 < LISTERS and _split(
                    span, [o[0] for o in page["objects"]]
                )
                rest = _Span(span.prefix, {"ContinuationToken": page["NextContinuationToken"]})
                pending.extend(pool.submit(request, each) for each in halves or [rest])
            for key, etag, size in page["objects"]:
                if not key.endswith("/"):  # the marker of an empty folder
                    yield Entry(f"{S3}{bucket}/{key}", etag, size)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _split(span: _Span, keys: list[str]) -> list[_Span]:
    """What follows a page, as two spans: the keys that start much like its own, and the rest.

    After `img/0042000` to `img/0042999` they are the remainder of `img/004`, and all beyond it.
    The store applies both bounds, so no page is fetched twice.
    """
    shared = len(os.path.commonprefix(keys))  # noqa: RUF071
    ordered = all(first < second for first, second in pairwise(keys))  # not so in every store
    if shared <= len(span.prefix) or not ordered:
        return []
    stem = keys[-1][: max(shared - 1, len(span.prefix) + 1)]
    beyond = stem + _LAST_CHARACTER
    return [_Span(stem, {"StartAfter": keys[-1]}), _Span(span.prefix, {"StartAfter": beyond})]


def _take_contents(
    response_dict: dict[str, Any], customized_response_dict: dict[str, Any], **_: object
) -> None:
    """Moves a page's objects out of botocore's way. Its parser would be most of the cost."""
    if response_dict["status_code"] != 200:
        return
    page = ElementTree.fromstring(response_dict["body"])
    namespace = page.tag.removesuffix("ListBucketResult")
    contents, key, etag, size = (namespace + tag for tag in ("Contents", "Key", "ETag", "Size"))
    unescape = unquote_plus if page.findtext(f"{namespace}EncodingType") == "url" else str
    customized_response_dict["objects"] = [
        (
            unescape(item.findtext(key, "")),
            item.findtext(etag, "").strip('"'),
            int(item.findtext(size, "0")),
        )
        for item in page.iterfind(contents)
    ]
    page[:] = [child for child in page if child.tag != contents]
    response_dict["body"] = ElementTree.tostring(page)
