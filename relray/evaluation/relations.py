"""Scores a relationship model beside the count baseline, on the paper's three tasks."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from relray.datasets.scenes import Scene, SceneSet
from relray.errors import RelrayError
from relray.evaluation.candidates import Candidates, from_detections, from_truth, translate
from relray.evaluation.count_baseline import CountBaseline
from relray.evaluation.triplet_recall import PROTOCOLS, Triplets, hit_ranks, overlaps, recalls
from relray.models.records import Detections
from relray.models.relations import RelationModel
from relray.storage.uris import absolute, join

IMAGES_PER_BATCH = 64
Figure = dict[str, Any]


class RelationBenchmark:
    """The `scenes` of `data` to score, and the `training` scenes that are counted and "seen"."""

    def __init__(
        self, model: RelationModel, data: SceneSet, scenes: list[Scene], training: list[Scene]
    ) -> None:
        self.data = data
        self.scenes = [scene for scene in scenes if scene.relationships]
        if not self.scenes:
            raise RelrayError("That split has no relationships to score: choose another --split.")
        self._scorers: dict[str, RelationModel | CountBaseline] = {
            "model": model,
            "count_baseline": CountBaseline(training, data.predicates),
        }
        self._class_ids = {name: index for index, name in enumerate(data.classes)}
        self._predicate_ids = {name: index for index, name in enumerate(data.predicates)}
        self._truths = [self._truth(scene) for scene in self.scenes]
        seen = {triple for scene in training for triple in scene.triples}
        self._subsets = {
            "all": self._subset(lambda *_: True),
            "zero-shot": self._subset(lambda *triple: triple not in seen),
        }
        labels = [label for scene in self.scenes for label in scene.labels]
        gaps = {
            "labels with no word vector": model.words.unknown(labels),
            "predicates that the model lacks": sorted({*data.predicates} - {*model.predicates}),
        }
        self._notes = [
            f"{len(names)} {what}: {', '.join(map(repr, names[:10]))}{', ...' * (len(names) > 10)}"
            for what, names in gaps.items()
            if names
        ]
        if not training:
            self._notes.append("The baseline has nothing to count: give it --training-data.")

    def photos(self, folder: str) -> list[str]:
        """Where the images are whose detections `report` takes."""
        return [join(absolute(folder), scene.name) for scene in self.scenes]

    def report(
        self,
        *,
        protocols: Sequence[str],
        ks: Sequence[int],
        detections: Sequence[Detections] | None = None,
        joint: bool = False,
    ) -> dict[str, Any]:
        ks = sorted(set(ks))
        figures = [row for name in protocols for row in self.predicate_detection(name, ks)]
        if detections:  # all pairs then compete, so VRD's two protocols are one
            for name in dict.fromkeys(name.removesuffix("-all-pairs") for name in protocols):
                figures += self.end_to_end(name, ks, detections, joint)
        return {
            "images": len(self.scenes),
            "joint": joint,
            "figures": figures,
            "recall_at_5": self.recall_at_5(),
            "notes": self._notes,
        }

    def predicate_detection(self, protocol: str, ks: Sequence[int]) -> list[Figure]:
        all_pairs = PROTOCOLS[protocol].all_pairs
        candidates = [from_truth(s, self._class_ids, all_pairs=all_pairs) for s in self.scenes]
        return self._figures(["predicate"], protocol, ks, candidates, self._subsets, not all_pairs)

    def end_to_end(
        self, protocol: str, ks: Sequence[int], detections: Sequence[Detections], joint: bool
    ) -> list[Figure]:
        """Phrase and relationship detection, from the objects found in each of `scenes`."""
        named = {self.data.classes[i] for i in translate(detections[0], self.data) if i >= 0}
        if not named:
            raise RelrayError("The detector names none of the data's classes: use another one.")
        subsets = {**self._subsets, "nameable": self._subset(lambda s, _, o: {s, o} <= named)}
        candidates = [
            from_detections(found, scene, self.data, joint=joint)
            for found, scene in zip(detections, self.scenes, strict=True)
        ]
        return self._figures(["phrase", "relationship"], protocol, ks, candidates, subsets, False)

    def recall_at_5(self) -> list[Figure]:
        """Table 2: how often each predicate is among the five likeliest for its annotated pair."""
        candidates = [from_truth(s, self._class_ids, all_pairs=False) for s in self.scenes]
        true = np.concatenate([truth.names[:, 1] for truth in self._truths])
        hits = {}
        for name in self._scorers:
            scores = np.concatenate(list(self._scores(name, candidates)))
            likeliest = np.argsort(-scores, axis=1, kind="stable")[:, :5]
            possible = scores[np.arange(len(true)), true] > 0
            hits[name] = (likeliest == true[:, None]).any(axis=1) & possible
        counts = np.bincount(true)
        return [
            {"predicate": self.data.predicates[index], "rows": int(counts[index])}
            | {name: 100 * float(hit[true == index].mean()) for name, hit in hits.items()}
            for index in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        ]

    def _figures(
        self,
        tasks: Sequence[str],
        protocol: str,
        ks: Sequence[int],
        candidates: list[Candidates],
        subsets: dict[str, list[np.ndarray]],
        known_related: bool,
    ) -> list[Figure]:
        rules = PROTOCOLS[protocol]
        subsets = {name: masks for name, masks in subsets.items() if any(map(np.any, masks))}
        ranks = defaultdict(list)
        for scorer in self._scorers:
            for image, scores in enumerate(self._scores(scorer, candidates)):
                if known_related:  # so "no relation" is ruled out
                    scores = scores / scores.sum(axis=1, keepdims=True).clip(min=1e-30)
                for k in ks:
                    predicted = candidates[image].best(scores, k)
                    for task in tasks:
                        overlap = overlaps(predicted, self._truths[image], phrase=task == "phrase")
                        for subset, masks in subsets.items():
                            own = hit_ranks(overlap[:, masks[image]], rules)
                            ranks[task, k, subset, scorer].append(own)

        figures = []
        for task, k, subset in ((t, k, s) for t in tasks for k in ks for s in subsets):
            masked = zip(self._truths, subsets[subset], strict=True)
            true = [truth.names[mask, 1] for truth, mask in masked]
            figures.append(
                {"task": task, "protocol": protocol, "k": k, "triplets": subset}
                | {"rows": sum(map(len, true))}
                | {
                    name: recalls(ranks[task, k, subset, name], true, rules)
                    for name in self._scorers
                }
            )
        return figures

    def _scores(self, name: str, candidates: list[Candidates]) -> Iterator[np.ndarray]:
        """By image, over the data set's predicates. One that the scorer lacks scores 0."""
        scorer = self._scorers[name]
        own = [i for i, name in enumerate(scorer.predicates) if name in self._predicate_ids]
        theirs = [self._predicate_ids[scorer.predicates[i]] for i in own]
        for start in range(0, len(candidates), IMAGES_PER_BATCH):
            batch = candidates[start : start + IMAGES_PER_BATCH]
            # Labels without a word vector are reported once, not for every image.
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                scored = scorer.score_pairs(
                    [c.objects for c in batch], [c.pairs.reshape(-1, 2) for c in batch]
                )
            for scores in scored:
                aligned = np.zeros((len(scores), len(self._predicate_ids)))
                aligned[:, theirs] = scores[:, own]
                yield aligned

    def _truth(self, scene: Scene) -> Triplets:
        classes, predicates = self._class_ids, self._predicate_ids
        names = [(classes[s], predicates[name], classes[o]) for s, name, o in scene.triples]
        return Triplets(np.array(names), scene.boxes[scene.pairs])

    def _subset(self, includes: Callable[[str, str, str], bool]) -> list[np.ndarray]:
        return [np.array([includes(*triple) for triple in s.triples]) for s in self.scenes]
