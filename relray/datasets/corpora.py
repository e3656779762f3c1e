"""Text to learn word vectors from: plain lines, or the captions of a data set."""

import gzip
import json
from collections.abc import Iterable, Iterator
from itertools import islice

import pyarrow as pa

from relray.datasets.captions import in_split, read_captions
from relray.errors import RelrayError
from relray.storage.rows import local_copy, open_text
from relray.storage.uris import absolute

CAPTION_FILES = (".token.txt", ".json", ".jsonl", ".csv", ".tsv", ".parquet")


def read_corpus(files: Iterable[str]) -> pa.ChunkedArray:
    """Every line of text. Of captions with splits, only the training ones."""
    lines = (line for file in files for line in _lines(absolute(file)))
    chunks = iter(lambda: list(islice(lines, 100_000)), [])
    return pa.chunked_array((pa.array(chunk) for chunk in chunks), pa.string())


def _lines(uri: str) -> Iterator[str]:
    name = uri.lower()
    if name.endswith(CAPTION_FILES) and not name.endswith("region_descriptions.json"):
        for image in in_split(read_captions(uri, images="."), "train"):  # no image is opened
            yield from image.captions
        return
    try:
        with local_copy(uri) as path:
            if name.endswith(".json"):  # Visual Genome's region captions
                for image in json.loads(path.read_bytes()):
                    yield from (region["phrase"] for region in image["regions"])
            elif name.endswith(".gz"):
                with gzip.open(path, "rt", encoding="utf-8-sig") as text:
                    yield from text
            else:
                with open_text(path) as text:
                    yield from text
    except (ValueError, KeyError, TypeError, EOFError) as error:
        raise RelrayError(f"Cannot read {uri} ({error}): it must be whole, and UTF-8.") from error
