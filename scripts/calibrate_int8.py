"""Measure the int8 ranges that ship in `relray/weights/int8`, for the pinned hub models.

python -m scripts.calibrate_int8 PHOTOS
"""

from pathlib import Path

import click
import torch
from safetensors.torch import save_file

from relray.imaging.decode import decode
from relray.models import int8
from relray.models.detr import Detr
from relray.models.encoder import Dinov2
from relray.models.folders import locate
from relray.models.network import frozen, ranges_file
from relray.models.views import detector_view, square_view

NETWORKS = {
    "facebook/detr-resnet-50": (Detr, lambda image: detector_view(image, 640)),
    "facebook/dinov2-small": (Dinov2, square_view),
}


@click.command()
@click.argument("photos", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--count", default=32, help="How many of the photos, in order of name.")
def main(photos: Path, count: int) -> None:
    images = [decode(file.read_bytes()).image for file in sorted(photos.iterdir())[:count]]
    for name, (architecture, view) in NETWORKS.items():
        folder = locate(name, "hub")
        batches = (torch.tensor(view(image))[None] for image in images)
        network = frozen(architecture(folder))
        save_file(int8.calibrate(network, batches), ranges_file(folder), {"model": name})


if __name__ == "__main__":
    main()
