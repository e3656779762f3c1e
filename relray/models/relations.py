"""A trained BRNN with its word vectors and the names of its predicates."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import ArrayLike
from safetensors.torch import load_file, save_file
from torch import Tensor

from relray.errors import RelrayError
from relray.models.boxes import xyxy_to_normalised_cxcywh
from relray.models.brnn import BRNN, joint_probability, soft_embedding, spatial_vector
from relray.models.compiled_brnn import CompiledBrnn
from relray.models.folders import WEIGHTS, locate, read_config, write_config
from relray.models.records import Detections
from relray.models.runtime import Runtime
from relray.models.word_vectors import WordVectors
from relray.settings import SHIPPED


class RelationModel:
    def __init__(
        self, network: BRNN, words: WordVectors, predicates: Sequence[str], *, bf16: bool = False
    ) -> None:
        self.network = network
        # `score_pairs` gets a few pairs in ever new numbers, which compiling would only slow.
        self._on_all_pairs = CompiledBrnn(network) if bf16 else network
        self.words = words
        self.predicates = list(predicates)
        self._device = network.spatial_mean.device
        # Pairs a pass: on a CPU, few enough for their states to stay in the cache.
        self._block = 2048 if self._device.type == "cpu" else 65536
        self._classes: Sequence[str] = ()  # the last seen: a job has only one detector's
        self._class_vectors = torch.empty(0, words.dimensions, device=self._device)

    def save(self, folder: Path) -> None:
        self.words.save(folder)
        write_config(folder, "relations", {"predicates": self.predicates})
        weights = {name: value.cpu().half() for name, value in self.network.state_dict().items()}
        save_file(weights, folder / WEIGHTS)

    @torch.inference_mode()
    def predict(self, labels: Sequence[str], boxes: ArrayLike, size: tuple[int, int]) -> np.ndarray:
        """p(r | subject, object), [n, n, K + 1], for xyxy pixel boxes in a (width, height) image.

        The last class is "no relation", which is all that an object has with itself.
        """
        n = len(labels)
        layout = self._tensor(xyxy_to_normalised_cxcywh(_checked(boxes, n, size), size))
        x = self._tensor(self.words.embed(labels))
        p = torch.empty(n, n, len(self.predicates) + 1, device=self._device)
        step = max(1, self._block // max(1, n))
        for rows in (slice(start, start + step) for start in range(0, n, step)):
            s = spatial_vector(layout[rows, None], layout[None])
            torch.softmax(self._on_all_pairs(x[rows, None], s, x[None]), dim=-1, out=p[rows])
        p[range(n), range(n), :-1] = 0
        p[range(n), range(n), -1] = 1
        return p.cpu().numpy()

    @torch.inference_mode()
    def score_pairs(
        self, images: Sequence[Detections], pairs: Sequence[np.ndarray]
    ) -> list[np.ndarray]:
        """p(s) p(r | s, o) p(o), [m, K], for each image's [m, 2] (subject, object) indices.

        All the images' pairs go through the network together, and come back in one copy.
        """
        if not sum(map(len, pairs)):
            return [np.zeros((0, len(self.predicates)), np.float32) for _ in pairs]
        x = torch.cat([self._embed(image) for image in images])
        layout = self._tensor(*(xyxy_to_normalised_cxcywh(i.boxes, i.size) for i in images))
        score = self._tensor(*(image.scores for image in images))
        starts = np.cumsum([0, *map(len, images)])
        joined = np.concatenate([own + start for own, start in zip(pairs, starts, strict=False)])

        blocks = []
        for block in torch.from_numpy(joined).to(self._device).split(self._block):
            s, o = block.T
            p = self.network(x[s], spatial_vector(layout[s], layout[o]), x[o]).softmax(dim=-1)
            blocks.append(joint_probability(score[s], p[:, :-1], score[o]))
        return np.split(torch.cat(blocks).cpu().numpy(), np.cumsum([*map(len, pairs)])[:-1])

    def _embed(self, image: Detections) -> Tensor:
        if tuple(image.classes) != self._classes:
            self._classes = tuple(image.classes)
            self._class_vectors = self._tensor(self.words.embed(self._classes))
        # The distribution given that there is an object. p(s) and p(o) say whether there is.
        p = image.probabilities / image.probabilities.sum(axis=1, keepdims=True).clip(min=1e-12)
        return soft_embedding(self._tensor(p), self._class_vectors)

    def _tensor(self, *arrays: np.ndarray) -> Tensor:
        joined = np.concatenate(arrays, dtype=np.float32)
        return torch.from_numpy(joined).to(self._device, non_blocking=True)


def load_relations(
    name: str | Path = SHIPPED, device: str = "cpu", precision: str = "auto"
) -> RelationModel:
    """The shipped BRNN, or the one that `relray train relations` wrote to a folder or S3.

    On a CPU with BF16, `predict` computes in that, unless `precision` is "fp32".
    """
    runtime = Runtime(str(device), precision)
    folder = locate(str(name), "relations")
    predicates = read_config(folder, "relations")["predicates"]
    words = WordVectors.load(folder)
    network = BRNN(words.dimensions, len(predicates))
    network.load_state_dict(load_file(folder / WEIGHTS))
    bf16 = runtime.device == "cpu" and runtime.in_bf16
    return RelationModel(network.to(device).eval(), words, predicates, bf16=bf16)


def _checked(boxes: ArrayLike, count: int, size: tuple[int, int]) -> np.ndarray:
    corners = np.asarray(boxes, np.float32)
    if (corners.size or count) and corners.shape != (count, 4):
        raise RelrayError(f"{count} labels need boxes of shape ({count}, 4), not {corners.shape}.")
    corners = corners.reshape(count, 4)
    if not np.isfinite(corners).all() or (corners[:, 2:] < corners[:, :2]).any():
        raise RelrayError("Each box must be finite x1, y1, x2, y2, with x1 <= x2 and y1 <= y2.")
    if len(size) != 2 or min(size) <= 0:
        raise RelrayError(f"size must be a positive (width, height), not {size}.")
    return corners
