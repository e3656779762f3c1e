"""What the explorer's page asks of an output, each time answered from its latest commit."""

import threading
from bisect import bisect_left
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from relray.errors import RelrayError
from relray.explorer.postings import TERMS, Postings, commonest
from relray.explorer.scenes import Scene, read_scene
from relray.search.index import PartIndex
from relray.search.library import Library
from relray.tables.snapshot import Snapshot

DEEPEST_RANK = 2000  # a text or a likeness ranks every image, and this many can be paged through
ERROR_EXAMPLES = 50

Json = dict[str, Any]


class NotFoundError(RelrayError):
    """No such image is in the tables."""


@dataclass(frozen=True, kw_only=True)
class Filters:
    """Exact names, which an image must all have. A triplet is `subject,predicate,object`."""

    objects: tuple[str, ...] = ()
    relationships: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.objects or self.relationships)


class _Part:
    """A part's indexes, each made on first use and kept in the output's cache."""

    def __init__(self, index: PartIndex) -> None:
        self.index = index
        self.postings = lru_cache(lambda table: Postings(index, table))
        self.scene = lru_cache(16)(lambda uri: read_scene(self._tables, uri))

    def scores(self, filters: Filters) -> np.ndarray:
        """[images]: how surely each passes the filters, or NaN where it does not."""
        scores = np.ones(len(self.index), np.float32)
        for table in TERMS:
            for name in getattr(filters, table):
                scores *= self.postings(table).best_scores(name)
        return scores

    def mask(self, filters: Filters) -> np.ndarray | None:
        return ~np.isnan(self.scores(filters)) if filters else None

    def uri_of(self, image_id: str) -> str | None:
        rows, order = self.index.rows, self._by_id
        place = bisect_left(order, image_id, key=lambda row: rows["image_id"][row].as_py())
        if place < len(order) and rows["image_id"][order[place]].as_py() == image_id:
            return rows["uri"][order[place]].as_py()
        return None

    @cached_property
    def _by_id(self) -> Any:
        def make() -> pa.Table:
            return pa.table({"row": pc.sort_indices(self.index.rows["image_id"])})

        return self.index.table("rows-by-id", make)["row"].to_numpy()

    @cached_property
    def _tables(self) -> Snapshot:
        return self.index.snapshot.only([self.index.part])


class Catalog:
    """Threads may share it."""

    def __init__(self, library: Library) -> None:
        self.library, self.output = library, library.output
        self._followed: tuple[Snapshot | None, list[_Part]] = None, []
        self._following = threading.Lock()

    def summary(self) -> Json:
        snapshot = self.output.snapshot()
        return {
            "output": self.output.uri,
            "rows": {table: snapshot.rows(table) for table in ("images", *TERMS, "errors")},
            "methods": self.library.methods,
        }

    def search(
        self, text: str, like: str, method: str, filters: Filters, offset: int, limit: int
    ) -> Json:
        """A page of images. Without a text or a likeness, the surest matches come first."""

        def browse(snapshot: Snapshot) -> Json:
            parts = self._parts(snapshot)
            if not filters:
                return {"total": snapshot.rows("images"), "results": _page(parts, offset, limit)}
            scores = np.concatenate([np.empty(0), *(part.scores(filters) for part in parts)])
            passing = np.flatnonzero(~np.isnan(scores))
            chosen = passing[np.argsort(-scores[passing], kind="stable")[offset : offset + limit]]
            results = [_page(parts, row, 1)[0] | {"score": scores[row]} for row in chosen]
            return {"total": len(passing), "results": results}

        if not (text.strip() or like):
            return {"notes": [], **self.output.read(browse)}
        if like:
            self.uri_of(like)  # the library would take anything else for a file to open
        found = self.library.find(
            text,
            min(offset + limit, DEEPEST_RANK),
            method,
            like=like or None,
            among=lambda index: _Part(index).mask(filters),
        )
        results = found.table.drop_columns("edges").slice(offset).to_pylist()
        return {"notes": found.notes, "total": None, "results": results}

    def facets(self, filters: Filters, containing: str, limit: int) -> Json:
        """The commonest labels and triplets of the images that pass the filters."""

        def count(snapshot: Snapshot) -> Json:
            masked = [(part, part.mask(filters)) for part in self._parts(snapshot)]
            return {
                table: commonest(
                    [p.postings(table).counts(m) for p, m in masked], containing, limit
                )
                for table in TERMS
            }

        return self.output.read(count)

    def errors(self) -> Json:
        """Each kind of error: how many images it has, and the first few of them."""
        query = f"""
            select kind, count(*) as count,
                min(struct_pack(uri, message), {ERROR_EXAMPLES}) as examples
            from errors group by kind order by count desc, kind"""
        return {"kinds": self.output.read(lambda snapshot: snapshot.sql(query)).to_pylist()}

    def uri_of(self, image_id: str) -> str:
        return self.output.read(lambda snapshot: self._locate(snapshot, image_id)[1])

    def scene(self, image_id: str) -> Scene:
        def read(snapshot: Snapshot) -> Scene:
            part, uri = self._locate(snapshot, image_id)
            return part.scene(uri)

        return self.output.read(read)

    def _locate(self, snapshot: Snapshot, image_id: str) -> tuple[_Part, str]:
        for part in self._parts(snapshot):
            if uri := part.uri_of(image_id):
                return part, uri
        raise NotFoundError("This image is not in the output. It may have been removed.")

    def _parts(self, snapshot: Snapshot) -> list[_Part]:
        with self._following:
            if self._followed[0] is not snapshot:
                indexes = (
                    PartIndex(self.output, snapshot, p) for p in snapshot.parts_with("images")
                )
                self._followed = snapshot, list(map(_Part, indexes))
            return self._followed[1]


def _page(parts: list[_Part], offset: int, limit: int) -> list[Json]:
    """Images in the tables' own order. Only the parts that the page falls in are read."""
    page: list[Json] = []
    for part in parts:
        if offset < len(part.index) and len(page) < limit:
            page += part.index.rows.slice(offset, limit - len(page)).to_pylist()
        offset = max(0, offset - len(part.index))
    return [row | {"score": None} for row in page]
