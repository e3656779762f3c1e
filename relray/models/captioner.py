"""A captioner: observations in, a sentence and its score out."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file

from relray.models.beam_search import BeamSearch, BeamSettings
from relray.models.caption_networks import NETWORKS, CaptionNetwork, Sight
from relray.models.caption_objects import object_slots
from relray.models.folders import WEIGHTS, is_relray_model, read_config, write_config
from relray.models.records import Detections, Observation
from relray.models.runtime import Runtime

KIND = "captioner"
Captioner = Callable[[Sequence[Observation]], list[tuple[str, float]]]


@dataclass(frozen=True, kw_only=True)
class CaptionerConfig:
    recipe: str  # a key of NETWORKS
    image_encoder: str
    tokens: int  # the image encoder gives [tokens, width]
    width: int
    embedding: int = 256
    hidden: int = 384
    min_object_score: float = 0.8
    search: BeamSettings = field(default_factory=BeamSettings)
    classes: list[str]  # the object labels that it knows, after RESERVED_CLASSES
    words: list[str]  # its vocabulary, after RESERVED_WORDS

    def network(self) -> CaptionNetwork:
        return NETWORKS[self.recipe](
            words=len(self.words),
            classes=len(self.classes),
            tokens=self.tokens,
            width=self.width,
            embedding=self.embedding,
            hidden=self.hidden,
        )

    def slots(self, objects: Sequence[Detections | None]) -> tuple[np.ndarray, np.ndarray]:
        """`object_slots` of each image, stacked."""
        numbers = {label: number for number, label in enumerate(self.classes)}
        classes, geometry = zip(
            *(object_slots(found, numbers, self.min_object_score) for found in objects), strict=True
        )
        return np.stack(classes), np.stack(geometry)


class LstmCaptioner:
    """It computes in fp32 on every device: rounding in a beam search would change the words."""

    def __init__(self, config: CaptionerConfig, network: CaptionNetwork) -> None:
        self.config = config
        self.network = network
        self.search = BeamSearch(config.words, config.search)

    @classmethod
    def load(cls, folder: Path, device: str = "cpu") -> "LstmCaptioner":
        stored = read_config(folder, KIND)
        config = CaptionerConfig(search=BeamSettings(**stored.pop("search")), **stored)
        network = config.network()
        network.load_state_dict(load_file(folder / WEIGHTS))
        return cls(config, network.to(device).eval())

    def save(self, folder: Path) -> None:
        write_config(folder, KIND, asdict(self.config))
        weights = self.network.state_dict()
        save_file({name: value.half().cpu() for name, value in weights.items()}, folder / WEIGHTS)

    def __call__(self, observations: Sequence[Observation]) -> list[tuple[str, float]]:
        if not observations:
            return []
        features = np.stack([seen.features[self.config.image_encoder] for seen in observations])
        arrays = features, *self.config.slots([seen.objects for seen in observations])
        device = self.network.words.weight.device
        return self.search(self.network, Sight(*(torch.from_numpy(a).to(device) for a in arrays)))


def load_captioner(folder: Path, runtime: Runtime) -> Captioner:
    """One made by `relray train captioner`, or else a Hugging Face image-to-text model."""
    if is_relray_model(folder):
        return LstmCaptioner.load(folder, runtime.device)
    from relray.models.hub_captioner import HubCaptioner

    return HubCaptioner(folder, runtime)
