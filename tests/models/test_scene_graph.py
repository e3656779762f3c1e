import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import relray
from relray.models.records import Detections
from relray.models.scene_graph import edges

CLASSES = ["person", "horse", "umbrella", "chair"]
PERSON, HORSE = [250, 40, 370, 300], [140, 150, 520, 450]


@pytest.fixture(scope="module")
def model():
    return relray.load_relations()


def detections(classes, boxes, scores=0.99):
    probabilities = (np.eye(len(CLASSES))[classes].T * scores).T.astype(np.float32)
    return Detections(CLASSES, probabilities, np.float32(boxes).reshape(-1, 4), (640, 480))


def test_two_boxes_of_one_rider_give_one_edge(model):
    again = [254, 44, 372, 296]
    [found] = edges(model, [detections([0, 0, 1], [PERSON, again, HORSE])], 0.1)
    assert [(e["subject_label"], e["predicate"], e["object_label"]) for e in found] == [
        ("person", "ride", "horse")
    ]


@given(st.integers(0, 2**32 - 1), st.integers(0, 9), st.sampled_from([0, 0.05, 0.3]))
def test_edges_are_distinct_confident_and_blind_to_batch_mates(model, seed, count, threshold):
    rng = np.random.default_rng(seed)
    boxes = np.sort(rng.random((count, 2, 2)) * (640, 480), axis=1)
    image = detections(rng.integers(4, size=count), boxes, rng.uniform(0.5, 1, count))
    [alone] = edges(model, [image], threshold)
    _, among = edges(model, [detections([0, 1], [PERSON, HORSE]), image], threshold)
    assert [pytest.approx(edge, abs=1e-4) for edge in alone] == among

    ends = [frozenset((edge["subject_id"], edge["object_id"])) for edge in alone]
    assert len(set(ends)) == len(ends) and all(len(pair) == 2 for pair in ends)
    for edge in alone:
        p_s, p_o = image.scores[[edge["subject_id"], edge["object_id"]]]
        assert (
            threshold <= edge["score"] == pytest.approx(p_s * edge["predicate_score"] * p_o, 1e-4)
        )


def test_places_of_sure_objects_have_a_threshold_of_their_own(model):
    boxes = np.float32([PERSON, HORSE, [900, 900, 960, 980], [970, 900, 1030, 980]])

    def predicates(*thresholds, sureness=0.98):
        p = sureness * np.eye(3, dtype=np.float32)[[0, 1, 2, 2]]
        image = Detections(["person", "horse", "cup"], p, boxes, (1100, 1000))
        return {edge["predicate"] for edge in edges(model, [image], *thresholds)[0]}

    assert predicates(0.6) == predicates(0.2, 1) == predicates(0.6, 0.2, sureness=0.95) == {"ride"}
    assert predicates(0.6, 0.2) == {"ride", "next to"}
    assert predicates(1, 0.2) == {"next to"}


def test_next_to_is_said_only_of_what_has_no_other_edge(model):
    boxes = [[200, 200, 260, 280], [270, 200, 330, 280], [340, 200, 400, 280], [40, 240, 600, 470]]
    p = 0.99 * np.eye(2, dtype=np.float32)[[0, 0, 0, 1]]

    def predicates(count):
        image = Detections(["cup", "table"], p[:count], np.float32(boxes[:count]), (640, 480))
        return [edge["predicate"] for edge in edges(model, [image], 0.2)[0]]

    assert predicates(2) == ["next to"]
    assert predicates(4) == ["on"] * 3


@pytest.mark.parametrize(("space", "count"), [(10, 1), (60, 0)])
def test_next_to_needs_closeness_whatever_its_score(model, space, count):
    boxes = np.float32([[200, 200, 260, 280], [260 + space, 200, 320 + space, 280]])
    p = model.predict(["cup", "cup"], boxes, (640, 480))
    assert model.predicates[p[0, 1, :-1].argmax()] == "next to"
    image = Detections(["cup"], np.ones((2, 1), np.float32), boxes, (640, 480))
    assert len(edges(model, [image], 0)[0]) == count
