"""The models of one output: which they are, where their files lie, and what they need to see.

The record that an output keeps maps each stage to its model's `name`, `revision` and
`fingerprint`. A model with no revision is not on the hub, so the output holds a copy of it.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from relray.cache import cache_root, cached_folder
from relray.errors import RelrayError
from relray.models import hub
from relray.models.folders import CONFIG, fingerprint, is_hub_name, is_relray_model, locate
from relray.models.records import Detections
from relray.models.runtime import Runtime
from relray.settings import SHIPPED, Settings
from relray.storage.folder import Folder, open_folder

if TYPE_CHECKING:
    from relray.imaging.decode import Picture
    from relray.models.analyzer import Analyzer

Record = Mapping[str, Mapping[str, Any]]

READERS = ("captioner", "embedder")  # the stages that read an `Observation`
HUB_READER_SIDE = 768  # a hub captioner or embedder gets pixels this large, and resizes them
_KINDS = {"embedder": "search"}  # where `relray train` has another word than the stage


@dataclass(frozen=True)
class Prepared:
    """All that the models need of one image."""

    size: tuple[int, int]  # (width, height) of the upright original
    detector_view: np.ndarray | None = None
    square_view: np.ndarray | None = None
    pixels: np.ndarray | None = None
    given_objects: Detections | None = None


@dataclass(frozen=True)
class ModelSet:
    """It holds no weights and imports torch late, so it travels to every task."""

    settings: Settings
    record: Record
    folders: Mapping[str, Path]  # the stages that a run needs, on this machine

    @classmethod
    def resolve(cls, settings: Settings, mirror: str | None = None) -> Self:
        """The models that these settings name today, for a new output."""
        record, folders = {}, {}
        wanted = list(_named_stages(settings).items())
        for stage, name in wanted:  # grows, as a model may name the encoders that it reads
            folder, revision = _find(stage, name, mirror)
            record[stage] = {"name": name, "revision": revision, "fingerprint": fingerprint(folder)}
            folders[stage] = folder
            encoders = (_option(folder, key) for key in ("image_encoder", "sentence_encoder"))
            wanted += [(encoder, encoder) for encoder in encoders if encoder]
        for stage, folder in folders.items():
            if record[stage]["revision"] is None:  # a copy, in case it is retrained meanwhile
                folders[stage] = _checked_copy(open_folder(folder), record[stage])
        return cls._for_running(settings, record, folders.__getitem__)

    @classmethod
    def restore(
        cls, settings: Settings, record: Record, stored: Folder, mirror: str | None = None
    ) -> Self:
        """The very models that an output was made with."""
        return cls._for_running(
            settings, record, lambda stage: stage_folder(record, stage, stored, mirror)
        )

    @classmethod
    def _for_running(cls, settings: Settings, record: Record, folder_of: Any) -> Self:
        from relray.models.detector import check_detector
        from relray.models.given_boxes import index_boxes

        stages = ("detector", "relations", *READERS)
        folders = {stage: folder_of(stage) for stage in stages if stage in record}
        for encoder in filter(None, _image_encoders(folders)):
            folders[encoder] = folder_of(encoder)
        if "detector" in folders:
            check_detector(folders["detector"], settings.labels)
        if settings.boxes:
            folders["boxes"] = index_boxes(settings.boxes)
        return cls(settings, record, folders)

    def store(self, stored: Folder) -> None:
        """Copy the models that are not on the hub into an output's model folder."""
        for model in self.record.values():
            if model["revision"] is None:
                local = open_folder(cache_root() / "models" / model["fingerprint"])
                hub.copy_model(local, stored.child(model["fingerprint"]))

    def labels_without_vectors(self) -> list[str]:
        """Labels that mean nothing to the relationship model, which then has only their boxes."""
        from relray.models.detector import UNUSED_CLASS, detector_classes
        from relray.models.given_boxes import given_classes
        from relray.models.word_vectors import WordVectors

        if "relations" not in self.folders:
            return []
        if boxes := self.folders.get("boxes"):
            labels = given_classes(boxes)
        else:
            labels = list(self.settings.labels) or detector_classes(self.folders["detector"])
        words = WordVectors.load(self.folders["relations"])
        return words.unknown(label for label in labels if label != UNUSED_CLASS)

    @cached_property
    def image_encoders(self) -> set[str | None]:
        """The stages whose features the readers want. None stands for pixels."""
        return _image_encoders(self.folders)

    @cached_property
    def detector_side(self) -> int | None:
        from relray.models.detector import native_side

        if "detector" not in self.folders:
            return None
        return self.settings.detector_side or native_side(self.folders["detector"])

    @property
    def decode_side(self) -> int:
        """The least that decoding may shrink an image's shorter side to."""
        from relray.models.views import SQUARE_SIDE

        reader_side = HUB_READER_SIDE if None in self.image_encoders else 2 * SQUARE_SIDE
        return max(self.detector_side or 0, reader_side)

    def prepare(self, uri: str, picture: "Picture") -> Prepared:
        from relray.models.given_boxes import given_objects
        from relray.models.views import detector_view, square_view

        image, size = picture.image, (picture.width, picture.height)
        boxes = self.folders.get("boxes")
        return Prepared(
            size,
            detector_view(image, self.detector_side) if self.detector_side else None,
            square_view(image) if any(self.image_encoders) else None,
            detector_view(image, HUB_READER_SIDE) if None in self.image_encoders else None,
            given_objects(boxes, uri, size) if boxes else None,
        )

    def load(self, runtime: Runtime) -> "Analyzer":
        from relray.models.analyzer import Analyzer

        return Analyzer(self, runtime)


