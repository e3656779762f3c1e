import numpy as np
import pytest
import torch
from PIL import Image
from skimage import data

from relray.models.beam_search import RESERVED_WORDS
from relray.models.caption_networks import NETWORKS, Sight
from relray.models.caption_objects import EMPTY, NO_DETECTOR, RESERVED_CLASSES, object_slots
from relray.models.captioner import CaptionerConfig, LstmCaptioner, load_captioner
from relray.models.encoder import ImageEncoder
from relray.models.folders import locate
from relray.models.records import Detections, Observation
from relray.models.runtime import Runtime
from relray.models.views import square_view

NUMBERS = {"dog": 3, "cat": 4}


def detections(*objects, classes=("dog", "cat", "okapi")):
    """Each object is (label, score, box), in an image of 200 x 100."""
    chances = [[score * (name == label) for name in classes] for label, score, _ in objects]
    boxes = np.float32([box for _, _, box in objects]).reshape(-1, 4)
    return Detections(classes, np.float32(chances).reshape(-1, len(classes)), boxes, (200, 100))


def tiny(recipe):
    torch.manual_seed(0)
    config = CaptionerConfig(
        recipe=recipe,
        image_encoder="eye",
        tokens=2,
        width=5,
        embedding=8,
        hidden=8,
        classes=[*RESERVED_CLASSES, *NUMBERS],
        words=[*RESERVED_WORDS, "a", "dog", "cat", "sleeps", "runs"],
    )
    return LstmCaptioner(config, config.network().half().float().eval())


def test_slots_sum_up_each_sure_and_known_class():
    found = detections(
        ("dog", 0.9, [0, 0, 20, 10]),
        ("dog", 0.9, [100, 0, 140, 20]),
        ("dog", 0.4, [0, 0, 200, 100]),
        ("cat", 0.8, [0, 50, 100, 100]),
        ("okapi", 1.0, [0, 0, 200, 100]),
    )
    classes, geometry = object_slots(found, NUMBERS, 0.7)
    assert classes[:3].tolist() == [4, 3, EMPTY]
    assert geometry[1] == pytest.approx([np.log(2), 0.05**0.5, 0.6, 0.1, 0.2, 0.2])


def test_finding_nothing_differs_from_not_looking():
    assert object_slots(detections(), NUMBERS, 0.7)[0][0] == EMPTY
    assert object_slots(None, NUMBERS, 0.7)[0][0] == NO_DETECTOR
    assert object_slots(detections(classes=("weld",)), NUMBERS, 0.7)[0][0] == NO_DETECTOR


@pytest.mark.parametrize("recipe", NETWORKS)
def test_word_by_word_equals_all_at_once(recipe):
    captioner, words = tiny(recipe), torch.tensor([[0, 2, 3, 5], [0, 2, 4, 6]])
    slots = captioner.config.slots([detections(("dog", 1, [0, 0, 9, 9])), detections()])
    network = captioner.network
    context = network.encode(Sight(torch.randn(2, 2, 5), *map(torch.from_numpy, slots)))
    state, steps = None, []
    for word in words.split(1, dim=1):
        output, state = network.decode(word, context, state)
        steps.append(output)
    torch.testing.assert_close(torch.cat(steps, 1), network.decode(words, context, None)[0])


@pytest.mark.parametrize("recipe", NETWORKS)
def test_saved_captioner_says_the_same_alone_or_in_a_batch(recipe, tmp_path):
    captioner, rng = tiny(recipe), np.random.default_rng(0)
    seen = [
        Observation({"eye": rng.standard_normal((2, 5), np.float32)}, objects)
        for objects in (None, detections(), detections(("cat", 1, [0, 0, 90, 90])))
    ]
    captioner.save(tmp_path)
    loaded = load_captioner(tmp_path, Runtime())
    alone = [loaded([one])[0] for one in seen]
    assert captioner(seen) == [(text, pytest.approx(score, rel=1e-4)) for text, score in alone]
    assert loaded([]) == []


def test_shipped_captioner_reads_both_pixels_and_objects():
    captioner = LstmCaptioner.load(locate("shipped", "captioner"))
    name = captioner.config.image_encoder
    encoder = ImageEncoder(locate(name, "image-encoder"), Runtime(precision="fp32"))
    views = [square_view(Image.fromarray(photo)) for photo in (data.chelsea(), data.coffee())]
    cat, coffee = encoder(views)
    vague = captioner.network.standardize.mean.numpy()
    zebra = detections(("zebra", 0.99, [20, 10, 180, 95]), classes=("zebra",))
    seen = [
        Observation({name: cat}),
        Observation({name: coffee}),
        Observation({name: vague}, zebra),
    ]
    said = [set(caption.split()) for caption, _ in captioner(seen)]
    assert "cat" in said[0]
    assert {"cup", "coffee", "plate", "table"} & said[1]
    assert "zebra" in said[2]
