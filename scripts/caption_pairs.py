"""Relationships that captions state: "a cat asleep on a bed", with the cat's box and the bed's."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise

import numpy as np

from relray.datasets.captions import CaptionedImage
from relray.datasets.scenes import Relationship, Scene, box_array
from relray.models.boxes import area, intersection
from relray.search.names import Names, key_of

# The words that join two objects, their predicate, and the least share of the smaller box that
# must lie in the larger for the boxes to be believed.
LINKS = [
    ("next to|beside", "next to", 0.0),
    ("in front of", "in the front of", 0.01),
    ("on top of|atop|on", "on", 0.3),
    ("inside of|inside|in", "in", 0.6),
    ("underneath|beneath|under", "under", 0.1),
    ("wear", "wear", 0.6),
    ("hold|carry|swing", "hold", 0.05),
    ("eat", "eat", 0.05),
    ("play with|catch", "play with", 0.0),
]
# At most two words on either side, and no second clause: not "a man and a dog on a bench".
_FILLER = r"(?:(?!(?:and|with|of|while|as|at|by|near|on|in|to|from|front|top) )\w+ ){0,2}"
_STEMS = ["|".join(" ".join(key_of(form)) for form in forms.split("|")) for forms, _, _ in LINKS]
_BETWEEN = [re.compile(f"{_FILLER}(?:{stems}) {_FILLER}") for stems in _STEMS]
# A person "on" a horse, a phone or a bed is left to the data sets that have verbs for it.
NOT_OF_PEOPLE = {"on", "in", "next to", "in the front of", "under"}


def caption_scenes(images: Sequence[CaptionedImage]) -> Iterator[Scene]:
    classes = Names({known.label for image in images for known in image.objects or ()})
    for number, image in enumerate(images):
        labels = [known.label for known in image.objects or ()]
        boxes = box_array(known[1:] for known in image.objects or ()).clip(0, 1)
        stated = {triple for caption in image.captions for triple in _stated(caption, classes)}
        if not stated:
            continue
        areas, names = area(boxes), np.array(labels)
        shares = intersection(boxes[:, None], boxes) / np.minimum(areas[:, None], areas).clip(1e-9)
        relationships, unrelated = [], np.zeros(shares.shape, bool)
        for subject, (_, predicate, least), target in sorted(stated):
            kinds = (names == subject)[:, None] & (names == target)
            # A caption speaks of the most prominent pair that can be so related.
            prominence = np.outer(areas, areas) * (kinds & (shares >= least))
            if prominence.any():
                s, o = map(int, np.unravel_index(prominence.argmax(), prominence.shape))
                relationships.append(Relationship(s, predicate, o))
                unrelated |= kinds & (shares < least / 2)
        if relationships:
            yield Scene(
                name=f"caption-{number}",
                size=(1, 1),
                labels=labels,
                boxes=boxes,
                relationships=relationships,
                unrelated=np.argwhere(unrelated),
            )


def _stated(caption: str, names: Names) -> Iterator[tuple[str, tuple[str, str, float], str]]:
    """Only of the first object named: later ones are seldom the subject of what follows them."""
    key = key_of(caption)
    for (_, end, subjects), (start, _, targets) in pairwise(islice(names.spans(key), 2)):
        subject, target = min(subjects), min(targets)
        between = "".join(f"{stem} " for stem in key[end:start])
        for link, pattern in zip(LINKS, _BETWEEN, strict=True):
            if subject != target and pattern.fullmatch(between):
                if subject != "person" or link[1] not in NOT_OF_PEOPLE:
                    yield subject, link, target
                return
