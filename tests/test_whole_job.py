"""The product as a user meets it: real models, real Ray, and plain DuckDB on the result."""

import json

import duckdb
import numpy as np
import pytest
from PIL import Image

import relray


def test_the_demo_finds_the_coffee(report, tmp_path):
    demo = report("demo", tmp_path)
    assert (demo["run"]["processed"], demo["run"]["failed"]) == (5, 0)
    assert demo["search"][0]["uri"].endswith("coffee.png")
    cat = duckdb.sql(
        f"select label, caption from '{tmp_path}/tables/objects/*.parquet' "
        f"join '{tmp_path}/tables/captions/*.parquet' using (uri) "
        "where uri like '%chelsea.png' and object_id = 0"
    ).fetchall()
    assert cat[0][0] == "cat" and "cat" in cat[0][1].split()

    copy = tmp_path / "copy.jpg"
    Image.open(tmp_path / "photos/rocket.jpg").reduce(2).save(copy)
    assert report("search", tmp_path / "tables", "--like", copy)[0]["uri"].endswith("rocket.jpg")
    assert report("run", tmp_path / "photos", tmp_path / "tables")["skipped"] == 5


@pytest.mark.slow
def test_from_bucket_to_bucket(report, public_data, s3, bucket):
    photos = sorted((public_data / "coco/val2017").iterdir())[:16]
    for photo in photos:
        s3.upload_file(str(photo), bucket, f"in/{photo.name}")
    s3.put_object(Bucket=bucket, Key="in/cut.jpg", Body=photos[0].read_bytes()[:5000])
    output = f"s3://{bucket}/out"
    summary = report("run", f"s3://{bucket}/in", output, "--preset", "fast")
    assert (summary["processed"], summary["failures"]) == (16, {"truncated": 1})
    report("verify", output)
    with relray.open(output) as tables:
        assert tables.sql("from relationships").num_rows
        [first] = tables.sql("select uri, caption from captions order by uri limit 1").to_pylist()
        assert first["uri"] in tables.search(first["caption"], top=3)["uri"].to_pylist()


@pytest.mark.slow
def test_a_users_new_predicate_from_labels_to_search(report, tmp_path, bucket):
    """A crane lifts the box that hangs under it, and not the one on the ground beside it."""
    rng, lines = np.random.default_rng(0), []

    def boxes():
        x = rng.uniform(0, 20)
        return [[x, 0, x + 40, 30], [x + 10, 25, x + 30, 45], [75, 70, 95, 90]]

    for number in range(150):
        labelled = zip(("crane", "box", "box"), boxes(), strict=True)
        record = {
            "image": f"{number}.jpg",
            "width": 100,
            "height": 100,
            "objects": [{"label": label, "box": box} for label, box in labelled],
            "relationships": [{"subject": 0, "predicate": "hoist", "object": 1}],
            "split": "test" if number < 20 else "train",
        }
        lines.append(json.dumps(record))
    (labels := tmp_path / "labels.jsonl").write_text("\n".join(lines))
    model = f"s3://{bucket}/model"
    report(
        "train", "relations", labels, model, "--init", "shipped", "--epochs", 6, "--batch-size", 16
    )
    assert relray.load_relations(model).predicates == [*relray.load_relations().predicates, "hoist"]
    scores = report("eval", "relations", labels, "--relations", model)
    assert scores["recall_at_5"][0]["model"] == 100

    (photos := tmp_path / "photos").mkdir()
    coco = {
        "images": [],
        "annotations": [],
        "categories": [{"id": 0, "name": "crane"}, {"id": 1, "name": "box"}],
    }
    for name, present in (("lifting.png", (0, 1, 2)), ("idle.png", (0, 2))):
        Image.new("RGB", (100, 100)).save(photos / name)
        coco["images"].append({"id": name, "file_name": name, "width": 100, "height": 100})
        coco["annotations"] += [
            {"image_id": name, "category_id": min(n, 1), "bbox": [x1, y1, x2 - x1, y2 - y1]}
            for n, (x1, y1, x2, y2) in enumerate(boxes())
            if n in present
        ]
    (tmp_path / "boxes.json").write_text(json.dumps(coco))
    own = ("--boxes", tmp_path / "boxes.json", "--relations", model)
    report("run", photos, tmp_path / "out", *own, "--tasks", "objects,relationships")
    found = report("search", tmp_path / "out", "--triplet", "crane,hoisting,*")
    assert [(row["uri"], row["edges"]) for row in found] == [
        (str(photos / "lifting.png"), ["crane hoist box"])
    ]
