"""Searches a data set's images with each of their own captions, by every method."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from relray.datasets.captions import CaptionedImage
from relray.evaluation.captions import caption_images
from relray.evaluation.observations import Observer, picture_batches
from relray.evaluation.ranks import rank_figures, true_ranks
from relray.models import scene_graph
from relray.models.embedder import load_embedder
from relray.models.folders import is_relray_model, locate, read_config
from relray.models.model_set import HUB_READER_SIDE
from relray.models.records import Observation
from relray.models.relations import load_relations
from relray.models.words import tokenize
from relray.search import METHODS
from relray.search.edges import Edges, group_edges
from relray.search.methods import Encoders, edge_agreement
from relray.search.triplets import GraphNames
from relray.settings import SHIPPED, Settings
from relray.tables.schemas import RELATIONSHIP

QUERIES_AT_ONCE = 500
PAPER_QUERIES = (
    "A boy in his blue swim shorts at the beach .",
    "A blond woman in a blue shirt appears to wait for a ride .",
    "A lady and a man with no shirt sit on a dock .",
    "A snowboarder takes a rest on the mountainside .",
    "This man is smiling very big at the camera .",
)


@dataclass(frozen=True, kw_only=True)
class SearchModels:
    embedder: str = SHIPPED
    captioner: str = SHIPPED
    relations: str = SHIPPED
    glove: str = SHIPPED
    text_encoder: str = SHIPPED

    def folder_of(self, stage: str) -> Path:
        name = getattr(self, stage.replace("-", "_"), stage)  # a hub model's stage is its name
        if stage == "glove" and Path(name).is_file():
            return Path(name)  # published vectors
        return locate(name, "search" if stage == "embedder" else stage)


class Gallery:
    """What `relray run` would store of some images. Each thing is made if a method needs it."""

    def __init__(self, uris: Sequence[str], models: SearchModels, observer: Observer) -> None:
        self.uris, self.models, self.observer = uris, models, observer
        self.encoders = Encoders(models.folder_of)
        self._vectors: dict[str, np.ndarray] = {}

    @cached_property
    def captions(self) -> list[str]:
        return caption_images(self.models.folder_of("captioner"), self.uris, self.observer)

    @cached_property
    def edges(self) -> Edges:
        detected = self.observer.detections(self.uris)
        kept = [found.above(Settings.min_object_score) for found in detected if found is not None]
        model = load_relations(self.models.relations, self.observer.runtime.device)
        graphs = scene_graph.edges(model, kept, Settings.min_edge_score, Settings.min_place_score)
        table = pa.Table.from_pylist(
            [e for graph in graphs for e in graph], pa.schema(RELATIONSHIP)
        )
        rows = pa.array([row for row, graph in enumerate(graphs) for _ in graph], pa.int32())
        return Edges(group_edges(table, rows), len(self.uris))

    def vectors(self, space: str) -> np.ndarray:
        if space not in self._vectors:
            joint = space == "joint"
            self._vectors[space] = (
                self._embed() if joint else self.encoders.of(space)(self.captions)
            )
        return self._vectors[space]

    def scores(self, queries: Sequence[str], method: str) -> np.ndarray:
        """[queries, images], as `relray search` scores them before it rounds the vectors."""
        vectors, edge_weights = self.encoders.weighted(queries, method, METHODS)
        scores = np.sum([rows @ self.vectors(space).T for space, rows in vectors.items()], axis=0)
        if edge_weights.any():
            names = GraphNames([self.edges])
            for row, query, weight in zip(scores, queries, edge_weights, strict=True):
                row += weight * edge_agreement(self.edges, names.read_sentence(query))
        return scores

    def _embed(self) -> np.ndarray:
        folder = self.models.folder_of("embedder")
        embed = load_embedder(folder, self.observer.runtime)
        if is_relray_model(folder):
            return embed(
                self.observer.observe(self.uris, read_config(folder, "search")["image_encoder"])
            )
        batches = picture_batches(self.uris, HUB_READER_SIDE)
        seen = ([Observation(pixels=np.asarray(p.image)) for p in batch] for batch in batches)
        return np.concatenate([embed(batch) for batch in seen])


def score_search(
    gallery: Gallery, images: Sequence[CaptionedImage], methods: Sequence[str]
) -> dict[str, Any]:
    """Each method's figures, and its ranks for those of the paper's queries that the data has."""
    queries = [caption for image in images for caption in image.captions]
    truth = np.repeat(np.arange(len(images)), [len(image.captions) for image in images])
    numbers = {tuple(tokenize(query)): number for number, query in enumerate(queries)}
    papers = {query: numbers.get(tuple(tokenize(query))) for query in PAPER_QUERIES}
    batches = [slice(i, i + QUERIES_AT_ONCE) for i in range(0, len(queries), QUERIES_AT_ONCE)]
    ranks = {
        method: np.concatenate(
            [true_ranks(gallery.scores(queries[batch], method), truth[batch]) for batch in batches]
        )
        for method in methods
    }
    return {
        "images": len(images),
        "queries": len(queries),
        "methods": {method: rank_figures(ranks[method]) for method in methods},
        "paper_queries": {
            query: {method: int(ranks[method][number]) for method in methods}
            for query, number in papers.items()
            if number is not None
        },
    }
