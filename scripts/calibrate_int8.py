"""Measure what ships in `relray/weights/int8`, for the pinned hub models.

python -m scripts.calibrate_int8 PHOTOS everyday.parquet EVERYDAY_IMAGES
"""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

import click
import numpy as np
import pyarrow.parquet as pq
import torch
from PIL import Image
from safetensors.torch import save_file

from relray.imaging.decode import decode
from relray.models import idle_units, int8
from relray.models.detr import Detr
from relray.models.encoder import Dinov2
from relray.models.folders import locate
from relray.models.network import frozen, ranges_file
from relray.models.views import detector_view, square_view

NETWORKS = {
    "facebook/detr-resnet-50": (Detr, lambda image: detector_view(image, 640)),
    "facebook/dinov2-small": (Dinov2, square_view),
}
EACH_CLASS = 4
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


def of_every_class(table: Path) -> set[str]:
    """For each class, the training photos in which it is largest."""
    areas: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for row in pq.read_table(table, filters=[("split", "=", "train")]).to_pylist():
        for label, x1, y1, x2, y2 in json.loads(row["objects"]) if row["image"] else ():
            areas[label][row["image"]] = max(areas[label][row["image"]], (x2 - x1) * (y2 - y1))
    return {name for a in areas.values() for name in sorted(a, key=a.get)[-EACH_CLASS:]}


def batches(files: list[Path], view: Callable[[Image.Image], np.ndarray]) -> Iterator[torch.Tensor]:
    return (torch.tensor(view(decode(file.read_bytes()).image))[None] for file in files)


@click.command()
@click.argument("photos", type=FOLDER)
@click.argument("table", type=Path)
@click.argument("images", type=FOLDER)
@click.option("--count", default=32, help="How many of the photos, in order of name.")
def main(photos: Path, table: Path, images: Path, count: int) -> None:
    """Ranges come from PHOTOS. Idle units must also be idle on TABLE's small IMAGES."""
    sharp = sorted(photos.iterdir())[:count]
    varied = sharp + [images / name for name in sorted(of_every_class(table))]
    for name, (architecture, view) in NETWORKS.items():
        folder = locate(name, "hub")
        network = frozen(architecture(folder)).to(memory_format=torch.channels_last)
        surveyed = idle_units.survey(network, batches(varied, view))
        idle_units.prune(network, surveyed)
        ranges = int8.calibrate(network, batches(sharp, view))
        save_file(surveyed | ranges, ranges_file(folder), {"model": name})


if __name__ == "__main__":
    main()
