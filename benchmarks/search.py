"""Search on a large output: time, memory, and how much of the exact top 10 the index keeps.

    python -m benchmarks.search [--images 1000000]

The rows are made up. Their vectors lie around what the shipped heads make of 2,000 sentences, so
that near rivals are as crowded as in a real library. The first search, which builds the index,
is timed apart.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import click
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import relray
from benchmarks.measure import measure
from relray.models.model_set import ModelSet, stage_folder
from relray.models.word_vectors import unit_length
from relray.search.methods import Encoders
from relray.settings import Settings
from relray.tables.output import Output
from tests import made_up

COMMIT = 100_000
WHO = "man woman boy girl dog cat horse bird cow crowd".split()  # noqa: SIM905
DOES = "sitting standing running sleeping eating jumping playing walking waiting resting".split()  # noqa: SIM905
PLACES = "beach street kitchen field station park lake bed market mountain".split()  # noqa: SIM905
SENTENCES = [
    f"a {size} {who} {does} at a {place}"
    for size, who, does, place in product(("small", "large"), WHO, DOES, PLACES)
]
QUERIES = [
    f"{who} {does} near the {place}" for who, does, place in zip(WHO, DOES, PLACES, strict=True)
] + PLACES


def encoders(output: Path) -> Encoders:
    stored = Output(output)
    return Encoders(lambda stage: stage_folder(stored.stored()["models"], stage, stored.models))


def fill(output: Path, images: int) -> None:
    models = ModelSet.resolve(Settings())
    made_up.write_output(output, [], models=dict(models.record))
    models.store(Output(output).models)
    centres = unit_length(encoders(output).of("joint")(SENTENCES))

    def commits() -> Iterator[pa.Table]:
        for start in range(0, images, COMMIT):
            rows = made_up.many_results(start, min(COMMIT, images - start), centres.shape[1])
            noise = rows["embedding"].combine_chunks()
            chosen = np.random.default_rng(start).integers(len(centres), size=len(rows))
            vectors = unit_length(centres[chosen] + noise.values.to_numpy().reshape(len(rows), -1))
            columns = {
                "embedding": pa.ListArray.from_arrays(noise.offsets, vectors.ravel()),
                "caption": pa.array(SENTENCES).take(chosen),
            }
            yield pa.table({n: columns.get(n, rows[n]) for n in rows.schema.names}).cast(
                rows.schema
            )

    made_up.write_output(output, commits())


def whole_command(*arguments: object) -> float:
    began = time.perf_counter()
    command = [sys.executable, "-m", "relray", *map(str, arguments)]
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - began


def further_queries(output: Path, method: str) -> tuple[float, list[list[str]]]:
    with relray.open(output) as tables:
        tables.search("a first query", method=method)
        began = time.perf_counter()
        found = [tables.search(query, method=method)["uri"].to_pylist() for query in QUERIES]
        return (time.perf_counter() - began) / len(QUERIES), found


def exact_top_ten(output: Path) -> list[list[str]]:
    queries, uris, scores = encoders(output).of("joint")(QUERIES), [], []
    for file in (output / "embeddings").glob("part-*"):
        table = pq.read_table(file, columns=["uri", "embedding"])
        vectors = table["embedding"].combine_chunks().values.to_numpy().reshape(len(table), -1)
        uris += table["uri"].to_pylist()
        scores.append(queries @ vectors.T)
    return [[uris[row] for row in np.argsort(-own)[:10]] for own in np.hstack(scores)]


@click.command(help=__doc__)
@click.option("--images", default=1_000_000)
def main(images: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["RELRAY_CACHE"], output = str(Path(scratch, "cache")), Path(scratch, "out")
        measure(fill, output, images)
        commands = {
            "--help": ["--help"],
            "text": ["search", output, "a dog on a horse"],
            "triplet": ["search", output, "--triplet", "person,riding,*"],
        }
        for name, arguments in commands.items():
            first, *later = (whole_command(*arguments) for _ in range(4))
            print(f"{name:10} the first command {first:.2f} s, later ones {np.median(later):.2f} s")
        for method in ("auto", "joint"):
            measured = measure(further_queries, output, method)
            seconds, found = measured.result
            memory = f"{measured.peak_megabytes:,.0f} MB"
            print(f"{method:10} a further query {1000 * seconds:.0f} ms, {memory}")
        kept = [len({*a} & {*b}) for a, b in zip(found, exact_top_ten(output), strict=True)]
        print(f"joint keeps {np.mean(kept) / 10:.1%} of the exact top 10")


if __name__ == "__main__":
    main()
