"""Captions a data set's images as `relray run` would, and scores them against its own captions."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

from relray.datasets.captions import CaptionedImage
from relray.evaluation.caption_metrics import ORDERS, bleu, cider, mean_image_bleu
from relray.evaluation.observations import BATCH, Observer, picture_batches
from relray.models.captioner import Captioner, LstmCaptioner, load_captioner
from relray.models.model_set import HUB_READER_SIDE
from relray.models.records import Observation
from relray.models.views import detector_view
from relray.models.words import tokenize
from relray.search.names import Names


def caption_images(folder: Path, uris: Sequence[str], observer: Observer) -> list[str]:
    captioner = load_captioner(folder, observer.runtime)
    batches = _observations(captioner, uris, observer)
    return [caption for batch in batches for caption, _ in captioner(batch)]


def score_captions(captions: Sequence[str], images: Sequence[CaptionedImage]) -> dict[str, Any]:
    """Scores in points, and shares in percent."""
    said = [tokenize(caption) for caption in captions]
    references = [[tokenize(line) for line in image.captions] for image in images]
    return {
        "images": len(images),
        **{f"bleu_{n}": score for n, score in zip(ORDERS, bleu(said, references), strict=True)},
        "cider": cider(said, references),
        "invented_objects": invented_objects(captions, images),
        "mean_image_bleu": mean_image_bleu(said, references),
    }


def invented_objects(captions: Sequence[str], images: Sequence[CaptionedImage]) -> float | None:
    """The percentage of captions that name an object that neither boxes nor references have.

    Only images with marked objects count, and only classes that are marked somewhere.
    """
    names = Names(known.label for image in images for known in image.objects or ())

    def named(caption: str) -> list[set[str]]:
        # Nearly every "orange" is a colour. "Oranges" still counts.
        return names.mentioned(" ".join(word for word in tokenize(caption) if word != "orange"))

    invents = []
    for caption, image in zip(captions, images, strict=True):
        if image.objects is not None:
            described = (labels for line in image.captions for labels in named(line))
            there = {known.label for known in image.objects}.union(*described)
            invents.append(any(labels.isdisjoint(there) for labels in named(caption)))
    return 100 * fmean(invents) if invents else None


def _observations(
    captioner: Captioner, uris: Sequence[str], observer: Observer
) -> Iterator[list[Observation]]:
    if not isinstance(captioner, LstmCaptioner):
        for pictures in picture_batches(uris, HUB_READER_SIDE):
            yield [Observation(pixels=detector_view(p.image, HUB_READER_SIDE)) for p in pictures]
        return
    if captioner.config.recipe == "paper":
        observer = replace(observer, detector=None)
    seen = observer.observe(uris, captioner.config.image_encoder)
    yield from (seen[start : start + BATCH] for start in range(0, len(seen), BATCH))
