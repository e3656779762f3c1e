import json

import pytest

from relray.errors import ImageError, RelrayError
from relray.models.given_boxes import given_objects, index_boxes


@pytest.fixture
def index(tmp_path, monkeypatch):
    """Indexes a file in which image N of `names` is 100 x 50, with a box of the class named N."""
    monkeypatch.setenv("RELRAY_CACHE", str(tmp_path / "cache"))

    def write(*names, **more):
        coco = {
            "images": [
                {"id": n, "file_name": x, "width": 100, "height": 50} for n, x in enumerate(names)
            ],
            "categories": [{"id": n, "name": str(n)} for n in range(len(names))],
            "annotations": [
                {"image_id": n, "category_id": n, "bbox": [10, 10, 95, 20], **more}
                for n in range(len(names))
            ],
        }
        (tmp_path / "boxes.json").write_text(json.dumps(coco), encoding="utf-8-sig")
        return index_boxes(str(tmp_path / "boxes.json"))

    return write


def test_the_longest_end_of_a_uri_names_its_entry(index):
    folder = index("a.jpg", "2024\\a.jpg", "s3://other/2024/a.jpg", "./b.jpg")
    uris = ["/p/a.jpg", "s3://b/2024/a.jpg", "s3://other/2024/a.jpg", "/p/x.tar!/b.jpg"]
    assert [given_objects(folder, uri, (100, 50)).labels for uri in uris] == [
        ["0"],
        ["1"],
        ["2"],
        ["3"],
    ]
    with pytest.raises(ImageError, match="no image of this name"):
        given_objects(folder, "/p/aa.jpg", (100, 50))
    assert b"a.jpg" not in b"".join(file.read_bytes() for file in folder.iterdir())


def test_boxes_follow_a_resized_copy_but_not_a_turned_one(index):
    folder = index("a.jpg", score=0.75)
    found = given_objects(folder, "/a.jpg", (200, 100))
    assert (found.boxes.tolist(), found.scores.tolist()) == ([[20, 20, 200, 60]], [0.75])
    with pytest.raises(ImageError, match="upright it has 50 x 100"):
        given_objects(folder, "/a.jpg", (50, 100))


def test_an_ambiguous_or_impossible_file_is_refused(index):
    with pytest.raises(RelrayError, match="twice"):
        index("a.jpg", "./a.jpg")
    with pytest.raises(RelrayError, match="not from 0 to 1"):
        index("a.jpg", score=87)
