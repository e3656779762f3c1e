"""Finding objects: any detector behind one interface, with boxes in the original's pixels."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from relray.errors import RelrayError
from relray.models.folders import is_relray_model, read_config
from relray.models.records import Detections
from relray.models.runtime import Runtime

if TYPE_CHECKING:
    from relray.models.network import Network

MAX_OBJECTS = 100
OPEN_VOCABULARY = ("owlv2", "owlvit")
UNUSED_CLASS = "N/A"  # COCO's 91 ids have gaps, which its detectors name thus


@dataclass(frozen=True)
class Detector:
    classes: Sequence[str]
    side: int
    network: "Network"  # each view -> probabilities [n, C], and xyxy boxes as shares of the view

    @property
    def names(self) -> list[str]:
        """The classes that a detection can have."""
        return [name for name in self.classes if name != UNUSED_CLASS]

    def detect(self, images: Sequence[Image.Image]) -> list[Detections]:
        from relray.models.views import detector_view

        views = [detector_view(image, self.side) for image in images]
        return self.detect_views(views, [image.size for image in images])

    def detect_views(
        self, views: Sequence[np.ndarray], sizes: Sequence[tuple[int, int]]
    ) -> list[Detections]:
        """Every candidate in each view, scaled to the (width, height) of its original."""
        used = np.array(self.classes) != UNUSED_CLASS
        names, found = self.names, []
        for (probabilities, boxes), size in zip(self.network(views), sizes, strict=True):
            pixels = boxes.clip(0, 1) * np.array(size * 2, np.float32)
            found.append(Detections(names, probabilities[:, used], pixels, size))
        return [detections.above(0, limit=MAX_OBJECTS) for detections in found]


def native_side(folder: Path) -> int:
    """The shorter side, in pixels, that a detector was trained on."""
    if is_relray_model(folder):
        return read_config(folder, "detector")["side"]
    size = _image_processor(folder)["size"]
    return size if isinstance(size, int) else size.get("shortest_edge") or size["height"]


def detector_classes(folder: Path) -> list[str]:
    """The classes of a detector with a fixed list of them, in the order of its outputs."""
    if is_relray_model(folder):
        return read_config(folder, "detector")["classes"]
    names = _config(folder)["id2label"]
    return [names[str(index)] for index in range(len(names))]


def check_detector(folder: Path, labels: Sequence[str]) -> None:
    """Refuse, before any weights load, a model that cannot be used with these labels."""
    native_side(folder)
    is_open = not is_relray_model(folder) and _config(folder).get("model_type") in OPEN_VOCABULARY
    if is_open and not labels:
        raise RelrayError("An open-vocabulary detector needs --labels to look for.")
    if labels and not is_open:
        raise RelrayError("--labels needs an open-vocabulary detector, such as OWLv2.")


def load_detector(
    folder: Path, runtime: Runtime, side: int | None = None, labels: Sequence[str] = ()
) -> Detector:
    from relray.models.detr import Detr
    from relray.models.network import load_network

    check_detector(folder, labels)
    side = side or native_side(folder)
    if is_relray_model(folder):
        from relray.models.faster_rcnn import load_faster_rcnn

        classes, network = load_faster_rcnn(folder, runtime)
        return Detector(classes, side, network)
    if Detr.can_run(_config(folder)):
        return Detector(detector_classes(folder), side, load_network(Detr, folder, runtime))

    from relray.models.hub_detectors import HubDetector, OpenVocabularyDetector  # takes seconds

    if labels:
        return Detector(labels, side, OpenVocabularyDetector(folder, runtime, labels))
    return Detector(detector_classes(folder), side, HubDetector(folder, runtime))


def _config(folder: Path) -> dict:
    return json.loads((folder / "config.json").read_bytes())


def _image_processor(folder: Path) -> dict:
    if (file := folder / "preprocessor_config.json").exists():
        return json.loads(file.read_bytes())
    if (file := folder / "processor_config.json").exists():
        return json.loads(file.read_bytes())["image_processor"]
    raise RelrayError(
        f"{folder} is no detector: name a Hugging Face detection model with its image processor,"
        " or a folder made by `relray train detector`."
    )
