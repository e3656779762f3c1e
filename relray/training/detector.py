"""What training any detector takes: its photos, its classes, and AP on held-out photos."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from relray.datasets.coco import AnnotatedPhoto, Instances
from relray.errors import ImageError, RelrayError
from relray.evaluation.detection import average_precision
from relray.imaging.decode import decode
from relray.models.detector import Detector
from relray.models.runtime import Runtime
from relray.models.views import detector_view
from relray.storage.fetch import fetch_uri
from relray.training.options import TrainOptions
from relray.training.progress import say
from relray.training.recipe import Recipe, fingerprint

HELD_OUT = 10  # without validation data, every tenth photo is held out
BACKBONE_RATE = 0.1  # pretrained convolutions move this much slower than the rest,
HEAD_RATE = 10  # and the heads, which may start from nothing, this much faster


@dataclass(frozen=True, kw_only=True)
class DetectorChoices:
    side: int | None = None  # None: that of the model it starts from
    freeze_backbone: bool = False
    keep_classes: bool = True  # those of the model it starts from, beside the data's
    val_photos: int = 500  # at most


class Example(NamedTuple):
    view: Any  # uint8 [height, width, 3]
    boxes: Any  # [n, 4] xyxy, as shares of the view
    labels: Any  # [n], into the model's classes


@dataclass(frozen=True)
class PhotoReader:
    """Rows of (photo, mirrored) -> an example for each, or the reason why there is none."""

    photos: Sequence[AnnotatedPhoto]
    model_labels: np.ndarray  # of the data's classes
    side: int

    def __call__(self, rows: np.ndarray) -> list[Example | str]:
        return [self.example(self.photos[photo], mirrored) for photo, mirrored in rows]

    def example(self, photo: AnnotatedPhoto, mirrored: bool) -> Example | str:
        try:
            view = read_view(photo, self.side)
        except ImageError as error:
            return f"Skipping {photo.uri!r}: {error}"
        boxes = (photo.boxes / np.float32(photo.size * 2)).clip(0, 1)
        if mirrored:
            view, boxes = view[:, ::-1], boxes[:, [2, 1, 0, 3]] * [-1, 1, -1, 1] + [1, 0, 1, 0]
        kept = ~photo.crowd & ((boxes[:, 2:] - boxes[:, :2]).min(axis=1) > 1e-4)
        labels = self.model_labels[photo.labels[kept]]
        return Example(view.copy(), boxes[kept].astype(np.float32), labels)


def read_view(photo: AnnotatedPhoto, side: int) -> np.ndarray:
    picture = decode(fetch_uri(photo.uri), side)
    width, height = photo.size
    if not 0.95 < picture.width * height / (picture.height * width) < 1.05:
        found = f"{picture.width} x {picture.height}"
        raise ImageError(
            "mislabelled", f"Upright it is {found}, its labels say {width} x {height}."
        )
    return detector_view(picture.image, side)


class DetectorRecipe(Recipe):
    """A batch's loss is the mean of its photos' own, however the workers share them."""

    best_by = ("max", "AP")
    weight_decay = 1e-4

    def __init__(
        self,
        data: Instances,
        validation: Instances | None,
        choices: DetectorChoices,
        options: TrainOptions,
        *,
        known_classes: Sequence[str],
        side: int,
        start: str,
    ) -> None:
        """`known_classes`, `side` and the fingerprint `start` are of the model it starts from."""
        photos, self.validation = split(data, validation, choices.val_photos)
        if not any(len(photo.boxes) for photo in photos):
            raise RelrayError("No training photo has a box: name annotations that have some.")
        kept = known_classes if choices.keep_classes else ()
        self.classes = list(dict.fromkeys([*kept, *data.classes]))
        self.side, self.frozen = choices.side or side, choices.freeze_backbone
        self.precision, self.count = options.precision, len(photos)
        model_labels = np.array([self.classes.index(name) for name in data.classes])
        self.reader = PhotoReader(photos, model_labels, self.side)
        described = [vars(photo) for photo in (*photos, *self.validation.photos)]
        data_hash = fingerprint(data.classes, described)
        self.settings = {**asdict(choices), "side": self.side, "start": start, "data": data_hash}
        self.skipped: set[str] = set()

    @abstractmethod
    def photo_loss(self, model: Any, example: Example) -> Tensor: ...

    @abstractmethod
    def network(self, model: Any, runtime: Runtime) -> Any:
        """The model as the network of a `Detector`."""

    @abstractmethod
    def relative_rate(self, parameter: str) -> float:
        """The learning rate of the parameter with this name, as a multiple of the option."""

    def examples(self, rng: np.random.Generator) -> np.ndarray:
        return np.column_stack([rng.permutation(self.count), rng.integers(2, size=self.count)])

    def load(self, rows: list[Example | str]) -> list[Example]:
        for reason in (row for row in rows if isinstance(row, str)):
            self._tell_once(reason)
        return [row for row in rows if not isinstance(row, str)]

    def loss(self, model: Any, batch: list[Example]) -> tuple[Tensor, int]:
        losses = [self.photo_loss(model, example) for example in batch]
        return torch.stack(losses).mean() if losses else torch.zeros(()), len(losses)

    def optimizer(self, model: Any, learning_rate: float) -> torch.optim.Optimizer:
        by_rate: dict[float, list[Tensor]] = {}
        for name, parameter in model.named_parameters():
            if parameter.requires_grad:
                by_rate.setdefault(learning_rate * self.relative_rate(name), []).append(parameter)
        groups = [{"params": parameters, "lr": rate} for rate, parameters in by_rate.items()]
        return torch.optim.AdamW(groups, weight_decay=self.weight_decay, fused=True)

    def validate(self, model: Any) -> dict[str, float]:
        runtime = Runtime(str(next(model.parameters()).device), self.precision)
        detector = Detector(self.classes, self.side, self.network(model, runtime))
        photos, found = [], []
        for photo in self.validation.photos:
            try:
                found += detector.detect_views([read_view(photo, self.side)], [photo.size])
                photos.append(photo)
            except ImageError as error:
                self._tell_once(f"Skipping {photo.uri!r}: {error}")
        if not photos:
            return {}
        figures = average_precision(Instances(self.validation.classes, photos), found)
        return {name: figures[name] for name in ("AP", "AP50") if name in figures}

    def _tell_once(self, reason: str) -> None:
        if reason not in self.skipped:
            self.skipped.add(reason)
            say(reason)


def split(
    data: Instances, validation: Instances | None, most: int
) -> tuple[list[AnnotatedPhoto], Instances]:
    """The photos to train on, and at most `most` to validate on."""
    if validation:
        return data.photos, Instances(validation.classes, validation.photos[:most])
    held_out = data.photos[HELD_OUT - 1 :: HELD_OUT][:most]
    held_ids = {photo.coco_id for photo in held_out}
    rest = [photo for photo in data.photos if photo.coco_id not in held_ids]
    return rest, Instances(data.classes, held_out)


def carried_rows(old: Sequence[Any], new: Sequence[Any]) -> tuple[list[int], list[int]]:
    """Where the classes that both lists have are in `old`, and where they are in `new`."""
    shared = [name for name in new if name in old]
    return [old.index(name) for name in shared], [new.index(name) for name in shared]
