"""Tiny detectors of the real architectures, on drawn photos of coloured squares."""

import json

import numpy as np
import pytest
import safetensors.torch
import torch
from PIL import Image, ImageDraw

from relray.datasets.coco import read_instances
from relray.models.detector import load_detector
from relray.models.faster_rcnn import FasterRcnn, FasterRcnnConfig
from relray.models.runtime import Runtime
from relray.training.detector_photos import PhotoReader
from relray.training.epochs import fit
from tests.models.tiny import tiny_hub_detector

FP32 = ("--precision", "fp32")
UNMOVED = ("--epochs", 1, "--learning-rate", 1e-12, *FP32)


@pytest.fixture(autouse=True)
def without_ray(monkeypatch):
    monkeypatch.setattr("relray.training.loop.train", fit)


def draw_squares(folder, colours, count=8):
    """One square on each photo but the last, which is empty. Returns ANNOTATIONS and IMAGES."""
    folder.mkdir()
    rng, images, annotations = np.random.default_rng(0), [], []
    for index in range(count):
        image = Image.new("RGB", (192, 128), "gray")
        if index < count - 1:
            x, y, label = int(rng.integers(130)), int(rng.integers(70)), index % len(colours)
            ImageDraw.Draw(image).rectangle([x, y, x + 55, y + 55], colours[label])
            annotations.append({"image_id": index, "category_id": label, "bbox": [x, y, 56, 56]})
        image.save(folder / f"{index}.png")
        images.append({"id": index, "file_name": f"{index}.png", "width": 192, "height": 128})
    categories = [{"id": label, "name": name} for label, name in enumerate(colours)]
    coco = {"images": images, "annotations": annotations, "categories": categories}
    (folder / "boxes.json").write_text(json.dumps(coco))
    return folder / "boxes.json", folder


@pytest.fixture
def squares(tmp_path):
    return draw_squares(tmp_path / "squares", ["red", "blue"])


@pytest.fixture
def vgg(tmp_path):
    """A narrow VGG16, with its weights named and shaped as timm has them."""
    torch.manual_seed(0)
    config = FasterRcnnConfig(classes=["x"], side=64, anchors=[8], channels=[12] * 5, hidden=48)
    weights = {f"features.{k}": v for k, v in FasterRcnn(config).features.state_dict().items()}
    for name, shape in (("fc1", (48, 12, 7, 7)), ("fc2", (48, 48, 1, 1))):
        weights[f"pre_logits.{name}.weight"] = torch.empty(shape)
        weights[f"pre_logits.{name}.bias"] = torch.empty(48)
    for tensor in weights.values():
        torch.nn.init.kaiming_normal_(tensor) if tensor.ndim > 1 else tensor.zero_()
    (tmp_path / "vgg").mkdir()
    safetensors.torch.save_file(weights, tmp_path / "vgg/model.safetensors")
    return tmp_path / "vgg"


def test_faster_rcnn_learns_and_then_takes_new_classes(report, squares, vgg, tmp_path, bucket):
    first = f"s3://{bucket}/first"
    summary = report("train", "detector", *squares, first, "--backbone", vgg, "--side", 128,
        *FP32, "--val", *squares, "--epochs", 40, "--batch-size", 1, "--learning-rate", 1e-3,
    )  # fmt: skip
    scores = report("eval", "detection", *squares, "--detector", first, *FP32)
    assert scores["AP50"] > 70
    assert scores["AP50"] == pytest.approx(summary["best"]["AP50"], abs=5)

    others = draw_squares(tmp_path / "others", ["green", "blue"], count=3)
    second = tmp_path / "second"
    report("train", "detector", *others, second, "--init", first, *UNMOVED)
    assert load_detector(second, Runtime()).names == ["red", "blue", "green"]
    assert report("eval", "detection", *squares, "--detector", second, *FP32)["AP50"] > 60


def test_a_frozen_backbone_stays_and_bad_photos_are_named_once(cli, squares, vgg, tmp_path):
    _, photos = squares
    (photos / "0.png").write_text("not a picture")
    (photos / "1.png").unlink()
    Image.new("RGB", (128, 192)).save(photos / "2.png")
    outcome = cli(
        "train", "detector", *squares, tmp_path / "out", "--backbone", vgg, "--side", 64,
        "--epochs", 2, "--batch-size", 1, "--freeze-backbone", "--precision", "bf16",
    )  # fmt: skip
    assert outcome.code == 0, outcome.err
    assert [outcome.err.count(f"/{index}.png") for index in range(4)] == [1, 1, 1, 0]
    before, after = (
        safetensors.torch.load_file(folder / "model.safetensors")["features.28.weight"].half()
        for folder in (vgg, tmp_path / "out")
    )
    assert torch.equal(before, after)


@pytest.mark.parametrize("family", ["Detr", "ConditionalDetr"])  # softmax, and sigmoid
@pytest.mark.parametrize(
    ("flag", "classes"),
    [("--keep-classes", ["cat", "blue", "red"]), ("--drop-classes", ["red", "blue"])],
)
def test_a_hub_detector_keeps_what_it_knew(report, squares, tmp_path, family, flag, classes):
    start = tiny_hub_detector(tmp_path / "start", family, ["N/A", "cat", "blue"])
    out = tmp_path / "out"
    report("train", "detector", *squares, out, "--init", start, "--side", 64, flag, *UNMOVED)

    detector = load_detector(out, Runtime(precision="fp32"))
    assert (detector.names, detector.side) == (classes, 64)
    before = load_detector(start, Runtime(precision="fp32")).network.model.class_labels_classifier
    after = detector.network.model.class_labels_classifier
    torch.testing.assert_close(after.weight[1], before.weight[2])  # blue
    torch.testing.assert_close(after.weight[len(classes) :], before.weight[3:])  # no object


def test_a_hub_detector_learns(report, squares, tmp_path):
    start = tiny_hub_detector(tmp_path / "start", "Detr", ["cat"])
    options = ("--epochs", 25, "--learning-rate", 2e-3, "--val", *squares, "--val-photos", 2, *FP32)
    summary = report("train", "detector", *squares, tmp_path / "out", "--init", start, *options)
    history = summary["history"]
    assert history[-1]["train_loss"] < 0.8 * history[0]["train_loss"]
    assert "AP" in history[-1]


def test_mirrored_boxes_still_frame_their_objects(squares):
    reader = PhotoReader(read_instances(*map(str, squares)).photos, np.array([5, 6]), 128)
    for view, [box], labels in reader(np.array([[0, 0], [0, 1]])):
        rows, columns = np.nonzero((view == (255, 0, 0)).all(-1))
        framed = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
        assert (box * [192, 128, 192, 128]).tolist() == pytest.approx(framed, abs=0.01)
        assert labels.tolist() == [5]


def test_a_wrong_folder_of_photos_is_one_line(cli, squares, vgg, tmp_path):
    outcome = cli("train", "detector", squares[0], vgg, tmp_path / "out", "--backbone", vgg)
    assert outcome.code == 1
    assert outcome.err.splitlines()[-1].startswith("relray: No training example")
