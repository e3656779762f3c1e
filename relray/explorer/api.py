"""What each address of the explorer answers. Nothing here writes to the output."""

import io
import json
import os
import threading
from dataclasses import asdict
from importlib.resources import files
from pathlib import PurePosixPath
from typing import NamedTuple
from urllib.parse import parse_qs

from relray.errors import RelrayError
from relray.explorer.catalog import Catalog, Filters, Json, NotFoundError
from relray.explorer.layout import lay_out
from relray.imaging.decode import decode
from relray.storage.fetch import fetch_uri

MOST_RESULTS = 200
MOST_FILTERS = 20
PICTURE_BOUNDS = {"thumbnail": (960, 400), "picture": (2400, 1800)}  # width, height
_PAGE_TYPES = {
    ".html": "text/html; charset=utf-8",
    ".css": "text/css; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".svg": "image/svg+xml",
}


class Reply(NamedTuple):
    body: bytes
    content_type: str
    max_age: int = 0  # seconds for which the browser may keep it


def json_reply(answer: Json) -> Reply:
    return Reply(json.dumps(answer, default=str).encode(), "application/json")


class Api:
    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        self._page = {file.name: file for file in (files(__package__) / "page").iterdir()}
        self._decoding = threading.Semaphore(os.cpu_count() or 1)  # bounds the pixels in memory

    def answer(self, path: str, query_string: str) -> Reply:
        query, catalog = _Query(query_string), self.catalog
        match path.split("/")[1:]:
            case ["api", "summary"]:
                return json_reply(catalog.summary())
            case ["api", "search"]:
                asked = query.text("q"), query.text("like"), query.text("method") or "auto"
                page = int(query.number("offset", 0, 10**12)), query.limit()
                return json_reply(catalog.search(*asked, query.filters(), *page))
            case ["api", "facets"]:
                containing = query.text("containing")
                return json_reply(catalog.facets(query.filters(), containing, query.limit()))
            case ["api", "errors"]:
                return json_reply(catalog.errors())
            case ["api", "images", image_id]:
                return json_reply(self._scene(image_id, query.number("min_score", 0, 1)))
            case ["api", "images", image_id, "file"]:
                return json_reply({"warning": catalog.scene(image_id).file_warning()})
            case ["api", "images", image_id, size] if size in PICTURE_BOUNDS:
                return self._picture(catalog.uri_of(image_id), PICTURE_BOUNDS[size])
            case [name] if file := self._page.get(name or "index.html"):
                return Reply(file.read_bytes(), _PAGE_TYPES[PurePosixPath(file.name).suffix])
        raise NotFoundError("There is nothing at this address.")

    def _scene(self, image_id: str, min_score: float) -> Json:
        whole = self.catalog.scene(image_id)
        scene = whole.above(min_score)
        stored = {"objects": len(whole.objects), "relationships": len(whole.relationships)}
        return {**asdict(scene), "graph": asdict(lay_out(scene)), "stored": stored}

    def _picture(self, uri: str, bounds: tuple[int, int]) -> Reply:
        """Always a new JPEG: upright as the boxes are, fit for any browser, and without EXIF."""
        data, jpeg = fetch_uri(uri), io.BytesIO()
        with self._decoding:
            image = decode(data, min(bounds) * 3 // 4).image
            image.thumbnail(bounds)
            image.save(jpeg, "JPEG", quality=85)
        return Reply(jpeg.getvalue(), "image/jpeg", max_age=300)


class _Query:
    def __init__(self, query_string: str) -> None:
        self._values = parse_qs(query_string)

    def text(self, name: str) -> str:
        return self._values.get(name, [""])[-1]

    def number(self, name: str, default: float, most: float) -> float:
        try:
            if 0 <= (number := float(self.text(name) or default)) <= most:
                return number
        except ValueError:
            pass
        raise RelrayError(f"{name} must be a number from 0 to {most:,}.")

    def limit(self) -> int:
        return max(1, int(self.number("limit", 20, MOST_RESULTS)))

    def filters(self) -> Filters:
        objects, triplets = self._values.get("object", []), self._values.get("triplet", [])
        if len(objects) + len(triplets) > MOST_FILTERS:
            raise RelrayError(f"There are too many filters: keep to {MOST_FILTERS}.")
        for triplet in triplets:
            if triplet.count(",") < 2:
                raise RelrayError(f"{triplet!r} is no triplet: write subject,predicate,object.")
        return Filters(objects=tuple(objects), relationships=tuple(triplets))
