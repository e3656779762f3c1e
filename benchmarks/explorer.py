"""How long the explorer takes to answer on a large output: `python -m benchmarks.explorer`.

The rows are made up, and there are no photos. `benchmarks.search` times text queries.
"""

import json
import os
import tempfile
import threading
import time
import urllib.request
from pathlib import Path
from typing import Any

import click

import relray
from relray.explorer.server import Explorer
from tests import made_up

COMMIT = 100_000


def timed(url: str, name: str) -> Any:
    """Prints the time of a first request, which may build an index, and of a second."""
    times = []
    for _ in range(2):
        wall, cpu = time.perf_counter(), time.process_time()
        answer = json.load(urllib.request.urlopen(url))
        times += [time.perf_counter() - wall, time.process_time() - cpu]
    print("{:24} first {:6.3f} s ({:6.3f} CPU), then {:6.3f} s ({:6.3f} CPU)".format(name, *times))
    return answer


@click.command(context_settings={"show_default": True})
@click.option("--images", default=1_000_000)
@click.option("--dimensions", default=256)
def main(images: int, dimensions: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["RELRAY_CACHE"] = str(Path(folder, "cache"))
        starts = range(0, images, COMMIT)
        rows = (made_up.many_results(n, min(COMMIT, images - n), dimensions) for n in starts)
        output = made_up.write_output(Path(folder, "out"), rows, models={"embedder": {}})
        with relray.open(output) as library, Explorer(library, "127.0.0.1", 0) as explorer:
            threading.Thread(target=explorer.serve_forever, daemon=True).start()
            search, api = f"{explorer.url}api/search?limit=60", f"{explorer.url}api"
            timed(search, "first page")
            timed(f"{api}/facets?limit=100", "counts")
            filters = "object=person&triplet=*,ride,horse"
            found = timed(f"{search}&{filters}", "filtered page")["results"][0]["image_id"]
            timed(f"{api}/facets?limit=100&{filters}", "filtered counts")
            timed(f"{api}/images/{found}", "one image")
            timed(f"{search}&like={found}&object=person", "more like this, filtered")
            explorer.shutdown()


if __name__ == "__main__":
    main()
