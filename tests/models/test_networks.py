"""The tuned paths against fp32, and fp32 against transformers itself."""

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

from relray.models import idle_units
from relray.models.boxes import iou
from relray.models.detector import load_detector
from relray.models.detr import Detr
from relray.models.encoder import ImageEncoder
from relray.models.folders import from_pretrained, locate
from relray.models.network import frozen, ranges_file
from relray.models.pixels import Normalise
from relray.models.runtime import Runtime
from relray.models.views import detector_size, detector_view, square_view

SIDE = 480
FP32 = Runtime(precision="fp32")
cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
TUNED = [
    pytest.param(Runtime(), id="cpu"),
    pytest.param(Runtime(precision="bf16"), id="bf16", marks=pytest.mark.slow),
    pytest.param(Runtime("cuda"), id="cuda", marks=cuda),
    pytest.param(Runtime("cuda", "fp32"), id="cuda-fp32", marks=cuda),
]


@pytest.fixture(scope="module")
def detr():
    return locate("facebook/detr-resnet-50", "detector")


@pytest.fixture(scope="module")
def dinov2():
    return locate("facebook/dinov2-small", "image-encoder")


@pytest.fixture(scope="module")
def reference(detr, samples):
    return load_detector(detr, FP32, SIDE).detect([*samples.values()])


def test_the_default_models_have_their_int8_ranges(detr, dinov2):
    assert ranges_file(detr).exists() and ranges_file(dinov2).exists()


@torch.inference_mode()
def test_fp32_is_the_published_detr(detr, samples, reference):
    photo = samples["astronaut"]
    pixels = Normalise()(torch.tensor(detector_view(photo, SIDE))[None])
    output = from_pretrained("DetrForObjectDetection", detr)(pixels)
    scores = output.logits[0].softmax(-1)[:, :-1].amax(-1)
    x, y, w, h = output.pred_boxes[0, scores.argmax()].numpy() * (photo.size * 2)
    box = np.clip([x - w / 2, y - h / 2, x + w / 2, y + h / 2], 0, photo.size * 2)
    assert reference[0].labels[0] == "person"
    assert reference[0].scores[:3] == pytest.approx(scores.topk(3).values.numpy(), abs=1e-3)
    assert reference[0].boxes[0] == pytest.approx(box, abs=0.1)


@torch.inference_mode()
def test_a_batch_as_a_gpu_gets_it_gives_each_view_its_own_result(detr, samples):
    views = torch.tensor(np.stack([square_view(samples[name]) for name in ("coffee", "astronaut")]))
    network = frozen(Detr(detr))
    for together, alone in zip(network(views), network(views[1:]), strict=True):
        torch.testing.assert_close(together[1:], alone, atol=1e-3, rtol=0)


@torch.inference_mode()
def test_fp32_is_the_published_dinov2(dinov2, samples):
    view = square_view(samples["coffee"])
    tokens = from_pretrained("Dinov2Model", dinov2)(Normalise()(torch.tensor(view)[None]))[0][0]
    [features] = ImageEncoder(dinov2, FP32)([view])
    assert features[0] == pytest.approx(tokens[0].numpy(), abs=1e-3)
    assert features[1:].mean(axis=0) == pytest.approx(tokens[1:].mean(0).numpy(), abs=1e-3)


@pytest.mark.parametrize("runtime", TUNED)
def test_the_tuned_detector_finds_what_fp32_is_sure_of(detr, samples, reference, runtime):
    detector = load_detector(detr, runtime, SIDE)
    together = detector.detect([*samples.values()])
    for found, exact in zip(together, reference, strict=True):
        for one, other in ((found, exact), (exact, found)):
            sure, likely = one.above(0.98), other.above(0.7)
            same = np.array(sure.labels)[:, None] == likely.labels
            assert (
                len(sure) and (same & (iou(sure.boxes[:, None], likely.boxes) > 0.8)).any(1).all()
            )
    [alone] = detector.detect([samples["coffee"]])
    assert alone.scores == pytest.approx(together[-1].scores, abs=1e-4)


@pytest.mark.parametrize("runtime", TUNED)
def test_the_tuned_encoder_agrees_with_fp32(dinov2, samples, runtime):
    views = [square_view(photo) for photo in samples.values()]
    tuned, exact = (torch.tensor(ImageEncoder(dinov2, r)(views)) for r in (runtime, FP32))
    assert torch.cosine_similarity(tuned, exact, dim=-1).mean(1).min() > 0.98


def test_a_cpu_without_vnni_computes_in_fp32(monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx2": True})
    assert Runtime().resolved_precision() == "fp32"


@pytest.mark.parametrize("size", [(1, 1), (20_000, 40), (40, 20_000), (8000, 6000)])
def test_any_shape_becomes_whole_cells_within_the_cap(size):
    assert all(32 <= side <= 1344 and side % 32 == 0 for side in detector_size(size, 800))


@pytest.mark.parametrize("size", [(1, 1), (3000, 5), (300, 451), (1500, 1100)])
def test_views_are_pillows_to_within_two_levels(samples, size):
    photo = samples["coffee"].resize(size)
    wide = photo.resize(detector_size(size, SIDE), Image.Resampling.BILINEAR)
    square = photo.resize((224, 224), Image.Resampling.BICUBIC)
    np.testing.assert_allclose(detector_view(photo, SIDE), np.array(wide, int), atol=2)
    np.testing.assert_allclose(square_view(photo), np.array(square, int), atol=2)


@torch.no_grad()
def test_leaving_out_idle_units_changes_no_output():
    torch.manual_seed(0)
    writer, reader, x = nn.Linear(8, 256), nn.Linear(256, 8), torch.randn(4, 50, 8)
    writer.bias[torch.randperm(256)[:150]] = -100
    network = nn.Sequential(writer, nn.ReLU(), idle_units.HiddenUnits(writer, reader), reader)
    expected = network(x)
    idle_units.prune(network, idle_units.survey(network, x.split(1)))
    assert len(writer.weight) == 128  # the 106 that fire, in whole blocks
    torch.testing.assert_close(network(x), expected)
