"""The driver's own work at scale: planning and committing, with no Ray, models or listing.

    python -m benchmarks.scale [--first 100000 --first 1000000] [--done 10000000]

A first run commits made-up results with 4 objects, 2 edges and 256 dimensions an image. The
night's output has only `images` rows, so that it is quick to make and needs 400 MB of disk.
"""

import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

import click
import numpy as np
import pyarrow as pa

from benchmarks.measure import measure
from relray.tables.runs import Run
from relray.tables.schemas import RESULT
from relray.tables.writer import open_writer
from tests.made_up import many_results, numbered_uris, write_output

SOURCE = "s3://photos"
LISTED_AT_ONCE, COMMITTED_AT_ONCE = 50_000, 20_000
NEW, CHANGED = 10_000, 100


@contextmanager
def timed(seconds: dict[str, float], name: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    seconds[name] = seconds.get(name, 0) + time.perf_counter() - start


def first_run(output: str, count: int) -> str:
    seconds: dict[str, float] = {}
    with timed(seconds, "all"), open_writer(output, create=True) as w, Run(w, SOURCE) as run:
        for start in range(0, count, COMMITTED_AT_ONCE):
            with timed(seconds, "making"):
                results = many_results(start, min(COMMITTED_AT_ONCE, count - start))
            with timed(seconds, "planning"):
                assert len(run.plan.select(results.select(["uri", "version"]))) == len(results)
            run.commit(results)
    committing = seconds["all"] - seconds["making"] - seconds["planning"]
    return (
        f"planning {count / seconds['planning']:,.0f} a second, "
        f"committing and merging {count / committing:,.0f} a second"
    )


def listing(count: int, changed: np.ndarray, at_once: int) -> Iterator[pa.Table]:
    for start in range(0, count, at_once):
        numbers = np.arange(start, min(start + at_once, count))
        versions = np.where(np.isin(numbers, changed), "v2", "v1")
        yield pa.table({"uri": numbered_uris(start, len(numbers)), "version": versions})


def as_results(rows: pa.Table) -> pa.Table:
    empty = {field.name: pa.nulls(len(rows), field.type) for field in RESULT}
    return pa.table(empty | {name: rows[name] for name in ("uri", "version")})


def fill(output: str, done: int) -> None:
    write_output(output, map(as_results, listing(done, np.empty(0), 100_000)), source=SOURCE)


def night(output: str, done: int) -> str:
    changed = np.random.default_rng(0).choice(done, CHANGED, replace=False)
    with open_writer(output) as writer:
        before = writer.snapshot().parts
        with Run(writer, SOURCE) as run:
            todo = map(run.plan.select, listing(done + NEW, changed, LISTED_AT_ONCE))
            run.commit(as_results(pa.concat_tables(todo)))
        rewritten = set(before) - set(writer.snapshot().parts)
    assert +run.plan.counts == Counter(new=NEW, changed=CHANGED, skipped=done - CHANGED)
    assert rewritten == {before[number // 100_000] for number in changed}
    return f"rewrote the {len(rewritten)} of {len(before)} parts that held a changed image"


@click.command(help=__doc__)
@click.option("--first", multiple=True, type=int, default=[100_000, 1_000_000])
@click.option("--done", default=10_000_000)
def main(first: tuple[int, ...], done: int) -> None:
    for count in first:
        with tempfile.TemporaryDirectory() as output:
            measured = measure(first_run, output, count)
            print(f"First run of {count:,}: {measured}; {measured.result}", flush=True)
    with tempfile.TemporaryDirectory() as output:
        measure(fill, output, done)
        measured = measure(night, output, done)
        print(f"{done:,} done, {NEW:,} new, {CHANGED} changed: {measured}; {measured.result}")


if __name__ == "__main__":
    main()
