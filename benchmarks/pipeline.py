"""What Ray and relray's pipeline cost, with stand-ins for the models.

    python -m benchmarks.pipeline workers    16 workers that sleep, against one
    python -m benchmarks.pipeline latency    S3 with 50 ms added to every request, against none
    python -m benchmarks.pipeline keys       time to the first result of a huge source

Rates are the summary's `images_per_second`, which leaves out start-up.
"""

import logging
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any
from unittest.mock import patch

import boto3
import click
import pyarrow as pa
from moto.server import ThreadedMotoServer

import relray
from benchmarks.measure import measure
from relray.storage.entries import Entry, look_up
from relray.storage.selection import Selection
from relray.storage.sources import Source
from relray.tables.runs import Run
from tests import stand_in
from tests.pipeline.harness import fill_bucket, fill_folder, numbered
from tests.s3_proxy import FaultyProxy

SECONDS = 0.3  # an image, as the default models take on one core


@click.group(help=__doc__)
@click.pass_context
def main(context: click.Context) -> None:
    context.obj = Path(context.with_resource(tempfile.TemporaryDirectory()))
    os.environ["STAND_IN_SECONDS"] = str(SECONDS)
    stand_in.install()


def rate(source: Any, output: Any, **options: Any) -> float:
    return relray.run(source, output, device="cpu", **options)["images_per_second"]


@main.command()
@click.option("--images", default=120, help="For each worker.")
@click.pass_obj
def workers(folder: Path, images: int) -> None:
    from relray.cluster.session import connect

    with connect(num_cpus=16):
        one, many = (
            rate(
                fill_folder(folder / f"in-{count}", numbered(images * count)),
                folder / f"out-{count}",
                workers=count,
            )
            for count in (1, 16)
        )
    print(f"1 worker {one:.2f} images/s, 16 workers {many:.2f}: {many / one:.1f} times")


@main.command()
@click.option("--images", default=200)
def latency(images: int) -> None:
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    store = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    store.start()
    with FaultyProxy(f"http://127.0.0.1:{store.get_host_and_port()[1]}") as proxy:
        os.environ.update(AWS_ENDPOINT_URL=proxy.url, AWS_ENDPOINT_URL_S3=proxy.url)
        os.environ.update(AWS_ACCESS_KEY_ID="benchmark", AWS_SECRET_ACCESS_KEY="benchmark")
        s3 = boto3.client("s3", region_name="us-east-1")
        s3.create_bucket(Bucket="photos")
        source = fill_bucket(s3, "photos", numbered(images))
        near = relray.run(source, "s3://photos/near", device="cpu")
        proxy.delay = 0.05
        far = relray.run(source, "s3://photos/far", device="cpu")
    store.stop()
    for name, summary in (("no delay", near), ("50 ms", far)):
        print(f"{name}: {summary['images_per_second']} images/s, {summary['seconds']} s in all")
    print(f"The delay costs {1 - far['images_per_second'] / near['images_per_second']:.1%}.")


@main.command()
@click.option("--keys", "counts", default=[100_000, 1_000_000], multiple=True)
@click.option("--whole", is_flag=True, help="Go on to the end.")
@click.pass_obj
def keys(folder: Path, counts: list[int], whole: bool) -> None:
    os.environ["STAND_IN_SECONDS"] = "0"
    names = numbered(1000)
    fill_folder(folder / "in", names)
    for copy in range(max(counts) // len(names) + 1):
        (folder / f"copy-{copy}").symlink_to("in")
    for count in counts:
        measured = measure(_run_on_keys, folder, count, whole, time.time())
        ending = f"; all of them in {measured} in the driver" if whole else ""
        print(f"{count:,} keys: first result after {measured.result:.1f} s{ending}")


class _FirstResultError(Exception):
    pass


def _run_on_keys(folder: Path, count: int, whole: bool, began: float) -> float:
    """The listing is made up, so the store's own time is left out. The files are really read."""
    stand_in.install()
    files = {path.name: look_up(str(path)) for path in sorted((folder / "in").iterdir())}
    commits, real_commit = [], Run.commit

    def copy(number: int) -> Iterator[Entry]:
        return (file._replace(uri=f"{folder}/copy-{number}/{name}") for name, file in files.items())

    def commit(run: Run, results: pa.Table) -> None:
        real_commit(run, results)
        commits.append(time.time() - began)
        if not whole:
            raise _FirstResultError

    entries = chain.from_iterable(map(copy, range(count // len(files))))
    source = Source(str(folder), entries, Selection((), ()), named=False)
    with (
        patch("relray.pipeline.job.open_source", return_value=source),
        patch.object(Run, "commit", commit),
        suppress(_FirstResultError),
    ):
        relray.run(folder, folder / f"out-{count}", device="cpu")
    return commits[0]


if __name__ == "__main__":
    main()
