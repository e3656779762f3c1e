import tarfile

import pytest

from relray.errors import ImageError
from relray.storage import archives
from relray.storage.fetch import fetch, fetch_uri
from relray.storage.sources import open_source
from tests.pictures import tarred
from tests.storage.conftest import listed

LONG = "deep/" + "é" * 90 + "!/b.PNG"
SHARD = tarred(
    [("./a.jpg", b"old"), ("a.json", b"{}"), (LONG, b"long"), ("a.jpg", b"new"), ("0.jpg", b"")]
)
CONTENTS = {"a.jpg": b"new", LONG: b"long", "0.jpg": b""}


def test_members_are_listed_once_with_their_archives_version(place):
    place.put("s.tar", SHARD)
    for uri in (place.uri, f"{place.uri}/s.tar"):
        source = open_source(uri)
        rows = listed(source)
        assert {n.removeprefix("s.tar!/"): fetch(row) for n, row in rows.items()} == CONTENTS
        assert (len({row["version"] for row in rows.values()}), source.ignored) == (1, 1)
    assert fetch_uri(f"{place.uri}/s.tar!/{LONG}") == b"long"
    with pytest.raises(ImageError, match="no such file"):
        fetch_uri(f"{place.uri}/s.tar!/nothing.jpg")


def test_shards_by_range_pattern_and_manifest(place):
    for number in range(3):
        place.put(f"s-0{number}.tar", tarred([("a.jpg", b"a"), ("b.jpg", b"b")]))
    expected = {"s-01.tar!/a.jpg", "s-02.tar!/a.jpg"}
    assert set(listed(place.uri + "/s-{01..02}.tar", exclude=["b.jpg"])) == expected
    assert set(listed(place.uri, include=["s-0[12].tar"], exclude=["b.jpg"])) == expected
    assert set(listed(place.uri, include=["a.*"], exclude=["s-00.tar"])) == expected
    place.put("m.csv", b"path,set\ns-01.tar!/a.jpg,x\ns-01.tar,x\ns-02.tar!/a.jpg,x")
    rows = listed(f"{place.uri}/m.csv")
    assert set(rows) == {*expected, "s-01.tar!/b.jpg"}
    assert all(r["metadata"] == [("set", "x")] and fetch(r) in b"ab" for r in rows.values())


def test_an_unchanged_archive_is_not_read_again(prefix, proxy):
    prefix.put("s.tar", SHARD)
    first = listed(prefix.uri)
    archives._index.cache_clear()  # as in a new process
    proxy.requests.clear()
    assert listed(prefix.uri) == first
    assert not [request for request in proxy.requests if "s.tar" in request]
    archives.drop_index(f"{prefix.uri}/s.tar", first["s.tar!/a.jpg"]["version"])
    assert listed(prefix.uri) == first
    assert [request for request in proxy.requests if "s.tar" in request]
    prefix.put("s.tar", tarred([("c.jpg", b"c")]))
    assert set(listed(prefix.uri)) == {"s.tar!/c.jpg"}
    with pytest.raises(ImageError) as failure:
        fetch(first["s.tar!/a.jpg"])
    assert failure.value.kind == "changed"


def outcomes(source):
    def outcome(row):
        try:
            return len(fetch(row))
        except ImageError as error:
            return error.kind

    return {name.removeprefix("s.tar"): outcome(row) for name, row in listed(source).items()}


@pytest.mark.parametrize(
    ("length", "expected"),
    [
        (2100, {"!/a.jpg": 600, "!/b.jpg": "truncated", "": "truncated"}),
        (2048, {"!/a.jpg": 600, "!/b.jpg": "truncated", "": "truncated"}),
        (1600, {"!/a.jpg": 600, "": "truncated"}),
        (100, {"": "undecodable"}),
        (0, {"": "undecodable"}),
    ],
)
def test_a_cut_archive_gives_what_it_has_and_an_error(place, length, expected):
    place.put("s.tar", tarred([("a.jpg", bytes(600)), ("b.jpg", bytes(600))])[:length])
    source = open_source(place.uri)
    assert outcomes(source) == expected
    assert source.complete == (expected[""] == "undecodable")


def test_an_archive_that_cannot_be_read_now_is_read_later(prefix, proxy):
    prefix.put("s.tar", tarred([("a.jpg", b"a")]))
    proxy.inject("deny", match="s.tar", times=1)
    source = open_source(prefix.uri)
    assert (outcomes(source), source.complete) == ({"": "denied"}, False)
    assert outcomes(prefix.uri) == {"!/a.jpg": 1}


def test_a_hard_link_is_an_image_of_its_own(folder, tmp_path):
    (tmp_path / "a.jpg").write_bytes(b"same")
    (tmp_path / "b.jpg").hardlink_to(tmp_path / "a.jpg")
    with tarfile.open(f"{folder.uri}/s.tar", "w") as tar:
        for name in ("a.jpg", "b.jpg"):
            tar.add(tmp_path / name, name)
    assert outcomes(folder.uri) == {"!/a.jpg": 4, "!/b.jpg": 4}
