"""Word vectors, and the vector of a label or a phrase. Needs no torch."""

import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from relray.errors import RelrayError
from relray.models.folders import is_relray_model, locate, write_config
from relray.models.words import tokenize
from relray.settings import SHIPPED

WORDS = "words.txt"
VECTORS = "vectors.safetensors"
# Published files put the commonest words first. The rest would only swell each model made of them.
MAX_PUBLISHED_WORDS = 100_000


def unit_length(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(min=1e-12)


class WordVectors:
    def __init__(self, words: Sequence[str], vectors: np.ndarray) -> None:
        self.words = list(words)
        self.vectors = vectors.astype(np.float32)  # [words, dimensions]
        self.index = {word: row for row, word in enumerate(self.words)}

    @classmethod
    def centred(cls, words: Sequence[str], raw: np.ndarray) -> "WordVectors":
        """Raw GloVe vectors share a direction, and their length tells only of frequency."""
        return cls(words, unit_length(raw - raw.mean(axis=0)))

    @classmethod
    def load(cls, name: str | Path = SHIPPED) -> "WordVectors":
        """`shipped`, a glove or relations model, or a published GloVe text file."""
        if name != SHIPPED and Path(name).is_file():
            return cls.centred(*_read_published(Path(name)))
        folder = locate(str(name), "glove")
        if not (is_relray_model(folder) and (folder / VECTORS).exists()):
            raise RelrayError(
                f"{name} holds no word vectors: name a GloVe text file, "
                "or a folder made by `relray train glove`."
            )
        words = (folder / WORDS).read_text(encoding="utf-8").split()
        return cls(words, load_file(folder / VECTORS)["vectors"])

    def save(self, folder: Path) -> None:
        """Write a glove model. A relations model is such a folder with a network added."""
        write_config(folder, "glove", {})
        (folder / WORDS).write_text("\n".join(self.words) + "\n", encoding="utf-8")
        save_file({"vectors": self.vectors.astype(np.float16, order="C")}, folder / VECTORS)

    @property
    def dimensions(self) -> int:
        return self.vectors.shape[1]

    def known_words(self, text: str) -> list[str]:
        return [word for word in tokenize(text) if word in self.index]

    def unknown(self, labels: Iterable[str]) -> list[str]:
        """The labels that have no known word."""
        return [label for label in dict.fromkeys(labels) if not self.known_words(label)]

    def embed(self, labels: Sequence[str]) -> np.ndarray:
        """[labels, dimensions]: the mean of each label's known words, at unit length."""
        if unknown := self.unknown(labels):
            warnings.warn(
                f"No word vector for {', '.join(map(repr, unknown))}, so only the boxes will "
                "count: use a commoner word, or fine-tune with `relray train relations --init`.",
                stacklevel=2,
            )
        sums = np.zeros((len(labels), self.dimensions), np.float32)
        for row, label in enumerate(labels):
            sums[row] = self.vectors[[self.index[word] for word in self.known_words(label)]].sum(0)
        return unit_length(sums)

    def extended(self, words: Iterable[str], rng: np.random.Generator) -> "WordVectors":
        """These vectors, and a random one for each of `words` that has none."""
        new = [word for word in dict.fromkeys(words) if word not in self.index]
        vectors = unit_length(rng.normal(size=(len(new), self.dimensions)))
        return WordVectors(self.words + new, np.concatenate([self.vectors, vectors]))


def _read_published(path: Path) -> tuple[list[str], np.ndarray]:
    """A line is a word and its numbers, separated by spaces."""
    vectors: dict[str, np.ndarray] = {}
    dimensions = 0
    try:
        with path.open(encoding="utf-8-sig") as lines:
            for line in filter(None, map(str.rstrip, lines)):
                dimensions = dimensions or len(line.split()) - 1
                token, *numbers = line.rsplit(maxsplit=dimensions)  # some tokens hold spaces
                if not numbers or len(numbers) != dimensions:
                    raise ValueError(f"{line[:30]!r} is not a word and its vector")
                if tokenize(token) == [token.lower()]:
                    vectors.setdefault(token.lower(), np.array(numbers, np.float32))
                if len(vectors) == MAX_PUBLISHED_WORDS:
                    break
        return list(vectors), np.stack(list(vectors.values()))
    except ValueError as error:
        raise RelrayError(
            f"{path} is not a GloVe text file ({error}): each line must be a word and its numbers."
        ) from error
