import json

import pytest

from relray.datasets.coco import read_instances
from relray.errors import RelrayError

IMAGE = {"id": 7, "file_name": "sub/café.jpg", "width": 100, "height": 50}
BOX = {"image_id": 7, "category_id": 90, "bbox": [10, 20, 30, 5]}
COCO = {
    "images": [IMAGE, {**IMAGE, "id": "empty"}],
    "categories": [{"id": 1, "name": "cat"}, {"id": 90, "name": "dog"}],
    "annotations": [BOX, {**BOX, "category_id": 1, "iscrowd": 1, "area": 99}],
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_boxes_become_xyxy_and_ids_become_positions(s3, bucket, encoding):
    s3.put_object(Bucket=bucket, Key="a.json", Body=json.dumps(COCO).encode(encoding))
    instances = read_instances(f"s3://{bucket}/a.json", f"s3://{bucket}/photos/")
    photo, empty = instances.photos
    assert (photo.uri, photo.size) == (f"s3://{bucket}/photos/sub/café.jpg", (100, 50))
    assert [instances.classes[label] for label in photo.labels] == ["dog", "cat"]
    assert photo.boxes[0].tolist() == [10, 20, 40, 25]
    assert (photo.crowd.tolist(), photo.areas.tolist()) == ([False, True], [150, 99])
    assert empty.boxes.shape == (0, 4)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ([BOX], "must be COCO JSON"),
        ({"images": [IMAGE]}, "'categories' is missing"),
        ({**COCO, "annotations": [{**BOX, "category_id": 2}]}, "no category has the id 2"),
        ({**COCO, "annotations": [{**BOX, "image_id": 8}]}, "no image has the id 8"),
        ({**COCO, "annotations": [{**BOX, "bbox": [1, 2, -3, 4]}]}, "impossible"),
        ({**COCO, "images": [IMAGE, IMAGE]}, "two images have one id"),
        ({**COCO, "images": [], "annotations": []}, "no images"),
    ],
)
def test_a_wrong_file_is_refused_with_the_cause(tmp_path, content, cause):
    (tmp_path / "a.json").write_text(json.dumps(content))
    with pytest.raises(RelrayError, match=cause):
        read_instances(str(tmp_path / "a.json"))
