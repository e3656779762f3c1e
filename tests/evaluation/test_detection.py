import numpy as np
import pytest

from relray.datasets.coco import AnnotatedPhoto, Instances
from relray.evaluation.detection import average_precision
from relray.models.records import Detections

LEFT, RIGHT, ELSEWHERE = [0, 0, 50, 50], [100, 0, 150, 50], [0, 100, 50, 150]
KNOWN = ["dog", "bird", "cat"]


def cats(*, crowd=(False, False)):
    photo = AnnotatedPhoto(
        uri="a.jpg",
        file_name="a.jpg",
        coco_id=1,
        size=(200, 200),
        boxes=np.float32([LEFT, RIGHT]),
        labels=np.array([0, 0]),
        scores=np.ones(2),
        crowd=np.array(crowd),
        areas=np.float32([2500, 2500]),
    )
    return Instances(["cat", "dog"], [photo])


def found(*objects):
    probabilities = np.zeros((len(objects), len(KNOWN)), np.float32)
    for rank, (name, _) in enumerate(objects):
        probabilities[rank, KNOWN.index(name)] = 0.9 - rank / 10
    boxes = np.float32([box for _, box in objects]).reshape(-1, 4)
    return [Detections(KNOWN, probabilities, boxes, (200, 200))]


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        ([("bird", LEFT), ("cat", LEFT), ("cat", RIGHT)], 100),
        ([("cat", LEFT), ("dog", RIGHT)], 100 * 51 / 101),  # recall ends at 0.5, of 101 points
        ([("cat", ELSEWHERE), ("cat", LEFT), ("cat", RIGHT)], 100 * 2 / 3),
        ([("cat", [0, 0, 50, 36]), ("cat", [100, 0, 150, 36])], 50),  # IoU 0.72: 5 of 10 levels
        ([], 0),
    ],
)
def test_ap_worked_by_hand(objects, expected, capsys):
    figures = average_precision(cats(), found(*objects))
    assert figures["AP"] == figures["AP_medium"] == pytest.approx(expected)
    assert "AP_small" not in figures
    assert not capsys.readouterr().out


def test_a_crowd_need_not_be_found():
    figures = average_precision(cats(crowd=(False, True)), found(("cat", LEFT)))
    assert figures["AP"] == pytest.approx(100)
