import math
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import relray
from relray.models.brnn import BRNN, HIDDEN, spatial_vector
from relray.models.records import Detections

SIZE = (640, 480)
RIDER = [[250, 40, 370, 300], [140, 150, 520, 450]]


@pytest.fixture(scope="module")
def shipped():
    return relray.load_relations()


@pytest.fixture(scope="module")
def exact():
    return relray.load_relations(precision="fp32")


def crowd(seed, count):
    rng = np.random.default_rng(seed)
    labels = rng.choice(["person", "dog", "tennis racket", "table"], count).tolist()
    return labels, np.sort(rng.random((count, 2, 2)) * SIZE, axis=1).reshape(-1, 4)


def test_it_is_torchs_bidirectional_rnn_with_all_six_states_summed():
    torch.manual_seed(0)
    ours, plain = BRNN(20, 5).eval(), torch.nn.RNN(20, HIDDEN, 2, "relu", bidirectional=True)
    for layer in range(2):
        for direction, suffix in ((ours.forwards, ""), (ours.backwards, "_reverse")):
            cell = direction[layer]
            weights = {
                "weight_ih": torch.cat([block.weight for block in cell.W_x], 1),
                "weight_hh": cell.W_h.weight,
                "bias_ih": cell.W_x[0].bias,
                "bias_hh": torch.zeros(HIDDEN),
            }
            for name, value in weights.items():
                getattr(plain, f"{name}_l{layer}{suffix}").data = value.detach()
    x1, s, x3 = torch.randn(7, 20), torch.randn(7, 12), torch.randn(7, 20)
    states, _ = plain(torch.stack([x1 * 20**0.5, ours.spatial_mlp(s), x3 * 20**0.5]))
    six = [*states[..., :HIDDEN], *states[..., HIDDEN:]]
    expected = sum(W(h) for W, h in zip(ours.W_y, six, strict=True))
    with torch.inference_mode():
        torch.testing.assert_close(ours(x1, s, x3), expected, atol=1e-5, rtol=1e-4)


def test_the_spatial_vector_is_equation_5_with_its_erratum():
    subject, target = [0.2, 0.3, 0.2, 0.2], [0.5, 0.7, 0.4, 0.2]  # their union is 0.6 x 0.6
    relative = [-0.3 / 0.6, -0.4 / 0.6, math.log(0.5), 0]
    found = spatial_vector(torch.tensor(subject), torch.tensor(target))
    assert found.tolist() == pytest.approx(subject + relative + target, abs=1e-6)


@given(st.integers(0, 2**32 - 1), st.integers(0, 6))
def test_a_pair_is_scored_whatever_the_other_objects_and_the_scale(shipped, seed, count):
    labels, boxes = crowd(seed, count)
    p = shipped.predict(labels, boxes, SIZE)
    assert p.shape == (count, count, len(shipped.predicates) + 1)
    assert p.sum(axis=-1) == pytest.approx(1, abs=1e-5)
    assert (p[range(count), range(count), -1] == 1).all()
    pair = shipped.predict(labels[:2], boxes[:2] * 3, (1920, 1440))
    assert pair == pytest.approx(p[:2, :2], abs=1e-3)


def test_a_crowd_gets_the_scores_of_fp32_and_of_its_pairs_alone(shipped, exact):
    labels, boxes = crowd(0, 100)
    p = shipped.predict(labels, boxes, SIZE)
    np.testing.assert_allclose(p, exact.predict(labels, boxes, SIZE), atol=0.02)
    assert shipped.predict(labels[-2:], boxes[-2:], SIZE) == pytest.approx(p[-2:, -2:], abs=1e-3)


def test_a_model_in_use_can_be_pickled_and_shared_by_threads(shipped):
    scenes = [(*crowd(seed, 30), SIZE) for seed in range(8)]
    expected = [shipped.predict(*scene) for scene in scenes]
    copy = pickle.loads(pickle.dumps(shipped))
    with ThreadPoolExecutor(4) as threads:
        found = list(threads.map(lambda scene: copy.predict(*scene), scenes))
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_scoring_chosen_pairs_is_equation_7(shipped, exact):
    labels = ["person", "horse"]
    found = Detections(labels, np.diag(np.float32([0.9, 0.5])), np.float32(RIDER), SIZE)
    [scores] = shipped.score_pairs([found], [np.array([[0, 1]])])
    assert scores[0] == pytest.approx(0.45 * exact.predict(labels, RIDER, SIZE)[0, 1, :-1], 1e-3)


@pytest.mark.parametrize(
    ("labels", "boxes", "predicate"),
    [
        (["person", "horse"], RIDER, "ride"),
        (["person", "tennis racket"], [[200, 60, 380, 440], [350, 180, 470, 260]], "hold"),
        (["cake", "dining table"], [[240, 220, 400, 330], [20, 200, 620, 470]], "on"),
    ],
)
def test_the_shipped_model_names_evident_relationships(shipped, labels, boxes, predicate):
    assert [*shipped.predicates, None][
        shipped.predict(labels, boxes, SIZE)[0, 1].argmax()
    ] == predicate


def test_a_label_with_no_known_word_is_reported(shipped):
    with pytest.warns(UserWarning, match="No word vector for 'qzxv'"):
        shipped.predict(["person", "qzxv"], RIDER, SIZE)


@pytest.mark.parametrize(
    ("boxes", "size"),
    [
        (RIDER[:1], SIZE),
        ([[9, 9, 1, 1]] * 2, SIZE),
        ([[0, 0, 1, math.nan]] * 2, SIZE),
        (RIDER, (0, 5)),
    ],
)
def test_bad_geometry_is_refused(shipped, boxes, size):
    with pytest.raises(relray.RelrayError):
        shipped.predict(["person", "horse"], boxes, size)
