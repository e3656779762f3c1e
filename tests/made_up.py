"""Outputs of made-up rows, written by the real writer, for tests and benchmarks."""

import random
from itertools import chain

import numpy as np
import pyarrow as pa

from relray.tables.runs import Run
from relray.tables.schemas import RESULT
from relray.tables.writer import open_writer

LABELS = ("person", "horse", "dog", "bicycle", "umbrella", "pizza", "car", "dining table")
PREDICATES = ("ride", "hold", "on", "next to")


def result(uri, version="v1", *, dimensions=8, **overrides):
    """A worker's row for one image: the same for the same `uri` and `version`."""
    rng = random.Random(f"{uri} {version}")
    objects = [_object(rng, number) for number in range(rng.randint(0, 8))]
    pairs = [(a, b) for a in objects for b in objects if a is not b]
    vector = np.array([rng.gauss() for _ in range(dimensions)])
    return {
        "uri": uri,
        "version": version,
        "size_bytes": rng.randint(10_000, 900_000),
        "width": 640,
        "height": 480,
        "format": "JPEG",
        "metadata": {},
        "objects": objects,
        "relationships": [_edge(rng, *pair) for pair in rng.sample(pairs, len(objects) // 2)],
        "caption": f"a {rng.choice(LABELS)} {rng.choice(PREDICATES)} a {rng.choice(LABELS)}",
        "caption_score": rng.random(),
        "embedding": vector / np.linalg.norm(vector),
        **overrides,
    }


def failure(uri, kind="undecodable", version="v1"):
    return {"uri": uri, "version": version, "error_kind": kind, "error_message": f"It is {kind}."}


def as_table(rows):
    return pa.Table.from_pylist(list(rows), schema=RESULT)


def numbered_uris(start, count):
    return [f"s3://photos/{n // 10_000:05}/{n:09}.jpg" for n in range(start, start + count)]


def many_results(start, count, dimensions=256):
    """A table of results, made quickly: 500 scenes in turn, each with its own URI and vector."""
    scenes = as_table(result(str(number)) for number in range(min(count, 500)))
    rows = scenes.take(np.arange(start, start + count) % len(scenes))
    vectors = np.random.default_rng(start).random((count, dimensions), np.float32) - 0.5
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    columns = {
        "uri": pa.array(numbered_uris(start, count)),
        "embedding": pa.ListArray.from_arrays(np.arange(count + 1) * dimensions, vectors.ravel()),
    }
    return pa.table({name: columns.get(name, rows[name]) for name in RESULT.names}).cast(RESULT)


def write_output(location, rows, *, source="/photos", settings=None, models=None):
    """One run that commits `rows`: dicts in one commit, or tables in a commit each."""
    rows = iter(rows)
    first = next(rows, as_table([]))
    rows = chain([first], rows)
    with open_writer(location, create=True) as writer:
        if writer.output.stored() is None:
            writer.remember(settings or {}, models or {})
        with Run(writer, source) as run:
            for table in rows if isinstance(first, pa.Table) else [as_table(rows)]:
                run.commit(table)
    return location


def _object(rng, number):
    labels, score = rng.sample(LABELS, 5), 0.99 - 0.03 * (number + rng.random())
    x, y = rng.uniform(0, 400), rng.uniform(0, 300)
    return {
        "object_id": number,
        "label": labels[0],
        "score": score,
        "x1": x,
        "y1": y,
        "x2": x + rng.uniform(20, 240),
        "y2": y + rng.uniform(20, 180),
        "top_labels": labels,
        "top_scores": [score, *((1 - score) / 2**rank for rank in range(1, 5))],
    }


def _edge(rng, subject, other):
    likelihood = rng.uniform(0.6, 1)
    return {
        "subject_id": subject["object_id"],
        "subject_label": subject["label"],
        "predicate": rng.choice(PREDICATES),
        "object_id": other["object_id"],
        "object_label": other["label"],
        "score": subject["score"] * likelihood * other["score"],
        "predicate_score": likelihood,
    }
