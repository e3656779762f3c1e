"""The choices that decide what a run's tables say. An output keeps them for life."""

from dataclasses import dataclass

from relray.errors import RelrayError

SHIPPED = "shipped"
TASKS = ("objects", "relationships", "captions", "embeddings")

# A preset stands for some options. Those that the user also gives win.
PRESETS: dict[str, dict[str, object]] = {
    "default": {},
    "fast": {"detector_side": 448},
    "exact": {"precision": "fp32"},
}


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Each model is named by `shipped`, a folder, an `s3://` prefix or a Hugging Face id."""

    tasks: tuple[str, ...] = TASKS
    detector: str = "facebook/detr-resnet-50"
    detector_side: int | None = 768  # the shorter side that it sees. None: the model's own
    labels: tuple[str, ...] = ()  # what an open-vocabulary detector looks for
    boxes: str | None = None  # COCO JSON that takes the detector's place
    relations: str = SHIPPED
    captioner: str = SHIPPED
    embedder: str = SHIPPED
    min_object_score: float = 0.9  # most of DETR's detections below this are false
    min_edge_score: float = 0.65
    # For "behind", "next to" and the like, between objects that are sure. None: as for any edge.
    min_place_score: float | None = 0.25

    def __post_init__(self) -> None:
        if not self.tasks or set(self.tasks) - set(TASKS):
            raise RelrayError(f"tasks must be some of {', '.join(TASKS)}, not {self.tasks!r}.")
        if "relationships" in self.tasks and "objects" not in self.tasks:
            raise RelrayError("Relationships join objects: add objects to the tasks.")
        for name in ("min_object_score", "min_edge_score", "min_place_score"):
            if not 0 <= (getattr(self, name) or 0) <= 1:
                raise RelrayError(f"{name} must be from 0 to 1, not {getattr(self, name)}.")
        if self.detector_side is not None and not 32 <= self.detector_side <= 2048:
            raise RelrayError(f"detector_side must be from 32 to 2048, not {self.detector_side}.")
        # Equal choices compare equal, in whatever order or container they were given.
        object.__setattr__(self, "tasks", tuple(task for task in TASKS if task in self.tasks))
        object.__setattr__(self, "labels", tuple(dict.fromkeys(self.labels)))
