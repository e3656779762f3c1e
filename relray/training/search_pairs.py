"""Captioned images as the arrays that the search heads learn from."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from relray.cache import cached_folder
from relray.datasets.captions import CaptionedImage
from relray.models.folders import fingerprint as model_fingerprint
from relray.models.folders import locate
from relray.models.records import Detections
from relray.models.search_heads import HeadsConfig, object_profiles
from relray.models.word_ids import WordIds
from relray.training.progress import say
from relray.training.recipe import fingerprint


@dataclass(frozen=True)
class Pairs:
    """Images with a photo come first. The others have only their objects."""

    features: np.ndarray  # [photos, tokens, width] float16
    objects: np.ndarray  # [images, 3 * classes] float16
    owners: np.ndarray  # [captions]: the image of each
    sentences: np.ndarray  # [texts, width] float16. The texts are the captions, then any keywords.
    word_ids: np.ndarray  # [texts, words]

    @classmethod
    def of(
        cls,
        images: Sequence[CaptionedImage],
        features: np.ndarray,
        objects: Sequence[Detections | None],
        config: HeadsConfig,
        keywords: Sequence[str] = (),
    ) -> "Pairs":
        texts = [caption for image in images for caption in image.captions] + list(keywords)
        return cls(
            features,
            object_profiles(objects, config.classes).astype(np.float16),
            np.repeat(np.arange(len(images)), [len(image.captions) for image in images]),
            sentence_vectors(texts, config.sentence_encoder),
            WordIds(config.words)(texts),
        )


def sentence_vectors(texts: Sequence[str], sentence_encoder: str) -> np.ndarray:
    """They take minutes, so they are cached like the images' features."""
    folder = locate(sentence_encoder, "sentence-encoder")

    def encode(into: Path) -> None:
        from relray.models.text_encoders import Transformer

        say(f"Encoding {len(texts):,} texts")
        np.save(into / "vectors.npy", Transformer.for_sentences(folder)(texts).astype(np.float16))

    name = f"sentences/{model_fingerprint(folder)}-{fingerprint(texts)}"
    return np.load(cached_folder(name, encode) / "vectors.npy")
