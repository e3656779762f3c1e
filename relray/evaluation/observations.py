"""Runs the frozen models over a data set's images, once: their results are kept in the cache."""

import hashlib
import pickle
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import Console
from rich.progress import track

from relray.cache import cache_root
from relray.datasets.captions import CaptionedImage, KnownObject
from relray.errors import ImageError, RelrayError
from relray.imaging.decode import Picture, decode
from relray.models.detector import load_detector
from relray.models.encoder import ImageEncoder
from relray.models.folders import fingerprint, locate
from relray.models.records import Detections, Observation
from relray.models.runtime import Runtime
from relray.models.views import SQUARE_SIDE, detector_view, square_view
from relray.settings import Settings
from relray.storage.fetch import fetch_uri
from relray.storage.uris import is_s3

BATCH = 16
MIN_CANDIDATE_SCORE = 0.3


@dataclass(frozen=True, kw_only=True)
class Observer:
    detector: str | None = Settings.detector
    detector_side: int = 384
    runtime: Runtime = field(default_factory=Runtime)

    def observe(self, uris: Sequence[str], image_encoder: str) -> list[Observation]:
        """What `relray run` would show a captioner or an embedder that reads this encoder."""
        seen = zip(self.features(uris, image_encoder), self.detections(uris), strict=True)
        return [Observation({image_encoder: features}, objects) for features, objects in seen]

    def features(self, uris: Sequence[str], image_encoder: str) -> np.ndarray:
        """float16 [images, tokens, width]."""
        if not uris:
            return np.empty((0, 0, 0), np.float16)
        folder = locate(image_encoder, "image-encoder")
        encoder = cache(lambda: ImageEncoder(folder, self.runtime))

        def encode(pictures: list[Picture]) -> list[np.ndarray]:
            views = [square_view(picture.image) for picture in pictures]
            return list(encoder()(views).astype(np.float16))

        rows = self._cached(uris, "features", folder, SQUARE_SIDE, encode)
        first = next(rows)
        return np.fromiter(chain([first], rows), (np.float16, first.shape), len(uris))

    def detections(self, uris: Sequence[str]) -> list[Detections | None]:
        """Each image's likelier candidates; None if there is no detector."""
        if self.detector is None or not uris:
            return [None] * len(uris)
        folder, side = locate(self.detector, "detector"), self.detector_side
        detector = cache(lambda: load_detector(folder, self.runtime, side))

        def detect(pictures: list[Picture]) -> list[dict[str, Any]]:
            views = [detector_view(picture.image, side) for picture in pictures]
            found = detector().detect_views(views, [(p.width, p.height) for p in pictures])
            return [vars(objects.above(MIN_CANDIDATE_SCORE)) for objects in found]

        rows = self._cached(uris, "objects", folder, side, detect)
        return [Detections(**fields) for fields in rows]

    def objects(self, images: Sequence[CaptionedImage]) -> list[Detections | None]:
        """For training: the known objects of an image that has any marked, else the detector's."""
        unmarked = [image.uri for image in images if image.objects is None and image.uri]
        detected = dict(zip(unmarked, self.detections(unmarked), strict=True))
        classes = sorted({known.label for image in images for known in image.objects or ()})
        return [
            _certain(image.objects, classes)
            if image.objects is not None and classes
            else detected.get(image.uri or "")
            for image in images
        ]

    def _cached(
        self,
        uris: Sequence[str],
        what: str,
        model: Path,
        side: int,
        compute: Callable[[list[Picture]], list],
    ) -> Iterator[Any]:
        """`compute` of each image, kept in the cache by the SHA-256 of its file."""
        name = f"{what}-{fingerprint(model)}-{side}-{self.runtime.resolved_precision()}"
        with closing(_open_store(name)) as store:
            for files in _file_batches(uris, f"Finding {what}"):
                keys = [hashlib.sha256(data).digest() for _, data in files]
                query = f"select * from results where image in ({','.join('?' * len(keys))})"
                results = dict(store.execute(query, keys))
                new = {
                    key: file for key, file in zip(keys, files, strict=True) if key not in results
                }
                if new:
                    computed = compute([_decode(uri, data, side) for uri, data in new.values()])
                    rows = list(zip(new, map(pickle.dumps, computed), strict=True))
                    with store:
                        store.executemany("insert or replace into results values (?, ?)", rows)
                    results.update(rows)
                yield from (pickle.loads(results[key]) for key in keys)


def picture_batches(uris: Sequence[str], min_side: int) -> Iterator[list[Picture]]:
    """The decoded images, a few at a time, for a model that reads the pixels itself."""
    for files in _file_batches(uris, "Reading images"):
        yield [_decode(uri, data, min_side) for uri, data in files]


def _open_store(name: str) -> sqlite3.Connection:
    path = cache_root() / "observations" / f"{name}.sqlite"
    path.parent.mkdir(parents=True, exist_ok=True)
    store = sqlite3.connect(path, timeout=600)
    store.execute("create table if not exists results (image blob primary key, result blob)")
    return store


def _file_batches(uris: Sequence[str], activity: str) -> Iterator[list[tuple[str, bytes]]]:
    def fetch(uri: str) -> tuple[str, bytes]:
        with _named(uri):
            return uri, fetch_uri(uri)

    console = Console(stderr=True)
    starts = range(0, len(uris), BATCH)
    with ThreadPoolExecutor(BATCH) as pool:
        each = pool.map if any(map(is_s3, uris)) else map
        for start in track(starts, activity, console=console, disable=not console.is_terminal):
            yield list(each(fetch, uris[start : start + BATCH]))


def _decode(uri: str, data: bytes, min_side: int) -> Picture:
    with _named(uri):
        return decode(data, min_side)


@contextmanager
def _named(uri: str) -> Iterator[None]:
    try:
        yield
    except ImageError as error:
        remedy = "Check the images' folder, or take the image out of the data set."
        raise RelrayError(f"Cannot read {uri}: {str(error).rstrip('.')}. {remedy}") from error


def _certain(objects: Sequence[KnownObject], classes: list[str]) -> Detections:
    probabilities = np.zeros((len(objects), len(classes)), np.float32)
    probabilities[range(len(objects)), [classes.index(known.label) for known in objects]] = 1
    boxes = np.array([known[1:] for known in objects], np.float32).reshape(-1, 4)
    return Detections(classes, probabilities, boxes, (1, 1))
