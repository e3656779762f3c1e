"""Large prefixes, in small pages."""

import hashlib
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from relray.storage import listing, s3


class PagedStore:
    """Lists keys in the order of `order`, as a store with pages of `size` would."""

    def __init__(self, keys, size, order=str):
        self.keys, self.size, self.order = sorted(keys, key=order), size, order
        self.meta = SimpleNamespace(events=SimpleNamespace(register=lambda *_: None))
        self.prefixes = set()

    def list_objects_v2(self, Bucket, Prefix, MaxKeys, StartAfter="", ContinuationToken=""):
        self.prefixes.add(Prefix)
        after = self.order(ContinuationToken or StartAfter)
        keys = [key for key in self.keys if key.startswith(Prefix) and self.order(key) > after]
        page = keys[: self.size]
        return {
            "objects": [(key, "etag", 1) for key in page],
            "IsTruncated": len(keys) > self.size,
            "NextContinuationToken": page and page[-1],
        }

    def walk(self):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(s3, "new_client", lambda _: self)
            return sorted(
                entry.uri.removeprefix("s3://b/") for entry in listing.walk_prefix("s3://b")
            )


@given(
    st.sets(st.text("a0/-.~é猫😀", max_size=4).map(lambda stem: f"{stem}.jpg"), min_size=20),
    st.integers(1, 4),
    st.sampled_from([str, lambda key: key.split("/")]),  # S3's order, and a file system's
)
def test_every_key_once_however_the_spans_split(keys, size, order):
    assert PagedStore(keys, size, order).walk() == sorted(keys)


@pytest.mark.parametrize("name", ["img/{:07}".format, lambda n: hashlib.md5(b"%d" % n).hexdigest()])
def test_a_flat_prefix_is_split(name):
    store = PagedStore(map(name, range(2000)), 20)
    assert store.walk() == store.keys
    assert len(store.prefixes) > 8


def test_a_real_store_in_small_pages(prefix, s3, bucket, monkeypatch):
    monkeypatch.setattr(listing, "PAGE", 2)
    stems = ["a", "a-b", "a b", "a+", "a/a", "ab/", "猫"]
    names = [f"{stem}{end}" for stem in stems for end in ("0.jpg", "00.jpg", "01.jpg", "1/x.jpg")]
    prefix.fill(*names)
    s3.put_object(Bucket=bucket, Key="photos/empty/")
    entries = list(listing.walk_prefix(prefix.uri))
    assert sorted(entry.uri for entry in entries) == sorted(f"{prefix.uri}/{n}" for n in names)
    assert {e.version for e in entries} == {hashlib.md5(n.encode()).hexdigest() for n in names}