def stage_folder(record: Record, stage: str, stored: Folder, mirror: str | None = None) -> Path:
    """The local folder of one of an output's models, fetched if this machine lacks it."""
    model = record[stage]
    if model["revision"] is None:
        return _checked_copy(stored.child(model["fingerprint"]), model)
    if (cached := cache_root() / "models" / model["fingerprint"]).exists():
        return cached
    folder, _ = hub.download(model["name"], model["revision"], mirror)
    return _checked_copy(open_folder(folder), model)


def check_unchanged(record: Record, options: Mapping[str, Any]) -> None:
    """Refuse a folder that the user names again, but that now holds other weights."""
    for stage in options.keys() & record.keys():
        name, model = options[stage], record[stage]
        if name not in (None, SHIPPED) and model["revision"] is None:
            folder, _ = _find(stage, name, None)
            if fingerprint(folder) != model["fingerprint"]:
                raise RelrayError(
                    f"{name} is not the {stage} model that this output was made with: leave"
                    f" --{stage} out to go on with the output's own copy, or use a new OUTPUT."
                )


def _named_stages(settings: Settings) -> dict[str, str]:
    stages = {}
    if "objects" in settings.tasks and not settings.boxes:
        stages["detector"] = settings.detector
    if "relationships" in settings.tasks:
        stages["relations"] = settings.relations
    if "captions" in settings.tasks:
        stages["captioner"] = settings.captioner
    if "embeddings" in settings.tasks:
        stages["embedder"] = settings.embedder
    # Only search uses these, but it must find the same ones after an upgrade.
    stages["glove"] = SHIPPED
    if "captions" in settings.tasks:
        stages |= {"text-encoder": SHIPPED, hub.SENTENCE_ENCODER: hub.SENTENCE_ENCODER}
    return stages


def _find(stage: str, name: str, mirror: str | None) -> tuple[Path, str | None]:
    if is_hub_name(name):
        return hub.download(name, mirror=mirror)
    return locate(name, _KINDS.get(stage, stage)), None


def _option(folder: Path, key: str) -> str | None:
    return json.loads((folder / CONFIG).read_bytes()).get(key) if is_relray_model(folder) else None


def _image_encoders(folders: Mapping[str, Path]) -> set[str | None]:
    return {_option(folders[stage], "image_encoder") for stage in READERS if stage in folders}


def _checked_copy(source: Folder, model: Mapping[str, Any]) -> Path:
    def fill(into: Path) -> None:
        hub.copy_model(source, open_folder(into))
        if fingerprint(into) != model["fingerprint"]:
            raise RelrayError(
                f"{source.uri} does not hold the files of {model['name']} that this output was"
                " made with: restore them, or use a new OUTPUT."
            )

    return cached_folder(f"models/{model['fingerprint']}", fill)
