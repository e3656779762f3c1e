"""The local index of one part of an output. A part never changes, so this is never stale.

Each file is made when a search first needs it, and is memory-mapped from then on.
"""

import logging
import shutil
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from relray.cache import cache_root, cached_folder
from relray.search.edges import COLUMNS, Edges, group_edges
from relray.tables.output import Output
from relray.tables.snapshot import Snapshot
from relray.tables.state import Part

if TYPE_CHECKING:
    from relray.search.methods import Encoders

FOLDER = "search-1"  # in the output's cache. Another layout would get another number.
ENCODED_AT_ONCE = 4096
log = logging.getLogger(__name__)


class PartIndex:
    """Rows are numbered as in the part's `images`, and the other tables are in the same order."""

    def __init__(self, output: Output, snapshot: Snapshot, part: Part) -> None:
        self.snapshot, self.part = snapshot, part
        self.folder = output.cache / FOLDER / part.name
        self.vectors: dict[str, Vectors] = {}  # the spaces that `load` has been asked for

    def __len__(self) -> int:
        return self.part.rows["images"]

    @cached_property
    def rows(self) -> pa.Table:
        """What a result says of an image. In Parquet, ten rows would cost ten row groups."""

        def make() -> pa.Table:
            images = self._read("images", "image_id", "uri", "width", "height")
            captions = self._read("captions", "caption")["caption"]
            captions = captions if len(captions) else pa.nulls(len(self), pa.string())
            return images.append_column("caption", captions)

        return self.table("rows", make)

    @cached_property
    def edges(self) -> Edges:
        def make() -> pa.Table:
            edges = self._read("relationships", "image_id", *COLUMNS, "score")
            return group_edges(edges, pc.index_in(edges["image_id"], self.rows["image_id"]))

        return Edges(self.table("edges", make), len(self))

    def load(self, space: str, encoders: "Encoders") -> None:
        """Make `vectors[space]` ready."""
        if space not in self.vectors:
            file = self._file(space, lambda path: Vectors.write(self._exact(space, encoders), path))
            self.vectors[space] = Vectors(file)

    def _exact(self, space: str, encoders: "Encoders") -> np.ndarray:
        if space == "joint":
            embeddings = pc.list_flatten(self._read("embeddings", "embedding")["embedding"])
            return embeddings.to_numpy().reshape(len(self), -1)
        captions = pc.dictionary_encode(self.rows["caption"].combine_chunks())
        distinct = captions.dictionary.to_pylist()
        if len(distinct) > ENCODED_AT_ONCE:
            log.info(f"Indexing {len(distinct):,} captions, for this search and later ones")
        starts = range(0, len(distinct), ENCODED_AT_ONCE)
        vectors = [encoders.of(space)(distinct[i : i + ENCODED_AT_ONCE]) for i in starts]
        return np.concatenate(vectors)[captions.indices.to_numpy()]

    def _read(self, table: str, *columns: str) -> pa.Table:
        return self.snapshot.read_part(self.part, table, list(columns))

    def table(self, name: str, make: Callable[[], pa.Table]) -> pa.Table:
        """What `make` gives, kept with this index under `name`."""

        def write(path: Path) -> None:
            table = make().combine_chunks()
            with pa.ipc.new_file(str(path), table.schema) as file:
                file.write_table(table)

        with pa.memory_map(str(self._file(name, write))) as mapped:
            return pa.ipc.open_file(mapped).read_all()

    def _file(self, name: str, write: Callable[[Path], None]) -> Path:
        folder = str((self.folder / name).relative_to(cache_root()))
        return cached_folder(folder, lambda into: write(into / "data")) / "data"


class Vectors:
    """One byte a dimension, scanned in full by FAISS. Unlike clusters or a graph, a scan needs
    no training, and misses nothing when a filter is narrow or a text lies far from every image.
    """

    def __init__(self, file: Path) -> None:
        self._faiss = faiss = _import_faiss()
        self._index = faiss.read_index(str(file), faiss.IO_FLAG_MMAP_IFC)

    @staticmethod
    def write(vectors: np.ndarray, file: Path) -> None:
        faiss = _import_faiss()
        index = faiss.index_factory(vectors.shape[1], "SQ8", faiss.METRIC_INNER_PRODUCT)
        index.train(vectors)  # finds each dimension's range
        index.add(vectors)
        faiss.write_index(index, str(file))

    def nearest(self, query: np.ndarray, count: int, among: np.ndarray | None) -> np.ndarray:
        """The rows with the largest products, in no set order. `among` is a mask of the rows."""
        options = self._faiss.SearchParameters()
        if among is not None:
            bits = np.packbits(among, bitorder="little")
            options.sel = self._faiss.IDSelectorBitmap(bits)
        _, rows = self._index.search(query[None], min(count, self._index.ntotal), params=options)
        return rows[rows >= 0]

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        return self._index.reconstruct_batch(rows)


def drop_departed(output: Output) -> None:
    """Delete the indexes of the parts that the output no longer has."""
    # Listed first: whatever another search indexes from a later commit is then not among them.
    indexed = list((output.cache / FOLDER).glob("*"))
    current = {part.name for part in output.snapshot().parts}
    for folder in indexed:
        if folder.name not in current:
            shutil.rmtree(folder, ignore_errors=True)


def _import_faiss() -> Any:
    import faiss  # a triplet search does without it

    return faiss
