"""An image's labelled objects and their relationships, whichever data set they came from."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np


class Relationship(NamedTuple):
    subject: int  # an index into the scene's objects
    predicate: str
    object: int


@dataclass(frozen=True, kw_only=True)
class Scene:
    name: str  # the photo's file name
    size: tuple[int, int]  # (width, height)
    labels: list[str]
    boxes: np.ndarray  # [n, 4] float32, xyxy, in pixels counted from the top left corner
    relationships: list[Relationship]
    split: str | None = None  # train, val or test
    # [m, 2] (subject, object): pairs known to be unrelated. None means all unannotated pairs.
    unrelated: np.ndarray | None = None

    @property
    def pairs(self) -> np.ndarray:
        """[relationships, 2]: the subject and the object of each."""
        return np.array([(s, o) for s, _, o in self.relationships], np.int64).reshape(-1, 2)

    @property
    def triples(self) -> list[tuple[str, str, str]]:
        return [(self.labels[s], name, self.labels[o]) for s, name, o in self.relationships]

    def unrelated_pairs(self) -> np.ndarray:
        if self.unrelated is not None:
            return self.unrelated
        free = ~np.eye(len(self.labels), dtype=bool)
        free[tuple(self.pairs.T)] = False
        return np.argwhere(free)


@dataclass(frozen=True, kw_only=True)
class SceneSet:
    scenes: list[Scene]
    classes: list[str]
    predicates: list[str]
    protocols: tuple[str, ...] = ("vrd", "vrd-all-pairs")  # how it is usually scored
    aliases: dict[str, str] = field(default_factory=dict)  # COCO's names for its classes

    @classmethod
    def of(cls, scenes: list[Scene]) -> "SceneSet":
        """With the classes and predicates that these scenes use."""
        classes = {label for scene in scenes for label in scene.labels}
        predicates = {row.predicate for scene in scenes for row in scene.relationships}
        return cls(scenes=scenes, classes=sorted(classes), predicates=sorted(predicates))

    def split(self, *names: str | None) -> list[Scene]:
        return [scene for scene in self.scenes if scene.split in names]

    def without(self, images: Collection[str]) -> "SceneSet":
        return replace(self, scenes=[scene for scene in self.scenes if scene.name not in images])


def box_array(boxes: Iterable[Sequence[float]]) -> np.ndarray:
    return np.array(list(boxes), np.float32).reshape(-1, 4)
