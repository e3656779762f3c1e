"""Hugging Face's DETR, rearranged for inference: batch norm folded in, no masks, int8 marked."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

from relray.models.folders import from_pretrained
from relray.models.idle_units import HiddenUnits
from relray.models.int8 import Rounding, round_input
from relray.models.pixels import Normalise


def _folded(conv: nn.Conv2d, norm: Any) -> nn.Conv2d:
    conv.weight, conv.bias = fuse_conv_bn_weights(
        conv.weight, None, norm.running_mean, norm.running_var, 1e-5, norm.weight, norm.bias
    )
    return conv


class _Bottleneck(nn.Module):
    def __init__(self, block: Any) -> None:
        super().__init__()
        narrow = _folded(block.conv1, block.bn1)
        spatial = _folded(block.conv2, block.bn2)
        widen = _folded(block.conv3, block.bn3)
        shortcut = [_folded(*block.downsample)] if block.downsample else []
        self.readers = (narrow, *shortcut)
        self.branch = nn.Sequential(
            narrow, nn.ReLU(True), Rounding(spatial), spatial, nn.ReLU(True), Rounding(widen), widen
        )
        # Unrounded, its output would be converted from bf16 for the sum: 8% of the whole time.
        rounding = [Rounding(balance=False, signed=True)] if shortcut else []
        self.shortcut = nn.Sequential(*shortcut, *rounding)

    def forward(self, x: Tensor) -> Tensor:
        return self.branch(x).add_(self.shortcut(x)).relu_()


def _backbone(resnet: Any, projection: nn.Conv2d) -> nn.Sequential:
    stem = _folded(resnet.conv1, resnet.bn1)
    stages = (resnet.layer1, resnet.layer2, resnet.layer3, resnet.layer4)
    first, *blocks = (_Bottleneck(block) for stage in stages for block in stage)
    layers = [Normalise(), Rounding(stem, balance=False), stem, nn.ReLU(True)]
    # A block's input is also added to its output, so its channels cannot be balanced.
    layers += [Rounding(*first.readers, balance=False), resnet.maxpool, first]  # pools in int8
    for block in blocks:
        layers += [Rounding(*block.readers, balance=False), block]
    return nn.Sequential(*layers, Rounding(projection), projection)


class Detr(nn.Module):
    """uint8 [batch, height, width, 3] -> probabilities [batch, 100, C], and xyxy boxes in 0..1."""

    @staticmethod
    def can_run(config: dict[str, Any]) -> bool:
        """Whether this is a DETR on timm's ResNet-50 or 101, as published or fine-tuned."""
        backbone = config.get("backbone") or (config.get("backbone_config") or {}).get("backbone")
        return config["model_type"] == "detr" and backbone in ("resnet50", "resnet101")

    def __init__(self, folder: Path) -> None:
        super().__init__()
        whole = from_pretrained("DetrForObjectDetection", folder)
        detr = whole.model
        self.backbone = _backbone(detr.backbone.model, detr.input_projection)
        self.positions = detr.position_embedding
        self.encoder = detr.encoder.layers
        self.queries = detr.query_position_embeddings.weight
        self.decoder = detr.decoder.layers
        self.norm = detr.decoder.layernorm
        self.classify = whole.class_labels_classifier
        self.locate = whole.bbox_predictor

        for mlp in (layer.mlp for layer in (*self.encoder, *self.decoder)):
            mlp.activation_fn = nn.Sequential(mlp.activation_fn, HiddenUnits(mlp.fc1, mlp.fc2))
        # Whatever is computed for each cell is rounded. The 100 queries cost too little for that.
        for layer in self.encoder:
            for names in (["q_proj", "k_proj"], ["v_proj"], ["o_proj"]):
                round_input([layer.self_attn], names)
            for name in ("fc1", "fc2"):
                round_input([layer.mlp], [name])
        for name in ("k_proj", "v_proj"):
            round_input([layer.encoder_attn for layer in self.decoder], [name])

    def forward(self, views: Tensor) -> tuple[Tensor, Tensor]:
        grid = self.backbone(views)  # [batch, 256, height / 32, width / 32]
        cells, positions = grid.flatten(2).transpose(1, 2), self._positions(grid)
        for layer in self.encoder:
            cells = layer(cells, None, positions)
        queries = self.queries.expand(views.shape[0], -1, -1)
        objects = torch.zeros_like(queries)
        for layer in self.decoder:
            objects = layer(objects, None, positions, queries, cells)
        # bf16 has three digits, which is several pixels of a large photo.
        with torch.autocast(views.device.type, enabled=False):
            objects = self.norm(objects.float())
            centres, sizes = self.locate(objects).sigmoid().chunk(2, -1)
            boxes = torch.cat([centres - sizes / 2, centres + sizes / 2], -1)
            return self.classify(objects).softmax(-1)[..., :-1], boxes  # the last is "no object"

    def _positions(self, grid: Tensor) -> Tensor:
        """[1, cells, 256]. Each channel tells a cell's row or its column, so few are computed."""
        rows, columns, corner = (
            self.positions((1, 0, *shape), grid.device, torch.float32).permute(0, 2, 3, 1)
            for shape in ((grid.shape[2], 1), (1, grid.shape[3]), (1, 1))
        )
        return (rows - corner + columns).flatten(1, 2)
