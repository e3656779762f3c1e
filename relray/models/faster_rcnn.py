"""The relationship paper's detector: Faster R-CNN on VGG16, from torchvision's parts."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
from torchvision.models.detection.image_list import ImageList
from torchvision.ops import batched_nms

from relray.models.folders import WEIGHTS, read_config, write_config
from relray.models.pixels import Normalise
from relray.models.runtime import Runtime

BLOCK_DEPTHS = (2, 2, 3, 3, 3)  # VGG16's thirteen convolutions
POOLED = 7  # a region becomes the 7 x 7 cells that VGG16's fc6 reads
SAME_OBJECT_IOU = 0.5


@dataclass(frozen=True, kw_only=True)
class FasterRcnnConfig:
    classes: Sequence[str]
    side: int  # the shorter side that it was trained on
    anchors: Sequence[int]  # sizes in pixels; each comes wide, square and tall
    channels: Sequence[int] = (64, 128, 256, 512, 512)
    hidden: int = 4096


class FasterRcnn(nn.Module):
    """It reads one uint8 view [height, width, 3] at a time, so nothing is ever padded."""

    def __init__(self, config: FasterRcnnConfig) -> None:
        super().__init__()
        self.config = config
        self.normalise = Normalise()
        self.features = _vgg_features(config.channels)
        parts = FasterRCNN(
            self.features,
            rpn_anchor_generator=AnchorGenerator((tuple(config.anchors),), ((0.5, 1.0, 2.0),)),
            rpn_post_nms_top_n_test=300,
            box_head=TwoMLPHead(config.channels[-1] * POOLED**2, config.hidden),  # fc6 and fc7
            box_predictor=FastRCNNPredictor(config.hidden, 1 + len(config.classes)),
            box_batch_size_per_image=128,
        )
        self.rpn, self.roi_heads = parts.rpn, parts.roi_heads
        proposer, predictor = self.rpn.head, self.roi_heads.box_predictor
        nn.init.normal_(predictor.cls_score.weight, std=0.01)
        nn.init.normal_(predictor.bbox_pred.weight, std=0.001)
        # torchvision computes boxes in the type of these outputs, and bf16 has three digits.
        for last in (proposer.cls_logits, proposer.bbox_pred, *predictor.children()):
            last.register_forward_hook(lambda _module, _inputs, output: output.float())

    def loss(self, view: Tensor, boxes: Tensor, labels: Tensor) -> Tensor:
        """The proposals' and the regions' losses together. `boxes` are xyxy shares of the view."""
        targets = [{"boxes": boxes * _corners(view), "labels": labels + 1}]  # 0 is the background
        image, grid = self._look(view)
        proposals, proposal_losses = self.rpn(image, grid, targets)
        _, region_losses = self.roi_heads(grid, proposals, image.image_sizes, targets)
        return torch.stack([*proposal_losses.values(), *region_losses.values()]).sum()

    def forward(self, view: Tensor) -> tuple[Tensor, Tensor]:
        """Probabilities [n, classes], and xyxy boxes as shares of the view."""
        heads = self.roi_heads
        image, grid = self._look(view)
        proposals, _ = self.rpn(image, grid)
        regions = heads.box_roi_pool(grid, proposals, image.image_sizes)
        regions = heads.box_head(regions.to(heads.box_head.fc6.weight.dtype)).float()
        logits, offsets = heads.box_predictor(regions)
        probabilities = logits.softmax(-1)[:, 1:]
        scores, labels = probabilities.max(-1)
        boxes = heads.box_coder.decode(offsets, proposals)  # [n, 1 + classes, 4]
        boxes = (boxes[range(len(labels)), labels + 1] / _corners(view)).clamp(0, 1)
        kept = batched_nms(boxes, scores, labels, SAME_OBJECT_IOU)
        return probabilities[kept], boxes[kept]

    def save(self, folder: Path) -> None:
        write_config(folder, "detector", asdict(self.config))
        weights = {name: tensor.half().contiguous() for name, tensor in self.state_dict().items()}
        safetensors.torch.save_file(weights, folder / WEIGHTS)

    def _look(self, view: Tensor) -> tuple[ImageList, dict[str, Tensor]]:
        pixels = self.normalise(view[None])
        grid = self.features(pixels).float()  # [1, channels, height / 16, width / 16]
        return ImageList(pixels, [(view.shape[0], view.shape[1])]), {"0": grid}


def load_faster_rcnn(
    folder: Path, runtime: Runtime
) -> tuple[Sequence[str], Callable[[Sequence[np.ndarray]], list[tuple[np.ndarray, ...]]]]:
    """Its classes, and the network for a `Detector`."""
    model = FasterRcnn(FasterRcnnConfig(**read_config(folder, "detector")))
    model.load_state_dict(safetensors.torch.load_file(folder / WEIGHTS))
    return model.config.classes, partial(find_objects, model.to(runtime.device).eval(), runtime)


def find_objects(
    model: FasterRcnn, runtime: Runtime, views: Sequence[np.ndarray]
) -> list[tuple[np.ndarray, ...]]:
    with runtime.computing():
        found = [model(torch.tensor(view, device=runtime.device)) for view in views]
    return [tuple(tensor.cpu().numpy() for tensor in tensors) for tensors in found]


def _vgg_features(channels: Sequence[int]) -> nn.Sequential:
    """Numbered as in timm's weights. The last pooling is left to each region."""
    layers: list[nn.Module] = []
    width = 3
    for depth, new_width in zip(BLOCK_DEPTHS, channels, strict=True):
        for _ in range(depth):
            layers += [nn.Conv2d(width, new_width, 3, padding=1), nn.ReLU(inplace=True)]
            width = new_width
        layers.append(nn.MaxPool2d(2))
    features = nn.Sequential(*layers[:-1])
    features.out_channels = width  # type: ignore[assignment]
    return features


def _corners(view: Tensor) -> Tensor:
    height, width, _ = view.shape
    return torch.tensor([width, height] * 2, device=view.device)
