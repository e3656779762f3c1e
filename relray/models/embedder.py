"""An embedder: observations in, the vectors that search compares with a query out."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch

from relray.models.folders import is_relray_model
from relray.models.records import Observation
from relray.models.runtime import Runtime
from relray.models.search_heads import SearchHeads, object_profiles

Embedder = Callable[[Sequence[Observation]], np.ndarray]  # -> float32 [batch, D], unit length


def load_embedder(folder: Path, runtime: Runtime) -> Embedder:
    """Heads made by `relray train search`, or else a Hugging Face CLIP or SigLIP."""
    if not is_relray_model(folder):
        from relray.models.hub_embedder import HubEmbedder

        return HubEmbedder(folder, runtime)
    heads = SearchHeads.load(folder)
    head, config = heads.image.to(runtime.device), heads.config

    @torch.inference_mode()
    def embed(observations: Sequence[Observation]) -> np.ndarray:
        features = np.stack([seen.features[config.image_encoder] for seen in observations])
        objects = object_profiles([seen.objects for seen in observations], config.classes)
        return (
            head(*(torch.from_numpy(a).to(runtime.device) for a in (features, objects)))
            .cpu()
            .numpy()
        )

    return embed
