"""The models that an output was made with, put to work on queries."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from relray.errors import ImageError, RelrayError
from relray.models.model_set import ModelSet, stage_folder
from relray.models.runtime import Runtime
from relray.models.word_vectors import WordVectors
from relray.models.words import tokenize
from relray.search import METHODS
from relray.search.methods import Encoders, spaces_of
from relray.settings import Settings
from relray.tables.output import Output

if TYPE_CHECKING:
    from relray.models.analyzer import Analyzer

# A query with no known word but these asks for nothing.
FUNCTION_WORDS = frozenset(
    "a an the of on in at to by for from with and or is are was were it its this that".split()  # noqa: SIM905
)


class OutputModels:
    def __init__(self, output: Output, mirror: str | None) -> None:
        self.output, self.mirror = output, mirror
        self.stored = output.stored()
        self.record = self.stored["models"] if self.stored else {}
        self.encoders = Encoders(self._folder_of)

    @property
    def methods(self) -> tuple[str, ...]:
        """Those that the output has the tables for."""
        needs = {"auto": {"embedder", "captioner"}, "joint": {"embedder"}}
        return tuple(m for m in METHODS if needs.get(m, {"captioner"}) & self.record.keys())

    @cached_property
    def glove(self) -> WordVectors | None:
        return WordVectors.load(self._folder_of("glove")) if "glove" in self.record else None

    def unknown_words(self, text: str, method: str) -> list[str]:
        """The words that mean nothing to `method`. If that leaves no query, this refuses it."""
        encoders = [self.encoders.of(space) for space in spaces_of(method, self.methods)]
        words = [word for word in dict.fromkeys(tokenize(text)) if word not in FUNCTION_WORDS]
        unknown = [word for word in words if not any(e.knows(word) for e in encoders)]
        if unknown and method not in ("glove", "rnn") and self.glove:
            # A transformer reads many real words in pieces, and GloVe's list can vouch for those.
            unknown = [word for word in unknown if word not in self.glove.index]
        if len(unknown) == len(words):
            raise RelrayError(
                f"No word of {text!r} names anything that the {method} method knows: "
                "check the spelling, or describe the photo in common English words."
            )
        return unknown

    def embed(self, image: str | bytes) -> np.ndarray:
        """The embedding that a run would give this file, or the file at this URI."""
        from relray.imaging.decode import decode
        from relray.storage.fetch import fetch_uri

        try:
            data = fetch_uri(image) if isinstance(image, str) else image
            picture = decode(data, self._embedding_models.decode_side)
        except ImageError as error:
            name = image if isinstance(image, str) else "the image"
            raise RelrayError(
                f"Cannot read {name} ({str(error).rstrip('.')}): "
                "name an image file, or the uri or image_id of an image in the output."
            ) from error
        return self._analyzer([self._embedding_models.prepare("", picture)])[0]["embedding"]

    @cached_property
    def _embedding_models(self) -> ModelSet:
        assert self.stored is not None
        settings = Settings(**self.stored["settings"] | {"tasks": ["embeddings"], "boxes": None})
        record = {k: v for k, v in self.record.items() if k not in ("captioner", "relations")}
        return ModelSet.restore(settings, record, self.output.models, self.mirror)

    @cached_property
    def _analyzer(self) -> "Analyzer":
        return self._embedding_models.load(Runtime())

    def _folder_of(self, stage: str) -> Path:
        return stage_folder(self.record, stage, self.output.models, self.mirror)
