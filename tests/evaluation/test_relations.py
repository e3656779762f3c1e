import numpy as np
import pytest

from relray.datasets.scenes import Scene, SceneSet
from relray.evaluation.candidates import from_detections
from relray.evaluation.triplet_recall import (
    MISSED,
    PROTOCOLS,
    Triplets,
    hit_ranks,
    overlaps,
    recalls,
)
from relray.models.records import Detections

A, B = [0, 0, 10, 10], [10, 0, 40, 10]


def triplets(*boxes, predicate=0):
    return Triplets(np.array([[0, predicate, 1]] * len(boxes)), np.float32(boxes))


def test_a_phrase_needs_only_its_union_box():
    predicted, true = triplets([[0, 0, 30, 10], [30, 0, 40, 10]]), triplets([A, B])
    assert overlaps(predicted, true).item() == 0
    assert overlaps(predicted, true, phrase=True).item() == 1
    assert overlaps(triplets([A, B], predicate=1), true).item() == 0


def test_only_vg150_lets_one_prediction_hit_two_truths():
    overlap = overlaps(triplets([A, B]), triplets([A, B], [A, B]))
    assert hit_ranks(overlap, PROTOCOLS["vrd"]).tolist() == [0, MISSED]
    assert hit_ranks(overlap, PROTOCOLS["vg150"]).tolist() == [0, 0]


def test_vrd_averages_over_rows_and_vg150_over_images():
    ranks, predicates = [np.array([0]), np.array([70, MISSED, MISSED])], [[0], [0, 0, 1]]
    vrd, vg150 = (recalls(ranks, predicates, PROTOCOLS[name]) for name in ("vrd", "vg150"))
    assert vrd == pytest.approx({"R@50": 25, "R@100": 50, "mR@50": 100 / 6, "mR@100": 100 / 3})
    assert (vg150["R@50"], vg150["R@100"]) == pytest.approx((50, 200 / 3))


def test_joint_recognition_can_choose_a_less_likely_label():
    data = SceneSet(scenes=[], classes=["cow", "horse", "person"], predicates=["ride"])
    scene = Scene(name="", size=(40, 10), labels=[], boxes=np.empty((0, 4)), relationships=[])
    p = np.float32([[0, 0, 1], [0.6, 0.4, 0]])
    found = Detections(data.classes, p, np.float32([A, B]), scene.size)
    for joint, expected in ((False, "cow"), (True, "horse")):
        candidates = from_detections(found, scene, data, joint=joint)
        pairs, objects = candidates.pairs.reshape(-1, 2), candidates.objects
        rides = {("person", "horse"): 0.9, ("person", "cow"): 0.1}
        scores = [rides.get((objects.labels[s], objects.labels[o]), 0) for s, o in pairs]
        best = candidates.best((scores * objects.scores[pairs].prod(axis=1))[:, None], 1)
        assert data.classes[best.names[0, 2]] == expected


def test_the_shipped_model_and_the_count_baseline_on_vrd(report, public_data):
    rows = report("eval", "relations", public_data / "vrd")["figures"]
    figures = {(row["protocol"], row["k"], row["triplets"]): row for row in rows}
    for key, baseline, least in [
        (("vrd", 70, "all"), (86.5, 94.3), (90.5, 96.5)),
        (("vrd", 1, "all"), (52.4, 52.4), (56.5, 56.5)),
        (("vrd", 70, "zero-shot"), (47.7, 70.2), (72, 88)),
        (("vrd-all-pairs", 1, "all"), (43.3, 49.5), (54, 55)),
    ]:
        for cut, counted, floor in zip(("R@50", "R@100"), baseline, least, strict=True):
            assert figures[key]["count_baseline"][cut] == pytest.approx(counted, abs=0.3)
            assert figures[key]["model"][cut] >= floor
    assert figures["vrd", 70, "zero-shot"]["rows"] == 1169
