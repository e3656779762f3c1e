"""Scores the images of each part against a query, and merges the best of each."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from relray.search.edges import Pattern
from relray.search.index import PartIndex
from relray.search.methods import edge_agreement

SHORTLIST = 300  # images of a part, picked in the first space, on which a mix is scored in full

RESULTS = pa.schema(
    [
        ("image_id", pa.string()),
        ("uri", pa.string()),
        ("score", pa.float32()),
        ("caption", pa.string()),
        ("width", pa.int32()),
        ("height", pa.int32()),
        ("edges", pa.list_(pa.string())),
    ]
)


@dataclass(kw_only=True)
class Query:
    vectors: dict[str, np.ndarray] = field(default_factory=dict)  # by space, the leading one first
    required: list[Pattern] = field(default_factory=list)  # edges that an image must have
    preferred: list[Pattern] = field(default_factory=list)  # edges that add to its score
    edge_weight: float = 0.0


def rank(
    parts: Sequence[PartIndex],
    allowed: Sequence[np.ndarray | None],
    query: Query,
    top: int,
    pool: Executor,
) -> pa.Table:
    """The `top` images, of those that `allowed` masks in each part. Ties keep the tables' order."""
    if not parts:
        return RESULTS.empty_table()
    best = list(pool.map(lambda part, mask: _best_of(part, mask, query, top), parts, allowed))
    rows, scores = map(np.concatenate, zip(*best, strict=True))
    owners = np.repeat(np.arange(len(parts)), [len(found) for found, _ in best])
    winners = _highest(scores, top)

    records = {}
    for owner in set(owners[winners].tolist()):
        part, own = parts[owner], winners[owners[winners] == owner]
        edges = part.edges.described(query.required + query.preferred, rows[own])
        for winner, record, found in zip(
            own, part.rows.take(rows[own]).to_pylist(), edges, strict=True
        ):
            records[winner] = record | {"score": scores[winner], "edges": found}
    return pa.Table.from_pylist([records[winner] for winner in winners], schema=RESULTS)


def _best_of(
    part: PartIndex, allowed: np.ndarray | None, query: Query, top: int
) -> tuple[np.ndarray, np.ndarray]:
    """A part's best rows, and their scores."""
    edge_scores = [part.edges.best_scores(pattern) for pattern in query.required]
    for scores in edge_scores:
        allowed = scores >= 0 if allowed is None else allowed & (scores >= 0)
    if query.vectors:
        rows, scores = _by_vectors(part, allowed, query, top)
    else:
        rows = np.arange(len(part)) if allowed is None else np.flatnonzero(allowed)
        scores = np.prod([np.ones(len(rows)), *(scores[rows] for scores in edge_scores)], axis=0)
    best = _highest(scores, top)
    return rows[best], scores[best]


def _by_vectors(
    part: PartIndex, allowed: np.ndarray | None, query: Query, top: int
) -> tuple[np.ndarray, np.ndarray]:
    space, vector = next(iter(query.vectors.items()))
    count = top + SHORTLIST if len(query.vectors) > 1 else top
    rows = part.vectors[space].nearest(vector, count, allowed)
    agreement = edge_agreement(part.edges, query.preferred)
    if query.preferred:  # images that have the edge get a shortlist of their own
        among = agreement > 0 if allowed is None else allowed & (agreement > 0)
        rows = np.append(rows, part.vectors[space].nearest(vector, top + SHORTLIST, among))
    rows = np.unique(rows)
    products = (part.vectors[space][rows] @ vector for space, vector in query.vectors.items())
    return rows, sum(products, query.edge_weight * agreement[rows])


def _highest(scores: np.ndarray, count: int) -> np.ndarray:
    return np.argsort(-scores, kind="stable")[:count]
