"""The BRNN's recipe: softmax cross-entropy over K predicates and "no relation"."""

from collections import Counter
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from relray.datasets.scenes import SceneSet
from relray.errors import RelrayError
from relray.models.brnn import BRNN, spatial_vector
from relray.models.relations import RelationModel, load_relations
from relray.models.word_vectors import WordVectors, unit_length
from relray.models.words import tokenize
from relray.settings import SHIPPED
from relray.training.epochs import on_device
from relray.training.progress import say
from relray.training.recipe import Recipe, fingerprint
from relray.training.relation_pairs import LabelledPairs

Batch = tuple[Tensor, Tensor, Tensor]


@dataclass(frozen=True, kw_only=True)
class RelationsSettings:
    glove: str = SHIPPED
    vectors: str = "frozen"  # or fine-tuned, or random (and trained)
    min_count: int = 1  # rarer predicates are left out
    validate: bool = True  # or else the validation images are trained on too
    unrelated_ratio: float = 1.0  # unrelated pairs in an epoch, for each related one
    dropout: float = 0.2
    label_dropout: float = 0.1  # how often a label is hidden, so that geometry alone must tell
    box_noise: float = 0.03  # as a share of a box's sides
    weight_decay: float = 0.3


class LabelledBRNN(nn.Module):
    """The BRNN behind the vectors of the training labels' words, which may learn too."""

    members: Tensor

    def __init__(self, network: BRNN, words: np.ndarray, members: np.ndarray, learn: bool) -> None:
        super().__init__()
        self.network = network
        padded = np.concatenate([words, np.zeros_like(words[:1])])
        self.words = nn.Embedding.from_pretrained(torch.tensor(padded), not learn, padding_idx=-1)
        self.register_buffer("members", torch.tensor(members))  # [classes, longest]: their words

    def embed(self, classes: Tensor) -> Tensor:
        """What `WordVectors.embed` gives, but differentiable."""
        present, positions = classes.unique(return_inverse=True)
        words = functional.normalize(self.words(self.members[present]), dim=-1)
        return functional.embedding(positions, functional.normalize(words.sum(dim=1), dim=-1))

    def forward(self, x: Tensor, boxes: Tensor) -> Tensor:
        return self.network(x[:, 0], spatial_vector(boxes[:, 0], boxes[:, 1]), x[:, 1])


class RelationsRecipe(Recipe):
    def __init__(
        self, data: Sequence[SceneSet], settings: RelationsSettings, init: str | None = None
    ) -> None:
        self.choices, self.weight_decay = settings, settings.weight_decay
        self.start = load_relations(init) if init else None
        training, validation = ([s for d in data for s in d.split(x)] for x in ("train", "val"))
        if not settings.validate:
            training, validation = training + validation, []
        counts = Counter(p for scene in training for s, p, o in scene.relationships if s != o)
        frequent = [p for d in data for p in d.predicates if counts[p] >= settings.min_count]
        if not frequent:
            raise RelrayError(
                "The data has no training relationships: check splits and --min-count."
            )
        known = self.start.predicates if self.start else []
        self.predicates = list(dict.fromkeys(known + frequent))
        classes = sorted({label for scene in training + validation for label in scene.labels})
        self.training = LabelledPairs(training, classes, self.predicates)
        self.validation = (
            LabelledPairs(validation, classes, self.predicates) if validation else None
        )

        self.spelling = [tokenize(label) for label in classes]
        self.used_words = sorted({word for words in self.spelling for word in words})
        self.vocabulary = self._vocabulary()
        arrays = vars(self.training).values()
        self.settings = asdict(settings) | {
            "data": fingerprint(*arrays, classes, self.predicates, self.vocabulary.vectors)
        }

    def _vocabulary(self) -> WordVectors:
        words = self.start.words if self.start else WordVectors.load(self.choices.glove)
        if self.choices.vectors == "random":
            words = WordVectors([], words.vectors[:0])
        elif new := words.unknown(self.used_words):
            listed = ", ".join(new[:20]) + (", ..." if len(new) > 20 else "")
            say(f"{len(new)} of the labels' words have no vector, and get a random one: {listed}")
        return words.extended(self.used_words, np.random.default_rng(0))

    def build(self) -> LabelledBRNN:
        network = BRNN(self.vocabulary.dimensions, len(self.predicates), self.choices.dropout)
        if self.start:
            _inherit(network, self.start.network)
        else:
            _, boxes, _ = self.training.batch(self.examples(np.random.default_rng(0)))
            s = spatial_vector(*torch.from_numpy(boxes).unbind(1))
            network.spatial_mean.copy_(s.mean(dim=0))
            network.spatial_std.copy_(s.std(dim=0, correction=0).clamp(min=0.1))

        row = {word: index for index, word in enumerate(self.used_words)}
        members = np.full((len(self.spelling), max(map(len, self.spelling))), len(row))
        for own, words in zip(members, self.spelling, strict=True):
            own[: len(words)] = [row[word] for word in words]
        vectors = self.vocabulary.embed(self.used_words)
        return LabelledBRNN(network, vectors, members, learn=self.choices.vectors != "frozen")

    def examples(self, rng: np.random.Generator) -> np.ndarray:
        return self.training.sample(rng, self.choices.unrelated_ratio, flip=0.5)

    def load(self, rows: np.ndarray) -> tuple[np.ndarray, ...]:
        return self.training.batch(rows)

    def loss(self, model: LabelledBRNN, batch: Batch) -> tuple[Tensor, int]:
        classes, boxes, targets = batch
        # A hidden label is the zero vector, which is also what an unknown word gets later.
        shown = torch.rand(classes.shape, device=classes.device) >= self.choices.label_dropout
        noise = self.choices.box_noise * torch.randn_like(boxes) * boxes[..., 2:].repeat(1, 1, 2)
        y = model(model.embed(classes) * shown[..., None], boxes + noise)
        return functional.cross_entropy(y.float(), targets), len(targets)

    @torch.inference_mode()
    def validate(self, model: LabelledBRNN) -> dict[str, float]:
        if self.validation is None or not len(self.validation.related):
            return {}
        rows = self.validation.sample(
            np.random.default_rng(0), self.choices.unrelated_ratio, flip=0
        )
        loss, right = 0.0, 0
        for chunk in np.array_split(rows, 1 + len(rows) // 4096):
            classes, boxes, targets = on_device(self.validation.batch(chunk), model.members.device)
            y = model(model.embed(classes), boxes)
            loss += functional.cross_entropy(y, targets, reduction="sum").item()
            right += (y[:, :-1].argmax(dim=1) == targets).sum().item()
        return {"loss": loss / len(rows), "accuracy": 100 * right / len(self.validation.related)}

    def save(self, model: LabelledBRNN, folder: Path) -> None:
        words = deepcopy(self.vocabulary)
        rows = [words.index[word] for word in self.used_words]
        words.vectors[rows] = unit_length(model.words.weight[:-1].numpy(force=True))
        RelationModel(model.network, words, self.predicates).save(folder)


def _inherit(network: BRNN, start: BRNN) -> None:
    """Copy `start`. New predicates' outputs come after its own, and before "no relation"."""
    state = network.state_dict()
    for name, old in start.state_dict().items():
        if name.startswith("W_y"):
            state[name] = torch.cat([old[:-1], state[name][len(old) - 1 : -1], old[-1:]])
        else:
            state[name] = old
    network.load_state_dict(state)
