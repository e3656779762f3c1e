import os
from pathlib import Path

import pytest

from relray.errors import RelrayError
from relray.storage import sources
from relray.storage.fetch import fetch, fetch_uri
from relray.storage.sources import open_source
from tests.storage.conftest import listed

NAMES = [
    *("with space.jpg", "#1.jpg", "what?.png", "a;b.jpg", "100%.jpg", "a%20b.jpg", "a+b.jpg"),
    *("*.jpg", "[1].jpg", 'it\'s "so".jpg', "猫/кот.webp", "_DSC0001.JPG", ".hidden.jpg"),
    *("_deep/.er/still.HEIC", "wow!/x.tif", "<&>.gif", "list.csv/inside.jpg"),
]


def test_any_legal_name_is_listed_once_and_fetched(place):
    place.fill(*NAMES, "notes.md", "README", ".DS_Store", "._DSC0001.JPG")
    source = open_source(place.uri + "/")
    rows = listed(source)
    assert {name: fetch(row) for name, row in rows.items()} == {n: n.encode() for n in NAMES}
    assert all(row["size_bytes"] == len(name.encode()) for name, row in rows.items())
    assert (source.uri, source.ignored, source.complete) == (place.uri, 4, True)


def test_a_prefix_is_a_whole_folder_name(place):
    place.fill("cats/a.jpg", "cats-old/b.jpg", "cats.jpg")
    assert list(listed(f"{place.uri}/cats")) == ["cats/a.jpg"]
    assert list(listed(f"{place.uri}/cats.jpg")) == ["cats.jpg"]


@pytest.mark.parametrize(
    ("include", "exclude", "expected"),
    [
        (["*.png"], [], "b.png"),
        (["2024/*"], [], "2024/thumbs/c.jpg 2024/a.jpg 2024/scan"),
        ([], ["thumbs"], "2024/a.jpg b.png old/2024/a.jpg"),
        ([], ["**/thumbs/**", "/2024"], "b.png old/2024/a.jpg"),
        (["a.*", "b.*"], ["old/"], "2024/a.jpg b.png"),
        ("2024/**/*.jpg", [], "2024/thumbs/c.jpg 2024/a.jpg"),
    ],
)
def test_include_and_exclude(folder, include, exclude, expected):
    folder.fill(
        "2024/a.jpg", "2024/thumbs/c.jpg", "2024/scan", "2024/a.xmp", "old/2024/a.jpg", "b.png"
    )
    assert set(listed(folder.uri, include=include, exclude=exclude)) == set(expected.split())


def test_a_missing_or_empty_source_says_so(place):
    place.fill("texts/a.md", "a.jpg")
    for name, options, message in [
        ("/nothing", {}, "missing|No such file"),
        ("/nothing.csv", {}, "Cannot read the source"),
        ("/texts", {}, "no images, only 1 other"),
        ("", {"exclude": ["*.jpg"]}, "--exclude"),
    ]:
        with pytest.raises(RelrayError, match=message):
            open_source(place.uri + name, **options)


def test_local_sources_of_no_use(folder):
    with pytest.raises(RelrayError, match="is empty"):
        open_source(folder.uri)
    folder.fill("shard.tar.gz")
    with pytest.raises(RelrayError, match="uncompressed"):
        open_source(f"{folder.uri}/shard.tar.gz")


def test_links_are_followed_but_never_twice(folder, tmp_path):
    folder.fill("real/a.jpg", "../outside/b.jpg", "../sibling.jpg")
    root = Path(folder.uri)
    links = {"alias": "real", "real/up": "..", "above": "..", "far": "../outside", "far2": "far"}
    links |= {"c.jpg": "real/a.jpg", "broken.jpg": "nothing", "loop.jpg": "loop.jpg"}
    for name, target in links.items():
        (root / name).symlink_to(target)
    (tmp_path / "outside/back").symlink_to(root)
    os.mkfifo(root / "pipe.jpg")
    rows = listed(folder.uri)
    assert {name: row["problem"] and row["problem"][0] for name, row in rows.items()} == {
        **dict.fromkeys(["real/a.jpg", "far/b.jpg", "c.jpg"]),
        "broken.jpg": "missing",
        "loop.jpg": "unreadable",
    }


def test_a_name_that_is_not_utf8(folder):
    folder.put(os.fsdecode(b"caf\xe9.jpg"), b"coffee")
    row = listed(folder.uri)["caf\\xe9.jpg"]
    assert fetch(row) == fetch_uri(row["uri"]) == b"coffee"


def test_an_unreadable_folder_is_reported_and_the_listing_is_not_complete(folder, monkeypatch):
    folder.fill("a.jpg", "private/b.jpg")
    scandir = os.scandir

    def guarded(path):  # permissions would not stop root
        if str(path).endswith("private"):
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", guarded)
    source = open_source(folder.uri)
    rows = listed(source)
    assert (set(rows), source.complete) == ({"a.jpg", "private/"}, False)
    assert rows["private/"]["problem"][0] == "denied"
    with pytest.raises(RelrayError, match="Permission denied"):
        open_source(f"{folder.uri}/private")


def test_batches_are_bounded(folder, monkeypatch):
    monkeypatch.setattr(sources, "BATCH_ROWS", 2)
    monkeypatch.setattr(sources, "BATCH_SECONDS", 1e9)
    folder.fill(*(f"{number}.jpg" for number in range(5)))
    assert [len(batch) for batch in open_source(folder.uri).batches()] == [2, 2, 1]
