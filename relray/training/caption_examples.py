"""A captioner's training examples, and the two stand-ins that they use.

True boxes stand in for the detector, made as unreliable as it is. A caption that has boxes but no
photo borrows the features of a photo with similar objects.
"""

from collections.abc import Sequence

import numpy as np
import torch

from relray.models.beam_search import BOUNDARY, UNKNOWN
from relray.models.caption_objects import BORROWED, EMPTY, NO_DETECTOR, RESERVED_CLASSES
from relray.models.words import tokenize

PADDING = -100  # cross_entropy skips it
LENDERS = 8  # the photos that one image without a photo may borrow from
NO_DETECTOR_RATE = 0.15
FALSE_OBJECT_RATE = 0.2


def number_words(captions: Sequence[str], words: Sequence[str], max_words: int) -> np.ndarray:
    """Targets [captions, max_words + 1]. One that is too long is cut, and so never ends."""
    numbers = {word: number for number, word in enumerate(words)}
    targets = np.full((len(captions), max_words + 1), PADDING)
    for row, caption in zip(targets, captions, strict=True):
        sentence = [*(numbers.get(word, UNKNOWN) for word in tokenize(caption)), BOUNDARY]
        row[: len(sentence)] = sentence[: len(row)]
    return targets


def find_lenders(classes: np.ndarray, geometry: np.ndarray, photos: int) -> np.ndarray:
    """[images, LENDERS]: whose features each may use. The first `photos` images use their own."""
    profiles = np.zeros((len(classes), classes.max() + 1), np.float32)
    np.put_along_axis(profiles, classes, np.sqrt(geometry[..., 1]), axis=1)
    profiles *= np.log(len(classes) / np.count_nonzero(profiles, axis=0).clip(min=1))  # rarity
    unit = torch.nn.functional.normalize(torch.from_numpy(profiles), dim=1)
    count = min(LENDERS, photos)
    own = torch.arange(photos)[:, None].expand(-1, count)
    nearest = [(part @ unit[:photos].T).topk(count).indices for part in unit[photos:].split(64)]
    return torch.cat([own, *nearest]).numpy()


def marked_as_borrowed(classes: np.ndarray, captions: np.ndarray, photos: int) -> np.ndarray:
    """Which images tell the network that their features are another photo's.

    Borrowed features say nothing of colours or actions, and unmarked they would teach it to ignore
    those. But where photos of the main object are scarce, borrowed ones are most of what it will
    ever learn from, and must pass for real. `captions` counts each image's.
    """
    main = classes[:, 0]
    everywhere = np.bincount(main, captions)
    with_photo = np.bincount(main[:photos], captions[:photos], minlength=len(everywhere))
    return (np.arange(len(main)) >= photos) & (3 * with_photo > everywhere)[main]


def as_if_detected(
    classes: np.ndarray, geometry: np.ndarray, borrowed: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """A batch's slots with objects missed (small ones mostly), invented, moved and miscounted."""
    is_object = classes >= len(RESERVED_CLASSES)
    missed = rng.random(classes.shape) < 0.03 + 0.45 * np.exp(-geometry[..., 1] / 0.12)
    classes = np.where(is_object & missed, EMPTY, classes)
    spread = np.array([0.15, 0.02, 0.02, 0.02, 0.02, 0.02], np.float32)
    geometry = geometry + spread * rng.standard_normal(geometry.shape, np.float32)

    # The false object is a minor one of another image.
    other = rng.permutation(len(classes))
    invents = (rng.random(len(classes)) < FALSE_OBJECT_RATE) & is_object[other, 1]
    classes[invents, -2] = classes[other[invents], 1]
    geometry[invents, -2] = geometry[other[invents], 1]

    blind = (rng.random(len(classes)) < NO_DETECTOR_RATE) | (classes[:, 0] == NO_DETECTOR)
    classes[blind] = EMPTY
    classes[blind, 0] = NO_DETECTOR
    classes[borrowed, -1] = BORROWED
    geometry[classes < len(RESERVED_CLASSES)] = 0
    return classes, geometry
