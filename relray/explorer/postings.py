"""Which images of a part have each label, or each triplet. Filters and their counts use this."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from relray.search.index import PartIndex

# The columns that name a thing, by the table that it comes from.
TERMS = {"objects": ["label"], "relationships": ["subject_label", "predicate", "object_label"]}


class Postings:
    def __init__(self, index: PartIndex, table: str) -> None:
        self.images = len(index)
        grouped = index.table(f"postings-{table}", lambda: _group(index, table))
        self.terms = grouped.select(TERMS[table])  # one row for each distinct thing
        self.names = pc.binary_join_element_wise(*self.terms.columns, ",")
        self.lengths = pc.list_value_length(grouped["rows"]).to_numpy()
        # All the things' images, end to end, and the best score that each has in each image.
        self.rows = pc.list_flatten(grouped["rows"]).to_numpy()
        self.scores = pc.list_flatten(grouped["scores"]).to_numpy()

    def best_scores(self, name: str) -> np.ndarray:
        """[images]: the best score of what is so named, or NaN. `*` stands for any one term."""
        terms = ["%" if t == "*" else re.sub(r"([%_\\])", r"\\\1", t) for t in name.split(",")]
        named = pc.match_like(self.names, ",".join(terms)).to_numpy().astype(bool)
        chosen = np.repeat(named, self.lengths)
        best = np.full(self.images, -1, np.float32)
        np.maximum.at(best, self.rows[chosen], self.scores[chosen])
        return np.where(best < 0, np.nan, best)

    def counts(self, among: np.ndarray | None) -> pa.Table:
        """The terms, and in how many of the masked images each thing is."""
        counts = self.lengths
        if among is not None and len(counts):
            counts = np.add.reduceat(among[self.rows], counts.cumsum() - counts, dtype=np.int64)
        return self.terms.append_column("count", pa.array(counts, pa.int64())).filter(counts > 0)


def commonest(counts: Sequence[pa.Table], containing: str, limit: int) -> list[dict[str, object]]:
    """The sum of several parts' counts, for the things whose name has each word of `containing`."""
    if not counts:
        return []
    terms = counts[0].column_names[:-1]
    total = pa.concat_tables(counts).group_by(terms).aggregate([("count", "sum")])
    for word in containing.replace(",", " ").split():
        names = pc.binary_join_element_wise(*total.select(terms).columns, " ")
        total = total.filter(pc.match_substring(names, word, ignore_case=True))
    order = [("count_sum", "descending"), *((term, "ascending") for term in terms)]
    return [
        {"terms": [row[term] for term in terms], "count": row["count_sum"]}
        for row in total.sort_by(order).slice(0, limit).to_pylist()
    ]


def _group(index: PartIndex, table: str) -> pa.Table:
    terms = TERMS[table]
    found = index.snapshot.read_part(index.part, table, ["image_id", *terms, "score"])
    found = found.append_column("row", pc.index_in(found["image_id"], index.rows["image_id"]))
    best = found.group_by([*terms, "row"], use_threads=False).aggregate([("score", "max")])
    lists = best.group_by(terms, use_threads=False).aggregate(
        [("row", "list"), ("score_max", "list")]
    )
    return lists.rename_columns({"row_list": "rows", "score_max_list": "scores"})
