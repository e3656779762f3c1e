"""A frozen model's look at a few images. It travels: one process can read them, another compute."""

import hashlib
import pickle
from collections.abc import Callable, Container, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np

from relray.errors import ImageError
from relray.imaging.decode import decode
from relray.models.folders import SHIPPED_FOLDER, fingerprint
from relray.models.runtime import Runtime
from relray.models.views import detector_view, square_view
from relray.storage.fetch import fetch_uri

MIN_CANDIDATE_SCORE = 0.3
Size = tuple[int, int]
Model = Callable[[Sequence[np.ndarray], Sequence[Size]], Sequence[Any]]  # of views, and sizes


@dataclass(frozen=True)
class Look:
    what: Literal["features", "objects"]
    folder: Path
    side: int
    runtime: Runtime

    @cached_property
    def name(self) -> str:
        """Whatever decides the results."""
        rounding = fingerprint(SHIPPED_FOLDER / "int8")
        how = f"{self.runtime.device}-{self.runtime.precision}-{rounding}"
        return f"{self.what}-{fingerprint(self.folder)}-{self.side}-{how}"

    def view(self, data: bytes) -> tuple[np.ndarray, Size]:
        picture = decode(data, self.side)
        square = self.what == "features"
        view = square_view(picture.image) if square else detector_view(picture.image, self.side)
        return view, (picture.width, picture.height)

    def load(self) -> Model:
        from relray.models.detector import load_detector
        from relray.models.encoder import ImageEncoder

        if self.what == "features":
            encoder = ImageEncoder(self.folder, self.runtime)
            return lambda views, _: list(encoder(views).astype(np.float16))
        detect = load_detector(self.folder, self.runtime, self.side).detect_views
        return lambda *images: [vars(found.above(MIN_CANDIDATE_SCORE)) for found in detect(*images)]


@dataclass
class Errand:
    """`read`, then `compute`. An image's key is the SHA-256 of its file."""

    look: Look
    uris: Sequence[str]
    keys: dict[str, bytes] = field(default_factory=dict)  # by uri
    failures: dict[str, ImageError] = field(default_factory=dict)  # by uri
    views: dict[bytes, tuple[np.ndarray, Size]] = field(default_factory=dict)  # by key
    results: dict[bytes, bytes] = field(default_factory=dict)  # by key, pickled

    def read(self, known: Container[bytes]) -> None:
        """Fetches the images, and decodes those whose results are not known."""
        with ThreadPoolExecutor(len(self.uris)) as pool:
            downloads = {uri: pool.submit(fetch_uri, uri) for uri in self.uris}
        for uri, download in downloads.items():
            try:
                key = hashlib.sha256(download.result()).digest()
                if key not in known:
                    self.views[key] = self.look.view(download.result())
                self.keys[uri] = key
            except ImageError as error:
                self.failures[uri] = error

    def compute(self, load: Callable[[Look], Model]) -> None:
        if self.views:
            found = load(self.look)(*zip(*self.views.values(), strict=True))
            self.results = dict(zip(self.views, map(pickle.dumps, found), strict=True))
            self.views = {}
