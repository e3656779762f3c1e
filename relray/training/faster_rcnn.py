"""Trains the paper's Faster R-CNN, from ImageNet's VGG16 or from an earlier one."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import torch
from torch import Tensor

from relray.datasets.coco import Instances
from relray.errors import RelrayError
from relray.models.faster_rcnn import FasterRcnn, FasterRcnnConfig, find_objects
from relray.models.folders import WEIGHTS, fingerprint, is_relray_model, read_config
from relray.models.runtime import Runtime
from relray.training.detector import (
    BACKBONE_RATE,
    HEAD_RATE,
    DetectorChoices,
    DetectorRecipe,
    carried_rows,
)
from relray.training.detector_photos import Example
from relray.training.options import TrainOptions

SIDE = 600
ANCHORS = (64, 128, 256, 512)  # at that side
FIRST_OF_EACH_BLOCK = (0, 5, 10, 17, 24)  # in `features`
IMAGENET = ("features.", "roi_heads.box_head.")  # the thirteen convolutions, fc6 and fc7
Weights = dict[str, np.ndarray]


class FasterRcnnRecipe(DetectorRecipe):
    max_gradient_norm = 10.0

    def __init__(
        self,
        start: Path,
        data: Instances,
        validation: Instances | None,
        choices: DetectorChoices,
        options: TrainOptions,
    ) -> None:
        """`start` is timm's VGG16, or a folder that this recipe wrote."""
        if is_relray_model(start):
            self.start = FasterRcnnConfig(**read_config(start, "detector"))
            self.weights = safetensors.numpy.load_file(start / WEIGHTS)
        else:
            self.start, self.weights = _from_vgg16(start, choices.side or SIDE)
        super().__init__(
            data,
            validation,
            choices,
            options,
            known_classes=self.start.classes,
            side=self.start.side,
            start=fingerprint(start),
        )

    def build(self) -> FasterRcnn:
        model = FasterRcnn(replace(self.start, classes=self.classes, side=self.side))
        old, new = carried_rows([None, *self.start.classes], [None, *self.classes])  # background
        for name, tensor in model.state_dict().items():
            if name not in self.weights:
                continue
            start = torch.tensor(self.weights[name], dtype=tensor.dtype)
            if "box_predictor" in name:  # one row for each class's score, four for its box
                by_class = tensor.view(1 + len(self.classes), -1)
                by_class[new] = start.view(1 + len(self.start.classes), -1)[old]
            else:
                tensor.copy_(start)
        model.features[: FIRST_OF_EACH_BLOCK[2]].requires_grad_(False)  # as Faster R-CNN does
        for name, parameter in model.named_parameters():
            if self.frozen and name.startswith(IMAGENET):
                parameter.requires_grad = False
        return model

    def photo_loss(self, model: FasterRcnn, example: Example) -> Tensor:
        if self.frozen and torch.is_autocast_enabled(example.view.device.type):
            model.roi_heads.box_head.bfloat16()  # or autocast converts 120M weights for each photo
        return model.loss(*example)

    def relative_rate(self, parameter: str) -> float:
        return BACKBONE_RATE if parameter.startswith(IMAGENET) else HEAD_RATE

    def network(self, model: FasterRcnn, runtime: Runtime) -> Any:
        return partial(find_objects, model, runtime)

    def save(self, model: FasterRcnn, folder: Path) -> None:
        model.save(folder)


def _from_vgg16(folder: Path, side: int) -> tuple[FasterRcnnConfig, Weights]:
    vgg = safetensors.numpy.load_file(folder / WEIGHTS)
    weights = {name: array for name, array in vgg.items() if name.startswith("features.")}
    if len(weights) != 2 * 13 or "pre_logits.fc1.weight" not in vgg:
        raise RelrayError(f"{folder} is not timm's VGG16 without batch norm: name that instead.")
    for theirs, ours in (("fc1", "fc6"), ("fc2", "fc7")):  # timm keeps them as convolutions
        kernels = vgg[f"pre_logits.{theirs}.weight"]
        weights[f"roi_heads.box_head.{ours}.weight"] = kernels.reshape(len(kernels), -1)
        weights[f"roi_heads.box_head.{ours}.bias"] = vgg[f"pre_logits.{theirs}.bias"]
    config = FasterRcnnConfig(
        classes=(),
        side=side,
        anchors=[round(size * side / SIDE) for size in ANCHORS],
        channels=[len(vgg[f"features.{index}.bias"]) for index in FIRST_OF_EACH_BLOCK],
        hidden=len(vgg["pre_logits.fc2.bias"]),
    )
    return config, weights
