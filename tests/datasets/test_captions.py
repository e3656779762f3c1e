import csv
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from relray.datasets.captions import CaptionedImage, KnownObject, in_split, read_captions
from relray.errors import RelrayError

TOKENS = 'a.jpg#0\t"Hello" says a dog .\na.jpg#1\tA dog , running .\nb.jpg#0\tA cat .\n'
KAGGLE = 'image,caption\na.jpg,"""Hello"" says a dog ."\na.jpg,"A dog , running ."\nb.jpg,A cat .\n'
EXPECTED = [
    CaptionedImage("/photos/a.jpg", ('"Hello" says a dog .', "A dog , running .")),
    CaptionedImage("/photos/b.jpg", ("A cat .",)),
]
COCO = {
    "images": [
        {"id": 7, "file_name": "a.jpg", "width": 200, "height": 100},
        {"id": 8, "file_name": "b.jpg", "width": 200, "height": 100},
    ],
    "annotations": [
        {"image_id": number, "caption": f"{caption}\n"}
        for number, image in zip((7, 8), EXPECTED, strict=True)
        for caption in image.captions
    ],
}


def read(folder, name, text, encoding="utf-8"):
    (folder / name).write_bytes(text.encode(encoding))
    return read_captions(str(folder / name), "/photos")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("Flickr8k.token.txt", TOKENS),
        ("windows.txt", TOKENS.replace("\n", "\r\n")),
        ("captions.txt", KAGGLE),
        ("mine.csv", KAGGLE.replace("image,caption", "My photos\n\nFile name,Description")),
        ("captions_val.json", json.dumps(COCO)),
    ],
    ids=["tokens", "crlf", "kaggle", "table", "coco"],
)
def test_every_format_gives_the_same_records(tmp_path, name, text, encoding):
    assert read(tmp_path, name, text, encoding) == EXPECTED


@pytest.mark.parametrize("text", [TOKENS + "c.jpg#0\tA cow\n", KAGGLE + "c.jpg,A cow\n"])
def test_flickr_split_lists_choose_the_images(tmp_path, text):
    (tmp_path / "Flickr_8k.trainImages.txt").write_text("a.jpg\n")
    (tmp_path / "Flickr_8k.devImages.txt").write_text("b.jpg\n")
    assert [image.split for image in read(tmp_path, "captions.txt", text)] == ["train", "val"]


def test_coco_instances_beside_the_captions_give_the_objects(tmp_path):
    box = {"id": 1, "image_id": 7, "category_id": 18, "bbox": [50, 25, 50, 50]}
    instances = COCO | {"annotations": [box], "categories": [{"id": 18, "name": "dog"}]}
    (tmp_path / "instances_val.json").write_text(json.dumps(instances))
    dog, cat = read(tmp_path, "captions_val.json", json.dumps(COCO))
    assert dog.objects == (KnownObject("dog", 0.25, 0.25, 0.5, 0.75),)
    assert cat.objects == ()


def test_a_table_may_have_splits_objects_and_rows_without_a_photo(tmp_path):
    zebra = '[["zebra", 0, 0, 0.5, 1]]'
    table = {
        "image": ["a.jpg", None, None, "b.jpg"],
        "caption": [["one", "two"], ["a zebra"], ["stripes"], []],
        "split": ["Dev", None, None, "test"],
        "objects": [None, zebra, zebra, None],
    }
    pq.write_table(pa.table(table), tmp_path / "t.parquet")
    assert read_captions(str(tmp_path / "t.parquet"), "s3://bucket/photos") == [
        CaptionedImage("s3://bucket/photos/a.jpg", ("one", "two"), "val"),
        CaptionedImage(None, ("a zebra", "stripes"), "train", (("zebra", 0, 0, 0.5, 1),)),
    ]


def test_reads_from_s3(s3, bucket):
    s3.put_object(Bucket=bucket, Key="set/tokens.txt", Body=TOKENS.encode())
    s3.put_object(Bucket=bucket, Key="set/Flickr_8k.testImages.txt", Body=b"b.jpg\n")
    found = read_captions(f"s3://{bucket}/set/tokens.txt", "/photos")
    assert found == [CaptionedImage("/photos/b.jpg", ("A cat .",), "test")]


def test_a_set_without_splits_is_never_for_validation():
    assert [len(in_split(EXPECTED, split)) for split in ("train", "val", "test")] == [2, 0, 2]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("t.csv", "image,caption\n", "holds no captions"),
        ("t.csv", "image,label\na.jpg,dog\n", "column called one of caption"),
        ("t.csv", "image,caption\n,a dog\n", "row 1 names no image"),
        ("t.csv", "image,caption,split\na.jpg,a dog,later\n", "train, val or test"),
        ("t.csv", "image,caption,split\na.jpg,x,train\n./a.jpg,y,test\n", "give it one split"),
        ("t.tsv", 'image\tcaption\tobjects\na.jpg\tx\t[["dog",9,9,80,80]]\n', "in fractions"),
        ("t.json", '{"images": []}', "not COCO's caption format"),
        ("t.json", "[1, 2", "Cannot read the captions"),
        ("t.txt", TOKENS + "c.jpg A cow .\n", "line 4"),
    ],
)
def test_bad_files_are_explained(tmp_path, name, text, message):
    with pytest.raises(RelrayError, match=message):
        read(tmp_path, name, text)


@given(st.lists(st.text('ab ,;"é#', min_size=1).filter(str.strip), min_size=1, max_size=5))
def test_captions_survive_a_csv(tmp_path_factory, captions):
    path = tmp_path_factory.mktemp("csv") / "t.csv"
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("image", "caption"), *(("a.jpg", c) for c in captions)])
    (image,) = read_captions(str(path), "/photos")
    assert image.captions == tuple(caption.strip() for caption in captions)


def test_flickr8k_has_its_published_splits(public_data):
    images = read_captions(str(public_data / "flickr8k/Flickr8k.token.txt"), "/photos")
    assert [len(in_split(images, s)) for s in ("train", "val", "test")] == [6000, 1000, 1000]
    assert {len(image.captions) for image in images} == {5}
