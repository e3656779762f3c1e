from pathlib import Path

import pytest

from relray.datasets.captions import CaptionedImage, KnownObject
from relray.errors import RelrayError
from relray.evaluation.observations import Observer
from tests.swatches import swatch, views_seen  # noqa: F401

pytestmark = pytest.mark.usefixtures("views_seen")


def test_each_model_sees_each_content_once(tmp_path, views_seen):  # noqa: F811
    red, blue = swatch(tmp_path, "red"), swatch(tmp_path, "blue")
    copy = swatch(tmp_path, "red", "copy")
    colours = Observer().features([red, blue, copy], "eye")[:, 0].tolist()
    assert colours == [[1, 0, 0], [0, 0, 1], [1, 0, 0]]
    assert Observer().features([blue], "eye")[0, 0].tolist() == [0, 0, 1]
    assert len(views_seen) == 2

    swatch(tmp_path, "lime", "red")
    assert Observer().features([red], "eye")[0, 0].tolist() == [0, 1, 0]
    Observer().features([blue], "another eye")
    for side in (64, 64, 96):
        Observer(detector_side=side).detections([blue])
    assert len(views_seen) == 6


def test_known_objects_take_the_detector_s_place(tmp_path):
    red, dog = swatch(tmp_path, "red"), (KnownObject("dog", 0, 0, 1, 1),)
    images = [CaptionedImage(red, ("",), objects=known) for known in (None, dog, ())]
    found = Observer().objects(images)
    assert [objects.labels for objects in found] == [["box"], ["dog"], []]
    assert found[0].boxes.tolist() == [[0, 0, 20, 20]]
    assert Observer(detector=None).objects(images)[0] is None


def test_a_bad_image_is_named(tmp_path):
    Path(broken := swatch(tmp_path, "red")).write_bytes(b"no image")
    for uri in (broken, str(tmp_path / "absent.png")):
        with pytest.raises(RelrayError, match=f"Cannot read {uri}"):
            Observer().features([uri], "eye")
