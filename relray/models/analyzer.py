"""All of an output's models, loaded on one device: prepared images in, findings out."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from relray.models import scene_graph
from relray.models.captioner import load_captioner
from relray.models.detector import load_detector
from relray.models.embedder import load_embedder
from relray.models.encoder import ImageEncoder
from relray.models.model_set import ModelSet, Prepared
from relray.models.records import Detections, Observation
from relray.models.relations import load_relations
from relray.models.runtime import Runtime

TOP_CLASSES = 5


class Analyzer:
    def __init__(self, models: ModelSet, runtime: Runtime) -> None:
        torch.set_num_threads(runtime.threads)
        self.settings = settings = models.settings
        self.precision = runtime.resolved_precision()
        self.seconds: dict[str, float] = defaultdict(float)  # by stage, so far
        folders = models.folders
        self.detector = self.relations = self.captioner = self.embedder = None
        if folder := folders.get("detector"):
            self.detector = load_detector(folder, runtime, models.detector_side, settings.labels)
        if folder := folders.get("relations"):
            self.relations = load_relations(str(folder), runtime.device)
        self.encoders = {
            name: ImageEncoder(folders[name], runtime) for name in models.image_encoders if name
        }
        if folder := folders.get("captioner"):
            self.captioner = load_captioner(folder, runtime)
        if folder := folders.get("embedder"):
            self.embedder = load_embedder(folder, runtime)

    def __call__(self, images: Sequence[Prepared]) -> list[dict[str, Any]]:
        """For each image, its part of a result row."""
        if not images:
            return []
        candidates = self._detect(images)
        observations = self._observe(images, candidates)
        kept = [c.above(self.settings.min_object_score) for c in candidates if c is not None]
        columns: dict[str, Sequence[Any]] = {}
        if "objects" in self.settings.tasks:
            columns["objects"] = [_object_rows(objects) for objects in kept]
        if self.relations is not None:
            with self._timed("relations"):
                thresholds = self.settings.min_edge_score, self.settings.min_place_score
                columns["relationships"] = scene_graph.edges(self.relations, kept, *thresholds)
        if self.captioner is not None:
            with self._timed("captioner"):
                captions = self.captioner(observations)
                columns["caption"], columns["caption_score"] = zip(*captions, strict=True)
        if self.embedder is not None:
            with self._timed("embedder"):
                columns["embedding"] = list(self.embedder(observations))
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def _detect(self, images: Sequence[Prepared]) -> Sequence[Detections | None]:
        if self.detector is None:
            return [image.given_objects for image in images]
        with self._timed("detector"):
            views: list[Any] = [image.detector_view for image in images]
            return self.detector.detect_views(views, [image.size for image in images])

    def _observe(
        self, images: Sequence[Prepared], candidates: Sequence[Detections | None]
    ) -> list[Observation]:
        with self._timed("encoder"):
            views: list[Any] = [image.square_view for image in images]
            features = {name: encoder(views) for name, encoder in self.encoders.items()}
        return [
            Observation({name: batch[i] for name, batch in features.items()}, objects, image.pixels)
            for i, (image, objects) in enumerate(zip(images, candidates, strict=True))
        ]

    @contextmanager
    def _timed(self, stage: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.seconds[stage] += time.perf_counter() - started


def _object_rows(objects: Detections) -> list[dict[str, Any]]:
    rows = []
    for index, (chances, box) in enumerate(zip(objects.probabilities, objects.boxes, strict=True)):
        likeliest = np.argsort(-chances, kind="stable")[:TOP_CLASSES]
        likeliest = likeliest[: max(1, np.count_nonzero(chances))]  # a given box has one class
        labels, scores = [objects.classes[c] for c in likeliest], chances[likeliest].tolist()
        corners = dict(zip(("x1", "y1", "x2", "y2"), box.tolist(), strict=True))
        row = {"object_id": index, "label": labels[0], "score": scores[0], **corners}
        rows.append(row | {"top_labels": labels, "top_scores": scores})
    return rows
