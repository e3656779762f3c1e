"""Counts words, and words near words, on Ray Data. GloVe is fitted to these counts."""

import math
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import ray

from relray.errors import RelrayError
from relray.models.words import tokenize

BYTES_PER_BLOCK = 4_000_000  # of text; counting a block takes about a hundred times as much


class Cooccurrences(NamedTuple):
    words: list[str]  # commonest first
    pairs: np.ndarray  # [N, 2] int32: a word and a word near it. Both orders are listed
    counts: np.ndarray  # [N] float32: X_ij, where two words d apart count 1 / d


def count_cooccurrences(
    lines: pa.ChunkedArray, *, window: int, min_count: int, max_words: int
) -> Cooccurrences:
    """Needs a running Ray. No window reaches from one line into the next."""
    blocks = max(1, math.ceil(lines.nbytes / BYTES_PER_BLOCK))
    corpus = ray.data.from_arrow(pa.table({"text": lines}), override_num_blocks=blocks)

    frequent = _summed(corpus, count_words).sort_by([("count", "descending"), ("key", "ascending")])
    kept = min(max_words, np.count_nonzero(frequent["count"].to_numpy() >= min_count))
    words = frequent["key"][:kept].to_pylist()
    near = _summed(corpus, partial(count_neighbours, words=words, window=window)).sort_by("key")
    if not len(near):
        raise RelrayError(
            f"No line has two words that occur {min_count} times: add text, or lower --min-count."
        )
    pairs = np.stack(np.divmod(near["key"].to_numpy(), len(words)), axis=1).astype(np.int32)
    return Cooccurrences(words, pairs, near["count"].to_numpy().astype(np.float32))


def count_words(block: pa.Table) -> pa.Table:
    counts = Counter(word for line in block["text"].to_pylist() for word in tokenize(line))
    keys, values = pa.array(list(counts), pa.string()), pa.array(list(counts.values()), pa.int64())
    return pa.table({"key": keys, "count": values})


def count_neighbours(block: pa.Table, words: list[str], window: int) -> pa.Table:
    """The key of words i and j is i * len(words) + j. As in GloVe, rare words are first dropped."""
    index = {word: position for position, word in enumerate(words)}
    lines = [[index[w] for w in tokenize(text) if w in index] for text in block["text"].to_pylist()]
    ids = np.array([word for line in lines for word in line], np.int64)
    line_of = np.repeat(np.arange(len(lines)), [len(line) for line in lines])
    tables = []
    for distance in range(1, window + 1):
        together = line_of[:-distance] == line_of[distance:]
        left, right = ids[:-distance][together], ids[distance:][together]
        keys = np.concatenate([left * len(words) + right, right * len(words) + left])
        tables.append(pa.table({"key": keys, "count": np.full(len(keys), 1 / distance)}))
    return _merged(tables)


def _summed(corpus: "ray.data.Dataset", count: Callable[[pa.Table], pa.Table]) -> pa.Table:
    """Tasks count their own blocks; the driver, which must hold the result anyway, adds them up."""
    tables = [count(pa.table({"text": pa.array([], pa.string())}))]
    counted = corpus.map_batches(count, batch_size=None, batch_format="pyarrow")
    for table in counted.iter_batches(batch_size=None, batch_format="pyarrow"):
        tables.append(table)
        if sum(map(len, tables[1:])) > len(tables[0]):  # so the merging stays linear in all
            tables = [_merged(tables)]
    return _merged(tables)


def _merged(tables: list[pa.Table]) -> pa.Table:
    sums = pa.concat_tables(tables).group_by("key", use_threads=False).aggregate([("count", "sum")])
    return sums.rename_columns({"count_sum": "count"})
