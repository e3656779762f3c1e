"""The frozen image encoders, whose features the captioner and the search heads read."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from relray.errors import RelrayError
from relray.models.folders import from_pretrained
from relray.models.int8 import round_input
from relray.models.network import load_network
from relray.models.pixels import Normalise
from relray.models.runtime import Runtime
from relray.models.views import SQUARE_SIDE

GRID = 4  # patch tokens are averaged over a GRID x GRID grid


class Dinov2(nn.Module):
    """Square views -> [batch, 1 + GRID * GRID, width]: the class token, then the grid."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        model = from_pretrained("Dinov2Model", folder)
        embeddings = model.embeddings
        self.normalise = Normalise()
        self.patches = embeddings.patch_embeddings
        self.class_token = embeddings.cls_token
        self.cell = SQUARE_SIDE // model.config.patch_size // GRID  # patches along a grid cell
        tokens = torch.empty(1, 1 + (GRID * self.cell) ** 2, model.config.hidden_size)
        positions = embeddings.interpolate_pos_encoding(tokens, SQUARE_SIDE, SQUARE_SIDE)
        self.positions = nn.Buffer(positions.detach())
        self.layers = model.encoder.layer
        self.norm = model.layernorm
        for layer in () if model.config.use_swiglu_ffn else self.layers:
            for names in (["q_proj", "k_proj", "v_proj"], ["o_proj"]):
                round_input([layer.attention], names)
            for name in ("fc1", "fc2"):
                round_input([layer.mlp], [name])

    def forward(self, views: Tensor) -> tuple[Tensor]:
        tokens = self.patches(self.normalise(views))
        tokens = torch.cat([self.class_token.expand(len(views), -1, -1), tokens], 1)
        tokens = tokens + self.positions
        for layer in self.layers:
            tokens = layer(tokens)
        tokens = self.norm(tokens)
        grid = tokens[:, 1:].unflatten(1, (GRID, self.cell, GRID, self.cell)).mean((2, 4))
        return (torch.cat([tokens[:, :1], grid.flatten(1, 2)], 1),)


class TimmClassifier(nn.Module):
    """Square views -> [batch, 1, width]: the layer before the classes. In VGG16, fc7's 4096."""

    def __init__(self, folder: Path) -> None:
        import timm

        super().__init__()
        self.model = timm.create_model(f"local-dir:{folder}", pretrained=True, num_classes=0)
        trained_on = self.model.pretrained_cfg
        self.normalise = Normalise(trained_on["mean"], trained_on["std"])

    def forward(self, views: Tensor) -> tuple[Tensor]:
        return (self.model(self.normalise(views))[:, None],)


class ImageEncoder:
    """Square views -> float32 [batch, tokens, width]."""

    def __init__(self, folder: Path, runtime: Runtime) -> None:
        config = json.loads((folder / "config.json").read_bytes())
        if config.get("model_type") != "dinov2" and "pretrained_cfg" not in config:
            raise RelrayError(f"{folder} is no image encoder: name a DINOv2 or a timm model.")
        architecture = TimmClassifier if "pretrained_cfg" in config else Dinov2
        self._network = load_network(architecture, folder, runtime, square=True)

    def __call__(self, views: Sequence[np.ndarray]) -> np.ndarray:
        return np.stack([features for (features,) in self._network(views)])
