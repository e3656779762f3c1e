"""Some images' scene-graph edges, grouped by their three names so that a look-up is quick."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

COLUMNS = ("subject_label", "predicate", "object_label")


class Pattern(NamedTuple):
    """The names that an edge may have in each place. None lets any do."""

    subjects: set[str] | None
    predicates: set[str] | None
    objects: set[str] | None

    def __str__(self) -> str:
        return ", ".join("*" if names is None else " | ".join(sorted(names)) for names in self)


def group_edges(relationships: pa.Table, rows: pa.Array) -> pa.Table:
    """One row for each distinct triplet, with the images that have it (`rows`) and the scores."""
    edges = relationships.select([*COLUMNS, "score"]).append_column("row", rows)
    groups = edges.group_by(COLUMNS, use_threads=False).aggregate(
        [("row", "list"), ("score", "list")]
    )
    names = {name: pc.dictionary_encode(groups[name].combine_chunks()) for name in COLUMNS}
    return pa.table({**names, "rows": groups["row_list"], "scores": groups["score_list"]})


class Edges:
    def __init__(self, groups: pa.Table, images: int) -> None:
        """`groups` is what `group_edges` gave for this many images."""
        self.images = images
        *names, rows, scores = (_only_chunk(column) for column in groups.columns)
        self.names = [column.dictionary.to_pylist() for column in names]
        self.codes: list[np.ndarray] = [np.from_dlpack(column.indices) for column in names]
        self.rows: np.ndarray = np.from_dlpack(rows.values)
        self.scores: np.ndarray = np.from_dlpack(scores.values)
        self.groups = np.from_dlpack(rows.offsets)  # where each group starts in those two

    def best_scores(self, pattern: Pattern) -> np.ndarray:
        """[images]: the score of each image's best edge that fits, or -1 where none does."""
        best = np.full(self.images, -1, np.float32)
        fitting = np.repeat(self._fitting(pattern), np.diff(self.groups))
        np.maximum.at(best, self.rows[fitting], self.scores[fitting])
        return best

    def described(self, patterns: list[Pattern], rows: np.ndarray) -> list[list[str]]:
        """For each of these images, its triplets that fit any of the patterns, best first."""
        found: dict[int, dict[str, None]] = {row: {} for row in rows.tolist()}
        if patterns:
            groups = np.any([self._fitting(pattern) for pattern in patterns], axis=0)
            edges = np.flatnonzero(np.repeat(groups, np.diff(self.groups)))
            edges = edges[np.isin(self.rows[edges], rows)]
            for edge in edges[np.argsort(-self.scores[edges], kind="stable")]:
                group = np.searchsorted(self.groups, edge, side="right") - 1
                words = (n[codes[group]] for n, codes in zip(self.names, self.codes, strict=True))
                found[self.rows[edge]][" ".join(words)] = None
        return [list(triplets) for triplets in found.values()]

    def _fitting(self, pattern: Pattern) -> np.ndarray:
        fitting = np.ones(len(self.groups) - 1, bool)
        for wanted, names, codes in zip(pattern, self.names, self.codes, strict=True):
            if wanted is not None:
                fitting &= np.array([name in wanted for name in names], bool)[codes]
        return fitting


def _only_chunk(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()  # that copies
