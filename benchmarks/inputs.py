"""Listing rates and decoding costs: `python -m benchmarks.inputs`."""

import io
import multiprocessing
import os
import resource
import tempfile
import time
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import click
import numpy as np
from PIL import Image

from relray.imaging.decode import decode
from relray.storage import s3
from relray.storage.sources import open_source

_OBJECT = (
    "<Contents><Key>{}</Key><LastModified>2026-01-01T00:00:00.000Z</LastModified>"
    "<ETag>&quot;0123456789abcdef0123456789abcdef&quot;</ETag><Size>123456</Size>"
    "<StorageClass>STANDARD</StorageClass></Contents>"
)


def serve_listing(server: ThreadingHTTPServer, count: int, latency: float) -> None:
    """A store that holds `count` keys in one flat prefix, and can only list them."""
    keys = [f"photos/{number:09}.jpg" for number in range(count)]

    class Pages(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self) -> None:
            query = dict(parse_qsl(urlsplit(self.path).query))
            after = query.get("continuation-token") or query.get("start-after", "")
            start = max(bisect_left(keys, query["prefix"]), bisect_right(keys, after))
            end = bisect_left(keys, query["prefix"] + "\x7f")
            page = keys[start : min(end, start + int(query.get("max-keys", 1000)))]
            body = (
                f"<ListBucketResult><IsTruncated>{str(start + len(page) < end).lower()}"
                f"</IsTruncated><NextContinuationToken>{''.join(page[-1:])}"
                f"</NextContinuationToken>{''.join(map(_OBJECT.format, page))}</ListBucketResult>"
            ).encode()
            time.sleep(latency)
            self.send_response_only(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    server.RequestHandlerClass = Pages
    server.serve_forever()


def report_rate(name: str, count_keys: Callable[[], int]) -> None:
    wall, cpu = time.perf_counter(), time.process_time()
    count = count_keys()
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    print(
        f"{name}: {count:,} keys, {count / wall:,.0f} a second, "
        f"{count / cpu:,.0f} a CPU second; peak so far {peak} MB"
    )


def count_images(source: str | Path) -> int:
    return sum(map(len, open_source(source).batches()))


def time_listing(keys: int, latency: float) -> None:
    server = ThreadingHTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler, False)
    server.request_queue_size = 64
    server.server_bind()
    server.server_activate()
    store = multiprocessing.get_context("fork").Process(
        target=serve_listing, args=(server, keys, latency), daemon=True
    )
    store.start()
    endpoint = f"http://127.0.0.1:{server.server_port}"
    os.environ.update(AWS_ENDPOINT_URL=endpoint, AWS_ENDPOINT_URL_S3=endpoint)
    os.environ.update(AWS_ACCESS_KEY_ID="benchmark", AWS_SECRET_ACCESS_KEY="benchmark")
    paginator = s3.client().get_paginator("list_objects_v2")
    pages = paginator.paginate(Bucket="bucket", Prefix="photos/00000")  # 10,000 keys
    s3.check_reachable("s3://bucket/photos")
    report_rate("S3, boto3's paginator", lambda: sum(len(page["Contents"]) for page in pages))
    report_rate("S3, relray", lambda: count_images("s3://bucket/photos"))
    with tempfile.TemporaryDirectory() as name:
        manifest = Path(name, "list.csv")
        with manifest.open("w") as file:
            file.write("uri,etag,label\n")
            file.writelines(f"s3://bucket/photos/{n:09}.jpg,{n:032x},cat\n" for n in range(keys))
        report_rate("CSV manifest with ETags", lambda: count_images(manifest))
        for number in range(keys // 10):
            Path(name, f"{number}.jpg").touch()
        report_rate("Local folder", lambda: count_images(name))
    store.kill()


def time_decoding(photo: Path | None, min_side: int) -> None:
    if photo:
        large = Image.open(photo).convert("RGB").resize((4032, 3024))
    else:  # detail at two scales, which compresses about as a phone's photo does
        random = np.random.default_rng(0)
        patches = Image.fromarray(random.integers(0, 256, (30, 40, 3), dtype=np.uint8))
        grain = Image.effect_noise((2016, 1512), 40).convert("RGB").resize((4032, 3024))
        large = Image.blend(patches.resize((4032, 3024)), grain, 0.25)
    for name, image, side in [
        ("0.8 MP", large.reduce(4), min_side),
        ("12 MP, reduced", large, min_side),
        ("12 MP, in full", large, None),
    ]:
        image.save(file := io.BytesIO(), "JPEG", quality=90)
        start = time.process_time()
        for _ in range(10):
            decode(file.getvalue(), side).image.resize((1067, 800), Image.Resampling.BILINEAR)
        each = (time.process_time() - start) * 100
        print(f"JPEG, {name} ({file.tell() / 1e6:.1f} MB): {each:.0f} ms to decode and resize")


@click.command(context_settings={"show_default": True})
@click.option("--keys", default=1_000_000)
@click.option("--latency", default=0.1, help="Seconds that the store takes over a page.")
@click.option("--photo", type=Path, help="A 12-megapixel photo, in place of a made-up one.")
@click.option("--min-side", default=750)
def main(keys: int, latency: float, photo: Path | None, min_side: int) -> None:
    time_listing(keys, latency)
    time_decoding(photo, min_side)


if __name__ == "__main__":
    main()
