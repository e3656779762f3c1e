"""relray's models on one GPU, from JPEG bytes to rows, beside the stock batched DETR loop.

    python -m benchmarks.gpu [--images 512] [--batch-size 16]

It needs no Ray and no download: DETR and DINOv2 have random weights of the real shapes. A random
detector is sure of nothing, so here it is made to keep its 8 likeliest objects.
"""

import io
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import click
import numpy as np
import torch
import transformers
from PIL import Image

from relray.imaging.decode import decode
from relray.models.folders import SHIPPED_FOLDER
from relray.models.model_set import ModelSet
from relray.models.runtime import Runtime
from relray.settings import Settings

SIZES = [(640, 480), (640, 427), (640, 480), (480, 640), (640, 426), (500, 375), (640, 360)]
OBJECTS = 8


def jpegs(count: int) -> Iterator[bytes]:
    rng = np.random.default_rng(0)
    for number in range(count):
        blotches = Image.fromarray(rng.integers(256, size=(90, 120, 3), dtype=np.uint8))
        blotches.resize(SIZES[number % len(SIZES)]).save(file := io.BytesIO(), "JPEG", quality=90)
        yield file.getvalue()


def random_models(folder: Path) -> ModelSet:
    config = transformers.DetrConfig(id2label=dict.fromkeys(range(91), "person"))
    transformers.DetrForObjectDetection(config).save_pretrained(folder / "detr")
    transformers.DetrImageProcessor().save_pretrained(folder / "detr")
    small = transformers.Dinov2Config(hidden_size=384, num_attention_heads=6, image_size=518)
    transformers.Dinov2Model(small).save_pretrained(folder / "dinov2")
    folders = {
        "detector": folder / "detr",
        "facebook/dinov2-small": folder / "dinov2",
        "relations": SHIPPED_FOLDER / "relations",
        "captioner": SHIPPED_FOLDER / "captioner",
        "embedder": SHIPPED_FOLDER / "search",
    }
    return ModelSet(Settings(min_object_score=0, min_edge_score=0, min_place_score=0), {}, folders)


def stock(folder: Path, device: str) -> Callable[[list[list[bytes]]], None]:
    processor = transformers.AutoImageProcessor.from_pretrained(folder)
    model = transformers.AutoModelForObjectDetection.from_pretrained(folder).to(device)

    @torch.inference_mode()
    def run(batches: list[list[bytes]]) -> None:
        for batch in batches:
            images = [Image.open(io.BytesIO(data)).convert("RGB") for data in batch]
            output = model(**processor(images, return_tensors="pt").to(device))
            sizes = [image.size[::-1] for image in images]
            for found in processor.post_process_object_detection(output, 0.7, sizes):
                [column.tolist() for column in found.values()]

    return run


def ours(models: ModelSet, device: str) -> Callable[[list[list[bytes]]], None]:
    analyzer = models.load(Runtime(device))
    network = analyzer.detector.network
    analyzer.detector = replace(
        analyzer.detector,
        network=lambda views: [(p[:OBJECTS], boxes[:OBJECTS]) for p, boxes in network(views)],
    )

    def run(batches: list[list[bytes]]) -> None:
        with ThreadPoolExecutor() as decoders:  # they stand for the decoder actors
            for prepared in decoders.map(lambda batch: prepare(models, batch), batches):
                analyzer(prepared)

    return run


def prepare(models: ModelSet, batch: list[bytes]) -> list:
    return [models.prepare("", decode(data, models.decode_side)) for data in batch]


def rate(run: Callable[[list[list[bytes]]], object], batches: list[list[bytes]]) -> float:
    run(batches[:2])  # loads kernels, and chooses them for each shape
    began = time.perf_counter()
    run(batches)
    return sum(map(len, batches)) / (time.perf_counter() - began)


@click.command(help=__doc__)
@click.option("--images", default=512)
@click.option("--batch-size", default=16)
@click.option("--device", default="cuda")
def main(images: int, batch_size: int, device: str) -> None:
    files = list(jpegs(images))
    batches = [files[start : start + batch_size] for start in range(0, images, batch_size)]
    with tempfile.TemporaryDirectory() as scratch:
        models = random_models(Path(scratch))
        theirs = rate(stock(models.folders["detector"], device), batches)
        mine = rate(ours(models, device), batches)
        one_core = rate(lambda some: [prepare(models, batch) for batch in some], batches)
    print(f"stock, detection alone: {theirs:.1f} images/s")
    print(f"relray, the whole job:  {mine:.1f} images/s, {mine / theirs:.1f} times")
    print(f"{1e6 / mine / 3600:.2f} GPU-hours a million; {mine / one_core:.1f} cores feed one GPU")


if __name__ == "__main__":
    main()
