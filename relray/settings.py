"""The choices that decide what a run's tables say. An output keeps them for life."""

from dataclasses import dataclass

from relray.errors import RelrayError

SHIPPED = "shipped"
TASKS = ("objects", "relationships", "captions", "embeddings")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Each model is named by `shipped`, a folder, an `s3://` prefix or a Hugging Face id."""

    tasks: tuple[str, ...] = TASKS
    detector: str = "facebook/detr-resnet-50"
    detector_side: int = 800  # the shorter side, in pixels, of what the detector sees
    labels: tuple[str, ...] = ()  # what an open-vocabulary detector looks for
    boxes: str | None = None  # COCO JSON that takes the detector's place
    relations: str = SHIPPED
    captioner: str = SHIPPED
    embedder: str = SHIPPED
    min_object_score: float = 0.7
    min_edge_score: float = 0.3

    def __post_init__(self) -> None:
        if not self.tasks or set(self.tasks) - set(TASKS):
            raise RelrayError(f"tasks must be some of {', '.join(TASKS)}, not {self.tasks!r}.")
        if "relationships" in self.tasks and "objects" not in self.tasks:
            raise RelrayError("Relationships join objects: add objects to the tasks.")
        for name in ("min_object_score", "min_edge_score"):
            if not 0 <= getattr(self, name) <= 1:
                raise RelrayError(f"{name} must be from 0 to 1, not {getattr(self, name)}.")
        # Equal choices compare equal, in whatever order or container they were given.
        object.__setattr__(self, "tasks", tuple(task for task in TASKS if task in self.tasks))
        object.__setattr__(self, "labels", tuple(dict.fromkeys(self.labels)))
