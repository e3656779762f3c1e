"""Texts -> float32 [texts, dimensions], in each of the ways that search offers.

Importing torch takes longer than a search may, so every network here runs compiled, and torch is
imported only the first time that a machine meets a model. Case and punctuation never count.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from relray.models.compiled import Compiled, Traceable
from relray.models.folders import fingerprint, read_config
from relray.models.tokens import load_tokenizer
from relray.models.word_ids import WordIds
from relray.models.word_vectors import WordVectors, unit_length
from relray.models.words import tokenize

BATCH = 64
GRAPHS = 1  # part of the cache's keys: raise it when one of these networks changes


class TextEncoder(Protocol):
    def __call__(self, texts: Sequence[str]) -> np.ndarray: ...

    def knows(self, word: str) -> bool: ...


class GloveMean:
    """The paper's first text encoder: the mean of the words' GloVe vectors, at unit length."""

    def __init__(self, folder: Path) -> None:
        self.table = WordVectors.load(folder)

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        table = self.table
        rows = ([table.index[word] for word in table.known_words(text)] for text in texts)
        return unit_length(np.stack([table.vectors[known].sum(axis=0) for known in rows]))

    def knows(self, word: str) -> bool:
        return word in self.table.index


class RnnState:
    """The paper's second: see `TextRnn`."""

    def __init__(self, folder: Path) -> None:
        self.ids = WordIds(read_config(folder, "text-encoder")["words"])
        self.network = _compiled(
            folder, lambda: _torch("text_rnn").TextRnn.load(folder), self.ids(["", ""]).repeat(3, 1)
        )

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        batches = (self.ids(texts[i : i + BATCH]) for i in range(0, len(texts), BATCH))
        return np.concatenate([self.network(ids)[0] for ids in batches])

    def knows(self, word: str) -> bool:
        return word in self.ids.numbers


class Transformer:
    """A Hugging Face text model. Texts of one length share a batch, so none needs padding."""

    def __init__(self, folder: Path, module: Callable[[], Any]) -> None:
        self.tokenizer = load_tokenizer(folder)
        example = np.array([self.tokenizer.encode("a dog on a sofa").ids] * 2)
        self.network = _compiled(folder, module, example, bf16=True)

    @classmethod
    def for_sentences(cls, folder: Path) -> "Transformer":
        return cls(folder, lambda: _torch("hub_embedder").MeanOfTokens(folder))

    @classmethod
    def for_queries(cls, folder: Path) -> "Transformer":
        """The text half of a CLIP or a SigLIP."""
        return cls(folder, lambda: _torch("hub_embedder").TextTower(folder))

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        ids = [self.tokenizer.encode(" ".join(tokenize(text))).ids for text in texts]
        by_length = defaultdict(list)
        for row, tokens in enumerate(ids):
            by_length[len(tokens)].append(row)
        batches = [r[i : i + BATCH] for r in by_length.values() for i in range(0, len(r), BATCH)]
        vectors = [self.network(np.array([ids[row] for row in rows]))[0] for rows in batches]
        return np.concatenate(vectors)[np.argsort(np.concatenate(batches))]

    def knows(self, word: str) -> bool:
        """Any string can be spelt out in pieces, so only a token of its own shows a real word."""
        encoding = self.tokenizer.encode(word, add_special_tokens=False)
        unknown = getattr(self.tokenizer.model, "unk_token", None)
        return sum(encoding.attention_mask) == 1 and encoding.tokens[0] not in (unknown, "<unk>")


class HeadedSentences:
    """The text half of relray's search heads. As with CLIP, a product with an image is a logit."""

    def __init__(self, folder: Path, sentence_encoder: Callable[[str], TextEncoder]) -> None:
        config = read_config(folder, "search")
        self.sentences = sentence_encoder(config["sentence_encoder"])
        self.ids = WordIds(config["words"])
        self.scale = config["scale"]
        examples = np.ones((2, config["sentence_width"]), np.float32), self.ids(["", ""])
        self.head = _compiled(
            folder, lambda: _torch("search_heads").SearchHeads.load(folder).text, *examples
        )

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        return self.scale * self.head(self.sentences(texts), self.ids(texts))[0]

    def knows(self, word: str) -> bool:
        return word in self.ids.numbers or self.sentences.knows(word)


def _torch(module: str) -> Any:
    return import_module(f"relray.models.{module}")


def _compiled(
    folder: Path, module: Callable[[], Any], *examples: np.ndarray, bf16: bool = False
) -> Compiled:
    def build() -> Traceable:
        import torch

        # Only the last input, the words or tokens, varies in width.
        shapes = [[-1, example.shape[1]] for example in examples[:-1]] + [[-1, -1]]
        return Traceable(module().eval(), tuple(map(torch.from_numpy, examples)), shapes)

    key = f"{fingerprint(folder)}-text-{GRAPHS}"
    return Compiled(key, build, threads=min(os.cpu_count() or 1, 8), bf16=bf16)
